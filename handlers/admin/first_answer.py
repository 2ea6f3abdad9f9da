"""Whether an agent has answered the owner yet, which is what setup waits for."""

from typing import Literal

from pydantic import AwareDatetime

from core.caller import Caller
from core.experts import WATCH
from core.operation import Arguments, Result
from feishu.events import MESSAGE_RECEIVED
from handlers.base.directory import private_chat_with
from handlers.base.services import Services
from storage.models import Batch, Delivery, DeliveryState, Event, Session, Turn, TurnState
from storage.models.hosted import UNDER_WAY


class AnswerQuery(Arguments):
    expert: str
    since: AwareDatetime


class AnswerProgress(Result):
    stage: Literal["no_message", "received", "failed", "answered"]
    attempt: int = 0
    """The turn or the batch that the stage is about."""
    error: str | None = None
    owner_code: str | None = None
    """While the bot has no owner: what to send it first."""


async def answer_progress(services: Services, caller: Caller, arguments: AnswerQuery) -> AnswerProgress:
    """Tell how far an expert is with answering what the owner last wrote in private, since a given time."""
    reader, owner = services.database.read_connection, services.identity.owner
    chat = (await private_chat_with(owner)).chat if owner else ""
    messages = Event.all(using_db=reader).filter(chat_id=chat, type=MESSAGE_RECEIVED)
    if not await messages.filter(received_at__gte=arguments.since).exists():
        return AnswerProgress(stage="no_message", owner_code=services.identity.code)
    session = await Session.all(using_db=reader).filter(conversation=chat, expert=arguments.expert).first()
    if session is None:
        return AnswerProgress(stage="received")

    if session.runtime == WATCH:
        batches = Batch.all(using_db=reader).filter(returned_at__gte=arguments.since, source=None)
        if not (batch := await batches.order_by("id").first()):
            return AnswerProgress(stage="received")
        attempt, began = batch.id, batch.returned_at
    else:
        turns = Turn.all(using_db=reader).filter(session_id=session.id, created_at__gte=arguments.since)
        turn = await turns.filter(requester=owner).order_by("-id").first()
        if turn is None or turn.state in UNDER_WAY:
            return AnswerProgress(stage="received")
        if turn.state != TurnState.SUCCEEDED:
            return AnswerProgress(stage="failed", attempt=turn.id, error=turn.error or turn.state)
        attempt, began = turn.id, turn.created_at

    said = await Delivery.all(using_db=reader).filter(conversation=chat, created_at__gte=began)
    if lost := [one for one in said if one.state == DeliveryState.FAILED]:
        return AnswerProgress(stage="failed", attempt=attempt, error=lost[-1].error)
    has_arrived = any(one.state == DeliveryState.SENT for one in said)
    is_done = has_arrived and not any(one.is_pending for one in said)
    return AnswerProgress(stage="answered" if is_done else "received", attempt=attempt)
