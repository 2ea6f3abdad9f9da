"""Turns that do not finish: Stop, a recall, a failure, a crash of ours, and Retry."""

import psutil
import pytest

from tests.support.model import answer, drop, fail, hold
from tests.support.pids import process_in

pytestmark = pytest.mark.usefixtures("large_chunks")


async def test_stopped_shows_only_once_the_process_tree_is_gone(hosted, feishu, mei, tmp_path):
    await hosted.start("coder")
    card = await hosted.begin(mei, f"!spawn {tmp_path / 'written'} !deaf")
    await hosted.until(lambda: "child" in card.text)
    child = process_in(card.text)

    assert (await mei.clicks(card, "Stop")).toast == "Stopping…"
    await hosted.until(lambda: card.title == "Stopped")
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
    assert not (tmp_path / "written").exists()
    assert "child " in card.text
    assert card.buttons == ["Retry"]


@pytest.mark.parametrize("during_click", ["refused", "reverted"])
async def test_only_those_in_control_stop_and_retry(
    hosted, feishu, clock, model, mei, lin, topics, during_click
):
    feishu.quirks.update_during_click = during_click
    await hosted.start()
    model.will(hold("So far"), answer("All of it."))
    card = await hosted.begin(mei, "go", chat=topics, mention_bot=True)
    running = card.card
    assert (await lin.clicks(card, "Stop")).toast_type == "error"
    await clock.advance(minutes=2)
    assert card.buttons == ["Stop"]

    assert (await mei.clicks(card, "Stop")).error is None
    await hosted.ended(card)
    assert "So far" in card.text and f"Stopped by {mei.name}" in card.text.replace("@", "")
    assert topics.from_bot == [card]
    assert (await mei.clicks(card, "Stop", seen=running)).toast == "This run has already ended."

    await clock.advance(seconds=1)  # Or it would be a double click.
    stopped = card.card
    assert (await lin.clicks(card, "Retry")).toast_type == "error"
    assert (await mei.clicks(card, "Retry")).toast == "Running it again."
    await hosted.until(lambda: "All of it." in topics.last_card.text)
    assert "So far" in card.text and "Retried by" in card.text and not card.buttons
    assert "already" in (await mei.clicks(card, "Retry", seen=stopped)).toast
    assert len(model.requests) == 2


async def test_an_agent_that_streams_and_then_dies_has_failed_and_its_text_is_kept(hosted, mei):
    await hosted.start("coder")
    card = await hosted.ask(mei, "!say Half an answer !crash out of memory")
    assert (card.title, card.buttons) == ("Failed", ["Retry"])
    assert all(words in card.text for words in ("Half an answer", "exited unexpectedly", "out of memory"))
    assert "Agent 意外退出" in str(card.card)


async def test_a_failure_on_a_card_sent_anew_can_be_retried(hosted, feishu, clock, model, mei):
    await hosted.start()
    feishu.faults.fail("send", code=230099)
    model.will(fail(401), answer("Logged in now."))
    card = await hosted.ask(mei, "hello?")
    assert "not logged in" in card.text
    await mei.clicks(card, "Retry")
    await clock.advance(seconds=1)
    assert "Logged in now." in mei.last_card.text
    assert not card.buttons


async def test_retrying_a_withheld_answer_does_not_bring_its_text_back(
    hosted, feishu, clock, model, mei, topics
):
    feishu.scopes.discard("cardkit:card:write")
    feishu.banned_words.add("forbidden")
    await hosted.start()
    model.will(drop("The forbidden recipe"))
    card = await hosted.ask(mei, "tell me", chat=topics, mention_bot=True)
    await mei.clicks(card, "Retry")
    await clock.advance(seconds=1)
    assert "content policy" in card.text and "Retried by" in card.text
    assert "recipe" not in str(card.versions)


async def test_after_a_kill_the_card_keeps_its_text_and_offers_a_retry(hosted, clock, model, mei):
    await hosted.start()
    model.will(hold("So far"), answer("All of it."))
    card = await hosted.begin(mei, "go")
    running = card.card
    await clock.advance(seconds=5)
    hosted.feishu.faults.fail("card_replace", status=503, times=None)  # A killed process says nothing.
    await hosted.bot.kill()
    hosted.feishu.faults.clear()
    await hosted.bot.start()
    assert (card.title, card.buttons) == ("Interrupted", ["Retry"])
    assert "So far" in card.text
    assert (await mei.clicks(card, "Stop", seen=running)).toast == "This run has already ended."

    await mei.clicks(card, "Retry")
    await clock.advance(seconds=1)
    assert "All of it." in mei.last_card.text


async def test_a_long_run_that_fails_calls_its_asker_back(hosted, clock, model, mei, topics):
    await hosted.start()
    model.will(hold("So far"))
    card = await hosted.begin(mei, "go", chat=topics, mention_bot=True)
    await clock.advance(minutes=16)
    assert card.title == "Failed"
    assert "unfinished" in topics.from_bot[-1].text
    assert list(topics.from_bot[-1].notified) == [mei.open_id]


@pytest.mark.parametrize("chat", ["topics", "group"])
async def test_a_recalled_question_cancels_its_run_and_nothing_more_is_posted(
    request, hosted, clock, model, mei, topics, group, chat
):
    chat = request.getfixturevalue(chat)
    await hosted.start()
    model.will(held := hold("这是一句话。" * 2000))
    card = await hosted.begin(mei, "go", chat=chat, mention_bot=True)
    await clock.advance(minutes=2)
    await mei.recalls(card.replied_to)
    assert held.abandoned.is_set()
    assert (card.title, card.buttons) == ("Stopped", [])
    assert "The question was recalled." in card.text
    assert chat.from_bot == [card]
    assert hosted.bot.rows("SELECT id FROM notice") == []
