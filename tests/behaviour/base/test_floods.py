"""One sender's flood slows that sender, and not the others."""

import pytest

from sandbox import scopes
from tests.support.agent import texts
from tests.support.idle import idle
from tests.support.model import hold


async def flood(person, count, text="flood {}", **where):
    sent = [await person.says(text.format(number), wait=False, **where) for number in range(count)]
    await idle()
    return sent


def answer_to(message):
    return next((one for one in message.chat.from_bot if one.replied_to is message), None)


@pytest.fixture
def in_the_group(topics):
    return {"chat": topics, "mention_bot": True}


async def open_to_all(mei, clock, group):
    await mei.says("/collab on", chat=group, mention_bot=True)
    await clock.advance(seconds=1)
    await mei.clicks(group.last_card, "Let them")
    await clock.advance(seconds=2)


@pytest.mark.parametrize("shared", [False, True], ids=["private chats", "one group"])
async def test_an_attached_agent_hears_the_owner_before_a_flood(
    stopped_bot, clock, mei, lin, topics, in_the_group, shared, monkeypatch
):
    monkeypatch.setattr("sessions.mailbox.batches.MAX_BATCH_EVENTS", 5)
    bot = await stopped_bot.start(private_chats="everyone")
    where = in_the_group if shared else {}
    await open_to_all(mei, clock, topics)
    await flood(lin, 12, **where)
    await mei.says("mine", **where)

    agent = await bot.attach()
    batches = [texts(batch) for batch in await agent.batches()]
    assert batches[0] == ["mine"]
    rest = [text for batch in batches for text in batch if text != "mine"]
    assert rest == [f"flood {number}" for number in range(12)]


async def test_an_attached_agent_hears_another_guest_before_a_flood(stopped_bot, feishu, lin, monkeypatch):
    monkeypatch.setattr("sessions.mailbox.batches.MAX_BATCH_EVENTS", 5)
    bot = await stopped_bot.start(private_chats="everyone")
    await flood(lin, 12)
    await feishu.person("Bo").says("mine")
    assert texts(await (await bot.attach()).watch()) == ["mine"]


async def test_long_messages_do_not_keep_another_long_one_out(stopped_bot, mei, lin):
    bot = await stopped_bot.start(private_chats="everyone")
    await flood(lin, 3, "x" * 25_000)
    await mei.says("y" * 25_000)
    assert texts(await (await bot.attach()).watch()) == ["y" * 25_000]


async def test_the_outbox_serves_other_groups_and_other_members_at_once(
    bot, clock, mei, lin, topics, in_the_group, group
):
    await open_to_all(mei, clock, topics)
    many = await flood(lin, 60, "/help", **in_the_group)
    elsewhere = await mei.says("/help", chat=group, mention_bot=True)
    beside = await mei.says("/help", **in_the_group)
    assert answer_to(elsewhere)
    await clock.advance(seconds=3)
    assert answer_to(beside)
    assert not answer_to(many[30])
    await clock.advance(seconds=15)
    assert all(map(answer_to, many))


async def test_people_take_turns_at_the_places_for_agents(
    hosted, clock, mei, lin, topics, in_the_group, tmp_path
):
    await hosted.start("coder", max_agents=1, coder={"read_paths": [str(tmp_path)]})
    await open_to_all(mei, clock, topics)
    await hosted.begin(lin, f"!wait {tmp_path}/go", **in_the_group)
    # A turn that began only after the others were queued would count as Lin's go in their round.
    await hosted.eventually(lambda: hosted.turns() == ["running"])
    await hosted.begin(lin, "!say next", **in_the_group)
    for _ in range(2):
        await hosted.begin(lin, "!hang", **in_the_group)
    await hosted.begin(mei, "!hang", **in_the_group)
    await clock.advance(seconds=5)

    (tmp_path / "go").touch()
    await hosted.eventually(lambda: hosted.turns()[1] == "succeeded" and "running" in hosted.turns())
    assert hosted.turns() == ["succeeded", "succeeded", "queued", "queued", "running"]


@pytest.mark.sqlite_only  # On PostgreSQL the next turn can begin before the waiting one has reached its node.
async def test_a_private_flood_gives_up_its_place_after_each_turn(hosted, mei, lin, tmp_path):
    coder = {"read_paths": [str(tmp_path)]}
    await hosted.start("coder", coder=coder, max_agents=1, private_chats="everyone", guest_expert="coder")
    await hosted.begin(lin, f"!wait {tmp_path}/go")
    await hosted.eventually(lambda: hosted.turns() == ["running"])
    await flood(lin, 3, "!hang")
    await hosted.begin(mei, "!hang")

    (tmp_path / "go").touch()
    await hosted.eventually(lambda: hosted.turns()[0] == "succeeded" and "running" in hosted.turns())
    assert hosted.turns() == ["succeeded", "running", "queued"]


