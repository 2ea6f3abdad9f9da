"""The card of `/cd`: folders in which to start a conversation."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Divider, Note, Text
from cards.kit.lists import Row
from cards.kit.text import clip
from core.language import LocalizedText

MAX_NAME_CHARACTERS, MAX_PATH_CHARACTERS = 28, 200

_TITLE = LocalizedText(en="Change folder", zh="切换文件夹")
_NOW = LocalizedText(en="Now in {folder}", zh="当前：{folder}")
_NOW_EMPTY = LocalizedText(en="Now in this conversation's own folder", zh="当前：这段会话自己的文件夹")
_ON_NODE = LocalizedText(en="{expert} on {node}", zh="{expert}（节点 {node}）")
_RECENT = LocalizedText(en="Recent", zh="最近使用")
_REPOSITORIES = LocalizedText(en="Repositories in {parent}", zh="{parent} 里的仓库")
_MORE = LocalizedText(en="And {count} more: send /cd and a name.", zh="还有 {count} 个，可发送 /cd 加名称。")
_OPEN = LocalizedText(en="Open", zh="进入")
_EMPTY = LocalizedText(en="An empty folder", zh="空文件夹")
_HOW = LocalizedText(
    en="Or send /cd and a path. A new conversation starts there. This one stops, and /resume brings it back.",
    zh="也可以发送 /cd 加路径。切换后会开始新会话，当前会话随之停止，之后可用 /resume 恢复。",
)


class ChangeFolder(Action, name="folder.change"):
    folder: str | None
    """None for the expert's own workspace."""
    node: str | None = None


class FolderView(BaseModel, frozen=True):
    path: str
    shown: str
    """With `~` for the user's home folder."""

    @property
    def name(self) -> str:
        return clip(PurePath(self.path).name, MAX_NAME_CHARACTERS)

    @property
    def parent(self) -> str:
        return clip(str(PurePath(self.shown).parent), MAX_PATH_CHARACTERS)


class FoldersView(BaseModel, frozen=True):
    expert: str
    node: str | None
    current: str | None
    recent: Sequence[FolderView]
    repositories: Sequence[FolderView]
    more_repositories: int
    offers_empty: bool


def folders_card(view: FoldersView) -> Card:
    def change_to(folder: FolderView) -> ChangeFolder:
        return ChangeFolder(folder=folder.path, node=view.node)

    body: list[Component | None] = [
        Text(_NOW.format(folder=clip(view.current, MAX_PATH_CHARACTERS)) if view.current else _NOW_EMPTY)
    ]
    if view.recent:
        body += [Divider(), Note(_RECENT)]
        body += [
            Row([Text(one.name), Note(clip(one.shown, MAX_PATH_CHARACTERS))], [Button(_OPEN, change_to(one))])
            for one in view.recent
        ]
    body += [Divider()] if view.repositories else []
    for parent, beside in groupby(
        sorted(view.repositories, key=lambda one: one.parent), lambda one: one.parent
    ):
        buttons = [Button(one.name, change_to(one)) for one in beside]
        body += [Note(_REPOSITORIES.format(parent=parent)), ButtonRow(buttons)]
    body += [
        Note(_MORE.format(count=view.more_repositories)) if view.more_repositories else None,
        Divider(),
        ButtonRow([Button(_EMPTY, ChangeFolder(folder=None))]) if view.offers_empty else None,
        Note(_HOW),
    ]
    subtitle = _ON_NODE.format(expert=view.expert, node=view.node) if view.node else view.expert
    return Card(title=_TITLE, subtitle=subtitle, body=body)
