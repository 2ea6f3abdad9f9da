"""Puts settings that were read into effect on this node, in one write."""

from datetime import timedelta

from core.config.changes import changes_between
from core.config.reload_report import ReloadReport
from core.config.settings import Settings
from handlers.access.group_changes import POLLS
from handlers.admin.reload.reading import Reading
from handlers.admin.reload.start_changes import record_edits, remember_settings
from handlers.admin.reload.stored_work import follow_experts
from handlers.base.overrides import apply_overrides
from handlers.base.reloads import RELOADED
from handlers.base.services import Services
from scheduler.fires import SCHEDULES
from scheduler.workdays import Workdays
from sessions.hosted.expert_changes import left_to_new_sessions
from sessions.hosted.turns import SLEEP
from sessions.mailbox.store import HOSTED_MAIL, MAIL
from storage.cluster.membership import announce
from storage.cluster.roster import NodeInfo
from storage.db.transaction import Transaction

WAITING_BY_SETTINGS = (SCHEDULES, POLLS, MAIL, HOSTED_MAIL, SLEEP)
"""The workers that have worked out from the settings what is due, and when."""


async def apply_settings(
    tx: Transaction, services: Services, reading: Reading, about: NodeInfo
) -> ReloadReport:
    """`about` is what this node is to tell the others, under the new settings."""
    old, new, node = services.base_settings, reading.settings, services.database.node
    tx.after_commit(lambda: _hand_on(services, new))
    # This also ends the work of whoever has lost access.
    holding, lapsed = await apply_overrides(tx, services, new)
    await follow_experts(tx, node, new)
    await remember_settings(tx, services, new)
    await announce(tx, node, about)
    await services.hosting.turns.placement.place_waiting(tx)
    tx.signal(RELOADED, here_only=True)
    for topic in WAITING_BY_SETTINGS:
        tx.signal(topic)
    changes = changes_between(old, new)
    return ReloadReport(
        node=new.node_name,
        outcome="applied" if changes else "unchanged",
        changes=changes,
        needs_restart=reading.needs_restart,
        needs_new_session=list(left_to_new_sessions(old, new)),
        overriding_variables=reading.overriding_variables,
        overridden_in_menu=holding,
        lapsed_in_menu=lapsed,
    )


async def update_sessions_at_start(tx: Transaction, services: Services) -> None:
    """An expert that was changed while the server was down reaches its sessions as it would by a reload."""
    await follow_experts(tx, services.database.node, services.base_settings)
    await record_edits(tx, services)


def _hand_on(services: Services, settings: Settings) -> None:
    """Gives the settings to everything that keeps a copy of one."""
    services.base_settings = services.usage.settings = settings
    services.workdays = Workdays.from_settings(settings)
    services.messenger.language = settings.lang
    quiet, hosting = timedelta(milliseconds=settings.batch_ms), services.hosting
    services.sessions.watch.quiet = hosting.turns.quiet = hosting.follow_ups.quiet = quiet
    _, services.feishu.transport.app_secret = settings.credentials()
    services.server.use_settings(settings)
