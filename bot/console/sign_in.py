"""Signing in and out. Only the page's button uses up a sign-in link, so that a link preview cannot."""

from datetime import timedelta

from aiohttp import web

from bot.console.views import ConsoleRequest, Routes, local_path
from core.errors import Forbidden
from core.language import LocalizedText
from handlers.admin.console_access import PASS_LIFETIME, SIGN_IN_PATH

SIGNED_OUT = LocalizedText(en="You have signed out.", zh="已退出登录。")

public, routes = Routes(), Routes()


@public.page(SIGN_IN_PATH)
async def sign_in_page(visit: ConsoleRequest) -> web.Response:
    return await visit.render("sign_in.html", then="/")


@public.action(SIGN_IN_PATH)
async def sign_in(visit: ConsoleRequest) -> web.Response:
    then = local_path(visit.form.get("then", ""))
    try:
        given = await visit.ask(
            "console_sign_in", secret=visit.form.get("link", "").rpartition("#")[2].strip()
        )
    except Forbidden as refusal:
        if (await visit.ask("console_visitor", secret=visit.secret))["signed_in"]:
            return visit.redirect(then)
        return await visit.render("sign_in.html", status=403, then=then, why=refusal.phrase)
    response = visit.redirect(then)
    visit.set_cookie(
        response, visit.cookie_name, given["secret"], seconds=PASS_LIFETIME // timedelta(seconds=1)
    )
    return response


@routes.action("/sign-out")
async def sign_out(visit: ConsoleRequest) -> web.Response:
    await visit.ask("console_sign_out", secret=visit.secret)
    response = visit.redirect(SIGN_IN_PATH, SIGNED_OUT)
    response.del_cookie(visit.cookie_name)
    return response
