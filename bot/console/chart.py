"""The geometry of the bar charts that `plot.html` draws."""

from collections.abc import Sequence
from dataclasses import dataclass

HEIGHT = 56
MIN_HEIGHT_PIXELS = 2
"""The least height of a bar that is not zero, so that one failure is visible beside a thousand."""
GAP = 0.18


@dataclass(frozen=True)
class Bar:
    label: str
    count: float
    x: float
    width: float
    height: float


@dataclass(frozen=True)
class ChartRow:
    """One row of a chart. Each row has its own scale, since there may be far more events than failures."""

    bars: list[Bar]
    total: float
    peak: Bar
    height: int = HEIGHT


def chart_row(labels: Sequence[str], counts: Sequence[float]) -> ChartRow:
    most, slot = max(counts), 100 / len(counts)
    bars = [
        Bar(
            label=label,
            count=count,
            x=round((place + GAP / 2) * slot, 2),
            width=round((1 - GAP) * slot, 2),
            height=max(round(HEIGHT * count / most, 1), MIN_HEIGHT_PIXELS) if count else 0,
        )
        for place, (label, count) in enumerate(zip(labels, counts, strict=True))
    ]
    return ChartRow(bars, sum(counts), max(bars, key=lambda bar: bar.count))
