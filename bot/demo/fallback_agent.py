"""Runs the demo's scripted agent whenever no real agent is attached."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import aiohttp

from bot.protocol import API_PATH, MCP_PATH
from core.language import Language
from sandbox.agent import ScriptedAgent, attached
from sandbox.agent.tools import CLIENT_NAME
from sandbox.page import Answering

POLL_SECONDS = 0.5


@dataclass
class FallbackAgent:
    url: str
    agent_token: str
    operator_token: str
    language: Language
    plays: bool
    """Whether to run the scripted agent. If not, this only reports who is attached."""
    announce: Callable[[Answering], None]
    ready: asyncio.Event = field(default_factory=asyncio.Event)

    async def run(self) -> None:
        """Polls for attached agents until cancelled, and reports who is answering."""
        async with aiohttp.ClientSession(
            self.url, headers={"Authorization": f"Bearer {self.operator_token}"}, raise_for_status=True
        ) as http:
            while True:
                if names := await _real_agents(http):
                    self._report(Answering("agents", names))
                elif self.plays:
                    await self._play(until=lambda: _real_agents(http))
                    continue
                else:
                    self._report(Answering("nobody"))
                await asyncio.sleep(POLL_SECONDS)

    async def _play(self, *, until: Callable[[], Awaitable[object]]) -> None:
        async with attached(self.url + MCP_PATH, self.agent_token) as tools, asyncio.TaskGroup() as tasks:
            agent = ScriptedAgent(tools, self.language)
            playing = tasks.create_task(agent.run())
            await agent.watching.wait()
            self._report(Answering("script"))
            while True:
                await asyncio.sleep(POLL_SECONDS)
                if await until():
                    break
            playing.cancel()

    def _report(self, answering: Answering) -> None:
        self.announce(answering)
        self.ready.set()


async def _real_agents(http: aiohttp.ClientSession) -> list[str]:
    async with http.post(f"{API_PATH}/status", json={}) as response:
        agents = (await response.json())["agents"]
    return sorted({agent["name"] for agent in agents if agent["state"] != "silent"} - {CLIENT_NAME})
