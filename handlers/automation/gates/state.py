"""A gate's stored state: asking for a check, recording it, reading it back, and forgetting it."""

from datetime import datetime
from zoneinfo import ZoneInfo

from cards.automation.schedule import GateCheckView, GateView, describe_gate_result
from core.language import Language
from handlers.automation.gates.settings import CheckRecord, Gate, GateRecord, gap_of
from handlers.automation.gates.verdict import GateMemory, GateVerdict, QueryResult
from storage.db.transaction import Transaction
from storage.models import GateState, Schedule


def gate_record(gate: Gate) -> GateRecord:
    return GateRecord(
        query=gate.query, fire_on=gate.fire_on, max_per_day=gate.max_per_day, min_gap=gap_of(gate)
    )


def gate_view(gate: Gate) -> GateView:
    return GateView.model_validate(gate_record(gate).model_dump())


async def last_check(schedule: Schedule) -> GateCheckView | None:
    state = await GateState.get_or_none(schedule_id=schedule.id)
    if not (state and state.checked_at and state.verdict):
        return None
    at = state.checked_at.astimezone(ZoneInfo(schedule.timezone))
    return GateCheckView(at=at, verdict=state.verdict, matches=state.matches, error=state.error)


async def check_record(schedule: Schedule, language: Language) -> CheckRecord | None:
    if not (check := await last_check(schedule)):
        return None
    return CheckRecord(
        checked_at=check.at.isoformat(timespec="seconds"),
        decision=check.verdict,
        description=describe_gate_result(check.verdict, check.error).in_language(language),
        matches=None if check.error else check.matches,
    )


async def request_check(tx: Transaction, state: GateState, gate: Gate, run_id: int, now: datetime) -> None:
    state.run_id, state.query, state.check_at = run_id, gate.query, now
    state.holder, state.epoch, state.finding = None, state.epoch + 1, {}
    await tx.save(state)


async def record_check(
    tx: Transaction,
    state: GateState,
    memory: GateMemory,
    finding: QueryResult,
    verdict: GateVerdict,
    now: datetime,
) -> None:
    state.memory = memory.model_dump(mode="json")
    state.run_id, state.check_at, state.finding = None, None, {}
    state.checked_at, state.verdict, state.error = now, verdict, finding.error
    state.matches = len(finding.items)
    await tx.save(state)


async def reset_gate_if_changed(
    tx: Transaction, schedule: Schedule, before: Gate | None, after: Gate | None
) -> None:
    if (before and (before.query, before.fire_on)) == (after and (after.query, after.fire_on)):
        return
    if state := await GateState.get_or_none(schedule_id=schedule.id):
        state.memory = GateMemory.model_validate(state.memory).forgetting().model_dump(mode="json")
        state.checked_at = state.verdict = state.error = None
        await tx.save(state)
