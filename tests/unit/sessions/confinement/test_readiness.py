"""The key that an agent will hold, and what stands in its way."""

import json
import os
from pathlib import Path

import pytest

from core.config.settings import Settings
from core.experts import Runtime
from core.home import Home
from core.secret_store import SecretStore
from sessions.confinement.checks import Readiness, readiness_of
from sessions.confinement.policy import Confinement
from sessions.runtimes.acp import opencode
from sessions.runtimes.acp.logins import KEY_NAME, login_for
from sessions.runtimes.acp.presets import PRESETS
from tests.support.confinement import use_only

OWNERS = "the-owners-login"
SERVER = {"command": "tracker", "env": {"TRACKER_TOKEN": "dummy", "REGION": "north"}}


@pytest.fixture(autouse=True)
def machine_without_keys(monkeypatch):
    for name in list(os.environ):
        if KEY_NAME.search(name) or name.startswith(("CLAUDE", "ANTHROPIC", "CODEX", "OPEN", "XDG_")):
            monkeypatch.delenv(name)
    use_only(monkeypatch, "bubblewrap")


def readiness(runtime, isolation="restricted", *, stored=(), **expert):
    home = Home.from_environment()
    for name in stored:
        SecretStore(home).set(name, "dummy")
    settings = Settings.model_validate(
        {
            "app_id": "cli_a",
            "app_secret": "b",
            "runtimes": {"it": runtime},
            "experts": {"it": {"runtime": "it"} | expert},
        }
    )
    return readiness_of(settings, home, settings.experts["it"], isolation)


def acp(preset, **more):
    return {"kind": "acp", "preset": preset} | more


@pytest.mark.parametrize(
    ("paths", "words"),
    [
        ({"write_paths": ["~"]}, "holds larkwatch's home"),
        ({"workspace": "~/src/shop", "write_paths": ["~/src"]}, "could put a link"),
        ({"read_paths": ["~/dotfiles"]}, "one of larkwatch's own"),
    ],
)
def test_a_path_that_would_be_refused_is_an_obstacle_before_anyone_is_let_in(paths, words):
    for name in ("dotfiles/config.toml", "src/shop/code"):
        write(name, "")
    (home := Home.from_environment()).create()
    home.config.symlink_to(Path.home() / "dotfiles/config.toml")
    runtime = {"kind": "acp", "command": "agent"}
    assert words in readiness(runtime, **paths).obstacle.en
    assert readiness(runtime, "owner", **paths).obstacle is None


def environment_of(preset, model=None, **runtime):
    runtime = Runtime(**acp(preset, **runtime))
    return login_for(runtime, PRESETS[preset], "restricted", model=model, stored={}, marker="").environment


