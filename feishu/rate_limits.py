"""Client-side rate limiters, which make a call wait so that Feishu does not refuse it."""

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from core.clock import Clock, Timer


class RateWindow(NamedTuple):
    calls: int
    period: timedelta
    kept: int = 0
    """How many of `calls` are reserved for urgent calls. Priority is no help once others have used the whole window."""


PER_API = (RateWindow(50, timedelta(seconds=1), kept=3), RateWindow(1000, timedelta(minutes=1), kept=100))
PER_TARGET = (RateWindow(5, timedelta(seconds=1)),)
_EDITS = (RateWindow(3, timedelta(seconds=1)),)
_READS = (RateWindow(5, timedelta(seconds=1)),)
_LOOKUPS = (RateWindow(50, timedelta(seconds=1)), RateWindow(100, timedelta(minutes=1)))
_TODOS = (RateWindow(10, timedelta(seconds=1)),)
SLOWER_APIS = {
    **dict.fromkeys(("comment", "comment_replies", "get_node_space", "search_doc_wiki"), _LOOKUPS),
    **dict.fromkeys(("create_task", "get_task", "patch_task", "delete_task"), _TODOS),
    **dict.fromkeys(("add_members_task", "remove_members_task"), _LOOKUPS),
    "create_document": _EDITS,
    "create_document_block_descendant": _EDITS,
    "patch_document_block": _EDITS,
    "batch_delete_document_block_children": _EDITS,
    "get_document": _READS,
    "list_document_block": _READS,
}


class _Priority(NamedTuple):
    can_wait: bool
    dispensable: bool


class RateLimiter:
    """Admits calls within sliding windows: urgent ones first, then those that must arrive, otherwise in order.

    Feishu counts a call at some moment between our sending it and its answer. So a call holds its place
    from `enter` until a whole period after `leave`, and no delay on the way can bunch calls up over a limit.
    """

    def __init__(
        self, clock: Clock, limits: Sequence[RateWindow], nodes: Callable[[], int] = lambda: 1
    ) -> None:
        self._clock, self._limits, self._nodes = clock, limits, nodes
        self._in_flight = 0
        self._finished: deque[datetime] = deque(maxlen=max(limit.calls for limit in limits))
        self._paused_until: datetime | None = None
        self._lines: dict[_Priority, deque[asyncio.Future[None]]] = {}
        self._timer: Timer | None = None

    async def enter(self, *, urgent: bool = False, dispensable: bool = False) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._lines.setdefault(_Priority(not urgent, dispensable), deque()).append(turn)
        self._admit()
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():  # admitted and cancelled in the same instant
                self._in_flight -= 1
                self._admit()
            raise

    def leave(self) -> None:
        self._in_flight -= 1
        self._finished.append(self._clock.steady())
        self._admit()

    def pause(self, seconds: float) -> None:
        """Admits no call for `seconds`. Used when Feishu reports a rate limit, having counted calls unknown to us."""
        until = self._clock.steady() + timedelta(seconds=seconds)
        self._paused_until = max(until, self._paused_until or until)

    @property
    def is_crowded(self) -> bool:
        """Whether this node has used a quarter of its share of the calls in the longest window."""
        calls, period, _ = max(self._limits, key=lambda limit: limit.period)
        some = max(calls // (4 * self._nodes()), 1)
        return len(self._finished) >= some and self._finished[-some] + period > self._clock.steady()

    def is_as_new(self, now: datetime) -> bool:
        if self._in_flight or any(self._lines.values()) or (self._paused_until or now) > now:
            return False
        return not self._finished or all(self._finished[-1] + limit.period <= now for limit in self._limits)

    def _admit(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while rank := min((rank for rank, line in self._lines.items() if line), default=None):
            queue = self._lines[rank]
            if queue[0].cancelled():
                queue.popleft()
                continue
            now = self._clock.steady()
            opening = self._next_opening(now, can_wait=rank.can_wait)
            if opening is None:
                return
            if opening > now:
                self._timer = self._clock.call_after((opening - now).total_seconds(), self._admit)
                return
            self._in_flight += 1
            queue.popleft().set_result(None)

    def _next_opening(self, now: datetime, *, can_wait: bool) -> datetime | None:
        """When one more call may go, or None if that depends on a call in flight."""
        opening = self._paused_until or now
        for calls, period, kept in self._limits:
            room = calls - (kept if can_wait else 0) - self._in_flight
            if room <= 0:
                return None
            if len(self._finished) >= room:
                opening = max(opening, self._finished[-room] + period)
        return opening


class RateLimiters:
    """One `RateLimiter` for each key. Idle ones are removed when there are many."""

    SWEEP_FLOOR = 256

    def __init__(
        self,
        clock: Clock,
        limits: Sequence[RateWindow],
        exceptions: Mapping[str, Sequence[RateWindow]] | None = None,
    ) -> None:
        self._clock, self._limits, self._exceptions = clock, limits, exceptions or {}
        self.nodes: Callable[[], int] = lambda: 1
        """How many servers share the limits."""
        self._gates: dict[str, RateLimiter] = {}
        self._sweep_at = self.SWEEP_FLOOR

    def __len__(self) -> int:
        return len(self._gates)

    def __getitem__(self, key: str) -> RateLimiter:
        """The key's limiter. Call its `enter` before any other `await`, or it may be removed as idle."""
        if (gate := self._gates.get(key)) is None:
            if len(self._gates) >= self._sweep_at:
                self._sweep()
            gate = self._gates[key] = RateLimiter(
                self._clock, self._exceptions.get(key, self._limits), self.nodes
            )
        return gate

    def _sweep(self) -> None:
        now = self._clock.steady()
        self._gates = {key: gate for key, gate in self._gates.items() if not gate.is_as_new(now)}
        self._sweep_at = max(self.SWEEP_FLOOR, 2 * len(self._gates))
