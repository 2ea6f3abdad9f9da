"""Hands an incident to the group's alert queue, with what the agent should know about it."""

from collections.abc import Iterator

from core.config.settings import Settings
from core.untrusted_text import escape
from handlers.access.group_settings import find_group, watch_settings
from handlers.base.services import Services
from handlers.group_watch.alerts import intake
from handlers.group_watch.incidents import display, members
from sessions.mailbox.items import MessageItem
from storage.db.transaction import Transaction
from storage.models import OPEN_INCIDENT, Incident

MAX_OTHER_INCIDENTS = 10
MAX_EARLIER_FIRINGS = 5
MAX_NOTES = 3


async def start(tx: Transaction, services: Services, incident: Incident) -> None:
    """Call it once the card has arrived, since the card is the root of the agent's thread."""
    incident.needs_first_look = False
    group = await find_group(incident.chat_id)
    if not (group and group.watched_since and watch_settings(services.settings, group).enabled):
        return
    item = MessageItem(
        address=await display.thread_of(incident),
        message_id=incident.message_id or "",
        sender_id="monitor",
        role="app",
        name=incident.monitor,
        text=escape(await _briefing(services.settings, incident)),
        written_at=incident.reported_at,
        source="group_watch",
    )
    await intake.take_up(tx, services, group, item, event_id=incident.event_id, title=incident.title)


async def _briefing(settings: Settings, incident: Incident) -> str:
    others = Incident.filter(state__in=OPEN_INCIDENT, chat_id=incident.chat_id).exclude(id=incident.id)
    newest = await others.order_by("-id").limit(MAX_OTHER_INCIDENTS)
    earlier = Incident.filter(identity=incident.identity, id__lt=incident.id).order_by("-id")
    lines = list(_describe(settings, incident))
    if newest:
        lines += ["", f"Other open incidents in this group: {await others.count()}. The newest:"]
        lines += [f"- {_headline(settings, other)}{_concluded(other)}" for other in newest]
    if firings := await earlier.limit(MAX_EARLIER_FIRINGS):
        lines += ["", "The last times that this one fired:"]
        for firing in firings:
            ended = f", ended {settings.iso(firing.ended_at)}" if firing.ended_at else ""
            lines.append(f"- {_headline(settings, firing)}{ended}{_concluded(firing)}")
            lines += [
                f"  A responder noted: {note['text']}" for note in [*firing.notes.values()][-MAX_NOTES:]
            ]
    return "\n".join(lines)


def _describe(settings: Settings, incident: Incident) -> Iterator[str]:
    alerts = members.load(incident.members)
    yield f"Incident {_headline(settings, incident)}, from the monitor {incident.monitor}"
    yield from (f"{kind.capitalize()}: {url}" for kind, url in incident.links.items())
    yield f"Alerts: {len(alerts) + incident.omitted}"
    listed = sorted(alerts.values(), key=lambda member: member.state != "firing")[
        : members.MAX_LABELLED_MEMBERS
    ]
    for member in listed:
        labels = ", ".join(f"{key}={value}" for key, value in member.labels.items())
        yield "- " + "; ".join(filter(None, (member.state, member.name, member.summary, labels)))
    if rest := len(alerts) + incident.omitted - len(listed):
        yield f"- and {rest} more"


def _headline(settings: Settings, incident: Incident) -> str:
    facts = ", ".join(filter(None, (incident.severity, incident.state)))
    return f"#{incident.id} {incident.title} ({facts}), began {settings.iso(incident.started_at)}"


def _concluded(incident: Incident) -> str:
    return f". Concluded: {incident.conclusion}" if incident.conclusion else ""
