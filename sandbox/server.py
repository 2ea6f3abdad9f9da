"""The sandbox as a test holds it."""

import asyncio
import re
from collections.abc import Callable, Iterable
from typing import Self, TypeVar

from aiohttp import web

from sandbox.api.gateway import ROUTES, Call, Gateway
from sandbox.authorisation import Authorisation
from sandbox.clock import Clock, SystemClock
from sandbox.consent import ConsentPage
from sandbox.faults import Faults
from sandbox.people import OtherApp, Person
from sandbox.push import long_connection
from sandbox.push.burst import Burst
from sandbox.push.delivery import Delivery, Pusher
from sandbox.push.events import ChatEvents
from sandbox.push.notices import CommentNotices
from sandbox.push.webhook import Webhook
from sandbox.quirks import Quirks
from sandbox.registration import ROUTE as REGISTRATION
from sandbox.registration import Registration
from sandbox.state import blocks
from sandbox.state.chats import Chat
from sandbox.state.comments import Comment, Reply
from sandbox.state.configuration import AppConfiguration
from sandbox.state.documents import Document, FileType
from sandbox.state.members import Member
from sandbox.state.messages import Message, Upload
from sandbox.state.tenant import Tenant
from sandbox.wire import Json

T = TypeVar("T")

HOST = "127.0.0.1"
MAX_REQUEST_BYTES = 64 * 1024 * 1024


