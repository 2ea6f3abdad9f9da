"""Limits how many of a group's alerts are investigated at once. The rest wait in order, each with a card saying so."""

from typing import Literal

from cards.group_watch import QueuedAlertView, queued_alert_card
from core.address import Address
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, ResolvedExpert
from core.language import LocalizedText
from handlers.access.group_changes import DIGESTS, current_pause
from handlers.access.group_settings import resolve_watch_expert, watch_settings
from handlers.base.messenger import Messenger
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from sessions.directory import SessionSpec
from sessions.hosted.hub import HostedSessions
from sessions.mailbox.items import MessageItem
from sessions.mailbox.store import MAIL
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Alert, AlertState, Event, Group, Outcome, Session
from storage.reasons import Reason
from storage.repositories import alert_rows
from storage.repositories.inbox import Decision
from storage.repositories.outbox import Outbox

# Signalled when an alert has to wait. `start_queued_alerts` then checks the queue at each `MAIL` signal.
ALERT_WAITS = "an alert waits"
MAX_ALERTS_PER_COMMIT = 10
BUSY_TOPICS_SQL = (
    "SELECT session.chat_id, COUNT(DISTINCT session_id) FROM mail CROSS JOIN session ON session.id = mail.session_id"
    " WHERE mail.state IN ('waiting', 'reserved', 'leased') AND session.on_watch"
)
"""Counts a group's busy topics. A topic takes a slot while it has an unsettled mailbox item."""
CANNOT_START = LocalizedText(en="Alerts are waiting: the watch cannot start", zh="值守无法开始，告警正在等待")
IN_GROUP = LocalizedText(en="In the group “{group}”: {what}", zh="群「{group}」：{what}")
NO_AGENT = LocalizedText(en="Alerts are waiting: no agent is attached", zh="没有 Agent 在线，告警正在等待")


async def admit(tx: Transaction, services: Services, group: Group, alert: Alert) -> Decision:
    """Start a queued alert if a slot is free and none is before it. Otherwise say that it waits, unless in review."""
    ((ahead,),) = await sql.rows(
        "SELECT COUNT(*) FROM alert WHERE state = 'queued' AND chat_id = ? AND id < ?", group.id, alert.id
    )
    view = QueuedAlertView(state="waiting", ahead=ahead)
    try:
        worker = resolve_watch_expert(services.settings, group)
    except Refusal as refusal:
        await _notify_cannot_start(tx, services, group, refusal.phrase)
        view = QueuedAlertView(state="blocked")
    else:
        if not ahead and (places := await _free_slots(tx, services.settings, group)):
            await _start(tx, services, group, alert, worker, places=places)
            return Decision(Outcome.ACCEPTED, Reason.QUEUED)
    if not watch_settings(services.settings, group).review:
        shown = await services.messenger.send_card(
            tx, address_of(alert), queued_alert_card(view), event_id=alert.event_id
        )
        alert.waiting_card = shown.uid
        await alert_rows.save(tx, alert, "waiting_card")
    tx.signal(ALERT_WAITS)
    return Decision(Outcome.ACCEPTED, Reason.ALERT_WAITS)


async def drop(
    tx: Transaction,
    outbox: Outbox,
    messenger: Messenger,
    alert: Alert,
    *,
    by: Literal["recall", "watch_ended", "blocked"],
) -> None:
    alert.state, alert.dropped_by = AlertState.DROPPED, by
    await alert_rows.save(tx, alert, "state", "dropped_by")
    await mark_digest_stale(tx, alert)
    if by != "recall":
        await _end_wait(
            tx, outbox, messenger, alert, QueuedAlertView(state="refused" if by == "blocked" else "dropped")
        )
    elif alert.waiting_card:
        # Its topic has gone with it, so there is no card to bring up to date there.
        await outbox.cancel(tx, alert.waiting_card)


async def mark_digest_stale(tx: Transaction, alert: Alert) -> None:
    if alert.digest_id:
        await alert_rows.mark_digest_stale(tx, alert.id)
        tx.signal(DIGESTS)


async def start_queued_alerts(services: Services) -> None:
    """The worker that starts queued alerts when slots become free.

    While alerts wait, every `MAIL` signal makes it check, so it writes only for groups where it can act.
    """
    complained_of: set[tuple[str, int]] = set()

    none_waits = False

    async def step() -> None:
        nonlocal none_waits
        if none_waits and not one_began_to_wait.is_set():
            return
        none_waits = False
        one_began_to_wait.clear()
        groups = await sql.models(
            Group,
            "SELECT * FROM chat_group WHERE id IN (SELECT DISTINCT chat_id FROM alert WHERE state = 'queued')",
        )
        if none_waits := not groups:
            return
        is_paused = (await current_pause()).is_on
        at_work = dict(map(tuple, await sql.rows(f"{BUSY_TOPICS_SQL} GROUP BY session.chat_id")))
        for group in groups:
            rules = watch_settings(services.settings, group)
            if not group.watched_since:
                await services.database.write(bind(_start_next, services, group.id))
            elif is_paused or not rules.enabled:
                continue
            elif cause := _why_cannot_start(services.settings, group):
                if (group.id, group.version) not in complained_of:
                    await services.database.write(bind(_notify_cannot_start, services, group, cause))
                    complained_of.add((group.id, group.version))
            elif at_work.get(group.id, 0) < rules.session_limit:
                await services.database.write(bind(_start_next, services, group.id))

    with services.database.notifier.listen(ALERT_WAITS) as one_began_to_wait:
        await services.database.run_worker(MAIL, step)


