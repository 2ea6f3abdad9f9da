"""What changed in a workspace: the line at the end of an answer, and the card with each file's lines."""

import re
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from cards.kit.actions import Action
from cards.kit.components import Button, Card, CardTooLarge, Component, Markdown, Note, Panel, Text
from cards.kit.text import DisplayText, excerpt
from core.language import LocalizedText, joined

FILES_SHOWN = 30
PATH_LENGTH = 80
HUNK_LENGTHS = (8000, 4000, 2000, 1000, 400, 100)
"""How many characters of each file's changes a card tries to hold, until it fits."""

SINCE_THE_START = LocalizedText(en="Since this conversation began", zh="本次会话开始以来")
NOT_COMMITTED = LocalizedText(en="Not yet committed", zh="尚未提交的改动")
SINCE_REVISION = LocalizedText(en="Compared with {revision}", zh="与 {revision} 相比")
IN_ONE_TURN = LocalizedText(en="Changed during that answer", zh="那次回答期间的改动")
IN_THE_LAST_TURN = LocalizedText(en="The latest answer that changed files", zh="最近一次改动了文件的回答")

_SHOW = LocalizedText(en="Show changes", zh="查看改动")
_CHANGES = {
    "added": LocalizedText(en="new", zh="新增"),
    "deleted": LocalizedText(en="deleted", zh="已删除"),
    "renamed": LocalizedText(en="renamed", zh="重命名"),
}
_RENAMED_FROM = LocalizedText(en="It was {path}", zh="原为 {path}")
_BINARY = LocalizedText(en="A binary or very large file.", zh="二进制文件或超大文件。")
_SAME_LINES = LocalizedText(en="No line changed.", zh="没有改动任何一行。")
_NEW_MODE = LocalizedText(en="Its mode changed from {old} to {new}.", zh="权限从 {old} 改为 {new}。")
_NOT_SHOWN = LocalizedText(
    en="Its lines are past the patch's limit.", zh="补丁已达上限，这个文件的内容未包含在内。"
)
_MORE_FILES = LocalizedText(en="… and {count:,} more", zh="…… 另有 {count:,} 个文件")
_PATCH_FOLLOWS = LocalizedText(en="The whole patch follows as a file.", zh="完整的补丁见随后的文件。")
_PATCH_IS_CUT = LocalizedText(
    en="The patch is too long to send whole, and its start follows as a file. /diff PATH shows one file or folder.",
    zh="补丁太长，随后的文件只包含开头部分。发送「/diff 路径」可以只看某个文件或文件夹。",
)
_BEGAN_LATE = LocalizedText(
    en="⚠️ The agent began before this large folder had been read, so its first changes may be missing.",
    zh="⚠️ 文件夹较大，Agent 在读取完成前就开始了工作，最初的改动可能没有包含在内。",
)


class ShowDiff(Action, name="turn.diff"):
    turn: int


class TotalsView(BaseModel, frozen=True):
    files: int
    added: int
    removed: int


class FileView(BaseModel, frozen=True):
    path: str
    change: Literal["added", "deleted", "modified", "renamed"]
    old_path: str | None
    added: int
    removed: int
    is_binary: bool
    patch: str


class DiffView(BaseModel, frozen=True):
    totals: TotalsView
    files: tuple[FileView, ...]
    is_cut: bool
    began_late: bool


def totals_line(totals: TotalsView) -> LocalizedText:
    """Such as "3 files, +41 −7"."""
    en, zh = f"{totals.files:,} file{'s' * (totals.files != 1)}", f"{totals.files:,} 个文件"
    lines = _counts(totals.added, totals.removed)
    return LocalizedText(en=f"{en}, {lines}", zh=f"{zh}，{lines}") if lines else LocalizedText(en=en, zh=zh)


def changes_footer(turn: int, totals: TotalsView | None, branch: str | None) -> list[Component]:
    if not totals:
        return []
    line = joined([totals_line(totals), branch], " · ") if branch else totals_line(totals)
    return [Text(line), Button(_SHOW, ShowDiff(turn=turn))]


def diff_card(view: DiffView, subtitle: DisplayText) -> tuple[Card, bool]:
    """The fullest card that fits, and whether it leaves something out, so that the patch must follow it."""
    for length in HUNK_LENGTHS:
        with suppress(CardTooLarge):
            card, is_partial = _card(view, subtitle, FILES_SHOWN, length)
            card.to_json()
            return card, is_partial
    return _card(view, subtitle, FILES_SHOWN // 3, HUNK_LENGTHS[-1])


def _card(view: DiffView, subtitle: DisplayText, count: int, length: int) -> tuple[Card, bool]:
    shown = view.files[:count]
    more = view.totals.files - len(shown)
    is_partial = view.is_cut or bool(more) or any(len(_hunks(file)) > length for file in shown)
    body = [
        Note(_BEGAN_LATE) if view.began_late else None,
        *(Panel(_title(file), _body(file, length), expanded=view.totals.files == 1) for file in shown),
        Note(_MORE_FILES.format(count=more)) if more else None,
        Note(_PATCH_IS_CUT if view.is_cut else _PATCH_FOLLOWS) if is_partial else None,
    ]
    return Card(title=totals_line(view.totals), subtitle=subtitle, body=body), is_partial


def _title(file: FileView) -> DisplayText:
    facts = (_path(file.path), _CHANGES.get(file.change), _counts(file.added, file.removed))
    return joined([fact for fact in facts if fact], " · ")


def _body(file: FileView, length: int) -> list[Component]:
    notes = [_RENAMED_FROM.format(path=_path(file.old_path))] if file.old_path else []
    if modes := re.search(r"^old mode \d+(\d{3})\nnew mode \d+(\d{3})$", file.patch, re.MULTILINE):
        notes.append(_NEW_MODE.format(old=modes[1], new=modes[2]))
    if not (hunks := _hunks(file)):
        why = _BINARY if file.is_binary else _NOT_SHOWN if file.added or file.removed else _SAME_LINES
        return [*map(Note, (*notes, why))]
    text = excerpt(hunks, length)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return [*map(Note, notes), Markdown(f"{fence}diff\n{text}\n{fence}")]


def _hunks(file: FileView) -> str:
    _, start, rest = file.patch.partition("\n@@ ")
    return start.lstrip() + rest


def _path(path: str) -> str:
    """A path on one line, with escapes for what cannot be seen. A long one keeps its end, where the name is."""
    shown = "".join(mark if mark.isprintable() else ascii(mark)[1:-1] for mark in path)
    return shown if len(shown) <= PATH_LENGTH else "…" + shown[1 - PATH_LENGTH :]


def _counts(added: int, removed: int) -> str:
    return f"+{added:,} −{removed:,}" if added or removed else ""
