"""Runs a command's coroutine so that Ctrl-C ends it cleanly."""

import asyncio
import signal
import threading
from collections.abc import Collection, Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_until_interrupted(work: Coroutine[Any, Any, T], *, also_on: Collection[signal.Signals] = ()) -> T:
    """Runs `work`. Ctrl-C cancels it and then raises `KeyboardInterrupt`; a second Ctrl-C raises at once.

    `asyncio.run` alone cancels from within the signal's handler, in the middle of whatever a library is doing, which
    then prints a traceback. The signals in `also_on` count as Ctrl-C, for work that has something to clean up.
    """
    was_pressed = False

    async def guarded() -> T:
        loop, task = asyncio.get_running_loop(), asyncio.ensure_future(work)

        def interrupt() -> None:
            nonlocal was_pressed
            loop.remove_signal_handler(signal.SIGINT)
            if not was_pressed:  # A closing terminal can send its signal twice.
                task.cancel()
            was_pressed = True

        if is_ours:
            loop.add_signal_handler(signal.SIGINT, interrupt)
        for number in also_on if is_main else ():
            if signal.getsignal(number) is signal.SIG_DFL:
                loop.add_signal_handler(number, interrupt)
        return await task

    is_main = threading.current_thread() is threading.main_thread()
    is_ours = is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    try:
        result = asyncio.run(guarded())
    except asyncio.CancelledError:
        if not was_pressed:
            raise
    if was_pressed:
        raise KeyboardInterrupt
    return result
