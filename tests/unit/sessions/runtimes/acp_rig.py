"""An `AcpAgent` on the test agent, with a host that records what it hears."""

import asyncio
import json
from dataclasses import replace

import psutil

from core.experts import Profile, Runtime
from core.home import Home
from core.secret_store import SecretStore
from sessions.confinement.policy import Confinement
from sessions.runtimes.acp.agent import AcpAgent
from sessions.runtimes.contract import AnswerText, LaunchSpec, OurTool, OurTools, Prompt
from tests.support import acp_agent

TOKEN = "the-token-of-this-session"
INSTRUCTIONS = "Be brief."
REAL_SECONDS = 30


class Host:
    """`allows=None` never answers."""

    def __init__(self, allows=True):
        self.allows = allows
        self.progress, self.wishes = [], []
        self.ending = None
        self.withdrawn = 0
        self._changed = asyncio.Event()

    @property
    def text(self):
        return "".join(said.text for said in self.of(AnswerText))

    @property
    def json(self):
        return json.loads(self.text)

    def of(self, kind):
        return [one for one in self.progress if isinstance(one, kind)]

    def report(self, progress):
        self.progress.append(progress)
        self._changed.set()

    async def take_follow_up(self):
        return None

    async def permit(self, wish):
        self.wishes.append(wish)
        self._changed.set()
        if self.allows is None:
            try:
                await asyncio.Event().wait()
            finally:
                self.withdrawn += 1
        if isinstance(self.allows, Exception):
            raise self.allows
        return self.allows

    async def until(self, condition):
        async with asyncio.timeout(REAL_SECONDS):
            while not condition():
                self._changed.clear()
                await self._changed.wait()


class Rig:
    def __init__(self, folder, clock):
        self.workspace, self.folder, self.clock = folder / "workspace", folder / "session", clock
        self.workspace.mkdir()
        self.folder.mkdir()
        self.marker = f"{folder}:1"
        self.isolation = "off"
        self.memory = {}
        self.agents = []

    def launch(self, *flags, profile=None, runtime=None, **changes):
        async def remember(memory):
            self.memory = memory

        launch = LaunchSpec(
            profile=Profile(runtime="tester", **profile or {}),
            runtime=Runtime(**{"kind": "acp", "command": acp_agent.command(*flags)} | (runtime or {})),
            mcp_servers={},
            instructions=INSTRUCTIONS,
            confinement=Confinement(
                self.isolation, Home.from_environment().path, self.folder / "private", self.workspace
            ),
            folder=self.folder,
            tools=OurTools("http://127.0.0.1:9/mcp", TOKEN, [OurTool("feishu_im_send", "", {})], None),
            memory=self.memory,
            remember=remember,
            marker=self.marker,
            secrets=SecretStore(Home.from_environment()),
            clock=self.clock,
        )
        return replace(launch, **changes)

    def make(self, *flags, **settings):
        self.agents.append(AcpAgent(self.launch(*flags, **settings)))
        return self.agents[-1]

    async def start(self, *flags, **settings):
        agent = self.make(*flags, **settings)
        await asyncio.wait_for(agent.start(), REAL_SECONDS)
        return agent

    async def ask(self, text, *, files=(), host=None):
        """Run a turn on the latest agent, and return its host."""
        host = host or Host()
        host.ending = await asyncio.wait_for(self.agents[-1].prompt(Prompt(text, files), host), REAL_SECONDS)
        return host

    async def close(self):
        for agent in self.agents:
            await agent.close()


def lives(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
