"""What Feishu pushes to us: the envelope of any event, and the small events inside it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from pydantic import BaseModel, Field

from core.lenient_json import (
    JsonObject,
    as_list,
    as_object,
    as_text,
    as_time,
    load_json,
    object_in,
    scrubbed,
)
from feishu.comments import COMMENT_ADDED, Notification

MESSAGE_RECEIVED = "im.message.receive_v1"
MESSAGE_RECALLED = "im.message.recalled_v1"
BOT_ADDED = "im.chat.member.bot.added_v1"
BOT_REMOVED = "im.chat.member.bot.deleted_v1"
MEMBERS_ADDED = "im.chat.member.user.added_v1"
MEMBERS_REMOVED = "im.chat.member.user.deleted_v1"
MEMBERS_WITHDRAWN = "im.chat.member.user.withdrawn_v1"
MEMBER_CHANGES = (MEMBERS_ADDED, MEMBERS_REMOVED, MEMBERS_WITHDRAWN)
CHAT_DISBANDED = "im.chat.disbanded_v1"
CHAT_UPDATED = "im.chat.updated_v1"
CARD_ACTION = "card.action.trigger"
CALLBACKS = frozenset({CARD_ACTION, "url.preview.get"})

# Ids become database keys. Real ones are under 50 characters.
MAX_ID_LENGTH = 128
# A text of 150 KB can grow sevenfold as JSON inside JSON, and by a third when it is encrypted.
MAX_EVENT_BYTES = 2 * 2**20
EVENT_TOO_LARGE = f"The event is over {MAX_EVENT_BYTES // 2**20} MB."

Acknowledge = Callable[[JsonObject | None], Awaitable[None]]
"""Acknowledges an event to Feishu, with the response if it is a callback. Raises `ConnectionError` if it cannot."""


class MalformedEvent(ValueError):
    """The input is not a valid Feishu event. The error's message never quotes the input."""


@dataclass(frozen=True, slots=True)
class Envelope:
    event_id: str
    event_type: str
    created_at: datetime | None
    app_id: str
    event: JsonObject = field(repr=False)
    create_time: str = field(default="", compare=False)
    """As Feishu wrote it, in whichever unit."""
    wire: Callable[[], JsonObject] = field(default=dict, repr=False, compare=False)
    """Describes the frames or the request that brought it. Only `doctor --full` asks."""

    @property
    def key(self) -> str:
        """The deduplication key. It is not always the event id: a message may come again under a new one."""
        if self.event_type == MESSAGE_RECEIVED:
            return _id(as_object(self.event.get("message")).get("message_id")) or self.event_id
        return comment.key if (comment := self._comment) else self.event_id

    @property
    def _comment(self) -> Notification | None:
        return Notification.from_event(self.event) if self.event_type == COMMENT_ADDED else None

    @property
    def chat_id(self) -> str | None:
        """The id of the event's chat or, for a comment, its document's token."""
        if comment := self._comment:
            return comment.document.token
        event = self.event
        return (
            _id(as_object(event.get("message")).get("chat_id"))
            or _id(as_object(event.get("context")).get("open_chat_id"))
            or _id(event.get("chat_id"))
            or _id(event.get("open_chat_id"))
        )

    @property
    def is_callback(self) -> bool:
        """Whether it is a callback, such as a click. It is never resent, and is answered in the acknowledgement."""
        return self.event_type in CALLBACKS


def parse_envelope(raw: bytes | JsonObject) -> Envelope:
    """Read either version of the envelope, and leave the event inside it unchecked."""
    return envelope_of(parse_document(raw))


def parse_document(raw: bytes | JsonObject) -> JsonObject:
    if len(raw) > MAX_EVENT_BYTES:
        raise MalformedEvent(EVENT_TOO_LARGE)
    try:
        document = scrubbed(raw) if isinstance(raw, dict) else load_json(raw)
    except ValueError:
        raise MalformedEvent("The event is not JSON.") from None
    if not isinstance(document, dict):
        raise MalformedEvent("The event is not a JSON object.")
    return document


