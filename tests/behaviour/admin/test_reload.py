"""`larkwatch reload`: config.toml applies to a running server, and a bad one changes nothing."""

from core.config.changes import NEEDS_RESTART, RELOADS
from core.config.settings import Settings


def keys(report):
    return [change["key"] for change in report["changes"]]


def test_every_setting_is_classed_as_reloading_or_as_needing_a_restart():
    assert sorted(NEEDS_RESTART + RELOADS) == sorted(Settings.model_fields)


async def test_smoke(bot, menu):
    report = await bot.reload(max_agents=8, port=1)
    assert keys(report) == ["max_agents"] and report["needs_restart"] == ["port"]
    bot.write_config(max_agents=9)
    card = await menu.open("Reload config.toml")
    assert "max_agents: 8 → 9" in card.text
