"""Click handlers for the buttons on schedule cards, other than those of the form."""

from zoneinfo import ZoneInfo

from cards.automation.schedule import MissedView, RunMissed, missed_card
from cards.automation.schedule_details import deletion_card
from cards.automation.schedule_menu import (
    CANCELS_NOTHING,
    AskToDelete,
    CancelCheckback,
    Delete,
    Pause,
    Resume,
    RunNow,
    ScheduleContext,
    ShowDetails,
    ShowHistory,
    ShowList,
)
from cards.kit.components import Card, toast
from cards.kit.text import day_and_time
from core.errors import Refusal
from core.language import LocalizedText, joined
from core.run_status import Firing
from feishu.events import Click
from handlers.access.admin_rights import admins_may_run
from handlers.access.creators import Creator
from handlers.automation.schedule_menu.dispatch import MenuClick, page_result, repeat_result, success_result
from handlers.automation.schedule_menu.pages import details_page, history_page, list_page, state_of
from handlers.automation.schedules import manager
from handlers.automation.schedules.records import schedule_view, upcoming
from handlers.base.admins import is_owner_or_admin
from handlers.base.clicks import not_a_responder, unknown_card
from handlers.base.feature import ClickResult
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome, Run, Schedule
from storage.reasons import Reason
from storage.repositories.inbox import Decision

PAUSED = LocalizedText(en="Paused #{id}.", zh="已暂停 #{id}。")
RESUMED = LocalizedText(en="Resumed #{id}.", zh="已恢复 #{id}。")
DELETED = LocalizedText(en="Deleted #{id}.", zh="已删除 #{id}。")
CANCELLED = LocalizedText(en="Cancelled checkback #{id}.", zh="已取消回访 #{id}。")
STILL_RUNNING = LocalizedText(en="Runs still going: {count}.", zh="目前还有 {count} 个在运行。")
NOTHING_MADE_UP = LocalizedText(
    en="Its next run is {time}; those it skipped are not made up.",
    zh="下次运行：{time}，暂停期间的不会补运行。",
)
STARTED = LocalizedText(en="Started.", zh="已开始运行。")
RUNS_ONCE = LocalizedText(
    en="Started one extra run. The schedule is unchanged.", zh="已额外运行一次，原定的时间不变。"
)
ALREADY_STARTED = LocalizedText(en="That run has already been started.", zh="这次运行已经开始了。")
ALREADY_DUE = LocalizedText(en="It has already come due.", zh="它已经到点了。")


async def show_list(tx: Transaction, press: MenuClick, action: ShowList) -> ClickResult:
    return page_result(await list_page(press.viewer))


async def show_details(tx: Transaction, press: MenuClick, action: ShowDetails) -> ClickResult:
    return page_result(await details_page(press.viewer, await press.schedule(action)))


async def show_history(tx: Transaction, press: MenuClick, action: ShowHistory) -> ClickResult:
    return page_result(await history_page(press.viewer, await press.schedule(action), action.runs_page))


async def pause(tx: Transaction, press: MenuClick, action: Pause) -> ClickResult:
    schedule = await press.schedule(action)
    if state_of(schedule) == "finished":
        return repeat_result(ALREADY_DUE, await _same_page(press, action, schedule))
    await manager.set_enabled(
        tx,
        press.viewer.services.clock,
        press.viewer.services.workdays,
        schedule,
        press.viewer.actor.by,
        enabled=False,
        because=schedule.paused_because,
    )
    word = PAUSED.format(id=schedule.id)
    card = await _same_page(press, action, schedule, await _with_running_note(word, schedule))
    return success_result(Reason.SCHEDULE_PAUSED, schedule, word, card)


async def resume(tx: Transaction, press: MenuClick, action: Resume) -> ClickResult:
    services, schedule = press.viewer.services, await press.schedule(action)
    await press.viewer.check_may_trigger(schedule)
    try:
        await manager.set_enabled(
            tx, services.clock, services.workdays, schedule, press.viewer.actor.by, enabled=True
        )
    except Refusal as refusal:
        why = refusal.phrase
        decision = Decision(Outcome.REFUSED, Reason.SCHEDULE_NOT_RESUMED, str(schedule.id))
        return ClickResult(decision, toast("warning", why), await details_page(press.viewer, schedule, why))
    if not (runs := upcoming(services.workdays, schedule)):
        return repeat_result(ALREADY_DUE, await _same_page(press, action, schedule))
    word = RESUMED.format(id=schedule.id)
    news = _sentences(
        word, NOTHING_MADE_UP.format(time=day_and_time(runs[0], now=services.clock.now(), weekday=True))
    )
    return success_result(
        Reason.SCHEDULE_RESUMED, schedule, word, await _same_page(press, action, schedule, news)
    )


