"""Checks whether an expert can work safely under an isolation, with the paths in its settings. It all blocks."""

from dataclasses import dataclass, replace
from os.path import expanduser
from pathlib import Path

from core.config.settings import Settings, secret_value
from core.errors import Refusal
from core.experts import Expert, Isolation, Runtime
from core.home import Home
from core.language import LocalizedText
from core.secret_store import SecretStore
from sessions.confinement.mechanisms import Mechanism, mechanism_for
from sessions.confinement.mounts import WRITES_AROUND_HOME, Resolver, UnsafePath, mounts_for
from sessions.confinement.policy import Confinement
from sessions.confinement.system_paths import system_paths
from sessions.runtimes.contract import AgentFailure
from storage.backends import locate

_MAY_BE_SWAPPED = LocalizedText(
    en="{path} lies within {folder}, where a restricted agent could put a link in its place: "
    "name that folder itself, or one outside it.",
    zh="{path} 位于 {folder} 之内，受限的 Agent 可以把它换成链接。请改用该文件夹本身，或它之外的路径。",
)


def with_settings(confinement: Confinement, settings: Settings) -> Confinement:
    """Adds what holds for every process: where the database is, and what any expert may write."""
    home = Home(confinement.home)
    database = locate(secret_value(settings.database_url), home.database)
    restrictable = (one for one in settings.experts.values() if one.isolation in (None, "restricted"))
    # One expert's `~nobody` must not raise for all the others.
    named = (expanduser(path) for expert in restrictable for path in expert.write_paths)  # noqa: PTH111
    return replace(
        confinement,
        database=database if isinstance(database, Path) else None,
        open_to_others=tuple(home.path / path for path in named),
    )


def refuse_if_swappable(confinement: Confinement) -> None:
    """Raises `UnsafePath` for a path that could come to lead elsewhere after it was checked. It blocks.

    The server itself reads and sends what is in the workspace, so the way there must be out of every agent's reach.
    Any other path may lie within the process's own folders, since it then needs no mount.
    """
    if confinement.isolation != "restricted":
        return
    resolver = Resolver(confinement)
    if folder := next(filter(resolver.is_untrusted, resolver.way_to(confinement.home)), None):
        raise UnsafePath(WRITES_AROUND_HOME.format(path=folder))
    for path in (confinement.workspace, *confinement.readable, *confinement.writable):
        folder = next(filter(resolver.is_untrusted, resolver.way_to(path)), None)
        if folder and (path == confinement.workspace or not resolver.is_shown_whole(folder)):
            raise UnsafePath(_MAY_BE_SWAPPED.format(path=path, folder=folder))


@dataclass(frozen=True)
class Readiness:
    mechanism: Mechanism | None = None
    """None where its processes run unconfined, are refused, or do not exist."""
    keys: tuple[str, ...] = ()
    """The names of the keys that the agent can read. The built-in agent's stays in the server."""
    obstacle: LocalizedText | None = None
    """Why its work would be refused, and how to fix that."""
    limitation: LocalizedText | None = None
    """Why the built-in agent would serve without its stdio MCP servers."""


def readiness_of(settings: Settings, home: Home, expert: Expert, isolation: Isolation) -> Readiness:
    runtime = settings.runtimes[expert.runtime]
    if runtime.kind == "watch":
        return Readiness()
    confinement = new_session_confinement(settings, home, expert, isolation)
    try:
        refuse_if_swappable(confinement)
        if runtime.kind == "acp":
            _check_mounts(confinement)
            return _of_a_coding_agent(runtime, home, expert, isolation)
    except Refusal as refusal:
        return Readiness(obstacle=refusal.phrase)
    if not any(server.command for server in expert.mcp_servers.values()):
        return Readiness()
    try:
        _check_mounts(confinement)
        return Readiness(mechanism_for(isolation))
    except Refusal as refusal:
        return Readiness(limitation=refusal.phrase)


def new_session_confinement(
    settings: Settings, home: Home, expert: Expert, isolation: Isolation
) -> Confinement:
    workspace = home.folder(expert.folder) if expert.folder else home.workspaces / "0"
    confinement = Confinement(
        isolation, home.path, home.sessions / "0", workspace, workspace_is_writable=not expert.folder
    )
    return with_settings(confinement.with_paths_of(expert), settings)


def _check_mounts(confinement: Confinement) -> None:
    mounts_for(confinement, Resolver(confinement), system_paths({}))


def _of_a_coding_agent(runtime: Runtime, home: Home, expert: Expert, isolation: Isolation) -> Readiness:
    # Most bots never need these.
    from sessions.runtimes.acp.logins import KEY_NAME, login_for
    from sessions.runtimes.acp.presets import preset_of

    preset = preset_of(runtime)
    mechanism = mechanism_for(isolation, has_own_sandbox=preset.has_own_sandbox)
    stored = SecretStore(home).values()
    try:
        login = login_for(runtime, preset, isolation, model=expert.model, stored=stored, marker="")
    except AgentFailure as failure:
        return Readiness(obstacle=LocalizedText(en=str(failure), zh=str(failure)))
    # A coding agent starts and calls its MCP servers itself, so it is given their keys too.
    of_servers = (
        f"{variable} ({name})"
        for name, server in expert.mcp_servers.items()
        for variable in (*filter(KEY_NAME.search, server.env), *server.headers)
    )
    return Readiness(mechanism, (*login.keys, *of_servers), login.missing)
