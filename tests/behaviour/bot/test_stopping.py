"""A gentle stop, as on SIGTERM: no new events, a moment for turns to finish, and nothing left unsaid."""

import pytest

from tests.support.idle import idle
from tests.support.model import hold


@pytest.mark.parametrize("transport", ["websocket", "webhook"])
async def test_a_quick_turn_finishes_and_a_slow_one_says_so(
    hosted, feishu, clock, model, mei, lin, transport
):
    bot, quick, slow = hosted.bot, hold("Nearly. ", then="There."), hold()
    model.when("quick", quick)
    model.when("slow", slow)
    await hosted.start(
        transport=transport, verification_token="token", allow_users=[lin.open_id], guest_expert="assistant"
    )
    if transport == "webhook":
        await feishu.use_webhook(f"{bot.url}/feishu/events", verification_token="token")
    finished, cut_short = await hosted.begin(mei, "quick"), await hosted.begin(lin, "slow")
    await quick.reached.wait()
    await slow.reached.wait()
    await mei.says("waits its turn")

    bot.server.stop(gently=True)
    await idle()
    too_late = await mei.says("after the signal")
    assert not (too_late.acknowledged or await bot.is_healthy())
    quick.release()
    await clock.run(bot.running, within=7)
    assert "Nearly. There." in finished.text
    assert (finished.buttons, cut_short.title, cut_short.buttons) == ([], "Interrupted", ["Retry"])
    assert hosted.turns() == ["succeeded", "interrupted"]

    await bot.start()
    await clock.advance(seconds=20)
    assert too_late.acknowledged
    assert all(any(words in one.prompt for one in model.requests) for words in ("waits its", "after the"))


async def test_an_idle_server_stops_at_once(bot, clock):
    bot.server.stop(gently=True)
    await clock.run(bot.running, within=0)
    assert bot.running.result() is None
