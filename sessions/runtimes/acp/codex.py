"""What Codex is told besides its own configuration."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from core.lenient_json import json_at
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

OVERRIDES = "CODEX_CONFIG"
ATTACHED_SERVER = "larkwatch"
TODO_LIST = {"tools": {"update_plan": {"enabled": True}}}
SHARED_SETTINGS = ("model", "model_reasoning_effort", "analytics", "feedback", "features")
PROVIDER_LOGINS = ("env_key", "experimental_bearer_token", "requires_openai_auth", "http_headers", "auth")


def overrides(environment: Mapping[str, str], confinement: Confinement) -> dict[str, str]:
    """Variables that turn on its to-do list, and turn off our attachment."""
    ours = merged(TODO_LIST, _without_attachment(environment, confinement))
    return {OVERRIDES: json.dumps(merged(json_variable(environment, OVERRIDES), ours))}


def _without_attachment(environment: Mapping[str, str], confinement: Confinement) -> dict[str, Any]:
    """Settings that turn off the `larkwatch` MCP server in the user's config, whose token has no scope."""
    if confinement.isolation == "restricted":
        return {}
    files = [_user_file(environment), confinement.workspace / ".codex/config.toml"]
    # Codex refuses to switch off a server that it does not know.
    if not any(
        json_at(config, "mcp_servers", ATTACHED_SERVER) for config in parsed_files(files, tomllib.loads)
    ):
        return {}
    return {"mcp_servers": {ATTACHED_SERVER: {"enabled": False}}}


def restricted_settings(environment: Mapping[str, str], model: str | None) -> GeneratedSettings:
    """The user's model and provider, without their key or their MCP servers."""
    (stored,) = parsed_files([_user_file(environment)], tomllib.loads) or [{}]
    config = merged(stored, json_variable(environment, OVERRIDES))
    settings: dict[str, Any] = only(config, SHARED_SETTINGS) | TODO_LIST
    name = str(config.get("model_provider"))
    if not isinstance(provider := json_at(config, "model_providers", name), dict):
        if url := config.get("openai_base_url"):
            settings["openai_base_url"] = without_credentials(url)
        # Otherwise it asks for a login, although it has a key.
        login = json.dumps({"methodId": "api-key"})
        return GeneratedSettings({OVERRIDES: json.dumps(settings), "DEFAULT_AUTH_REQUEST": login})
    shared = only(provider, ("name", "wire_api"))
    if url := provider.get("base_url"):
        shared["base_url"] = without_credentials(url)
    keys: tuple[str, ...] = ()
    if any(provider.get(way) for way in PROVIDER_LOGINS):
        keys = (str(provider.get("env_key") or key_variable_of(name)),)
        shared["env_key"] = keys[0]
    settings |= {"model_provider": name, "model_providers": {name: shared}}
    return GeneratedSettings({OVERRIDES: json.dumps(settings), "MODEL_PROVIDER": name}, keys)


def _user_file(environment: Mapping[str, str]) -> Path:
    return (
        Path(environment.get("CODEX_HOME") or Path(environment.get("HOME", "/")) / ".codex") / "config.toml"
    )
