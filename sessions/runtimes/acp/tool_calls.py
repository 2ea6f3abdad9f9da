"""A tool call, put together from an agent's reports: which tool it is, and which paths it would touch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from acp import schema

from core.lenient_json import json_at

QUALIFIED_NAME = re.compile(r"mcp__(.+?)__(.+)")

Report = schema.ToolCallStart | schema.ToolCallUpdate


@dataclass(frozen=True)
class McpTool:
    server: str
    name: str


@dataclass(frozen=True)
class Call:
    title: str = ""
    first_title: str = ""
    """The title as first announced, before the model's arguments could show in it."""
    name: str | None = None
    kind: str = "other"
    status: str = "pending"
    arguments: Any = None
    paths: tuple[str, ...] = ()
    content: tuple[Any, ...] = ()
    meta: dict[str, Any] = field(default_factory=dict)

    def updated(self, report: Report) -> Self:
        """The call with a report applied. What the report leaves out or leaves empty stays as it was."""
        arguments = report.raw_input or self.arguments
        if isinstance(arguments, dict) and isinstance(self.arguments, dict):
            arguments = self.arguments | arguments
        return replace(
            self,
            title=report.title or self.title,
            name=report.name or self.name,
            kind=report.kind or self.kind,
            status=report.status or self.status,
            arguments=arguments,
            paths=tuple(location.path for location in report.locations or ()) or self.paths,
            content=tuple(report.content or self.content),
            meta=self.meta | (report.field_meta or {}),
        )

    @property
    def tool_name(self) -> str | None:
        """The tool's name, from fields that the agent fills in and the model cannot. Qwen Code has its own field."""
        name = self.name or self.meta.get("toolName")
        return name if isinstance(name, str) else None

    @property
    def is_codex_mcp(self) -> bool:
        """Whether it is an MCP call from Codex, which gives those the same kind as a command."""
        return self.meta.get("is_mcp_tool_call") is True and json_at(self.arguments, "command") is None

    @property
    def mcp_arguments(self) -> Any:
        return json_at(self.arguments, "arguments") if self.is_codex_mcp else self.arguments

    @property
    def mcp_tool(self) -> McpTool | None:
        if self.is_codex_mcp:
            server, name = json_at(self.arguments, "server"), json_at(self.arguments, "tool")
        elif self.kind == "execute":
            return None
        elif gemini := json_at(self.meta, "gemini-cli", "mcp"):
            server, name = json_at(gemini, "server_name"), json_at(gemini, "tool_name")
        elif match := QUALIFIED_NAME.fullmatch(self.tool_name or ""):
            server, name = match.groups()
        else:
            return None
        return McpTool(server, name) if isinstance(server, str) and isinstance(name, str) else None


CHANGING = ("edit", "delete", "move")
# Agents give some of these the kind `other`. Names are compared without case and underscores.
EDITORS = ("edit", "multiedit", "notebookedit", "write", "writefile", "replace", "patch", "applypatch")
READERS = ("read", "readfile", "readmanyfiles", "notebookread", "lsp")
SEARCHES = ("glob", "grep", "grepsearch", "searchfilecontent", "list", "ls", "listdirectory")

PATH_KEY = re.compile(r".*paths?|files?|filename|dir|directory|source|destination|target|from|to")
GLOB_KEYS = ("glob", "include")
PATCH_HEADER = re.compile(r"^\s*\*\*\* (?:\w+ File|Move to):(.*)$", re.MULTILINE)
# What an agent may trim, unescape or expand, and so read as a different path than we do.
AMBIGUOUS = re.compile(r"""^[\s$%@"']|\s$|\\|^\w+:/""")


def changes_files(call: Call, name: str | None) -> bool:
    return call.kind in CHANGING or _plain(name) in EDITORS or bool(_diffed(call))


def reads_files(call: Call, name: str | None) -> bool:
    """Whether the call reads or searches files. A search of the web has the same kind as a search of files."""
    if call.kind == "read" or _plain(name) in (*READERS, *SEARCHES):
        return True
    return call.kind == "search" and bool(_named(call) or _globs(call, name))


def paths_changed(call: Call, workspace: Path) -> list[Path]:
    """The paths that the call would change. Empty if they cannot all be determined."""
    patches = [PATCH_HEADER.findall(text) for key, text in _texts(call.arguments) if key.startswith("patch")]
    patched = [path.strip() for headers in patches for path in headers]
    paths = _placed([*_named(call), *_diffed(call), *patched], workspace)
    return paths if all(patches) and (call.kind != "move" or len(paths) > 1) else []


def paths_read(call: Call, name: str | None, workspace: Path) -> list[Path]:
    """The paths that the call would read. Empty if they cannot all be determined."""
    if any(map(_may_leave_its_folder, _globs(call, name))):
        return []
    named = _named(call)
    if not named and _plain(name) in SEARCHES and call.arguments:
        return [workspace]
    return _placed(named, workspace)


def _plain(name: str | None) -> str:
    return (name or "").lower().replace("_", "")


def _named(call: Call) -> list[str]:
    return [*call.paths, *(text for key, text in _texts(call.arguments) if PATH_KEY.fullmatch(key))]


def _diffed(call: Call) -> list[str]:
    return [part.path for part in call.content if isinstance(part, schema.FileEditToolCallContent)]


def _globs(call: Call, name: str | None) -> list[str]:
    keys = GLOB_KEYS if _plain(name).startswith(("grep", "search")) else (*GLOB_KEYS, "pattern")
    return [glob for key in keys for _, glob in _texts(json_at(call.arguments, key))]


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Every string in the arguments, however deep, with the key that it stands under."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _texts(inner, _plain(name))
    elif isinstance(value, list):
        for inner in value:
            yield from _texts(inner, key)
    elif value and isinstance(value, str):
        yield key, value


def _placed(named: Sequence[str], workspace: Path) -> list[Path]:
    if any(map(AMBIGUOUS.search, named)):
        return []
    return list(dict.fromkeys(Path(path) if path.startswith("~") else workspace / path for path in named))


def _may_leave_its_folder(glob: str) -> bool:
    return ".." in glob or any(part.startswith(("/", "~")) for part in glob.replace("{", ",").split(","))
