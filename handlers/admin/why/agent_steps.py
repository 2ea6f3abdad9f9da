"""The steps of an accepted event, from its mailbox through its agent's turns."""

from collections.abc import Iterator, Mapping

from cards.agents.turn_status import NODE_OFFLINE, result_display
from cards.kit.text import DisplayText, day_and_time, sentences
from core.clock import Clock
from core.config.settings import Settings
from core.experts import WATCH
from core.language import LocalizedText, joined, quoted
from feishu.error_codes import localize_error
from handlers.admin.why.decision_steps import late_steps
from handlers.admin.why.reasons import RELEASES, SETTLEMENTS, TURNS
from handlers.admin.why.states import answers_in
from handlers.admin.why.steps import Step, people_named
from handlers.admin.why.trail import Trail
from handlers.agents.silence import is_silent_event_turn
from handlers.base.services import Services
from handlers.spending.ledger import day_of, end_of
from sessions.hosted.background import BACKGROUND
from sessions.hosted.hub import HostedSessions
from sessions.hub import Sessions
from storage.db.database import Database
from storage.models import (
    UNDER_WAY,
    Approval,
    ApprovalState,
    Batch,
    BatchState,
    Event,
    Halt,
    Mail,
    MailState,
    QuestionState,
    RunOutcome,
    Session,
    Turn,
    TurnState,
)
from storage.reasons import Settlement

HANDED = LocalizedText(en="Handed to {client}.", zh="已交给 {client}。")
HANDED_ON_RETRY = LocalizedText(en="Handed to {client} again, on request.", zh="应要求再次交给 {client}。")
STEERED = LocalizedText(
    en="Handed to {client} during a turn, which it steered.", zh="已交给 {client}，并入了正在进行的那一轮。"
)
PUT_BACK = LocalizedText(
    en="Handed over during a turn, which ended before the agent acted on it. It was queued again, marked as a repeat.",
    zh="曾在一轮进行中转交，但 Agent 还没处理，那一轮就结束了，因此重新排队，并标明是重复。",
)
WOKE = LocalizedText(
    en="Work that {client} had left in the background began a turn.",
    zh="{client} 留在后台的任务开始了新的一轮。",
)
STAYED_SILENT = LocalizedText(
    en="The agent found nothing to report, so nothing was sent.", zh="Agent 认为无需汇报，没有发送消息。"
)
BEING_STOPPED = LocalizedText(en="The turn is being stopped.", zh="正在停止这一轮。")
STOPPED_BY = LocalizedText(en="The turn was stopped by {person}.", zh="这一轮被 {person} 停止了。")
HALTS: dict[str | None, LocalizedText] = {
    Halt.REVOKE: LocalizedText(
        en="The turn was stopped, because whoever asked had lost access.",
        zh="发起人已失去授权，这一轮被停止了。",
    ),
    Halt.RECALL: LocalizedText(
        en="The turn was stopped, because the message was recalled.", zh="消息被撤回，这一轮被停止了。"
    ),
}
ASKED = LocalizedText(en="The agent asked for permission: {title}.", zh="Agent 请求权限：{title}。")
AWAITS_PERMISSION = LocalizedText(en="The agent waits for permission.", zh="Agent 正在等待批准。")
NOT_PERMITTED = LocalizedText(
    en="Nobody answered in time, so permission was denied.", zh="没有人及时答复，请求按拒绝处理。"
)
ANSWERS: dict[str, LocalizedText] = {
    ApprovalState.ALLOWED: LocalizedText(
        en="The agent could go ahead with that.", zh="Agent 获准执行该操作。"
    ),
    ApprovalState.DENIED: LocalizedText(en="The agent could not do that.", zh="Agent 未获准执行该操作。"),
    ApprovalState.EXPIRED: NOT_PERMITTED,
}
QUESTIONED = LocalizedText(en="The agent asked a question.", zh="Agent 提了一个问题。")
AWAITS_ANSWER = LocalizedText(en="The agent waits for an answer.", zh="Agent 正在等待回答。")
NOT_ANSWERED = LocalizedText(
    en="Nobody answered in time, so the agent went on without.", zh="没有人及时回答，Agent 已自行继续。"
)
TURN_HELD = LocalizedText(
    en="Waiting: the daily allowance is used up. It starts at midnight, or when the owner raises the allowance.",
    zh="正在等待：当天的额度已用完。零点重置或所有者提高额度后开始。",
)
MAX_APPROVALS = 10


def turn_steps(
    trail: Trail, client: str, names: Mapping[str, DisplayText], *, with_internals: bool
) -> Iterator[Step]:
    for turn in trail.turns:
        if trail.mail and trail.mail.steered_into == turn.id:
            yield Step(trail.mail.steered_at, "handed_over", STEERED.format(client=client))
        elif turn.started_at:
            wording = WOKE if turn.trigger == BACKGROUND else HANDED_ON_RETRY if turn.retry_of else HANDED
            yield Step(turn.started_at, "handed_over", wording.format(client=client))
        for approval in trail.approvals[-MAX_APPROVALS:] if with_internals else ():
            yield from _approval_steps(approval) if approval.turn_id == turn.id else ()
        for question in (one for one in trail.questions[-MAX_APPROVALS:] if one.turn_id == turn.id):
            yield Step(question.created_at, "turn", QUESTIONED)
            if question.state == QuestionState.EXPIRED:
                yield Step(question.closed_at, "turn", NOT_ANSWERED)
        yield Step(turn.finished_at, "turn", turn_in_words(turn, trail, names, with_internals=with_internals))


