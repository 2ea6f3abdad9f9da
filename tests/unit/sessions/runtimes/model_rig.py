"""The built-in agent between a scripted model and a host that only takes notes."""

import asyncio
import json
from uuid import uuid4

import pytest

from core.errors import Refusal
from core.experts import Profile, Runtime
from core.home import Home
from core.secret_store import SecretStore
from sessions.confinement.policy import Confinement
from sessions.runtimes.contract import AnswerText, LaunchSpec, OurTool, OurTools, Prompt, Remark, ToolUse
from sessions.runtimes.model.agent import ModelAgent
from tests.support.model import ScriptedModel

SEND = OurTool("send", "Send a message.", {"type": "object", "properties": {"text": {"type": "string"}}})
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))


class Rig:
    def __init__(self, model, folder, clock):
        self.model, self.clock = model, clock
        self.workspace, self.folder = folder / "workspace", folder / "session"
        self.workspace.mkdir(parents=True)
        self.folder.mkdir()
        self.runtime, self.profile, self.servers = {"base_url": model.url}, {"model": "scripted"}, {}
        self.memory, self.sent, self.progress, self.wishes = {}, [], [], []
        self.permits = True
        """None leaves a wish waiting."""
        self.was_asked = asyncio.Event()
        self.marker = f"test-{uuid4().hex}"
        self.isolation = "off"
        self.agent = None

    async def wake(self):
        await self.sleep()
        self.agent = ModelAgent(
            LaunchSpec(
                profile=Profile(runtime="built-in", **self.profile),
                runtime=Runtime(kind="model", **self.runtime),
                mcp_servers=self.servers,
                instructions="Answer briefly.",
                confinement=Confinement(
                    self.isolation, Home.from_environment().path, self.folder / "private", self.workspace
                ),
                folder=self.folder,
                tools=OurTools("http://127.0.0.1:9/mcp", "scoped", [SEND], self._call),
                memory=self.memory,
                remember=self._remember,
                marker=self.marker,
                secrets=SecretStore(Home.from_environment()),
                clock=self.clock,
            )
        )
        await self.agent.start()

    async def sleep(self):
        if self.agent:
            await self.agent.close()
            self.agent = None

    async def ask(self, text, *files):
        if not self.agent:
            await self.wake()
        self.progress = []
        return await self.agent.prompt(Prompt(text, files), self)

    async def next_request(self):
        """What the model is sent when the session goes on from what it has stored."""
        await self.wake()
        assert await self.ask("Go on.") == "finished"
        return self.model.requests[-1]

    def reported(self, kind):
        return [one for one in self.progress if isinstance(one, kind)]

    @property
    def said(self):
        return "".join(one.text for one in self.reported(AnswerText))

    @property
    def remarks(self):
        return [(one.kind, one.detail) for one in self.reported(Remark)]

    @property
    def tool_uses(self):
        return [(one.title, one.status) for one in self.reported(ToolUse)]

    def report(self, progress):
        self.progress.append(progress)

    async def take_follow_up(self):
        return None

    async def permit(self, wish):
        self.wishes.append(wish)
        self.was_asked.set()
        return await asyncio.Future() if self.permits is None else self.permits

    async def _remember(self, memory):
        self.memory = json.loads(json.dumps(memory))

    async def _call(self, name, arguments):
        if "text" not in arguments:
            raise Refusal("`text` is required.")
        if arguments["text"] == "explode":
            raise RuntimeError("a bug with a secret in it")
        self.sent.append(arguments["text"])
        return {"sent": arguments["text"]}


@pytest.fixture(name="model")
async def model_fixture():
    async with ScriptedModel() as model:
        yield model


@pytest.fixture(name="rig")
async def rig_fixture(model, tmp_path, clock):
    rig = Rig(model, tmp_path, clock)
    yield rig
    await rig.sleep()
