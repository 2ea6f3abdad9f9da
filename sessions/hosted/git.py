"""Runs git under a session's confinement, since a repository's settings can make it run any program."""

import asyncio
import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Protocol

from core.clock import Clock
from core.errors import Refusal
from sessions.confinement.mechanisms import confine
from sessions.confinement.mounts import UnsafePath
from sessions.confinement.policy import Confinement
from sessions.runtimes.contract import AgentFailure, Fault
from sessions.runtimes.environment import agent_environment
from sessions.runtimes.processes import end_processes

GIT_SECONDS = 600
FINISH_SECONDS = 60
MAX_OUTPUT_BYTES = 4096
# A repository's hooks are not ours to run.
GIT = ("git", "-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false")
OFFLINE = MappingProxyType({"GIT_ALLOW_PROTOCOL": ""})
"""Otherwise a partial clone would fetch what it lacks, with whatever program it names for that."""


class GitHost(Protocol):
    """Whose child git is: usually the `Database` of a node."""

    @property
    def node(self) -> str: ...

    @property
    def clock(self) -> Clock: ...


class GitFailed(Exception):
    """A git command failed. The text says why, in one line."""


async def git(
    confinement: Confinement, host: GitHost, folder: Path, *arguments: str, marker: str | None = None
) -> str:
    """Run git, and return the start of its output. Raises `GitFailed`, or `AgentFailure` if it cannot be confined."""
    # Killed, it could leave a lock in the user's repository.
    lets_finish = confinement.isolation != "restricted"
    output = await run_git(confinement, host, folder, arguments, lets_finish=lets_finish, marker=marker)
    return output.decode(errors="replace")


async def run_git(
    confinement: Confinement,
    host: GitHost,
    folder: Path,
    arguments: Sequence[str],
    *,
    variables: Mapping[str, str] = MappingProxyType({}),
    stdin: bytes = b"",
    max_bytes: int = MAX_OUTPUT_BYTES,
    lets_finish: bool = False,
    marker: str | None = None,
) -> bytes:
    """`git`, with more choices. If the call is cancelled, git is killed at once unless `lets_finish` is set."""
    marker = marker or f"{host.node}:git-{secrets.token_hex(6)}"
    environment = agent_environment(marker=marker, extra=variables)
    try:
        command = await asyncio.to_thread(
            confine, [*GIT, "-C", str(folder), *arguments], environment, confinement
        )
        process = await asyncio.create_subprocess_exec(
            *command.arguments,
            env=command.environment,
            cwd=confinement.workspace,
            stdin=asyncio.subprocess.PIPE if stdin else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
    except Refusal as refusal:
        fault = Fault.MISCONFIGURED if isinstance(refusal, UnsafePath) else Fault.NOT_CONFINED
        raise AgentFailure(fault, str(refusal)) from refusal
    except OSError as error:
        raise GitFailed(f"git cannot be run ({error.strerror}).") from error
    finishing = asyncio.gather(
        _start_of(process.stdout, max_bytes),
        _start_of(process.stderr, MAX_OUTPUT_BYTES),
        process.wait(),
        _feed(process.stdin, stdin),
    )
    try:
        async with host.clock.timeout(GIT_SECONDS):
            try:
                output, complaint, status, _ = await asyncio.shield(finishing)
            except asyncio.CancelledError:
                if lets_finish:
                    await asyncio.wait([finishing], timeout=FINISH_SECONDS)
                raise
    except TimeoutError:
        raise GitFailed(f"git did not finish within {GIT_SECONDS} seconds.") from None
    finally:
        # What a restricted agent put in a clone's settings may have left a process behind.
        if confinement.isolation == "restricted" or not finishing.done():
            await end_processes(marker, leader=process.pid)
            await finishing
    if status:
        raise GitFailed(" ".join(complaint.decode(errors="replace").split())[:300] or "git failed.")
    return output


async def _feed(stream: asyncio.StreamWriter | None, data: bytes) -> None:
    if stream:
        with suppress(ConnectionError):  # git has ended, and its status says why.
            stream.write(data)
            await stream.drain()
        stream.close()


async def _start_of(stream: asyncio.StreamReader | None, max_bytes: int) -> bytes:
    kept = bytearray()
    while stream and (more := await stream.read(65_536)):
        kept += more[: max_bytes - len(kept)]
    return bytes(kept)
