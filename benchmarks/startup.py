"""From launch to ready, and the memory held once idle, for larkwatch and its peers in turn."""

import time
from dataclasses import dataclass
from functools import partial
from subprocess import DEVNULL

from benchmarks.comparison import in_turn
from benchmarks.figures import Aim, Figure, column
from benchmarks.installation import Installation, expect, installed
from benchmarks.peers.launch import CHANNEL, OAPI, launched
from benchmarks.usage import cpu_seconds, memory_mb, until_idle

READY = "Start to connected, with tools listed at `/mcp`"


@dataclass(frozen=True)
class Start:
    seconds: float
    cpu_seconds: float
    idle_mb: float


async def measure(rounds: int) -> list[Figure]:
    async with installed() as larkwatch:
        sides = [partial(our_start, larkwatch), partial(_their_start, OAPI), partial(_their_start, CHANNEL)]
        # This compiles bytecode, fills the disk's cache and creates the database.
        await in_turn(1, sides)
        ours, oapi, channel = await in_turn(rounds, sides)

    def against(peer: str, measure: str, unit: str, field: str, aim: Aim | None = None) -> Figure:
        theirs = column(oapi if peer == OAPI else channel, field)
        return Figure(f"{measure}, against {peer}", unit, column(ours, field), theirs, aim)

    return [
        against(OAPI, READY, "s", "seconds", Aim("≤", 0.7, "ratio")),
        against(CHANNEL, READY, "s", "seconds"),
        against(OAPI, "CPU to start", "s", "cpu_seconds"),
        against(OAPI, "Idle memory", "MB", "idle_mb", Aim("≤", 0.6, "ratio")),
        against(CHANNEL, "Idle memory", "MB", "idle_mb"),
    ]


async def our_start(larkwatch: Installation) -> Start:
    began = time.perf_counter()
    server = await larkwatch.spawn("serve", stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
    await larkwatch.reachable()
    async with larkwatch.agent("http") as agent:
        names = [tool.name for tool in (await agent.client.list_tools()).tools]
        seconds = time.perf_counter() - began
    expect("feishu_im_watch" in names, True, "the watch is among the tools")
    start = await _settled(server.pid, seconds)
    await larkwatch.stop()
    return start


async def _their_start(name: str) -> Start:
    async with launched(name) as peer:
        await peer.reachable()
        return await _settled(peer.pid, time.perf_counter() - peer.launched_at)


async def _settled(pid: int, seconds: float) -> Start:
    await until_idle(pid)
    return Start(seconds, cpu_seconds(pid), memory_mb(pid))
