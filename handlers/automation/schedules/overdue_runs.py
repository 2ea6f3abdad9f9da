"""Handles runs that nobody takes in time: a reminder is posted, and a run for an offline node is skipped."""

from datetime import datetime, timedelta
from functools import partial

from cards.kit.text import day_and_time
from core.language import LocalizedText
from core.run_status import Firing, RunStatus
from handlers.automation.schedules.results import close_run, report_missed
from handlers.automation.schedules.settings import SchedulePlan
from handlers.base.services import Services
from scheduler.fires import rule_of
from scheduler.policies import GRACE, not_run
from sessions.hosted.turns import TurnOutcome
from sessions.mailbox.items import FireItem
from sessions.mailbox.store import DEADLINES, HOSTED_MAIL, Mailbox
from storage.db import sql
from storage.db.transaction import Transaction, bind
from storage.models import Mail, MailState, Run, RunOutcome, Schedule, Turn, TurnState
from storage.reasons import Settlement
from storage.repositories import run_rows

RUNS_WAITING_FOR_NODE = (
    "SELECT * FROM run WHERE is_open AND session_id IN"
    " (SELECT session_id FROM turn WHERE state = 'queued' AND waits_for IS NOT NULL) ORDER BY id"
)


async def skip_overdue_runs(services: Services) -> None:
    async def step() -> datetime | None:
        is_any = await sql.rows(RUNS_WAITING_FOR_NODE)
        return await services.database.write(bind(_skip_overdue, services)) if is_any else None

    if services.database.roster.is_shared:
        await services.database.run_worker(HOSTED_MAIL, step)


async def _skip_overdue(tx: Transaction, services: Services) -> datetime | None:
    deadlines = []
    for run in await sql.models(Run, RUNS_WAITING_FOR_NODE):
        schedule = await Schedule.get(id=run.schedule_id)
        policy = SchedulePlan.of(schedule).wake_policy
        deadline = run.fired_at if policy == "skip" else run.fired_at + GRACE
        if policy == "catch_up":
            continue
        if deadline > services.clock.now():
            deadlines.append(deadline)
        else:
            await _skip(tx, services, schedule, run, was_expected=policy == "skip")
    return min(deadlines, default=None)


async def _skip(
    tx: Transaction, services: Services, schedule: Schedule, run: Run, *, was_expected: bool
) -> None:
    run.status = RunStatus(not_run(recurs=rule_of(schedule, services.workdays).recurs))
    if run.status.firing == Firing.MISSED or not was_expected:
        await report_missed(tx, services, schedule, run)
    await close_run(tx, services.clock, services.inbox, services.counts, schedule, run, None)
    await run_rows.save(tx, run)  # Before its turn ends, which would close it as stopped.
    mail = await Mail.get(event_id=run.event_id)
    if mail.batch_id and (turn := await Turn.filter(batch_id=mail.batch_id, state=TurnState.QUEUED).first()):
        error = f"The node {turn.waits_for} was offline."
        await services.hosting.turns.end(tx, turn.id, TurnOutcome(TurnState.CANCELLED, error=error))
    await services.sessions.mailbox.withdraw(tx, [mail], by=Settlement.TOO_LATE)


COLLECT_WITHIN = timedelta(minutes=2)
MENTION_TIME_AFTER = timedelta(minutes=10)
MAX_REMINDERS_PER_COMMIT = 20

REMINDER_TEXT = LocalizedText(en="⏰ Reminder: {label}", zh="⏰ 提醒：{label}")
LATE_REMINDER_TEXT = LocalizedText(
    en="⏰ Reminder that was due {due}: {label}", zh="⏰ 原定 {due}的提醒：{label}"
)


async def post_overdue_reminders(services: Services) -> None:
    step = partial(services.database.write, bind(_post_overdue, services))
    await services.database.run_worker(DEADLINES, step)


async def _post_overdue(tx: Transaction, services: Services) -> datetime | None:
    now, mailbox = services.clock.now(), services.sessions.mailbox
    uncollected = Mail.filter(state=MailState.WAITING, collect_by__isnull=False).order_by("collect_by", "id")
    for mail in await uncollected.filter(collect_by__lte=now).limit(MAX_REMINDERS_PER_COMMIT):
        item = FireItem.model_validate(mail.letter)
        before = item.posted_before + await _withdraw_posted(tx, mailbox, mail, item.schedule_id, now)
        item = item.model_copy(update={"posted": True, "posted_before": before})
        await mailbox.end_deadline(tx, mail, item)
        wording = LATE_REMINDER_TEXT if now - item.due_at > MENTION_TIME_AFTER else REMINDER_TEXT
        in_group_for = (item.created_for,) if item.created_for and not item.address.private else ()
        await services.messenger.send_text(
            tx,
            item.address,
            wording.format(label=item.label, due=day_and_time(services.settings.local(item.due_at))),
            event_id=mail.event_id,
            mentions=in_group_for,
        )
    following = await uncollected.first()
    return following.collect_by if following else None


async def _withdraw_posted(
    tx: Transaction, mailbox: Mailbox, latest: Mail, schedule_id: int, now: datetime
) -> int:
    """Withdraws a reminder's waiting mailbox items that we have already posted, since `latest` replaces them.

    Returns how many fires they stood for.
    """
    waiting = await Mail.filter(state=MailState.WAITING, session_id=latest.session_id, kind="fire")
    fires = 0
    for mail in waiting:
        item = FireItem.model_validate(mail.letter)
        if item.posted and item.schedule_id == schedule_id:
            fires += 1 + item.posted_before
            await mailbox.withdraw(tx, [mail], by=Settlement.COALESCED)
            await run_rows.end_withdrawn(tx, [mail.event_id], RunOutcome.SUCCESS, "We posted its label.", now)
    return fires
