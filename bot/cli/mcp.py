"""`mcp`: runs the stdio proxy, or prints the configuration that an MCP client needs for it."""

import json
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from bot.process.control import larkwatch_command
from bot.process.lock import read_state
from bot.protocol import LIMIT_HEADER, MCP_PATH, TOOLS_HEADER, ToolSet
from core.errors import Refusal
from core.home import Home

SERVER_NAME = "larkwatch"
START_PROMPT = "Start the Feishu watch loop with feishu_im_watch, and stay in it until I tell you to stop."
# The first answer waits for the server to start, on a machine that may be busy.
STARTUP_SECONDS = 60


class ClientKind(StrEnum):
    CLAUDE = "claude"
    CODEX = "codex"
    OPENCODE = "opencode"


@dataclass(frozen=True)
class ServerConnection:
    command: list[str]
    home: Path
    tools: list[str]
    variables: list[str]
    """The names of the settings that come from the environment. Their values are never printed."""
    url: str | None = None
    """With a URL the client attaches over HTTP, and otherwise through the MCP proxy."""
    token: str | None = None
    time_limit: int = (360 + 10) * 60
    """How many seconds the client waits for a call: the longest watch, plus a margin."""
    listed: ToolSet = ToolSet.ALL

    @property
    def proxy_command(self) -> list[str]:
        listed = [] if self.listed is ToolSet.ALL else ["--tools", self.listed.value]
        return [*self.command, "mcp", "--time-limit", str(self.time_limit), *listed]

    @property
    def environment(self) -> dict[str, str]:
        return {"LARKWATCH_HOME": str(self.home)}

    @property
    def headers(self) -> dict[str, str]:
        listed = {} if self.listed is ToolSet.ALL else {TOOLS_HEADER: self.listed.value}
        return {"Authorization": f"Bearer {self.token}", LIMIT_HEADER: str(self.time_limit), **listed}


@dataclass(frozen=True)
class ClientConfig:
    text: str
    guidance: str


def for_claude(attachment: ServerConnection) -> ClientConfig:
    """Claude Code's configuration: one file for `--mcp-config` and `--settings`, since each ignores unknown keys."""
    program, *arguments = attachment.proxy_command
    server: dict[str, object]
    if attachment.url:
        server = {"type": "http", "url": attachment.url, "headers": attachment.headers}
    else:
        server = {"type": "stdio", "command": program, "args": arguments, "env": attachment.environment}
    config = {
        "mcpServers": {SERVER_NAME: server | {"timeout": attachment.time_limit * 1000}},
        "env": {
            "MCP_TIMEOUT": str(STARTUP_SECONDS * 1000),
            "MCP_TOOL_TIMEOUT": str(attachment.time_limit * 1000),
            "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT": "0",
            "CLAUDE_CODE_MCP_AUTO_BACKGROUND_MS": "0",
        },
        "permissions": {"allow": [f"mcp__{SERVER_NAME}__{tool}" for tool in attachment.tools]},
    }
    run = f'claude --mcp-config larkwatch.json --settings larkwatch.json "{START_PROMPT}"'
    return ClientConfig(_json(config), _guidance(attachment, "Save this as larkwatch.json", run))


def for_codex(attachment: ServerConnection) -> ClientConfig:
    program, *arguments = attachment.proxy_command
    server: dict[str, object]
    if attachment.url:
        server = {"url": attachment.url, "http_headers": attachment.headers}
    else:
        # Codex passes on only the variables that are named.
        server = {"command": program, "args": arguments, "env": attachment.environment}
        server["env_vars"] = sorted({"LARK_APP_ID", "LARK_APP_SECRET", *attachment.variables})
    server |= {"startup_timeout_sec": STARTUP_SECONDS, "tool_timeout_sec": attachment.time_limit}
    lines = [
        # Starts with a line break, in case it is appended to a file that does not end with one.
        f"\n[mcp_servers.{SERVER_NAME}]",
        *(f"{key} = {_toml(value)}" for key, value in server.items()),
        f"\n[mcp_servers.{SERVER_NAME}.tools]",
        *(f"{tool} = {_toml({'approval_mode': 'approve'})}" for tool in attachment.tools),
    ]
    # Without `required`, Codex's first turn begins without the tools. It is a flag, since in the file it would make
    # every Codex session depend on larkwatch.
    run = f'codex -c mcp_servers.{SERVER_NAME}.required=true "{START_PROMPT}"'
    return ClientConfig("\n".join(lines), _guidance(attachment, "Append this to ~/.codex/config.toml", run))


def for_opencode(attachment: ServerConnection) -> ClientConfig:
    server: dict[str, object]
    if attachment.url:
        server = {"type": "remote", "url": attachment.url, "headers": attachment.headers, "oauth": False}
    else:
        server = {"type": "local", "command": attachment.proxy_command, "environment": attachment.environment}
    config = {
        "$schema": "https://opencode.ai/config.json",
        "mcp": {SERVER_NAME: server | {"timeout": attachment.time_limit * 1000}},
        "experimental": {"mcp_timeout": attachment.time_limit * 1000},
        "permission": {f"{SERVER_NAME}_{tool}": "allow" for tool in attachment.tools},
    }
    run = f'opencode --prompt "{START_PROMPT}"'
    return ClientConfig(
        _json(config), _guidance(attachment, "Save this as opencode.json in your project", run)
    )


