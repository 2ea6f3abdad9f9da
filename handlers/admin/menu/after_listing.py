"""Pages of `/menu` that offer the bot's groups or their members.

A click cannot wait for Feishu, so it stores an event. That event's handler fetches the lists, and then draws the page.
"""

from collections.abc import Awaitable, Callable

from cards.kit.components import Card
from core.address import Address
from feishu.events import Click
from handlers.base.feature import Effects
from handlers.base.listings import list_groups, store_listings
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision, NewEvent


async def ask_for_listing(
    tx: Transaction, services: Services, event: Event, click: Click, event_type: str, **details: str
) -> None:
    asked = {"card": click.message_id, "by": click.open_id, **details}
    await services.inbox.add(tx, [NewEvent(f"people:{event.id}", event_type, "menu", click.chat_id, asked)])


async def list_and_draw(
    services: Services, event: Event, draw: Callable[[Transaction], Awaitable[Card]]
) -> Effects:
    """Handles the event of `ask_for_listing`."""
    listings = await list_groups(services.clock, services.feishu, with_members=True)

    async def effects(tx: Transaction) -> Decision:
        await store_listings(tx, listings)
        card, card_id = await draw(tx), event.payload["card"]
        sent = await services.outbox.find(card_id)
        address, target = (sent.address, sent.uid) if sent else (Address(chat=event.chat_id), card_id)
        await services.messenger.update(tx, address, target, card.to_json(), event_id=event.id)
        return Decision(Outcome.HANDLED, Reason.MENU_SHOWN)

    return effects
