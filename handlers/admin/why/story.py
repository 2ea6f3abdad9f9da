"""Puts an event's steps together as its story."""

import json
from collections.abc import Iterator, Sequence

from core.clock import Clock
from core.language import LocalizedText
from feishu.error_codes import localize_error
from handlers.admin.why.agent_steps import STAYED_SILENT, WENT_ON, mail_steps, settlement_of, turn_in_words
from handlers.admin.why.alert_steps import alert_steps
from handlers.admin.why.decision_steps import (
    blocking_event,
    decision_in_words,
    how_it_waited,
    how_it_was_found,
    waits_for_history,
    was_kept,
)
from handlers.admin.why.delivery_steps import (
    card_steps,
    click_steps,
    clicks_on,
    delivery_steps,
    recall_of,
    visible_deliveries,
)
from handlers.admin.why.states import EventState, event_state
from handlers.admin.why.steps import Step, sort_steps
from handlers.admin.why.trail import Trail
from handlers.automation.jobs.results import emitted_event_key
from handlers.base.identity import Identity
from handlers.base.services import Services
from storage.db.database import Database
from storage.models import Event, Job, JobApproval, JobRun, JobRunStatus, Outcome, RunOutcome, TurnState
from storage.reasons import Reason, Settlement
from storage.retention_rules import PRUNED

AWAITS_APPROVAL = LocalizedText(
    en="Script run {run} waits for the owner to approve the script.",
    zh="脚本运行 {run} 在等待所有者批准脚本。",
)
AWAITS_TURN = LocalizedText(en="Script run {run} waits for its turn.", zh="脚本运行 {run} 正在排队。")
RUNNING = LocalizedText(en="Script run {run} is going.", zh="脚本运行 {run} 正在进行。")
SILENT = LocalizedText(
    en="Script run {run} emitted nothing, so nobody was woken.",
    zh="脚本运行 {run} 没有发出事件，因此没有唤醒会话。",
)
EMITTED = LocalizedText(
    en="Script run {run} emitted an event: `larkwatch why {key}` follows it.",
    zh="脚本运行 {run} 发出了事件，可用 `larkwatch why {key}` 查看后续。",
)
UNFINISHED = LocalizedText(
    en="Script run {run} did not succeed. {error}", zh="脚本运行 {run} 没有成功。{error}"
)


async def script_steps(runs: Sequence[JobRun], *, with_errors: bool) -> list[Step]:
    return [
        Step(run.finished_at, "script", words)
        for run in runs
        for words in await _script_run_texts(run, with_errors)
    ]


async def _script_run_texts(run: JobRun, with_errors: bool) -> list[LocalizedText]:
    if run.status == JobRunStatus.QUEUED:
        is_approved = await Job.exists(id=run.job_id, approval=JobApproval.APPROVED)
        return [(AWAITS_TURN if is_approved else AWAITS_APPROVAL).format(run=run.id)]
    if run.status == JobRunStatus.RUNNING:
        return [RUNNING.format(run=run.id)]
    if not run.result:
        return [UNFINISHED.format(run=run.id, error=(run.error or "") if with_errors else "")]
    numbers = range(1, len(json.loads(run.result)["events"]) + 1)
    emitted = [EMITTED.format(run=run.id, key=emitted_event_key(run.id, number)) for number in numbers]
    return emitted or [SILENT.format(run=run.id)]


RECEIVED = LocalizedText(en="Received ({source}) and stored.", zh="已收到（{source}）并保存。")
DUPLICATE = LocalizedText(
    en="It came {count} more time(s), and was dealt with only once.",
    zh="又重复收到 {count} 次，只处理了一次。",
)
RETRIED = LocalizedText(
    en="It had been set aside, and the owner had it handled again.", zh="它曾被搁置，所有者要求重新处理。"
)
KEPT = LocalizedText(
    en="It was refused, and kept until its sender was let in.", zh="它曾被拒绝，一直保留到发送者获得授权。"
)
DISMISSED = LocalizedText(
    en="The owner dismissed it, so it stays unhandled.", zh="所有者已将它标为不再处理。"
)
RECALLED = LocalizedText(en="The message was recalled.", zh="消息被撤回。")
RUN_FAILED = LocalizedText(en="The schedule's run failed. {detail}", zh="定时任务的这次运行失败了。{detail}")
REPORT_AWAITED = LocalizedText(en="The agent has not sent its report yet.", zh="Agent 还没有发送结果。")
NO_TARGETS = LocalizedText(
    en="The report was stored, and its schedule sends it nowhere.",
    zh="结果已保存，定时任务没有设置发送目标。",
)
WAS_PRUNED = LocalizedText(en="The rest of its record has been pruned.", zh="其余记录已被清理。")


