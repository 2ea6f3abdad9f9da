from datetime import timedelta

import pytest

from core.clock import ClockJumpDetector
from tests.support.clock import MONDAY_MORNING, FakeClock


@pytest.mark.parametrize(("seconds", "since"), [(45, None), (46, 0), (-45, None), (-3600, -3600)])
def test_a_jump_either_way_is_told_once(seconds, since):
    clock = FakeClock()
    pulse = ClockJumpDetector(clock)
    clock.now = lambda: MONDAY_MORNING + timedelta(seconds=seconds)
    expected = None if since is None else MONDAY_MORNING + timedelta(seconds=since)
    assert [pulse.jumped_since(), pulse.jumped_since()] == [expected, None]
