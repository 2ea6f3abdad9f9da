"""Comments on documents: the event that announces one, and what a comment holds. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from typing import Literal, Self

from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text

COMMENT_ADDED = "drive.notice.comment_add_v1"
HANDLE_PREFIX = "cm_"
ELEMENT_CHARACTERS = 1000
"""The docs allow 10,000 in a reply, but Feishu's own command line puts no more than this in one element."""

_TOKEN = re.compile(r"[\w-]{1,48}", re.ASCII)
_ENTITIES = {"&amp;": "&", "&lt;": "<", "&gt;": ">"}
_ENTITY = re.compile("|".join(_ENTITIES))
_WHOLE_ENTITIES = re.compile(
    rf".{{1,{ELEMENT_CHARACTERS}}}(?<!&)(?<!&[alg])(?<!&(?:am|lt|gt))(?<!&amp)", re.DOTALL
)


def handle(*ids: str) -> str:
    """Builds the id (`cm_…`) that is used for a comment in place of a message id."""
    return HANDLE_PREFIX + "_".join(ids)


@dataclass(frozen=True)
class Document:
    token: str
    file_type: str = "docx"


@dataclass(frozen=True)
class Notification:
    """The event that says someone was notified of a comment. It has none of the comment's text."""

    document: Document
    comment_id: str
    reply_id: str | None
    """None stands for the comment's first reply, which is the comment itself."""
    author: str
    recipient: str
    says_mentioned: bool
    """The event's `is_mentioned` flag. It is unreliable: check the reply's own elements instead."""

    @classmethod
    def from_event(cls, event: JsonObject) -> Self | None:
        """Parses the event. Returns None if it has no valid document token and comment id."""
        meta = as_object(event.get("notice_meta"))
        fields = event | {name: value for name, value in meta.items() if value}
        token, comment_id, reply_id = (
            as_text(fields.get(key)) for key in ("file_token", "comment_id", "reply_id")
        )
        if not all(_TOKEN.fullmatch(one) for one in (token, comment_id, reply_id or "0")):
            return None
        return cls(
            Document(token, as_text(fields.get("file_type")) or "docx"),
            comment_id,
            reply_id or None,
            author=as_text(as_object(fields.get("from_user_id")).get("open_id")),
            recipient=as_text(as_object(fields.get("to_user_id")).get("open_id")),
            says_mentioned=fields.get("is_mentioned") in (True, "true"),
        )

    @property
    def key(self) -> str:
        """The deduplication key. It stays the same under a new event id, and differs for each recipient."""
        return handle(self.comment_id, self.reply_id or "0", self.recipient[-6:])


@dataclass(frozen=True)
class Element:
    kind: Literal["text", "person", "link"]
    value: str


@dataclass(frozen=True)
class Reply:
    id: str
    author: str
    created_at: datetime | None
    elements: tuple[Element, ...]
    images: int = 0

    @classmethod
    def from_item(cls, item: JsonObject) -> Self:
        seconds = as_int(item.get("create_time"))
        elements = map(as_object, as_list(as_object(item.get("content")).get("elements")))
        return cls(
            id=as_text(item.get("reply_id")),
            author=as_text(item.get("user_id")),
            created_at=datetime.fromtimestamp(seconds, UTC) if seconds and 0 < seconds < 10**11 else None,
            elements=tuple(filter(None, map(_element, elements))),
            images=len(as_list(as_object(item.get("extra")).get("image_list"))),
        )

    @property
    def people(self) -> list[str]:
        return [element.value for element in self.elements if element.kind == "person"]

    def text(self, *, without: Sequence[str] = ()) -> str:
        """The reply as text. Mentions appear as `@ou_…`, and those of the people in `without` are dropped."""
        shown = {"text": "{}", "person": "@{} ", "link": " {} "}
        kept = (one for one in self.elements if one.kind != "person" or one.value not in without)
        return "".join(shown[one.kind].format(one.value) for one in kept).strip()


@dataclass(frozen=True)
class Comment:
    id: str
    quote: str
    is_whole: bool
    """Whether it is a comment on the whole document. Such a comment cannot be replied to."""
    is_solved: bool
    replies: tuple[Reply, ...]
    has_more: bool = False
    """Whether there are more replies than those in `replies`."""

    @classmethod
    def from_item(cls, item: JsonObject) -> Self:
        replies = as_list(as_object(item.get("reply_list")).get("replies"))
        return cls(
            id=as_text(item.get("comment_id")),
            quote=_unescaped(as_text(item.get("quote"))),
            is_whole=item.get("is_whole") is True,
            is_solved=item.get("is_solved") is True,
            replies=tuple(Reply.from_item(as_object(reply)) for reply in replies),
            has_more=bool(item.get("has_more")),
        )


def content_of(text: str, mentions: Sequence[str] = ()) -> JsonObject:
    """A reply's `content`, which shows `text` as it is."""
    escaped = escape(f" {text}" if mentions else text, quote=False)
    people = [{"type": "person", "person": {"user_id": person}} for person in mentions]
    runs = [{"type": "text_run", "text_run": {"text": run}} for run in _WHOLE_ENTITIES.findall(escaped)]
    return {"elements": [*people, *runs]}


def _element(item: JsonObject) -> Element | None:
    match item.get("type"):
        case "person":
            return Element("person", as_text(as_object(item.get("person")).get("user_id")))
        case "docs_link":
            return Element("link", as_text(as_object(item.get("docs_link")).get("url")))
    text = as_text(as_object(item.get("text_run")).get("text"))
    return Element("text", _unescaped(text)) if text else None


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda found: _ENTITIES[found[0]], text)
