"""Which blocks a caller may insert, and under which."""

from sandbox.api.markdown_blocks import CELL, DIVIDER, IMAGE, TABLE
from sandbox.errors import ApiError
from sandbox.state.blocks import TEXT_TYPES
from sandbox.wire import Json

BAD_PARAMETER = 1770001
CALLOUT, QUOTE_CONTAINER = 19, 34
KEYS = {number: key for key, number in TEXT_TYPES.items() if key != "page"} | {
    CALLOUT: "callout",
    DIVIDER: "divider",
    IMAGE: "image",
    TABLE: "table",
    CELL: "table_cell",
    QUOTE_CONTAINER: "quote_container",
}
CHILDLESS = {TEXT_TYPES["code"], TEXT_TYPES["quote"], DIVIDER, IMAGE}
NEVER_EMPTY = {CALLOUT, CELL}
INLINE_FIELDS = {
    "text_run": "content",
    "equation": "content",
    "mention_user": "user_id",
    "mention_doc": "token",
}


def check_tree(parent: Json, first_level: list[str], descendants: list[Json]) -> dict[str, Json]:
    """The blocks by their temporary ids, once each is known to be sound and to have exactly one parent."""
    by_id = {block["block_id"]: block for block in descendants if isinstance(block.get("block_id"), str)}
    if len(by_id) < len(descendants):
        raise ApiError(BAD_PARAMETER, "every block needs a block_id of its own")
    unplaced, waiting = dict(by_id), [(parent, child) for child in first_level]
    while waiting:
        above, block_id = waiting.pop()
        block = unplaced.pop(block_id, None) if isinstance(block_id, str) else None
        if block is None:
            raise ApiError(1770041, f"open schema mismatch: {block_id} is missing, or has two parents")
        check_block(above, block)
        children = block.get("children") or []
        if block["block_type"] in NEVER_EMPTY and not children:
            raise ApiError(1770041, "open schema mismatch: a cell or a callout needs a child")
        if block["block_type"] == TABLE and len(children) != cell_count(block):
            raise ApiError(1770041, "open schema mismatch: the cells do not fill the table")
        waiting += [(block, child) for child in children]
    if unplaced:
        raise ApiError(1770041, "open schema mismatch: a block has no parent")
    return by_id


def check_block(parent: Json, block: Json) -> None:
    kind, above = block.get("block_type"), parent["block_type"]
    if not isinstance(kind, int) or kind not in KEYS:
        raise ApiError(1770029, "this type of block cannot be created")
    body = block.get(KEYS[kind])
    if not isinstance(body, dict):
        raise ApiError(BAD_PARAMETER, f"a block of type {kind} needs {KEYS[kind]}")
    if above in CHILDLESS:
        raise ApiError(1770028, "the parent cannot have children")
    if (kind == CELL) != (above == TABLE) or (kind == TABLE and above in NEVER_EMPTY):
        raise ApiError(1770030, "invalid parent children relation")
    if KEYS[kind] in TEXT_TYPES:
        check_elements(body.get("elements"))
    if kind == TABLE and cell_count(block) and "merge_info" in body["property"]:
        raise ApiError(BAD_PARAMETER, "merge_info is read-only")


def check_elements(elements: object) -> None:
    if not isinstance(elements, list) or not elements:
        raise ApiError(BAD_PARAMETER, "elements must not be empty")
    for element in elements:
        if not isinstance(element, dict) or len(element) != 1:
            raise ApiError(BAD_PARAMETER, "an element has exactly one kind")
        [(kind, inline)] = element.items()
        if not isinstance(inline, dict) or not isinstance(inline.get(INLINE_FIELDS.get(kind)), str):
            raise ApiError(BAD_PARAMETER, f"invalid element {kind}")


def cell_count(table: Json) -> int:
    match table["table"]:
        case {"property": {"row_size": int(rows), "column_size": int(columns)}} if rows > 0 and columns > 0:
            return rows * columns
    raise ApiError(BAD_PARAMETER, "a table needs a positive row_size and column_size")