def write(name, text):
    (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize(
    ("preset", "model", "name"),
    [
        ("claude", None, "CLAUDE_CODE_OAUTH_TOKEN"),
        ("claude", None, "ANTHROPIC_API_KEY"),
        ("codex", None, "OPENAI_API_KEY"),
        ("opencode", None, "OPENCODE_API_KEY"),
        ("opencode", "deepseek/deepseek-chat", "DEEPSEEK_API_KEY"),
        ("qwen", None, "OPENAI_API_KEY"),
        ("gemini", None, "GEMINI_API_KEY"),
    ],
)
def test_the_obstacle_names_the_key_that_removes_it(preset, model, name):
    runtime = acp(preset, pass_env=["GITHUB_TOKEN"])
    obstacle = readiness(runtime, model=model, stored=["GITHUB_TOKEN", "SLACK_KEY"]).obstacle
    assert all(
        f"`larkwatch secret set {name}`" in text and "isolation" in text
        for text in (obstacle.en, obstacle.zh)
    )
    assert readiness(runtime, model=model, stored=[name]) == Readiness(
        "bubblewrap", tuple(sorted([name, "GITHUB_TOKEN"]))
    )
    assert readiness(runtime, "owner", model=model) == Readiness("bubblewrap", ("GITHUB_TOKEN",))


def test_a_key_in_the_servers_environment_serves_but_no_refresh_token_or_admin_key(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_ADMIN_KEY", "CLAUDE_CODE_OAUTH_REFRESH_TOKEN"):
        monkeypatch.setenv(name, "dummy")
    found = readiness(acp("claude"), mcp_servers={"tracker": SERVER})
    assert found == Readiness("bubblewrap", ("ANTHROPIC_API_KEY", "TRACKER_TOKEN (tracker)"))


def test_an_agent_whose_key_we_cannot_know_is_let_try():
    assert readiness({"kind": "acp", "command": "my-agent"}) == Readiness("bubblewrap")
    assert readiness(acp("claude", env={"CLAUDE_CODE_USE_BEDROCK": "1"})) == Readiness("bubblewrap")


def test_what_each_kind_of_runtime_makes_of_a_lesser_machine(monkeypatch):
    built_in = {"kind": "model", "base_url": "http://127.0.0.1:9"}
    use_only(monkeypatch, "Landlock")
    assert "under Landlock" in readiness(acp("codex"), stored=["OPENAI_API_KEY"]).obstacle.en
    assert readiness(acp("qwen")) == Readiness("Landlock", ("OPENAI_API_KEY",))
    assert Path(environment_of("qwen")["QWEN_CODE_SYSTEM_DEFAULTS_PATH"]).is_file()
    use_only(monkeypatch, None)
    assert "Install bubblewrap" in readiness(acp("qwen")).obstacle.en
    assert readiness(acp("qwen"), "owner") == readiness(built_in, model="small") == Readiness()
    limited = readiness(built_in, model="small", mcp_servers={"tracker": SERVER})
    assert limited.obstacle is None and "Install bubblewrap" in limited.limitation.en


def test_malformed_settings_of_the_agent_are_an_obstacle():
    write(".codex/config.toml", "[")
    assert "config.toml are malformed" in readiness(acp("codex")).obstacle.en


@pytest.mark.parametrize("preset", PRESETS)
def test_no_variable_leads_to_the_owners_folders(preset):
    names = {"claude": "CLAUDE_CONFIG_DIR", "codex": "CODEX_HOME", "opencode": "OPENCODE_CONFIG_DIR"}
    name = (names | {"qwen": "QWEN_HOME", "gemini": "GEMINI_CLI_HOME"})[preset]
    assert name not in environment_of(preset, env={name: str(Path.home())})


def test_codex_gets_the_owners_provider_without_its_login():
    write(
        ".codex/config.toml",
        f'model = "large"\nmodel_provider = "mine"\n[mcp_servers.larkwatch]\nurl = "{OWNERS}"\n'
        f'[model_providers.mine]\nbase_url = "https://me:{OWNERS}@models.example/v1?key={OWNERS}"\n'
        f'experimental_bearer_token = "{OWNERS}"\nhttp_headers = {{ X-Key = "{OWNERS}" }}',
    )
    assert json.loads(environment_of("codex")["CODEX_CONFIG"]) == {
        "model": "large",
        "model_provider": "mine",
        "model_providers": {"mine": {"base_url": "https://models.example/v1", "env_key": "MINE_API_KEY"}},
        "tools": {"update_plan": {"enabled": True}},
    }
    assert "secret set MINE_API_KEY" in readiness(acp("codex")).obstacle.en


def test_opencode_gets_the_owners_provider_and_rules_without_their_login():
    options = {"baseURL": "https://models.example/v1", "apiKey": OWNERS, "headers": {"X-Key": OWNERS}}
    config = {
        "model": "mine/large",
        "provider": {
            "mine": {"options": options, "models": {"large": {"headers": {"X-Key": OWNERS}}}},
            "other": {"options": options},
            "local": {"options": {"baseURL": "http://localhost:11434/v1"}},
        },
        "mcp": {"larkwatch": {"headers": {"Authorization": OWNERS}}},
        "permission": {"webfetch": "deny"},
    }
    write(".config/opencode/opencode.json", json.dumps(config))
    generated = environment_of("opencode")[opencode.OVERRIDES]
    assert OWNERS not in generated
    assert all(part in generated for part in ("{env:MINE_API_KEY}", "models.example", '"webfetch": "deny"'))
    assert readiness(acp("opencode"), model="local/small") == Readiness("bubblewrap")


@pytest.mark.parametrize("is_writable", [False, True])
def test_opencodes_project_settings_count_only_where_no_agent_could_have_written_them(tmp_path, is_writable):
    write("shop/opencode.json", json.dumps({"permission": {"websearch": "deny"}}))
    confinement = Confinement(
        "restricted", tmp_path / "home", tmp_path / "own", tmp_path / "shop", is_writable
    )
    variables = opencode.asking_for_everything({}, confinement)
    assert ("websearch" in variables[opencode.OVERRIDES]) is not is_writable
    assert ("OPENCODE_DISABLE_PROJECT_CONFIG" in variables) is is_writable
