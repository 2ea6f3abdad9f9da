from datetime import date, datetime
from zoneinfo import ZoneInfo

import pytest
from pydantic import ValidationError

from core.config.settings import Settings
from scheduler.rules import caveat, next_runs, parse_rule
from scheduler.workdays import Workdays

SHANGHAI = ZoneInfo("Asia/Shanghai")
# Far enough ahead to stay unpublished when the calendar library is updated.
NEW_YEARS_EVE = datetime(2039, 12, 31, 12, tzinfo=SHANGHAI)


def days(after, count, **settings):
    rule = parse_rule("workday 09:00", SHANGHAI, calendar=Workdays.from_settings(Settings(**settings)))
    return [f"{run.astimezone(SHANGHAI):%a %d}" for run in next_runs(rule, after, count)]


def test_national_day_is_skipped_and_its_make_up_saturday_worked():
    assert days(datetime(2026, 9, 30, tzinfo=SHANGHAI), 5) == [
        "Wed 30",
        "Thu 08",
        "Fri 09",
        "Sat 10",
        "Mon 12",
    ]


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        pytest.param((2026, 12, 31), "Thu 31, Mon 04", id="New Year's Day"),
        pytest.param((2027, 1, 29), "Fri 29, Sun 31, Mon 01", id="a worked Sunday"),
        pytest.param((2027, 2, 4), "Thu 04, Sun 14, Mon 15", id="Spring Festival"),
        pytest.param((2005, 12, 30), "Fri 30, Sat 31, Wed 04", id="made up in the year before"),
        pytest.param((2040, 9, 28), "Fri 28, Thu 04, Fri 05", id="unpublished: National Day"),
        pytest.param((2040, 6, 13), "Wed 13, Fri 15", id="unpublished: a lunar festival"),
        pytest.param((2039, 12, 30), "Fri 30, Tue 03", id="unpublished: a day in lieu of a Sunday"),
        pytest.param((9999, 6, 4), "Fri 04, Mon 07", id="the last year"),
    ],
)
def test_days_off_and_worked(after, expected):
    assert ", ".join(days(datetime(*after, tzinfo=SHANGHAI), expected.count(",") + 1)) == expected


def test_settings_supply_a_year():
    given = {"holidays": ["2040-01-01 to 2040-01-04"], "makeup_workdays": [date(2040, 1, 7)]}
    assert days(NEW_YEARS_EVE, 4, **given) == ["Thu 05", "Fri 06", "Sat 07", "Mon 09"]


def test_settings_override_the_published_calendar():
    given = {"holidays": "2026-10-10", "makeup_workdays": "2026-10-07"}
    assert days(datetime(2026, 10, 1, tzinfo=SHANGHAI), 4, **given) == [
        "Wed 07",
        "Thu 08",
        "Fri 09",
        "Mon 12",
    ]


@pytest.mark.parametrize(
    ("now", "known", "year"),
    [
        pytest.param(datetime(2026, 6, 1, tzinfo=SHANGHAI), [], None, id="published"),
        pytest.param(NEW_YEARS_EVE, [], 2039, id="this year"),
        pytest.param(NEW_YEARS_EVE, [2039], 2040, id="next year"),
        pytest.param(NEW_YEARS_EVE, [2039, 2040], None, id="both in the settings"),
    ],
)
def test_the_caveat_names_the_first_year_without_a_calendar(now, known, year):
    calendar = Workdays([date(2039, 6, 1)], [date(one, 10, 8) for one in known])
    said = caveat(parse_rule("workday 09:00", SHANGHAI, calendar=calendar), now)
    assert (str(year) in said.en and str(year) in said.zh) if year else said is None
    assert caveat(parse_rule("daily 09:00", SHANGHAI), now) is None


@pytest.mark.parametrize(
    "written",
    [
        ["2027-10-01", date(2027, 10, 3), "2027/10/2"],
        "2027-10-01, 2027-10-02；2027-10-03",
        "2027-10-01 2027-10-02 2027-10-03",
        "2027-10-01..2027-10-03",
        "2027-10-01/2027-10-03",
        "2027-10-01 - 2027-10-03",
        "2027/10/1-10/3",
        "2027.10.1～10.3",
        "2027年10月1日至3日",
    ],
)
def test_dates_as_people_write_them(written):
    assert Settings(holidays=written).holidays == tuple(date(2027, 10, day) for day in (1, 2, 3))


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("10/1/2027", "starts with its year"),
        ([20271001], "starts with its year"),
        ("2027-02-30", "not a real date"),
        ("2027-12-30 to 01-02", "ends before it begins"),
        ("2027-10-01 to 2028-10-07", "check its years"),
    ],
)
def test_a_bad_date_is_refused_with_the_cause(written, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(makeup_workdays=written)
