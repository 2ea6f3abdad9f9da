"""A turn's card while the turn runs."""

from datetime import timedelta

import pytest

from handlers.agents.answers.streaming import pause_before_frame
from handlers.delivery.card_updates import MAX_SEQUENCE, frame_sequence, update_sequence
from tests.support.idle import idle
from tests.support.model import answer, call, hold, think

CARDKIT = "cardkit:card:write"

pytestmark = pytest.mark.usefixtures("large_chunks")


def frames(feishu):
    return sum(len(feishu.calls_to(route)) for route in ("card_content", "card_replace", "patch"))


def piecemeal(model, *pieces):
    """The model says the first piece, and another each time that the result is awaited."""
    holds = [hold(piece) for piece in pieces]
    model.will(holds)
    waiting = iter(holds)

    async def go_on():
        next(waiting).release()
        await idle()

    return go_on


async def test_the_first_text_shows_at_once_and_the_rest_in_paced_frames(hosted, feishu, clock, model, mei):
    await hosted.start()
    go_on = piecemeal(model, "", "One", " two", " three")
    card = await hosted.begin(mei, "count")
    await clock.advance(seconds=1)
    assert (card.text, card.buttons) == ("Working…", ["Stop"])

    await go_on()
    assert card.text == "One\nWorking…"
    await go_on()
    await go_on()
    assert card.text == "One\nWorking…"
    await clock.advance(seconds=0.5)
    assert card.text == "One two three\nWorking…"
    assert len(feishu.calls_to("card_content")) == 1

    before = frames(feishu)
    await clock.advance(seconds=30)
    assert frames(feishu) == before

    await go_on()
    text, usage = (await hosted.ended(card)).text.split("\n")
    assert text == "One two three"
    assert usage.startswith("small · 32 s · ") and usage.endswith(" tokens out")
    assert card.chat.from_bot == [card]
    assert {row["event_id"] for row in hosted.bot.rows("SELECT event_id FROM delivery")} == {1}


@pytest.mark.parametrize("vanish", [False, True])
async def test_a_run_of_25_minutes_outlives_streaming(hosted, feishu, clock, model, mei, vanish):
    feishu.quirks.late_stream_updates_vanish = vanish
    await hosted.start()
    go_on = piecemeal(model, *(f"Part {number}. " for number in range(5)))
    card = await hosted.begin(mei, "take your time")
    for number in range(5):
        assert f"Part {number}." in card.text
        await clock.advance(minutes=5)
        await go_on()
    assert "Part 0. Part 1. Part 2. Part 3. Part 4." in (await hosted.ended(card)).text


async def test_streaming_that_ends_early_gives_way_to_whole_cards(hosted, feishu, clock, model, mei):
    await hosted.start()
    go_on = piecemeal(model, "One", " two", " three")
    card = await hosted.begin(mei, "count")
    feishu.faults.fail("card_content", code=300309, times=None)
    for text in ("One two\n", "One two three\n"):
        await go_on()
        await clock.advance(seconds=2)
        assert text in card.text
    assert len(feishu.calls_to("card_content")) == 1


async def test_a_long_answer_streams_its_tail_and_mentions_nobody(hosted, clock, model, mei, group):
    await hosted.start()
    go_on = piecemeal(model, "Look: `<at id=all></at>", "` " + "很长的一句话。" * 1500 + "到此为止。")
    card = await hosted.begin(mei, "go", chat=group, mention_bot=True)
    assert "Look" in card.text and not card.mentioned
    await go_on()
    await clock.advance(seconds=1)
    assert "到此为止。" in card.text and "Look" not in card.text


async def test_a_failed_frame_is_made_up_for_and_hurts_nothing(hosted, feishu, clock, model, mei):
    await hosted.start()
    feishu.faults.fail("card_replace", status=502, times=2)
    go_on = piecemeal(model, "One")
    card = await hosted.begin(mei, "count")
    assert "One" not in card.text
    await clock.advance(seconds=3)
    assert "One" in card.text
    await go_on()
    assert not (await hosted.ended(card)).title


@pytest.mark.parametrize("route", ["card_content", "patch"])
async def test_a_late_frame_does_not_overwrite_the_end(hosted, feishu, clock, model, mei, route):
    if route == "patch":
        feishu.scopes.discard(CARDKIT)
    await hosted.start()
    go_on = piecemeal(model, "One", " two", " three")
    card = await hosted.begin(mei, "count")
    feishu.faults.hang(route)
    await go_on()
    await clock.advance(seconds=2)
    await go_on()
    await go_on()
    feishu.faults.clear()
    await clock.advance(seconds=5)
    assert card.text.startswith("One two three\nsmall")
    assert not card.buttons


