"""Merges an app's repeats of an alert into its first topic, and links its recovery. Any doubt ends the merging."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from pydantic import BaseModel

from core.clock import Clock
from core.config.settings import Settings
from feishu.client import FeishuClient
from feishu.errors import FeishuError
from handlers.access.group_changes import current_pause
from handlers.access.group_settings import watch_settings
from handlers.base.deferral import fetch_with_timeout
from handlers.base.services import Services
from handlers.group_watch.alerts import repeat_cards
from handlers.group_watch.alerts.text.comparison import is_about_another, is_recovery_of, is_repeat
from handlers.group_watch.alerts.text.fingerprints import ParsedAlert
from handlers.group_watch.downtime.gaps import load_coverage
from sessions.mailbox.items import MessageItem
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import Alert, AlertState, Event, Group, Outcome, TurnState
from storage.reasons import Reason, Settlement
from storage.repositories import alert_rows
from storage.repositories.inbox import Decision

log = logging.getLogger(__name__)

RECOVERS_WITHIN = timedelta(days=7)
UNFINISHED = (TurnState.FAILED, TurnState.TIMED_OUT, TurnState.INTERRUPTED)
MAX_ALERTS_COMPARED = 200
"""Each message is compared with this many of the group's latest alerts. Older ones take no more repeats."""
LOOKUP_SECONDS = 2


@dataclass(frozen=True)
class Sighting:
    """A message in a group whose repeats are merged."""

    parsed: ParsedAlert
    app_id: str | None
    """None for a person, and empty for an app that cannot be told from others."""
    written_at: datetime
    topic: str | None = None
    """The root of the topic in which it is a reply."""


class Repeat(BaseModel, frozen=True):
    event_id: int
    item: MessageItem


class Reading(BaseModel):
    """What an alert's row keeps, for later messages to be compared with."""

    parsed: ParsedAlert
    app_id: str
    period: str
    """Names the unbroken time of watching in which it came."""
    thread_id: str | None = None
    last_repeat: Repeat | None = None


def repeat_key(chat_id: str, app_id: str, parsed: ParsedAlert) -> str | None:
    """Returns the key that one app's repeats of an alert share in one group.

    None without a fingerprint or an app id, since two webhook bots without ids could not be told apart.
    """
    return f"{chat_id}:{app_id}:{parsed.fingerprint}"[-255:] if parsed.fingerprint and app_id else None


async def thread_of_first(clock: Clock, feishu: FeishuClient, chat_id: str, sighting: Sighting) -> str | None:
    """Asks Feishu for the topic of the alert that this may repeat, if our answer opened it and so no event named it."""
    key = repeat_key(chat_id, sighting.app_id or "", sighting.parsed)
    first = await Alert.filter(incident=key, is_merging=True).order_by("-id").first() if key else None
    if not first or _reading(first).thread_id or not await repeat_cards.is_public(first, review=False):
        return None
    try:
        found = await fetch_with_timeout(
            clock, LOOKUP_SECONDS, feishu.get_message(first.message_id, retry=False)
        )
    except FeishuError as error:
        log.info("A repeat gets no link to the topic of %s: %s", first.message_id, error)
        return None
    return found[0].thread_id if found else None


async def merge_with_earlier(
    tx: Transaction,
    services: Services,
    event: Event,
    group: Group,
    item: MessageItem,
    sighting: Sighting,
    *,
    would_be_held: bool,
    thread_id: str | None,
) -> Decision | None:
    """Records the message as a repeat or a recovery of an earlier alert. Returns None if it is a new alert."""
    if not (key := repeat_key(group.id, sighting.app_id or "", sighting.parsed)):
        return None
    review = watch_settings(services.settings, group).review
    if sighting.parsed.is_recovery and (alerts := await _alerts_ended_by(group, key, sighting)):
        # A late copy of one outage's recovery must not end the next outage.
        began = sighting.parsed.began
        named = [one for one in alerts if began and one.reading and _reading(one).parsed.began == began]
        if all(alert.recovered_at for alert in named or alerts):
            return Decision(Outcome.HANDLED, Reason.ALERT_RECOVERED_AGAIN, (named or alerts)[0].message_id)
        firing = [alert for alert in alerts if not alert.recovered_at]
        for alert in firing:
            alert.recovered_at = item.written_at
            await alert_rows.save(tx, alert, "recovered_at")
            if alert is firing[0] or alert.count_card or alert.digest_id:
                await repeat_cards.show_count(tx, services, alert, event.id, review=review)
        thread_id = _reading(firing[0]).thread_id if firing[0].reading else None
        await repeat_cards.lead_to(tx, services, firing[0], item.address, event.id, thread_id, review=review)
        return Decision(Outcome.HANDLED, Reason.ALERT_RECOVERED, firing[0].message_id)

    first = await Alert.filter(incident=key, is_merging=True).order_by("-id").first()
    if not (
        first and await _takes_repeat(services, event, group, first, sighting, would_be_held=would_be_held)
    ):
        return None
    reading = _reading(first)
    reading.thread_id = reading.thread_id or thread_id
    if item.written_at >= first.last_at:
        first.last_at, reading.last_repeat = item.written_at, Repeat(event_id=event.id, item=item)
    first.count, first.reading = first.count + 1, reading.model_dump_json()
    await alert_rows.save(tx, first, "count", "last_at", "reading")
    await repeat_cards.show_count(tx, services, first, event.id, review=review)
    await repeat_cards.lead_to(tx, services, first, item.address, event.id, reading.thread_id, review=review)
    return Decision(Outcome.HANDLED, Reason.ALERT_REPEATS, first.message_id)


