"""The calendar, to-do and search tools."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.support.agent import ToolError

NEW_YORK = ZoneInfo("America/New_York")
MONDAYS = "FREQ=WEEKLY;BYDAY=MO"
MONDAYS_AT_SEVEN = ["Mon 03-01 19:00", "Mon 03-08 19:00", "Mon 03-15 19:00"]
"""The clocks go forward before the third."""


@pytest.fixture
async def agent(agent, feishu, clock):
    call = await agent.begin("feishu_auth_init")
    feishu.authorisation.approve()
    await clock.run(call)
    return agent


@pytest.fixture
def confirmed(agent, mei):
    """Makes a change through its card, and returns what the card said and the outcome."""

    async def change(tool, meanwhile=lambda: None, **arguments):
        assert (await agent.call(tool, **arguments))["status"] == "pending_confirmation"
        card = mei.last_card
        text = card.text
        meanwhile()
        await mei.clicks(card, card.buttons[0])
        (callback,) = (await agent.watch(timeout=5))["card_callbacks"]
        return text, callback["value"]["outcome"]

    return change


def times(event):
    return event["start_time"], event["end_time"]


async def test_an_event_is_created_once_moved_and_deleted(agent, feishu, mei, confirmed):
    feishu.faults.disconnect("event_create", after_applying=True)
    event = await agent.call(
        "feishu_calendar_create", summary="评审", start_time="明天下午3点", end_time="90m", reminder="1h"
    )
    assert times(event) == ("2027-01-05T15:00:00+08:00", "2027-01-05T16:30:00+08:00")
    assert len(feishu.calendars.of(mei)) == 1

    its = {"event_id": event["event_id"]}
    text, outcome = await confirmed("feishu_calendar_patch", start_time="17:00", location="3F", **its)
    assert ("15:00 – 16:30" in text, "17:00 – 18:30" in text, outcome) == (True, True, "done")
    (moved,) = (await agent.call("feishu_calendar_list", query="评审"))["events"]
    assert (*times(moved), moved["location"]) == (
        "2027-01-05T17:00:00+08:00",
        "2027-01-05T18:30:00+08:00",
        "3F",
    )

    def renamed():
        feishu.calendars.of(mei)[0].summary = "Board meeting"

    assert (await confirmed("feishu_calendar_delete", renamed, **its))[1] == "failed"
    assert (await confirmed("feishu_calendar_delete", **its))[1] == "done"
    with pytest.raises(ToolError, match=r"deleted|no such event"):
        await agent.call("feishu_calendar_delete", **its)


async def test_whole_days_repeats_and_long_periods(agent, confirmed):
    trip = await agent.call("feishu_calendar_create", summary="Trip", start_time="fri", end_time="2027-01-09")
    assert times(trip) == ("2027-01-08", "2027-01-09")
    await agent.call("feishu_calendar_create", summary="Stand-up", start_time="9:30", recurrence="daily")
    quarter = await agent.call("feishu_calendar_list", end_time="2027-03-31")
    assert (len(quarter["events"]), quarter["has_more"]) == (31 + 28 + 31 - 3 + 1, False)
    year = await agent.call("feishu_calendar_list", end_time="2027-12-31")
    assert (len(year["events"]), year["has_more"]) == (100, True)

    second = quarter["events"][1]
    text, outcome = await confirmed("feishu_calendar_delete", event_id=second["event_id"])
    assert ("This occurrence only" in text, outcome) == (True, "done")
    assert len((await agent.call("feishu_calendar_list", end_time="wednesday"))["events"]) == 2
    assert "Every occurrence" in (await confirmed("feishu_calendar_delete", event_id=second["series_id"]))[0]

    for arguments, error in (
        ({"start_time": "soonish"}, "`start_time` is not valid.*tomorrow 3pm"),
        ({"start_time": "15:00", "end_time": "14:00"}, "must come after"),
        ({"start_time": "today", "end_time": "14:00"}, "in both"),
        ({"start_time": "today", "recurrence": "often"}, "FREQ=WEEKLY"),
    ):
        with pytest.raises(ToolError, match=error):
            await agent.call("feishu_calendar_create", summary="x", **arguments)


@pytest.mark.parametrize("inclusive", [False, True])
async def test_whole_days_end_as_asked_whichever_way_feishu_takes_them(agent, feishu, confirmed, inclusive):
    feishu.quirks.all_day_end_is_written_inclusive = inclusive
    event = await agent.call("feishu_calendar_create", summary="Leave", start_time="2027-01-08")
    assert times(event) == ("2027-01-08", "2027-01-08")
    assert (await confirmed("feishu_calendar_patch", event_id=event["event_id"], end_time="sat"))[1] == "done"
    (listed,) = (await agent.call("feishu_calendar_list"))["events"]
    assert times(listed) == ("2027-01-08", "2027-01-09")
    assert len(feishu.calls_to("event_patch")) == (3 if inclusive else 1)


async def test_none_empties_a_description_and_a_place(agent, confirmed):
    bare = {"summary": "Review", "description": "none"}
    event = await agent.call(
        "feishu_calendar_create", summary="Review", start_time="15:00", description="Slides", location="3F"
    )
    text, outcome = await confirmed(
        "feishu_calendar_patch", event_id=event["event_id"], location="无", **bare
    )
    assert ("Slides" in text, text.count("(none)"), outcome) == (True, 2, "done")
    todo = await agent.call("feishu_task_create", summary="Review", description="Slides")
    assert (await confirmed("feishu_task_patch", task_guid=todo["task_guid"], **bare))[1] == "done"
    await agent.call("feishu_task_create", due="none", **bare)
    left = (await agent.call("feishu_calendar_list"))["events"] + (await agent.call("feishu_task_list"))[
        "tasks"
    ]
    assert [one.keys() & {"description", "location"} for one in left] == [set()] * 3


async def test_to_dos(agent, feishu, clock, mei, lin, confirmed):
    for number in range(120):
        feishu.todos.add(mei, f"Chore {number}", due=clock.now() + timedelta(days=30))
    feishu.faults.disconnect("task_create", after_applying=True)
    todo = await agent.call("feishu_task_create", summary="Send the budget", due="friday")
    listed = await agent.call("feishu_task_list")
    assert (listed["tasks"][0], listed["has_more"], todo["due"]) == (todo, True, "2027-01-08")
    assert await agent.call("feishu_task_list", query="BUDGET") == {"tasks": [todo], "has_more": False}

    its = {"task_guid": todo["task_guid"]}
    feishu.faults.disconnect("task_patch", after_applying=True)
    assert (await confirmed("feishu_task_patch", completed=True, due="none", **its))[1] == "done"
    (done,) = (await agent.call("feishu_task_list", completed=True))["tasks"]
    assert (done["completed"], "due" in done) == (True, False)
    with pytest.raises(ToolError, match="already so"):
        await agent.call("feishu_task_patch", completed=True, **its)
    text, outcome = await confirmed("feishu_task_patch", assignee_id=lin.open_id, **its)
    assert ("Lin" in text, lin.open_id in text, outcome) == (True, False, "done")
    assert (len(feishu.todos.of(lin)), len(feishu.todos.of(mei))) == (1, 120)
    assert (await confirmed("feishu_task_delete", **its))[1] == "done"
    with pytest.raises(ToolError, match="no such to-do"):
        await agent.call("feishu_task_delete", **its)


@pytest.fixture
def weekly(feishu, mei):
    return feishu.calendars.add(mei, "Sync", datetime(2027, 3, 1, 19, tzinfo=NEW_YORK), recurrence=MONDAYS)


def in_new_york(feishu, person):
    found = feishu.calendars.between(
        person, datetime(2027, 2, 1, tzinfo=UTC), datetime(2027, 3, 20, tzinfo=UTC)
    )
    return [f"{event.start.astimezone(NEW_YORK):%a %m-%d %H:%M}" for event in found]


async def titles(agent, **period):
    return [event["summary"] for event in (await agent.call("feishu_calendar_list", **period))["events"]]


async def test_a_series_keeps_its_zone_and_its_card_shows_it(agent, feishu, mei, confirmed, weekly):
    text, outcome = await confirmed("feishu_calendar_patch", event_id=weekly.id, end_time="30m")
    assert (in_new_york(feishu, mei), outcome) == (MONDAYS_AT_SEVEN, "done")
    assert "2027-03-02 08:00 – 08:30 (Asia/Shanghai)" in text
    assert "2027-03-01 19:00 – 19:30 (America/New_York)" in text


async def test_each_end_keeps_its_own_zone(agent, confirmed, feishu, mei):
    flight = feishu.calendars.add(mei, "Flight", datetime(2027, 3, 1, 19, tzinfo=NEW_YORK))
    flight.end = flight.end.astimezone(ZoneInfo("Europe/London"))
    await confirmed("feishu_calendar_patch", event_id=flight.id, end_time="7h")
    assert (flight.start.tzinfo.key, flight.end.tzinfo.key) == ("America/New_York", "Europe/London")


async def test_a_series_is_made_and_moved_in_a_named_zone(agent, feishu, mei, confirmed):
    series = {"summary": "Sync", "recurrence": MONDAYS}
    with pytest.raises(ToolError, match="`timezone`"):
        await agent.call("feishu_calendar_create", start_time="2027-03-01T19:00-05:00", **series)
    with pytest.raises(ToolError, match=r"`timezone`.*America/New_York"):
        await agent.call("feishu_calendar_create", start_time="19:00", timezone="New York", **series)
    event = await agent.call(
        "feishu_calendar_create", start_time="2027-03-01 19:00", timezone="America/New_York", **series
    )
    assert (event["start_time"], event["timezone"]) == ("2027-03-02T08:00:00+08:00", "America/New_York")
    assert in_new_york(feishu, mei) == MONDAYS_AT_SEVEN
    its = {"event_id": event["event_id"]}
    await confirmed("feishu_calendar_patch", start_time="9:00", timezone="America/New_York", **its)
    assert in_new_york(feishu, mei) == ["Mon 03-01 09:00", "Mon 03-08 09:00", "Mon 03-15 09:00"]
    text, _ = await confirmed("feishu_calendar_patch", timezone="Asia/Shanghai", **its)
    assert "09:00 – 10:00 (America/New_York)" in text
    assert in_new_york(feishu, mei) == ["Mon 03-01 09:00", "Mon 03-08 09:00", "Mon 03-15 10:00"]


@pytest.mark.parametrize("change", [{"start_time": "15:00"}, {"timezone": "Asia/Shanghai"}])
async def test_a_series_is_not_moved_off_the_days_of_its_rule(agent, confirmed, weekly, change):
    with pytest.raises(ToolError, match=r"Tuesday.*`recurrence`"):
        await agent.call("feishu_calendar_patch", event_id=weekly.id, **change)
    rule = {"recurrence": "FREQ=WEEKLY;BYDAY=TU"}
    assert (await confirmed("feishu_calendar_patch", event_id=weekly.id, **change, **rule))[1] == "done"


async def test_a_patch_does_not_undo_what_changed_after_its_card(agent, confirmed, weekly):
    def rezoned():
        weekly.start = weekly.start.astimezone(ZoneInfo("America/Chicago"))

    _, outcome = await confirmed("feishu_calendar_patch", rezoned, event_id=weekly.id, end_time="30m")
    assert (outcome, weekly.start.tzinfo.key) == ("failed", "America/Chicago")


@pytest.mark.parametrize(
    ("tool", "arguments", "zone_written", "outcome"),
    [
        ("feishu_calendar_delete", {}, None, "done"),
        ("feishu_calendar_patch", {"end_time": "30m"}, "America/New_York", "done"),
        ("feishu_calendar_patch", {"end_time": "30m"}, "Asia/Shanghai", "failed"),
    ],
)
async def test_a_stored_proposal_that_knows_no_zone(
    agent, bot, mei, weekly, tool, arguments, zone_written, outcome
):
    await agent.call(tool, event_id=weekly.id, **arguments)
    change = json.loads(bot.rows("SELECT CAST(change AS TEXT) AS text FROM proposal")[0]["text"])
    del change["shown"]["own_time"]
    if zone_written:
        del change["changed"]["own_time"]
        for end in change["body"].values():
            end["timezone"] = zone_written
    bot.rows("UPDATE proposal SET change = ?", json.dumps(change))
    await mei.clicks(mei.last_card, mei.last_card.buttons[0])
    (callback,) = (await agent.watch(timeout=5))["card_callbacks"]
    assert (callback["value"]["outcome"], weekly.start.tzinfo.key) == (outcome, "America/New_York")


async def test_a_period_holds_only_its_own_events(agent):
    for summary, start in (
        ("Yesterday", "yesterday"),
        ("Until midnight", "yesterday 23:00"),
        ("Today", "today"),
        ("Overnight", "today 23:30"),
        ("Tomorrow", "tomorrow"),
        ("From midnight", "tomorrow 0:00"),
    ):
        await agent.call("feishu_calendar_create", summary=summary, start_time=start)
    assert await titles(agent, end_time="today") == ["Today", "Overnight"]
    early = await titles(agent, start_time="tomorrow 0:10", end_time="6:00")
    assert sorted(early) == ["From midnight", "Overnight", "Tomorrow"]


async def test_a_whole_day_lasts_until_midnight_west_of_utc(bot, agent):
    await agent.call("feishu_calendar_create", summary="Leave", start_time="2027-01-08")
    await bot.restart(timezone="America/Los_Angeles")
    evening = await bot.call("feishu_calendar_list", start_time="2027-01-08 20:00", end_time="23:00")
    eve = await bot.call("feishu_calendar_list", start_time="2027-01-07", end_time="2027-01-07")
    assert (len(evening["events"]), len(eve["events"])) == (1, 0)


async def test_a_search_gives_the_occurrences_in_its_period(agent, feishu, mei, weekly):
    feishu.calendars.add(mei, "Lunch", datetime(2027, 6, 9, tzinfo=UTC))
    week = {"start_time": "2027-06-07", "end_time": "2027-06-13"}
    (found,) = (await agent.call("feishu_calendar_list", query="SYNC", **week))["events"]
    assert (found["start_time"], found["series_id"]) == ("2027-06-08T07:00:00+08:00", weekly.id)


@pytest.mark.parametrize(
    ("hours", "change", "start", "end"),
    [
        (1, {"start_time": "Jan 15 9:00"}, "2027-01-15T09:00", "2027-01-15T10:00"),
        (56, {"end_time": "16:00"}, "2027-06-07T09:00", "2027-06-09T16:00"),
        (16, {"end_time": "23:00"}, "2027-06-07T09:00", "2027-06-07T23:00"),
    ],
    ids=["the coming date", "the last of three days", "no longer overnight"],
)
async def test_a_new_time_falls_on_the_day_that_was_meant(
    agent, feishu, mei, confirmed, hours, change, start, end
):
    june = datetime(2027, 6, 7, 9, tzinfo=ZoneInfo("Asia/Shanghai"))
    event = feishu.calendars.add(mei, "Summit", june, timedelta(hours=hours))
    await confirmed("feishu_calendar_patch", event_id=event.id, **change)
    assert times(await agent.call("feishu_calendar_get", event_id=event.id)) == (
        f"{start}:00+08:00",
        f"{end}:00+08:00",
    )


async def test_a_length_is_kept_when_the_clocks_change(agent):
    night = {"start_time": "2027-03-14 1:00", "end_time": "2h", "timezone": "America/New_York"}
    event = await agent.call("feishu_calendar_create", summary="Deploy", **night)
    assert times(event) == ("2027-03-14T14:00:00+08:00", "2027-03-14T16:00:00+08:00")


@pytest.mark.parametrize(
    ("had", "change", "wanted"),
    [
        ({"due": "2027-02-10 18:00"}, {"due": "15:00"}, {"due": "2027-02-10T15:00"}),
        ({"due": "2027-02-10"}, {"due": "15:00"}, {"due": "2027-02-10T15:00"}),
        ({"due": "2027-06-10 18:00"}, {"due": "Jan 15 15:00"}, {"due": "2027-01-15T15:00"}),
        ({"due": "2027-02-10 18:00"}, {"due": "2h"}, {"due": "2027-02-10T20:00"}),
        ({"due": "2027-02-10 18:00"}, {"due": "in 2d"}, {"due": "2027-01-06"}),
        ({"start": "2027-02-08 9:00"}, {"due": "15:00"}, {"due": "2027-02-08T15:00"}),
        ({"start": "2026-12-08 9:00"}, {"due": "15:00"}, {"due": "2027-01-04T15:00"}),
        (
            {"start": "2027-02-08 9:00", "due": "2027-02-10 18:00"},
            {"start": "10:00", "due": "15:00"},
            {"start": "2027-02-08T10:00", "due": "2027-02-10T15:00"},
        ),
    ],
)
async def test_a_to_dos_bare_time_keeps_its_day(agent, confirmed, had, change, wanted):
    todo = await agent.call("feishu_task_create", summary="Budget", **had)
    await confirmed("feishu_task_patch", task_guid=todo["task_guid"], **change)
    (now,) = (await agent.call("feishu_task_list"))["tasks"]
    assert {name: now[name][: len(text)] for name, text in wanted.items()} == wanted


async def test_whole_days_that_are_put_off_by_days_stay_whole(agent, confirmed):
    event = await agent.call("feishu_calendar_create", summary="Leave", start_time="2027-02-10")
    its = {"event_id": event["event_id"]}
    await confirmed("feishu_calendar_patch", start_time="1w", **its)
    assert times(await agent.call("feishu_calendar_get", **its)) == ("2027-02-17", "2027-02-17")
    await confirmed("feishu_calendar_patch", end_time="3d", **its)
    assert times(await agent.call("feishu_calendar_get", **its)) == ("2027-02-17", "2027-02-19")
    todo = await agent.call("feishu_task_create", summary="Budget", due="2027-02-10")
    await confirmed("feishu_task_patch", task_guid=todo["task_guid"], due="1d")
    assert (await agent.call("feishu_task_get", task_guid=todo["task_guid"]))["due"] == "2027-02-11"


async def test_a_new_to_do_is_due_on_the_day_that_it_starts(agent):
    todo = await agent.call("feishu_task_create", summary="Budget", start="2027-02-08 9:00", due="15:00")
    assert todo["due"] == "2027-02-08T15:00:00+08:00"


@pytest.mark.parametrize(
    ("kind", "items", "key", "extra"),
    [("calendar", "events", "event_id", {"start_time": "15:00"}), ("task", "tasks", "task_guid", {})],
)
async def test_a_description_is_read_whole_and_never_replaced_by_its_excerpt(
    agent, confirmed, kind, items, key, extra
):
    agenda = "\n".join(f"{number}. 议题" for number in range(100))
    await agent.call(f"feishu_{kind}_create", summary="Review", description=agenda, **extra)
    (listed,) = (await agent.call(f"feishu_{kind}_list"))[items]
    its = {key: listed[key]}
    with pytest.raises(ToolError, match=f"feishu_{kind}_get"):
        await agent.call(f"feishu_{kind}_patch", description=f"{listed['description']}\nAOB", **its)
    whole = (await agent.call(f"feishu_{kind}_get", **its))["description"]
    await confirmed(f"feishu_{kind}_patch", description=f"{whole}\nAOB", **its)
    assert (await agent.call(f"feishu_{kind}_get", **its))["description"] == f"{agenda}\nAOB"


async def test_the_longest_description_is_read_in_parts(agent, weekly):
    weekly.description = "".join(f"{number:>8}议题" for number in range(4096)).strip()
    read, offset = [], 0
    while offset is not None:
        part = await agent.call("feishu_calendar_get", event_id=weekly.id, offset=offset)
        read.append(part["description"])
        offset = part.get("next_offset")
    assert ("".join(read), len(read)) == (weekly.description, 5)


async def test_a_description_that_stays_is_not_written_again(agent, feishu, confirmed, weekly):
    """Feishu drops its formatting when it is."""
    weekly.description = "Agenda"
    await confirmed("feishu_calendar_patch", event_id=weekly.id, description="Agenda", summary="Weekly")
    assert [call.body for call in feishu.calls_to("event_patch")] == [{"summary": "Weekly"}]


async def test_messages_are_found_with_their_words(agent, lin, group):
    for text in ("the budget is late", "lunch?", "budget approved"):
        await lin.says(text, chat=group)
    found = await agent.call("feishu_im_search", query="budget")
    assert {one["content"] for one in found["messages"]} == {"the budget is late", "budget approved"}
    assert not found["has_more"]
    assert (await agent.call("feishu_im_search", query="budget", page_size=1))["has_more"]
