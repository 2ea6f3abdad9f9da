"""Adds the console to the aiohttp app. To add a section, write a module and list it in `SECTIONS`."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path

from aiohttp import web

from bot.console import (
    activity,
    changes,
    groups,
    incidents,
    monitors,
    notices,
    overview,
    schedule_form,
    schedules,
    sessions,
    sign_in,
    usage,
)
from bot.console.guard import HEADERS, guarded
from bot.console.views import CLIENT
from bot.web.calls import OperationRunner
from core.caller import Caller, Role
from core.operation import Arguments
from handlers.admin.activity.last_day import last_day
from handlers.admin.console_access import NEW_LINK, has_valid_pass
from handlers.base.services import Services


async def warm_up_context(services: Services, app: web.Application) -> AsyncIterator[None]:
    working = asyncio.create_task(services.database.run_worker(NEW_LINK, partial(_warm_up, services)))
    yield
    working.cancel()
    await asyncio.wait([working])


async def _warm_up(services: Services) -> None:
    if await has_valid_pass(services.clock, services.database):
        await last_day(services, Caller(Role.OPERATOR, CLIENT), Arguments())
        await asyncio.to_thread(_compile_templates)


def _compile_templates() -> None:
    from bot.console.renderer import compile_templates  # A server that nobody visits never loads this.

    compile_templates()


SECTIONS = [
    sign_in.routes,
    overview.routes,
    schedules.routes,
    schedule_form.routes,
    sessions.routes,
    activity.routes,
    monitors.routes,
    groups.routes,
    incidents.routes,
    usage.routes,
    notices.routes,
    changes.routes,
]
STATIC = Path(__file__).with_name("static")
# Content types are listed and not guessed, since some systems' MIME tables give plain text for JavaScript.
TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


def add_console(app: web.Application, calls: OperationRunner) -> None:
    app.cleanup_ctx.append(partial(warm_up_context, calls.services))
    app.router.add_get(r"/static/{name:[a-z_-]+}.{kind:css|js|svg}", _static)
    for method, path, view in sign_in.public.views:
        app.router.add_route(method, path, guarded(calls, view, is_public=True))
    for section in SECTIONS:
        for method, path, view in section.views:
            app.router.add_route(method, path, guarded(calls, view))


async def _static(request: web.Request) -> web.FileResponse:
    name, kind = request.match_info["name"], request.match_info["kind"]
    headers = HEADERS | {"Cache-Control": "no-cache", "Content-Type": f"{TYPES[kind]}; charset=utf-8"}
    return web.FileResponse(STATIC / f"{name}.{kind}", headers=headers)
