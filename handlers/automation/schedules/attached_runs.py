"""Runs that an attached agent carries out. It ends one by sending with its `run_id`; otherwise the run times out."""

import asyncio
import json
from datetime import datetime, timedelta
from functools import partial

from cards.kit.text import describe_duration
from core.caller import Caller
from core.clock import Clock
from core.coercions import row_id
from core.errors import Forbidden, Refusal
from core.experts import WATCH
from core.language import LocalizedText
from core.run_status import RunStatus
from handlers.access.authority import check_may_report
from handlers.automation.schedules.results import (
    RenderedReport,
    ReportFormat,
    close_run,
    prerender_report,
    report_failure,
    report_missed,
    report_success,
)
from handlers.automation.schedules.settings import CHECKBACK, SchedulePlan
from handlers.base.sends import SendRequest, SendResult
from handlers.base.services import Services
from handlers.delivery.results import NotDelivered, posted_result, send_deadline, wait_for_parts
from scheduler.fires import rule_of
from scheduler.policies import GRACE, not_run
from sessions.hosted.tasks import DEFAULT_TIMEOUT_SECONDS
from storage.db.transaction import Transaction, bind
from storage.fields import EPOCH
from storage.models import Batch, Mail, MailState, Run, RunOutcome, Schedule
from storage.reasons import Settlement
from storage.repositories import run_rows

# Signalled when a run begins to wait for an attached agent's report. The work continues in `time_out_runs`, below.
RUN_DEADLINES = "run deadlines"
RUN_CHECK_INTERVAL = timedelta(minutes=5)
MAX_RUNS_PER_COMMIT = 20
NO_REPORT = LocalizedText(
    en="The attached agent took it, and sent no report with its run_id within {span}.",
    zh="在线的 Agent 已领取，但没有在 {span}内带 run_id 发送结果。",
)


def await_report(tx: Transaction, clock: Clock, plan: SchedulePlan, run: Run) -> None:
    run.check_at = clock.now() + min(RUN_CHECK_INTERVAL, _time_allowed(plan))
    tx.signal(RUN_DEADLINES)


async def take_report(services: Services, caller: Caller, request: SendRequest) -> SendResult | None:
    """Handles a send that has a `run_id`: it completes that run, and goes to the schedule's targets."""
    if not request.run_id:
        return None
    run_id, report = request.run_id.strip(), request.text
    if caller.scope:
        raise Forbidden("`run_id` is for attached agents: your answer is your report, so leave it out.")
    check_may_report(caller, run_id)
    form: ReportFormat = "markdown" if request.is_markdown else "text"
    ahead = await asyncio.to_thread(prerender_report, services.settings, report, form)

    async def store(tx: Transaction) -> str:
        return json.dumps((await _complete_run(tx, services, run_id, report, form, ahead)).deliveries)

    targets: dict[str, list[str]] = json.loads(await services.database.write_once(caller.key, store))
    until, deliveries, failures = send_deadline(services.clock, caller), [], {}
    for target, uids in targets.items():
        try:
            deliveries += await wait_for_parts(services.outbox, uids, until)
        except NotDelivered as failure:
            failures[target] = str(failure)
    if failures and not deliveries:
        causes = " ".join(f"To {target}: {cause}" for target, cause in failures.items())
        raise NotDelivered(f"{causes} The run is complete all the same, so do not use its `run_id` again.")
    if not deliveries:
        return SendResult(message_id="", chat_id="", sent=False, msg_type="", silent=True)
    is_complete = not any(delivery.is_pending for delivery in deliveries)
    first = deliveries[0]
    msg_type = first.content.get("msg_type", first.address.kind)  # Only a chat's messages have a type.
    return SendResult(
        **dict(posted_result(first, complete=is_complete)), msg_type=msg_type, failed_targets=failures or None
    )


