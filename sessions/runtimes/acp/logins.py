"""How an agent reaches its model. The owner's agent uses the user's login; a restricted agent has only a key."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from core.experts import Isolation, Runtime
from core.language import LocalizedText
from sessions.confinement.mechanisms import TRUST_THE_EXPERT
from sessions.runtimes.acp.presets import Preset
from sessions.runtimes.environment import agent_environment, matching

KEY_NAME = re.compile(r"KEY|TOKEN(?!S)|SECRET|PASS|CREDENTIAL|HEADERS", re.IGNORECASE)

_NO_KEY = LocalizedText(
    en="A restricted agent cannot share the owner's login, and this one has no key of its own. "
    "To give it one, {how}. {or_else}",
    zh="受限的 Agent 不能共用所有者的登录，而它还没有自己的密钥。请{how}。{or_else}",
)
_STORE_A_KEY = LocalizedText(
    en="store an API key with `larkwatch secret set {name}`",
    zh="用 `larkwatch secret set {name}` 保存一个 API 密钥",
)
_NAME_ITS_KEY = "store its key with `larkwatch secret set NAME`, and name that in the runtime's pass_env"


@dataclass(frozen=True)
class Login:
    environment: dict[str, str] = field(repr=False)
    keys: tuple[str, ...]
    """The names of the variables in `environment` that hold a key."""
    missing: LocalizedText | None = None
    """Why the agent cannot log in, and how to fix that."""
    advice: str = ""
    """What to do if its model refuses it."""
    files: tuple[Path, ...] = ()
    """The settings files that the environment names."""


def login_for(
    runtime: Runtime,
    preset: Preset,
    isolation: Isolation,
    *,
    model: str | None,
    stored: Mapping[str, str],
    marker: str,
) -> Login:
    """Build the agent's login. It reads the agent's settings, so it blocks, and raises `AgentFailure` on bad ones."""
    extra = {**preset.env, **runtime.env}
    # A key stored for guests must not move the owner's own work off a subscription: only `pass_env` lets it in.
    owners = agent_environment(
        marker=marker,
        passed=(*preset.passed, *runtime.pass_env),
        extra=matching(stored, runtime.pass_env) | extra,
    )
    if isolation != "restricted":
        return Login(owners, _keys_in(owners), advice=preset.login)
    generated = preset.generate_settings(owners, model)
    wanted = preset.keys if generated.keys is None else generated.keys
    passed = (*wanted, *preset.passed_when_restricted, *runtime.pass_env)
    given = agent_environment(
        marker=marker, passed=passed, extra=matching(stored, passed) | extra | dict(generated.variables)
    )
    environment = {name: value for name, value in given.items() if name not in preset.folder_variables}
    keys = _keys_in(environment, also=wanted)
    if not wanted:
        return Login(environment, keys, advice=_NAME_ITS_KEY, files=generated.files)
    how = preset.key_advice or _STORE_A_KEY.format(name=wanted[0])
    missing = None if set(wanted) & set(keys) else _NO_KEY.format(how=how, or_else=TRUST_THE_EXPERT)
    return Login(environment, keys, missing, how.en, generated.files)


def _keys_in(environment: Mapping[str, str], also: tuple[str, ...] = ()) -> tuple[str, ...]:
    return tuple(
        sorted(
            name
            for name, value in environment.items()
            if value.strip() and (name in also or KEY_NAME.search(name))
        )
    )
