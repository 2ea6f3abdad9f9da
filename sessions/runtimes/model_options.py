"""Asks a runtime which models and reasoning efforts it offers. No token is spent."""

import asyncio
import tempfile
from dataclasses import dataclass
from pathlib import Path

from core.clock import Clock
from core.experts import Profile, Runtime
from core.secret_store import SecretStore
from sessions.runtimes.loader import load_runtime

USUAL_EFFORTS = ("minimal", "low", "medium", "high")
"""The reasoning efforts that we offer for an OpenAI-compatible endpoint, which has no way to list its own."""


@dataclass(frozen=True)
class ModelOptions:
    models: list[str]
    efforts: list[str]
    """The reasoning efforts. For a coding agent, those of the profile's model."""


async def model_options_of(
    profile: Profile, runtime: Runtime, secrets: SecretStore, clock: Clock
) -> ModelOptions:
    """The models and efforts of a hosted runtime. Raises `AgentFailure`, and has no deadline of its own."""
    await load_runtime(runtime.kind)
    return await (
        _of_an_agent(profile, runtime, secrets, clock)
        if runtime.kind == "acp"
        else _of_an_endpoint(runtime, secrets)
    )


async def _of_an_endpoint(runtime: Runtime, secrets: SecretStore) -> ModelOptions:
    from sessions.runtimes.model.endpoint import EndpointCredentials
    from sessions.runtimes.model.probe import list_models

    return ModelOptions(
        await list_models(await EndpointCredentials.to(runtime, secrets)), list(USUAL_EFFORTS)
    )


async def _of_an_agent(
    profile: Profile, runtime: Runtime, secrets: SecretStore, clock: Clock
) -> ModelOptions:
    from sessions.runtimes.acp.handshake import started_agent

    # Not a workspace, where a session would run the project's hooks and stay in the agent's history.
    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="larkwatch-offers-")
    try:
        async with started_agent(profile, runtime, Path(scratch.name), secrets, clock) as agent:
            return ModelOptions(agent.offered("model"), agent.offered("thought_level"))
    finally:
        await asyncio.to_thread(scratch.cleanup)
