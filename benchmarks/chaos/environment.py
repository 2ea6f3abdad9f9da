"""Everything that a run needs, started: the sandbox, the servers, both agents and the people."""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.chaos.agents import Attached, teach
from benchmarks.chaos.cluster import Cluster, installed
from benchmarks.chaos.company import Company
from benchmarks.chaos.traffic import Traffic
from sandbox import Feishu, Quirks
from tests.support.model import ScriptedModel

SHIMS = 2
STUCK_AFTER_SECONDS = 90
"""Longer than the longest pause between two attempts to send."""
UNFINISHED = {
    "event": "outcome = 'pending'",
    "mail": "state IN ('waiting', 'leased')",
    "alert": "state = 'queued'",
    "turn": "state IN ('queued', 'running')",
    "schedule": "next_run_at > 0",
    "delivery": "state IN ('queued', 'sending')",
}
BACKLOG = "SELECT " + ", ".join(
    f"(SELECT COUNT(*) FROM {table} WHERE {it})" for table, it in UNFINISHED.items()
)


@dataclass
class ChaosEnvironment:
    feishu: Feishu
    company: Company
    cluster: Cluster
    attached: Attached
    crowd: Traffic
    problems: list[str] = field(default_factory=list)

    async def until_backlog_is(self, most: int) -> None:
        """Once there is a problem nothing waits any more, so that the run ends and is judged."""
        last, since = None, time.perf_counter()
        while not self.problems and sum(backlog := (await self.cluster.rows(BACKLOG))[0]) > most:
            if backlog != last:
                last, since = backlog, time.perf_counter()
            elif killed := [node for node in self.cluster.nodes if not (node.is_serving or node.own_exits)]:
                await killed[0].until_serving()  # However slowly it starts, that is not being stuck.
                since = time.perf_counter()
            elif time.perf_counter() - since > STUCK_AFTER_SECONDS:
                self.problems.append(f"work was stuck: {dict(zip(UNFINISHED, backlog, strict=True))}")
            await asyncio.sleep(0.2)

    async def settle(self) -> None:
        """Wait until every event is acknowledged, and larkwatch has nothing left to do."""
        await asyncio.gather(*(node.until_serving() for node in self.cluster.nodes))
        deliveries = [self.feishu.delivery_of(said) for said in self.crowd.said.values()]
        for _ in range(STUCK_AFTER_SECONDS):
            if all(delivery.acknowledged for delivery in deliveries):
                break
            self.feishu.replay()
            await asyncio.sleep(1)
        else:
            self.problems.append("some events were never acknowledged")
        await self.until_backlog_is(0)


@asynccontextmanager
async def chaos_environment(
    folder: Path, *, nodes: int = 1, seed: int = 1, environment: Mapping[str, str]
) -> AsyncIterator[ChaosEnvironment]:
    async with AsyncExitStack() as stack:
        enter = stack.enter_async_context
        # Otherwise an event that met two kills would be resent after five minutes, and then an hour.
        feishu = await enter(Feishu(quirks=Quirks(replay_on_connect=True)))
        model = await enter(ScriptedModel())
        teach(model, random.Random(seed))
        company = Company(feishu)
        cluster = await enter(installed(folder, feishu, nodes, company.config(model.url)))
        tasks = await enter(asyncio.TaskGroup())
        for node in cluster.nodes:
            node.environment |= environment
            stack.callback(tasks.create_task(node.supervise()).cancel)
        await asyncio.gather(*(node.until_serving() for node in cluster.nodes))
        await company.enrol(cluster)
        homes = [cluster.with_shims[number % len(cluster.with_shims)] for number in range(SHIMS)]
        shims = [await enter(node.agent("stdio")) for node in homes]
        attached = Attached(shims, senders=[await enter(node.agent("stdio")) for node in homes])
        for shim in attached.shims:
            stack.callback(tasks.create_task(attached.watch(shim)).cancel)
        yield ChaosEnvironment(
            feishu, company, cluster, attached, Traffic(feishu, company, attached, cluster)
        )
