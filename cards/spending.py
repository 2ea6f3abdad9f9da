"""How spending is worded, and the card with which the owner raises a guest's daily allowance."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Note, Person, Text
from cards.kit.text import day_and_time, one_line
from core.language import LocalizedText, joined

MAX_NAME_CHARACTERS = 40

_TURNS = LocalizedText(en="{used:,} of {most:,} turns", zh="{used:,} / {most:,} 轮")
_TOKENS = LocalizedText(en="{used:,} of {most:,} tokens", zh="{used:,} / {most:,} tokens")
_USED_UP = LocalizedText(
    en="You have used up today's allowance ({used}). It resets on {time}.",
    zh="你今天的额度已用完（{used}），将在 {time}重置。",
)
_A_GUEST = LocalizedText(en="A guest", zh="一位访客")
_ASKING = LocalizedText(en="{name} has used up today's allowance", zh="{name} 今天的额度已用完")
_RAISED = LocalizedText(en="{name} has a larger allowance today", zh="已提高 {name} 今天的额度")
_RENEWED = LocalizedText(en="{name} has an allowance again", zh="{name} 的额度已恢复")
_TODAY = LocalizedText(en="Today: {used}", zh="今天：{used}")
_WAITS = LocalizedText(
    en="Their requests and schedules wait until {time}, unless you raise it.",
    zh="如果不提高额度，对方的请求和定时任务会等到 {time}再继续。",
)
_WENT_ON = LocalizedText(en="What was waiting has gone on.", zh="等待中的请求已继续处理。")
_RAISE = LocalizedText(en="Raise it for today", zh="提高今天的额度")
_HOW_MUCH = LocalizedText(
    en="This adds one more day's worth. guest_daily_turns and guest_daily_tokens in config.toml set it for every day.",
    zh="会再增加一天的额度。要长期调整，请修改 config.toml 里的 guest_daily_turns 和 guest_daily_tokens。",
)
_RAISED_BY = LocalizedText(en="Raised by", zh="操作人：")


class RaiseAllowance(Action, name="allowance.raise"):
    person: str
    card: str


class AllowanceView(BaseModel, frozen=True):
    turns: int
    tokens: int
    max_turns: int
    """0 for no limit, as with `max_tokens`."""
    max_tokens: int
    resets_at: datetime  # in the zone to display


class AllowanceCardView(BaseModel, frozen=True):
    card: str
    person: str
    name: str | None
    allowance: AllowanceView
    raised_by: str | None = None
    is_renewed: bool = False


def describe_money(money: Mapping[str, float]) -> str:
    """Each currency by itself, since they are never added together."""
    return " + ".join(
        f"{amount:,.{4 if 0 < amount < 0.1 else 2}f} {currency}" for currency, amount in money.items()
    )


def describe_use(view: AllowanceView) -> LocalizedText:
    limits = ((_TURNS, view.turns, view.max_turns), (_TOKENS, view.tokens, view.max_tokens))
    return joined([wording.format(used=used, most=most) for wording, used, most in limits if most], " · ")


def describe_used_up(view: AllowanceView) -> LocalizedText:
    return _USED_UP.format(used=describe_use(view), time=day_and_time(view.resets_at))


def allowance_card(view: AllowanceCardView) -> Card:
    name = one_line(view.name, MAX_NAME_CHARACTERS) if view.name else _A_GUEST
    who, today = Person(view.person), Text(_TODAY.format(used=describe_use(view.allowance)))
    if view.raised_by:
        by = Person(view.raised_by, before=_RAISED_BY)
        return Card(title=_RAISED.format(name=name), template="green", body=[who, today, Text(_WENT_ON), by])
    if view.is_renewed:
        return Card(title=_RENEWED.format(name=name), template="grey", body=[who, Text(_WENT_ON)])
    button = Button(_RAISE, RaiseAllowance(person=view.person, card=view.card), "primary_filled")
    waits = Text(_WAITS.format(time=day_and_time(view.allowance.resets_at)))
    return Card(
        title=_ASKING.format(name=name),
        template="orange",
        body=[who, today, waits, ButtonRow([button]), Note(_HOW_MUCH)],
    )
