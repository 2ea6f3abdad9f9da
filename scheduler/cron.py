"""Parses cron expressions and finds their next fire, using croniter for only a part of the work.

croniter only finds the days, from explicit lists of values. Left to itself it reads `9-9` as every hour,
looks for the seconds last, and fires twice in a repeated DST hour. Many rules share their days, too, so
its answers can be cached.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, UTC, date, datetime, time, timedelta
from functools import cached_property, lru_cache
from zoneinfo import ZoneInfo

from core.errors import Refusal
from core.language import LocalizedText, quoted
from scheduler.times import first_reached, occurrences

_MALFORMED = LocalizedText(
    en="{expression} is not a cron expression: {cause}. '0 9 * * 1-5' is 09:00 from Monday to Friday.",
    zh="cron 表达式有误：{expression}，{cause}。例如「0 9 * * 1-5」表示周一至周五 9:00。",
)
_NEVER = LocalizedText(
    en="The cron expression {expression} never fires, as no such date and time exists in {zone}; "
    "check the day against the month.",
    zh="cron 表达式{expression}永远不会触发，因为 {zone} 没有这样的日期和时间。请检查那个月有没有这一天。",
)
_TOO_OFTEN = LocalizedText(
    en="The cron expression {expression} fires more than once a minute, as the first of six fields "
    "is the second; give one second, or use five fields.",
    zh="cron 表达式{expression}太频繁了，最快只能每分钟一次。六个字段中的第一个是秒，请只填一个值，或改用五个字段。",
)
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_MAX_LENGTH = 500
_HORIZON_YEARS = 50  # 29 February can take 40 years to fall on a given weekday
_ANY_RECENT_MOMENT = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class _Field:
    name: LocalizedText
    low: int
    high: int
    names: tuple[str, ...] = ()

    def number(self, text: str) -> int:
        if text in self.names:
            return self.low + self.names.index(text)
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        en, zh = f"{self.low} to {self.high}", f"{self.low} 到 {self.high}"
        if self.names:
            en += f" or {self.names[0]} to {self.names[-1]}"
            zh += f" 或 {self.names[0]} 到 {self.names[-1]}"
        raise Refusal(
            LocalizedText(
                en=f"the {self.name.en} must be {en}, not {text!r}",
                zh=f"{self.name.zh}应为 {zh}，不能是{quoted(text).zh}",
            )
        )

    def values(self, text: str) -> set[int]:
        return {value for term in text.split(",") for value in self._term(term)}

    def _term(self, term: str) -> list[int]:
        span, stepped, step = term.partition("/")
        if stepped and not (step.isascii() and step.isdigit() and 0 < int(step) <= self.high + 1 - self.low):
            raise Refusal(
                LocalizedText(
                    en=f"the step in {term!r} must be 1 to {self.high + 1 - self.low} for the {self.name.en}",
                    zh=f"{quoted(term).zh}中{self.name.zh}的步长应为 1 到 {self.high + 1 - self.low}",
                )
            )
        if span == "*":
            first, last = self.low, self.high
        else:
            start, ranged, end = span.partition("-")
            first = self.number(start)
            last = self.number(end) if ranged else self.high if stepped else first
        if first <= last:
            return list(range(first, last + 1, int(step or 1)))
        # A range like 22-2 or FRI-MON goes round. Sunday is both 7 and 0, and must count once.
        top = self.high - (self is _WEEKDAY)
        return [*range(first, top + 1), *range(self.low, last + 1)][:: int(step or 1)]


_SECOND = _Field(LocalizedText(en="second", zh="秒"), 0, 59)
_MINUTE = _Field(LocalizedText(en="minute", zh="分钟"), 0, 59)
_HOUR = _Field(LocalizedText(en="hour", zh="小时"), 0, 23)
_DAY = _Field(LocalizedText(en="day of the month", zh="日期"), 1, 31)
_MONTH = _Field(
    LocalizedText(en="month", zh="月份"),
    1,
    12,
    ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"),
)
_WEEKDAY = _Field(
    LocalizedText(en="day of the week", zh="星期"), 0, 7, ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
)


@dataclass(frozen=True)
class Pattern:
    second: int
    minutes: tuple[int, ...]
    hours: tuple[int, ...]
    months: str
    """`*`, or numbers with commas."""
    days: tuple[str, ...]
    """Any of: `*`, numbers with commas, `L`, `15W`."""
    weekdays: tuple[str, ...]
    """Any of: `*`, numbers with commas from Sunday as 0, `L5`, `1#2`."""
    either_day: bool
    """Both `days` and `weekdays` are restricted, so a day that matches either one fires, as in classic cron."""
    fixed_time: bool
    """It names its hours and minutes, rather than repeating through the day."""

    @cached_property
    def alternatives(self) -> tuple[str, ...]:
        """The expressions to give croniter. A day fires when any of them matches its midnight."""
        if self.either_day:
            pairs = [(day, "*") for day in self.days] + [("*", weekday) for weekday in self.weekdays]
        else:
            pairs = [(day, weekday) for day in self.days for weekday in self.weekdays]
        return tuple(f"0 0 {day} {self.months} {weekday}" for day, weekday in pairs)


def canonical(expression: str) -> str:
    """The expression without full-width characters, quotes, stray spaces or `?`."""
    text = " ".join(unicodedata.normalize("NFKC", expression).replace("、", ",").split()).strip("'\"` ")
    text = re.sub(r" ?([-,/#]) ?", r"\1", text).replace("?", "*")
    return text.lower() if text.startswith("@") else text.upper()


@lru_cache(maxsize=1024)
def check(expression: str, zone: ZoneInfo) -> None:
    """Refuse a canonical expression that is malformed, never fires, or fires more than once a minute."""
    if next_fire(expression, zone, _ANY_RECENT_MOMENT) is None:
        raise Refusal(_NEVER.format(expression=quoted(expression, _MAX_LENGTH), zone=zone.key))


def next_fire(expression: str, zone: ZoneInfo, after: datetime) -> datetime | None:
    """The first fire strictly after `after`, in UTC."""
    pattern, after = pattern_of(expression), after.astimezone(UTC)
    wall = after.astimezone(zone).replace(tzinfo=None, microsecond=0, fold=0)
    if pattern.fixed_time:
        moments = (first_reached(match, zone) for match in _matches(pattern, wall))
        return next((moment for moment in moments if moment > after), None)

    # A rule that repeats through the day keeps its interval: it fires in both passes of a repeated hour.
    passes = occurrences(wall, zone)
    upcoming: list[datetime] = []
    for match in _matches(pattern, wall - (passes[-1] - passes[0])):
        shown = occurrences(match, zone)
        upcoming += [moment for moment in shown if moment > after]
        if shown and shown[0] > after:
            break
    return min(upcoming, default=None)


def _matches(pattern: Pattern, wall: datetime) -> Iterator[datetime]:
    """The wall-clock times after `wall` that match."""
    earliest = wall.date()
    while (day := _next_day(pattern.alternatives, earliest)) and day.year <= wall.year + _HORIZON_YEARS:
        for hour in pattern.hours:
            if (day, hour) >= (wall.date(), wall.hour):
                times = (
                    datetime.combine(day, time(hour, minute, pattern.second)) for minute in pattern.minutes
                )
                yield from (match for match in times if match > wall)
        earliest = day + timedelta(days=1)


@lru_cache(maxsize=1024)
def _next_day(alternatives: tuple[str, ...], earliest: date) -> date | None:
    from croniter import CroniterBadDateError, croniter  # slow to import, and many installs have no cron rule

    if earliest.year > MAXYEAR - 2 * _HORIZON_YEARS:
        return None
    eve = datetime.combine(earliest, time()) - timedelta(minutes=1)
    found = []
    for alternative in alternatives:
        with suppress(CroniterBadDateError):  # no such day comes
            found.append(croniter(alternative, eve, day_or=False).get_next(datetime).date())
    return min(found, default=None)


@lru_cache(maxsize=1024)
def pattern_of(expression: str) -> Pattern:
    try:
        second, minute, hour, day, month, weekday = _six_fields(expression)
        seconds, minutes, hours = _SECOND.values(second), _MINUTE.values(minute), _HOUR.values(hour)
        months, days, weekdays = _listed(_MONTH, month), _days(day), _weekdays(weekday)
    except Refusal as fault:
        raise Refusal(_MALFORMED.format(expression=quoted(expression, 80), cause=fault.phrase)) from None
    if len(seconds) > 1:
        raise Refusal(_TOO_OFTEN.format(expression=quoted(expression, _MAX_LENGTH)))
    return Pattern(
        second=min(seconds),
        minutes=tuple(sorted(minutes)),
        hours=tuple(sorted(hours)),
        months=months,
        days=tuple(days),
        weekdays=tuple(weekdays),
        either_day=not day.startswith("*") and not weekday.startswith("*"),
        fixed_time=not minute.startswith("*") and not hour.startswith("*"),
    )


def _six_fields(expression: str) -> list[str]:
    if len(expression) > _MAX_LENGTH:
        raise Refusal(
            LocalizedText(
                en=f"it is over {_MAX_LENGTH} characters long", zh=f"长度超过了 {_MAX_LENGTH} 个字符"
            )
        )
    if expression.startswith("@") and expression not in _SHORTHANDS:
        raise Refusal(
            LocalizedText(
                en=f"the shorthands are {', '.join(_SHORTHANDS)}",
                zh=f"可用的简写只有 {'、'.join(_SHORTHANDS)}",
            )
        )
    fields = _SHORTHANDS.get(expression, expression).split()
    if len(fields) not in (5, 6):
        raise Refusal(
            LocalizedText(
                en="it needs five fields (minute, hour, day, month, weekday) or six with the second first, "
                f"and has {len(fields)}",
                zh=f"需要五个字段（分、时、日、月、星期）或以秒开头的六个字段，而它有 {len(fields)} 个",
            )
        )
    return fields if len(fields) == 6 else ["0", *fields]


def _listed(field: _Field, text: str) -> str:
    if text == "*":
        return text
    return ",".join(
        map(str, sorted({value % 7 if field is _WEEKDAY else value for value in field.values(text)}))
    )


def _days(text: str) -> list[str]:
    """Splits the day field, since croniter cannot mix numbers with `L` (last day) or `15W` (nearest weekday)."""
    plain, special = [], []
    for term in text.split(","):
        if term == "L":
            special.append(term)
        elif re.fullmatch(r"\d+W", term):
            special.append(f"{_DAY.number(term[:-1])}W")
        else:
            plain.append(term)
    return special + ([_listed(_DAY, ",".join(plain))] if plain else [])


def _weekdays(text: str) -> list[str]:
    """Splits the weekday field, since croniter cannot mix numbers with `5L` (last Friday) or `1#2` (second Monday)."""
    plain, special = [], []
    for term in text.split(","):
        weekday, numbered, nth = term.partition("#")
        if numbered:
            if nth not in ("1", "2", "3", "4", "5"):
                raise Refusal(
                    LocalizedText(
                        en=f"the number after # in {term!r} must be 1 to 5",
                        zh=f"{quoted(term).zh}中 # 后面的数字应为 1 到 5",
                    )
                )
            special.append(f"{_WEEKDAY.number(weekday) % 7}#{nth}")
        elif last := re.fullmatch(r"(\w+)L|L(\d)", term):
            special.append(f"L{_WEEKDAY.number(last[1] or last[2]) % 7}")
        else:
            plain.append(term)
    return special + ([_listed(_WEEKDAY, ",".join(plain))] if plain else [])
