"""Parses dates and times as people and models write them, and converts a zone's local times to UTC."""

import re
import unicodedata
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta, timezone
from functools import lru_cache
from zoneinfo import ZoneInfo

from core.errors import Refusal
from core.language import LocalizedText, quoted

_LIKE_A_MOMENT = LocalizedText(
    en="write it like 2027-01-15 09:00 or 2027-01-15T09:00:00+08:00",
    zh="请写成「2027-01-15 09:00」或「2027-01-15T09:00:00+08:00」",
)
_LIKE_A_TIME = LocalizedText(en="write it like 09:00 or 18:30", zh="请写成「9:00」或「18:30」")
_WITHOUT_ZONE = LocalizedText(en="{like}, and give a time zone separately", zh="{like}，时区另外填写").format(
    like=_LIKE_A_TIME
)
_OR_CRON = LocalizedText(
    en="{like}, or use a cron rule with six fields", zh="{like}，或改用六个字段的 cron 规则"
).format(like=_LIKE_A_TIME)
_LIKE_A_LIST = LocalizedText(en="write it like 15:00,17:00", zh="请统一写成「15:00,17:00」")

_AMBIGUOUS = LocalizedText(
    en="is ambiguous, as a date must start with its four-digit year",
    zh="的日期有歧义，四位年份必须写在最前面",
)
_NO_DATE = LocalizedText(en="has no date", zh="缺少日期")
_NOT_A_MOMENT = LocalizedText(en="is not a date and time", zh="不是日期和时间")
_NO_TIME = LocalizedText(en="has no time of day", zh="缺少具体时间")
_UNREADABLE_TIME = LocalizedText(en="has a time of day that cannot be read", zh="里看不出是几点几分")
_NOT_REAL = LocalizedText(en="is not a real time ({cause})", zh="这个时间不存在或有歧义（{cause}）")
_NOT_A_TIME = LocalizedText(en="is not a time of day", zh="看不出是几点几分")
_HAS_ZONE = LocalizedText(en="is not a plain time of day", zh="带了时区")
_HAS_SECONDS = LocalizedText(en="has seconds", zh="带了秒，但这里只能精确到分钟")
_SOME_HALVES = LocalizedText(
    en="says the half of the day for only some times", zh="里只有部分时间注明了上午或下午"
)
_RULE_WITHOUT_TIME = LocalizedText(
    en="That rule has no time of day; add one, like 'daily 09:00'.",
    zh="这条规则缺少具体时间，请补上几点，例如「每天 9:00」。",
)

_YEARS = range(1970, 9000)
_MINUTES_IN_WORDS = {"一刻": 15, "半": 30, "三刻": 45}
TO_SIMPLIFIED = str.maketrans("週點個後時鐘號禮兩這間", "周点个后时钟号礼两这间")
"""For the Traditional characters that times are written with."""

_DATE = re.compile(r"(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?!\d) ?[日号]?|(\d{4})(\d\d)(\d\d)(?!\d)")
_YEAR_NOT_FIRST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}")
_TIME = re.compile(
    r"""[T,]?\ ?(?P<period>凌晨|早上|早晨|上午|中午|下午|傍晚|晚上)?\ ?
    (?P<hour>\d\d?)
    (?: [:点时]? (?P<minute>\d\d|(?<=[点时])\d|半|[一三]刻)分? (?::?(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?秒?)?
      | [点时]整? | (?=\ ?[AP]M) )
    \ ?(?P<meridiem>[AP]M)?
    \ ?(?P<zone>Z|UTC|GMT)?
    (?:(?P<sign>[-+])(?P<offset_hours>\d\d?)(?::?(?P<offset_minutes>[0-5]\d))?)?""",
    re.VERBOSE,
)


def parse_time(text: str, zone: ZoneInfo, *, date_is_enough: bool = False) -> datetime:
    """The moment that `text` names, on the clocks of `zone` unless it has an offset of its own."""
    tidy = " ".join(unicodedata.normalize("NFKC", text).upper().split())
    if not (day := _DATE.match(tidy)):
        if _YEAR_NOT_FIRST.match(tidy):
            raise _refusal(text, _AMBIGUOUS, _LIKE_A_MOMENT)
        raise _refusal(text, _NO_DATE if _TIME.fullmatch(tidy) else _NOT_A_MOMENT, _LIKE_A_MOMENT)
    if not (rest := tidy[day.end() :].strip()) and not date_is_enough:
        raise _refusal(text, _NO_TIME, _LIKE_A_MOMENT)
    if not (clock := _TIME.fullmatch(rest or "00:00")):
        raise _refusal(text, _UNREADABLE_TIME, _LIKE_A_MOMENT)
    try:
        wall = datetime.combine(_date(*(int(part) for part in day.groups() if part)), _time_of_day(clock))
        offset = _offset(clock)
    except Refusal as fault:
        raise _refusal(text, _NOT_REAL.format(cause=fault.phrase), _LIKE_A_MOMENT) from None
    return wall.replace(tzinfo=offset) if offset else first_reached(wall, zone).astimezone(zone)


def starts_with_date(text: str) -> bool:
    return bool(_DATE.match(text) or _YEAR_NOT_FIRST.match(text))


