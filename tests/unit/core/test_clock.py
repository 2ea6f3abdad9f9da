import asyncio
import time

import pytest

from core.clock import Clock


async def test_a_timeout_follows_the_injected_clock(clock):
    async def wait_for_ever():
        async with clock.timeout(30):
            await asyncio.Event().wait()

    start = clock.now()
    with pytest.raises(TimeoutError):
        await clock.run(wait_for_ever())
    assert (clock.now() - start).total_seconds() == 30


async def test_the_system_clock_rings_a_timer_that_is_already_due():
    clock, rung = Clock(), asyncio.Event()
    await clock.wait(rung, until=clock.after(-1))
    assert rung.is_set()


async def test_setting_the_system_clock_back_puts_off_times_of_day_and_not_lengths_of_time(monkeypatch):
    clock, real_time, rung = Clock(), time.time, []
    clock.on_rollback.append(lambda: rung.append("set back"))
    timer = clock.call_at(clock.after(0.001), lambda: rung.append("at"))
    clock.call_after(0.001, lambda: rung.append("after"))
    before = clock.steady()
    monkeypatch.setattr(time, "time", lambda: real_time() - 3600)
    await clock.sleep(0.01)
    timer.cancel()
    assert rung == ["set back", "after"]
    assert clock.now() < before < clock.steady()

    monkeypatch.setattr(time, "time", real_time)  # Forwards, as after a laptop's sleep.
    assert round((clock.steady() - before).total_seconds(), -2) == 3600
    assert round(clock.rolled_back.total_seconds()) == 3600
