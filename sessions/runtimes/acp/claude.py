"""What is read from Claude Code's own files."""

import json
from collections.abc import Mapping
from glob import escape
from pathlib import Path


def users_folder(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("CLAUDE_CONFIG_DIR") or Path(environment.get("HOME", "/")) / ".claude")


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
