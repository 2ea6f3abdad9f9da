"""Spending in `/metrics`. It is read from the database, so every node reports the same figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from handlers.base.services import Services
from handlers.spending.report import Totals, UsageReport, all_time_total, usage_report

if TYPE_CHECKING:
    from prometheus_client.core import Metric

MAX_SHARES = 20
"""How many people, groups and schedules have a label each. The rest share one."""
MAX_CURRENCIES = 10
OTHERS, ALERTS = "other", "alerts"


@dataclass(frozen=True)
class SpendingMetrics:
    ever: Totals
    today: UsageReport

    @classmethod
    async def read(cls, services: Services) -> Self:
        return cls(await all_time_total(), await usage_report(services, 1))

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        # An agent names its currency, so that label needs a bound too.
        currencies = sorted(self.ever.cost, key=lambda one: -self.ever.cost[one])[:MAX_CURRENCIES]
        tokens = CounterMetricFamily(
            "larkwatch_tokens", "Tokens that agents have reported", labels=["direction"]
        )
        tokens.add_metric(["input"], self.ever.input_tokens)
        tokens.add_metric(["output"], self.ever.output_tokens)
        cost = CounterMetricFamily("larkwatch_cost", "Money that agents have reported", labels=["currency"])
        for currency in currencies:
            cost.add_metric([currency], self.ever.cost[currency])
        yield from (tokens, cost)

        labels = ["by", "id"]
        turns_today = GaugeMetricFamily("larkwatch_today_turns", "Today's turns", labels=labels)
        tokens_today = GaugeMetricFamily("larkwatch_today_tokens", "Today's tokens", labels=labels)
        cost_today = GaugeMetricFamily("larkwatch_today_cost", "Today's money", labels=[*labels, "currency"])
        for by, key, totals in self._shares():
            turns_today.add_metric([by, key], totals.turns)
            tokens_today.add_metric([by, key], totals.tokens)
            for currency in (one for one in currencies if one in totals.cost):
                cost_today.add_metric([by, key, currency], totals.cost[currency])
        yield from (turns_today, tokens_today, cost_today)

    def _shares(self) -> Iterator[tuple[str, str, Totals]]:
        report = self.today
        yield "day", "today", report.total
        for by, shares in (
            ("person", report.people),
            ("group", report.groups),
            ("schedule", report.schedules),
        ):
            yield from ((by, share.id or ALERTS, share) for share in shares[:MAX_SHARES])
            if rest := shares[MAX_SHARES:]:
                yield by, OTHERS, Totals.sum_of(rest)
