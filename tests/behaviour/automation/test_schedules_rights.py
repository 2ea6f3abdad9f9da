"""A schedule never has more rights than those who made or edited it, then or now."""

import pytest

from tests.support.agent import ToolError
from tests.support.model import answer, call
from tests.support.schedules import Conversation, history, notices, read, reports, runs, schedule

PROMPTING = {"schedule_type": "session-prompt"}


@pytest.fixture
async def guest(hosted, lin):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    return Conversation(hosted, lin)


def last_turn(bot):
    query = "SELECT expert, acts_for_owner, policy FROM turn JOIN session ON session.id = session_id"
    return tuple(bot.rows(f"{query} WHERE chain > 0 ORDER BY turn.id")[-1].values())


@pytest.mark.parametrize("is_guest", [True, False], ids=["a guest", "a group"])
async def test_a_confined_session_widens_nothing(hosted, guest, mei, topics, group, tmp_path, is_guest):
    await Conversation(hosted, mei).says("This is session 1")
    other_topic = await mei.says("Elsewhere", chat=topics)
    confined = guest if is_guest else Conversation(hosted, mei, topics)
    made = await schedule(confined)
    before = await read(hosted.bot, made)
    for wider, named in (
        ({"task": {"agent": "coder"}}, "`agent`"),
        ({"task": {"runtime": "tester"}}, "`runtime`"),
        ({"task": {"workspace": str(tmp_path)}}, "`workspace`"),
        ({"task": {"permission_policy": "policy-allow"}}, "`permission_policy`"),
        ({"deliver_to": [other_topic.id]}, "`deliver_to`"),
        ({"deliver_to": ["notices"]}, "`deliver_to`"),
        ({"chat_id": group.id}, "`chat_id`"),
        (PROMPTING | {"session": "1"}, "`session`"),
    ):
        # Both go through one draft, so each kind of session tries one of them.
        with pytest.raises(ToolError, match=named):
            await (
                schedule(confined, **wider)
                if is_guest
                else confined.call("schedule_update", schedule_id=made, **wider)
            )
    assert (await hosted.bot.call("schedule_list"))["total_count"] == 1
    assert await read(hosted.bot, made) == before
    await hosted.clock.advance(minutes=5)
    assert last_turn(hosted.bot) == ("assistant", False, "default")


async def test_a_guest_cannot_see_or_touch_what_was_made_elsewhere(hosted, guest, lin):
    made = await schedule(hosted.bot, "daily 09:00", chat_id=lin.open_id)
    assert (await guest.call("schedule_list"))["total_count"] == 0
    for tool in ("schedule_get", "schedule_update", "schedule_trigger", "schedule_delete"):
        with pytest.raises(ToolError, match="names nothing that you can manage"):
            await guest.call(tool, schedule_id=made)


async def test_a_guest_cannot_touch_one_that_was_made_for_them_with_the_owners_rights(
    hosted, guest, lin, group
):
    await guest.says("Hello")
    made = await schedule(await hosted.bot.attach(), chat_id=lin.chat.id, deliver_to=[group.id])
    assert (await guest.call("schedule_list"))["total_count"] == 0
    for tool in ("schedule_get", "schedule_update", "schedule_trigger", "schedule_delete"):
        with pytest.raises(ToolError, match="names nothing that you can manage"):
            await guest.call(tool, schedule_id=made)


async def test_the_owners_edit_lends_a_guests_schedule_nothing(hosted, guest, mei, group):
    await Conversation(hosted, mei).says("This is session 1")
    made = await schedule(guest)
    for wider in (
        {"chat_id": group.id},
        {"deliver_to": [group.id]},
        {"task": {"agent": "coder"}},
        {"task": {"permission_policy": "policy-allow"}},
        PROMPTING | {"session": "1"},
    ):
        with pytest.raises(ToolError, match="cannot"):
            await hosted.bot.call("schedule_update", schedule_id=made, **wider)
    await hosted.bot.call("schedule_update", schedule_id=made, prompt="The owner's words")
    await hosted.bot.call("schedule_trigger", schedule_id=made)
    assert last_turn(hosted.bot) == ("assistant", False, "default")


async def test_a_topics_schedule_keeps_its_expert_when_the_topic_gets_another(hosted, mei, topics):
    await hosted.start()
    topic = Conversation(hosted, mei, topics)
    await schedule(topic, **PROMPTING)
    await hosted.command(mei, "/expert coder", **topic.where)
    await hosted.clock.advance(minutes=5)
    assert (last_turn(hosted.bot), len(reports(topics))) == (("assistant", False, "default"), 1)


async def test_only_the_operator_grants_policy_allow(hosted):
    await hosted.start()
    lenient = {"task": {"permission_policy": "policy-allow"}}
    agent, made = await hosted.bot.attach(), await schedule(hosted.bot, **lenient)
    with pytest.raises(ToolError, match="only the owner can grant"):
        await schedule(agent, **lenient)
    with pytest.raises(ToolError, match="only the owner can grant"):
        await agent.call("schedule_update", schedule_id=made, prompt="Other words")
    await hosted.clock.advance(minutes=5)
    assert last_turn(hosted.bot) == ("assistant", True, "policy-allow")