def turn_in_words(
    turn: Turn, trail: Trail, names: Mapping[str, DisplayText], *, with_internals: bool = True
) -> LocalizedText:
    if turn.state in UNDER_WAY and turn.halt:
        return BEING_STOPPED
    if turn.state == TurnState.QUEUED and turn.held_for:
        return TURN_HELD
    if turn.state == TurnState.QUEUED and turn.waits_for:
        return NODE_OFFLINE.format(node=turn.waits_for)
    if any(one.turn_id == turn.id and one.state == ApprovalState.OPEN for one in trail.approvals):
        return AWAITS_PERMISSION
    if any(one.turn_id == turn.id and one.state == QuestionState.OPEN for one in trail.questions):
        return AWAITS_ANSWER
    # Only a turn that is shown in a chat has shown its error there.
    error = (turn.error or "") if with_internals or turn.address else ""
    if turn.state == TurnState.CANCELLED and turn.fault:
        return joined([sentences(result_display("refused", turn.fault).cause), error], " ")
    if turn.state == TurnState.CANCELLED:
        person = names.get(turn.halted_by or "")
        stopped = HALTS.get(turn.halt) or (STOPPED_BY.format(person=person) if person else TURNS[turn.state])
        return joined([stopped, error], " ") if error else stopped
    if turn.state == TurnState.INTERRUPTED and not turn.started_at:
        return sentences(result_display("not_started", None).cause)
    if turn.state == TurnState.FAILED:
        cause = result_display("failed", turn.fault).cause
        return TURNS[turn.state].format(error=sentences(cause, localize_error(error) if error else None))
    return STAYED_SILENT if is_silent_event_turn(turn) else TURNS[turn.state]


def _approval_steps(approval: Approval) -> Iterator[Step]:
    """Yields the steps for a permission request and its outcome. A click or a reply that answered it has its own."""
    yield Step(approval.created_at, "permission", ASKED.format(title=quoted(approval.title)))
    if outcome := ANSWERS.get(approval.state):
        yield Step(approval.closed_at, "permission", outcome)


HANDED_AGAIN = LocalizedText(
    en="Handed over {count} times, marked as a repeat; last to {client}.",
    zh="共转交 {count} 次（已标明是重复），最近一次交给 {client}。",
)
RELEASED = LocalizedText(en="Taken back, because {cause}.", zh="已收回，因为{cause}。")
NOT_ANSWERED_YET = LocalizedText(en="The agent has not answered yet.", zh="Agent 还没有回复。")
STILL_HELD = LocalizedText(
    en="The agent still holds it, and may send more.", zh="Agent 还没有结束处理，可能还会发送内容。"
)
IN_DOUBT = LocalizedText(
    en="The agent may not have got it. Unless it shows that it has, it is handed over again.",
    zh="Agent 可能没有收到。除非它表明已收到，否则会再次转交。",
)
NOT_AGAIN = LocalizedText(
    en="It had been handed over already, and will not be again.",
    zh="它此前已经转交，之后不会再次转交。",
)
NO_AGENT = LocalizedText(
    en="Waiting: no agent is attached. `larkwatch mcp --print-config claude` shows how to attach one.",
    zh="正在等待：没有 Agent 在线。`larkwatch mcp --print-config claude` 会显示接入方法。",
)
AGENT_BUSY = LocalizedText(
    en="Waiting for the agent, which may be busy with what came before.",
    zh="正在等待 Agent，它可能还在处理之前的内容。",
)
RESERVED = LocalizedText(
    en="Kept for the call that waited for it, until that is known to have got it.",
    zh="在确认等待它的调用已经收到之前，它会一直保留。",
)
POSTED = LocalizedText(
    en="No agent came for the reminder in time, so larkwatch was to post it itself.",
    zh="没有 Agent 及时领取这个提醒，改由 larkwatch 直接发送。",
)
ANSWERED_IN_A_GROUP = LocalizedText(
    en="Answered by the agent, together with the later message {key}.",
    zh="Agent 已回复，是和之后的消息 {key} 一起回复的。",
)
MOVED_ON = LocalizedText(en="The agent went on watching.", zh="Agent 继续等待新消息。")
FOR_REVIEW = LocalizedText(en="The agent's conclusion was kept for review.", zh="Agent 的结论已提交审核。")
HELD_FOR_ALLOWANCE = LocalizedText(
    en="Held, because the daily allowance was used up.", zh="当天的额度已用完，暂缓处理。"
)
AWAITS_ALLOWANCE = LocalizedText(
    en="Waiting for the allowance: it resets on {time}, unless the owner raises it first.",
    zh="正在等待额度恢复：将在 {time}重置，所有者也可以提前提高额度。",
)
ALLOWANCE_RENEWED = LocalizedText(
    en="The allowance was raised or reset, so it went on.", zh="额度已提高或重置，继续处理。"
)
WENT_ON = (Settlement.CURSOR, Settlement.NEXT_WATCH)


