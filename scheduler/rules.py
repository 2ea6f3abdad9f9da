"""When a schedule fires. Each rule has a `spec`, which is stored, and knows its next due time, in UTC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import ClassVar
from zoneinfo import ZoneInfo

from core.errors import Refusal
from core.language import LocalizedText, quoted
from scheduler import cron, descriptions
from scheduler.dates import names_a_weekday_alone, parse_when
from scheduler.descriptions import describe_cron
from scheduler.durations import format_duration, parse_duration
from scheduler.rule_syntax import MAX_RULE_CHARACTERS, NO_TIME, classify
from scheduler.times import first_reached, parse_time, parse_times_of_day
from scheduler.workdays import PUBLISHED_ONLY, Workdays

MIN_PERIOD = timedelta(minutes=1)

NO_CALENDAR = LocalizedText(
    "There is no holiday calendar for {year} yet, so in that year this runs from Monday to Friday and skips "
    "only the statutory holidays. Once the dates are announced, put them in the settings holidays and "
    "makeup_workdays.",
    "目前还没有 {year} 年的节假日安排，该年将按周一至周五运行，只跳过法定节假日，不含调休。"
    "安排公布后，请把日期填入设置项 holidays 和 makeup_workdays。",
)
_TOO_OFTEN = LocalizedText(
    en="That interval fires more than once a minute; the shortest is 'every 1m'.",
    zh="这个间隔太频繁了，最快只能「每 1 分钟」一次。",
)
_PAST = LocalizedText(
    en="{at} is in the past, as it is now {now}; give a later time.",
    zh="{at} 已经过去了（现在是 {now}），请填写一个将来的时间。",
)
_NEVER_AGAIN = LocalizedText(
    en="{spec} never fires again; check the day against the month.",
    zh="{spec}以后不会再触发，请检查那个月有没有这一天。",
)
_NO_START = LocalizedText(
    en="{spec} counts from the moment when it was made, which is not known.",
    zh="{spec}要从创建的时刻算起，但这个时刻无从得知。",
)


@dataclass(frozen=True)
class Once:
    at: datetime
    anchor: datetime | None = field(default=None, compare=False)
    """If it was given as a delay, such as `in 20m`: the moment from which the delay was counted."""
    recurs: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "at", _with_fixed_offset(self.at))

    @property
    def spec(self) -> str:
        return f"at {self.at.isoformat()}"

    def next_after(self, moment: datetime) -> datetime | None:
        return self.at.astimezone(UTC) if self.at > moment else None

    def describe(self) -> LocalizedText:
        return descriptions.sentence(
            LocalizedText("once, on {at}", "仅一次：{at}").format(at=descriptions.at_moment(self.at))
        )


@dataclass(frozen=True)
class Every:
    """Fires at `anchor` and at whole periods after it, so a late run does not shift the later ones."""

    period: timedelta
    anchor: datetime
    recurs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.period < MIN_PERIOD:
            raise Refusal(_TOO_OFTEN)
        object.__setattr__(self, "anchor", _with_fixed_offset(self.anchor))

    @property
    def spec(self) -> str:
        return f"every {format_duration(self.period)}"

    def next_after(self, moment: datetime) -> datetime | None:
        periods = max(0, (moment - self.anchor) // self.period + 1)
        try:
            return (self.anchor + periods * self.period).astimezone(UTC)
        except OverflowError:  # past the year 9999
            return None

    def describe(self) -> LocalizedText:
        return descriptions.sentence(descriptions.describe_period(self.period))


@dataclass(frozen=True)
class Daily:
    times: tuple[time, ...]
    """In order."""
    zone: ZoneInfo
    recurs: ClassVar[bool] = True

    @property
    def spec(self) -> str:
        return f"daily {_listed(self.times)}"

    def next_after(self, moment: datetime) -> datetime | None:
        return _next_time(self.times, self.zone, moment, on=lambda _: True)

    def describe(self) -> LocalizedText:
        return descriptions.sentence(
            LocalizedText("every day {at}", "每天{at}").format(at=descriptions.at_times(self.times))
        )


@dataclass(frozen=True)
class Workday:
    times: tuple[time, ...]
    """In order."""
    zone: ZoneInfo
    calendar: Workdays = PUBLISHED_ONLY
    recurs: ClassVar[bool] = True

    @property
    def spec(self) -> str:
        return f"workday {_listed(self.times)}"

    def next_after(self, moment: datetime) -> datetime | None:
        return _next_time(self.times, self.zone, moment, on=self.calendar.includes)

    def describe(self) -> LocalizedText:
        template = LocalizedText(
            "every workday {at}, following China's holidays and make-up days",
            "每个工作日{at}（按法定节假日和调休）",
        )
        return descriptions.sentence(template.format(at=descriptions.at_times(self.times)))


@dataclass(frozen=True)
class Cron:
    """A cron rule. Raises `Refusal` if the expression is malformed, never fires or fires more than once a minute."""

    expression: str
    zone: ZoneInfo
    recurs: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "expression", cron.canonical(self.expression))
        cron.check(self.expression, self.zone)

    @property
    def spec(self) -> str:
        return f"cron {self.expression}"

    def next_after(self, moment: datetime) -> datetime | None:
        return cron.next_fire(self.expression, self.zone, moment)

    def describe(self) -> LocalizedText:
        return descriptions.sentence(describe_cron(cron.pattern_of(self.expression)))


Rule = Once | Every | Daily | Workday | Cron


def parse_rule(
    spec: str,
    zone: ZoneInfo,
    *,
    now: datetime | None = None,
    anchor: datetime | None = None,
    calendar: Workdays = PUBLISHED_ONLY,
) -> Rule:
    """Reads what a person typed, given `now`, or a stored `spec`, given its stored `anchor`."""
    kind, details = classify(spec)
    match kind:
        case "at":
            return Once(parse_time(details.replace(" at ", " "), zone), anchor)
        case "in":
            start = _whole_second(now, spec)
            return Once((start + parse_duration(details)).astimezone(zone), start)
        case "day":
            return Once(_on_named_day(details, _whole_second(now, spec), zone))
        case "every":
            return Every(parse_duration(details), anchor or _whole_second(now, spec))
        case "daily":
            return Daily(parse_times_of_day(details), zone)
        case "workday":
            return Workday(parse_times_of_day(details), zone, calendar)
        case "cron":
            return Cron(details, zone)


def anchor_of(rule: Rule) -> datetime | None:
    """The rule's anchor, if it has one, which is stored beside its `spec`."""
    return rule.anchor if isinstance(rule, Every | Once) else None


