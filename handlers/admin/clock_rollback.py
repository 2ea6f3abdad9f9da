"""When the clock is set back, stored pauses and leases move with it, or each would last that much longer.

Times of day stay as they are. The scheduler works out its next runs again, in `scheduler/worker.py`.
"""

import asyncio
import logging
from datetime import timedelta
from functools import partial

from core.clock import Clock
from handlers.automation.schedules.attached_runs import RUN_CHECK_INTERVAL
from handlers.base.services import Services
from handlers.group_watch.polling.triggers import correct_read_times
from scheduler.worker import EARLIEST_VALID_TIME
from sessions.hub import Sessions
from storage.db import sql
from storage.db.notifier import EVERY_TOPIC
from storage.db.transaction import Transaction, bind
from storage.repositories import run_rows

log = logging.getLogger(__name__)


async def watch_for_rollback(services: Services) -> None:
    clock, stepped = services.clock, asyncio.Event()
    observer = partial(asyncio.get_running_loop().call_soon_threadsafe, stepped.set)
    followed = clock.rolled_back
    clock.on_rollback.append(observer)
    try:
        while True:
            await stepped.wait()
            stepped.clear()
            step, followed = clock.rolled_back - followed, clock.rolled_back
            log.warning("The clock was set back by %.0f seconds", step.total_seconds())
            await services.database.write_with_retry(bind(_move_back, services, step))
    finally:
        clock.on_rollback.remove(observer)


async def _move_back(tx: Transaction, services: Services, step: timedelta) -> None:
    tx.signal(EVERY_TOPIC, here_only=True)
    # Other nodes wrote stored times too, and this clock has probably just been corrected to match theirs.
    if services.database.backend.is_shared and await sql.rows(
        "SELECT 1 FROM node WHERE online AND id != ?", services.database.node
    ):
        return
    await services.outbox.move_times_back(tx, step)
    await services.inbox.move_times_back(tx, step)
    await services.sessions.presence.move_times_back(tx, step)
    await _correct_future_times(tx, services.clock, services.sessions, step)


async def correct_times_at_start(tx: Transaction, services: Services) -> None:
    """Corrects stored times that are in the future because the clock was set back while larkwatch was stopped.

    One delivery or event with such a time would hold up its whole conversation.
    """
    await services.outbox.correct_future_times(tx)
    await services.inbox.correct_future_times(tx)
    await _correct_future_times(tx, services.clock, services.sessions, timedelta())


async def _correct_future_times(tx: Transaction, clock: Clock, sessions: Sessions, step: timedelta) -> None:
    if (now := clock.now()) < EARLIEST_VALID_TIME:
        return
    await correct_read_times(tx, clock, step)
    # Until an attached agent's run is given up, each due time of its schedule is skipped as overlapping.
    for event_id in await run_rows.correct_future_times(tx, now, checked_after=now + RUN_CHECK_INTERVAL):
        await sessions.leases.correct_future_time(tx, event_id)
