"""Reads an agent's own configuration, so that ours can be added to it. Nothing here writes."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sessions.runtimes.contract import AgentFailure, Fault


@dataclass(frozen=True)
class GeneratedSettings:
    """What a restricted agent gets of the user's settings. They go in variables, since it can write its files."""

    variables: Mapping[str, str] = field(default_factory=dict)
    keys: tuple[str, ...] | None = None
    """The variables that may hold its provider's key, in place of the preset's. Empty if that needs none."""
    files: tuple[Path, ...] = ()
    """larkwatch's files that the variables name, and that the agent must be able to read."""


def merged(base: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    both = {key for key in more if isinstance(base.get(key), dict) and isinstance(more[key], dict)}
    return base | more | {key: merged(base[key], more[key]) for key in both}


def json_variable(environment: Mapping[str, str], name: str) -> dict[str, Any]:
    return _parsed(environment.get(name) or "{}", json.loads, source=name)


def parsed_files(paths: Iterable[Path], parse: Callable[[str], Any]) -> list[dict[str, Any]]:
    return [
        _parsed(path.read_text(encoding="utf-8-sig", errors="replace"), parse, source=str(path))
        for path in paths
        if path.is_file()
    ]


def _parsed(text: str, parse: Callable[[str], Any], *, source: str) -> dict[str, Any]:
    """Parse settings, or raise `AgentFailure`, since going on without them could drop a restriction.

    The parser's own error is left out, because it might quote a key.
    """
    problem = AgentFailure(
        Fault.MISCONFIGURED, f"The agent's settings in {source} are malformed: correct them."
    )
    try:
        config = parse(text)
    except ValueError:
        raise problem from None
    if not isinstance(config, dict):
        raise problem
    return config


def only(table: Any, names: Iterable[str]) -> dict[str, Any]:
    return {name: table[name] for name in names if name in table} if isinstance(table, dict) else {}


def without_credentials(url: Any) -> str:
    """The URL without its user name, password and query, any of which may be a key."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", str(url))


def key_variable_of(provider: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", provider.upper()) + "_API_KEY"
