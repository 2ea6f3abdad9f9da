"""From a monitor's post to its card, and a thousand posts at once."""

import asyncio
import json
import time

from yarl import URL

from benchmarks.built_in import hosting
from benchmarks.figures import Aim, Figure
from benchmarks.installation import Installation, expect
from benchmarks.webhook_burst import json_request, send_all
from handlers.group_watch.monitors.report import MONITOR_REPORTED
from sandbox import Chat
from tests.support.monitors import alert, group_of

CARDS = 30
BURST = 1000
CONNECTIONS = 100
PAUSE_SECONDS = 0.5
"""Keeps a card and its first look under Feishu's rate limit for a chat, whose waits are not what is measured."""
LOOKED_INTO = "SELECT COUNT(*) FROM alert JOIN mail USING (event_id) WHERE mail.state = 'settled'"


async def measure() -> list[Figure]:
    async with hosting() as (larkwatch, _):
        group = larkwatch.feishu.group("On call", members=[larkwatch.feishu.owner], topics=True)
        url = URL((await larkwatch.call("monitor_add", name="prometheus", chat_id=group.id))["url"])
        to_card = [await _to_card(larkwatch, url, group, number) for number in range(CARDS)]
        posts = [_post(url, f"Storm{number}") for number in range(BURST)]
        began, answered = await send_all(url, posts, in_flight=CONNECTIONS)
        stored = larkwatch.stored("SELECT COUNT(*) FROM event WHERE type = ?", MONITOR_REPORTED)
        expect(stored - CARDS, BURST, "posts stored by the time of the last answer")
        await larkwatch.until_decided()
        decided = time.perf_counter()
        expect(larkwatch.stored("SELECT COUNT(*) FROM incident") - CARDS, BURST, "incidents")
    return [
        Figure("A monitor's post to its card", "ms", to_card, aim=Aim("≤", 100)),
        Figure(
            f"{BURST:,} posts at once, until all are stored and answered with 200", "s", [answered - began]
        ),
        Figure("The same, until each is an incident", "s", [decided - began]),
    ]


def _post(url: URL, rule: str) -> bytes:
    return json_request(url, json.dumps(group_of(alert(name=rule))).encode())


async def _to_card(larkwatch: Installation, url: URL, group: Chat, number: int) -> float:
    earlier = len(group.from_bot)
    sending = asyncio.create_task(send_all(url, [_post(url, f"Rule{number}")], in_flight=1))
    await larkwatch.feishu.until(lambda: len(group.from_bot) > earlier)
    arrived, (began, _) = time.perf_counter(), await sending
    expect(f"Firing: Rule{number}" in group.from_bot[earlier].text, True, "a reader sees the incident")
    await larkwatch.until_stored(number + 1, LOOKED_INTO)
    await larkwatch.until_delivered()
    await asyncio.sleep(PAUSE_SECONDS)
    return (arrived - began) * 1000
