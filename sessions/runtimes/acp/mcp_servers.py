"""The MCP servers that an agent is given: larkwatch's tools under the session's token, and its expert's."""

from collections.abc import Mapping
from typing import Any

from core.experts import McpServer
from sessions.runtimes.acp.presets import SERVER_NAME, Preset
from sessions.runtimes.acp.program import (
    RELAY,
    authorization_of,
    by_reference,
    find_program,
    secret_variables,
)
from sessions.runtimes.contract import LaunchSpec, OurTools, Remark
from sessions.runtimes.environment import MARKER_VARIABLE, TOOLS_TOKEN_VARIABLE, TOOLS_URL_VARIABLE


def servers_for(
    launch: LaunchSpec, preset: Preset, environment: Mapping[str, str], *, speaks_http: bool
) -> tuple[list[dict[str, Any]], list[Remark]]:
    """The ACP entries of the MCP servers, and a remark for each one left out. It looks for programs, so it blocks."""
    entries, remarks = [], []
    variables = secret_variables(launch, preset)
    if launch.tools.url:  # A handshake has none.
        ours = _ours(launch.tools, over_http=speaks_http and not preset.tools_over_stdio)
        entries.append(_entry(preset.server_name, by_reference(ours, variables), launch.marker))
    for name, server in launch.mcp_servers.items():
        if name in (SERVER_NAME, preset.server_name):
            problem = "that name is taken by larkwatch's own tools"
        elif server.url and not speaks_http:
            problem = "this agent cannot reach MCP servers over HTTP"
        elif server.url:
            entries.append(_entry(name, by_reference(server, variables), launch.marker))
            continue
        elif path := find_program(server.command[0], {**environment, **server.env}):
            entries.append(_entry(name, by_reference(server, variables), launch.marker) | {"command": path})
            continue
        else:
            problem = f"the program {server.command[0]} was not found"
        remarks.append(Remark("server_unavailable", f"{name}: {problem}"))
    return entries, remarks


def _ours(tools: OurTools, *, over_http: bool) -> McpServer:
    if over_http:
        return McpServer(url=tools.url, headers={"Authorization": authorization_of(tools)})
    return McpServer(command=RELAY, env={TOOLS_URL_VARIABLE: tools.url, TOOLS_TOKEN_VARIABLE: tools.token})


def _entry(name: str, server: McpServer, marker: str) -> dict[str, Any]:
    if server.url:
        return {"type": "http", "name": name, "url": server.url, "headers": _pairs(server.headers)}
    program, *arguments = server.command
    # Some agents pass none of their own environment on.
    variables = server.env | {MARKER_VARIABLE: marker}
    return {"name": name, "command": program, "args": arguments, "env": _pairs(variables)}


def _pairs(values: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in values.items()]
