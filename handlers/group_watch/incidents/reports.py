"""Decides what a monitor's report is: a new incident, a repeat, a change, a flap or a recovery."""

import hashlib
from collections.abc import Iterable
from datetime import datetime, timedelta

from cards.incidents import News
from core.address import Address
from handlers.base.feature import Effects, LowPriority
from handlers.base.services import Services
from handlers.group_watch.incidents import display, escalation, members, timers
from handlers.group_watch.incidents.members import Change, Merge
from handlers.group_watch.monitors.report import Report
from storage.db import sql
from storage.db.transaction import Transaction
from storage.fields import EPOCH, storable
from storage.models import Event, Incident, IncidentState, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

FLAP_WINDOW = timedelta(minutes=30)
"""A firing this soon after the last word on an incident reopens it. A later one is a new incident."""
MISSED_REPEATS = 3
MAX_PAUSE = timedelta(hours=6)
"""A firing with no start is a new one after this long without a word, or after `MISSED_REPEATS` of its usual pauses."""
MAX_URL_BYTES = 2000


async def on_report(services: Services, event: Event) -> Effects:
    report = Report.model_validate(event.payload)

    async def effects(tx: Transaction) -> Decision:
        incident, reason = await _apply(tx, services, event, report)
        if reason != Reason.REPORT_OUTDATED:
            # A repeat's edit is left out of its story, so that the repeat can be pruned as bookkeeping.
            await timers.advance(
                tx, services, incident, event_id=None if reason == Reason.INCIDENT_REPEATED else event.id
            )
        outcome = Outcome.IGNORED if reason == Reason.REPORT_OUTDATED else Outcome.HANDLED
        return Decision(outcome, reason, f"#{incident.id}", address=Address(chat=report.chat_id))

    return LowPriority(effects)


async def _apply(
    tx: Transaction, services: Services, event: Event, report: Report
) -> tuple[Incident, Reason]:
    at = event.received_at
    named = storable(f"{report.chat_id}\n{report.monitor_id}\n{report.key}")
    identity = hashlib.sha256(named.encode()).hexdigest()
    incident = await sql.first(
        Incident, "SELECT * FROM incident WHERE identity = ? ORDER BY id DESC LIMIT 1", identity
    )
    if not incident:
        return await _open(tx, services, event, report, identity)
    is_recent = at - max(incident.reported_at, incident.ended_at or EPOCH) <= FLAP_WINDOW
    known, pause = members.load(incident.members), _usual_pause(incident)
    is_unsure = not (is_recent or report.is_one_firing) and _is_undated(report, known)
    longest = MAX_PAUSE if pause is None else min(MISSED_REPEATS * pause, MAX_PAUSE)
    has_missed_repeats = is_unsure and at - incident.reported_at > longest
    undated_is_new = has_missed_repeats or (incident.state != IncidentState.FIRING and not is_recent)
    merged = members.merge(known, report, at=at, undated_is_new=undated_is_new)
    if Change.OUTDATED in merged.changes and merged.changes <= {Change.OUTDATED, Change.STILL_RECOVERED}:
        return incident, Reason.REPORT_OUTDATED
    is_another = merged.has_new_firing or Change.RECOVERED_UNSEEN in merged.changes
    if is_recent or merged.goes_on or not is_another:
        may_be_new = is_unsure and pause is None
        return incident, await _update(tx, services, event, report, incident, merged, may_be_new=may_be_new)
    if incident.is_open:
        incident.state, incident.ended_at = IncidentState.LAPSED, at
        display.mark_changed(services, incident)
        await timers.advance(tx, services, incident, event_id=event.id)
    return await _open(tx, services, event, report, identity)


def _usual_pause(incident: Incident) -> timedelta | None:
    """The mean time between its firing reports. None until there have been two."""
    pauses = incident.repeats + incident.reopenings
    return (incident.reported_at - incident.opened_at) / pauses if pauses else None


def _is_undated(report: Report, known: dict[str, members.Member]) -> bool:
    starts = [*(one.started_at for one in report.alerts), *(one.started_at for one in known.values())]
    return not any(starts)


async def _open(
    tx: Transaction, services: Services, event: Event, report: Report, identity: str
) -> tuple[Incident, Reason]:
    at = event.received_at
    merged = members.merge({}, report, at=at)
    starts = [alert.started_at for alert in report.alerts if alert.is_firing == report.is_firing]
    incident = Incident(
        chat_id=report.chat_id,
        identity=identity,
        state=_state(report, merged),
        links={},
        notes={},
        started_at=min(_plausible(starts, since=EPOCH, until=at), default=at),
        opened_at=at,
        reported_at=at,
        event_id=event.id,
        posted_at=at,
        drawn_at=at,
    )
    _copy(report, merged, incident)
    if incident.state == IncidentState.FIRING:
        escalation.arm(incident, at)
    else:
        incident.severity = members.worst(merged.members.values())
        incident.ended_at = None if incident.is_open else _end_of(report, incident, at)
    await tx.save(incident, force_create=True)
    await display.post(tx, services, incident)
    is_firing = incident.state == IncidentState.FIRING
    return incident, Reason.INCIDENT_OPENED if is_firing else Reason.INCIDENT_ALREADY_OVER


