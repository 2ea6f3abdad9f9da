"""The benchmarks' arithmetic. Nothing here is timed."""

import pytest

from benchmarks.figures import Aim, Figure
from benchmarks.report import cells_of


@pytest.mark.parametrize(
    ("figure", "cells"),
    [
        pytest.param(
            Figure("Start", "s", [1, 4, 3], [2, 5, 10], Aim("≤", 0.55, "ratio")),
            ["3.00 s", "1.00 to 4.00", "5.00 s (0.50×)", "≤ 0.55×", "met"],
            id="a ratio is taken within each round",
        ),
        pytest.param(
            Figure("Rate", "", [1999], [2000], Aim("≥", 1, "ratio")),
            ["1,999", "", "2,000 (1.00×)", "≥ 1×", "**missed**"],
            id="rounding does not turn a miss into a pass",
        ),
        pytest.param(
            Figure("Memory", "MB", [112], [100], Aim("≤", 10, "difference")),
            ["112 MB", "", "100 MB (+12.0 MB)", "≤ +10 MB", "**missed**"],
            id="a difference",
        ),
        pytest.param(
            Figure("Click", "ms", range(200, 0, -1), percentile=99),
            ["198 ms", "", "", "", ""],
            id="a percentile is one of the samples",
        ),
    ],
)
def test_a_figure_as_a_row(figure, cells):
    assert cells_of(figure) == [figure.measure, *cells]
