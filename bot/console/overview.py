"""The first page, with its bar chart of the last day."""

from collections.abc import Sequence
from dataclasses import dataclass

from aiohttp import web

from bot.console.views import ConsoleRequest, Record, Routes
from core.disk_usage import Space, describe_disk_usage
from storage.db.errors import DAMAGED, DatabaseDamaged

HEIGHT = 56
MIN_HEIGHT_PIXELS = 2
"""The least height of a bar that is not zero, so that one failure is visible beside a thousand."""
GAP = 0.18
HOURS_PER_LABEL = 4


@dataclass(frozen=True)
class Bar:
    hour: str
    count: int
    x: float
    width: float
    height: float

    @property
    def is_labelled(self) -> bool:
        return int(self.hour[:2]) % HOURS_PER_LABEL == 0


@dataclass(frozen=True)
class ChartRow:
    """One row of the chart. Each row has its own scale, since there may be far more events than failures."""

    bars: list[Bar]
    total: int
    peak: Bar
    height: int = HEIGHT


def chart_row(hours: Sequence[Record], measure: str) -> ChartRow:
    most, slot = max(hour[measure] for hour in hours), 100 / len(hours)
    bars = [
        Bar(
            hour=hour["starts_at"][11:16],
            count=hour[measure],
            x=round((place + GAP / 2) * slot, 2),
            width=round((1 - GAP) * slot, 2),
            height=max(round(HEIGHT * hour[measure] / most, 1), MIN_HEIGHT_PIXELS) if hour[measure] else 0,
        )
        for place, hour in enumerate(hours)
    ]
    return ChartRow(bars, sum(bar.count for bar in bars), max(bars, key=lambda bar: bar.count))


routes = Routes()


@routes.page("/")
async def overview(visit: ConsoleRequest) -> web.Response:
    try:
        report, hours = await visit.ask("status"), (await visit.ask("last_day"))["hours"]
    except DatabaseDamaged as damaged:
        return await visit.render("error.html", status=503, why=damaged.phrase)
    rows = {measure: chart_row(hours, measure) for measure in ("events", "runs", "failures")}
    space = describe_disk_usage(Space.model_validate(report["space"]) if "space" in report else None)
    if "damage" in report:
        report["problem"] = DAMAGED.format(cause=report["damage"]).in_language(visit.language)
    return await visit.render(
        "overview.html", report=report, hours=hours, rows=rows, space=space.in_language(visit.language)
    )
