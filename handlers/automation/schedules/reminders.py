"""The tools for reminders, which are ordinary schedules whose fires come to the agent that set them."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import StringConstraints

from core.caller import Caller
from core.errors import Refusal
from core.operation import Arguments, Result
from core.zones import parse_zone
from handlers.access.actors import Actor
from handlers.access.authority import partial_list_note
from handlers.access.targets import origin_of
from handlers.automation.schedules import manager
from handlers.automation.schedules.draft import ScheduleDraft, blame_argument, check_chain
from handlers.automation.schedules.records import in_zone
from handlers.automation.schedules.settings import CHECKBACK, REMINDER, SchedulePlan
from handlers.base.services import Services
from scheduler.rules import Cron, Once, Rule
from scheduler.times import parse_time
from storage.db.transaction import Transaction
from storage.fields import EPOCH
from storage.models import Schedule

MAX_LISTED_SCHEDULES = 200


class CreateArguments(Arguments):
    label: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]
    """What to remind of. It is posted as it stands if no agent collects the reminder."""
    fire_at: str | None = None
    """When, as ISO 8601. With `cron`, the first run."""
    cron: str | None = None
    """To repeat: five fields, or six with leading seconds."""
    timezone: str | None = None
    """An IANA name, for `cron` and for a `fire_at` without an offset. By default, the server's."""
    reply_to: str | None = None
    """The message that asked for it. The reminder returns to that chat or topic."""
    chat_id: str | None = None
    """Or the chat to return to. With neither, it is your last batch's conversation."""


class Reminder(Result):
    id: str
    label: str
    fire_at_iso: str
    cron: str | None
    """Null only if it fires once. A rule that is not cron is given as it is, such as `workday 09:00`."""
    timezone: str
    chat_id: str


class ListedReminder(Reminder):
    fire_at: str
    schedule_type: str


class ReminderList(Result):
    schedules: list[ListedReminder]
    has_more: bool | None = None
    """There are later ones too: schedule_list pages through all."""
    note: str | None = None


class DeleteArguments(Arguments):
    id: str


class Deleted(Result):
    deleted: bool
    id: str


async def feishu_schedule_create(services: Services, caller: Caller, arguments: CreateArguments) -> Reminder:
    """Set a reminder: a label that comes back to you when it is due, once or on a cron rule.

    For work whose result is to be posted, use schedule_create. To look at something again later, checkback_create.
    """
    with blame_argument("timezone"):
        zone = parse_zone(arguments.timezone) if arguments.timezone else services.settings.zone
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    origin = await origin_of(services, caller, reply_to=arguments.reply_to, chat_id=arguments.chat_id)

    async def create(tx: Transaction) -> str:
        rule, first_run_at = _rule_of(arguments, zone, services.clock.now())
        check_chain(actor.creator, rule)
        drafted = ScheduleDraft(
            name=arguments.label,
            type=REMINDER,
            rule=rule,
            zone=zone,
            next_run_at=first_run_at,
            plan=SchedulePlan(
                session_id=actor.creator.session_id, wake_policy="catch_up", overlap_policy="allow"
            ),
            creator=actor.creator,
            origin=origin.address,
            created_for=origin.person,
        )
        return _reminder(await manager.create(tx, services, actor, drafted), first_run_at).model_dump_json()

    return Reminder.model_validate_json(await services.database.write_once(caller.key, create))


async def feishu_schedule_list(services: Services, caller: Caller, arguments: Arguments) -> ReminderList:
    """List the reminders and other schedules that are still to fire, the soonest first.

    `cron` is null only for what fires once: otherwise it holds the rule, which may be one like `workday 09:00`.
    """
    schedules = manager.visible_to(await Actor.calling(services.sessions, services.identity, caller)).exclude(
        type=CHECKBACK
    )
    found = (
        await schedules.filter(next_run_at__gte=EPOCH)
        .order_by("next_run_at", "id")
        .limit(MAX_LISTED_SCHEDULES + 1)
    )
    return ReminderList(
        schedules=[
            _listed(schedule, at) for schedule in found[:MAX_LISTED_SCHEDULES] if (at := schedule.next_run_at)
        ],
        has_more=len(found) > MAX_LISTED_SCHEDULES or None,
        note=partial_list_note(caller),
    )


async def feishu_schedule_delete(services: Services, caller: Caller, arguments: DeleteArguments) -> Deleted:
    """Cancel a reminder. For scheduled work, use schedule_delete, and for a checkback, checkback_cancel.

    `deleted` is false if it had already fired for the last time or been cancelled.
    """
    return await cancel(services, caller, arguments.id, argument="id", kind=REMINDER)


async def cancel(
    services: Services, caller: Caller, schedule_id: str, *, argument: str, kind: str
) -> Deleted:
    actor = await Actor.calling(services.sessions, services.identity, caller)

    async def delete(tx: Transaction) -> str:
        schedule = await manager.find(actor, schedule_id, argument=argument, deleted_too=True)
        if schedule.type != kind:
            what, tool = (
                ("checkback", "checkback_cancel")
                if schedule.type == CHECKBACK
                else ("schedule", "schedule_delete")
            )
            raise Refusal(f"`{argument}` names a {what}, not a {kind}: use {tool}.")
        is_pending = not schedule.deleted_at and (schedule.next_run_at is not None or not schedule.enabled)
        if is_pending:
            await manager.delete(tx, services.clock, services.sessions, schedule, actor.by)
        return Deleted(deleted=is_pending, id=str(schedule.id)).model_dump_json()

    return Deleted.model_validate_json(await services.database.write_once(caller.key, delete))


def _rule_of(arguments: CreateArguments, zone: ZoneInfo, now: datetime) -> tuple[Rule, datetime]:
    with blame_argument("fire_at"):
        first = parse_time(arguments.fire_at, zone) if arguments.fire_at else None
        if first and first <= now:
            raise Refusal(
                f"It is in the past: the time now is {now.astimezone(zone).isoformat(timespec='seconds')}."
            )
    first = first and first.astimezone(zone).replace(microsecond=0)
    if not arguments.cron:
        if not first:
            raise Refusal("Give `fire_at` for one reminder, `cron` for a repeating one, or both.")
        return Once(first), first
    with blame_argument("cron"):
        rule = Cron(arguments.cron, zone)
        if not (first := first or rule.next_after(now)):
            raise Refusal("It will never fire again.")
    return rule, first


def _reminder(schedule: Schedule, next_run_at: datetime) -> Reminder:
    return Reminder(
        id=str(schedule.id),
        label=schedule.name,
        fire_at_iso=in_zone(next_run_at, schedule),
        cron=None if schedule.spec.startswith("at ") else schedule.spec.removeprefix("cron "),
        timezone=schedule.timezone,
        chat_id=schedule.origin.chat,
    )


def _listed(schedule: Schedule, next_run_at: datetime) -> ListedReminder:
    reminder = _reminder(schedule, next_run_at)
    return ListedReminder(**dict(reminder), fire_at=reminder.fire_at_iso, schedule_type=schedule.type)
