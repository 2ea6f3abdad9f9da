"""What a person is told when an agent fails."""

import asyncio

import pytest
from acp import RequestError

from sessions.runtimes.acp.agent import START_SECONDS
from sessions.runtimes.acp.failures import Failures
from sessions.runtimes.acp.presets import PLAIN
from sessions.runtimes.contract import AgentFailure, Fault
from tests.support.process import eventually
from tests.unit.sessions.runtimes.acp_rig import TOKEN, Host


async def failure_of(awaitable):
    with pytest.raises(AgentFailure) as caught:
        await awaitable
    return caught.value.fault, str(caught.value)


def shell(script):
    return {"command": ["sh", "-c", script]}


async def test_a_missing_program_comes_with_its_install_line(acp):
    runtime = {"preset": "codex", "command": [], "env": {"PATH": str(acp.workspace)}}
    fault, text = await failure_of(acp.start(runtime=runtime))
    assert fault == Fault.PROGRAM_MISSING
    assert "npm install -g @agentclientprotocol/codex-acp@" in text


async def test_a_missing_workspace_is_not_taken_for_a_missing_program(acp):
    acp.workspace /= "gone"
    fault, text = await failure_of(acp.start())
    assert fault == Fault.MISCONFIGURED and "gone" in text


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("echo 'env: node: not found' >&2; exit 127", Fault.PROGRAM_MISSING),
        ("echo 'You are not logged in'; exit 1", Fault.NOT_LOGGED_IN),
        ("echo 'unknown flag --acp' >&2; exit 2", Fault.CRASHED),
    ],
)
async def test_an_agent_that_exits_at_once_is_quoted(acp, script, expected):
    fault, text = await failure_of(acp.start(runtime=shell(script)))
    assert fault == expected
    assert script.split("'")[1] in text


async def test_a_lapsed_login_says_how_to_log_in_and_costs_no_context(acp):
    first = await acp.start()
    await acp.ask("my port is 8081")
    await first.close()
    fault, text = await failure_of(acp.start("--login", runtime={"preset": "claude"}))
    assert fault == Fault.NOT_LOGGED_IN and "/login" in text
    await acp.close()

    await acp.start()
    assert "8081" in (await acp.ask("!recall")).text


async def test_a_start_that_never_ends_is_given_up(acp, clock):
    agent = acp.make("--mute")
    starting = asyncio.create_task(agent.start())
    await eventually(lambda: agent.is_alive)
    await clock.advance(seconds=START_SECONDS - 1)
    assert not starting.done()
    await clock.advance(seconds=1)
    assert (await failure_of(starting))[0] == Fault.SILENT


async def test_a_crash_keeps_the_text_and_quotes_no_secret(acp, monkeypatch):
    monkeypatch.setenv("MINE", "correct-horse")
    agent, host = await acp.start(runtime={"pass_env": ["MINE"]}), Host()
    fault, text = await failure_of(acp.ask(f"!say Half !crash 401 with correct-horse and {TOKEN}", host=host))
    assert (fault, host.text, agent.is_alive) == (Fault.CRASHED, "Half", False)
    assert text.endswith("exited with status 3. It said: 401 with *** and ***")


async def test_a_flood_on_stderr_blocks_nothing_and_only_its_end_is_kept(acp):
    _, text = await failure_of(acp.start(runtime=shell("seq 200000 >&2; exit 1")))
    assert text.endswith("199999\n200000") and len(text) < 200


async def test_an_error_or_a_refusal_fails_the_turn(acp):
    await acp.start()
    assert (await failure_of(acp.ask("!fail API Error: 429")))[0] == Fault.RATE_LIMITED
    assert "refused" in (await failure_of(acp.ask("!stop refusal")))[1]


@pytest.mark.parametrize(
    ("code", "message", "data", "expected"),
    [
        (-32000, "Authentication required", None, Fault.NOT_LOGGED_IN),
        (-32603, "Internal error", {"details": "401 No."}, Fault.NOT_LOGGED_IN),
        (401, '{"error": "No."}', None, Fault.NOT_LOGGED_IN),
        (-32603, "Internal error: Incorrect API key provided", None, Fault.NOT_LOGGED_IN),
        (429, "Slow down.", None, Fault.RATE_LIMITED),
        (-32000, "You have hit your usage limit.", None, Fault.RATE_LIMITED),
        (-32603, "connect ECONNREFUSED", None, Fault.UNREACHABLE),
        (-32603, "TypeError in cli.js:401:7 for request 77-429-a", None, Fault.AGENT_ERROR),
    ],
)
def test_errors_are_told_apart(acp, code, message, data, expected):
    assert Failures(acp.launch(), PLAIN).of_error(RequestError(code, message, data)).fault == expected


@pytest.mark.parametrize(
    "words",
    [
        "bad key sk-hunter2hunter2",
        "Authorization: Bearer hunter2hunter2",
        '{"apiKey": "hunter2hunter2"}',
        "Incorrect API key provided: hunter2hunter2",
        "GET https://example.com/v1?key=hunter2",
        "proxy http://mei:hunter2@example.com",
    ],
)
def test_secrets_that_we_were_never_given_are_hidden_by_their_shape(acp, words):
    text = str(Failures(acp.launch(), PLAIN).of_error(RequestError(-32603, words)))
    assert "***" in text and "hunter2" not in text
