"""Whatever arrives at one node has its effect on the others."""

import asyncio
import base64
import json
import re
from dataclasses import replace
from types import SimpleNamespace

import pytest

from bot.protocol import PROXY_HEADER
from feishu.errors import Unreachable
from handlers.delivery.chat_sender import CHAT_SENDER, send_to_chat
from handlers.delivery.features import CHATS
from handlers.group_watch.history import fetch_page
from handlers.group_watch.polling.poller import read_page
from sandbox.scopes import APP_INFO, COMMENTS
from storage.fields import to_microseconds
from tests.support.acp_agent import PNG
from tests.support.agent import ToolError
from tests.support.model import answer, call
from tests.support.polled import Polled

pytestmark = pytest.mark.postgres


def texts(batch):
    return [text for group in batch["messages"] for text in group["texts"]]


async def test_a_watch_and_a_blocked_call_wake_for_what_another_node_received(cluster, mei):
    a, b = await cluster.start("a", "b")
    here, there = await a.attach(), await b.attach()
    watching = await here.begin_watch(timeout=60)
    await mei.says("one")
    first = await watching
    assert texts(first) == ["one"]

    # The same client, through a load balancer.
    watching = await there.begin_watch(timeout=60, cursor=first["cursor"])
    await mei.says("two")
    assert texts(await watching) == ["two"]

    fields = [{"name": "pin", "label": "PIN", "hidden": True}]
    asking = await here.begin(
        "feishu_im_send_form", chat_id=mei.chat.id, title="PIN", fields=fields, blocking=True
    )
    card = await cluster.until(lambda: next((one for one in mei.chat.from_bot if one.card), None))
    await mei.submits(card, {"PIN": "4711"})
    assert "4711" in json.dumps(await asking)


async def test_the_owners_code_holds_on_every_node(cluster, feishu, mei, lin):
    feishu.scopes.remove(APP_INFO)
    a, b = await cluster.start("a", "b")
    assert a.owner_codes == b.owner_codes != []
    await lin.says(a.owner_codes[0])
    await cluster.until(lambda: lin.chat.from_bot)
    await cluster.through(a)
    assert await a.decision_on(await mei.says(a.owner_codes[0])) == ("refused", "stranger")
    assert (await a.call("status"))["owner"] == lin.open_id


async def test_one_chats_messages_keep_their_order_and_rate_whoever_handles_them(cluster, feishu, clock, mei):
    bots = await cluster.start("a", "b", "c")
    for number in range(12):
        await cluster.through(bots[number % 3])
        await mei.says(str(number))
    await cluster.until(lambda: len(bots[0].rows("SELECT 1 FROM mail")) == 12)
    agents = [await bot.attach() for bot in bots]
    assert texts(await agents[0].watch()) == [str(number) for number in range(12)]

    await clock.advance(seconds=2)
    mei.unread()
    calls = [
        await agents[number % 3].begin("feishu_im_send", chat_id=mei.chat.id, text=str(number))
        for number in range(12)
    ]
    await cluster.until(lambda: len(bots[0].rows("SELECT 1 FROM delivery WHERE state = 'sent'")) >= 6)
    assert mei.unread() == ["0", "1", "2", "3", "4"]
    await clock.advance(seconds=3)
    await asyncio.gather(*calls)
    assert mei.unread() == [str(number) for number in range(5, 12)]
    assert bots[0].rows("SELECT 1 FROM delivery WHERE attempts > 1") == []


async def test_a_file_goes_out_although_the_node_that_had_it_is_gone(cluster, feishu, clock, mei, tmp_path):
    a, b = await cluster.start("a", "b")
    (path := tmp_path / "report.bin").write_bytes(content := bytes(range(256)) * 9000)
    feishu.faults.fail("upload_file", times=None)
    sent = await (await b.attach()).call("feishu_im_send", chat_id=mei.open_id, file_path=str(path))
    assert sent["queued"]
    await b.close()
    feishu.faults.clear()
    await clock.advance(minutes=2)
    (message,) = await cluster.until(lambda: mei.chat.from_bot)
    assert message.data == content
    assert a.rows("SELECT 1 FROM file_part") == []


async def test_the_sender_hears_of_a_send_that_a_restarted_node_had_been_making(cluster, feishu, mei):
    a, b = await cluster.start("a", "b")
    feishu.faults.fail("send", times=None)
    await (await a.attach()).call("feishu_im_send", chat_id=mei.open_id, text="cut short")
    await b.kill()
    a.rows("UPDATE delivery SET state = 'sending', holder = ?, due_at = due_at + 600000000", b.home.node_id())
    feishu.faults.clear()
    await b.start()  # Within its lease, so no other node takes over.
    assert await cluster.until(mei.unread) == ["cut short"]


