import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import Refusal
from scheduler.rules import Cron

SHANGHAI = ZoneInfo("Asia/Shanghai")
NEW_YORK = ZoneInfo("America/New_York")
MONDAY = datetime(2027, 1, 4, 8, tzinfo=SHANGHAI)


def fires(rule, moment, count):
    found = []
    while len(found) < count:
        moment = rule.next_after(moment)
        found.append(moment)
    return found


def local_fires(expression, after, count, shape):
    return [
        f"{m.astimezone(after.tzinfo):{shape}}" for m in fires(Cron(expression, after.tzinfo), after, count)
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("0 9 * * *", ["01-04 09:00", "01-05 09:00"]),
        ("0 9-9 * * *", ["01-04 09:00", "01-05 09:00"]),
        ("0 9-9/2 * * *", ["01-04 09:00", "01-05 09:00"]),
        ("0 0 * * 1-1", ["01-11 00:00", "01-18 00:00"]),
        ("0 9 * * 5L", ["01-29 09:00", "02-26 09:00"]),
        ("0 9 * * L5", ["01-29 09:00", "02-26 09:00"]),
        ("0 9 * * mon#2,5L", ["01-11 09:00", "01-29 09:00"]),
        ("0 9 15,L * *", ["01-15 09:00", "01-31 09:00"]),
        ("0 9 16W * *", ["01-15 09:00", "02-16 09:00"]),
        ("0 9 * * 7", ["01-10 09:00", "01-17 09:00"]),
        ("0 9 * * SAT-SUN", ["01-09 09:00", "01-10 09:00", "01-16 09:00"]),
        ("0 23-1 * * *", ["01-04 23:00", "01-05 00:00", "01-05 01:00", "01-05 23:00"]),
        ("0 0 9 ? * TUE", ["01-05 09:00", "01-12 09:00"]),
        ("０　９，１８ ＊ ＊ ？", ["01-04 09:00", "01-04 18:00"]),
        (" '0  9, 18 * * 1 - 5' ", ["01-04 09:00", "01-04 18:00"]),
        ("@daily", ["01-05 00:00", "01-06 00:00"]),
        ("@Weekly", ["01-10 00:00", "01-17 00:00"]),
        pytest.param("0 9 6 * FRI", ["01-06 09:00", "01-08 09:00"], id="a day or a weekday"),
        pytest.param("0 9 30 2 MON", ["02-01 09:00", "02-08 09:00"], id="an impossible day or a weekday"),
    ],
)
def test_expressions_mean_the_obvious_thing(expression, expected):
    assert local_fires(expression, MONDAY, len(expected), "%m-%d %H:%M") == expected


def test_the_first_of_six_fields_is_the_second():
    assert local_fires("30 5 9 * * *", MONDAY, 2, "%d %H:%M:%S") == ["04 09:05:30", "05 09:05:30"]


def test_a_leap_day_is_worth_waiting_for():
    assert local_fires("0 0 29 2 *", MONDAY, 2, "%F") == ["2028-02-29", "2032-02-29"]


@pytest.mark.parametrize(
    ("expression", "day", "expected"),
    [
        ("30 1 * * *", "2027-11-07", ["07 01:30 EDT", "08 01:30 EST"]),
        ("15 30 1 * * *", "2027-11-07", ["07 01:30 EDT", "08 01:30 EST"]),
        ("30 * * * *", "2027-11-07", ["07 00:30 EDT", "07 01:30 EDT", "07 01:30 EST", "07 02:30 EST"]),
        ("30 2 * * *", "2027-03-14", ["14 03:00 EDT", "15 02:30 EDT"]),
        ("0,30 2,3 * * *", "2027-03-14", ["14 03:00 EDT", "14 03:30 EDT", "15 02:00 EDT"]),
        ("30 * * * *", "2027-03-14", ["14 00:30 EST", "14 01:30 EST", "14 03:30 EDT"]),
    ],
)
def test_at_a_clock_change_a_fixed_time_fires_once_and_a_beat_goes_on(expression, day, expected):
    midnight = datetime.fromisoformat(day).replace(tzinfo=NEW_YORK)
    assert local_fires(expression, midnight, len(expected), "%d %H:%M %Z") == expected


