"""The tools that create a document and add blocks to one."""

import uuid
from typing import Any, ClassVar, Literal

from pydantic import Field

from cards.workspace.change import ChangeLine
from core.caller import Caller
from core.errors import Refusal
from core.language import LocalizedText
from core.lenient_json import as_object, as_text
from core.operation import Arguments, Result
from feishu import sdk
from feishu.documents.blocks import TYPES, text_block
from feishu.documents.drafts import Draft
from feishu.documents.links import parse_reference
from handlers.base.services import Services
from handlers.workspace.client import WorkspaceCallFailed, at_most_once
from handlers.workspace.documents.document import (
    LATEST,
    ContentArguments,
    DocumentTarget,
    OpenDocument,
    WriteResult,
    block_in,
    convert_markdown,
    owners_client,
    position_of,
    title_line,
)
from handlers.workspace.proposals import TargetState, WorkspaceChange, propose

MAX_BLOCK_IDS = 50
EMOJI = {"1f4a1": "bulb", "26a0": "warning", "2705": "white_check_mark", "1f525": "fire", "1f4cc": "pushpin"}
MAYBE_CREATED = "The document may have been created: search for its title before trying again."
MAYBE_WRITTEN = "The text may have been written: fetch the document before trying again."

ADD = LocalizedText(en="Add to a document", zh="向文档添加内容")
AT_THE_END = LocalizedText(en="To add at the end", zh="将添加到文末")
AFTER = LocalizedText(en="After", zh="位于以下内容之后")
TO_ADD = LocalizedText(en="To add", zh="将添加")


class CreateArguments(Arguments):
    title: str = Field(default="Untitled", max_length=800)
    markdown: str | None = None
    """Its content."""
    folder_token: str | None = None
    """A folder's token or URL. By default, the top of the owner's own space."""


class CreateResult(Result):
    document_id: str
    title: str
    url: str
    blocks_created: int
    note: str | None = None


class AppendArguments(ContentArguments):
    block_id: str | None = None
    """Add after this block, not at the end."""
    type: Literal[
        "paragraph", "heading1", "heading2", "heading3", "heading4", "heading5", "heading6",
        "bullet", "ordered", "code", "quote", "todo", "callout", "equation",
    ] = "paragraph"  # fmt: skip
    """What `text` becomes."""
    callout_emoji: str | None = Field(default=None, pattern=r"^[\w+-]{1,60}$")
    """A name such as `bulb`."""
    callout_bg: int | None = Field(default=None, ge=1, le=7)


class AppendResult(WriteResult):
    document_id: str
    appended: bool
    blocks_created: int | None = None
    block_ids: list[str] | None = None
    """Of the first 50."""


class Append(WorkspaceChange, name="feishu_doc_append"):
    repeatable: ClassVar[bool] = False

    target: DocumentTarget
    draft: Draft
    after: str | None
    key: str

    async def standing(self, services: Services) -> TargetState:
        if (
            self.after
            and self.after not in (await (await OpenDocument.reopen(services, self.target)).read()).blocks
        ):
            return TargetState.CHANGED
        return TargetState.AS_SHOWN

    async def apply(self, services: Services) -> dict[str, Any]:
        written = await self.write(await OpenDocument.reopen(services, self.target))
        return {"document_id": self.target.token, "block_ids": written[:MAX_BLOCK_IDS]}

    async def write(self, document: OpenDocument) -> list[str]:
        if not self.after:
            return await document.insert(self.draft, key=self.key)
        tree = await document.read()
        block = block_in(tree, self.after)
        if block.kind == "page":
            return await document.insert(self.draft, key=self.key, index=0)
        index = position_of(tree, block) + 1
        return await document.insert(self.draft, key=self.key, parent=block.parent_id, index=index)