async def story_of(services: Services, trail: Trail, *, with_internals: bool = True) -> list[Step]:
    """Returns an event's steps. `with_internals` adds our own exceptions' text, and what happened in other chats."""
    event = trail.event
    opening = list(
        _up_to_the_decision(
            services.clock, services.database, services.identity, event, with_internals=with_internals
        )
    )
    if event.type == PRUNED:
        return [*opening, Step(None, "pruned", WAS_PRUNED)]
    later = await _after_the_decision(services, trail, with_internals=with_internals)
    if not (recall := await recall_of(event)):
        return opening + later
    # Among the steps of one instant, a recall comes before what it ended, and after what it did not.
    steps, step = opening + later, Step(recall.received_at, "recalled", RECALLED)
    had_effect = event_state(trail) == EventState.RECALLED
    for position, other in enumerate(steps[len(opening) - 1 :], start=len(opening) - 1):
        is_effect = had_effect and (
            other.kind in ("turn", "settled", "alert") or event.reason == Reason.RECALLED
        )
        if not other.at or other.at > recall.received_at or (other.at == recall.received_at and is_effect):
            return [*steps[:position], step, *steps[position:]]
    return [*steps, step]


def summary_of(clock: Clock, database: Database, identity: Identity, trail: Trail) -> LocalizedText | None:
    """The one sentence that best explains its state, for a list."""
    event, state = trail.event, event_state(trail)
    error = next((one.error for one in reversed(trail.deliveries) if one.error), None)
    if error and state in (EventState.UNDELIVERED, EventState.DISMISSED, EventState.SENDING):
        return localize_error(error)
    if trail.turns and trail.turns[-1].state != TurnState.SUCCEEDED:
        return turn_in_words(trail.turns[-1], trail, {})
    if state == EventState.FAILED and (error := _error_without_a_turn(trail)):
        return LocalizedText(en=error, zh=error)
    is_all_there_is = not (trail.mail or trail.alert or trail.scripts or event.outcome == Outcome.ACCEPTED)
    return decision_in_words(clock, database, identity, event) if is_all_there_is else None


def _error_without_a_turn(trail: Trail) -> str | None:
    return trail.scripts[-1].error if trail.scripts else trail.run.detail if trail.run else None


def _up_to_the_decision(
    clock: Clock, database: Database, identity: Identity, event: Event, *, with_internals: bool
) -> Iterator[Step]:
    yield Step(event.received_at, "received", how_it_was_found(event) or RECEIVED.format(source=event.source))
    if event.duplicates:
        yield Step(None, "duplicate", DUPLICATE.format(count=event.duplicates))
    if event.retried_at:
        yield Step(event.retried_at, "retried", KEPT if was_kept(event) else RETRIED)
    if waited := how_it_waited(event):
        yield Step(event.deferred_at, "deferred", waited)
    yield Step(
        event.decided_at,
        "decided",
        decision_in_words(clock, database, identity, event, with_internals=with_internals),
    )


async def _after_the_decision(services: Services, trail: Trail, *, with_internals: bool) -> list[Step]:
    event, mail, steps = trail.event, trail.mail, []
    if event.dismissed_at:
        steps.append(Step(event.dismissed_at, "dismissed", DISMISSED))
    if ahead := await blocking_event(services.clock, services.inbox, event):
        steps.append(Step(None, "waiting", ahead))
    if event.outcome == Outcome.PENDING and (
        behind := await waits_for_history(services.clock, services.database, event)
    ):
        steps.append(Step(None, "waiting", behind))
    deliveries = await visible_deliveries(services.database, trail, with_internals=with_internals)
    clicks = await clicks_on(event, deliveries)
    alert, verdicts = await alert_steps(
        services.settings, services.database, services.identity, trail, clicks
    )
    settlement = await settlement_of(services.database, trail, mail) if mail else None
    is_reply = mail is not None and mail.settled_by == Settlement.REPLY
    choices = [
        *await click_steps(
            services.clock, services.database, services.identity, clicks, with_internals=with_internals
        ),
        *verdicts,
    ]
    # This order decides only among the steps of one instant. A click comes before its effects, if its card was out.
    first_out = min(filter(None, (one.finished_at for one in deliveries)), default=None)
    steps += [*alert, *(step for step in choices if step.at not in (None, first_out))]
    steps += await mail_steps(services, trail, mail, with_internals=with_internals) if mail else []
    steps += [settlement] if settlement and is_reply else []
    steps += await script_steps(trail.scripts, with_errors=with_internals)
    steps += _run_steps(trail, with_internals=with_internals)
    steps += await delivery_steps(trail, deliveries, with_internals=with_internals)
    steps += [step for step in choices if step.at in (None, first_out)]
    steps += await card_steps(services.inbox, trail, deliveries)
    steps += [settlement] if settlement and not is_reply else []
    steps += [Step(None, "pruned", WAS_PRUNED)] if event_state(trail) == EventState.PRUNED else []
    return sort_steps(steps)


def _run_steps(trail: Trail, *, with_internals: bool) -> Iterator[Step]:
    """Yields the steps that a scheduled run adds to those of its agent."""
    if not (run := trail.run) or trail.scripts:
        return
    if run.is_open and trail.mail and trail.mail.settled_by in WENT_ON:
        yield Step(None, "run", REPORT_AWAITED)
    elif run.outcome == RunOutcome.SILENT and trail.turns:
        yield Step(run.finished_at, "run", STAYED_SILENT)
    elif run.outcome == RunOutcome.FAILED and trail.mail and not trail.turns:
        yield Step(run.finished_at, "run", RUN_FAILED.format(detail=run.detail if with_internals else ""))
    elif run.outcome == RunOutcome.SUCCESS and run.report and not any(run.deliveries.values()):
        yield Step(run.finished_at, "run", NO_TARGETS)
