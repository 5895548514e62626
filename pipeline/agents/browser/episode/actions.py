"""The built-in actions of a policy, with BrowserGym's names and arguments."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Protocol
from urllib.parse import urljoin

from pydantic import TypeAdapter

from pipeline.agents.browser.episode.action_spec import ActionError, ActionSpec
from pipeline.agents.browser.episode.record import Ending
from pipeline.agents.browser.episode.settings import Settings
from pipeline.agents.browser.episode.tree import Tree
from pipeline.errors import nearest
from pipeline.records.values import as_list

if TYPE_CHECKING:  # Playwright is an extra
    from playwright.async_api import ElementHandle, Frame, Locator, Mouse, Page

    from pipeline.agents.browser.episode.tabs import Tabs


class ActionTarget(Protocol):
    """The part of a `Session` that the built-in actions use."""

    tabs: "Tabs"
    start_url: str
    settings: Settings
    tree: Tree
    searches: Counter[tuple[str, str]]
    ended: tuple[Ending, str] | None

    def locate(self, bid: str) -> "Locator":
        """Return the element with this id, or raise ActionError."""


BUILT_IN: dict[str, ActionSpec] = {}
# Their effect is on later actions, so they count as a change though no page shows one.
HOLDING = ("mouse_move", "mouse_down", "mouse_up", "keyboard_down", "keyboard_up")
_Button = Literal["left", "middle", "right"]
_Modifiers = Sequence[Literal["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]]
_DRAG_STEPS = 10  # a script that follows the mouse misses a single jump


def _built_in(run: Callable[..., Awaitable[str | None]]) -> None:
    """Register a built-in action. Its docstring goes into the prompt as it stands."""
    parameters = {
        p.name: TypeAdapter(p.annotation).json_schema()
        | ({} if p.default is p.empty else {"default": p.default})
        for p in list(inspect.signature(run).parameters.values())[1:]
    }
    BUILT_IN[run.__name__] = ActionSpec(run.__name__, inspect.getdoc(run) or "", parameters, run)


@_built_in
async def click(
    session: ActionTarget, bid: str, button: _Button = "left", modifiers: _Modifiers = ()
) -> None:
    """click an element"""
    await session.locate(bid).click(button=button, modifiers=modifiers or None)


@_built_in
async def dblclick(session: ActionTarget, bid: str) -> None:
    """double-click an element"""
    await session.locate(bid).dblclick()


@_built_in
async def fill(session: ActionTarget, bid: str, value: str) -> str | None:
    """replace the text in a field"""
    field, element = session.locate(bid), session.tree.elements.get(bid)
    if element and element.format and not await field.evaluate(_TAKES, value):
        raise ActionError(f"this field takes a value as {element.format}")
    handle = await field.element_handle()
    await field.fill(value)
    # A mask, a length limit or a script may have changed it. The page may be gone, too.
    [held] = await asyncio.gather(handle.evaluate("e => e.value"), return_exceptions=True)
    return (
        f'The field now holds "{held[:200]}".' if isinstance(held, str) and held != value else None
    )


_TAKES = "(e, value) => Object.assign(e.cloneNode(), {value}).value.length >= value.trim().length"


@_built_in
async def clear(session: ActionTarget, bid: str) -> None:
    """empty a field"""
    await session.locate(bid).clear()


@_built_in
async def select_option(session: ActionTarget, bid: str, options: str | list[str]) -> None:
    """choose in a list, by label"""
    target = session.locate(bid)
    known = await target.evaluate(
        "e => e.options && [...e.options].flatMap(o => [o.label, o.value])"
    )
    for option in as_list(options):
        if known is not None and option not in known:  # Playwright would wait for it
            raise ActionError(f'there is no option "{option}".{nearest(option, known)}')
    await target.select_option(options)


@_built_in
async def hover(session: ActionTarget, bid: str) -> None:
    """point at an element"""
    await session.locate(bid).hover()


@_built_in
async def focus(session: ActionTarget, bid: str) -> None:
    """give an element the keyboard"""
    await session.locate(bid).focus()


@_built_in
async def press(session: ActionTarget, bid: str, key_comb: str) -> None:
    """press a key, such as Enter"""
    await session.locate(bid).press(key_comb)


@_built_in
async def drag_and_drop(session: ActionTarget, from_bid: str, to_bid: str) -> None:
    """drag one element onto another"""
    await session.locate(from_bid).drag_to(session.locate(to_bid), steps=_DRAG_STEPS)


@_built_in
async def upload_file(session: ActionTarget, bid: str, file: str | list[str]) -> str:
    """click an element that asks for a file, and choose it"""
    return await _upload(session, session.locate(bid).click, file)


@_built_in
async def scroll(
    session: ActionTarget, delta_x: float = 0, delta_y: float = 0, bid: str | None = None
) -> str | None:
    """scroll by pixels: the page, or the pane or frame of an element"""
    if not any(delta := [delta_x, delta_y]):
        raise ActionError("give delta_y, to go down, or delta_x, to go right")
    start = await (session.locate(bid).element_handle() if bid else _centre(session.tabs.front))
    if await _scroll(start, delta):
        return None
    for other, element in () if bid else session.tree.elements.items():
        if element.scrolls and await _scroll(await session.locate(other).element_handle(), delta):
            return f"The page goes no further, so [{other}] scrolled."
    way = "in that direction" if delta_y else "sideways; delta_y goes down"
    raise ActionError(f"nothing there scrolls further {way}")


async def _centre(frame: "Page | Frame") -> Any:
    script = "document.elementFromPoint(innerWidth / 2, innerHeight / 2) ?? document.body"
    return await frame.evaluate_handle(script)


async def _scroll(element: "ElementHandle", delta: list[float]) -> bool:
    """Scroll the innermost pane or frame that can move, and return whether one did."""
    frame = await element.content_frame()
    if frame and frame.url and await _scroll(await _centre(frame), delta):
        return True
    return bool(await element.evaluate(_SCROLL, delta))


# A wheel event would move the mouse, and take effect at no known time.
_SCROLL = """(e, [left, top]) => {
  const moves = pane => {
    const before = [pane.scrollLeft, pane.scrollTop].join();
    pane.scrollBy({left, top, behavior: "instant"});
    return [pane.scrollLeft, pane.scrollTop].join() !== before;
  };
  for (; e; e = e.parentElement ?? e.getRootNode().host)
    if (/auto|scroll/.test(getComputedStyle(e).overflow) && moves(e)) return true;
  return moves(document.scrollingElement ?? document.documentElement);
}"""


@_built_in
async def find_in_page(session: ActionTarget, text: str) -> str:
    """search the whole page and scroll to the text; again for the next match"""
    if not (matches := session.tree.find(text)):
        raise ActionError("the page does not have that text")
    number = session.searches[key := (session.tabs.front.url, text)] % len(matches)
    session.searches[key] += 1
    line, excerpt = matches[number]
    if line.ref:
        element = await session.tabs.front.get_by_ref(line.ref).element_handle()
        await element.evaluate("e => e.scrollIntoView({behavior: 'instant'})")
        if distance := await element.evaluate(_DISTANCE, line.share):
            await _scroll(element, [0, distance])
    return f"Match {number + 1} of {len(matches)}: {excerpt}"


# Leaves some room above the text, unless the page ended before its element reached the top.
_DISTANCE = """(e, share) => Math.max(e.scrollHeight, e.getBoundingClientRect().height) * share
  - e.scrollTop - (e.getBoundingClientRect().top > innerHeight / 2 ? 0 : 60)"""


@_built_in
async def mouse_click(session: ActionTarget, x: float, y: float, button: _Button = "left") -> None:
    """click at pixels from the window's top left"""
    await (await _mouse_at(session, x, y)).click(x, y, button=button)


