"""The console's pages for watched groups."""

from aiohttp import web

from bot.console.views import ConsoleRequest, Routes

routes = Routes()


@routes.page("/groups")
async def groups(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask("group_list", lang=visit.language)
    return await visit.render("groups/list.html", groups=found["groups"])


@routes.page("/groups/{id}")
async def group(visit: ConsoleRequest) -> web.Response:
    found = await visit.ask(
        "group_show", chat_id=visit.path["id"], cursor=visit.query.get("cursor"), lang=visit.language
    )
    return await visit.render("groups/group.html", group=found)
