"""`Address`: where a message comes from or goes to, such as a chat, a topic, a comment thread or a connection."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

AddressKind = Literal["chat", "comment", "connection"]


@dataclass(frozen=True, kw_only=True)
class Traits:
    """How a kind of address behaves. Code checks these traits, and never the kind itself."""

    is_chat: bool = False
    """It is in a Feishu chat, which has a name, members and a history."""
    in_document: bool = False
    """It is in a document that others can edit. Work from there reaches that document, and no chat."""
    is_external: bool = False
    """It is outside Feishu, as Slack is: we only post there, and learn no message id."""
    diverts_cards: bool = False
    """A card for it goes to the private chat of its `person`, while the conversation stays where it is."""
    handle: str | None = None
    """The pattern of its handle, if that is not the id of a message or a chat."""


TRAITS: dict[AddressKind, Traits] = {
    "chat": Traits(is_chat=True),
    "comment": Traits(in_document=True, diverts_cards=True, handle="cm_{chat}_{topic}"),
    "connection": Traits(is_external=True),
}


class Address(BaseModel, frozen=True):
    kind: AddressKind = "chat"
    chat: str
    """A chat id, a document's token, or the name of an outside connection.

    For a person with whom we have no chat yet, an open id or an e-mail address."""
    file_type: str | None = None
    """What kind of document it is, such as `docx`."""
    person: str | None = None
    """For a comment: who asked. What a comment cannot hold, such as a card, goes to their private chat."""
    private: bool = False
    topic: str | None = None
    """The first message of the topic, or the root comment."""
    opens_topic: bool = False
    """The topic may not exist yet: the first reply to its root makes it."""
    continuous: bool = False
    """The group is one conversation, whatever its topics."""
    reply_to: str | None = None
    """The message to answer, by its message id or, for one of ours, its delivery id."""

    @property
    def traits(self) -> Traits:
        return TRAITS[self.kind]

    @property
    def handle(self) -> str:
        """What an agent gives as `reply_to` to answer there."""
        if pattern := self.traits.handle:
            return pattern.format(chat=self.chat, topic=self.topic)
        return self.reply_to or self.topic or self.chat

    @property
    def is_group(self) -> bool:
        return self.traits.is_chat and not self.private

    @property
    def shows_cards_privately(self) -> bool:
        return self.private or self.traits.diverts_cards

    @property
    def conversation(self) -> str:
        """The key of its private chat, topic, group or comment thread. Order and context are kept per conversation."""
        return (
            f"{self.chat}/{self.topic}" if self.topic and not (self.private or self.continuous) else self.chat
        )

    def contains_address(self, other: "Address") -> bool:
        """Whether `other` lies in this one's conversation. A whole chat includes its topics."""
        return other.chat == self.chat and self.of_conversation().topic in (None, other.topic)

    def of_conversation(self) -> "Address":
        """The address of the whole conversation, without the message to reply to."""
        topic = None if self.conversation == self.chat else self.topic
        return self.model_copy(update={"reply_to": None, "topic": topic})
