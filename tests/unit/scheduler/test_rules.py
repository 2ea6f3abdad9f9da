from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from itertools import islice
from time import process_time
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.errors import Refusal
from scheduler.rules import Cron, Daily, Every, Once, first_run, next_runs, parse_rule
from tests.unit.scheduler.test_cron import CLOCK_CHANGES, oracle

SHANGHAI = ZoneInfo("Asia/Shanghai")
NEW_YORK = ZoneInfo("America/New_York")
NINE = datetime(2027, 1, 15, 9, tzinfo=SHANGHAI)
NOW = datetime(2027, 1, 4, 8, 0, 0, 250_000, tzinfo=SHANGHAI)


@pytest.mark.parametrize(
    "spec", ["at 2027-01-15 09:00", "every 1h", "daily 9:00", "workday 9:00", "0 9 15 1 *"]
)
def test_the_next_time_is_strictly_later_and_in_utc(spec):
    rule = parse_rule(spec, SHANGHAI, now=NOW)
    assert rule.recurs != spec.startswith("at")
    due = rule.next_after(NINE - timedelta(microseconds=1))
    assert (due, due.tzinfo) == (NINE, UTC)
    assert rule.next_after(NINE) != NINE


def test_a_one_shot_ends():
    assert Once(NINE).next_after(NINE) is None


def test_a_one_shot_in_the_second_pass_of_a_repeated_hour():
    rule = Once(datetime(2027, 11, 7, 1, 15, fold=1, tzinfo=NEW_YORK))
    first_pass = datetime(2027, 11, 7, 1, 45, tzinfo=NEW_YORK)
    assert rule.next_after(first_pass) == datetime(2027, 11, 7, 6, 15, tzinfo=UTC)
    assert parse_rule(rule.spec, NEW_YORK) == rule


def test_a_one_shot_needs_an_aware_time():
    with pytest.raises(ValueError, match="aware"):
        Once(NINE.replace(tzinfo=None))


@pytest.mark.parametrize(
    ("spec", "spellings"),
    [
        (
            "at 2027-01-15T09:00:00+08:00",
            ["at 2027/1/15 9:00", "2027年1月15日上午九点", "on 2027-01-15 at 9am"],
        ),
        ("at 2027-01-15T01:00:00+00:00", ["AT 2027-01-15T01:00Z"]),
        ("at 2027-01-04T08:20:00+08:00", ["in 20m", "In 20 minutes.", "20分钟后", "二十分钟之后"]),
        ("at 2027-01-04T13:00:00+08:00", ["today at 1pm", "今天中午1点", "in 5h"]),
        ("at 2027-01-05T09:00:00+08:00", ["tomorrow at 9", "明天 9:00", "in 1 day and an hour"]),
        ("every 1m", ["every minute", "every 60s", "每分钟"]),
        ("every 30m", ["Every 30M", "every30min", "every half hour", "每半小时", "每隔 30 分钟一次"]),
        ("every 1h", ["hourly", "every hour", "每个小时"]),
        ("every 1h30m", ["every 90 minutes", "every 1.5h", "every 1h 30m", "每一个半小时"]),
        ("every 14d", ["every 2 weeks", "每两周"]),
        (
            "daily 09:00",
            ["Daily 9:00", "daily ９：００", "每天 9:00", "每天早上九点", "every day at 9am", "daily9"],
        ),
        ("daily 09:00,18:00", ["daily 18:00, 9:00, 09:00", "daily 9am and 6pm", "每天9点和18点"]),
        ("daily 00:30", ["每天凌晨12点半", "daily 12:30 AM"]),
        ("workday 09:00", ["工作日 9:00", "每个工作日上午9点", "every working day at 9", "Workdays 9:00"]),
        (
            "cron 0 9 * * MON-FRI",
            [" Cron　０  9 ? * mon-fri ", "weekly mon to fri 9:00", "每周一到周五 9:00"],
        ),
        ("cron 0 9 * * 1-5", ["0 9 * * 1-5", "cron '0 9 * * 1-5'", "every weekday at 9"]),
        (
            "cron 0 10 * * MON,WED",
            ["every Monday and Wednesday at 10", "每周一、三 10:00", "每周一三上午十点"],
        ),
        ("cron 0 10 * * MON", ["每周一十点", "每星期一 10:00"]),
        ("cron 0 9 15 * *", ["monthly 15 09:00", "every month on the 15th at 9", "每月十五号9点"]),
        ("cron 0 18 L * *", ["monthly last 18:00", "每月最后一天 18:00"]),
        ("cron 30 0 9 * * *", ["30 0 9 * * ?"]),
        ("cron @daily", ["cron @Daily", "@daily"]),
    ],
)
def test_the_spec_is_canonical_and_reads_back(spec, spellings):
    for typed in spellings:
        rule = parse_rule(typed, SHANGHAI, now=NOW)
        assert rule.spec == spec, typed
        assert parse_rule(spec, SHANGHAI, anchor=rule.anchor if isinstance(rule, Every) else None) == rule


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("sometimes", "'sometimes' is not a rule; write it like 'at "),
        ("", "is not a rule"),
        ("3600", "has no unit"),
        ("every 30", "has no unit"),
        ("in 20", "has no unit"),
        ("every 1h30", "not a length of time"),
        ("every -5m", "not a length of time"),
        ("every 59s", "more than once a minute"),
        ("every 0m", "more than once a minute"),
        ("*/10 * * * * *", "more than once a minute"),
        ("every month", "no fixed length"),
        ("in 999999999999d", "over ten years"),
        ("every day", "no time of day"),
        ("每周一", "no time of day"),
        ("daily 25:00", "not a real time"),
        ("daily 9:00:30", "has seconds"),
        ("daily 9:00 UTC+8", "time zone separately"),
        ("每天下午3点和5点", "only some times"),
        ("at 1/2/2027 9:00", "ambiguous"),
        ("at 9:00", "has no date"),
        ("at 2027-01-04 08:00", "in the past, as it is now 2027-01-04 08:00:00"),
        ("today 7:00", "in the past"),
        ("0 0 30 2 *", "never fires"),
        ("0 9 * *", "has 4"),
        pytest.param("daily " + "9," * 400, "characters long", id="endless"),
    ],
)
def test_a_refusal_has_the_cause(typed, cause):
    with pytest.raises(Refusal, match=cause):
        first_run(parse_rule(typed, SHANGHAI, now=NOW), NOW)


