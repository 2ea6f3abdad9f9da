"""The CPU that it takes to receive a message and answer it: larkwatch with an agent at `/mcp`, and lark-channel-sdk."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from benchmarks.comparison import TEXT, in_turn, people_of
from benchmarks.figures import Aim, Figure
from benchmarks.installation import Installation, expect, installed
from benchmarks.peers.launch import CHANNEL, Peer, launched
from benchmarks.usage import cpu_seconds, cpu_seconds_off_the_loop, until_idle
from sandbox import Person

MEASURE = "CPU per message received, handed to a watch and answered"
MESSAGES = 100
SECONDS_APART = 1 / 40
"""Feishu takes 50 replies a second, and lark-channel-sdk does not pace itself."""


class Echoes:
    """People write one at a time, each once the last has an answer, so no two share a commit or a watch."""

    def __init__(self, bot: Installation | Peer, people: Sequence[Person]) -> None:
        self._bot, self._people, self._next = bot, people, itertools.cycle(people)
        self._numbers = itertools.count()

    async def meet_everyone(self) -> None:
        for person in self._people:
            await self._echo(person)

    async def round(self) -> float:
        """Milliseconds of CPU a message, from idle to idle."""
        pid, calls = self._bot.pid, self._bot.feishu.calls
        await until_idle(pid)
        cpu_before, calls_before, answers_before = cpu_seconds(pid), len(calls), self._answers()
        for person in itertools.islice(self._next, MESSAGES):
            await self._echo(person)
        await until_idle(pid)
        cpu = cpu_seconds(pid) - cpu_before
        expect(self._answers() - answers_before, MESSAGES, "answers")
        expect([call for call in calls[calls_before:] if call.code != 0], [], "calls that failed")
        return cpu / MESSAGES * 1000

    def _answers(self) -> int:
        return sum(len(person.chat.from_bot) for person in self._people)

    async def _echo(self, person: Person) -> None:
        began, answers, text = time.perf_counter(), person.chat.from_bot, f"{TEXT} {next(self._numbers)}"
        earlier = len(answers)
        message = await person.says(text)
        answer, *_ = await self._bot.feishu.until(lambda: answers[earlier:])
        expect((answer.text, answer.replied_to), (text, message), "the answer, and what it replies to")
        await asyncio.sleep(began + SECONDS_APART - time.perf_counter())


async def measure(rounds: int) -> list[Figure]:
    async with installed() as larkwatch, launched(CHANNEL, "echo") as peer:
        await asyncio.gather(larkwatch.serve(), peer.reachable())
        async with answering(larkwatch):
            sides = [Echoes(bot, people_of(bot.feishu)) for bot in (larkwatch, peer)]
            await asyncio.gather(*(side.meet_everyone() for side in sides))
            before = cpu_seconds_off_the_loop(larkwatch.pid)
            ours, theirs = await in_turn(rounds, [side.round for side in sides])
            in_threads = (cpu_seconds_off_the_loop(larkwatch.pid) - before) / (rounds * MESSAGES) * 1000
    return [
        Figure(f"{MEASURE}, against {CHANNEL}'s echo", "ms", ours, theirs, Aim("≤", 0.2, "ratio")),
        Figure("Of that, in SQLite's and the log's threads", "ms", [in_threads]),
    ]


@asynccontextmanager
async def answering(larkwatch: Installation) -> AsyncIterator[None]:
    """An agent runs the watch loop meanwhile, and replies to each message with its text."""

    async def watch_loop() -> None:
        async with larkwatch.agent("http") as agent:
            batch = await agent.watch()
            while True:
                for group in batch["messages"]:
                    await agent.call(
                        "feishu_im_send", reply_to=group["reply_to"], text="\n".join(group["texts"])
                    )
                batch = await agent.watch(cursor=batch["cursor"])

    async with asyncio.TaskGroup() as tasks:
        loop = tasks.create_task(watch_loop())
        await larkwatch.until_watched()
        yield
        await larkwatch.until_watched()
        expect(larkwatch.stored("SELECT COUNT(*) FROM mail WHERE settled_at IS NULL"), 0, "unsettled letters")
        loop.cancel()
