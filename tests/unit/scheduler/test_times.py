from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import Refusal
from scheduler.times import parse_time

SHANGHAI = ZoneInfo("Asia/Shanghai")
NEW_YORK = ZoneInfo("America/New_York")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2027-01-15T09:00:00+08:00", "2027-01-15T09:00:00+08:00"),
        ("2027-01-15T09:00", "2027-01-15T09:00:00+08:00"),
        ("2027-01-15t01:00:00.250z", "2027-01-15T01:00:00.250000+00:00"),
        ("2027-01-15 09:00 -0500", "2027-01-15T09:00:00-05:00"),
        ("2027-01-15 09:00 UTC+5:30", "2027-01-15T09:00:00+05:30"),
        ("2027-01-15 09:00 UTC", "2027-01-15T09:00:00+00:00"),
        ("20270115T090000Z", "2027-01-15T09:00:00+00:00"),
        ("2027/1/15 9:00", "2027-01-15T09:00:00+08:00"),
        (" ２０２７／１／１５　９：００ ", "2027-01-15T09:00:00+08:00"),
        ("2027年1月15日 9:05", "2027-01-15T09:05:00+08:00"),
        ("2027年1月15日下午3点半", "2027-01-15T15:30:00+08:00"),
        ("2027年1月15号9点5分", "2027-01-15T09:05:00+08:00"),
        ("2027.1.15 9pm", "2027-01-15T21:00:00+08:00"),
        ("2027-01-15 12:30 AM", "2027-01-15T00:30:00+08:00"),
        ("2027-01-15 12:30 PM", "2027-01-15T12:30:00+08:00"),
    ],
)
def test_times_as_people_write_them(text, expected):
    assert parse_time(text, SHANGHAI).isoformat() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1/2/2027 9:00", "ambiguous"),
        ("27-01-02 9:00", "ambiguous"),
        ("2027-01-15", "no time of day"),
        ("09:00", "no date"),
        ("tomorrow", "not a date and time"),
        ("", "not a date and time"),
        ("1799044325", "not a date and time"),
        ("2027-01-15 09:00 CST", "cannot be read"),
        ("2027-02-30 09:00", "day"),
        ("2027-01-15 25:00", "hour"),
        ("2027-01-15 09:00+25:00", "offset"),
        ("2027年1月15日晚上12点", "which day"),
        ("0001-01-01 00:00", "year"),
        ("9999-12-31 23:59-12:00", "year"),
    ],
)
def test_a_refusal_has_the_cause_and_an_example(text, cause):
    with pytest.raises(Refusal, match=f"{cause}.*like 2027-01-15 09:00"):
        parse_time(text, SHANGHAI)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("2027-03-14 02:30", "2027-03-14T03:00:00-04:00", id="a skipped time: when the gap ends"),
        pytest.param("2027-11-07 01:30", "2027-11-07T01:30:00-04:00", id="a repeated time: the first pass"),
    ],
)
def test_clock_changes(text, expected):
    assert parse_time(text, NEW_YORK).isoformat() == expected


@given(st.datetimes(datetime.fromisoformat("1990-01-01"), datetime.fromisoformat("2200-01-01")))
def test_iso_reads_back(wall):
    moment = wall.replace(tzinfo=NEW_YORK)
    assert parse_time(moment.isoformat(), SHANGHAI).astimezone(UTC) == moment.astimezone(UTC)


@given(st.text("0129:-+ TZ点半.PM٣", max_size=14))
def test_any_time_of_day_is_read_or_refused(tail):
    with suppress(Refusal):
        assert parse_time(f"2027-01-15 {tail}", SHANGHAI).day == 15
