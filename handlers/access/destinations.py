"""Resolves an id that an agent gives to the address of a conversation that the agent may reach."""

import re
from dataclasses import dataclass, replace

from core.address import Address
from core.caller import Caller, Role, Scope
from core.clock import Clock
from core.errors import Refusal
from feishu.client import FeishuClient
from feishu.comments import HANDLE_PREFIX
from feishu.errors import FeishuError
from feishu.events import MESSAGE_RECEIVED
from feishu.messages import Message
from handlers.access.authority import check_reach
from handlers.base.directory import address_of, find_chat, private_chat_with
from handlers.base.names import resolve_name
from handlers.base.services import Services
from sessions.hub import Sessions
from sessions.mailbox.items import CallbackItem, EmittedEventItem, FireItem, MailboxItem, MessageItem
from storage.models import Alert
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import DELIVERY_PREFIX, Outbox

FEISHU_ID = re.compile(r"(oc|ou|om|dl|cm)_[\w-]{1,120}", re.ASCII)
EMAIL = re.compile(r"[^@\s]{1,64}@[^@\s]{1,180}")
LOOKUP_SECONDS = 4


@dataclass(frozen=True)
class Destination:
    address: Address
    people: tuple[str, ...] = ()
    """Whoever is being answered."""
    event_id: int | None = None
    """The event that is being answered."""

    @property
    def person(self) -> str | None:
        """The first of `people`: the person for whom something is created there."""
        return next(iter(self.people), None)


async def resolve_destination(
    services: Services, caller: Caller, target: str, *, argument: str, to_post: bool = False
) -> Destination:
    """The destination that `target` names: a chat, a person, an e-mail address, or a message to reply to.

    Every tool finds its conversation here, so this is where a limited caller is kept to its own conversation.
    """
    own = _conversation_of(caller)
    # An attached agent names a whole chat to start something new there, unless it is kept to a topic.
    if own and target == own.address.chat and (caller.scope or own.address.of_conversation().topic):
        return own
    if own and caller.scope and target == own.address.of_conversation().topic:
        # A topic's root may have been posted before the topic was opened on it.
        return replace(own, address=own.address.model_copy(update={"reply_to": target}))
    destination = await _resolve(services, caller, target, argument)
    check_reach(caller, destination.address, argument=argument, to_post=to_post)
    if not (own and own.address.continuous and destination.address.chat == own.address.chat):
        return destination
    return replace(destination, address=destination.address.model_copy(update={"continuous": True}))


def own_conversation(scope: Scope) -> Destination:
    return Destination(scope.address, tuple(filter(None, [scope.requester or scope.starter])))


def _conversation_of(caller: Caller) -> Destination | None:
    """The caller's own conversation. None for an attached agent that is working on the owner's words."""
    if caller.scope:
        return own_conversation(caller.scope)
    source = caller.source
    return Destination(source.address, tuple(filter(None, [source.person]))) if source else None


async def _resolve(services: Services, caller: Caller, target: str, argument: str) -> Destination:
    if EMAIL.fullmatch(target):
        return Destination(Address(chat=target, private=True))
    # Only a person may give a name. People choose their own, so an agent could be led to a namesake unseen.
    if caller.role == Role.OPERATOR and argument != "reply_to" and not FEISHU_ID.fullmatch(target):
        target = await resolve_name(services, target, "any", argument=argument)
    if not FEISHU_ID.fullmatch(target):
        raise Refusal(
            f"`{argument}` is not an id that we know: give a message (om_…), a chat (oc_…), a person (ou_…)"
            " or an e-mail address."
        )
    if target.startswith("ou_"):
        return Destination(await private_chat_with(target), (target,))
    if target.startswith("oc_"):
        return await _chat(services.sessions, caller, target)
    if target.startswith(HANDLE_PREFIX):
        return await _comment(services.inbox, services.outbox, services.sessions, target, argument)
    return await _reply(services, caller, target, argument)


async def latest_items(sessions: Sessions, caller: Caller) -> list[MailboxItem]:
    """The mailbox items of the last batch that this client got."""
    batch = await sessions.leases.latest_of(caller.client.id)
    return await sessions.mailbox.items_of(batch.id) if batch else []


