"""`POST /api/<operation>`: arguments in, result out, both as JSON."""

import asyncio
import json
import secrets
from pathlib import Path
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from aiohttp import web

from bot.protocol import CALL_HEADER, CLIENT_HEADER, WORKSPACE_HEADER
from bot.web.auth import refuse
from bot.web.calls import InternalError, OperationRunner, UnknownOperation
from core.caller import Caller, Client, ClientIdentity, Role
from core.errors import Forbidden, Refusal
from storage.db.errors import StorageUnavailable

STATUSES = {Forbidden: 403, UnknownOperation: 404, InternalError: 500, StorageUnavailable: 503}
PROXY_HEADERS = ("Forwarded", "Via", "X-Forwarded-For", "X-Real-IP")

_connections: WeakKeyDictionary[asyncio.Transport, str] = WeakKeyDictionary()


def header(request: web.Request, name: str) -> str | None:
    """A header's value, percent-decoded. It is made valid text and cut to 100 characters, since it may be stored."""
    return unquote(request.headers.get(name, "")).encode(errors="replace").decode()[:100] or None


def workspace_of(request: web.Request) -> Path | None:
    path = Path(unquote(request.headers.get(WORKSPACE_HEADER, ""), errors="surrogateescape"))
    return path if path.is_absolute() and "\0" not in str(path) else None


def connection_of(request: web.Request) -> str | None:
    if request.transport is None or any(name in request.headers for name in PROXY_HEADERS):
        return None
    return _connections.setdefault(request.transport, secrets.token_hex(8))


def named_client(role: Role, name: str) -> Client:
    return Client(f"{role}:{name}", name, ClientIdentity.NAME)


def call_key(request: web.Request, client: Client, operation: str) -> str | None:
    key = header(request, CALL_HEADER)
    return key and f"{client.id}:{operation}:{key}"


async def call_operation(calls: OperationRunner, request: web.Request, role: Role) -> web.StreamResponse:
    try:
        arguments = json.loads(await request.read() or b"{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return refuse(400, "The body must be a JSON object of arguments.")
    client = named_client(role, header(request, CLIENT_HEADER) or "api")
    operation = request.match_info["operation"]
    caller = Caller(
        role,
        client,
        key=call_key(request, client, operation),
        connection=connection_of(request),
        workspace=workspace_of(request),
    )
    call, returned = calls.start(operation, caller, arguments), False
    try:
        response = web.json_response(await call.task)
        await response.prepare(request)
        await response.write_eof()
        returned = True
    except Refusal as refusal:
        status = next((status for kind, status in STATUSES.items() if isinstance(refusal, kind)), 400)
        return refuse(status, str(refusal))
    finally:
        calls.end(call, returned=returned)
    return response
