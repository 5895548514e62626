"""Turn HTML into Markdown, which keeps the headings, lists, tables and code of a document."""

import copy
import re
from collections.abc import Callable
from typing import Any

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser

_UNREAD = (
    "script, style, noscript, template, iframe, svg, select, rp, nav, [role=navigation], "
    "[hidden]:not([hidden=until-found]), "  # the latter is a collapsed section
    '[style*="display:none" i], [style*="display: none" i], '
    ".navheader, .navfooter, a.headerlink, .katex-html"  # DocBook's, Sphinx's, and a formula's copy
)
# The converter would join the texts of these with no space between.
_BLOCKS = (
    "address aside button center details fieldset figure footer form header legend main summary"
)
_NO_CELL = ("table", "pre", "h1", "h2", "h3")  # a Markdown table can't hold these
_TABLE_PARTS = ("caption", "thead", "tbody", "tfoot", "tr", "th", "td")
_MAX_SPAN = 100
# XHTML may close any element so. To an HTML parser, all the rest would be inside it.
_SELF_CLOSED = re.compile(rb"<(script|style|title|textarea|iframe|select)(\s[^<>]*)?/>")
_MATH_FORMS = {
    "mfrac": "({})/({})",
    "mroot": "({})^(1/({}))",
    "msub": "{}_({})",
    "msup": "{}^({})",
    "msubsup": "{}_({})^({})",
    "munder": "{}_({})",
    "mover": "{}^({})",
    "munderover": "{}_({})^({})",
}


class _Converter(MarkdownConverter):
    def convert_img(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Keep an image's description, and not its address, which may be the image itself."""
        return f"![{alt}]" if (alt := el.get("alt")) else ""

    def convert_rt(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Set a word's reading apart from the word."""
        return f"({text})"

    def convert_math(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Write a formula as its LaTeX source, if the page has that."""
        source = el.find("annotation", encoding="application/x-tex")
        latex = source.get_text() if source else el.get("alttext")
        return f"${latex.strip()}$" if latex else _formula(el)

    def convert_td(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Escape the bars in a cell, which would end it."""
        return str(super().convert_td(el, text.replace("|", "\\|"), parent_tags))  # type: ignore[misc]

    convert_th = convert_td

    def convert_pre(self, el: Any, text: str, parent_tags: set[str]) -> str:
        """Fence code with more backticks than it holds itself."""
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
        code = re.sub(r"\A\s*\n", "", text).rstrip()
        return f"\n\n{fence}\n{code}\n{fence}\n\n" if code else ""


_converter = _Converter(
    heading_style="atx",
    bullets="-",
    strip=["a"],
    sub_symbol="<sub>",  # without these, 10 squared would read as 102
    sup_symbol="<sup>",
    escape_asterisks=False,
    escape_underscores=False,
    table_infer_header=True,
    wrap=True,  # with no width, this joins the lines of a paragraph
    wrap_width=None,
)


def to_markdown(html: str | bytes, edit: Callable[[LexborHTMLParser], None] | None = None) -> str:
    """Return a page's body without scripts and menus. Bytes are UTF-8, or as the page declares.

    `edit` may change the parsed page before it is converted.
    """
    if isinstance(html, bytes):
        html = _SELF_CLOSED.sub(rb"<\1\2></\1>", html)
    page = LexborHTMLParser(html, encoding=True)
    for node in reversed(page.css(f"body :is({_UNREAD})")):  # inner ones first
        node.decompose()
    if edit:
        edit(page)
    body = (page.body.html if page.body else "") or ""
    if "\ufffd" in body and isinstance(html, bytes):
        html.decode()  # raises, unless the page itself has this character
    soup = BeautifulSoup(body, "html.parser")
    for block in soup.find_all(_BLOCKS.split()):
        block.name = "div"
    for power in soup.select("pre sup, code sup"):  # in code, the converter drops the tag
        power.insert_before("^")
    for table in soup.find_all("table"):
        (_as_blocks if _is_layout(table) else _repeat_tall_cells)(table)
    return str(_converter.convert_soup(soup)).strip()


def _formula(element: Any) -> str:
    """Write MathML on one line. Its bare text would make 12 of a half."""
    if element.name in ("annotation", "annotation-xml"):
        return ""
    parts = [_formula(child) for child in element.find_all(recursive=False)]
    form = _MATH_FORMS.get(element.name, "")
    if parts and form.count("{}") == len(parts):
        return form.format(*parts)
    text = " ".join(filter(None, parts)) if parts else element.get_text().strip()
    return (
        f"sqrt({text})"
        if element.name == "msqrt"
        else f"[{text}]"
        if element.name == "mtr"
        else text
    )


def _own(table: Any, names: tuple[str, ...]) -> list[Any]:
    return [part for part in table.find_all(names) if part.find_parent("table") is table]


def _is_layout(table: Any) -> bool:
    """Whether a table only places a page's parts. One with header cells holds data."""
    has_blocks = table.find(_NO_CELL) is not None
    return table.get("role") == "presentation" or (has_blocks and not _own(table, ("th",)))


def _as_blocks(table: Any) -> None:
    for part in [*_own(table, _TABLE_PARTS), table]:
        part.name = "div"


def _repeat_tall_cells(table: Any) -> None:
    """Repeat a cell in each row that it spans, or the cells beside it would change columns."""
    above: dict[int, tuple[Any, int]] = {}  # by column: a cell, and the last row that it reaches
    for number, row in enumerate(_own(table, ("tr",))):
        cells, column = row.find_all(("td", "th"), recursive=False), 0
        while cells or any(at >= column and last >= number for at, (_, last) in above.items()):
            tall, last = above.get(column, (None, -1))
            if last >= number:
                cell = copy.copy(tall)
            elif cells:
                cell = cells.pop(0)
                above[column] = cell, number + _span(cell, "rowspan") - 1
            else:
                cell = BeautifulSoup().new_tag("td")
            row.append(cell)
            column += _span(cell, "colspan")


def _span(cell: Any, name: str) -> int:
    value = cell.get(name, "").strip()
    return min(max(int(value), 1), _MAX_SPAN) if value.isdecimal() and len(value) < 9 else 1
