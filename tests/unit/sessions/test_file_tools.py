"""An `allow` entry that names a file tool, from the agent's request to the verdict."""

import pytest
from acp import schema

from sessions.hosted.permissions import ReadablePaths, decide_permission
from sessions.runtimes.acp.permissions import PermissionParser
from sessions.runtimes.acp.presets import PRESETS
from sessions.runtimes.acp.tool_calls import Call


@pytest.fixture
def shop(tmp_path):
    shop = tmp_path / "shop"
    for name in ("shop/src/deep", "shop/.git/hooks", "shop/mirror/objects", "shop/agent", "home", "outside"):
        (tmp_path / name).mkdir(parents=True)
    (shop / "mirror/HEAD").touch()
    (shop / "way-out").symlink_to(tmp_path / "outside")
    (shop / "dangling").symlink_to(tmp_path / "outside/new")
    (shop / "way-in").symlink_to(shop / "src/deep")
    (shop / "harmless").symlink_to(shop / ".git/config")
    (shop / ".claude").symlink_to(shop / "agent")
    (shop / ".git/hooks/pre-commit").symlink_to(shop / "src/check.sh")
    (shop / ".git/config").write_text('[core]\n\thooksPath = "my hooks"\n[include]\n\tpath = ../shared.cfg\n')
    (tmp_path / "outside/file").touch()
    (shop / "twin").hardlink_to(tmp_path / "outside/file")
    return shop


def verdict(workspace, preset, tool, kind, arguments, *, allow=("*",), **more):
    named = {"claude": {"name": tool}, "qwen": {"_meta": {"toolName": tool}}}.get(preset, {})
    request = schema.ToolCallUpdate.model_validate(
        {"toolCallId": "1", "title": tool, "kind": kind, "rawInput": arguments} | named | more
    )
    wish = PermissionParser(PRESETS[preset], workspace, ()).wish(
        Call(first_title=tool).updated(request), request
    )
    home = workspace.parent / "home" if workspace.name == "shop" else workspace / "home"
    return decide_permission(wish, "ask", allow, ReadablePaths((workspace, home / "received"), home))


@pytest.mark.parametrize(
    ("preset", "tool", "kind", "key"),
    [
        ("claude", "Edit", "edit", "file_path"),
        ("claude", "Write", "edit", "file_path"),
        ("claude", "NotebookEdit", "other", "notebook_path"),
        ("claude", "Read", "read", "file_path"),
        ("claude", "Glob", "search", "path"),
        ("claude", "Grep", "search", "path"),
        ("opencode", "edit", "edit", "filePath"),
        ("opencode", "multiedit", "other", "filePath"),
        ("opencode", "list", "read", "path"),
        ("qwen", "write_file", "edit", "file_path"),
        ("qwen", "list_directory", "search", "path"),
        ("qwen", "a_new_tool", "delete", "target"),
    ],
)
def test_each_tool_holds_only_within_the_workspace(shop, preset, tool, kind, key):
    verdicts = [
        verdict(shop, preset, tool, kind, arguments, allow=[tool])
        for arguments in ({key: f"{shop}/a.py"}, {key: f"{shop.parent}/outside/a.py"}, {})
    ]
    assert verdicts == ["allow", "ask", "ask"]


@pytest.mark.parametrize(
    "path",
    [
        *("../outside/a", "way-out/a", "way-out/../a", "dangling", "twin", "way-in/../../a", "~/a"),
        *(" /etc/a", "file:///etc/a", "$HOME/a", "..\\a", "a\x00", "src", "../home/received/a"),
        *(".git/config", ".GIT/hooks/pre-push", "src/.git", "harmless", "src/check.sh", "my hooks/pre-push"),
        *("shared.cfg", "mirror/config", "src/HEAD", ".mcp.json", "src/opencode.jsonc", ".env"),
        *(".claude/settings.json", "agent/settings.json", ".qwen/settings.json", "tools/commit-msg"),
    ],
)
def test_an_edit_that_leaves_the_workspace_or_would_become_a_command_asks(shop, path):
    assert verdict(shop, "claude", "Write", "edit", {"file_path": path}) == "ask"


@pytest.mark.parametrize(
    "path", ["a.py", "new/folder/配置 1.txt", "way-in/a.py", "src/config", "app/$id.tsx"]
)
def test_an_ordinary_edit_needs_its_entry_and_no_more(shop, path):
    arguments = {"file_path": path, "content": "*** Add File: /etc/a"}
    assert verdict(shop, "claude", "Write", "edit", arguments) == "allow"
    assert verdict(shop, "claude", "Write", "edit", arguments, allow=["Edit"]) == "ask"


@pytest.mark.parametrize(("other", "expected"), [("b.py", "allow"), ("../outside/b.py", "ask")])
def test_every_path_of_a_request_counts(shop, other, expected):
    first = {"filePath": "a.py"}
    patch = f"*** Begin Patch\n*** Update File: a.py\n*** Move to: {other}\n*** End Patch"
    assert {
        verdict(shop, "opencode", "edit", "edit", first, locations=[{"path": other}]),
        verdict(
            shop, "opencode", "edit", "edit", first, content=[{"type": "diff", "path": other, "newText": ""}]
        ),
        verdict(shop, "opencode", "edit", "edit", {"files": [first, {"movePath": other}]}),
        verdict(shop, "opencode", "apply_patch", "other", {"patchText": patch}),
        verdict(shop, "opencode", "move", "move", {"source": "a.py", "destination": other}),
    } == {expected}


def test_a_request_that_names_only_some_of_its_paths_asks(shop):
    assert verdict(shop, "opencode", "move", "move", {"source": "a.py", "whither": "/etc"}) == "ask"
    assert verdict(shop, "opencode", "patch", "edit", {"path": "a.py", "patch": "+++ /etc/a"}) == "ask"
    assert verdict(shop, "claude", "Glob", "search", {"pattern": "../*"}) == "ask"


@pytest.mark.parametrize(("folder", "expected"), [(".claude", "ask"), (".claude/worktrees/fix", "allow")])
def test_a_workspace_that_is_an_agents_settings_folder_is_not_editable(tmp_path, folder, expected):
    assert verdict(tmp_path / folder, "claude", "Edit", "edit", {"file_path": "settings.json"}) == expected


def test_a_workspace_that_holds_our_home_folder_does_not_open_it(shop):
    assert verdict(shop.parent, "claude", "Edit", "edit", {"file_path": "outside/a"}) == "allow"
    assert verdict(shop.parent, "claude", "Edit", "edit", {"file_path": "home/config.toml"}) == "ask"


def test_other_tools_go_by_their_name_alone(shop):
    assert verdict(shop, "opencode", "websearch", "search", {"query": "larks"}) == "allow"
    assert verdict(shop, "opencode", "github_get_file", "other", {"path": "/README.md"}) == "allow"
