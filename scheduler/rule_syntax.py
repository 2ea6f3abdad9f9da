"""Turns a rule as a person types it, in English or Chinese, into one of a few kinds and its details."""

import re
import unicodedata
from functools import lru_cache
from typing import Literal

from core.errors import Refusal
from core.language import LocalizedText, quoted
from scheduler.dates import TIME_FIRST, names_a_day
from scheduler.descriptions import WEEKDAYS, WEEKDAYS_ZH
from scheduler.times import TO_SIMPLIFIED, parse_times_of_day, starts_with_date

RuleKind = Literal["at", "in", "day", "every", "daily", "workday", "cron"]

MAX_RULE_CHARACTERS = 600
EXAMPLES = LocalizedText(
    en="'at 2027-01-15 09:00', 'in 20m', 'every 30m', 'daily 09:00', 'workday 09:00' or 'cron 0 9 * * 1-5'",
    zh="「2027-01-15 09:00」「20 分钟后」「每 30 分钟」「每天 9:00」「工作日 9:00」或「cron 0 9 * * 1-5」",
)

_TOO_LONG = LocalizedText(
    en="That rule is over {longest} characters long; write it like {examples}.",
    zh="这条规则超过了 {longest} 个字，请写成{examples}。",
)
_NO_UNIT = LocalizedText(
    en="{text} has no unit; write it like 'every 30m' or 'in 20m'.",
    zh="{text}缺少时间单位，请写成「每 30 分钟」或「20 分钟后」。",
)
_NOT_A_RULE = LocalizedText(
    en="{text} is not a rule; write it like {examples}.", zh="看不懂{text}是什么时间，可以写成{examples}。"
)
NO_TIME = LocalizedText(
    en="{text} has no time of day; add one, like 09:00.", zh="{text}缺少具体时间，请补上几点，例如 9:00。"
)
_WHICH_MIDNIGHT = LocalizedText(
    en="In {text}, midnight could begin or end the day; write 0:00 or 23:59.",
    zh="{text}里的午夜既可能指当天开始，也可能指当天结束，请写成 0:00 或 23:59。",
)
_MINUTES_DIFFER = LocalizedText(
    en="The times in {text} differ in their minutes; make a schedule for each.",
    zh="{text}里几个时间的分钟不同，请为每个时间各建一个定时任务。",
)

_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
# After 周, a numeral is a day of the week.
_NUMERAL = re.compile(
    r"(?<![周期拜])([二三四五六七八九]?十[一二三四五六七八九]?|零?[零一二两三四五六七八九])(?=[点分秒天号个]|小时|周(?:[以之]?后|一次|$))"
)
_ENGLISH_DAY = r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:days?)?\b"
_CHINESE_DAY = "[一二三四五六日天]"
_AT = r"(?:\bat\b|的)? ?"

_WEEKLY = re.compile(
    rf"(?:(?P<every>(?:every week|every|each|weekly) |每个?)?(?:on )?"
    rf"(?:(?P<en>{_ENGLISH_DAY}(?:(?:[-,/& ]|and|to|through)+{_ENGLISH_DAY})*)"
    rf"|(?:周|星期|礼拜)(?P<zh>{_CHINESE_DAY}(?: ?[,、和至到~-]? ?(?:周|星期|礼拜)?{_CHINESE_DAY})*)))"
    rf",? ?{_AT}(?P<time>.*)"
)
_WEEKDAYS = re.compile(rf"(?:(?:every|each|on) )?weekdays?\b ?{_AT}(?P<time>.*)")
_WEEKEND = re.compile(rf"(?:(?:(?:every|each|on|at) )?weekends?\b|每?个?周末) ?{_AT}(?P<time>.*)")
_DAILY_BY_TIME = re.compile(
    r"(?:every|each) (?:night,? (?:at )?(?=[\d:]+ ?am$))?"
    r"((?:morning|afternoon|evening|night).*|[\d:]+ ?[ap]m.*|noon|midnight)"
    r"|每个?((?:[早晚][上晨]|[上中下]午|傍晚|凌晨).*)|每([早晚])(.*)"
)
_MONTHLY = re.compile(
    r"(?:(?:monthly|every month) (?:on )?(?:the )?(?P<en>\d\d?(?!\d|:)|last)(?:st|nd|rd|th| day)?"
    rf"|每个?月的? ?(?:(?P<zh>\d\d?) ?[日号]|最后1天)) ?{_AT}(?P<time>.*)"
)
_OPENINGS: dict[RuleKind, re.Pattern[str]] = {
    "cron": re.compile(r"cron\b:? ?(.*)"),
    "workday": re.compile(
        rf"(?:(?:(?:every|each|on) )?work(?:ing)? ?days?(?![a-z])|每?个?工作日) ?{_AT}(.*)"
    ),
    "daily": re.compile(rf"(?:(?:daily|(?:every|each) ?day)(?![a-z])|每[天日]) ?{_AT}(.*)"),
    "every": re.compile(r"(?:every(?![a-z])|each\b|每隔?) ?(.*?)(?:一次)?"),
    "in": re.compile(r"(?:in\b|after\b) ?(.*)|(.+?) ?[以之]?后"),
    "at": re.compile(r"(?:at|on)\b ?(.*)"),
}


