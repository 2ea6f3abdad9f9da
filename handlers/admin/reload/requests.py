"""Asks the nodes to reload, and gathers what each did. A request is stored, since each node reads its own file."""

import logging
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from functools import partial
from uuid import uuid4

from pydantic import BaseModel

from cards.admin.reload import ReloadSettings, reload_card
from core.address import Address
from core.caller import Caller
from core.config.reload_report import ReloadReport
from core.errors import Refusal
from core.language import LocalizedText, joined
from core.operation import Arguments, Result
from feishu.events import Click
from handlers.admin.reload.applying import apply_settings
from handlers.admin.reload.reading import read_settings
from handlers.base.audit import BY_SERVER, ChangedBy, record_change
from handlers.base.feature import ClickResult
from handlers.base.node_info import about_this_node
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from storage.db.errors import StorageUnavailable
from storage.db.transaction import Transaction, bind
from storage.models import Event, Node, Outcome
from storage.reasons import Reason
from storage.repositories import facts
from storage.repositories.inbox import Decision

log = logging.getLogger(__name__)

# Signalled when a request is stored or answered.
RELOADS = "reloads"
PREFIX = "reload request "
WAIT_SECONDS = 20
"""Longer than it takes to find that a node is gone, and shorter than the command line waits."""
KEPT_FOR = timedelta(hours=1)

FAILED = LocalizedText(
    en="larkwatch itself failed ({error}): see `larkwatch logs`.",
    zh="larkwatch 内部出错（{error}），请查看 `larkwatch logs`。",
)
NOT_RELOADED = LocalizedText(en="config.toml was not reloaded", zh="配置文件没有重新加载")


class ReloadRequest(BaseModel):
    by: ChangedBy
    at: datetime
    reports: dict[str, ReloadReport]
    """By node id."""
    card: tuple[Address, str] | None = None
    """The card that shows the reports: its chat, and its delivery or message id."""


class ReloadScope(Arguments):
    this_node: bool = False
    """Leave the other nodes as they are."""


class Reloaded(Result):
    nodes: list[ReloadReport]


async def reload(services: Services, caller: Caller, arguments: ReloadScope) -> Reloaded:
    """Apply config.toml without a restart. Each node that is online reads its own, and reports what changed."""
    database = services.database
    key, _ = await database.write(bind(_store, services, ChangedBy.of(caller), this_node=arguments.this_node))

    async def reports() -> list[ReloadReport]:
        request = await facts.get(key, ReloadRequest)
        return list(request.reports.values()) if request else []

    async def once_all_are_in() -> list[ReloadReport] | None:
        found = await reports()
        return None if any(report.outcome == "pending" for report in found) else found

    complete = await database.wait_for(RELOADS, once_all_are_in, services.clock.after(WAIT_SECONDS))
    return Reloaded(nodes=complete or await reports())


async def on_click(
    tx: Transaction, services: Services, event: Event, click: Click, action: ReloadSettings
) -> ClickResult:
    sent = await services.outbox.find(click.message_id)
    card = (sent.address, sent.uid) if sent else (Address(chat=click.chat_id), click.message_id)
    _, request = await _store(tx, services, ChangedBy.in_chat(click.open_id), card=card)
    decision = Decision(Outcome.HANDLED, Reason.RELOAD_REQUESTED)
    return ClickResult(decision, card=reload_card(list(request.reports.values())))


async def reload_on_signal(services: Services) -> None:
    """SIGHUP reloads only the node that gets it, since a supervisor speaks for one machine."""
    while True:
        await services.server.asked_to_reload.wait()
        services.server.asked_to_reload.clear()
        await services.database.write_with_retry(bind(_store, services, BY_SERVER, this_node=True))


async def answer_requests(services: Services) -> None:
    async def step() -> None:
        for name, request in (await facts.with_prefix(PREFIX, ReloadRequest)).items():
            if (mine := request.reports.get(services.database.node)) and mine.outcome == "pending":
                _log(await _answer(services, PREFIX + name, request.by))

    await services.database.run_worker(RELOADS, step)


async def _store(
    tx: Transaction,
    services: Services,
    by: ChangedBy,
    *,
    this_node: bool = False,
    card: tuple[Address, str] | None = None,
) -> tuple[str, ReloadRequest]:
    now = services.clock.now()
    for name, earlier in (await facts.with_prefix(PREFIX, ReloadRequest)).items():
        if earlier.at < now - KEPT_FOR:
            await facts.delete(tx, PREFIX + name)
    reports = {
        node.id: ReloadReport(node=node.name, outcome="pending" if node.online else "offline")
        for node in await Node.all().order_by("name")
        if node.id == services.database.node or not this_node
    }
    key, request = PREFIX + uuid4().hex, ReloadRequest(by=by, at=now, reports=reports, card=card)
    await facts.set(tx, key, request)
    tx.signal(RELOADS)
    return key, request


async def _answer(services: Services, key: str, by: ChangedBy) -> ReloadReport:
    write = services.database.write
    try:
        reading = await read_settings(services.home, services.base_settings, services.clock)
        about = await about_this_node(services, reading.settings)
        return await write(bind(_finish, services, key, by, bind(apply_settings, services, reading, about)))
    except StorageUnavailable:
        raise
    except Refusal as refusal:
        problem = refusal.phrase
    except Exception as error:
        log.exception("The settings could not be reloaded")
        problem = FAILED.format(error=type(error).__name__)
    return await write(
        bind(_finish, services, key, by, partial(_refuse, services=services, by=by, why=problem))
    )


async def _refuse(tx: Transaction, services: Services, by: ChangedBy, why: LocalizedText) -> ReloadReport:
    node = services.settings.node_name
    if by == BY_SERVER:  # Whoever sends a signal gets no answer.
        detail = joined([node, why], ": ") if services.database.roster.is_shared else why
        await notify_owner(tx, services, f"reload refused {services.database.node}", NOT_RELOADED, detail)
    return ReloadReport(node=node, outcome="refused", problem=why)


async def _finish(
    tx: Transaction,
    services: Services,
    key: str,
    by: ChangedBy,
    work: Callable[[Transaction], Awaitable[ReloadReport]],
) -> ReloadReport:
    """Does the work, and stores its report in the same commit."""
    report = await work(tx)
    if report.changes:
        before = {change.key: change.old or None for change in report.changes}
        after = {
            change.key: change.kind if change.new is None else change.new or None for change in report.changes
        }
        await record_change(
            tx, services.clock, by, "reload", "changed", report.node, before=before, after=after
        )
    if request := await facts.get(key, ReloadRequest):
        request.reports[services.database.node] = report
        await facts.set(tx, key, request)
        if request.card:
            card = reload_card(list(request.reports.values()))
            await services.messenger.update(tx, *request.card, card.to_json())
    tx.signal(RELOADS)
    return report


def _log(report: ReloadReport) -> None:
    level = logging.WARNING if report.outcome == "refused" or report.needs_restart else logging.INFO
    log.log(level, "Reload: %s", report.headline.en)
    for line in report.details():
        log.log(level, "Reload: %s", line.en)
