"""Posts an incident's card and keeps it true. These functions change the row, and `timers.advance` saves it."""

from collections.abc import Sequence
from datetime import timedelta

from cards.delivery.messages import plain_post
from cards.incidents import (
    IncidentView,
    MemberLine,
    News,
    NoteLine,
    incident_card,
    moved_card,
    news_card,
    news_text,
)
from cards.kit.components import Card
from core.address import Address
from feishu.events import MESSAGE_RECEIVED
from handlers.access.group_settings import alert_address, find_group
from handlers.base.content import CardUpdate, MessageContent
from handlers.base.messenger import card_content
from handlers.base.services import Services
from handlers.group_watch.incidents import members
from storage.db import sql
from storage.db.transaction import Transaction
from storage.models import DeliveryState, Incident
from storage.repositories.outbox import WAKES

# Signalled when a timer is set, or the delivery of a card or an edit ends. Wakes `timers.run_timers`.
INCIDENTS = "incidents"

MIN_PAUSE = timedelta(seconds=5)
MAX_PAUSE_FOR_CHANGES = timedelta(minutes=1)
MAX_PAUSE_FOR_REPEATS = timedelta(hours=1)
MAX_DOUBLINGS = 10
NEWS_PAUSE = timedelta(minutes=10)
IN_SIGHT_FOR = timedelta(hours=1)
"""How long a card counts as in sight, in a quiet chat. In a busy one it is `NEWS_PAUSE`."""
BUSY_CHAT_MESSAGES = 20


async def thread_of(incident: Incident, card: str | None = None) -> Address:
    """The thread of its card, or of an earlier `card` of its."""
    return alert_address(
        await find_group(incident.chat_id), incident.chat_id, card or incident.message_id or ""
    )


def card_of(services: Services, incident: Incident, *, replaces_another: bool = False) -> Card:
    local = services.settings.local
    view = IncidentView(
        id=incident.id,
        title=incident.title,
        monitor=incident.monitor,
        state=incident.state,
        severity=incident.severity,
        members=[
            MemberLine(name=member.name, summary=member.summary, state=member.state)
            for member in members.load(incident.members).values()
        ],
        omitted=incident.omitted,
        links=incident.links,
        repeats=incident.repeats,
        reopenings=incident.reopenings,
        started_at=local(incident.started_at),
        reported_at=local(incident.reported_at),
        ended_at=incident.ended_at and local(incident.ended_at),
        acknowledged_by=incident.acknowledged_by,
        silenced_by=incident.silenced_by,
        silenced_until=incident.silenced_until and local(incident.silenced_until),
        resolved_by=incident.resolved_by,
        escalated_at=incident.escalated_at and local(incident.escalated_at),
        conclusion=incident.conclusion,
        notes=[NoteLine.model_validate(note) for note in incident.notes.values()],
        is_bare=incident.is_bare,
        replaces_another=replaces_another,
    )
    return incident_card(view)


async def post(
    tx: Transaction, services: Services, incident: Incident, *, replaces_another: bool = False
) -> None:
    """Every card belongs to the report that was investigated, so that a reply to any reaches that session."""
    content = card_content(card_of(services, incident, replaces_another=replaces_another)).model_dump()
    delivery = await services.outbox.add(
        tx, Address(chat=incident.chat_id), content | {WAKES: INCIDENTS}, event_id=incident.event_id
    )
    incident.card = incident.awaited = delivery.uid
    incident.message_id = incident.redraw_at = None
    incident.posted_at = incident.drawn_at = services.clock.now()


async def move_down(tx: Transaction, services: Services, incident: Incident) -> None:
    """Posts the card anew, and has the old one say so."""
    old = incident.card
    await post(tx, services, incident, replaces_another=True)
    update = CardUpdate(card=moved_card(incident.id, _title(incident)).to_json()).model_dump()
    await services.outbox.add(tx, Address(chat=incident.chat_id), update | {"only_here": True}, updates=old)


def mark_changed(services: Services, incident: Incident, *, is_repeat: bool = False) -> None:
    """Plans an edit. The pause since the last one doubles with each repeat or flap, so that they share edits."""
    is_low = services.usage.month().is_low
    if is_repeat and is_low:
        return  # The next change shows the count.
    doublings = MAX_DOUBLINGS if is_low else incident.repeats if is_repeat else incident.reopenings
    longest = MAX_PAUSE_FOR_REPEATS if is_repeat else MAX_PAUSE_FOR_CHANGES
    pause = min(MIN_PAUSE * 2 ** min(doublings, MAX_DOUBLINGS), longest)
    due = min(incident.drawn_at, services.clock.now()) + pause
    incident.redraw_at = min(incident.redraw_at or due, due)


