"""Creating, changing and deleting documents."""

import copy
import functools
import uuid
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import Field

from sandbox.api.block_rules import (
    BAD_PARAMETER,
    NEVER_EMPTY,
    cell_count,
    check_block,
    check_elements,
    check_tree,
)
from sandbox.api.bodies import Body, parse
from sandbox.api.documents import document_for
from sandbox.api.markdown_blocks import CELL, TABLE, convert
from sandbox.api.routes import Handler, Request, Routes
from sandbox.errors import RATE_LIMITED, ApiError, bad_field
from sandbox.state.blocks import elements_of, text_block, text_kind
from sandbox.state.documents import Document
from sandbox.state.limits import Limit
from sandbox.wire import Json

ALL = "docx:document"
WRITE = ("docx:document:write_only", ALL)
BLOCK = "docx/v1/documents/{document_id}/blocks/{block_id}"
WRITES = Limit("docx", 3, timedelta(seconds=1))
EDITS_PER_DOCUMENT = Limit("document", 3, timedelta(seconds=1))
DELETIONS = Limit("drive", 5, timedelta(seconds=1))

routes = Routes("/open-apis/", tokens="either")


class Creation(Body):
    title: Annotated[str, Field(min_length=1, max_length=800)] | None = None
    folder_token: str = ""


class Source(Body):
    content_type: Literal["markdown"]
    content: str = Field(min_length=1)


class Descendants(Body):
    children_id: list[str] = Field(min_length=1, max_length=1000)
    descendants: list[Json] = Field(min_length=1, max_length=1000)
    index: int = Field(-1, ge=-1)


class Children(Body):
    children: list[Json] = Field(min_length=1, max_length=50)
    index: int = Field(-1, ge=-1)


class Range(Body):
    start_index: int = Field(ge=0)
    end_index: int = Field(ge=1)


def edit(change: Callable[[Request, Document, Json], Json]) -> Handler:
    """What all edits share: access, the document's own rate, the revision, and one effect per client_token."""

    @functools.wraps(change)
    async def handler(request: Request) -> Json:
        tenant, document = request.tenant, document_for(request, "edit")
        if not tenant.limits.admit(EDITS_PER_DOCUMENT, document.token):
            raise ApiError(RATE_LIMITED, "too many edits of this document")
        token = request.query.get("client_token") or str(uuid.uuid4())
        if answered := tenant.edits_by_token.get((document.token, token)):
            return answered
        revision = request.query.get("document_revision_id", "-1")
        if revision != "-1" and not (revision.isdecimal() and int(revision) <= document.revision):
            raise ApiError(BAD_PARAMETER, "no such document_revision_id")
        block = document.blocks.get(request.path["block_id"])
        if block is None:
            raise ApiError(1770002, "not found", status=404)
        answer = copy.deepcopy(change(request, document, block))
        document.edited(request.actor, tenant.clock.now())
        answer |= {"document_revision_id": document.revision, "client_token": token}
        tenant.edits_by_token[document.token, token] = answer
        return answer

    return handler


@routes("create_document", "POST docx/v1/documents", ("docx:document:create", ALL), limit=WRITES)
async def create(request: Request) -> Json:
    asked = parse(Creation, request.body, BAD_PARAMETER)
    if asked.folder_token:
        raise ApiError(1770039, "folder not found", status=404)
    document = request.tenant.drive.create(asked.title or "", request.actor)
    return {"document": {"document_id": document.token, "revision_id": 1, "title": document.title}}


@routes("convert", "POST docx/v1/documents/blocks/convert", "docx:document.block:convert")
async def to_blocks(request: Request) -> Json:
    return convert(parse(Source, request.body, BAD_PARAMETER).content)


@routes("add_descendants", f"POST {BLOCK}/descendant", WRITE, limit=WRITES)
@edit
def add_descendants(request: Request, document: Document, parent: Json) -> Json:
    asked = parse(Descendants, request.body, BAD_PARAMETER)
    by_id = check_tree(parent, asked.children_id, asked.descendants)
    relations = []

    def place(parent_id: str, temporary_id: str, index: int = -1) -> Json:
        stored = _insert(document, parent_id, by_id[temporary_id], index)
        relations.append({"temporary_block_id": temporary_id, "block_id": stored["block_id"]})
        for child in by_id[temporary_id].get("children") or ():
            place(stored["block_id"], child)
        return _with_cells(stored)

    positions = enumerate(asked.children_id, _position(parent, asked.index))
    children = [place(parent["block_id"], temporary_id, index) for index, temporary_id in positions]
    return {"children": children, "block_id_relations": relations}