def first_run(rule: Rule, now: datetime) -> datetime:
    if due := rule.next_after(now):
        return due
    if isinstance(rule, Once):
        shown, present = (at.isoformat(" ", "seconds") for at in (rule.at, now.astimezone(rule.at.tzinfo)))
        raise Refusal(_PAST.format(at=shown, now=present))
    raise Refusal(_NEVER_AGAIN.format(spec=quoted(rule.spec, MAX_RULE_CHARACTERS)))


def next_runs(rule: Rule, after: datetime, count: int) -> list[datetime]:
    runs: list[datetime] = []
    while len(runs) < count and (due := rule.next_after(runs[-1] if runs else after)):
        runs.append(due)
    return runs


def caveat(rule: Rule, now: datetime) -> LocalizedText | None:
    """A warning if a workday rule reaches, within a year, a year whose holiday calendar is not known."""
    if not isinstance(rule, Workday):
        return None
    today = now.astimezone(rule.zone).date()
    years = range(today.year, (today + timedelta(days=364)).year + 1)
    unknown = next((year for year in years if not rule.calendar.knows(year)), None)
    return NO_CALENDAR.format(year=unknown) if unknown else None


def _on_named_day(text: str, now: datetime, zone: ZoneInfo) -> datetime:
    at = parse_when(text, now, zone)
    if not isinstance(at, datetime):
        raise Refusal(NO_TIME.format(text=quoted(text)))
    if at <= now and names_a_weekday_alone(text):
        return _on_named_day(text, now + timedelta(days=1), zone)
    return at


def _with_fixed_offset(moment: datetime) -> datetime:
    """The same moment with a fixed UTC offset.

    Python compares and adds times in one zone by wall clock, which is wrong across a DST change.
    """
    if (offset := moment.utcoffset()) is None:
        raise ValueError("A rule needs an aware time.")
    return moment.astimezone(timezone(offset))


def _whole_second(now: datetime | None, spec: str) -> datetime:
    if now is None:
        raise Refusal(_NO_START.format(spec=quoted(spec)))
    return now.astimezone(UTC).replace(microsecond=0)


def _listed(times: Sequence[time]) -> str:
    return ",".join(map(descriptions.clock_time, times))


def _next_time(
    times: Sequence[time], zone: ZoneInfo, after: datetime, on: Callable[[date], bool]
) -> datetime:
    after = after.astimezone(UTC)
    day = after.astimezone(zone).date()
    while True:
        for at in times if on(day) else ():
            if (due := first_reached(datetime.combine(day, at), zone)) > after:
                return due
        day += timedelta(days=1)
