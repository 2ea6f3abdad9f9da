"""What confinement adds to a coding agent's start."""

import asyncio
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.comparison import in_turn
from benchmarks.figures import Aim, Figure
from benchmarks.installation import expect
from core.clock import Clock
from core.experts import Isolation, Profile, Runtime
from core.home import Home
from core.secret_store import SecretStore
from sessions.confinement.mechanisms import CANDIDATES, Mechanism, mechanism_for
from sessions.runtimes.acp.handshake import started_agent
from tests.support import acp_agent

STARTS = 60
PROFILES: list[tuple[Isolation, Mechanism]] = [
    ("owner", "bubblewrap"),
    ("restricted", "bubblewrap"),
    ("restricted", "Landlock"),
]


async def measure() -> list[Figure]:
    sides = [partial(_start, "off", None), *(partial(_start, *profile) for profile in PROFILES)]
    await in_turn(1, sides)  # This runs the probes, which a server does once.
    plain, *confined = await in_turn(STARTS, sides)
    aim = Aim("≤", 30, "difference")
    return [
        Figure(
            f"An agent's start, `{isolation}` under {mechanism}, against unconfined",
            "ms",
            samples,
            plain,
            aim,
        )
        for (isolation, mechanism), samples in zip(PROFILES, confined, strict=True)
    ]


async def _start(isolation: Isolation, mechanism: Mechanism | None) -> float:
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(CANDIDATES, {isolation: (mechanism,) if mechanism else ()}),
    ):
        home = Home(Path(scratch))
        folder = home.sessions / "1"
        await asyncio.to_thread(folder.mkdir, parents=True)
        expect(await asyncio.to_thread(mechanism_for, isolation), mechanism, "the mechanism in use")
        runtime = Runtime(kind="acp", command=acp_agent.command(), env={"HOME": str(folder / "workspace")})
        began = time.perf_counter()
        async with started_agent(
            Profile(runtime="tester"), runtime, folder, SecretStore(home), Clock(), isolation
        ):
            return (time.perf_counter() - began) * 1000