@routes("add_children", f"POST {BLOCK}/children", WRITE, limit=WRITES)
@edit
def add_children(request: Request, document: Document, parent: Json) -> Json:
    asked = parse(Children, request.body, BAD_PARAMETER)
    for block in asked.children:
        check_block(parent, block)
    children = []
    for index, block in enumerate(asked.children, _position(parent, asked.index)):
        stored = _insert(document, parent["block_id"], block, index)
        for _ in range(cell_count(block) if block["block_type"] == TABLE else 0):
            cell = document.insert(stored["block_id"], {"block_type": CELL, "table_cell": {}})
            document.insert(cell["block_id"], text_block("text", ""))
        children.append(_with_cells(stored))
    return {"children": children}


@routes("patch_block", f"PATCH {BLOCK}", WRITE, limit=WRITES)
@edit
def patch_block(request: Request, document: Document, block: Json) -> Json:
    if len(request.body) != 1:
        raise ApiError(BAD_PARAMETER, "give exactly one operation")
    [(operation, asked)] = request.body.items()
    kind = text_kind(block)
    if kind is None or operation not in ("update_text_elements", "update_text", "update_text_style"):
        raise ApiError(1770025, "operation and block not match")
    if not isinstance(asked, dict) or (
        operation != "update_text_elements"
        and not (asked.get("fields") and isinstance(asked.get("style"), dict))
    ):
        raise ApiError(BAD_PARAMETER, "a change of style needs style and fields")
    if operation != "update_text_style":
        check_elements(asked.get("elements"))
        elements_of(block)[:] = copy.deepcopy(asked["elements"])
    if operation != "update_text_elements":
        block[kind].setdefault("style", {}).update(asked["style"])
    return {"block": block}


@routes("delete_children", f"DELETE {BLOCK}/children/batch_delete", ALL, limit=WRITES)
@edit
def delete_children(request: Request, document: Document, parent: Json) -> Json:
    asked, children = parse(Range, request.body, BAD_PARAMETER), parent.get("children", [])
    if not asked.start_index < asked.end_index <= len(children):
        raise ApiError(BAD_PARAMETER, "the range is empty, or goes past the last child")
    doomed = children[asked.start_index : asked.end_index]
    if parent["block_type"] == TABLE or (parent["block_type"] in NEVER_EMPTY and doomed == children):
        raise ApiError(1770031, "this block does not allow these children to be deleted")
    for block_id in doomed:
        document.remove(block_id)
    return {}


@routes("delete_file", "DELETE drive/v1/files/{file_token}", ("space:document:delete", "drive:drive"))
async def delete_file(request: Request) -> Json:
    if not request.query.get("type"):
        raise bad_field("type", "is required")
    if not request.tenant.limits.admit(DELETIONS, ""):
        raise ApiError(1061045, "too many deletions; try again")
    document = request.tenant.drive.documents.get(request.path["file_token"])
    if document is None or document.file_type != request.query["type"]:
        raise ApiError(1061003, "not found", status=404)
    if document.deleted:
        raise ApiError(1061007, "file has been deleted", status=404)
    # A wiki's page lies in nobody's drive.
    if document.owner is not request.actor or document.node:
        raise ApiError(1061004, "forbidden", status=403)
    document.deleted = True
    return {}


def _position(parent: Json, index: int) -> int:
    count = len(parent.get("children", ()))
    if parent["block_type"] == TABLE:
        raise ApiError(1770028, "a table's cells cannot be added to")
    if index > count:
        raise ApiError(BAD_PARAMETER, "index is past the last child")
    return count if index == -1 else index


def _insert(document: Document, parent_id: str, block: Json, index: int) -> Json:
    # The call's log holds the request's own blocks, which later edits must not reach.
    own = {name: copy.deepcopy(value) for name, value in block.items() if name != "revision_id"}
    return document.insert(parent_id, own, index)


def _with_cells(block: Json) -> Json:
    if block["block_type"] == TABLE:
        block["table"]["cells"] = list(block["children"])
        block["table"]["property"]["merge_info"] = [{"row_span": 1, "col_span": 1} for _ in block["children"]]
    return block
