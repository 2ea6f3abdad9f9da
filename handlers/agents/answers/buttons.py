"""Handles Stop and Retry. Both respond with only a toast, since a click's response cannot replace a streaming card."""

from cards.agents.turn import RetryTurn, StopTurn, ended_card, with_start_only, without_text
from cards.kit.components import toast
from cards.spending import describe_used_up
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.checks import first_loss_for_items, loss_of_participant
from handlers.access.topics import may_control, not_in_control_text
from handlers.agents.answers.annotations import shown_answer
from handlers.agents.answers.views import ended_view
from handlers.base.access_loss import refused_click
from handlers.base.admins import is_owner_or_admin
from handlers.base.clicks import HOLD_SECONDS, unknown_card
from handlers.base.feature import ClickResult
from handlers.base.identity import Identity
from handlers.base.services import Services
from handlers.spending.allowance import used_up
from handlers.spending.holds import ask_owner
from handlers.spending.meter import account_of_turn
from storage.db.transaction import Transaction
from storage.models import Event, Halt, Outcome, Session, Turn
from storage.reasons import Reason
from storage.repositories.inbox import Decision

STOPPING = LocalizedText(en="Stopping…", zh="正在停止……")
ALREADY_OVER = LocalizedText(en="This run has already ended.", zh="这次运行已经结束了。")
RETRYING = LocalizedText(en="Running it again.", zh="正在重试。")


async def on_stop(
    tx: Transaction, services: Services, event: Event, click: Click, action: StopTurn
) -> ClickResult:
    if not (turn := await Turn.get_or_none(id=action.turn)):
        return unknown_card()
    if refusal := await refusal_to_control(
        services.settings, services.identity, turn, await Session.get(id=turn.session_id), click
    ):
        return refusal
    # Whoever pressed first stays the one who stopped it.
    by = turn.halted_by if turn.halt == Halt.STOP else click.open_id
    if not await services.hosting.turns.halt(tx, turn, Halt.STOP, by=by):
        decision = Decision(Outcome.IGNORED, Reason.TURN_OVER, address=turn.address)
        return ClickResult(decision, toast("info", ALREADY_OVER))
    return ClickResult(
        Decision(Outcome.HANDLED, Reason.STOP, address=turn.address), toast("success", STOPPING)
    )


async def on_retry(
    tx: Transaction, services: Services, event: Event, click: Click, action: RetryTurn
) -> ClickResult:
    if not (turn := await Turn.get_or_none(id=action.turn)):
        return unknown_card()
    session = await Session.get(id=turn.session_id)
    if refused := await refusal_to_control(services.settings, services.identity, turn, session, click):
        return refused
    items = [leased.item for leased in await services.hosting.turns.items_of(turn)]
    if loss := await first_loss_for_items(
        services.settings, services.sessions, services.identity, items, session
    ):
        return refused_click(loss)
    allowance = await used_up(services, (await account_of_turn(services, turn)).person)
    if allowance and not is_owner_or_admin(services, click.open_id):
        await ask_owner(tx, services, allowance)
        decision = Decision(Outcome.REFUSED, Reason.ALLOWANCE_USED_UP, address=turn.address)
        return ClickResult(decision, toast("warning", describe_used_up(allowance.view)))
    try:
        await services.hosting.turns.retry(tx, turn)
    except Refusal as refusal:
        decision = Decision(Outcome.IGNORED, Reason.CANNOT_RETRY, str(refusal), address=turn.address)
        return ClickResult(decision, toast("warning", refusal.phrase))
    decision = Decision(Outcome.HANDLED, Reason.RETRY, address=turn.address)
    # The clicked card is not the turn's first if that one never went out.
    if not (clicked := await services.outbox.find(click.message_id)):
        return ClickResult(decision, toast("success", RETRYING))
    view = with_start_only(ended_view(turn, session), shown_answer(turn), action.further_parts)
    view = without_text(view, action.text_is).model_copy(
        update={"can_retry": False, "retried_by": click.open_id}
    )
    await services.messenger.update(
        tx,
        clicked.address,
        clicked.uid,
        ended_card(view).to_json(),
        not_before=services.clock.after(HOLD_SECONDS),
    )
    return ClickResult(decision, toast("success", RETRYING), card_id=clicked.uid)


async def refusal_to_control(
    settings: Settings, identity: Identity, turn: Turn, session: Session, click: Click
) -> ClickResult | None:
    if not await may_control(settings, identity, session, click.open_id):
        decision = Decision(Outcome.REFUSED, Reason.NOT_IN_CONTROL, address=turn.address)
        return ClickResult(decision, toast("error", await not_in_control_text(settings, session)))
    loss = await loss_of_participant(settings, identity, click.open_id, session.address, session.expert)
    return refused_click(loss) if loss else None
