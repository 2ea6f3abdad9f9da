"""The second half of a double click lands on the card that the first half drew."""

import pytest

from tests.support.model import hold
from tests.support.schedule_menu import Menu, schedule, stored

IGNORED = "Taken as one click. If you meant this button too, press it again."


@pytest.fixture
def double_click(feishu, clock, mei):
    feishu.quirks.rate_limits = False

    async def double_click(card, first, then):
        assert (await mei.clicks(card, first)).toast != IGNORED
        await clock.advance(milliseconds=300)
        second = await mei.clicks(card, then)
        await clock.advance(seconds=1)
        return second.toast

    return double_click


async def test_on_the_schedules_card_it_pauses_resumes_and_runs_once(bot, mei, double_click):
    await schedule(bot, "tea")
    card = (await Menu.opened_by(mei)).message
    for first, then, is_enabled in (("Pause", "Resume", False), ("Resume", "Pause", True)):
        assert await double_click(card, first, then) == IGNORED
        assert (await stored(bot))[0]["enabled"] == is_enabled
    await double_click(card, "Details", "Run now")
    assert "Time for tea" not in mei.unread()
    await double_click(card, "Run now", "Run now")
    assert mei.unread() == ["Time for tea"]
    await double_click(card, "Delete", "Delete")
    assert len(await stored(bot)) == 1


async def test_a_third_click_is_ignored_too_but_not_one_on_another_card(bot, clock, mei):
    await schedule(bot, "tea")
    card, other = (await Menu.opened_by(mei)).message, (await Menu.opened_by(mei)).message
    await mei.clicks(card, "Pause")
    for _ in range(2):
        await clock.advance(milliseconds=200)
        assert (await mei.clicks(card, "Resume")).toast == IGNORED
    assert (await mei.clicks(other, "Pause")).toast == "Paused #1."


async def test_the_pause_of_every_watch_holds(hosted, menu, topics, double_click):
    await hosted.start()
    await menu.enrol(topics)
    card = await menu.send("/menu")
    (pause,) = [label for label in card.buttons if label.startswith("Pause")]
    await menu.press(card, pause)
    (resume,) = [label for label in card.buttons if label.startswith("Resume")]
    assert await double_click(card, resume, pause) == IGNORED
    assert pause in card.buttons


async def test_a_stopped_turn_is_not_retried(hosted, model, mei):
    await hosted.start()
    model.will(hold("Looking."))
    card = await hosted.begin(mei, "Check CI")
    await hosted.until(lambda: "Stop" in card.buttons and model.requests)
    await mei.clicks(card, "Stop")
    await hosted.until(lambda: "Retry" in card.buttons)
    assert (await mei.clicks(card, "Retry")).toast == IGNORED
    assert len(hosted.turns()) == 1
