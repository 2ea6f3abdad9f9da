"""The command line, environment and confinement of a session's agent, from its preset and its settings.

The secrets of MCP servers stay off the command line, which a process under Landlock can read. `RELAY` is for
an agent that cannot reach our tools over HTTP.
"""

import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os.path import expanduser
from pathlib import Path

from core.errors import Refusal
from core.experts import McpServer
from sessions.confinement.mechanisms import confine
from sessions.confinement.mounts import UnsafePath
from sessions.confinement.policy import Confinement
from sessions.runtimes.acp.logins import Login, login_for
from sessions.runtimes.acp.presets import PLAIN, Preset
from sessions.runtimes.contract import AgentFailure, Fault, LaunchSpec, OurTools

# With -P, a folder named `bot` in the workspace cannot stand in for ours.
RELAY = (sys.executable, "-P", "-m", "bot.cli", "mcp", "--hosted")
PACKAGES = ("bot", "core", "sessions")
IMPORT_ROOT = Path(__file__).parents[3]


def with_relay(confinement: Confinement) -> Confinement:
    """Let the agent run `RELAY`. In an editable install our packages are in a checkout, whose rest stays hidden."""
    return replace(
        confinement,
        programs=(*confinement.programs, RELAY),
        readable=(*confinement.readable, *(IMPORT_ROOT / package for package in PACKAGES)),
        import_roots=(*confinement.import_roots, IMPORT_ROOT),
    )


def authorization_of(tools: OurTools) -> str:
    return f"Bearer {tools.token}"


def secret_variables(launch: LaunchSpec, preset: Preset) -> dict[str, str]:
    """Variables that carry the MCP servers' secrets. A value that names a variable is left for the agent to expand."""
    if not preset.expands_server_variables:
        return {}
    values = [authorization_of(launch.tools)]
    for server in launch.mcp_servers.values():
        values += [server.url or "", *server.headers.values(), *server.env.values()]
    plain = dict.fromkeys(value for value in values if value and "${" not in value)
    return {f"LARKWATCH_MCP_{number}": value for number, value in enumerate(plain)}


def by_reference(server: McpServer, variables: Mapping[str, str]) -> McpServer:
    references = {value: f"${{{name}}}" for name, value in variables.items()}
    return server.model_copy(
        update={
            "url": server.url and references.get(server.url, server.url),
            "headers": {name: references.get(value, value) for name, value in server.headers.items()},
            "env": {name: references.get(value, value) for name, value in server.env.items()},
        }
    )


@dataclass(frozen=True)
class Program:
    arguments: Sequence[str]
    environment: Mapping[str, str] = field(repr=False)
    asking_mode: str | None
    login_advice: str
    is_confined: bool


def program_for(launch: LaunchSpec, preset: Preset) -> Program:
    """Build the confined command that starts the agent. It looks at files, so it blocks. Raises `AgentFailure`."""
    login = _login(launch, preset)
    environment = login.environment
    name, *arguments = launch.runtime.command or preset.command
    if not (path := find_program(name, environment)):
        install = f"install it with `npm install -g {preset.package}`" if preset.package else "install it"
        raise AgentFailure(
            Fault.PROGRAM_MISSING,
            f"The program {name} is not on larkwatch's PATH: {install}, or give its full path as the "
            "runtime's command.",
        )
    if not launch.workspace.is_dir():
        raise AgentFailure(
            Fault.MISCONFIGURED,
            f"The workspace {launch.workspace} is not a folder: create it, or name another.",
        )
    if preset.model_flag and launch.profile.model:
        arguments += [preset.model_flag, launch.profile.model]
    environment |= preset.configure(environment, launch.confinement)
    environment |= secret_variables(launch, preset)
    mode = environment[preset.mode_variable] if preset.mode_variable else preset.asking_mode
    try:
        command = confine([path, *arguments], environment, _confinement(launch, preset, login))
    except Refusal as refusal:
        fault = Fault.MISCONFIGURED if isinstance(refusal, UnsafePath) else Fault.NOT_CONFINED
        raise AgentFailure(fault, str(refusal)) from refusal
    if login.missing:
        raise AgentFailure(Fault.NO_KEY, login.missing.en)
    return Program(command.arguments, command.environment, mode, login.advice, bool(command.mechanism))


def _login(launch: LaunchSpec, preset: Preset) -> Login:
    try:
        stored = launch.secrets.values()
    except Refusal as refusal:
        raise AgentFailure(Fault.MISCONFIGURED, str(refusal)) from refusal
    isolation, model = launch.confinement.isolation, launch.profile.model
    return login_for(launch.runtime, preset, isolation, model=model, stored=stored, marker=launch.marker)


def _confinement(launch: LaunchSpec, preset: Preset, login: Login) -> Confinement:
    """The agent's confinement. It includes the stdio MCP servers, since the agent starts those itself."""
    servers = tuple(
        (path, *server.command[1:])
        for server in launch.mcp_servers.values()
        if server.command and (path := find_program(server.command[0], {**login.environment, **server.env}))
    )
    confinement = replace(
        launch.confinement,
        programs=servers,
        readable=(*launch.confinement.readable, *login.files),
        has_own_sandbox=preset.has_own_sandbox,
    )
    # Whether an agent without a preset speaks HTTP is known only once it runs.
    return with_relay(confinement) if preset.tools_over_stdio or preset is PLAIN else confinement


def find_program(program: str, environment: Mapping[str, str]) -> str | None:
    """Find a program on PATH. The result is absolute, so that nothing in the workspace can stand in for the program."""
    found = shutil.which(expanduser(program), path=environment.get("PATH"))  # noqa: PTH111 (Path drops "./")
    return found and str(Path(found).absolute())
