"""Finds a process by the id that the test agent gave it, which under bubblewrap is its own namespace's."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import psutil

PID = re.compile(r"(\d+)@(\d+)")


def processes_in(text):
    """Those that the text names, in its order. They must be running."""
    return [_process(int(pid), int(namespace)) for pid, namespace in PID.findall(text)]


def process_in(text):
    (process,) = processes_in(text)
    return process


def _process(pid, namespace):
    if sys.platform != "linux":
        return psutil.Process(pid)
    for outer in psutil.pids():
        with suppress(FileNotFoundError, PermissionError, ProcessLookupError):
            if Path(f"/proc/{outer}/ns/pid").stat().st_ino == namespace:
                ids = re.search(r"^NSpid:(.*)", Path(f"/proc/{outer}/status").read_text(), re.MULTILINE)[1]
                if int(ids.split()[-1]) == pid:
                    return psutil.Process(outer)
    raise psutil.NoSuchProcess(pid)
