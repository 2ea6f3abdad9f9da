"""A guest's daily allowance: what it holds back, who is told, and how the work goes on."""

from urllib.parse import urlsplit

import pytest

from sandbox import scopes
from tests.behaviour.agents.test_background_work import REPORT
from tests.behaviour.base.test_floods import open_to_all
from tests.support.agent import ToolError, texts
from tests.support.model import answer, call, fail
from tests.support.on_call import OnCall
from tests.support.schedules import Conversation, history
from tests.support.spending import OPEN_TO_ALL, RAISE, open_cards, story, told

MIDNIGHT = "2027-01-05 00:00+08:00"
CODER_FOR_ALL = {"private_chats": "everyone", "guest_expert": "coder", "coder": {"isolation": "off"}}


@pytest.fixture
def lin(feishu):
    return feishu.person("Lin")


async def say(clock, person, text, **where):
    await clock.advance(seconds=1)
    message = await person.says(text, **where)
    await clock.advance(seconds=1)
    return message


async def test_a_held_request_outlasts_a_kill_and_goes_on_at_the_owners_click(hosted, clock, model, mei, lin):
    bot = (await hosted.start(guest_daily_turns=1, **OPEN_TO_ALL)).bot
    await hosted.ask(lin, "first")
    assert not (told(lin.chat) or open_cards(mei))
    held, recalled = await say(clock, lin, "second"), await say(clock, lin, "never mind this")
    await lin.recalls(recalled)
    for words in ("The owner has no allowance", "at all"):
        await hosted.ask(mei, words)
    (notice,), (card,) = told(lin.chat), open_cards(mei)
    assert "1 of 1 turns" in notice and "5 Jan 00:00 (UTC+8)" in notice and "Lin" in card.title
    assert "resets on 5 Jan 00:00" in await story(bot, held)
    assert "1 of 1 turns" in await hosted.command(lin, "/usage")

    await bot.kill()
    await clock.advance(minutes=30)
    await bot.start()
    assert len(hosted.turns()) == 3
    seen = card.card
    await mei.clicks(card, RAISE)
    await hosted.until(lambda: "second" in model.requests[-1].prompt and hosted.turns() == ["succeeded"] * 4)
    assert "never mind" not in model.requests[-1].prompt and not open_cards(mei)
    assert "raised or reset, so it went on" in await story(bot, held)

    await say(clock, lin, "third")
    await mei.clicks(card, RAISE, seen=seen)
    assert len(open_cards(mei)) == 1 and "2 of 2 turns" in told(lin.chat)[-1] and len(hosted.turns()) == 4


@pytest.mark.parametrize("ending", ["midnight", "settings", "admin"])
async def test_other_ways_in_which_it_goes_on(hosted, feishu, clock, model, mei, lin, ending):
    ana = feishu.person("Ana")
    bot = (await hosted.start(guest_daily_tokens=5, admins=[ana.open_id], **OPEN_TO_ALL)).bot
    await hosted.ask(lin, "first")
    await say(clock, lin, "second")
    assert len(model.requests) == 1 and "of 5 tokens" in told(lin.chat)[0]
    if ending == "midnight":
        await clock.move_to("2027-01-04 23:59:59+08:00")
        assert len(model.requests) == 1
        await clock.move_to(MIDNIGHT)
    elif ending == "settings":
        await bot.reload(guest_daily_tokens="off")
    else:
        await ana.clicks(open_cards(ana)[0], RAISE)
        (entry,) = bot.rows("SELECT person, subject FROM audit_entry WHERE kind = 'allowance'")
        assert (entry["person"], entry["subject"]) == (ana.open_id, lin.open_id)
    await clock.advance(seconds=10)
    assert hosted.turns() == ["succeeded"] * 2 and "second" in model.requests[-1].prompt
    assert not (open_cards(mei) or open_cards(ana))


