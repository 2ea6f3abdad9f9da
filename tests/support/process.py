"""The real `larkwatch` command in child processes, and MCP clients to attach to it."""

import asyncio
import itertools
import json
import os
import shutil
import signal
import socket
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from subprocess import DEVNULL, PIPE, STDOUT

import httpx2
import psutil
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from bot.process.control import larkwatch_command
from bot.process.lock import read_state
from core.home import Home

# Only a failing test waits this long, so it can allow for a very busy machine.
PATIENCE_SECONDS = 60
LONGEST_LINE = 2**25
ENCRYPT_KEY, VERIFICATION_TOKEN = "an-encrypt-key", "a-verification-token"


async def eventually(condition):
    """The condition's first true result. For what happens in another process, which cannot wake this one."""
    async with asyncio.timeout(PATIENCE_SECONDS):
        while True:
            if result := condition():
                return result
            await asyncio.sleep(0.02)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@dataclass(frozen=True)
class Finished:
    status: int
    stdout: str
    stderr: str


class Larkwatch:
    """One installation in a scratch folder. Leaving the block ends every process that came of it."""

    def __init__(self, folder, feishu, *, migrated=None):
        """`migrated` is an empty database, which spares `serve` a second of making its own."""
        self.feishu, self._migrated = feishu, migrated
        self.folder = folder.resolve() / "installation"
        self.folder.mkdir()
        self.home = Home(self.folder / "home")
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "PYTHONUTF8": "1",
            "LARKWATCH_HOME": str(self.home.path),
            "LARKWATCH_LANG": "en",
            "LARKWATCH_PORT": "0",
            "LARKWATCH_BATCH_MS": "0",
            "LARKWATCH_MESSAGES_PER_MINUTE": "1000000",  # In the benchmarks a few people stand for thousands.
            "LARKWATCH_GUEST_DAILY_TURNS": "1000000000",
            "LARKWATCH_GUEST_DAILY_TOKENS": "1000000000000",
            "LARK_DOMAIN": feishu.url,
            "LARK_APP_ID": feishu.app_id,
            "LARK_APP_SECRET": feishu.app_secret,
            "LARK_OWNER_OPEN_ID": feishu.owner.open_id,
        }
        self._children = []

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for child in self._children:
            with suppress(ProcessLookupError):
                child.kill()
        # A background server is nobody's child, but it works in our home folder from its first moment.
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.cwd() == str(self.home.path):
                    process.kill()
        for child in self._children:
            await child.communicate()

    @property
    def server(self):
        """The running server's record, if it answers."""
        state = read_state(self.home)
        return state.living if state.url else None

    @property
    def output(self):
        """What foreground servers have printed."""
        return (self.folder / "output").read_text()

    def use_webhook(self):
        self.environment |= {
            "LARKWATCH_TRANSPORT": "webhook",
            "LARKWATCH_PORT": str(free_port()),
            "LARK_ENCRYPT_KEY": ENCRYPT_KEY,
            "LARK_VERIFICATION_TOKEN": VERIFICATION_TOKEN,
        }

    async def spawn(self, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, **variables):
        """Keywords change the environment for this process, and None removes a variable."""
        environment = {name: value for name, value in (self.environment | variables).items() if value}
        child = await asyncio.create_subprocess_exec(
            *larkwatch_command(),
            *arguments,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=environment,
            cwd=self.folder,
            limit=LONGEST_LINE,
        )
        self._children.append(child)
        return child

    async def run(self, *arguments, typed="", **variables):
        child = await self.spawn(*arguments, **variables)
        stdout, stderr = await asyncio.wait_for(child.communicate(typed.encode()), PATIENCE_SECONDS)
        return Finished(child.returncode, stdout.decode(), stderr.decode())

    async def serve(self, *arguments, reachable=True, **variables):
        """Start a foreground server. Returns its process once it answers and events can reach it."""
        if self._migrated and not self.home.path.exists():
            self.home.create()
            shutil.copy(self._migrated, self.home.database)
        with (self.folder / "output").open("a") as output:
            child = await self.spawn(
                *(arguments or ["serve"]), stdin=DEVNULL, stdout=output, stderr=STDOUT, **variables
            )
        await eventually(lambda: self.server or child.returncode is not None)
        assert child.returncode is None, self.output
        if reachable:
            await self.reachable()
        return child

    async def reachable(self):
        server = await eventually(lambda: self.server)
        if self.environment.get("LARKWATCH_TRANSPORT") == "webhook":
            await self.feishu.use_webhook(
                f"{server.url}/feishu/events", encrypt_key=ENCRYPT_KEY, verification_token=VERIFICATION_TOKEN
            )
        else:
            await asyncio.wait_for(self.feishu.connected(), PATIENCE_SECONDS)

    async def crash(self):
        """kill -9 the server."""
        victim = self.server
        os.kill(victim.pid, signal.SIGKILL)
        await eventually(lambda: read_state(self.home).living != victim)
        await self.feishu.drop_connections()

    @asynccontextmanager
    async def agent(self, transport="stdio", mode="auto"):
        """The official MCP client, over "stdio" or "http". `mode` is "legacy" for the 2025 handshake."""
        if transport == "http":
            headers = {"Authorization": f"Bearer {self.home.agent_token()}"}
            async with (
                httpx2.AsyncClient(headers=headers, timeout=None, trust_env=False, verify=False) as http,
                Client(
                    streamable_http_client(f"{self.server.url}/mcp", http_client=http), mode=mode
                ) as client,
            ):
                yield Agent(client)
            return
        program, *arguments = larkwatch_command()
        shim = StdioServerParameters(
            command=program, args=[*arguments, "mcp"], env=self.environment, cwd=self.folder
        )
        with (self.folder / "shim-errors").open("a") as errors:
            async with Client(stdio_client(shim, errors), mode=mode) as client:
                yield Agent(client)

    async def shim(self, *arguments, client="test-client", **variables):
        """A shim to speak raw JSON-RPC to. With `client=None`, the handshake is left to the test."""
        shim = Shim(await self.spawn("mcp", *arguments, **variables))
        if client:
            answer = await shim.answer_to(shim.initialize(client))
            assert "result" in answer, answer
        return shim


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, *, on_progress=None, **arguments):
        result = await self.client.call_tool(tool, arguments, PATIENCE_SECONDS, on_progress)
        assert not result.is_error, result.content
        return result.structured_content

    async def watch(self, **arguments):
        return await self.call("feishu_im_watch", **arguments)


class Shim:
    def __init__(self, process):
        self.process = process
        self.received = []
        self._ids = itertools.count(1)

    def write(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")

    def request(self, method, **params):
        self.write(id=(request_id := next(self._ids)), method=method, params=params)
        return request_id

    def initialize(self, client="test-client"):
        identity = {"name": client, "version": "1"}
        return self.request("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=identity)

    def begin(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments, _meta={"progressToken": tool})

    def cancel(self, request_id):
        self.write(method="notifications/cancelled", params={"requestId": request_id})

    async def first(self, matches):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not (found := next(filter(matches, self.received), None)):
                line = await self.process.stdout.readline()
                assert line, await self.process.stderr.read()
                self.received.append(json.loads(line))
        return found

    async def answer_to(self, request_id):
        return await self.first(lambda message: message.get("id", "none") == request_id)

    async def result_of(self, request_id):
        result = (await self.answer_to(request_id))["result"]
        assert not result.get("isError"), result
        return result["structuredContent"]

    async def call(self, tool, **arguments):
        return await self.result_of(self.begin(tool, **arguments))


def texts_in(batch):
    return [text for group in batch["messages"] for text in group["texts"]]
