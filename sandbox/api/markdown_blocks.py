"""Markdown as docx blocks, under temporary ids. Nothing is stored until the caller inserts them."""

import re
import uuid
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from sandbox.state.blocks import elements_of, text_block, text_run
from sandbox.wire import Json

DIVIDER, IMAGE, TABLE, CELL = 22, 27, 31, 32
PLAIN_TEXT = 1
LANGUAGES = {
    "bash": 7,
    "go": 22,
    "html": 24,
    "json": 28,
    "java": 29,
    "javascript": 30,
    "markdown": 39,
    "python": 49,
    "rust": 53,
    "sql": 56,
    "shell": 60,
    "typescript": 63,
    "yaml": 67,
}
STYLES = {"strong": "bold", "em": "italic", "s": "strikethrough"}
CHECKBOX = re.compile(r"\[([ xX])\] ")


def convert(markdown: str) -> Json:
    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
    conversion = _Conversion()
    first_level = conversion.of(SyntaxTreeNode(parser.parse(markdown)).children)
    return {
        "first_level_block_ids": [block["block_id"] for block in first_level],
        # Feishu lists them in no order: only the ids tell it.
        "blocks": conversion.blocks[::-1],
        "block_id_to_image_urls": conversion.images,
    }


class _Conversion:
    def __init__(self) -> None:
        self.blocks: list[Json] = []
        self.images: list[Json] = []

    def of(self, nodes: Iterable[SyntaxTreeNode], kind: str = "text") -> list[Json]:
        return [block for node in nodes for block in self._one(node, kind)]

    def _one(self, node: SyntaxTreeNode, kind: str) -> list[Json]:
        match node.type:
            case "paragraph":
                return self._text(node, kind)
            case "heading":
                return self._text(node, f"heading{node.tag[1]}")
            case "blockquote":
                return self.of(node.children, "quote")
            case "bullet_list" | "ordered_list":
                return [self._item(item, node.type.removesuffix("_list")) for item in node.children]
            case "table":
                return [self._table(node)]
            case "hr":
                return [self._keep({"block_type": DIVIDER, "divider": {}})]
        code = text_block("code", node.content.removesuffix("\n"))
        code["code"]["style"] = {
            "language": LANGUAGES.get(node.info.strip().lower(), PLAIN_TEXT),
            "wrap": False,
        }
        return [self._keep(code)]

    def _text(self, node: SyntaxTreeNode, kind: str) -> list[Json]:
        """An image is a block of its own, so it follows the words that it stood among."""
        block, images = text_block(kind, ""), [self._image(one) for one in node.walk() if one.type == "image"]
        runs = list(_runs(node, {}))
        if images and not runs:
            return images
        elements_of(block)[:] = runs or [text_run("")]
        return [self._keep(block), *images]

    def _image(self, node: SyntaxTreeNode) -> Json:
        block = self._keep({"block_type": IMAGE, "image": {"width": 240, "height": 240, "token": ""}})
        self.images.append({"block_id": block["block_id"], "image_url": node.attrs["src"]})
        return block

    def _item(self, item: SyntaxTreeNode, kind: str) -> Json:
        leading = [node for node in item.children[:1] if node.type == "paragraph"]
        runs = [run for node in leading for run in _runs(node, {})] or [text_run("")]
        first = runs[0]["text_run"]
        box = CHECKBOX.match(first["content"])
        block = text_block("todo" if box else kind, "")
        elements_of(block)[:] = runs
        if box:
            first["content"] = first["content"][box.end() :]
            block["todo"]["style"]["done"] = box[1] != " "
        elif kind == "ordered":
            block[kind]["style"]["sequence"] = "auto"
        images = [self._image(one) for node in leading for one in node.walk() if one.type == "image"]
        return self._keep(block, images + self.of(item.children[len(leading) :]))

    def _table(self, table: SyntaxTreeNode) -> Json:
        rows = [row.children for section in table.children for row in section.children]
        cells = [
            self._keep({"block_type": CELL, "table_cell": {}}, self._text(cell, "text"))
            for row in rows
            for cell in row
        ]
        shape = {
            "row_size": len(rows),
            "column_size": len(rows[0]),
            "column_width": [244] * len(rows[0]),
            "merge_info": [{"row_span": 1, "col_span": 1} for _ in cells],
        }
        body = {"cells": [cell["block_id"] for cell in cells], "property": shape}
        return self._keep({"block_type": TABLE, "table": body}, cells)

    def _keep(self, block: Json, children: list[Json] | None = None) -> Json:
        block |= {"block_id": str(uuid.uuid4()), "revision_id": 0, "parent_id": ""}
        if children:
            block["children"] = [child["block_id"] for child in children]
        self.blocks.append(block)
        return block


def _runs(node: SyntaxTreeNode, style: Json) -> Iterator[Json]:
    if node.type in ("text", "code_inline", "softbreak", "hardbreak"):
        run = text_run("\n" if node.type.endswith("break") else node.content)
        run["text_run"]["text_element_style"] |= style | {"inline_code": node.type == "code_inline"}
        if run["text_run"]["content"]:
            yield run
        return
    if node.type == "link":
        style = style | {"link": {"url": quote(str(node.attrs["href"]), safe="")}}
    elif node.type in STYLES:
        style = style | {STYLES[node.type]: True}
    for child in () if node.type == "image" else node.children:
        yield from _runs(child, style)
