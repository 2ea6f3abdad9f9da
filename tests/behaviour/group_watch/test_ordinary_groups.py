"""A watch in a group that is not a group of topics."""

import pytest

from cards.admin.group_editor import SENDER_TYPES
from sandbox import scopes
from tests.support.idle import idle
from tests.support.model import answer
from tests.support.monitors import Sender
from tests.support.on_call import OnCall


@pytest.fixture
async def ordinary(hosted, feishu, menu, group, monitor, lin):
    on_call = OnCall(hosted, group, monitor, None)

    async def start(default="assistant", **rules):
        await hosted.start(default, group_watch=rules)
        await menu.enrol(group)
        await hosted.clock.advance(seconds=1)
        group.unread()

    on_call.start = start
    return on_call


async def test_only_apps_are_taken_up_and_the_answer_opens_a_thread(ordinary, model, lin, group):
    await ordinary.start()
    talk = await lin.says("lunch?", chat=group)
    assert await ordinary.bot.decision_on(talk) == ("ignored", "sender_type")
    model.will(answer("The disk is filling up."))
    alert = await ordinary.alert("db-03 disk at 97%")
    card = await ordinary.hosted.ended(await ordinary.hosted.card_for(alert))
    assert "The disk is filling up." in card.text
    assert alert.thread_id and card.thread_id == alert.thread_id


async def test_the_groups_card_widens_it_to_people(ordinary, menu, model, lin, group):
    await ordinary.start()
    editor = await menu.edit(group, "Watch settings")
    await menu.press(editor, "Save", {SENDER_TYPES.en: ["People", "Apps"]})
    question = await ordinary.alert("is the VPN down?", by=lin)
    assert (await ordinary.hosted.card_for(question)).thread_id == question.thread_id is not None
    shown = await ordinary.bot.call("group_show", chat_id=group.id)
    assert sorted(shown["watch"]["sender_types"]) == ["app", "user"]


def refuse(code, feishu, alert):
    match code:
        case 230071:
            alert.chat.allows_threads = False
        case 230072:
            alert.aggregated = True
        case 230111:
            alert.self_destructs = True
        case 230011:
            alert.recalled = True  # With no event.
        case 230050:
            alert.hidden_from_bot = True
        case 230054:
            alert.msg_type = "system"
        case 230075:
            feishu.faults.fail("send", code=code)


@pytest.mark.parametrize("in_thread", [False, True])
@pytest.mark.parametrize("code", [None, 230071, 230072, 230054, 230111, 230075, 230011, 230050])
async def test_the_group_gets_the_answer_and_a_responder_reaches_its_session(
    ordinary, feishu, lin, group, code, in_thread
):
    await ordinary.start("watch", responders=[lin.open_id])
    agent = await ordinary.bot.attach()
    await agent.watch()
    alert = await ordinary.alert("db-03 is down")
    (taken,) = (await agent.watch())["messages"]
    refuse(code, feishu, alert)
    await agent.reply(taken, "Restarted.")
    assert group.unread() == ["Restarted."]
    said = group.from_bot[-1]
    assert (said.thread_id is not None, said.replied_to is alert) == (
        not code,
        code in (None, 230071, 230072),
    )

    await lin.says("why?", reply_to=said, mention_bot=True, in_thread=in_thread and group.allows_threads)
    (follow_up,) = (await agent.watch())["messages"]
    await agent.reply(follow_up, "Out of memory.")
    assert group.unread() == ["Out of memory."]
    assert len(ordinary.bot.rows("SELECT DISTINCT session_id FROM mail")) == 1


async def test_a_hosted_agent_answers_without_a_thread_and_remembers(ordinary, feishu, model, mei, group):
    await ordinary.start()
    feishu.faults.fail("send", code=230111)
    model.will(answer("Restarted."))
    await ordinary.alert("db-03 is down")
    card = await ordinary.hosted.ended(group.last_card)
    assert "Restarted." in card.text and card.replied_to is None
    await ordinary.hosted.ask(mei, "why?", reply_to=card, mention_bot=True, in_thread=True)
    assert "db-03 is down" in model.requests[-1].text


async def test_the_owner_hears_of_an_answer_that_an_encrypted_chat_refuses(ordinary, clock, mei, group):
    await ordinary.start()
    group.refuses_bot_with = 230075
    await ordinary.alert("db-03 is down")
    await clock.advance(seconds=5)
    assert any("encrypted chat" in text for text in mei.unread())