async def feishu_doc_create(services: Services, caller: Caller, arguments: CreateArguments) -> CreateResult:
    """Create a document that belongs to the owner, with content from Markdown."""
    body = {"title": " ".join(arguments.title.split()) or "Untitled"}
    if arguments.folder_token:
        folder = parse_reference(arguments.folder_token)
        if not folder or folder.file_type not in (None, "folder"):
            raise Refusal("Give a folder's token, or a URL with /folder/ in it.", argument="folder_token")
        body["folder_token"] = folder.token
    access = await owners_client(services, caller)
    # Converted first, so that Markdown which cannot be written leaves no empty document behind.
    markdown = arguments.markdown or ""
    draft = await convert_markdown(access, markdown) if markdown.strip() else Draft(top=[], blocks=[])
    docx = await sdk.load("docx.v1")

    async def create() -> str:
        answer = await access.call_json(docx.CreateDocumentRequest.builder().request_body(body).build())
        return as_text(as_object(answer.get("document")).get("document_id"))

    target = DocumentTarget(
        token=await at_most_once(services.clock, services.database, caller, create, doubt=MAYBE_CREATED)
    )
    url = target.link(services.settings)
    try:
        written = await OpenDocument(access, target, body["title"], LATEST).insert(draft, key="first content")
    except Refusal as problem:
        raise Refusal(
            f"The document {url} was created, but its content did not all go in. Do not create it again: finish it"
            f" with feishu_doc_append. {_with_doubt(problem)}"
        ) from problem
    return CreateResult(
        document_id=target.token, title=body["title"], url=url, blocks_created=len(written), note=_note(draft)
    )


async def feishu_doc_append(services: Services, caller: Caller, arguments: AppendArguments) -> AppendResult:
    """Add Markdown, or one block of plain text, at the end of a document or after a block. In a session that began
    in a comment it confirms for itself, as feishu_doc_patch does.
    """
    if not (arguments.markdown or arguments.text):
        raise Refusal("Give `markdown` or `text`: there is nothing to add.")
    document = await OpenDocument.named_by(services, caller, arguments.document_id)
    target = document.target
    draft = (
        await convert_markdown(document.access, arguments.markdown)
        if arguments.markdown
        else _block(arguments)
    )
    change = Append(target=target, draft=draft, after=arguments.block_id, key=caller.key or uuid.uuid4().hex)
    if target.by_bot:
        lines = [
            title_line(document.title),
            ChangeLine(label=TO_ADD if change.after else AT_THE_END, text=draft.markdown),
        ]
        if change.after:
            tree = await document.read()
            block = block_in(tree, change.after)
            lines.insert(1, ChangeLine(label=AFTER, text=tree.text_of(block)[-200:] or f"[{block.kind}]"))
        pending = await propose(
            services, caller, change, title=ADD, lines=lines, link=target.link(services.settings)
        )
        return AppendResult(document_id=target.token, appended=False, **dict(pending))
    try:
        written = await change.write(document)
    except WorkspaceCallFailed as failure:
        raise Refusal(_with_doubt(failure)) from failure
    return AppendResult(
        document_id=target.token,
        appended=True,
        blocks_created=len(written),
        block_ids=written[:MAX_BLOCK_IDS],
        note=_note(draft),
    )


def _block(arguments: AppendArguments) -> Draft:
    paragraph = text_block("paragraph", "text", arguments.elements())
    match arguments.type:
        case "paragraph":
            return Draft.of(paragraph)
        case "equation":
            return Draft.of(text_block("equation", "text", [{"equation": {"content": arguments.text}}]))
        case "todo":
            return Draft.of(text_block("todo", "todo", arguments.elements(), done=bool(arguments.done)))
        case "callout":
            emoji = arguments.callout_emoji
            look = {
                "emoji_id": emoji and EMOJI.get(emoji.lower(), emoji),
                "background_color": arguments.callout_bg,
            }
            callout = {name: value for name, value in look.items() if value}
            return Draft.of(
                {"block_id": "callout", "block_type": TYPES["callout"], "callout": callout}, paragraph
            )
    return Draft.of(text_block(arguments.type, arguments.type, arguments.elements()))


def _with_doubt(problem: Refusal) -> str:
    return (
        f"{problem} {MAYBE_WRITTEN}"
        if isinstance(problem, WorkspaceCallFailed) and problem.error.maybe_applied
        else str(problem)
    )


def _note(draft: Draft) -> str | None:
    return f"Images are not uploaded: {draft.linked_images} became links." if draft.linked_images else None