class Feishu:
    def __init__(self, *, clock: Clock | None = None, port: int = 0, quirks: Quirks | None = None) -> None:
        self.port = port
        self._tenant = tenant = Tenant(clock or SystemClock(), quirks or Quirks())
        self.app_id, self.app_secret = tenant.app_id, tenant.app_secret
        self.bot, self.bot_open_id = tenant.bot, tenant.bot.open_id
        self.faults = Faults({REGISTRATION, *(route.name for route in ROUTES)})
        self.registration = Registration(tenant, self.faults)
        self.authorisation = Authorisation(tenant)
        self.calendars, self.todos = tenant.calendars, tenant.todos
        self._sockets = long_connection.LongConnections(tenant, self.faults)
        self._sockets.on_connect = self._on_connect
        self.faults.sockets.append(self._sockets)
        self._pusher = Pusher(tenant, self.faults, self._sockets)
        self._events = ChatEvents(tenant, self._pusher)
        self._notices = CommentNotices(tenant, self._pusher)
        tenant.drive.announce = self._notices.added
        self._gateway = Gateway(tenant, self.faults, self._sockets)
        self._webhooks: list[Webhook] = []
        self._runner: web.AppRunner | None = None
        self.owner = self.person("Mei")

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> None:
        app = web.Application(client_max_size=MAX_REQUEST_BYTES)
        self._gateway.mount(app)
        self.registration.mount(app)
        ConsentPage(self._tenant, self.authorisation).mount(app)
        app.router.add_get(long_connection.PATH, self._sockets.accept)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, HOST, self.port).start()
        self.port = self._runner.addresses[0][1]

    async def close(self) -> None:
        self.faults.clear()
        self._sockets.sever()
        try:
            await self._pusher.close()
        finally:
            for webhook in self._webhooks:
                await webhook.close()
            if runner := self._runner:
                self._runner = None
                await runner.cleanup()

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    # Settings.

    @property
    def quirks(self) -> Quirks:
        return self._tenant.quirks

    @property
    def scopes(self) -> set[str]:
        return self._tenant.scopes

    @scopes.setter
    def scopes(self, granted: Iterable[str]) -> None:
        self._tenant.scopes = set(granted)

    @property
    def configuration(self) -> AppConfiguration:
        return self._tenant.configuration

    @property
    def slash_commands(self) -> dict[str, Json]:
        return self._tenant.slash_commands

    @property
    def banned_words(self) -> set[str]:
        """The tenant's content policy: a message that holds one of these fails with 230022."""
        return self._tenant.banned_words

    def expire_tokens(self) -> None:
        self._tenant.tokens.expire_all()

    # People and groups.

    def person(self, name: str) -> Person:
        """The person of this name, who is made on first use."""
        tenant, handle = self._tenant, _handle(name)
        if isinstance(known := tenant.directory.find(f"ou_{handle}"), Person):
            return known
        person = Person(tenant, self._events, name, f"ou_{handle}")
        tenant.directory.add(person)
        tenant.private_chats[person] = self._add_chat(
            f"oc_p2p_{handle}", name, [person, self.bot], private=True
        )
        return person

    def other_app(self, name: str, *, webhook: bool = False) -> OtherApp:
        handle = _handle(name)
        app = OtherApp(
            self._tenant, self._events, name, f"ou_bot_{handle}", app_id=f"cli_{handle}", webhook=webhook
        )
        self._tenant.directory.add(app)
        return app

    def group(
        self,
        name: str,
        members: Iterable[Member] | None = None,
        *,
        topics: bool = False,
        with_bot: bool = True,
    ) -> Chat:
        """A group of `members` (by default the owner alone) and the bot. Making it yields no event."""
        everyone = [*([self.owner] if members is None else members), *([self.bot] if with_bot else [])]
        return self._add_chat(f"oc_{_handle(name)}", name, everyone, topics=topics)

    async def add_bot(self, chat: Chat, *, by: Person | None = None) -> None:
        chat.members.append(self.bot)
        await self._events.bot_membership(chat, by=by or self.owner, added=True)

    async def remove_bot(self, chat: Chat, *, by: Person | None = None) -> None:
        chat.members.remove(self.bot)
        await self._events.bot_membership(chat, by=by or self.owner, added=False)

    async def add_member(self, chat: Chat, person: Person, *, by: Person | None = None) -> None:
        chat.members.append(person)
        await self._events.user_membership(chat, person, by=by or self.owner, change="added")

    async def remove_member(self, chat: Chat, person: Person, *, by: Person | None = None) -> None:
        chat.members.remove(person)
        await self._events.user_membership(chat, person, by=by or self.owner, change="deleted")

    async def withdraw_invitation(self, chat: Chat, person: Person, *, by: Person | None = None) -> None:
        """Undoes `add_member`, which Feishu reports with an event of its own."""
        chat.members.remove(person)
        await self._events.user_membership(chat, person, by=by or self.owner, change="withdrawn")

    async def disband(self, chat: Chat, *, by: Person | None = None) -> None:
        chat.disbanded = True
        await self._events.disbanded(chat, by=by or self.owner)

    async def switch_mode(self, chat: Chat, *, topics: bool, by: Person | None = None) -> None:
        chat.topics = topics
        await self._events.mode_changed(chat, by=by or self.owner)

    def message(self, message_id: str) -> Message:
        return self._tenant.messages[message_id]

    def upload_image(self, data: bytes) -> str:
        """An image key for use in a post or a card."""
        return self._tenant.store("image", "image", data)

    def upload_file(self, name: str, data: bytes) -> str:
        return self._tenant.store("file", name, data)

    def upload(self, key: str) -> Upload | None:
        return self._tenant.uploads.get(key)

    # Documents.

    def document(
        self,
        title: str,
        paragraphs: Iterable[str | Json] = (),
        *,
        wiki: bool = False,
        file_type: FileType = "docx",
        owner: Member | None = None,
        with_bot: bool = True,
    ) -> Document:
        """One that everyone may comment on and the bot may edit. A paragraph is a block, or a typed line."""
        document = self._tenant.drive.create(title, owner or self.owner, file_type)
        document.colleagues_may = "comment"
        for paragraph in paragraphs:
            document.insert(
                document.token, blocks.typed(paragraph) if isinstance(paragraph, str) else paragraph
            )
        if with_bot:
            document.share(self.bot)
        if wiki:
            self._tenant.drive.add_to_wiki(document)
        self._tenant.changed()
        return document

    @property
    def documents(self) -> list[Document]:
        return [document for document in self._tenant.drive.documents.values() if not document.deleted]

    # Pushing.

    async def push(self, event_type: str, event: Json, *, wait: bool = True) -> Delivery:
        """Push any event, whatever the scopes."""
        return await self.push_envelope(self._pusher.envelope(event_type, event), wait=wait)

    async def push_envelope(self, envelope: Json, *, wait: bool = True) -> Delivery:
        return await self._pusher.push(Delivery(envelope), wait=wait)

    async def burst(self, event_type: str, events: Iterable[Json], *, in_flight: int) -> Burst:
        """Push down the long connections as fast as the app acknowledges. Raises unless it takes them all."""
        deliveries = [Delivery(self._pusher.envelope(event_type, event)) for event in events]
        return await self._sockets.burst(deliveries, in_flight=in_flight)

    async def resend(
        self, said: Message | Comment | Reply, *, new_event_id: bool = False, wait: bool = True
    ) -> Delivery:
        if isinstance(said, Message):
            return await self._events.resend(said, new_event_id=new_event_id, wait=wait)
        reply = said.first if isinstance(said, Comment) else said
        return await self._notices.resend(reply, new_event_id=new_event_id, wait=wait)

    def replay(self) -> None:
        """Push now whatever is waiting for a resend."""
        self._pusher.replay()

    def delivery_of(self, said: Message | Comment | Reply) -> Delivery | None:
        """How its event has fared; None if the app's scopes gave it none."""
        if isinstance(said, Message):
            return self._events.deliveries.get(said)
        return self._notices.deliveries.get(said.first if isinstance(said, Comment) else said)

    async def use_webhook(
        self, url: str, *, encrypt_key: str | None = None, verification_token: str | None = None
    ) -> None:
        webhook = Webhook(self._tenant, url, encrypt_key, verification_token or "sandbox-verification-token")
        self._webhooks.append(webhook)
        await webhook.challenge()
        self._pusher.transport = webhook

    async def drop_connections(self) -> None:
        self._sockets.sever()
        await asyncio.sleep(0)  # The sockets close on the loop's next turn.

    # Watching.

    async def until(self, predicate: Callable[[], T]) -> T:
        """Return the predicate's first true result. It is tried again after every change."""
        return await self._tenant.until(predicate)

    async def connected(self, count: int = 1) -> None:
        await self.until(lambda: self.connections >= count)

    @property
    def connections(self) -> int:
        return len(self._sockets)

    @property
    def connections_accepted(self) -> int:
        return self._sockets.accepted

    @property
    def pings(self) -> int:
        return self._sockets.pings

    @property
    def calls(self) -> list[Call]:
        return self._gateway.calls

    def calls_to(self, route: str) -> list[Call]:
        return [call for call in self.calls if call.route == route]

    @property
    def violations(self) -> list[str]:
        """Mistakes of the app's that Feishu would pass over in silence, such as an unreadable frame."""
        return self._tenant.violations

    def _on_connect(self) -> None:
        if self.quirks.replay_on_connect:
            self._pusher.replay()

    def _add_chat(
        self, chat_id: str, name: str, members: list[Member], *, private: bool = False, topics: bool = False
    ) -> Chat:
        if chat_id in self._tenant.chats:
            chat_id = self._tenant.new_id(f"{chat_id}_")
        chat = self._tenant.chats[chat_id] = Chat(chat_id, name, members, private, topics)
        return chat


def _handle(name: str) -> str:
    """Ids are ASCII whatever the name."""
    spaced = name.lower().replace(" ", "_")
    return re.sub(r"[^a-z0-9_]", lambda character: f"{ord(character[0]):x}", spaced)
