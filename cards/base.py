"""The card of a notice to the owner. Repeats of a notice share one card, which shows their count."""

from datetime import datetime

from pydantic import BaseModel

from cards.kit.components import Card, Markdown, Note, Text, clipped_to_fit
from cards.kit.text import clip, day_and_time
from core.language import LocalizedText, joined

_REPEATED = LocalizedText(en="{count} times, most recently {time}", zh="已发生 {count} 次，最近一次在 {time}")
_COUNTED = LocalizedText(en="{title} (×{count})", zh="{title}（{count} 次）")
_CLIPPED = LocalizedText(
    en="This is only the start. The owner has all of it in the console, under Notifications.",
    zh="这里只显示了开头，所有者可在控制台的「通知中心」查看全文。",
)


class NoticeView(BaseModel, frozen=True):
    title: LocalizedText
    detail: str
    translated: LocalizedText | None = None
    """`detail` in both languages."""
    is_report: bool = False
    """Whether it is a scheduled run's report, which is not shown as a warning."""
    is_markdown: bool = False
    count: int = 1
    last_at: datetime  # in the zone to display


def notice_card(view: NoticeView) -> Card:
    time, repeated, detail = (
        day_and_time(view.last_at),
        view.count > 1,
        joined([view.translated or view.detail]),
    )

    def card(characters: int) -> Card:
        start = LocalizedText(en=clip(detail.en, characters), zh=clip(detail.zh, characters))
        words = start.en if start.en == start.zh else start
        return Card(
            title=view.title,
            summary=_COUNTED.format(title=view.title, count=view.count) if repeated else view.title,
            template="blue" if view.is_report else "orange",
            body=[
                (Markdown if view.is_markdown else Text)(words) if detail.en.strip() else None,
                Note(_CLIPPED) if max(len(detail.en), len(detail.zh)) > characters else None,
                Note(_REPEATED.format(count=view.count, time=time) if repeated else time),
            ],
        )

    return clipped_to_fit(card)
