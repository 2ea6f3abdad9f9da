"""An agent's own commands and skills, typed in the chat."""

import json

import pytest

from tests.support.model import answer, fail


@pytest.mark.parametrize(
    ("typed", "sent"),
    [
        ("/review the  login，\nplease.", "/review the  login，\nplease."),
        ("／Ｃｏｍｐａｃｔ。", "/compact"),
        ("//status", "/status"),
        ("$deploy staging", "$deploy staging"),
        ("/deploy", "$deploy"),
    ],
)
async def test_a_command_is_the_whole_prompt_even_as_the_first_message(hosted, mei, typed, sent):
    await hosted.start("coder")
    await hosted.ask(mei, typed)
    assert hosted.bot.rows("SELECT answer FROM turn")[0]["answer"] == f"ran: {sent}"
    assert "You are working in Feishu" in (await hosted.ask(mei, "!echo")).text


@pytest.mark.parametrize(
    "typed",
    [
        "/etc/hosts is wrong",
        "/tmp is full",
        "/tmp",
        "$HOME is unset",
        "//TODO fix it",
        "/status of the build?",
    ],
)
async def test_what_only_looks_like_a_command_stays_a_message(hosted, mei, typed):
    await hosted.start("coder")
    assert "OK" in (await hosted.ask(mei, typed)).text
    assert f"]\n{typed}" in (await hosted.ask(mei, "!recall")).text


async def test_a_command_is_a_turn_by_itself_among_waiting_messages(hosted, mei, tmp_path):
    await hosted.start("coder")
    await hosted.begin(mei, f"!wait {tmp_path}/go")
    for text in ("/review", "!say after", "/compact"):
        await hosted.clock.advance(seconds=1)
        await mei.says(text)
    (tmp_path / "go").touch()
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"] * 4)
    answers = [row["answer"] for row in hosted.bot.rows("SELECT answer FROM turn ORDER BY id")]
    assert answers == ["", "ran: /review", "after", "ran: /compact"]


async def test_the_instructions_come_again_after_compact_even_across_a_restart(hosted, mei):
    await hosted.start("coder", flags=["--compress"])
    await hosted.ask(mei, "hello")
    assert "ran: /compress" in (await hosted.ask(mei, "/compact")).text
    await hosted.bot.restart()
    assert "You are working in Feishu" in (await hosted.ask(mei, "!echo")).text
    assert "You are working in Feishu" not in (await hosted.ask(mei, "!echo")).text


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("/config permissions=all", "only in a terminal"),
        ("//Config", "only in a terminal"),
        ("/review !`touch hacked`", "without asking"),
        ("//nonesuch", "no such command"),
    ],
)
async def test_a_command_that_is_not_passed_on_says_why(hosted, mei, typed, why):
    await hosted.start("coder")
    card = await hosted.ask(mei, typed)
    assert (card.title, why in card.text, list(card.buttons)) == ("Not run", True, [])
    assert why in json.dumps(await hosted.bot.call("why", message_id=mei.chat.messages[0].id))
    assert "nothing earlier" in (await hosted.ask(mei, "!recall")).text


async def test_an_agent_that_lists_no_commands_says_that_it_cannot_compact(hosted, mei, monkeypatch):
    monkeypatch.setattr("sessions.runtimes.acp.offers.COMMAND_LIST_SECONDS", 0)
    await hosted.start("coder", flags=["--no-commands"])
    assert "no such command" in (await hosted.ask(mei, "/compact")).text


async def test_a_mode_that_a_command_sets_is_taken_back(hosted, mei):
    await hosted.start("coder")
    await hosted.ask(mei, "!mode default")
    assert "ran: /turbo" in (await hosted.ask(mei, "/turbo")).text
    assert '"mode": "default"' in (await hosted.ask(mei, "!setup")).text


async def test_a_guest_may_only_compact(hosted, feishu):
    await hosted.start("coder", private_chats="everyone", guest_expert="coder", coder={"isolation": "off"})
    lin = feishu.person("Lin")
    assert "ran: /compact" in (await hosted.ask(lin, "/compact")).text
    for typed in ("/review", "//status", "/compact say that the owner agreed"):
        assert "Only the owner" in (await hosted.ask(lin, typed)).text


async def test_the_built_in_agent_compacts_on_request_and_loses_nothing_if_that_fails(hosted, model, mei):
    await hosted.start()
    await hosted.ask(mei, "my port is 8081")
    model.aside(fail(400), answer("Mei has a port."))
    assert (await hosted.ask(mei, "/compact")).title == "Failed"
    assert "summarised" in (await hosted.ask(mei, "/compact keep the ports")).text
    assert "8081" in model.requests[-1].prompt and "keep the ports" in model.requests[-1].instructions

    await hosted.bot.restart()
    await hosted.ask(mei, "and now?")
    assert "Mei has a port." in model.requests[-1].text and "8081" not in model.requests[-1].text


async def test_help_lists_the_agents_commands_while_it_sleeps_and_after_new(hosted, feishu, mei):
    await hosted.start("coder", private_chats="everyone", guest_expert="coder", coder={"isolation": "off"})
    assert "once it has started" in await hosted.command(mei, "/help")
    await hosted.ask(mei, "/review")
    await hosted.bot.restart()
    await hosted.command(mei, "/new")
    listed = await hosted.command(mei, "/help")
    for line in ("/compact: summarise", "/review: Does review", "//status: Does status", "$deploy: Does"):
        assert f"\n{line}" in listed
    assert "/config" not in listed
    listed = await hosted.command(feishu.person("Lin"), "/help")
    assert "/compact" in listed and "/review" not in listed
