"""Bursts of private messages over each transport, to larkwatch and to its peers in turn."""

import asyncio
import itertools
import json
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from benchmarks.comparison import CHATS, TEXT, in_turn, people_of
from benchmarks.figures import Aim, Figure, column
from benchmarks.installation import Installation, expect, installed
from benchmarks.machine import fsync_ms
from benchmarks.peers.launch import CHANNEL, OAPI, Peer, launched
from benchmarks.usage import cpu_seconds, until_idle
from benchmarks.webhook_burst import post_all
from feishu.events import MESSAGE_RECEIVED
from sandbox import Feishu
from sandbox.wire import Json

EVENTS = 2000
IN_FLIGHT = 64
TRANSPORTS = {"Long connection": False, "Webhook": True}
"""Whether each is the webhook."""


@dataclass(frozen=True)
class Burst:
    """Each figure runs from the first event sent. A peer has decided an event when its handler has it."""

    acknowledged_per_second: float
    decided_per_second: float
    cpu_microseconds: float
    """For each event, until all are decided."""
    fsync_ms: float


class Bursts:
    def __init__(self, bot: Installation | Peer, messages: Iterator[Json], header: Json) -> None:
        self._bot, self._messages, self._header = bot, messages, header

    @classmethod
    async def to(cls, bot: Installation | Peer, chats: int = CHATS) -> Self:
        handled, feishu = await bot.handled(), bot.feishu
        messages = await messages_in_turn(feishu, chats)
        header = feishu.delivery_of(await feishu.owner.says(TEXT)).envelope["header"]
        await bot.until_handled(handled + chats + 1)
        if isinstance(bot, Installation):
            await bot.until_delivered()
        return cls(bot, messages, header)

    async def round(self) -> Burst:
        bot, pid = self._bot, self._bot.pid
        await until_idle(pid)
        fsync, handled, cpu_before = fsync_ms(), await bot.handled(), cpu_seconds(pid)
        events = list(itertools.islice(self._messages, EVENTS))
        began, acknowledged = await self._push(events)
        if isinstance(bot, Installation):
            keys = json.dumps([event["message"]["message_id"] for event in events])
            stored = bot.stored(
                "SELECT COUNT(*) FROM event WHERE key IN (SELECT value FROM json_each(?))", keys
            )
            expect(stored, EVENTS, "events stored once all were acknowledged")
        await bot.until_handled(handled + EVENTS)
        decided, cpu = time.perf_counter(), cpu_seconds(pid) - cpu_before
        return Burst(EVENTS / (acknowledged - began), EVENTS / (decided - began), cpu / EVENTS * 1e6, fsync)

    async def _push(self, events: list[Json]) -> tuple[float, float]:
        if url := self._bot.webhook_url:
            headers = (self._header | {"event_id": secrets.token_hex(16)} for _ in events)
            envelopes = (
                {"schema": "2.0", "header": header, "event": event}
                for header, event in zip(headers, events, strict=True)
            )
            return await post_all(url, envelopes, in_flight=IN_FLIGHT)
        burst = await self._bot.feishu.burst(MESSAGE_RECEIVED, events, in_flight=IN_FLIGHT)
        return burst.began, burst.ended


async def measure(rounds: int) -> list[Figure]:
    figures = []
    for transport, webhook in TRANSPORTS.items():
        async with (
            installed() as larkwatch,
            launched(OAPI, webhook=webhook) as oapi,
            launched(CHANNEL, webhook=webhook) as channel,
        ):
            if webhook:
                larkwatch.use_webhook()
            await asyncio.gather(larkwatch.serve(), oapi.reachable(), channel.reachable())
            sides = [await Bursts.to(bot) for bot in (larkwatch, oapi, channel)]
            figures += _figures(transport, *await in_turn(rounds, [side.round for side in sides]))
    return figures


def _figures(transport: str, ours: list[Burst], oapi: list[Burst], channel: list[Burst]) -> list[Figure]:
    def against(peer: str, measure: str, unit: str, field: str, aim: Aim | None = None) -> Figure:
        theirs = column(oapi if peer == OAPI else channel, field)
        return Figure(f"{transport}: {measure}, against {peer}", unit, column(ours, field), theirs, aim)

    acknowledged = f"events acknowledged a second, {IN_FLIGHT} in flight", "", "acknowledged_per_second"
    return [
        against(OAPI, *acknowledged, Aim("≥", 1, "ratio")),
        against(CHANNEL, *acknowledged, Aim("≥", 2, "ratio")),
        against(CHANNEL, "events decided a second", "", "decided_per_second"),
        against(CHANNEL, "CPU per event until decided", "µs", "cpu_microseconds"),
        Figure(f"{transport}: an fsync, just before each burst", "ms", column(ours, "fsync_ms")),
    ]


async def messages_in_turn(feishu: Feishu, chats: int = CHATS) -> Iterator[Json]:
    """Has each person write once, which also warms the receiver up, and then repeats those under new ids."""
    first = [await person.says(TEXT) for person in people_of(feishu, chats)]
    events = [feishu.delivery_of(message).envelope["event"] for message in first]
    return (
        event | {"message": event["message"] | {"message_id": f"om_{secrets.token_hex(16)}"}}
        for event in itertools.cycle(events)
    )
