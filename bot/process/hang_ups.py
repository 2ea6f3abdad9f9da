"""SIGHUP has two senders: a terminal that closes, which ends a server in the foreground, and whoever wants a reload."""

import asyncio
import os
import signal
from collections.abc import Callable

CLOSING_SECONDS = 0.5
"""Some terminals send the signal just before they close."""
LOOK_SECONDS = 5.0


def has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True


class HangUps:
    """Takes over SIGHUP. One that comes as the terminal goes is the terminal's, and any other asks for a reload."""

    def __init__(self) -> None:
        self._under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
        self._is_in_terminal = has_terminal()
        self._received = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._received.set)

    async def attend(self, *, reload: Callable[[], None], stop: Callable[[], None]) -> None:
        was_gone = False
        while True:
            try:
                await asyncio.wait_for(self._received.wait(), LOOK_SECONDS if self._is_in_terminal else None)
            except TimeoutError:
                # After `disown` the terminal goes without a signal, and a later one is not the terminal's.
                self._is_in_terminal, was_gone = not was_gone, not has_terminal()
                continue
            if self._is_in_terminal:
                await asyncio.sleep(CLOSING_SECONDS)
            self._received.clear()
            if not self._is_in_terminal or has_terminal():
                reload()
            elif self._under_nohup:
                self._is_in_terminal = False
            else:
                stop()

    def close(self) -> None:
        """Puts back what the process began with, which a restart in place inherits."""
        asyncio.get_running_loop().remove_signal_handler(signal.SIGHUP)
        if self._under_nohup:
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