@lru_cache(maxsize=1024)
def classify(typed: str) -> tuple[RuleKind, str]:
    """Returns a typed rule's kind, and its details in lower case."""
    if len(typed) > MAX_RULE_CHARACTERS:
        raise Refusal(_TOO_LONG.format(longest=MAX_RULE_CHARACTERS, examples=EXAMPLES))
    text = " ".join(unicodedata.normalize("NFKC", typed).lower().split()).strip("'\"`“”。. ")
    text = re.sub(r"(?<![a-z])([ap])\.m\b\.?", r"\1m", text.translate(TO_SIMPLIFIED))
    text = "every hour" if text == "hourly" else _NUMERAL.sub(_in_digits, text)
    if time_first := TIME_FIRST.fullmatch(text):
        text = f"{time_first[2]} {time_first[1]}"
    if text.endswith("midnight") and names_a_day(text.removeprefix("on ")) and not _as_cron(text):
        raise Refusal(_WHICH_MIDNIGHT.format(text=quoted(typed)))
    if expression := _as_cron(text):
        return "cron", expression
    if daily := _DAILY_BY_TIME.fullmatch(text):
        return "daily", daily[1] or daily[2] or f"{daily[3]}上{daily[4]}"
    if names_a_day(day := re.sub(r"^(?:at|on) ", "", text)):
        return "day", day
    for kind, opening in _OPENINGS.items():
        if found := opening.fullmatch(text):
            return kind, found[found.lastindex or 1]
    if starts_with_date(text):
        return "at", text
    if text.startswith("@") or (re.match(r"[\d*]", text) and ("*" in text or len(text.split()) in (5, 6))):
        return "cron", text
    if text.isdecimal():
        raise Refusal(_NO_UNIT.format(text=quoted(text)))
    raise Refusal(_NOT_A_RULE.format(text=quoted(typed), examples=EXAMPLES))


def _in_digits(numeral: re.Match[str]) -> str:
    tens, ten, units = numeral[1].rpartition("十")
    return str((10 * _DIGITS.get(tens, 1) if ten else 0) + _DIGITS.get(units[-1:], 0))


def _as_cron(text: str) -> str | None:
    """A weekly or monthly rule as a cron expression, so that it needs no kind of its own. None for other rules."""
    if found := _WEEKDAYS.fullmatch(text):
        days = "* * 1-5"
    elif found := _WEEKEND.fullmatch(text):
        days = "* * sat,sun"
    elif found := _WEEKLY.fullmatch(text):
        named = _weekdays(found["en"] or found["zh"])
        if named.isalpha() and not (found["every"] or (found["en"] or "").endswith("days")):
            return None  # "Tuesday at 7pm" is the coming one.
        days = f"* * {named}"
    elif found := _MONTHLY.fullmatch(text):
        day = found["en"] or found["zh"] or "last"
        days = f"{'L' if day == 'last' else day} * *"
    else:
        return None
    if not found["time"]:
        raise Refusal(NO_TIME.format(text=quoted(text)))
    times = parse_times_of_day(found["time"])
    if len({at.minute for at in times}) > 1:
        raise Refusal(_MINUTES_DIFFER.format(text=quoted(text)))
    return f"{times[0].minute} {','.join(str(at.hour) for at in times)} {days}"


def _weekdays(text: str) -> str:
    names = [name[:3].lower() for name in WEEKDAYS]
    field = ""
    for word in re.findall(rf"{_ENGLISH_DAY}|{_CHINESE_DAY}|\bto\b|through|[-~至到]", text):
        if word in ("to", "through", "-", "~", "至", "到"):
            field += "-"
        else:
            name = word[:3] if word.isascii() else names[WEEKDAYS_ZH.index(word.replace("天", "日"))]
            field += f",{name}" if field[-1:].isalpha() else name
    return field
