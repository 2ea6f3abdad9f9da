"""Ends a run, and sends its report to its targets or its failure to the owner."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Literal
from zoneinfo import ZoneInfo

from cards.delivery.messages import SplitReport, split_report
from cards.kit.components import Json
from cards.kit.text import clip, day_and_time
from core.address import Address
from core.clock import Clock
from core.config.connections import Service
from core.config.settings import Settings
from core.language import LocalizedText, joined
from core.run_status import Firing
from handlers.access.creators import Creator
from handlers.agents.answers.annotations import shown_answer
from handlers.agents.answers.updates import send_markdown
from handlers.agents.silence import final_text
from handlers.automation.schedules import manager
from handlers.automation.schedules.records import offer_to_run
from handlers.automation.schedules.settings import CHECKBACK, NOTICES, REMINDER, SchedulePlan, is_silence
from handlers.base.audit import BY_SERVER
from handlers.base.content import StoredFile
from handlers.base.directory import with_known_chat
from handlers.base.metrics import count
from handlers.base.notices import REPORT_POOL, notify_owner, notify_owner_and_others
from handlers.base.services import Services
from handlers.delivery.connection_sender import post_report, prerender_bodies
from scheduler.policies import GRACE
from sessions.hosted.live_turn import Summary
from sessions.updates import TurnEnded, Update
from storage.db.transaction import Transaction
from storage.models import Delivery, Halt, Run, RunOutcome, Schedule, Session, Turn, TurnState
from storage.repositories import run_rows, schedule_rows
from storage.repositories.inbox import Inbox
from storage.repositories.outbox import Outbox

ReportFormat = Literal["markdown", "text", "verbatim"]
"""`verbatim` is text without a heading."""
LABELLED_LATE = timedelta(minutes=1)
BADGES = {
    "scheduled": LocalizedText(en="Scheduled", zh="定时运行"),
    "manual": LocalizedText(en="Manual run", zh="手动运行"),
    CHECKBACK: LocalizedText(en="Checkback", zh="回访"),
}
LATE = LocalizedText(en="late, was due {due}", zh="已延迟，原定 {due}")
LATE_MESSAGE = LocalizedText(en="[was due {due}] {text}", zh="【原定 {due}】{text}")
FILES_LEFT_OUT = LocalizedText(
    en="Files that are not posted here: {names}", zh="以下文件没有发到这里：{names}"
)


def is_late(run: Run) -> bool:
    return run.fired_at - run.due_at > LABELLED_LATE


@dataclass(frozen=True)
class RenderedReport:
    split: SplitReport | None = None
    outside: Mapping[Service, list[Json]] = field(default_factory=dict)


def prerender_report(settings: Settings, report: str, form: ReportFormat) -> RenderedReport:
    """Renders a report. Call it in a thread before the write, where a long one would delay every acknowledgement."""
    if not (report := report.strip()):
        return RenderedReport()
    is_markdown = form == "markdown"
    split = split_report(report) if is_markdown else None
    return RenderedReport(split, prerender_bodies(settings, report, is_markdown=is_markdown))


async def deliver_report(
    tx: Transaction,
    services: Services,
    schedule: Schedule,
    run: Run,
    address: Address | None,
    form: ReportFormat,
    files: tuple[str, ...],
    ahead: RenderedReport,
) -> list[Delivery]:
    """Queues a run's report for one target. Without an address, it goes to the owner's notices."""
    report, heading = run.report or "", _heading(schedule, run)
    if not address:
        left_out = (
            [FILES_LEFT_OUT.format(names=", ".join(Path(path).name for path in files))] if files else []
        )
        words = joined([report, *left_out], "\n\n")
        shown = await notify_owner(tx, services, f"{REPORT_POOL}{run.id}", heading, words)
        return [shown] if shown else []
    if address.traits.is_external:
        return await _post_to_connection(
            tx, services.settings, services.outbox, schedule, run, address, form, files, ahead
        )
    if form == "markdown":
        sent = await send_markdown(
            tx,
            services.settings,
            services.outbox,
            address,
            report,
            heading=heading,
            event_id=run.event_id,
            split=ahead.split,
        )
    elif form == "verbatim" and is_late(run):
        late = LATE_MESSAGE.format(due=due_in_words(schedule, run), text=report)
        sent = await services.messenger.send_text(tx, address, late, event_id=run.event_id)
    else:
        words = joined([report] if form == "verbatim" else [heading, report])
        sent = await services.messenger.send_text(tx, address, words, event_id=run.event_id)
    for path in files:
        sent.append(
            await services.outbox.add(tx, address, StoredFile(path=path).model_dump(), event_id=run.event_id)
        )
    return sent


async def _post_to_connection(
    tx: Transaction,
    settings: Settings,
    outbox: Outbox,
    schedule: Schedule,
    run: Run,
    address: Address,
    form: ReportFormat,
    files: tuple[str, ...],
    ahead: RenderedReport,
) -> list[Delivery]:
    language, report = settings.lang, run.report or ""
    heading = _heading(schedule, run).in_language(language)
    names = ", ".join(Path(path).name for path in files)
    return await post_report(
        tx,
        settings,
        outbox,
        address,
        report,
        heading=heading,
        about=f"#{schedule.id} {heading}",
        is_markdown=form == "markdown",
        ahead=ahead.outside,
        postscript=FILES_LEFT_OUT.format(names=names).in_language(language) if files else None,
        event_id=run.event_id,
    )


def _heading(schedule: Schedule, run: Run) -> LocalizedText:
    badge = BADGES[CHECKBACK if schedule.type == CHECKBACK else run.trigger]
    late = [LATE.format(due=due_in_words(schedule, run))] if is_late(run) else []
    return joined([f"⏰ {clip(' '.join(schedule.name.split()), 50)}", badge, *late], " · ")


def due_in_words(schedule: Schedule, run: Run) -> LocalizedText:
    return day_and_time(run.due_at.astimezone(ZoneInfo(schedule.timezone)))


PAUSE_AFTER_FAILURES = 10

NO_OUTPUT = LocalizedText(en="The run finished without a report.", zh="运行已结束，没有输出。")
FAILED = LocalizedText(en="Schedule {id} failed: {name}", zh="定时任务 {id} 失败：{name}")
PAUSED = LocalizedText(en="Schedule {id} was paused: {name}", zh="定时任务 {id} 已暂停：{name}")
PAUSED_BECAUSE = LocalizedText(
    en="It failed {count} times in a row, last with: {error} Resume it with /schedules.",
    zh="已连续失败 {count} 次，最近一次：{error} 可用 /schedules 恢复。",
)
MISSED = LocalizedText(en="Schedule {id} did not run: {name}", zh="定时任务 {id} 没有运行：{name}")
MISSED_BECAUSE = LocalizedText(
    en="It was due {due}, and larkwatch or its agent was away for too long.",
    zh="原定 {due}运行，但 larkwatch 或 Agent 长时间不在线。",
)
SKIPPED_BECAUSE = LocalizedText(
    en="It was due {due}, when its agent was away or asleep, and it is set to be skipped then.",
    zh="原定 {due}运行，当时 Agent 不在线或在休眠，按它的设置已跳过。",
)
REVOKED = LocalizedText(
    en="It was stopped, because the access that it needs has ended.", zh="它所需的授权已被收回，因此被停止。"
)
TURN_ENDINGS = {
    TurnState.INTERRUPTED: LocalizedText(
        en="larkwatch stopped while it ran. It may be partly done, and is not run again.",
        zh="运行途中 larkwatch 停止了。任务可能只完成了一部分，不会自动重跑。",
    ),
    TurnState.CANCELLED: LocalizedText(en="Someone stopped it.", zh="被手动停止。"),
}


def before_turn_ends(settings: Settings, turn: Turn, session: Session) -> RenderedReport | None:
    is_report = turn.chain and not turn.address and turn.trigger != "task"
    has_succeeded = turn.state == TurnState.SUCCEEDED
    return prerender_report(settings, shown_answer(turn), "markdown") if is_report and has_succeeded else None


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if not isinstance(update, TurnEnded) or not update.turn.chain:
        return
    turn, session = update.turn, update.session
    run = await Run.filter(event_id=await services.hosting.turns.first_event_id(turn), is_open=True).first()
    if not run:
        return
    schedule = await Schedule.get(id=run.schedule_id)
    ahead = next((one for one in update.prepared if isinstance(one, RenderedReport)), None)
    await _end_with_turn(tx, services, schedule, run, turn, ahead)
    await run_rows.save(tx, run)
    plan = SchedulePlan.of(schedule)
    if plan.stop_after_run or plan.run_mode == "new-session-per-run":
        await services.hosting.turns.put_to_sleep(tx, session)


async def report_success(
    tx: Transaction,
    services: Services,
    schedule: Schedule,
    run: Run,
    report: str,
    *,
    form: ReportFormat = "markdown",
    files: tuple[str, ...] = (),
    ahead: RenderedReport | None = None,
) -> None:
    """Sends a run's report unless it is silent, and closes the run. The caller saves the run, here and below."""
    plan = SchedulePlan.of(schedule)
    silent = form != "verbatim" and (
        is_silence(report, plan) or (plan.silent_ok and not (report.strip() or files))
    )
    if not silent:
        run.report = report.strip() or NO_OUTPUT.in_language(services.settings.lang)
        sent: dict[str, list[Delivery]] = {}  # Two names for one conversation get one copy.
        for target in plan.targets:
            address = (
                None if target.name == NOTICES else await with_known_chat(target.address or schedule.origin)
            )
            place = address.conversation if address else NOTICES
            if place not in sent:
                sent[place] = await deliver_report(
                    tx, services, schedule, run, address, form, files, ahead or RenderedReport()
                )
            run.deliveries[target.name] = [delivery.uid for delivery in sent[place]]
    await close_run(
        tx,
        services.clock,
        services.inbox,
        services.counts,
        schedule,
        run,
        RunOutcome.SILENT if silent else RunOutcome.SUCCESS,
    )


