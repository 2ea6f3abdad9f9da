"""Starts an agent only to check that it can start, or to ask what it has: it gets none of our tools."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from core.clock import Clock
from core.errors import Refusal
from core.experts import Expert, Isolation, Profile, Runtime
from core.secret_store import SecretStore
from sessions.confinement.policy import Confinement
from sessions.runtimes.acp.agent import AcpAgent
from sessions.runtimes.contract import Form, LaunchSpec, OurTools, PermissionRequest, Progress, Prompt, Remark

TRIAL_PROMPT = Prompt("This is a test by larkwatch setup. Use no tool, and reply with just the word OK.")


async def check_handshake(
    profile: Profile | Expert,
    runtime: Runtime,
    folder: Path,
    store: SecretStore,
    clock: Clock,
    isolation: Isolation = "owner",
    *,
    prompts: bool = False,
) -> Sequence[Remark]:
    """Start and close the agent, and return its remarks. Raises `AgentFailure`.

    With `prompts` it must also answer, since some agents look at their login only then.
    """
    async with started_agent(profile, runtime, folder, store, clock, isolation) as agent:
        remarks = list(agent.remarks)
        if prompts:
            await agent.prompt(TRIAL_PROMPT, _Unattended())
        return remarks


class _Unattended:
    """The host of a turn that nobody watches, and in which nothing is allowed."""

    def report(self, progress: Progress) -> None:
        """Shows nothing: it only matters that the turn ends without a failure."""

    async def permit(self, wish: PermissionRequest) -> bool:
        return False

    async def ask(self, form: Form) -> None:
        return None

    async def take_follow_up(self) -> None:
        return None


@asynccontextmanager
async def started_agent(
    profile: Profile | Expert,
    runtime: Runtime,
    folder: Path,
    store: SecretStore,
    clock: Clock,
    isolation: Isolation = "owner",
) -> AsyncIterator[AcpAgent]:
    """Run an agent for the length of the block. Raises `AgentFailure`."""
    async with unstarted_agent(profile, runtime, folder, store, clock, isolation) as agent:
        await agent.start()
        yield agent


@asynccontextmanager
async def unstarted_agent(
    profile: Profile | Expert,
    runtime: Runtime,
    folder: Path,
    store: SecretStore,
    clock: Clock,
    isolation: Isolation,
) -> AsyncIterator[AcpAgent]:
    """An agent for the length of the block, after which its processes are always gone.

    `folder` must be empty. Given an `Expert` as its profile, the agent has that expert's paths.
    """
    confinement = Confinement(isolation, store.path.parent, folder / "private", folder / "workspace")
    await asyncio.to_thread(confinement.workspace.mkdir)
    agent = AcpAgent(
        LaunchSpec(
            profile=profile.profile() if isinstance(profile, Expert) else profile,
            runtime=runtime,
            mcp_servers={},
            instructions="",
            confinement=confinement.with_paths_of(profile) if isinstance(profile, Expert) else confinement,
            folder=folder,
            tools=OurTools(url="", token=secrets.token_hex(16), listed=(), call=_refuse),
            memory={},
            remember=_forget,
            marker=f"handshake-{secrets.token_hex(6)}",
            secrets=store,
            clock=clock,
        )
    )
    try:
        yield agent
    finally:
        await agent.close()


async def _refuse(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    raise Refusal("There are no tools in a handshake.")


async def _forget(memory: dict[str, Any]) -> None:
    """Stores nothing, since the session is never resumed."""