def parse_time_of_day(text: str) -> time:
    """Parses a time of day, to the minute and without a zone. A bare hour is on the 24-hour clock."""
    tidy = " ".join(unicodedata.normalize("NFKC", text).upper().split())
    tidy = re.sub(r"^(MORNING|AFTERNOON|EVENING|NIGHT),? (?:AT )?(?:(.*[AP]M)|(.+))", _with_period, tidy)
    tidy = re.sub(r"^([早晚])(?= ?\d)", r"\1上", tidy)
    tidy = {"NOON": "12:00", "MIDNIGHT": "0:00"}.get(tidy, tidy)
    if not (clock := _TIME.fullmatch(tidy) or _TIME.fullmatch(f"{tidy}:00")):
        raise _refusal(text, _NOT_A_TIME, _LIKE_A_TIME)
    if clock["zone"] or clock["sign"]:
        raise _refusal(text, _HAS_ZONE, _WITHOUT_ZONE)
    try:
        named = _time_of_day(clock)
    except Refusal as fault:
        raise _refusal(text, _NOT_REAL.format(cause=fault.phrase), _LIKE_A_TIME) from None
    if named.second or named.microsecond:
        raise _refusal(text, _HAS_SECONDS, _OR_CRON)
    return named


def _with_period(found: re.Match[str]) -> str:
    """Rewrites "evening at 7" in the form that `_TIME` reads. AM or PM needs no such help.

    "Friday night at 1am" is on Saturday, so it is treated as 晚上1点 is, and refused.
    """
    if found[1] in ("EVENING", "NIGHT") and re.fullmatch(r"(12|0?[1-4])(:\d\d)? ?AM", found[2] or ""):
        return "晚上" + found[2].removesuffix("AM").strip()
    period = {"MORNING": "早上", "AFTERNOON": "下午"}.get(found[1], "晚上")
    return found[2] or period + found[3]


@lru_cache(maxsize=1024)
def parse_times_of_day(text: str) -> tuple[time, ...]:
    """Parses one or more times of day, and sorts them. `text` is in lower case."""
    if not text:
        raise Refusal(_RULE_WITHOUT_TIME)
    given = [one.strip() for one in re.split(r",? and |[,、和]", text)]
    unmarked = [
        one for one in given if not re.search(r"[ap]m|[午晚晨早]|morning|afternoon|evening|night", one)
    ]
    if len(unmarked) < len(given) and any(re.match(r"([1-9]|1[01])(?!\d)", one) for one in unmarked):
        raise _refusal(text, _SOME_HALVES, _LIKE_A_LIST)
    return tuple(sorted(set(map(parse_time_of_day, given))))


def _refusal(text: str, cause: LocalizedText, fix: LocalizedText) -> Refusal:
    sentence = LocalizedText(en="{text} {cause}; {fix}.", zh="{text}{cause}。{fix}。")
    return Refusal(sentence.format(text=quoted(text), cause=cause, fix=fix))


def _date(year: int, month: int, day: int) -> date:
    """Builds a date, or refuses in both languages. `datetime` checks it too, but explains only in English."""
    if year not in _YEARS:
        raise Refusal(LocalizedText(en=f"year {year} is out of range", zh=f"{year} 年超出了范围"))
    if not 1 <= month <= 12:
        raise Refusal(LocalizedText(en="month must be in 1..12", zh="月份应在 1 到 12 之间"))
    if not 1 <= day <= monthrange(year, month)[1]:
        raise Refusal(
            LocalizedText(en="day is out of range for month", zh=f"{year} 年 {month} 月没有 {day} 日")
        )
    return date(year, month, day)


def _time_of_day(clock: re.Match[str]) -> time:
    hour, half = int(clock["hour"]), clock["meridiem"] or clock["period"]
    if half == "晚上" and hour in (0, 1, 2, 3, 4, 12):
        raise Refusal(
            LocalizedText(en="after midnight it is unclear which day is meant", zh="过了午夜，分不清指哪一天")
        )
    if (half in ("PM", "下午", "傍晚", "晚上") and hour < 12) or (half == "中午" and hour < 3):
        hour += 12
    elif half in ("AM", "凌晨") and hour == 12:
        hour = 0
    minute = _MINUTES_IN_WORDS.get(clock["minute"]) or int(clock["minute"] or 0)
    second = int(clock["second"] or 0)
    for value, most, en, zh in (
        (hour, 23, "hour", "小时"),
        (minute, 59, "minute", "分钟"),
        (second, 59, "second", "秒"),
    ):
        if value > most:
            raise Refusal(LocalizedText(en=f"{en} must be in 0..{most}", zh=f"{zh}应在 0 到 {most} 之间"))
    return time(hour, minute, second, int((clock["fraction"] or "")[:6].ljust(6, "0")))


def _offset(clock: re.Match[str]) -> timezone | None:
    if not clock["sign"]:
        return UTC if clock["zone"] else None
    offset = timedelta(hours=int(clock["offset_hours"]), minutes=int(clock["offset_minutes"] or 0))
    if offset > timedelta(hours=14):
        raise Refusal(LocalizedText(en="no place has that offset", zh="没有哪个地方使用这个时差"))
    return timezone(offset if clock["sign"] == "+" else -offset)


def occurrences(wall: datetime, zone: ZoneInfo) -> list[datetime]:
    """When, in UTC, the clocks of `zone` show `wall`: never in a DST gap, and twice in a repeated hour."""
    first, second = (wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first == second:
        return [first]
    return [first, second] if first < second else []


def first_reached(wall: datetime, zone: ZoneInfo) -> datetime:
    """When, in UTC, the clocks of `zone` first show `wall` or jump over it."""
    while not (moments := occurrences(wall, zone)):
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return moments[0]