async def test_a_schedule_fires_once(cluster, clock, mei):
    a, *_ = await cluster.start("a", "b", "c")
    await a.call(
        "schedule_create",
        name="tick",
        spec="* * * * *",
        schedule_type="message",
        prompt="tick",
        chat_id=mei.open_id,
    )
    await clock.advance(minutes=3)
    await cluster.until(lambda: len(a.rows("SELECT 1 FROM run")) >= 3)
    assert len(a.rows("SELECT 1 FROM run")) == 3
    await cluster.until(lambda: [one.text for one in mei.chat.from_bot].count("tick") == 3)


async def test_stop_permission_and_files_reach_a_turn_on_another_node(cluster, mei, monkeypatch):
    # As on another machine, the sender does not have what the agent made.
    monkeypatch.setattr(
        "handlers.delivery.chat_sender.os", SimpleNamespace(path=SimpleNamespace(lexists=lambda _: False))
    )
    monkeypatch.delattr("handlers.delivery.chat_sender._spool_kept_file")
    a, _, c = await cluster.start("a", "b", "c", hosting="coder", coder={"node": "b"})
    card = await c.hosted.begin(mei, "!say Begun !hang")
    await c.hosted.until(lambda: "Begun" in card.text)
    await mei.clicks(card, "Stop")
    assert (await c.hosted.ended(card)).title == "Stopped"

    card = await c.hosted.begin(mei, "!ask make deploy !image")
    request = await c.hosted.until(
        lambda: next((m for m in mei.chat.from_bot if m.card and "Deny" in m.buttons), None)
    )
    await mei.clicks(request, request.buttons[0])
    await a.clock.advance(seconds=2)
    assert "allowed: make deploy" in (await c.hosted.ended(card)).text
    assert cluster.turns() == [("b", "cancelled"), ("b", "succeeded")]
    await a.clock.advance(seconds=2)
    image = await cluster.until(lambda: next((m for m in mei.chat.from_bot if m.msg_type == "image"), None))
    assert image.data == base64.b64decode(PNG)
    log = (await a.call("session_show", session_id="b/1"))["turns"][-1]["log"]
    assert "allowed: make deploy" in [entry["text"] for entry in log]
    with pytest.raises(ToolError, match="is on the node b"):
        await a.call("session_show", session_id="a/1")


async def test_a_sessions_token_works_elsewhere_except_for_what_needs_its_node(cluster, mei):
    a, b = await cluster.start("a", "b", hosting="coder", coder={"node": "b"})
    token = re.search(r"Bearer (\w+)", (await b.hosted.ask(mei, "!setup")).text)[1]
    elsewhere = await a.attach(headers={"Authorization": f"Bearer {token}"})
    assert (await elsewhere.call("feishu_im_send", chat_id=mei.chat.id, text="from afar"))["sent"]
    with pytest.raises(ToolError, match="runs on the node b"):
        await elsewhere.call("feishu_im_send", chat_id=mei.chat.id, file_path="notes.txt")


async def test_a_password_typed_on_one_node_is_masked_on_the_one_that_runs_the_turn(cluster, model, mei):
    _, b = await cluster.start("a", "b", hosting="assistant", assistant={"node": "a"})
    fields = [{"name": "pin", "label": "PIN", "hidden": True}]
    model.will(
        call("feishu_im_send_form", title="Log in", fields=fields, blocking=True), answer("It is hunter2.")
    )
    card = await b.hosted.begin(mei, "log in")
    form = await b.hosted.until(
        lambda: next((m for m in mei.chat.from_bot if m.card and m.title == "Log in"), None)
    )
    await mei.submits(form, {"PIN": "hunter2"})
    assert "It is [password]." in (await b.hosted.ended(card)).text.replace("\\", "")


async def test_a_setting_changed_in_the_menu_holds_on_the_other_nodes(cluster, menu, mei):
    a, _ = await cluster.start("a", "b", hosting="assistant")
    await mei.says("/menu")
    (card,) = await cluster.until(lambda: mei.chat.from_bot)
    await menu.press(card, "Assistant settings")
    await menu.press(card, "Save", {"Default expert": "coder"})
    await cluster.through(a)
    assert "Expert: coder" in await a.hosted.command(mei, "/status")


async def test_comments_that_are_turned_off_again_are_off_on_every_node(cluster, feishu, menu, mei):
    feishu.scopes |= COMMENTS
    a, _ = await cluster.start("a", "b")
    await mei.says("/menu")
    (card,) = await cluster.until(lambda: mei.chat.from_bot)
    for button in ("Assistant settings", "Document comments", "Turn on", "Turn off"):
        await cluster.until(lambda button=button: button in card.buttons)
        await menu.press(card, button)
    await cluster.through(a)
    await mei.comments(feishu.document("Plan", ["Ship it."]), "When?", mention_bot=True)
    decided = "SELECT reason FROM event WHERE type LIKE 'drive.%' AND reason IS NOT NULL"
    assert await cluster.until(lambda: a.rows(decided)) == [{"reason": "comments_off"}]


