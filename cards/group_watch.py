"""The cards about a watched group's alerts: queue position, repeats, recovery, digest and review."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import (
    Button,
    ButtonRow,
    Card,
    Component,
    Divider,
    Link,
    Markdown,
    Note,
    Person,
    Template,
    Text,
)
from cards.kit.text import clip, day_and_time
from core.language import LocalizedText, joined

_WAITS = {
    "waiting": LocalizedText(
        en="⏳ Waiting for a free place, with {ahead} before it.",
        zh="⏳ 正在排队等待空位，前面还有 {ahead} 条。",
    ),
    "blocked": LocalizedText(
        en="⏳ Waiting: the watch's agent cannot start. The owner has been told.",
        zh="⏳ 值守的 Agent 暂时无法启动，正在等待。已通知所有者。",
    ),
    "started": LocalizedText(
        en="▶️ Its turn has come, and it goes to an agent.", zh="▶️ 排队结束，接下来由 Agent 处理。"
    ),
    "dropped": LocalizedText(en="The watch ended before its turn came.", zh="还没轮到它，值守就结束了。"),
    "refused": LocalizedText(en="This will not be taken up.", zh="这条不会再处理了。"),
}
_NEXT = LocalizedText(en="⏳ Waiting for a free place. It is next.", zh="⏳ 正在排队等待空位，下一条就是它。")
_REPEATED = LocalizedText(en="This alert has come {count} times", zh="这条告警已出现 {count} 次")
_RECOVERED = LocalizedText(en="Recovered", zh="已恢复")
_TIMES = LocalizedText(en="First {first}, most recently {last}", zh="首次 {first}，最近一次 {last}")
_RECOVERED_AT = LocalizedText(en="From {first} to {at}", zh="{first} 至 {at}")
_CAME = LocalizedText(
    en="It came {count} times, most recently {last}", zh="共出现 {count} 次，最近一次 {last}"
)
_ONLY_COUNTED = LocalizedText(
    en="Repeats are counted here, and start no new work.", zh="重复的告警只在这里计数，不会再次处理。"
)
_REPEAT_OF = LocalizedText(en="🔁 This repeats the alert of {first}:", zh="🔁 这是 {first} 那条告警的重复：")
_OPEN_FIRST = LocalizedText(en="Open its topic", zh="查看原话题")
_IF_NEW = LocalizedText(
    en="If it needs a look too, the owner can mention me here.",
    zh="如需单独排查这一条，所有者可以在这里 @我。",
)
_RECOVERY_OF = LocalizedText(en="✅ This ends the alert of {first}:", zh="✅ {first} 的告警已恢复：")


class QueuedAlertView(BaseModel, frozen=True):
    state: Literal["waiting", "blocked", "started", "dropped", "refused"]
    ahead: int = 0


class RepeatsView(BaseModel, frozen=True):
    title: str
    count: int
    first_at: datetime  # these in the zone to display
    last_at: datetime
    recovered_at: datetime | None = None


def queued_alert_card(view: QueuedAlertView) -> Card:
    words = (
        _NEXT if view.state == "waiting" and not view.ahead else _WAITS[view.state].format(ahead=view.ahead)
    )
    return Card(summary=words, body=[Note(words) if view.state == "started" else Text(words)])


def repeats_card(view: RepeatsView) -> Card:
    first, last = day_and_time(view.first_at), day_and_time(view.last_at)
    if view.recovered_at:
        lasted = Text(_RECOVERED_AT.format(first=first, at=day_and_time(view.recovered_at)))
        repeats = Note(_CAME.format(count=view.count, last=last)) if view.count > 1 else None
        return Card(title=_RECOVERED, template="green", body=[lasted, repeats])
    times = Text(_TIMES.format(first=first, last=last))
    return Card(
        title=_REPEATED.format(count=view.count), template="orange", body=[times, Note(_ONLY_COUNTED)]
    )


def lead_card(view: RepeatsView, link: str | None) -> Card:
    """The answer to a repeat or a recovery, which leads to the first alert's topic."""
    words = (_RECOVERY_OF if view.recovered_at else _REPEAT_OF).format(first=day_and_time(view.first_at))
    return Card(
        summary=_RECOVERED if view.recovered_at else words,
        body=[
            Text(words),
            Note(view.title),
            ButtonRow([Link(_OPEN_FIRST, link)]) if link else None,
            None if view.recovered_at else Note(_IF_NEW),
        ],
    )


PAGE_SIZE = 8

