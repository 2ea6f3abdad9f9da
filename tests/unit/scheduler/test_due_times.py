"""The due times that went by while we were down."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from scheduler.fires import MAX_PASSED_TIMES_LISTED, due_times
from scheduler.rules import parse_rule

FIRST = datetime.fromisoformat("2027-01-04T09:00:00+08:00")
MINUTE = timedelta(minutes=1)


def rule(spec):
    return parse_rule(spec, ZoneInfo("Asia/Shanghai"), anchor=FIRST)


@pytest.mark.parametrize(
    ("seconds", "minutes", "left_out"),
    [
        pytest.param(59, [0], False, id="the next is a second away"),
        pytest.param(60, [0, 1], False, id="the next is due this instant"),
        pytest.param(6000, [*range(101)], False, id="as many as are listed"),
        pytest.param(6060, [*range(100), 101], True, id="one more"),
    ],
)
def test_they_are_listed_up_to_a_limit(seconds, minutes, left_out):
    found = due_times(rule("every 1m"), FIRST, FIRST + timedelta(seconds=seconds))
    assert found == ([FIRST + minute * MINUTE for minute in minutes], left_out)


@pytest.mark.parametrize(
    ("spec", "latest"),
    [
        ("every 1m", "2037-01-04T08:30"),
        ("cron * 9 * * 1-5", "2037-01-02T09:59"),
        ("daily 09:00", "2037-01-03T09:00"),
        ("cron 0 9 4 * *", "2036-12-04T09:00"),
    ],
)
def test_after_ten_years_the_last_is_the_latest(spec, latest):
    times, left_out = due_times(rule(spec), FIRST, datetime.fromisoformat("2037-01-04T08:30:30+08:00"))
    assert (len(times), left_out) == (MAX_PASSED_TIMES_LISTED + 1, True)
    assert times[-1] == datetime.fromisoformat(f"{latest}+08:00")
