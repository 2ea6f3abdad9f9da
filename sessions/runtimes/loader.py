"""A runtime's libraries take seconds to import, so only those in use are loaded."""

from types import ModuleType

from core.imports import import_off_loop


async def load_runtime(kind: str) -> ModuleType:
    """The module that has its `Agent`."""
    return await import_off_loop(f"sessions.runtimes.{kind}.agent")