async def test_without_cardkit_the_card_is_patched_and_the_scope_is_not_asked_for_again(
    hosted, feishu, clock, model, mei
):
    feishu.scopes.discard(CARDKIT)
    await hosted.start()
    go_on = piecemeal(model, "One", " two")
    card = await hosted.begin(mei, "count")
    await go_on()
    assert card.text == "One\nWorking…"
    await clock.advance(seconds=1.5)
    assert card.text == "One two\nWorking…"
    await go_on()
    await hosted.ended(card)

    await hosted.ask(mei, "again")
    assert len(feishu.calls_to("card_create")) == 1
    assert sum(CARDKIT in text for text in mei.unread()) == 1

    feishu.scopes.add(CARDKIT)
    await clock.advance(hours=1)
    await hosted.ask(mei, "and now")
    assert feishu.calls_to("card_replace")


@pytest.mark.parametrize(
    ("activity", "expanded"), [("expanded", [True]), ("collapsed", [False]), ("hidden", [])]
)
async def test_the_activity_panel_follows_the_experts_setting(hosted, model, mei, activity, expanded):
    await hosted.start(assistant={"activity": activity})
    model.will(think("Let me look."), call("task_list"), answering := hold("None."))
    card = await hosted.begin(mei, "any tasks?")
    answering.release()
    await hosted.ended(card)
    for version in card.versions[-2:]:
        assert [item["expanded"] for item in version["body"]["elements"] if "expanded" in item] == expanded
    assert ("💭 Let me look." in card.text) == ("task_list" in card.text) == bool(expanded)


async def test_a_turn_that_waits_for_a_place_says_so_and_goes_on_after_a_restart(hosted, clock, mei, topics):
    await hosted.start("coder", max_agents=1)
    first = await hosted.begin(mei, "!say busy !hang", chat=topics, mention_bot=True)
    await hosted.until(lambda: "busy" in first.text)
    second = await hosted.begin(mei, "!say my turn !hang", chat=topics, mention_bot=True)
    await clock.advance(seconds=1)
    assert second.text == "Waiting for a free place…"

    await hosted.bot.stop()
    await clock.advance(seconds=1)
    await hosted.bot.start()
    await hosted.until(lambda: "my turn" in second.text)
    assert (first.title, second.buttons) == ("Interrupted", ["Stop"])


async def test_an_answer_that_reached_a_limit_says_so(hosted, model, mei):
    await hosted.start()
    model.will(answer("It began", finish="length"))
    assert "may be incomplete" in (await hosted.ask(mei, "tell all")).text


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        pytest.param({}, 0.5, id="a young run"),
        pytest.param({"typed": False}, 1.5, id="whole cards"),
        pytest.param({"age": timedelta(minutes=2)}, 6, id="slower with age"),
        pytest.param({"age": timedelta(hours=2)}, 30, id="but never stalled"),
        pytest.param({"age": timedelta(hours=2), "new_phase": True}, 0.5, id="a new phase is news"),
        pytest.param(
            {"age": timedelta(hours=2), "first_text": True}, 0, id="the first text waits for nothing"
        ),
        pytest.param({"first_text": True, "failures": 2}, 2, id="failures outrank haste"),
        pytest.param({"failures": 5000}, 30, id="a long outage"),
    ],
)
def test_the_pause_before_a_frame(given, seconds):
    young = {"age": timedelta(), "typed": True, "first_text": False, "new_phase": False, "failures": 0}
    assert pause_before_frame(**young | given) == timedelta(seconds=seconds)


def test_sequences_rise_from_frames_through_attempts_to_later_updates():
    sequences = [
        frame_sequence(card_age=timedelta(), previous=0),
        frame_sequence(card_age=timedelta(), previous=1),
        frame_sequence(card_age=timedelta(seconds=1), previous=0),
        frame_sequence(card_age=timedelta(days=400), previous=0),
        update_sequence(deliveries_since_card=1, attempt=1),
        update_sequence(deliveries_since_card=1, attempt=1, call=1),
        update_sequence(deliveries_since_card=1, attempt=2),
        update_sequence(deliveries_since_card=1, attempt=9999, call=1),
        update_sequence(deliveries_since_card=2, attempt=1),
        update_sequence(deliveries_since_card=1_000_000, attempt=1),
    ]
    assert sequences == sorted(set(sequences))
    assert sequences[0] == 1 and sequences[-1] < MAX_SEQUENCE
