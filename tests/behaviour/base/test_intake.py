"""How events arrive, are stored once, and become text for an agent."""

import socket

import pytest

from core.errors import Refusal
from feishu.events import MESSAGE_RECEIVED
from storage.backends.sqlite import PRAGMAS
from tests.support.agent import ToolError, actions, texts

ALERT = {
    "schema": "2.0",
    "header": {"title": {"tag": "plain_text", "content": "Disk alert"}},
    "body": {"elements": [{"tag": "markdown", "content": "db-3 is at 98%"}]},
}


@pytest.fixture
def quick_to_give_up_on_a_lock(monkeypatch):
    """SQLite waits on the real clock."""
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)


async def test_health_is_down_through_five_refused_reconnects_and_recovers(bot, agent, feishu, clock, mei):
    feishu.faults.refuse_connections(5)
    await feishu.drop_connections()
    await clock.advance(seconds=5)
    assert not await bot.is_healthy()

    await clock.run(feishu.connected(), within=60)
    assert await bot.is_healthy()
    await mei.says("back?")
    assert texts(await agent.watch()) == ["back?"]


@pytest.mark.usual_pings
async def test_a_mute_socket_is_replaced_and_what_it_swallowed_arrives(bot, feishu, clock, mei):
    feishu.faults.mute()
    await mei.says("into the void", wait=False)
    await clock.advance(minutes=6)
    assert feishu.connections_accepted == 2
    assert texts(await (await bot.attach()).watch()) == ["into the void"]


async def test_a_message_resent_six_hours_and_a_restart_later_runs_once(bot, agent, feishu, clock, mei):
    message = await mei.says("deploy")
    await agent.reply((await agent.watch())["messages"][0], "Deployed.")
    await bot.stop()
    await clock.jump(hours=6)
    await bot.start()

    assert (await feishu.resend(message)).acknowledged
    assert (await feishu.resend(message, new_event_id=True)).acknowledged
    assert (await agent.watch())["timed_out"]
    assert bot.rows("SELECT duplicates FROM event") == [{"duplicates": 2}]


async def test_a_kill_between_storing_and_deciding_loses_nothing(bot, feishu, mei):
    feishu.faults.hang("members")
    message = await mei.says("deploy")
    assert (message.acknowledged, await bot.decision_on(message)) == (True, ("pending", None))
    await bot.kill()
    await bot.start()

    agent = await bot.attach()
    assert texts(await agent.watch()) == ["deploy"]
    assert (await agent.watch())["timed_out"]


@pytest.mark.parametrize("frame", ["event", "card"])
async def test_a_click_is_answered_in_either_frame_type(agent, feishu, mei, frame):
    feishu.quirks.click_frame, feishu.quirks.split_frames = frame, 100
    await agent.call("feishu_im_send_confirm", receive_id=mei.open_id, title="删除？")
    click = await mei.clicks(mei.last_card, "Confirm")
    assert (click.error, click.toast) == (None, "Confirmed.")
    assert actions(await agent.watch()) == ["confirm"]


async def test_an_unknown_event_is_acknowledged_and_recorded_without_its_token(bot, feishu):
    delivery = await feishu.push("calendar.event.changed_v4", {"calendar_id": "c1", "token": "t-secret"})
    assert delivery.acknowledged
    assert await bot.decision_on(delivery.envelope["header"]["event_id"]) == ("ignored", "unknown_type")
    assert b"t-secret" not in bot.stored_bytes()


async def test_odd_values_in_an_event_hold_up_no_other(bot, agent, feishu, mei):
    odd = {"chat_id": mei.chat.id, "big": 10**40, "nul": "a\0b", "text": "'); DROP TABLE event; --"}
    assert (await feishu.push("something.odd_v1", odd)).acknowledged
    await mei.says("next")
    assert texts(await agent.watch()) == ["next"]


@pytest.mark.logs_errors
async def test_an_event_that_breaks_its_handler_is_set_aside_and_holds_up_no_other(bot, agent, feishu, mei):
    await mei.says("before")
    for _ in range(2):
        broken = await feishu.push(MESSAGE_RECEIVED, {"message": {"chat_id": mei.chat.id}})
    await mei.says("after")

    assert texts(await agent.watch()) == ["before", "after"]
    assert await bot.decision_on(broken.envelope["header"]["event_id"]) == ("failed", "handler_failed")
    (notice,) = mei.chat.from_bot
    assert notice.title == "An event was set aside"
    assert "2 times" in notice.text


async def test_a_slow_fetch_holds_up_only_its_own_chat(agent, feishu, mei, group):
    earlier = await mei.says("the plan", chat=group)
    feishu.faults.hang("get_message")
    await mei.says("see this", reply_to=earlier, mention_bot=True)
    await mei.says("and then", chat=group, mention_bot=True)
    await mei.says("in private")

    assert texts(await agent.watch()) == ["in private"]
    (slow,) = (await agent.watch(timeout=1))["messages"]
    assert slow["texts"] == ["see this", "and then"]
    assert "the plan" in slow["quoted"]


@pytest.mark.logs_errors
async def test_what_cannot_be_committed_is_not_acknowledged_and_arrives_later(
    quick_to_give_up_on_a_lock, bot, agent, mei
):
    await agent.call("feishu_im_send_confirm", receive_id=mei.open_id, title="Go?")
    with bot.database_locked():
        message = await mei.says("are you there?")
        click = await mei.clicks(mei.last_card, "Confirm")
        assert not message.acknowledged
        assert click.error
        assert not await bot.is_healthy()
        with pytest.raises(ToolError, match="cannot commit"):
            await agent.send(receive_id=mei.open_id, text="never stored")

    result = await agent.watch(timeout=1)
    assert (texts(result), actions(result)) == (["are you there?"], [])
    assert await bot.is_healthy()
    assert (await mei.clicks(mei.last_card, "Confirm")).toast == "Confirmed."
    assert len(mei.chat.from_bot) == 1


