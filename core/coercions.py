"""Reads ids, numbers, lists and dates in the loose forms that people and models write.

For JSON that a program wrote, see `core.lenient_json`.
"""

import json
import math
import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from typing import Annotated, Any

from pydantic import BeforeValidator

MAX_ID_DIGITS = 17
"""A longer number could overflow a database's integer."""

# Not NFKC, which would read 10² as 102.
HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(wide): ord(narrow) for wide, narrow in ("。.", "−-", "\u3000 ")
}
_NUMBER = r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_DATE = r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
_TIME = r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::\d\d(?:\.\d+)?)?"
_OFFSET = r" ?(?P<offset>Z|[-+]\d\d:?\d\d)?"


def row_id(typed: str | int) -> int | None:
    """Parses a row's id from `42`, or `#42` as cards show it. None for what cannot be an id."""
    number = str(typed).strip().removeprefix("#")
    return int(number) if number.isdecimal() and len(number) <= MAX_ID_DIGITS else None


def plain_digits(typed: str) -> str:
    """10,000 or １００００ as plain digits. Any other comma stays, so that 1,5 is refused and not read as 15."""
    number = typed.translate(HALF_WIDTH).strip()
    is_grouped = re.fullmatch(r"[1-9]\d{0,2}(?:[,\s]\d{3})+", number)
    return re.sub(r"[,\s]", "", number) if is_grouped else number


def split_names(given: Any) -> Any:
    """Makes a list of names from a list, its JSON, or names separated by commas or spaces."""
    return re.findall(r"[^\s,\"'\[\]]+", given) if isinstance(given, str) else given


def object_or_field(field: str) -> BeforeValidator:
    """A validator that accepts an object, its JSON, or plain text, which becomes the value of `field`."""

    def parse(given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return parsed if isinstance(parsed := from_json_text(given), dict) else {field: given}

    return BeforeValidator(parse)


def from_json_text(value: Any) -> Any:
    """The list or object in a JSON string; any other value as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def to_text(value: object) -> str:
    """A string as it is, and anything else as JSON writes it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def to_list(value: Any) -> list[Any]:
    """Makes a list from a list, its JSON, or a single item."""
    value = from_json_text(value)
    return list(value) if isinstance(value, list | tuple) else [value]


def parse_bool(value: object) -> bool:
    word = to_text(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("not true or false")
    return word in ("true", "yes", "on", "1")


def parse_number(value: object) -> int | float:
    digits = _match(_NUMBER, value)[0].replace(",", "")
    if digits.lstrip("+-").isdigit():
        return int(digits)
    if not math.isfinite(number := float(digits)):
        raise ValueError("too large")
    return number


def parse_date(value: object) -> str:
    return _date(_match(_DATE + _OFFSET, value)).isoformat()


def parse_time(value: object) -> str:
    return f"{_time(_match(_TIME + _OFFSET, value)):%H:%M}"


def parse_datetime(value: object) -> datetime:
    """Parses a date with a time. The result has a time zone only if `value` has an offset."""
    found = _match(f"{_DATE}[T ]{_TIME}{_OFFSET}", value)
    return datetime.fromisoformat(f"{_date(found)}T{_time(found)}{found['offset'] or ''}")


def _match(pattern: str, value: object) -> re.Match[str]:
    if found := re.fullmatch(pattern, to_text(value).translate(HALF_WIDTH).strip(), re.ASCII):
        return found
    raise ValueError("not in the expected form")


def _date(found: re.Match[str]) -> date:
    return date(int(found["year"]), int(found["month"]), int(found["day"]))


def _time(found: re.Match[str]) -> time:
    return time(int(found["hour"]), int(found["minute"]))


MAX_RANGE_DAYS = 92

_EXAMPLE = 'write it like "2027-01-01" or "2027-10-01 to 2027-10-07"'
_YEAR, _MONTH, _DAY = r"(\d{4}) ?[-/.年] ?", r"(\d\d?) ?[-/.月] ?", r"(\d\d?)(?!\d) ?[日号]?"
_ENTRY = re.compile(
    rf"{_YEAR}{_MONTH}{_DAY}(?: ?(?:to|\.\.\.?|--?|[/~〜–—至到]) ?(?:(?:{_YEAR})?{_MONTH})?{_DAY})?(?:[ ,;、]+|$)"
)


def dates_in(text: str) -> list[date]:
    """Parses dates and ranges into a list of days. A range's end may omit the year, or the year and the month."""
    rest = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    found: list[date] = []
    while rest:
        if not (entry := _ENTRY.match(rest)):
            raise ValueError(f"{rest[:30]!r} is not a date that starts with its year; {_EXAMPLE}")
        found += _range(entry)
        rest = rest[entry.end() :]
    return found


def _range(entry: re.Match[str]) -> list[date]:
    quoted, start, end = repr(entry[0].strip(" ,;、")), entry.groups()[:3], entry.groups()[3:]
    try:
        first = date(*map(int, start))
        last = date(*(int(given or same) for given, same in zip(end, start, strict=True)))
    except ValueError:
        raise ValueError(f"{quoted} is not a real date") from None
    if last < first:
        raise ValueError(f"{quoted} ends before it begins; give its end in full")
    if (last - first).days >= MAX_RANGE_DAYS:
        raise ValueError(f"{quoted} is over {MAX_RANGE_DAYS} days long; check its years")
    return [first + timedelta(days) for days in range((last - first).days + 1)]


def _expanded(value: Any) -> list[date]:
    entries = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return sorted({day for entry in entries for day in dates_in(str(entry))})


Dates = Annotated[tuple[date, ...], BeforeValidator(_expanded)]
