"""The app's slash commands. Picking one in a client only sends its text, so there is no event of their own."""

import re

from sandbox import scopes
from sandbox.api.routes import Request, Routes
from sandbox.errors import ApiError, bad_field
from sandbox.wire import Json

routes = Routes("/open-apis/application/v7/")
MAX_COMMANDS = 100
INVALID = 40000000


@routes("list_slash_commands", "GET app_slash_commands", scopes.SLASH_COMMANDS_READ)
async def list_commands(request: Request) -> Json:
    return {"items": list(request.tenant.slash_commands.values())}


@routes("create_slash_command", "POST app_slash_commands", scopes.SLASH_COMMANDS_WRITE)
async def create(request: Request) -> Json:
    commands, name = request.tenant.slash_commands, request.string("command")
    if re.search(r"^/|\s", name):
        raise bad_field("command", "must have no leading slash and no space")
    if any(one["command"] == name for one in commands.values()):
        raise ApiError(INVALID, "command already exists")
    if len(commands) >= MAX_COMMANDS:
        raise ApiError(INVALID, f"an app has at most {MAX_COMMANDS} commands")
    command_id = request.tenant.new_id("")
    commands[command_id] = {"command_id": command_id, "command": name, "description": _description(request)}
    return {"command_id": command_id}


@routes("update_slash_command", "PATCH app_slash_commands/{command_id}", scopes.SLASH_COMMANDS_WRITE)
async def update(request: Request) -> Json:
    _named(request)["description"] = _description(request)
    return {}


@routes("delete_slash_command", "DELETE app_slash_commands/{command_id}", scopes.SLASH_COMMANDS_WRITE)
async def delete(request: Request) -> Json:
    del request.tenant.slash_commands[_named(request)["command_id"]]
    return {}


def _named(request: Request) -> Json:
    if command := request.tenant.slash_commands.get(request.path["command_id"]):
        return command
    raise ApiError(INVALID, "no such command")


def _description(request: Request) -> Json:
    description = request.body.get("description")
    if not isinstance(description, dict) or not description.get("default_value"):
        raise bad_field("description", "must have a default_value")
    return description