async def test_one_person_cannot_hold_every_turn(
    hosted, model, clock, mei, lin, topics, in_the_group, monkeypatch
):
    monkeypatch.setattr("sessions.hosted.host.MAX_CONCURRENT_TURNS", 103)
    monkeypatch.setattr("sessions.hosted.host.MAX_TURNS_PER_PERSON", 2)
    await hosted.start()
    await open_to_all(mei, clock, topics)
    model.when("flood", slow := hold())
    await flood(lin, 3, **in_the_group)
    await mei.says("mine", **in_the_group)
    await clock.advance(seconds=3)
    assert hosted.turns() == ["running", "running", "queued", "succeeded"]
    slow.release()
    await clock.advance(seconds=3)
    assert hosted.turns() == ["succeeded"] * 4


async def test_past_the_rate_a_sender_is_told_once_and_each_refusal_has_its_reason(
    stopped_bot, clock, mei, lin
):
    bot = await stopped_bot.start(private_chats="everyone", messages_per_minute=3)
    agent = await bot.attach()
    await agent.watch(timeout=0.001)
    sent = await flood(lin, 6)
    await flood(mei, 4, "the owner has no limit")
    assert [(await bot.decision_on(one))[1] for one in sent] == ["queued"] * 3 + ["too_many_messages"] * 3
    (told,) = lin.chat.from_bot
    assert told.replied_to is sent[3] and "3 messages a minute" in told.text
    assert "already sent 3 messages" in str(await bot.call("why", message_id=sent[5].id))
    assert [len(texts(batch)) for batch in await agent.batches()] == [4, 3]

    await clock.advance(minutes=1)
    assert await bot.decision_on(await lin.says("again")) == ("accepted", "queued")


async def test_past_the_rate_a_click_is_refused_with_a_toast_and_leaves_nothing_behind(
    stopped_bot, clock, mei, lin
):
    bot = await stopped_bot.start(clicks_per_minute=2)
    agent = await bot.attach()
    fields = [{"name": "note", "label": "Note"}]
    for person in (mei, lin):
        await agent.call("feishu_im_send_form", chat_id=person.open_id, title="Details", fields=fields)
    await lin.says("hello")
    form, refusal = lin.chat.from_bot
    asking = refusal.card

    def stored():
        return [len(bot.rows(f"SELECT id FROM {table}")) for table in ("event", "delivery")]

    for _ in range(3):
        await lin.clicks(refusal, "Ask for access", seen=asking)
    before = stored()
    for _ in range(5):
        result = await lin.submits(form, {"Note": "mine"})
    assert (result.toast_type, "nor anything that you typed" in result.toast) == ("error", True)
    assert (stored(), "Submit" in form.buttons) == (before, True)
    assert len(bot.rows("SELECT id FROM event WHERE reason = 'too_many_clicks'")) == 1
    owners = mei.chat.from_bot[0]
    seen = owners.card
    assert "error" not in [(await mei.clicks(owners, "Cancel", seen=seen)).toast_type for _ in range(4)]

    await clock.advance(minutes=1)
    assert (await lin.submits(form, {"Note": "mine"})).toast == "Submitted."


async def test_what_piled_up_while_we_were_away_is_no_flood(stopped_bot, clock, lin):
    bot = await stopped_bot.start(private_chats="everyone", messages_per_minute=1)
    await lin.says("hello")
    await bot.stop()
    sent = []
    for _ in range(3):
        await clock.advance(minutes=1)
        sent.append(await lin.says("anyone?"))
    await bot.start()
    await clock.advance(minutes=5)
    assert [(await bot.decision_on(one))[0] for one in sent] == ["accepted"] * 3


async def test_comments_have_the_same_rate(stopped_bot, feishu, clock, lin):
    feishu.scopes |= scopes.COMMENTS
    plan = feishu.document("Plan", ["Ship it."])
    authors = {"comment_authors": [lin.open_id], "comment_authors_expert": "watch"}
    bot = await stopped_bot.start(document_comments=True, messages_per_minute=1, **authors)
    for _ in range(2):
        await lin.comments(plan, "check this", mention_bot=True)
        await clock.advance(seconds=2)
    reasons = bot.rows("SELECT reason FROM event WHERE sender_id = ? ORDER BY id", lin.open_id)
    assert [row["reason"] for row in reasons] == ["queued", "too_many_messages"]
