"""One model for a message, whether it was pushed as an event or read from history."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, Field

from core.lenient_json import JsonObject, as_list, as_object, as_text, as_time
from feishu.events import MalformedEvent

ChatType = Literal["p2p", "group"]
SenderType = Literal["user", "app", "unknown"]

_CHAT_TYPES: dict[str, ChatType] = {"p2p": "p2p", "group": "group", "topic_group": "group"}
_SENDER_TYPES: dict[str, SenderType] = {"user": "user", "app": "app", "bot": "app"}


class Mention(BaseModel, frozen=True):
    key: str
    """What stands for the mention in the content, such as `@_user_1`."""
    open_id: str
    """Empty for @all. History may name a bot by its app id instead."""
    name: str
    is_bot: bool = False
    """Whether a bot is mentioned. Also False when Feishu does not say, which is usual in history."""

    @classmethod
    def from_entry(cls, entry: JsonObject) -> Self:
        who = entry.get("id")
        open_id = as_text(who.get("open_id") if isinstance(who, dict) else who)
        return cls(
            key=as_text(entry.get("key")),
            open_id=open_id,
            name=as_text(entry.get("name")),
            is_bot=entry.get("mentioned_type") == "bot" or open_id.startswith("cli_"),
        )


class Message(BaseModel, frozen=True):
    message_id: str
    chat_id: str = ""
    chat_type: ChatType | None = None
    """None for a message read from history: only events include it."""
    sender_id: str = ""
    """An open id, except that history names an app by its app id. Empty for system messages."""
    sender_type: SenderType = "unknown"
    sender_name: str | None = None
    msg_type: str = ""
    content: str = Field(default="", repr=False)
    created_at: datetime | None = None
    root_id: str | None = None
    parent_id: str | None = None
    thread_id: str | None = None
    upper_message_id: str | None = None
    """The merged forward that this message is a part of."""
    deleted: bool = False
    mentions: tuple[Mention, ...] = ()

    @classmethod
    def from_event(cls, event: JsonObject) -> Self:
        message, sender = as_object(event.get("message")), as_object(event.get("sender"))
        content = as_text(message.get("content"))
        return cls._from_fields(
            message,
            sender,
            sender_id=as_text(as_object(sender.get("sender_id")).get("open_id")),
            msg_type=as_text(message.get("message_type")),
            content=content,
            deleted=not content,
        )

    @classmethod
    def from_stored(cls, payload: JsonObject) -> Self:
        """Parses an inbox payload: an event as it was pushed or, under the key `history`, a message from history."""
        return cls.model_validate(payload["history"]) if "history" in payload else cls.from_event(payload)

    @classmethod
    def from_item(cls, item: JsonObject) -> Self:
        sender = as_object(item.get("sender"))
        return cls._from_fields(
            item,
            sender,
            sender_id=as_text(sender.get("id")),
            msg_type=as_text(item.get("msg_type")),
            content=as_text(as_object(item.get("body")).get("content")),
            deleted=item.get("deleted") is True,
        )

    @classmethod
    def _from_fields(
        cls,
        fields: JsonObject,
        sender: JsonObject,
        *,
        sender_id: str,
        msg_type: str,
        content: str,
        deleted: bool,
    ) -> Self:
        if not (message_id := as_text(fields.get("message_id"))):
            raise MalformedEvent("The message has no id.")
        entries = as_list(fields.get("mentions"))
        return cls(
            message_id=message_id,
            chat_id=as_text(fields.get("chat_id")),
            chat_type=_CHAT_TYPES.get(as_text(fields.get("chat_type"))),
            sender_id=sender_id,
            sender_type=_SENDER_TYPES.get(as_text(sender.get("sender_type")), "unknown"),
            sender_name=as_text(sender.get("sender_name")) or None,
            msg_type=msg_type,
            content=content,
            created_at=as_time(fields.get("create_time")),
            root_id=as_text(fields.get("root_id")) or None,
            parent_id=as_text(fields.get("parent_id")) or None,
            thread_id=as_text(fields.get("thread_id")) or None,
            upper_message_id=as_text(fields.get("upper_message_id")) or None,
            deleted=deleted,
            mentions=tuple(Mention.from_entry(entry) for entry in entries if isinstance(entry, dict)),
        )

    def naming(self, app_id: str, open_id: str) -> Self:
        """A copy whose mentions of `app_id` use `open_id`. History may name a bot by app id, and events by open id."""
        if not self.mentions_id(app_id):
            return self
        mentions = tuple(
            mention.model_copy(update={"open_id": open_id}) if mention.open_id == app_id else mention
            for mention in self.mentions
        )
        return self.model_copy(update={"mentions": mentions})

    def mentions_id(self, open_id: str) -> bool:
        """Whether the message names this person or bot. @all names nobody."""
        return bool(open_id) and any(mention.open_id == open_id for mention in self.mentions)
