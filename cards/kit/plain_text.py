"""Converts markdown to readable plain text, for places that render no markup, such as a document's comment."""

import re
from collections.abc import Iterator
from textwrap import indent
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode as Node

_LINE_BREAK = re.compile(r"<br\s*/?>", re.IGNORECASE)
# CommonMark leaves **注意：**后文 as it is, since punctuation touches the closing mark.
_UNPAIRED_BOLD = re.compile(r"\*\*(?=\S)([^*\n]*[^\x00-\x7f][^*\n]*)(?<=\S)\*\*")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


def plain_text(markdown: str) -> str:
    """Converts markdown to plain text. Call it in a worker thread, since it imports the parser."""
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": 100}).enable(["table", "strikethrough"])
    return _blocks(SyntaxTreeNode(parser.parse(markdown))).strip("\n") or markdown.strip()


def _blocks(parent: "Node", between: str = "\n\n") -> str:
    return between.join(filter(None, map(_block, parent.children)))


def _block(node: "Node") -> str:
    match node.type:
        case "fence" | "code_block":
            return node.content.rstrip("\n")
        case "hr":
            return "———"
        case "blockquote":
            return indent(_blocks(node), "│ ")
        case "bullet_list" | "ordered_list":
            return "\n".join(_items(node))
        case "table":
            return "\n".join(_rows(node))
    return _inline(node)


def _items(node: "Node") -> Iterator[str]:
    for number, item in enumerate(node.children, start=int(node.attrs.get("start", 1))):
        text = _blocks(item, "\n")
        mark = f"{number}. " if node.type == "ordered_list" else "• "
        if box := _BOXES.get(text[:4]):
            mark, text = box if node.type == "bullet_list" else mark + box, text[4:]
        yield mark + text.replace("\n", "\n" + " " * len(mark))


def _rows(table: "Node") -> Iterator[str]:
    """A line for each table row. Each cell has its heading, since columns do not line up in a proportional font."""
    headings, *rows = [
        [_inline(cell) for cell in row.children] for part in table.children for row in part.children
    ]
    if not rows:
        yield " | ".join(headings)
    for row in rows:
        cells = (
            f"{name}: {cell}" if name else cell for name, cell in zip(headings, row, strict=False) if cell
        )
        yield "• " + " | ".join(cells)


def _inline(node: "Node") -> str:
    inner = "".join(map(_inline, node.children))
    match node.type:
        case "text":
            return _UNPAIRED_BOLD.sub(r"\1", _LINE_BREAK.sub("\n", node.content))
        case "code_inline":
            return node.content
        case "softbreak" | "hardbreak":
            return "\n"
        case "s":
            return f"~~{inner}~~"  # Without its marks it would say the opposite.
        case "link" | "image":
            url = str(node.attrs.get("href") or node.attrs.get("src") or "")
            return (
                f"{inner} ({url})"
                if inner and url and node.markup != "autolink" and inner != url
                else inner or url
            )
    return inner
