"""What every call passes through: the log, injected faults, the token, scopes and rate limits."""

from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

from aiohttp import BodyPartReader, web

from sandbox.api import (
    calendar,
    cardkit,
    chats,
    comments,
    document_edits,
    document_search,
    documents,
    files,
    history,
    identity,
    message_updates,
    new_messages,
    oauth,
    search,
    slash_commands,
    todos,
)
from sandbox.api.admission import admit
from sandbox.api.routes import Request, Route, TopLevel
from sandbox.errors import RATE_LIMITED, ApiError, rate_limit_headers
from sandbox.faults import Fault, Faults
from sandbox.push.long_connection import LongConnections
from sandbox.state.limits import API_PER_SECOND
from sandbox.state.members import Member
from sandbox.state.messages import Upload
from sandbox.state.tenant import Tenant
from sandbox.wire import Json, encode, parse_object

ROUTES = [
    route
    for module in (
        identity,
        slash_commands,
        new_messages,
        message_updates,
        history,
        files,
        chats,
        cardkit,
        documents,
        comments,
        oauth,
        calendar,
        todos,
        search,
        document_edits,
        document_search,
    )
    for route in module.routes.declared
]


@dataclass(slots=True)
class Call:
    """`code` and `status` stay None for a call that got no answer; `code` also for one that is not JSON."""

    method: str
    path: str
    route: str
    query: dict[str, str]
    body: Json
    time: datetime
    code: int | None = None
    msg: str | None = None
    status: int | None = None
    user: Member | None = None  # Whose token it carried; None for the app's own.


class Gateway:
    def __init__(self, tenant: Tenant, faults: Faults, connections: LongConnections) -> None:
        self.calls: list[Call] = []
        self._tenant, self._faults, self._connections = tenant, faults, connections

    def mount(self, app: web.Application) -> None:
        for route in ROUTES:
            app.router.add_route(route.method, route.path, partial(self._serve, route))
        app.router.add_route("*", "/open-apis/{rest:.*}", self._unknown)

    async def _unknown(self, http: web.Request) -> web.Response:
        self._tenant.note_violation(f"a call that the sandbox does not know: {http.method} {http.path}")
        return web.Response(status=404, text="404 page not found")

    async def _serve(self, route: Route, http: web.Request) -> web.StreamResponse:
        is_form = route.takes_form and http.content_type == "application/x-www-form-urlencoded"
        body, uploads, size = await (_read_form(http) if is_form else _read(http))
        authorization = http.headers.get("Authorization", "")
        tenant, query = self._tenant, dict(http.query)
        call = Call(http.method, http.path, route.name, query, body or {}, tenant.clock.now())
        self.calls.append(call)
        tenant.changed()
        request = Request(
            tenant,
            self._connections,
            http.host,
            http.match_info,
            query,
            call.body,
            uploads,
            size,
            authorization,
            is_form,
        )

        async def apply() -> web.Response:
            try:
                call.user = admit(tenant, route, authorization)
                if body is None:
                    raise ApiError(9499, "the body is not a JSON object sent as application/json")
                return self._success(call, await route.handler(replace(request, user=call.user)))
            except ApiError as error:
                return self._failure(call, error, route.error_status or error.status)
            finally:
                tenant.changed()

        fault = self._faults.for_call(route.name)
        if fault is None:
            return await apply()
        applied = await apply() if fault.after_applying else None
        outcome = call.code, call.msg, call.status
        call.code = call.msg = call.status = None
        if fault.kind == "hang":
            await fault.released.wait()
            call.code, call.msg, call.status = outcome
            tenant.changed()
            return await apply() if applied is None else applied
        if fault.kind == "fail":
            return self._injected(call, fault, route)
        if http.transport:
            http.transport.abort()
        return web.Response()

    def _injected(self, call: Call, fault: Fault, route: Route) -> web.Response:
        if fault.code is None:
            call.status = fault.status or 502
            return web.Response(
                status=call.status, text=f"<html>{fault.msg}</html>", content_type="text/html"
            )
        headers = (
            rate_limit_headers(API_PER_SECOND.calls, fault.retry_after)
            if fault.code == RATE_LIMITED
            else None
        )
        error = ApiError(fault.code, fault.msg, headers=headers)
        return self._failure(call, error, fault.status or route.error_status or error.status)

    def _success(self, call: Call, result: Json | TopLevel | web.Response) -> web.Response:
        call.code, call.msg, call.status = 0, "success", 200
        if isinstance(result, web.Response):
            return result
        fields = result.fields if isinstance(result, TopLevel) else {"data": result}
        return self._json({"code": 0, "msg": call.msg} | fields, 200, {})

    def _failure(self, call: Call, error: ApiError, status: int) -> web.Response:
        call.code, call.msg, call.status = error.code, error.msg, status
        return self._json(error.body(), status, error.headers)

    def _json(self, body: Json, status: int, headers: dict[str, str]) -> web.Response:
        headers = headers | {"X-Tt-Logid": self._tenant.new_id("log")}
        return web.Response(
            body=encode(body),
            status=status,
            headers=headers,
            content_type="application/json",
            charset="utf-8",
        )


async def _read_form(http: web.Request) -> tuple[Json | None, dict[str, Upload], int]:
    return {name: str(value) for name, value in (await http.post()).items()}, {}, http.content_length or 0


async def _read(http: web.Request) -> tuple[Json | None, dict[str, Upload], int]:
    """The body's fields (None if it is malformed), its files, and its size."""
    if http.content_type != "multipart/form-data":
        raw = await http.read()
        if not raw:
            return {}, {}, 0
        # The official SDK asks for its token with no Content-Type at all.
        is_json = http.content_type == "application/json" or "Content-Type" not in http.headers
        return parse_object(raw) if is_json else None, {}, len(raw)
    fields: Json = {}
    uploads = {}
    try:
        async for part in await http.multipart():
            if not isinstance(part, BodyPartReader) or part.name is None:
                return None, {}, 0
            data = bytes(await part.read())
            if part.name in ("image", "file"):
                uploads[part.name] = Upload(
                    "image" if part.name == "image" else "file", part.filename or "", data
                )
            else:
                fields[part.name] = data.decode()
    except ValueError:
        return None, {}, 0
    return fields, uploads, http.content_length or 0
