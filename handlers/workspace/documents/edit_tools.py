"""The tools that overwrite or delete a block, a title or a document, once the owner confirms."""

import asyncio
import uuid
from typing import Any, ClassVar

from pydantic import Field

from cards.kit.text import clip
from cards.workspace.change import ChangeLine
from core.caller import Caller
from core.errors import Forbidden, Refusal
from core.language import LocalizedText
from core.lenient_json import JsonObject
from feishu import sdk
from feishu.documents import Tree, markdown
from feishu.documents.blocks import Block, text_run
from feishu.documents.drafts import Draft, carry_over, keeping_comments
from feishu.error_codes import DOCUMENT_GONE
from handlers.base.services import Services
from handlers.workspace.client import WorkspaceCallFailed
from handlers.workspace.documents.document import (
    ContentArguments,
    DocumentArguments,
    DocumentTarget,
    OpenDocument,
    block_in,
    convert_markdown,
    position_of,
    title_line,
)
from handlers.workspace.proposals import CHANGED, PendingConfirmation, TargetState, WorkspaceChange, propose

MAX_SHOWN_CHARACTERS = 3000
NEVER_EMPTY = ("table_cell", "grid_column", "callout")

DELETE_PART = LocalizedText(en="Delete part of a document", zh="删除文档的部分内容")
DELETE_WHOLE = LocalizedText(en="Delete a whole document", zh="删除整篇文档")
TO_DELETE = LocalizedText(en="To delete", zh="将删除")
ALL_OF_IT = LocalizedText(
    en="To delete: all of this {kind}, {count:,} characters, which begins",
    zh="将删除：整个 {kind} 块，共 {count:,} 个字符，开头如下",
)
TO_THE_TRASH = LocalizedText(
    en="The whole document, with its comments. It goes to the trash in Feishu.",
    zh="整篇文档及其评论。删除后会进入飞书的回收站。",
)
BEGINS = LocalizedText(en="It begins", zh="文档开头")


class DeleteArguments(DocumentArguments):
    block_id: str | None = None
    """From feishu_doc_fetch. Without it, the whole document is deleted."""


class DeleteBlock(WorkspaceChange, name="feishu_doc_delete"):
    target: DocumentTarget
    block_id: str
    before: str

    async def standing(self, services: Services) -> TargetState:
        tree = await (await OpenDocument.reopen(services, self.target)).read()
        if not (block := tree.blocks.get(self.block_id)):
            return TargetState.DONE
        return TargetState.AS_SHOWN if tree.markdown_of([block]) == self.before else TargetState.CHANGED

    async def apply(self, services: Services) -> dict[str, Any]:
        await remove_if_as_shown(services, self.target, self.block_id, self.before)
        return {"document_id": self.target.token, "block_id": self.block_id}


class DeleteDocument(WorkspaceChange, name="feishu_doc_delete.whole"):
    target: DocumentTarget
    revision: int

    async def standing(self, services: Services) -> TargetState:
        try:
            document = await OpenDocument.reopen(services, self.target)
        except WorkspaceCallFailed as failure:
            if failure.error.code in DOCUMENT_GONE:
                return TargetState.DONE
            raise
        return TargetState.AS_SHOWN if document.revision == self.revision else TargetState.CHANGED

    async def apply(self, services: Services) -> dict[str, Any]:
        drive = await sdk.load("drive.v1")
        request = drive.DeleteFileRequest.builder().file_token(self.target.token).type("docx").build()
        await self.target.access_once_confirmed(services).call_json(request)
        return {"document_id": self.target.token}


async def feishu_doc_delete(
    services: Services, caller: Caller, arguments: DeleteArguments
) -> PendingConfirmation:
    """Delete a block with all that is within it or, without `block_id`, a whole document. It confirms for itself:
    the owner gets a card, this returns `pending_confirmation`, and the outcome comes as a card callback. Do not ask
    first.
    """
    document = await OpenDocument.named_by(services, caller, arguments.document_id)
    target, tree = document.target, await document.read()
    change: WorkspaceChange
    if arguments.block_id:
        block = block_in(tree, arguments.block_id)
        _ensure_deletable(tree, block)
        before = tree.markdown_of([block])
        label = (
            TO_DELETE
            if len(before) <= MAX_SHOWN_CHARACTERS
            else ALL_OF_IT.format(kind=block.kind, count=len(before))
        )
        change = DeleteBlock(target=target, block_id=block.id, before=before)
        title, lines = DELETE_PART, [ChangeLine(label=label, text=clip(before, MAX_SHOWN_CHARACTERS))]
    else:
        if target.by_bot:
            raise Forbidden("A session that began in a comment can delete only blocks: give `block_id`.")
        if target.wiki_node:
            raise Refusal("Feishu's API cannot delete a wiki page: do that in Feishu, or give `block_id`.")
        start = clip(tree.markdown_of(tree.children(tree.root)[:10]), 300)
        change = DeleteDocument(target=target, revision=document.revision)
        title, lines = (
            DELETE_WHOLE,
            [ChangeLine(label=TO_DELETE, text=TO_THE_TRASH), ChangeLine(label=BEGINS, text=start)],
        )
    lines.insert(0, title_line(document.title))
    return await propose(
        services, caller, change, title=title, lines=lines, link=target.link(services.settings)
    )


