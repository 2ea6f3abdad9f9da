"""Makes OpenCode ask before everything, while whatever its user has forbidden stays forbidden.

OpenCode applies the last permission rule that matches, and an agent's rules come after the general ones. So
ours go on each agent: first a rule that asks for all, then the user's own again, with `ask` for each `allow`.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from pathlib import Path
from typing import Any

from core.lenient_json import as_object, json_at
from sessions.confinement.mounts import Resolver
from sessions.confinement.policy import Confinement
from sessions.runtimes.acp.user_config import (
    GeneratedSettings,
    json_variable,
    key_variable_of,
    merged,
    only,
    parsed_files,
    without_credentials,
)

AGENT = "build"
PLANNER = "plan"
OVERRIDES = "OPENCODE_CONFIG_CONTENT"
FILE_NAMES = ("opencode.json", "opencode.jsonc")
STRING = r'("(?:\\.|[^"\\])*")'
COMMENT = re.compile(rf"{STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
TRAILING_COMMA = re.compile(rf"{STRING}|,(?=\s*[}}\]])")
VARIABLE = re.compile(r"\{env:(\w+)\}")
LOCAL_URL = re.compile(r"https?://(localhost|127\.0\.0\.1|\[::1\])[:/]")

# Every tool that touches another folder asks on its own, so that rule would only double the card.
UNASKED = {"external_directory": "allow", "todowrite": "allow"}
# A subagent's requests and a question are never passed on over ACP, so the turn would hang.
UNANSWERABLE = {"task": "deny", "question": "deny"}


def asking_for_everything(environment: Mapping[str, str], confinement: Confinement) -> dict[str, str]:
    workspace = confinement.workspace
    if confinement.isolation != "restricted":
        return _asking(environment, _files(environment, workspace))
    resolver = Resolver(confinement)
    if (real := resolver.resolve(workspace)) and not resolver.is_untrusted(real):
        return _asking(environment, _project_files([workspace]))
    # Settings that an agent wrote could stop it asking, and we must not follow links that it made.
    return _asking(environment, []) | {"OPENCODE_DISABLE_PROJECT_CONFIG": "1"}


def denies(
    environment: Mapping[str, str], workspace: Path, server: str, tool: str, is_planning: bool
) -> bool:
    """Whether the rules with which OpenCode was started deny a tool."""
    agent = json_at(json_variable(environment, OVERRIDES), "agent", PLANNER if is_planning else AGENT)
    actions = [
        _table(rule).get("*")
        for pattern, rule in _table(json_at(agent, "permission")).items()
        if fnmatchcase(f"{server}_{tool}", pattern)
    ]
    return next(filter(None, reversed(actions)), None) == "deny"


def restricted_settings(environment: Mapping[str, str], model: str | None) -> GeneratedSettings:
    """The user's model, its provider and their rules, without their keys, MCP servers or plugins."""
    files = parsed_files(_user_files(environment, Path("/")), _parse)
    config = reduce(merged, [*files, json_variable(environment, OVERRIDES)])
    settings: dict[str, Any] = only(config, ("model", "permission", "tools")) | {"share": "disabled"}
    for agent in (AGENT, PLANNER):
        if rules := json_at(config, "agent", agent, "permission"):
            settings.setdefault("agent", {})[agent] = {"permission": rules}
    name, is_named, _ = str(model or config.get("model") or "").partition("/")
    if is_named:
        settings["provider"], keys = _without_key(name, _table(json_at(config, "provider", name)))
    else:
        # It chooses among the providers for which it has a key.
        keys = ("OPENCODE_API_KEY", *(variable for variable in environment if variable.endswith("_API_KEY")))
    return GeneratedSettings({OVERRIDES: json.dumps(settings)}, keys)


def settings_folders(environment: Mapping[str, str], workspace: Path) -> list[Path]:
    return [
        path.parent
        for path in _files(environment, workspace)
        if path.parent.name in ("opencode", ".opencode")
    ] + [workspace / named for named in filter(None, [environment.get("OPENCODE_CONFIG_DIR")])]


