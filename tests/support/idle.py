"""An event loop that can tell when everything running on it has nothing left to do.

The bot, the sandbox and their clients share one loop in tests. It is idle when no callback is ready, no
socket is readable and no thread is working for it. Waiting for that replaces sleeping.
"""

import asyncio
import selectors
import sys

import aiosqlite
import asyncpg

# Linux delivers loopback traffic within the sender's system call; other kernels take a moment.
IN_TRANSIT_SECONDS = 0.001 if sys.platform == "linux" else 0.01
IN_TRANSIT = []
"""Functions that wait for what is on its way outside the loop, and say whether anything was."""


class IdleSelector(selectors.DefaultSelector):
    def __init__(self):
        super().__init__()
        self.waiters = []
        self.thread_jobs = 0

    def select(self, timeout=None):
        if timeout == 0 or self.thread_jobs or not self.waiters:
            return super().select(timeout)
        if ready := super().select(IN_TRANSIT_SECONDS):
            return ready
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)
        return []


class IdleLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.selector = IdleSelector()
        super().__init__(self.selector)

    def run_in_executor(self, executor, func, *args):
        return self.count(super().run_in_executor(executor, func, *args))

    def count(self, future):
        def finished(_):
            self.selector.thread_jobs -= 1

        self.selector.thread_jobs += 1
        future.add_done_callback(finished)
        return future


async def idle():
    """Return once nothing more will happen without the test or the clock."""
    await _loop_idle()
    while any([await arrived() for arrived in IN_TRANSIT]):
        await _loop_idle()


async def _loop_idle():
    loop = asyncio.get_running_loop()
    waiter = loop.create_future()
    loop.selector.waiters.append(waiter)
    await waiter


def count_database_work():
    """aiosqlite's threads and PostgreSQL's server work where the loop would not know of it."""
    for name in ("execute", "_do_execute", "_prepare", "close"):
        setattr(asyncpg.Connection, name, _counted(getattr(asyncpg.Connection, name)))
    asyncpg.connect_utils._connect = _counted(asyncpg.connect_utils._connect)
    for name in ("_execute", "_connect", "close"):
        setattr(aiosqlite.Connection, name, _counted(getattr(aiosqlite.Connection, name)))


def _counted(method):
    async def counted(*args, **kwargs):
        loop = asyncio.get_running_loop()
        if not isinstance(loop, IdleLoop):
            return await method(*args, **kwargs)
        loop.selector.thread_jobs += 1
        try:
            return await method(*args, **kwargs)
        finally:
            loop.selector.thread_jobs -= 1

    return counted