def people_in(items: list[MailboxItem]) -> tuple[str, ...]:
    """The people whom the mailbox items are from or for, the latest first."""
    return tuple(dict.fromkeys(filter(None, map(_person_in, reversed(items)))))


def _person_in(item: MailboxItem) -> str | None:
    if isinstance(item, FireItem | EmittedEventItem):
        return item.created_for
    if isinstance(item, CallbackItem):
        return item.open_id
    return item.sender_id if isinstance(item, MessageItem) else None


async def _chat(sessions: Sessions, caller: Caller, chat_id: str) -> Destination:
    chat = await find_chat(chat_id)
    if chat and chat.peer:
        return Destination(Address(chat=chat_id, private=True), (chat.peer,))
    return await _with_people(sessions, caller, Address(chat=chat_id))


async def _comment(inbox: Inbox, outbox: Outbox, sessions: Sessions, name: str, argument: str) -> Destination:
    """The comment thread that `name` names: a request, a reply of ours, or `cm_<document>_<root comment>`."""
    event = await inbox.find(name)
    if event and event.address and event.sender_id:
        return Destination(event.address, (event.sender_id,), event.id)
    token, _, root = name.removeprefix(HANDLE_PREFIX).rpartition("_")
    thread = Address(kind="comment", chat=token, topic=root)
    found = await outbox.find(name) or await sessions.directory.at(thread)
    if not (found and found.address.traits.in_document):
        raise Refusal(
            f"`{argument}` names no comment that we were asked in: use the `reply_to` as it was given."
        )
    return _in_comment(found.address)


def _in_comment(address: Address) -> Destination:
    return Destination(address, (address.person,) if address.person else ())


async def _reply(services: Services, caller: Caller, message_id: str, argument: str) -> Destination:
    event = await services.inbox.find(message_id)
    if event and event.type == MESSAGE_RECEIVED:
        message = None if event.address else Message.from_stored(event.payload)
        if message:
            return Destination(await _locate(message), (message.sender_id,), event.id)
        if event.address and event.sender_id:
            return Destination(event.address, (event.sender_id,), event.id)
    # An incident's card is a message of ours that is also an alert.
    if alert := await Alert.get_or_none(message_id=message_id):
        return Destination(Address.model_validate(alert.letter["address"]), (), alert.event_id)
    if ours := await services.outbox.find(message_id):
        if ours.address.traits.diverts_cards:
            return _in_comment(ours.address)
        chat_id = ours.chat_id or ours.address.chat
        chat = await find_chat(chat_id)
        topic = ours.address.topic or (ours.message_id if chat and chat.topic_mode else None)
        address = ours.address.model_copy(update={"chat": chat_id, "topic": topic, "reply_to": message_id})
        if chat and chat.peer:
            return Destination(address, (chat.peer,))
        return await _with_people(services.sessions, caller, address)
    if message_id.startswith(DELIVERY_PREFIX):
        raise Refusal(f"`{argument}` names no delivery: use the `delivery_id` as it was returned.")
    return await _unseen_message(services.clock, services.feishu, message_id)


async def _unseen_message(clock: Clock, feishu: FeishuClient, message_id: str) -> Destination:
    try:
        async with clock.timeout(LOOKUP_SECONDS):
            found = await feishu.get_message(message_id, retry=False)
    except (FeishuError, TimeoutError):
        # Replying needs no right to read. If the id is wrong, the send will say so.
        found = []
    if message := next((item for item in found if item.message_id == message_id), None):
        return Destination(
            await _locate(message), (message.sender_id,) if message.sender_type == "user" else ()
        )
    return Destination(Address(chat="", topic=message_id, reply_to=message_id))


async def _locate(message: Message) -> Address:
    chat = await find_chat(message.chat_id)
    private = message.chat_type == "p2p" or bool(chat and chat.peer)
    return address_of(message, private=private, topic_mode=chat.topic_mode if chat else None)


async def _with_people(sessions: Sessions, caller: Caller, address: Address) -> Destination:
    items = [item for item in await latest_items(sessions, caller) if item.address.chat == address.chat]
    in_topic = [item for item in items if item.address.topic == address.topic]
    return Destination(address, people_in(in_topic if address.topic else items))