async def test_one_node_polls_a_group_and_another_carries_on(cluster, clock, topics):
    polled = Polled(first := cluster.prepare("a"))
    polled.enrol(topics)
    await first.start()
    await cluster.start("b", "c")
    seconds = await polled.calls_within(minutes=10)
    assert seconds and len(seconds) == len(set(seconds))

    await cluster.gone(first)
    before = len(polled.calls)
    await clock.advance(hours=2)
    await cluster.until(lambda: len(polled.calls) > before)


async def test_a_poller_that_cannot_reach_feishu_hands_on(cluster, clock, topics, monkeypatch):
    node_names = {}

    async def noting_the_node(services, *arguments):
        node_names[services.feishu] = services.settings.node_name
        return await read_page(services, *arguments)

    async def unless_on_a(feishu, *arguments, **options):
        if node_names[feishu] == "a":
            raise Unreachable("No route.")
        return await fetch_page(feishu, *arguments, **options)

    monkeypatch.setattr("handlers.group_watch.polling.poller.read_page", noting_the_node)
    monkeypatch.setattr("handlers.group_watch.polling.poller.fetch_page", unless_on_a)
    polled = Polled(first := cluster.prepare("a"))
    polled.enrol(topics)
    await first.start()
    await cluster.start("b")
    await clock.advance(minutes=2)
    await cluster.until(lambda: '"failures"' in str(polled.row_of(topics)["polling"]).replace("'", '"'))
    await clock.advance(minutes=30)
    await cluster.until(lambda: polled.calls)


async def test_a_sender_that_cannot_reach_feishu_hands_on(cluster, clock, mei, monkeypatch):
    async def unless_on_a(services, delivery):
        if services.settings.node_name == "a":
            raise Unreachable("No route.")
        return await send_to_chat(services, delivery)

    monkeypatch.setitem(CHATS.senders, "chat", replace(CHAT_SENDER, send=unless_on_a))
    a, _ = await cluster.start("a", "b")
    await (await a.attach()).begin("feishu_im_send", chat_id=mei.open_id, text="through")
    await clock.advance(minutes=1)
    assert [one.text for one in await cluster.until(lambda: mei.chat.from_bot)] == ["through"]


async def test_a_shim_keeps_its_batch_when_the_node_that_it_watched_on_goes(cluster, clock, mei):
    a, b = await cluster.start("a", "b")
    shim = {PROXY_HEADER: "one"}
    async with a.present(shim):
        await mei.says("a long job")
        assert texts(await (await b.attach(headers=shim)).watch()) == ["a long job"]
        await cluster.gone(b)
        soon = to_microseconds(clock.after(60))
        await cluster.until(lambda: a.rows("SELECT 1 FROM watcher WHERE expires_at > ?", soon))
        await clock.advance(minutes=2)
        assert a.rows("SELECT state FROM mail") == [{"state": "leased"}]


async def test_revoking_on_one_node_stops_the_turn_on_another(cluster, menu, lin):
    guests = {"allow_users": [lin.open_id], "guest_expert": "coder"}
    a, _ = await cluster.start("a", "b", hosting="coder", coder={"node": "a"}, **guests)
    card = await a.hosted.begin(lin, "!hang")
    await cluster.until(lambda: cluster.turns() == [("a", "running")])
    await menu.owner.says("/menu")
    people = await cluster.until(lambda: menu.owner.chat.from_bot and menu.owner.last_card)
    await menu.press(people, "People")
    await menu.press(people, "Revoke")
    await cluster.until(lambda: cluster.turns() == [("a", "cancelled")])
    assert "no longer has access" in (await a.hosted.ended(card)).text


async def test_what_one_node_put_off_another_takes_up_in_order(cluster, feishu, clock, mei):
    a, b = await cluster.start("a", "b")
    earlier = await mei.says("/help")
    feishu.faults.fail("get_message", code=99991400, times=None, retry_after=20)
    first = await mei.says("see this", reply_to=earlier)
    await cluster.until(lambda: a.rows("SELECT 1 FROM event WHERE reason = 'deferred'"))
    await cluster.through(a)
    second = await mei.says("and then")
    await cluster.until(lambda: a.rows("SELECT 1 FROM event WHERE reason = 'in_line'"))
    await cluster.gone(b)
    feishu.faults.clear()
    await clock.advance(seconds=40)
    await cluster.until(lambda: len(a.rows("SELECT 1 FROM mail")) == 2)
    assert [row["handle"] for row in a.rows("SELECT handle FROM mail ORDER BY id")] == [first.id, second.id]
