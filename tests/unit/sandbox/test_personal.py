"""Calendars, to-dos and search, called as a person."""

from datetime import UTC, datetime

import pytest

NINE = int(datetime(2027, 3, 12, 14, tzinfo=UTC).timestamp())  # In New York, two days before summer time.
DAY = 86400
EVENTS = "calendar/v4/calendars/feishu.cn_mei@group.calendar.feishu.cn/events"


def times(start=NINE, end=NINE + 1800):
    zone = {"timezone": "America/New_York"}
    return {"start_time": {"timestamp": str(start)} | zone, "end_time": {"timestamp": str(end)} | zone}


@pytest.fixture
def as_mei(feishu, api, mei):
    scopes = ("calendar:calendar", "task:task:write", "search:message", "im:message:readonly")
    api.token = feishu.authorisation.token_for(mei, *scopes, "im:message.group_msg:get_as_user")
    return api


async def test_a_series_follows_its_zone_and_its_instances_change_alone(as_mei):
    async def view(days=10):
        return await as_mei(f"GET {EVENTS}/instance_view", start_time=NINE, end_time=NINE + days * DAY)

    body = times() | {"summary": "Stand-up", "recurrence": "FREQ=DAILY;COUNT=3"}
    for _ in range(2):
        series = (await as_mei(f"POST {EVENTS}", body, idempotency_key="k" * 32)).data["event"]
    first, second, third = (await view()).data["items"]
    assert int(third["start_time"]["timestamp"]) == NINE + 2 * DAY - 3600
    assert (await view(40)).code == 193103

    await as_mei(f"DELETE {EVENTS}/{first['event_id']}")
    start_alone = {"summary": "Demo", "start_time": {"timestamp": "1"}}
    changed = (await as_mei(f"PATCH {EVENTS}/{second['event_id']}", start_alone)).data["event"]
    assert (changed["is_exception"], changed["start_time"]) == (True, second["start_time"])
    assert sorted(item["summary"] for item in (await view()).data["items"]) == ["Demo", "Stand-up"]

    await as_mei(f"DELETE {EVENTS}/{series['event_id']}")
    assert (await view()).data == {}
    assert (await as_mei(f"DELETE {EVENTS}/{series['event_id']}")).code == 193003


async def test_bad_events_are_refused(as_mei):
    for mistake in (
        times(NINE * 1000, NINE * 1000),
        times(end=NINE - 1),
        {"start_time": {"timestamp": NINE}},
        {"start_time": {"date": "2027-03-12"}},
        {"start_time": {"timestamp": str(NINE), "timezone": "+08:00"}},
        {"recurrence": "RRULE:FREQ=DAILY"},
        {"recurrence": "FREQ=DAILY;COUNT=2;UNTIL=20280101T000000Z"},
        {"recurrence": "FREQ=WEEKLY;BYDAY=XX"},
    ):
        assert (await as_mei(f"POST {EVENTS}", times() | mistake)).code == 190002, mistake


async def test_only_the_organiser_deletes_an_event(feishu, as_mei, mei, clock):
    event = feishu.calendars.add(feishu.person("Lin"), "Review", clock.now(), guests=(mei,))
    assert (await as_mei(f"GET {EVENTS}/{event.id}")).data["event"]["summary"] == "Review"
    assert (await as_mei(f"DELETE {EVENTS}/{event.id}")).code == 193002


async def test_a_todo_changes_by_named_fields_and_is_listed_once_assigned(as_mei):
    due = {"timestamp": str(NINE * 1000), "is_all_day": True}
    task = (await as_mei("POST task/v2/tasks", {"summary": "Ship", "due": due})).data["task"]
    assert task["due"]["timestamp"] == str((NINE - 14 * 3600) * 1000)
    assert (await as_mei("GET task/v2/tasks")).data["items"] == []

    path = f"task/v2/tasks/{task['guid']}"
    await as_mei(f"POST {path}/add_members", {"members": [{"id": "ou_mei", "role": "assignee"}]})
    update = {"task": {"summary": "No", "completed_at": "1000"}, "update_fields": ["due", "completed_at"]}
    await as_mei(f"PATCH {path}", update)
    [listed] = (await as_mei("GET task/v2/tasks", completed="true")).data["items"]
    assert (listed["summary"], listed.get("due")) == ("Ship", None)
    assert (await as_mei(f"PATCH {path}", update)).code == 1470400


async def test_a_person_finds_and_reads_messages_where_the_bot_is_not(feishu, as_mei, mei):
    lin = feishu.person("Lin")
    shared = await lin.says("Budget is due", chat=feishu.group("Ops", [mei, lin], with_bot=False), wait=False)
    hidden, own = await lin.says("budget", wait=False), await mei.says("hello", wait=False)
    assert (await as_mei("POST search/v2/message", {"query": "budget"})).data["items"] == [shared.id]
    codes = [(await as_mei(f"GET im/v1/messages/{message.id}")).code for message in (shared, hidden, own)]
    assert codes == [0, 230050, 230027]


async def test_a_token_is_held_to_its_kind_its_scopes_and_its_life(feishu, as_mei):
    assert (await as_mei("GET search/v1/user", query="Lin")).code == 99991679
    feishu.authorisation.expire_tokens()
    assert (await as_mei("GET task/v2/tasks")).code == 99991677
    feishu.authorisation.revoke()
    assert (await as_mei("GET task/v2/tasks")).code == 99991668
    await as_mei.sign_in()
    assert (await as_mei("GET task/v2/tasks")).code == 99991663
