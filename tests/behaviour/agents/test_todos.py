"""An agent's to-do list on its turn's card."""

import json


async def test_the_list_shows_progress_while_the_turn_runs_and_outlasts_a_restart(hosted, mei):
    await hosted.start("coder")
    card = await hosted.begin(
        mei, "!todo completed:Read|in_progress:Fix <b>it</b>|pending:Test !say So far. !hang"
    )
    await hosted.until(lambda: "So far." in card.text)
    assert "To do: 1 of 3 done" in card.text and "▶️ Fix <b>it</b>" in card.text
    await hosted.clock.advance(seconds=2)
    await hosted.bot.kill()
    await hosted.bot.start()
    assert "1 of 3 done" in (await hosted.ended(card)).text and card.title == "Interrupted"


async def test_a_long_list_shows_the_part_that_is_being_worked_on(hosted, mei):
    await hosted.start("coder")
    items = "|".join(f"{'completed' if number < 20 else 'pending'}:Step {number}." for number in range(40))
    card = await hosted.ask(mei, f"!todo pending:Old !todo {items}")
    assert all(part in card.text for part in ("20 of 40", "18 earlier", "⬜ Step 20.", "10 more"))
    assert "Old" not in card.text and "Step 17." not in card.text


async def test_opencodes_list_is_read_from_its_tool(hosted, mei):
    await hosted.start("coder")
    todos = [{"content": "Kept", "status": "completed"}, {"content": "Dropped", "status": "cancelled"}]
    call = {
        "sessionUpdate": "tool_call",
        "toolCallId": "1",
        "title": "todowrite",
        "rawInput": {"todos": todos},
    }
    card = await hosted.ask(mei, f"!update {json.dumps(call)}")
    assert "1 of 1 done" in card.text and "✅ Kept" in card.text
