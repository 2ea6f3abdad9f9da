"""Who changed what is recorded with the change, without secrets, and shown in the console."""

import json

import pytest

from bot.server import Server
from bot.wiring import open_services
from core.config.settings import Settings
from handlers.base.audit import BY_SERVER, record_change
from handlers.base.paging import PAGE_SIZE
from sandbox.scopes import APP_INFO
from tests.support.console import Console
from tests.support.people import let_in
from tests.support.schedules import Conversation, schedule


async def log_of(bot):
    return (await bot.call("change_list"))["changes"][::-1]


async def test_each_change_is_recorded_with_who_made_it_and_how(hosted, menu, mei, lin, topics):
    bot = (await hosted.start(admins=[lin.open_id])).bot
    await menu.press(await menu.send("/collab on", topics, by=lin), "Let them", by=lin)
    await menu.press(await menu.open("Assistant settings"), "Save", {"Default expert": "coder"})
    monitor = await bot.call("monitor_add", name="Grafana", chat_id=topics.id)
    await bot.call("monitor_remove", name="Grafana")
    number = await schedule(bot, "every 1h", "Check CI", schedule_type="message")
    await bot.call("schedule_update", schedule_id=number, spec="every 2h")
    async with Console(bot) as console:
        await console.sign_in()
        await console.post(f"/schedules/{number}/pause")
    await menu.send("/expert assistant", by=lin)
    hook = await Conversation(hosted, lin).call("hook_create", name="Deploys")

    log = await log_of(bot)
    assert [(one["via"], one["person"], one["kind"], one["action"]) for one in log] == [
        ("chat", lin.open_id, "group", "changed"),
        ("chat", mei.open_id, "settings", "changed"),
        ("cli", None, "group", "changed"),
        ("cli", None, "monitor", "created"),
        ("cli", None, "monitor", "removed"),
        ("cli", None, "schedule", "created"),
        ("cli", None, "schedule", "changed"),
        ("console", None, "schedule", "paused"),
        ("tool", lin.open_id, "hook", "created"),
    ]
    assert (log[0]["before"]["collaboration"], log[0]["after"]["collaboration"]) == (False, True)
    assert (log[6]["before"], log[6]["after"]) == ({"when": "every 1h"}, {"when": "every 2h"})
    assert not any(made["url"].rpartition("/")[2] in json.dumps(log) for made in (monitor, hook))


async def test_a_restart_records_what_was_edited_meanwhile(bot, lin):
    await bot.restart(port=0)
    await bot.restart(port=0, admins=[lin.open_id])
    (entry,) = await log_of(bot)
    assert (entry["via"], entry["before"], entry["after"]) == (
        "server",
        {"admins": "none"},
        {"admins": lin.open_id},
    )


async def test_a_change_that_is_rolled_back_leaves_no_entry_and_no_secret_is_kept(stopped_bot, clock):
    secrets = {
        "app_secret": "hunter2",
        "runtimes": {"claude": {"env": {"KEY": "hunter2"}}},
        "prompt": "Post to https://me:hunter2@example.com/hooks/hunter2?token=hunter2 with sk-0123456789abcdefghijkl",
    }

    async def change(tx, *, fails):
        await record_change(tx, clock, BY_SERVER, "settings", "changed", after=secrets)
        if fails:
            raise ZeroDivisionError

    stopped_bot.home.create()
    parts = (Settings(**stopped_bot.settings), stopped_bot.home, clock)
    async with open_services(*parts, Server(*parts)) as services:
        with pytest.raises(ZeroDivisionError):
            await services.database.write(lambda tx: change(tx, fails=True))
        await services.database.write(lambda tx: change(tx, fails=False))
    bot = await stopped_bot.start()
    assert [entry["after"] for entry in await log_of(bot)] == [
        {
            "app_secret": "***",
            "runtimes.claude.env.KEY": "***",
            "prompt": "Post to https://example.com/… with ***",
        }
    ]


async def test_the_console_pages_through_the_log_in_both_languages(bot):
    number = await schedule(bot, "every 1h", "<b>Check</b>", schedule_type="message")
    for count in range(PAGE_SIZE):
        await bot.call("schedule_set_enabled", schedule_id=number, enabled=bool(count % 2))
    async with Console(bot) as console:
        await console.sign_in()
        newest = await console.get("/changes", lang="en")
        assert newest.html.count('id="change-') == PAGE_SIZE and "Created" not in newest.text
        cursor = (await bot.call("change_list"))["next_cursor"]
        assert f"cursor={cursor}" in newest.html
        oldest = await console.get("/changes", cursor=cursor, lang="zh")
        assert "通过命令行" in oldest.text and "&lt;b&gt;Check" in oldest.html
        assert "没有变更记录" in (await console.get("/changes", kind="hook", lang="zh")).text
        assert (await console.get("/changes", kind="nonsense")).status == 404


async def test_the_log_is_kept_for_a_year_whatever_else_is_pruned(bot):
    await schedule(bot, "cron 0 9 1 1 *", schedule_type="message")
    for days, left in ((364, 1), (2, 0)):
        bot.rows("UPDATE audit_entry SET at = at - ?", days * 86_400_000_000)
        await bot.call("prune", older_than_days=1, remove=True)
        assert len(await log_of(bot)) == left


async def test_a_chosen_model_and_what_a_groups_removal_closes_are_recorded(
    hosted, feishu, menu, lin, topics
):
    bot = (await hosted.start(admins=[lin.open_id])).bot
    await menu.send("/model large", by=lin)
    await menu.press(await menu.send("/collab on", topics), "Let them")
    await feishu.remove_bot(topics)
    await hosted.clock.advance(seconds=1)
    chosen, _, closed = await log_of(bot)
    assert (chosen["person"], chosen["subject"], chosen["after"]) == (
        lin.open_id,
        lin.chat.id,
        {"model": "large"},
    )
    assert (closed["via"], closed["after"]) == ("server", {"collaboration": False})


async def test_a_new_owner_is_recorded(stopped_bot, feishu, lin):
    feishu.scopes.remove(APP_INFO)
    bot = await stopped_bot.start()
    await lin.says(bot.owner_codes[0])
    await bot.clock.advance(seconds=1)
    assert [(one["person"], one["after"]) for one in await log_of(bot)] == [
        (lin.open_id, {"owner": lin.open_id})
    ]


async def test_a_group_that_was_let_in_is_shown_by_name(bot, menu, group):
    await let_in(menu, groups=[group])
    assert (await bot.call("change_list"))["names"][group.id] == "Team"
