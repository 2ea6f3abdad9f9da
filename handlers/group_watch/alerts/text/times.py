"""Finds the times in an alert: those that only date the message, and those that tell when its outage began."""

from handlers.group_watch.alerts.text.patterns import END, FIELD, SEP, pattern

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_ZONE = (
    r"(?:z| ?[-+]\d\d:?\d\d)?(?: ?\(?(?:utc|gmt|[cpe][sd]t|ces?t|jst|sgt|hkt)(?:[-+]\d\d?(?::?\d\d)?)?\)?)?"
)
_CLOCK = rf"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:[.,]\d{{1,9}})?)?(?: ?[ap]\.?m\b\.?)?{_ZONE}"
_DATE = (
    r"(?:20\d\d[-/][01]?\d[-/][0-3]?\d|(?:20\d\d年)?[01]?\d月[0-3]?\d日"
    rf"|{_WEEKDAY}(?:{_MONTH} [0-3]?\d(?:st|nd|rd|th)?,?|[0-3]?\d {_MONTH}) 20\d\d)"
)
# Without a time of day, these could be versions or ratios.
_LOOSE_DATE = (
    rf"(?:20\d\d\.[01]?\d\.[0-3]?\d|[0-3]?\d[-/][0-3]?\d(?:[-/]20\d\d)?|{_WEEKDAY}{_MONTH} [0-3]?\d)"
)
_STAMP = (
    rf"(?:(?:{_DATE}|{_LOOSE_DATE})(?:t|,? (?:at )?|(?<=日)){_CLOCK}|{_CLOCK} on (?:{_DATE}|{_LOOSE_DATE}))"
)
"""A date with a time of day. A date alone names something, such as a partition."""
_MOMENT = rf"(?:{_STAMP}|{_CLOCK}|[0-2]?\d[时点][0-5]?\d分(?:[0-5]?\d秒)?|1\d{{9}}(?:\d{{3}})?)"
_SECONDS_IN = {
    r"ms|毫秒": 0,
    r"seconds?|secs?|s|秒钟?": 1,
    r"minutes?|mins?|m|分钟?": 60,
    r"hours?|hrs?|h|小时": 3600,
    r"days?|d|天": 86_400,
}
_PART = rf"\d{{1,9}}(?:\.\d{{1,9}})? ?(?:{'|'.join(_SECONDS_IN)})"
SPAN = rf"(?:{_PART} ?){{1,4}}(?<! )"
_START_LABEL = (
    r"(?:(?:alert|problem|incident|event) )?(?:start(?:s|ed)?|began|first (?:seen|trigger(?:ed)?|fired))"
    r"(?:[ _]?(?:at|time))?|(?:(?:active|firing|down) )?since|active[ _]?at"
    r"|(?:告警|报警|故障)?(?:首次(?:告警|报警|触发|发生)?|开始|发生)(?:时间|于)|故障时间"
)
_DURATION_LABEL = r"(?:(?:alert|problem|event) )?duration|lasted|(?:告警|报警|故障)?已?持续(?:时间|时长)?"
_TIME_LABEL = (
    rf"{_START_LABEL}|{_DURATION_LABEL}"
    r"|(?:build|run) duration|(?:构建|执行)(?:用时|耗时)"
    r"|(?:(?:alert|event|trigger|end|recovery|resolved?|firing|problem|send|active|last trigger) ?)?"
    r"(?:time|timestamp|date)"
    r"(?: ?\([\w/+: -]{1,40}\))?|date/time"
    r"|(?:problem )?(?:has been )?(?:end(?:s|ed)?|fired|triggered|resolved|recovered|updated)(?:[ _]?at)?|last seen|ts"
    r"|(?:最近|最后|本次|当次|当前)?(?:告警|报警|故障)?(?:触发|结束|恢复|发送|通知)?(?:时间|时长)"
)
_TIME_FIELD = pattern(
    rf"{FIELD}(?:{_TIME_LABEL})(?:{SEP}| ?)(?:{_MOMENT}|0001-01-01[t ]00:00:00z?|{SPAN}(?: ago|前)?|just now|刚刚){END}"
)
_IN_PASSING = pattern(
    rf"(?:^\[?|\b(?:at|since) |[于在] ?){_STAMP}{END}|(?<=~ ){_STAMP}|(?<=[,(] ){_STAMP}\)?$"
    rf"|^\[?{_CLOCK}\]?$|\b(?:at|since) (?=\d\d?:\d\d:\d\d){_CLOCK}{END}"
    rf"|\bit was down for {SPAN}(?:(?:, | and |, and ){SPAN}){{0,3}}"
)
"""Where an unlabelled time dates the message. Elsewhere it may name a batch or a run."""
_BEGINNING = pattern(
    rf"(?:\b|(?=[一-鿿]))(?:{_START_LABEL})(?:{SEP}| ?)({_MOMENT})|^({_STAMP}) ?~"
    rf"|\b(?:problem|incident)[ _-]?id(?:{SEP}| )#?([\w-]{{1,64}})"
    r"|^(?:dashboard|panel): https?://\S{1,500}?[?&]from=(1\d{12})\b"  # Grafana's: an hour before the start.
    rf"|(?:\bevent[ _-]?|事件 ?)id{SEP}(\d{{1,20}}+){END}"  # In Zabbix, a problem's id.
)
_MIDNIGHT = pattern(rf"({_DATE})[t ]00:00(?::00)?(?![\d:])")
_LASTED = pattern(rf"{FIELD}(?:{_DURATION_LABEL})(?:{SEP}| ?)({SPAN}){END}")
_PARTS = pattern(rf"(\d{{1,9}})(?:\.\d{{1,9}})? ?(?:{'|'.join(f'({unit})' for unit in _SECONDS_IN)})")


def without_times(text: str) -> str:
    """Removes the times that date the message. A field's label goes too, since a recovery has extra fields."""
    return _IN_PASSING.sub(" ", _TIME_FIELD.sub(" ", text))


def beginnings(text: str) -> list[str]:
    """The start times and problem ids in the text, which stay the same for as long as one outage lasts."""
    return ["".join(found) for found in _BEGINNING.findall(text)]


def whole_days(text: str) -> list[str]:
    """The dates that are given as their midnight, as a daily partition's often is."""
    return _MIDNIGHT.findall(text)


def seconds_lasted(text: str) -> int | None:
    """How long the outage has lasted, if the text says."""
    if not (field := _LASTED.search(text)):
        return None
    units = list(_SECONDS_IN.values())
    return sum(int(part[1]) * units[(part.lastindex or 2) - 2] for part in _PARTS.finditer(field[1]))
