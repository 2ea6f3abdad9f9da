"""Greets a group the first time that it adds the bot. Nobody's access changes."""

from cards.chat.group_greeting import group_greeting_card
from core.address import Address
from handlers.base.feature import Effects
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories import facts
from storage.repositories.inbox import Decision


async def on_bot_added(services: Services, event: Event) -> Effects:
    key = f"greeted {event.chat_id}"

    async def greet(tx: Transaction) -> Decision:
        if not event.chat_id.startswith("oc_") or await facts.get(key, str):
            return Decision(Outcome.HANDLED, Reason.GROUP_NOTED)
        await facts.set(tx, key, services.clock.now().isoformat())
        address = Address(chat=event.chat_id, private=False)
        await services.messenger.send_card(tx, address, group_greeting_card(), event_id=event.id)
        return Decision(Outcome.HANDLED, Reason.GROUP_GREETED)

    return greet
