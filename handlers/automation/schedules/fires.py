"""Handles a fire: records a run, then starts it, holds it at its gate or skips it.

A gated run is handled twice. First it asks for a check and waits, which frees its chat for other events. After the
check, `gates.worker` fires it again, and the verdict then shares one commit with the start of the run.
"""

from dataclasses import replace
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cards.automation.schedule import describe_gate_result
from cards.kit.text import clip
from core.clock import Clock
from core.errors import Refusal
from core.language import LocalizedText
from core.run_status import Firing, RunStatus
from handlers.access.checks import check_creator_access
from handlers.access.creators import Creator
from handlers.automation.gates.settings import Gate, query_for
from handlers.automation.gates.state import record_check, request_check
from handlers.automation.gates.verdict import (
    GateMemory,
    GateVerdict,
    QueryResult,
    changes_since,
    decide_verdict,
    describe_changes,
)
from handlers.automation.gates.worker import GATES
from handlers.automation.schedules import manager
from handlers.automation.schedules.actions import ScheduleAction, action_of, refuse_run
from handlers.automation.schedules.attached_runs import close_answered_runs
from handlers.automation.schedules.held_runs import hold_for_allowance
from handlers.automation.schedules.results import close_run, report_missed
from handlers.automation.schedules.settings import SchedulePlan
from handlers.base.feature import Effects
from handlers.base.metrics import count, observe_once_committed
from handlers.base.notices import notify_owner_and_others
from handlers.base.services import Services
from handlers.chat.guest_groups import check_creators_groups
from scheduler.fires import Fire, fire_event, rule_of
from scheduler.policies import GRACE, FireContext, decide
from storage.db.transaction import Transaction
from storage.models import Event, GateState, Outcome, Run, RunOutcome, Schedule
from storage.reasons import Reason
from storage.repositories import run_rows
from storage.repositories.inbox import Decision

ON_TIME = timedelta(minutes=3)

GATE_FAILED = LocalizedText(
    en="Gate check failed for schedule {id}: {name}", zh="定时任务 {id} 的运行条件检查失败：{name}"
)
KEEPS_CHECKING = LocalizedText(
    en="{error}\nNothing was started. It is checked again at each due time, and you are not told again"
    " until a check has worked.",
    zh="{error}\n本次没有运行。之后每次到点仍会检查；恢复正常之前，不再重复通知。",
)
GATE_REASONS = {
    GateVerdict.EMPTY: Reason.GATE_EMPTY,
    GateVerdict.UNCHANGED: Reason.GATE_UNCHANGED,
    GateVerdict.TOO_SOON: Reason.GATE_TOO_SOON,
    GateVerdict.DAILY_LIMIT: Reason.GATE_DAILY_LIMIT,
    GateVerdict.FAILED: Reason.GATE_FAILED,
}


async def hold_at_gate(
    tx: Transaction, services: Services, schedule: Schedule, gate: Gate, run: Run
) -> Decision | None:
    """Applies the gate. Returns None if the run may start, or else why it waits or ends. The caller saves the run."""
    state = await GateState.get_or_none(schedule_id=schedule.id) or GateState(
        schedule_id=schedule.id, memory={}, finding={}
    )
    if state.run_id not in (None, run.id) and await Run.exists(id=state.run_id, is_open=True):
        run.status = RunStatus(Firing.OVERLAP)
        await close_run(tx, services.clock, services.inbox, services.counts, schedule, run, None)
        return Decision(Outcome.IGNORED, Reason.RUN_OVERLAPS)
    finding = QueryResult.model_validate(state.finding) if state.finding and state.run_id == run.id else None
    try:
        query = query_for(services.settings, Creator.of(schedule), gate)
    except Refusal as refusal:
        finding = QueryResult(digest="", error=refusal.phrase.in_language(services.settings.lang))
    else:
        if not finding or (state.query, finding.digest) != (gate.query, query.digest):
            return await _ask_for_check(tx, services.clock, gate, run, state)
    return await _apply_verdict(tx, services, schedule, gate, run, state, finding)


async def _ask_for_check(tx: Transaction, clock: Clock, gate: Gate, run: Run, state: GateState) -> Decision:
    await request_check(tx, state, gate, run.id, clock.now())
    tx.signal(GATES)
    run.status = RunStatus(Firing.CHECKING)
    return Decision(Outcome.HANDLED, Reason.GATE_CHECKING, gate.query)