async def test_an_every_minute_schedule_shares_it_and_floods_nobody(hosted, clock, mei, lin):
    bot = (await hosted.start(guest_daily_turns=3, **OPEN_TO_ALL)).bot
    made = await Conversation(hosted, lin).call("schedule_create", spec="every 1m", prompt="Check CI")
    await clock.advance(minutes=3, seconds=10)
    said = len(lin.chat.from_bot), len(mei.chat.from_bot)
    await clock.advance(minutes=12)
    assert (len(lin.chat.from_bot), len(mei.chat.from_bot)) == said
    assert len(told(lin.chat)) == len(open_cards(mei)) == 1
    statuses = [status for status, _ in await history(bot, made["schedule_id"])]
    assert statuses == ["ok", "ok", "queued:allowance", *["skipped:allowance"] * 12]

    await mei.clicks(open_cards(mei)[0], RAISE)
    await clock.advance(seconds=5)
    assert (await history(bot, made["schedule_id"]))[2] == ("ok", "success")
    (spent,) = (await bot.call("usage"))["schedules"]
    assert (spent["id"], spent["turns"]) == (str(made["schedule_id"]), 3)


async def test_a_reminder_comes_on_time_while_a_checkback_and_a_hook_wait(hosted, clock, model, mei, lin):
    bot = (await hosted.start(guest_daily_turns=3, **OPEN_TO_ALL)).bot
    talk = Conversation(hosted, lin)
    await talk.call("feishu_schedule_create", label="Stretch", cron="5 8 * * *")
    await talk.call("checkback_create", after="5m", reason="A release", check="Is it deployed?")
    hook = await talk.call("hook_create", name="CI")
    asked = len(model.requests)
    for number in range(2):
        await bot.request("POST", urlsplit(hook["url"]).path, json={"build": f"b-{number}"})
    await clock.advance(minutes=6)
    assert len(model.requests) == asked and len(told(lin.chat)) == 1
    assert "⏰ Reminder: Stretch" in [message.text for message in lin.chat.from_bot]

    await mei.clicks(open_cards(mei)[0], RAISE)
    await clock.advance(seconds=10)
    prompts = "\n".join(request.prompt for request in model.requests[asked:])
    assert [prompts.count(words) for words in ("Is it deployed?", "b-0", "b-1")] == [1, 1, 1]


async def test_a_hooks_tasks_start_only_as_far_as_there_is_room(hosted, clock, mei, lin):
    bot = (await hosted.start(guest_daily_turns=1, **OPEN_TO_ALL)).bot
    hook = await Conversation(hosted, lin).call("hook_create", name="CI", prompt="Look at the build.")
    for number in range(3):
        await bot.request("POST", urlsplit(hook["url"]).path, json={"build": number})
        await clock.advance(seconds=2)
    assert hosted.turns() == ["succeeded", *["queued"] * 3] and len(told(lin.chat)) == 1
    latest = (await bot.call("task_list"))["tasks"][0]
    assert (await bot.call("task_cancel", task_id=latest["task_id"]))["status"] == "cancelled"
    await mei.clicks(open_cards(mei)[0], RAISE)
    await clock.advance(seconds=10)
    assert hosted.turns() == ["succeeded", "succeeded", "queued", "cancelled"] and len(open_cards(mei)) == 1
    await clock.move_to(MIDNIGHT)
    await hosted.until(lambda: hosted.turns() == [*["succeeded"] * 3, "cancelled"])


async def test_a_task_and_a_retry_count_and_are_refused_past_it(hosted, model, mei, lin):
    await hosted.start(guest_daily_turns=3, **OPEN_TO_ALL)
    talk = Conversation(hosted, lin)
    await hosted.finished(await talk.call("task_submit", task="Count to three."))
    with pytest.raises(ToolError, match="used up today's allowance"):
        await talk.call("task_submit", task="Count to four.")
    await mei.clicks(open_cards(mei)[0], RAISE)

    model.will(*[fail(400)] * 3)
    card = await hosted.ask(lin, "Fail.")
    for count in (5, 6):
        await lin.clicks(card, "Retry")
        await hosted.clock.advance(seconds=10)
        assert hosted.turns()[3:] == ["failed"] * (count - 3)
        card = lin.chat.from_bot[-1]
    await lin.clicks(card, "Retry")
    assert len(hosted.turns()) == 6 and len(open_cards(mei)) == 1


