"""The real server in this process, with only Feishu and the clock fake."""

import asyncio
import os
from contextlib import asynccontextmanager

import aiohttp
import tomlkit

from bot.protocol import PRESENCE_PATH
from bot.server import Server
from core.config.settings import Settings
from tests.support.agent import Agent, ToolError
from tests.support.idle import idle
from tests.support.stores import SqliteStore


class Bot:
    def __init__(self, feishu, home, clock, store=None):
        self.feishu, self.home, self.clock = feishu, home, clock
        self.store = store or SqliteStore(home.database)
        self.settings = {
            "app_id": feishu.app_id,
            "app_secret": feishu.app_secret,
            "domain": feishu.url,
            "database_url": self.store.url,
            "port": 0,
            "lang": "en",
            "slash_commands": False,  # Tests count calls.
        }
        self.server = self.running = None
        self.owner_codes = []
        self.agents = []

    @property
    def url(self):
        return self.server.url

    async def start(self, **settings):
        self.settings |= settings
        self.configured_port = self.settings["port"]
        self.server = Server(
            Settings(**self.settings), self.home, self.clock, on_owner_code=self.owner_codes.append
        )
        self.running = asyncio.create_task(self.server.run())
        await idle()
        if self.running.done():
            stopped, self.running = self.running, None
            stopped.result()
        # Clients find a restarted server where they left it.
        self.settings["port"] = int(self.url.rsplit(":", 1)[1])
        return self

    async def stop(self):
        if self.running:
            running, self.running = self.running, None
            self.server.stop()
            await running
            await idle()

    async def restart(self, **settings):
        await self.stop()
        await self.start(**settings)

    def write_config(self, **settings):
        """Save the settings as config.toml, with these changed. None removes one."""
        os.environ["LARK_DOMAIN"] = self.feishu.url  # The fixture that set it puts it back.
        self.settings = {key: value for key, value in (self.settings | settings).items() if value is not None}
        self.home.config.write_text(
            tomlkit.dumps(self.settings | {"port": settings.get("port", self.configured_port)})
        )

    async def reload(self, **settings):
        """Change config.toml and reload. Returns this node's report."""
        self.write_config(**settings)
        (report,) = (await self.call("reload", this_node=True))["nodes"]
        await idle()
        return report

    async def kill(self):
        """Stop with the database as it is at this moment, so that nothing done while stopping counts."""
        with self.store.put_back_afterwards():
            await self.stop()

    async def attach(self, name="claude-code", **options):
        agent = Agent(self, name, **options)
        self.agents.append(agent)
        await agent.connect()
        return agent

    async def request(self, method, path, *, token=None, headers=None, **options):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        async with (
            aiohttp.ClientSession() as session,
            session.request(method, self.url + path, headers=headers, **options) as response,
        ):
            await response.read()
            return response

    async def call(self, operation, **arguments):
        """An operation through the API, as the operator."""
        request = self.request("POST", f"/api/{operation}", token=self.home.operator_token(), json=arguments)
        response = await self.clock.run(request)
        body = await response.json()
        if response.status != 200:
            raise ToolError(body["error"])
        return body

    @asynccontextmanager
    async def present(self, headers):
        """Hold the connection by which a shim shows that it is alive."""
        headers = headers | {"Authorization": f"Bearer {self.home.agent_token()}"}
        async with aiohttp.ClientSession(headers=headers) as session, session.get(self.url + PRESENCE_PATH):
            yield
        await idle()

    async def is_healthy(self):
        return (await self.request("GET", "/healthz")).status == 200

    def rows(self, query, *values):
        return self.store.rows(query, *values)

    async def next_row_in(self, table):
        """Return on the first turn of the loop after a new row is committed, long before all is idle."""
        count = f"SELECT COUNT(*) FROM {table}"
        before = self.rows(count)
        async with asyncio.timeout(10):
            while self.rows(count) == before:  # noqa: ASYNC110
                await asyncio.sleep(0)

    def database_locked(self):
        return self.store.locked()

    async def decision_on(self, key):
        await idle()
        (row,) = self.rows("SELECT outcome, reason FROM event WHERE key = ?", getattr(key, "id", key))
        return row["outcome"], row["reason"]

    def stored_bytes(self):
        return b"".join(path.read_bytes() for path in self.home.path.rglob("*") if path.is_file())

    async def close(self):
        for agent in self.agents:
            await agent.disconnect()
        await self.stop()
