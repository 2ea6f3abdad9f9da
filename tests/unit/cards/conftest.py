"""Cards and parts go to the sandbox as real requests, so that its validator judges each one."""

import json

import aiohttp
import pytest

from sandbox import Feishu


def compact(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


class Courier:
    def __init__(self, feishu, session, token):
        self._feishu, self._session = feishu, session
        self._headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    async def send(self, msg_type, content):
        """The message as the owner sees it. A refusal fails the test."""
        body = {"receive_id": self._feishu.owner.open_id, "msg_type": msg_type, "content": compact(content)}
        url = "/open-apis/im/v1/messages?receive_id_type=open_id"
        async with self._session.post(url, data=compact(body), headers=self._headers) as response:
            answer = await response.json()
        assert answer["code"] == 0, answer
        return self._feishu.message(answer["data"]["message_id"])

    async def show(self, card):
        return await self.send("interactive", card.to_json())

    async def deliver(self, parts):
        return [await self.send(part.msg_type, part.content) for part in parts]


@pytest.fixture
async def feishu(clock):
    async with Feishu(clock=clock) as feishu:
        feishu.quirks.rate_limits = False
        yield feishu


@pytest.fixture
async def courier(feishu):
    async with aiohttp.ClientSession(feishu.url) as session:
        credentials = {"app_id": feishu.app_id, "app_secret": feishu.app_secret}
        async with session.post("/open-apis/auth/v3/tenant_access_token/internal", json=credentials) as reply:
            token = (await reply.json())["tenant_access_token"]
        yield Courier(feishu, session, token)


@pytest.fixture
def mei(feishu):
    return feishu.owner
