"""Claims an OAuth row before a worker calls Feishu, so that no two nodes use one device code or refresh token."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import datetime
from typing import Any, TypeVar

from tortoise.queryset import QuerySet

from core.clock import Clock
from handlers.base.services import Services
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.fields import EPOCH
from storage.models import Chore

Row = TypeVar("Row", bound=Chore)

CLAIM_SECONDS = 120
SHUTDOWN_GRACE_SECONDS = 3


async def process_due_rows(
    services: Services,
    topic: str,
    table: type[Row],
    work: Callable[[Services, Row], Coroutine[Any, Any, None]],
) -> None:
    """Claim each row as it falls due, and run `work`, which releases it."""

    async def step() -> datetime | None:
        while row := await table.filter(due_at__gte=EPOCH).order_by("due_at").first():
            if row.due_at and row.due_at > services.clock.now():
                return row.due_at
            if await services.database.write(bind(_claim, services.clock, services.database, row)):
                await _finish_before_shutdown(work(services, row))
        return None

    await services.database.run_worker(topic, step)


def still_claimed(row: Row) -> QuerySet[Row]:
    return type(row).filter(id=row.id, epoch=row.epoch)


async def release_claims(tx: Transaction, clock: Clock, topic: str, table: type[Chore], node: str) -> None:
    if await tx.update(table.filter(holder=node), holder=None, due_at=clock.now()):
        tx.signal(topic)


async def _claim(tx: Transaction, clock: Clock, database: Database, row: Chore) -> bool:
    claim = {"holder": database.node, "due_at": clock.after(CLAIM_SECONDS)}
    claimed = await tx.update(still_claimed(row), epoch=row.epoch + 1, **claim)
    row.epoch += 1
    return bool(claimed)


async def _finish_before_shutdown(work: Coroutine[Any, Any, None]) -> None:
    """Runs `work`, and gives it a moment to finish at shutdown, since Feishu returns each token only once."""
    task = asyncio.create_task(work)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task], timeout=SHUTDOWN_GRACE_SECONDS)
        task.cancel()
        raise
