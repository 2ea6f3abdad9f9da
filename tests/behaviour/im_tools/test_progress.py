"""Progress cards."""

import pytest

from tests.support.agent import ToolError, actions

STEPS = [{"label": "Build"}, {"label": "Test", "detail": "unit"}, {"label": "Ship"}]


async def start(agent, **target):
    return (await agent.call("feishu_im_send_progress", title="Release", steps=STEPS, **target))["message_id"]


async def move(agent, card_id, step, **arguments):
    patched = await agent.call("feishu_im_patch_progress", message_id=card_id, current_step=step, **arguments)
    return patched["result"]


async def test_a_task_runs_to_its_end_across_a_restart(bot, agent, mei):
    card_id = await start(agent, receive_id=mei.open_id)
    card = mei.last_card
    assert (card.id, card.buttons) == (card_id, ["Stop"])
    assert await move(agent, card_id, 1, step_updates='[{"index": 0, "detail": "12 s"}]') == "Updated."
    assert "✅ Build\n12 s\n⏳ Test" in card.text

    running = card.card
    await bot.restart()
    assert await move(agent, card_id, "3") == "Task complete."
    assert (await mei.clicks(card, "Stop", seen=running)).toast == "This task has already ended."
    assert ("Done · 3/3" in card.text, card.buttons) == (True, [])
    assert (await agent.watch())["timed_out"]


async def test_stop_reaches_the_agent_both_ways_and_stands(agent, mei, lin, group):
    card_id = await start(agent, receive_id=group.id)
    assert (await lin.clicks(group.last_card, "Stop")).toast_type == "error"
    assert await move(agent, card_id, 1) == "Updated."

    await mei.clicks(group.last_card, "Stop")
    assert await move(agent, card_id, 3) == "User asked to stop — abort the task."
    assert actions(await agent.watch()) == ["stop"]
    assert ("Stopped · 1/3" in group.last_card.text, "Mei" in group.last_card.text) == (True, True)


async def test_an_update_in_flight_does_not_undo_stop(agent, feishu, clock, mei):
    card_id = await start(agent, receive_id=mei.open_id)
    feishu.faults.hang("patch")
    await move(agent, card_id, 1)
    await mei.clicks(mei.last_card, "Stop")
    feishu.faults.clear()
    await clock.advance(seconds=1)
    assert ("Stopped" in mei.last_card.text, mei.last_card.buttons) == (True, [])


async def test_a_failure_is_shown_and_a_bad_patch_is_named(agent, mei):
    card_id = await start(agent, receive_id=mei.open_id)
    with pytest.raises(ToolError, match="`current_step` can be at most 3"):
        await move(agent, card_id, 4)
    with pytest.raises(ToolError, match="`step_updates`"):
        await move(agent, card_id, 1, step_updates=[{"index": 3, "detail": "x"}])
    with pytest.raises(ToolError, match="`message_id`"):
        await move(agent, "om_unknown", 1)
    assert await move(agent, card_id, 1, error="2 tests failed") == "Updated."
    assert "❌ Test" in mei.last_card.text
    assert "2 tests failed" in mei.last_card.text


async def test_a_card_whose_agent_left_shows_interrupted_until_another_takes_it_up(bot, mei):
    first = await bot.attach("first", mode="legacy")
    question = await mei.says("release it")
    await first.watch()
    await move(first, await start(first, reply_to=question.id), 3)
    finished = mei.last_card
    card_id = await start(first, reply_to=question.id)
    await first.disconnect()
    assert ("Interrupted" in mei.last_card.text, "Done" in finished.text) == (True, True)

    assert await move(await bot.attach("second"), card_id, 1) == "Updated."
    assert "Running · 1/3" in mei.last_card.text


async def test_a_card_whose_batch_comes_again_shows_interrupted(bot, agent, mei):
    question = await mei.says("release it")
    await agent.watch()
    await start(agent, reply_to=question.id)
    await bot.kill()
    await bot.start()
    assert (await agent.watch())["messages"][0]["redelivered"]
    assert "Interrupted" in mei.last_card.text


async def test_in_an_outage_the_delivery_id_serves_and_only_the_last_state_is_sent(agent, feishu, clock, mei):
    feishu.faults.outage()
    card_id = await start(agent, receive_id=mei.open_id)
    for step in (1, 2, 3):
        await move(agent, card_id, step)
    feishu.faults.clear()
    await clock.advance(minutes=1)
    assert ("Done" in mei.last_card.text, mei.last_card.patches) == (True, 1)
