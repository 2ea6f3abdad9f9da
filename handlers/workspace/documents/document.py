"""The document that a tool names: whose access opens it, and Feishu's calls on it.

This is where a comment session is kept to its own document.
"""

import uuid
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, model_validator

from cards.workspace.change import ChangeLine
from core.address import Address
from core.caller import Caller
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text
from core.operation import Arguments, Result
from feishu import sdk
from feishu.documents import Tree
from feishu.documents.blocks import Block, text_run
from feishu.documents.drafts import Draft
from feishu.documents.links import Reference, link_to, parse_reference
from feishu.error_codes import DOCUMENT_GONE
from handlers.access.authority import NeedsOwnerRights
from handlers.base.services import Services
from handlers.workspace.client import (
    WorkspaceCallFailed,
    WorkspaceClient,
    as_bot,
    as_owner,
    as_owner_unattended,
)

ONLY_ITS_OWN = "Work that began in a comment can use only that comment's document, {token}."
DOCUMENT = LocalizedText(en="Document", zh="文档")
UNTITLED = LocalizedText(en="Untitled", zh="未命名文档")


class DocumentArguments(Arguments):
    document_id: str
    """A document's token, or the URL of a document or a wiki page."""


class DocumentTarget(BaseModel, frozen=True):
    token: str
    file_type: str = "docx"
    wiki_node: str | None = None
    by_bot: bool = False
    """The bot's access is used, not the owner's. Then every write needs the owner's confirmation."""

    def link(self, settings: Settings) -> str:
        token, file_type = (self.wiki_node, "wiki") if self.wiki_node else (self.token, self.file_type)
        return link_to(settings.open_url, token, file_type)

    def access_once_confirmed(self, services: Services) -> WorkspaceClient:
        return as_bot(services) if self.by_bot else as_owner_unattended(services, "docs")


def title_line(title: str) -> ChangeLine:
    return ChangeLine(label=DOCUMENT, text=title or UNTITLED)


async def owners_client(services: Services, caller: Caller) -> WorkspaceClient:
    if home := _comment_of(caller):
        raise NeedsOwnerRights(ONLY_ITS_OWN.format(token=home.chat), module="docs")
    return await as_owner(services, caller, "docs")


async def locate(
    services: Services, caller: Caller, given: str, *, argument: str, file_type: str = "docx"
) -> tuple[WorkspaceClient, DocumentTarget]:
    """Resolves a token or a URL to the client to use and the document. `file_type` is assumed for a bare token."""
    if not (reference := parse_reference(given)):
        raise Refusal("Give a document's token, or a URL with /docx/ or /wiki/ in it.", argument=argument)
    if home := _comment_of(caller):
        return as_bot(services), await _own_document(services, home, reference)
    access = await as_owner(services, caller, "docs")
    if (file_type := reference.file_type or file_type) == "wiki":
        return access, await resolve_wiki_page(access, reference.token)
    return access, DocumentTarget(token=reference.token, file_type=file_type)


async def resolve_wiki_page(access: WorkspaceClient, token: str) -> DocumentTarget:
    wiki = await sdk.load("wiki.v2")
    node = as_object(
        (await access.call_json(wiki.GetNodeSpaceRequest.builder().token(token).build())).get("node")
    )
    if not (document := as_text(node.get("obj_token"))):
        raise Refusal("Feishu names no document behind that wiki page: check its URL.")
    return DocumentTarget(token=document, file_type=as_text(node.get("obj_type")), wiki_node=token)


def _comment_of(caller: Caller) -> Address | None:
    place = caller.scope or caller.limits
    return place.address if place and place.address.traits.in_document else None


async def _own_document(services: Services, home: Address, reference: Reference) -> DocumentTarget:
    own = DocumentTarget(token=home.chat, file_type=home.file_type or "docx", by_bot=True)
    if reference.token == own.token:
        return own
    if reference.file_type in ("wiki", None):
        try:
            if (await resolve_wiki_page(as_bot(services), reference.token)).token == own.token:
                return own.model_copy(update={"wiki_node": reference.token})
        except WorkspaceCallFailed as failure:
            if failure.error.retryable:
                raise
    raise NeedsOwnerRights(ONLY_ITS_OWN.format(token=own.token), module="docs")


class WriteResult(Result):
    """The result of a write that is made at once for the owner, and behind a card for a comment session."""

    status: Literal["pending_confirmation"] | None = None
    message_id: str | None = None
    expires_at: str | None = None
    note: str | None = None


class ContentArguments(DocumentArguments):
    markdown: str | None = None
    text: str | None = None
    """Instead of `markdown`: plain text, to which `bold`, `italic` and `inline_code` apply as a whole."""
    bold: bool = False
    italic: bool = False
    inline_code: bool = False
    done: bool | None = None
    """For a to-do."""

    @model_validator(mode="after")
    def _not_both(self) -> Self:
        if self.markdown and self.text and self.markdown != self.text:
            raise ValueError("give `markdown` or `text`, not both")
        return self

    def elements(self) -> list[JsonObject]:
        return [text_run(self.text or "", bold=self.bold, italic=self.italic, inline_code=self.inline_code)]


LATEST = -1
PARTLY_WRITTEN = LocalizedText(
    en="Only the first {written} of {total} top-level blocks were written{doubt}: fetch the document before adding"
    " the rest. {cause}",
    zh="{total} 个顶层块中只写入了前 {written} 个{doubt}，补写之前请先查看文档。{cause}",
)
PERHAPS_MORE = LocalizedText(en=", and perhaps the next {count}", zh="，随后的 {count} 个也可能已写入")