async def mail_steps(services: Services, trail: Trail, mail: Mail, *, with_internals: bool) -> list[Step]:
    """Returns a mailbox item's steps, up to its handover to an attached agent or the end of its hosted turns."""
    connection = services.database.read_connection
    batch = await Batch.get_or_none(id=mail.batch_id, using_db=connection) if mail.batch_id else None
    steps = [Step(at, "waiting", text) for at, text in await late_steps(services.database, mail)]
    steps += _allowance_steps(services.settings, services.clock, mail)
    if mail.letter.get("posted") and trail.deliveries:
        steps.append(Step(trail.deliveries[0].created_at, "waiting", POSTED))
    if mail.steered_into and mail.steered_into not in [turn.id for turn in trail.turns]:
        steps.append(Step(mail.steered_at, "handed_over", PUT_BACK))
    if batch and trail.turns:
        names = await people_named(services.identity, (turn.halted_by for turn in trail.turns))
        steps += turn_steps(trail, batch.client_name, names, with_internals=with_internals)
    elif batch:
        steps += _handover_steps(mail, batch)
    if mail.state == MailState.WAITING:
        steps.append(
            Step(
                None,
                "waiting",
                await _cause_of_wait(services.database, services.sessions, services.hosting, mail),
            )
        )
    elif mail.state == MailState.RESERVED:
        steps.append(Step(None, "waiting", RESERVED))
    elif mail.state == MailState.LEASED and not trail.turns:
        steps.append(Step(None, "waiting", _while_leased(trail, mail, batch)))
    return steps


async def settlement_of(database: Database, trail: Trail, mail: Mail) -> Step | None:
    """Returns the step that says how a mailbox item was settled, or None if its turns' steps already say so.

    A recall that comes after a turn has taken the item does not count as settling it.
    """
    if not mail.settled_at or (trail.turns and mail.settled_by in (Settlement.TURN, Settlement.RECALL)):
        return None
    text = SETTLEMENTS.get(mail.settled_by or "")
    if mail.settled_by == Settlement.REPLY and trail.run and trail.run.outcome == RunOutcome.SILENT:
        text = STAYED_SILENT
    elif mail.settled_by == Settlement.REPLY and trail.reviews:
        text = FOR_REVIEW
    elif mail.answered_with not in (None, mail.event_id):
        named = await Event.get_or_none(id=mail.answered_with, using_db=database.read_connection)
        text = ANSWERED_IN_A_GROUP.format(key=named.key) if named else text
    elif mail.settled_by in WENT_ON and (trail.replies or mail.letter.get("run_id")):
        text = MOVED_ON
    return Step(mail.settled_at, "settled", text) if text else None


def _allowance_steps(settings: Settings, clock: Clock, mail: Mail) -> Iterator[Step]:
    if not mail.held_at:
        return
    yield Step(mail.held_at, "waiting", HELD_FOR_ALLOWANCE)
    if mail.state == MailState.HELD:
        resets_at = settings.local(end_of(settings, day_of(settings, clock.now())))
        yield Step(None, "waiting", AWAITS_ALLOWANCE.format(time=day_and_time(resets_at)))
    elif mail.state == MailState.WAITING or mail.handovers:
        yield Step(mail.queued_at, "waiting", ALLOWANCE_RENEWED)


def _handover_steps(mail: Mail, batch: Batch) -> Iterator[Step]:
    wording = HANDED_AGAIN if mail.handovers > 1 else HANDED
    yield Step(
        batch.returned_at, "handed_over", wording.format(client=batch.client_name, count=mail.handovers)
    )
    was_answered = mail.state == MailState.SETTLED and not (
        mail.settled_at and batch.closed_at and mail.settled_at > batch.closed_at
    )
    if batch.state == BatchState.RELEASED and not was_answered and batch.closed_because in RELEASES:
        yield Step(batch.closed_at, "handed_over", RELEASED.format(cause=RELEASES[batch.closed_because]))


def _while_leased(trail: Trail, mail: Mail, batch: Batch | None) -> LocalizedText:
    if mail.settled_by:  # It was recalled, or its sender lost access.
        return NOT_AGAIN
    if answers_in(trail):
        return STILL_HELD
    is_in_doubt = batch and batch.state in (BatchState.DOUBTFUL, BatchState.ABANDONED)
    return IN_DOUBT if is_in_doubt else NOT_ANSWERED_YET


async def _cause_of_wait(
    database: Database, sessions: Sessions, hosting: HostedSessions, mail: Mail
) -> LocalizedText:
    session = await Session.get(id=mail.session_id, using_db=database.read_connection)
    before = await hosting.turns.under_way_in(session.id)
    if before and before.waits_for:
        return NODE_OFFLINE.format(node=before.waits_for)
    has_agent = session.runtime != WATCH or await sessions.presence.is_attended(session.chat_id)
    return AGENT_BUSY if has_agent else NO_AGENT
