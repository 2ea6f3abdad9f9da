"""The console's page of monitors' incidents."""

from datetime import timedelta

from aiohttp import web

from bot.console.views import ConsoleRequest, Routes
from cards.incidents import SEVERITIES, STATUSES
from cards.kit.text import describe_duration

routes = Routes()


@routes.page("/incidents")
async def incidents(visit: ConsoleRequest) -> web.Response:
    given = {name: visit.query[name] for name in ("chat_id", "days", "cursor") if visit.query.get(name)}
    return await visit.render(
        "incidents.html",
        found=await visit.ask("incident_overview", **given),
        statuses={name: words for name, (_, words) in STATUSES.items()},
        severities=SEVERITIES,
        span=lambda seconds: "–" if seconds is None else describe_duration(timedelta(seconds=seconds)),
    )
