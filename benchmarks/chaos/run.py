"""Plays a script against the servers, lets everything settle, and has the result judged."""

import asyncio
import random
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chaos import evidence, sabotage
from benchmarks.chaos.checker import Check, judge
from benchmarks.chaos.environment import ChaosEnvironment, chaos_environment
from benchmarks.chaos.feishu_faults import inject_fault
from benchmarks.chaos.script import Act, Blow, Fault, Plan, Step, script_of

SECONDS_PER_EVENT = 0.004
MAX_BACKLOG = 300
"""The crowd waits above this, so that the kills are spread over the work however slow the machine is."""
MAX_ACTS = 40
STEPS_PER_LOOK = 10

Tell = Callable[[str], None]


@dataclass(frozen=True)
class Result:
    counts: Mapping[str, int]
    breaches: Mapping[Check, list[str]]
    problems: Sequence[str]
    """What went wrong besides: work that never ended, a server that exited by itself, a breach of protocol."""
    seconds: float

    @property
    def passed(self) -> bool:
        return not (self.problems or any(self.breaches.values()))


async def run(plan: Plan, folder: Path, *, broken: Sequence[str] = (), tell: Tell = lambda _: None) -> Result:
    environment = sabotage.plant(folder, broken) if broken else {}
    async with chaos_environment(folder, nodes=plan.nodes, seed=plan.seed, environment=environment) as stage:
        performance = _Performance(stage, tell)
        await performance.play(script_of(plan))
        return await performance.conclude()


class _Performance:
    def __init__(self, stage: ChaosEnvironment, tell: Tell) -> None:
        self._stage, self._tell = stage, tell
        self._tasks = asyncio.TaskGroup()
        self._acts: set[asyncio.Task[None]] = set()
        self._blows: set[asyncio.Task[None]] = set()
        self._counts: Counter[str] = Counter()
        self._began = time.perf_counter()

    async def play(self, script: Sequence[Step]) -> None:
        async with self._tasks:
            for place, step in enumerate(script):
                if place % STEPS_PER_LOOK == 0:
                    await self._stage.until_backlog_is(MAX_BACKLOG)
                await self._take(step)

    async def conclude(self) -> Result:
        stage, crowd = self._stage, self._stage.crowd
        stage.feishu.faults.clear()
        await stage.settle()
        before_retries = {id_ for _, id_, _ in evidence.finished_texts(stage.company)}
        failures = evidence.failures(stage.company)
        await asyncio.gather(*(crowd.click(person, card, evidence.RETRY) for person, card in failures))
        await stage.settle()
        found = await evidence.gather(stage, before_retries)
        counts = {"events": crowd.made.total(), **{act: crowd.made[act] for act in Act}}
        counts |= {what: self._counts[what] for what in (*Blow, *Fault) if self._counts[what]}
        counts |= {
            "failures shown": len(failures),
            "requests that they stood for": sum(len(one.numbers) for one in found.answers if one.on_retry),
            "requests marked redelivered": stage.attached.redelivered,
            "tool calls refused": stage.attached.refused_calls,
        }
        problems = [*stage.problems, *stage.feishu.violations]
        problems += [f"{node.name} {exit_}" for node in stage.cluster.nodes for exit_ in node.own_exits]
        return Result(counts, judge(found), problems, self._seconds)

    async def _take(self, step: Step) -> None:
        stage, chance = self._stage, random.Random(step.seed)
        match step.what:
            case Act() as act:
                await self._start(stage.crowd.act(act, step.events, chance), self._acts, MAX_ACTS)
                # People go on writing while nobody is connected, but most events should meet a live server.
                with suppress(TimeoutError):
                    await asyncio.wait_for(stage.feishu.connected(), 0.3)
                await asyncio.sleep(step.events * SECONDS_PER_EVENT)
            case Fault() as fault:
                await inject_fault(stage.feishu, fault, list(stage.crowd.said.values()), chance)
                self._counts[fault] += 1
            case Blow() as blow:
                await self._start(self._strike(blow, chance), self._blows, len(stage.cluster.nodes))

    async def _start(
        self, work: Coroutine[None, None, None], among: set[asyncio.Task[None]], most: int
    ) -> None:
        while len(among) >= most:
            await asyncio.wait(among, return_when=asyncio.FIRST_COMPLETED)
        task = self._tasks.create_task(work)
        among.add(task)
        task.add_done_callback(among.discard)

    async def _strike(self, blow: Blow, chance: random.Random) -> None:
        cluster, events = self._stage.cluster, self._stage.crowd.made
        how = {Blow.KILL: cluster.kill, Blow.FREEZE: cluster.freeze}.get(blow, cluster.restart_database)
        await how(chance)
        self._counts[blow] += 1
        self._tell(f"{self._seconds:4.0f} s: {events.total():,} events, {self._counts[blow]} {blow}")

    @property
    def _seconds(self) -> float:
        return time.perf_counter() - self._began
