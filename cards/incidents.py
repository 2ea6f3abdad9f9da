"""The cards of a monitor's incident: the incident itself, and the lines and notes in its thread."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import (
    Button,
    ButtonRow,
    Card,
    Component,
    Divider,
    Form,
    Link,
    Mentions,
    Note,
    Panel,
    Person,
    Template,
    Text,
    clipped_to_fit,
)
from cards.kit.inputs import Input
from cards.kit.text import clip, day_and_time, describe_duration
from core.language import LocalizedText, joined

SILENCE_MINUTES = (30, 120, 480, 1440)
NOTE_FIELD = "note"
MEMBERS_SHOWN = 5
MEMBERS_FOLDED = 25
NOTES_SHOWN = 3
MAX_LINE_CHARACTERS = 200

STATUSES: dict[str, tuple[Template, LocalizedText]] = {
    "firing": ("red", LocalizedText(en="Firing", zh="告警中")),
    "acknowledged": ("orange", LocalizedText(en="Acknowledged", zh="已认领")),
    "silenced": ("grey", LocalizedText(en="Silenced", zh="已静默")),
    "stale": ("yellow", LocalizedText(en="Stale", zh="状态不明")),
    "recovered": ("green", LocalizedText(en="Recovered", zh="已恢复")),
    "resolved": ("green", LocalizedText(en="Resolved", zh="已解决")),
    "lapsed": ("grey", LocalizedText(en="Closed", zh="已关闭")),
}
SEVERITIES = {
    "critical": LocalizedText(en="Critical", zh="严重"),
    "warning": LocalizedText(en="Warning", zh="警告"),
    "info": LocalizedText(en="Info", zh="提示"),
}
_TITLE = LocalizedText(en="{status}: {title}", zh="{status}：{title}")
_SINCE = LocalizedText(en="Firing since {time}", zh="{time}起告警")
_RECOVERED = LocalizedText(en="Recovered after {span}, at {time}", zh="持续 {span}，已于 {time}恢复")
_RECOVERED_AT = LocalizedText(en="Recovered at {time}", zh="已于 {time}恢复")
_RESOLVED_BY = LocalizedText(en="Resolved after {span} by", zh="持续 {span}，解决人：")
_STALE = LocalizedText(
    en="The monitor last reported it at {time}, and has not said that all of it recovered. It may still be firing.",
    zh="监控最后一次上报是在 {time}，之后没有确认全部恢复，可能仍在告警。",
)
_LAPSED = LocalizedText(
    en="No recovery was reported. The monitor last reported it at {time}.",
    zh="没有收到恢复通知。监控最后一次上报是在 {time}。",
)
_ACKNOWLEDGED_BY = LocalizedText(en="Acknowledged by", zh="认领人：")
_SILENCED_BY = LocalizedText(en="Silenced until {time} by", zh="静默至 {time}，操作人：")
_CONCLUSION = LocalizedText(en="Agent: {text}", zh="Agent 结论：{text}")
_NOTE_BY = LocalizedText(en="Note by", zh="备注人：")
_MARKS = {"firing": "🔴", "unreported": "❔", "recovered": "✅"}
_COUNTS = {
    "firing": LocalizedText(en="{count} firing", zh="{count} 条告警中"),
    "unreported": LocalizedText(en="{count} no longer reported", zh="{count} 条不再上报"),
    "recovered": LocalizedText(en="{count} recovered", zh="{count} 条已恢复"),
    "omitted": LocalizedText(en="{count} cut from the list by the monitor", zh="{count} 条被监控截断"),
}
_LAST_KNOWN = LocalizedText(en="{count} last seen firing", zh="{count} 条最后一次上报时仍在告警")
_UNREPORTED = LocalizedText(
    en="❔ Left the monitor's list without a recovery, perhaps because it was silenced there.",
    zh="❔ 没有恢复通知就从监控的列表中消失，可能已在监控侧静默。",
)
_MORE = LocalizedText(en="{count} more", zh="其余 {count} 条")
_NOT_SHOWN = LocalizedText(en="{count} are not shown.", zh="另有 {count} 条未显示。")
_BEGAN = LocalizedText(en="Began {time}", zh="开始于 {time}")
_REPEATS = LocalizedText(en="Repeats: {count}", zh="重复 {count} 次")
_REOPENINGS = LocalizedText(en="Reopened: {count}", zh="重新打开 {count} 次")
_ESCALATED = LocalizedText(en="Responders called {time}", zh="已于 {time}呼叫响应人")
_REPLACES = LocalizedText(en="This takes over from an earlier card.", zh="这张卡片接替之前的那一张。")
_BARE = LocalizedText(
    en="Feishu refused the card with the monitor's text. The owner can read it in the console.",
    zh="飞书拒绝了带有监控原文的卡片，所有者可在控制台查看。",
)
_MOVED = LocalizedText(
    en="Incident #{id} goes on in a newer card, further down.", zh="故障 #{id} 已转到下方的新卡片继续跟踪。"
)
_LINKS = {
    "runbook": LocalizedText(en="Runbook", zh="处理手册"),
    "dashboard": LocalizedText(en="Dashboard", zh="仪表盘"),
    "source": LocalizedText(en="Source", zh="来源"),
    "silence": LocalizedText(en="Silence at the monitor", zh="到监控侧静默"),
}
_ACKNOWLEDGE = LocalizedText(en="Acknowledge", zh="认领")
_RESOLVE = LocalizedText(en="Resolve", zh="标为已解决")
_ADD_NOTE = LocalizedText(en="Add a note", zh="写备注")
_SILENCE = LocalizedText(en="Silence for…", zh="静默…")
_ONLY_HERE = LocalizedText(
    en="Only in this group: the monitor is not told. A new alert or a worse severity ends it.",
    zh="只在本群生效，不会同步到监控。出现新的告警或级别升高时自动结束。",
)
_END_SILENCE = LocalizedText(en="End the silence", zh="取消静默")
_NOTE_LABEL = LocalizedText(
    en="What was the cause, and what helped? The agent reads this the next time that it fires.",
    zh="原因是什么，怎么处理的？下次再告警时，Agent 会参考这条备注。",
)
_SAVE = LocalizedText(en="Save", zh="保存")

News = Literal[
    "reopened", "still_firing", "repeat_or_new", "grown", "worse", "silence_over", "unacknowledged", "stale"
]
_NEWS: dict[News, LocalizedText] = {
    "reopened": LocalizedText(en="🔴 Firing again: {title}", zh="🔴 再次告警：{title}"),
    "still_firing": LocalizedText(
        en="🔴 Reopened, since the monitor still reports it: {title}",
        zh="🔴 监控仍在上报，已重新打开：{title}",
    ),
    "repeat_or_new": LocalizedText(
        en="🔴 Reported again, perhaps as a new outage: {title}",
        zh="🔴 再次上报，可能是一次新的故障：{title}",
    ),
    "grown": LocalizedText(en="🔴 Another alert is firing: {title}", zh="🔴 有新的告警加入：{title}"),
    "worse": LocalizedText(en="🔴 Its severity has risen: {title}", zh="🔴 告警级别升高：{title}"),
    "silence_over": LocalizedText(
        en="🔴 The silence is over, and it is still firing: {title}", zh="🔴 静默已结束，仍在告警：{title}"
    ),
    "unacknowledged": LocalizedText(
        en="🚨 Critical, and nobody has acknowledged it: {title}", zh="🚨 严重故障，还没有人认领：{title}"
    ),
    "stale": LocalizedText(
        en="❔ Stale, with no word from the monitor for a day: {title}",
        zh="❔ 监控已有一天没有上报，状态不明：{title}",
    ),
}


class Acknowledge(Action, name="incident.acknowledge"):
    incident: int


class Silence(Action, name="incident.silence"):
    incident: int
    minutes: int


class EndSilence(Action, name="incident.end_silence"):
    incident: int


class Resolve(Action, name="incident.resolve"):
    incident: int


class AskForNote(Action, name="incident.ask_for_note"):
    incident: int


class SaveNote(Action, name="incident.save_note"):
    incident: int


class MemberLine(BaseModel, frozen=True):
    name: str
    summary: str
    state: Literal["firing", "unreported", "recovered"]


class NoteLine(BaseModel, frozen=True):
    by: str
    text: str


class IncidentView(BaseModel, frozen=True):
    id: int
    title: str
    monitor: str
    state: str
    severity: str | None
    members: list[MemberLine]
    omitted: int
    links: dict[str, str]
    repeats: int
    reopenings: int
    started_at: datetime  # these in the zone to display
    reported_at: datetime
    ended_at: datetime | None
    acknowledged_by: str | None
    silenced_by: str | None
    silenced_until: datetime | None
    resolved_by: str | None
    escalated_at: datetime | None
    conclusion: str | None
    notes: list[NoteLine]
    is_bare: bool
    """Leaves out all text but ours."""
    replaces_another: bool


def status_of(state: str, *, is_acknowledged: bool, is_silenced: bool) -> str:
    """A key of `STATUSES`."""
    if state != "firing":
        return state
    return "silenced" if is_silenced else "acknowledged" if is_acknowledged else state


def incident_card(view: IncidentView) -> Card:
    template, status = STATUSES[
        status_of(
            view.state, is_acknowledged=bool(view.acknowledged_by), is_silenced=bool(view.silenced_until)
        )
    ]
    about = (SEVERITIES.get(view.severity or ""), view.monitor, f"#{view.id}")

    def card(characters: int) -> Card:
        details = [Note(_BARE)] if view.is_bare else _details(view, min(characters, MAX_LINE_CHARACTERS))
        return Card(
            title=_TITLE.format(status=status, title=f"#{view.id}" if view.is_bare else view.title),
            subtitle=joined(filter(None, about), " · "),
            template=template,
            body=[*_standing(view), *details, _history(view), Divider(), *_controls(view)],
        )

    return clipped_to_fit(card)


def _standing(view: IncidentView) -> Iterator[Component]:
    span = (view.ended_at or view.started_at).timestamp() - view.started_at.timestamp()
    lasted = describe_duration(timedelta(seconds=span))
    if view.state == "firing":
        yield Text(_SINCE.format(time=day_and_time(view.started_at)))
    elif view.state == "recovered" and view.ended_at:
        yield Text(
            (_RECOVERED if span else _RECOVERED_AT).format(span=lasted, time=day_and_time(view.ended_at))
        )
    elif view.state == "resolved":
        yield Person(view.resolved_by or "", before=_RESOLVED_BY.format(span=lasted))
    else:
        yield Text((_STALE if view.state == "stale" else _LAPSED).format(time=day_and_time(view.reported_at)))
    if view.acknowledged_by:
        yield Person(view.acknowledged_by, before=_ACKNOWLEDGED_BY)
    if view.silenced_by and view.silenced_until and not view.ended_at:
        yield Person(view.silenced_by, before=_SILENCED_BY.format(time=day_and_time(view.silenced_until)))


def _details(view: IncidentView, characters: int) -> list[Component]:
    body = list(_members(view, characters))
    if view.conclusion:
        body.append(Text(_CONCLUSION.format(text=view.conclusion), "blue"))
    for note in view.notes[-NOTES_SHOWN:]:
        body += [Person(note.by, before=_NOTE_BY), Text(clip(note.text, characters))]
    labels = {kind: joined([label, "↗"], " ") for kind, label in _LINKS.items() if kind in view.links}
    if links := [Link(label, view.links[kind], "text") for kind, label in labels.items()]:
        body.append(ButtonRow(links))
    return body


def _members(view: IncidentView, characters: int) -> Iterator[Component]:
    counts = Counter[str](member.state for member in view.members) + Counter(omitted=view.omitted)
    is_firing = view.state == "firing"
    if counts.total() > 1:
        words = _COUNTS if is_firing else _COUNTS | {"firing": _LAST_KNOWN}
        yield Note(
            joined((words[state].format(count=counts[state]) for state in words if counts[state]), " · ")
        )
    marks = _MARKS if is_firing else _MARKS | {"firing": "⚪"}
    ordered = sorted(view.members, key=lambda member: list(_MARKS).index(member.state))
    lines = [
        clip(f"{marks[member.state]} {' · '.join(filter(None, (member.name, member.summary)))}", characters)
        for member in ordered[: MEMBERS_SHOWN + MEMBERS_FOLDED]
        if member.name or member.summary
    ]
    if lines:
        yield Text("\n".join(lines[:MEMBERS_SHOWN]))
    if folded := lines[MEMBERS_SHOWN:]:
        rest = len(ordered) - len(lines)
        yield Panel(
            _MORE.format(count=len(folded) + rest),
            [Text("\n".join(folded)), Note(_NOT_SHOWN.format(count=rest)) if rest else None],
        )
    if counts["unreported"]:
        yield Note(_UNREPORTED)


def _history(view: IncidentView) -> Component | None:
    facts = [
        _BEGAN.format(time=day_and_time(view.started_at)) if view.state != "firing" else None,
        _REPEATS.format(count=view.repeats) if view.repeats else None,
        _REOPENINGS.format(count=view.reopenings) if view.reopenings else None,
        _ESCALATED.format(time=day_and_time(view.escalated_at)) if view.escalated_at else None,
        _REPLACES if view.replaces_another else None,
    ]
    return Note(joined(filter(None, facts), " · ")) if any(facts) else None


def _controls(view: IncidentView) -> list[Component]:
    note = Button(_ADD_NOTE, AskForNote(incident=view.id))
    if view.ended_at:
        return [ButtonRow([note])]
    buttons = [
        None
        if view.acknowledged_by
        else Button(_ACKNOWLEDGE, Acknowledge(incident=view.id), "primary_filled"),
        Button(_RESOLVE, Resolve(incident=view.id)),
        note,
        Button(_END_SILENCE, EndSilence(incident=view.id)) if view.silenced_until else None,
    ]
    spans = [
        Button(describe_duration(timedelta(minutes=minutes)), Silence(incident=view.id, minutes=minutes))
        for minutes in SILENCE_MINUTES
    ]
    return [ButtonRow(list(filter(None, buttons))), Panel(_SILENCE, [ButtonRow(spans), Note(_ONLY_HERE)])]


def moved_card(incident: int, title: str) -> Card:
    return Card(title=title, template="grey", body=[Note(_MOVED.format(id=incident))])


def news_text(news: News, title: str) -> LocalizedText:
    return _NEWS[news].format(title=title)


def news_card(news: News, title: str, people: Sequence[str]) -> Card:
    words = news_text(news, title)
    return Card(summary=words, body=[Mentions(people) if people else None, Text(words)])


def note_form_card(incident: int) -> Card:
    field = Input(name=NOTE_FIELD, label=_NOTE_LABEL, kind="multiline_text", required=True)
    return Card(summary=_ADD_NOTE, body=[Form([field], _SAVE, SaveNote(incident=incident))])


def note_card(note: NoteLine) -> Card:
    return Card(summary=note.text, body=[Person(note.by, before=_NOTE_BY), Text(note.text)])
