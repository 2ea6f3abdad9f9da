"""Who may run the bot from chat, and the cards that ask all of them for one decision.

An admin is never the owner: whatever touches the owner's authorisation, private sessions or confinement profile
compares with `identity.owner` instead.
"""

from datetime import timedelta

from cards.kit.components import Card
from handlers.base.directory import private_chat_with
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Access, CardCopy, Delivery, Person

EDITABLE_FOR = timedelta(days=14)


def is_owner_or_admin(services: Services, open_id: str | None) -> bool:
    return bool(open_id) and (open_id == services.identity.owner or open_id in services.settings.admins)


async def active_admins(services: Services) -> list[str]:
    """The admins other than the owner, without those who are blocked."""
    named = [who for who in dict.fromkeys(services.settings.admins) if who != services.identity.owner]
    if not named:
        return []
    blocked = {person.open_id for person in await Person.filter(open_id__in=named, access=Access.REVOKED)}
    return [who for who in named if who not in blocked]


async def copy_to_admins(
    tx: Transaction, services: Services, original: Delivery, card: Card, *, without: str | None = None
) -> None:
    """Sends each admin, apart from `without`, a copy of a card that the owner was sent."""
    for person in await active_admins(services):
        if person != without:
            address = await private_chat_with(person)
            sent = await services.messenger.send_card(tx, address, card, event_id=original.event_id)
            await tx.create(
                CardCopy, original=original.uid, copy=sent.uid, person=person, created_at=services.clock.now()
            )


async def redraw_other_copies(tx: Transaction, services: Services, card_id: str, card: Card) -> None:
    """Shows `card` on every copy but the one given, by its delivery or message id. The owner's counts as a copy."""
    if not (given := await services.outbox.find(card_id)):
        return
    original = await original_of(given.uid)
    copies = await CardCopy.filter(original=original).order_by("id")
    for uid in (original, *(one.copy for one in copies)):
        sent = await services.outbox.find(uid) if uid != given.uid else None
        if (
            sent
            and (sent.message_id or sent.is_pending)
            and services.clock.now() - sent.created_at < EDITABLE_FOR
        ):
            await services.messenger.update(tx, sent.address, sent.uid, card.to_json())


async def original_of(uid: str) -> str:
    """The delivery of the owner's card, given that of any copy."""
    copy = await CardCopy.get_or_none(copy=uid)
    return copy.original if copy else uid
