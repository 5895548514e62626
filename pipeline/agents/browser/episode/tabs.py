"""Track an episode's tabs: which one is in front, their events, and when they finish loading."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from playwright.async_api import BrowserContext, CDPSession, Dialog, Error, Page, Request

from pipeline.agents.browser.episode.origins import display_origin, is_allowed, origin_of

MOST_TABS, MOST_BYTES = 10, 10_000_000
_REQUEST_SECONDS = 3  # how long an action's requests are waited for, but for a page's own
# Ends when the document has not changed for 40 ms. One that never rests gets 0.5 s.
_DOM_IDLE = """() => new Promise(done => {
  const end = () => { watcher.disconnect(); done(); };
  let timer = setTimeout(end, 40);
  const watcher = new MutationObserver(() => { clearTimeout(timer); timer = setTimeout(end, 40); });
  watcher.observe(document, {subtree: 1, childList: 1, attributes: 1, characterData: 1});
  setTimeout(end, 500);
})"""


class Tabs:
    """A context's open tabs, with their pending requests, dialogs and blocked origins."""

    def __init__(self, context: BrowserContext, origins: set[str], *, accept_dialogs: bool) -> None:
        self.context, self._origins, self._accept = context, origins, accept_dialogs
        self.pages: list[Page] = []
        self.front: Page
        self.crashed = False
        self.blocked: set[str] = set()
        self.notes: list[str] = []
        self.refused: str | None = None  # why the latest action led nowhere
        self.loading: set[Request] = set()  # documents of tabs, until they are answered
        self.prompt: Dialog | None = None  # it blocks its page until `answer`
        self.on_prompt: Callable[[], object] = lambda: None
        self.has_sent = False  # whether the latest action sent a form, or a script's request
        self.has_navigated = False  # whether it asked for a tab's document
        self._pending: set[Request] = set()
        self._devtools: dict[Page, CDPSession] = {}
        self._opening = 0
        context.on("request", self._on_request)
        context.on("response", lambda response: self.loading.discard(response.request))
        context.on("requestfinished", self._on_end)
        context.on("requestfailed", self._on_end)
        context.on("dialog", self._on_dialog)

    def allows(self, url: str) -> bool:
        """Return whether a URL is within the allowed origins."""
        return is_allowed(url, self._origins)

    async def open(self) -> None:
        """Open the first tab."""
        await self._adopt(await self.context.new_page())

    async def has_history(self, *, forward: bool) -> bool:
        """Return whether the front tab has a next page, or a previous one."""
        history = await self._devtools[self.front].send("Page.getNavigationHistory")
        entries, at = history["entries"], history["currentIndex"]
        others = entries[at + 1 :] if forward else entries[:at]
        return any(entry["url"] != "about:blank" for entry in others)  # where a tab starts

    async def answer(self, text: str | None) -> None:
        """Give the open prompt its text, or with None cancel it."""
        assert self.prompt
        dialog, self.prompt = self.prompt, None
        with suppress(Error):
            await (dialog.dismiss() if text is None else dialog.accept(text))

    def begin(self) -> None:
        """Start an action. Earlier requests, such as long polls, are no longer waited for."""
        self._pending.clear()
        self._opening, self.refused, self.has_sent = 0, None, False
        self.has_navigated = False

    async def settle(self) -> None:
        """Wait until new tabs are open, the action's requests are done, and the DOM is idle."""
        start = time.monotonic()

        def busy() -> bool:
            waiting = self._pending or self._opening > 0
            # A frame may hold the whole page, so its document gets longer.
            is_frame = any(request.is_navigation_request() for request in self._pending)
            deadline = start + _REQUEST_SECONDS * (4 if is_frame else 1)
            return bool(self.loading or self._new() or (waiting and time.monotonic() < deadline))

        while True:
            for page in self._new():
                await self._adopt(page)
            self.pages = [page for page in self.pages if not page.is_closed()]
            if not self.pages:
                return
            if self.front.is_closed():
                self.front = self.pages[-1]
            # A navigation ends the script, and a sandboxed page has no timers to end it.
            with suppress(Error, TimeoutError):
                await self.front.wait_for_load_state("domcontentloaded", timeout=0)
                await asyncio.wait_for(self.front.evaluate(_DOM_IDLE), _REQUEST_SECONDS)
            if self.crashed or not (busy() or self.front.is_closed()):
                return
            while busy() and not (self._new() or self.crashed):
                await asyncio.sleep(0.01)

    def _new(self) -> list[Page]:
        return [page for page in self.context.pages if page not in self.pages]

    async def _adopt(self, page: Page) -> None:
        self._opening -= 1
        if self.pages:
            if not (self.allows(page.url) or page.url.startswith(("about:blank", "blob:"))):
                self.notes.append("A new tab could not load its page, and was closed.")
                return await page.close()
            if len(self.pages) >= MOST_TABS:
                self.notes.append(f"A new tab was closed, since {MOST_TABS} are open.")
                return await page.close()
            self.notes.append("A new tab opened, and is in front.")
        self.pages.append(page)
        self.front = page
        with suppress(Error):  # it may close itself at once
            await asyncio.shield(self._watch(page))

    async def _watch(self, page: Page) -> None:
        page.on("crash", self._on_crash)
        page.on("close", lambda _: self.loading.clear())
        page.on("filechooser", lambda _: self.notes.append("The page asked for a file."))
        page.on("download", lambda _: self.notes.append("Files can't be downloaded."))
        devtools = self._devtools[page] = await self.context.new_cdp_session(page)
        devtools.on("Page.windowOpen", self._on_window)
        devtools.on("Fetch.requestPaused", partial(self._on_document, devtools))
        await devtools.send("Page.enable")
        stages = [{"resourceType": "Document", "requestStage": s} for s in ("Request", "Response")]
        await devtools.send("Fetch.enable", {"patterns": stages})

    async def _on_document(self, devtools: CDPSession, event: dict[str, Any]) -> None:
        """Refuse a document that is outside the allowed origins, or too large to lay out.

        The proxy would refuse the former too, but the tab would lose its page and typed input.
        """
        request, url = {"requestId": event["requestId"]}, event["request"]["url"]
        headers = {h["name"].lower(): h["value"] for h in event.get("responseHeaders", ())}
        size = headers.get("content-length", "")
        if is_huge := size.isdecimal() and int(size) > MOST_BYTES:
            self.refused = f"{url} is too large: {int(size):,} bytes, of at most {MOST_BYTES:,}"
        with suppress(Error):
            if self.allows(url) and not is_huge:
                await devtools.send("Fetch.continueRequest", request)
            else:
                await devtools.send("Fetch.failRequest", request | {"errorReason": "Aborted"})

    def _on_request(self, request: Request) -> None:
        self._pending.add(request)
        self.has_sent |= request.method != "GET" or request.resource_type in ("fetch", "xhr")
        if in_tab := _loads_tab(request):
            self.loading.add(request)
            self.has_navigated = True
        if (origin := origin_of(request.url)) and not self.allows(origin):
            self.blocked.add(display_origin(origin))
            if in_tab:
                self.refused = (
                    f"it leads to {display_origin(origin)}, which is outside the allowed origins"
                )

    def _on_end(self, request: Request) -> None:
        self._pending.discard(request)
        self.loading.discard(request)

    def _on_window(self, _: object) -> None:
        self._opening = max(0, self._opening) + 1

    def _on_crash(self, _: Page) -> None:
        self.crashed = True

    async def _on_dialog(self, dialog: Dialog) -> None:
        if dialog.type == "prompt" and self._accept and not self.prompt:
            self.prompt = dialog
            self.notes.append(f'A dialog asked "{dialog.message[:300]}".')
            self.on_prompt()
            return
        accept = self._accept or dialog.type == "beforeunload"
        did = "accepted" if accept else "dismissed"
        self.notes.append(f'A dialog said "{dialog.message[:300]}", and was {did}.')
        with suppress(Error):
            await (dialog.accept(dialog.default_value) if accept else dialog.dismiss())


def _loads_tab(request: Request) -> bool:
    try:
        return request.is_navigation_request() and request.frame.parent_frame is None
    except Error:  # a new tab has no frame yet
        return True
