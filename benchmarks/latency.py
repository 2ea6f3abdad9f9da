"""From a message or a click to the result of a watch that was already waiting, and the disk's share of that."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from statistics import median_low
from typing import Any, TypeVar

from benchmarks.comparison import TEXT, in_turn, people_of
from benchmarks.figures import Aim, Figure, column
from benchmarks.installation import Installation, expect, installed
from benchmarks.machine import fsync_ms
from benchmarks.usage import until_idle
from sandbox import Person
from tests.support.process import Agent, texts_in

T = TypeVar("T")

EACH_ROUND = 40
ROUTES = {"at `/mcp`": "http", "through `larkwatch mcp`": "stdio"}
MOMENT_MINUTES = 0.0001


@dataclass(frozen=True)
class Wake:
    ms: float
    commits: int
    fsync_ms: float
    """For all of those commits."""
    our_cpu_ms: float
    """Of this process, which is the sandbox and the MCP client."""

    @property
    def ms_beyond_fsync(self) -> float:
        return self.ms - self.fsync_ms


class Wakes:
    def __init__(self, larkwatch: Installation, agent: Agent, people: Sequence[Person]) -> None:
        self._larkwatch, self._agent, self._next = larkwatch, agent, itertools.cycle(people)
        self._cursor: str | None = None
        self._fsync_ms = 0.0

    async def messages(self, count: int = EACH_ROUND) -> list[Wake]:
        return [await self._message(person) for person in await self._begin_round(count)]

    async def clicks(self, count: int = EACH_ROUND) -> list[Wake]:
        return [await self._click(person) for person in await self._begin_round(count)]

    async def settle(self) -> None:
        batch = await self._agent.watch(cursor=self._cursor, timeout=MOMENT_MINUTES)
        expect(batch["timed_out"], True, "nothing is left for the watch")

    async def _begin_round(self, count: int) -> list[Person]:
        await until_idle(self._larkwatch.pid)
        self._fsync_ms = fsync_ms()
        return list(itertools.islice(self._next, count))

    async def _message(self, person: Person) -> Wake:
        wake, batch, message = await self._wake(person.says(TEXT))
        handed = [group["reply_to"] for group in batch["messages"]], texts_in(batch)
        expect(handed, ([message.id], [TEXT]), "the messages that the watch returned")
        return wake

    async def _click(self, person: Person) -> Wake:
        # As the operator: the agent's last batch keeps it to another person's chat.
        sent = await self._larkwatch.call(
            "feishu_im_send_confirm", receive_id=person.chat.id, title="Ship it?", responders=[person.open_id]
        )
        wake, batch, result = await self._wake(person.clicks(person.last_card, "Confirm"))
        expect(result.error, None, "the error shown for the click")
        handed = [(click["message_id"], click["action"]) for click in batch["card_callbacks"]]
        expect(handed, [(sent["message_id"], "confirm")], "the clicks that the watch returned")
        return wake

    async def _wake(self, act: Awaitable[T]) -> tuple[Wake, dict[str, Any], T]:
        larkwatch = self._larkwatch
        watch = asyncio.create_task(self._agent.watch(cursor=self._cursor))
        await larkwatch.until_watched()
        await larkwatch.until_delivered()
        commits_before, began = larkwatch.commits(), time.perf_counter()
        cpu_before, acting = time.process_time(), asyncio.ensure_future(act)
        batch = await watch
        cpu_ms = (time.process_time() - cpu_before) * 1000
        ms, commits = (time.perf_counter() - began) * 1000, larkwatch.commits() - commits_before
        expect(commits > 0, True, "something was committed before the watch returned")
        self._cursor = batch["cursor"]
        return Wake(ms, commits, commits * self._fsync_ms, cpu_ms), batch, await acting


@asynccontextmanager
async def waking(
    larkwatch: Installation, people: Sequence[Person], transport: str = "http"
) -> AsyncIterator[Wakes]:
    async with larkwatch.agent(transport) as agent:
        wakes = Wakes(larkwatch, agent, people)
        await wakes.messages(2)
        await wakes.clicks(2)
        yield wakes
        await wakes.settle()


async def measure(rounds: int) -> list[Figure]:
    figures = []
    for route, transport in ROUTES.items():
        async with installed() as larkwatch:
            await larkwatch.serve()
            people = people_of(larkwatch.feishu)
            async with waking(larkwatch, people, transport) as wakes:
                await wakes.messages(len(people))  # A first message also looks its sender up.
                messages, clicks = await in_turn(rounds, [wakes.messages, wakes.clicks])
        figures += _figures(f"Message to a watch {route}", pooled(messages))
        figures += _figures(f"Click to a watch {route}", pooled(clicks))
    return figures


def pooled(rounds: Sequence[Sequence[Wake]]) -> list[Wake]:
    return list(itertools.chain.from_iterable(rounds))


def _figures(measure: str, wakes: list[Wake]) -> list[Figure]:
    beyond, commits = column(wakes, "ms_beyond_fsync"), median_low(column(wakes, "commits"))
    return [
        Figure(f"{measure}, beyond fsync: median", "ms", beyond, aim=Aim("≤", 10)),
        Figure(f"{measure}, beyond fsync: p99", "ms", beyond, aim=Aim("≤", 50), percentile=99),
        Figure(
            f"{measure}: fsync for {commits} commits, against the whole wait",
            "ms",
            column(wakes, "fsync_ms"),
            column(wakes, "ms"),
        ),
        Figure(f"{measure}: the sandbox's and the client's CPU meanwhile", "ms", column(wakes, "our_cpu_ms")),
    ]
