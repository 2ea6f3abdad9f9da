"""What is read from Claude Code's own files."""

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from glob import escape
from pathlib import Path

from core.lenient_json import as_list, json_at, object_in
from sessions.confinement.files import open_file

MAX_SETTINGS_BYTES = 2**22


def users_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or Path(environment.get("HOME", "/")) / ".claude")


def denies(
    environment: Mapping[str, str], workspace: Path, server: str, tool: str, is_planning: bool
) -> bool:
    """Whether the user's or the project's settings deny a tool. It reads them, so it blocks."""
    project = workspace / ".claude"
    files = (
        users_folder(environment) / "settings.json",
        project / "settings.json",
        project / "settings.local.json",
    )
    return any(fnmatchcase(f"mcp__{server}__{tool}", rule) for file in files for rule in _deny_rules(file))


def _deny_rules(file: Path) -> list[str]:
    try:
        with open_file(file.resolve()) as opened:
            settings = object_in(opened.read(MAX_SETTINGS_BYTES).decode("utf-8-sig", errors="replace"))
    except OSError:
        return []  # Claude Code has no rules from such a file either.
    return list(map(str, as_list(json_at(settings, "permissions", "deny"))))


def saved_cost(environment: Mapping[str, str], session_id: str) -> float:
    """The total from which a resumed conversation's cost goes on. It reads the transcript, so it blocks.

    Claude Code saves its total when it quits in a terminal, and never when we end it.
    """
    total = 0.0
    for transcript in users_folder(environment).glob(f"projects/*/{escape(session_id)}.jsonl"):
        with transcript.open("rb") as lines:
            for line in lines:
                if line.startswith(b'{"type":"cost-state"') and line.endswith(b"}\n"):
                    total = float(json.loads(line).get("totalCostUSD") or 0)
    return total