async def remove_if_as_shown(services: Services, target: DocumentTarget, block_id: str, shown: str) -> None:
    document = await OpenDocument.reopen(services, target)
    tree = await document.read(as_opened=True)
    if block := tree.blocks.get(block_id):
        if tree.markdown_of([block]) != shown:
            raise Refusal(CHANGED)
        await document.remove(tree, block)


def ensure_not_a_frame(block: Block) -> None:
    if block.kind in ("page", "table_cell", "grid_column"):
        raise Refusal(f"A {block.kind} cannot be taken out: name a block within it.", argument="block_id")


def _ensure_deletable(tree: Tree, block: Block) -> None:
    ensure_not_a_frame(block)
    parent = tree.blocks[block.parent_id]
    if parent.kind in NEVER_EMPTY and len(parent.child_ids) == 1:
        other_way = f", or delete the callout {parent.id}" if parent.kind == "callout" else ""
        raise Refusal(
            f"Feishu keeps the last block of a {parent.kind}: patch its `text` to a space{other_way}.",
            argument="block_id",
        )


TICKED = 2
"""How `update_text_style` names the field `done`."""

OVERWRITE = LocalizedText(en="Overwrite part of a document", zh="覆盖文档的部分内容")
RENAME = LocalizedText(en="Rename a document", zh="重命名文档")
TITLE = LocalizedText(en="Title", zh="标题")
TEXT = LocalizedText(en="Text", zh="内容")
OLD_ONE_STAYS = LocalizedText(
    en="The new text was added after the old, which may still be there. {cause}",
    zh="新内容已添加在原内容之后，但原内容可能仍在。{cause}",
)


class PatchArguments(ContentArguments):
    block_id: str | None = None
    """From feishu_doc_fetch."""
    title: str | None = Field(default=None, max_length=800)
    """Instead of a block: the document's new title."""


class Rewrite(WorkspaceChange, name="feishu_doc_patch"):
    """Changes a block's text or tick in place. The block keeps its position, its children and its comments."""

    target: DocumentTarget
    block_id: str
    before: str
    after: str
    elements: list[JsonObject] | None
    done: bool | None

    async def standing(self, services: Services) -> TargetState:
        block = (await (await OpenDocument.reopen(services, self.target)).read()).blocks.get(self.block_id)
        if block and _without_children(block) == self.before:
            return TargetState.AS_SHOWN
        return TargetState.DONE if block and _without_children(block) == self.after else TargetState.CHANGED

    async def apply(self, services: Services) -> dict[str, Any]:
        document = await OpenDocument.reopen(services, self.target)
        tick = {"style": {"done": self.done}, "fields": [TICKED]}
        operation: JsonObject = {"update_text_style": tick}
        if self.elements is not None:
            text = {
                "elements": keeping_comments(self.elements, block_in(await document.read(), self.block_id))
            }
            operation = {"update_text_elements": text} if self.done is None else {"update_text": text | tick}
        await document.update(self.block_id, operation)
        return {"document_id": self.target.token, "block_id": self.block_id}