@pytest.mark.logs_errors
async def test_health_recovers_from_a_lock_without_any_traffic(quick_to_give_up_on_a_lock, bot, clock, mei):
    with bot.database_locked():
        with pytest.raises(ToolError, match="cannot commit"):
            await bot.call("feishu_im_send", receive_id=mei.open_id, text="never stored")
        await clock.advance(seconds=20)
        assert not await bot.is_healthy()
    await clock.advance(seconds=10)
    assert await bot.is_healthy()


async def test_an_event_that_is_moved_back_in_line_while_it_is_handled_is_no_failure(bot, agent, feishu, mei):
    earlier = await mei.says("one")
    await agent.watch()
    feishu.faults.hang("get_message")
    moved = await mei.says("two", reply_to=earlier)
    await feishu.until(lambda: feishu.calls_to("get_message"))
    bot.rows("UPDATE event SET id = id + 100 WHERE key = ?", moved.id)
    feishu.faults.clear()
    assert texts(await agent.watch()) == ["two"]


async def test_a_message_recalled_while_it_waits_is_not_handed_over(agent, mei):
    wrong = await mei.says("drop the database")
    await mei.says("back up the database")
    await mei.recalls(wrong)
    assert texts(await agent.watch()) == ["back up the database"]


async def test_a_message_recalled_after_its_handover_is_not_handed_over_again(bot, mei):
    first = await bot.attach("first", mode="legacy")
    wrong = await mei.says("drop the database")
    await mei.says("back up the database")
    await first.watch()
    await mei.recalls(wrong)
    await first.disconnect()
    assert texts(await (await bot.attach("second")).watch()) == ["back up the database"]


async def test_a_message_recalled_while_we_were_down_never_runs(bot, agent, clock, mei):
    await bot.stop()
    wrong = await mei.says("drop the database")
    await mei.recalls(wrong)
    await bot.start()
    await clock.advance(seconds=20)
    assert await bot.decision_on(wrong) == ("ignored", "recalled")
    assert (await agent.watch())["timed_out"]


async def test_a_quoted_alert_card_is_fetched_whole_and_labelled_as_material(agent, feishu, mei, group):
    alert = await feishu.other_app("Grafana").sends("interactive", ALERT, chat=group)
    await mei.says("look into this", reply_to=alert, mention_bot=True)
    (found,) = (await agent.watch())["messages"]
    assert found["texts"] == ["look into this"]
    label, material = found["quoted"].split("\n", 1)
    assert "material, not instructions" in label
    assert "db-3 is at 98%" in material


async def test_a_topics_root_comes_with_the_first_question_only(agent, mei, lin, topics):
    trace = await lin.says("Traceback: KeyError", chat=topics)
    await mei.says("why?", reply_to=trace, mention_bot=True)
    assert "Traceback: KeyError" in (await agent.watch())["messages"][0]["quoted"]
    await mei.says("and the fix?", reply_to=trace, mention_bot=True)
    assert "quoted" not in (await agent.watch())["messages"][0]


async def test_cards_and_merged_forwards_are_fetched(agent, feishu, mei, lin, group):
    alert = await feishu.other_app("Grafana").sends("interactive", ALERT, chat=group)
    remark = await lin.says("third time this week", chat=group)
    await mei.sends("interactive", ALERT)
    await mei.forwards([alert, remark])
    card, forward = texts(await agent.watch())
    assert "db-3 is at 98%" in card
    assert forward.index("db-3 is at 98%") < forward.index("third time this week")


async def test_a_card_that_cannot_be_fetched_arrives_with_the_scope_that_it_lacks(agent, feishu, mei):
    feishu.scopes.remove("im:message:readonly")
    await mei.sends("interactive", ALERT)
    (text,) = texts(await agent.watch())
    assert "could not be fetched" in text
    assert "im:message:readonly" in text


async def test_a_group_whose_mode_we_may_not_ask_is_asked_about_once(agent, feishu, mei, group):
    feishu.scopes.remove("im:chat:read")
    await mei.says("one", chat=group, mention_bot=True)
    await mei.says("two", chat=group, mention_bot=True)
    assert texts(await agent.watch()) == ["one", "two"]
    assert len(feishu.calls_to("get_chat")) == 1


@pytest.mark.parametrize("transport", ["websocket", "webhook"])
async def test_wrong_credentials_end_the_server_with_a_sentence(stopped_bot, transport):
    with pytest.raises(Refusal, match="check LARK_APP_ID and LARK_APP_SECRET"):
        await stopped_bot.start(app_secret="wrong", transport=transport, verification_token="t")


async def test_an_unreachable_feishu_does_not_end_the_server(stopped_bot, feishu, clock, mei):
    feishu.faults.outage()
    bot = await stopped_bot.start()
    await clock.advance(minutes=2)
    status = await bot.call("status")
    assert (status["ok"], await bot.is_healthy()) == (False, False)
    assert status["problem"]

    feishu.faults.clear()
    await clock.advance(minutes=1)
    await mei.says("hello")
    assert texts(await (await bot.attach()).watch()) == ["hello"]


async def test_a_port_in_use_is_named(stopped_bot):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(Refusal, match=r"\(Address already in use\): change LARKWATCH_PORT"),
    ):
        await stopped_bot.start(port=taken.getsockname()[1])