async def _apply_verdict(
    tx: Transaction,
    services: Services,
    schedule: Schedule,
    gate: Gate,
    run: Run,
    state: GateState,
    finding: QueryResult,
) -> Decision | None:
    now = services.clock.now()
    at = _counted_at(run, now)
    memory = (await _gate_memory(state)).as_of(at).after_checking(finding)
    verdict = decide_verdict(gate, memory, finding, at)
    if finding.error and state.verdict != GateVerdict.FAILED:
        await _notify_gate_failure(tx, services, schedule, finding.error)
    if verdict == GateVerdict.FIRED:
        run.changed_items = describe_changes(gate.query, len(finding.items), changes_since(memory, finding))
        memory = memory.after_firing(finding, at, run.id)
    elif verdict == GateVerdict.EMPTY:
        memory = memory.forgetting()
    await record_check(tx, state, memory, finding, verdict, now)
    if verdict == GateVerdict.FIRED:
        return None
    run.status = RunStatus(Firing.GATE_FAILED if finding.error else Firing.GATED)
    run.detail = describe_gate_result(verdict, finding.error).in_language(services.settings.lang)
    # It is not counted towards a pause: a tracker's outage ends by itself.
    await close_run(
        tx,
        services.clock,
        services.inbox,
        services.counts,
        schedule,
        run,
        RunOutcome.FAILED if finding.error else None,
    )
    return Decision(
        Outcome.REFUSED if finding.error else Outcome.IGNORED, GATE_REASONS[verdict], finding.error
    )


async def _gate_memory(state: GateState) -> GateMemory:
    """The gate's memory, updated for how its last run ended. A failed or skipped run's items count as new again.

    Those of an interrupted run do not: someone stopped it, or it may be partly done.
    """
    memory = GateMemory.model_validate(state.memory)
    last = await Run.get_or_none(id=memory.run_id) if memory.run_id else None
    if not last or last.is_open:
        return memory
    return memory.after_run(
        is_undone=last.outcome == RunOutcome.FAILED or last.status.firing == Firing.OFFLINE
    )


def _counted_at(run: Run, now: datetime) -> datetime:
    """The time at which a run counts for the gate's limits: its due time, unless it is late.

    Otherwise a slow check would make the next run of `every 6h` too soon for a gap of 6h.
    """
    return run.due_at if now - run.due_at < ON_TIME else now


async def _notify_gate_failure(tx: Transaction, services: Services, schedule: Schedule, error: str) -> None:
    title = GATE_FAILED.format(id=schedule.id, name=clip(schedule.name, 50))
    detail = KEEPS_CHECKING.format(error=error)
    await notify_owner_and_others(
        tx, services, [Creator.of(schedule).person], f"schedule {schedule.id} gate", title, detail
    )


OFFLINE_DETAIL = "larkwatch was not running."
OFFLINE_LONGER_DETAIL = "larkwatch was not running, now or at the further due times before the next record."
NOT_STARTED = {
    Firing.QUEUE: Reason.RUN_QUEUED,
    Firing.OVERLAP: Reason.RUN_OVERLAPS,
    Firing.OFFLINE: Reason.RUN_SKIPPED,
    Firing.MISSED: Reason.RUN_MISSED,
}


# Signalled when a run's fire is handled. `handlers.automation.schedules.tools.schedule_trigger` waits for it.
def run_topic(run_id: int) -> str:
    return f"run {run_id}"


async def on_fire(services: Services, event: Event) -> Effects:
    fire = Fire.model_validate(event.payload)
    seen = await Schedule.get(id=fire.schedule_id)
    await check_creators_groups(services, Creator.of(seen).person)
    action: ScheduleAction | Refusal
    try:
        creator = await check_creator_access(services.settings, services.identity, Creator.of(seen))
        action = await action_of(services, seen, creator)
    except Refusal as refusal:
        action = refusal

    async def effects(tx: Transaction) -> Decision:
        schedule = await Schedule.get(id=fire.schedule_id)
        if schedule.version != seen.version:
            # What was checked above is no longer what would run.
            again = replace(fire_event(schedule, fire), key=f"{event.key}:v{schedule.version}")
            await services.inbox.add(tx, [again])
            return Decision(Outcome.HANDLED, Reason.SCHEDULE_EDITED)
        run = await _record(tx, services, event, fire, schedule)
        tx.signal(run_topic(run.id))
        decision = await _fire(tx, services, event, fire, schedule, run, action)
        await run_rows.save(tx, run)
        if fire.run_id is None:
            count(tx, services.counts, "fires", run.status.firing.group)
            observe_once_committed(tx, services.counts, "fire_lag", run.fired_at - run.due_at)
        return decision

    return effects


