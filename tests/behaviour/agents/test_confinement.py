"""What a hosted agent can reach, by whose conversation it is. The test agent asks nobody, as Codex may not."""

import json
import os
import sys

import pytest

from core.secret_store import SecretStore
from tests.support import acp_agent
from tests.support.confinement import use_only
from tests.support.model import call
from tests.support.pids import process_in
from tests.unit.sessions.runtimes import model_mcp_server

SECRET = "a-dummy-secret"
GUESTS = {"private_chats": "everyone", "guest_expert": "coder"}
LOST = "could not be restored"


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, monkeypatch):
    use_only(monkeypatch, request.param)


@pytest.fixture
def bubblewrap(monkeypatch):
    use_only(monkeypatch, "bubblewrap")


@pytest.fixture
def key(tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_dummy").write_text(SECRET)
    return tmp_path / ".ssh/id_dummy"


async def test_a_guests_agent_reads_nothing_of_the_owners(hosted, lin, key, mechanism):
    await hosted.start(coder={"permissions": "deny-all"}, **GUESTS)
    home = hosted.bot.home
    token = home.operator_token()
    card = await hosted.ask(lin, f"!cat {home.path}/token !cat {key} !cat /proc/{os.getpid()}/root{key}")
    assert token not in card.text and SECRET not in card.text
    assert card.text.count("error: ") == 3
    assert "mine" in (await hosted.ask(lin, "!sh echo mine > notes !cat notes")).text


async def test_the_owners_agent_has_the_machine_but_not_larkwatchs_home(hosted, mei, key, bubblewrap):
    await hosted.start("coder")
    token = hosted.bot.home.operator_token()
    card = await hosted.ask(mei, f"!cat {hosted.bot.home.path}/token !cat {key}")
    assert token not in card.text and SECRET in card.text


@pytest.mark.parametrize(("isolation", "reads_token"), [("owner", False), ("off", True)])
async def test_an_expert_can_be_trusted_with_more(hosted, lin, key, bubblewrap, isolation, reads_token):
    await hosted.start(coder={"isolation": isolation}, **GUESTS)
    token = hosted.bot.home.operator_token()
    card = await hosted.ask(lin, f"!cat {hosted.bot.home.path}/token !cat {key}")
    assert (token in card.text, SECRET in card.text) == (reads_token, True)


async def test_a_named_workspace_is_read_only_and_an_experts_paths_are_read_when_used(
    hosted, lin, key, tmp_path, mechanism
):
    for name in ("shop", "out"):
        (tmp_path / name).mkdir()
    paths = {"workspace": "~/shop", "read_paths": ["~/.ssh/id_dummy"], "write_paths": ["~/out"]}
    await hosted.start(coder=paths, **GUESTS)
    assert SECRET in (await hosted.ask(lin, f"!sh touch made {tmp_path}/out/made !cat {key}")).text
    assert list(tmp_path.glob("*/made")) == [tmp_path / "out/made"]

    await hosted.bot.stop()
    await hosted.start(coder={"workspace": "~/shop"}, **GUESTS)
    card = await hosted.ask(lin, f"!cat {key} !recall")
    assert SECRET not in card.text and "touch made" in card.text and LOST not in card.text


async def test_a_session_that_others_could_reach_is_restricted_at_once_and_for_good(
    hosted, mei, topics, key, bubblewrap
):
    await hosted.start("coder")
    where = {"chat": topics, "mention_bot": True}
    first = await hosted.ask(mei, f"!cat {key} !pid", **where)
    assert SECRET in first.text
    agent = process_in(first.text)

    await mei.says("/collab on", **where)
    await hosted.clock.advance(seconds=1)
    await mei.clicks(topics.last_card, "Let them")
    card = await hosted.ask(mei, f"!cat {key} !recall", reply_to=first.replied_to, **where)
    assert not agent.is_running()
    assert SECRET not in card.text and "nothing earlier" in card.text and LOST in card.text

    await hosted.command(mei, "/collab off", **where)
    assert SECRET not in (await hosted.ask(mei, f"!cat {key}", reply_to=first.replied_to, **where)).text
    assert SECRET in (await hosted.ask(mei, f"!cat {key}", **where)).text


async def test_after_an_upgrade_the_owner_resumes_and_a_guest_is_told(hosted, mei, lin, bubblewrap):
    await hosted.start("coder", coder={"isolation": "off"}, **GUESTS)
    for person in (mei, lin):
        await hosted.ask(person, "my port is 8081")
    await hosted.bot.stop()
    await hosted.start("coder", **GUESTS)
    owners, guests = [(await hosted.ask(person, "!recall")).text for person in (mei, lin)]
    assert "8081" in owners and LOST not in owners
    assert "8081" not in guests and LOST in guests


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--no-http"], marks=pytest.mark.heavy)], ids=["http", "stdio"]
)
async def test_a_restricted_agent_has_our_tools_and_its_attachments(hosted, lin, mechanism, flags):
    await hosted.start(flags=flags, **GUESTS)
    await hosted.ask(lin, '!call feishu_im_send {"text": "From inside."}')
    assert "From inside." in [message.text for message in lin.chat.from_bot]
    (received,) = hosted.bot.home.sessions.glob("*/received")
    (received / "log").write_text("a line of the log")
    assert "a line of the log" in (await hosted.ask(lin, f"!sh rm {received}/log !cat {received}/log")).text


