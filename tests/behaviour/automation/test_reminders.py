"""Reminders: when they fire, where they return to, and what happens when nobody collects them."""

from datetime import datetime

import pytest

from tests.support.agent import ToolError
from tests.support.idle import idle

SOON = "2027-01-04T08:05:00+08:00"


async def remind(agent, label="stand-up", **arguments):
    return await agent.call("feishu_schedule_create", label=label, **arguments)


async def listed(agent):
    return [(one["id"], one["fire_at"]) for one in (await agent.call("feishu_schedule_list"))["schedules"]]


async def test_a_one_shot_fires_on_time_once_and_is_answered_where_it_was_asked(agent, clock, mei):
    asked = await mei.says("remind me at five past")
    await agent.watch()
    made = await remind(agent, fire_at="2027-01-04T08:04:00")
    assert made == {
        "id": made["id"],
        "label": "stand-up",
        "fire_at_iso": "2027-01-04T08:04:00+08:00",
        "cron": None,
        "timezone": "Asia/Shanghai",
        "chat_id": mei.chat.id,
    }

    (fire,) = (await agent.watch(timeout=360))["fired_schedules"]
    assert clock.now() == datetime.fromisoformat(made["fire_at_iso"])
    assert fire == {
        "id": made["id"],
        "label": "stand-up",
        "fire_at_iso": made["fire_at_iso"],
        "chat_id": mei.chat.id,
        "reply_to": asked.id,
        "created_for": mei.open_id,
    }
    await agent.reply(fire, "Stand-up!")
    await clock.advance(minutes=35)
    assert (mei.unread(), await listed(agent)) == (["Stand-up!"], [])
    assert (await agent.watch())["timed_out"]


async def test_a_cron_keeps_its_id_and_starts_at_fire_at(agent, clock):
    made = await remind(agent, fire_at="2027-01-04T00:01:00Z", cron="*/2 8 * * *")
    fires = [(await agent.watch(timeout=3))["fired_schedules"][0] for _ in range(3)]
    assert [fire["fire_at_iso"][11:16] for fire in fires] == ["08:01", "08:02", "08:04"]
    assert {fire["id"] for fire in fires} == {made["id"]}
    assert await listed(agent) == [(made["id"], "2027-01-04T08:06:00+08:00")]


async def test_a_cron_follows_its_zone_over_a_clock_change_and_fires_once_after_downtime(bot, agent, clock):
    made = await remind(agent, cron="0 9 * * *", timezone="America/New_York")
    assert made["fire_at_iso"] == "2027-01-04T09:00:00-05:00"
    await bot.stop()
    await clock.move_to("2027-03-13T12:00:00-05:00")
    await bot.start()
    (fire,) = (await agent.watch())["fired_schedules"]
    assert (fire["fire_at_iso"], fire["late"]) == ("2027-03-13T22:00:00+08:00", True)
    assert await listed(agent) == [(made["id"], "2027-03-14T09:00:00-04:00")]


async def test_the_origin_is_named_or_the_last_batchs_or_the_owners(agent, mei, group):
    assert (await remind(agent, fire_at=SOON))["chat_id"] in (mei.open_id, mei.chat.id)
    in_group = await mei.says("one", chat=group, mention_bot=True)
    await agent.watch()
    assert (await remind(agent, fire_at=SOON))["chat_id"] == group.id

    await mei.says("two", chat=group, mention_bot=True)
    await mei.says("three")
    await agent.watch()
    with pytest.raises(ToolError, match="several conversations"):
        await remind(agent, fire_at=SOON)
    assert (await remind(agent, fire_at=SOON, reply_to=in_group.id))["chat_id"] == group.id
    assert (await remind(agent, fire_at=SOON, chat_id=mei.chat.id))["chat_id"] == mei.chat.id


async def test_a_reminder_for_an_owner_who_never_wrote_can_be_answered(agent, clock, mei):
    await remind(agent, fire_at="2027-01-04T08:01:00")
    (fire,) = (await agent.watch(timeout=2))["fired_schedules"]
    await agent.reply(fire, "Stand-up!")
    await clock.advance(minutes=35)
    assert mei.unread() == ["Stand-up!"]


async def test_a_reminder_made_in_a_topic_returns_there_three_days_late(bot, agent, clock, mei, topics):
    asked = await mei.says("remind us", chat=topics, mention_bot=True)
    await agent.reply((await agent.watch())["messages"][0], "I will.")
    await remind(agent, fire_at=SOON)
    await bot.kill()
    await clock.jump(days=3)
    await bot.start()

    (fire,) = (await agent.watch())["fired_schedules"]
    assert (fire["late"], fire["fire_at_iso"]) == (True, SOON)
    await agent.reply(fire, "Late, but here.")
    assert [message.thread_id for message in topics.from_bot] == [asked.thread_id] * 2


