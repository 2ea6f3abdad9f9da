"""Commands in a chat, and the command line's `status` and `why`."""

import asyncio
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.process.lock import ServerLock
from bot.process.logs import OUR_PACKAGES, Log, log_files
from bot.wiring import FEATURES
from core.errors import Refusal
from handlers.base.commands import parse_command
from tests.support.agent import texts
from tests.support.idle import idle
from tests.support.model import answer, call, fail, hold

COMMANDS = [command for feature in FEATURES for command in feature.commands]


async def reply_to(clock, saying):
    await clock.advance(seconds=1)
    message = await saying
    await idle()
    return "\n".join(one.text for one in message.chat.from_bot if one.replied_to is message)


def listed(help_text):
    return set(re.findall(r"^/\w+", help_text, re.MULTILINE))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        *(
            (text, ("/help", ""))
            for text in ("/HELP", "／ｈｅｌｐ", "\u3000/ help\n", "/help。", "/help .", "/help！")
        ),
        ("/help\u200b", ("/help", "")),
        ("/Expert\u00a0 GPT-4.1。", ("/expert", "GPT-4.1")),
        *(
            (text, None)
            for text in ("", "/", "。", "help", "/helpful", "/help me", "see /help", "/expert a b")
        ),
    ],
)
def test_commands_as_people_type_them(typed, expected):
    found = parse_command(typed, COMMANDS)
    assert (found and (found[0].name, found[1])) == expected


async def test_the_mention_at_either_end_and_inside_a_post(bot, feishu, clock, mei, group):
    at, words = {"tag": "at", "user_id": feishu.bot_open_id}, {"tag": "text", "text": " /Help "}
    bold = words | {"style": ["bold"]}
    for text in ("@_user_1 /help", "/help @_user_1", "/help@_user_1。", "@_user_1／help"):
        assert "mention me" in await reply_to(clock, mei.says(text, chat=group, mention_bot=True)), text
    for rows in ([[at, words]], [[words], [at]], [[at, bold]]):
        posting = mei.sends("post", {"title": "", "content": rows}, chat=group, mention_bot=True)
        assert "mention me" in await reply_to(clock, posting), rows


async def test_what_is_no_command_here_goes_to_the_agent(agent, mei):
    for text in ("/compact", "/new", "/status of the shop"):
        await mei.says(text)
    assert texts(await agent.watch(timeout=5)) == ["/compact", "/new", "/status of the shop"]
    assert mei.unread() == []


async def test_help_lists_what_applies_to_whom(hosted, feishu, clock, mei, lin):
    await hosted.start(allow_users=[lin.open_id], guest_expert="watch")
    for_owner, for_guest = [listed(await reply_to(clock, person.says("/help"))) for person in (mei, lin)]
    assert {"/help", "/status", "/why"} <= for_guest
    assert {"/new", "/stop", "/interrupt", "/expert"} <= for_owner - for_guest
    stranger = feishu.person("Sam")
    for text in ("/help", "/status"):
        assert await hosted.bot.decision_on(await stranger.says(text)) == ("refused", "stranger")


async def test_status_shows_the_whole_bot_only_to_the_owner_in_private(stopped_bot, clock, mei, lin, group):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    await mei.says("hello")
    *lines, calls, space = (await reply_to(clock, mei.says("/status"))).splitlines()
    assert calls.startswith("Feishu calls this month: ") and space.startswith("Space used: ")
    assert lines == [
        "Expert: watch",
        "No agent is attached.",
        "Waiting here: 1",
        "Whole bot: 1 waiting for an agent, 0 set aside, 0 still to send, 0 not delivered.",
    ]
    await (await bot.attach()).watch()
    assert await reply_to(clock, lin.says("/status")) == "Expert: watch\nAn agent is attached."
    assert "Whole bot" not in await reply_to(clock, mei.says("/status", chat=group, mention_bot=True))


async def test_status_of_a_hosted_conversation(hosted, model, clock, mei):
    await hosted.start()
    assert "(scripted, small, ask)\nNo conversation" in await hosted.command(mei, "/status")
    model.will(held := hold())
    card = await hosted.begin(mei, "go")
    await held.reached.wait()
    assert "Working on a turn." in await hosted.command(mei, "/status")
    held.release()
    await hosted.ended(card)
    assert "Idle." in await hosted.command(mei, "/status")
    await clock.advance(minutes=16)
    assert "Asleep." in await hosted.command(mei, "/status")


async def test_in_chinese(stopped_bot, clock, mei):
    await stopped_bot.start(lang="zh")
    assert "/help：列出这里可用的命令" in await reply_to(clock, mei.says("／help。"))
    assert "没有 Agent 在线" in await reply_to(clock, mei.says("/status"))


@pytest.fixture
def larkwatch(bot, home):
    """Runs a command in a thread that `idle` does not wait for, since the thread waits for the server."""
    lock = ServerLock(home, detached=False)
    lock.announce(bot.url)

    async def run(*arguments):
        await idle()
        return await asyncio.wrap_future(threads.submit(CliRunner().invoke, app, arguments))

    with ThreadPoolExecutor(1) as threads:
        yield run
    lock.release()


