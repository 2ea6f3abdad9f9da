"""Stops the work of people who have lost access: their schedules, job runs, alerts, cards, turns and mailbox items.

It runs within the write that changes access, and at each start and reload, since the settings may have changed.
It looks only at who has access now, so every way of losing access has the same effect.
"""

from copy import copy

from core.config.settings import Settings
from core.language import LocalizedText, joined
from handlers.access.checks import loss_for_card, loss_for_item, loss_of_creator, loss_of_starter
from handlers.access.creators import Creator
from handlers.access.people import is_on_blocklist
from handlers.automation.jobs.process import ScriptOutcome
from handlers.automation.jobs.results import end_job_run
from handlers.automation.jobs.runner import cancelled_topic
from handlers.automation.schedules import manager
from handlers.base.audit import BY_SERVER
from handlers.base.identity import Identity
from handlers.base.messenger import Messenger
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from handlers.chat.access_requests import sync_access_with_settings
from handlers.chat.stale_requests import close_requests_for
from handlers.group_watch.alerts import queue
from handlers.im_tools.progress import stop_progress
from handlers.im_tools.questions import withdraw_question
from sessions.hosted.hub import HostedSessions
from sessions.mailbox.items import MAILBOX_ITEM_ADAPTER, MessageItem
from sessions.updates import AccessChanged, SettledWithoutReply, Update
from storage.db import sql
from storage.db.transaction import Transaction
from storage.fields import EPOCH
from storage.models import (
    UNDER_WAY,
    Alert,
    AlertState,
    ApprovalState,
    CardKind,
    Halt,
    Job,
    JobRun,
    JobRunStatus,
    LiveCard,
    Mail,
    RunOutcome,
    Schedule,
    Session,
    Turn,
)
from storage.reasons import Settlement
from storage.repositories import run_rows
from storage.repositories.outbox import Outbox

PAUSED = LocalizedText(en="Schedules were paused, since access has ended", zh="授权结束，相关定时任务已暂停")
BECAUSE = LocalizedText(en="Paused, because {cause}.", zh="已暂停：{cause}。")
ONE_PAUSED = LocalizedText(en="Schedule {id} ({name}): {cause}", zh="定时任务 {id}（{name}）：{cause}")
TO_RESUME = LocalizedText(
    en="Delete them in /schedules, or resume them there once access is back.",
    zh="可在 /schedules 里删除，或在恢复授权后重新启用。",
)
STOPPED = LocalizedText(en="Stopped, because {cause}.", zh="已停止：{cause}。")
WITHDRAWN = LocalizedText(en="Its creator lost access before it began.", zh="开始之前，创建者已失去授权。")
MAX_SCHEDULES_LISTED = 10


async def on_update(tx: Transaction, services: Services, update: Update) -> None:
    if not (isinstance(update, AccessChanged) and services.identity.owner):
        return
    services = copy(services)
    services.settings = update.settings
    await sync_access_with_settings(tx, services)
    await _pause_schedules(tx, services)
    await _stop_job_runs(tx, services)
    await _drop_alerts(tx, services.settings, services.outbox, services.messenger)
    await _close_cards(tx, services)
    mails = _RevokedMail(services)
    await _stop_turns(tx, services.hosting, mails)
    await _stop_background_work(tx, services.hosting, mails)
    await _withdraw_mail(tx, services, mails)
    await _put_sessions_to_sleep(tx, services.settings, services.hosting, services.identity)


class _RevokedMail:
    """Finds the mailbox items whose sender has lost access.

    It checks each sender in a session only once, since one may have thousands of messages waiting.
    """

    def __init__(self, services: Services) -> None:
        self._services = services
        self._known: dict[object, bool] = {}

    async def among(self, mails: list[Mail]) -> list[Mail]:
        return [mail for mail in mails if await self._has_lapsed(mail)]

    async def _has_lapsed(self, mail: Mail) -> bool:
        item = MAILBOX_ITEM_ADAPTER.validate_python(mail.letter)
        key = (mail.session_id, item.sender_id, item.source) if isinstance(item, MessageItem) else mail.id
        if key not in self._known:
            session = await Session.get(id=mail.session_id)
            self._known[key] = (
                await loss_for_item(
                    self._services.settings, self._services.sessions, self._services.identity, item, session
                )
                is not None
            )
        return self._known[key]


