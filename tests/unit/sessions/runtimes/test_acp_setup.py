"""How an agent is started: its environment, presets, options and MCP servers."""

import json
import sys
from fnmatch import fnmatchcase
from string import Template

import pytest

from core.experts import PRESETS, McpServer
from sessions.runtimes.acp import presets
from sessions.runtimes.acp.program import program_for
from sessions.runtimes.contract import AgentFailure, Fault, Remark
from sessions.runtimes.environment import MARKER_VARIABLE, agent_environment
from tests.unit.sessions.runtimes.acp_rig import TOKEN


def environment_of(acp, preset, **env):
    return program_for(
        acp.launch(runtime={"preset": preset, "env": env}), presets.PRESETS[preset]
    ).environment


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_every_preset_in_the_settings_is_defined():
    assert set(presets.PRESETS) == set(PRESETS)


def test_our_own_variables_cannot_be_passed_on(monkeypatch):
    monkeypatch.setenv("LARK_APP_SECRET", "secret")
    environment = agent_environment(marker="node:1", passed=["LARK_APP_SECRET", "*"])
    assert not [name for name in environment if name.startswith(("LARK_", "LARKWATCH_"))]


def test_calls_to_our_tools_go_around_a_proxy(monkeypatch):
    assert "NO_PROXY" not in agent_environment(marker="node:1")
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "intranet, localhost")
    environment = agent_environment(marker="node:1")
    assert environment["no_proxy"] == environment["NO_PROXY"] == "intranet,localhost,127.0.0.1,::1"


async def test_an_agent_sees_its_own_login_and_what_is_named_but_no_other_secret(acp, monkeypatch):
    for name in (
        "LARK_APP_SECRET",
        "ANTHROPIC_API_KEY",
        "GEMINI_API_KEY",
        "AWS_SECRET_ACCESS_KEY",
        "GH_TOKEN",
    ):
        monkeypatch.setenv(name, "secret")
    await acp.start(
        runtime={"preset": "claude", "pass_env": ["GH_TOKEN"], "env": {"ENABLE_TOOL_SEARCH": "true"}}
    )
    environment = (await acp.ask("!env")).json
    assert {name for name, value in environment.items() if value == "secret"} == {
        "ANTHROPIC_API_KEY",
        "GH_TOKEN",
    }
    assert (environment["ENABLE_TOOL_SEARCH"], environment[MARKER_VARIABLE]) == ("true", acp.marker)
    assert TOKEN not in environment.values()
    assert (await acp.ask("!cwd")).text == str(acp.workspace.resolve())


async def test_model_effort_and_the_asking_mode_are_set_by_category(acp):
    await acp.start(runtime={"preset": "claude"}, profile={"model": "Large", "reasoning_effort": "high"})
    host = await acp.ask("!setup")
    assert [host.json[key] for key in ("model", "thought_level", "mode")] == ["large", "high", "default"]
    assert host.of(Remark) == []


async def test_claude_is_told_not_to_answer_in_our_place_and_to_report_its_background_work(acp):
    await acp.start(runtime={"preset": "claude"})
    given = (await acp.ask("!setup")).json["claude"]
    assert given["emitRawSDKMessages"]
    assert given["options"] == {
        "allowDangerouslySkipPermissions": False,
        "settings": {"useAutoModeDuringPlan": False, "permissions": {"ask": ["mcp__larkwatch__call_tool"]}},
    }


async def test_a_mode_that_the_model_has_left_is_set_again(acp):
    await acp.start(runtime={"preset": "claude"})
    await acp.ask("!mode auto")
    assert (await acp.ask("!setup")).json["mode"] == "default"


async def test_a_mode_is_set_back_within_the_turn_that_left_it(acp):
    await acp.start(runtime={"preset": "claude"})
    assert (await acp.ask("!stray auto !setup")).json["mode"] == "default"


async def test_what_cannot_be_set_is_said_with_what_could(acp):
    await acp.start(profile={"model": "huge"})
    assert (await acp.ask("hi")).of(Remark) == [
        Remark("setting_ignored", "model huge: this agent offers small, large")
    ]


async def test_gemini_gets_its_model_as_a_flag(acp):
    await acp.start(runtime={"preset": "gemini"}, profile={"model": "flash"})
    host = await acp.ask("!setup")
    assert (host.json["flags"], host.of(Remark)) == (["-m", "flash"], [])


@pytest.mark.parametrize(("preset", "flags"), [("claude", ["--no-options"]), ("codex", [])])
async def test_an_agent_that_cannot_be_made_to_ask_is_not_run(acp, preset, flags):
    with pytest.raises(AgentFailure, match="without asking") as caught:
        await acp.start(*flags, runtime={"preset": preset})
    assert caught.value.fault == Fault.MISCONFIGURED


SERVERS = {
    "local": McpServer(command=[sys.executable, "-V"], env={"A": "b"}),
    "remote": McpServer(url="http://127.0.0.1:9/other"),
    "gone": McpServer(command=["no-such-server"]),
    "larkwatch": McpServer(url="http://127.0.0.1:9/impostor"),
}


