"""Reads the environment of the running server, which is rarely that of the shell that asks."""

import os

from bot.process.lock import read_state
from core.home import Home


def server_environment(home: Home) -> dict[str, str] | None:
    """The variables that the server started with. None if none runs, or if it is another user's. It blocks."""
    import psutil

    if not (server := read_state(home).living):
        return None
    if server.pid == os.getpid():
        return dict(os.environ)
    try:
        return psutil.Process(server.pid).environ()
    except psutil.Error:
        return None
