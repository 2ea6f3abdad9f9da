"""The program of a run's child process. It is started by its path, and imports nothing of ours.

Its request is one line on stdin, and its result goes to stdout. All that the script prints goes to stderr.
"""

import json
import linecache
import os
import re
import resource
import signal
import sys
from collections.abc import AsyncGenerator, Coroutine, Generator
from contextlib import suppress
from types import ModuleType
from typing import Any

FILE_NAME = "<script>"


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    watcher = _die_with_the_server()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _limit(resource.RLIMIT_DATA, request["memory_bytes"])
    _limit(resource.RLIMIT_FSIZE, request["file_bytes"])
    _limit(resource.RLIMIT_CORE, 0)
    try:
        result = _as_json(_run(request["script"], request["event"], request["state"]))
    except BaseException as error:
        result = _as_json({"error": _report(error, request["memory_bytes"])})
    results.write(result.encode(errors="replace"))
    results.flush()
    # End the watcher, or the server would have to search all processes three times instead of once.
    with suppress(OSError):
        os.kill(watcher, signal.SIGKILL)
        os.waitpid(watcher, 0)
    os._exit(0)  # A thread that the script left behind must not keep the run going.


def _die_with_the_server() -> int:
    """Forks a watcher that kills our process group when the server's end of stdin closes. Returns its pid.

    It is a process, since a busy script can starve a thread.
    """
    if watcher := os.fork():
        return watcher
    os.close(1)
    os.close(2)
    os.read(0, 1)
    os.killpg(0, signal.SIGKILL)
    os._exit(1)


def _limit(kind: int, most: int) -> None:
    # It is refused where a lower limit already holds, and for memory on macOS.
    with suppress(ValueError, OSError):
        resource.setrlimit(kind, (most, most))


def _run(script: str, event: Any, state: dict[str, Any]) -> dict[str, Any]:
    events = []

    def emit(name: str, payload: Any = None) -> None:
        events.append(json.loads(_as_json({"name": name, "payload": payload})))

    module = sys.modules["job"] = ModuleType("job")
    linecache.cache[FILE_NAME] = (len(script), None, [f"{line}\n" for line in script.split("\n")], FILE_NAME)
    # Compiled from text, so that a `coding` comment cannot make it mean other than what the owner read.
    exec(compile(script, FILE_NAME, "exec"), module.__dict__)
    if isinstance(returned := module.run(event, state, emit), Coroutine):
        import asyncio

        asyncio.run(returned)
    elif isinstance(returned, Generator | AsyncGenerator):
        raise TypeError("`run` yields, so none of it was run: call emit(name, payload) instead")
    _check_kept_as_it_is(state, "state")
    return {"state": state, "events": events}


def _check_kept_as_it_is(value: Any, path: str) -> None:
    """Raises for a value that JSON would silently change, since it would compare unequal in the next run."""
    if isinstance(value, tuple):
        raise TypeError(f"{path} is a tuple, which JSON would turn into a list: use a list")
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise ValueError(f"{path} holds half of a character, which cannot be stored: use ascii(text)")
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check_kept_as_it_is(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise TypeError(
                    f"{path} has the key {key!r}, which JSON would turn into a string: use str(key)"
                )
            _check_kept_as_it_is(key, f"a key of {path}")
            _check_kept_as_it_is(item, f"{path}[{key!r}]")


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _report(error: BaseException, memory_bytes: int) -> str:
    if isinstance(error, MemoryError):
        return f"MemoryError: a script may use {memory_bytes // 2**20} MiB"
    import traceback

    trace = error.__traceback__
    while trace and trace.tb_frame.f_code.co_filename != FILE_NAME:
        trace = trace.tb_next
    traceback.print_exception(type(error), error, trace)
    lines = [frame.lineno for frame in traceback.extract_tb(trace) if frame.filename == FILE_NAME]
    is_quiet_exit = isinstance(error, SystemExit) and not error.code
    cause = "the script exited before `run` returned" if is_quiet_exit else str(error)[:500]
    return f"{type(error).__name__}: {cause}" + (f" (line {lines[-1]})" if lines else "")


if __name__ == "__main__":
    main()
