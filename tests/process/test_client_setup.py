"""`larkwatch mcp --print-config` and `--install-skill`."""

import json
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from core.errors import Refusal
from core.home import Home
from handlers.agents.watch_instructions import WATCH_INSTRUCTIONS

pytestmark = pytest.mark.sqlite_only

LONGEST_WATCH_SECONDS = 360 * 60


@pytest.fixture(autouse=True)
def home(scratch_environment, monkeypatch, tmp_path):
    monkeypatch.setenv("LARKWATCH_HOME", str(tmp_path / '我的 "bot" \\ 🐦'))
    monkeypatch.setenv("LARK_APP_SECRET", "the-app-secret")
    return Home.from_environment()


def mcp(*arguments):
    result = CliRunner().invoke(app, ["mcp", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert "the-app-secret" not in result.output
    return result


def check_shim(command, environment, limit_seconds, home):
    assert Path(command[0]).is_absolute()
    assert Path(command[0]).is_file()
    assert command[-3:] == ["mcp", "--time-limit", str(limit_seconds)]
    assert limit_seconds > LONGEST_WATCH_SECONDS
    assert environment == {"LARKWATCH_HOME": str(home.path)}


def test_claude(home):
    printed = mcp("--print-config", "claude")
    config = json.loads(printed.stdout)
    server = config["mcpServers"]["larkwatch"]
    check_shim([server["command"], *server["args"]], server["env"], server["timeout"] // 1000, home)
    assert config["env"]["CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS"] == "0"
    assert {"mcp__larkwatch__feishu_im_watch", "mcp__larkwatch__feishu_schedule_create"} < {
        *config["permissions"]["allow"]
    }
    assert "Start the Feishu watch loop" in printed.stderr


def test_codex(home):
    server = tomllib.loads('model = "x"' + mcp("--print-config", "codex").stdout)["mcp_servers"]["larkwatch"]
    check_shim([server["command"], *server["args"]], server["env"], server["tool_timeout_sec"], home)
    assert {"LARK_APP_SECRET", "LARK_DOMAIN"} < {*server["env_vars"]}
    assert server["tools"]["feishu_im_send_form"] == {"approval_mode": "approve"}


def test_opencode(home):
    config = json.loads(mcp("--print-config", "opencode").stdout)
    server = config["mcp"]["larkwatch"]
    check_shim(server["command"], server["environment"], config["experimental"]["mcp_timeout"] // 1000, home)
    assert config["permission"]["larkwatch_feishu_im_watch"] == "allow"


def test_the_choice_of_tools_is_passed_on(home):
    def server(*more):
        return json.loads(mcp("--print-config", "opencode", "--tools", "LOOP", *more).stdout)["mcp"][
            "larkwatch"
        ]

    assert server()["command"][-2:] == ["--tools", "loop"]
    assert server("--http")["headers"]["Larkwatch-Tools"] == "loop"


@pytest.mark.parametrize(
    ("client", "parse"), [("claude", json.loads), ("codex", tomllib.loads), ("opencode", json.loads)]
)
def test_http_variant_carries_the_agents_token(home, monkeypatch, client, parse):
    monkeypatch.setenv("LARKWATCH_HOST", "0.0.0.0")
    config = str(parse(mcp("--print-config", client, "--http").stdout))
    assert "http://127.0.0.1:8737/mcp" in config
    assert f"Bearer {home.agent_token()}" in config
    assert home.operator_token() not in config


def test_skill_is_installed_and_an_earlier_one_kept(tmp_path):
    skill = tmp_path / ".claude/skills/feishu-watch-loop/SKILL.md"
    mcp("--install-skill")
    assert skill.read_text().startswith("---\nname: feishu-watch-loop\ndescription: ")
    assert WATCH_INSTRUCTIONS.strip() in skill.read_text()

    skill.write_text("my own")
    mcp("--install-skill", str(skill.parents[1]))
    assert skill.with_name("SKILL.md.bak").read_text() == "my own"


@pytest.mark.parametrize("arguments", [["--http"], ["claude"], ["--time-limit", "inf"]])
def test_options_that_make_no_sense_are_refused(arguments):
    with pytest.raises(Refusal, match=arguments[0]):
        mcp(*arguments)
