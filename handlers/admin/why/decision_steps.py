"""The wording of an event's decision, and of what delayed it: a temporary failure or downtime."""

from datetime import datetime

from cards.kit.text import describe_duration
from core.clock import Clock
from core.language import LocalizedText
from feishu.error_codes import localize_error
from handlers.admin.why.reasons import DECISIONS
from handlers.admin.why.trail import message_in
from handlers.base.identity import Identity
from handlers.group_watch.history import HISTORY
from storage.db.database import Database
from storage.models import Event, HistoryCursor, LateRequest, Mail, MailState, Outcome, Wait
from storage.repositories.inbox import Inbox
from storage.retention_rules import PRUNED

DEFERRED_BY_FAILURE = LocalizedText(
    en="Put off by a temporary failure. Failed attempts: {count}.",
    zh="因暂时性故障而暂缓处理，已失败 {count} 次。",
)
FOLLOWED = LocalizedText(
    en="Put off, to stay behind an earlier event that was waiting.",
    zh="为保持顺序而暂缓处理：更早的事件还在等待。",
)
NEXT_ATTEMPT = LocalizedText(
    en="Waiting to be tried again in {span}. The last attempt failed: {cause}",
    zh="正在等待，{span}后重试。上一次失败的原因：{cause}",
)
DUE = LocalizedText(
    en="Due to be tried again now. The last attempt failed: {cause}", zh="即将重试。上一次失败的原因：{cause}"
)
IN_LINE = LocalizedText(
    en="Waiting for its turn, after an earlier event.", zh="正在排队，等待更早的事件处理完。"
)
AHEAD = LocalizedText(en="Ahead of it is {key}. {state}", zh="排在它前面的是 {key}。{state}")


def was_kept(event: Event) -> bool:
    """Whether it was refused, and passed on once its sender was let in. `Inbox.requeue` sets both times at once."""
    return event.retried_at is not None and event.retried_at == event.deferred_at


def how_it_waited(event: Event) -> LocalizedText | None:
    if not event.deferred_at or (was_kept(event) and not event.attempts):
        return None
    return DEFERRED_BY_FAILURE.format(count=event.attempts) if event.attempts else FOLLOWED


def why_it_waits(clock: Clock, event: Event) -> LocalizedText | None:
    if not event.due_at:
        return None
    if event.reason == Wait.IN_LINE:
        return IN_LINE
    cause = localize_error(event.detail or "")
    if (left := event.due_at - clock.now()).total_seconds() < 1:
        return DUE.format(cause=cause)
    return NEXT_ATTEMPT.format(span=describe_duration(left), cause=cause)


async def blocking_event(clock: Clock, inbox: Inbox, event: Event) -> LocalizedText | None:
    if not (event.reason == Wait.IN_LINE and event.order_key):
        return None
    first = await inbox.first_in_line(event.chat_id, event.order_key)
    if not first or first.id == event.id:
        return None
    return AHEAD.format(key=first.key, state=why_it_waits(clock, first))


UNDECIDED = LocalizedText(en="Not decided yet. {cause}", zh="还没有处理。{cause}")
OTHER_DECISION = LocalizedText(en="{outcome}: {reason} {detail}", zh="{outcome}：{reason} {detail}")
IN_PRIVATE_ONLY = LocalizedText(en="the owner can see the cause.", zh="所有者可以查看原因。")
DETAIL_PRUNED = LocalizedText(en="(pruned)", zh="（已清理）")


def decision_in_words(
    clock: Clock, database: Database, identity: Identity, event: Event, *, with_internals: bool = True
) -> LocalizedText:
    if waits := why_it_waits(clock, event):
        return waits
    if event.outcome == Outcome.PENDING:
        cause = identity.problem or database.problem
        return UNDECIDED.format(cause=cause if cause and with_internals else "")
    detail: LocalizedText | str = event.detail or ""
    if event.type == PRUNED:
        detail = DETAIL_PRUNED
    elif event.outcome in (Outcome.FAILED, Outcome.DISMISSED) and not with_internals:
        detail = IN_PRIVATE_ONLY
    wording = DECISIONS.get(event.reason or "", OTHER_DECISION)
    return wording.format(outcome=event.outcome, reason=event.reason, detail=detail)


FOUND = LocalizedText(
    en="Found in the chat's history {age} after it was written, since no event had brought it, and stored.",
    zh="没有收到它的事件，在发出 {age}后从历史消息里找到并保存。",
)
BEHIND_HISTORY = LocalizedText(
    en="We are just back, and first read what was missed in this chat.",
    zh="刚刚恢复在线，正在先读取这个会话里错过的消息。",
)
ASKED = LocalizedText(
    en="It had grown old before it could start, so its sender was asked whether to run it.",
    zh="它在能开始处理之前已过去太久，所以询问了发送者是否还要运行。",
)
RUN = LocalizedText(en="Run was chosen.", zh="已选择运行。")
UNANSWERED = LocalizedText(
    en="Waiting for its sender to choose Run or Skip.", zh="正在等待发送者选择运行或跳过。"
)


def how_it_was_found(event: Event) -> LocalizedText | None:
    message = message_in(event) if event.source == HISTORY else None
    written_at = message.created_at if message else None
    return FOUND.format(age=describe_duration(event.received_at - written_at)) if written_at else None


async def waits_for_history(clock: Clock, database: Database, event: Event) -> LocalizedText | None:
    held = HistoryCursor.filter(chat_id=event.chat_id, held_until__gt=clock.now())
    return BEHIND_HISTORY if await held.using_db(database.read_connection).exists() else None


async def late_steps(database: Database, mail: Mail) -> list[tuple[datetime | None, LocalizedText]]:
    steps: list[tuple[datetime | None, LocalizedText]] = []
    for request in await LateRequest.filter(mail_id=mail.id).using_db(database.read_connection):
        steps.append((request.asked_at, ASKED))
        if request.choice == "run":
            steps.append((request.answered_at, RUN))
    return [*steps, (None, UNANSWERED)] if mail.state == MailState.HELD and not mail.held_for else steps
