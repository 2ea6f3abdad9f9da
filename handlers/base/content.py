"""The kinds of content that the outbox stores for a chat, and their plain text."""

import json
from datetime import UTC
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from feishu.content.markup import ContentContext
from feishu.content.text import body_text
from storage.models import Delivery

PRIVATELY = {"privately": True}
"""Added to a `MessageContent` for a comment thread, to send the text in private, unseen by the document's readers."""


class RelayedSender(BaseModel, frozen=True):
    id: str
    name: str


class MessageContent(BaseModel, frozen=True):
    kind: Literal["message"] = "message"
    msg_type: str
    content: dict[str, Any]
    plain: dict[str, Any] | None = None
    """The same words as a post, for when Feishu refuses the card."""
    apology: "MessageContent | None" = None
    """Sent instead if the tenant's content policy refuses this message. It contains none of the refused text."""
    relayed_for: RelayedSender | None = None
    """Whose message it is, if not ours. Once sent, it is received as theirs."""


class StreamingCard(BaseModel, frozen=True):
    """A card that shows a streamed answer, and ends with a `LastFrame`. Without CardKit it is an ordinary card."""

    kind: Literal["streaming"] = "streaming"
    card: dict[str, Any]


class Attachment(BaseModel, frozen=True):
    """An image or a file. Its bytes are kept under the delivery's id, in the home folder or a shared database."""

    kind: Literal["attachment"] = "attachment"
    msg_type: Literal["image", "file"]
    name: str


class StoredFile(BaseModel, frozen=True):
    """An attachment that stays in one of our folders, and is read only when it is sent."""

    kind: Literal["kept_file"] = "kept_file"
    path: str
    apology: MessageContent | None = None
    """Sent instead if the file cannot be sent."""


class TextFile(BaseModel, frozen=True):
    """A file that we made from text, which is kept in the delivery itself."""

    kind: Literal["text_file"] = "text_file"
    name: str
    data: str


class CardUpdate(BaseModel, frozen=True):
    kind: Literal["update"] = "update"
    card: dict[str, Any]


class LastFrame(BaseModel, frozen=True):
    """A card's final update, whose text must arrive: if the card cannot be updated, it goes in a new message."""

    kind: Literal["last_frame"] = "last_frame"
    card: dict[str, Any]
    plain: dict[str, Any]
    """The same words as a post, for when Feishu refuses the card."""
    emptied: dict[str, Any] | None = None
    """What the card becomes once its words have gone out as that post."""
    apology: "LastFrame | None" = None
    """Shown instead if the tenant's content policy refuses this frame. It contains none of the refused text."""


class Reaction(BaseModel, frozen=True):
    kind: Literal["reaction"] = "reaction"
    message_id: str
    emoji: str
    replaces: str | None = None
    """The delivery of an earlier reaction, which is then removed."""
    reaction_id: str | None = None
    """Feishu's id for it, once it has been added."""


class Buzz(BaseModel, frozen=True):
    """Marks a message of ours as urgent for these people, in their Feishu clients."""

    kind: Literal["buzz"] = "buzz"
    message_id: str
    people: list[str]


Content = (
    MessageContent
    | StreamingCard
    | Attachment
    | StoredFile
    | TextFile
    | CardUpdate
    | LastFrame
    | Reaction
    | Buzz
)
CONTENT: TypeAdapter[Content] = TypeAdapter(Annotated[Content, Field(discriminator="kind")])


def delivery_text(delivery: Delivery) -> str:
    """A delivery's content as plain text. For a file, that is its name or path."""
    match delivery.content:
        case {"plain": dict(plain)}:
            return message_text("post", json.dumps(plain))
        case {"msg_type": str(msg_type), "content": content}:
            return message_text(msg_type, json.dumps(content))
        case {"card": card}:
            return message_text("interactive", json.dumps(card))
        case {"body": {"content": str(text)}}:
            return text
        case {"body": {"blocks": list(blocks)}}:
            return "\n".join(block["text"]["text"] for block in blocks)
        case {"text": str(text)} | {"about": str(text)} | {"name": str(text)} | {"path": str(text)}:
            return text
    return ""


def message_text(msg_type: str, content: str) -> str:
    return body_text(msg_type, content, ContentContext((), "", UTC))