def envelope_of(document: JsonObject) -> Envelope:
    """The envelope in what `parse_document` returned."""
    event = document.get("event")
    if not isinstance(event, dict):
        raise MalformedEvent("The envelope holds no event.")
    if isinstance(header := document.get("header"), dict):
        event_id, event_type = _id(header.get("event_id")), _id(header.get("event_type"))
        created, app_id = header.get("create_time"), header.get("app_id")
    else:
        event_id, event_type = _id(document.get("uuid")), _id(event.get("type"))
        created, app_id = document.get("ts"), event.get("app_id")
    if not event_id or not event_type:
        raise MalformedEvent("The event has no usable id or type.")
    if "token" in event:
        event = {name: value for name, value in event.items() if name != "token"}
    return Envelope(event_id, event_type, as_time(created), as_text(app_id), event, as_text(created))


class Click(BaseModel, frozen=True):
    """A click on a card, or a submitted form. What was typed may be a password, so it stays out of `repr`."""

    open_id: str
    message_id: str
    chat_id: str = ""
    tag: str = ""
    name: str = ""
    value: JsonObject = Field(default_factory=dict)
    form_value: JsonObject = Field(default_factory=dict, repr=False)
    input_value: str | None = Field(default=None, repr=False)
    option: str | None = None
    options: tuple[str, ...] = ()
    checked: bool | None = None
    timezone: str | None = None

    @classmethod
    def from_event(cls, event: JsonObject) -> Self:
        context, action = as_object(event.get("context")), as_object(event.get("action"))
        open_id = _id(as_object(event.get("operator")).get("open_id"))
        message_id = _id(context.get("open_message_id"))
        if not open_id or not message_id:
            raise MalformedEvent("The click does not say who clicked which message.")
        typed = action.get("input_value")
        return cls(
            open_id=open_id,
            message_id=message_id,
            chat_id=_id(context.get("open_chat_id")) or "",
            tag=as_text(action.get("tag")),
            name=as_text(action.get("name")),
            value=_button_value(action.get("value")),
            form_value=object_in(action.get("form_value")) or {},
            input_value=None if typed is None else as_text(typed),
            option=as_text(action.get("option")) or None,
            options=tuple(as_text(option) for option in as_list(action.get("options"))),
            checked={"true": True, "false": False}.get(str(action.get("checked")).lower()),
            timezone=as_text(action.get("timezone")) or None,
        )


class Recall(BaseModel, frozen=True):
    message_id: str
    chat_id: str = ""

    @classmethod
    def from_event(cls, event: JsonObject) -> Self:
        if not (message_id := _id(event.get("message_id"))):
            raise MalformedEvent("The recall names no message.")
        return cls(message_id=message_id, chat_id=_id(event.get("chat_id")) or "")


class ChatChange(BaseModel, frozen=True):
    """A change to a group's name or topic mode. A field that did not change is None."""

    name: str | None = None
    topic_mode: bool | None = None

    @classmethod
    def from_event(cls, event: JsonObject) -> Self:
        before, after = as_object(event.get("before_change")), as_object(event.get("after_change"))
        mode = as_text(after.get("group_message_type"))
        is_new_mode = mode and mode != before.get("group_message_type")
        return cls(
            name=as_text(after.get("name")) or None, topic_mode=mode == "thread" if is_new_mode else None
        )


def _button_value(value: object) -> JsonObject:
    """A button's value as an object. Others' cards may use a string: JSON is parsed, other text goes under `value`."""
    if (opened := object_in(value)) is not None:
        return opened
    return {} if value in (None, "") else {"value": value}


def _id(value: object) -> str | None:
    return value if isinstance(value, str) and 0 < len(value) <= MAX_ID_LENGTH else None