@_built_in
async def mouse_dblclick(session: ActionTarget, x: float, y: float) -> None:
    """double-click there"""
    await (await _mouse_at(session, x, y)).dblclick(x, y)


@_built_in
async def mouse_move(session: ActionTarget, x: float, y: float) -> None:
    """move the mouse"""
    await _mouse_at(session, x, y, _DRAG_STEPS)


@_built_in
async def mouse_down(session: ActionTarget, x: float, y: float, button: _Button = "left") -> None:
    """hold a mouse button"""
    await (await _mouse_at(session, x, y)).down(button=button)


@_built_in
async def mouse_up(session: ActionTarget, x: float, y: float, button: _Button = "left") -> None:
    """release it"""
    await (await _mouse_at(session, x, y, _DRAG_STEPS)).up(button=button)


@_built_in
async def mouse_drag_and_drop(
    session: ActionTarget, from_x: float, from_y: float, to_x: float, to_y: float
) -> None:
    """drag in a straight line"""
    _check_point(session, to_x, to_y)  # before the button is down
    await (await _mouse_at(session, from_x, from_y)).down()
    await (await _mouse_at(session, to_x, to_y, _DRAG_STEPS)).up()


@_built_in
async def mouse_upload_file(
    session: ActionTarget, x: float, y: float, file: str | list[str]
) -> str:
    """upload_file, by pixels"""
    mouse = await _mouse_at(session, x, y)
    return await _upload(session, partial(mouse.click, x, y), file)


