"""Put the data, the style and the scripts into one HTML file."""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template
from typing import Any

_SHARED = ("dom", "blocks", "estimates")
_SCRIPTS = {
    "report": (
        *_SHARED,
        "data",
        "overview",
        "measures",
        "charts",
        "detail",
        "search",
        "rows",
        "main",
    ),
    "review": (*_SHARED, "review"),
}
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def encode(data: Any) -> bytes:
    """Return JSON without a `<`, so that nothing in it can close its script element."""
    text = _encode(data).replace("<", "\\u003c")
    return text.encode("utf-8", "backslashreplace")


def document(data: dict[str, Any], page: str = "report") -> bytes:
    """Return an HTML page with this data, and a policy that lets it load nothing from elsewhere."""
    style = _asset("page.css") + (_asset("review.css") if page == "review" else "")
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS[page])
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}; "
        f"connect-src '{'self' if page == 'review' else 'none'}'; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    before, *after = (
        Template(part).substitute(policy=policy, style=style, script=script).encode()
        for part in _asset(f"{page}.html").split("$data")
    )
    return encode(data).join([before, *after])


def _asset(name: str) -> str:
    return (files("pipeline.report.page") / "assets" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
