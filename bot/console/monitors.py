"""The console's pages for monitors. They are not under `/monitors/`, which a proxy opens to the senders."""

from aiohttp import web

from bot.console.views import ConsoleRequest, Routes
from core.language import LocalizedText

ADDED = LocalizedText(en="Added, and its group is on watch.", zh="已添加，该群的值守已开启。")
REMOVED = LocalizedText(en="Removed. Its group stays on watch.", zh="已移除，该群的值守保持开启。")

routes = Routes()


@routes.page("/groups/monitors")
async def monitors(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask("monitor_list")
    return await visit.render("groups/monitors.html", monitors=found["monitors"])


@routes.page("/groups/monitors/{id}")
async def monitor(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask("monitor_show", monitor_id=visit.path["id"], lang=visit.language)
    return await visit.render("groups/monitor.html", monitor=found)


@routes.action("/groups/monitors")
async def add(visit: ConsoleRequest) -> web.Response:
    added = await visit.ask(
        "monitor_add", name=visit.form.get("name", ""), chat_id=visit.form.get("chat", "")
    )
    return visit.redirect(f"/groups/monitors/{added['monitor_id']}", ADDED)


@routes.action("/groups/monitors/{id}/remove")
async def remove(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask("monitor_show", monitor_id=visit.path["id"])
    await visit.ask("monitor_remove", name=found["name"])
    return visit.redirect("/groups/monitors", REMOVED)