@_built_in
async def scroll_at(session: ActionTarget, x: float, y: float, dx: float, dy: float) -> None:
    """turn the mouse wheel there"""
    await (await _mouse_at(session, x, y)).wheel(dx, dy)
    await asyncio.sleep(0.3)  # Chromium scrolls after it has acknowledged the event


def _check_point(session: ActionTarget, x: float, y: float) -> None:
    width, height = session.settings.viewport
    if not (0 <= x < width and 0 <= y < height):
        raise ActionError(f"({x:g}, {y:g}) is outside the window, which is {width} by {height}")


async def _mouse_at(session: ActionTarget, x: float, y: float, steps: int = 1) -> "Mouse":
    _check_point(session, x, y)
    await session.tabs.front.mouse.move(x, y, steps=steps)
    return session.tabs.front.mouse


async def _upload(
    session: ActionTarget, click: Callable[[], Awaitable[None]], file: str | list[str]
) -> str:
    """The model's text only picks among the row's files, and is never opened as a path."""
    known, names = session.settings.uploads, as_list(file)
    if unknown := [name for name in names if name not in known]:
        raise ActionError(f'"{unknown[0]}" can\'t be uploaded. Files: {", ".join(known) or "none"}')
    chooser = asyncio.ensure_future(session.tabs.front.wait_for_event("filechooser", timeout=0))
    try:
        await click()
        if not (await asyncio.wait([chooser], timeout=2))[0]:
            raise ActionError("it was clicked, and asked for no file")
    finally:
        chooser.cancel()
    await chooser.result().set_files([known[name] for name in names])
    return "It was given the file."


@_built_in
async def keyboard_type(session: ActionTarget, text: str) -> None:
    """type key by key, where the focus is"""
    await session.tabs.front.keyboard.type(text)


@_built_in
async def keyboard_insert_text(session: ActionTarget, text: str) -> None:
    """insert text there, with no key events"""
    await session.tabs.front.keyboard.insert_text(text)


@_built_in
async def keyboard_press(session: ActionTarget, key: str) -> None:
    """press keys, such as Control+a"""
    await session.tabs.front.keyboard.press(key)


@_built_in
async def keyboard_down(session: ActionTarget, key: str) -> None:
    """hold a key"""
    await session.tabs.front.keyboard.down(key)


@_built_in
async def keyboard_up(session: ActionTarget, key: str) -> None:
    """release it"""
    await session.tabs.front.keyboard.up(key)


@_built_in
async def answer_dialog(session: ActionTarget, text: str | None = None) -> None:
    """type into a dialog that asks for text; with no text, cancel it"""
    if not session.tabs.prompt:
        raise ActionError("no dialog is open")
    await session.tabs.answer(text)


@_built_in
async def goto(session: ActionTarget, url: str) -> None:
    """open a URL of this site"""
    here = session.tabs.front.url  # an error page has an address of Chromium's own
    try:
        url = urljoin(here if session.tabs.allows(here) else session.start_url, url.strip())
    except ValueError:
        raise ActionError("that is no URL") from None
    if not session.tabs.allows(url):
        raise ActionError(f"{url[:200]} is outside the allowed origins")
    await session.tabs.front.goto(url, wait_until="commit")


@_built_in
async def go_back(session: ActionTarget) -> None:
    """go to the previous page"""
    if not await session.tabs.has_history(forward=False):
        raise ActionError("there is no previous page")
    await session.tabs.front.go_back(wait_until="commit")


@_built_in
async def go_forward(session: ActionTarget) -> None:
    """go to the next page"""
    if not await session.tabs.has_history(forward=True):
        raise ActionError("there is no next page")
    await session.tabs.front.go_forward(wait_until="commit")


@_built_in
async def new_tab(session: ActionTarget) -> None:
    """open an empty tab"""
    await session.tabs.context.new_page()


@_built_in
async def tab_focus(session: ActionTarget, index: int) -> None:
    """switch to an open tab"""
    if not 0 <= index < len(session.tabs.pages):
        raise ActionError(f"there is no tab {index}")
    session.tabs.front = session.tabs.pages[int(index)]


@_built_in
async def tab_close(session: ActionTarget) -> None:
    """close this tab"""
    if len(session.tabs.pages) == 1:
        raise ActionError("this is the only tab")
    await session.tabs.front.close()


@_built_in
async def noop(session: ActionTarget, wait_ms: float = 1000) -> None:
    """wait"""
    await asyncio.sleep(min(wait_ms / 1000, session.settings.page_timeout / 2))


@_built_in
async def send_msg_to_user(session: ActionTarget, text: str) -> None:
    """finish, with the answer or what was done"""
    session.ended = "answered", text


@_built_in
async def report_infeasible(session: ActionTarget, reason: str) -> None:
    """finish, if the goal can't be reached"""
    session.ended = "infeasible", reason
