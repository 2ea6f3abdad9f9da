"""One company, with one app under test."""

import asyncio
import itertools
import secrets
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from sandbox import scopes
from sandbox.clock import Clock
from sandbox.quirks import Quirks
from sandbox.state.calendars import Calendars
from sandbox.state.chats import Chat
from sandbox.state.configuration import AppConfiguration
from sandbox.state.documents import Drive
from sandbox.state.limits import SENDS_PER_CHAT, RateLimits
from sandbox.state.members import EVERYONE, Directory, Member
from sandbox.state.messages import CardEntity, Message, UpdateToken, Upload
from sandbox.state.todos import Todos
from sandbox.state.tokens import Grants, Tokens
from sandbox.wire import Json

T = TypeVar("T")


class Tenant:
    key = "tk_sandbox"
    app_id = "cli_self"
    app_secret = "sandbox-app-secret"
    owner_id = "ou_mei"

    def __init__(self, clock: Clock, quirks: Quirks) -> None:
        self.clock, self.quirks = clock, quirks
        self.scopes = set(scopes.DEFAULT)
        self.configuration = AppConfiguration()
        self.slash_commands: dict[str, Json] = {}
        self.banned_words: set[str] = set()
        self.violations: list[str] = []
        self.tokens = Tokens(clock)
        self.grants = Grants(clock)
        self.calendars, self.todos = Calendars(), Todos(clock)
        self.limits = RateLimits(clock, quirks)
        self.bot = Member("larkwatch", "ou_bot_self", app_id=self.app_id)
        self.directory = Directory()
        self.directory.add(self.bot)
        self.drive = Drive(clock, self.directory)
        self.chats: dict[str, Chat] = {}
        self.private_chats: dict[Member, Chat] = {}
        self.messages: dict[str, Message] = {}
        self.threads: dict[str, list[Message]] = {}
        self.sent_by_uuid: dict[str, Message] = {}
        self.edits_by_token: dict[tuple[str, str], Json] = {}
        self.uploads: dict[str, Upload] = {}
        self.card_entities: dict[str, CardEntity] = {}
        self.update_tokens: dict[str, UpdateToken] = {}
        # A bot that outlives one sandbox must not take the next one's messages for duplicates.
        self._run = secrets.token_hex(4)
        self._serial = itertools.count(1)
        self._change = asyncio.Event()

    def new_id(self, prefix: str) -> str:
        return f"{prefix}{self._run}{next(self._serial):08x}"

    def changed(self) -> None:
        self._change.set()

    async def until(self, predicate: Callable[[], T]) -> T:
        while not (result := predicate()):
            # A fresh event, not clear(): other waiters may still have to wake on the old one.
            if self._change.is_set():
                self._change = asyncio.Event()
            await self._change.wait()
        return result

    def note_violation(self, what: str) -> None:
        self.violations.append(what)
        self.changed()

    def ids_of(self, member: Member) -> Json:
        return member.ids(with_user_id=scopes.USER_IDS in self.scopes)

    def store(self, kind: Literal["image", "file"], name: str, data: bytes) -> str:
        key = self.new_id("img_v3_" if kind == "image" else "file_v3_")
        self.uploads[key] = Upload(kind, name, data)
        return key

    def holds(self, kind: Literal["image", "file"], key: object) -> bool:
        return isinstance(key, str) and key in self.uploads and self.uploads[key].kind == kind

    def post(
        self,
        chat: Chat,
        sender: Member,
        msg_type: str,
        content: Json,
        *,
        keyed: Sequence[Member] = (),
        reply_to: Message | None = None,
        in_thread: bool = False,
        entity: CardEntity | None = None,
    ) -> Message:
        now = self.clock.now()
        message = Message(self.new_id("om_"), chat, sender, msg_type, content, now, now, self.directory)
        message.keyed = tuple(keyed)
        message.upload = self.uploads.get(str(content.get("file_key") or content.get("image_key")))
        if entity:
            message.entity, entity.message = entity, message
        if msg_type == "interactive":
            message.versions.append(entity.card if entity else content)
        message.notified = tuple(
            who for who in message.mentioned if who == EVERYONE or self.directory.find(who) in chat.members
        )
        self._place(message, reply_to, in_thread or chat.topics)
        self.messages[message.id] = message
        chat.messages.append(message)
        if sender is self.bot:
            chat.from_bot.append(message)
        if sender.is_bot:
            self.limits.count(SENDS_PER_CHAT, chat.id)
        self.changed()
        return message

    def _place(self, message: Message, reply_to: Message | None, in_thread: bool) -> None:
        message.replied_to = reply_to
        if reply_to is None:
            if in_thread:
                self._topic_of(message)
        elif in_thread or reply_to.thread_id:
            topic = self._topic_of(reply_to)
            message.root_id = message.parent_id = topic[0].id
            message.thread_id = reply_to.thread_id
            topic.append(message)
        else:
            message.parent_id, message.root_id = reply_to.id, reply_to.root_id or reply_to.id

    def _topic_of(self, message: Message) -> list[Message]:
        if message.thread_id is None:
            message.thread_id = self.new_id("omt_")
            self.threads[message.thread_id] = [message]
        return self.threads[message.thread_id]
