"""A login that Playwright saved (`storage_state`), whose secrets stay out of what is recorded."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast
from urllib.parse import quote, unquote

from pipeline.errors import RowError

if TYPE_CHECKING:
    from playwright.async_api import BrowserContext

_Json = TypeVar("_Json")
# Shorter values, and addresses, are ordinary words of a page too.
_COOKIE_SECRET = re.compile(r"[^\s@]{12,}")
_STORED_SECRET = re.compile(r"(?=[\w.-]*\d)[\w.-]{20,}")


class Login(NamedTuple):
    """Cookies and local storage for a new session. The default has none."""

    file: str = ""
    state: Any = None
    secrets: re.Pattern[str] | None = None

    async def enter(self, context: "BrowserContext") -> None:
        """Give a browser context the cookies and the storage."""
        from playwright.async_api import Error

        try:
            if self.state:
                await context.set_storage_state(self.state)
        except Error:  # its message may quote a cookie
            raise _unusable(self.file, "Chromium refuses its cookies or origins") from None

    def hide(self, value: _Json) -> _Json:
        """Return a JSON value with `[hidden]` for each secret, since a page may print one."""
        if isinstance(value, str) and self.secrets:
            return cast(_Json, self.secrets.sub("[hidden]", value))
        if isinstance(value, list) and self.secrets:
            return cast(_Json, list(map(self.hide, value)))
        if isinstance(value, dict) and self.secrets:
            return cast(_Json, {key: self.hide(item) for key, item in value.items()})
        return value


def read_login(file: str | None) -> Login:
    """Read a storage state file, if one is named. Raises a RowError that quotes nothing of it."""
    if not file:
        return Login()
    try:
        state = json.loads(Path(file).expanduser().read_bytes())
        values = [cookie["value"] for cookie in state["cookies"]]
        found = {v for v in values if _COOKIE_SECRET.fullmatch(unquote(v))}
        for origin in state.get("origins", ()):
            for item in origin.get("localStorage", ()):
                found.update(_STORED_SECRET.findall(item["value"]))
    except OSError as error:
        raise _unusable(file, str(error.strerror)) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _unusable(file, 'it is not JSON with "cookies"') from None
    forms = {form for value in found for form in (value, unquote(value), quote(value, safe=""))}
    pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
    return Login(file, state, re.compile(pattern) if forms else None)


def _unusable(file: str, why: str) -> RowError:
    remedy = f"To save a login: playwright open --save-storage {file} URL"
    return RowError(f"the storage_state {file} can't be used: {why}. {remedy}")
