"""What has become of an event, in one word. Activity, `why`, the groups' pages and digests all show this one."""

from collections.abc import Sequence
from enum import StrEnum

from core.language import LocalizedText
from handlers.admin.why.trail import Trail, is_from_a_tool
from handlers.agents.silence import is_silent_event_turn
from storage.models import (
    Alert,
    AlertState,
    ApprovalState,
    CardKind,
    Delivery,
    DeliveryState,
    Halt,
    JobRunStatus,
    Mail,
    MailState,
    Outcome,
    RunOutcome,
    Turn,
    TurnState,
)
from storage.reasons import Reason, Settlement


class EventState(StrEnum):
    PENDING = "pending"
    DEFERRED = "deferred"
    SET_ASIDE = "set_aside"
    DISMISSED = "dismissed"
    """It was set aside or its answer was undelivered, and the owner chose to leave it so."""
    IGNORED = "ignored"
    REFUSED = "refused"
    HANDLED = "handled"
    WAITING = "waiting"
    HELD = "held"
    """A person has to choose: to run it, to allow something, or to publish its conclusion."""
    WORKING = "working"
    SENDING = "sending"
    ANSWERED = "answered"
    FINISHED = "finished"
    """Work that posts no answer has ended well, as a task or a script does."""
    SILENT = "silent"
    TAKEN = "taken"
    """An agent took a click or a hook's event, which need no reply."""
    NO_REPLY = "no_reply"
    UNDELIVERED = "undelivered"
    FAILED = "failed"
    TIMED_OUT = "timed_out"
    INTERRUPTED = "interrupted"
    STOPPED = "stopped"
    DROPPED = "dropped"
    RECALLED = "recalled"
    SKIPPED = "skipped"
    DISCARDED = "discarded"
    PRUNED = "pruned"
    """Work was started for it, and what followed is no longer stored."""


STATE_LABELS = {
    EventState.PENDING: LocalizedText(en="Undecided", zh="待处理"),
    EventState.DEFERRED: LocalizedText(en="Put off", zh="暂缓处理"),
    EventState.SET_ASIDE: LocalizedText(en="Set aside", zh="已搁置"),
    EventState.DISMISSED: LocalizedText(en="Dismissed", zh="不再处理"),
    EventState.IGNORED: LocalizedText(en="Ignored", zh="已忽略"),
    EventState.REFUSED: LocalizedText(en="Refused", zh="已拒绝"),
    EventState.HANDLED: LocalizedText(en="Handled", zh="已处理"),
    EventState.WAITING: LocalizedText(en="Waiting", zh="等待中"),
    EventState.HELD: LocalizedText(en="Needs a decision", zh="待人决定"),
    EventState.WORKING: LocalizedText(en="In progress", zh="处理中"),
    EventState.SENDING: LocalizedText(en="Answer on its way", zh="回复待送达"),
    EventState.ANSWERED: LocalizedText(en="Answered", zh="已回复"),
    EventState.FINISHED: LocalizedText(en="Finished", zh="已完成"),
    EventState.SILENT: LocalizedText(en="Nothing to report", zh="无需汇报"),
    EventState.TAKEN: LocalizedText(en="Passed to the agent", zh="已交给 Agent"),
    EventState.NO_REPLY: LocalizedText(en="No reply", zh="没有回复"),
    EventState.UNDELIVERED: LocalizedText(en="Undelivered", zh="未确认送达"),
    EventState.FAILED: LocalizedText(en="Failed", zh="失败"),
    EventState.TIMED_OUT: LocalizedText(en="Timed out", zh="超时"),
    EventState.INTERRUPTED: LocalizedText(en="Interrupted", zh="被中断"),
    EventState.STOPPED: LocalizedText(en="Stopped", zh="已停止"),
    EventState.DROPPED: LocalizedText(en="Dropped", zh="未处理"),
    EventState.RECALLED: LocalizedText(en="Recalled", zh="已撤回"),
    EventState.SKIPPED: LocalizedText(en="Skipped", zh="已跳过"),
    EventState.DISCARDED: LocalizedText(en="Discarded", zh="结论已丢弃"),
    EventState.PRUNED: LocalizedText(en="Pruned", zh="已清理"),
}

WENT_WRONG = frozenset({EventState.FAILED, EventState.TIMED_OUT, EventState.INTERRUPTED})
UNANSWERED = WENT_WRONG | {
    *(
        EventState.PENDING,
        EventState.DEFERRED,
        EventState.SET_ASIDE,
        EventState.WAITING,
        EventState.HELD,
        EventState.WORKING,
    ),
    *(
        EventState.SENDING,
        EventState.NO_REPLY,
        EventState.UNDELIVERED,
        EventState.STOPPED,
        EventState.DROPPED,
    ),
}

