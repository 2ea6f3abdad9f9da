"""Builds the view that a turn's card shows. The text is added afterwards, cut to the room that is left."""

from typing import cast

from cards.agents.diff import TotalsView
from cards.agents.todos import TodosView
from cards.agents.turn import EndedTurnView, LiveTurnView, WarningView
from cards.agents.turn_activity import StepStatus, StepsView, UsageView
from cards.agents.turn_status import TurnResult
from core.experts import Activity, Profile
from sessions.hosted.background import BACKGROUND
from sessions.hosted.checkout_record import own_branch
from sessions.hosted.live_turn import LiveTurn, Step, Summary, final_state
from storage.models import UNDER_WAY, Halt, Session, Turn, TurnState

WITHDRAWN: dict[str | None, TurnResult] = {Halt.RECALL: "recalled", Halt.REVOKE: "revoked"}


def activity_setting(session: Session) -> Activity:
    return Profile.model_validate(session.profile).activity


def live_view(live: LiveTurn, setting: Activity) -> LiveTurnView:
    return LiveTurnView(
        turn=live.turn.id,
        phase=live.phase,
        is_background=live.turn.trigger == BACKGROUND,
        todos=_todos(live.summary, ended=False),
        activity=_activity(live.summary, setting, ended=False),
        remarks=_remarks(live.summary),
    )


def ended_view(turn: Turn, session: Session) -> EndedTurnView:
    summary = Summary.model_validate(turn.summary)
    end = _end_of(turn)
    return EndedTurnView(
        turn=turn.id,
        end=end,
        is_background=turn.trigger == BACKGROUND,
        left_work=summary.left_work,
        cut_short=summary.cut_short,
        heard=summary.heard,
        pictures=tuple(summary.pictures.values()),
        lacks_pictures=summary.lacks_pictures,
        fault=turn.fault,
        error=turn.error,
        stopped_by=turn.halted_by if end == "cancelled" else None,
        can_retry=offers_retry(turn, session),
        todos=_todos(summary, ended=True),
        activity=_activity(summary, activity_setting(session), ended=True),
        remarks=_remarks(summary),
        changes=summary.changes and TotalsView(**summary.changes.model_dump()),
        branch=summary.changes and own_branch(session),
        usage=UsageView(
            model=summary.model,
            # After a crash, `finished_at` is the time of the restart, so the duration is unknown.
            took=turn.finished_at - turn.started_at
            if turn.finished_at and turn.started_at and end != "interrupted"
            else None,
            input_tokens=summary.input_tokens,
            output_tokens=summary.output_tokens,
        ),
    )


def offers_retry(turn: Turn, session: Session) -> bool:
    is_unfinished = turn.state not in UNDER_WAY and _end_of(turn) not in (
        "succeeded",
        "refused",
        *WITHDRAWN.values(),
    )
    return is_unfinished and session.conversation is not None and turn.trigger != BACKGROUND


def _end_of(turn: Turn) -> TurnResult:
    if turn.state == TurnState.INTERRUPTED and not turn.started_at:
        return "not_started"
    if turn.state == TurnState.CANCELLED and turn.fault:
        return "refused"
    end = cast(TurnResult, str(turn.state))
    return WITHDRAWN.get(turn.halt, end) if turn.state == TurnState.CANCELLED else end


def _todos(summary: Summary, *, ended: bool) -> TodosView | None:
    todos = [(todo.status, todo.text) for todo in summary.todos]
    return TodosView.of(todos, expanded=not ended) if todos else None


def _activity(summary: Summary, setting: Activity, *, ended: bool) -> StepsView | None:
    if setting == "hidden" or not summary.steps:
        return None
    steps = [(_mark(step, ended=ended), step.text) for step in summary.steps]
    return StepsView.of(steps, earlier=summary.earlier_steps, expanded=setting == "expanded")


def _mark(step: Step, *, ended: bool) -> StepStatus:
    if step.kind == "thought":
        return "thought"
    return final_state(step.status, was_stopped=False) if ended else step.status


def _remarks(summary: Summary) -> tuple[WarningView, ...]:
    return tuple(WarningView(kind=remark.kind, detail=remark.detail) for remark in summary.remarks)