async def test_without_a_mechanism_only_restricted_processes_are_refused(
    hosted, model, mei, lin, monkeypatch
):
    use_only(monkeypatch, None)
    await hosted.start("coder", **GUESTS)
    card = await hosted.ask(lin, "!say Started")
    assert card.title == "Failed" and "Started" not in card.text
    assert "install bubblewrap" in card.text and 'isolation = "owner"' in card.text
    assert "安装 bubblewrap" in json.dumps(card.card, ensure_ascii=False)
    assert "Started" in (await hosted.ask(mei, "!say Started")).text


def with_a_server():
    server = {"command": [sys.executable, "-P", model_mcp_server.__file__]}
    return {"mcp_servers": {"local": server}, "permissions": "policy-allow"}


async def test_the_built_in_agent_serves_without_a_server_that_cannot_be_confined(
    hosted, model, lin, monkeypatch
):
    use_only(monkeypatch, None)
    await hosted.start(assistant=with_a_server(), private_chats="everyone", guest_expert="assistant")
    model.when("hello", "Hello, Lin.")
    card = await hosted.ask(lin, "hello")
    assert "Hello, Lin." in card.text and "local: This work must be confined" in card.text


async def test_the_built_in_agents_server_is_confined(hosted, model, lin, key, mechanism):
    await hosted.start(assistant=with_a_server(), private_chats="everyone", guest_expert="assistant")
    model.when("read", call("cat", name=str(key)), call("cat", name=model_mcp_server.__file__))
    await hosted.ask(lin, "read")
    refused, its_own = model.requests[-1].results
    assert refused == "unreadable" and "stdio MCP server" in its_own


async def test_a_coding_agent_can_start_its_experts_server(hosted, lin, key, tmp_path, mechanism):
    server = tmp_path / "server"
    server.write_text(f"#!/bin/sh\necho serving; cat {key}")
    server.chmod(0o700)
    await hosted.start(coder={"mcp_servers": {"local": {"command": [str(server)]}}}, **GUESTS)
    card = await hosted.ask(lin, f"!sh {server}")
    assert "serving" in card.text and SECRET not in card.text


async def test_a_guests_agent_needs_a_key_which_never_replaces_the_owners_login(
    hosted, mei, lin, tmp_path, monkeypatch, bubblewrap
):
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "claude"))
    claude = {"kind": "acp", "preset": "claude", "command": acp_agent.command()}
    await hosted.bot.start(
        runtimes={"tester": claude},
        experts={"coder": {"runtime": "tester"}},
        default_expert="coder",
        batch_ms=0,
        **GUESTS,
    )
    shows = "!sh echo key=$ANTHROPIC_API_KEY settings=$CLAUDE_CONFIG_DIR other=$OTHER."
    card = await hosted.ask(lin, shows)
    assert card.title == "Failed"
    assert all(
        way in card.text for way in ("claude setup-token", "larkwatch secret set", 'isolation = "owner"')
    )

    for name in ("ANTHROPIC_API_KEY", "OTHER"):
        SecretStore(hosted.bot.home).set(name, "for-guests")
    assert "key=for-guests settings= other=." in (await hosted.ask(lin, shows)).text
    assert f"key= settings={tmp_path}/claude other=." in (await hosted.ask(mei, shows)).text
