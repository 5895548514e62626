"""Reduce a web page to what is worth indexing."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

_STYLES = ["code", "tt", "kbd", "samp", "em", "i", "strong", "b", "span"]
_ASIDES = ":is(.note, .tip, .warning, .caution, .important, aside) > :is(h2, h3, h4, h5, h6)"
_OUTER_LISTS = ":is(ul, ol, dl):not(li *, dd *)"
_SENTENCE_END = re.compile(r"[a-z]{2}\.(?!\S)|:$|。", re.MULTILINE)
_FEWEST_LINKS, _LINKED_SHARE, _LINKS_PER_SENTENCE = 4, 0.4, 30


class PageCleaner:
    """An `edit` for `to_markdown` that drops tables of contents and styles, and notes a title."""

    title = ""
    dropped_links = False  # whether a list of links was taken for a table of contents

    @property
    def refusal(self) -> str:
        """Why no text is left, if that is this class's doing."""
        return "the page has only lists of links." if self.dropped_links else ""

    def __call__(self, page: LexborHTMLParser) -> None:
        """Change the page in place."""
        names = (" ".join(node.text().split()) for node in page.css("head > title, h1"))
        self.title = next(filter(None, names), "")
        inner = page.css_first("main, [role=main]")
        while inner and inner.parent and inner.tag != "body":
            for other in [node for node in inner.parent.iter(True) if node.mem_id != inner.mem_id]:
                other.decompose()
            inner = inner.parent
        for menu in reversed(list(filter(_is_menu, page.css(_OUTER_LISTS)))):
            menu.decompose()
            self.dropped_links = True
        for heading in page.css(_ASIDES):  # it would head the text after the box too
            heading.insert_after(page.create_node("br"))
            heading.unwrap()
        for term in reversed(page.css("dt + dt")):  # terms that share a definition
            if first := _element_before(term):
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


def _element_before(node: LexborNode) -> LexborNode | None:
    before = node.prev
    while before and not before.is_element_node:
        before = before.prev
    return before


def _is_menu(node: LexborNode) -> bool:
    """Tell whether a list is mostly links, has hardly a sentence, and no sentence leads to it."""
    links, before = node.css("a[href]"), _element_before(node)
    return (
        len(links) >= _FEWEST_LINKS
        and not (before and before.text(strip=True).endswith(tuple(":.：。")))
        and len(_SENTENCE_END.findall(node.text())) * _LINKS_PER_SENTENCE <= len(links)
        and sum(len(link.text(strip=True)) for link in links)
        >= _LINKED_SHARE * len(node.text(strip=True))
    )
