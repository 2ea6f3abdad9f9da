"""`/schedules`: the list, its buttons, who may press them, and Run now on a missed one-shot."""

import pytest

from tests.support.model import fail, hold
from tests.support.schedule_menu import Menu, schedule, stored


@pytest.fixture(autouse=True)
def fast_fingers(feishu):
    feishu.quirks.rate_limits = False


async def test_the_list_is_paged_with_finished_ones_last_and_keeps_its_page(bot, clock, mei):
    for number in range(1, 6):
        await schedule(bot, f"daily {number}")
    await schedule(bot, "over", "in 1m")
    await schedule(bot, "in Tokyo", timezone="Asia/Tokyo")
    await clock.advance(minutes=2)
    menu = await Menu.opened_by(mei)
    assert menu.listed == ["in Tokyo", "daily 5", "daily 4", "daily 3", "daily 2"]
    assert "Next: Tue 5 Jan 09:00 · Asia/Tokyo" in menu.text
    assert "Next: Mon 4 Jan 09:00 · Asia/Shanghai" in menu.text
    assert "Previous" not in menu.message.buttons

    await menu.press("Next")
    await menu.press_beside("over", "Details")
    assert "Pause" not in menu.message.buttons
    await menu.press("Back")
    assert menu.listed == ["daily 1", "over"]

    await menu.press("Details", "Delete", "Delete", "Details", "Delete", "Delete")
    assert len(menu.listed) == 5
    assert "Next" not in menu.message.buttons


async def test_pausing_stops_it_and_resuming_makes_up_for_nothing(bot, clock, mei):
    await schedule(bot, "tea", "every 5m")
    menu = await Menu.opened_by(mei)
    await menu.press("Pause")
    assert "Nothing that is running is cancelled." in menu.text
    assert menu.listed == ["tea"]
    await clock.advance(minutes=7)
    await menu.press("Resume")
    assert "Its next run is Mon 4 Jan 08:10 (UTC+8)" in menu.text
    assert "Time for tea" not in mei.unread()

    await clock.advance(minutes=3)
    assert mei.unread() == ["Time for tea"]


async def test_a_one_shot_whose_time_passed_while_paused_says_what_to_do(bot, clock, mei):
    await schedule(bot, "tea", "in 5m")
    menu = await Menu.opened_by(mei)
    await menu.press("Pause")
    await clock.advance(minutes=10)
    assert (await menu.press("Resume")).toast_type == "warning"
    assert "无法恢复" in menu.chinese
    assert {"Edit", "Run now"} <= set(menu.message.buttons)


async def test_a_double_press_on_run_now_runs_once_and_changes_nothing(bot, mei):
    await schedule(bot, "tea")
    before, menu = await stored(bot), await Menu.opened_by(mei)
    await menu.press("Details")
    await menu.press("Run now", "Run now", seen=menu.message.card)
    assert mei.unread().count("Time for tea") == 1
    await menu.press("Run now")
    assert mei.unread() == ["Time for tea"]
    assert await stored(bot) == before


async def test_history_is_paged_and_keeps_firing_outcome_and_delivery_apart(bot, feishu, clock, mei):
    await schedule(bot, "tea", "every 1m")
    menu = await Menu.opened_by(mei)
    await clock.advance(minutes=5)
    await menu.press("Details")
    feishu.faults.fail("send", code=230002, msg="The bot is not in the chat.")
    await menu.press("Run now", "History")
    assert (
        "Mon 4 Jan 08:05 (UTC+8) · Manual\nFiring: started · Outcome: success\nDelivery: failed (here)"
        in menu.text
    )
    assert (
        "Mon 4 Jan 08:05 (UTC+8) · Scheduled\nFiring: started · Outcome: success\nDelivery: sent (here)"
        in menu.text
    )
    assert "08:01" not in menu.text
    await menu.press("Next")
    assert "08:01" in menu.text


async def test_deleting_asks_first_and_leaves_a_running_task_to_finish(hosted, model, mei):
    await hosted.start()
    model.will(fail(400, "No such model."), held := hold("Looking.", then=" All green."))
    await schedule(hosted.bot, "CI", schedule_type="subtask")
    menu = await Menu.opened_by(mei)
    await menu.press("Details", "Run now", "Run now", "History")
    assert "Outcome: running" in menu.text
    assert "Outcome: failed" in menu.text
    assert "No such model." in menu.text

    await menu.press("Back", "Delete", "Keep it")
    assert len(await stored(hosted.bot)) == 1
    await menu.press("Delete")
    asked = menu.message.card
    await menu.press("Delete")
    assert "Nothing that is running is cancelled. Runs still going: 1." in menu.text
    assert await stored(hosted.bot) == []
    assert (await menu.press("Delete", seen=asked)).toast == "That schedule is no longer here."
    held.release()
    await hosted.clock.advance(seconds=2)
    assert "All green." in mei.chat.from_bot[-1].text


