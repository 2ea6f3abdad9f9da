"""Records who changed what. Call `record_change` in the write that makes the change."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from core.caller import Caller
from core.clock import Clock
from storage.db.transaction import Transaction
from storage.fields import storable
from storage.models import AuditEntry

Via = Literal["chat", "console", "cli", "tool", "server"]
"""`cli` is also the API, with the operator's token. `server` is a signal, or what the bot does by itself."""
Kind = Literal[
    "settings", "access", "group", "monitor", "schedule", "hook", "job", "grant", "allowance", "reload"
]
Action = Literal[
    "created", "changed", "removed", "paused", "resumed", "allowed", "denied", "revoked", "unblocked"
]
Values = Mapping[str, object] | BaseModel

OPERATORS_CLIENTS: dict[str, Via] = {"operator:console": "console", "operator:api": "cli"}
HIDDEN = "***"
MAX_VALUE_LENGTH = 500
SECRET_NAME = re.compile(
    r"(^|[._-])(secret|token|password|key|sealed|digest|url|authorization)$|(^|\.)(env|headers|args|command)(\.|$)",
    re.IGNORECASE,
)
"""The fields that may hold a secret. The log says that they changed, and not to what."""
URL_SECRETS = re.compile(r"\b(https?://)(?:[^\s/@]*@)?([^\s/?#]+)[^\s\"']*")
LIKE_A_KEY = re.compile(r"(?<![\w-])(?!o[cum]_)(?=[\w-]*\d)[\w-]*[A-Za-z0-9]{20,}[\w-]*", re.ASCII)
"""What someone may have pasted into a prompt. Feishu's ids look the same, and are no secret."""


@dataclass(frozen=True)
class ChangedBy:
    via: Via
    person: str | None = None
    agent: str | None = None

    @classmethod
    def in_chat(cls, open_id: str) -> Self:
        return cls("chat", open_id)

    @classmethod
    def of(cls, caller: Caller) -> Self:
        """Whoever calls an operation. For an agent, `person` is the one on whose words it works, if that is known."""
        person = caller.source.person if caller.source else caller.scope.requester if caller.scope else None
        via = OPERATORS_CLIENTS.get(caller.client.id)
        return cls(via) if via else cls("tool", person, caller.client.name)


BY_SERVER = ChangedBy("server")


async def record_change(
    tx: Transaction,
    clock: Clock,
    by: ChangedBy,
    kind: Kind,
    action: Action,
    subject: str = "",
    *,
    before: Values | None = None,
    after: Values | None = None,
) -> None:
    """Adds an entry to the audit log, with the fields that differ between `before` and `after`.

    `subject` is a name, or the id of a person or a chat, which the console shows by name. An action of `changed`
    that changed nothing is not recorded, unless it is a reload.
    """
    old, new = _flattened(before or {}), _flattened(after or {})
    different = [name for name in old | new if old.get(name) != new.get(name)]
    if action == "changed" and kind != "reload" and not different:
        return
    await tx.create(
        AuditEntry,
        at=clock.now(),
        via=by.via,
        person=by.person,
        agent=by.agent and storable(by.agent),
        kind=kind,
        action=action,
        subject=_cleaned_text(subject),
        before={name: _shown(name, old[name]) for name in different if old.get(name) is not None},
        after={name: _shown(name, new[name]) for name in different if new.get(name) is not None},
    )


def _flattened(values: Values, prefix: str = "") -> dict[str, object]:
    """Nested fields by their dotted names. A `SecretStr` stays one, so that a change of it is seen."""
    flat: dict[str, object] = {}
    for name, value in dict(values).items():
        if isinstance(value, Mapping | BaseModel):
            flat |= _flattened(value, f"{prefix}{name}.")
        else:
            flat[f"{prefix}{name}"] = (list(value) or None) if isinstance(value, tuple | list) else value
    return flat


def _shown(name: str, value: object) -> Any:
    return HIDDEN if SECRET_NAME.search(name) else _cleaned(to_jsonable_python(value, fallback=str))


def _cleaned(value: Any) -> Any:
    if isinstance(value, list):
        return [_cleaned(one) for one in value]
    if isinstance(value, dict):
        return {name: _shown(name, one) for name, one in value.items()}
    return _cleaned_text(value) if isinstance(value, str) else value


def _cleaned_text(value: str) -> str:
    """A URL keeps only its host, since a webhook's path or query is its secret."""
    text = storable(value[: 2 * MAX_VALUE_LENGTH])
    text = LIKE_A_KEY.sub(HIDDEN, URL_SECRETS.sub(r"\1\2/…", text))
    return text if len(value) <= MAX_VALUE_LENGTH else f"{text[:MAX_VALUE_LENGTH]}…"
