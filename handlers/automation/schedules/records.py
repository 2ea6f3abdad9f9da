"""Schedules and runs as tool results and cards show them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from tortoise import BaseDBAsyncClient

from cards.automation.schedule import MissedView, ScheduleView, created_card, missed_card
from core.clock import Clock
from core.config.settings import Settings
from core.operation import Result
from core.run_status import Firing
from handlers.automation.gates.settings import CheckRecord, GateRecord
from handlers.automation.gates.state import gate_record, gate_view
from handlers.automation.schedules.settings import SchedulePlan
from handlers.base.directory import with_known_chat
from handlers.base.messenger import Messenger
from scheduler.fires import rule_of
from scheduler.rules import Every, caveat, next_runs
from scheduler.workdays import Workdays
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Delivery, DeliveryState, Run, Schedule

RUNS_SHOWN = 3
WORST_FIRST = (
    DeliveryState.FAILED,
    DeliveryState.UNCERTAIN,
    DeliveryState.QUEUED,
    DeliveryState.SENDING,
    DeliveryState.DISMISSED,
)


class RunDelivery(Result):
    target: str
    state: str
    """`sent`, `pending`, `failed` or `uncertain`."""
    message_id: str | None = None
    error: str | None = None


class RunRecord(Result):
    run_id: str
    schedule_id: str
    due_at: str
    fired_at: str
    trigger: str
    status: str
    """That it fired says nothing of how it went: that is `outcome`."""
    task_id: str | None
    job_run_id: str | None = None
    session_id: str | None
    outcome: str | None
    """`running`, `success`, `silent_success`, `failed` or `interrupted`."""
    detail: str | None = None
    delivery: list[RunDelivery]


class ExecutionRecord(Result):
    expert: str | None = None
    runtime: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    permission_policy: str | None = None
    workspace: str | None = None
    obstacle: str | None = None
    """In place of the rest: why a run could not start now."""


class ScheduleRecord(Result):
    schedule_id: str
    name: str
    spec: str
    timezone: str
    description: str
    """How the rule was read, in words."""
    enabled: bool
    paused_because: str | None = None
    next_run_at: str | None
    next_runs: list[str]
    schedule_type: str
    chat_id: str
    automation_job_id: str | None = None
    task: dict[str, Any] | None = None
    execution: ExecutionRecord | None = None
    """What it would run with now, whether it names that or inherits it."""
    prompt: str | None = None
    session: str | None = None
    own_session: dict[str, Any] | None = None
    run_mode: str | None = None
    rotate_after_runs: int | None = None
    rotate_after: str | None = None
    anchor_at: str | None = None
    deliver_to: list[str]
    silent_ok: bool
    stop_after_run: bool
    wake_policy: str
    overlap_policy: str
    gate: GateRecord | None = None
    last_check: CheckRecord | None = None
    warning: str | None = None
    note: str | None = None
    runs: list[RunRecord] | None = None


def upcoming(workdays: Workdays, schedule: Schedule) -> list[datetime]:
    """A schedule's next run times, in its own time zone."""
    if not schedule.next_run_at:
        return []
    later = next_runs(rule_of(schedule, workdays), schedule.next_run_at, RUNS_SHOWN - 1)
    return [moment.astimezone(ZoneInfo(schedule.timezone)) for moment in (schedule.next_run_at, *later)]


def schedule_record(
    settings: Settings, clock: Clock, workdays: Workdays, schedule: Schedule, *, note: str | None = None
) -> ScheduleRecord:
    plan, rule, language = (
        SchedulePlan.of(schedule),
        rule_of(schedule, workdays),
        settings.lang,
    )
    times = [moment.isoformat(timespec="seconds") for moment in upcoming(workdays, schedule)]
    prompts_a_session = schedule.type == "session-prompt"
    session = schedule.session_id or plan.session_id
    warning = caveat(rule, clock.now())
    return ScheduleRecord(
        schedule_id=str(schedule.id),
        name=schedule.name,
        spec=schedule.spec,
        timezone=schedule.timezone,
        description=rule.describe().in_language(language),
        enabled=schedule.enabled,
        paused_because=schedule.paused_because,
        next_run_at=times[0] if times else None,
        next_runs=times,
        schedule_type=schedule.type,
        chat_id=schedule.origin.chat,
        automation_job_id=str(plan.job_id) if plan.job_id else None,
        task=plan.task and plan.task.model_dump(exclude_none=True),
        prompt=plan.prompt or None,
        session=str(session) if prompts_a_session and session else None,
        own_session=plan.own_session and plan.own_session.model_dump(exclude_none=True),
        run_mode=plan.run_mode if prompts_a_session else None,
        rotate_after_runs=plan.rotate_after_runs,
        rotate_after=f"{plan.rotate_after_seconds // 60}m" if plan.rotate_after_seconds else None,
        anchor_at=in_zone(rule.anchor, schedule) if isinstance(rule, Every) else None,
        deliver_to=[target.name for target in plan.targets],
        silent_ok=plan.silent_ok,
        stop_after_run=plan.stop_after_run,
        wake_policy=plan.wake_policy,
        overlap_policy=plan.overlap_policy,
        gate=plan.gate and gate_record(plan.gate),
        warning=warning and warning.in_language(language),
        note=note,
    )