OBSOLETE_DELIVERY_STATES = (DeliveryState.SUPERSEDED, DeliveryState.DROPPED)
_NOT_ARRIVED = "delivery.state IN ('queued', 'sending', 'failed', 'uncertain')"
_REASONS: dict[str | None, EventState] = {
    Reason.RECALLED: EventState.RECALLED,
    Reason.STOPPED_WHILE_WAITING: EventState.DROPPED,
    Reason.RUN_MISSED: EventState.DROPPED,
    Reason.RUN_REFUSED: EventState.FAILED,
    Reason.GATE_FAILED: EventState.FAILED,
    Reason.COMMENT_UNREADABLE: EventState.FAILED,
    Reason.DOCUMENT_UNREADABLE: EventState.FAILED,
}
"""Decisions that are stored as ignored or refused, although the work was wanted and allowed."""
_UNANSWERED_REASONS = ", ".join(f"'{reason}'" for reason, state in _REASONS.items() if state in UNANSWERED)
MAY_BE_UNANSWERED = (
    f"(event.outcome IN ('pending', 'failed') OR event.reason IN ({_UNANSWERED_REASONS})"
    f" OR event.id IN (SELECT event_id FROM delivery WHERE {_NOT_ARRIVED})"
    " OR EXISTS (SELECT 1 FROM job_run WHERE job_run.event_id = event.id AND +job_run.status != 'succeeded')"
    " OR EXISTS (SELECT 1 FROM alert WHERE alert.event_id = event.id AND (+alert.state != 'started'"
    " OR alert.under_review OR EXISTS (SELECT 1 FROM review WHERE review.alert_id = alert.id)))"
    " OR EXISTS (SELECT 1 FROM mail WHERE mail.event_id = event.id AND (+mail.batch_id IN (SELECT sibling.batch_id"
    f" FROM delivery CROSS JOIN mail AS sibling ON sibling.event_id = delivery.event_id WHERE {_NOT_ARRIVED})"
    " OR NOT (COALESCE(mail.settled_by, '') = 'reply' OR EXISTS (SELECT 1 FROM turn"
    " WHERE turn.batch_id = mail.batch_id AND +turn.state = 'succeeded' AND turn.trigger != 'review')))))"
)
"""An SQL condition that is true of every event whose state is in `UNANSWERED`, and filters out most others."""

_DECISIONS: dict[str, EventState] = {
    Outcome.FAILED: EventState.SET_ASIDE,
    Outcome.DISMISSED: EventState.DISMISSED,
    Outcome.IGNORED: EventState.IGNORED,
    Outcome.REFUSED: EventState.REFUSED,
}
_TURNS: dict[str, EventState] = {
    TurnState.QUEUED: EventState.WAITING,
    TurnState.RUNNING: EventState.WORKING,
    TurnState.FAILED: EventState.FAILED,
    TurnState.TIMED_OUT: EventState.TIMED_OUT,
    TurnState.INTERRUPTED: EventState.INTERRUPTED,
    TurnState.CANCELLED: EventState.STOPPED,
}
_SCRIPTS: dict[str, EventState] = {
    JobRunStatus.QUEUED: EventState.WAITING,
    JobRunStatus.RUNNING: EventState.WORKING,
    JobRunStatus.SUCCEEDED: EventState.FINISHED,
    JobRunStatus.FAILED: EventState.FAILED,
    JobRunStatus.TIMED_OUT: EventState.TIMED_OUT,
    JobRunStatus.INTERRUPTED: EventState.INTERRUPTED,
    JobRunStatus.CANCELLED: EventState.STOPPED,
}
_SETTLEMENTS: dict[str | None, EventState] = {
    Settlement.RECALL: EventState.RECALLED,
    Settlement.SKIPPED: EventState.SKIPPED,
    Settlement.HANDED_TWICE: EventState.NO_REPLY,
    Settlement.TASK_OVER: EventState.DROPPED,
    Settlement.TURN: EventState.PRUNED,  # If the turn is still stored, `_of_turn` is used instead.
}
_PROGRESS = {
    "failed": EventState.FAILED,
    "stopped": EventState.STOPPED,
    "interrupted": EventState.INTERRUPTED,
}


def event_state(trail: Trail) -> EventState:
    event = trail.event
    if event.outcome == Outcome.PENDING:
        return EventState.DEFERRED if event.due_at else EventState.PENDING
    if decided := _REASONS.get(event.reason) or _DECISIONS.get(event.outcome):
        return decided
    if trail.mail:
        return _of_turn(trail, trail.mail, trail.turns[-1]) if trail.turns else _of_mail(trail, trail.mail)
    if trail.alert:
        return _of_alert(trail.alert)
    if trail.scripts:
        return _SCRIPTS[trail.scripts[-1].status]
    if event.outcome == Outcome.ACCEPTED or event.reason == Reason.JOB_STARTED:
        return EventState.PRUNED
    arrival = _arrival([one for one in trail.deliveries if not one.updates])
    return arrival if arrival and arrival != EventState.ANSWERED else EventState.HANDLED


