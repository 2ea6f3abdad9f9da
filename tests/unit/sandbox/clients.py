"""The least that can talk to the sandbox, so that tests see its answers raw."""

import asyncio
import base64
import json
from dataclasses import dataclass, replace

from sandbox.push.frames import DATA, Frame


@dataclass
class Reply:
    status: int
    headers: dict
    raw: bytes

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def code(self):
        return self.json["code"]

    @property
    def data(self):
        assert self.code == 0, self.json
        return self.json["data"]


class Api:
    def __init__(self, feishu, http):
        self.feishu, self.http, self.token = feishu, http, None

    async def __call__(self, endpoint, body=None, *, form=None, **query):
        method, path = endpoint.split()
        headers = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        url = f"{self.feishu.url}/open-apis/{path}"
        async with self.http.request(
            method, url, json=body, data=form, params=query, headers=headers
        ) as reply:
            return Reply(reply.status, reply.headers, await reply.read())

    async def sign_in(self, **wrong):
        credentials = {"app_id": self.feishu.app_id, "app_secret": self.feishu.app_secret} | wrong
        reply = await self("POST auth/v3/tenant_access_token/internal", credentials)
        self.token = reply.json.get("tenant_access_token")
        return reply

    async def send(self, chat, content="hi", msg_type=None, **more):
        body = {"receive_id": chat.id} | _body(content, msg_type) | more
        return await self("POST im/v1/messages", body, receive_id_type="chat_id")

    async def post(self, chat, content="hi", msg_type=None):
        return self.feishu.message((await self.send(chat, content, msg_type)).data["message_id"])

    async def reply(self, message, content="hi", **more):
        return await self(f"POST im/v1/messages/{message.id}/reply", _body(content, None) | more)

    async def patch(self, message, card):
        return await self(f"PATCH im/v1/messages/{message.id}", {"content": json.dumps(card)})

    async def get(self, message, **query):
        return (await self(f"GET im/v1/messages/{message.id}", **query)).data["items"]

    async def history(self, chat, **query):
        return await self("GET im/v1/messages", container_id_type="chat", container_id=chat.id, **query)


def _body(content, msg_type):
    if isinstance(content, str):
        return {"msg_type": "text", "content": json.dumps({"text": content})}
    return {"msg_type": msg_type or "interactive", "content": json.dumps(content)}


async def endpoint(feishu, http, **wrong):
    credentials = {"AppID": feishu.app_id, "AppSecret": feishu.app_secret} | wrong
    async with http.post(f"{feishu.url}/callback/ws/endpoint", json=credentials) as reply:
        return Reply(reply.status, reply.headers, await reply.read())


class Listener:
    """Acknowledges with `code` and `answer`; while `code` is None, only when told to."""

    def __init__(self, socket):
        self.socket, self.code, self.answer = socket, 200, {}
        self.frames, self.envelopes = [], []
        self.task = asyncio.create_task(self._listen())

    @classmethod
    async def connect(cls, feishu, http):
        return cls(await http.ws_connect((await endpoint(feishu, http)).data["URL"]))

    @property
    def last(self):
        return self.envelopes[-1]["event"]

    async def acknowledge(self, code=200, **changes):
        data = None if self.answer is None else base64.b64encode(json.dumps(self.answer).encode()).decode()
        payload = json.dumps({"code": code, "data": data}).encode()
        await self.socket.send_bytes(replace(self.frames[-1], payload=payload, **changes).encode())

    async def close(self):
        await self.socket.close()
        await self.task

    async def _listen(self):
        async for received in self.socket:
            self.frames.append(frame := Frame.decode(received.data))
            if frame.method == DATA and frame.headers["sum"] == "1":
                self.envelopes.append(json.loads(frame.payload))
                if self.code:
                    await self.acknowledge(self.code)
