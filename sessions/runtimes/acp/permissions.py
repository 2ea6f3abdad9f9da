"""From an agent's request for permission to a `PermissionRequest` that says exactly what would happen."""

import difflib
import json
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from acp import schema

from core.indirect_calls import CALL_TOOL, direct_call_in
from core.lenient_json import as_text, json_at
from sessions.runtimes.acp.presets import Preset
from sessions.runtimes.acp.tool_calls import (
    CHANGING,
    Call,
    McpTool,
    changes_files,
    paths_changed,
    paths_read,
    reads_files,
)
from sessions.runtimes.contract import PermissionRequest

FOLDER_KEYS = ("cwd", "workdir", "directory", "dir_path")
# What the model says of its own command is no part of what would happen.
COMMENTARY = ("description", "justification", "timeout")


@dataclass(frozen=True)
class PermissionParser:
    preset: Preset
    workspace: Path
    our_tools: Collection[str]
    user_denies: Callable[[str], bool] = lambda tool: False
    """Whether the user's rules for this agent deny one of our tools."""

    def wish(self, announced: Call, request: schema.ToolCallUpdate) -> PermissionRequest:
        """Parse an agent's request into a `PermissionRequest`. Comparing long files takes a while, so it blocks."""
        call = announced.updated(request)
        name = call.tool_name
        tool = call.mcp_tool
        if self.preset.names_tools_by_title and call.kind == announced.kind != "execute":
            name = announced.first_title or None
            tool = self._ours_by_title(announced, request)
        plan = as_text(json_at(call.arguments, "plan"))
        # Claude takes the plan from a file, and so has none if the model did not write that.
        if call.kind == "switch_mode" and (plan or name == "ExitPlanMode"):
            return PermissionRequest("plan", call.title or "Plan", plan or call.title)
        diffs = _diffs(call, self.workspace)
        if tool and not diffs:
            return self._of_mcp_tool(call, tool)
        if call.kind == "execute":
            return self._of_command(call)
        title = call.title or name or "A tool without a name"
        detail = diffs or _arguments(call.arguments) or "\n".join([*call.paths, *_texts(call)])
        if changes_files(call, name):
            return PermissionRequest("edit", title, detail, name, paths_changed(call, self.workspace))
        if reads_files(call, name):
            return PermissionRequest("read", title, detail, name, paths_read(call, name, self.workspace))
        # A title is often the model's own words, so it is never something that a pattern may allow.
        return PermissionRequest("tool" if name else "other", title, detail, name)

    def title_of(self, call: Call) -> str | None:
        """The title to show, in which a `call_tool` is the tool that it calls. None until that can be known."""
        server = self.preset.server_name
        by_title = self.preset.names_tools_by_title and call.first_title == f"{server}_{CALL_TOOL}"
        if not (by_title or call.mcp_tool == McpTool(server, CALL_TOOL)):
            return call.title
        if call.status == "pending" and not call.mcp_arguments:
            return None
        name, _ = self._direct(CALL_TOOL, call.mcp_arguments)
        return call.title.replace(CALL_TOOL, name, 1) if CALL_TOOL in call.title else name

    def _direct(self, name: str, arguments: Any) -> tuple[str, Any]:
        """The direct call that a call of ours stands for. A name that is none of ours is for the server to refuse."""
        target, its_arguments = direct_call_in(name, arguments)
        return (str(target), its_arguments) if target in self.our_tools else (name, arguments)

    def _ours_by_title(self, announced: Call, request: schema.ToolCallUpdate) -> McpTool | None:
        """Recognise one of our tools by the title of a request that has no arguments.

        OpenCode titles a request with the model's words only where it also passes on their arguments.
        """
        server, _, name = announced.first_title.partition("_")
        is_bare = request.kind == "other" and request.title == announced.first_title and not request.raw_input
        is_ours = server == self.preset.server_name and name in self.our_tools
        return McpTool(server, name) if is_bare and is_ours else None

    def _of_mcp_tool(self, call: Call, tool: McpTool) -> PermissionRequest:
        is_ours = (
            tool.server == self.preset.server_name
            and tool.name in self.our_tools
            and call.kind not in CHANGING
        )
        name, arguments = (
            self._direct(tool.name, call.mcp_arguments) if is_ours else (tool.name, call.mcp_arguments)
        )
        # Gemini CLI gives the arguments only in its title and text.
        detail = _arguments(arguments) or "\n".join([call.title, *_texts(call)])
        if is_ours:
            # A `call_tool` whose arguments have not come may be any tool.
            meant = self.our_tools if name == CALL_TOOL and not arguments else [name]
            is_forbidden = tool.name == CALL_TOOL and any(map(self.user_denies, meant))
            return PermissionRequest("ours", name, detail, name, is_forbidden=is_forbidden)
        return PermissionRequest("tool", f"{tool.server}: {tool.name}", detail, f"{tool.server}_{tool.name}")

    def _of_command(self, call: Call) -> PermissionRequest:
        arguments = dict(call.arguments) if isinstance(call.arguments, dict) else {}
        match arguments.pop("command", None):
            case str(line):
                notes: list[str] = []
            case list(words):
                line, notes = shlex.join(map(str, words)), []
            case _ if self.preset.titles_are_commands:
                line, notes = call.title, _texts(call)
            case _:
                detail = "\n".join(filter(None, [call.title, _arguments(call.arguments), *_texts(call)]))
                return PermissionRequest("other", call.title or "Run a command", detail)
        notes += [
            f"{key}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
            for key, value in arguments.items()
            if value and key not in COMMENTARY and not (key in FOLDER_KEYS and value == str(self.workspace))
        ]
        detail = "\n\n".join(filter(None, [line, "\n".join(notes)]))
        return PermissionRequest("command", line.strip().partition("\n")[0], detail, line)


def _arguments(arguments: Any) -> str:
    return json.dumps(arguments, ensure_ascii=False, indent=2) if arguments else ""


def _texts(call: Call) -> list[str]:
    blocks = [part.content for part in call.content if isinstance(part, schema.ContentToolCallContent)]
    return [block.text for block in blocks if isinstance(block, schema.TextContentBlock)]


def _diffs(call: Call, workspace: Path) -> str:
    edits = [part for part in call.content if isinstance(part, schema.FileEditToolCallContent)]
    if not edits:
        return ""
    # A diff shows neither a move's other end nor a switch such as `replace_all`.
    shown = {edit.path for edit in edits}
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    notes = [f"also: {path}" for path in call.paths if path not in shown]
    notes += [f"{key}: true" for key, value in arguments.items() if value is True]
    return "\n".join([*notes, *(_diff(edit, workspace) for edit in edits)])


def _diff(edit: schema.FileEditToolCallContent, workspace: Path) -> str:
    before, after = (edit.old_text or "").splitlines(), edit.new_text.splitlines()
    lines = list(difflib.unified_diff(before, after, lineterm=""))[2:]
    # A phone shows only the start of a whole path, which leaves out the file's name.
    path = Path(edit.path)
    shown = (
        path.relative_to(workspace)
        if path.is_relative_to(workspace) and ".." not in path.parts
        else edit.path
    )
    return "\n".join([f"--- {shown}", f"+++ {shown}", *lines])
