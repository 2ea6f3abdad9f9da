"""Who and what the page offers: three people, their chats, a document, an agenda and an app that alerts."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from sandbox.errors import ClientRefusal
from sandbox.page import samples
from sandbox.people import Person
from sandbox.server import Feishu
from sandbox.state.chats import Chat
from sandbox.state.documents import Document
from sandbox.state.members import Member
from sandbox.state.messages import Message
from sandbox.wire import Json

Language = Literal["zh", "en"]
LOCALES: dict[Language, str] = {"zh": "zh_cn", "en": "en_us"}


@dataclass(frozen=True)
class Answering:
    """Feishu cannot tell who is behind a bot, so whoever runs the page says."""

    by: Literal["script", "agents", "nobody"] = "nobody"
    names: Sequence[str] = ()


@dataclass
class Scene:
    feishu: Feishu
    language: Language = "en"
    starters: Mapping[Language, Sequence[str]] = field(default_factory=dict)
    attach_command: str = ""
    harmless_starters: Mapping[Language, Sequence[str]] = field(default_factory=dict)
    """Offered instead wherever a real agent might take a message at its word."""
    expert: str | None = None
    """The real agent that answers the owner, whoever answers the others."""
    console: Callable[[Language], Awaitable[str]] | None = None
    """Makes an address that opens the bot's own console."""
    monitor_url: Callable[[], Awaitable[str]] | None = None
    """Asks the bot for the address to which a monitor posts the group's alerts."""

    def __post_init__(self) -> None:
        feishu = self.feishu
        self.owner, self.colleague, self.stranger = feishu.owner, feishu.person("Lin"), feishu.person("Sam")
        self.roles = {self.owner: "owner", self.colleague: "colleague", self.stranger: "stranger"}
        self.monitor = feishu.other_app("Monitor")
        name = "线上值班" if self.language == "zh" else "On call"
        self.group = feishu.group(name, [self.owner, self.colleague, self.monitor], topics=True)
        self.chats = [*(person.chat for person in self.roles), self.group]
        title, *body = samples.CHINESE_DOCUMENT if self.language == "zh" else samples.ENGLISH_DOCUMENT
        self.plan = feishu.document(title, body)
        self.answering = Answering()
        self.changed = asyncio.Event()
        """Set, and replaced, when `describe` has something new to say."""

    def announce(self, answering: Answering) -> None:
        if answering != self.answering:
            self.answering = answering
            self.changed.set()
            self.changed = asyncio.Event()

    def describe(self) -> Json:
        is_make_believe = self.answering.by == "script" and not self.expert
        return {
            "bot": describe_member(self.feishu.bot),
            "people": [describe_member(person) | {"role": role} for person, role in self.roles.items()],
            "chats": [_describe_chat(chat) for chat in self.chats],
            "starters": dict(self.starters if is_make_believe else self.harmless_starters),
            "attachCommand": self.attach_command,
            "hasConsole": self.console is not None,
            "hasMonitor": self.monitor_url is not None,
            "answering": asdict(self.answering),
            "expert": self.expert,
        }

    def person(self, open_id: str) -> Person:
        for person in self.roles:
            if person.open_id == open_id:
                return person
        raise ClientRefusal(f"there is no person {open_id}")

    def chat(self, chat_id: str) -> Chat:
        for chat in self.chats:
            if chat.id == chat_id:
                return chat
        raise ClientRefusal(f"there is no chat {chat_id}")

    @property
    def documents(self) -> list[Document]:
        return [document for document in self.feishu.documents if document.file_type == "docx"]

    def document(self, token: str) -> Document:
        for document in self.documents:
            if document.token == token:
                return document
        raise ClientRefusal(f"there is no document {token}")

    def message(self, message_id: str) -> Message:
        try:
            return self.feishu.message(message_id)
        except KeyError:
            raise ClientRefusal(f"there is no message {message_id}") from None


def describe_member(member: Member) -> Json:
    return {"id": member.open_id, "name": member.name, "bot": member.is_bot}


def _describe_chat(chat: Chat) -> Json:
    members = [describe_member(member) for member in chat.members]
    return {
        "id": chat.id,
        "name": chat.name,
        "private": chat.private,
        "topics": chat.topics,
        "members": members,
    }


def fill_agenda(scene: Scene, now: datetime) -> None:
    """Working hours are those of `now`'s zone."""
    calendars, todos, mei, lin = scene.feishu.calendars, scene.feishu.todos, scene.owner, scene.colleague

    def words(english: str, chinese: str) -> str:
        return chinese if scene.language == "zh" else english

    def at(days: int, hour: int) -> datetime:
        return now.replace(hour=hour, minute=0, second=0, microsecond=0) + timedelta(days=days)

    weekdays = "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR"
    quarter = timedelta(minutes=15)
    calendars.add(mei, words("Stand-up", "站会"), at(-7, 10), quarter, recurrence=weekdays, guests=(mei, lin))
    calendars.add(
        mei, words("Release review", "发布评审"), at(1, 14), location=words("Room 301", "301 会议室")
    )
    calendars.add(lin, words("On-call handover", "值班交接"), at(2, 17), guests=(lin, mei))
    todos.add(mei, words("Write the release notes", "写发布说明"), due=at(1, 12))
    todos.add(mei, words("Renew the TLS certificate", "续期 TLS 证书"), due=at(5, 18))
    todos.add(mei, words("Book the review room", "预订评审会议室"), done=True)
