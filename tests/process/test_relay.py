"""What the shim sends and writes, seen from a stand-in server that does as each test says."""

import asyncio
import json
from dataclasses import dataclass, field

import pytest
from aiohttp import web

from bot.process.lock import ServerLock
from bot.protocol import CALL_HEADER, IN_DOUBT_KEY
from tests.support.process import LONGEST_LINE, PATIENCE_SECONDS, eventually

pytestmark = pytest.mark.sqlite_only


@dataclass
class Exchange:
    request: web.Request
    message: dict
    response: web.StreamResponse
    closed: asyncio.Event = field(default_factory=asyncio.Event)

    async def emit(self, **message):
        await self.response.write(b"event: message\r\ndata: %s\r\n\r\n" % json.dumps(message).encode())

    async def progress(self, value):
        await self.emit(method="notifications/progress", params={"progress": value})

    async def answer(self, **content):
        await self.emit(jsonrpc="2.0", id=self.message["id"], result={"structuredContent": content})


class StandIn:
    def __init__(self):
        self.calls = asyncio.Queue()
        self.present = []

    async def next_call(self):
        return await asyncio.wait_for(self.calls.get(), PATIENCE_SECONDS)

    async def mcp(self, request):
        message = await request.json()
        if message["method"] == "initialize":
            result = {"protocolVersion": message["params"]["protocolVersion"]}
            return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})
        exchange = Exchange(
            request, message, web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        )
        await exchange.response.prepare(request)
        self.calls.put_nowait(exchange)
        try:
            await asyncio.Future()
        finally:
            exchange.closed.set()

    async def presence(self, request):
        await web.StreamResponse().prepare(request)
        self.present.append(request)
        await asyncio.Future()


@pytest.fixture
async def server(larkwatch):
    stand_in = StandIn()
    app = web.Application(client_max_size=LONGEST_LINE)
    app.add_routes([web.post("/mcp", stand_in.mcp), web.get("/mcp/presence", stand_in.presence)])
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    stand_in.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    stand_in.lock = ServerLock(larkwatch.home, detached=False)
    stand_in.lock.announce(stand_in.url)
    yield stand_in
    stand_in.lock.release()
    await runner.cleanup()


@pytest.mark.heavy
async def test_retries_the_same_call_with_rising_progress(larkwatch, server):
    shim = await larkwatch.shim("--time-limit", "22200", client="智能体 1")
    watch = shim.begin("feishu_im_watch")
    first = await server.next_call()
    assert first.request.headers["Larkwatch-Time-Limit"] == "22200"
    assert first.request.headers["Larkwatch-Client"] == "%E6%99%BA%E8%83%BD%E4%BD%93%201"
    assert first.request.headers["MCP-Protocol-Version"] == "2025-06-18"
    await first.progress(0.5)
    await eventually(lambda: server.present)

    server.lock.release()
    for request in (first.request, *server.present):
        request.transport.close()
    assert await shim.answer_to(shim.request("ping")) == {"jsonrpc": "2.0", "id": 3, "result": {}}
    await shim.first(lambda message: "Waiting" in message.get("params", {}).get("message", ""))
    server.lock = ServerLock(larkwatch.home, detached=False)
    server.lock.announce(server.url)

    second = await server.next_call()
    for same in ("Idempotency-Key", "Larkwatch-Shim"):
        assert second.request.headers[same] == first.request.headers[same]
    assert float(second.request.headers["Larkwatch-Waited"]) >= 2
    for value in (1, 500):
        await second.progress(value)
    await second.answer(timed_out=True)
    await shim.result_of(watch)
    values = [message["params"]["progress"] for message in shim.received if "method" in message]
    assert (values[0], values[-1]) == (0.5, 500)
    assert values == sorted(set(values))
    await eventually(lambda: len(server.present) == 2)


@pytest.mark.parametrize(("client", "expected"), [("claude-code", "c1"), ("opencode", "c2")])
async def test_cancel_after_a_result_takes_the_cursor_back(larkwatch, server, client, expected):
    shim = await larkwatch.shim(client=client)
    for cursor in ("c1", "c2"):
        watch = shim.begin("feishu_im_watch")
        await (await server.next_call()).answer(messages=[{}], cursor=cursor)
        await shim.result_of(watch)
    shim.cancel(watch)
    shim.begin("feishu_im_watch")
    assert (await server.next_call()).request.headers["Larkwatch-Cursor"] == expected


async def test_calls_run_side_by_side_and_a_cancel_closes_only_its_own(larkwatch, server):
    shim = await larkwatch.shim()
    watch = shim.begin("feishu_im_watch")
    watching = await server.next_call()
    text = "长" * 1_000_000
    send = shim.begin("feishu_im_send", text=text)
    sending = await server.next_call()
    assert sending.request.headers["Idempotency-Key"] != watching.request.headers["Idempotency-Key"]

    shim.cancel(watch)
    await asyncio.wait_for(watching.closed.wait(), PATIENCE_SECONDS)
    await sending.answer(echo=sending.message["params"]["arguments"]["text"])
    assert await shim.result_of(send) == {"echo": text}
    assert watch not in [message["id"] for message in shim.received]


async def test_bad_lines_get_errors_and_the_end_of_input_lets_short_calls_finish(larkwatch, server):
    shim = await larkwatch.shim()
    shim.process.stdin.write(b"\xff not json\n\n[]\n")
    shim.begin("feishu_im_watch")
    watching = await server.next_call()
    send = shim.begin("feishu_im_send")
    shim.process.stdin.close()

    await asyncio.wait_for(watching.closed.wait(), PATIENCE_SECONDS)
    await (await server.next_call()).answer(sent=True)
    assert await shim.result_of(send) == {"sent": True}
    assert [message["error"]["code"] for message in shim.received if "error" in message] == [-32700, -32600]
    assert await asyncio.wait_for(shim.process.wait(), PATIENCE_SECONDS) == 0


async def test_shim_imports_nothing_heavy(larkwatch, server):
    finished = await larkwatch.run("mcp", "--time-limit", "22200", PYTHONPROFILEIMPORTTIME="1")
    packages = {line.split("|")[-1].strip().partition(".")[0] for line in finished.stderr.splitlines()}
    assert "aiohttp" in packages
    assert not packages & {"typer", "rich", "pydantic", "mcp", "tortoise", "handlers"}


async def test_a_call_that_failed_in_doubt_is_made_again_under_its_first_key(larkwatch, server):
    shim, keys = await larkwatch.shim(), []
    failed = {"content": [], "isError": True}
    in_doubt = failed | {"_meta": {IN_DOUBT_KEY: True}}
    for text, result in [("same", in_doubt), ("other", {}), ("same", failed), ("same", {})]:
        call = shim.begin("feishu_im_send", text=text)
        exchange = await server.next_call()
        keys.append(exchange.request.headers[CALL_HEADER])
        await exchange.emit(jsonrpc="2.0", id=call, result=result)
        await shim.answer_to(call)
    assert [keys.index(key) for key in keys] == [0, 1, 0, 3]
