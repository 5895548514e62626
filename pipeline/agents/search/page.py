"""Reduce a web page to what is worth indexing."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

_STYLES = ["code", "tt", "kbd", "samp", "em", "i", "strong", "b", "span"]
_ASIDES = ":is(.note, .tip, .warning, .caution, .important, aside) > :is(h2, h3, h4, h5, h6)"
_SENTENCE_END = re.compile(r"[a-z]{2}\.(?!\S)|。")
_FEWEST_LINKS, _LINKED_SHARE = 4, 0.4


class PageCleaner:
    """An `edit` for `to_markdown` that drops tables of contents and styles, and notes a title."""

    title = ""
    refusal = ""  # why no text is left, if that is this class's doing

    def __call__(self, page: LexborHTMLParser) -> None:
        """Change the page in place."""
        names = (page.css_first(tag) for tag in ("title", "h1"))
        self.title = next(
            filter(None, (" ".join(node.text().split()) for node in names if node)), ""
        )
        inner = page.css_first("main, [role=main]")
        while inner and inner.parent and inner.tag != "body":
            for other in [n for n in inner.parent.iter(True) if n.mem_id != inner.mem_id]:
                other.decompose()
            inner = inner.parent
        for menu in reversed([node for node in page.css("ul, ol, dl") if _is_menu(node)]):
            menu.decompose()
            self.refusal = "the page has only lists of links."
        for heading in page.css(_ASIDES):  # it would head the text after the box too
            heading.insert_after(page.create_node("br"))
            heading.unwrap()
        for term in reversed(page.css("dt + dt")):  # terms that share a definition
            first = term.prev
            while first and first.tag != "dt":
                first = first.prev
            if first:
                first.insert_child(f", {term.text()}")
                term.decompose()
        for table in page.css("table:not(:has(th, thead))"):  # its first row is no header
            for cell in table.css("td + td"):
                cell.insert_before(" | ")
            for row in table.css("tr"):
                row.insert_after(page.create_node("br"))
            table.unwrap_tags(["tbody", "tfoot", "tr", "td", "caption"], delete_empty=True)
            table.unwrap()
        page.unwrap_tags(_STYLES)


def _is_menu(node: LexborNode) -> bool:
    links = node.css("a[href]")
    if len(links) < _FEWEST_LINKS:
        return False
    linked = sum(len(link.text(strip=True)) for link in links)
    is_prose = len(_SENTENCE_END.findall(node.text())) * 10 > len(links)
    return not is_prose and linked >= _LINKED_SHARE * len(node.text(strip=True))
