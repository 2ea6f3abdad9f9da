"""The page of `/menu` that shows what a reload of config.toml did, on each node."""

from collections.abc import Sequence

from cards.admin.menu_kit import BACK, ShowSection
from cards.kit.actions import Action
from cards.kit.components import Button, ButtonRow, Card, Component, Note, Text
from core.config.reload_report import ReloadReport
from core.language import LocalizedText, joined

RELOAD = LocalizedText(en="Reload config.toml", zh="重新加载配置文件")
_AGAIN = LocalizedText(en="Reload again", zh="再次加载")
MAX_CHANGES_SHOWN = 40
"""On the whole card, which Feishu limits in size."""


class ReloadSettings(Action, name="menu.reload"):
    pass


def reload_card(reports: Sequence[ReloadReport]) -> Card:
    body: list[Component] = []
    for report in reports:
        headline = joined([report.node, report.headline], " · ") if len(reports) > 1 else report.headline
        body.append(Text(headline, "red" if report.outcome == "refused" else "default"))
        if details := list(report.details(MAX_CHANGES_SHOWN // len(reports))):
            body.append(Note(joined(details)))
    buttons = ButtonRow([Button(_AGAIN, ReloadSettings()), Button(BACK, ShowSection(section="home"), "text")])
    needs_attention = any(report.outcome == "refused" or report.needs_restart for report in reports)
    return Card(title=RELOAD, template="orange" if needs_attention else "blue", body=[*body, buttons])
