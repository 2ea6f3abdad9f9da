"""A finished answer arrives, whatever happens to its card."""

import base64
import re

import pytest

from tests.support.acp_agent import PNG
from tests.support.idle import idle
from tests.support.model import answer, hold

pytestmark = pytest.mark.usefixtures("large_chunks")


def last_frames(hosted):
    return hosted.bot.rows(
        "SELECT state FROM delivery WHERE content LIKE ? ORDER BY id", '%"kind":"last_frame"%'
    )


@pytest.fixture
async def running(hosted, model, mei):
    """A card that shows "So far", and the model's hold, after which it ends with " so good."."""
    await hosted.start()
    model.will(held := hold("So far", then=" so good."))
    return await hosted.begin(mei, "how is it?"), held


async def test_eight_tables_an_image_and_80_kb_of_chinese_arrive_in_order(hosted, clock, model, mei, topics):
    await hosted.start()
    tables = "".join(f"| 表 | 值 |\n|---|---|\n| 〔{number}〕 | x |\n\n" for number in range(8))
    prose = "".join(f"〔{number}〕{'这是一句很长的中文。' * 27}\n\n" for number in range(8, 108))
    model.will(answer(f"{tables}![chart](https://example.com/chart.png)\n\n{prose}"))
    card = await hosted.ask(mei, "report", chat=topics, mention_bot=True)
    await clock.advance(seconds=5)
    said = "".join(message.text for message in topics.from_bot)
    assert re.findall(r"〔(\d+)〕", said) == [str(number) for number in range(108)]
    assert said.count("这是一句很长的中文。") == 2700
    assert "https://example.com/chart.png" in card.links
    assert {(bool(message.card), message.thread_id) for message in topics.from_bot} == {
        (True, card.thread_id)
    }


@pytest.mark.parametrize(("seconds", "mentions"), [(5, 0), (60, 0), (180, 1)])
async def test_only_a_long_run_ends_with_a_mention(hosted, clock, model, mei, topics, seconds, mentions):
    await hosted.start()
    model.will(held := hold())
    card = await hosted.begin(mei, "go", chat=topics, mention_bot=True)
    await clock.advance(seconds=seconds)
    held.release()
    await hosted.ended(card)
    after = [(list(message.notified), message.thread_id) for message in topics.from_bot[1:]]
    assert after == [([mei.open_id], card.thread_id)] * mentions


async def test_an_agent_that_spoke_through_its_tools_ends_with_a_quiet_done(hosted, mei):
    await hosted.start("coder")
    assert (await hosted.ask(mei, "!stop end_turn")).text.startswith("Done\n")


async def test_a_file_that_the_agent_produced_follows_its_answer(hosted, mei):
    await hosted.start("coder")
    card = await hosted.ask(mei, "!say Here it is. !image")
    await hosted.until(lambda: len(card.chat.from_bot) == 2)
    assert card.chat.from_bot[1].data == base64.b64decode(PNG)
    assert list(hosted.bot.home.spool.iterdir()) == []


async def test_a_file_that_has_become_a_link_is_not_sent_and_the_asker_is_told(hosted, mei, tmp_path):
    await hosted.start("coder")
    (other := tmp_path / "other.txt").write_text("not part of the answer")
    card = await hosted.begin(mei, f"!image\n!say Drawn. !wait {tmp_path / 'go'}")
    await hosted.until(lambda: "Drawn." in card.text)
    (image,) = hosted.bot.home.sessions.rglob("*.png")
    image.unlink()
    image.symlink_to(other)
    (tmp_path / "go").touch()
    await hosted.until(lambda: any("could not be sent" in message.text for message in card.chat.from_bot))
    assert all(message.card for message in card.chat.from_bot)


@pytest.mark.parametrize("cardkit", [True, False])
async def test_an_answer_that_the_policy_refuses_is_kept_and_not_shown(
    hosted, feishu, clock, model, mei, topics, cardkit
):
    if cardkit:  # The sandbox's policy does not look into CardKit.
        feishu.faults.fail("card_replace", code=230022)
    else:
        feishu.scopes.discard("cardkit:card:write")
        feishu.banned_words.add("forbidden")
    await hosted.start()
    model.will(held := hold("The forbidden", then=" recipe."))
    card = await hosted.begin(mei, "tell me", chat=topics, mention_bot=True)
    await clock.advance(seconds=5)
    if cardkit:
        feishu.faults.fail("card_replace", code=230022)
    held.release()
    await hosted.ended(card)
    assert topics.from_bot == [card]
    assert "content policy refused this answer" in card.text
    assert "recipe" not in str(card.versions)
    assert hosted.bot.rows("SELECT answer FROM turn") == [{"answer": "The forbidden recipe."}]
    assert last_frames(hosted) == [{"state": "failed"}, {"state": "sent"}]
    assert "content policy" in mei.last_card.text


