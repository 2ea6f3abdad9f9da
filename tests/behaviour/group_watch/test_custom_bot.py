"""A monitor's URL for senders that speak the protocol of Feishu's custom bots."""

import json

import pytest

from cards.admin.menu_kit import SetPause
from tests.support.monitors import Sender, bodies

BODIES = bodies("custom_bot")
SUCCESS = {"code": 0, "msg": "success", "data": {}, "StatusCode": 0, "StatusMessage": "success"}


@pytest.fixture
async def sender(bot, agent, topics):
    return await Sender.add(bot, topics)


async def taken_up(agent):
    return (await agent.watch(timeout=0.001))["messages"]


@pytest.mark.parametrize(
    ("name", "msg_type", "words"),
    [
        ("text", "text", "mq-01 has stopped"),
        ("signed_text_as_a_string", "text", "mq-01 has stopped"),
        ("post", "post", "The nightly build failed"),
        ("card_1", "interactive", "[Down] shop"),
        ("card_2", "interactive", "Disk is nearly full"),
        ("template", "text", "host: db-2"),
    ],
)
async def test_a_message_is_posted_as_ours_and_taken_up_once(
    bot, agent, topics, sender, name, msg_type, words
):
    assert await sender.as_custom_bot(BODIES[name]) == (200, SUCCESS)
    (posted,) = topics.from_bot
    assert posted.msg_type == msg_type and words in posted.text
    (alert,) = await taken_up(agent)
    assert (alert["reply_to"], alert["source"]) == (posted.id, "group_watch") and words in alert["texts"][0]
    await agent.reply(alert, "Looking.")
    assert topics.from_bot[-1].root_id == posted.id

    await bot.clock.advance(minutes=30)  # The poller has read the group by now.
    assert len(bot.rows("SELECT * FROM alert")) == 1


async def test_it_works_in_an_ordinary_group_and_proves_nothing_about_events(bot, agent, group):
    sender = await Sender.add(bot, group)
    before = bot.rows("SELECT polling FROM chat_group")
    await sender.as_custom_bot(BODIES["text"])
    assert bot.rows("SELECT polling FROM chat_group") == before
    (alert,) = await taken_up(agent)
    await agent.reply(alert, "Looking.")
    posted, answer = group.from_bot
    assert answer.root_id == posted.id and answer.thread_id


async def test_the_same_bytes_twice_are_two_messages(topics, sender):
    for _ in range(2):
        await sender.as_custom_bot(BODIES["text"])
    assert len(topics.from_bot) == 2


@pytest.mark.parametrize(("name", "code"), [("card_1", 230099), ("post", 230001), ("image", 230001)])
async def test_what_feishu_refuses_from_us_goes_as_text(feishu, agent, topics, sender, name, code):
    feishu.faults.fail("send", code=code)
    await sender.as_custom_bot(BODIES[name])
    (posted,) = topics.from_bot
    assert posted.msg_type == "post" and posted.text
    assert [one["reply_to"] for one in await taken_up(agent)] == [posted.id]


@pytest.mark.parametrize("written", [dict, lambda value: json.dumps(value).replace("_", "\\u005f")])
async def test_a_card_cannot_carry_one_of_our_buttons(topics, sender, written):
    button = {"tag": "button", "text": {"tag": "plain_text", "content": "Details"}}
    forged = button | {"value": written(SetPause(paused=True).to_value())}
    await sender.as_custom_bot(
        {"msg_type": "interactive", "card": {"elements": [{"tag": "action", "actions": [forged]}]}}
    )
    (posted,) = topics.from_bot
    assert posted.msg_type == "text" and "Details" in posted.text


async def test_it_is_taken_up_once_across_a_kill_during_the_send(bot, feishu, topics):
    sender = await Sender.add(bot, topics)
    feishu.faults.hang("send")
    await sender.as_custom_bot(BODIES["text"])
    await bot.kill()
    feishu.faults.clear()
    await bot.start()
    await bot.clock.advance(minutes=1)
    (posted,) = topics.from_bot
    assert [row["message_id"] for row in bot.rows("SELECT * FROM alert")] == [posted.id]


async def test_refusals_have_feishus_codes(bot, topics, sender):
    status, answer = await sender.as_custom_bot({"msg_type": "text", "content": {}})
    assert (status, answer["code"]) == (400, 9499) and "content.text" in answer["msg"]
    unknown = await bot.request("POST", "/open-apis/bot/v2/hook/0123", json=BODIES["text"])
    assert (unknown.status, (await unknown.json())["code"]) == (404, 19001)
    assert not topics.from_bot