async def run_record(schedule: Schedule, run: Run) -> RunRecord:
    (record,) = await run_records([schedule], [run])
    return record


async def run_records(
    schedules: Sequence[Schedule], runs: Sequence[Run], *, on: BaseDBAsyncClient | None = None
) -> list[RunRecord]:
    """The records of runs that belong to `schedules`, with one query for all their deliveries."""
    uids = [uid for run in runs for parts in run.deliveries.values() for uid in parts]
    found = await Delivery.filter(uid__in=uids).using_db(on) if uids else []
    deliveries, by_id = {one.uid: one for one in found}, {one.id: one for one in schedules}
    return [_run_record(by_id[run.schedule_id], run, deliveries) for run in runs]


def _run_record(schedule: Schedule, run: Run, deliveries: Mapping[str, Delivery]) -> RunRecord:
    return RunRecord(
        run_id=str(run.id),
        schedule_id=str(schedule.id),
        due_at=in_zone(run.due_at, schedule),
        fired_at=in_zone(run.fired_at, schedule),
        trigger=run.trigger,
        status=str(run.status),
        task_id=run.task_id,
        job_run_id=str(run.status.job_run_id) if run.status.job_run_id else None,
        session_id=str(run.session_id) if run.session_id else None,
        outcome=run.outcome or ("running" if run.is_open and run.status.firing == Firing.RUN else None),
        detail=run.detail,
        delivery=[
            _delivered(target, [deliveries[uid] for uid in uids if uid in deliveries])
            for target, uids in run.deliveries.items()
        ],
    )


async def latest_runs(
    database: Database, schedule: Schedule, count: int, *, before: int | None = None
) -> list[RunRecord]:
    """The records of a schedule's latest runs, the newest first."""
    connection = database.read_connection
    runs = Run.filter(schedule_id=schedule.id).using_db(connection).order_by("-id").limit(count)
    return await run_records(
        [schedule], await (runs.filter(id__lt=before) if before else runs), on=connection
    )


def in_zone(moment: datetime, schedule: Schedule) -> str:
    return moment.astimezone(ZoneInfo(schedule.timezone)).isoformat(timespec="seconds")


def _delivered(target: str, parts: list[Delivery]) -> RunDelivery:
    """The delivery state for one target. A report in several parts has the state of its worst part."""
    parts = sorted(parts, key=lambda part: part.id)
    worst = next((part for state in WORST_FIRST for part in parts if part.state == state), None)
    state = "sent" if not worst else "pending" if worst.is_pending else worst.state
    if worst and worst.dismissed_at:
        state = DeliveryState.UNCERTAIN if worst.may_have_arrived else DeliveryState.FAILED
    message_id = parts[0].message_id if parts else None
    return RunDelivery(target=target, state=state, message_id=message_id, error=worst and worst.error)


def schedule_view(clock: Clock, workdays: Workdays, schedule: Schedule) -> ScheduleView:
    rule, plan = rule_of(schedule, workdays), SchedulePlan.of(schedule)
    return ScheduleView(
        id=schedule.id,
        name=schedule.name,
        type=schedule.type,
        rule=rule.describe(),
        zone=schedule.timezone,
        next_runs=upcoming(workdays, schedule),
        now=clock.now(),
        expert=plan.task.agent if plan.task else None,
        job_id=plan.job_id,
        text=plan.text,
        gate=plan.gate and gate_view(plan.gate),
        targets=[target.name for target in plan.targets],
        warning=caveat(rule, clock.now()),
    )


async def announce_schedule(
    tx: Transaction, clock: Clock, messenger: Messenger, workdays: Workdays, schedule: Schedule
) -> None:
    await messenger.send_card(
        tx, await with_known_chat(schedule.origin), created_card(schedule_view(clock, workdays, schedule))
    )


async def offer_to_run(tx: Transaction, messenger: Messenger, schedule: Schedule, run: Run) -> None:
    view = MissedView(
        id=schedule.id, name=schedule.name, due_at=run.due_at.astimezone(ZoneInfo(schedule.timezone))
    )
    await messenger.send_card(
        tx, await with_known_chat(schedule.origin), missed_card(view), event_id=run.event_id
    )
