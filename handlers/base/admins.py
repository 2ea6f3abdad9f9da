"""Who may run the bot from chat, and the cards that ask all of them for one decision.

An admin is never the owner: whatever touches the owner's authorisation, private sessions or confinement profile
compares with `identity.owner` instead.
"""

from datetime import timedelta

from cards.kit.components import Card
from core.clock import Clock
from core.config.overrides import OVERRIDES, Overrides
from core.config.settings import Settings
from handlers.base.directory import private_chat_with
from handlers.base.identity import Identity
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Access, CardCopy, Delivery, Person
from storage.repositories import facts

EDITABLE_FOR = timedelta(days=14)


def is_owner_or_admin(services: Services, open_id: str | None) -> bool:
    return bool(open_id) and (open_id == services.identity.owner or open_id in services.settings.admins)


async def confirm_admin(services: Services, open_id: str) -> None:
    """Drops an admin whom another node has just removed, whether or not its signal has arrived."""
    if not (open_id in services.settings.admins and services.database.roster.is_shared):
        return
    stored = await facts.get(OVERRIDES, Overrides) or Overrides()
    named = stored.still_valid(services.base_settings).values.get("admins", services.base_settings.admins)
    if isinstance(named, tuple) and open_id not in named:
        others = tuple(who for who in services.settings.admins if who != open_id)
        services.settings = services.settings.model_copy(update={"admins": others})


async def active_admins(settings: Settings, identity: Identity) -> list[str]:
    """The admins other than the owner, without those who are blocked."""
    named = [who for who in dict.fromkeys(settings.admins) if who != identity.owner]
    if not named:
        return []
    blocked = {person.open_id for person in await Person.filter(open_id__in=named, access=Access.REVOKED)}
    return [who for who in named if who not in blocked]


async def copy_to_admins(tx: Transaction, services: Services, original: Delivery, card: Card) -> None:
    """Sends each admin a copy of a card that the owner was sent."""
    for person in await active_admins(services.settings, services.identity):
        address = await private_chat_with(person)
        sent = await services.messenger.send_card(tx, address, card, event_id=original.event_id)
        await add_copy(tx, services.clock, original.uid, sent.uid, person)


async def add_copy(tx: Transaction, clock: Clock, original: str, copy: str, person: str) -> None:
    await tx.create(CardCopy, original=original, copy=copy, person=person, created_at=clock.now())


async def copy_for(original: str, person: str) -> str:
    """The delivery of this person's copy of a card, or else that of the card itself."""
    copy = await CardCopy.get_or_none(original=original, person=person)
    return copy.copy if copy else original


async def redraw_copies(
    tx: Transaction, services: Services, original: str, card: Card, *, without: str | None = None
) -> None:
    """Shows `card` in place of the owner's card and each copy, apart from the delivery `without`."""
    copies = await CardCopy.filter(original=original).order_by("id")
    for uid in (original, *(one.copy for one in copies)):
        sent = await services.outbox.find(uid) if uid != without else None
        if (
            sent
            and (sent.message_id or sent.is_pending)
            and services.clock.now() - sent.created_at < EDITABLE_FOR
        ):
            await services.messenger.update(tx, sent.address, uid, card.to_json(), event_id=sent.event_id)


async def original_of(uid: str) -> str:
    """The delivery of the owner's card, given that of any copy."""
    copy = await CardCopy.get_or_none(copy=uid)
    return copy.original if copy else uid
