from datetime import timedelta

import pytest

from core.run_status import Firing
from scheduler.policies import MAX_QUEUED_FIRES, FireContext, decide


@pytest.mark.parametrize(
    ("wake", "seconds", "asleep", "recurs", "expected"),
    [
        pytest.param("wake", 3599, True, True, Firing.RUN, id="last second of grace"),
        pytest.param("wake", 3600, False, True, Firing.OFFLINE, id="an hour late"),
        pytest.param("wake", 3600, False, False, Firing.MISSED, id="a one-shot has no other chance"),
        pytest.param("catch_up", 10**8, True, False, Firing.RUN, id="however late"),
        pytest.param("skip", 3599, False, True, Firing.RUN, id="awake"),
        pytest.param("skip", 3600, False, True, Firing.OFFLINE, id="awake but late"),
        pytest.param("skip", 0, True, True, Firing.OFFLINE, id="left asleep"),
        pytest.param("skip", 0, True, False, Firing.MISSED, id="a one-shot left asleep"),
    ],
)
def test_waking(wake, seconds, asleep, recurs, expected):
    assert decide(FireContext(timedelta(seconds=seconds), recurs, asleep), wake, "skip") is expected


@pytest.mark.parametrize(
    ("overlap", "open_runs", "seconds", "recurs", "expected"),
    [
        pytest.param("skip", 1, 0, True, Firing.OVERLAP, id="still going"),
        pytest.param("skip", 1, 0, False, Firing.QUEUE, id="a one-shot waits for a trial run"),
        pytest.param("queue", 0, 0, True, Firing.RUN, id="nothing to wait for"),
        pytest.param("queue", MAX_QUEUED_FIRES, 0, True, Firing.QUEUE, id="the last place in line"),
        pytest.param("queue", MAX_QUEUED_FIRES + 1, 0, True, Firing.OVERLAP, id="the line is full"),
        pytest.param("allow", 50, 0, True, Firing.RUN, id="side by side"),
        pytest.param("queue", 1, 3600, True, Firing.OFFLINE, id="lateness outranks overlap"),
    ],
)
def test_overlapping(overlap, open_runs, seconds, recurs, expected):
    now = FireContext(timedelta(seconds=seconds), recurs, open_runs=open_runs)
    assert decide(now, "wake", overlap) is expected
