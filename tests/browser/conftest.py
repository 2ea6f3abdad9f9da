"""One headless Chromium for all of these tests, and a fresh tab for each."""

import os
import re
import shutil

import aiohttp
import pytest
import pytest_asyncio
from playwright.async_api import Locator, async_playwright, expect

from sandbox import Feishu
from sandbox.page import Page, Scene
from tests.browser.console import running_site
from tests.browser.parts import BotApi

BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome")
# Chromium would otherwise call home at every start.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PATIENCE_MS = 30_000
# Chromium logs the status of a sign-in page, of a page that has gone, and of a form that is sent back.
EXPECTED = re.compile(r"^WebSocket connection|status of (401|403|404|409|422)")

in_browser_loop = pytest_asyncio.fixture(loop_scope="module")


@pytest.fixture(scope="session")
def chromium():
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else BROWSER_NAMES
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    note = "The browser tests need Chromium: put it on PATH, or set CHROMIUM to its path."
    if os.environ.get("CI") or os.environ.get("CHROMIUM"):
        pytest.fail(note, pytrace=False)
    pytest.skip(note)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(chromium, tmp_path_factory):
    expect.set_options(timeout=PATIENCE_MS)
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path_factory.mktemp("chromium"))}
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=chromium, args=["--disable-gpu", *OFFLINE], env=environment
        )
        yield await browser.new_context()
        await browser.close()


@in_browser_loop
async def tab(browser):
    """A script error, or anything that the content security policy blocks, fails the test."""
    tab, problems = await browser.new_page(), []
    tab.set_default_timeout(PATIENCE_MS)
    tab.on("pageerror", lambda error: problems.append(error.message))
    tab.on("console", lambda line: line.type == "error" and problems.append(line.text))
    yield tab
    await tab.close()
    assert [problem for problem in problems if not EXPECTED.search(problem)] == []


@in_browser_loop
async def scene():
    async with Feishu() as feishu:
        feishu.quirks.rate_limits = False
        yield Scene(feishu)


@in_browser_loop
async def bot(scene):
    async with aiohttp.ClientSession(scene.feishu.url) as http, BotApi(scene.feishu, http) as bot:
        yield bot


@in_browser_loop
async def page(scene, tab):
    """The page on a sandbox in which the test plays the bot."""
    async with Page(scene) as server:
        await tab.goto(server.url)
        yield tab


@in_browser_loop
async def site():
    async with running_site() as site:
        yield site


@pytest.fixture
def clicks_wait_for_scripts(monkeypatch):
    """A page's text shows before its modules have run, and a test, unlike a person, can act in between."""
    click = Locator.click

    async def click_when_loaded(target, **options):
        await target.wait_for()
        await target.page.wait_for_load_state()
        await click(target, **options)
        await target.page.wait_for_load_state()

    monkeypatch.setattr(Locator, "click", click_when_loaded)


@in_browser_loop
async def console(site, tab, clicks_wait_for_scripts):
    """A tab that is signed in to the site's console."""
    await site.sign_in(tab)
    yield tab
    await tab.goto("about:blank")
