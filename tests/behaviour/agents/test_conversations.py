"""`/sessions` and `/resume`: earlier conversations, and those begun in a terminal."""

import asyncio
import subprocess

import pytest

from tests.behaviour.admin.test_model_command import setup_of
from tests.behaviour.agents.test_grants import asks, grant
from tests.support import acp_agent
from tests.support.conversations import card_of, press
from tests.support.model import hold
from tests.support.retention import away, count

UUID = "0c9e7f52-1b1d-4c58-9d0a-3f6a1e2b7c44"


@pytest.fixture
def in_terminal(tmp_path, shop):
    def begin(name, prompt, folder=shop, **more):
        acp_agent.begin_in_terminal(tmp_path, name, folder, prompt, **more)
        return tmp_path / ".acp-agent" / name

    return begin


async def test_new_cd_and_expert_lose_nothing_even_after_a_kill(hosted, model, mei, shop):
    await hosted.start("coder")
    await hosted.command(mei, f"/cd {shop}")
    await hosted.ask(mei, "my port is 8081")
    await hosted.command(mei, "/expert assistant")
    await hosted.ask(mei, "my host is db-3")
    await hosted.command(mei, "/new")
    await hosted.bot.kill()
    await hosted.bot.start()

    card = await card_of(hosted, mei, "/resume")
    assert card.text.index("my host is db-3") < card.text.index("my port is 8081")
    await press(hosted, mei, card, "Resume", beside="8081")
    assert "Resumed “my port is 8081” with coder. It works in ~/商店 shop." in card.text
    said = (await hosted.ask(mei, "!cwd !recall")).text
    assert str(shop) in said and "8081" in said and "db-3" not in said

    assert "/resume 1 goes back" in await hosted.command(mei, "/resume ＃２")
    await hosted.ask(mei, "which host?")
    assert "db-3" in model.requests[-1].text and "8081" not in model.requests[-1].text
    assert await hosted.command(mei, "/resume 2") == "That is the current conversation."


async def test_grants_the_mode_and_the_model_come_back_with_their_conversation(hosted, mei, shop):
    await hosted.start("coder", coder={"workspace": str(shop)})
    await grant(hosted, mei, "!ask make test")
    await hosted.command(mei, "/mode accept edits")
    await hosted.command(mei, "/model large")
    await hosted.command(mei, "/new")
    assert await asks(hosted, mei, "!ask make test")
    await hosted.bot.kill()
    await hosted.bot.start()
    await hosted.command(mei, "/resume 1")
    assert (await setup_of(hosted, mei))[0] == "large"
    assert not await asks(hosted, mei, "!ask make test")
    assert not await asks(hosted, mei, "!edit report.txt shorter")


async def test_resuming_stops_the_turn_that_is_running(hosted, model, mei):
    await hosted.start()
    await hosted.ask(mei, "first")
    await hosted.command(mei, "/new")
    model.when("second", thinking := hold())
    card = await hosted.begin(mei, "second")
    await thinking.reached.wait()
    assert "/resume 2 goes back" in await hosted.command(mei, "/resume FIRST")
    assert (await hosted.ended(card)).title == "Stopped"


async def test_words_and_pages_find_a_conversation(hosted, mei):
    await hosted.start()
    for words in ("fix login", "fix 支付", "write docs", "plan trip", "tidy up"):
        await hosted.ask(mei, words)
        await hosted.command(mei, "/new")
    card = await card_of(hosted, mei, "/sessions")
    assert "fix login" not in card.text and "terminal" not in card.text
    await mei.clicks(card, "Next")
    assert "fix login" in card.text and "tidy up" not in card.text

    assert (await card_of(hosted, mei, "/resume fix")).buttons == ["Resume", "Resume"]
    assert "Resumed “fix 支付”" in await hosted.command(mei, "/resume 支付")
    await hosted.finished(await hosted.bot.call("task_submit", task="Count."))
    (task,) = hosted.bot.rows("SELECT session_id FROM task")
    for typed in ("deploy", "999", "9" * 30, task["session_id"]):
        assert "No conversation here matches" in await hosted.command(mei, f"/resume {typed}")
    assert await hosted.bot.decision_on(mei.chat.messages[-2]) == ("refused", "cannot_resume")


async def test_a_conversation_whose_expert_is_gone_says_so(hosted, mei):
    await hosted.start("coder")
    await hosted.ask(mei, "hello")
    await hosted.command(mei, "/expert assistant")
    experts = {"assistant": hosted.bot.settings["experts"]["assistant"]}
    await hosted.bot.restart(experts=experts, default_expert="assistant")
    card = await card_of(hosted, mei, "/sessions")
    assert "no longer in the settings" in card.text and not card.buttons
    assert "no longer in the settings" in await hosted.command(mei, "/resume 1")