_TITLE = LocalizedText(en="Alerts that were not looked into: {total}", zh="有 {total} 条告警未自动处理")
_NONE_LEFT = LocalizedText(en="No alerts are left to pick", zh="没有待选择的告警了")
_WHY = LocalizedText(
    en="They came while the watch was paused, or were found over an hour late. The newest are first.",
    zh="它们出现在值守暂停期间，或发现时已超过一小时。最新的排在前面。",
)
_INVESTIGATE = LocalizedText(en="Investigate", zh="排查")
_COUNT = LocalizedText(en="{count} times", zh="{count} 次")
_RECOVERED_LABEL = LocalizedText(en="recovered", zh="已恢复")
_STATES = {
    "queued": LocalizedText(en="picked, waiting for a place", zh="已选择，正在排队"),
    "started": LocalizedText(en="picked for investigation", zh="已选择排查"),
    "failed": LocalizedText(en="❌ its investigation failed", zh="❌ 排查失败"),
    "stopped": LocalizedText(en="its investigation was stopped", zh="排查已停止"),
    "recall": LocalizedText(en="recalled", zh="已撤回"),
    "watch_ended": LocalizedText(en="the watch has ended", zh="值守已结束"),
    "blocked": LocalizedText(en="its author has no access", zh="发起人无权使用"),
}
_PAGE = LocalizedText(en="Page {page} of {pages}", zh="第 {page} 页，共 {pages} 页")
_NEWER, _OLDER = LocalizedText(en="Newer", zh="较新"), LocalizedText(en="Older", zh="较早")


class Investigate(Action, name="digest.investigate"):
    alert: int


class ShowDigestPage(Action, name="digest.page"):
    digest: int
    page: int


class DigestLine(BaseModel, frozen=True):
    alert: int
    title: str
    at: datetime  # in the zone to display
    count: int = 1
    recovered: bool = False
    state: str = "held"
    """Either "held" (not picked yet) or a key of `_STATES`."""


class DigestView(BaseModel, frozen=True):
    id: int
    lines: list[DigestLine]  # of this page
    total: int
    held: int
    page: int = 0


def digest_card(view: DigestView) -> Card:
    body: list[Component | None] = [Note(_WHY)]
    for number, line in enumerate(view.lines, start=view.page * PAGE_SIZE + 1):
        body += [Divider(), *_line(number, line)]
    pages = -(-view.total // PAGE_SIZE)
    if pages > 1:
        turns = [(_NEWER, view.page - 1), (_OLDER, view.page + 1)]
        buttons = [
            Button(label, ShowDigestPage(digest=view.id, page=page))
            for label, page in turns
            if 0 <= page < pages
        ]
        body += [Divider(), ButtonRow(buttons), Note(_PAGE.format(page=view.page + 1, pages=pages))]
    if not view.held:
        return Card(title=_NONE_LEFT, template="grey", body=body)
    return Card(title=_TITLE.format(total=view.held), template="orange", body=body)


def _line(number: int, line: DigestLine) -> list[Component | None]:
    facts = [
        day_and_time(line.at),
        _COUNT.format(count=line.count) if line.count > 1 else None,
        _RECOVERED_LABEL if line.recovered else None,
        _STATES.get(line.state),
    ]
    label = joined([_INVESTIGATE, str(number)], " ")
    button = Button(label, Investigate(alert=line.alert), "default" if line.recovered else "primary")
    return [
        Text(f"{number}. {line.title}"),
        Note(joined(filter(None, facts), " · ")),
        button if line.state == "held" else None,
    ]


MAX_INLINE_CHARACTERS = 2500
"""The longest conclusion on a review card. It fits however it is escaped. A longer one is sent before the card."""

_LOOKS: dict[str | None, tuple[Template, LocalizedText]] = {
    None: ("orange", LocalizedText(en="Review before it is published", zh="请审核后再发布")),
    "published": ("green", LocalizedText(en="Published", zh="已发布")),
    "discarded": ("grey", LocalizedText(en="Discarded", zh="已丢弃")),
}
_ABOVE = LocalizedText(en="The whole conclusion is in the message above.", zh="完整结论见上方消息。")
_FILES = LocalizedText(
    en="Files that go with it, sent above: {count}", zh="附带 {count} 个文件，见上方消息。"
)
_NOTIFIES = LocalizedText(en="Publishing notifies", zh="发布后将提醒")
MAX_NOTIFIED_SHOWN = 20
_BY = LocalizedText(en="Decided by", zh="处理人：")
_PUBLISH, _DISCARD = LocalizedText(en="Publish", zh="发布"), LocalizedText(en="Discard", zh="丢弃")


class DecideReview(Action, name="review.decide"):
    review: int
    publish: bool


class ReviewView(BaseModel, frozen=True):
    id: int
    group: str
    alert: str
    text: str
    files: int = 0
    mentions: tuple[str, ...] = ()
    verdict: Literal["published", "discarded"] | None = None
    decided_by: str | None = None


def review_card(view: ReviewView) -> Card:
    template, title = _LOOKS[view.verdict]
    publish = Button(_PUBLISH, DecideReview(review=view.id, publish=True), "primary_filled")
    ending: Component = ButtonRow([publish, Button(_DISCARD, DecideReview(review=view.id, publish=False))])
    if view.decided_by:
        ending = Person(view.decided_by, before=_BY)
    conclusion: Component = Markdown(view.text) if len(view.text) <= MAX_INLINE_CHARACTERS else Note(_ABOVE)
    return Card(
        title=title,
        subtitle=clip(view.group, 60),
        template=template,
        body=[
            Text(view.alert),
            Divider(),
            conclusion if view.text else None,
            Note(_FILES.format(count=view.files)) if view.files else None,
            *(
                Person(who, before=_NOTIFIES)
                for who in view.mentions[:MAX_NOTIFIED_SHOWN]
                if not view.verdict
            ),
            ending,
        ],
    )
