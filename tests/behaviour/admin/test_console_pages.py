"""The console's pages of records, and the retries that they offer."""

import re
from contextlib import suppress
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from feishu.error_codes import RATE_LIMITED
from feishu.events import CARD_ACTION, MESSAGE_RECEIVED
from tests.support.agent import ToolError, texts
from tests.support.console import Console
from tests.support.idle import idle
from tests.support.model import hold
from tests.support.schedules import runs, schedule

MARKUP = '<img src=x onerror="alert(1)">{{ 7 * 7 }}'
NOT_IN_THE_CHAT = 230002
DOCUMENTED = (Path(__file__).parents[3] / "docs/metrics.md").read_text(encoding="utf-8")


@pytest.fixture
async def console(stopped_bot):
    """Not yet signed in."""
    async with Console(stopped_bot) as console:
        yield console


def broken(*_):
    raise RuntimeError("the handler broke")


async def undelivered(bot):
    return (await bot.call("delivery_list"))["deliveries"]


async def test_a_new_bot_has_every_page_in_both_languages_and_explains_a_wrong_address(bot, console):
    await console.sign_in()
    for path in (
        "/",
        "/sessions",
        "/tasks",
        "/activity",
        "/activity/undelivered",
        "/groups",
        "/incidents",
        "/notices",
    ):
        chinese, english = await console.get(path, lang="zh"), await console.get(path, lang="en")
        assert (chinese.status, english.status) == (200, 200)
        assert re.search("<h1>[\u4e00-\u9fff]+<", chinese.html) and re.search("<h1>[A-Za-z ]+<", english.html)
    for path, cause in {
        "/sessions/9": "no session 9",
        "/tasks/tk_none": "names no task",
        "/groups/oc_none": "never been watched",
        "/activity/story?key=om_none": "no record of that message",
        "/activity/story": "no event",
        "/activity?outcome=nice": "outcome is not valid",
        "/notices?cursor=" + "9" * 30: "cursor is not valid",
    }.items():
        shown = await console.request("GET", path)
        assert shown.status == 404 and cause in shown.text, path


async def test_events_are_found_by_any_chat_kind_and_outcome_page_by_page(
    bot, console, feishu, mei, lin, group, monkeypatch
):
    monkeypatch.setattr("handlers.admin.activity.events.PAGE_SIZE", 2)
    await mei.says(MARKUP)
    await mei.recalls(await mei.says("never mind"))
    await lin.says("let me in")
    for mention_bot in (False, True, False):
        await mei.says("in the group", chat=group, mention_bot=mention_bot)
    await feishu.push("something.odd_v1", {"chat_id": group.id})
    await idle()
    stored = bot.rows("SELECT key, chat_id, type, outcome FROM event ORDER BY id DESC")

    async def listed(cursor=None, **wanted):
        page = await bot.call("event_list", cursor=cursor, **wanted)
        rest = await listed(page["next_cursor"], **wanted) if page["next_cursor"] else []
        return [event["key"] for event in page["events"]] + rest

    for chat_id in (None, group.id):
        for kind in (None, MESSAGE_RECEIVED, "something.odd_v1"):
            for outcome in (None, "ignored", "accepted", "pending"):
                wanted = {"chat_id": chat_id, "type": kind, "outcome": outcome}
                matching = [
                    row for row in stored if all(wanted[name] in (None, row[name]) for name in wanted)
                ]
                assert await listed(**wanted) == [row["key"] for row in matching], wanted

    await console.sign_in()
    shown = await console.get("/activity", chat=mei.chat.id, outcome="accepted")
    assert MARKUP in shown.text and "<img src=x" not in shown.html and "in the group" not in shown.text


