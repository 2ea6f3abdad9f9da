"""Parses a date or a time as people write it: "2027-01-15 09:00", "tomorrow 3pm", "下周一", "in 2h"."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from core.errors import Refusal
from core.language import quoted
from core.lenient_json import as_time
from scheduler.durations import parse_duration
from scheduler.times import TO_SIMPLIFIED, first_reached, parse_time, parse_time_of_day, starts_with_date

DateOrTime = date | datetime
"""A bare date stands for the whole day."""

_DAYS_AHEAD = {
    "yesterday": -1, "today": 0, "tomorrow": 1, "the day after tomorrow": 2, "day after tomorrow": 2,
    "前天": -2, "昨天": -1, "今天": 0, "明天": 1, "后天": 2, "大后天": 3,
}  # fmt: skip
_WEEKS_AHEAD = {"last": -1, "this": 0, "next": 1, "上": -1, "本": 0, "这": 0, "下": 1, "下下": 2}
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_REWORDED = {
    "今晚": "今天晚上", "今早": "今天早上", "明晚": "明天晚上", "明早": "明天早上",
    "礼拜": "星期", "星期天": "星期日", "周天": "周日",
}  # fmt: skip
_HOURS = ("一", "两", "三", "四", "五", "六", "七", "八", "九", "十", "十一", "十二")
_HOUR_IN_WORDS = re.compile(r"(十[一二]?|[一两三四五六七八九])点")
TIME_FIRST = re.compile(r"(?:at )?(\d\d?(?::\d\d)? ?[ap]m|\d\d?:\d\d|noon),? (?:on )?(?![ap]m)(.+)")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?:,? (?P<year>\d{4}))?(?![\w:])"
_MONTH_AND_DAY = (
    re.compile(rf"{_MONTH} {_DAY}{_YEAR}(?:,? at|,)?"),
    re.compile(rf"{_DAY} (?:of )?{_MONTH}{_YEAR}(?:,? at|,)?"),
    re.compile(r"(?P<year>)(?P<month>\d\d?) ?月 ?(?P<day>\d\d?) ?[日号]?"),
)
RECENT = timedelta(days=31)
"""A date without a year is the coming one, unless it passed this recently."""
_NAMED_DAY = re.compile(
    rf"""(?: (?P<near>{"|".join(map(re.escape, _DAYS_AHEAD))})
      | (?:(?P<week>{"|".join(_WEEKS_AHEAD)})个?\ ?)?
        (?: (?P<en>{"|".join(_WEEKDAYS)})(?:(?:s|nes|rs|ur)?day|s|rs?)?\b | (?:周|星期)(?P<zh>[一二三四五六日]) )
    ),?\ ?(?:at\ |的)?(?P<time>.*)""",
    re.VERBOSE,
)
_FROM_NOW = re.compile(r"in (.+)|(.+?)[之以]?后")
_ONLY_A_DATE = re.compile(r"\d{4} ?[-/.年] ?\d\d? ?[-/.月] ?\d\d? ?[日号]?|\d{8}")
_FORMS = "write it like 2027-01-15 09:00, tomorrow 3pm, next friday or in 2h"


def parse_when(
    text: str,
    now: datetime,
    zone: ZoneInfo,
    *,
    argument: str | None = None,
    after: DateOrTime | None = None,
    instead_of: DateOrTime | None = None,
) -> DateOrTime:
    """Parses a date or a time. For an end time, `after` is the start. `instead_of` is the value being replaced.

    A bare time keeps the day of what it replaces, or else is on the start's. A bare duration counts from the
    start, or else postpones what it replaces.
    """
    tidy = " ".join(unicodedata.normalize("NFKC", text).lower().translate(TO_SIMPLIFIED).split())
    try:
        return _parse(tidy, now, zone, after, instead_of)
    except Refusal as refusal:
        raise Refusal(refusal.phrase, argument=argument) from None


def names_a_day(text: str) -> bool:
    """Whether lower-case text names a day that depends on today's date, as "tomorrow" and "Jan 15" do."""
    text = _reworded(text)
    return bool(_NAMED_DAY.fullmatch(text)) or any(form.match(text) for form in _MONTH_AND_DAY)


def names_a_weekday_alone(text: str) -> bool:
    named = _NAMED_DAY.fullmatch(_reworded(text))
    return bool(named and not named["near"] and not named["week"])