async def test_our_tools_come_over_http_beside_the_experts_servers(acp):
    await acp.start(mcp_servers=SERVERS)
    host = await acp.ask("!setup")
    ours, local, remote = host.json["servers"]
    assert ours["headers"] == [{"name": "Authorization", "value": f"Bearer {TOKEN}"}]
    assert local["env"] == [{"name": "A", "value": "b"}, {"name": MARKER_VARIABLE, "value": acp.marker}]
    assert remote["url"] == SERVERS["remote"].url
    assert [remark.detail.partition(":")[0] for remark in host.of(Remark)] == ["gone", "larkwatch"]


async def test_claude_is_given_no_secret_to_put_on_a_command_line(acp):
    keyed = {
        "local": McpServer(command=[sys.executable, "-V"], env={"A": "dummy-1", "B": "${HOME}/b"}),
        "remote": McpServer(url="http://127.0.0.1:9/dummy-2", headers={"X-Key": "dummy-3"}),
    }
    await acp.start(runtime={"preset": "claude"}, mcp_servers=keyed)
    servers, environment = (await acp.ask("!setup")).text, (await acp.ask("!env")).json
    expanded = Template(servers).substitute(environment)
    for secret in (TOKEN, "dummy-1", "dummy-2", "dummy-3"):
        assert secret not in servers and secret in expanded
    assert "${HOME}/b" in servers


@pytest.mark.parametrize(("flags", "preset"), [(["--no-http"], None), ([], "qwen")])
async def test_or_over_stdio_with_the_token_off_the_command_line(acp, flags, preset):
    await acp.start(*flags, runtime={"preset": preset}, mcp_servers={"remote": SERVERS["remote"]})
    host = await acp.ask("!setup")
    ours = host.json["servers"][0]
    assert ours["args"][-2:] == ["mcp", "--hosted"]
    assert TOKEN in [variable["value"] for variable in ours["env"]]
    assert [remark.kind for remark in host.of(Remark)] == ["server_unavailable"] * len(flags)


def opencode_verdict(environment, tool, subject="x", agent="build"):
    """The last rule that matches wins."""
    rules = json.loads(environment["OPENCODE_CONFIG_CONTENT"])["agent"][agent]["permission"]
    return [
        action
        for name, actions in rules.items()
        for pattern, action in (actions if isinstance(actions, dict) else {"*": actions}).items()
        if fnmatchcase(tool, name) and fnmatchcase(subject, pattern)
    ][-1]


def test_opencode_asks_for_what_its_user_allows_and_still_refuses_what_they_deny(acp, tmp_path):
    write(
        tmp_path / ".config/opencode/opencode.jsonc",
        """{"$schema": "https://opencode.ai/config.json", // mine
            "permission": {"*": "allow", "bash": {"*": "deny", "git *": "allow",},}, /* "edit": "deny" */}""",
    )
    write(
        acp.workspace / "opencode.json",
        '{"permission": {"read": {"*.pem": "deny"}}, "tools": {"webfetch": false}}',
    )
    given = {"model": "p/m", "agent": {"build": {"permission": {"*": "allow", "edit": "allow"}}}}
    plain = environment_of(acp, "opencode", OPENCODE_CONFIG_CONTENT='{"model": "p/m"}')
    assert json.loads(plain["OPENCODE_CONFIG_CONTENT"])["model"] == "p/m"
    expected = {
        ("bash", "git log"): "ask",
        ("bash", "rm x"): "deny",
        ("read", "key.pem"): "deny",
        ("read", "a.txt"): "ask",
        ("edit", "a.txt"): "ask",
        ("webfetch", "x"): "deny",
        ("task", "x"): "deny",
    }
    assert {call: opencode_verdict(plain, *call) for call in expected} == expected
    planning = {call: opencode_verdict(plain, *call, agent="plan") for call in expected}
    assert planning == expected | {("edit", "a.txt"): "deny"}
    lenient = environment_of(acp, "opencode", OPENCODE_CONFIG_CONTENT=json.dumps(given))
    assert opencode_verdict(lenient, "edit") == opencode_verdict(lenient, "bash") == "ask"


def test_settings_that_cannot_be_read_stop_the_start_without_being_quoted(acp):
    with pytest.raises(AgentFailure, match="OPENCODE_CONFIG_CONTENT") as caught:
        environment_of(acp, "opencode", OPENCODE_CONFIG_CONTENT='{"apiKey": "hunter2"')
    assert "hunter2" not in str(caught.value)


def test_codex_loses_the_attached_server_of_its_own_configuration(acp, tmp_path):
    todo_list = {"tools": {"update_plan": {"enabled": True}}}
    assert json.loads(environment_of(acp, "codex")["CODEX_CONFIG"]) == todo_list
    write(tmp_path / ".codex/config.toml", '[mcp_servers.larkwatch]\ncommand = "larkwatch"')
    overrides = json.loads(environment_of(acp, "codex", CODEX_CONFIG='{"model": "m"}')["CODEX_CONFIG"])
    assert overrides == {"model": "m", "mcp_servers": {"larkwatch": {"enabled": False}}} | todo_list
