from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from core.errors import Refusal
from scheduler.dates import format_for_result, parse_when

ZONE = ZoneInfo("Asia/Shanghai")
WEDNESDAY = datetime.fromisoformat("2027-01-05T23:00:00+00:00")


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("today", "2027-01-06"),
        ("2027年1月15日", "2027-01-15"),
        ("2027-01-15T01:00:00Z", "2027-01-15T09:00:00+08:00"),
        ("Tomorrow at 3pm", "2027-01-07T15:00:00+08:00"),
        ("今晚８点半", "2027-01-06T20:30:00+08:00"),
        ("wednesday", "2027-01-06"),
        ("Tuesday 9:00", "2027-01-12T09:00:00+08:00"),
        ("this mon", "2027-01-04"),
        ("next thursday", "2027-01-14"),
        ("下周一 上午10点", "2027-01-11T10:00:00+08:00"),
        ("星期天", "2027-01-10"),
        ("Jan 15 3pm", "2027-01-15T15:00:00+08:00"),
        ("September 1st", "2027-09-01"),
        ("December 20", "2026-12-20"),
        ("15 March 2028, at 10:00", "2028-03-15T10:00:00+08:00"),
        ("1月15日 下午3点", "2027-01-15T15:00:00+08:00"),
        ("3pm tomorrow", "2027-01-07T15:00:00+08:00"),
        ("9:30 am on May 4", "2027-05-04T09:30:00+08:00"),
        ("3:30 pm", "2027-01-06T15:30:00+08:00"),
        ("tonight at 8", "2027-01-06T20:00:00+08:00"),
        ("tonight 8pm", "2027-01-06T20:00:00+08:00"),
        ("礼拜五下午两点", "2027-01-08T14:00:00+08:00"),
        ("周一十一点半", "2027-01-11T11:30:00+08:00"),
        ("14:30", "2027-01-06T14:30:00+08:00"),
        ("in 2 hours", "2027-01-06T09:00:00+08:00"),
        ("30分钟后", "2027-01-06T07:30:00+08:00"),
        ("1799974800", "2027-01-15T09:00:00+08:00"),
    ],
)
def test_a_time_as_people_write_it(text, meant):
    assert format_for_result(parse_when(text, WEDNESDAY, ZONE, argument="due"), ZONE) == meant


@pytest.mark.parametrize(
    "text",
    [
        " ",
        "monsoon",
        "march 2027",
        "Feb 30",
        "二十点",
        "tonight 1am",
        "01/02/2027",
        "2027-02-30",
        "tomorrow 25:00",
        "in 99999999999d",
    ],
)
def test_what_is_no_time_names_its_argument(text):
    with pytest.raises(Refusal, match="`due` is not valid"):
        parse_when(text, WEDNESDAY, ZONE, argument="due")