WORDS = "at in every daily workday monthly mon to and h m pm 每 天 周 一 十 半 月 点 后 , : - . * 0 9 30 ٣ ²"


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*WORDS.split(), " ", " ", " "]), max_size=7).map("".join))
def test_anything_typed_is_a_rule_or_is_refused(typed):
    for opening in ("", "every ", "daily ", "每周"):
        with suppress(Refusal):
            assert first_run(parse_rule(opening + typed, SHANGHAI, now=NOW), NOW) > NOW


@pytest.mark.parametrize("spec", ["in 20m", "every 20m", "tomorrow 9:00"])
def test_a_relative_rule_needs_its_starting_point(spec):
    with pytest.raises(Refusal, match="counts from the moment"):
        parse_rule(spec, SHANGHAI)


def test_an_interval_stays_on_its_grid_however_late_it_ran():
    rule = parse_rule("every 30m", SHANGHAI, anchor=NINE, now=NOW)
    assert first_run(rule, NOW) == NINE
    assert rule.next_after(NINE + timedelta(days=400, minutes=47)) == NINE + timedelta(days=400, hours=1)


def test_an_interval_without_an_anchor_first_fires_one_period_on():
    assert (
        first_run(parse_rule("every 30m", SHANGHAI, now=NOW), NOW).isoformat() == "2027-01-04T00:30:00+00:00"
    )


def test_lengths_of_time_ignore_a_clock_change():
    midnight = datetime(2027, 11, 7, tzinfo=NEW_YORK)
    runs = next_runs(parse_rule("every 1h", NEW_YORK, now=midnight, anchor=midnight), midnight, 3)
    assert [f"{run.astimezone(NEW_YORK):%H %Z}" for run in runs] == ["01 EDT", "01 EST", "02 EST"]
    assert next_runs(parse_rule("in 2h", NEW_YORK, now=midnight), midnight, 3) == [runs[1]]


@pytest.mark.parametrize(
    ("spec", "day", "expected"),
    [
        ("daily 01:30", "2027-11-07", ["07 01:30 EDT", "08 01:30 EST"]),
        ("daily 02:15,02:30", "2027-03-14", ["14 03:00 EDT", "15 02:15 EDT"]),
    ],
)
def test_a_daily_time_fires_once_at_a_clock_change(spec, day, expected):
    runs = next_runs(parse_rule(spec, NEW_YORK), datetime.fromisoformat(day).replace(tzinfo=NEW_YORK), 2)
    assert [f"{run.astimezone(NEW_YORK):%d %H:%M %Z}" for run in runs] == expected


