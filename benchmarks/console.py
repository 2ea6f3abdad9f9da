"""How soon each page of the console answers, with a million events and 100,000 runs stored."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import median

import aiohttp

from benchmarks import history
from benchmarks.built_in import SUCCEEDED, hosting
from benchmarks.figures import Aim, Figure
from benchmarks.history import BUSY_CHAT, BUSY_SCHEDULE, BUSY_SESSION, FIRST, LAST, RARE_CHAT, RARE_TYPE
from benchmarks.installation import Installation, expect, stop
from benchmarks.usage import cpu_seconds
from feishu.events import MESSAGE_RECEIVED

ROUNDS = 9
MAX_SETTLE_SECONDS = 20
AIM = Aim("≤", 100)
EARLY = FIRST + 5000

# Each address, with something that it shows only if it has found its records.
PAGES = {
    "/": "<rect",
    "/schedules": "Check the build",
    f"/schedules/{BUSY_SCHEDULE}": "Check the build",
    "/schedules/new": "assistant",
    f"/schedules/{BUSY_SCHEDULE}/edit": "Check the build",
    "/schedules/checkbacks": "No checkbacks",
    "/schedules/jobs": "Check the price",
    "/schedules/jobs/1": "def run(",
    "/schedules/hooks": "Deployed",
    "/sessions": f"/sessions/{LAST - 17}",
    f"/sessions?all=1&cursor={EARLY}": f"/sessions/{EARLY - 20}",
    f"/sessions/{BUSY_SESSION}": f"turn-{LAST - 7}",
    f"/sessions/{BUSY_SESSION}?run={EARLY + 10}": f"turn-{EARLY + 10}",
    "/tasks": f"tk_{LAST - 19}",
    f"/tasks/tk_{EARLY}": f"turn-{EARLY}",
    "/activity": f"om_{LAST}",
    f"/activity?cursor={EARLY}": f"om_{EARLY - 1}",
    f"/activity?chat={RARE_CHAT}": f"om_{FIRST + 5}",
    f"/activity?kind={RARE_TYPE}": f"om_{FIRST + 6}",
    f"/activity?kind={MESSAGE_RECEIVED}": f"om_{LAST}",
    "/activity?outcome=failed": "Handle again",
    f"/activity?chat={BUSY_CHAT}&outcome=failed": "Handle again",
    f"/activity?chat={BUSY_CHAT}&outcome=refused": "No such events",
    f"/activity?chat={BUSY_CHAT}&kind=schedule.fired&outcome=ignored": "No such events",
    f"/activity/story?key=om_{EARLY + 1}": "Handed to",
    "/activity/undelivered": "Send again",
    "/groups": "Group 1049",
    f"/groups/{BUSY_CHAT}": "Disk is full",
    "/notices": "A run failed",
    "/notices?unread=1": "A run failed",
    "/metrics": "larkwatch_failed_deliveries",
}


async def measure() -> list[Figure]:
    async with hosting() as (larkwatch, _):
        await _make_one_of_each(larkwatch)
        # The copied groups are not in the sandbox.
        larkwatch.environment["LARKWATCH_POLL_BUDGET"] = "0"
        figures = []
        for name, fill in (
            ("over 28 days", history.store_history),
            ("in one day", history.crowd_into_one_day),
        ):
            await larkwatch.run("stop")
            await larkwatch.feishu.drop_connections()
            await asyncio.to_thread(fill, larkwatch.home.database)
            server = await larkwatch.serve()
            figures += await _visit_every_page(larkwatch, server.pid, name)
            for table, count in (("event", history.EVENTS), ("run", history.RUNS)):
                expect(
                    larkwatch.stored(f"SELECT COUNT(*) FROM {table} WHERE id >= {FIRST}"), count, f"{table}s"
                )
        await stop(server)
    return figures


async def _make_one_of_each(larkwatch: Installation) -> None:
    made = await larkwatch.call(
        "schedule_create",
        name="Check the build",
        spec="every 24h",
        schedule_type="subtask",
        task={"task": "Check the build."},
    )
    await larkwatch.call("schedule_trigger", schedule_id=made["schedule_id"])
    await larkwatch.until_stored(2, SUCCEEDED)
    await larkwatch.until_delivered()
    await larkwatch.call(
        "automation_job_create", name="Check the price", script="def run(event, state, emit): pass"
    )
    await larkwatch.call("hook_create", name="Deployed", automation_job_id="1")
    await larkwatch.until_delivered()


async def _until_idle(pid: int) -> None:
    """Just after a start, the built-in agent's libraries load in the background, and the console warms up."""
    for _ in range(MAX_SETTLE_SECONDS):
        before = cpu_seconds(pid)
        await asyncio.sleep(1)
        if cpu_seconds(pid) == before:
            return


async def _visit_every_page(larkwatch: Installation, pid: int, spread: str) -> list[Figure]:
    samples: dict[str, list[float]] = {path: [] for path in PAGES}
    cpu: dict[str, float] = {}
    async with _signed_in(larkwatch) as browser:
        await _until_idle(pid)
        for path, wanted in PAGES.items():
            for visit in range(1 + ROUNDS):
                if visit == 1:
                    cpu_before = cpu_seconds(pid)
                began = time.perf_counter()
                async with browser.get(path) as response:
                    page = await response.text()
                samples[path].append((time.perf_counter() - began) * 1000)
                expect((response.status, wanted in page), (200, True), f"{path}: its status, and {wanted!r}")
            cpu[path] = (cpu_seconds(pid) - cpu_before) / ROUNDS * 1000
    later = {path: times[1:] for path, times in samples.items()}
    slowest, costliest = max(later, key=lambda path: median(later[path])), max(cpu, key=cpu.__getitem__)
    first = max(samples, key=lambda path: samples[path][0])
    about = f"Console, a million events {spread}"
    return [
        Figure(f"{about}: each of {len(PAGES)} addresses", "ms", [median(times) for times in later.values()]),
        Figure(f"{about}: the slowest, `{slowest}`", "ms", later[slowest], aim=AIM),
        Figure(f"{about}: the most CPU, `{costliest}`", "ms", [cpu[costliest]]),
        Figure(f"{about}: the slowest first visit after a start, `{first}`", "ms", samples[first][:1]),
    ]


@asynccontextmanager
async def _signed_in(larkwatch: Installation) -> AsyncIterator[aiohttp.ClientSession]:
    headers = {"Accept-Language": "en", "Authorization": f"Bearer {larkwatch.home.operator_token()}"}
    cookies = aiohttp.CookieJar(unsafe=True)
    async with aiohttp.ClientSession(larkwatch.server.url, headers=headers, cookie_jar=cookies) as browser:
        link = (await larkwatch.call("console_link"))["url"]
        async with browser.post("/sign-in", data={"link": link}, allow_redirects=False) as response:
            expect(response.status, 303, "the answer to signing in")
        yield browser
