"""A browser session, with cookies, storage and tabs that no other session sees.

    async with open_session(url) as session:
        print(session.page["tree"])
        outcome = await session.act(action("click", bid="3"))

Any call may raise PageError. This module imports Playwright: call `find_chromium` first.
"""

import asyncio
import json
import re
from collections import Counter
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

import pybase64
from playwright.async_api import Error, Locator
from playwright.async_api import TimeoutError as PlaywrightTimeout

from pipeline.agents.browser.episode import chromium, dom
from pipeline.agents.browser.episode.action_spec import ActionError, ActionSpec, PageError
from pipeline.agents.browser.episode.actions import BUILT_IN, HOLDING
from pipeline.agents.browser.episode.chromium import first_line
from pipeline.agents.browser.episode.login import Login, read_login
from pipeline.agents.browser.episode.origins import (
    allowed_origins,
    direct_rules,
    origin_of,
    required_origin,
)
from pipeline.agents.browser.episode.proxy import DEMO, MINIWOB
from pipeline.agents.browser.episode.record import Action, Ending, Outcome, Page, is_bid
from pipeline.agents.browser.episode.settings import Settings
from pipeline.agents.browser.episode.tabs import MOST_BYTES, Tabs
from pipeline.agents.browser.episode.tree import Element, Tree, bid_of_label, prompt_text
from pipeline.errors import nearest

MOST_ELEMENTS = 30_000
_ACTION_MS = 4000  # for an element to become visible, still and enabled
_COVERED = "intercepts pointer events"
_WHY = re.compile(rf"{_COVERED}|is not (?:visible|enabled|editable|stable)")
_NO_CARET = "* { caret-color: transparent !important }"


class _Prompted(ActionError):
    """A `prompt()` dialog opened, and its page responds to nothing until it has an answer."""


