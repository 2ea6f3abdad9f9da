"""Checkbacks: an agent wakes its own conversation once, later, and may then end silently."""

from core.caller import Caller
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.operation import Arguments, Result
from handlers.access.actors import Actor
from handlers.access.authority import partial_list_note
from handlers.access.targets import origin_of
from handlers.automation.job_binding import find_bindable_job
from handlers.automation.schedules import manager
from handlers.automation.schedules.draft import ScheduleDraft, blame_argument, check_chain
from handlers.automation.schedules.records import in_zone
from handlers.automation.schedules.reminders import MAX_LISTED_SCHEDULES, cancel
from handlers.automation.schedules.settings import CHECKBACK, Prompt, SchedulePlan
from handlers.base.services import Services
from scheduler.durations import parse_duration
from scheduler.rules import Once, first_run
from scheduler.times import parse_time
from storage.db.transaction import Transaction
from storage.fields import EPOCH
from storage.models import Schedule


class CheckbackArguments(Arguments):
    after: str | None = None
    """How long from now, such as `30m`."""
    at: str | None = None
    """Or when, as ISO 8601."""
    reason: Prompt
    """Why you are coming back."""
    check: Prompt
    """What to check then, and when to tell people."""
    automation_job_id: str | None = None
    """Have this job's script check instead. You are woken only if it emits an event."""
    reply_to: str | None = None
    """The message that it concerns. By default, your current conversation."""
    chat_id: str | None = None


class Checkback(Result):
    checkback_id: str
    due_at: str
    reason: str
    check: str
    chat_id: str
    automation_job_id: str | None = None


class CheckbackList(Result):
    checkbacks: list[Checkback]
    note: str | None = None


class CheckbackName(Arguments):
    checkback_id: str


class Cancelled(Result):
    cancelled: bool
    """False if it had already come due, or been cancelled."""
    checkback_id: str


async def checkback_create(services: Services, caller: Caller, arguments: CheckbackArguments) -> Checkback:
    """Come back to this conversation once, later, with its context, to check on something such as a deployment.

    If all is well then, you may stay silent. To remind someone, use feishu_schedule_create. For work that repeats,
    schedule_create.
    """
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    origin = await origin_of(services, caller, reply_to=arguments.reply_to, chat_id=arguments.chat_id)
    job = await find_bindable_job(actor, arguments.automation_job_id) if arguments.automation_job_id else None
    plan = SchedulePlan(
        prompt=arguments.check,
        job_id=job.id if job else None,
        session_id=actor.creator.session_id,
        silent_ok=True,
        wake_policy="catch_up",
    )

    async def create(tx: Transaction) -> str:
        rule = _when(services.settings, services.clock, arguments)
        check_chain(actor.creator, rule)
        drafted = ScheduleDraft(
            name=arguments.reason,
            type=CHECKBACK,
            rule=rule,
            zone=services.settings.zone,
            next_run_at=rule.at,
            plan=plan,
            creator=actor.creator,
            origin=origin.address,
            created_for=origin.person,
        )
        return _checkback(await manager.create(tx, services, actor, drafted)).model_dump_json()

    return Checkback.model_validate_json(await services.database.write_once(caller.key, create))


async def checkback_list(services: Services, caller: Caller, arguments: Arguments) -> CheckbackList:
    """List the checkbacks that are still to come, the soonest first."""
    pending = manager.visible_to(await Actor.calling(services.sessions, services.identity, caller)).filter(
        type=CHECKBACK, next_run_at__gte=EPOCH
    )
    return CheckbackList(
        checkbacks=[
            _checkback(one) for one in await pending.order_by("next_run_at").limit(MAX_LISTED_SCHEDULES)
        ],
        note=partial_list_note(caller),
    )


async def checkback_cancel(services: Services, caller: Caller, arguments: CheckbackName) -> Cancelled:
    """Cancel a checkback that is no longer needed."""
    result = await cancel(services, caller, arguments.checkback_id, argument="checkback_id", kind=CHECKBACK)
    return Cancelled(cancelled=result.deleted, checkback_id=result.id)


def _when(settings: Settings, clock: Clock, arguments: CheckbackArguments) -> Once:
    if bool(arguments.after) == bool(arguments.at):
        raise Refusal("Give either `after`, such as 30m, or `at`.")
    now = clock.now()
    with blame_argument("after" if arguments.after else "at"):
        if arguments.after:
            rule = Once(settings.local(now + parse_duration(arguments.after)), now)
        else:
            rule = Once(parse_time(arguments.at or "", settings.zone))
        first_run(rule, now)
    return rule


def _checkback(schedule: Schedule) -> Checkback:
    plan = SchedulePlan.of(schedule)
    return Checkback(
        checkback_id=str(schedule.id),
        due_at=in_zone(schedule.next_run_at or schedule.created_at, schedule),
        reason=schedule.name,
        check=plan.prompt,
        automation_job_id=str(plan.job_id) if plan.job_id else None,
        chat_id=schedule.origin.chat,
    )