async def test_after_two_minutes_we_post_the_label_ourselves_once_and_say_so(bot, agent, clock, mei, topics):
    asked = await mei.says("remind us", chat=topics, mention_bot=True)
    await agent.watch()
    await remind(agent, 'stand-up <at user_id="all"></at>', fire_at=SOON)
    await agent.watch()
    await clock.move_to("2027-01-04T08:06:59+08:00")
    await bot.restart()
    assert topics.unread() == []

    await clock.advance(seconds=1)
    await bot.restart()
    (posted,) = topics.from_bot
    assert "Reminder: stand-up" in posted.text
    assert (posted.thread_id, posted.mentioned) == (asked.thread_id, [mei.open_id])
    (fire,) = (await agent.watch())["fired_schedules"]
    assert (fire["posted"], "posted its label" in fire["note"]) == (True, True)


async def test_a_reminder_whose_agent_leaves_without_a_word_is_posted(bot, clock, mei):
    agent = await bot.attach(mode="legacy")
    await remind(agent, fire_at="2027-01-04T08:01:00")
    await agent.watch(timeout=2)
    await clock.advance(minutes=15)
    assert mei.unread() == []
    await agent.disconnect()
    await idle()
    (posted,) = mei.unread()
    assert ("was due" in posted, "08:01" in posted) == (True, True)


async def test_a_deleted_reminder_leaves_the_list_and_never_fires(agent, clock):
    later = await remind(agent, "later", fire_at=SOON)
    sooner = await remind(agent, "sooner", cron="* * * * *")
    assert [id_ for id_, _ in await listed(agent)] == [sooner["id"], later["id"]]

    for deleted in (True, False):
        result = await agent.call("feishu_schedule_delete", id=int(sooner["id"]))
        assert result == {"deleted": deleted, "id": sooner["id"]}
    await clock.move_to(SOON)
    assert [fire["label"] for fire in (await agent.watch())["fired_schedules"]] == ["later"]


@pytest.mark.parametrize(
    ("spec", "cron"),
    [
        ("workday 09:00", "workday 09:00"),
        ("daily 09:00", "daily 09:00"),
        ("every 2h", "every 2h"),
        ("cron 0 9 * * 1", "0 9 * * 1"),
        ("in 2h", None),
    ],
)
async def test_another_schedule_is_listed_as_what_it_is_and_is_no_reminder_to_cancel(agent, spec, cron):
    made = await agent.call("schedule_create", spec=spec, prompt="Stand-up", schedule_type="message")
    with pytest.raises(ToolError, match=r"not a reminder.*schedule_delete"):
        await agent.call("feishu_schedule_delete", id=made["schedule_id"])
    (one,) = (await agent.call("feishu_schedule_list"))["schedules"]
    assert (one["cron"], one["schedule_type"]) == (cron, "message")


async def test_deleting_a_reminder_takes_back_its_fires_that_nobody_has_seen(agent, clock, mei):
    made = await remind(agent, cron="* * * * *")
    await clock.advance(seconds=150)
    await agent.call("feishu_schedule_delete", id=made["id"])
    await clock.advance(minutes=5)
    assert mei.unread() == []
    assert (await agent.watch())["timed_out"]


async def test_a_bad_argument_is_named_and_nothing_is_made(agent):
    for arguments, named in (
        ({}, "`fire_at`.*`cron`"),
        ({"label": " ", "fire_at": SOON}, "`label`"),
        ({"fire_at": "tomorrow"}, "`fire_at`"),
        ({"fire_at": "2027-01-04T07:59:00"}, r"`fire_at`.*the time now is 2027-01-04T08:00:00\+08:00"),
        ({"fire_at": "9999-12-31T23:59:59-12:00"}, "`fire_at`"),
        ({"cron": "every day"}, "`cron`"),
        ({"cron": "0 0 30 2 *"}, "`cron`"),
        ({"cron": "0 9 * * *", "timezone": "Asia/Shangai"}, "`timezone`.*Asia/Shanghai"),
        ({"fire_at": SOON, "chat_id": "general"}, "`chat_id`"),
        ({"fire_at": SOON, "reply_to": "om_unknown"}, "`reply_to`"),
    ):
        with pytest.raises(ToolError, match=named):
            await remind(agent, **arguments)
    for unknown in ("7", "stand-up", "9" * 30):
        with pytest.raises(ToolError, match="`id` names nothing"):
            await agent.call("feishu_schedule_delete", id=unknown)
    assert await listed(agent) == []


async def test_a_reminder_given_in_another_zone_is_shown_in_its_own_to_the_second(agent, mei):
    await mei.says("hello")
    await agent.watch()
    made = await agent.call("feishu_schedule_create", label="Tea", fire_at="2027-01-04T01:00:05.123456Z")
    assert made["fire_at_iso"] == "2027-01-04T09:00:05+08:00"
    (shown,) = (await agent.call("schedule_list"))["schedules"]
    assert shown["spec"] == "at 2027-01-04T09:00:05+08:00"
    assert shown["description"].endswith("at 09:00:05 (UTC+08:00)")
