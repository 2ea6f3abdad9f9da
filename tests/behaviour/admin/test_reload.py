"""`larkwatch reload`: config.toml applies to a running server, and a bad one changes nothing."""

import logging

import pytest

from core.config.changes import NEEDS_RESTART, RELOADS
from core.config.settings import Settings
from sandbox.scopes import SLASH_COMMANDS
from tests.support.agent import texts
from tests.support.idle import idle
from tests.support.schedules import notices, runs, schedule


def keys(report):
    return [change["key"] for change in report["changes"]]


def test_every_setting_is_classed_as_reloading_or_as_needing_a_restart():
    assert sorted(NEEDS_RESTART + RELOADS) == sorted(Settings.model_fields)


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        pytest.param('timezone = "UTC', "a quote, bracket or comma", id="syntax"),
        pytest.param("max_agents = 0", "max_agents is not valid", id="value"),
        pytest.param("max_agent = 3", "the nearest is max_agents", id="unknown key"),
        pytest.param('default_expert = "nobody"', "default_expert is 'nobody'", id="across settings"),
        pytest.param('transport = "webhook"', "needs encrypt_key", id="what only a start checked"),
    ],
)
async def test_a_bad_file_is_refused_by_its_line_and_changes_nothing(bot, lines, complaint):
    bot.write_config()
    good = bot.home.config.read_text()
    bot.home.config.write_text(f"poll_budget = 7\n{lines}\n{good}")
    (report,) = (await bot.call("reload"))["nodes"]
    assert report["outcome"] == "refused"
    assert "config.toml, line 2: " in report["problem"]["en"] and complaint in report["problem"]["en"]
    assert (await bot.reload())["outcome"] == "unchanged"


async def test_an_emptied_file_is_refused(bot):
    bot.write_config()
    bot.home.config.write_text("")
    (report,) = (await bot.call("reload"))["nodes"]
    assert "is missing or empty" in report["problem"]["en"]


async def test_what_needs_a_restart_is_named_each_time_and_keeps_its_value(bot):
    report = await bot.reload(max_agents=8, node_name="other")
    assert (keys(report), report["needs_restart"]) == (["max_agents"], ["node_name"])
    (node,) = (await bot.call("status"))["nodes"]
    assert node["max_agents"] == 8 and node["name"] != "other"
    assert (await bot.reload())["needs_restart"] == ["node_name"]

    report = await bot.reload(app_id="cli_another", allow_users=["ou_of_another_app"])
    assert report["outcome"] == "unchanged" and {"app_id", "allow_users"} < set(report["needs_restart"])


async def test_the_card_the_log_and_the_audit_say_what_changed_and_no_secret(hosted, menu, caplog):
    caplog.set_level(logging.INFO, "handlers")
    bot = (await hosted.start()).bot
    runtimes = bot.settings["runtimes"]
    bot.write_config(
        max_agents=9,
        encrypt_key="hush-1",
        runtimes={
            "scripted": runtimes["scripted"] | {"base_url": "http://me:hush-2@127.0.0.1:9"},
            "tester": runtimes["tester"] | {"command": ["agent", "--key=hush-3"], "env": {"model": "hush-4"}},
        },
        connections={"ops": {"kind": "slack", "url": "http://127.0.0.1:9/hush-5"}},
    )
    card = await menu.open("Reload config.toml")
    for said in (
        "max_agents: 4 → 9",
        "encrypt_key: changed",
        "connections.ops: added",
        "tester.env: changed",
    ):
        assert said in card.text and said in caplog.text
    assert "connections.ops：已添加" in str(card.card)
    (entry,) = bot.rows("SELECT * FROM audit_entry WHERE kind = 'reload'")
    assert entry["person"] == menu.owner.open_id and "max_agents" in str(entry["after"])
    assert "hush" not in f"{card.card} {caplog.text} {dict(entry)}"


async def test_only_the_owner_or_an_admin_may_press_the_button(bot, menu, lin):
    await bot.reload(admins=[lin.open_id])
    card = await menu.send("/menu", by=lin)
    bot.write_config(admins=[])
    await menu.press(card, "Reload config.toml", by=lin)
    assert f"admins: {lin.open_id} → none" in card.text
    bot.write_config(max_agents=9)
    await menu.press(card, "Reload again", by=lin)
    assert keys(await bot.reload()) == ["max_agents"]


