"""Each API, over the wire."""

import json

import pytest

from feishu.errors import BadCard, FeishuError, MissingScope, TargetGone
from tests.unit.feishu.samples import card, text


async def test_who_the_bot_is(client):
    bot = await client.bot_info()
    assert bot.open_id.startswith("ou_") and bot.name and bot.enabled


@pytest.mark.parametrize("field", ["owner", "creator_id"])
async def test_who_owns_the_app(client, feishu, mei, field):
    feishu.quirks.app_owner_field = field
    app = await client.app_info()
    assert (app.owner_open_id, app.scopes) == (mei.open_id, feishu.scopes)


async def test_the_recipients_id_says_what_it_is(client, mei):
    for number, recipient in enumerate((mei.open_id, mei.chat.id, mei.email)):
        sent = await client.send(recipient, "text", text(f"你好 {number}"), uuid=f"u{number}")
        assert (sent.chat_id, sent.sender_type) == (mei.chat.id, "app")
    assert mei.unread() == ["你好 0", "你好 1", "你好 2"]


async def test_a_recipient_of_no_known_kind_costs_no_call(client, feishu):
    with pytest.raises(FeishuError, match="Cannot send to 'Mei'"):
        await client.send("Mei", "text", text("hi"), uuid="u1")
    assert not feishu.calls


@pytest.mark.parametrize("allowed", [True, False])
async def test_a_reply_opens_a_topic_where_it_can(client, feishu, mei, allowed):
    ops = feishu.group("Ops")
    ops.allows_threads = allowed
    question = await mei.says("Why?", chat=ops, wait=False)
    answer = await client.reply(question.id, "text", text("DNS"), uuid="u1", in_thread=True)
    assert (answer.parent_id, answer.thread_id is not None) == (question.id, allowed)
    assert ops.unread() == ["DNS"]


async def test_a_reply_to_a_recalled_message(client, mei):
    question = await mei.says("Why?", wait=False)
    await mei.recalls(question, wait=False)
    with pytest.raises(TargetGone):
        await client.reply(question.id, "text", text("DNS"), uuid="u1")


async def test_a_card_is_updated_unless_the_update_is_bad(client, mei):
    sent = await client.send(mei.open_id, "interactive", json.dumps(card()), uuid="u1")
    await client.patch_card(sent.message_id, json.dumps(card("Released")))
    with pytest.raises(BadCard, match="200861"):
        await client.patch_card(
            sent.message_id, json.dumps(card() | {"body": {"elements": [{"tag": "note"}]}})
        )
    assert mei.last_card.text == "Released"


@pytest.mark.parametrize("key", ["subject", "scope"])
async def test_a_missing_scope_is_named_with_where_to_grant_it(client, feishu, key):
    feishu.quirks.scope_violation_key = key
    feishu.scopes.discard("im:chat:read")
    with pytest.raises(MissingScope) as caught:
        await client.get_chat(feishu.group("Ops").id)
    assert "im:chat:read" in caught.value.scopes
    assert f"/app/{feishu.app_id}/auth?q=" in str(caught.value) and "im:chat:read" in str(caught.value)


@pytest.mark.parametrize("empty_first_page", [False, True])
async def test_history_is_paged_newest_first(client, feishu, clock, mei, empty_first_page):
    feishu.quirks.empty_first_page = empty_first_page
    said = []
    for number in range(5):
        said.append((await mei.says(str(number), wait=False)).id)
        await clock.advance(seconds=1)
    pages = [await client.list_messages(mei.chat.id, page_size=2)]
    while token := pages[-1].page_token:
        pages.append(await client.list_messages(mei.chat.id, page_size=2, page_token=token))
    assert [message.message_id for page in pages for message in page.messages] == said[::-1]


@pytest.mark.parametrize("container", ["chat", "thread"])
async def test_history_between_two_times(client, feishu, clock, mei, container):
    ops = feishu.group("Ops", topics=container == "thread")
    root = await mei.says("early", chat=ops, wait=False)
    where = {"reply_to": root} if container == "thread" else {"chat": ops}
    start, end = clock.after(30), clock.after(90)
    said = []
    for words in ("inside", "late"):
        await clock.advance(minutes=1)
        said.append(await mei.says(words, **where, wait=False))
    page = await client.list_messages(
        root.thread_id or ops.id, container_type=container, page_size=500, start=start, end=end
    )
    assert [message.message_id for message in page.messages] == [said[0].id]


@pytest.mark.parametrize("field", ["chat_mode", "group_message_type"])
async def test_topic_mode_in_either_field(client, feishu, field):
    feishu.quirks.topic_mode_field = field
    chats = [await client.get_chat(feishu.group("Ops", topics=topics).id) for topics in (True, False)]
    assert [(chat.name, chat.topic_mode) for chat in chats] == [("Ops", True), ("Ops", False)]


async def test_the_members_of_a_big_group(client, feishu):
    people = [feishu.person(f"Person {number}") for number in range(230)]
    members = await client.chat_members(feishu.group("All", members=people).id)
    assert members == {person.open_id: person.name for person in people}


async def test_the_bots_of_a_group(client, feishu, mei):
    monitor = feishu.other_app("Monitor")
    bots = await client.chat_bots(feishu.group("Alerts", members=[mei, monitor]).id)
    assert bots == {monitor.open_id: "Monitor", feishu.bot.open_id: feishu.bot.name}


async def test_a_reaction_is_added(client, mei):
    said = await mei.says("On it?", wait=False)
    await client.add_reaction(said.id, "OnIt")
    assert len(said.reactions) == 1


@pytest.mark.parametrize("message_id", ["", "..", "../chats/{chat}", "om_1?x=1#y"])
async def test_an_id_cannot_lead_to_another_api(client, feishu, clock, mei, message_id):
    with pytest.raises(FeishuError):
        await clock.run(client.get_message(message_id.format(chat=mei.chat.id)))
    assert {call.route for call in feishu.calls} <= {"token", "get_message"}
    assert not any(call.query for call in feishu.calls)
