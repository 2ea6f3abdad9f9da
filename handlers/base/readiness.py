"""Lets a write learn whether an expert can work, although finding out blocks.

A write that needs an answer is rolled back, the check runs in a thread, and the write runs again. So every answer is
fresh, and a key that was stored a moment ago counts.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import TypeVar

from core.config.settings import Settings
from core.experts import Expert, Isolation
from handlers.base.services import Services
from sessions.confinement.checks import Readiness, readiness_of
from storage.db.transaction import Transaction

T = TypeVar("T")

_CHECKS: ContextVar[Sequence[tuple[Expert, Isolation, Readiness]]] = ContextVar("checks", default=())
"""The readiness checks that have been made for the running write."""


class _NotChecked(Exception):
    def __init__(self, expert: Expert, isolation: Isolation) -> None:
        super().__init__("Readiness is known only within `write_with_readiness`.")
        self.expert, self.isolation = expert, isolation


def readiness(tx: Transaction, settings: Settings, expert: Expert, isolation: Isolation) -> Readiness | None:
    """Whether an expert can work, or None if it runs on another node. Call it only within `write_with_readiness`."""
    if expert.node not in (None, settings.node_name):
        return None
    for checked, under, found in _CHECKS.get():
        if (checked, under) == (expert, isolation):
            return found
    raise _NotChecked(expert, isolation)


async def write_with_readiness(
    services: Services, work: Callable[[Transaction], Awaitable[T]], *, urgent: bool = False
) -> T:
    checks: list[tuple[Expert, Isolation, Readiness]] = []

    async def attempt(tx: Transaction) -> T:
        token = _CHECKS.set(checks)
        try:
            return await work(tx)
        finally:
            _CHECKS.reset(token)

    while True:
        try:
            return await services.database.write(attempt, urgent=urgent)
        except _NotChecked as missing:
            asked = missing.expert, missing.isolation
            found = await asyncio.to_thread(readiness_of, services.settings, services.home, *asked)
            checks.append((*asked, found))
