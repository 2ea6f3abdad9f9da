"""The whole loop, with the real process and the official MCP client."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.process import eventually, texts_in

HEAVY = pytest.mark.heavy


@pytest.mark.parametrize(
    ("transport", "mode", "version", "webhook"),
    [
        pytest.param("stdio", "legacy", "2025-11-25", False, id="stdio, handshake, long connection"),
        pytest.param("stdio", "auto", "2026-07-28", True, id="stdio, 2026, webhook", marks=HEAVY),
        pytest.param("http", "legacy", "2025-11-25", True, id="http, handshake, webhook", marks=HEAVY),
        pytest.param("http", "auto", "2026-07-28", False, id="http, 2026, long connection", marks=HEAVY),
    ],
)
async def test_whole_loop(larkwatch, feishu, mei, transport, mode, version, webhook):
    if webhook:
        larkwatch.use_webhook()
    await larkwatch.serve(LARKWATCH_BATCH_MS=None)
    async with larkwatch.agent(transport, mode) as agent:
        assert agent.client.protocol_version == version
        assert "feishu_im_watch" in agent.client.instructions
        assert [p.name for p in (await agent.client.list_prompts()).prompts] == ["feishu-watch-loop"]
        for step in (times_out, answers_messages, asks_to_confirm, collects_a_form, is_stopped, is_reminded):
            await step(agent, mei)
        await times_out(agent, mei)

    assert feishu.violations == []
    for private in ("the build is red", "hunter2-hunter2", feishu.app_secret, larkwatch.home.agent_token()):
        assert private not in larkwatch.output
    assert "Traceback" not in larkwatch.output


@HEAVY
@pytest.mark.parametrize("options", [("--tools", "loop"), ("--tools=Loop",)])
async def test_a_proxy_can_list_only_the_loops_tools(larkwatch, options):
    await larkwatch.serve()
    shim = await larkwatch.shim(*options)
    listed = {tool["name"] for tool in (await shim.answer_to(shim.request("tools/list")))["result"]["tools"]}
    assert "feishu_im_watch" in listed and "schedule_list" not in listed
    assert (await shim.call("schedule_list"))["schedules"] == []


async def times_out(agent, mei):
    batch = await agent.watch(timeout=0.001)
    assert (batch["timed_out"], batch["messages"]) == (True, [])
    assert not {"card_callbacks", "fired_schedules"} & batch.keys()


async def answers_messages(agent, mei):
    await mei.says("the build is red")
    last = await mei.says("能看一下吗？")
    (group,) = (await agent.watch(chat_id=mei.chat.id, timeout=360))["messages"]
    assert group["texts"] == ["the build is red", "能看一下吗？"]
    assert (group["from"], group["reply_to"]) == (mei.open_id, last.id)
    assert re.fullmatch(r"\d\d:\d\d", group["time"])

    await agent.call("feishu_im_send", reply_to=group["reply_to"], text="Looking.")
    assert [(reply.text, reply.replied_to) for reply in mei.chat.from_bot] == [("Looking.", last)]


async def asks_to_confirm(agent, mei):
    sent = await agent.call(
        "feishu_im_send_confirm", receive_id=mei.chat.id, title="Delete the cache?", blocking=False
    )
    watching = asyncio.create_task(agent.watch(timeout=360))
    assert (await mei.clicks(mei.last_card, "Confirm")).error is None
    (click,) = (await watching)["card_callbacks"]
    assert (click["message_id"], click["action"]) == (sent["message_id"], "confirm")
    assert mei.last_card.buttons == []


async def collects_a_form(agent, mei):
    fields = [{"name": "user", "label": "User"}, {"name": "secret", "label": "Password", "hidden": True}]
    await agent.call("feishu_im_send_form", receive_id=mei.chat.id, title="Sign in", fields=fields)
    assert (await mei.submits(mei.last_card, {"User": "mei", "Password": "hunter2-hunter2"})).error is None
    (submission,) = (await agent.watch(timeout=360))["card_callbacks"]
    assert submission["form_value"] == {"user": "mei", "secret": "hunter2-hunter2"}
    assert "hunter2" not in mei.last_card.text


async def is_stopped(agent, mei):
    steps = [{"label": label} for label in ("Fetch", "Build", "Ship")]
    sent = await agent.call("feishu_im_send_progress", receive_id=mei.chat.id, title="Release", steps=steps)
    card = mei.last_card

    async def advance(step):
        patched = await agent.call(
            "feishu_im_patch_progress", message_id=sent["message_id"], current_step=step
        )
        return patched["result"]

    assert await advance(1) == "Updated."
    await eventually(lambda: "1/3" in card.text)
    assert (await mei.clicks(card, "Stop")).error is None
    assert await advance(2) == "User asked to stop — abort the task."
    assert "Stopped" in card.text


async def is_reminded(agent, mei):
    soon = (datetime.now(UTC) + timedelta(seconds=1)).isoformat()
    made = await agent.call("feishu_schedule_create", label="stand-up", fire_at=soon, chat_id=mei.chat.id)
    while "fired_schedules" not in (batch := await agent.watch(timeout=360)):
        assert [click["action"] for click in batch["card_callbacks"]] == ["stop"]
    assert [(fire["id"], fire["label"]) for fire in batch["fired_schedules"]] == [(made["id"], "stand-up")]
    assert texts_in(batch) == []
    assert (await agent.call("feishu_schedule_list"))["schedules"] == []


@pytest.mark.heavy
async def test_a_guest_is_sent_files_from_where_the_shim_started(larkwatch, feishu, tmp_path):
    lin = feishu.person("Lin")
    larkwatch.environment["LARKWATCH_ALLOW_USERS"] = lin.open_id
    larkwatch.folder = tmp_path / "商店 shop"
    larkwatch.folder.mkdir()
    (report := larkwatch.folder / "report.txt").write_text("the report")
    await larkwatch.serve()
    async with larkwatch.agent("stdio") as agent:
        asked = await lin.says("Send me the report")
        assert texts_in(await agent.watch()) == ["Send me the report"]
        await agent.call("feishu_im_send", reply_to=asked.id, file_path=str(report))
    assert [message.data for message in lin.chat.from_bot] == [b"the report"]


@pytest.mark.heavy
async def test_a_cancel_that_crosses_a_blocking_cards_answer_brings_it_back(larkwatch, mei):
    await larkwatch.serve()
    shim = await larkwatch.shim(client="claude-code")
    for title, is_dropped in (("Read?", False), ("Dropped?", True)):
        asking = shim.begin("feishu_im_send_confirm", receive_id=mei.open_id, title=title, blocking=True)
        await eventually(lambda title=title: any(title in card.text for card in mei.chat.from_bot))
        await mei.clicks(mei.last_card, "Confirm")
        assert (await shim.result_of(asking))["action"] == "confirm"
        if is_dropped:
            shim.cancel(asking)
        batch = await shim.call("feishu_im_watch", timeout=0.001)
        assert [click["redelivered"] for click in batch.get("card_callbacks", ())] == [True] * is_dropped
