"""Formats text, times and durations for display."""

import re
from datetime import datetime, timedelta

from core.language import LocalizedText, joined

# A `str` is external text, shown as it is. A `LocalizedText` is ours, and each reader's client picks the language.
DisplayText = str | LocalizedText

# Not strftime's, which follow the server's locale.
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_ZONED = LocalizedText(en="{time} ({zone})", zh="{time}（{zone}）")
_UNITS = ((86_400, "day", "天"), (3600, "hour", "小时"), (60, "minute", "分钟"), (1, "second", "秒"))
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def clip(text: str, characters: int) -> str:
    return text if len(text) <= characters else text[: characters - 1].rstrip() + "…"


def excerpt(output: str, characters: int) -> str:
    """The start of what a program wrote, without its colours. No character then takes over four bytes."""
    return clip(_TERMINAL_CODES.sub("", output).strip(), characters)


def one_line(words: DisplayText, characters: int) -> DisplayText:
    if isinstance(words, LocalizedText):
        return LocalizedText(en=_flatten(words.en, characters), zh=_flatten(words.zh, characters))
    return _flatten(words, characters)


def _flatten(text: str, characters: int) -> str:
    return clip(re.sub(r"\s+", " ", text).strip(), characters)


def sentences(*parts: LocalizedText | None) -> LocalizedText:
    """Joins sentences, with a space between them in English and none in Chinese."""
    said = [part for part in parts if part]
    return LocalizedText(en=" ".join(part.en for part in said), zh="".join(part.zh for part in said))


def day_and_time(
    moment: datetime, *, now: datetime | None = None, weekday: bool = False, seconds: bool = False
) -> LocalizedText:
    """A time as people read it, with its zone: `4 Jan 09:00 (UTC+8)`. With `now`, adds a differing year."""
    time = wall_time(moment, now=now, weekday=weekday, seconds=seconds)
    return _ZONED.format(time=time, zone=utc_offset(moment))


def wall_time(
    moment: datetime, *, now: datetime | None = None, weekday: bool = False, seconds: bool = False
) -> LocalizedText:
    """`day_and_time` without the zone, for a list or a page that names its zone once."""
    clock = f"{moment:%H:%M:%S}" if seconds else f"{moment:%H:%M}"
    en, zh = f"{moment.day} {_MONTHS[moment.month - 1]}", f"{moment.month}月{moment.day}日"
    if now and now.astimezone(moment.tzinfo).year != moment.year:
        en, zh = f"{en} {moment.year}", f"{moment.year}年{zh}"
    if not weekday:
        return LocalizedText(en=f"{en} {clock}", zh=f"{zh} {clock}")
    day = moment.weekday()
    return LocalizedText(en=f"{_WEEKDAYS[day]} {en} {clock}", zh=f"{zh} {clock} 周{'一二三四五六日'[day]}")


def describe_duration(span: timedelta) -> LocalizedText:
    """A duration in words, from whole seconds. Small units are dropped if they are under 5% of it, never rounded up."""
    if (seconds := round(span.total_seconds())) < 1:
        return LocalizedText(en="less than a second", zh="不到 1 秒")
    parts, left = [], seconds
    for length, en, zh in _UNITS:
        if seconds >= 2 * length or length == 1:
            count, left = divmod(left, length)
            if count:
                parts.append(LocalizedText(en=f"{count} {en}{'s' * (count > 1)}", zh=f"{count} {zh}"))
            if left * 20 < seconds:
                break
    return joined(parts, " ")


def utc_offset(moment: datetime) -> str:
    offset = (moment.utcoffset() or timedelta()) // timedelta(minutes=1)
    if not offset:
        return "UTC"
    hours, minutes = divmod(abs(offset), 60)
    return f"UTC{'+' if offset > 0 else '-'}{hours}" + (f":{minutes:02}" if minutes else "")