async def test_it_binds_an_attached_agent_even_on_what_was_already_waiting(
    stopped_bot, feishu, clock, mei, lin
):
    bot = await stopped_bot.start(private_chats="everyone", guest_daily_turns=1)
    agent = await bot.attach()
    await say(clock, lin, "one")
    first = await agent.watch()
    await say(clock, lin, "/stop")
    await say(clock, lin, "two")
    assert [texts(first), *map(texts, await agent.batches())] == [["one"], ["/stop"]]
    assert len(told(lin.chat)) == 1
    await mei.clicks(open_cards(mei)[0], RAISE)
    assert [texts(batch) for batch in await agent.batches()] == [["two"]]


async def test_what_waited_behind_the_last_tokens_is_held_and_stop_drops_it(hosted, clock, lin, tmp_path):
    await hosted.start("coder", guest_daily_tokens=100, **CODER_FOR_ALL)
    card = await hosted.begin(lin, f"!usage 100 1 !wait {tmp_path / 'done'}")
    waiting = await say(clock, lin, "/review")
    (tmp_path / "done").touch()
    await hosted.ended(card)
    await hosted.until(lambda: told(lin.chat))
    assert "1 waiting" in await hosted.command(lin, "/stop")
    await clock.move_to(MIDNIGHT)
    assert hosted.turns() == ["succeeded"] and "went on" not in await story(hosted.bot, waiting)


async def test_an_agent_that_wakes_itself_is_charged_and_then_closed(hosted, lin, tmp_path):
    await hosted.start("coder", guest_daily_turns=2, **CODER_FOR_ALL)
    await hosted.ask(lin, f"!later {tmp_path / 'done'} say Built.")
    (tmp_path / "done").touch()
    await hosted.until(lambda: told(lin.chat) and any(REPORT in one.text for one in lin.chat.from_bot))
    (spent,) = (await hosted.bot.call("usage"))["people"]
    assert (spent["name"], spent["turns"]) == ("Lin", 2)
    assert not hosted.bot.rows("SELECT 1 FROM session WHERE token_hash IS NOT NULL")


async def test_a_comment_shares_it(hosted, feishu, clock, model, mei, lin):
    feishu.scopes |= scopes.COMMENTS
    authors = {"comment_authors": [lin.open_id], "comment_authors_expert": "assistant"}
    await hosted.start(guest_daily_turns=1, document_comments=True, **authors, **OPEN_TO_ALL)
    await hosted.ask(lin, "first")
    thread = await lin.comments(
        feishu.document("Budget", ["1,200"]), "why so much?", quote="1,200", mention_bot=True
    )
    await hosted.until(lambda: told(thread))
    await mei.clicks(open_cards(mei)[0], RAISE)
    await hosted.until(lambda: len(thread.from_bot) == 2)
    assert "why so much?" in model.requests[-1].prompt


async def test_a_members_alert_is_looked_at_whatever_they_have_used(hosted, feishu, clock, lin):
    on_call = OnCall(hosted, feishu.group("On call", [feishu.owner, lin], topics=True), lin, lin)
    on_call.enrol()
    await hosted.start(guest_daily_turns=1, **OPEN_TO_ALL)
    await hosted.ask(lin, "first")
    for text in ("The disk is full on db-1", "Checkout times out for everyone"):
        await on_call.alert(text)
        await clock.advance(seconds=30)
    assert hosted.turns() == ["succeeded"] * 3 and not told(on_call.group)
    assert {one["id"]: one["turns"] for one in (await hosted.bot.call("usage"))["people"]}[None] == 2


async def hook_with_calls(hosted, talk, count):
    hook = await talk.call("hook_create", name="CI", prompt="Look at the build.")
    for number in range(count):
        await hosted.bot.request("POST", urlsplit(hook["url"]).path, json={"build": number})
        await hosted.clock.advance(seconds=2)


