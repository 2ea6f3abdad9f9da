"""Splits a long document into pages that are small enough for an agent to read."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from core.errors import Refusal
from feishu.documents.blocks import Block
from feishu.documents.markdown import Tree

PAGE_CHARACTERS = 20_000
LISTING_CHARACTERS = 110
"""About how many characters one block takes in a listing."""
UNLISTED = ("table_cell", "grid_column")
"""The kinds of block that a listing leaves out, since they can be neither patched nor deleted."""


@dataclass
class Page:
    markdown: str = ""
    blocks: list[Block] = field(default_factory=list)
    next_token: str | None = None

    @property
    def size(self) -> int:
        return len(self.markdown) + LISTING_CHARACTERS * len(self.blocks)


def page_of(tree: Tree, token: str | None, *, listing: bool, room: int = PAGE_CHARACTERS) -> Page:
    """The page that starts at `token`. A token names a block, so an edit elsewhere causes no skip or repeat."""
    page, found = Page(), token is None
    for name, piece in _pieces(tree, listing, room):
        found = found or name == token
        if not found:
            continue
        if page.size and page.size + piece.size > room:
            page.next_token = name
            break
        page.markdown += piece.markdown
        page.blocks += piece.blocks
    if not found:
        raise Refusal(
            "It names no place in this document, which may have been edited: fetch without it.",
            argument="page_token",
        )
    page.markdown = page.markdown.lstrip("\n")
    return page


def _pieces(tree: Tree, listing: bool, room: int) -> Iterator[tuple[str, Page]]:
    """The document's pieces, each with its page token. A top-level block is one piece, unless it exceeds a page."""
    most_listed = max(room // LISTING_CHARACTERS, 1)
    for section in tree.sections():
        family = tree.walk(tree.blocks[section.block_id]) if listing else ()
        whole = Page(
            section.gap + section.markdown, [block for block in family if block.kind not in UNLISTED]
        )
        if whole.size <= room:
            yield f"{section.block_id}.0", whole
            continue
        for start, text in _cut(whole.markdown, room):
            yield f"{section.block_id}.{start}", Page(text)
        for start in range(0, len(whole.blocks), most_listed):
            yield f"{section.block_id}.b{start}", Page(blocks=whole.blocks[start : start + most_listed])


def _cut(text: str, room: int) -> Iterator[tuple[int, str]]:
    start = 0
    while len(text) - start > room:
        end = text.rfind("\n", start + room // 2, start + room) + 1 or start + room
        yield start, text[start:end]
        start = end
    yield start, text[start:]
