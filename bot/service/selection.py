"""Chooses the variables of a shell that a server needs. Only those known to be harmless are public."""

import asyncio
import logging
import os
from collections.abc import Collection, Mapping

from bot.service.variables import ServiceVariables
from core.config.loader import VARIABLES
from core.config.settings import Settings, secret_value
from core.errors import Refusal
from core.experts import PRESETS, Runtime
from core.home import Home
from core.secret_store import SecretStore
from sessions.runtimes.acp.presets import KEYRING, preset_of
from sessions.runtimes.environment import CERTIFICATES, PROXIES, matching
from storage.backends import backend_for, locate

log = logging.getLogger(__name__)

NETWORK = (*PROXIES, "NO_PROXY", "no_proxy", *CERTIFICATES)
GENERAL = ("HOME", "SHELL", "TZ", "LANG", "LANGUAGE", "LC_*", "PYTHONUTF8", "XDG_*_HOME", *NETWORK)
OF_A_LOGIN = (KEYRING, "SSH_AUTH_SOCK", "XDG_RUNTIME_DIR")
"""They end with the login that set them, so a service must get its own from its manager."""
SECRET_SETTINGS = frozenset(
    name for name, key in VARIABLES.items() if "SecretStr" in str(Settings.model_fields[key].annotation)
)


async def named_keys(settings: Settings, home: Home) -> list[str]:
    """The keys that the settings and the hooks name, and that must be variables because they are not stored."""
    names = [runtime.api_key_env for runtime in runtimes_in_use(settings)]
    names += [query.token_env for query in settings.queries.values()]
    names += [one.url_env for one in settings.connections.values() if one.enabled]
    names += [settings.transcription.api_key_env] if settings.transcription else []
    names += await _hooks_keys(settings, home)
    stored = await asyncio.to_thread(SecretStore(home).values)
    return [name for name in dict.fromkeys(names) if name and name not in stored]


def runtimes_in_use(settings: Settings) -> list[Runtime]:
    used = {expert.runtime for expert in settings.experts.values()}
    return [runtime for name, runtime in settings.runtimes.items() if name in used or name not in PRESETS]


def agents_variables(settings: Settings, environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that are passed on to coding agents, for their logins and settings."""
    runtimes = [runtime for runtime in runtimes_in_use(settings) if runtime.kind == "acp"]
    passed = matching(
        environment, [name for one in runtimes for name in (*preset_of(one).passed, *one.pass_env)]
    )
    return {name: value for name, value in passed.items() if name not in OF_A_LOGIN}


def bots_variables(
    settings: Settings, keys: Collection[str], environment: Mapping[str, str]
) -> dict[str, str]:
    """The variables that belong to this bot, and not to the machine: its settings and its keys."""
    own = {name: value for name, value in environment.items() if name in VARIABLES or name in keys}
    database = matching(environment, ["PG*"]) if settings.database_url else {}
    found = agents_variables(settings, environment) | database | own
    return {name: value for name, value in found.items() if value.strip()}


def variables_for_service(
    settings: Settings, home: Home, keys: Collection[str], environment: Mapping[str, str]
) -> ServiceVariables:
    general = {name: value for name, value in matching(environment, GENERAL).items() if value}
    chosen = bots_variables(settings, keys, environment) | general
    folders = [name for runtime in runtimes_in_use(settings) for name in preset_of(runtime).folder_variables]
    harmless = {*general, *folders, *VARIABLES} - SECRET_SETTINGS - set(keys)
    # A URL may hold a password, however it is spelt.
    public = {name: value for name, value in chosen.items() if name in harmless and "@" not in value}
    public |= {name: chosen[name] for name in ("HOME",) if name in chosen}
    public |= {"PATH": _search_path(environment), "LARKWATCH_HOME": str(home.path)}
    return ServiceVariables(public, {name: value for name, value in chosen.items() if name not in public})


def _search_path(environment: Mapping[str, str]) -> str:
    """PATH without relative folders, which would let a workspace supply programs, and with lasting names.

    fnm gives each shell a link of its own to Node, in a folder that does not outlive the login.
    """
    folders = filter(os.path.isabs, (environment.get("PATH") or os.defpath).split(os.pathsep))
    lasting = (os.path.realpath(folder) if "fnm_multishells" in folder else folder for folder in folders)
    return os.pathsep.join(dict.fromkeys(lasting)) or os.defpath


async def _hooks_keys(settings: Settings, home: Home) -> list[str]:
    try:
        backend = backend_for(locate(secret_value(settings.database_url), home.database), settings.node_name)
        rows = await backend.peek("SELECT secret_env FROM hook WHERE cancelled_at IS NULL ORDER BY id")
    except (OSError, Refusal) as error:
        log.info("The hooks' keys are not known, since the database cannot be read: %s", error)
        return []
    return [name for (name,) in rows]