async def test_a_guests_own_words_go_before_the_tasks_that_piled_up(hosted, clock, model, mei, lin):
    await hosted.start(guest_daily_turns=1, **OPEN_TO_ALL)
    await hook_with_calls(hosted, Conversation(hosted, lin), 2)
    await say(clock, lin, "a question")
    await mei.clicks(open_cards(mei)[0], RAISE)
    await clock.advance(seconds=10)
    assert "a question" in model.requests[-1].prompt
    assert hosted.turns() == ["succeeded", "queued", "queued", "succeeded"]
    await clock.move_to(MIDNIGHT)
    await hosted.until(lambda: hosted.turns() == ["succeeded", "succeeded", "queued", "succeeded"])


async def test_a_run_still_goes_on_at_midnight_if_tasks_took_all_of_a_raise(hosted, clock, model, mei, lin):
    await hosted.start(guest_daily_turns=2, **OPEN_TO_ALL)
    talk = Conversation(hosted, lin)
    await talk.call("checkback_create", after="5m", reason="A release", check="Is it deployed?")
    await hook_with_calls(hosted, talk, 2)
    await clock.advance(minutes=6)
    await mei.clicks(open_cards(mei)[0], RAISE)
    await clock.advance(seconds=10)
    assert hosted.turns() == ["succeeded"] * 4 and len(open_cards(mei)) == 1
    await clock.move_to(MIDNIGHT)
    await hosted.until(lambda: hosted.turns() == ["succeeded"] * 5)
    assert "Is it deployed?" in model.requests[-1].prompt


async def test_stop_drops_the_tasks_that_piled_up(hosted, clock, lin):
    await hosted.start(guest_daily_turns=1, **OPEN_TO_ALL)
    await hook_with_calls(hosted, Conversation(hosted, lin), 2)
    said = len(lin.chat.from_bot)
    assert "2 waiting" in await hosted.command(lin, "/stop")
    await clock.move_to(MIDNIGHT)
    assert hosted.turns() == ["succeeded", "cancelled", "cancelled"] and len(lin.chat.from_bot) == said + 1


async def test_stop_outside_a_topic_reaches_what_is_held_in_it(hosted, clock, mei, lin, topics):
    await hosted.start(guest_daily_turns=1, **OPEN_TO_ALL)
    await open_to_all(mei, clock, topics)
    await hosted.ask(lin, "first")
    await say(clock, lin, "second", chat=topics, mention_bot=True)
    assert "1 waiting" in await hosted.command(lin, "/stop", chat=topics, mention_bot=True)
    await clock.move_to(MIDNIGHT)
    assert hosted.turns() == ["succeeded"]


@pytest.mark.parametrize("through", ["run", "card", "run and card"])
async def test_what_a_guest_sets_going_in_the_owners_topic_stays_the_guests(
    hosted, clock, model, mei, lin, topics, through
):
    bot = (await hosted.start(**OPEN_TO_ALL)).bot
    await open_to_all(mei, clock, topics)
    owners = await hosted.ask(mei, "hello", chat=topics, mention_bot=True)
    steps = {
        "run": call(
            "schedule_create", spec="in 2m", prompt="Go on", schedule_type="session-prompt", session="1"
        ),
        "card": call("feishu_im_send_confirm", reply_to=owners.id, title="Sure?", timeout_seconds=120),
    }
    made = [*map(steps.get, through.split(" and ")), call("schedule_create", spec="in 2m", prompt="Poll")]
    for step in made:
        model.will(step, answer("Done."))
    await hosted.ask(lin, "Please do it.", chat=topics, mention_bot=True, reply_to=owners)
    await clock.advance(minutes=15)
    spent = {one["id"]: one["turns"] for one in (await bot.call("usage"))["people"]}
    assert spent == {mei.open_id: 1, lin.open_id: 1 + len(made)}
