"""What the owner and a group's responders can do to an incident. Nothing here reaches the monitor."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any

from cards.incidents import (
    NOTE_FIELD,
    SILENCE_MINUTES,
    Acknowledge,
    AskForNote,
    EndSilence,
    NoteLine,
    Resolve,
    SaveNote,
    Silence,
    note_card,
    note_form_card,
)
from cards.kit.components import toast
from cards.kit.inputs import INPUT_LENGTH
from core.language import LocalizedText
from feishu.events import Click
from handlers.base.clicks import unknown_card, unless_double_click
from handlers.base.feature import ClickHandler, ClickResult
from handlers.base.services import Services
from handlers.group_watch.incidents import display, escalation, members, timers
from handlers.group_watch.responders import refusal_for
from storage.db.transaction import Transaction
from storage.models import Event, Incident, IncidentState, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

MAX_NOTES = 50
OUT_OF_DATE = LocalizedText(
    en="That no longer applies. The card now shows how things stand.",
    zh="情况已有变化，卡片已更新为最新状态。",
)
WRITE_IN_THREAD = LocalizedText(
    en="Write your note in this card's thread.", zh="请在这张卡片的话题里填写备注。"
)
EMPTY_NOTE = LocalizedText(en="Type a note first.", zh="请先填写备注。")
TOO_MANY_NOTES = LocalizedText(
    en="An incident takes at most {most} notes.", zh="一个故障最多只能有 {most} 条备注。"
).format(most=MAX_NOTES)

IncidentHandler = Callable[[Transaction, Services, Event, Click, Any, Incident], Awaitable[ClickResult]]


def _for_responders(handle: IncidentHandler) -> ClickHandler:
    async def on_click(
        tx: Transaction, services: Services, event: Event, click: Click, action: Any
    ) -> ClickResult:
        if not (incident := await Incident.get_or_none(id=action.incident)):
            return unknown_card()
        refusal = await refusal_for(services.settings, services.identity, incident.chat_id, click)
        return refusal or await handle(tx, services, event, click, action, incident)

    return on_click


async def _on_response(
    tx: Transaction,
    services: Services,
    event: Event,
    click: Click,
    action: Acknowledge | Silence | EndSilence | Resolve,
    incident: Incident,
) -> ClickResult:
    reason = _respond(incident, action, event, click.open_id) if incident.is_open else None
    await display.follow_delivery(tx, services, incident)
    if click.message_id == incident.message_id:
        # The click's answer redraws it.
        incident.drawn_at, incident.redraw_at = services.clock.now(), None
    elif reason:
        display.mark_changed(services, incident)
    await timers.advance(tx, services, incident)
    decision = Decision(
        Outcome.HANDLED if reason else Outcome.IGNORED, reason or Reason.ALREADY_ANSWERED, f"#{incident.id}"
    )
    return ClickResult(
        decision, None if reason else toast("info", OUT_OF_DATE), display.card_of(services, incident)
    )


def _respond(
    incident: Incident, action: Acknowledge | Silence | EndSilence | Resolve, event: Event, person: str
) -> Reason | None:
    """Changes an open incident. Returns None if there is nothing to change."""
    now = event.received_at
    match action:
        case Acknowledge() if not incident.acknowledged_by:
            incident.acknowledged_by = person
            incident.first_acknowledged_at = incident.first_acknowledged_at or now
            return Reason.INCIDENT_ACKNOWLEDGED
        case Silence(minutes=minutes) if minutes in SILENCE_MINUTES:
            incident.silenced_by, incident.silenced_until = person, now + timedelta(minutes=minutes)
            incident.first_acknowledged_at = incident.first_acknowledged_at or now
            incident.escalate_at = incident.escalated_at = None
            return Reason.INCIDENT_SILENCED
        case EndSilence() if incident.silenced_until:
            incident.silenced_by = incident.silenced_until = None
            escalation.arm(incident, now)
            return Reason.INCIDENT_UNSILENCED
        case Resolve():
            incident.state, incident.resolved_by, incident.ended_at = IncidentState.RESOLVED, person, now
            incident.escalate_at = incident.escalated_at = None
            return Reason.INCIDENT_RESOLVED
    return None


async def _on_ask_for_note(
    tx: Transaction, services: Services, event: Event, click: Click, action: AskForNote, incident: Incident
) -> ClickResult:
    """The form is a card of its own, since an edit of the incident's card would wipe what is being typed."""
    thread = await display.thread_of(incident, click.message_id)
    await services.messenger.send_card(tx, thread, note_form_card(incident.id), event_id=event.id)
    decision = Decision(Outcome.HANDLED, Reason.INCIDENT_NOTE_ASKED, f"#{incident.id}")
    return ClickResult(decision, toast("info", WRITE_IN_THREAD))


async def _on_save_note(
    tx: Transaction, services: Services, event: Event, click: Click, action: SaveNote, incident: Incident
) -> ClickResult:
    text = members.one_line(str(click.form_value.get(NOTE_FIELD) or ""), INPUT_LENGTH)
    note = NoteLine(by=click.open_id, text=text)
    if not text or len(incident.notes) >= MAX_NOTES:
        refusal = toast("error", TOO_MANY_NOTES if text else EMPTY_NOTE)
        return ClickResult(Decision(Outcome.REFUSED, Reason.BAD_ANSWER), refusal)
    if note.model_dump() not in incident.notes.values():
        incident.notes[str(event.id)] = note.model_dump()
        display.mark_changed(services, incident)
        await timers.advance(tx, services, incident)
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.INCIDENT_NOTED, f"#{incident.id}"), card=note_card(note)
    )


on_response = unless_double_click(_for_responders(_on_response))
on_ask_for_note = _for_responders(_on_ask_for_note)
on_save_note = _for_responders(_on_save_note)
