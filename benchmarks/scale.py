"""The comparison's measures with a million events stored, and with ten times the chats, against the plain case."""

import asyncio
import math
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from statistics import median

from benchmarks import history
from benchmarks.comparison import CHATS, in_turn, people_of
from benchmarks.echo import Echoes, answering
from benchmarks.figures import Aim, Figure, column, nearest_rank
from benchmarks.installation import Installation, expect, installed
from benchmarks.intake import TRANSPORTS, Bursts
from benchmarks.latency import Wake, pooled, waking
from benchmarks.startup import our_start
from benchmarks.usage import until_idle
from sandbox import Person

MILLION, CROWD = "A million events", f"{10 * CHATS} chats"
SHARE_OF_ROUNDS = 0.6
"""Each of its rounds measures everything three times."""
COST, RATE = Aim("≤", 1.2, "ratio"), Aim("≥", round(1 / 1.2, 3), "ratio")


@dataclass(frozen=True)
class Case:
    larkwatch: Installation
    people: list[Person]


@dataclass(frozen=True)
class Row:
    measure: str
    unit: str
    aim: Aim
    samples: Sequence[Sequence[float]]
    """For each case, the plain one first."""


async def measure(rounds: int) -> list[Figure]:
    rounds = math.ceil(rounds * SHARE_OF_ROUNDS)
    async with installed() as plain, installed() as million, installed() as crowd:
        chats = {plain: CHATS, million: CHATS, crowd: 10 * CHATS}
        cases = [Case(larkwatch, people_of(larkwatch.feishu, count)) for larkwatch, count in chats.items()]
        await asyncio.gather(_prepare(cases[0]), _prepare(cases[1], with_history=True), _prepare(cases[2]))
        rows = await _starts(cases, rounds)
        await asyncio.gather(*map(_serve, cases))
        rows += await _echoes(cases, rounds)
        rows += await _wakes(cases, rounds)
        rows += await _intake(cases, rounds)
        kept = million.stored(
            "SELECT COUNT(*) FROM event WHERE id BETWEEN ? AND ?", history.FIRST, history.LAST
        )
        expect(kept, history.EVENTS, "old events still stored")
    return [
        Figure(f"{name}: {row.measure}", row.unit, row.samples[case], row.samples[0], row.aim)
        for case, name in enumerate((MILLION, CROWD), start=1)
        for row in rows
    ]


async def _prepare(case: Case, *, with_history: bool = False) -> None:
    """Everyone has written once and been answered, and the server is stopped."""
    larkwatch = case.larkwatch
    await larkwatch.serve()
    async with answering(larkwatch):
        await Echoes(larkwatch, case.people).meet_everyone()
    await larkwatch.stop()
    if with_history:
        await asyncio.to_thread(history.store_chat_history, larkwatch.home.database, len(case.people))


async def _serve(case: Case) -> None:
    """After a restart it reads the recent chats back, which would count against whatever came next."""
    await case.larkwatch.serve()
    await until_idle(case.larkwatch.pid)
    await case.larkwatch.until_stored(0, "SELECT COUNT(*) FROM history_cursor WHERE held_until IS NOT NULL")


async def _starts(cases: list[Case], rounds: int) -> list[Row]:
    sides = [partial(our_start, case.larkwatch) for case in cases]
    starts = await in_turn(rounds, sides)
    return [
        Row("start", "s", COST, [column(side, "seconds") for side in starts]),
        Row("idle memory", "MB", COST, [column(side, "idle_mb") for side in starts]),
    ]


async def _echoes(cases: list[Case], rounds: int) -> list[Row]:
    async with AsyncExitStack() as stack:
        for case in cases:
            await stack.enter_async_context(answering(case.larkwatch))
        sides = [Echoes(case.larkwatch, case.people) for case in cases]
        costs = await in_turn(rounds, [side.round for side in sides])
    return [Row("CPU per message answered", "ms", COST, costs)]


async def _wakes(cases: list[Case], rounds: int) -> list[Row]:
    async with AsyncExitStack() as stack:
        sides = [await stack.enter_async_context(waking(case.larkwatch, case.people)) for case in cases]
        messages = await in_turn(rounds, [side.messages for side in sides])
        clicks = await in_turn(rounds, [side.clicks for side in sides])
    return [*_waits("message", messages), *_waits("click", clicks)]


def _waits(kind: str, sides: list[list[list[Wake]]]) -> Iterator[Row]:
    medians = [[median(column(wakes, "ms")) for wakes in side] for side in sides]
    yield Row(f"{kind} to a watch, median", "ms", COST, medians)
    yield Row(
        f"{kind} to a watch, p99",
        "ms",
        COST,
        [[nearest_rank(column(pooled(side), "ms"), 99)] for side in sides],
    )


async def _intake(cases: list[Case], rounds: int) -> list[Row]:
    rows = []
    for transport, webhook in TRANSPORTS.items():
        if webhook:
            await asyncio.gather(*map(_move_to_webhook, cases))
        sides = await asyncio.gather(*(Bursts.to(case.larkwatch, len(case.people)) for case in cases))
        bursts = await in_turn(rounds, [side.round for side in sides])
        for stage in ("acknowledged", "decided"):
            rates = [column(side, f"{stage}_per_second") for side in bursts]
            rows.append(Row(f"{transport.lower()}, events {stage} a second", "", RATE, rates))
    return rows


async def _move_to_webhook(case: Case) -> None:
    await case.larkwatch.stop()
    case.larkwatch.use_webhook()
    await _serve(case)
