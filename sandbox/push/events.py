"""The events that things happening in chats yield, given the app's scopes."""

import copy

from sandbox import scopes, shapes
from sandbox.clock import milliseconds
from sandbox.push.delivery import Delivery, Pusher
from sandbox.state.chats import Chat
from sandbox.state.configuration import MESSAGES
from sandbox.state.members import Member
from sandbox.state.messages import Message
from sandbox.state.tenant import Tenant
from sandbox.wire import Json


class ChatEvents:
    def __init__(self, tenant: Tenant, pusher: Pusher) -> None:
        self.pusher = pusher
        self.deliveries: dict[Message, Delivery] = {}
        self._tenant = tenant

    async def received(self, message: Message, *, wait: bool) -> None:
        if self._reaches_app(message) and MESSAGES in self._tenant.configuration.events:
            envelope = self.pusher.envelope("im.message.receive_v1", shapes.event(message, self._tenant))
            delivery = self.deliveries[message] = Delivery(envelope, message)
            await self.pusher.push(delivery, wait=wait)

    async def resend(self, message: Message, *, new_event_id: bool, wait: bool) -> Delivery:
        if message not in self.deliveries:
            raise ValueError(f"{message!r} never yielded an event")
        envelope = copy.deepcopy(self.deliveries[message].envelope)
        if new_event_id:
            envelope["header"]["event_id"] = self._tenant.new_id("ev_")
        return await self.pusher.push(Delivery(envelope, message), wait=wait)

    async def recalled(self, message: Message, *, by: Member, wait: bool) -> None:
        event = {
            "message_id": message.id,
            "chat_id": message.chat.id,
            "recall_time": milliseconds(self._tenant.clock.now()),
            "recall_type": "message_owner" if by is message.sender else "group_owner",
        }
        if self._tenant.bot in message.chat.members:
            await self._push("im.message.recalled_v1", scopes.READ, event, wait=wait)

    async def bot_membership(self, chat: Chat, *, by: Member, added: bool) -> None:
        event_type = f"im.chat.member.bot.{'added' if added else 'deleted'}_v1"
        await self._push(event_type, scopes.BOT_MEMBERSHIP, self._about(chat, by))

    async def user_membership(self, chat: Chat, person: Member, *, by: Member, change: str) -> None:
        if self._tenant.bot in chat.members:
            user = {
                "name": person.name,
                "tenant_key": self._tenant.key,
                "user_id": self._tenant.ids_of(person),
            }
            event_type = f"im.chat.member.user.{change}_v1"
            await self._push(event_type, scopes.MEMBERS, self._about(chat, by) | {"users": [user]})

    async def disbanded(self, chat: Chat, *, by: Member) -> None:
        await self._push("im.chat.disbanded_v1", scopes.CHAT, self._about(chat, by))

    async def mode_changed(self, chat: Chat, *, by: Member) -> None:
        before, after = ("chat", "thread") if chat.topics else ("thread", "chat")
        event = {
            "chat_id": chat.id,
            "operator_id": self._tenant.ids_of(by),
            "before_change": {"group_message_type": before},
            "after_change": {"group_message_type": after},
        }
        await self._push("im.chat.updated_v1", scopes.CHAT, event)

    def _about(self, chat: Chat, operator: Member) -> Json:
        return {
            "chat_id": chat.id,
            "operator_id": self._tenant.ids_of(operator),
            "external": False,
            "operator_tenant_key": self._tenant.key,
            "name": chat.name,
            "i18n_names": {},
        }

    def _reaches_app(self, message: Message) -> bool:
        tenant, sender = self._tenant, message.sender
        if tenant.bot not in message.chat.members or (
            sender.webhook and not tenant.quirks.webhook_bot_events
        ):
            return False
        mentions_us = tenant.bot in message.keyed or tenant.bot.open_id in message.notified
        needed = scopes.delivering(
            private=message.chat.private, from_bot=sender.is_bot, mentions_us=mentions_us
        )
        return not needed.isdisjoint(tenant.scopes)

    async def _push(self, event_type: str, scope: str, event: Json, *, wait: bool = True) -> None:
        if scope in self._tenant.scopes and event_type in self._tenant.configuration.events:
            await self.pusher.push(Delivery(self.pusher.envelope(event_type, event)), wait=wait)