async def test_a_webhook_bots_alert_is_found_within_the_delay_that_the_owner_was_told(
    ordinary, feishu, clock, lin, group
):
    await ordinary.start("watch")
    await ordinary.alert("db-01 is down")
    told = (await ordinary.bot.call("group_show", chat_id=group.id))["outlook"]
    assert "webhook) bot's alert may bring no event, and then waits up to 6 h" in told
    assert "larkwatch monitor add" in told

    await ordinary.alert("db-02 is down", by=feishu.other_app("Hook", webhook=True))
    await clock.advance(hours=6)
    assert [row["title"] for row in ordinary.bot.rows("SELECT title FROM alert ORDER BY id")][1:] == [
        "db-02 is down"
    ]
    told = (await ordinary.bot.call("group_show", chat_id=group.id))["outlook"]
    assert "arrive instantly" not in told and "waits up to" in told


async def test_after_downtime_alerts_and_questions_are_found_and_talk_is_not_stored(
    ordinary, feishu, clock, mei, lin, group
):
    await ordinary.start()
    old = await ordinary.alert("db-01 is down")
    await ordinary.hosted.ended(await ordinary.hosted.card_for(old))
    await ordinary.bot.stop()
    talk = await lin.says("lunch?", chat=group)
    await clock.advance(hours=8)  # Past Feishu's last resend.
    feishu.scopes.discard(scopes.GROUP_MESSAGES_BY_ANYONE)
    alert = await ordinary.alert("db-02 is down")
    for _ in range(2):
        feishu.faults.delay_event(86_400)
    in_thread = await mei.says("and now?", reply_to=old, mention_bot=True)
    quote = await mei.says("summarise", reply_to=talk, mention_bot=True)
    await ordinary.hosted.start()
    await clock.advance(seconds=20)
    for message in (alert, in_thread, quote):
        assert await ordinary.bot.decision_on(message) == ("accepted", "queued")
    assert ordinary.bot.rows("SELECT id FROM event WHERE key = ?", talk.id) == []


async def test_in_review_mode_the_thread_opens_only_on_publishing(ordinary, model, mei, group):
    await ordinary.start(review=True)
    model.will(answer("It is the disk."))
    alert = await ordinary.alert("db-03 is down")
    await ordinary.hosted.until(lambda: "Publish" in mei.last_card.buttons if mei.chat.from_bot else False)
    assert group.unread() == []
    await mei.clicks(mei.last_card, "Publish")
    await idle()
    assert "It is the disk." in group.from_bot[-1].text
    assert group.from_bot[-1].thread_id == alert.thread_id is not None


async def test_a_group_that_leaves_topic_mode_stays_watched_for_apps_only(on_call, feishu, lin):
    await on_call.start()
    await feishu.switch_mode(on_call.group, topics=False)
    talk = await on_call.alert("lunch?", by=lin)
    assert await on_call.bot.decision_on(talk) == ("ignored", "sender_type")
    alert = await on_call.alert("db-03 is down")
    assert (await on_call.hosted.card_for(alert)).thread_id == alert.thread_id is not None


async def test_a_repeat_leads_to_the_thread_that_our_answer_opened(ordinary, feishu, group):
    await ordinary.start(dedup=True)
    first = await ordinary.alert("db-03 is down")
    await ordinary.hosted.ended(await ordinary.hosted.card_for(first))
    for _ in range(2):
        repeat = await ordinary.alert("db-03 is down")
        (lead,) = [message for message in group.from_bot if message.root_id == repeat.id]
        assert f"open_thread_id={first.thread_id}" in str(lead.card)
    assert len(feishu.calls_to("get_message")) == 2  # For the app's id, and for the thread's.


async def test_a_relayed_alert_is_merged_like_an_apps_and_does_not_slow_the_polling(ordinary, clock, group):
    await ordinary.start(dedup=True)
    sender = await Sender.add(ordinary.bot, group)
    for _ in range(2):
        await sender.as_custom_bot({"msg_type": "text", "content": {"text": "db-03 is down"}})
        await clock.advance(seconds=2)
    assert ordinary.bot.rows("SELECT count FROM alert") == [{"count": 2}]
    assert "arrive instantly" not in (await ordinary.bot.call("group_show", chat_id=group.id))["outlook"]
