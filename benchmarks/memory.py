"""The server's memory over 100,000 events, among them ever new people, topics, comments and schedules."""

import asyncio
import itertools
import random
import secrets
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import linear_regression

from benchmarks.chaos import evidence
from benchmarks.chaos.checker import judge
from benchmarks.chaos.environment import ChaosEnvironment, chaos_environment
from benchmarks.chaos.script import Act, Plan, script_of
from benchmarks.figures import Aim, Figure
from benchmarks.installation import expect
from benchmarks.usage import memory_mb
from feishu.events import MESSAGE_RECEIVED
from sandbox.wire import Json

ROUNDS = 20
WARM_UP_ROUNDS = 6
"""By then the first sessions have gone to sleep, and as many sleep in each round as wake."""
EVENTS_PER_ROUND = 5000
MIXED_PER_ROUND = 100
NEWCOMERS_PER_ROUND = 40
BURST = 500
SETTINGS = {"LARKWATCH_SLEEP_AFTER_SECONDS": "60"}


async def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory(prefix="larkwatch-bench-") as folder:
        async with chaos_environment(Path(folder), environment=SETTINGS) as stage:
            (node,) = stage.cluster.nodes
            sizes = []
            for number in range(ROUNDS):
                await _round(stage, number)
                sizes.append(memory_mb(node.server.pid))
                print(f"memory: {sizes[-1]:.1f} MB after round {number + 1}", file=sys.stderr)
            await _check(stage)
    warm, total = sizes[WARM_UP_ROUNDS - 1 :], ROUNDS * EVENTS_PER_ROUND
    slope = linear_regression(range(len(warm)), warm).slope
    return [
        Figure(
            f"Memory after {total:,} events, against after {WARM_UP_ROUNDS * EVENTS_PER_ROUND:,}",
            *("MB", warm[-1:], warm[:1], Aim("≤", 5, "difference")),
        ),
        Figure("Memory between those two", "MB", warm),
        Figure("Its trend, for each 10,000 events", "MB", [slope * 10_000 / EVENTS_PER_ROUND]),
    ]


async def _round(stage: ChaosEnvironment, number: int) -> None:
    """Most are lines that get no answer, since Feishu's rate limits would stretch 100,000 answers over hours."""
    acts = [step for step in script_of(Plan(MIXED_PER_ROUND, 0, seed=number)) if isinstance(step.what, Act)]
    await asyncio.gather(*(stage.crowd.act(one.what, one.events, random.Random(one.seed)) for one in acts))
    await stage.settle()
    lines = await _lines_from_newcomers(stage, number)
    left = EVENTS_PER_ROUND - NEWCOMERS_PER_ROUND - sum(step.events for step in acts)
    for sent in range(0, left, BURST):
        await stage.feishu.burst(
            MESSAGE_RECEIVED, itertools.islice(lines, min(BURST, left - sent)), in_flight=64
        )
        await stage.until_backlog_is(BURST)
    await stage.settle()


async def _lines_from_newcomers(stage: ChaosEnvironment, number: int) -> Iterator[Json]:
    """Each writes once, a quarter in private and the rest in a group that the bot overhears. That is repeated."""
    feishu, first = stage.feishu, []
    people = [feishu.person(f"Newcomer {number} {place}") for place in range(NEWCOMERS_PER_ROUND)]
    group = feishu.group(f"Chatter {number}", members=people)
    for person, chat in zip(people, itertools.cycle([None, group, group, group])):
        first.append(await person.says("The nightly build failed again. 能帮忙看一下吗？", chat=chat))
    return (
        event | {"message": event["message"] | {"message_id": f"om_{secrets.token_hex(16)}"}}
        for event in itertools.cycle([feishu.delivery_of(message).envelope["event"] for message in first])
    )


async def _check(stage: ChaosEnvironment) -> None:
    found = await evidence.gather(stage, {id_ for _, id_, _ in evidence.finished_texts(stage.company)})
    expect(len(found.decisions) >= ROUNDS * EVENTS_PER_ROUND, True, "every event was decided")
    expect([one for breaches in judge(found).values() for one in breaches], [], "broken promises")
    expect(stage.problems + stage.feishu.violations + stage.cluster.nodes[0].own_exits, [], "problems")
