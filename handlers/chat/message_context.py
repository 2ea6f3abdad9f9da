"""Looks up what events leave out: the sender's name and the chat's mode. Each is fetched once, and then stored."""

import logging
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeVar

from core.address import Address
from core.clock import Clock
from feishu.client import FeishuClient
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError
from feishu.messages import Message
from handlers.access.group_settings import find_group, is_ordinary
from handlers.base.deferral import fetch_with_timeout, should_retry_optional_fetch
from handlers.base.directory import (
    address_of,
    find_chat,
    find_person,
    remember_new_chat,
    remember_private_chat,
)
from storage.db.transaction import Transaction
from storage.models import Access, Alert, Chat, Delivery, Event, Group, Person
from storage.repositories import facts

log = logging.getLogger(__name__)

T = TypeVar("T")
LOOKUP_SECONDS = 2
MISSING_NAME_KEY = "name to ask of "
"""The key prefix of a fact which says that a person was stored while Feishu could not give their name."""


@dataclass
class MessageContext:
    """A message with its sender and its chat, as stored or as just learned."""

    message: Message
    person: Person | None
    chat: Chat | None
    group: Group | None
    name: str | None = None
    learned_chat: Chat | None = None
    name_failure: FeishuError | None = None
    chat_failure: FeishuError | None = None
    """The error from looking up the chat. Like `name_failure`, it is set only for a temporary failure."""
    asked_name_again: bool = False
    alert_id: str | None = None
    """In a watched group, the message id of the alert that this message follows up."""

    @classmethod
    async def of(cls, message: Message) -> "MessageContext":
        person, chat = await find_person(message.sender_id), await find_chat(message.chat_id)
        group = None if message.chat_type == "p2p" else await find_group(message.chat_id)
        name = person.name if person else message.sender_name
        may_follow_up = message.root_id and group and group.watched_since
        alert_id = await _alert_followed_up(message) if may_follow_up else None
        return cls(message, person, chat, group, name, alert_id=alert_id)

    @property
    def private(self) -> bool:
        return self.message.chat_type == "p2p"

    @property
    def address(self) -> Address:
        chat = self.learned_chat or self.chat
        topic_mode = chat.topic_mode if chat else None
        if self.group and self.group.watched_since:
            topic_mode = not is_ordinary(self.group)
        address = address_of(self.message, private=self.private, topic_mode=topic_mode)
        return address.model_copy(update={"topic": self.alert_id}) if self.alert_id else address

    async def look_up(self, clock: Clock, feishu: FeishuClient) -> None:
        """Fetches the sender's name and the chat's mode if unknown. It never fails, since a command needs neither."""
        chat_id, sender = self.message.chat_id, self.message.sender_id
        if self.person and not self.name:
            self.asked_name_again = await facts.get(MISSING_NAME_KEY + sender, str) is not None
        if self.asked_name_again or not (self.person or self.name):
            members, self.name_failure = await _ask(
                clock, feishu.chat_members(chat_id), f"the members of {chat_id}"
            )
            self.name = (members or {}).get(sender)
        if not self.private and not self.chat:
            info, self.chat_failure = await _ask(clock, feishu.get_chat(chat_id), f"the mode of {chat_id}")
            # A stored chat is never asked about again, so none is stored after a temporary failure.
            if not self.chat_failure:
                self.learned_chat = Chat(
                    id=chat_id, name=info and info.name, topic_mode=info and info.topic_mode
                )

    def raise_if_worth_retrying(self, event: Event) -> None:
        """Raises a lookup's temporary failure if the event should be put off for it.

        The group's mode can decide the conversation. Only a person's first request waits for their name.
        """
        is_in_a_topic = self.message.thread_id or (self.group and self.group.watched_since)
        if self.chat_failure and not is_in_a_topic:
            raise self.chat_failure
        for error in (self.chat_failure, None if self.person else self.name_failure):
            if error and should_retry_optional_fetch(event, error):
                raise error

    async def remember(self, tx: Transaction) -> None:
        message = self.message
        if not self.person:
            await tx.change(
                "INSERT INTO person (open_id, name, access, refused_in_group) VALUES (?, ?, ?, FALSE)"
                " ON CONFLICT DO NOTHING",
                *(message.sender_id, self.name, Access.NONE),
            )
            if self.name_failure:
                await facts.set(tx, MISSING_NAME_KEY + message.sender_id, "")
        elif self.asked_name_again and not self.name_failure:
            await tx.change(
                "UPDATE person SET name = COALESCE(name, ?) WHERE open_id = ?", self.name, message.sender_id
            )
            await facts.delete(tx, MISSING_NAME_KEY + message.sender_id)
        if self.private and not (self.chat and self.chat.peer == message.sender_id):
            await remember_private_chat(tx, message.chat_id, message.sender_id)
        if self.learned_chat:
            await remember_new_chat(tx, self.learned_chat)


async def _alert_followed_up(message: Message) -> str | None:
    """The alert at the root of the message's thread or chain of quotes, or the one that our message there answers.

    Our answer is such a root when Feishu refused it a place in the alert's own thread. So is an incident's card
    that was posted anew.
    """
    ours = await Delivery.filter(message_id=message.root_id).first()
    roots = [message.root_id, ours and ours.address.topic]
    alert = await Alert.filter(message_id__in=list(filter(None, roots)), chat_id=message.chat_id).first()
    if not alert and ours and ours.event_id:
        alert = await Alert.get_or_none(event_id=ours.event_id, chat_id=message.chat_id)
    return alert.message_id if alert else None


async def _ask(clock: Clock, call: Awaitable[T], what: str) -> tuple[T | None, FeishuError | None]:
    """Returns `(result, None)`, or `(None, error)` on a temporary failure, or `(None, None)` on any other."""
    try:
        return await fetch_with_timeout(clock, LOOKUP_SECONDS, call), None
    except FeishuError as error:
        log.info("Could not learn %s: %s", what, error)
        return None, error if is_temporary(error) else None
