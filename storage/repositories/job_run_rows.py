"""Every change to the `job_run` table but pruning."""

import json
from collections.abc import Mapping
from datetime import datetime

from storage.db.transaction import Transaction
from storage.models import JobRun, JobRunStatus

# Signalled when a job or a run changes state. The work continues in `handlers.automation.jobs.runner.run_jobs`.
JOB_RUNS = "job runs"


async def queue(
    tx: Transaction, job_id: int, given: Mapping[str, object], now: datetime, **origin: object
) -> JobRun:
    tx.signal(JOB_RUNS)
    return await tx.create(
        JobRun, job_id=job_id, given=json.dumps(given), status=JobRunStatus.QUEUED, created_at=now, **origin
    )


async def update_in_status(tx: Transaction, run_id: int, expected: str, /, **changes: object) -> bool:
    """Changes the run only if it still has the `expected` status, and returns whether it did."""
    return bool(await tx.update(JobRun.filter(id=run_id, status=expected), **changes))


async def expire_claims(tx: Transaction, node: str, now: datetime) -> None:
    await tx.update(JobRun.filter(status=JobRunStatus.RUNNING, holder=node), expires_at=now)
    tx.signal(JOB_RUNS)
