"""The `/mode` card: a conversation's mode, and what has been allowed for it."""

from typing import Literal

from pydantic import BaseModel

from cards.agents.permission import CoverageView, reveal_invisible, whom_it_serves
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Text, clipped_to_fit
from cards.kit.text import clip
from core.language import LocalizedText

ModeName = Literal["ask", "edits", "plan"]
GRANTS_SHOWN = 20


class ChooseMode(Action, name="mode.choose"):
    session: int
    mode: ModeName


class WithdrawGrant(Action, name="mode.withdraw"):
    session: int
    grant: int | None = None
    """None for all of them."""


class GrantView(BaseModel, frozen=True):
    id: int
    covers: CoverageView
    serves: str | None = None


class ModeView(BaseModel, frozen=True):
    session: int
    expert: str
    mode: ModeName
    obstacles: dict[ModeName, LocalizedText] = {}
    """Why a mode cannot be chosen."""
    policy_note: LocalizedText | None = None
    grants: tuple[GrantView, ...] = ()


MODE_NAMES: dict[ModeName, LocalizedText] = {
    "ask": LocalizedText(en="Ask", zh="逐项询问"),
    "edits": LocalizedText(en="Accept edits", zh="接受修改"),
    "plan": LocalizedText(en="Plan", zh="先做计划"),
}
MODE_EFFECTS: dict[ModeName, LocalizedText] = {
    "ask": LocalizedText(en="Edits and commands ask first.", zh="修改文件和运行命令前都会询问。"),
    "edits": LocalizedText(
        en="Edits inside the workspace go ahead. Commands, dotfiles, git hooks and agents' settings still ask.",
        zh="工作区内的修改直接执行。命令、点号开头的文件、Git 钩子和 Agent 配置仍会询问。",
    ),
    "plan": LocalizedText(
        en="The agent reads and plans, and grants are paused. Approve its plan or change the mode to go on.",
        zh="Agent 只阅读和做计划，已有的授权暂停生效。批准计划或切换模式后再动手。",
    ),
}
MODE_IS = LocalizedText(en="Mode: {mode}", zh="模式：{mode}")
_EXPERT = LocalizedText(en="With the expert “{expert}”", zh="专家「{expert}」")
_GRANTS = LocalizedText(en="Allowed for this conversation", zh="本会话内已允许")
_NO_GRANTS = LocalizedText(
    en="Nothing has been allowed for this conversation.", zh="本会话内还没有任何长期授权。"
)
_EDITS = LocalizedText(en="Edits inside the workspace", zh="修改工作区内的文件")
_EARLIER = LocalizedText(
    en="{count} earlier ones appear as you withdraw these.",
    zh="还有 {count} 项更早的授权，撤销上面的之后会显示。",
)
_WITHDRAW = LocalizedText(en="Withdraw {number}", zh="撤销 {number}")
_WITHDRAW_ALL = LocalizedText(en="Withdraw all", zh="全部撤销")
_NUMBERED = LocalizedText(en="{number}. {subject}", zh="{number}. {subject}")


def mode_card(view: ModeView) -> Card:
    buttons = [
        Button(
            name,
            ChooseMode(session=view.session, mode=mode),
            "primary_filled" if mode == view.mode else "default",
        )
        for mode, name in MODE_NAMES.items()
        if mode not in view.obstacles
    ]
    return clipped_to_fit(
        lambda characters: Card(
            title=MODE_IS.format(mode=MODE_NAMES[view.mode]),
            subtitle=_EXPERT.format(expert=view.expert),
            body=[
                Text(view.policy_note or MODE_EFFECTS[view.mode]),
                ButtonRow(buttons),
                *map(Note, dict.fromkeys(view.obstacles.values())),
                Divider(),
                *_grants(view, characters),
            ],
        )
    )


def _grants(view: ModeView, characters: int) -> list[Component | None]:
    if not view.grants:
        return [Note(_NO_GRANTS)]
    shown = list(enumerate(view.grants[::-1][:GRANTS_SHOWN], start=1))
    lines: list[Component | None] = [Note(_GRANTS)]
    for number, grant in shown:
        subject = clip(reveal_invisible(grant.covers.subject), characters) or _EDITS
        lines += [
            Text(_NUMBERED.format(number=number, subject=subject)),
            whom_it_serves(grant.serves) if grant.serves else None,
        ]
    buttons = [
        Button(_WITHDRAW.format(number=number), WithdrawGrant(session=view.session, grant=grant.id))
        for number, grant in shown
    ]
    if len(shown) > 1:
        buttons.append(Button(_WITHDRAW_ALL, WithdrawGrant(session=view.session), "danger"))
    earlier = len(view.grants) - len(shown)
    return [*lines, Note(_EARLIER.format(count=earlier)) if earlier else None, ButtonRow(buttons)]
