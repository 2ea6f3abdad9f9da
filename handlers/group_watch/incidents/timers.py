"""Does whatever is due for an incident. Each timer is a time in its row, read again in the write that acts on it."""

import asyncio
from datetime import datetime, timedelta

from handlers.base.services import Services
from handlers.group_watch.incidents import display, escalation, first_look
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.fields import from_microseconds
from storage.models import Incident, IncidentState

STALE_AFTER = timedelta(hours=24)
RENEW_CARD_AFTER = timedelta(days=13)
"""Feishu takes a card's edits and clicks for 14 days."""
MIN_PAUSE_AFTER_REFUSAL = timedelta(minutes=10)
MAX_INCIDENTS_PER_COMMIT = 5
DUE_SQL = (
    "SELECT id FROM incident WHERE due_at <= ? UNION ALL SELECT incident.id"
    " FROM incident INDEXED BY incident_awaiting CROSS JOIN delivery ON delivery.uid = incident.awaited"
    " WHERE incident.awaited IS NOT NULL AND +delivery.state NOT IN ('queued', 'sending') LIMIT ?"
)


async def run_timers(services: Services) -> None:
    async def step() -> datetime | None:
        while due := await sql.rows(DUE_SQL, services.clock.now(), MAX_INCIDENTS_PER_COMMIT):
            await asyncio.gather(*(services.database.write(bind(_advance, services, row[0])) for row in due))
        ((next_due,),) = await sql.rows("SELECT MIN(due_at) FROM incident WHERE due_at IS NOT NULL")
        return None if next_due is None else from_microseconds(next_due)

    await services.database.run_worker(display.INCIDENTS, step)


async def advance(
    tx: Transaction, services: Services, incident: Incident, *, event_id: int | None = None
) -> None:
    """Acts on every timer that is due, and saves the incident. Each change to an incident ends with this."""
    now = services.clock.now()

    def has_come(moment: datetime | None) -> bool:
        return moment is not None and moment <= now

    await display.follow_delivery(tx, services, incident)
    if has_come(_stale_at(incident)):
        incident.state = IncidentState.STALE
        display.mark_changed(services, incident)
        if incident.message_id and not incident.silenced_until:
            await display.announce(tx, services, incident, "stale")
    if has_come(incident.silenced_until):
        await _end_silence(tx, services, incident)
    if has_come(_next_attempt_at(incident)):
        await display.post(tx, services, incident)
    if has_come(_renewal_at(incident)):
        if incident.state == IncidentState.FIRING:
            await display.move_down(tx, services, incident)
        else:
            incident.state, incident.ended_at = IncidentState.LAPSED, now
            display.mark_changed(services, incident)
    if incident.needs_first_look and incident.message_id and incident.state == IncidentState.FIRING:
        await first_look.start(tx, services, incident)
    if has_come(escalation.due_at(incident)):
        await escalation.escalate(tx, services, incident)
    await display.redraw_if_due(tx, services, incident, event_id=event_id)

    timers = (
        _stale_at(incident),
        incident.silenced_until,
        _next_attempt_at(incident),
        _renewal_at(incident),
        escalation.due_at(incident),
        incident.redraw_at if incident.message_id else None,
    )
    earlier, incident.due_at = incident.due_at, min(filter(None, timers), default=None)
    await tx.save(incident)
    if incident.due_at != earlier:
        tx.signal(display.INCIDENTS)


async def _advance(tx: Transaction, services: Services, incident_id: int) -> None:
    if incident := await Incident.get_or_none(id=incident_id):
        await advance(tx, services, incident)


async def _end_silence(tx: Transaction, services: Services, incident: Incident) -> None:
    incident.silenced_by = incident.silenced_until = None
    if incident.is_open:
        display.mark_changed(services, incident)
    if incident.state == IncidentState.FIRING and not incident.acknowledged_by:
        escalation.arm(incident, services.clock.now())
        await display.bring_to_notice(tx, services, incident, "silence_over")


def _stale_at(incident: Incident) -> datetime | None:
    return incident.reported_at + STALE_AFTER if incident.state == IncidentState.FIRING else None


def _next_attempt_at(incident: Incident) -> datetime | None:
    """When a card that Feishu refused is tried again, since some monitors never repeat. The pause doubles."""
    pause = max(incident.posted_at - incident.opened_at, MIN_PAUSE_AFTER_REFUSAL)
    return (
        incident.posted_at + pause if incident.state == IncidentState.FIRING and not incident.card else None
    )


def _renewal_at(incident: Incident) -> datetime | None:
    """When a firing incident gets a new card, and a stale one lapses."""
    applies = incident.state == IncidentState.STALE or (incident.is_open and incident.message_id)
    return incident.posted_at + RENEW_CARD_AFTER if applies else None
