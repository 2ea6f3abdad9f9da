"""A request that grew old while we were away is neither run blindly nor dropped."""

import pytest

from sandbox import scopes
from storage.backends.sqlite import PRAGMAS
from tests.support.model import hold


def questions(chat):
    return [card for card in chat.from_bot if card.card and "Skip" in card.buttons]


async def story(bot, message):
    return str(await bot.call("why", message_id=message.id))


async def test_the_sender_chooses_for_each_thought_and_a_late_command_is_not_run(hosted, clock, model, mei):
    bot = (await hosted.start()).bot
    await hosted.ask(mei, "hello")
    await bot.stop()
    deploy = await mei.says("Deploy now", wait=False)
    await mei.says("to <at id=all></at> staging", wait=False)
    await clock.advance(minutes=5)
    drop = await mei.says("Drop the table", wait=False)
    new, help_ = await mei.says("/new", wait=False), await mei.says("/help", wait=False)
    await clock.advance(hours=5)
    await bot.start()
    await clock.advance(seconds=10)
    first, second = questions(mei.chat)
    assert all(words in first.text for words in ("5 hours old", "Deploy now", "staging"))
    assert len(model.requests) == 1
    assert await bot.decision_on(new) == ("refused", "late_command")
    assert await bot.decision_on(help_) == ("handled", "command")
    assert "to choose Run or Skip" in await story(bot, deploy)

    seen = first.card
    await mei.clicks(second, "Skip")
    await mei.clicks(first, "Run")
    await mei.clicks(first, "Run", seen=seen)
    await clock.advance(minutes=1)
    assert hosted.turns() == ["succeeded"] * 2
    prompt = model.requests[-1].prompt
    assert prompt.index("Deploy now") < prompt.index("staging") and "Drop" not in prompt
    assert not questions(mei.chat)
    assert "Run was chosen" in await story(bot, deploy)
    assert "Skip was chosen" in await story(bot, drop)
    assert "3 request(s) were too old" in mei.last_card.text


@pytest.mark.parametrize("absence", ["stopped", "asleep", "brief"])
async def test_what_queued_behind_a_turn_is_late_only_by_our_absence(hosted, clock, model, mei, absence):
    bot = (await hosted.start(late_after_seconds=60)).bot
    model.when("slow", hold())
    slow = await hosted.begin(mei, "slow work")
    await mei.says("Deploy now")
    await clock.advance(seconds=70)
    if absence == "asleep":
        await clock.jump(hours=5)
    else:
        await bot.kill()
        await clock.advance(hours=5 if absence == "stopped" else 0)
        await bot.start()
    await clock.advance(seconds=5)
    await hosted.ended(slow)
    has_run = any("Deploy now" in request.prompt for request in model.requests)
    assert (has_run, len(questions(mei.chat))) == ((True, 0) if absence == "brief" else (False, 1))


async def test_a_turn_that_had_not_begun_before_a_long_absence_is_offered_again(hosted, clock, model, mei):
    bot = (await hosted.start()).bot
    model.when("Deploy", hold())
    card = await hosted.begin(mei, "Deploy now")
    await bot.kill()
    bot.rows("UPDATE turn SET state = 'queued', holder = NULL, started_at = NULL")
    asked = len(model.requests)
    await clock.advance(hours=5)
    await bot.start()
    await clock.advance(seconds=5)
    assert (hosted.turns(), len(model.requests)) == (["interrupted"], asked)
    assert (card.title, card.buttons) == ("Not started", ["Retry"])
    assert "Nothing was done." in card.text
    told = await story(bot, card)
    assert "Nothing was done." in told and "during the turn" not in told


async def test_in_a_group_a_bystander_cannot_choose_and_a_recall_leaves_nothing_to_run(
    hosted, clock, model, mei, lin, topics
):
    bot = (await hosted.start()).bot
    await mei.says("/help", chat=topics, mention_bot=True)
    await clock.advance(seconds=1)
    await bot.stop()
    deploy = await mei.says("Deploy now", chat=topics, mention_bot=True, wait=False)
    await clock.advance(minutes=20)
    await bot.start()
    (card,) = questions(topics)
    assert "Only its sender" in (await lin.clicks(card, "Run")).toast
    await mei.recalls(deploy)
    await clock.advance(seconds=1)
    assert "nothing left" in (await mei.clicks(card, "Run")).toast
    assert not model.requests and "Deploy" not in card.text


async def test_what_no_attached_agent_collected_is_not_run_by_the_expert_that_takes_over(
    hosted, clock, model, mei
):
    bot = (await hosted.start(default="watch")).bot
    await mei.says("Deploy now")
    await clock.advance(minutes=20)
    await bot.restart(default_expert="assistant")
    await mei.says("hello")
    await clock.advance(seconds=5)
    assert len(questions(mei.chat)) == 1
    assert ["Deploy" in request.prompt for request in model.requests] == [False]


async def test_a_comment_that_is_resent_late_is_asked_about_in_private(hosted, feishu, clock, model, mei):
    feishu.scopes |= scopes.COMMENTS
    bot = (await hosted.start(document_comments=True)).bot
    document = feishu.document("Plan", ["Ship on Friday"])
    await bot.stop()
    comment = await mei.comments(document, "Rewrite this", quote="Friday", mention_bot=True, wait=False)
    await clock.advance(minutes=60)
    await bot.start()
    await clock.advance(minutes=6)
    (card,) = questions(mei.chat)
    assert "Rewrite this" in card.text and not model.requests
    comment.unread()
    await mei.clicks(card, "Run")
    await clock.advance(seconds=10)
    assert "Rewrite this" in model.requests[0].prompt and comment.unread()


@pytest.mark.logs_errors
async def test_what_waited_while_the_database_took_no_writes_is_late_too(
    hosted, clock, model, mei, monkeypatch
):
    monkeypatch.setitem(PRAGMAS, "busy_timeout", 1)
    bot = (await hosted.start(late_after_seconds=60)).bot
    model.when("slow", thinking := hold("Let me see. ", then="Done."))
    slow = await hosted.begin(mei, "slow work")
    await mei.says("Deploy now")
    await clock.advance(seconds=1)
    with bot.database_locked():
        await clock.advance(seconds=61)
        thinking.release()
        await clock.advance(seconds=10)
    await clock.advance(seconds=10)
    await hosted.ended(slow)
    assert len(questions(mei.chat)) == 1
    assert not any("Deploy now" in request.prompt for request in model.requests)


async def test_a_question_that_can_no_longer_be_clicked_lapses_without_a_restart(hosted, clock, mei):
    bot = (await hosted.start(default="watch")).bot
    await mei.says("Deploy now")
    await clock.advance(minutes=20)
    await bot.restart(default_expert="assistant")
    await hosted.ask(mei, "hello")
    bot.rows("UPDATE mail SET queued_at = 0 WHERE state = 'held'")
    await clock.advance(minutes=11)
    assert bot.rows("SELECT state FROM mail WHERE settled_by = 'never_confirmed'") == [{"state": "withdrawn"}]
