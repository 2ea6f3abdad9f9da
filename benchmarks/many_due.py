"""From the second at which many schedules are due, to when another process can read all their fires."""

import asyncio
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.figures import Aim, Figure
from benchmarks.installation import Installation, expect, installed
from benchmarks.stored_schedules import CHATS, STORED, make_due, store_schedules
from scheduler.fires import FIRED

ROUNDS = 3
DUE = 1000
NOTICE = timedelta(seconds=2)


async def measure() -> list[Figure]:
    async with installed() as original:
        await store_schedules(original)
        samples = [await _round(original.home.database) for _ in range(ROUNDS)]
    measure = f"{DUE:,} of {STORED:,} schedules due together, until all are committed"
    return [Figure(measure, "ms", samples, aim=Aim("≤", 1000))]


async def _round(database: Path) -> float:
    """On a server of its own, since the last round's would still be sending what its schedules say."""
    async with installed() as larkwatch:
        larkwatch.home.create()
        await asyncio.to_thread(shutil.copy, database, larkwatch.home.database)
        for number in range(CHATS):
            larkwatch.feishu.group(f"Group {number}")
        await larkwatch.serve()
        due_at = (datetime.now(UTC) + NOTICE).replace(microsecond=0)
        make_due(larkwatch, DUE, due_at)
        await _wake_scheduler(larkwatch)
        expect(datetime.now(UTC) < due_at, True, "ready before the due time")
        await larkwatch.until_stored(DUE, "SELECT COUNT(*) FROM event WHERE type = ?", FIRED)
        return (datetime.now(UTC) - due_at) / timedelta(milliseconds=1)


async def _wake_scheduler(larkwatch: Installation) -> None:
    await larkwatch.call("schedule_create", spec="in 24h", schedule_type="message", prompt="Much later.")