class Session:
    """One episode's browser context, which performs actions and observes the page."""

    page: Page  # as of the latest `observe`, which every `act` ends with
    tree: Tree  # of the whole page
    document: float  # when the front tab's was loaded. Element ids hold within one document
    visible: list[str]  # the ids in page["tree"], which a long page crops

    def __init__(
        self,
        tabs: Tabs,
        start_url: str,
        settings: Settings,
        added: Iterable[ActionSpec],
        login: Login,
    ) -> None:
        self.tabs, self.start_url, self.settings, self._login = tabs, start_url, settings, login
        self.actions = BUILT_IN | {spec.name: spec for spec in added}
        self.ended: tuple[Ending, str] | None = None  # by send_msg_to_user or report_infeasible
        self.searches = Counter[tuple[str, str]]()  # of find_in_page, by URL and text
        self.tree, self.document = Tree([], {}, {}), 0
        self._ids: dict[float, dict[str, str]] = {}
        self._uids: set[str] = set()
        self._state: object = None
        self._inner: list[Outcome] = []
        self._screenshot: str | None = None

    @property
    def elements(self) -> dict[str, Element]:
        """The elements of the whole page, by id."""
        return self.tree.elements

    def checked(self, action: Action) -> dict[str, Any]:
        """Return an action's arguments as it takes them, or raise ActionError."""
        if (name := action["name"]) not in self.actions:
            raise ActionError(f'there is no action "{name}".{nearest(name, self.actions)}')
        tool = self.actions[name].tool
        try:
            args = tool.checked(action["args"])
        except ActionError as error:
            raise ActionError(f"{str(error)[:300]}. The action is {tool.signature}") from None
        return {key: bid_of_label(value) if is_bid(key) else value for key, value in args.items()}

    async def act(self, action: Action) -> Outcome:
        """Perform an action, wait for the page to settle, and observe. A failure sets `error`."""
        before, outer, self._inner = self._state, self._inner, []
        outcome = Outcome(action=action, error=None, changed=False, notes=[])
        name = action["name"]
        try:
            args, spec = self.checked(action), self.actions[name]
            outcome["action"] = {"name": name, "args": args}
            named = {k: v for k, v in args.items() if is_bid(k) and v in self.elements}
            if named:
                outcome["target"] = " and ".join(str(self.elements[v]) for v in named.values())
                outcome["elements"] = {k: self.tree.target(v) for k, v in named.items()}
            if spec is BUILT_IN.get(name):
                await self._perform(spec, args)
                outcome["changed"] = name in HOLDING or self.tabs.has_sent
            elif note := await spec.run(self, **args):
                self.tabs.notes.append(note)
        except ActionError as error:
            outcome["error"] = self._login.hide(str(error))
        finally:
            inner, self._inner = self._inner, outer
        await self.observe()
        notes = [note for call in inner for note in call["notes"]] + self.tabs.notes
        notes = list(dict.fromkeys(notes))
        outcome["changed"] |= self._state != before
        outcome["notes"] = self._login.hide(notes[:8] + notes[8:][-1:])  # a skill's value is last
        self.tabs.notes.clear()
        if inner:
            outcome["inner"] = inner
        outer.append(outcome)
        return outcome

    async def _perform(self, spec: ActionSpec, args: dict[str, Any]) -> None:
        self.tabs.begin()
        problem, page = None, self.tabs.front
        if spec.name != "answer_dialog":
            await self.accept_prompt()
        with suppress(_Prompted):
            async with self._with_page_errors():
                try:
                    if note := await spec.run(self, **args):
                        self.tabs.notes.append(note)
                except PlaywrightTimeout as error:
                    if not self.tabs.has_navigated:  # else it worked, and the next page is slow
                        why = ["is gone, or not ready", *_WHY.findall(error.message)][-1]
                        problem = f"the element {why.replace(_COVERED, 'is covered by another')}"
                except Error as error:
                    problem = None if page.is_closed() else first_line(error)
                await self.tabs.settle()
        if problem := self.tabs.refused or problem:
            raise ActionError(problem)

    async def accept_prompt(self) -> None:
        """Accept the default text of a prompt that was left open, since it blocks the page."""
        if prompt := self.tabs.prompt:
            self.tabs.notes.append("The dialog was accepted as it stood.")
            await self.tabs.answer(prompt.default_value)

    def locate(self, bid: str) -> Locator:
        """Return the element with this id, or raise ActionError."""
        if bid in self.elements:
            return self.tabs.front.get_by_ref(self.elements[bid].ref)
        if bid in self._uids:
            return self.tabs.front.locator(f'[{dom.UID}="{bid}"]').first
        raise ActionError(f'there is no element with the id "{bid[:50]}" on this page')

    async def observe(self, *, renumber: bool = False) -> Page:
        """Read the front tab again. With `renumber`, element ids start again from 1."""
        if renumber:
            self._ids.clear()
        with suppress(_Prompted):
            async with self._with_page_errors():
                for _ in range(3 * (not self.tabs.prompt)):
                    with suppress(Error):  # the page may move on while it is read
                        return await self._read()
                    await self.tabs.settle()
                if not self.tabs.prompt:
                    return await self._read()
        assert self.tabs.prompt
        tree = prompt_text(self.tabs.prompt.message, self.tabs.prompt.default_value)
        self.page = self._login.hide(Page(url=self.tabs.front.url, title="", tree=tree))
        self.visible, self._state = [], tree
        return self.page

    async def _read(self) -> Page:
        page, limits, hide = self.tabs.front, [MOST_ELEMENTS, MOST_BYTES], self._login.hide
        frames = [frame for frame in page.frames if frame.url]  # a lazy one has no document yet
        facts = await asyncio.gather(
            *(frame.evaluate(dom.PREPARE, [n, *limits]) for n, frame in enumerate(frames))
        )
        for kind, most in zip(("elements", "characters"), limits, strict=True):
            if (size := sum(frame[kind] for frame in facts)) > most:
                why = f"is too large: {size:,} {kind}, of at most {most:,}"
                raise PageError(f"{hide(page.url)} {why}")
        nodes = await dom.snapshot(page)
        marked = [frame for frame, fact in zip(frames, facts, strict=True) if fact["hints"]]
        await asyncio.gather(*(frame.evaluate(dom.UNMARK) for frame in marked))
        hints = {key: hint for fact in facts for key, hint in fact["hints"].items()}
        self.document = facts[0]["born"]
        self.tree = Tree(hide(nodes), hide(hints), self._ids.setdefault(self.document, {}))
        text, self.visible = self.tree.window(self.settings.max_chars)
        self.page = {"url": hide(page.url), "title": hide(await page.title())[:200], "tree": text}
        if len(self.tabs.pages) > 1:
            self.page["tabs"] = hide([tab.url for tab in self.tabs.pages])
        self._state = self.page.copy(), self.tree.whole, [fact.get("checksum") for fact in facts]
        return self.page

    async def evaluate(self, script: str, argument: Any = None) -> Any:
        """Run an expression or a function in the front tab. If it throws: ActionError."""
        await self.accept_prompt()
        async with self._with_page_errors():
            try:
                return await self.tabs.front.evaluate(script, argument)
            except Error as error:
                raise ActionError(first_line(error)) from None

    async def dom(self) -> dom.Dom:
        """Return the front tab's HTML and boxes. Actions then accept its uids as ids."""
        result = dom.Dom(*json.loads(self._login.hide(await self.evaluate(dom.READ, dom.UID))))
        self._uids = set(result.bboxes)
        return result

    async def screenshot(self) -> str | None:
        """Return a JPEG of the viewport as a data URL. While a prompt is open: the one before."""
        if not self.tabs.prompt:
            with suppress(_Prompted):
                async with self._with_page_errors():
                    # Playwright's own way to hide the caret would change the document's checksum.
                    data = await self.tabs.front.screenshot(
                        type="jpeg", quality=70, timeout=0, caret="initial", style=_NO_CARET
                    )
                self._screenshot = f"data:image/jpeg;base64,{pybase64.b64encode_as_string(data)}"
        return self._screenshot

    @asynccontextmanager
    async def _with_page_errors(self) -> AsyncIterator[None]:
        """Raise PageError for a page that fails, and _Prompted when a prompt blocks it."""
        seconds, tabs, hide = self.settings.page_timeout, self.tabs, self._login.hide
        url = hide(tabs.front.url)
        try:
            async with asyncio.timeout(seconds) as limit:
                tabs.on_prompt = lambda: None if limit.expired() else limit.reschedule(0)
                yield
        except TimeoutError:
            if tabs.prompt:
                raise _Prompted("a dialog waits for an answer") from None
            url = hide(next((request.url for request in tabs.loading), tabs.front.url))
            why = "It hangs, or is too large; if it is only slow, raise page_timeout."
            raise PageError(f"{url} did not respond for {seconds:g} s. {why}") from None
        except Error as error:
            raise PageError(f"{url} could not be read: {first_line(error)}") from None
        finally:
            tabs.on_prompt = lambda: None
            # These explain any other error.
            if tabs.crashed:
                raise PageError(f"the tab crashed on {url}")
            if not (tabs.context.browser and tabs.context.browser.is_connected()):
                raise PageError(f"the browser crashed on {url}")
            if not tabs.context.pages:
                raise PageError(f"{url} closed the last tab")


