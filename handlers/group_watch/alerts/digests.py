"""Digests: one card in a group lists the alerts from a pause or found late, and people pick which to investigate."""

from datetime import datetime, timedelta

from cards.group_watch import PAGE_SIZE, DigestLine, DigestView, Investigate, ShowDigestPage, digest_card
from cards.kit.components import Card, toast
from core.address import Address
from core.config.settings import Settings
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.group_changes import DIGESTS, current_pause
from handlers.access.group_settings import find_group, watch_settings
from handlers.base.clicks import owners_own, unknown_card
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from handlers.group_watch.alerts import queue, repeat_cards
from handlers.group_watch.responders import refusal_for, why_not_start
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Alert, AlertState, Digest, Event, Outcome, TurnState
from storage.reasons import Reason
from storage.repositories import alert_rows
from storage.repositories.inbox import Decision
from storage.repositories.outbox import new_delivery_id

REDRAW_DELAY = timedelta(seconds=5)
"""The wait before a digest is redrawn, so that reading a backlog page by page does not redraw it for each alert."""
DIGEST_WINDOW = timedelta(hours=1)

ENDINGS = {
    TurnState.FAILED: "failed",
    TurnState.TIMED_OUT: "failed",
    TurnState.INTERRUPTED: "failed",
    TurnState.CANCELLED: "stopped",
}

WILL_INVESTIGATE = LocalizedText(
    en="The agent will look into it, in its own topic.", zh="Agent 会在原话题里处理。"
)
NOT_HELD = LocalizedText(en="That one is no longer waiting.", zh="这条已经不在等待中。")


async def update_digests(services: Services) -> None:
    due: datetime | None = None

    async def step() -> datetime | None:
        nonlocal due
        unshown = await sql.rows("SELECT DISTINCT chat_id FROM alert WHERE digest_is_behind = TRUE")
        if not unshown or (await current_pause()).is_on:
            due = None
        elif due is None:
            due = services.clock.now() + REDRAW_DELAY
        elif due <= services.clock.now():
            for (chat_id,) in unshown:
                await services.database.write(bind(_update_digest, services, chat_id))
            due = None
        return due

    await services.database.run_worker(DIGESTS, step)


async def on_investigate(
    tx: Transaction, services: Services, event: Event, click: Click, action: Investigate
) -> ClickResult:
    alert = await Alert.get_or_none(id=action.alert)
    if not (alert and alert.digest_id):
        return unknown_card()
    if refusal := await refusal_for(services.settings, services.identity, alert.chat_id, click):
        return refusal
    digest, group = await Digest.get(id=alert.digest_id), await find_group(alert.chat_id)
    if not (alert.state == AlertState.HELD and group and group.watched_since):
        decision, thanks = Decision(Outcome.IGNORED, Reason.ALREADY_ANSWERED), toast("info", NOT_HELD)
    elif words := await why_not_start(services.settings, services.identity, group, click.open_id):
        return owners_own(words)
    else:
        alert.state = AlertState.QUEUED
        await alert_rows.save(tx, alert, "state")
        await queue.admit(tx, services, group, alert)
        decision, thanks = (
            Decision(Outcome.HANDLED, Reason.ALERT_PICKED, alert.message_id),
            toast("success", WILL_INVESTIGATE),
        )
    return ClickResult(decision, thanks, await _card(tx, services.settings, digest), digest.card)


async def on_turn_page(
    tx: Transaction, services: Services, event: Event, click: Click, action: ShowDigestPage
) -> ClickResult:
    if not (digest := await Digest.get_or_none(id=action.digest)):
        return unknown_card()
    if refusal := await refusal_for(services.settings, services.identity, digest.chat_id, click):
        return refusal
    digest.page = max(action.page, 0)
    await tx.save(digest, update_fields=["page"])
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.PAGE_TURNED),
        card=await _card(tx, services.settings, digest),
        card_id=digest.card,
    )


async def _update_digest(tx: Transaction, services: Services, chat_id: str) -> None:
    now, address = services.clock.now(), Address(chat=chat_id)
    behind = await sql.rows(
        "SELECT DISTINCT digest_id, state FROM alert WHERE digest_is_behind = TRUE AND chat_id = ?", chat_id
    )
    changed = {digest_id for digest_id, _ in behind if digest_id}
    if any(digest_id is None and state == AlertState.HELD for digest_id, state in behind):
        since = max(now - DIGEST_WINDOW, (await current_pause()).until or now - DIGEST_WINDOW)
        digest = await Digest.filter(chat_id=chat_id, grown_at__gte=since).order_by("-id").first()
        is_new = digest is None
        digest = digest or Digest(chat_id=chat_id, card=new_delivery_id())
        digest.grown_at = now
        await tx.save(digest)
        await alert_rows.add_held_to_digest(tx, chat_id, digest.id)
        if is_new:
            await services.messenger.send_card(
                tx, address, await _card(tx, services.settings, digest), uid=digest.card
            )
        else:
            changed.add(digest.id)
    for digest_id in changed:
        digest = await Digest.get(id=digest_id)
        await services.messenger.update(
            tx, address, digest.card, (await _card(tx, services.settings, digest)).to_json()
        )
    await alert_rows.mark_digests_current(tx, chat_id)


async def _card(tx: Transaction, settings: Settings, digest: Digest) -> Card:
    alerts = Alert.filter(digest_id=digest.id)
    total = await alerts.count()
    page = min(digest.page, max(total - 1, 0) // PAGE_SIZE)
    shown = await alerts.order_by("-id").offset(page * PAGE_SIZE).limit(PAGE_SIZE)
    endings = await _endings_of(tx, [alert.event_id for alert in shown if alert.state == AlertState.STARTED])
    review = watch_settings(settings, await find_group(digest.chat_id)).review
    withheld = {
        alert.id
        for alert in shown
        if (review or alert.under_review) and not await repeat_cards.is_public(alert, review=review)
    }
    lines = [
        DigestLine(
            alert=alert.id,
            title=alert.title,
            at=settings.local(alert.written_at),
            count=1 if alert.id in withheld else alert.count,
            recovered=alert.recovered_at is not None and alert.id not in withheld,
            state=alert.dropped_by or endings.get(alert.event_id) or alert.state,
        )
        for alert in shown
    ]
    ((held,),) = await sql.rows(
        "SELECT COUNT(*) FROM alert WHERE digest_id = ? AND +state = 'held'", digest.id
    )
    return digest_card(DigestView(id=digest.id, lines=lines, total=total, held=held, page=page))


async def _endings_of(tx: Transaction, event_ids: list[int]) -> dict[int, str | None]:
    """Maps event ids to "failed" or "stopped" if their last turn ended so. It reads within the card's write."""
    if not event_ids:
        return {}
    turns = await sql.rows(
        "SELECT mail.event_id, turn.state FROM mail CROSS JOIN turn ON turn.batch_id = mail.batch_id"
        f" WHERE mail.event_id IN ({sql.slots(event_ids)}) ORDER BY +turn.id",
        *event_ids,
    )
    return {event_id: ENDINGS.get(state) for event_id, state in turns}
