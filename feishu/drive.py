"""The document and comment APIs for answering a comment, called as the bot. A failure raises `FeishuError`."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from urllib.parse import quote

from core.lenient_json import JsonObject, as_list, as_object, as_text
from feishu.calls import ApiCalls
from feishu.comments import Comment, Document, Reply, content_of
from feishu.errors import FeishuError, TargetGone
from feishu.transport import Request


@dataclass(frozen=True)
class Label:
    title: str = ""
    url: str = ""


@dataclass(frozen=True)
class WikiPage:
    token: str
    title: str
    document: Document


class Drive:
    def __init__(self, calls: ApiCalls) -> None:
        self._calls = calls

    async def comment(self, document: Document, comment_id: str) -> Comment:
        """Fetches a comment with its first few replies. Only the batch query gives `is_whole` and `quote`."""
        body = {"comment_ids": [comment_id]}
        request = Request("comment", "POST", f"{_comments(document)}/batch_query", _query(document), body)
        for item in _items(await self._read(request)):
            if as_text(item.get("comment_id")) == comment_id:
                return Comment.from_item(item)
        raise TargetGone("Feishu does not have that comment; it may have been deleted.")

    async def thread(self, document: Document, comment_id: str) -> Comment:
        """Fetches a comment with all its replies, the oldest first."""
        comment = await self.comment(document, comment_id)
        if not comment.has_more and comment.replies:
            return comment
        query = _query(document) | {"page_size": "100"}
        request = Request("comment_replies", "GET", _replies(document, comment_id), query)
        replies = [Reply.from_item(item) async for page in self._pages(request) for item in page]
        return replace(comment, replies=tuple(replies), has_more=False)

    async def whole_comments(self, document: Document) -> list[Comment]:
        query = _query(document) | {"page_size": "100", "is_whole": "true"}
        request = Request("comments", "GET", _comments(document), query)
        return [Comment.from_item(item) async for page in self._pages(request) for item in page]

    async def reply(
        self, document: Document, comment_id: str, text: str, mentions: Sequence[str] = ()
    ) -> str:
        """Replies to a comment, and returns the reply's id. Not idempotent: a retry posts a second reply."""
        body = {"content": content_of(text, mentions)}
        request = Request("comment_reply", "POST", _replies(document, comment_id), _query(document), body)
        return _made(await self._calls.write(request, target=document.token), "reply_id")

    async def add_comment(self, document: Document, text: str, mentions: Sequence[str] = ()) -> str:
        """Comments on the whole document, and returns the comment's id. Not idempotent: a retry posts a second one."""
        body = {"reply_list": {"replies": [{"content": content_of(text, mentions)}]}}
        request = Request("comment_create", "POST", _comments(document), _query(document), body)
        return _made(await self._calls.write(request, target=document.token), "comment_id")

    async def react(self, document: Document, reply_id: str, emoji: str, *, remove: bool = False) -> None:
        path = f"/open-apis/drive/v2/files/{_segment(document.token)}/comments/reaction"
        body = {"action": "delete" if remove else "add", "reply_id": reply_id, "reaction_type": emoji}
        await self._calls.write(
            Request("comment_reaction", "POST", path, {"file_type": document.file_type}, body)
        )

    def blocks(self, document: Document) -> AsyncIterator[list[JsonObject]]:
        """A docx's blocks in reading order, a page at a time."""
        path = f"/open-apis/docx/v1/documents/{_segment(document.token)}/blocks"
        return self._pages(Request("list_document_block", "GET", path, {"page_size": "500"}))

    async def wiki_page(self, document: Document) -> WikiPage:
        """Looks up a wiki page, by its own token (of type `wiki`) or by its document's token."""
        query = {"token": document.token, "obj_type": document.file_type}
        request = Request("get_node_space", "GET", "/open-apis/wiki/v2/spaces/get_node", query)
        node = as_object((await self._read(request)).get("node"))
        if not (token := as_text(node.get("obj_token"))):
            raise FeishuError("Feishu did not say which document that wiki page is.")
        behind = Document(token, as_text(node.get("obj_type")) or "docx")
        return WikiPage(as_text(node.get("node_token")), as_text(node.get("title")), behind)

    async def label(self, document: Document) -> Label:
        """Fetches a document's title and URL. Both are empty if the bot may not see the document."""
        body = {
            "request_docs": [{"doc_token": document.token, "doc_type": document.file_type}],
            "with_url": True,
        }
        request = Request("document_meta", "POST", "/open-apis/drive/v1/metas/batch_query", body=body)
        meta = as_object(next(iter(as_list((await self._read(request)).get("metas"))), None))
        return Label(as_text(meta.get("title")), as_text(meta.get("url")))

    async def _read(self, request: Request) -> JsonObject:
        return as_object((await self._calls.read(request)).get("data"))

    async def _pages(self, request: Request) -> AsyncIterator[list[JsonObject]]:
        seen = {""}
        while True:
            data = await self._read(request)
            yield _items(data)
            if not data.get("has_more") or (token := as_text(data.get("page_token"))) in seen:
                return
            seen.add(token)
            request = replace(request, query={**(request.query or {}), "page_token": token})


def _segment(identifier: str) -> str:
    return quote(identifier, safe="").replace(".", "%2E")


def _comments(document: Document) -> str:
    return f"/open-apis/drive/v1/files/{_segment(document.token)}/comments"


def _replies(document: Document, comment_id: str) -> str:
    return f"{_comments(document)}/{_segment(comment_id)}/replies"


def _query(document: Document) -> dict[str, str]:
    return {"file_type": document.file_type, "user_id_type": "open_id"}


def _items(data: JsonObject) -> list[JsonObject]:
    return [as_object(item) for item in as_list(data.get("items"))]


def _made(answer: JsonObject, name: str) -> str:
    if value := as_text(as_object(answer.get("data")).get(name)):
        return value
    raise FeishuError(f"Feishu reported success but gave no {name}.", retryable=True, maybe_applied=True)
