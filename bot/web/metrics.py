"""`GET /metrics`, in Prometheus's format."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from typing import TYPE_CHECKING

from aiohttp import web

from bot.web.spending_metrics import SpendingMetrics
from core.caller import Role
from core.clock import Clock
from core.imports import import_off_loop
from handlers.admin.status import Status, current_status
from handlers.base.metrics import BUCKETS, SUM
from handlers.base.services import Services

if TYPE_CHECKING:
    from prometheus_client.core import Metric

COUNTERS = {
    "acknowledged": ("source", "Pushes from Feishu stored and acknowledged"),
    "events": ("outcome", "Events decided"),
    "fires": ("status", "Schedules fired"),
    "runs": ("outcome", "Schedules' runs reported on"),
    "turns": ("state", "Hosted turns ended"),
    "deliveries": ("state", "Deliveries ended"),
    "operations": ("name", "Tools and other operations called"),
    "feishu_calls": ("api", "Calls made to Feishu"),
}
HISTOGRAMS = {
    "acknowledgement": "From a push's arrival to its acknowledgement",
    "decision_lag": "From storing an event to deciding it",
    "fire_lag": "From a schedule's due time to its run",
    "turn": "From a hosted turn's start to its end",
}


async def metrics(services: Services, request: web.Request, role: Role) -> web.Response:
    # Imported on the first scrape, so that a bot that nobody scrapes does not hold it.
    prometheus = await import_off_loop("prometheus_client")
    body = prometheus.generate_latest(
        _Snapshot(services.clock, services.counts, await current_status(services))
    )
    body += prometheus.generate_latest(await SpendingMetrics.read(services))
    return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})


class _Snapshot:
    def __init__(self, clock: Clock, counts: Counter[tuple[str, str]], status: Status) -> None:
        self._counts = counts
        self._now = clock.now()
        self._status = status

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
        from prometheus_client.utils import floatToGoString

        for measure, (label, meaning) in COUNTERS.items():
            counter = CounterMetricFamily(
                f"larkwatch_{measure}", f"{meaning} since the start", labels=[label]
            )
            for (counted, value), count in self._counts.items():
                if counted == measure:
                    counter.add_metric([value], count)
            yield counter
        for measure, meaning in HISTOGRAMS.items():
            totals = accumulate(self._counts[measure, str(bound)] for bound in BUCKETS)
            yield HistogramMetricFamily(
                f"larkwatch_{measure}_seconds",
                meaning,
                buckets=list(zip(map(floatToGoString, BUCKETS), totals, strict=True)),
                sum_value=self._counts[measure, SUM] / 1e6,
            )
        for name, meaning, reading in self._gauges():
            yield GaugeMetricFamily(f"larkwatch_{name}", meaning, value=reading)

    def _gauges(self) -> list[tuple[str, str, float]]:
        status = self._status
        backlog, work, undelivered = status.backlog, status.work, status.undelivered
        return [
            ("up", "Whether events can arrive and be stored", status.ok),
            (
                "attached_agents",
                "Agents that are listening",
                sum(agent.state != "silent" for agent in status.agents),
            ),
            ("undecided_events", "Events that are not decided yet", backlog.undecided),
            (
                "undecided_age_seconds",
                "How long the oldest has waited",
                self._age(backlog.oldest_undecided_at),
            ),
            ("set_aside_events", "Events whose handler failed", backlog.set_aside),
            ("waiting_mail", "Events that wait for an agent", backlog.waiting),
            ("waiting_age_seconds", "How long the oldest has waited", self._age(backlog.oldest_waiting_at)),
            ("running_turns", "Hosted turns that are running", work.running_turns),
            ("queued_turns", "Hosted turns that wait for a place", work.queued_turns),
            ("active_schedules", "Schedules that will fire again", status.schedules),
            ("queued_deliveries", "Messages that have yet to go out", undelivered.queued),
            ("queued_age_seconds", "How long the oldest has waited", self._age(undelivered.oldest_queued_at)),
            ("failed_deliveries", "Messages that did not arrive", undelivered.failed),
            ("uncertain_deliveries", "Messages that may not have arrived", undelivered.uncertain),
            ("month_calls", "This month's calls that count towards Feishu's quota", status.quota.used),
        ]

    def _age(self, since: str | None) -> float:
        return max((self._now - datetime.fromisoformat(since)).total_seconds(), 0) if since else 0