async def test_a_checkback_is_listed_until_it_is_cancelled_or_due(agent, clock, mei):
    for reason, after in (("the deploy", "5m"), ("the backup", "2h")):
        await agent.call("checkback_create", after=after, reason=reason, check="See that it ended")
    menu = await Menu.opened_by(mei)
    assert menu.listed == ["the backup", "the deploy"]
    await menu.press_beside("the backup", "Details")
    assert "See that it ended" in menu.text
    assert menu.message.buttons == ["Cancel checkback", "Back"]
    await menu.press("Cancel checkback")
    assert [one["reason"] for one in (await agent.call("checkback_list"))["checkbacks"]] == ["the deploy"]

    await clock.advance(minutes=6)
    assert (await menu.press("Cancel")).toast == "It has already come due."
    assert menu.listed == []


async def test_a_guest_sees_only_their_own_and_only_while_they_have_access(stopped_bot, mei, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    await schedule(bot, "the owner's")
    guests = await Menu.opened_by(lin)
    await guests.create("Water the plants")
    await guests.press("Back")
    assert guests.listed == ["Water the plants"]
    owners = await Menu.opened_by(mei)
    assert owners.listed == ["Water the plants", "the owner's"]
    await owners.press("Details")
    assert "results go to: the chat with Lin" in owners.text

    await bot.restart(allow_users=[])
    assert (await guests.press("Pause")).toast == "You cannot manage schedules here."
    assert [one["name"] for one in await stored(bot) if one["enabled"]] == ["the owner's"]


async def test_a_button_reaches_nothing_that_its_card_could_not_show(stopped_bot, mei, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    await schedule(bot, "the owner's")
    owners, guests = await Menu.opened_by(mei), await Menu.opened_by(lin)
    assert (await guests.press("Pause", seen=owners.message.card)).toast_type == "warning"

    await guests.create("Water the plants")
    drawn = guests.message.card
    bot.rows("UPDATE schedule SET made_in = ''")
    assert (await guests.press("Pause", seen=drawn)).toast == "That schedule is no longer here."
    assert all(one["enabled"] for one in await stored(bot))


async def test_a_guest_does_not_see_what_was_made_there_with_the_owners_rights(stopped_bot, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    menu, agent = await Menu.opened_by(lin), await bot.attach()
    await agent.call("schedule_create", spec="daily 9:00", prompt="Check CI", chat_id=lin.chat.id)
    await menu.press("Refresh")
    assert "Check CI" not in menu.text and "Details" not in menu.message.buttons


async def test_a_groups_card_shows_what_any_of_its_topics_made_and_obeys_only_the_owner(
    bot, mei, lin, topics, group
):
    await schedule(bot, "private")
    await (await Menu.opened_by(mei, chat=group)).create("elsewhere")
    await (await Menu.opened_by(mei, chat=topics)).create("stand-up")
    menu = await Menu.opened_by(mei, chat=topics)
    assert menu.listed == ["stand-up"]

    shown = menu.message.card
    for label in ("Pause", "Details", "New"):
        assert (await Menu(lin, menu.message).press(label)).toast == "You cannot manage schedules here."
    assert menu.message.card == shown
    await menu.press("Details", "Pause")
    assert "results go to: another topic here" in menu.text
    assert [one["enabled"] for one in await stored(bot)] == [True, True, False]


@pytest.fixture
async def missed(bot, clock, feishu, mei, lin):
    """The card of a one-shot that was made for Lin, in a group, and missed."""
    team = feishu.group("Team", members=[mei, lin, feishu.person("Sam")])
    await schedule(bot, "tea", "in 5m", chat_id=team.id)
    bot.rows("UPDATE schedule SET created_for = ?", lin.open_id)
    await clock.jump(hours=2)
    assert team.last_card.title == "Schedule 1 was missed"
    return team.last_card


async def test_a_missed_one_shot_is_run_once_by_whom_it_was_made_for(missed, mei, lin):
    sam, offered = next(one for one in missed.chat.members if one.name == "Sam"), missed.card
    assert (await sam.clicks(missed, "Run now")).toast_type == "error"
    assert (await lin.clicks(missed, "Run now")).toast_type == "success"
    assert (await mei.clicks(missed, "Run now", seen=offered)).toast_type == "info"
    assert missed.chat.unread().count("Time for tea") == 1
    assert "It was due Mon 4 Jan 08:05 (UTC+8), and was started by hand on Mon 4 Jan 10:00" in missed.text
    assert missed.buttons == []


async def test_a_missed_one_shot_that_was_deleted_is_not_run(missed, bot, mei):
    await bot.call("schedule_delete", schedule_id="1")
    await mei.clicks(missed, "Run now")
    assert "has since been deleted" in missed.text
    assert "Time for tea" not in missed.chat.unread()
