"""The agent's process, as a transport of JSON lines."""

import asyncio
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from sessions.runtimes.acp.program import Program
from sessions.runtimes.processes import STDIN, STDOUT, ChildProcess

TAIL_BYTES = 8192
MAX_LINE_BYTES = 256 * 2**20


class Child(ChildProcess):
    def __init__(self) -> None:
        super().__init__()
        self._lines: asyncio.Queue[bytes | None] = asyncio.Queue()
        self._unfinished = bytearray()
        self._tail = b""
        self.on_gone: Callable[[], None] = lambda: None
        """Called once its last message has been received."""

    @classmethod
    async def start(cls, program: Program, *, folder: Path, marker: str) -> Self:
        child = cls()
        await child.spawn(program.arguments, program.environment, folder=folder, marker=marker)
        return child

    @property
    def last_words(self) -> str:
        """The end of its non-protocol output. A line that was cut is dropped, since it might hold half a secret."""
        whole_lines = self._tail.partition(b"\n")[2] if len(self._tail) == TAIL_BYTES else self._tail
        return whole_lines.decode(errors="replace")

    async def send(self, message: dict[str, Any]) -> None:
        """Send a message, or drop it if the agent cannot read any more. `receive` reports that, after its last ones."""
        self.write_line(json.dumps(message))

    async def receive(self) -> dict[str, Any] | None:
        while (line := await self._lines.get()) is not None:
            try:
                message = json.loads(line.decode(errors="replace"))
            except (ValueError, RecursionError):
                message = None
            if isinstance(message, dict) and "jsonrpc" in message:
                return message
            self._keep(line + b"\n")
        asyncio.get_running_loop().call_soon(self.on_gone)  # After the handlers of those messages.
        return None

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd != STDOUT:
            self._keep(data)
            return
        self._unfinished += data
        if b"\n" in data:
            *lines, self._unfinished = self._unfinished.split(b"\n")
            for line in lines:
                self._lines.put_nowait(bytes(line))
        elif len(self._unfinished) > MAX_LINE_BYTES:
            self._unfinished.clear()
            self._keep(b"\nlarkwatch ended it, because it wrote a message of over 256 MB.\n")
            self._end_soon()

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd in (STDIN, STDOUT):
            self._end_soon()

    def _keep(self, output: bytes) -> None:
        self._tail = (self._tail + output)[-TAIL_BYTES:]

    async def _end(self) -> None:
        try:
            await super()._end()
        finally:
            self._lines.put_nowait(bytes(self._unfinished))
            self._lines.put_nowait(None)