async def _update(
    tx: Transaction,
    services: Services,
    event: Event,
    report: Report,
    incident: Incident,
    merged: Merge,
    *,
    may_be_new: bool,
) -> Reason:
    """`may_be_new`: nothing tells a repeat from a new firing. It is then shown as news, and starts no work."""
    at, state = event.received_at, _state(report, merged)
    before, was_open, severity = IncidentState(incident.state), incident.is_open, incident.severity
    known = members.load(incident.members)
    if state != IncidentState.FIRING and not was_open and merged.changes <= {Change.STILL_RECOVERED}:
        return Reason.INCIDENT_REPEATED
    has_grown = Change.JOINED in merged.changes or merged.unknown > incident.omitted
    _copy(report, merged, incident)
    incident.reported_at = max(incident.reported_at, at)
    if state != IncidentState.FIRING:
        # A person's Resolve stands, unless the monitor knows better.
        if was_open or state == IncidentState.RECOVERED:
            incident.state = state
            incident.ended_at = _end_of(report, incident, at) if state == IncidentState.RECOVERED else None
        reason = Reason.INCIDENT_RECOVERED if state == IncidentState.RECOVERED else Reason.INCIDENT_UNREPORTED
    else:
        incident.state, incident.ended_at, incident.resolved_by = state, None, None
        is_worse = members.RANKS[incident.severity] > members.RANKS[severity]
        news: News | None = None
        if not was_open or (Change.REFIRED in merged.changes and not merged.goes_on):
            incident.reopenings += 1
            news = "still_firing" if merged.goes_on and not merged.has_new_firing else "reopened"
            reason = Reason.INCIDENT_REOPENED
        elif is_worse or has_grown or merged.has_new_firing:
            news, reason = "worse" if is_worse else "grown", Reason.INCIDENT_WORSENED
        elif before == state and _states(known) == _states(merged.members) and severity == incident.severity:
            incident.repeats += 1
            news, reason = (
                ("repeat_or_new", Reason.INCIDENT_MAY_BE_NEW)
                if may_be_new
                else (None, Reason.INCIDENT_REPEATED)
            )
        else:
            reason = Reason.INCIDENT_CHANGED
        if news:
            if incident.needs_first_look and not was_open:
                incident.event_id = event.id
            await _reveal(tx, services, event, incident, news, is_worse=is_worse, has_grown=has_grown)
    if not incident.card:
        await display.post(tx, services, incident)
    else:
        display.mark_changed(services, incident, is_repeat=reason == Reason.INCIDENT_REPEATED)
    return reason


async def _reveal(
    tx: Transaction,
    services: Services,
    event: Event,
    incident: Incident,
    news: News,
    *,
    is_worse: bool,
    has_grown: bool,
) -> None:
    """Makes sure that a new firing is seen. A silence covers only the alerts and the severity that were known."""
    if incident.silenced_until and not (is_worse or has_grown):
        incident.acknowledged_by = None
        return
    people = list(dict.fromkeys(filter(None, (incident.acknowledged_by, incident.silenced_by))))
    incident.acknowledged_by = incident.silenced_by = incident.silenced_until = None
    # Otherwise the first deadline stands, or one that flaps every few minutes would never reach it.
    if people or is_worse or not (incident.escalate_at or incident.escalated_at):
        escalation.arm(incident, event.received_at)
    elif incident.escalated_at and news != "grown":
        # Whoever was called may have seen it recover. They are called again only if this firing lasts.
        incident.escalate_at = event.received_at + escalation.ESCALATE_AFTER
    await display.bring_to_notice(tx, services, incident, news, people=people, event_id=event.id)


def _state(report: Report, merged: Merge) -> IncidentState:
    if members.count(merged.members, "firing") or (
        report.is_firing and (report.omitted or not report.alerts)
    ):
        return IncidentState.FIRING
    # Alertmanager calls a group resolved by the alerts that it lists, whatever it has cut or silenced.
    is_in_doubt = report.omitted or members.count(merged.members, "unreported")
    return IncidentState.STALE if is_in_doubt else IncidentState.RECOVERED


def _copy(report: Report, merged: Merge, incident: Incident) -> None:
    incident.monitor = members.one_line(report.monitor_name, members.MAX_NAME_CHARACTERS)
    incident.members, incident.omitted = members.dump(merged.members), merged.unknown
    if report.is_firing or not incident.title:
        incident.title = members.one_line(report.title, members.MAX_NAME_CHARACTERS) or "…"
    if firing := [member for member in merged.members.values() if member.state == "firing"]:
        incident.severity = members.worst(firing)
    # Written last, and so kept, are the links of the first alert that fires.
    sorted_alerts = sorted(report.alerts, key=lambda alert: not alert.is_firing)
    for alert in reversed(sorted_alerts):
        for link in alert.links:
            if len((url := storable(link.url)).encode()) <= MAX_URL_BYTES:
                incident.links[link.kind] = url


def _states(of: dict[str, members.Member]) -> dict[str, str]:
    return {identity: member.state for identity, member in of.items()}


def _end_of(report: Report, incident: Incident, at: datetime) -> datetime:
    ends = (alert.ended_at for alert in report.alerts)
    return max(_plausible(ends, since=incident.started_at, until=at), default=at)


def _plausible(moments: Iterable[datetime | None], *, since: datetime, until: datetime) -> list[datetime]:
    """The monitor's times that lie in a span. Its clock may be wrong."""
    return [moment for moment in moments if moment and since <= moment <= until]
