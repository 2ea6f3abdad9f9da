"""What a reload did on one node, and its wording for the terminal, the card and the log."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from core.config.changes import Change
from core.language import LocalizedText, joined

_HEADLINES = {
    "applied": LocalizedText(en="The settings are reloaded.", zh="配置已重新加载。"),
    "unchanged": LocalizedText(
        en="Nothing has changed in the running settings.", zh="运行中的配置没有变化。"
    ),
    "refused": LocalizedText(en="Refused, and nothing was changed.", zh="配置未被接受，没有做任何更改。"),
    "pending": LocalizedText(en="No result yet.", zh="还没有结果。"),
    "offline": LocalizedText(
        en="Offline: it reads its file when it starts.", zh="已离线，下次启动时会读取它的配置文件。"
    ),
}
_CHANGES = {
    "added": LocalizedText(en="{key}: added", zh="{key}：已添加"),
    "removed": LocalizedText(en="{key}: removed", zh="{key}：已删除"),
    "changed": LocalizedText(en="{key}: changed", zh="{key}：已修改"),
}
_FROM_TO = LocalizedText(en="{key}: {old} → {new}", zh="{key}：{old} → {new}")
_NOT_SET = LocalizedText(en="not set", zh="未设置")
_RESTART = LocalizedText(
    en="Not applied until `larkwatch restart`: {keys}.",
    zh="以下各项要运行 `larkwatch restart` 后才生效：{keys}。",
)
_AFTER_NEW = LocalizedText(
    en="Conversations that have begun get these only after /new: {keys}.",
    zh="已开始的对话要发送 /new 后才会用上：{keys}。",
)
_BY_VARIABLE = LocalizedText(
    en="The server's environment overrides the file with: {keys}.",
    zh="服务的以下环境变量优先于配置文件里的值：{keys}。",
)
_BY_MENU = LocalizedText(
    en="What was chosen in /menu overrides the file for: {keys}.",
    zh="以下各项以 /menu 里的选择为准，而非配置文件：{keys}。",
)
_LAPSED = LocalizedText(
    en="What was chosen in /menu gives way to the changed file for: {keys}.",
    zh="配置文件已修改，以下各项在 /menu 里的选择不再生效：{keys}。",
)
_MORE = LocalizedText(en="… and {count} more", zh="……另有 {count} 项")


class ReloadReport(BaseModel, frozen=True):
    node: str
    outcome: Literal["applied", "unchanged", "refused", "pending", "offline"]
    problem: LocalizedText | None = None
    changes: list[Change] = []
    needs_restart: list[str] = []
    needs_new_session: list[str] = []
    overriding_variables: list[str] = []
    overridden_in_menu: list[str] = []
    lapsed_in_menu: list[str] = []

    @property
    def headline(self) -> LocalizedText:
        return _HEADLINES[self.outcome]

    def details(self, most_changes: int | None = None) -> Iterator[LocalizedText]:
        if self.problem:
            yield self.problem
        listed = self.changes[:most_changes]
        yield from map(_worded, listed)
        if len(listed) < len(self.changes):
            yield _MORE.format(count=len(self.changes) - len(listed))
        for wording, keys in (
            (_RESTART, self.needs_restart),
            (_AFTER_NEW, self.needs_new_session),
            (_BY_VARIABLE, self.overriding_variables),
            (_BY_MENU, self.overridden_in_menu),
            (_LAPSED, self.lapsed_in_menu),
        ):
            if keys:
                yield wording.format(keys=LocalizedText(en=", ".join(keys), zh="、".join(keys)))


def reports_in_words(reports: list[ReloadReport]) -> LocalizedText:
    """For the terminal. A single node goes without its name."""
    lines: list[LocalizedText] = []
    for report in reports:
        lines.append(joined([report.node, report.headline], ": ") if len(reports) > 1 else report.headline)
        lines += [joined(["  ", line], "") for line in report.details()]
    return joined(lines)


def _worded(change: Change) -> LocalizedText:
    if change.old is None:
        return _CHANGES[change.kind].format(key=change.key)
    return _FROM_TO.format(key=change.key, old=change.old or _NOT_SET, new=change.new or _NOT_SET)