async def test_retention_counts_from_leaving_and_says_so(hosted, model, mei):
    await hosted.start(retention_days=20)
    await hosted.ask(mei, "my port is 8081")
    await away(hosted.bot, days=40)
    assert "which is kept for 20 day(s)" in await hosted.command(mei, "/new")
    await away(hosted.bot, days=19)
    assert "kept for 20 day(s) after you leave it" in (await card_of(hosted, mei, "/sessions")).text
    await hosted.command(mei, "/resume 1")
    await hosted.ask(mei, "which port?")
    assert "8081" in model.requests[-1].text

    await hosted.command(mei, "/new")
    await away(hosted.bot, days=21)
    assert count(hosted.bot, "memory") == 0


async def test_a_guest_resumes_only_their_own_and_gains_no_reach(hosted, model, mei, lin, shop, in_terminal):
    in_terminal(UUID, "my salary")
    await hosted.start(
        assistant={"workspace": str(shop)}, allow_users=[lin.open_id], guest_expert="assistant"
    )
    for person, words in ((mei, "my salary"), (lin, "my port is 8081")):
        await hosted.ask(person, words)
        await hosted.command(person, "/new")
    for typed in ("1", "salary", UUID):
        assert "No conversation here matches" in await hosted.command(lin, f"/resume {typed}")
    card = await card_of(hosted, lin, "/sessions")
    assert "8081" in card.text and not any(word in card.text for word in ("salary", "shop", "terminal"))
    assert "shop" not in await hosted.command(lin, "/resume 8081 port") + await hosted.command(lin, "/status")
    await hosted.ask(lin, "which port?")
    assert "8081" in model.requests[-1].text

    await hosted.command(lin, "/new")
    await hosted.bot.stop()
    await hosted.start()
    assert "no longer open to you" in (await press(hosted, lin, card, "Resume", beside="8081")).toast
    await hosted.bot.restart(allow_users=[])
    assert "ended the access" in (await press(hosted, lin, card, "Resume", beside="8081")).toast


async def test_a_former_owner_cannot_resume_what_had_the_owners_rights(hosted, mei, lin):
    await hosted.start(guest_expert="assistant")
    await hosted.ask(mei, "hello")
    await hosted.command(mei, "/new")
    card = await card_of(hosted, mei, "/sessions")
    await hosted.bot.restart(owner_open_id=lin.open_id, allow_users=[mei.open_id])
    assert "can no longer be resumed" in (await press(hosted, mei, card, "Resume", beside="hello")).toast


async def test_in_a_group_each_topic_has_its_own_and_the_card_is_its_askers(hosted, model, mei, lin, topics):
    await hosted.start()
    where = {"chat": topics, "mention_bot": True}
    first = await hosted.ask(mei, "my port is 8081", **where)
    second = await hosted.ask(mei, "something else", **where)
    await hosted.command(mei, "/new", reply_to=first, **where)
    assert "Each topic here" in await hosted.command(mei, "/sessions", **where)
    assert "No conversation" in await hosted.command(mei, "/resume 1", reply_to=second, **where)

    card = await card_of(hosted, mei, "/sessions", reply_to=first, **where)
    assert "for someone else" in (await press(hosted, lin, card, "Resume", beside="8081")).toast
    await press(hosted, mei, card, "Resume", beside="8081")
    await hosted.ask(mei, "which port?", reply_to=first, **where)
    assert "8081" in model.requests[-1].text


async def test_an_attached_agent_gets_a_plain_word_and_a_hosted_conversation_can_be_had_back(hosted, mei):
    await hosted.start("watch")
    for command in ("/sessions", "/resume 1", "/cd ~"):
        assert "attached from outside" in await hosted.command(mei, command)
    await hosted.command(mei, "/expert assistant")
    await hosted.ask(mei, "hello")
    await hosted.command(mei, "/expert watch")
    assert "Resumed “hello”" in await hosted.command(mei, "/resume hello")
    assert "OK" in (await hosted.ask(mei, "again")).text


async def test_a_terminals_conversation_goes_on_in_a_fork_in_its_folder(hosted, mei, shop, in_terminal):
    original = in_terminal("begun", "my port is 8081", held=True)
    before = original.read_text()
    await hosted.start("coder")
    await hosted.ask(mei, "one of ours")
    card = await card_of(hosted, mei, "/sessions")
    assert card.buttons == ["Resume"] and "the terminal can stay open" in card.text
    await press(hosted, mei, card, "Resume", beside="8081")
    assert "It goes on in a copy" in card.text
    await hosted.bot.kill()
    await hosted.bot.start()

    said = (await hosted.ask(mei, "my host is db-3 !cwd !recall !echo")).text
    assert str(shop) in said and "8081" in said and "You are working in Feishu" in said
    await hosted.bot.restart()
    assert "db-3" in (await hosted.ask(mei, "!recall")).text
    assert original.read_text() == before