@asynccontextmanager
async def open_session(
    url: str, settings: Settings | None = None, added: Iterable[ActionSpec] = ()
) -> AsyncIterator[Session]:
    """Yield a session that has loaded `url`. `added` are actions beside the built-in ones.

    Raises RowError if the URL is bad or does not load, and RunError without a browser.
    """
    settings = settings or Settings()
    origins = {required_origin(url, "start_url")}
    for entry in settings.allow_origins:
        origins.update(allowed_origins(entry, "allow_origins"))
    login = read_login(settings.storage_state)
    direct = direct_rules(sorted(origins - {origin_of(DEMO), origin_of(MINIWOB)}))
    width, height = settings.viewport
    async with chromium.hold() as browser:
        context = await browser.new_context(
            direct,
            viewport={"width": width, "height": height},
            accept_downloads=False,
            reduced_motion="reduce",
        )
        try:
            context.set_default_timeout(_ACTION_MS)
            context.set_default_navigation_timeout(0)
            await login.enter(context)
            tabs = Tabs(context, origins, accept_dialogs=settings.dialogs == "accept")
            await tabs.open()
            session = Session(tabs, url, settings, added, login)
            try:
                await session._perform(BUILT_IN["goto"], {"url": url})
            except ActionError as error:
                hint = ". Add that to allow_origins." if tabs.blocked else ""
                raise PageError(
                    f"the first page did not load: {login.hide(str(error))}{hint}"
                ) from None
            await session.observe()
            yield session
        finally:
            with suppress(Exception):  # the browser or its driver may be gone
                await context.close()
