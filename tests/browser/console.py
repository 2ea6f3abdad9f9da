"""A real bot on the real clock, for the console in a browser."""

import tempfile
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.cli.api import post_operation
from bot.process.serve import serving
from bot.server import Server
from core.clock import Clock
from core.config.settings import Settings
from core.home import Home
from sandbox import Feishu
from tests.support.model import ScriptedModel


@dataclass
class Site:
    url: str
    home: Home
    feishu: Feishu
    model: ScriptedModel
    """Answers for the default expert, `assistant`."""

    async def call(self, operation, **arguments):
        token = self.home.operator_token()
        return await post_operation(self.url, token, operation, arguments, clock=Clock(), seconds=30)

    async def sign_in(self, tab):
        await tab.goto((await self.call("console_link"))["url"])
        await tab.get_by_role("button", name="Sign in").click()
        await tab.wait_for_url(f"{self.url}/")


@asynccontextmanager
async def running_site(**more_settings):
    async with Feishu() as feishu, ScriptedModel() as model:
        feishu.quirks.rate_limits = False
        settings = {
            "app_id": feishu.app_id,
            "app_secret": feishu.app_secret,
            "domain": feishu.url,
            "owner_open_id": feishu.owner.open_id,
            "port": 0,
            "lang": "en",
            "batch_ms": 0,
            "runtimes": {"scripted": {"kind": "model", "base_url": model.url}},
            "experts": {"assistant": {"runtime": "scripted", "model": "scripted"}},
        }
        with tempfile.TemporaryDirectory() as folder:
            home = Home(Path(folder))
            server = Server(Settings(**settings | more_settings), home)
            async with serving(server):
                await feishu.connected()
                yield Site(server.url, home, feishu, model)
