"""The one writer. It commits together whatever work arrived during the last commit."""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from tortoise.backends.base.client import TransactionalDBClient

from core.clock import Clock
from storage.backends.contract import Backend
from storage.db.errors import DatabaseDamaged, LeaseLost, StorageUnavailable, is_storage_error
from storage.db.notifier import Notifier
from storage.db.transaction import Transaction
from storage.repositories import facts

log = logging.getLogger(__name__)

MAX_JOBS_PER_COMMIT = 32
PROBE_SECONDS = 5
WRITE_CHECK = "write_check"


class _FirstJobFailed(Exception):
    """Rolls back a transaction that holds nothing else."""


@dataclass
class _Job:
    work: Callable[[Transaction], Awaitable[Any]]
    urgent: bool
    future: asyncio.Future[Any]
    tx: Transaction
    result: Any = None
    error: Exception | None = None

    def finish(self) -> None:
        if not self.error:
            for callback in self.tx.callbacks:
                try:
                    callback()
                except Exception:
                    # Raised from here, it would end the writer and leave every later write waiting.
                    log.exception("What was to follow a commit failed")
        if self.future.cancelled():
            if self.error:
                log.warning("A write failed after its caller had left: %r", self.error)
        elif self.error:
            self.future.set_exception(self.error)
        else:
            self.future.set_result(self.result)


class Writer:
    """Runs all writes in its own task, so a cancelled caller cannot leave a transaction half done."""

    def __init__(
        self, clock: Clock, backend: Backend, notifier: Notifier, *, takes_turns: bool = True
    ) -> None:
        """With `takes_turns`, each commit holds the write lock of all nodes, since work assumes nobody else writes."""
        self._clock = clock
        self._backend = backend
        self._notifier = notifier
        self._takes_turns = takes_turns
        self.problem: str | None = None
        """Why the last commit failed, until one succeeds."""
        self._urgent: deque[_Job] = deque()
        self._ordinary: deque[_Job] = deque()
        self._woken = asyncio.Event()
        self._closing = False
        self._log_holds_secrets = False
        self._task = asyncio.create_task(self._run(), name="writer")

    def submit(self, work: Callable[[Transaction], Awaitable[Any]], *, urgent: bool) -> asyncio.Future[Any]:
        if self._is_current():
            raise RuntimeError("a write inside a write would wait for itself")
        if self._closing:
            raise StorageUnavailable("larkwatch is shutting down: try again once it is back.")
        job = _Job(work, urgent, asyncio.get_running_loop().create_future(), Transaction(self._notifier))
        (self._urgent if urgent else self._ordinary).append(job)
        self._woken.set()
        return job.future

    def _is_current(self) -> bool:
        return asyncio.current_task() is self._task

    async def close(self) -> None:
        """Commit what was submitted, then stop."""
        self._closing = True
        self._woken.set()
        await self._task

    async def _run(self) -> None:
        while True:
            self._woken.clear()
            if self._urgent or self._ordinary:
                await self._commit_next_group()
                if self._log_holds_secrets:
                    self._log_holds_secrets = False
                    await self._backend.purge_old_pages()
            elif self._closing:
                return
            else:
                await self._wait_for_work()

    async def _wait_for_work(self) -> None:
        await self._clock.wait(self._woken, until=self._clock.after(PROBE_SECONDS) if self.problem else None)
        if self.problem and not (self._urgent or self._ordinary or self._closing):
            # Only a commit ends a problem, and a server that reports one may be sent no work. So try an empty write.
            probe = _Job(
                lambda _: asyncio.sleep(0),
                False,
                asyncio.get_running_loop().create_future(),
                Transaction(self._notifier),
            )
            probe.future.add_done_callback(asyncio.Future.exception)
            self._ordinary.append(probe)

    async def _commit_next_group(self) -> None:
        group = [(self._urgent or self._ordinary).popleft()]
        try:
            self._backend.damage.raise_if_found()
            async with self._backend.transaction() as transaction:
                await self._commit(transaction, group)
        except _FirstJobFailed:
            pass  # The job has its error.
        except DatabaseDamaged as damaged:
            for job in group:
                job.error = damaged
        except LeaseLost as lost:
            self.problem = str(lost)
            for job in group:
                job.error = lost
        except Exception as error:
            if self.problem is None:
                log.error("The database cannot commit: %s", error)
            self.problem = f"The database cannot commit ({error}): check the database and its disk."
            for job in group:
                job.error = StorageUnavailable(self.problem)
        for job in group:
            job.finish()

    async def _commit(self, transaction: TransactionalDBClient, group: list[_Job]) -> None:
        if self._takes_turns:
            await self._backend.acquire_write_lock(transaction)
        if self.problem:
            # A group that only reads would commit even now, and pass for a recovery.
            await facts.set(Transaction(self._notifier), WRITE_CHECK, secrets.token_hex(4))
        # Most commits hold one job, which needs no savepoint.
        is_begun = await self._attempt(group[0])
        while is_begun and len(group) < MAX_JOBS_PER_COMMIT and (job := self._next_to_join(group)):
            group.append(job)
            await transaction.execute_query("SAVEPOINT job")
            if not await self._attempt(job):
                await transaction.execute_query("ROLLBACK TO job")
        self._backend.damage.raise_if_found()
        if not is_begun:
            raise _FirstJobFailed
        # Committing here, not on exit, makes Tortoise roll a failed commit back instead of leaving it open.
        await self._backend.commit(
            transaction, {topic for job in group if not job.error for topic in job.tx.signals}
        )
        if self.problem:
            log.info("The database commits again")
            self.problem = None

    def _next_to_join(self, group: list[_Job]) -> _Job | None:
        """The next job for this commit, or None to commit now.

        Acknowledgements wait on urgent work, so a group that holds some takes at most one more ordinary job.
        """
        if self._urgent:
            return self._urgent.popleft()
        gives_way = any(job.urgent for job in group) and not all(job.urgent for job in group)
        return self._ordinary.popleft() if self._ordinary and not gives_way else None

    async def _attempt(self, job: _Job) -> bool:
        """False if the job failed, and what it wrote must be rolled back."""
        try:
            job.result = await job.work(job.tx)
        except Exception as error:
            if is_storage_error(error):
                raise
            job.error = error
        finally:
            job.tx.is_open = False
            self._log_holds_secrets |= job.tx.wiped_a_secret
        return job.error is None
