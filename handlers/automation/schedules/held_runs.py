"""What becomes of a run whose creator has used up their daily allowance."""

from dataclasses import replace

from core.address import Address
from core.run_status import Firing, RunStatus
from handlers.access.creators import Creator
from handlers.automation.schedules.overdue_runs import REMINDER_TEXT
from handlers.automation.schedules.results import close_run
from handlers.automation.schedules.settings import REMINDER
from handlers.base.directory import with_known_chat
from handlers.base.services import Services
from handlers.spending.allowance import used_up
from handlers.spending.holds import tell_of_held_work
from scheduler.fires import Fire, fire_event
from sessions.updates import AllowanceRenewed, Update
from storage.db.transaction import Transaction
from storage.models import Outcome, Run, RunOutcome, Schedule
from storage.reasons import Reason
from storage.repositories.inbox import Decision


async def hold_for_allowance(
    tx: Transaction, services: Services, schedule: Schedule, run: Run, *, recurs: bool
) -> Decision | None:
    """Returns None if the run may start. Otherwise it waits, or is skipped if one does already. The caller saves it."""
    creator = Creator.of(schedule)
    if creator.is_owner or not (allowance := await used_up(services, creator.person)):
        return None
    origin = await with_known_chat(schedule.origin)
    await tell_of_held_work(tx, services, allowance, origin, run.event_id)
    if schedule.type == REMINDER:
        return await _post_reminder(tx, services, schedule, run, origin)
    waiting = Run.filter(is_open=True, schedule_id=schedule.id, status=Firing.HELD).exclude(id=run.id)
    will_come_again = recurs or run.trigger == "manual"
    if run.status.firing == Firing.OVERLAP or (will_come_again and await waiting.exists()):
        run.status, run.is_open, run.finished_at = (
            RunStatus(Firing.OVER_ALLOWANCE),
            False,
            services.clock.now(),
        )
        return Decision(Outcome.IGNORED, Reason.RUN_OVER_ALLOWANCE)
    run.status, run.is_open = RunStatus(Firing.HELD), True
    return Decision(Outcome.HANDLED, Reason.RUN_HELD)


async def _post_reminder(
    tx: Transaction, services: Services, schedule: Schedule, run: Run, origin: Address
) -> Decision:
    """A reminder is no use late, and its label costs nothing."""
    await services.messenger.send_text(
        tx,
        origin,
        REMINDER_TEXT.format(label=schedule.name),
        event_id=run.event_id,
        mentions=(schedule.created_for,) if schedule.created_for and origin.is_group else (),
    )
    run.status = RunStatus(Firing.RUN)
    await close_run(tx, services.clock, services.inbox, services.counts, schedule, run, RunOutcome.SUCCESS)
    return Decision(Outcome.HANDLED, Reason.REMINDER_OVER_ALLOWANCE)


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if not isinstance(update, AllowanceRenewed):
        return
    for run in await Run.filter(is_open=True, status=Firing.HELD).order_by("id"):
        schedule = await Schedule.get(id=run.schedule_id)
        # Tasks may have taken the room already: the run is then held anew, and so is released again.
        # An edit may have given the schedule another creator since it was held.
        person = Creator.of(schedule).person
        if person == update.person or not await used_up(services, person):
            fire = {
                "schedule_id": schedule.id,
                "due_at": run.due_at,
                "trigger": run.trigger,
                "run_id": run.id,
            }
            event = fire_event(schedule, Fire.model_validate(fire))
            # A run can be held more than once, each time by another event.
            await services.inbox.add(tx, [replace(event, key=f"{event.key}:after{run.event_id}")])