async def end_merging(tx: Transaction, settings: Settings, group: Group, sighting: Sighting) -> list[Repeat]:
    """Ends the merging into each alert that this message, which is no repeat, may be about.

    Returns the repeats that were written after it but merged before it was seen. They may be new outages.
    """
    window = timedelta(seconds=watch_settings(settings, group).dedup_window_seconds)
    ended, overtaken = [], []
    merging = await sql.models(
        Alert, "SELECT * FROM alert WHERE is_merging AND chat_id = ? ORDER BY id DESC", group.id
    )
    for rank, alert in enumerate(merging):
        if rank >= MAX_ALERTS_COMPARED or alert.last_at < sighting.written_at - window:
            ended.append(alert.id)
        elif _may_be_about(alert, reading := _reading(alert), sighting):
            ended.append(alert.id)
            if reading.last_repeat and alert.written_at <= sighting.written_at < alert.last_at:
                overtaken.append(reading.last_repeat)
    await alert_rows.end_merging(tx, ended)
    return overtaken


async def begin_merging(feishu: FeishuClient, group: Group, alert: Alert, sighting: Sighting) -> None:
    """Gives a new alert, which is not yet stored, what its repeats and its recovery will be matched by."""
    alert.severity = sighting.parsed.severity
    if not (sighting.app_id and (key := repeat_key(group.id, sighting.app_id, sighting.parsed))):
        return
    reading = Reading(
        parsed=sighting.parsed,
        app_id=sighting.app_id,
        period=await _period(feishu, group),
        thread_id=alert.letter["thread_id"],
    )
    alert.incident, alert.reading = key, reading.model_dump_json()
    # Found late, it may have been overtaken by its own recovery.
    later = await sql.models(
        Alert,
        "SELECT * FROM (SELECT * FROM alert WHERE chat_id = ? ORDER BY id DESC LIMIT ?) AS latest"
        " WHERE last_at > ? OR recovered_at > ?",
        *(group.id, MAX_ALERTS_COMPARED, alert.written_at, alert.written_at),
    )
    alert.is_merging = not any(
        not other.reading or _may_be_about(other, _reading(other), sighting) for other in later
    )


def _reading(alert: Alert) -> Reading:
    return Reading.model_validate_json(alert.reading or "")


def _may_be_about(alert: Alert, reading: Reading, sighting: Sighting) -> bool:
    same_sender = sighting.app_id in ("", reading.app_id)
    return sighting.topic == alert.message_id or not is_about_another(
        reading.parsed, sighting.parsed, same_sender=same_sender
    )


async def _period(feishu: FeishuClient, group: Group) -> str:
    """Changes with whatever may make us miss a message: a new watch, its settings, a pause or a gap in service."""
    coverage, pause = await load_coverage(feishu), await current_pause()
    moments = (group.watched_since, pause.since, coverage.back_at if coverage else None)
    return repr((group.version, *(moment and moment.timestamp() for moment in moments)))


async def _takes_repeat(
    services: Services, event: Event, group: Group, first: Alert, sighting: Sighting, *, would_be_held: bool
) -> bool:
    reading, elapsed = _reading(first), sighting.written_at - first.written_at
    window = timedelta(seconds=watch_settings(services.settings, group).dedup_window_seconds)
    if first.state == AlertState.DROPPED or (first.state == AlertState.HELD and not would_be_held):
        return False
    # One that was written before the first may be of an earlier outage.
    if first.recovered_at or not (
        timedelta() <= elapsed < window and is_repeat(reading.parsed, sighting.parsed, elapsed)
    ):
        return False
    unread = Event.filter(
        outcome__in=(Outcome.PENDING, Outcome.FAILED, Outcome.DISMISSED),
        chat_id=group.id,
        id__gt=first.event_id,
        id__lt=event.id,
    )
    return (
        reading.period == await _period(services.feishu, group)
        and not await unread.exists()
        and not await _investigation_failed(first)
    )


async def _alerts_ended_by(group: Group, key: str, recovery: Sighting) -> list[Alert]:
    """The alerts of one fault that a recovery ends, newest first. It may have fired in several windows or severities.

    There are none if it could be the recovery of several faults.
    """
    at = recovery.written_at
    earlier = Alert.filter(written_at__gt=at - RECOVERS_WITHIN, written_at__lte=at).exclude(
        state=AlertState.DROPPED
    )
    same_words = await earlier.filter(incident=key).order_by("-id").limit(MAX_ALERTS_COMPARED)
    if found := [one for one in same_words if not (one.reading and _reading(one).parsed.is_recovery)]:
        return found
    latest = (
        await earlier.filter(chat_id=group.id, reading__isnull=False)
        .order_by("-id")
        .limit(MAX_ALERTS_COMPARED)
    )
    found = [
        alert
        for alert in latest
        if (reading := _reading(alert)).app_id == recovery.app_id
        and is_recovery_of(reading.parsed, recovery.parsed)
    ]
    return found if len({alert.incident for alert in found if not alert.recovered_at}) <= 1 else []


async def _investigation_failed(alert: Alert) -> bool:
    """Whether its investigation failed or it was recalled. One that somebody stopped on purpose does not count."""
    latest = await sql.rows(
        "SELECT mail.settled_by, turn.state FROM mail LEFT JOIN turn ON turn.batch_id = mail.batch_id"
        " WHERE mail.event_id = ? ORDER BY turn.id DESC LIMIT 1",
        alert.event_id,
    )
    return any(settled_by == Settlement.RECALL or state in UNFINISHED for settled_by, state in latest)
