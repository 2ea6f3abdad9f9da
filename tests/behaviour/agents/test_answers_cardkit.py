"""A turn has its card and its Stop button when Feishu refuses to send the card by its id."""

import pytest

from tests.support.model import hold


async def streams_and_ends(hosted, clock, mei, held):
    await clock.advance(seconds=5)
    (card,) = mei.chat.from_bot
    await hosted.until(lambda: "So far" in card.text)
    assert card.buttons == ["Stop"]
    held.release()
    assert (await hosted.ended(card)).text.startswith("So far so good.")
    await clock.advance(seconds=5)
    assert mei.chat.from_bot == [card]
    return card


@pytest.fixture
async def held(hosted, model):
    await hosted.start()
    model.will(held := hold("So far", then=" so good."))
    return held


@pytest.mark.parametrize(("lag", "is_typed_out"), [(0.5, True), (3600, False)])
async def test_a_card_that_feishu_does_not_know_yet(hosted, feishu, clock, mei, held, lag, is_typed_out):
    feishu.quirks.new_card_lag = lag
    await mei.says("how is it?")
    await hosted.eventually(lambda: feishu.calls_to("send"))
    card = await streams_and_ends(hosted, clock, mei, held)
    assert (feishu.calls_to("send")[0].code, bool(card.entity)) == (230099, is_typed_out)


@pytest.mark.parametrize(("repeat_fails", "has_history"), [(False, True), (True, True), (True, False)])
async def test_a_card_whose_sending_was_not_confirmed(
    hosted, feishu, clock, mei, held, repeat_fails, has_history
):
    feishu.quirks.repeated_card_id_fails = repeat_fails
    feishu.faults.fail("send", status=502, after_applying=True)
    if not has_history:
        feishu.faults.fail("history", times=None)
    await mei.says("how is it?")
    await hosted.eventually(lambda: feishu.calls_to("send"))
    card = await streams_and_ends(hosted, clock, mei, held)
    assert feishu.calls_to("send")[-1].code == (230099 if repeat_fails else 0)
    assert bool(hosted.bot.rows("SELECT 1 FROM delivery WHERE message_id = ?", card.id)) == has_history


@pytest.mark.parametrize("code", [230072, 230054, 230111])
async def test_a_request_that_takes_no_reply_is_still_answered(hosted, feishu, mei, held, code):
    group = feishu.group("Ops")
    feishu.faults.fail("send", code=code)
    asked = await mei.says("how is it?", chat=group, mention_bot=True)
    (card,) = await hosted.until(lambda: group.from_bot)
    held.release()
    assert (await hosted.ended(card)).text.startswith("So far so good.")
    assert card.replied_to is (asked if code == 230072 else None)
