"""Creates, updates, pauses, deletes and triggers schedules. Each change is implemented only here."""

from datetime import datetime
from zoneinfo import ZoneInfo

from tortoise.expressions import Q
from tortoise.queryset import QuerySet

from core.address import Address
from core.clock import Clock
from core.coercions import row_id
from core.errors import Refusal
from core.language import LocalizedText
from core.run_status import Firing
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights
from handlers.automation.gates.state import reset_gate_if_changed
from handlers.automation.job_binding import find_bindable_job
from handlers.automation.schedules.draft import ScheduleDraft
from handlers.automation.schedules.settings import CHECKBACK, SchedulePlan
from handlers.base.audit import Action, ChangedBy, Values, record_change
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from scheduler.fires import SCHEDULES, Fire, fire_event, rule_of
from scheduler.rules import Rule, anchor_of, caveat
from scheduler.workdays import Workdays
from sessions.hub import Sessions
from storage.db.transaction import Transaction
from storage.fields import EPOCH
from storage.models import Run, RunOutcome, Schedule
from storage.repositories import facts, run_rows, schedule_rows
from storage.repositories.inbox import Inbox

MAX_SCHEDULES_PER_CONVERSATION = 100
MAX_CHECKBACKS_PER_CONVERSATION = 20
GONE = LocalizedText(en="That schedule is no longer here.", zh="这个定时任务已经不存在了。")
CALENDAR_ENDS = LocalizedText(en="The holiday calendar is running out", zh="节假日数据即将用完")


def visible_to(actor: Actor) -> QuerySet[Schedule]:
    return actor.managed(Schedule.filter(deleted_at=None))


async def find(
    actor: Actor, schedule_id: str | int, *, argument: str = "schedule_id", deleted_too: bool = False
) -> Schedule:
    schedule = await Schedule.get_or_none(id=number) if (number := row_id(schedule_id)) else None
    unknown = f"`{argument}` names nothing that you can manage: list them to see those that there are."
    if not schedule or (schedule.deleted_at and not deleted_too):
        raise Refusal(unknown).shown_as(GONE)
    if not actor.may_manage(schedule):
        raise NeedsOwnerRights(unknown).shown_as(GONE)
    return schedule


async def create(tx: Transaction, services: Services, actor: Actor, draft: ScheduleDraft) -> Schedule:
    made_in = actor.conversation or (draft.origin.conversation if actor.creator.rank < 3 else "")
    if actor.creator.rank < 3:
        await _check_limit(made_in, draft.type)
    if draft.plan.job_id:
        await find_bindable_job(actor, draft.plan.job_id)
    schedule = Schedule(made_in=made_in, created_at=services.clock.now())
    await _store(tx, services, schedule, draft)
    await _record(tx, services.clock, actor.by, "created", schedule, after=_recorded(schedule))
    return schedule


async def update(
    tx: Transaction, services: Services, schedule: Schedule, draft: ScheduleDraft, by: ChangedBy
) -> None:
    if draft.next_run_at and schedule.enabled and not schedule.next_run_at and draft.creator.rank < 3:
        await _check_limit(schedule.made_in, draft.type)  # It had ended, and so was not counted.
    if draft.plan.job_id:
        await find_bindable_job(Actor(draft.creator, schedule.made_in), draft.plan.job_id)
    schedule.version += 1
    before, recorded = SchedulePlan.of(schedule), _recorded(schedule)
    await reset_gate_if_changed(tx, schedule, before.gate, draft.plan.gate)
    if _session_key(before, schedule.origin) != _session_key(draft.plan, draft.origin):
        schedule.session_id, schedule.session_since, schedule.runs_in_session = None, None, 0
    await _store(tx, services, schedule, draft)
    await _record(tx, services.clock, by, "changed", schedule, before=recorded, after=_recorded(schedule))


async def set_enabled(
    tx: Transaction,
    clock: Clock,
    workdays: Workdays,
    schedule: Schedule,
    by: ChangedBy,
    *,
    enabled: bool,
    because: str | None = None,
) -> None:
    """Pauses or resumes a schedule. Pausing stops no running work. Resuming counts from now, without catching up."""
    if enabled == schedule.enabled:
        return
    following = rule_of(schedule, workdays).next_after(clock.now()) if enabled else None
    if enabled and not following:
        raise Refusal(
            LocalizedText(
                en="Its time has passed, so there is nothing to resume: give it a new time, or run it now.",
                zh="它的时间已经过了，无法恢复。可以改一个新的时间，或立即运行。",
            )
        )
    await schedule_rows.set_enabled(tx, schedule, enabled=enabled, because=because, next_run_at=following)
    await _record(tx, clock, by, "resumed" if enabled else "paused", schedule, after={"because": because})
    if not enabled:
        await run_rows.drop_queued(tx, schedule.id, Firing.PAUSED, clock.now())
    tx.signal(SCHEDULES)


