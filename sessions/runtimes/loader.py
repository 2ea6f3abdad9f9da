"""A runtime's libraries take seconds to import, so that is done off the loop, and only for those in use."""

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

# Not the loop's own threads: closing it waits for those, and an import cannot be cancelled.
_threads = ThreadPoolExecutor(thread_name_prefix="import")
_under_way: list[str] = []


async def load_runtime(kind: str) -> ModuleType:
    return await asyncio.get_running_loop().run_in_executor(_threads, _import, kind)


def is_loading() -> bool:
    """Whether an import is under way. If so, an ordinary exit would wait for it."""
    return bool(_under_way)


def _import(kind: str) -> ModuleType:
    _under_way.append(kind)
    try:
        return importlib.import_module(f"sessions.runtimes.{kind}")
    finally:
        _under_way.remove(kind)