async def test_status_on_the_command_line(larkwatch, feishu, agent, mei):
    await mei.says("hello")
    (group,) = (await agent.watch(timeout=5))["messages"]
    feishu.faults.fail("send", code=99991400, status=429, retry_after=600)
    late = await agent.reply(group, "Hi.")
    await mei.says("anyone?")

    result = await larkwatch("status")
    assert result.exit_code == 0
    for words in ("websocket: up", mei.open_id, "claude-code (working)", "1 waiting", "1 queued"):
        assert words in result.output
    assert re.search(rf"{late['delivery_id']}  queued .*99991400", result.output)
    assert json.loads((await larkwatch("status", "--json")).output)["backlog"]["waiting"] == 1

    feishu.faults.outage()
    result = await larkwatch("status")
    assert (result.exit_code, "websocket: up" in result.output) == (1, False)


async def test_why_on_the_command_line(larkwatch, mei, group):
    assert "No event is on record" in (await larkwatch("why")).output
    private, ignored = await mei.says("private words"), await mei.says("chatter", chat=group)

    async def told_of(*arguments):
        output = (await larkwatch("why", *arguments)).output
        assert "private words" not in output
        return re.findall(r"^om_\w+", output, re.MULTILINE)

    assert await told_of() == [private.id, ignored.id]
    assert await told_of(private.id) == [private.id]
    assert (
        await told_of("--chat", group.id)
        == await told_of(group.id)
        == await told_of("-n", "1")
        == [ignored.id]
    )
    assert "\n  2027-01-04 08:00:00 UTC+8  Ignored: in a group" in (await larkwatch("why", ignored.id)).output
    (story,) = json.loads((await larkwatch("why", ignored.id, "--json")).output)["stories"]
    assert (story["outcome"], story["reason"]) == ("ignored", "not_mentioned")
    refusal = (await larkwatch("why", "om_unknown")).exception
    assert isinstance(refusal, Refusal)
    assert "no record of that message" in str(refusal)


async def test_why_searches_on_the_command_line(larkwatch, agent, mei, group):
    assert "Found no such request" in (await larkwatch("why", "--unanswered")).output
    answered = await mei.says("磁盘 is full")
    await agent.reply((await agent.watch(timeout=5))["messages"][0], "Cleared.")
    waiting = await mei.says("the 磁盘 \x1b[2J again")
    await mei.says("chatter", chat=group)

    output = (await larkwatch("why", "磁盘", "--from", "mei", "--date", "today")).output
    assert re.findall(r"^(om_\w+).* (\w+)$", output, re.M) == [
        (answered.id, "Answered"),
        (waiting.id, "Waiting"),
    ]
    assert "> 磁盘 is full" in output and "\x1b" not in output
    assert re.findall(r"^om_\w+", (await larkwatch("why", "is", "FULL")).output, re.M) == [answered.id]
    assert re.findall(r"^om_\w+", (await larkwatch("why", "--unanswered")).output, re.M) == [waiting.id]
    assert "Older events match too" in (await larkwatch("why", "磁盘", "-n", "1")).output


async def test_the_command_line_in_chinese(larkwatch, agent, monkeypatch):
    monkeypatch.setenv("LARKWATCH_LANG", "zh")
    assert re.search(r"在线 Agent +claude-code \(两次监听之间\)", (await larkwatch("status")).output)


async def test_why_is_in_the_terminals_language_and_not_the_servers(larkwatch, mei, monkeypatch):
    await mei.says("hello")
    monkeypatch.setenv("LARKWATCH_LANG", "zh")
    assert "Received" not in (story := (await larkwatch("why")).stdout)
    assert "收到" in story


def test_the_command_line_without_a_server():
    assert "start it with `larkwatch serve`" in str(CliRunner().invoke(app, ["why"]).exception)


@pytest.mark.parametrize("as_json", [False, True])
async def test_the_log_of_a_conversation_has_its_facts_and_none_of_its_words(
    hosted, feishu, model, home, caplog, mei, as_json
):
    for package in ("", *OUR_PACKAGES):
        caplog.set_level(logging.WARNING, package)  # So that the levels are put back afterwards.
    log = Log(home, as_json=as_json)
    try:
        await hosted.start()
        field = {"name": "pin", "label": "Pin", "type": "password"}
        model.will(call("feishu_im_send_form", title="SECRET title", fields=[field]), answer("SECRET answer"))
        await hosted.ask(mei, "SECRET question")
        model.will(fail(400, "Cannot parse: SECRET question"))
        await mei.submits(mei.last_card, {"Pin": "SECRET pin"})
        await hosted.until(lambda: "Retry" in mei.last_card.buttons)
        await hosted.command(mei, "/why")
    finally:
        log.close()

    written = log_files(home)[1].read_text()
    for secret in ("SECRET", feishu.app_secret, home.operator_token()):
        assert secret not in written
    line = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d (?:INFO|WARNING) +[\w.]+: (.+)"
    facts = [
        json.loads(one)["message"] if as_json else re.fullmatch(line, one)[1] for one in written.splitlines()
    ]
    assert f"Event {mei.chat.messages[0].id} (im.message.receive_v1): accepted, queued" in facts
    assert "Turn 1 of session 1: succeeded" in facts
    assert any(re.fullmatch(r"Delivery dl_\w+ to oc_\w+: sent", fact) for fact in facts)
