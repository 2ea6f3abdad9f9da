"""Lengths of time as people write them: `1h30m`, `90 minutes`, `半小时`."""

import re
import unicodedata
from datetime import timedelta
from decimal import Decimal

from core.errors import Refusal
from core.language import LocalizedText, quoted

MAX_DURATION = timedelta(days=3660)
MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800

_EXAMPLE = LocalizedText(
    en="write it like 30m, 1h30m or 2d", zh="时长可以写成「30 分钟」「1 小时 30 分钟」或「2 天」"
)
_NO_UNIT = LocalizedText(
    en="{text} has no unit, so it could be seconds or minutes; {example}.",
    zh="{text}缺少时间单位，分不清是秒还是分钟。{example}。",
)
_NOT_FIXED = LocalizedText(
    en="{text} has no fixed length; use days, a date, or a rule like 'monthly 1 09:00'.",
    zh="{text}的长度不固定，请改用天数、具体日期，或写成「每月 1 日 9:00」。",
)
_UNREADABLE = LocalizedText(
    en="{text} is not a length of time; {example}.", zh="看不懂{text}是多长时间。{example}。"
)
_TOO_LONG = LocalizedText(
    en="{text} is over ten years; choose something shorter.", zh="{text}超过了十年，请改短一些。"
)

_UNITS = {
    1: "s sec secs second seconds 秒 秒钟",
    MINUTE: "m min mins minute minutes 分 分钟",
    HOUR: "h hr hrs hour hours 小时 钟头",
    DAY: "d day days 天 日",
    WEEK: "w wk week weeks 周 星期",
}
_SECONDS = {name: seconds for seconds, names in _UNITS.items() for name in names.split()}
_IDIOMS = {
    r"(\d+) ?个半(小时|钟头)": r"\1h30m",
    r"half (an )?hour|半个?(小时|钟头)": "30m",
    r"\ban? (?=[a-z])": "1 ",
}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,6})?"
_TERM = re.compile(rf"({_NUMBER}) ?个?([^\W\d]+)(?:,? (?:and )?)?")
_CALENDAR_UNIT = re.compile(r"month|\dmo\b|year|\dy\b|月|年")


def parse_duration(text: str) -> timedelta:
    """Parses a length of time. A unit without a number, as in `every hour`, means one of that unit."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    shown, rest, seconds = quoted(text), text, Decimal()
    if re.fullmatch(_NUMBER, text):
        raise Refusal(_NO_UNIT.format(text=shown, example=_EXAMPLE))
    if _CALENDAR_UNIT.search(text):
        raise Refusal(_NOT_FIXED.format(text=shown))
    for idiom, plain in _IDIOMS.items():
        rest = re.sub(idiom, plain, rest)
    if rest.removeprefix("个") in _SECONDS:
        rest = f"1{rest}"
    while True:
        if not (term := _TERM.match(rest)) or term[2] not in _SECONDS:
            raise Refusal(_UNREADABLE.format(text=shown, example=_EXAMPLE))
        seconds += Decimal(term[1]) * _SECONDS[term[2]]
        if not (rest := rest[term.end() :]):
            break
    if seconds > MAX_DURATION.total_seconds():
        raise Refusal(_TOO_LONG.format(text=shown))
    return timedelta(seconds=round(seconds))


def split_duration(duration: timedelta) -> list[tuple[int, int]]:
    """Splits a duration into (count, unit) pairs, from days down. A unit is given as its length in seconds."""
    left, parts = int(duration.total_seconds()), []
    for unit in (DAY, HOUR, MINUTE, 1):
        count, left = divmod(left, unit)
        if count:
            parts.append((count, unit))
    return parts


def format_duration(duration: timedelta) -> str:
    return "".join(f"{count}{_UNITS[unit][0]}" for count, unit in split_duration(duration))
