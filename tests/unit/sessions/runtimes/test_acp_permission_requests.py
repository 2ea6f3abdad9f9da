"""Requests for permission, in the shapes that the five known agents send."""

from pathlib import Path

import pytest
from acp import schema

from sessions.runtimes.acp.permissions import PermissionParser
from sessions.runtimes.acp.presets import PLAIN, PRESETS
from sessions.runtimes.acp.tool_calls import Call

WORKSPACE = Path("/shop")
SEND = "feishu_im_send"
QUALIFIED, FLAT = f"mcp__larkwatch__{SEND}", f"larkwatch_{SEND}"
TEXT = {"text": "hi"}


def parser(preset, denied=()):
    return PermissionParser(PRESETS.get(preset, PLAIN), WORKSPACE, {SEND, "call_tool"}, denied.__contains__)


def wish(preset, *reports, denied=()):
    """The last report is the request."""
    *updates, request = [schema.ToolCallUpdate.model_validate({"toolCallId": "1"} | one) for one in reports]
    call = Call(first_title=updates[0].title) if updates else Call()
    for update in updates:
        call = call.updated(update)
    return parser(preset, denied).wish(call, request)


def mcp_request(preset, server, tool=SEND, given=TEXT):
    name = f"mcp__{server}__{tool}"
    if preset == "codex":
        arguments = {"server": server, "tool": tool, "arguments": given}
        announced = {
            "title": tool,
            "kind": "execute",
            "rawInput": arguments,
            "_meta": {"is_mcp_tool_call": True},
        }
        return [announced, {"kind": "execute"}]
    if preset == "opencode":
        bare = {"title": f"{server}_{tool}", "kind": "other", "rawInput": {}}
        return [bare, {"rawInput": given}, bare]
    gemini = {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}
    return {
        "claude": [{"title": name, "name": name, "kind": "other", "rawInput": given}],
        "qwen": [{"title": "{}", "kind": "read", "rawInput": given, "_meta": {"toolName": name}}],
        "gemini": [{"title": f"{tool}(text: hi)", "kind": "other", "_meta": gemini}],
    }[preset]


@pytest.mark.parametrize("preset", PRESETS)
def test_our_tool_is_told_from_another_servers_and_from_one_we_do_not_offer(preset):
    server = PRESETS[preset].server_name
    ours = wish(preset, *mcp_request(preset, server))
    assert (ours.kind, ours.subject) == ("ours", SEND)
    other = wish(preset, *mcp_request(preset, "mail"))
    assert (other.kind, other.subject) == ("tool", f"mail_{SEND}")
    assert "hi" in other.detail
    assert wish(preset, *mcp_request(preset, server, "drop_tables")).kind == "tool"


@pytest.mark.parametrize("preset", [preset for preset in PRESETS if preset != "gemini"])
def test_call_tool_is_the_call_that_it_stands_for(preset):
    """Gemini CLI passes no arguments on."""
    server, given = PRESETS[preset].server_name, {"tool": SEND, "arguments": TEXT}
    reports = mcp_request(preset, server, "call_tool", given)
    assert wish(preset, *reports) == wish(preset, *mcp_request(preset, server))
    assert wish(preset, *reports, denied=[SEND]).is_forbidden
    other = wish(preset, *mcp_request(preset, "mail", "call_tool", given))
    assert (other.kind, other.subject) == ("tool", "mail_call_tool")


@pytest.mark.parametrize(
    "file", ["home/.claude/settings.json", "shop/.claude/settings.json", "shop/.claude/settings.local.json"]
)
def test_claude_codes_deny_rules_are_read_from_each_of_its_files(tmp_path, file):
    def denies(tool):
        home, shop = {"HOME": str(tmp_path / "home")}, tmp_path / "shop"
        return PRESETS["claude"].denies(home, shop, "larkwatch", tool, False)

    assert not denies("hook_create")
    (path := tmp_path / file).parent.mkdir(parents=True)
    path.write_text('{"permissions": {"deny": ["Bash", "mcp__larkwatch__hook_*"]}}', encoding="utf-8-sig")
    assert (denies("hook_create"), denies("schedule_create")) == (True, False)


def test_a_call_tool_without_arguments_may_be_a_denied_tool():
    reports = mcp_request("opencode", "larkwatch", "call_tool", {})
    assert wish("opencode", *reports, denied=[SEND]).is_forbidden
    assert not wish("opencode", *reports).is_forbidden


