"""Puts the first line of an agent's first look on the incident's card, once the group may read it."""

from cards.group_watch import DecideReview
from cards.kit.plain_text import plain_text
from core.address import Address
from core.caller import Caller
from feishu.events import Click
from handlers.access.topics import alert_at
from handlers.agents.silence import final_text
from handlers.base.feature import ClickResult
from handlers.base.sends import SendRequest
from handlers.base.services import Services
from handlers.group_watch.alerts import review
from handlers.group_watch.incidents import display, members, timers
from sessions.updates import TurnEnded, Update
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Alert, Event, Incident, Review, Turn, TurnState
from storage.reasons import Reason

MAX_CONCLUSION_CHARACTERS = 200
MAX_CHARACTERS_READ = 1000


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    """Takes a hosted agent's answer, unless it is for review."""
    if not (isinstance(update, TurnEnded) and update.session.on_watch):
        return
    if (turn := update.turn).state == TurnState.SUCCEEDED and turn.trigger != "review":
        for (event_id,) in await sql.rows("SELECT event_id FROM mail WHERE batch_id = ?", turn.batch_id):
            await _conclude(tx, services, event_id, _last_words(turn))


async def on_send(services: Services, caller: Caller, request: SendRequest, address: Address) -> None:
    """Takes what an attached agent says in the thread while it has the alert. The send itself goes ahead."""
    source = caller.source
    if caller.scope or not (request.text and source and source.kind == "alert"):
        return
    alert = await alert_at(address)
    if alert and not alert.under_review and await Incident.exists(event_id=alert.event_id):
        await services.database.write(bind(_conclude, services, alert.event_id, request.text))


async def on_review_decided(
    tx: Transaction, services: Services, event: Event, click: Click, action: DecideReview
) -> ClickResult:
    result = await review.on_decided(tx, services, event, click, action)
    if result.decision.reason == Reason.REVIEW_PUBLISHED:
        published = await Review.get(id=action.review)
        turn = await Turn.get_or_none(id=published.turn_id) if published.turn_id else None
        alert = await Alert.get(id=published.alert_id)
        await _conclude(tx, services, alert.event_id, _last_words(turn) if turn else published.text)
    return result


def _last_words(turn: Turn) -> str:
    return final_text(turn).strip() or turn.answer


async def _conclude(tx: Transaction, services: Services, event_id: int, markdown: str) -> None:
    if not (incident := await sql.first(Incident, "SELECT * FROM incident WHERE event_id = ?", event_id)):
        return
    start = markdown.strip()[:MAX_CHARACTERS_READ]
    # A heading such as "Summary" concludes nothing.
    prose = "\n".join(line for line in start.splitlines() if not line.startswith("#"))
    lines = [line for line in plain_text(prose.strip() or start).splitlines() if line.strip()]
    if lines and (conclusion := members.one_line(lines[0], MAX_CONCLUSION_CHARACTERS)) != incident.conclusion:
        incident.conclusion = conclusion
        display.mark_changed(services, incident)
        await timers.advance(tx, services, incident)