async def report_failure(
    tx: Transaction,
    services: Services,
    schedule: Schedule,
    run: Run,
    outcome: RunOutcome,
    error: LocalizedText | str,
) -> None:
    run.detail = joined([error]).in_language(services.settings.lang)
    await _notify(tx, services, schedule, "failed", FAILED, error)
    # Counted before it is closed, since that may release the next run, which a pause must hold back.
    counts = run.trigger != "manual"
    if counts:
        await schedule_rows.set_failures_in_a_row(tx, schedule, schedule.failures_in_a_row + 1)
    if counts and schedule.failures_in_a_row >= PAUSE_AFTER_FAILURES and schedule.next_run_at:
        because = PAUSED_BECAUSE.format(count=schedule.failures_in_a_row, error=error)
        await manager.set_enabled(
            tx,
            services.clock,
            services.workdays,
            schedule,
            BY_SERVER,
            enabled=False,
            because=because.in_language(services.settings.lang),
        )
        await _notify(tx, services, schedule, "paused", PAUSED, because)
    await close_run(tx, services.clock, services.inbox, services.counts, schedule, run, outcome)


async def report_missed(tx: Transaction, services: Services, schedule: Schedule, run: Run) -> None:
    wording = SKIPPED_BECAUSE if services.clock.now() - run.due_at < GRACE else MISSED_BECAUSE
    because = wording.format(due=due_in_words(schedule, run))
    run.detail = because.in_language(services.settings.lang)
    if run.status.firing == Firing.MISSED:
        await offer_to_run(tx, services.messenger, schedule, run)
        await notify_owner(tx, services, f"schedule {schedule.id} missed", _titled(MISSED, schedule), because)
    else:
        await _notify(tx, services, schedule, "missed", MISSED, because)


