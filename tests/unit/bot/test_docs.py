import re
from pathlib import Path

from bot.wiring import FEATURES
from handlers.base.app_requirements import REQUIREMENTS, events_to_ask_for
from handlers.base.user_scopes import MODULES

PAGE = (Path(__file__).parents[3] / "docs" / "feishu-setup.md").read_text(encoding="utf-8")


def row_of(requirement):
    cells = ([scope.name for scope in requirement.scopes], requirement.events, requirement.callbacks)
    listed = " | ".join(", ".join(f"`{name}`" for name in cell) for cell in cells)
    return f"| {requirement.feature.en} | {listed} |"


def test_the_table_of_scopes_and_events_is_the_codes():
    section = PAGE.partition("## Scopes and events")[2].partition("\n## ")[0]
    _header, *rows = re.findall(r"^\| .*", section, re.MULTILINE)
    assert rows == [row_of(requirement) for requirement in REQUIREMENTS]


def test_the_table_of_user_scopes_is_the_codes():
    for module, reach in MODULES.items():
        listed = ", ".join(f"`{scope}`" for scope in reach.scopes)
        assert f"| `{module}` | {listed} |" in PAGE


def test_setup_asks_for_exactly_the_feishu_events_that_are_handled():
    handled = {event for feature in FEATURES for event in feature.events if re.search(r"_v\d+$", event)}
    assert handled == set(events_to_ask_for())
