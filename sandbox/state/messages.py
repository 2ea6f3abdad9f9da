"""Messages, and the files and card entities that they refer to."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from sandbox import message_text
from sandbox.cards import view
from sandbox.markup import Reading
from sandbox.state.chats import Chat
from sandbox.state.members import EVERYONE, Directory, Member
from sandbox.wire import Json

CARD_LIFETIME = timedelta(days=14)


@dataclass(frozen=True, slots=True)
class Upload:
    kind: Literal["image", "file"]
    name: str
    data: bytes


@dataclass(eq=False, slots=True)
class CardEntity:
    """A CardKit card, which exists before any message shows it."""

    id: str
    card: Json
    created: datetime
    streaming_until: datetime | None = None
    sequence: int = 0
    uuids: set[str] = field(default_factory=set)
    message: Message | None = None

    def streams_at(self, now: datetime) -> bool:
        return self.streaming_until is not None and now < self.streaming_until


@dataclass(frozen=True, slots=True)
class UpdateToken:
    """Comes with a click, and lets the app update that card later."""

    message: Message
    issued: datetime
    uses: list[datetime] = field(default_factory=list)


@dataclass(eq=False, repr=False, slots=True)
class Message:
    id: str
    chat: Chat
    sender: Member
    msg_type: str
    content: Json
    created: datetime
    updated: datetime
    directory: Directory
    keyed: tuple[Member, ...] = ()  # Whom @_user_1, @_user_2 and so on stand for in `content`.
    notified: tuple[str, ...] = ()  # Mentions that rang: those of chat members, as first sent.
    replied_to: Message | None = None  # In a topic, `parent_id` does not tell.
    parent_id: str | None = None
    root_id: str | None = None
    thread_id: str | None = None
    upload: Upload | None = None
    forwarded: tuple[Message, ...] = ()
    entity: CardEntity | None = None
    versions: list[Json] = field(default_factory=list)  # Every state of its card, oldest first.
    reactions: dict[str, str] = field(default_factory=dict)  # The bot's emoji, by reaction id.
    buzzed: list[str] = field(default_factory=list)  # An open_id for each buzz that it caused.
    acknowledged: bool = False
    recalled: bool = False
    aggregated: bool = False  # The client shows it folded together with others.
    self_destructs: bool = False
    hidden_from_bot: bool = False
    patches: int = 0  # Card updates through the API. A click's answer is not one.
    edits: int = 0
    open_clicks: int = 0

    def __repr__(self) -> str:
        return f"<{self.id} from {self.sender.name}: {self.text[:80]!r}>"

    @property
    def card(self) -> Json | None:
        return self.versions[-1] if self.versions else None

    @property
    def text(self) -> str:
        """What a reader sees, in English. Markdown's own marks are left in."""
        return self._read().text

    @property
    def mentioned(self) -> list[str]:
        """The open_ids, and "all", whose mentions are live in the message as it now stands."""
        found = []
        for reference in self._read().mentions:
            if reference == EVERYONE:
                found.append(EVERYONE)
            elif member := self.directory.find(reference):
                found.append(member.open_id)
        return list(dict.fromkeys(found))

    @property
    def links(self) -> list[str]:
        """Where its links lead. Bare URLs are not counted."""
        return list(self._read().links)

    @property
    def images(self) -> list[str]:
        """The keys of the pictures in its markdown or its rows."""
        return list(self._read().images)

    @property
    def title(self) -> str | None:
        if self.card is not None:
            return view.title(self.card, self.directory.name_of)
        return message_text.unwrap_post(self.content).get("title") if self.msg_type == "post" else None

    @property
    def buttons(self) -> list[str]:
        return [view.english(button.get("text")) for button, _ in view.enabled_buttons(self.card or {})]

    @property
    def data(self) -> bytes | None:
        return self.upload.data if self.upload else None

    def show(self, card: Json, now: datetime) -> None:
        self.versions.append(card)
        self.updated = now
        if self.entity:
            self.entity.card = card
        else:
            self.content = card

    def _read(self) -> Reading:
        if self.card is not None:
            return view.read(self.card, self.directory.name_of)
        typed = not self.sender.is_bot
        return message_text.read(self.msg_type, self.content, self.keyed, self.directory.name_of, typed=typed)
