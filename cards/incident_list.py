"""The card that answers `/incidents`."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pydantic import BaseModel

from cards.incidents import SEVERITIES, STATUSES
from cards.kit.components import Card, Component, Divider, Note, Panel, Text, clipped_to_fit
from cards.kit.lists import Row
from cards.kit.text import clip, day_and_time, describe_duration
from core.language import LocalizedText, joined

OPEN_SHOWN = 10
CLOSED_SHOWN = 5

_TITLE = LocalizedText(en="Open incidents: {count}", zh="未关闭的故障：{count} 个")
_NONE_OPEN = LocalizedText(en="No incident is open", zh="没有未关闭的故障")
_MORE = LocalizedText(en="{count} more are in the console.", zh="另有 {count} 个，可在控制台查看。")
_DAYS = LocalizedText(en="Last {days} days", zh="最近 {days} 天")
_ONE_DAY = LocalizedText(en="Last 24 hours", zh="最近 24 小时")
_COUNTS = LocalizedText(
    en="{period}: {opened} opened, {acknowledged} acknowledged",
    zh="{period}：新增 {opened} 个，已认领 {acknowledged} 个",
)
_TO_ACKNOWLEDGE = LocalizedText(en="Mean time to acknowledge: {span}", zh="平均认领用时：{span}")
_TO_RECOVER = LocalizedText(en="Mean time to recover: {span}", zh="平均恢复用时：{span}")
_NOISIEST = LocalizedText(en="Noisiest rules", zh="告警最多的规则")
_NOISE = LocalizedText(
    en="Firings: {firings} · Repeats: {repeats}", zh="触发 {firings} 次 · 重复 {repeats} 次"
)
_CLOSED = LocalizedText(en="Recently closed", zh="最近关闭的故障")
_LASTED = LocalizedText(en="lasted {span}", zh="持续 {span}")


class IncidentLine(BaseModel, frozen=True):
    id: int
    title: str
    group: str
    status: str
    severity: str | None
    started_at: datetime  # in the zone to display
    seconds_to_recover: int | None


class NoisyRule(BaseModel, frozen=True):
    title: str
    firings: int
    repeats: int


class IncidentListView(BaseModel, frozen=True):
    days: int
    open_count: int
    opened: int
    acknowledged: int
    mean_seconds_to_acknowledge: int | None
    mean_seconds_to_recover: int | None
    noisiest_rules: list[NoisyRule]
    open: list[IncidentLine]
    closed: list[IncidentLine]
    names_groups: bool


def incident_list_card(view: IncidentListView) -> Card:
    def card(characters: int) -> Card:
        shown = [_row(line, view, characters) for line in view.open[:OPEN_SHOWN]]
        closed = [_row(line, view, characters) for line in view.closed[:CLOSED_SHOWN]]
        rules = [
            Row([Text(clip(rule.title, characters)), Note(_NOISE.format(**dict(rule)))])
            for rule in view.noisiest_rules
        ]
        return Card(
            title=_TITLE.format(count=view.open_count) if view.open_count else _NONE_OPEN,
            template="red" if view.open_count else "green",
            body=[
                *shown,
                Note(_MORE.format(count=view.open_count - len(shown)))
                if view.open_count > len(shown)
                else None,
                Divider() if shown else None,
                Text(joined(_figures(view))),
                Panel(_NOISIEST, rules, expanded=True) if rules else None,
                Panel(_CLOSED, closed) if closed else None,
            ],
        )

    return clipped_to_fit(card)


def _row(line: IncidentLine, view: IncidentListView, characters: int) -> Component:
    facts = (
        STATUSES[line.status][1],
        SEVERITIES.get(line.severity or ""),
        clip(line.group, min(characters, 30)) if view.names_groups else None,
        day_and_time(line.started_at),
        _LASTED.format(span=_span(line.seconds_to_recover)) if line.seconds_to_recover else None,
    )
    return Row([Text(f"#{line.id} {clip(line.title, characters)}"), Note(joined(filter(None, facts), " · "))])


def _figures(view: IncidentListView) -> Iterator[LocalizedText]:
    period = _ONE_DAY if view.days == 1 else _DAYS.format(days=view.days)
    yield _COUNTS.format(period=period, opened=view.opened, acknowledged=view.acknowledged)
    if view.mean_seconds_to_acknowledge is not None:
        yield _TO_ACKNOWLEDGE.format(span=_span(view.mean_seconds_to_acknowledge))
    if view.mean_seconds_to_recover is not None:
        yield _TO_RECOVER.format(span=_span(view.mean_seconds_to_recover))


def _span(seconds: int) -> LocalizedText:
    return describe_duration(timedelta(seconds=seconds))
