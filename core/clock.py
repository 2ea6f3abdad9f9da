"""Time comes from one injected clock, so that tests can move it."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from typing import Protocol

# The loop's timers stand still while a laptop sleeps, so long waits look at the wall clock this often.
WALL_CHECK_SECONDS = 15.0
MAX_HEARTBEAT_GAP = timedelta(seconds=45)
MIN_STEP_SECONDS = 0.5


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The system's clock. A fake one overrides `now`, `call_at`, `call_after` and `pulse`."""

    def __init__(self) -> None:
        self.rolled_back = timedelta(0)
        """By how much the wall clock has been set back, in total, since we started."""
        self.on_rollback: list[Callable[[], object]] = []
        """Called when the clock is set back, in whichever thread notices. `handlers.admin.clock_rollback` listens."""
        self._offset: float | None = None

    def now(self) -> datetime:
        before, wall, after = time.monotonic(), time.time(), time.monotonic()
        # A reading during which this thread was paused is ignored, since it would look like a jump of the clock.
        if after - before < MIN_STEP_SECONDS / 10:
            earlier, self._offset = self._offset, wall - after
            if earlier is not None and (step := earlier - (wall - after)) >= MIN_STEP_SECONDS:
                self._note_step_back(timedelta(seconds=step))
        return datetime.fromtimestamp(wall, UTC)

    def steady(self) -> datetime:
        """A time that never goes back, and that counts a laptop's sleep. Use it for durations kept in memory."""
        return self.now() + self.rolled_back

    def call_at(self, when: datetime, callback: Callable[[], object]) -> Timer:
        return _WallTimer(self.now, when, callback)

    def call_after(self, seconds: float, callback: Callable[[], object]) -> Timer:
        """Calls `callback` after `seconds`. Setting the clock back does not delay it."""
        return _WallTimer(self.steady, self.steady() + timedelta(seconds=seconds), callback)

    def pulse(self) -> "ClockJumpDetector":
        return ClockJumpDetector(self)

    async def sleep(self, seconds: float) -> None:
        rung = asyncio.Event()
        timer = self.call_after(seconds, rung.set)
        try:
            await rung.wait()
        finally:
            timer.cancel()

    def after(self, seconds: float) -> datetime:
        return self.now() + timedelta(seconds=seconds)

    async def wait(self, event: asyncio.Event, *, until: datetime | None) -> None:
        """Return once `event` is set, and set it at `until` if nothing else has."""
        if until is None:
            await event.wait()
            return
        timer = self.call_at(until, event.set)
        try:
            await event.wait()
        finally:
            timer.cancel()

    @asynccontextmanager
    async def timeout(self, seconds: float) -> AsyncIterator[None]:
        """`asyncio.timeout`, on this clock."""
        async with asyncio.timeout(None) as scope:
            timer = self.call_after(seconds, lambda: scope.reschedule(0))
            try:
                yield
            finally:
                timer.cancel()

    def _note_step_back(self, step: timedelta) -> None:
        self.rolled_back += step
        for observer in list(self.on_rollback):
            observer()


class ClockJumpDetector:
    """Notices that the process stood still, as while a laptop sleeps, or that the clock was set."""

    def __init__(self, clock: Clock) -> None:
        self._clock, self._felt_at = clock, clock.now()

    async def wait(self, event: asyncio.Event) -> None:
        """Waits until `event` is set, or until it is time to check for a jump again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(WALL_CHECK_SECONDS):
                await event.wait()

    def jumped_since(self) -> datetime | None:
        """When the gap began, if the clock has jumped since the last call, else None. Each jump is reported once."""
        last, now = self._felt_at, self._clock.now()
        self._felt_at = now
        return min(last, now) if abs(now - last) > MAX_HEARTBEAT_GAP else None


class _WallTimer:
    def __init__(self, read: Callable[[], datetime], when: datetime, callback: Callable[[], object]) -> None:
        self._read, self._when, self._callback = read, when, callback
        self._arm()

    def cancel(self) -> None:
        self._handle.cancel()

    def _arm(self) -> None:
        remaining = (self._when - self._read()).total_seconds()
        self._handle = asyncio.get_running_loop().call_later(min(remaining, WALL_CHECK_SECONDS), self._ring)

    def _ring(self) -> None:
        if self._read() >= self._when:
            self._callback()
        else:
            self._arm()