async def delete(
    tx: Transaction, clock: Clock, sessions: Sessions, schedule: Schedule, by: ChangedBy
) -> None:
    """Marks a schedule as deleted. The row stays, so that its past runs can still be explained."""
    now = clock.now()
    await _record(tx, clock, by, "removed", schedule, before=_recorded(schedule))
    await schedule_rows.mark_deleted(tx, schedule, now)
    await run_rows.drop_queued(tx, schedule.id, Firing.DELETED, now)
    withdrawn = await sessions.mailbox.withdraw_fires(tx, schedule.id)
    await run_rows.end_withdrawn(tx, withdrawn, RunOutcome.INTERRUPTED, "It was deleted first.", now)


async def run_now(tx: Transaction, clock: Clock, inbox: Inbox, schedule: Schedule) -> Run:
    """Starts one extra run, whatever the policies say. The schedule does not change."""
    now = clock.now()
    run = run_rows.unsaved(schedule.id, Firing.QUEUE, due_at=now, now=now, trigger="manual")
    await run_rows.save(tx, run)
    await fire_run(tx, inbox, schedule, run)
    return run


async def fire_run(tx: Transaction, inbox: Inbox, schedule: Schedule, run: Run) -> None:
    """Stores a fire for a recorded run. The work continues in `handlers.automation.schedules.fires.on_fire`."""
    fire = Fire.model_validate(
        {"schedule_id": schedule.id, "due_at": run.due_at, "trigger": run.trigger, "run_id": run.id}
    )
    await inbox.add(tx, [fire_event(schedule, fire)])


async def still_running(schedule: Schedule) -> list[Run]:
    return await Run.filter(is_open=True, schedule_id=schedule.id).exclude(
        status__in=(Firing.QUEUE, Firing.HELD, Firing.CHECKING)
    )


async def warn_of_calendar(
    tx: Transaction, services: Services, rule: Rule, zone: ZoneInfo, now: datetime
) -> None:
    """Tells the owner that the holiday calendar is running out: at most once a year, for all schedules together."""
    key = f"calendar warning {now.astimezone(zone).year}"
    if (warning := caveat(rule, now)) and await facts.get(key, str) is None:
        await facts.set(tx, key, warning.en)
        await notify_owner(tx, services, "calendar", CALENDAR_ENDS, warning)


def _recorded(schedule: Schedule) -> dict[str, object]:
    targets = [target.name for target in SchedulePlan.of(schedule).targets]
    described = {
        "name": schedule.name,
        "type": schedule.type,
        "when": schedule.spec,
        "timezone": schedule.timezone,
    }
    return described | {"chat": schedule.origin.chat} | schedule.plan | {"targets": targets or None}


async def _record(
    tx: Transaction,
    clock: Clock,
    by: ChangedBy,
    action: Action,
    schedule: Schedule,
    *,
    before: Values | None = None,
    after: Values | None = None,
) -> None:
    """A checkback is left out: it is an agent's own timer, and part of its work."""
    if schedule.type != CHECKBACK:
        await record_change(
            tx, clock, by, "schedule", action, f"#{schedule.id} {schedule.name}", before=before, after=after
        )


def _session_key(plan: SchedulePlan, origin: Address) -> tuple[object, ...]:
    """The settings that decide which session a schedule prompts."""
    return plan.session_id, plan.own_session, plan.run_mode, origin.conversation


async def _store(tx: Transaction, services: Services, schedule: Schedule, draft: ScheduleDraft) -> None:
    schedule.name, schedule.type, schedule.spec = draft.name, draft.type, draft.rule.spec
    schedule.timezone, schedule.origin, schedule.created_for = draft.zone.key, draft.origin, draft.created_for
    schedule.anchor_at = anchor_of(draft.rule)
    schedule.plan = draft.plan.model_dump(mode="json", exclude_defaults=True)
    schedule.creator = draft.creator.model_dump(mode="json", exclude_defaults=True)
    schedule.for_owner = draft.creator.is_owner
    if draft.next_run_at and schedule.enabled:
        schedule.next_run_at = draft.next_run_at
    await schedule_rows.save(tx, schedule)
    await warn_of_calendar(tx, services, draft.rule, draft.zone, services.clock.now())
    tx.signal(SCHEDULES)


async def _check_limit(conversation: str, kind: str) -> None:
    pending = Schedule.filter(
        Q(next_run_at__gte=EPOCH) | Q(enabled=False), made_in=conversation, deleted_at=None
    )
    if await pending.count() >= MAX_SCHEDULES_PER_CONVERSATION:
        raise Refusal(
            LocalizedText(
                en=f"This conversation has {MAX_SCHEDULES_PER_CONVERSATION} schedules, which is the limit: delete one.",
                zh=f"这个会话已有 {MAX_SCHEDULES_PER_CONVERSATION} 个定时任务，已达上限，请先删除一个。",
            )
        )
    if kind == CHECKBACK and await pending.filter(type=CHECKBACK).count() >= MAX_CHECKBACKS_PER_CONVERSATION:
        raise Refusal(
            f"This conversation has {MAX_CHECKBACKS_PER_CONVERSATION} checkbacks waiting: cancel one."
        )