async def _pause_schedules(tx: Transaction, services: Services) -> None:
    """Pauses the schedules, reminders and checkbacks whose creator has lost access.

    Nothing is deleted, since the cause may be only a mistake in the settings.
    """
    language, paused = services.settings.lang, []
    for schedule in await Schedule.filter(next_run_at__gte=EPOCH):
        if loss := await loss_of_creator(services.settings, services.identity, Creator.of(schedule)):
            because = BECAUSE.format(cause=loss.cause).in_language(language)
            await manager.set_enabled(
                tx, services.clock, services.workdays, schedule, BY_SERVER, enabled=False, because=because
            )
            paused.append(ONE_PAUSED.format(id=schedule.id, name=schedule.name[:50], cause=loss.cause))
    if paused:
        more = [f"… +{len(paused) - MAX_SCHEDULES_LISTED}"] if len(paused) > MAX_SCHEDULES_LISTED else []
        detail = joined([*paused[:MAX_SCHEDULES_LISTED], *more, TO_RESUME])
        await notify_owner(tx, services, "schedules without access", PAUSED, detail)


async def _stop_job_runs(tx: Transaction, services: Services) -> None:
    runs = await JobRun.filter(status__in=(JobRunStatus.QUEUED, JobRunStatus.RUNNING))
    for job in await Job.filter(id__in={run.job_id for run in runs}):
        if loss := await loss_of_creator(
            services.settings, services.identity, Creator.model_validate(job.creator)
        ):
            ending = ScriptOutcome(JobRunStatus.CANCELLED, STOPPED.format(cause=loss.cause))
            for run in (run for run in runs if run.job_id == job.id):
                await end_job_run(tx, services, run, ending)
            tx.signal(cancelled_topic(job.id))


async def _drop_alerts(tx: Transaction, settings: Settings, outbox: Outbox, messenger: Messenger) -> None:
    """Drops blocked members' unstarted alerts. The alert queue itself drops those of a watch that has ended."""
    for alert in await Alert.filter(state__in=(AlertState.QUEUED, AlertState.HELD)):
        is_a_members = alert.letter["role"] == "member"
        if is_a_members and await is_on_blocklist(settings, alert.letter["sender_id"]):
            await queue.drop(tx, outbox, messenger, alert, by="blocked")


async def _close_cards(tx: Transaction, services: Services) -> None:
    """Closes the open cards of work that has lost access. A custom card cannot be redrawn, and only refuses clicks."""
    for card in await LiveCard.filter(is_open=True, batch_id__isnull=False).exclude(kind=CardKind.CUSTOM):
        if await loss_for_card(services.settings, services.sessions, services.identity, card):
            await (stop_progress if card.kind == CardKind.PROGRESS else withdraw_question)(tx, services, card)


async def _stop_turns(tx: Transaction, hosting: HostedSessions, lapsed: _RevokedMail) -> None:
    for turn in await Turn.filter(state__in=UNDER_WAY):
        mails = await sql.models(
            Mail, "SELECT * FROM mail WHERE batch_id = ? AND +state != 'withdrawn'", turn.batch_id
        )
        if not await lapsed.among(mails):
            continue
        session = await Session.get(id=turn.session_id)
        await hosting.turns.halt(tx, turn, Halt.REVOKE, by=None)
        await hosting.turns.put_to_sleep(tx, session)
        await hosting.approvals.lapse(tx, turn, session, ApprovalState.VOID)


async def _stop_background_work(tx: Transaction, hosting: HostedSessions, lapsed: _RevokedMail) -> None:
    """Puts a session to sleep if someone who has lost access may have had its agent leave work running."""
    for session in await Session.filter(token_hash__isnull=False, background_since__isnull=False):
        mails = await sql.models(
            Mail,
            "SELECT * FROM mail WHERE batch_id IN (SELECT batch_id FROM turn WHERE session_id = ? AND id >= ?)",
            *(session.id, session.background_since),
        )
        if await lapsed.among(mails):
            await hosting.turns.put_to_sleep(tx, session)


async def _withdraw_mail(tx: Transaction, services: Services, lapsed: _RevokedMail) -> None:
    mailbox = services.sessions.mailbox
    leased = await lapsed.among(await mailbox.with_attached_agents())
    await mailbox.stop_redelivery(tx, leased, by=Settlement.LOST_ACCESS)
    if not (mails := await lapsed.among(await mailbox.not_handed_over())):
        return
    await mailbox.withdraw(tx, mails, by=Settlement.LOST_ACCESS)
    await close_requests_for(tx, services, mails)
    fires = [mail.event_id for mail in mails if mail.kind == "fire"]
    detail = WITHDRAWN.in_language(services.settings.lang)
    await run_rows.end_withdrawn(tx, fires, RunOutcome.INTERRUPTED, detail, services.clock.now())
    await services.sessions.announce(tx, SettledWithoutReply(mails))


async def _put_sessions_to_sleep(
    tx: Transaction, settings: Settings, hosting: HostedSessions, identity: Identity
) -> None:
    """Puts idle sessions to sleep if their starter has lost access, which ends what earlier turns left running."""
    turns = hosting.turns
    for session in await Session.filter(token_hash__isnull=False):
        if await loss_of_starter(settings, identity, session) and not await turns.under_way_in(session.id):
            await turns.put_to_sleep(tx, session)
