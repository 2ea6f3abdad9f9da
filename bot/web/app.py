"""The routes. Only health, the verified webhook, secret URLs and the console's sign-in are open to all."""

from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from bot.console.app import add_console
from bot.protocol import API_PATH, MCP_PATH, PRESENCE_PATH
from bot.web.api import call_operation
from bot.web.auth import Tokens, refuse
from bot.web.calls import OperationRunner
from bot.web.hooks import call_hook
from bot.web.mcp.endpoint import McpEndpoint
from bot.web.metrics import metrics
from bot.web.monitors import CUSTOM_BOT, OWN, MonitorEndpoint
from bot.web.webhook import Webhook
from handlers.admin.status import problem_with_intake
from handlers.automation.hook_tools import HOOKS_PATH
from handlers.base.receiver import Receiver
from handlers.base.services import ServerState, Services
from handlers.group_watch.monitors.formats import custom_bot
from handlers.group_watch.monitors.operations import MONITORS_PATH

MAX_REQUEST_BYTES = 4 * 2**20


def build_app(
    services: Services, receiver: Receiver, calls: OperationRunner, mcp: McpEndpoint
) -> web.Application:
    guarded = Tokens(services).guard

    async def health(request: web.Request) -> web.Response:
        problem = problem_with_intake(services.database, services.server)
        return web.json_response({"ok": not problem, "problem": problem}, status=503 if problem else 200)

    app = web.Application(client_max_size=MAX_REQUEST_BYTES, middlewares=[_explain_size])
    if services.settings.transport == "webhook":
        app.router.add_post(
            "/feishu/events",
            partial(_receive, services.server, Webhook(lambda: services.settings, receiver, services.clock)),
        )
    app.router.add_post(HOOKS_PATH + "/{secret:.+}", partial(call_hook, services))
    monitors = MonitorEndpoint(services)
    app.router.add_post(MONITORS_PATH + "/{secret:.+}", partial(monitors.handle, OWN))
    app.router.add_post(custom_bot.PATH + "/{secret:.+}", partial(monitors.handle, CUSTOM_BOT))
    app.router.add_get("/healthz", health)
    app.router.add_get("/metrics", guarded(partial(metrics, services)))
    app.router.add_post(API_PATH + "/{operation}", guarded(partial(call_operation, calls)))
    app.router.add_get(PRESENCE_PATH, guarded(mcp.hold_presence, sessions_too=True))
    app.router.add_route("*", MCP_PATH, guarded(mcp.handle, sessions_too=True))
    add_console(app, calls)
    return app


@web.middleware
async def _explain_size(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPRequestEntityTooLarge:
        return refuse(
            413, f"The request is over {MAX_REQUEST_BYTES // 2**20} MB: send less, or a long text as a file."
        )


async def _receive(server: ServerState, webhook: Webhook, request: web.Request) -> web.StreamResponse:
    if not server.intake.connected:
        return refuse(503, "larkwatch is shutting down.")
    return await webhook.handle(request)
