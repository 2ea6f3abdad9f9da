"""A clock that only moves when a test moves it. The bot and the sandbox share one."""

import asyncio
import heapq
import itertools
import weakref
from datetime import UTC, datetime, timedelta

from core.clock import Clock, ClockJumpDetector
from tests.support.idle import idle

MONDAY_MORNING = datetime.fromisoformat("2027-01-04T08:00:00+08:00")


class FakeTimer:
    def __init__(self, callback):
        self.callback = callback
        self.is_steady = False

    def cancel(self):
        self.callback = None

    def ring(self):
        if self.callback:
            self.callback()


class FakePulse(ClockJumpDetector):
    """It beats only where a test stops the clock, so that months pass quickly."""

    def __init__(self, clock):
        self.clock, self.beat_at = clock, clock.now()
        self.waiting = self.jumped_from = None

    async def wait(self, event):
        self.waiting = event
        await event.wait()

    def jumped_since(self):
        since, self.jumped_from = self.jumped_from, None
        return since and min(since, self.clock.now())

    def beat(self):
        is_due = self.waiting and (
            self.jumped_from or self.clock.now() - self.beat_at >= timedelta(minutes=1)
        )
        if is_due:
            self.beat_at = self.clock.now()
            self.waiting.set()
        return bool(is_due)


class FakeClock(Clock):
    def __init__(self, start=MONDAY_MORNING):
        super().__init__()
        self._now = start.astimezone(UTC)
        self._timers = []
        self._order = itertools.count()
        self._pulses = weakref.WeakSet()

    def now(self):
        return self._now

    def call_at(self, when, callback):
        timer = FakeTimer(callback)
        if when <= self._now:
            asyncio.get_running_loop().call_soon(timer.ring)
        else:
            heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def call_after(self, seconds, callback):
        timer = self.call_at(self.after(seconds), callback)
        timer.is_steady = True
        return timer

    async def step_back(self, **duration):
        """As when a clock that ran fast is corrected. No time passes."""
        await idle()
        step = timedelta(**duration)
        self._now -= step
        self._timers = sorted(
            (at - step * timer.is_steady, order, timer) for at, order, timer in self._timers
        )
        self._note_step_back(step)
        await idle()

    def pulse(self):
        self._pulses.add(pulse := FakePulse(self))
        return pulse

    async def advance(self, **duration):
        """Let time pass, stopping at each timer until its effects have played out."""
        await self.move_to(self._now + timedelta(**duration))

    async def move_to(self, when):
        target = (datetime.fromisoformat(when) if isinstance(when, str) else when).astimezone(UTC)
        await idle()
        while await self._ring_next(target):
            pass
        self._now = target
        if sum(pulse.beat() for pulse in self._pulses):
            await idle()

    async def jump(self, **duration):
        """Move at once, as when a laptop wakes: every timer that was passed rings late."""
        await idle()
        for pulse in self._pulses:
            pulse.jumped_from = self._now
        self._now += timedelta(**duration)
        await self.move_to(self._now)

    async def run(self, awaitable, *, within=3600):
        """Await something that needs time to pass, moving the clock no further than it takes."""
        task = asyncio.ensure_future(awaitable)
        limit = self.after(within)
        await idle()
        while not task.done():
            if not await self._ring_next(limit):
                task.cancel()
                raise AssertionError(f"still waiting after {within} s on the fake clock")
        return task.result()

    async def _ring_next(self, limit):
        while self._timers and not self._timers[0][2].callback:
            heapq.heappop(self._timers)
        if not self._timers or self._timers[0][0] > limit:
            return False
        self._now = max(self._now, self._timers[0][0])
        while self._timers and self._timers[0][0] <= self._now:
            heapq.heappop(self._timers)[2].ring()
        await idle()
        return True