def test_a_restart_in_the_repeated_hour_does_not_fire_again():
    second_pass = datetime(2027, 11, 7, 1, 10, fold=1, tzinfo=NEW_YORK)
    assert local_fires("30 1 * * *", second_pass, 1, "%d %H:%M") == ["08 01:30"]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("0 0 30 2 *", "never fires"),
        ("0 0 31 4,6 *", "never fires"),
        ("*/30 2 * 3 SUN#2", "never fires.*America/New_York"),
        ("* * * * * *", "more than once a minute"),
        ("0,30 0 9 * * *", "more than once a minute"),
        ("", "has 0"),
        ("0 9 * *", "has 4"),
        ("0 0 9 * * * 2027", "has 7"),
        ("60 9 * * *", "minute must be 0 to 59, not '60'"),
        ("0 24 * * *", "hour must be 0 to 23"),
        ("0 9 0 * *", "day of the month must be 1 to 31"),
        ("0 9 * 13 *", "month must be 1 to 12 or JAN to DEC"),
        ("0 9 * * funday", "day of the week must be 0 to 7 or SUN to SAT"),
        ("0 9 * * 1#6", "after #"),
        ("*/0 * * * *", "step"),
        ("*/90 * * * *", "step in '.*' must be 1 to 60 for the minute"),
        ("R 9 * * *", "minute"),
        ("@reboot", "shorthands are @hourly"),
        pytest.param("1," * 400 + "1 * * * *", "characters long", id="endless"),
    ],
)
def test_a_refusal_has_the_cause(expression, cause):
    with pytest.raises(Refusal, match=cause):
        Cron(expression, NEW_YORK)


@given(st.lists(st.just("*") | st.text("0159*,-/#LW?", min_size=1, max_size=3), min_size=5, max_size=6))
def test_any_expression_fires_or_is_refused(fields):
    with suppress(Refusal):
        assert Cron(" ".join(fields), SHANGHAI).next_after(MONDAY) > MONDAY


def test_croniter_is_imported_only_when_needed():
    check = "import sys, scheduler.rules; sys.exit('croniter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=Path(__file__).parents[3]).returncode == 0


def field(low, high, *specials):
    number, step = st.integers(low, high), st.integers(1, min(high, 20))
    span = st.tuples(number, number).map(lambda ends: f"{min(ends)}-{max(ends)}")
    stepped = st.builds("{}/{}".format, st.just("*") | span | number, step)
    term = st.one_of(number.map(str), span, stepped, *map(st.just, specials))
    return st.just("*") | st.lists(term, min_size=1, max_size=3).map(",".join)


def oracle(expression, zone, moment):
    # In a repeated hour cronsim can answer with a time that has passed.
    with suppress(CronSimError):
        for fire in CronSim(expression, moment.astimezone(zone)):
            if fire.astimezone(UTC) > moment:
                yield (moment := fire.astimezone(UTC))


CLOCK_CHANGES = [
    ("America/New_York", "2027-03-14T07:00Z"),
    ("America/New_York", "2027-11-07T06:00Z"),
    ("Europe/Dublin", "2027-03-28T01:00Z"),
    ("Europe/Dublin", "2027-10-31T01:00Z"),
    ("Australia/Sydney", "2027-04-03T16:00Z"),
    ("Australia/Sydney", "2027-10-02T16:00Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
]


@settings(max_examples=200)
@given(field(0, 59), field(0, 4, "23"), st.sampled_from(CLOCK_CHANGES), st.integers(-7200, 3600))
def test_agrees_with_cronsim_around_clock_changes(minute, hour, change, seconds):
    zone, changes_at = ZoneInfo(change[0]), datetime.fromisoformat(change[1])
    before = changes_at - timedelta(seconds=1)
    assert before.astimezone(zone).utcoffset() != changes_at.astimezone(zone).utcoffset()
    expression, moment = f"{minute} {hour} * * *", changes_at + timedelta(seconds=seconds)
    assert fires(Cron(expression, zone), moment, 5) == list(islice(oracle(expression, zone, moment), 5))


@settings(max_examples=150)
@given(
    st.tuples(field(0, 59), field(0, 23), field(1, 31, "L", "31"), field(1, 12), field(0, 7, "5L", "1#2")),
    st.sampled_from(["Asia/Shanghai", "Asia/Kathmandu", "Europe/Berlin", "America/Los_Angeles", "UTC"]),
    st.integers(0, 4 * 365 * 86400),
)
def test_agrees_with_cronsim_through_the_calendar(fields, zone_name, seconds):
    expression, zone = " ".join(fields), ZoneInfo(zone_name)
    moment = MONDAY.astimezone(UTC) + timedelta(seconds=seconds)
    if expected := list(islice(oracle(expression, zone, moment), 3)):
        assert fires(Cron(expression, zone), moment, 3) == expected
    else:
        with pytest.raises(Refusal, match="never fires"):
            Cron(expression, zone)
