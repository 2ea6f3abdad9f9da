"""Which settings a running server can take up, and how two sets of them differ. No difference holds a secret."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel

from core.config.settings import Settings

NEEDS_RESTART = (
    "app_id", "domain", "owner_open_id", "transport", "host", "port", "database_url", "storage_key", "node_name",
)  # fmt: skip
"""What the connections, the stored data and the other nodes rest on. A reload keeps their running values."""

RELOADS = (
    "app_secret", "timezone", "encrypt_key", "verification_token", "public_url", "hook_calls_per_minute",
    "messages_per_minute", "clicks_per_minute", "token", "lang", "batch_ms", "late_after_seconds", "private_chats",
    "allow_users", "admins", "holidays", "makeup_workdays", "workspace_tools", "runtimes", "experts",
    "default_expert", "guest_expert", "group_conversation", "slash_commands", "document_comments",
    "comment_authors", "comment_authors_expert", "max_agents", "sleep_after_seconds", "group_watch", "queries",
    "connections", "transcription", "monthly_budget", "retention_days", "poll_budget",
    "guest_daily_turns", "guest_daily_tokens",
)  # fmt: skip
"""Each is read from `Services.settings` when it is used, or is handed on in `handlers/admin/reload/applying.py`."""

SHOWN_TEXTS = frozenset((
    "timezone", "lang", "private_chats", "group_conversation", "default_expert", "guest_expert",
    "comment_authors_expert", "kind", "preset", "runtime", "model", "reasoning_effort", "node", "permissions",
    "approvers", "activity", "isolation", "language", "workspace_tools",
    "admins", "allow_users", "comment_authors",
))  # fmt: skip
"""The texts whose values are shown. Any other, such as a URL or a command, may hold a key."""
OPAQUE_TABLES = ("env", "headers")


class Change(BaseModel, frozen=True):
    key: str
    """The setting's dotted name, such as `experts.coder.model`."""
    kind: Literal["added", "removed", "changed"] = "changed"
    old: str | None = None
    new: str | None = None
    """Both are None where the values are not shown. An empty one stands for a setting that is not set."""


def changes_between(old: Settings, new: Settings) -> list[Change]:
    changes = list(_differences((), old, new))
    if old.default_expert == new.default_expert and old.owners_expert != new.owners_expert:
        # Unset, it is the first expert in the file.
        changes.append(Change(key="default_expert", old=old.owners_expert, new=new.owners_expert))
    return changes


def shown_values(table: BaseModel | Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    """The settings that are set and whose values may be shown, by their dotted names."""
    values: dict[str, str] = {}
    for name, value in dict(table).items():
        if isinstance(value, Mapping | BaseModel):
            values |= {} if name in OPAQUE_TABLES else shown_values(value, f"{prefix}{name}.")
        elif isinstance(value, int) or (name in SHOWN_TEXTS and value is not None):
            values[prefix + name] = _shown(value)
    return values


def _differences(path: tuple[str, ...], old: Any, new: Any) -> Iterator[Change]:
    if old == new:
        return
    key, name = ".".join(path), path[-1] if path else ""
    is_table = [isinstance(one, Mapping | BaseModel) and name not in OPAQUE_TABLES for one in (old, new)]
    if all(is_table):
        before, after = dict(old), dict(new)
        for inner in before | after:
            yield from _differences((*path, inner), before.get(inner), after.get(inner))
    elif any(is_table):
        yield Change(key=key, kind="added" if old is None else "removed")
    elif name in SHOWN_TEXTS or all(isinstance(one, int | None) for one in (old, new)):
        yield Change(key=key, old=_shown(old), new=_shown(new))
    else:
        yield Change(key=key)


def _shown(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value) or "none"
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)[:100]
