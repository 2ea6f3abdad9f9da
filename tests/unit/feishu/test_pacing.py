import asyncio

from feishu.rate_limits import PER_API, PER_TARGET, RateLimiter, RateLimiters
from tests.support.idle import idle


async def through(gate, clock, *, takes=0, **rank):
    """When the call was admitted."""
    await gate.enter(**rank)
    admitted = clock.now()
    if takes:
        await clock.sleep(takes)
    gate.leave()
    return admitted


async def waits_of(clock, calls):
    start = clock.now()
    return [(moment - start).total_seconds() for moment in await clock.run(asyncio.gather(*calls))]


async def test_both_windows_hold(clock):
    gate = RateLimiter(clock, PER_API)
    waits = await waits_of(clock, (through(gate, clock, urgent=True) for _ in range(1001)))
    assert waits == [number // 50 for number in range(1000)] + [60]


async def test_a_storm_leaves_part_of_each_window_to_urgent_calls(clock):
    gate = RateLimiter(clock, PER_API)
    await waits_of(clock, (through(gate, clock) for _ in range(900)))
    assert await waits_of(clock, [through(gate, clock), through(gate, clock, urgent=True)]) == [41, 0]


async def test_a_gate_is_crowded_while_a_quarter_of_its_minute_is_spent(clock):
    gate = RateLimiter(clock, PER_API)
    await waits_of(clock, (through(gate, clock) for _ in range(249)))
    assert not gate.is_crowded
    await through(gate, clock)
    assert gate.is_crowded
    await clock.advance(seconds=55)
    assert not gate.is_crowded


async def test_dispensable_calls_go_last(clock):
    gate = RateLimiter(clock, PER_TARGET)
    calls = [*(through(gate, clock, dispensable=True) for _ in range(10)), through(gate, clock)]
    assert await waits_of(clock, calls) == [0] * 5 + [1] * 4 + [2, 1]


async def test_a_place_is_held_until_a_period_after_the_answer(clock):
    gate = RateLimiter(clock, PER_TARGET)
    assert await waits_of(clock, (through(gate, clock, takes=0.5) for _ in range(6))) == [0] * 5 + [1.5]


async def test_urgent_calls_pass_those_that_wait(clock):
    gate = RateLimiter(clock, PER_TARGET)
    calls = [*(through(gate, clock) for _ in range(10)), through(gate, clock, urgent=True)]
    assert await waits_of(clock, calls) == [0] * 5 + [1] * 4 + [2, 1]


async def test_a_pause_is_never_shortened(clock):
    gate = RateLimiter(clock, PER_API)
    gate.pause(30)
    gate.pause(2)
    assert await waits_of(clock, [through(gate, clock, urgent=True)]) == [30]


async def test_cancelled_calls_take_no_place(clock):
    gate = RateLimiter(clock, PER_TARGET)
    gate.pause(1)
    waiting, admitted = (asyncio.create_task(gate.enter()) for _ in range(2))
    await idle()
    waiting.cancel()
    clock.call_at(clock.after(1), admitted.cancel)
    await clock.advance(seconds=1)
    assert waiting.cancelled() and admitted.cancelled()
    assert await waits_of(clock, (through(gate, clock) for _ in range(5))) == [0] * 5


async def test_quiet_chats_are_forgotten_and_busy_ones_are_not(clock):
    gates = RateLimiters(clock, PER_TARGET)
    busy = gates["busy"]
    await busy.enter()
    for number in range(3000):
        await through(gates[str(number)], clock)
        if number % 100 == 0:
            await clock.advance(seconds=1)
    assert len(gates) <= RateLimiters.SWEEP_FLOOR
    assert gates["busy"] is busy