async def test_an_agent_that_cannot_fork_says_so_and_resumes_in_place(hosted, mei, in_terminal):
    original = in_terminal(UUID, "my port is 8081")
    await hosted.start("coder", flags=["--no-fork"])
    assert "Quit it in the terminal first" in (await card_of(hosted, mei, "/sessions")).text
    assert "Quit it in the terminal first" in await hosted.command(mei, f"/resume {UUID[:8]}")
    assert "8081" in (await hosted.ask(mei, "my host is db-3 !recall")).text
    assert "db-3" in original.read_text()

    await hosted.command(mei, "/new")
    assert "Resumed “my port is 8081”" in await hosted.command(mei, f"/resume claude --resume {UUID}")


async def test_the_list_goes_past_empty_pages_and_marks_unsafe_folders(
    hosted, mei, shop, tmp_path, in_terminal
):
    for number in range(5):
        in_terminal(f"gone-{number}", "in a deleted folder", tmp_path / "gone", at="2027-01-03T00:00:00Z")
    in_terminal("at-home", "begun at home", tmp_path, at="2027-01-02T00:00:00Z")
    in_terminal("old", "my port is 8081\0, cut within \ud83d", at="1 day ago")
    await hosted.start("coder", coder={"workspace": str(shop)}, flags=["--list-by-folder"])
    card = await card_of(hosted, mei, "/sessions")
    assert "8081" in card.text and "at home" not in card.text and "/cd there first" in card.text

    await hosted.bot.stop()
    await hosted.start("coder", coder={"workspace": str(shop)})
    card = await card_of(hosted, mei, "/sessions")
    assert card.buttons == ["Resume"] and "deleted" not in card.text and "/cd there" not in card.text
    assert "begun at home" in card.text and "keeps its secrets" in card.text
    assert "keeps its secrets" in await hosted.command(mei, "/resume at home")


@pytest.mark.parametrize(
    ("flag", "words"), [("--no-list", "does not list its conversations"), ("--mute", "no list in 45 seconds")]
)
async def test_an_agent_that_gives_no_list_is_told_plainly_even_after_a_kill(hosted, mei, flag, words):
    await hosted.start("coder", flags=["--mute"])
    card = await hosted.begin(mei, "/sessions")
    assert "Asking the agent" in card.text
    await hosted.bot.kill()
    await hosted.start("coder", flags=[flag])
    if flag == "--mute":
        await hosted.clock.advance(seconds=45)
    await hosted.until(lambda: words in card.text)


async def test_a_late_list_is_not_drawn_over_a_card_that_was_used(hosted, mei):
    await hosted.start(flags=["--mute"])
    await hosted.ask(mei, "hello")
    await hosted.command(mei, "/expert coder")
    card = await hosted.begin(mei, "/sessions")
    await press(hosted, mei, card, "Resume", beside="hello")
    await hosted.clock.advance(seconds=45)
    await hosted.eventually(lambda: hosted.bot.rows("SELECT 1 FROM fact WHERE value LIKE '%no list in%'"))
    assert "Resumed “hello”" in card.text


async def test_an_id_that_the_agent_does_not_have_fails_and_does_not_begin_afresh(hosted, mei, shop):
    await hosted.start("coder", coder={"workspace": str(shop)})
    assert "does not list that id" in await hosted.command(mei, f"/resume {UUID}")
    assert "could not be opened" in (await hosted.ask(mei, "go on")).text
    assert hosted.turns() == ["failed"]


async def test_the_terminals_command_runs_in_the_folder_and_a_held_session_is_forked(
    hosted, mei, tmp_path, in_terminal
):
    (folder := tmp_path / "it's $(a) 商店; [b](c)").mkdir()
    await hosted.start("coder", coder={"workspace": str(folder)})
    await hosted.ask(mei, "my port is 8081")
    assert "set its runtime's resume_command" in await hosted.command(mei, "/status")
    runtimes = hosted.bot.settings["runtimes"]
    runtimes["tester"]["resume_command"] = """sh -c 'pwd; echo "$0"'"""
    await hosted.bot.restart()

    command = (await hosted.bot.call("session_show", session_id="1"))["terminal_command"]
    assert (await hosted.command(mei, "/status")).splitlines()[-1] == command
    printed = await asyncio.to_thread(subprocess.check_output, command, shell=True, text=True)
    where, conversation = printed.splitlines()
    assert where == str(folder)
    in_terminal(conversation, "my host is db-3", folder, held=True)
    said = (await hosted.ask(mei, "!recall")).text
    assert "db-3" in said and "this is a copy" in said
