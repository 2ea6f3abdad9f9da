"""A coding agent's conversations, between a chat and a terminal: listing, taking one over, and handing one back."""

import asyncio
import shlex
import tempfile
from collections.abc import Collection, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from core.clock import Clock
from core.experts import Isolation, Profile, Runtime
from core.secret_store import SecretStore
from sessions.runtimes.loader import load_runtime


class TerminalConversation(BaseModel, frozen=True):
    """A conversation that the agent keeps, and that larkwatch did not begin."""

    id: str
    folder: str
    title: str = ""
    updated_at: datetime | None = None


class TerminalHistory(BaseModel, frozen=True):
    conversations: list[TerminalConversation] = []
    can_list: bool = True
    can_fork: bool = False
    lists_all_folders: bool = False
    """It listed some when no folder was named. OpenCode then lists only those where it was started."""


async def terminal_history_of(
    profile: Profile,
    runtime: Runtime,
    secrets: SecretStore,
    clock: Clock,
    *,
    isolation: Isolation,
    folder: Path | None,
    ours: Collection[str],
) -> TerminalHistory:
    """Starts the agent only to ask for its conversations. Raises `AgentFailure`, and has no deadline of its own."""
    await load_runtime("acp")
    from sessions.runtimes.acp.handshake import unstarted_agent

    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="larkwatch-history-")
    try:
        async with unstarted_agent(profile, runtime, Path(scratch.name), secrets, clock, isolation) as agent:
            return await agent.list_conversations(folder, ours)
    finally:
        await asyncio.to_thread(scratch.cleanup)


def memory_from_terminal(conversation_id: str) -> dict[str, Any]:
    """The memory with which a new session takes over a terminal's conversation when it first wakes."""
    return {"session_id": conversation_id, "from_terminal": True}


async def terminal_command(runtime: Runtime, memory: Mapping[str, Any], workspace: Path) -> str | None:
    """The shell command that continues a session in a terminal. None if the agent has none that we know.

    A restricted agent's conversation has none: it lies in a HOME of its own, and must not run unconfined.
    """
    conversation_id = str(memory.get("session_id") or "")
    if runtime.kind != "acp" or memory.get("restricted") or conversation_id[:1] in ("", "-"):
        return None
    await load_runtime("acp")
    from sessions.runtimes.acp.presets import preset_of

    preset = preset_of(runtime)
    if not (command := runtime.resume_command or preset.resume_command):
        return None
    variables = [
        f"{name}={shlex.quote(runtime.env[name])}" for name in preset.folder_variables if name in runtime.env
    ]
    resume = " ".join([*variables, shlex.join([*command, conversation_id])])
    return f"cd {shlex.quote(str(workspace))} && {resume}"