CONFIGS: dict[ClientKind, Callable[[ServerConnection], ClientConfig]] = {
    ClientKind.CLAUDE: for_claude,
    ClientKind.CODEX: for_codex,
    ClientKind.OPENCODE: for_opencode,
}


def _guidance(attachment: ServerConnection, where: str, run: str) -> str:
    text = f"\n{where}, then start the loop:\n\n  {run}"
    if attachment.url:
        text += (
            "\n\nIt holds the agents' token, so keep it private. Start the server first: `larkwatch serve`."
        )
    return text


def _json(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _toml(value: object) -> str:
    import tomlkit  # Imported here, since every start of the proxy imports this module.

    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return tomlkit.item(value).as_string()


SKILL_PURPOSE = (
    "Serve people in Feishu/Lark through larkwatch by waiting in feishu_im_watch and answering with "
    "messages, cards and reminders. Use when asked to watch Feishu or Lark, or to take requests from there."
)

commands = typer.Typer()


@commands.command()
def mcp(
    folder: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="With --install-skill: where skills live (~/.claude/skills)."),
    ] = None,
    time_limit: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", min=1, help="How long the client waits for a call, if you raised that."
        ),
    ] = None,
    tools: Annotated[
        ToolSet,
        typer.Option(
            case_sensitive=False, help="List all the tools, or only the watch loop's, for fewer tokens."
        ),
    ] = ToolSet.ALL,
    print_config: Annotated[
        ClientKind | None, typer.Option(case_sensitive=False, help="Print this client's configuration.")
    ] = None,
    http: Annotated[bool, typer.Option("--http", help="With --print-config: attach over HTTP.")] = False,
    install_skill: Annotated[
        bool, typer.Option("--install-skill", help="Write the watch loop's rules as a skill.")
    ] = False,
) -> None:
    """Attach an agent over stdio, starting the server if it is not running."""
    if folder and not install_skill:
        raise Refusal(f"{folder} is not an option of `larkwatch mcp`: a folder goes with --install-skill.")
    if http and not print_config:
        raise Refusal(f"--http goes with --print-config: the server itself always offers MCP at {MCP_PATH}.")
    if time_limit is not None and not math.isfinite(time_limit):
        raise Refusal("--time-limit must be a number of seconds.")
    home = Home.from_environment()
    if install_skill:
        _install_skill(folder or Path("~/.claude/skills"))
    if print_config:
        print_client_config(home, print_config, over_http=http, time_limit=time_limit, listed=tools)
    if not install_skill and not print_config:
        from bot.mcp_proxy.relay import run_proxy

        run_proxy(home, time_limit=time_limit, tools=tools)


def print_client_config(
    home: Home,
    client: ClientKind,
    *,
    over_http: bool = False,
    time_limit: float | None = None,
    listed: ToolSet = ToolSet.ALL,
) -> None:
    config = CONFIGS[client](_attachment(home, over_http=over_http, time_limit=time_limit, listed=listed))
    typer.echo(config.text)
    typer.echo(config.guidance, err=True)


def _attachment(
    home: Home, *, over_http: bool, time_limit: float | None, listed: ToolSet
) -> ServerConnection:
    from bot.wiring import tools
    from core.config.loader import VARIABLES

    return ServerConnection(
        command=larkwatch_command(),
        home=home.path,
        tools=[tool.name for tool in tools() if ToolSet.LOOP.has(tool.name)],
        variables=[name for name in VARIABLES if name in os.environ],
        url=_url(home) + MCP_PATH if over_http else None,
        token=home.agent_token() if over_http else None,
        time_limit=math.ceil(time_limit or ServerConnection.time_limit),
        listed=listed,
    )


def _url(home: Home) -> str:
    from core.config.loader import load_settings

    if url := read_state(home).url:
        return url
    settings = load_settings(home)
    if settings.port == 0:
        raise Refusal("With port 0 the server's address is not known in advance: set LARKWATCH_PORT.")
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
    return f"http://[{host}]:{settings.port}" if ":" in host else f"http://{host}:{settings.port}"


def _install_skill(folder: Path) -> None:
    from handlers.agents.watch_instructions import PROMPT_NAME, WATCH_INSTRUCTIONS

    path = folder.expanduser().absolute() / PROMPT_NAME / "SKILL.md"
    text = f"---\nname: {PROMPT_NAME}\ndescription: {SKILL_PURPOSE}\n---\n\n{WATCH_INSTRUCTIONS.strip()}\n".encode()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.read_bytes() != text:
            # It may be the user's own work, or another server's skill of the same name.
            typer.echo(f"Kept the earlier skill as {path.replace(path.with_suffix('.md.bak'))}", err=True)
        path.write_bytes(text)
    except OSError as error:
        raise Refusal(f"Cannot write {path} ({error.strerror}): name another folder.") from error
    typer.echo(f"Wrote {path}", err=True)
