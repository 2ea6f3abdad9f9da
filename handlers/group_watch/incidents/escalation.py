"""Calls the responders to a critical incident that nobody has acknowledged."""

from datetime import datetime, timedelta

from handlers.access.group_settings import find_group
from handlers.access.topics import responders_of
from handlers.base.content import Buzz
from handlers.base.services import Services
from handlers.group_watch.incidents import display
from storage.db.transaction import Transaction
from storage.models import Incident, IncidentState
from storage.repositories import facts

ESCALATE_AFTER = timedelta(minutes=10)
BUZZ_PAUSE = timedelta(minutes=1)
"""A storm buzzes once in this time, since Feishu stops buzzing someone who has 200 unread."""
MAX_PEOPLE = 200


def arm(incident: Incident, since: datetime) -> None:
    incident.escalate_at, incident.escalated_at = since + ESCALATE_AFTER, None


def due_at(incident: Incident) -> datetime | None:
    applies = incident.state == IncidentState.FIRING and incident.severity == "critical"
    is_attended = incident.acknowledged_by or incident.silenced_until
    return incident.escalate_at if applies and incident.message_id and not is_attended else None


async def escalate(tx: Transaction, services: Services, incident: Incident) -> None:
    """Mentions and buzzes the responders, or the owner if the group has none."""
    now = services.clock.now()
    responders = await responders_of(services.settings, await find_group(incident.chat_id))
    people = responders[:MAX_PEOPLE] or list(filter(None, [services.identity.owner]))
    await display.announce(tx, services, incident, "unacknowledged", people=people)
    key = f"last buzz in {incident.chat_id}"
    stored = await facts.get(key, str)
    last = datetime.fromisoformat(stored) if stored else None
    # One that was escalated already is called again only because its card, which took the buzz, has gone.
    is_too_soon = last and timedelta() <= now - last < BUZZ_PAUSE and not incident.escalated_at
    if people and incident.message_id and not is_too_soon:
        buzz = Buzz(message_id=incident.message_id, people=people).model_dump()
        await services.outbox.add(tx, await display.thread_of(incident), buzz, event_id=incident.event_id)
        await facts.set(tx, key, now.isoformat())
    incident.escalate_at, incident.escalated_at = None, now
    display.mark_changed(services, incident)
