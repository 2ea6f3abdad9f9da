"""Keeps the messages of those who have no access, and passes them to the router again once they are let in."""

from datetime import timedelta

from core.address import Address
from core.clock import Clock
from handlers.access.checks import access_loss_of
from handlers.base.access_loss import BLOCKED, AccessLoss
from handlers.base.services import Services
from sessions.updates import AccessChanged, Update
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Event, KeptMessage
from storage.reasons import Reason

KEPT_IN_PRIVATE = timedelta(days=14)
"""As long as the owner's card takes a click."""
KEPT_IN_GROUP = timedelta(days=1)
RUN_UNASKED_WITHIN = timedelta(days=1)
"""In private, where the person has been told that it waits. An older one is held until they choose Run."""
MAX_KEPT = 10
"""For each person in a chat. Their first messages are the ones that are kept."""
KEPT_REFUSALS = (Reason.STRANGER, Reason.ACCESS_ENDED, Reason.GROUP_IS_OWNER_ONLY)


async def keep_message(tx: Transaction, clock: Clock, event: Event, sender: str, address: Address) -> None:
    theirs = KeptMessage.filter(chat_id=event.chat_id, sender_id=sender, expires_at__gt=clock.now())
    if await theirs.count() < MAX_KEPT:
        expires_at = event.received_at + (KEPT_IN_PRIVATE if address.private else KEPT_IN_GROUP)
        await tx.change(
            "INSERT INTO kept_message (id, chat_id, sender_id, expires_at) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO NOTHING",
            *(event.id, event.chat_id, sender, expires_at),
        )


async def has_kept_messages(clock: Clock, chat_id: str) -> bool:
    return await KeptMessage.exists(chat_id=chat_id, expires_at__gt=clock.now())


async def forget_message(tx: Transaction, event: Event) -> bool:
    """Tells whether it was kept."""
    return await tx.delete(KeptMessage.filter(id=event.id)) > 0


async def forget_messages_in(tx: Transaction, chat_id: str) -> None:
    await tx.delete(KeptMessage.filter(chat_id=chat_id))


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    """Requeues the messages of those who have access now, and forgets those of people who are blocked.

    It looks only at who has access, so every way of being let in has the same effect.
    """
    if not (isinstance(update, AccessChanged) and services.identity.owner):
        return
    waiting = await sql.models(
        Event,
        "SELECT event.* FROM kept_message CROSS JOIN event ON event.id = kept_message.id"
        f" WHERE expires_at > ? AND +event.reason IN ({sql.slots(KEPT_REFUSALS)}) ORDER BY kept_message.id",
        *(services.clock.now(), *KEPT_REFUSALS),
    )
    losses: dict[tuple[str, str], AccessLoss | None] = {}
    for event in waiting:
        if not (event.sender_id and event.address):
            continue
        key = event.sender_id, event.address.conversation
        if key not in losses:
            losses[key] = await access_loss_of(
                update.settings, services.identity, event.sender_id, event.address, None
            )
        if losses[key] is BLOCKED:
            await forget_message(tx, event)
        elif not losses[key]:
            await services.inbox.requeue(tx, event, order_key=event.address.conversation)
