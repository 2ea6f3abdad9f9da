"""A client that we did not write works against the sandbox."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pytest

from sandbox import WebhookRefused, scopes
from tests.unit.sandbox.builders import card, form, plain

pytestmark = pytest.mark.heavy

RELEASE = card(form({"tag": "input", "name": "version", "label": plain("Version")}))
PATIENCE_SECONDS = 60


@pytest.fixture(scope="module")
def official_url():
    # Module fixtures run before the one that clears the environment, and the SDK would use a proxy.
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    command = [sys.executable, "-m", "tests.unit.sandbox.official_app"]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[3], env=environment, stdout=subprocess.PIPE
    ) as child:
        try:
            yield f"http://127.0.0.1:{int(child.stdout.readline())}"
        finally:
            child.kill()


@pytest.fixture
def order(official_url, http):
    async def order(path, **arguments):
        async with http.post(f"{official_url}/{path}", json=arguments) as reply:
            return await reply.json(content_type=None)

    return order


async def converse(feishu, api, order):
    mei = feishu.owner
    message = await mei.says("部署 the shop", chat=feishu.group("Ops"), mention_bot=True)
    assert message.acknowledged
    assert await order("heard") == [["ou_mei", "@_user_1 部署 the shop", ["ou_bot_self"]]]

    release = await api.post(mei.chat, RELEASE)
    result = await mei.submits(release, {"Version": "2.4"})
    assert (result.error, result.toast, result.toast_type) == (None, "Saved", "success")
    assert release.text == "ou_mei chose 2.4"

    feishu.scopes |= scopes.COMMENTS
    comment = await mei.comments(feishu.document("Plan"), "why?", mention_bot=True)
    assert await order("heard") == [["ou_mei", comment.first.id, True]]

    assert not (await feishu.push("no.handler_v1", {})).acknowledged
    assert feishu.violations == []


async def test_long_connection(feishu, api, order):
    feishu.quirks.split_frames = 100
    feishu.quirks.reverse_split_frames = True
    async with asyncio.timeout(PATIENCE_SECONDS):
        await order("connect", app_id=feishu.app_id, app_secret=feishu.app_secret, domain=feishu.url)
        await feishu.until(lambda: feishu.pings)
        await converse(feishu, api, order)


async def test_encrypted_and_signed_webhook(feishu, api, order, official_url):
    url = f"{official_url}/webhook"
    async with asyncio.timeout(PATIENCE_SECONDS):
        with pytest.raises(WebhookRefused, match="HTTP 500"):
            await feishu.use_webhook(url, encrypt_key="the-key", verification_token="another")
        await feishu.use_webhook(url, encrypt_key="the-key", verification_token="the-token")
        await converse(feishu, api, order)


async def test_rest_client(feishu, mei, order):
    feishu.quirks.rate_limits = False
    ops = feishu.group("Ops", members=[mei, feishu.person("Lin")])
    log = await mei.sends_file("app.log", b"boom", chat=ops)

    async with asyncio.timeout(PATIENCE_SECONDS):
        report = await order(
            "tour",
            url=feishu.url,
            app_id=feishu.app_id,
            app_secret=feishu.app_secret,
            chat_id=ops.id,
            file_message_id=log.id,
            file_key=log.content["file_key"],
        )

    assert report == {
        "download": ["app.log", "boom"],
        "topic": ['{"text":"edited"}', '{"text":"second"}'],
        "sender": "cli_self",
        "chat": "Ops",
        "members": ["Mei", "Lin"],
        "owner": "ou_mei",
        "refusal": 230099,
    }
    assert ops.unread() == ["edited", "second", "done", "streamed", "[file]"]
    assert list(ops.from_bot[0].reactions.values()) == ["DONE"]
    assert ops.from_bot[4].data == b"all well"
    assert [call.code for call in feishu.calls if call.code] == [230099]


async def test_documents_and_comments(feishu, mei, order):
    feishu.scopes |= scopes.COMMENTS | {scopes.COMMENTS_WRITE}
    plan = feishu.document("Plan", ["We ship on Friday."], wiki=True)
    comment = await mei.comments(plan, "why?", quote="Friday", mention_bot=True)

    async with asyncio.timeout(PATIENCE_SECONDS):
        report = await order(
            "documents",
            url=feishu.url,
            app_id=feishu.app_id,
            app_secret=feishu.app_secret,
            node_token=plan.node.token,
            comment_id=comment.id,
        )

    assert report == {
        "title": "Plan",
        "url": plan.drive_url,
        "text": "Plan\nWe ship on Friday.\n",
        "anchored": ["Friday"],
        "request": ["Friday", "ou_bot_self"],
        "thread": [["ou_mei", ["Typing"]], ["ou_bot_self", []]],
        "unsolved": [True],
        "refusal": 1069302,
    }
    assert [reply.text for reply in plan.from_bot] == ["final", "overall"]
    assert [call.code for call in feishu.calls if call.code] == [1069302]


async def test_rest_client_as_a_person(feishu, mei, order, clock):
    scopes = """calendar:calendar calendar:calendar:read task:task:write docx:document
        docx:document.block:convert space:document:delete search:docs:read search:message"""
    token = feishu.authorisation.token_for(mei, *scopes.split())
    hello = await mei.says("hello", wait=False)

    async with asyncio.timeout(PATIENCE_SECONDS):
        report = await order("tour_as_user", url=feishu.url, token=token, now=int(clock.now().timestamp()))

    assert report == {
        "instances": [["Demo", "Mei"], ["Demo", "Mei"]],
        "series": ["FREQ=DAILY;COUNT=2"],
        "completed": ["Ship"],
        "documents": [["<h>Plan</h>", "kept"]],
        "messages": [hello.id],
    }
    assert feishu.calendars.of(mei) == feishu.todos.of(mei) == []