def answers_in(trail: Trail) -> list[Delivery]:
    """The replies that count as an answer, which a progress card does only once it is complete."""
    unfinished = {
        uid
        for uid, card in trail.cards.items()
        if card.kind == CardKind.PROGRESS and card.view.get("state") != "done"
    }
    return [reply for reply in trail.replies if reply.uid not in unfinished]


def _of_alert(alert: Alert) -> EventState:
    if alert.state == AlertState.DROPPED:
        return EventState.RECALLED if alert.dropped_by == "recall" else EventState.DROPPED
    return {AlertState.QUEUED: EventState.WAITING, AlertState.HELD: EventState.HELD}.get(
        AlertState(alert.state), EventState.PRUNED
    )


def _of_turn(trail: Trail, mail: Mail, turn: Turn) -> EventState:
    if turn.state != TurnState.SUCCEEDED:
        if mail.settled_by == Settlement.RECALL or turn.halt == Halt.RECALL:
            return EventState.RECALLED
        if mail.state == MailState.WITHDRAWN:
            return EventState.DROPPED
        if any(approval.state == ApprovalState.OPEN for approval in trail.approvals):
            return EventState.HELD
        return _TURNS[turn.state]
    if is_silent_event_turn(turn):
        return EventState.SILENT
    if turn.trigger == "review":
        return _of_reviews(trail) or EventState.NO_REPLY
    ended = turn.finished_at or turn.created_at
    said = [
        one
        for one in trail.deliveries
        if one.uid == turn.card or (one.created_at >= ended and not is_from_a_tool(one))
    ]
    # An earlier turn's card can have ended in the same instant.
    said = [one for one in said if not one.updates or one.updates == turn.card]
    return _of_run(trail) or _arrival(said) or (EventState.ANSWERED if turn.address else EventState.FINISHED)


def _of_mail(trail: Trail, mail: Mail) -> EventState:
    """Returns the state of a mailbox item without a turn: an attached agent's, or one whose turn is yet to come."""
    if state := _of_reviews(trail) or _of_run(trail):
        return state
    answers = answers_in(trail)
    # Only the last call counts, since an agent may rephrase a failed one. A call's parts share `awaited_until`.
    last_call = [one for one in answers if one.awaited_until == answers[-1].awaited_until]
    if mail.letter.get("posted") and not answers:
        return _arrival(trail.deliveries) or EventState.ANSWERED
    if mail.state in (MailState.WAITING, MailState.RESERVED):
        return EventState.WAITING
    if state := _arrival(last_call):
        return state
    if mail.settled_by == Settlement.REPLY:
        return EventState.ANSWERED
    if state := _SETTLEMENTS.get(mail.settled_by):
        return state
    if mail.state != MailState.SETTLED:
        return {MailState.HELD: EventState.HELD, MailState.LEASED: EventState.WORKING}.get(
            MailState(mail.state), EventState.DROPPED
        )
    if trail.run and trail.run.is_open:
        return EventState.WORKING
    shown = (card.view.get("state", "") for card in trail.cards.values() if card.kind == CardKind.PROGRESS)
    otherwise = EventState.TAKEN if mail.kind in ("callback", "event") else EventState.NO_REPLY
    return next(filter(None, map(_PROGRESS.get, shown)), otherwise)


def _of_reviews(trail: Trail) -> EventState | None:
    verdicts = {review.verdict for review in trail.reviews}
    if "published" in verdicts:
        since = trail.reviews[0].created_at
        posted = [one for one in trail.deliveries if one.created_at >= since and not trail.is_elsewhere(one)]
        return _arrival([one for one in posted if not one.updates]) or EventState.ANSWERED
    return EventState.HELD if None in verdicts else EventState.DISCARDED if verdicts else None


def _of_run(trail: Trail) -> EventState | None:
    """Returns the state that a scheduled run gives its event, if any. Its report may go to targets in any chat."""
    if not (run := trail.run):
        return None
    if run.outcome == RunOutcome.SILENT:
        return EventState.SILENT
    if run.outcome == RunOutcome.FAILED:
        return EventState.FAILED
    if run.outcome != RunOutcome.SUCCESS or run.report is None:
        return None
    carriers = {uid for uids in run.deliveries.values() for uid in uids}
    arrival = _arrival([one for one in trail.deliveries if one.uid in carriers])
    return arrival or (EventState.ANSWERED if carriers else EventState.FINISHED)


def _arrival(deliveries: Sequence[Delivery]) -> EventState | None:
    if not (needed := [one for one in deliveries if one.state not in OBSOLETE_DELIVERY_STATES]):
        return None
    if any(one.is_given_up for one in needed):
        return EventState.UNDELIVERED
    if any(one.is_pending for one in needed):
        return EventState.SENDING
    return (
        EventState.DISMISSED
        if any(one.state == DeliveryState.DISMISSED for one in needed)
        else EventState.ANSWERED
    )
