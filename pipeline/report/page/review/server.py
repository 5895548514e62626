"""Serve the review page on loopback."""

import asyncio
import os
import signal
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from pipeline.errors import ConfigError, StepmillError
from pipeline.records.folder import RUN_FILE, stamp
from pipeline.records.row import Record
from pipeline.report.page.blocks import shortened
from pipeline.report.page.document import document, encode
from pipeline.report.page.files import RunFiles
from pipeline.report.page.review.labels import LABELS
from pipeline.report.page.review.session import Review
from pipeline.report.page.thumbnails import FULL_SIDE, Thumbnails

_HOSTS = ("127.0.0.1", "localhost")  # with any port, so that a forwarded one works
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_AHEAD, _MAX_CHARS, _MAX_BLOCKS = 3, 200_000, 1000


class ReviewServer:
    """The page's routes. It follows the folder to a later run when the page is loaded."""

    def __init__(self, folder: Path, start: Callable[[RunFiles], Review]) -> None:
        self._folder, self._start = folder, start
        self._files = ExitStack()
        self._served: dict[str, Record] = {}  # an open tab's row may be of the last run
        self._load()

    def _load(self) -> None:
        with ExitStack() as stack:
            files = RunFiles(self._folder, stack)
            if not files.finished:
                raise ConfigError(
                    f"{self._folder}: the run is not done (its status is {files.run['status']}), "
                    "so its rows are no fair sample. Let it finish, or run the task with --limit."
                )
            self._stamp, self.review = stamp(self._folder / RUN_FILE), self._start(files)
            self._files.close()
            self._files = stack.pop_all()

    async def serve(self, port: int, on_ready: Callable[[str], None]) -> None:
        """Answer requests until Ctrl-C or SIGTERM. `on_ready` gets the page's address."""
        try:
            listener = socket.create_server((_HOSTS[0], port))
        except (OSError, OverflowError) as error:
            cause = (
                os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
            )
            raise ConfigError(f"--port {port}: {cause}. Choose another, or leave it out.") from None
        app = web.Application(middlewares=[_guard])
        app.router.add_get("/", self._page)
        app.router.add_get("/state", self._state)
        app.router.add_get("/rows/{key}", self._row)
        app.router.add_post("/labels", self._label)
        app.router.add_get("/results", self._results)
        runner, stop = web.AppRunner(app, access_log=None, shutdown_timeout=1), asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        await runner.setup()
        with self._files:
            await web.SockSite(runner, listener).start()
            on_ready(f"http://{_HOSTS[0]}:{listener.getsockname()[1]}/")
            await stop.wait()
            await runner.cleanup()

    async def _page(self, _: web.Request) -> web.Response:
        with suppress(ConfigError, OSError):  # a run is going: stay with the last one
            if stamp(self._folder / RUN_FILE) != self._stamp:
                self._load()
        return web.Response(body=document({}, "review"), content_type="text/html", charset="utf-8")

    async def _state(self, _: web.Request) -> web.Response:
        review = self.review
        review.labels.refresh()
        return _json(
            {
                "task": Path(review.files.run["task"]).stem,
                "hidden": review.population.hidden,
                "rows": len(review.rows),
                "done": review.labelled(),
                "next": list(islice((key for key in review.rows if not review.label(key)), _AHEAD)),
            }
        )

    def _known(self, key: Any) -> str:
        if not isinstance(key, str) or key not in self.review.rows:
            raise web.HTTPNotFound(text="This row is not in the sample any more. Reload the page.")
        return key

    async def _row(self, request: web.Request) -> web.Response:
        review, key = self.review, self._known(request.match_info["key"])
        blocks, self._served[key] = review.show(key)
        blocks, images = shortened(blocks, _MAX_CHARS, _MAX_BLOCKS), Thumbnails(FULL_SIDE)
        await asyncio.to_thread(images.add_to, blocks, review.files)
        review.labels.refresh()
        label = review.label(key) or {}
        given = {name: label.get(name, "") for name in ("label", "note")}
        return _json({"key": key, "blocks": blocks, "thumbs": images.urls, **given})

    async def _label(self, request: web.Request) -> web.Response:
        try:
            body = await request.json()
            key, label, note = body["key"], body["label"], body.get("note", "")
            if label not in LABELS or not isinstance(note, str) or not isinstance(key, str):
                raise ValueError
        except (ValueError, LookupError, TypeError, RecursionError):
            shape = f'{{"key": KEY, "label": one of {", ".join(LABELS)}, "note": TEXT}}'
            raise web.HTTPBadRequest(text=f"Send JSON of the form {shape}.") from None
        fields = self._served.get(key) or self.review.show(self._known(key)).fields
        self.review.labels.add({"label": label, "note": note, **fields})
        return await self._state(request)

    async def _results(self, _: web.Request) -> web.Response:
        self.review.labels.refresh()
        return _json(self.review.results())


def _json(value: Any) -> web.Response:
    return web.Response(body=encode(value), content_type="application/json")


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Refuse other sites' pages, also those whose name was made to resolve to this machine."""
    host = request.headers.get("Host", "")
    name, _, port = host.partition(":")
    is_opened = request.path == "/" and request.headers.get("Sec-Fetch-Dest") == "document"
    if (
        name.lower() not in _HOSTS
        or not (port or "0").isdecimal()
        or request.headers.get("Origin", f"http://{host}") != f"http://{host}"
        or not (
            is_opened or request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        )
    ):
        raise web.HTTPForbidden(text="Open this page at the address that stepmill review printed.")
    if request.method == "POST" and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="Send application/json.")
    try:
        response = await handler(request)
    except StepmillError as error:
        response = web.Response(
            status=500, body=str(error).encode(errors="replace"), content_type="text/plain"
        )
    response.headers.update(_HEADERS)
    return response
