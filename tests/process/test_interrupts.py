"""Ctrl-C in a command that is waiting."""

import asyncio
import signal

import pytest

from bot.process.interrupts import run_until_interrupted


def test_ctrl_c_cancels_between_callbacks_and_never_within_one():
    seen = []

    async def waiting():
        answer = asyncio.get_running_loop().create_future()

        def data_received():
            signal.raise_signal(signal.SIGINT)
            seen.append(answer.cancelled())

        asyncio.get_running_loop().call_soon(data_received)
        await answer

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted(waiting())
    assert seen == [False]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_another_signal_can_leave_time_to_clean_up(number):
    cleaned = []

    async def work():
        try:
            signal.raise_signal(number)
            await asyncio.Event().wait()
        finally:
            signal.raise_signal(number)
            for _ in range(5):
                await asyncio.sleep(0)
            cleaned.append(True)

    before = signal.signal(number, signal.SIG_DFL)
    try:
        with pytest.raises(KeyboardInterrupt):
            run_until_interrupted(work(), also_on=[number])
    finally:
        signal.signal(number, before)
    assert cleaned == [True]