def day_of(when: DateOrTime, zone: ZoneInfo) -> date:
    return when.astimezone(zone).date() if isinstance(when, datetime) else when


def start_of(when: DateOrTime, zone: ZoneInfo) -> datetime:
    return when if isinstance(when, datetime) else _at(when, time(), zone)


def end_of(when: DateOrTime, zone: ZoneInfo) -> datetime:
    return when if isinstance(when, datetime) else _at(when + timedelta(days=1), time(), zone)


def format_for_result(when: DateOrTime, zone: ZoneInfo) -> str:
    """Formats a date or a time for a tool's result, in ISO 8601."""
    return when.astimezone(zone).isoformat(timespec="seconds") if isinstance(when, datetime) else str(when)


def format_for_card(when: DateOrTime, zone: ZoneInfo) -> str:
    """Formats a date or a time for a card. A time is followed by its zone's name."""
    return f"{when.astimezone(zone):%Y-%m-%d %H:%M} ({zone.key})" if isinstance(when, datetime) else str(when)


def _parse(
    text: str, now: datetime, zone: ZoneInfo, after: DateOrTime | None, instead_of: DateOrTime | None
) -> DateOrTime:
    text = _with_year(_reworded(text), day_of(after or now, zone))
    if text in ("now", "现在"):
        return now
    if re.fullmatch(r"\d{10}|\d{13}", text) and (moment := as_time(text)):
        return moment
    if starts_with_date(text):
        moment = parse_time(text, zone, date_is_enough=True)
        return moment.date() if _ONLY_A_DATE.fullmatch(text) else moment
    if named := _NAMED_DAY.fullmatch(text):
        day = _day(named, day_of(now, zone))
        return _at(day, parse_time_of_day(named["time"]), zone) if named["time"] else day
    if ahead := _FROM_NOW.fullmatch(text):
        return now + parse_duration(ahead[1] or ahead[2])
    try:
        return _at(day_of(instead_of or after or now, zone), parse_time_of_day(text), zone)
    except Refusal:
        pass
    try:
        length = parse_duration(text)
    except Refusal:
        raise Refusal(f"{quoted(text).en} is not a day or a time; {_FORMS}.") from None
    since = after or instead_of or now
    if not isinstance(since, datetime) and length and length == timedelta(days=length.days):
        return since + length - timedelta(days=1 if after else 0)  # An end is the last day, and included.
    return start_of(since, zone).astimezone(UTC) + length


def _reworded(text: str) -> str:
    """Normalises the text: the day comes before the time, and the hour is in digits."""
    if time_first := TIME_FIRST.fullmatch(text):
        text = f"{time_first[2]} {time_first[1]}"
    text = re.sub(r"^(last|this|next) week,? (?:on )?(?=mon|tue|wed|thu|fri|sat|sun)", r"\1 ", text)
    for short, full in _REWORDED.items():
        text = text.replace(short, full)
    text = re.sub(r"^tonight (?:at )?(?!.*am$)", "今天晚上", text)
    return _HOUR_IN_WORDS.sub(lambda hour: f" {_HOURS.index(hour[1]) + 1}点", text).strip()


def _with_year(text: str, today: date) -> str:
    if not (found := next(filter(None, (form.match(text) for form in _MONTH_AND_DAY)), None)):
        return text
    month = int(found["month"]) if found["month"].isdigit() else _MONTHS.index(found["month"]) + 1
    since = today - RECENT
    year = found["year"] or since.year + ((month, int(found["day"])) < (since.month, since.day))
    return f"{year}-{month}-{found['day']} {text[found.end() :].strip()}".strip()


def _day(named: re.Match[str], today: date) -> date:
    if named["near"]:
        return today + timedelta(days=_DAYS_AHEAD[named["near"]])
    weekday = _WEEKDAYS.index(named["en"]) if named["en"] else "一二三四五六日".index(named["zh"])
    ahead = weekday - today.weekday()
    return today + timedelta(days=ahead + 7 * _WEEKS_AHEAD[named["week"]] if named["week"] else ahead % 7)


def _at(day: date, clock: time, zone: ZoneInfo) -> datetime:
    return first_reached(datetime.combine(day, clock), zone).astimezone(zone)