def address_of(alert: Alert) -> Address:
    opens_topic = Address.model_validate(alert.letter["address"]).opens_topic
    return Address(
        chat=alert.chat_id, topic=alert.message_id, reply_to=alert.message_id, opens_topic=opens_topic
    )


def _why_cannot_start(settings: Settings, group: Group) -> LocalizedText | None:
    try:
        resolve_watch_expert(settings, group)
    except Refusal as refusal:
        return refusal.phrase
    return None


async def _notify_cannot_start(
    tx: Transaction, services: Services, group: Group, cause: LocalizedText
) -> None:
    await notify_owner(
        tx, services, f"watch of {group.id}", CANNOT_START, IN_GROUP.format(group=group.name, what=cause)
    )


async def _start_next(tx: Transaction, services: Services, chat_id: str) -> None:
    group = await Group.get(id=chat_id)
    queued = Alert.filter(state=AlertState.QUEUED, chat_id=chat_id).order_by("id")
    if not group.watched_since:
        for alert in await queued.limit(MAX_ALERTS_PER_COMMIT):
            await drop(tx, services.outbox, services.messenger, alert, by="watch_ended")
            tx.signal(MAIL)
        return
    is_running = watch_settings(services.settings, group).enabled and not (await current_pause()).is_on
    if (
        is_running
        and not _why_cannot_start(services.settings, group)
        and (places := await _free_slots(tx, services.settings, group))
    ):
        worker = resolve_watch_expert(services.settings, group)
        for taken, alert in enumerate(await queued.limit(min(places, MAX_ALERTS_PER_COMMIT))):
            await _start(tx, services, group, alert, worker, places=places - taken)
            await mark_digest_stale(tx, alert)
            tx.signal(MAIL)


async def _free_slots(tx: Transaction, settings: Settings, group: Group) -> int:
    found = await sql.rows(f"{BUSY_TOPICS_SQL} AND session.chat_id = ? GROUP BY session.chat_id", group.id)
    at_work = sum(count for _, count in found)
    return max(watch_settings(settings, group).session_limit - int(at_work), 0)


async def _start(
    tx: Transaction, services: Services, group: Group, alert: Alert, worker: ResolvedExpert, *, places: int
) -> None:
    rules, directory = watch_settings(services.settings, group), services.sessions.directory
    item = MessageItem.model_validate(alert.letter)
    # Someone may have asked about it while it waited. They are answered openly, so it needs no review.
    session = await directory.at(item.address)
    alert.state, alert.under_review = (
        AlertState.STARTED,
        rules.review and not (session and session.has_had_a_message),
    )
    await alert_rows.save(tx, alert, "state", "under_review")
    if not (session and session.has_had_a_message):
        await _sleep_idle_sessions(tx, services.hosting, group, may_stay=places - 1)
        starter = None if item.role == "app" else item.sender_id
        opening = SessionSpec(worker.expert, worker.profile, starter=starter, chosen=True, on_watch=True)
        session = await directory.begin(tx, item.address, opening, replacing=session)
    item = item.model_copy(update={"instructions": rules.instructions or None, "review": alert.under_review})
    await services.sessions.mailbox.post(tx, session, await Event.get(id=alert.event_id), item)
    await _end_wait(tx, services.outbox, services.messenger, alert, QueuedAlertView(state="started"))
    if session.runtime == WATCH and not await services.sessions.presence.is_attended(group.id):
        await notify_owner(
            tx,
            services,
            "alerts without an agent",
            NO_AGENT,
            IN_GROUP.format(group=group.name, what=alert.title),
        )


async def _sleep_idle_sessions(
    tx: Transaction, hosting: HostedSessions, group: Group, *, may_stay: int
) -> None:
    """Puts the group's oldest idle sessions to sleep, leaving `may_stay`, so that they never keep an alert waiting."""
    idle = await sql.models(
        Session,
        "SELECT * FROM session WHERE awake_on > '' AND on_watch AND chat_id = ? AND token_hash IS NOT NULL"
        " AND id NOT IN (SELECT session_id FROM mail WHERE state IN ('waiting', 'reserved', 'leased'))"
        " AND id NOT IN (SELECT session_id FROM turn WHERE state IN ('queued', 'running')) ORDER BY +id",
        group.id,
    )
    for session in idle[: max(len(idle) - may_stay, 0)]:
        await hosting.turns.put_to_sleep(tx, session)


async def _end_wait(
    tx: Transaction, outbox: Outbox, messenger: Messenger, alert: Alert, view: QueuedAlertView
) -> None:
    if not alert.waiting_card:
        return
    # In a storm the card may still be in the outbox, and then neither it nor its update need go out.
    if not await outbox.cancel(tx, alert.waiting_card):
        await messenger.update(tx, address_of(alert), alert.waiting_card, queued_alert_card(view).to_json())
