import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from sandbox import WebhookRefused
from sandbox.push import webhook
from tests.unit.sandbox.builders import button, card


def test_encryption_and_signature_vector():
    body = webhook.encrypt(b'{"a":1}', "demo-key", bytes(range(16)))
    assert body == b'{"encrypt":"AAECAwQFBgcICQoLDA0OD9eltBhtay9a5OMHxtR3cqU="}'
    signature = webhook.signature("1790000000", "n1", "demo-key", body)
    assert signature == "bac8066303c6100d4b73263c0f3bf97d5494c2152772df2c8f50e351277c4352"


@pytest.fixture
async def receiver(aiohttp_server, monkeypatch):
    """Records each request, and answers with `status` once `open` is set."""
    receiver = SimpleNamespace(requests=[], status=200, open=asyncio.Event())
    receiver.open.set()
    # A fixed challenge can be answered without decrypting it.
    monkeypatch.setattr(webhook, "secrets", SimpleNamespace(token_hex=lambda _: "c1", token_bytes=bytes))

    async def receive(request):
        receiver.requests.append((request.headers.get("X-Lark-Signature"), await request.read()))
        await receiver.open.wait()
        return web.json_response({"challenge": "c1"}, status=receiver.status, headers={"Location": "/"})

    app = web.Application()
    app.router.add_post("/", receive)
    receiver.url = str((await aiohttp_server(app)).make_url("/"))
    yield receiver
    receiver.open.set()


async def test_without_a_key_the_token_is_the_only_proof(feishu, mei, receiver):
    await feishu.use_webhook(receiver.url, verification_token="t")
    assert (await mei.says("hi")).acknowledged
    (_, challenge), (signature, event) = receiver.requests
    assert json.loads(challenge) == {"type": "url_verification", "challenge": "c1", "token": "t"}
    assert (signature, json.loads(event)["header"]["token"]) == (None, "t")


@pytest.mark.parametrize("resign", [True, False])
async def test_retries_are_signed_but_the_challenge_is_not(clock, feishu, mei, receiver, resign):
    feishu.quirks.resign_retries = resign
    await feishu.use_webhook(receiver.url, encrypt_key="k")
    receiver.status = 204
    await mei.says("hi")
    await clock.advance(seconds=15)
    challenge, first, retry = receiver.requests
    assert (challenge[0], list(json.loads(challenge[1]))) == (None, ["encrypt"])
    assert len(retry[0]) == 64
    assert (first != retry) is resign


async def test_challenge_has_one_second(clock, feishu, receiver):
    receiver.open.clear()
    with pytest.raises(WebhookRefused, match="within 1 s"):
        await clock.run(feishu.use_webhook(receiver.url), within=1)


async def test_redirect_is_not_followed(api, feishu, mei, receiver):
    await feishu.use_webhook(receiver.url)
    receiver.status = 307
    assert (await mei.clicks(await api.post(mei.chat, card(button())), "Go")).error == 200671
    assert len(receiver.requests) == 2