async def redraw_if_due(
    tx: Transaction, services: Services, incident: Incident, *, event_id: int | None
) -> None:
    now = services.clock.now()
    if not (incident.card and incident.redraw_at):
        return
    if not incident.message_id:
        # A card that is still in the outbox changes for free. One that is on its way is edited when it has arrived.
        content = card_content(card_of(services, incident)).model_dump()
        if await services.outbox.rewrite(tx, incident.card, content | {WAKES: INCIDENTS}):
            incident.redraw_at = None
    elif incident.redraw_at <= now:
        update = CardUpdate(card=card_of(services, incident).to_json()).model_dump() | {WAKES: INCIDENTS}
        delivery = await services.outbox.add(
            tx, Address(chat=incident.chat_id), update, updates=incident.card, event_id=event_id
        )
        incident.awaited, incident.drawn_at, incident.redraw_at = delivery.uid, now, None


async def follow_delivery(tx: Transaction, services: Services, incident: Incident) -> None:
    """Acts on how the delivery of the card, or of its latest edit, has ended."""
    if not incident.awaited:
        return
    delivery = await services.outbox.find(incident.awaited)
    if delivery and delivery.is_pending:
        return
    incident.awaited = None
    if delivery and delivery.updates:
        if delivery.is_given_up:
            await _follow_failed_edit(tx, services, incident)
    elif delivery and delivery.message_id:
        incident.message_id = delivery.message_id
    elif delivery and delivery.state == DeliveryState.UNCERTAIN:
        await post(tx, services, incident, replaces_another=True)
    elif delivery and delivery.state == DeliveryState.FAILED and not incident.is_bare:
        incident.is_bare = True  # Its words may be the cause, as with a tenant's leak filter.
        await post(tx, services, incident)
    else:
        incident.card, incident.is_bare = None, False


async def _follow_failed_edit(tx: Transaction, services: Services, incident: Incident) -> None:
    """Tries the edit without others' words. If that fails too the card has gone, as one that was recalled has."""
    now = services.clock.now()
    if not incident.is_bare:
        incident.is_bare, incident.redraw_at = True, now
        return
    incident.card, incident.message_id, incident.is_bare = None, None, False
    if incident.is_open:
        await post(tx, services, incident, replaces_another=True)
    if incident.escalated_at:
        incident.escalate_at = now  # The call may have gone to a thread that no longer exists.


async def bring_to_notice(
    tx: Transaction,
    services: Services,
    incident: Incident,
    news: News,
    *,
    people: Sequence[str] = (),
    event_id: int | None = None,
) -> None:
    """An edit notifies nobody. So this tells the card's thread, or moves the card down if it is out of sight."""
    if not incident.message_id:
        return
    now, is_in_sight = services.clock.now(), await _is_in_sight(services, incident)
    was_just_told = incident.announced_at and now - incident.announced_at < NEWS_PAUSE
    if people or (is_in_sight and news != "grown" and (news == "worse" or not was_just_told)):
        await announce(tx, services, incident, news, people=people, event_id=event_id)
    if not is_in_sight:
        await move_down(tx, services, incident)


async def announce(
    tx: Transaction,
    services: Services,
    incident: Incident,
    news: News,
    *,
    people: Sequence[str] = (),
    event_id: int | None = None,
) -> None:
    """Posts a line in the card's thread, which mentions `people`."""
    title = _title(incident)
    content = MessageContent(
        msg_type="interactive",
        content=news_card(news, title, people).to_json(),
        plain=plain_post(news_text(news, title).in_language(services.settings.lang), list(people)),
    )
    await services.outbox.add(
        tx, await thread_of(incident), content.model_dump(), event_id=event_id or incident.event_id
    )
    incident.announced_at = services.clock.now()


def _title(incident: Incident) -> str:
    return f"#{incident.id}" if incident.is_bare else incident.title


async def _is_in_sight(services: Services, incident: Incident) -> bool:
    age = services.clock.now() - incident.posted_at
    if not NEWS_PAUSE < age <= IN_SIGHT_FOR:
        return age <= NEWS_PAUSE
    ((since,),) = await sql.rows(
        "SELECT (SELECT COUNT(*) FROM incident WHERE chat_id = ? AND posted_at > ?) + (SELECT COUNT(*)"
        " FROM event INDEXED BY event_by_time WHERE received_at > ? AND chat_id = ? AND type = ?)",
        *(incident.chat_id, incident.posted_at, incident.posted_at, incident.chat_id, MESSAGE_RECEIVED),
    )
    return int(since) < BUSY_CHAT_MESSAGES
