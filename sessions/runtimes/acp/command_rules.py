"""What we know of each agent's commands: which are safe to pass on, and what a custom one would do unasked."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sessions.runtimes.acp import claude, opencode

MAX_DEFINITION_BYTES = 1_000_000
FRONT_MATTER = re.compile(r"\A\s*---\s*\n(.*?)^---", re.DOTALL | re.MULTILINE)
# A setting, with the indented or listed lines that continue it.
OWN_PERMISSIONS = re.compile(
    r"""^["']?(?:allowed[-_]?tools|hooks|agent|permission[-_]?mode)["']?\s*:.*(?:\n[ \t-].*)*""",
    re.IGNORECASE | re.MULTILINE,
)
INLINE_SHELL = re.compile(r"!`[^`]+`|```!.*?```", re.DOTALL)
# OpenCode passes on no request of a subagent's, and our rules are only on its two usual agents.
ANOTHER_AGENT = re.compile(
    r"""^["']?(?:agent["']?\s*:(?!\s*["']?build\b["']?\s*$)|subtask["']?\s*:\s*true).*""", re.MULTILINE
)

Environment = Mapping[str, str]


@dataclass(frozen=True)
class CommandRules:
    built_in: frozenset[str] | None = None
    """The built-in commands that leave the permission policy whole. None: all that are not blocked for every agent."""
    is_custom: Callable[[str, str], bool] = lambda name, description: False
    """Whether a listed command is the user's, a project's or a plugin's."""
    definitions: Callable[[Environment, Path, str], Iterable[str]] = lambda environment, workspace, name: ()
    """The Markdown that defines a custom command, wherever it is found. It reads files, so it blocks."""
    refused_setting: re.Pattern[str] | None = None
    """A setting with which a custom command is not run at all."""
    compacts_unlisted: bool = False
    """It takes `/compact`, which its list leaves out."""
    stand_ins: Mapping[str, str] = field(default_factory=dict)
    """The prompts sent in place of built-in commands that cannot work over ACP."""


def settings_in(definition: str) -> str:
    found = FRONT_MATTER.match(definition)
    return found[1] if found else ""


def unasked_parts(definition: str) -> list[str]:
    """What a definition allows for itself, and the shell commands that it runs."""
    return [*OWN_PERMISSIONS.findall(settings_in(definition)), *INLINE_SHELL.findall(definition)]


def _markdown_in(folders: Iterable[Path], name: str) -> Iterator[str]:
    """The files of commands and skills with that name. A prefix stands for a subfolder or a plugin."""
    last = re.split("[:/]", name)[-1]
    for folder in dict.fromkeys(folders):
        commands = (path for path in folder.glob("command*/**/*.md") if path.stem == last)
        skills = (folder / kind / last / "SKILL.md" for kind in ("skill", "skills"))
        for path in (*commands, *skills):
            if path.is_file():
                with path.open(encoding="utf-8-sig", errors="replace") as file:
                    yield file.read(MAX_DEFINITION_BYTES)


def _in_and_above(workspace: Path, *names: str) -> list[Path]:
    return [folder / name for folder in (workspace, *workspace.parents) for name in names]


def _claudes(environment: Environment, workspace: Path, name: str) -> Iterable[str]:
    if (
        ":" in name
    ):  # It may be a plugin's or an MCP server's, which a file of the same name says nothing about.
        return ()
    return _markdown_in([claude.users_folder(environment), *_in_and_above(workspace, ".claude")], name)


def _opencodes(environment: Environment, workspace: Path, name: str) -> Iterable[str]:
    home = Path(environment.get("HOME", "/"))
    shared = (".opencode", ".claude", ".agents")
    folders = [*opencode.settings_folders(environment, workspace), *_in_and_above(workspace, *shared)]
    yield from _markdown_in([*folders, *(home / one for one in shared)], name)
    yield from opencode.configured_commands(environment, workspace, name)


CLAUDE = CommandRules(
    built_in=frozenset(
        {"compact", "context", "usage", "recap", "rename", "init", "model", "effort"}
        | {"review", "code-review", "security-review", "simplify", "verify", "run"}
    ),
    is_custom=lambda name, description: ":" in name or description.endswith(("(project)", "(user)")),
    definitions=_claudes,
)
QWEN_PLAIN = frozenset(
    {
        "compress",
        "compress-fast",
        "context",
        "diff",
        "effort",
        "init",
        "model",
        "skills",
        "stats",
        "status",
        "summary",
    }
)
# A skill can allow tools for itself, so any other command counts as a custom one, whose definition is unknown.
QWEN = CommandRules(built_in=QWEN_PLAIN, is_custom=lambda name, description: name not in QWEN_PLAIN)
OPENCODE = CommandRules(
    built_in=frozenset({"init", "review"}),
    is_custom=lambda name, description: name not in ("init", "review"),
    definitions=_opencodes,
    refused_setting=ANOTHER_AGENT,
    compacts_unlisted=True,
    # Its own runs in a subagent, which would wait for ever at its first request for permission.
    stand_ins={
        "review": "Review these changes, or the uncommitted ones if none are named: {arguments}\n"
        "Read the diff and the code around it. Report bugs first, each with its file and line. Change nothing."
    },
)
