"""Tasks: bounded work in a throw-away session. Like all work, a task is an event with one mailbox item."""

import secrets
from dataclasses import dataclass

from core.address import Address
from sessions.directory import SessionSpec
from sessions.hosted.turns import Turns
from sessions.hub import Sessions
from sessions.mailbox.items import MailboxItem
from storage.db.database import Database
from storage.db.transaction import Transaction
from storage.models import Event, Task

DEFAULT_TIMEOUT_SECONDS = 1800


def new_task_id() -> str:
    return f"tk_{secrets.token_hex(5)}"


@dataclass(frozen=True)
class TaskPlan:
    """A task as it was granted."""

    prompt: str
    opening: SessionSpec
    origin: Address
    timeout_seconds: int = DEFAULT_TIMEOUT_SECONDS
    repository: str | None = None
    """The git repository of which the task gets a worktree or a clone."""
    depth: int = 0


class Tasks:
    def __init__(self, database: Database, sessions: Sessions, turns: Turns) -> None:
        self._clock = database.clock
        self._sessions = sessions
        self._turns = turns

    async def start(
        self, tx: Transaction, task_id: str, plan: TaskPlan, event: Event, item: MailboxItem
    ) -> Task:
        session = await self._sessions.directory.create(tx, plan.origin, plan.opening)
        await self._sessions.mailbox.post(tx, session, event, item, may_be_held=False)
        turn = await self._turns.queue(tx, session.id)
        assert turn is not None, "a new session with mail always gets a turn"
        return await tx.create(
            Task,
            id=task_id,
            session_id=session.id,
            turn_id=turn.id,
            prompt=plan.prompt,
            timeout_seconds=plan.timeout_seconds,
            repository=plan.repository,
            conversation=plan.origin.conversation,
            depth=plan.depth,
            created_at=self._clock.now(),
        )
