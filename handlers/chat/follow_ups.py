"""The reaction that tells what became of a message that was sent during a turn: it waits, or it steers that turn."""

from handlers.base.services import Services
from sessions.hosted.steering import follow_up_topic
from sessions.mailbox.items import MessageItem
from sessions.updates import TurnSteered, Update
from storage.db.transaction import Transaction
from storage.models import Event, Session
from storage.repositories.outbox import DELIVERY_PREFIX

QUEUED_REACTION = "OneSecond"
STEERED_REACTION = "OnIt"


async def note_follow_up(
    tx: Transaction, services: Services, session: Session, event: Event, item: MessageItem
) -> None:
    """Marks the message as queued, and offers it to the turn. Only the node that runs it knows if it can be steered."""
    await services.messenger.react(
        tx, item.address, item.message_id, QUEUED_REACTION, uid=_queued_reaction(event.id)
    )
    tx.signal(follow_up_topic(session.id))


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if not isinstance(update, TurnSteered):
        return
    for mail in update.mails:
        item, queued = MessageItem.model_validate(mail.letter), _queued_reaction(mail.event_id)
        await services.outbox.cancel(tx, queued)
        await services.messenger.react(tx, item.address, item.message_id, STEERED_REACTION, replaces=queued)


def _queued_reaction(event_id: int) -> str:
    return f"{DELIVERY_PREFIX}queued_{event_id}"