@pytest.mark.parametrize("kind", ["subtask", "session-prompt"])
async def test_a_policy_that_the_owner_withdraws_is_gone_at_the_next_fire(hosted, mei, kind):
    await hosted.start(assistant={"permissions": "policy-allow"})
    await schedule(Conversation(hosted, mei), schedule_type=kind)
    await hosted.bot.stop()
    await hosted.start()
    await hosted.clock.advance(minutes=5)
    assert last_turn(hosted.bot) == ("assistant", True, "default")


@pytest.mark.parametrize("kind", ["subtask", "session-prompt"])
async def test_runs_stop_when_access_expert_runtime_or_workspace_go(hosted, model, mei, lin, tmp_path, kind):
    (workspace := tmp_path / "shop").mkdir()
    expert = {"runtime": "scripted", "model": "small", "workspace": str(workspace)}
    await hosted.start(assistant=expert, allow_users=[lin.open_id], guest_expert="assistant")
    bot, settings = hosted.bot, dict(hosted.bot.settings)
    guests = await schedule(Conversation(hosted, lin), "daily 09:00", schedule_type=kind)
    owners = await schedule(Conversation(hosted, mei), "daily 09:00", schedule_type=kind)
    asked, runtime = len(model.requests), settings["runtimes"]["tester"]
    renamed = {"experts": {"other": expert}, "default_expert": "other", "guest_expert": "other"}
    # A schedule follows its expert to another model's endpoint, but not to a coding agent.
    moved = {"runtimes": {"new": runtime}, "experts": {"assistant": expert | {"runtime": "new"}}}
    for made, change, cause in (
        (guests, {"allow_users": []}, "its creator no longer has access"),
        (guests, {"guest_expert": "coder"}, "its creator may no longer reach the expert"),
        (owners, renamed, "the expert assistant is no longer"),
        (owners, moved, "the runtime scripted is no longer"),
    ):
        await bot.restart(**settings | change)
        assert (await bot.call("schedule_trigger", schedule_id=made))["status"].startswith(f"error: {cause}")

    await bot.restart(**settings)
    await bot.call("schedule_set_enabled", schedule_id=guests, enabled=True)
    workspace.rmdir()
    await hosted.clock.jump(hours=1)
    assert (await history(bot, guests))[-1] == (f"error: the workspace {workspace} is not a folder", "failed")
    assert (len(model.requests), len(notices(mei, "failed")), len(notices(lin, "failed"))) == (asked, 2, 1)
    assert (await read(bot, guests))["next_run_at"] == "2027-01-05T09:00:00+08:00"


async def test_a_run_may_make_a_one_shot_but_start_nothing_that_recurs(hosted, model):
    await hosted.start()
    paused = await schedule(hosted.bot, prompt="Paused")
    await hosted.bot.call("schedule_set_enabled", schedule_id=paused, enabled=False)
    made = await schedule(hosted.bot, "in 1m")
    model.will(
        call("schedule_create", spec="every 1m", prompt="Again"),
        call("schedule_set_enabled", schedule_id=paused, enabled=True),
        call("schedule_trigger", schedule_id=made),
        call("schedule_create", spec="in 1h", prompt="Once more"),
        answer("Done."),
    )
    await hosted.clock.advance(minutes=10)
    assert ["A scheduled run cannot" in result for result in model.requests[-1].results] == [True] * 3 + [
        False
    ]
    assert (len(await runs(hosted.bot, made)), (await hosted.bot.call("schedule_list"))["total_count"]) == (
        1,
        3,
    )


async def test_a_card_that_expires_is_not_a_person_asking(hosted, model):
    await hosted.start()
    await schedule(hosted.bot, "in 1m", **PROMPTING)
    model.will(call("feishu_im_send_confirm", title="Go on?", timeout_seconds=10), answer("Asked."))
    model.when("it has expired", call("schedule_create", spec="every 1m", prompt="Again"))
    await hosted.clock.advance(seconds=90)
    assert "cannot create or change a recurring schedule" in model.requests[-1].results[0]


async def test_paused_schedules_count_towards_a_conversations_limit(agent, mei, monkeypatch):
    await mei.says("Hello")
    await agent.watch()
    monkeypatch.setattr("handlers.automation.schedules.manager.MAX_SCHEDULES_PER_CONVERSATION", 2)
    first, _ = await schedule(agent), await schedule(agent)
    await agent.call("schedule_set_enabled", schedule_id=first, enabled=False)
    with pytest.raises(ToolError, match="which is the limit"):
        await schedule(agent)
    await agent.call("schedule_delete", schedule_id=first)
    assert await schedule(agent)