async def _complete_run(
    tx: Transaction, services: Services, run_id: str, report: str, form: ReportFormat, ahead: RenderedReport
) -> Run:
    run = await Run.get_or_none(id=number) if (number := row_id(run_id)) else None
    session = await services.sessions.directory.get(run.session_id) if run and run.session_id else None
    mail = await Mail.get(event_id=run.event_id) if run and session and session.runtime == WATCH else None
    if not (run and mail and mail.handovers and mail.letter["run_id"]):
        raise Refusal(
            "`run_id` names no run that was handed to an attached agent: pass it as the watch gave it."
        )
    # An ending that we only inferred has a detail that says so, and a late report replaces it.
    if run.outcome and not run.detail:
        raise Refusal("`run_id` names a run that is already complete: send anything more without it.")
    run.detail = None
    await services.sessions.mailbox.settle(tx, [] if mail.settled_at else [mail], by=Settlement.REPLY)
    await report_success(
        tx, services, await Schedule.get(id=run.schedule_id), run, report, form=form, ahead=ahead
    )
    await run_rows.save(tx, run)
    return run


async def close_answered_runs(tx: Transaction, services: Services, schedule: Schedule) -> None:
    """Closes the schedule's attached runs that were answered or timed out. Call it before checking for overlap."""
    for run in await Run.filter(is_open=True, schedule_id=schedule.id, check_at__gte=EPOCH):
        await _check_run(tx, services, schedule, run)


async def time_out_runs(services: Services) -> None:
    await services.database.run_worker(
        RUN_DEADLINES, partial(services.database.write, bind(_check_due_runs, services))
    )


async def _check_due_runs(tx: Transaction, services: Services) -> datetime | None:
    awaited = Run.filter(is_open=True, check_at__gte=EPOCH).order_by("check_at")
    for run in await awaited.filter(check_at__lte=services.clock.now()).limit(MAX_RUNS_PER_COMMIT):
        await _check_run(tx, services, await Schedule.get(id=run.schedule_id), run)
    following = await awaited.first()
    return following.check_at if following else None


async def _check_run(tx: Transaction, services: Services, schedule: Schedule, run: Run) -> None:
    now, plan = services.clock.now(), SchedulePlan.of(schedule)
    mail = await Mail.get(event_id=run.event_id)
    allowed = _time_allowed(plan)
    is_waiting = mail.state in (MailState.WAITING, MailState.HELD)
    since = (await Batch.get(id=mail.batch_id)).returned_at if mail.batch_id else run.fired_at
    run.check_at = now + (
        RUN_CHECK_INTERVAL if is_waiting else min(RUN_CHECK_INTERVAL, since + allowed - now)
    )
    if mail.settled_by == Settlement.REPLY:
        run.detail = "The agent replied without the run_id, so its targets were not used."
        await close_run(
            tx, services.clock, services.inbox, services.counts, schedule, run, RunOutcome.SUCCESS
        )
    elif is_waiting and plan.wake_policy != "catch_up" and now - run.fired_at >= GRACE:
        await services.sessions.mailbox.withdraw(tx, [mail], by=Settlement.TOO_LATE)
        run.status = RunStatus(not_run(recurs=rule_of(schedule, services.workdays).recurs))
        await report_missed(tx, services, schedule, run)
        await close_run(tx, services.clock, services.inbox, services.counts, schedule, run, None)
    elif not is_waiting and now - since >= allowed:
        # Settle the item, or an agent would get it again after we have reported the run as ended.
        await services.sessions.mailbox.settle(tx, [] if mail.settled_at else [mail], by=Settlement.NO_REPORT)
        if schedule.type == CHECKBACK:
            run.detail = "The agent took it, and sent nothing."
            await close_run(
                tx, services.clock, services.inbox, services.counts, schedule, run, RunOutcome.SILENT
            )
        else:
            error = NO_REPORT.format(span=describe_duration(allowed))
            await report_failure(tx, services, schedule, run, RunOutcome.FAILED, error)
    await run_rows.save(tx, run)


def _time_allowed(plan: SchedulePlan) -> timedelta:
    return timedelta(seconds=plan.task.timeout_seconds if plan.task else DEFAULT_TIMEOUT_SECONDS)
