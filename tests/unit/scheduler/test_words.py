from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.errors import Refusal
from core.language import LocalizedText
from scheduler.rules import Cron, parse_rule
from tests.unit.scheduler.test_cron import field

SHANGHAI = ZoneInfo("Asia/Shanghai")
NOW = datetime(2027, 1, 4, tzinfo=UTC)

DESCRIBED = """
in 1h | Once, on Monday 4 January 2027 at 09:00 (UTC+08:00) | 仅一次：2027 年 1 月 4 日（周一）09:00 (UTC+08:00)
every 60m | Every hour | 每小时
every 90m | Every 1 hour 30 minutes | 每 1 小时 30 分钟
every 1d | Every 24 hours | 每 24 小时
daily 9,18 | Every day at 09:00 and 18:00 | 每天 09:00、18:00
workday 9 | Every workday at 09:00, following China's holidays and make-up days | 每个工作日 09:00（按法定节假日和调休）
0 9 * * 1-5 | Every Monday to Friday at 09:00 | 每周一至周五 09:00
0 9 * * 0,6 | Every Saturday and Sunday at 09:00 | 每周六、周日 09:00
30 5 9 * * * | Every day at 09:05:30 | 每天 09:05:30
*/15 * * * * | Every 15 minutes | 每 15 分钟
30 * * * * * | Every minute, at second 30 | 每分钟，第 30 秒
*/25 * * * * | Every hour at :00, :25 and :50 | 每小时的 0 分、25 分、50 分
0 */2 * * * | Every 2 hours | 每 2 小时
*/30 9-17 * * 1 | Every Monday, every 30 minutes from 09:00 to 17:30 | 每周一，09:00 至 17:30 每 30 分钟
0,10 9-11,14 * * * | At :00 and :10 in the hours 9 to 11 and 14 | 9 点至 11 点、14 点的 0 分、10 分
0 9 2,L * * | On the 2nd and the last day of every month at 09:00 | 每月 2 日、最后一天 09:00
0 9 11W * * | On the weekday nearest the 11th of every month at 09:00 | 每月离 11 日最近的非周末日 09:00
0 9 * * 5L | On the last Friday of every month at 09:00 | 每月最后一个周五 09:00
0 9 * 5 0#2 | On the second Sunday of May at 09:00 | 每年 5 月的第二个周日 09:00
0 9 * 6-8 * | Every day in June to August at 09:00 | 6 月至 8 月的每天 09:00
0 9 13 * 5 | On the 13th of every month, and also every Friday at 09:00 | 每月 13 日以及每周五 09:00
0 9 */31 * 1 | On the 1st of every month (if that is Monday) at 09:00 | 每月 1 日（须是周一）09:00
0 9 1-31 * 1 | Every day at 09:00 | 每天 09:00
"""


@pytest.mark.parametrize(("spec", "en", "zh"), [row.split(" | ") for row in DESCRIBED.strip().splitlines()])
def test_a_rule_in_words(spec, en, zh):
    assert parse_rule(spec, SHANGHAI, now=NOW).describe() == LocalizedText(en, zh)


@given(st.tuples(field(0, 59), field(0, 23), field(1, 31, "L", "9W"), field(1, 12), field(0, 7, "5L", "1#2")))
def test_every_cron_rule_has_words_free_of_its_syntax(fields):
    with suppress(Refusal):
        described = Cron(" ".join(fields), SHANGHAI).describe()
        assert not set("*/#{}") & set(described.en + described.zh)
        assert not any(letter.isascii() and letter.isalpha() for letter in described.zh)