async def _fire(
    tx: Transaction,
    services: Services,
    event: Event,
    fire: Fire,
    schedule: Schedule,
    run: Run,
    action: ScheduleAction | Refusal,
) -> Decision:
    now = services.clock.now()
    if fire.run_id is None:
        await close_answered_runs(tx, services, schedule)  # First, since one more failure may pause it.
    if run.finished_at:
        return Decision(Outcome.IGNORED, Reason.SCHEDULE_ENDED)
    if schedule.deleted_at or not (schedule.enabled or fire.trigger == "manual"):
        run.status = RunStatus(Firing.DELETED if schedule.deleted_at else Firing.PAUSED)
        run.is_open, run.finished_at = False, now
        return Decision(Outcome.IGNORED, Reason.SCHEDULE_ENDED)
    if isinstance(action, Refusal):
        return await refuse_run(tx, services, schedule, run, action)

    rule, plan = rule_of(schedule, services.workdays), SchedulePlan.of(schedule)
    await manager.warn_of_calendar(tx, services, rule, ZoneInfo(schedule.timezone), now)
    firing = Firing.RUN
    if fire.run_id is None:
        circumstances = FireContext(
            late=now - fire.due_at,
            recurs=rule.recurs,
            asleep=plan.wake_policy == "skip" and await action.is_asleep(),
            open_runs=await Run.filter(is_open=True, schedule_id=schedule.id).count(),
        )
        firing = decide(circumstances, plan.wake_policy, plan.overlap_policy)
    run.status, run.is_open = RunStatus(firing), firing in (Firing.RUN, Firing.QUEUE)
    needs_agent = action.granted is not None and firing in (Firing.RUN, Firing.QUEUE, Firing.OVERLAP)
    if needs_agent and (held := await hold_for_allowance(tx, services, schedule, run, recurs=rule.recurs)):
        return held
    if firing == Firing.RUN:
        gate = plan.gate if run.trigger == "scheduled" else None
        if gate and (held := await hold_at_gate(tx, services, schedule, gate, run)):
            return held
        return await action.start(tx, event, schedule, run)
    if firing == Firing.MISSED or (firing == Firing.OFFLINE and now - fire.due_at >= GRACE):
        await report_missed(tx, services, schedule, run)
    return Decision(Outcome.HANDLED if firing == Firing.QUEUE else Outcome.IGNORED, NOT_STARTED[firing])


async def _record(tx: Transaction, services: Services, event: Event, fire: Fire, schedule: Schedule) -> Run:
    now = services.clock.now()
    if fire.run_id:
        run = await Run.get(id=fire.run_id)
        run.event_id, run.fired_at = event.id, now
        return run
    if fire.passed:
        await _record_passed(tx, services, fire, schedule)
    run = run_rows.unsaved(schedule.id, Firing.QUEUE, due_at=fire.due_at, now=now)
    run.event_id = event.id
    await run_rows.save(tx, run)
    return run


async def _record_passed(tx: Transaction, services: Services, fire: Fire, schedule: Schedule) -> None:
    now = services.clock.now()
    passed = [
        run_rows.unsaved(schedule.id, Firing.OFFLINE, due_at=due_at, now=now, detail=OFFLINE_DETAIL)
        for due_at in fire.passed
    ]
    if fire.more_passed:
        passed[-1].detail = OFFLINE_LONGER_DETAIL
    await run_rows.add_all(tx, passed)
    # Do not report these as missed if this fire is too late and is reported itself, or if it catches up for them.
    is_lost = (
        now - fire.due_at < GRACE <= now - fire.passed[0]
        and SchedulePlan.of(schedule).wake_policy != "catch_up"
    )
    if is_lost and not schedule.deleted_at:
        await report_missed(tx, services, schedule, passed[0])