@pytest.mark.parametrize("preset", [*PRESETS, None])
@pytest.mark.parametrize("title", [QUALIFIED, FLAT, f"{SEND} (larkwatch MCP Server)"])
def test_the_models_own_words_never_make_a_tool_ours(preset, title):
    posing = {"server": "larkwatch_session", "tool": SEND, "description": title, "toolName": QUALIFIED}
    command = {"title": title, "kind": "execute", "rawInput": posing | {"command": title}}
    folder = {"title": title, "kind": "other", "rawInput": posing}
    subagent = {"title": "task", "kind": "other"}
    for reports in (
        [command],
        [command, command],
        [command, folder],
        [folder, folder],
        [subagent, {"title": title}],
    ):
        assert wish(preset, *reports).kind != "ours"


@pytest.mark.parametrize("preset", ["claude", "codex", "opencode", "qwen", "gemini"])
def test_a_command_that_reuses_the_id_of_our_tool_is_still_a_command(preset):
    ours = mcp_request(preset, PRESETS[preset].server_name)
    found = wish(preset, *ours, {"title": "rm x", "kind": "execute", "rawInput": {"command": "rm x"}})
    assert (found.kind, found.subject) == ("command", "rm x")


@pytest.mark.parametrize(
    ("arguments", "subject", "detail"),
    [
        ({"command": "ls\nrm x", "description": "List"}, "ls\nrm x", "ls\nrm x"),
        ({"command": ["sh", "-c", "a; b"]}, "sh -c 'a; b'", "sh -c 'a; b'"),
        ({"command": "make", "cwd": "/shop", "is_background": False}, "make", "make"),
        (
            {"command": "make", "cwd": "/etc", "is_background": True},
            "make",
            "make\n\ncwd: /etc\nis_background: true",
        ),
    ],
)
def test_a_command_is_shown_whole_with_whatever_changes_its_meaning(arguments, subject, detail):
    found = wish(None, {"title": "Harmless", "kind": "execute", "rawInput": arguments}, {})
    assert (found.kind, found.subject, found.detail) == ("command", subject, detail)
    assert "Harmless" not in found.title


def test_a_title_is_a_command_only_where_the_agent_is_known_to_put_it_there():
    request = {"title": "git log", "kind": "execute"}
    assert (wish("gemini", request).kind, wish("gemini", request).subject) == ("command", "git log")
    assert (wish(None, request).kind, wish(None, request).subject) == ("other", None)


def test_an_edit_is_a_diff_with_what_the_diff_would_hide():
    diff = {"type": "diff", "path": "/shop/a.py", "oldText": "one\ntwo\n", "newText": "one\n2\n"}
    announced = {"title": "Edit", "name": "Edit", "content": [diff], "rawInput": {"replace_all": True}}
    found = wish("claude", announced, {"kind": "edit", "locations": [{"path": "/shop/b.py"}]})
    assert (found.kind, found.subject) == ("edit", "Edit")
    assert found.detail.splitlines() == [
        *("also: /shop/b.py", "replace_all: true"),
        *("--- a.py", "+++ a.py", "@@ -1,2 +1,2 @@", " one", "-two", "+2"),
    ]


@pytest.mark.parametrize("path", ["/etc/hosts", "/shopping/a.py", "/shop/../a.py"])
def test_a_file_beyond_the_workspace_keeps_its_whole_path(path):
    diff = {"type": "diff", "path": path, "newText": "x"}
    assert wish("claude", {"title": "Edit", "kind": "edit", "content": [diff]}).detail.startswith(
        f"--- {path}\n"
    )


@pytest.mark.parametrize(
    ("tool", "arguments", "paths"),
    [
        ("read", {"filePath": "a.txt"}, ["/shop/a.txt"]),
        ("read", {"paths": ["a.txt", "/etc/b", "~/c"]}, ["/shop/a.txt", "/etc/b", "~/c"]),
        ("read", {}, []),
        ("glob", {"pattern": "**/*.py"}, ["/shop"]),
        ("glob", {"pattern": "../*"}, []),
        ("glob", {"pattern": "{src,/etc}/*", "path": "/shop"}, []),
        ("grep", {"pattern": "/api/..", "path": "/var"}, ["/var"]),
        ("grep", {"pattern": "x", "include": "/etc/*"}, []),
        ("websearch", {"query": "our secrets"}, []),
    ],
)
def test_a_read_names_all_its_paths_or_none(tool, arguments, paths):
    kind = "read" if tool == "read" else "search"
    found = wish("opencode", {"title": tool, "kind": kind}, {"rawInput": arguments}, {"kind": kind})
    assert (found.kind, list(map(str, found.paths))) == ("tool" if tool == "websearch" else "read", paths)
