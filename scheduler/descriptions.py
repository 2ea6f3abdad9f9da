"""Describes a time rule in English and Chinese, so that a person can see whether it is what they meant."""

import re
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, time, timedelta
from itertools import pairwise

from core.language import LocalizedText
from scheduler.cron import Pattern
from scheduler.durations import DAY, HOUR, MINUTE, split_duration

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
WEEKDAYS_ZH = "一二三四五六日"
MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
_UNITS = {DAY: ("day", "天"), HOUR: ("hour", "小时"), MINUTE: ("minute", "分钟"), 1: ("second", "秒")}


def weekday(number: int) -> LocalizedText:
    """The name of a day of the week, where Monday is 0."""
    return LocalizedText(WEEKDAYS[number], f"周{WEEKDAYS_ZH[number]}")


def listed(items: Iterable[LocalizedText]) -> LocalizedText:
    *others, last = items
    english = f"{', '.join(one.en for one in others)} and {last.en}" if others else last.en
    return LocalizedText(english, "、".join(one.zh for one in (*others, last)))


def as_ranges(numbers: Iterable[int], name: Callable[[int], LocalizedText]) -> LocalizedText:
    """Lists numbers by their names. Three or more in a row become a range."""
    items = []
    for run in consecutive_groups(sorted(numbers)):
        if len(run) > 2:
            items.append(
                LocalizedText("{first} to {last}", "{first}至{last}").format(
                    first=name(run[0]), last=name(run[-1])
                )
            )
        else:
            items += map(name, run)
    return listed(items)


def consecutive_groups(numbers: Sequence[int]) -> list[list[int]]:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return runs


def clock_time(moment: time) -> str:
    return f"{moment:%H:%M:%S}" if moment.second else f"{moment:%H:%M}"


def at_times(times: Iterable[time]) -> LocalizedText:
    shown = listed(LocalizedText(text, text) for text in map(clock_time, times))
    return LocalizedText("at {times}", "{times}").format(times=shown)


def at_moment(moment: datetime) -> LocalizedText:
    day, clock = weekday(moment.weekday()), f"{clock_time(moment.time())} ({moment.tzname()})"
    return LocalizedText(
        f"{day.en} {moment.day} {MONTHS[moment.month - 1]} {moment.year} at {clock}",
        f"{moment.year}年{moment.month}月{moment.day}日（{day.zh}）{clock}",
    )


def describe_period(period: timedelta) -> LocalizedText:
    parts = [(count, *_UNITS[unit]) for count, unit in split_duration(period)]
    if period == timedelta(days=1):
        # "Every day" would promise the same time on the clock, also after it changes.
        parts = [(24, *_UNITS[HOUR])]
    if len(parts) == 1 and parts[0][0] == 1:
        return LocalizedText(f"every {parts[0][1]}", f"每{parts[0][2]}")
    english = " ".join(f"{count} {unit}{'s' * (count > 1)}" for count, unit, _ in parts)
    return LocalizedText(f"every {english}", "每 " + " ".join(f"{count} {unit}" for count, _, unit in parts))


def sentence(phrase: LocalizedText) -> LocalizedText:
    """Capitalizes the English text, and adds a space wherever a Chinese character meets a digit."""
    spaced = re.sub(r"(?<=[一-鿿])(?=\d)|(?<=\d)(?=[一-鿿])", " ", phrase.zh)
    return LocalizedText(phrase.en[0].upper() + phrase.en[1:], spaced)


MAX_LISTED_TIMES = 6
EVERY_DAY = LocalizedText("every day", "每天")
_ORDINALS = {
    "1": ("first", "一"),
    "2": ("second", "二"),
    "3": ("third", "三"),
    "4": ("fourth", "四"),
    "5": ("fifth", "五"),
}


def describe_cron(pattern: Pattern) -> LocalizedText:
    days = _days(pattern)
    if len(pattern.hours) * len(pattern.minutes) <= MAX_LISTED_TIMES:
        times = (time(hour, minute, pattern.second) for hour in pattern.hours for minute in pattern.minutes)
        return LocalizedText("{days} {at}", "{days}{at}").format(days=days, at=at_times(times))
    beat = _frequency(pattern)
    return (
        beat
        if days == EVERY_DAY
        else LocalizedText("{days}, {beat}", "{days}，{beat}").format(days=days, beat=beat)
    )


def _frequency(pattern: Pattern) -> LocalizedText:
    minutes, hours, second = pattern.minutes, pattern.hours, pattern.second
    minute_step, hour_step = _step(minutes), _step(hours)
    if len(minutes) == 1 and hour_step:
        period, fills_the_day = timedelta(hours=hour_step), hour_step * len(hours) == 24
    elif minute_step and minute_step * len(minutes) == 60 and (len(hours) == 1 or hour_step == 1):
        period, fills_the_day = timedelta(minutes=minute_step), len(hours) == 24
    else:
        return _at_second(_irregular(minutes, hours), second)
    every = describe_period(period)
    if fills_the_day and hours[0] == minutes[0] == 0:
        return _at_second(every, second)
    if len(hours) == 24:
        return _at_second(_irregular(minutes, hours), second)
    first, last = (clock_time(time(hours[at], minutes[at], second)) for at in (0, -1))
    return LocalizedText(f"{every.en} from {first} to {last}", f"{first}至{last}{every.zh}")