class Replace(WorkspaceChange, name="feishu_doc_patch.replace"):
    """Replaces a block with new ones. They are inserted before it is deleted, so a failure between loses nothing."""

    repeatable: ClassVar[bool] = False

    target: DocumentTarget
    block_id: str
    before: str
    draft: Draft
    key: str

    async def standing(self, services: Services) -> TargetState:
        tree = await (await OpenDocument.reopen(services, self.target)).read()
        block = tree.blocks.get(self.block_id)
        return (
            TargetState.AS_SHOWN
            if block and tree.markdown_of([block]) == self.before
            else TargetState.CHANGED
        )

    async def apply(self, services: Services) -> dict[str, Any]:
        document = await OpenDocument.reopen(services, self.target)
        tree = await document.read()
        block = block_in(tree, self.block_id)
        index = position_of(tree, block) + 1
        written = await document.insert(self.draft, key=self.key, parent=block.parent_id, index=index)
        try:
            await remove_if_as_shown(services, self.target, self.block_id, self.before)
        except Refusal as problem:
            raise Refusal(OLD_ONE_STAYS.format(cause=problem.phrase)) from problem
        return {"document_id": self.target.token, "block_ids": written}


async def feishu_doc_patch(
    services: Services, caller: Caller, arguments: PatchArguments
) -> PendingConfirmation:
    """Overwrite a block of a document, tick a to-do, or change the title. Markdown of several blocks, or of another
    kind, replaces the block with all that is within it. It confirms for itself: the owner gets a card, this returns
    `pending_confirmation`, and the outcome comes as a card callback. Do not ask first.
    """
    has_content = bool(arguments.markdown or arguments.text or arguments.done is not None)
    if has_content != bool(arguments.block_id) or has_content == bool(arguments.title):
        raise Refusal("Give `block_id` with `markdown`, `text` or `done`; or else `title` alone.")
    document = await OpenDocument.named_by(services, caller, arguments.document_id)
    target, tree = document.target, await document.read()
    block = block_in(tree, arguments.block_id) if arguments.block_id else tree.root
    draft = await convert_markdown(document.access, arguments.markdown) if arguments.markdown else None

    change: Rewrite | Replace
    if draft and not _fits_in(block, draft):
        ensure_not_a_frame(block)
        old = [element for one in tree.walk(block) for element in one.elements]
        draft = await asyncio.to_thread(draft.in_place_of, old)
        before, after = tree.markdown_of([block]), draft.markdown
        change = Replace(target=target, block_id=block.id, before=before, draft=draft, key=uuid.uuid4().hex)
    else:
        new = Block(draft.blocks[0]) if draft else None
        change = await asyncio.to_thread(_rewrite, target, block, arguments, new)
        before, after = change.before, change.after
    if before == after:
        raise Refusal("It reads like that already, so there is nothing to change.")
    if block.kind == "page":
        title, lines = RENAME, [ChangeLine(label=TITLE, before=before, text=after)]
    else:
        title, lines = (
            OVERWRITE,
            [title_line(document.title), ChangeLine(label=TEXT, before=before, text=after)],
        )
    return await propose(
        services, caller, change, title=title, lines=lines, link=target.link(services.settings)
    )


def _fits_in(block: Block, draft: Draft) -> bool:
    """Whether the draft can rewrite the block in place. A plain paragraph fits a heading or a list item too."""
    if len(draft.blocks) != 1 or not block.has_text:
        return False
    new = Block(draft.blocks[0])
    if new.kind == "code":
        return block.kind == "code" and new.style.get("language") == block.style.get("language")
    return new.kind in ("text", block.kind)


def _rewrite(target: DocumentTarget, block: Block, arguments: PatchArguments, new: Block | None) -> Rewrite:
    if not block.has_text:
        raise Refusal(
            f"A {block.kind} has no text of its own: patch a block within it, or replace it with `markdown`.",
            argument="block_id",
        )
    elements = new.elements if new else arguments.elements() if arguments.text else None
    if block.kind == "page":
        elements = [text_run(" ".join((arguments.title or markdown.plain(elements or [])).split()))]
    elif elements:
        (elements,) = carry_over(block.elements, [elements])
    done = (
        bool(new.style.get("done"))
        if new and new.kind == "todo" and arguments.done is None
        else arguments.done
    )
    if block.kind != "todo":
        if done or elements is None:
            raise Refusal(f"It is for a to-do, and this block is a {block.kind}.", argument="done")
        done = None
    style = block.style if done is None else block.style | {"done": done}
    patched = Block(block.raw | {block.kind: {"elements": elements or block.elements, "style": style}})
    return Rewrite(
        target=target,
        block_id=block.id,
        before=_without_children(block),
        after=_without_children(patched),
        elements=elements,
        done=done,
    )


def _without_children(block: Block) -> str:
    """Renders a block without its children, which a rewrite leaves as they are."""
    tree = Tree([])
    return tree.text_of(block) if block.kind == "page" else tree.markdown_of([block])
