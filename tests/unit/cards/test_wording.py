"""Times and lengths of time, as every card and chat reply words them."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from cards.kit.text import day_and_time, describe_duration
from core.language import LocalizedText

NINE = datetime(2027, 1, 4, 9, 0, 7, 123456, ZoneInfo("Asia/Shanghai"))


@pytest.mark.parametrize(
    ("moment", "options", "en", "zh"),
    [
        (NINE, {}, "4 Jan 09:00 (UTC+8)", "1月4日 09:00（UTC+8）"),
        (NINE, {"now": NINE, "seconds": True}, "4 Jan 09:00:07 (UTC+8)", "1月4日 09:00:07（UTC+8）"),
        (
            NINE,
            {"now": NINE - timedelta(days=4), "weekday": True},
            "Mon 4 Jan 2027 09:00 (UTC+8)",
            "2027年1月4日 09:00 周一（UTC+8）",
        ),
        (
            NINE.astimezone(ZoneInfo("America/St_Johns")),
            {},
            "3 Jan 21:30 (UTC-3:30)",
            "1月3日 21:30（UTC-3:30）",
        ),
    ],
)
def test_a_time_names_its_zone(moment, options, en, zh):
    assert day_and_time(moment, **options) == LocalizedText(en=en, zh=zh)


@pytest.mark.parametrize(
    ("seconds", "en", "zh"),
    [
        (0.2, "less than a second", "不到 1 秒"),
        (1, "1 second", "1 秒"),
        (119, "119 seconds", "119 秒"),
        (150, "2 minutes 30 seconds", "2 分钟 30 秒"),
        (1152, "19 minutes", "19 分钟"),
        (9000, "2 hours 30 minutes", "2 小时 30 分钟"),
        (8 * 3600 + 7, "8 hours", "8 小时"),
        (84 * 3600, "3 days 12 hours", "3 天 12 小时"),
    ],
)
def test_a_length_of_time_is_not_rounded_into_another(seconds, en, zh):
    assert describe_duration(timedelta(seconds=seconds)) == LocalizedText(en=en, zh=zh)
