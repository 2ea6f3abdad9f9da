"""Which events arrive, in what shape, and how often."""

import asyncio
import json

import pytest

from sandbox import ClientRefusal, Feishu
from tests.unit.sandbox.builders import card, markdown
from tests.unit.sandbox.clients import Listener


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("im:message.p2p_msg:readonly", ["private"]),
        ("im:message.group_at_msg:readonly", ["person@"]),
        ("im:message.group_at_msg.include_bot:readonly", ["person@", "bot@"]),
        ("im:message.group_msg", ["person", "person@"]),
        ("im:message.group_msg.include_bot:read", ["person", "person@", "bot", "bot@"]),
        ("im:message.group_bot_msg:readonly", ["bot", "bot@"]),
    ],
)
async def test_scopes_decide_what_arrives(app, feishu, mei, scope, expected):
    feishu.scopes = {scope}
    ops, monitor = feishu.group("Ops"), feishu.other_app("Monitor")
    said = {"private": await mei.says("hi")}
    for kind, speaker in (("person", mei), ("bot", monitor)):
        said[kind] = await speaker.says("hi", chat=ops)
        said[f"{kind}@"] = await speaker.says("hi", chat=ops, mention_bot=True)
    assert [kind for kind, message in said.items() if message.acknowledged] == expected


async def test_mentions_are_keys(app, feishu, mei):
    lin = feishu.person("Lin")
    ops = feishu.group("Ops", members=[mei, lin])
    message = await mei.says("ask @_user_2", chat=ops, mention_bot=True, mentions=[lin], mention_all=True)
    event = app.last["message"]
    assert json.loads(event["content"]) == {"text": "@_all @_user_1 ask @_user_2"}
    mentions = [(item["key"], item["id"]["open_id"], item["mentioned_type"]) for item in event["mentions"]]
    assert mentions == [("@_user_1", "ou_bot_self", "bot"), ("@_user_2", "ou_lin", "user")]
    assert (message.text, message.mentioned) == ("@all @larkwatch ask @Lin", ["all", "ou_bot_self", "ou_lin"])


async def test_first_event_of_a_topic_may_lack_its_id(app, feishu, mei):
    feishu.quirks.first_topic_event_lacks_thread_id = True
    root = await mei.says("root", chat=feishu.group("Ops", topics=True))
    assert app.last["message"].keys().isdisjoint({"thread_id", "root_id"})
    await mei.says("reply", reply_to=root)
    assert (app.last["message"]["thread_id"], app.last["message"]["root_id"]) == (root.thread_id, root.id)


async def test_card_event_hides_the_body_unless_it_has_user_dsl(app, feishu, mei):
    alert = card(markdown("disk full"))
    await mei.sends("interactive", alert)
    assert "disk full" not in app.last["message"]["content"]
    feishu.quirks.user_dsl = True
    await mei.sends("interactive", alert)
    assert json.loads(json.loads(app.last["message"]["content"])["user_dsl"]) == alert


async def test_post_arrives_bare_or_wrapped(app, feishu, mei):
    nodes = [{"tag": "md", "text": "**hi**"}]
    await mei.sends("post", {"en_us": {"content": [nodes]}})
    bare = {"title": "", "content": [[{"tag": "text", "text": "**hi**"}]]}
    assert json.loads(app.last["message"]["content"]) == bare
    feishu.quirks.post_locale_wrapper = feishu.quirks.post_content_v2 = True
    await mei.sends("post", {"content": [nodes]})
    assert json.loads(app.last["message"]["content"]) == {"zh_cn": bare | {"content_v2": [nodes]}}


async def test_changes_to_a_group(app, feishu):
    ops = feishu.group("Ops", with_bot=False)
    await feishu.add_bot(ops)
    await feishu.switch_mode(ops, topics=True)
    await feishu.disband(ops)
    types = [envelope["header"]["event_type"] for envelope in app.envelopes]
    assert types == ["im.chat.member.bot.added_v1", "im.chat.updated_v1", "im.chat.disbanded_v1"]


async def test_only_members_speak(feishu):
    with pytest.raises(ClientRefusal, match="Lin is not in oc_ops"):
        await feishu.person("Lin").says("hi", chat=feishu.group("Ops"))


async def test_four_resends_then_silence(app, clock, feishu, mei):
    app.code = 500
    message = await mei.says("hi")
    await clock.advance(days=2)
    waited = [(attempt - message.created).total_seconds() for attempt in feishu.delivery_of(message).attempts]
    assert waited == [0, 15, 315, 3915, 25515]
    assert app.envelopes == [app.envelopes[0]] * 5


async def test_late_acknowledgement_counts_for_nothing(app, clock, mei):
    app.code = None
    message = await clock.run(mei.says("hi"), within=3)
    await app.acknowledge()
    await clock.advance(seconds=14)
    assert not message.acknowledged
    app.code = 200
    await clock.advance(seconds=1)
    assert message.acknowledged


async def test_message_recalled_before_delivery_arrives_empty(clock, listen, mei):
    await mei.recalls(await mei.says("oops"))
    app = await listen()
    await clock.advance(seconds=15)
    received, recalled = (envelope["event"] for envelope in app.envelopes)
    assert (received["message"]["content"], recalled["recall_type"]) == ("", "message_owner")


async def test_duplicates(app, feishu, mei):
    feishu.quirks.duplicate_events = True
    message = await mei.says("hi")
    feishu.quirks.duplicate_events = False
    await feishu.resend(message, new_event_id=True)
    first, second, third = app.envelopes
    assert first == second
    assert third["event"] == first["event"]
    assert third["header"]["event_id"] != first["header"]["event_id"]


async def test_offline_time_may_be_replayed(clock, feishu, listen, mei):
    feishu.quirks.replay_on_connect = True
    message = await mei.says("hi")
    await clock.advance(days=1)
    app = await listen()
    await feishu.until(lambda: message.acknowledged)
    assert len(app.envelopes) == 1


async def test_flood_keeps_its_order(app, feishu, mei):
    messages = [await mei.says(str(n), wait=False) for n in range(500)]
    await asyncio.gather(*(feishu.until(lambda m=m: m.acknowledged) for m in messages[::100] + messages[-1:]))
    assert [envelope["event"]["message"]["message_id"] for envelope in app.envelopes] == [
        m.id for m in messages
    ]


async def test_system_clock_is_the_default(http):
    async with Feishu() as feishu:
        app = await Listener.connect(feishu, http)
        assert (await feishu.owner.says("hi")).acknowledged
        await app.close()


async def test_a_delayed_event_is_overtaken(app, feishu, clock, mei):
    feishu.faults.delay_event(2)
    said = [await mei.says("first"), await mei.says("second")]
    await clock.advance(seconds=2)
    first, second = (feishu.delivery_of(message).acknowledged_at for message in said)
    assert (first - second).total_seconds() == 2
