from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from handlers.group_watch.polling.intervals import (
    GroupBudget,
    PollBudget,
    PollTiming,
    wait_after_call,
    wait_after_reconnecting,
)
from handlers.group_watch.polling.poller import start_of_read
from handlers.group_watch.polling.reports import PollingEstimate
from handlers.group_watch.polling.state import EventReliability

SECOND, MINUTE, HOUR, DAY = (timedelta(**{unit: 1}) for unit in ("seconds", "minutes", "hours", "days"))
NOW = datetime(2027, 1, 4, tzinfo=UTC)
FRESH = PollBudget(budget=3000, used=0, month=30 * DAY, time_left=30 * DAY, polled_groups=1, instant_groups=0)
SHARE = GroupBudget(per_call=15 * MINUTE, quiet=20 * MINUTE, most_credit=30, most_debt=100)
QUIET = PollTiming(credit=30, quiet_for=DAY)


@pytest.mark.parametrize(
    ("changes", "instant", "minutes"),
    [
        pytest.param({}, False, 19.2, id="one group"),
        pytest.param({"polled_groups": 50}, False, 960, id="fifty share alike"),
        pytest.param({"instant_groups": 10}, False, 38.4, id="ten instant groups weigh as one"),
        pytest.param({"instant_groups": 1}, True, 360, id="a sweep is rare"),
        pytest.param({"polled_groups": 0, "instant_groups": 50}, True, 960, id="sweeps keep to the budget"),
        pytest.param({"used": 2000}, False, 57.6, id="what is left is spread over the month"),
        pytest.param({"time_left": DAY}, False, 19.2, id="savings are not spent on quiet"),
        pytest.param({"budget": 1_000_000}, False, 5, id="an ample budget is not spent for its own sake"),
    ],
)
def test_the_quiet_interval(changes, instant, minutes):
    assert replace(FRESH, **changes).share(instant=instant).quiet / MINUTE == pytest.approx(minutes)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({}, 20 * MINUTE, id="quiet"),
        pytest.param({"quiet_for": 0 * SECOND}, 15 * SECOND, id="just active"),
        pytest.param({"quiet_for": -MINUTE}, 75 * SECOND, id="active since the call"),
        pytest.param({"quiet_for": 4 * MINUTE}, 4 * MINUTE, id="backing off"),
        pytest.param({"quiet_for": SECOND, "instant": True}, 20 * MINUTE, id="events need no hurry"),
        pytest.param({"quiet_for": SECOND, "credit": 1}, 15 * SECOND, id="the last credit"),
        pytest.param({"quiet_for": SECOND, "credit": 0.5}, 7.5 * MINUTE, id="credit must be earned"),
        pytest.param({"quiet_for": SECOND, "credit": -50}, 20 * MINUTE, id="debt is no slower than quiet"),
        pytest.param({"asked_after": MINUTE}, MINUTE, id="asked for"),
        pytest.param({"asked_after": MINUTE, "credit": 0}, 15 * MINUTE, id="asking earns nothing"),
        pytest.param({"mid_read": True, "credit": -99}, 0 * SECOND, id="the next page, on loan"),
        pytest.param({"mid_read": True, "credit": -100}, 20 * MINUTE, id="the loan has a limit"),
        pytest.param({"mid_read": True, "failures": 1}, 30 * SECOND, id="first failure"),
        pytest.param({"failures": 3, "quiet_for": SECOND}, 2 * MINUTE, id="failure outranks activity"),
        pytest.param({"failures": 10_000}, HOUR, id="failing for ever"),
    ],
)
def test_the_wait_after_a_call(changes, expected):
    assert wait_after_call(replace(QUIET, **changes), SHARE) == expected


def test_each_flap_doubles_the_wait():
    assert [wait_after_reconnecting(flaps) / SECOND for flaps in range(4)] == [0, 15, 30, 60]


def month_of_calls(busy_groups, quiet_groups):
    """Every call finds a busy group active. Returns each group's times of calling."""
    count = busy_groups + quiet_groups
    calls, due, credit = [[0 * DAY] for _ in range(count)], [0 * DAY] * count, [30.0] * count
    used = 0
    while (now := min(due)) < FRESH.month and used < FRESH.budget:
        group = due.index(now)
        allowance = replace(FRESH, used=used, time_left=FRESH.month - now, polled_groups=count)
        share, used = allowance.share(instant=False), used + 1
        credit[group] = share.credit_after(credit[group], now - calls[group][-1]) - 1
        calls[group].append(now)
        standing = PollTiming(credit[group], quiet_for=0 * DAY if group < busy_groups else now)
        due[group] = now + wait_after_call(standing, share)
    return [times[1:] for times in calls]


@pytest.mark.parametrize(("groups", "calls"), [(1, 2257), (50, 2500)])
def test_a_quiet_month_on_the_default_budget(groups, calls):
    assert sum(map(len, month_of_calls(0, groups))) == calls


def test_a_group_that_is_never_quiet_has_calls_left_on_the_last_day():
    (calls,) = month_of_calls(1, 0)
    assert calls[-1] > FRESH.month - HOUR


def test_a_busy_group_does_not_slow_a_quiet_one():
    (_, beside_busy), (_, beside_quiet) = month_of_calls(1, 1), month_of_calls(0, 2)
    assert len(beside_busy) >= 0.99 * len(beside_quiet)


@pytest.mark.parametrize(
    ("watched", "seen", "start"),
    [
        pytest.param(DAY, 5 * MINUTE, 5 * MINUTE, id="back to the last message"),
        pytest.param(DAY, SECOND, MINUTE, id="a minute at least"),
        pytest.param(DAY, HOUR, 15 * MINUTE, id="a quarter of an hour at most"),
        pytest.param(SECOND, HOUR, SECOND, id="never before the watch"),
    ],
)
def test_the_overlap(watched, seen, start):
    assert start_of_read(watched_since=NOW - watched, read_until=NOW, newest_seen=NOW - seen) == NOW - start


def test_misses_before_the_scope_was_granted_are_not_held_against_events():
    belief = EventReliability(holds=False).after_miss(NOW, is_excused=False).after_miss(NOW, is_excused=False)
    assert belief.after_event(NOW).holds


@pytest.mark.parametrize("is_excused", [False, True])
def test_events_that_fail_twice_are_doubted_for_a_week_unless_we_were_away(is_excused):
    belief = EventReliability(holds=True)
    for _ in range(2):
        belief = belief.after_event(NOW).after_miss(NOW, is_excused=is_excused)
        assert not belief.holds
    assert belief.after_event(NOW + 6 * DAY).holds == is_excused
    assert belief.after_event(NOW + 7 * DAY).holds


@pytest.mark.parametrize(
    ("outlook", "english", "chinese"),
    [
        (
            PollingEstimate(19.2 * MINUTE, 2250, 3000, 7, False),
            "19 minutes when the group is quiet",
            "19 分钟发现",
        ),
        (
            PollingEstimate(6 * HOUR, 120, 3000, 7, True),
            "every 6 hours costs about 120 of the 3,000",
            "每 6 小时",
        ),
        (PollingEstimate(3 * DAY, 10, 100, 7, False), "3 days", "3 天"),
        (PollingEstimate(None, 0, 0, 0, False), "Polling is off", "轮询已关闭"),
        (PollingEstimate(None, 0, 50, 50, False), "50 polling calls are spent", "50 次轮询额度已用完"),
    ],
)
def test_the_outlook_in_words(outlook, english, chinese):
    words = outlook.words()
    assert english in words.en and chinese in words.zh
    assert ("include_bot:read" in words.en) == ("include_bot:read" in words.zh) == (not outlook.instant)
