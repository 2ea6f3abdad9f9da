"""What the sandbox is too well-mannered to send, from a server that sends whatever a test says."""

import asyncio
import json

import pytest
from aiohttp import web

from feishu.frames import CONTROL, DATA, decode, encode, ping
from feishu.long_connection import LongConnection
from tests.support.idle import idle
from tests.unit.feishu.samples import envelope


def pushed(payload, **headers):
    return encode(service=7, method=DATA, headers={"type": "event"} | headers, payload=payload)


class Peer:
    def __init__(self):
        self.websocket, self.received = None, []

    async def endpoint(self, request):
        return web.json_response({"code": 0, "data": {"URL": f"ws://{request.host}/ws?service_id=7"}})

    async def accept(self, request):
        self.websocket = web.WebSocketResponse()
        await self.websocket.prepare(request)
        async for message in self.websocket:
            self.received.append(message.data)
        return self.websocket

    async def answers_to(self, *frames):
        self.received.clear()
        for frame in frames:
            await self.websocket.send_bytes(frame)
        await idle()
        return [json.loads(decode(data).payload) for data in self.received]


@pytest.fixture
async def peer(client_with, aiohttp_server, clock):
    peer, app = Peer(), web.Application()
    app.add_routes([web.post("/callback/ws/endpoint", peer.endpoint), web.get("/ws", peer.accept)])
    server = await aiohttp_server(app)
    async with client_with(base_url=str(server.make_url(""))) as client:
        connection = LongConnection(client, clock=clock, on_event=lambda _, acknowledge: acknowledge(None))
        running = asyncio.create_task(connection.run())
        await idle()
        yield peer
        assert connection.connected
        running.cancel()
        await asyncio.wait([running])


async def test_the_first_ping_goes_at_once_and_names_the_service(peer):
    assert peer.received == [ping(7)]


async def test_garbage_is_skipped(peer):
    await peer.websocket.send_str("hello")
    assert await peer.answers_to(
        b"\xff\xff\xff",
        encode(service=7, method=CONTROL, headers={"type": "pong"}, payload=b"not JSON"),
        encode(service=7, method=9, headers={}),
        pushed(b"{}", sum="2"),
        pushed(b"not JSON"),
        pushed(json.dumps(envelope()).encode()),
    ) == [{"code": 500}, {"code": 200}]


async def test_a_callback_with_nothing_to_say_still_gets_data(peer):
    click = json.dumps(envelope("card.action.trigger")).encode()
    assert (
        await peer.answers_to(pushed(click), pushed(click, type="card"))
        == [{"code": 200, "data": "e30="}] * 2
    )
