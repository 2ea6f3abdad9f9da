"""A tool waits a few seconds for what it stored to go out, so that it can report a message id or a refusal."""

from datetime import datetime

from core.caller import Caller
from core.clock import Clock
from core.errors import Refusal
from handlers.base.sends import Posted
from storage.models import Delivery, DeliveryState
from storage.repositories.outbox import Outbox

SEND_WAIT_SECONDS = 5
OTHERS_GO_OUT = " The other parts go out, so do not send them again."


class NotDelivered(Refusal):
    pass


def send_deadline(clock: Clock, caller: Caller) -> datetime:
    return caller.deadline(clock.after(SEND_WAIT_SECONDS))


async def wait_for_delivery(outbox: Outbox, uid: str, *, until: datetime) -> Delivery:
    """The delivery once it is sent, or as it stands when the time is up."""
    delivery = await outbox.result_of(uid, until=until)
    if delivery.may_have_arrived:
        raise NotDelivered(
            f"It may or may not have been sent: read the chat before trying again. {delivery.error}"
        )
    if delivery.state in (DeliveryState.FAILED, DeliveryState.DISMISSED):
        raise NotDelivered(f"Not sent. {delivery.error or 'The owner dismissed it.'}")
    return delivery


def posted_result(delivery: Delivery, *, complete: bool = True) -> Posted:
    chat_id = delivery.chat_id or delivery.address.chat
    message_id = delivery.message_id or delivery.uid
    is_posted_outside = delivery.address.traits.is_external and delivery.state == DeliveryState.SENT
    if complete and (delivery.message_id or is_posted_outside):
        return Posted(message_id=message_id, chat_id=chat_id, sent=True)
    return Posted(message_id=message_id, chat_id=chat_id, sent=False, queued=True, delivery_id=delivery.uid)


async def wait_for_parts(outbox: Outbox, uids: list[str], until: datetime) -> list[Delivery]:
    deliveries, failures = [], []
    for number, uid in enumerate(uids, start=1):
        try:
            deliveries.append(await wait_for_delivery(outbox, uid, until=until))
        except NotDelivered as failure:
            if len(uids) == 1:
                raise
            failures.append(f"Part {number} of {len(uids)}: {failure}")
    if failures:
        raise NotDelivered(" ".join(failures) + (OTHERS_GO_OUT if deliveries else ""))
    return deliveries
