"""Shows an alert's repeats and recovery: a count in its own topic, and in each of theirs a card that leads there."""

from datetime import timedelta

from cards.group_watch import RepeatsView, lead_card, repeats_card
from core.address import Address
from core.config.settings import Settings
from feishu.links import topic_link
from handlers.access.topics import is_awaiting_review
from handlers.base.content import CardUpdate
from handlers.base.messenger import card_content
from handlers.base.services import Services
from handlers.group_watch.alerts.queue import address_of, mark_digest_stale
from storage.db.transaction import Transaction
from storage.fields import EPOCH
from storage.models import Alert, AlertState
from storage.repositories import alert_rows

COUNT_SHOWN_EVERY = timedelta(seconds=30)


async def is_public(alert: Alert, *, review: bool) -> bool:
    """Whether the group may see a card about this alert. `review` is the group's mode, for one that has not started."""
    if alert.state == AlertState.QUEUED:
        return not review
    return alert.state == AlertState.STARTED and not await is_awaiting_review(address_of(alert))


async def show_count(
    tx: Transaction, services: Services, alert: Alert, event_id: int, *, review: bool
) -> None:
    """Sends or updates the count's card, as `aside` so that a waiting update does not delay the answer."""
    await mark_digest_stale(tx, alert)
    if not await is_public(alert, review=review):
        return
    outbox, card = services.outbox, repeats_card(_view(services.settings, alert))
    if not alert.count_card:
        shown = await outbox.add(
            tx, address_of(alert), card_content(card).model_dump(), event_id=event_id, aside=True
        )
        alert.count_card = shown.uid
        await alert_rows.save(tx, alert, "count_card")
        return
    # Updates that are due at the same tick replace each other, so a storm costs one call a tick.
    now = services.clock.now()
    tick = now + COUNT_SHOWN_EVERY - (now - EPOCH) % COUNT_SHOWN_EVERY
    update = CardUpdate(card=card.to_json()).model_dump()
    await outbox.add(tx, address_of(alert), update, updates=alert.count_card, not_before=tick, aside=True)


async def lead_to(
    tx: Transaction,
    services: Services,
    first: Alert,
    address: Address,
    event_id: int,
    thread_id: str | None,
    *,
    review: bool,
) -> None:
    """Answers a repeat or a recovery at `address` with the alert that it belongs to."""
    if await is_public(first, review=review):
        link = topic_link(services.settings.domain, first.chat_id, thread_id) if thread_id else None
        await services.messenger.send_card(
            tx, address, lead_card(_view(services.settings, first), link), event_id=event_id
        )


def _view(settings: Settings, alert: Alert) -> RepeatsView:
    return RepeatsView(
        title=alert.title,
        count=alert.count,
        first_at=settings.local(alert.written_at),
        last_at=settings.local(alert.last_at),
        recovered_at=alert.recovered_at and settings.local(alert.recovered_at),
    )