async def close_run(
    tx: Transaction,
    clock: Clock,
    inbox: Inbox,
    counts: Counter[tuple[str, str]],
    schedule: Schedule,
    run: Run,
    outcome: RunOutcome | None,
) -> None:
    run.is_open, run.outcome, run.finished_at, run.check_at = False, outcome, clock.now(), None
    if outcome:
        count(tx, counts, "runs", outcome)
    if outcome in (RunOutcome.SUCCESS, RunOutcome.SILENT) and schedule.failures_in_a_row:
        await schedule_rows.set_failures_in_a_row(tx, schedule, 0)
    others = await Run.filter(is_open=True, schedule_id=schedule.id).exclude(id=run.id).order_by("id")
    if others and all(other.status.firing == Firing.QUEUE for other in others):
        await manager.fire_run(tx, inbox, schedule, others[0])


async def _end_with_turn(
    tx: Transaction,
    services: Services,
    schedule: Schedule,
    run: Run,
    turn: Turn,
    ahead: RenderedReport | None,
) -> None:
    if turn.state != TurnState.SUCCEEDED:
        was_revoked = turn.state == TurnState.CANCELLED and turn.halt == Halt.REVOKE
        ending = REVOKED if was_revoked else TURN_ENDINGS.get(TurnState(turn.state))
        error = ending or turn.error or turn.state
        run.report = turn.answer or None
        await report_failure(
            tx, services, schedule, run, RunOutcome.INTERRUPTED if ending else RunOutcome.FAILED, error
        )
    elif schedule.type == REMINDER:
        await close_run(
            tx, services.clock, services.inbox, services.counts, schedule, run, RunOutcome.SUCCESS
        )  # Its turn was shown as it ran.
    else:
        summary = Summary.model_validate(turn.summary)
        report = (
            final_text(turn)
            if is_silence(final_text(turn), SchedulePlan.of(schedule))
            else shown_answer(turn)
        )
        await report_success(tx, services, schedule, run, report, files=tuple(summary.files), ahead=ahead)


def _titled(title: LocalizedText, schedule: Schedule) -> LocalizedText:
    return title.format(id=schedule.id, name=clip(schedule.name, 50))


async def _notify(
    tx: Transaction,
    services: Services,
    schedule: Schedule,
    about: str,
    title: LocalizedText,
    detail: LocalizedText | str,
) -> None:
    """Notifies the owner, the schedule's creator, and the person that it was made for."""
    people = (Creator.of(schedule).person, schedule.created_for)
    await notify_owner_and_others(
        tx, services, people, f"schedule {schedule.id} {about}", _titled(title, schedule), detail
    )