async def test_after_a_refused_frame_no_text_is_streamed(hosted, feishu, clock, model, mei):
    feishu.faults.fail("card_replace", code=230022)
    await hosted.start()
    model.will([first := hold("The forbidden recipe: "), hold("盐。" * 5000)])
    card = await hosted.begin(mei, "tell me")
    first.release()
    await clock.advance(seconds=30)
    assert card.text == "Working…"


async def test_a_later_part_that_the_policy_refuses_is_named(hosted, feishu, clock, model, mei, topics):
    feishu.banned_words.add("forbidden")
    await hosted.start()
    model.will(answer("这是一句话。" * 2000 + "forbidden"))
    await hosted.ask(mei, "tell me", chat=topics, mention_bot=True)
    await clock.advance(seconds=2)
    assert "content policy refused part 2 of 2" in topics.last_card.text


async def test_a_refused_card_gives_way_to_plain_text(hosted, feishu, running):
    card, held = running
    feishu.faults.fail("card_replace", code=200220)
    held.release()
    await hosted.ended(card)
    assert "follows as plain text" in card.text
    assert [(message.msg_type, message.text) for message in card.chat.from_bot[1:]] == [
        ("post", "So far so good.")
    ]


async def test_if_the_first_card_never_went_out_the_answer_is_a_new_message(hosted, feishu, model, mei):
    await hosted.start()
    feishu.faults.fail("send", code=230099)
    model.will(answer("Here after all."))
    card = await hosted.ask(mei, "hello?")
    assert "Here after all." in card.text
    assert card.chat.from_bot == [card]
    assert (await hosted.bot.call("status"))["undelivered"]["latest"] == []


async def test_if_the_card_is_gone_the_answer_is_a_new_message(hosted, feishu, mei, running):
    card, held = running
    feishu.faults.fail("card_replace", code=200740, times=None)
    held.release()
    await idle()
    assert mei.last_card is not card
    assert "So far so good." in mei.last_card.text


@pytest.mark.parametrize("route", ["card_create", "send"])
async def test_a_card_whose_sending_was_not_confirmed_shows_once_and_streams(
    hosted, feishu, clock, model, mei, route
):
    await hosted.start()
    feishu.faults.disconnect(route, after_applying=True)
    model.will(hold("So far"))
    card = await hosted.begin(mei, "hello?")
    await clock.advance(seconds=2)
    assert card.chat.from_bot == [card]
    assert "So far" in card.text


@pytest.mark.parametrize("fault", ["fail", "disconnect"])
async def test_a_last_frame_whose_answer_was_lost_is_no_failure(hosted, feishu, clock, running, fault):
    card, held = running
    getattr(feishu.faults, fault)("card_replace", after_applying=True)
    held.release()
    await clock.advance(seconds=2)
    assert last_frames(hosted) == [{"state": "sent"}]
    assert card.chat.from_bot == [card]


async def test_the_last_frame_outlasts_an_outage_and_a_kill(hosted, feishu, clock, running):
    card, held = running
    feishu.faults.fail("card_replace", status=503, times=None)
    held.release()
    await clock.advance(seconds=5)
    await hosted.bot.kill()
    feishu.faults.clear()
    await hosted.bot.start()
    await clock.advance(seconds=10)
    assert card.text.startswith("So far so good.\nsmall")
    assert card.chat.from_bot == [card]


async def test_a_task_shows_nothing(hosted, feishu, model):
    await hosted.start()
    await hosted.bot.call("task_submit", task="count the files")
    await idle()
    assert hosted.bot.rows("SELECT state FROM turn") == [{"state": "succeeded"}]
    assert hosted.bot.rows("SELECT id FROM delivery") == []


async def test_a_reaction_holds_up_nothing_and_is_not_missed(hosted, feishu, clock, mei, running):
    card, held = running
    feishu.faults.hang("react")
    await mei.says("one more thing")
    held.release()
    await hosted.ended(card)
    assert (await hosted.bot.call("status"))["undelivered"]["latest"] == []

    await clock.advance(minutes=2)
    reactions = """SELECT state, attempts FROM delivery WHERE content LIKE '%"kind":"reaction"%'"""
    assert hosted.bot.rows(reactions) == [{"state": "dropped", "attempts": 1}]
    assert hosted.bot.rows("SELECT id FROM notice") == []