async def test_variables_and_the_menu_still_win_and_it_says_so(hosted, menu, monkeypatch):
    bot = (await hosted.start()).bot
    await menu.press(await menu.open("Assistant settings"), "Save", {"Default expert": "coder"})
    monkeypatch.setenv("LARKWATCH_MAX_AGENTS", "4")
    report = await bot.reload(max_agents=8)
    assert report["outcome"] == "unchanged"
    assert report["overriding_variables"] == ["LARKWATCH_MAX_AGENTS"]
    assert report["overridden_in_menu"] == ["default_expert"]
    assert "Default expert: coder" in (await menu.send("/menu")).text

    report = await bot.reload(default_expert="watch")
    assert (report["overridden_in_menu"], report["lapsed_in_menu"]) == ([], ["default_expert"])
    assert "Default expert: watch" in (await menu.send("/menu")).text


async def test_a_new_token_replaces_the_old_and_a_reload_still_gets_in(bot):
    async def accepts(token):
        return (await bot.request("GET", "/metrics", token=token)).status == 200

    await bot.reload(token="the first")
    assert await accepts("the first") and not await accepts(bot.home.operator_token())
    await bot.reload(token="the second")
    assert await accepts("the second") and not await accepts("the first")
    assert (await bot.request("POST", "/api/reload", token="the first", json={})).status == 401


async def test_a_new_app_secret_is_tried_before_it_is_used(bot, feishu, mei, menu, clock):
    report = await bot.reload(app_secret="a typing mistake")
    assert "line 2: Feishu does not accept this app_secret" in report["problem"]["en"]

    feishu._tenant.app_secret = "the secret after a reset"
    assert keys(await bot.reload(app_secret="the secret after a reset")) == ["app_secret"]
    await clock.advance(hours=3)  # The token that the old secret got has expired.
    assert await menu.send("/menu")


async def test_language_tools_and_budget_follow(hosted, menu, monkeypatch):
    async def tools():
        return {tool.name for tool in (await bot.clock.run(agent.client.list_tools())).tools}

    bot = (await hosted.start()).bot
    agent = await bot.attach()
    before = await tools()
    monkeypatch.delenv("LARKWATCH_LANG")
    await bot.reload(lang="zh", workspace_tools=[], monthly_budget=777)
    assert await tools() < before
    assert "777" in str(await bot.call("status"))
    assert not (await menu.send("/stop")).text.isascii()


async def test_a_new_holiday_moves_a_workday_schedule(bot, mei, clock):
    made = await schedule(bot, "workday 09:00", schedule_type="message")
    await bot.reload(holidays=["2027-01-04"])
    await clock.move_to("2027-01-05T10:00:00+08:00")
    assert [run["due_at"][:10] for run in await runs(bot, made)] == ["2027-01-05"]


async def test_slash_commands_are_registered_once_switched_on(bot, feishu):
    feishu.scopes |= SLASH_COMMANDS
    await bot.reload(slash_commands=True)
    assert feishu.slash_commands


async def test_the_pause_that_ends_a_batch_follows(hosted, mei, clock):
    bot = (await hosted.start()).bot
    await bot.reload(batch_ms=5000)
    await mei.says("one")
    await clock.advance(seconds=1)
    assert hosted.turns() == []
    await clock.advance(seconds=5)
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"])


async def test_someone_is_let_in_without_a_restart(bot, agent, lin):
    await bot.reload(allow_users=[lin.open_id])
    await lin.says("Hello")
    assert texts(await agent.watch()) == ["Hello"]


async def test_a_signal_has_nobody_to_answer_so_a_refusal_goes_to_the_owner(bot, mei):
    bot.write_config(max_agents=0)
    bot.server.asked_to_reload.set()
    await idle()
    (notice,) = notices(mei, "was not reloaded")
    assert "max_agents is not valid" in notice.text


async def test_a_webhook_takes_its_new_token(stopped_bot, feishu, mei, menu):
    bot = await stopped_bot.start(transport="webhook", verification_token="the old one")
    await bot.reload(verification_token="the new one")
    await feishu.use_webhook(f"{bot.url}/feishu/events", verification_token="the new one")
    assert await menu.send("/menu")


async def test_pruning_that_was_off_at_the_start_can_be_switched_on(stopped_bot, menu, clock):
    bot = await stopped_bot.start(retention_days=0)
    await menu.send("/menu")
    await bot.reload(retention_days=1)
    assert bot.rows("SELECT 1 FROM delivery")
    await clock.advance(days=33)
    assert not bot.rows("SELECT 1 FROM delivery")
