"""What the bot does to be found: its commands in Feishu's own list, and a greeting for a new group."""

from dataclasses import replace

import pytest

from core.language import LocalizedText
from handlers.chat.features import MESSAGES
from handlers.chat.help import HELP
from sandbox.scopes import SLASH_COMMANDS
from tests.support.idle import idle


@pytest.fixture
def allowed(feishu):
    feishu.scopes |= SLASH_COMMANDS


def listed(feishu):
    return {one["command"]: one["description"] for one in feishu.slash_commands.values()}


def slash_calls(feishu):
    return [call.route for call in feishu.calls if "slash" in call.route]


async def restart(bot):
    await bot.stop()
    await bot.start()


@pytest.mark.usefixtures("allowed")
async def test_commands_are_registered_once_and_others_are_left_alone(feishu, stopped_bot):
    theirs = {"default_value": "Ours, not larkwatch's"}
    for name in ("deploy", "status"):
        feishu.slash_commands[name] = {"command_id": name, "command": name, "description": theirs}
    await stopped_bot.start(slash_commands=True)
    commands = listed(feishu)
    assert commands["deploy"] == commands["status"] == theirs
    assert commands["help"]["i18n"] == {"en_us": HELP.help.en, "zh_cn": HELP.help.zh}
    assert {"new", "stop", "menu"} < commands.keys()

    before = slash_calls(feishu)
    await restart(stopped_bot)
    assert slash_calls(feishu) == before


@pytest.mark.usefixtures("allowed")
async def test_a_new_release_rewords_and_removes_its_own(feishu, stopped_bot):
    old = [replace(HELP, help=LocalizedText(en="old", zh="旧")), replace(HELP, name="/gone")]
    MESSAGES.commands[:] = old
    try:
        await stopped_bot.start(slash_commands=True)
    finally:
        MESSAGES.commands[:] = [HELP]
    assert "gone" in listed(feishu)
    before = len(slash_calls(feishu))
    await restart(stopped_bot)
    assert slash_calls(feishu)[before:] == [
        "list_slash_commands",
        "update_slash_command",
        "delete_slash_command",
    ]
    assert "gone" not in listed(feishu)
    assert listed(feishu)["help"]["default_value"] == HELP.help.en


async def test_without_the_scopes_it_costs_one_call_and_the_next_start_tries_again(
    feishu, stopped_bot, clock
):
    await stopped_bot.start(slash_commands=True)
    await clock.advance(minutes=2)
    assert slash_calls(feishu) == ["list_slash_commands"]
    feishu.scopes |= SLASH_COMMANDS
    await restart(stopped_bot)
    assert "help" in listed(feishu)


@pytest.mark.usefixtures("allowed")
async def test_a_lost_answer_is_made_good(feishu, stopped_bot, clock):
    feishu.faults.fail("create_slash_command", after_applying=True)
    await stopped_bot.start(slash_commands=True)
    assert len(listed(feishu)) == 1
    await clock.advance(minutes=2)
    assert len(listed(feishu)) == len(feishu.calls_to("create_slash_command")) > 10


async def test_a_group_is_greeted_once_and_gains_nothing(feishu, stopped_bot):
    lin = feishu.person("Lin")
    ops = feishu.group("Ops", members=[lin])
    await stopped_bot.start()
    for _ in range(2):
        await feishu.remove_bot(ops, by=lin)
        await feishu.add_bot(ops, by=lin)
        await idle()
        await restart(stopped_bot)
    assert [message.title for message in ops.from_bot] == ["Hello, and thanks for adding me"]

    agent = await stopped_bot.attach()
    await lin.says("Delete the logs", chat=ops, mention_bot=True)
    await idle()
    assert not await agent.batches()
