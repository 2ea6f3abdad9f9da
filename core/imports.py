"""Imports that take long, made off the loop and one at a time.

Python lets a thread import a package's member while another still runs that package's `__init__`. If each then needs
the other, one gets a half-made module, and fails.
"""

import asyncio
import importlib
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

# Not one of the loop's own threads: closing it waits for those, and an import cannot be cancelled.
_thread = ThreadPoolExecutor(1, thread_name_prefix="import")
_under_way: list[str] = []


async def import_off_loop(name: str) -> ModuleType:
    return await asyncio.get_running_loop().run_in_executor(_thread, _import, name)


def is_importing() -> bool:
    """Whether an import is under way. If so, an ordinary exit would wait for it."""
    return bool(_under_way)


def _import(name: str) -> ModuleType:
    _under_way.append(name)
    try:
        return importlib.import_module(name)
    finally:
        _under_way.remove(name)