@settings(max_examples=200)
@given(
    st.sets(st.sampled_from([0, 1, 2, 3, 9, 23]), min_size=1),
    st.integers(0, 59),
    st.sampled_from([*CLOCK_CHANGES, ("Asia/Shanghai", "2027-12-31T16:00Z")]),
    st.integers(-7200, 3600) | st.integers(-3 * 86400, 86400),
)
def test_daily_agrees_with_cronsim_around_clock_changes(hours, minute, change, seconds):
    zone, moment = ZoneInfo(change[0]), datetime.fromisoformat(change[1]) + timedelta(seconds=seconds)
    rule = Daily(tuple(time(hour, minute) for hour in sorted(hours)), zone)
    expected = oracle(f"{minute} {','.join(map(str, hours))} * * *", zone, moment)
    assert next_runs(rule, moment, 5) == list(islice(expected, 5))


def test_runs_end_before_the_calendar_does():
    late = datetime(8999, 1, 1, tzinfo=UTC)
    assert 0 < len(next_runs(Every(timedelta(days=3000), late), late, 1000)) < 1000
    assert 0 < len(next_runs(Cron("0 0 29 2 *", SHANGHAI), late, 1000)) < 1000


def test_a_thousand_different_rules_move_on_quickly():
    shapes = ["cron {1} {0} * * 1-5", "daily {}:{:02}", "workday {}:{:02}", "every {}h{}m"]
    specs = [shapes[n % 4].format(1 + n // 60, n % 60) for n in range(1000)]
    began = process_time()
    runs = [parse_rule(spec, SHANGHAI, anchor=NOW).next_after(NINE) for spec in specs]
    assert process_time() - began < 0.5
    assert min(runs) > NINE


@pytest.mark.parametrize(
    ("spec", "typed"),
    [
        (
            "0 19 * * tue,thu",
            ["tuesday, thursday at 7pm", "Tue & Thu, 19:00", "7pm on tuesdays and thursdays"],
        ),
        ("0 19 * * tue,thu", ["周二、周四晚上7点", "每礼拜二和礼拜四 19:00", "every tue/thu evening at 7"]),
        ("0 9 * * mon", ["mondays at 9", "9am every monday", "每周一九点"]),
        ("0 9,18 * * mon-fri", ["monday through friday 9am and 6pm", "周一到周五 9:00、18:00"]),
        (
            "0 11 * * sat,sun",
            ["every weekend at 11am", "on weekends 11:00", "周末上午11点", "每个周末 11:00"],
        ),
        ("daily 19:00", ["every 7pm", "7pm every day", "every evening at 7", "每晚七点", "每个晚上7点"]),
        ("daily 01:00", ["every night at 1am", "every day at 1 a.m."]),
        ("0 10 * * tue", ["每周二十点", "每礼拜二十点"]),
        ("daily 08:30", ["every morning at 8:30", "every 8:30 am", "每早8点半"]),
        (
            "at 2027-01-11 09:00",
            ["下周一上午9点", "next monday at 9am", "下个星期一的9点", "Jan 11 9am", "1月11日9点"],
        ),
        ("at 2027-01-11 07:00", ["monday at 7am", "周一早上七点"]),
        ("0 19 * * tue,thu", ["每周二和周四晚7点", "每週二、週四晚上七點"]),
        ("at 2027-01-11 09:00", ["next week monday at 9", "9am next week on Monday", "下週一早9點"]),
        ("at 2027-01-05 09:15", ["明天上午九点一刻"]),
        ("at 2027-01-18 09:00", ["下下周一 9:00"]),
        (
            "at 2027-01-05 19:00",
            ["tuesday at 7pm", "on Tues, 19:00", "7pm tomorrow", "明晚7点", "本周二晚上7点"],
        ),
        ("at 2027-01-06 09:00", ["后天上午九点", "the day after tomorrow at 9"]),
        ("at 2027-01-04 20:00", ["tonight at 8", "今晚八点", "monday 8pm"]),
    ],
)
def test_days_as_people_name_them(spec, typed):
    meant = next_runs(parse_rule(spec, SHANGHAI), NOW, 8)
    assert {text: next_runs(parse_rule(text, SHANGHAI, now=NOW), NOW, 8) for text in typed} == dict.fromkeys(
        typed, meant
    )


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("next monday", "no time of day"),
        ("every weekend", "no time of day"),
        ("friday at midnight", "begin or end the day"),
        ("every monday 9:00 and 17:30", "differ in their minutes"),
        ("every night at 1", "unclear which day"),
        ("friday night at 1am", "unclear which day"),
        ("every friday night at 2:30 am", "unclear which day"),
        ("tomorrow night at 12am", "unclear which day"),
        ("yesterday 9:00", "in the past"),
        ("this weekend at 11am", "is not a rule"),
    ],
)
def test_a_day_that_is_unclear_is_refused_with_the_cause(typed, cause):
    with pytest.raises(Refusal, match=cause):
        first_run(parse_rule(typed, SHANGHAI, now=NOW), NOW)
