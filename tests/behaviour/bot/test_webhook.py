"""Receiving over the webhook: what is Feishu's is stored, and nothing else."""

import json

import pytest

from core.errors import Refusal
from sandbox.push.webhook import encrypt, signature
from storage.backends.sqlite import PRAGMAS
from tests.support.agent import actions, texts

KEY, TOKEN = "an-encrypt-key", "a-verification-token"
PATH = "/feishu/events"


async def on_webhook(bot, **secrets):
    await bot.start(transport="webhook", **secrets)
    await bot.feishu.use_webhook(bot.url + PATH, **secrets)
    return bot


def event(feishu, **header):
    header = {"event_id": "ev_1", "event_type": "x.y_v1", "token": TOKEN, "app_id": feishu.app_id} | header
    return json.dumps({"schema": "2.0", "header": header, "event": {}}).encode()


def signed(plaintext, *, key=KEY):
    body = encrypt(plaintext, key, b"0" * 16)
    headers = {"X-Lark-Request-Timestamp": "1", "X-Lark-Request-Nonce": "n"}
    return {"data": body, "headers": headers | {"X-Lark-Signature": signature("1", "n", key, body)}}


@pytest.mark.parametrize(
    "secrets",
    [{"verification_token": TOKEN}, {"encrypt_key": KEY}, {"encrypt_key": KEY, "verification_token": TOKEN}],
    ids=["token", "key", "both"],
)
async def test_messages_and_clicks_come_over_the_webhook(stopped_bot, feishu, mei, secrets):
    feishu.quirks.duplicate_events = True
    bot = await on_webhook(stopped_bot, **secrets)
    agent = await bot.attach()
    question = await mei.says("clean up")
    assert texts(await agent.watch()) == ["clean up"]

    await agent.call("feishu_im_send_confirm", reply_to=question.id, title="Delete 3 files?")
    click = await mei.clicks(mei.last_card, "Confirm")
    assert (click.toast, mei.last_card.buttons) == ("Confirmed.", [])
    assert actions(await agent.watch()) == ["confirm"]
    assert feishu.connections_accepted == 0
    assert await bot.is_healthy()
    assert not any(secret.encode() in bot.stored_bytes() for secret in (TOKEN, KEY, click.token))


async def test_forged_malformed_and_oversized_requests_store_nothing(stopped_bot, feishu):
    bot = await on_webhook(stopped_bot, encrypt_key=KEY, verification_token=TOKEN)

    async def endless():
        for _ in range(33):
            yield b" " * 2**16

    requests = {
        "not encrypted": ({"data": event(feishu)}, 401),
        "not signed": ({"data": signed(event(feishu))["data"]}, 401),
        "another key": (signed(event(feishu), key="guessed"), 401),
        "another token": (signed(event(feishu, token="guessed")), 401),
        "another app": (signed(event(feishu, app_id="cli_other")), 401),
        "empty": ({"data": b""}, 400),
        "not JSON": ({"data": b"\xff{"}, 400),
        "a list": ({"data": b"[]"}, 400),
        "bottomless": ({"data": b"[" * 100_000}, 400),
        "no id": (signed(event(feishu, event_id=None)), 400),
        "oversized": ({"data": b" " * (2 * 2**20 + 1)}, 413),
        "not as compressed as it says": ({"data": b"{}", "headers": {"Content-Encoding": "gzip"}}, 400),
        "oversized, with no length": ({"data": endless()}, 413),
    }
    for case, (request, status) in requests.items():
        assert (await bot.request("POST", PATH, **request)).status == status, case
    assert bot.rows("SELECT * FROM event") == []

    assert (await bot.request("POST", PATH, **signed(event(feishu)))).status == 200
    assert await bot.decision_on("ev_1") == ("ignored", "unknown_type")


@pytest.mark.logs_errors
async def test_an_event_that_cannot_be_committed_gets_an_error(monkeypatch, stopped_bot, feishu, clock, mei):
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)
    bot = await on_webhook(stopped_bot, verification_token=TOKEN)
    with bot.database_locked():
        message = await mei.says("hello")
    assert feishu.delivery_of(message).failures == ["HTTP 503"]
    await clock.advance(seconds=15)
    assert await bot.decision_on(message) == ("accepted", "queued")


async def test_a_webhook_without_a_secret_refuses_to_start(stopped_bot):
    with pytest.raises(Refusal, match="LARK_ENCRYPT_KEY or LARK_VERIFICATION_TOKEN"):
        await stopped_bot.start(transport="webhook")


async def test_there_is_no_webhook_beside_the_long_connection(bot, feishu):
    assert (await bot.request("POST", PATH, data=event(feishu))).status == 404