@dataclass(frozen=True)
class OpenDocument:
    """A document to read and edit. `title` and `revision` are from the time when it was opened."""

    access: WorkspaceClient
    target: DocumentTarget
    title: str
    revision: int

    @classmethod
    async def open(cls, access: WorkspaceClient, target: DocumentTarget) -> "OpenDocument":
        if target.file_type != "docx":
            raise Refusal(
                f"That is a {target.file_type}, and only a document (docx) can be read or written here."
            )
        docx = await sdk.load("docx.v1")
        answer = await access.call_json(docx.GetDocumentRequest.builder().document_id(target.token).build())
        facts = as_object(answer.get("document"))
        return cls(access, target, as_text(facts.get("title")), as_int(facts.get("revision_id")) or LATEST)

    @classmethod
    async def named_by(cls, services: Services, caller: Caller, given: str) -> "OpenDocument":
        access, target = await locate(services, caller, given, argument="document_id")
        try:
            return await cls.open(access, target)
        except WorkspaceCallFailed as failure:
            if target.by_bot or target.wiki_node or "/" in given or failure.error.code not in DOCUMENT_GONE:
                raise
            try:  # A bare token does not tell whether it was cut from a wiki page's URL.
                target = await resolve_wiki_page(access, target.token)
            except WorkspaceCallFailed:
                raise failure from None
        return await cls.open(access, target)

    @classmethod
    async def reopen(cls, services: Services, target: DocumentTarget) -> "OpenDocument":
        return await cls.open(target.access_once_confirmed(services), target)

    async def read(self, *, as_opened: bool = False) -> Tree:
        """Reads all blocks. `as_opened` reads `self.revision`, for an edit by position, and needs edit permission."""
        docx = await sdk.load("docx.v1")
        request = docx.ListDocumentBlockRequest.builder().document_id(self.target.token).page_size(500)
        items, more = await self.access.pages(
            request.document_revision_id(self.revision if as_opened else LATEST).build()
        )
        if more:
            raise Refusal(f"The document has over {len(items):,} blocks, which is too many to read.")
        return Tree(items, self.access.services.settings.zone)

    async def insert(
        self, draft: Draft, *, key: str, parent: str | None = None, index: int = -1
    ) -> list[str]:
        """Inserts the draft, and returns the ids of the new top-level blocks. The same `key` writes nothing twice."""
        docx = await sdk.load("docx.v1")
        written: list[str] = []
        for part in list(draft.parts()):
            position = index if index < 0 else index + len(written)
            request = docx.CreateDocumentBlockDescendantRequest.builder().request_body(
                {"children_id": part.top, "descendants": part.blocks, "index": position}
            )
            try:
                answer = await self._edit(request, parent or self.target.token, f"{key} from {len(written)}")
            except WorkspaceCallFailed as failure:
                if not written:
                    raise
                doubt = PERHAPS_MORE.format(count=len(part.top)) if failure.error.maybe_applied else ""
                counts = {"written": len(written), "total": len(draft.top)}
                raise Refusal(PARTLY_WRITTEN.format(**counts, doubt=doubt, cause=failure.phrase)) from failure
            real = {
                pair.get("temporary_block_id"): as_text(pair.get("block_id"))
                for pair in map(as_object, as_list(answer.get("block_id_relations")))
            }
            written += [real.get(temporary, "") for temporary in part.top]
        return written

    async def update(self, block_id: str, operation: JsonObject) -> None:
        docx = await sdk.load("docx.v1")
        request = docx.PatchDocumentBlockRequest.builder().request_body(operation)
        await self._edit(request, block_id, uuid.uuid4().hex)

    async def remove(self, tree: Tree, block: Block) -> None:
        """Deletes a block. Feishu deletes by position within a revision, so `tree` must be read `as_opened`."""
        docx = await sdk.load("docx.v1")
        index = position_of(tree, block)
        request = docx.BatchDeleteDocumentBlockChildrenRequest.builder().request_body(
            {"start_index": index, "end_index": index + 1}
        )
        await self._edit(request, block.parent_id, f"{block.id} at {self.revision}", self.revision)

    async def _edit(self, request: Any, block_id: str, key: str, revision: int = LATEST) -> JsonObject:
        once = uuid.UUID(bytes=uuid.uuid5(uuid.NAMESPACE_OID, f"{self.target.token} {key}").bytes, version=4)
        request = request.document_id(self.target.token).block_id(block_id).document_revision_id(revision)
        return await self.access.call_json(request.client_token(str(once)).build(), repeatable=True)


async def convert_markdown(access: WorkspaceClient, markdown: str) -> Draft:
    docx = await sdk.load("docx.v1")
    request = docx.ConvertDocumentRequest.builder().request_body(
        {"content_type": "markdown", "content": markdown}
    )
    draft = Draft.converted(await access.call_json(request.build(), repeatable=True))
    if not list(draft.parts()):
        raise Refusal("It holds nothing that a document can show.", argument="markdown")
    return draft


def block_in(tree: Tree, block_id: str) -> Block:
    if not (block := tree.blocks.get(block_id.strip())):
        raise Refusal("The document has no such block: feishu_doc_fetch lists them.", argument="block_id")
    return block


def position_of(tree: Tree, block: Block) -> int:
    return tree.blocks[block.parent_id].child_ids.index(block.id)