def _irregular(minutes: Sequence[int], hours: Sequence[int]) -> LocalizedText:
    past = as_ranges(minutes, lambda minute: LocalizedText(f":{minute:02}", f"{minute}分"))
    if len(hours) == 24:
        return LocalizedText("every hour at {past}", "每小时的{past}").format(past=past)
    within = as_ranges(hours, lambda hour: LocalizedText(str(hour), f"{hour}点"))
    template = LocalizedText(
        f"at {{past}} in the hour{'s' * (len(hours) > 1)} {{within}}", "{within}的{past}"
    )
    return template.format(past=past, within=within)


def _at_second(beat: LocalizedText, second: int) -> LocalizedText:
    return LocalizedText(f"{beat.en}, at second {second}", f"{beat.zh}，第{second}秒") if second else beat


def _step(numbers: Sequence[int]) -> int | None:
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    return steps.pop() if len(steps) == 1 else None


def _days(pattern: Pattern) -> LocalizedText:
    any_date, any_weekday = _is_all(pattern.days, 31), _is_all(pattern.weekdays, 7)
    if pattern.either_day and (any_date or any_weekday):
        any_date = any_weekday = True
    months = None if _is_all([pattern.months], 12) else as_ranges(_numbers(pattern.months), _month)
    if any_date:
        return _within(EVERY_DAY, months) if any_weekday else _weekdays(pattern.weekdays, months)
    dates = _of_month(listed(map(_date, reversed(pattern.days))), months)
    if any_weekday:
        return dates
    if pattern.either_day:
        template, weekdays = (
            LocalizedText("{a}, and also {b}", "{a}以及{b}"),
            _weekdays(pattern.weekdays, months),
        )
    else:
        template = LocalizedText("{a} (if that is {b})", "{a}（须是{b}）")
        weekdays = listed(map(_weekday, reversed(pattern.weekdays)))
        weekdays = LocalizedText(weekdays.en.replace(" and ", " or "), weekdays.zh)
    return template.format(a=dates, b=weekdays)


def _weekdays(terms: Sequence[str], months: LocalizedText | None) -> LocalizedText:
    phrases = [
        _within(LocalizedText("every {days}", "每{days}").format(days=_weekday(term)), months)
        for term in terms
        if _is_plain(term)
    ]
    if placed := [_weekday(term) for term in terms if not _is_plain(term)]:
        phrases.append(_of_month(listed(placed), months))
    return listed(phrases)


def _weekday(term: str) -> LocalizedText:
    if _is_plain(term):
        return as_ranges([(number - 1) % 7 for number in _numbers(term)], weekday)
    number, _, nth = term.removeprefix("L").partition("#")
    day = weekday((int(number) - 1) % 7)
    if not nth:
        return LocalizedText(f"the last {day.en}", f"最后一个{day.zh}")
    return LocalizedText(f"the {_ORDINALS[nth][0]} {day.en}", f"第{_ORDINALS[nth][1]}个{day.zh}")


def _date(term: str) -> LocalizedText:
    if term == "L":
        return LocalizedText("the last day", "最后一天")
    if term.endswith("W"):
        template = LocalizedText("the weekday nearest the {day}", "离{day}最近的非周末日")
        return template.format(day=_ordinal(int(term[:-1])))
    return LocalizedText("the {days}", "{days}").format(days=as_ranges(_numbers(term), _ordinal))


def _of_month(days: LocalizedText, months: LocalizedText | None) -> LocalizedText:
    if months is None:
        return LocalizedText("on {days} of every month", "每月{days}").format(days=days)
    return LocalizedText("on {days} of {months}", "每年{months}的{days}").format(days=days, months=months)


def _within(days: LocalizedText, months: LocalizedText | None) -> LocalizedText:
    return (
        LocalizedText("{days} in {months}", "{months}的{days}").format(days=days, months=months)
        if months
        else days
    )


def _ordinal(day: int) -> LocalizedText:
    ending = "th" if 4 <= day <= 20 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th")
    return LocalizedText(f"{day}{ending}", f"{day}日")


def _month(number: int) -> LocalizedText:
    return LocalizedText(MONTHS[number - 1], f"{number}月")


def _is_all(terms: Sequence[str], count: int) -> bool:
    return any(term == "*" or term.count(",") == count - 1 for term in terms)


def _is_plain(term: str) -> bool:
    return term.replace(",", "").isdigit()


def _numbers(term: str) -> list[int]:
    return [int(number) for number in term.split(",")]