@pytest.mark.logs_errors
async def test_an_event_that_was_set_aside_is_handled_once_on_request(bot, agent, console, mei, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("handlers.chat.intake.text_for_agent", broken)
        message = await mei.says("hello")
    await console.sign_in()
    assert "Set aside 1" in (await console.get("/")).text
    assert "the handler broke" in (await console.get("/activity", outcome="failed")).text

    story = f"/activity/story?key={message.id}"
    assert "being handled again" in (await console.post("/activity/retry", on=story, id=message.id)).text
    assert texts(await agent.watch()) == ["hello"]
    again = await console.post("/activity/retry", on=story, id=message.id)
    assert "nothing to retry" in again.text and "the owner had it handled again" in again.text


@pytest.mark.logs_errors
async def test_a_click_that_was_set_aside_is_not_replayed(bot, agent, console, mei, monkeypatch):
    fields = [{"name": "key", "label": "Key"}]
    await agent.call("feishu_im_send_form", title="Key", fields=fields, receive_id=mei.open_id)
    monkeypatch.setattr("handlers.base.receiver.parse_action", broken)
    await mei.submits(mei.chat.last_card, {"Key": "secret"})
    (click,) = bot.rows("SELECT key, sealed FROM event WHERE type = ?", CARD_ACTION)
    assert click["sealed"] is None

    await console.sign_in()
    shown = await console.get("/activity/story", key=click["key"])
    assert "click again" in shown.text and "Handle again" not in shown.text
    with pytest.raises(ToolError, match="click again"):
        await bot.call("retry", id=click["key"])


async def test_a_failed_card_is_sent_again_as_it_last_stood(bot, console, feishu, clock, lin):
    feishu.faults.fail("send", code=RATE_LIMITED, status=429, retry_after=30)
    card = await bot.call(
        "feishu_im_send_progress", title="Work", steps=["one", "two"], receive_id=lin.open_id
    )
    await bot.call(
        "feishu_im_patch_progress",
        message_id=card["message_id"],
        current_step=1,
        step_updates=[{"index": 1, "detail": "Nearly there"}],
    )
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    await clock.advance(seconds=40)
    assert [one["state"] for one in await undelivered(bot)] == ["failed", "failed"]

    await console.sign_in()
    assert "not in that chat" in (await console.get("/activity/undelivered")).text
    for _ in range(2):
        shown = await console.post("/activity/retry", on="/activity/undelivered", id=card["message_id"])
        await clock.advance(seconds=2)
    assert "Only a failed or uncertain message" in shown.text and "Nothing is undelivered" in shown.text
    (arrived,) = lin.chat.from_bot
    assert "Nearly there" in arrived.text


async def test_an_update_is_not_sent_again_over_a_newer_one(bot, feishu, clock, mei):
    card = await bot.call(
        "feishu_im_send_progress", title="Work", steps=["one", "two"], receive_id=mei.open_id
    )
    feishu.faults.fail("patch", code=NOT_IN_THE_CHAT)
    for step in (1, 2):
        with suppress(ToolError):
            await bot.call(
                "feishu_im_patch_progress",
                message_id=card["message_id"],
                current_step=step,
            )
        await clock.advance(seconds=5)
    (update,) = await undelivered(bot)
    assert not update["can_retry"]
    with pytest.raises(ToolError, match="newer update"):
        await bot.call("retry", id=update["delivery_id"], may_double=True)


@pytest.mark.parametrize(("minutes", "copies"), [(10, 1), (61, 2)], ids=["within the hour", "past it"])
async def test_an_uncertain_message_doubles_only_with_consent(
    bot, console, feishu, clock, lin, minutes, copies
):
    feishu.faults.disconnect("send", after_applying=True)
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    with pytest.raises(ToolError, match="may or may not"):
        await bot.call("feishu_im_send", receive_id=lin.open_id, text="once")
    await clock.advance(minutes=minutes)
    (message,) = await undelivered(bot)
    name, doubles = message["delivery_id"], copies > 1
    assert (message["state"], message["text"], message["may_double"]) == ("uncertain", "once", doubles)

    await console.sign_in()
    story = f"/activity/story?key={name}"
    shown = await console.post("/activity/retry", on=story, id=name)
    assert ("Read the chat first" in shown.text) == ("Send anyway" in shown.text) == doubles
    if doubles:
        assert len(lin.chat.from_bot) == 1
        await console.post("/activity/retry", on=story, id=name, may_double="true")
    await idle()
    assert lin.unread() == ["once"] * copies
    told = (await console.request("GET", story)).text
    assert "was delivered. The owner had it sent again" in told and ("arrived twice" in told) == doubles


async def test_transcripts_mark_what_no_person_typed_and_work_can_be_stopped(
    hosted, console, model, clock, mei, monkeypatch
):
    bot = (await hosted.start()).bot
    await console.sign_in()
    model.when("hello", MARKUP)
    await hosted.ask(mei, "hello")
    made = await schedule(bot, schedule_type="session-prompt", session="1")
    await clock.advance(minutes=5)
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"] * 2)
    await bot.call("schedule_trigger", schedule_id=made)
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"] * 3)
    shown = await console.get("/sessions/1")
    assert re.findall(r"(Manual|Scheduled)? Succeeded", shown.text) == ["Manual", "Scheduled", ""]
    assert MARKUP in shown.text and "<img src=x" not in shown.html
    first_run = await console.get("/sessions/1", run=(await runs(bot, made))[0]["run_id"])
    assert "Manual" not in first_run.text and "Scheduled" in first_run.text

    monkeypatch.setattr("handlers.agents.transcripts.ENTRIES_PER_TURN", 1)
    assert "?turn=1&amp;before=1" in (await console.get("/sessions/1")).html
    earlier = await console.get("/sessions/1", turn="1", before="1")
    assert "hello" in earlier.text and MARKUP not in earlier.text

    model.when("slowly", hold("Halfway there."))
    model.when("tidy", hold("Tidying."))
    await hosted.begin(mei, "slowly")
    task = f"/tasks/{(await bot.call('task_submit', task='tidy up'))['task_id']}"
    await hosted.eventually(lambda: hosted.turns()[3:] == ["running"] * 2)
    await clock.advance(seconds=2)
    assert "Halfway there." in (await console.get("/sessions/1")).text
    overview = await console.get("/")
    assert "Running 2" in overview.text and "Runs 2" in overview.text and task in overview.html
    assert "The task was cancelled" in (await console.post(f"{task}/cancel", on=task)).text
    await console.post("/sessions/1/stop")
    await hosted.eventually(lambda: hosted.turns()[3:] == ["cancelled"] * 2)
    assert "tidy up" in (await console.get("/tasks")).text

    scraped = await (await bot.request("GET", "/metrics", token=bot.home.operator_token())).text()
    families = list(text_string_to_metric_families(scraped))
    values = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert values["larkwatch_runs_total", "success"] == 2
    assert values["larkwatch_fires_total", "ok"] == values["larkwatch_fire_lag_seconds_count",] == 1
    assert values["larkwatch_turns_total", "cancelled"] == 2
    assert values["larkwatch_acknowledgement_seconds_bucket", "3.0"] == 2
    assert values["larkwatch_decision_lag_seconds_count",] == len(bot.rows("SELECT id FROM event"))
    assert [family.name for family in families if f"`{family.name}" not in DOCUMENTED] == []


async def test_the_last_day_follows_the_hours(bot, feishu, clock, mei, lin):
    async def counts(measure):
        return [hour[measure] for hour in (await bot.call("last_day"))["hours"]]

    await mei.says("one")
    assert (await counts("events"))[-1] == 1
    await mei.says("two")
    await clock.advance(hours=2)
    await mei.says("three")
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    with pytest.raises(ToolError):
        await bot.call("feishu_im_send", receive_id=lin.open_id, text="lost")
    assert await counts("events") == [0] * 21 + [2, 0, 1]
    assert await counts("failures") == [0] * 23 + [1]
    await clock.jump(hours=23)
    assert await counts("events") == [1] + [0] * 23


async def test_a_group_shows_its_settings_and_incidents(on_call, console):
    await on_call.start(dedup=True, instructions=MARKUP)
    for _ in range(2):
        await on_call.alert("[FIRING] Disk is full on db-1")
    await console.sign_in()
    assert "On call On watch assistant" in (await console.get("/groups")).text
    shown = await console.get(f"/groups/{on_call.group.id}")
    assert "Merged within 1 h" in shown.text and MARKUP in shown.text and "<img src=x" not in shown.html
    assert re.search("Disk is full on db-1 .*Transcript Answered 2 ", shown.text)


@pytest.mark.logs_errors
async def test_a_notice_stays_read_until_it_is_repeated(bot, console, feishu, clock, mei):
    async def trouble():
        await clock.advance(seconds=1)
        await feishu.push(MESSAGE_RECEIVED, {"message": {"chat_id": mei.chat.id}})
        await idle()

    await trouble()
    await console.sign_in()
    assert "An event was set aside Unread" in (await console.get("/notices")).text
    seen = await bot.call("notice_list")
    shown = await console.post("/notices/1/mark", on="/notices?unread=1", is_read="True")
    assert "Nothing is unread" in shown.text
    await trouble()
    shown = await console.post("/notices/read", on="/notices", as_of=seen["as_of"])
    assert "set aside Unread" in shown.text and "2 times since" in shown.text
    assert await bot.call("notice_read_all") == {"unread": 0}