def configured_commands(environment: Mapping[str, str], workspace: Path, name: str) -> Iterator[str]:
    """A command's definitions in JSON settings, as the Markdown that would say the same."""
    for config in (
        *parsed_files(_files(environment, workspace), _parse),
        json_variable(environment, OVERRIDES),
    ):
        if command := as_object(json_at(config, "command", name)):
            settings = [
                f"{key}: {json.dumps(value)}" for key, value in only(command, ("agent", "subtask")).items()
            ]
            yield "\n".join(["---", *settings, "---", str(command.get("template"))])


def _without_key(name: str, provider: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """A provider's settings without its key, and the variable used instead. A local one without a key needs none."""
    url, key = json_at(provider, "options", "baseURL"), json_at(provider, "options", "apiKey")
    options = {"baseURL": without_credentials(url)} if url else {}
    keys: tuple[str, ...] = ()
    if key or not LOCAL_URL.match(str(url)):
        named = VARIABLE.fullmatch(str(key))
        keys = (named[1] if named else key_variable_of(name),)
        options["apiKey"] = f"{{env:{keys[0]}}}"
    models = {
        model: {
            setting: value
            for setting, value in _table(table).items()
            if setting not in ("headers", "options")
        }
        for model, table in _table(provider.get("models")).items()
    }
    return {name: only(provider, ("npm", "name")) | {"options": options, "models": models}}, keys


def _asking(environment: Mapping[str, str], files: Iterable[Path]) -> dict[str, str]:
    overrides = json_variable(environment, OVERRIDES)
    config = reduce(merged, [*parsed_files(files, _parse), overrides])
    agents = {agent: {"permission": _rules(environment, config, agent)} for agent in (AGENT, PLANNER)}
    return {OVERRIDES: json.dumps(merged(overrides, {"agent": agents}))}


def _rules(environment: Mapping[str, str], config: dict[str, Any], agent: str) -> dict[str, Any]:
    general = _table(config.get("permission"))
    agents_own = _table(json_at(config, "agent", agent, "permission"))
    layers = [
        {"*": "ask"} | UNASKED,
        {_permission_of(tool): "deny" for tool, is_on in _table(config.get("tools")).items() if not is_on},
        _never_unasked({name: action for name, action in general.items() if name != "*" or action == "deny"}),
        _never_unasked(_table(json_variable(environment, "OPENCODE_PERMISSION"))),
        _never_unasked(agents_own),
        UNANSWERABLE,
        # Our first rule would otherwise let the planner edit.
        {"edit": "deny"} if agent == PLANNER else {},
    ]
    rules: dict[str, Any] = {}
    for name, action in (rule for layer in layers for rule in layer.items()):
        # A key that is there already would keep its earlier place, so spell it in a new way.
        while name in rules or name in agents_own:
            name += "*"
        rules[name] = action
    return rules


def _files(environment: Mapping[str, str], workspace: Path) -> Iterator[Path]:
    """OpenCode's configuration files, in the order in which it merges them."""
    yield from _user_files(environment, workspace)
    project: list[Path] = []
    for folder in (workspace, *workspace.parents):
        project.insert(0, folder)
        if (folder / ".git").exists():
            break
    yield from _project_files(project)
    if named := environment.get("OPENCODE_CONFIG_DIR"):
        yield from (workspace / named / name for name in FILE_NAMES)


def _user_files(environment: Mapping[str, str], workspace: Path) -> Iterator[Path]:
    settings = Path(environment.get("XDG_CONFIG_HOME") or Path(environment.get("HOME", "/")) / ".config")
    yield from (settings / "opencode" / name for name in ("config.json", *FILE_NAMES))
    if named := environment.get("OPENCODE_CONFIG"):
        yield workspace / named


def _project_files(project: list[Path]) -> list[Path]:
    folders = [*project, *(folder / ".opencode" for folder in project)]
    return [folder / name for folder in folders for name in FILE_NAMES]


def _parse(text: str) -> Any:
    return json.loads(TRAILING_COMMA.sub(r"\1", COMMENT.sub(r"\1", text)).strip() or "{}")


def _table(permission: Any) -> dict[str, Any]:
    if isinstance(permission, str):
        return {"*": permission}
    return as_object(permission)


def _never_unasked(rules: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _never_unasked(action) if isinstance(action, dict) else "ask" if action == "allow" else action
        for name, action in rules.items()
    }


def _permission_of(tool: str) -> str:
    return "edit" if tool in ("write", "patch") else tool
