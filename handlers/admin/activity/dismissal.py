"""The `dismiss` operation: marks undelivered messages, or events that were set aside, as needing no attention."""

from core.caller import Caller
from core.language import LocalizedText
from core.operation import Result
from handlers.admin.activity.selection import Selection, find_selected, given_up_in_conversations
from handlers.base.notices import mark_notices_read
from handlers.base.services import Services
from storage.db.transaction import Transaction, bind
from storage.models import Delivery, DeliveryState, Event, Outcome
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import Outbox

DISMISSED = LocalizedText(
    en="Dismissed: {count}. Nothing was deleted, and a retry is still possible.",
    zh="已将 {count} 项标为不再处理。内容仍然保留，之后还可以重试。",
)
NOT_UNDELIVERED = LocalizedText(
    en="That message is not undelivered, so there is nothing to dismiss.",
    zh="这条消息不在未送达之列，无需处理。",
)
BEING_SENT = LocalizedText(
    en="That message is being sent right now: try again in a moment.", zh="这条消息正在发送，请稍后再试。"
)
NOT_SET_ASIDE = LocalizedText(
    en="That event is not set aside, so there is nothing to dismiss. To dismiss its answer, name the delivery.",
    zh="这个事件没有被搁置，无需处理。如果不想再发送它的回复，请指定那条消息的 dl_ 标识。",
)


class Dismissed(Result):
    id: str
    count: int
    """Messages and events that are now dismissed."""
    note: str


async def dismiss(services: Services, caller: Caller, arguments: Selection) -> Dismissed:
    """Give up undelivered messages, or events that were set aside, so that they ask for no more attention.

    Their words stay stored, and `retry` still takes them.
    """
    count = 0
    if arguments.whole_conversation:
        async for ids in given_up_in_conversations(services.inbox, services.outbox, arguments):
            count += await services.database.write(bind(_dismiss_rows, services.outbox, ids))
    else:
        count = await services.database.write(
            bind(_dismiss_named, services.inbox, services.outbox, arguments)
        )
    note = DISMISSED.format(count=count).in_language(arguments.lang or services.settings.lang)
    return Dismissed(id=arguments.names[0], count=count, note=note)


async def _dismiss_named(tx: Transaction, inbox: Inbox, outbox: Outbox, selection: Selection) -> int:
    """Dismisses the named events and messages, and returns how many. Dismissing one twice is harmless."""
    chosen = await find_selected(inbox, outbox, selection)
    for name, found in chosen.items():
        if isinstance(found, Event):
            if found.outcome not in (Outcome.FAILED, Outcome.DISMISSED):
                raise selection.refusal(name, NOT_SET_ASIDE)
            await inbox.dismiss(tx, found)
            await mark_notices_read(tx, [found.key])
        elif any(part.state == DeliveryState.SENDING for part in found):
            raise selection.refusal(name, BEING_SENT)
        elif any(_can_be_dismissed(part) or part.dismissed_at for part in found):
            await _dismiss_text(tx, outbox, found)
        else:
            raise selection.refusal(name, NOT_UNDELIVERED)
    return len(chosen)


async def _dismiss_rows(tx: Transaction, outbox: Outbox, ids: list[int]) -> int:
    count = 0
    for number in ids:
        delivery = await Delivery.get_or_none(id=number)  # It may have been dismissed with an earlier part.
        if delivery and delivery.is_given_up:
            await _dismiss_text(tx, outbox, await outbox.parts_of(delivery))
            count += 1
    return count


async def _dismiss_text(tx: Transaction, outbox: Outbox, whole: list[Delivery]) -> None:
    """Dismisses a message's undelivered parts, and the updates to its card unless that card arrived."""
    updates = await Delivery.filter(updates=whole[0].uid) if _can_be_dismissed(whole[0]) else []
    along = [*whole, *(update for update in updates if update.content["kind"] == "update")]
    for delivery in filter(_can_be_dismissed, along):
        await outbox.dismiss(tx, delivery)
    await mark_notices_read(tx, (delivery.uid for delivery in along))


def _can_be_dismissed(delivery: Delivery) -> bool:
    return delivery.is_given_up or delivery.state == DeliveryState.QUEUED