async def run_now(tx: Transaction, press: MenuClick, action: RunNow) -> ClickResult:
    schedule = await press.schedule(action)
    await press.viewer.check_may_trigger(schedule)
    if await press.effect_of(action):
        return repeat_result(ALREADY_STARTED, await details_page(press.viewer, schedule))
    # Build the card first, or it would keep showing the new run as not yet fired.
    card = await details_page(press.viewer, schedule, RUNS_ONCE)
    await press.remember(
        tx,
        action,
        (await manager.run_now(tx, press.viewer.services.clock, press.viewer.services.inbox, schedule)).id,
    )
    return success_result(Reason.SCHEDULE_RUN_BY_HAND, schedule, STARTED, card)


async def ask_to_delete(tx: Transaction, press: MenuClick, action: AskToDelete) -> ClickResult:
    return page_result(
        deletion_card(
            schedule_view(
                press.viewer.services.clock, press.viewer.services.workdays, await press.schedule(action)
            ),
            press.viewer.at,
        )
    )


async def delete(tx: Transaction, press: MenuClick, action: Delete) -> ClickResult:
    schedule = await press.schedule(action)
    await manager.delete(
        tx, press.viewer.services.clock, press.viewer.services.sessions, schedule, press.viewer.actor.by
    )
    word = DELETED.format(id=schedule.id)
    card = await list_page(press.viewer, await _with_running_note(word, schedule))
    return success_result(Reason.SCHEDULE_DELETED, schedule, word, card)


async def cancel_checkback(tx: Transaction, press: MenuClick, action: CancelCheckback) -> ClickResult:
    schedule = await press.schedule(action)
    if state_of(schedule) == "finished":
        return repeat_result(ALREADY_DUE, await list_page(press.viewer))
    await manager.delete(
        tx, press.viewer.services.clock, press.viewer.services.sessions, schedule, press.viewer.actor.by
    )
    word = CANCELLED.format(id=schedule.id)
    return success_result(Reason.CHECKBACK_CANCELLED, schedule, word, await list_page(press.viewer, word))


async def _same_page(
    press: MenuClick, action: ScheduleContext, schedule: Schedule, news: LocalizedText | None = None
) -> Card:
    if action.in_list:
        return await list_page(press.viewer, news)
    return await details_page(press.viewer, schedule, news)


async def _with_running_note(word: LocalizedText, schedule: Schedule) -> LocalizedText:
    count = len(await manager.still_running(schedule))
    return _sentences(word, CANCELS_NOTHING, *([STILL_RUNNING.format(count=count)] if count else []))


def _sentences(*sentences: LocalizedText) -> LocalizedText:
    """Joins sentences, with a space in English and none in Chinese."""
    return LocalizedText(en=joined(sentences, " ").en, zh=joined(sentences, "").zh)


NOT_YOURS = LocalizedText(
    en="Only the owner, or whoever it was made for, can run it.", zh="只有所有者或它的发起人可以运行。"
)


async def on_run_missed(
    tx: Transaction, services: Services, event: Event, click: Click, action: RunMissed
) -> ClickResult:
    runs = Run.filter(schedule_id=action.schedule_id)
    # A one-shot that was given a new time can be missed again, and each card is about its own run.
    sent = await services.outbox.find(click.message_id)
    this_cards = runs.filter(event_id=sent.event_id) if sent and sent.event_id else runs
    if not (missed := await this_cards.filter(status=Firing.MISSED).order_by("-id").first()):
        return unknown_card()
    schedule = await Schedule.get(id=action.schedule_id)
    is_for_admin = is_owner_or_admin(services, click.open_id) and await admins_may_run(
        services.settings, services.identity, Creator.of(schedule)
    )
    if not (is_for_admin or click.open_id in (services.identity.owner, schedule.created_for)):
        return not_a_responder(NOT_YOURS)
    if made_up := await runs.filter(id__gt=missed.id, trigger="manual").order_by("id").first():
        return repeat_result(ALREADY_STARTED, _missed_card(schedule, missed, made_up))
    if schedule.deleted_at:
        gone = Decision(Outcome.IGNORED, Reason.SCHEDULE_GONE)
        return ClickResult(gone, toast("warning", manager.GONE), _missed_card(schedule, missed, None))
    made_up = await manager.run_now(tx, services.clock, services.inbox, schedule)
    return success_result(
        Reason.SCHEDULE_RUN_BY_HAND, schedule, STARTED, _missed_card(schedule, missed, made_up)
    )


def _missed_card(schedule: Schedule, missed: Run, made_up: Run | None) -> Card:
    zone = ZoneInfo(schedule.timezone)
    view = MissedView(
        id=schedule.id,
        name=schedule.name,
        due_at=missed.due_at.astimezone(zone),
        started_at=made_up.due_at.astimezone(zone) if made_up else None,
        deleted=schedule.deleted_at is not None,
    )
    return missed_card(view)
