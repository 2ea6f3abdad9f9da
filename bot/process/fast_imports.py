"""Speeds up importing the server, which accounts for most of its start-up time and memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def fast_imports() -> Iterator[None]:
    """Pauses garbage collection, then freezes all objects. Use it for imports that last as long as the process."""
    # Scanning these modules for garbage would slow the start, and later stall the event loop.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
