"""Who gets into the console."""

import logging
import re

import pytest

from bot.console.views import local_path
from bot.web import app as web_app
from bot.web.origins import is_our_host, is_our_origin
from core.config.settings import Settings
from tests.support.console import Console

OPEN_TO_ALL = {
    "/healthz",
    "/hooks/{secret}",
    "/monitors/{secret}",
    "/open-apis/bot/v2/hook/{secret}",
    "/sign-in",
    "/static/{name}.{kind}",
}
PROXIED = Settings(public_url="https://Bot.example.com:443")


@pytest.fixture
async def routes(stopped_bot, monkeypatch):
    """All that the running server has, but for those that are meant to be open."""
    apps = []
    monkeypatch.setattr(
        "bot.server.build_app", lambda *parts: apps.append(web_app.build_app(*parts)) or apps[0]
    )
    await stopped_bot.start()
    return [
        (
            route.method.replace("*", "POST"),
            re.sub(r"\{\w+\}", "1", route.resource.canonical.replace("{tab}", "jobs")),
        )
        for route in apps[0].router.routes()
        if route.resource.canonical not in OPEN_TO_ALL
    ]


async def test_every_route_refuses_a_stranger_and_every_change_needs_its_token(routes, stopped_bot):
    async with Console(stopped_bot) as stranger, Console(stopped_bot) as owner, Console(stopped_bot) as other:
        await owner.sign_in()
        await other.sign_in()
        assert {("GET", "/"), ("POST", "/sign-out")} < set(routes)
        for method, path in routes:
            assert (await stranger.request(method, path, data={"csrf": owner.csrf})).status == 401, path
            if method in ("GET", "HEAD"):
                continue
            by_bearer = path.startswith(("/api/", "/mcp"))
            for form in ({}, {"csrf": other.csrf}):
                assert (await owner.request(method, path, data=form)).status == (401 if by_bearer else 403), (
                    path
                )
            from_elsewhere = {"Origin": "http://127.0.0.1:1"}
            sent = await owner.request(method, path, data={"csrf": owner.csrf}, headers=from_elsewhere)
            assert sent.status == 403, path
        assert (await owner.get("/")).status == 200


async def test_a_link_works_once_outlasts_a_preview_and_a_restart_and_is_kept_nowhere(bot, caplog):
    caplog.set_level(logging.INFO)
    link = (await bot.call("console_link"))["url"]
    secret = link.partition("#")[2]
    async with Console(bot) as first, Console(bot) as second:
        assert (await second.get(link.removeprefix(bot.url))).status == 200
        await bot.restart()
        signed = await first.request("POST", "/sign-in", data={"link": link}, allow_redirects=False)
        cookie = signed.headers["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=Lax" in cookie
        assert "has been used" in (await second.sign_in(link)).text
        await bot.restart()
        page = await first.get("/")
        assert page.status == 200
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]

        pair = cookie.partition(";")[0]
        for kept in (secret, pair.partition("=")[2]):
            assert kept.encode() not in bot.stored_bytes() and kept not in caplog.text
        assert "You have signed out" in (await first.post("/sign-out")).text
        assert (await second.request("GET", "/", headers={"Cookie": pair})).status == 401


async def test_links_and_passes_end(bot, clock):
    async with Console(bot) as console:
        link = (await bot.call("console_link"))["url"]
        await clock.advance(minutes=10)
        assert (await console.sign_in(link)).status == 403
        await console.sign_in()
        assert await bot.call("console_sign_out_all") == {"browsers": 1}
        assert (await console.get("/")).status == 401
        await console.sign_in()
        await bot.stop()
        await clock.advance(days=14)
        await bot.start()
        assert (await console.get("/")).status == 401


async def test_a_proxy_needs_its_name_set_and_the_language_is_remembered(bot):
    async with Console(bot) as console:
        by_name = {"Host": "bot.example.com", "Origin": "https://bot.example.com"}
        assert "public_url" in (await console.request("GET", "/sign-in", headers=by_name)).text
        await bot.restart(public_url="https://bot.example.com")
        link = (await bot.call("console_link"))["public_url"]
        form = {"link": link, "then": "/schedules"}
        signed = await console.request("POST", "/sign-in", data=form, headers=by_name, allow_redirects=False)
        assert signed.headers["Location"] == "/schedules" and "Secure" in signed.headers["Set-Cookie"]

        await console.get("/sign-in", lang="zh")
        assert "登录链接" in (await console.get("/sign-in")).text


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("127.0.0.1:8737", True),
        ("[::1]:8737", True),
        ("LOCALHOST:9000", True),
        ("bot.example.com", True),
        ("127.0.0.1.example.org", False),
        ("[", False),
        ("", False),
    ],
)
def test_hosts(host, expected):
    assert is_our_host(host, PROXIED) is expected


@pytest.mark.parametrize(
    ("origin", "expected"),
    [
        ("http://127.0.0.1:8737", True),
        ("https://bot.example.com", True),
        ("http://bot.example.com", False),
        ("http://127.0.0.1:8738", False),
        ("null", False),
    ],
)
def test_origins(origin, expected):
    assert is_our_origin(origin, "127.0.0.1:8737", PROXIED) is expected


@pytest.mark.parametrize(
    "wanted", ["//example.org", "/\\example.org", "/\t/example.org", "https://example.org", ""]
)
def test_no_redirect_leaves_the_console(wanted):
    assert local_path(wanted) == "/"
