"""The part of `/usage` that tells what has been spent. It shows only what everyone in the chat may see."""

from collections.abc import Sequence

from cards.kit.text import day_and_time, one_line
from cards.spending import describe_money, describe_use
from core.language import LocalizedText, joined
from handlers.base.admins import is_owner_or_admin
from handlers.base.commands import CommandContext
from handlers.base.services import Services
from handlers.spending.allowance import allowance_of
from handlers.spending.report import Totals, UsageReport, usage_report
from storage.models import Schedule

MAX_LINES = 20
MAX_NAME_CHARACTERS = 40

EVERYONE = LocalizedText(en="Everyone, {period}: {totals}", zh="所有人{period}：{totals}")
THIS_GROUP = LocalizedText(en="This group, {period}: {totals}", zh="本群{period}：{totals}")
YOU = LocalizedText(en="You, {period}: {totals}", zh="你{period}：{totals}")
YOU_HERE = LocalizedText(en="You in this group, {period}: {totals}", zh="你在本群{period}：{totals}")
TODAY = LocalizedText(en="today", zh="今天")
LAST_DAYS = LocalizedText(en="the last {days} days", zh="最近 {days} 天")
ALLOWANCE = LocalizedText(
    en="Your allowance today: {used}. It resets on {time}.", zh="你今天的额度：{used}，将在 {time}重置。"
)
ONE_TURN = LocalizedText(en="1 turn", zh="1 轮")
TURNS = LocalizedText(en="{count:,} turns", zh="{count:,} 轮")
BY_PERSON = LocalizedText(en="By person", zh="按人")
BY_GROUP = LocalizedText(en="By group", zh="按群")
BY_SCHEDULE = LocalizedText(en="By schedule", zh="按定时任务")
BY_DAY = LocalizedText(en="By day ({zone})", zh="按天（{zone}）")
LINE = LocalizedText(en="• {name}: {totals}", zh="• {name}：{totals}")
MORE = LocalizedText(en="… and {count} more", zh="……还有 {count} 项")
ALERTS = LocalizedText(en="Alerts", zh="告警")


async def spending_summary(services: Services, context: CommandContext, days: int) -> LocalizedText:
    sees_all, address = is_owner_or_admin(services, context.sender), context.address
    report = await usage_report(
        services,
        days,
        person=None if sees_all else context.sender,
        group_id=None if address.private else address.chat,
    )
    heading = ((YOU_HERE, YOU), (THIS_GROUP, EVERYONE))[sees_all][address.private]
    period = TODAY if days == 1 else LAST_DAYS.format(days=days)
    lines = [heading.format(period=period, totals=_in_words(report.total))]
    if allowance := await allowance_of(services, context.sender):
        lines.append(
            ALLOWANCE.format(used=describe_use(allowance.view), time=day_and_time(allowance.resets_at))
        )
    parts = [joined(lines)]
    if address.private:
        people = [(one.name or one.id or ALERTS, one) for one in report.people] if sees_all else []
        parts += _section(BY_PERSON, people)
        parts += _section(BY_GROUP, [(one.name or one.id or "", one) for one in report.groups])
        hidden = await _owners_schedules(report) if context.sender != services.identity.owner else set()
        schedules = [
            (f"#{one.id} {'' if one.id in hidden else one.name or ''}", one) for one in report.schedules
        ]
        parts += _section(BY_SCHEDULE, schedules)
    active = [(str(day.day), day) for day in reversed(report.days) if day.turns or day.tokens or day.cost]
    parts += _section(BY_DAY.format(zone=report.timezone), active if days > 1 else [])
    return joined(parts, "\n\n")


async def _owners_schedules(report: UsageReport) -> set[str]:
    """Their names may come from the owner's private sessions."""
    ids = [int(one.id) for one in report.schedules[:MAX_LINES] if one.id]
    return {str(schedule.id) for schedule in await Schedule.filter(id__in=ids, for_owner=True)}


def _section(title: LocalizedText, rows: Sequence[tuple[LocalizedText | str, Totals]]) -> list[LocalizedText]:
    lines = [
        LINE.format(name=one_line(name, MAX_NAME_CHARACTERS), totals=_in_words(totals))
        for name, totals in rows[:MAX_LINES]
    ]
    more = [MORE.format(count=len(rows) - MAX_LINES)] if len(rows) > MAX_LINES else []
    return [joined([title, *lines, *more])] if rows else []


def _in_words(totals: Totals) -> LocalizedText:
    turns = ONE_TURN if totals.turns == 1 else TURNS.format(count=totals.turns)
    tokens = f"{totals.tokens:,} tokens" if totals.tokens else ""
    return joined([turns, *filter(None, [tokens, describe_money(totals.cost)])], " · ")
