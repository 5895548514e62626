"""Scripts that read a page's document."""

from pathlib import Path
from typing import Any, NamedTuple

from playwright.async_api import Page

UID = "data-webtasks-id"

PREPARE = Path(__file__).with_name("prepare.js").read_text()
UNMARK = "window.__stepmill?.unmark()"

READ = """uid => {
  const bboxes = {}, numbers = window.__stepmillIds ??= {last: 0, of: new WeakMap()};
  for (const e of document.getElementsByTagName("*")) {
    if (!numbers.of.has(e)) numbers.of.set(e, `w${++numbers.last}`);
    e.setAttribute(uid, numbers.of.get(e));
    bboxes[numbers.of.get(e)] = e.getBoundingClientRect().toJSON();
  }
  const inert = document.implementation.createHTMLDocument();
  const copy = inert.importNode(document.documentElement, true);
  const fields = root => root.querySelectorAll("input, select, textarea"), copies = fields(copy);
  fields(document).forEach((e, n) => e.value && copies[n].setAttribute("value", e.value));
  return JSON.stringify([copy.outerHTML, bboxes, innerWidth, innerHeight]);
}"""


class Dom(NamedTuple):
    """The front tab's HTML and element boxes, without its frames.

    Every element has a `data-webtasks-id`, which actions take as a `bid`. A field's `value`
    attribute is its current content.
    """

    html: str
    bboxes: dict[str, dict[str, float]]  # x, y, width, height, top, right, bottom, left
    viewport_width: int
    viewport_height: int


async def snapshot(page: Page) -> Any:
    """Return the page's accessibility snapshot.

    Playwright would wait forever for a frame that has no document, such as a lazy one. It skips
    hidden frames, so those are hidden meanwhile.
    """
    swap = "(e, now) => [e.style.visibility, e.style.visibility = now][0]"
    empty = [await frame.frame_element() for frame in page.frames if not frame.url]
    before = [await element.evaluate(swap, "hidden") for element in empty]
    nodes = await page.aria_snapshot_json(mode="ai", boxes=True, timeout=0)
    for element, value in zip(empty, before, strict=True):
        await element.evaluate(swap, value)
    return nodes
