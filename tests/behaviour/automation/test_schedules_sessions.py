"""Schedules that prompt a session: reuse, rotation, waking and sleeping."""

import pytest

from tests.support.agent import ToolError
from tests.support.idle import idle
from tests.support.model import answer, hold
from tests.support.schedules import Conversation, history, read, reports, runs, schedule

DONE = ("ok", "success")


@pytest.fixture
async def chat(hosted, mei):
    await hosted.start()
    chat = Conversation(hosted, mei)
    await chat.says("My port is 8081")
    return chat


async def prompting(chat, spec="every 5m", **settings):
    made = await chat.call(
        "schedule_create", spec=spec, prompt="Check", schedule_type="session-prompt", **settings
    )
    return made["schedule_id"]


async def test_a_reused_session_is_woken_with_its_context_and_knows_its_own_report(hosted, model, mei, chat):
    made = await prompting(chat, "every 1h")
    model.will(answer("Port is open."))
    await hosted.clock.advance(hours=1)
    assert (await history(hosted.bot, made), "8081" in model.requests[-1].text) == ([DONE], True)
    assert "Port is open." in reports(mei.chat)[0].text
    await chat.says("Thanks")
    assert model.requests[-1].text.count("Port is open.") == 1


async def test_after_new_it_prompts_the_conversations_new_session(hosted, model, mei, chat):
    await prompting(chat)
    await hosted.command(mei, "/new")
    await chat.says("My port is now 9090")
    await hosted.clock.advance(minutes=5)
    request = model.requests[-1]
    assert ("scheduled run" in request.prompt, "9090" in request.text, "8081" in request.text) == (
        True,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("settings", "sessions"),
    [
        ({"run_mode": "new-session-per-run"}, "23456"),
        ({"rotate_after_runs": 2}, "11223"),
        ({"rotate_after": "15m"}, "11122"),
    ],
)
async def test_a_run_gets_a_fresh_session_and_the_conversation_keeps_its_own(
    hosted, model, chat, settings, sessions
):
    made = await prompting(chat, **settings)
    await hosted.clock.advance(minutes=25)
    assert "".join(run["session_id"] for run in await runs(hosted.bot, made)) == sessions
    assert "8081" not in model.requests[-1].text
    await chat.says("Which port?")
    assert "8081" in model.requests[-1].text


async def test_stop_after_run_reports_and_sleeps_and_skip_then_leaves_it_asleep(hosted, mei, chat):
    made = await prompting(chat, stop_after_run=True, wake_policy="skip")
    await hosted.clock.advance(minutes=5)
    assert (len(reports(mei.chat)), await hosted.states()) == (1, ["asleep"])
    await hosted.clock.advance(minutes=5)
    assert await history(hosted.bot, made) == [DONE, ("skipped:offline", None)]
    assert await hosted.states() == ["asleep"]


async def test_reminders_that_we_posted_while_it_was_busy_come_as_one(hosted, model, mei, chat):
    made = await chat.call("feishu_schedule_create", label="water", cron="*/4 * * * *")
    model.will(slow := hold())
    await hosted.begin(mei, "Something long")
    await hosted.clock.advance(minutes=11)
    slow.release()
    await idle()
    assert "1 earlier fires" in model.requests[-1].prompt
    assert await history(hosted.bot, made["id"]) == [DONE, DONE]


@pytest.mark.parametrize("rotate_after_runs", [3, 0], ids=["rotated", "compacted"])
@pytest.mark.parametrize("fires", [20, pytest.param(500, marks=pytest.mark.slow)])
async def test_a_reused_session_outlasts_its_models_window(hosted, model, fires, rotate_after_runs):
    model.window, prompt = 32_000, "Check this. " * 300  # Twenty of these do not fit beside the tools.
    await hosted.start(
        runtimes={"scripted": {"kind": "model", "base_url": model.url, "context_tokens": model.window}},
        experts={"assistant": {"runtime": "scripted", "model": "small"}},
    )
    settings = {"schedule_type": "session-prompt", "rotate_after_runs": rotate_after_runs, "deliver_to": []}
    await schedule(hosted.bot, "every 1m", prompt, **settings)
    await hosted.clock.advance(minutes=fires)
    outcomes = hosted.bot.rows("SELECT outcome, COUNT(*) AS runs FROM run GROUP BY 1")
    assert outcomes == [{"outcome": "success", "runs": fires}]
    was_compacted = any(not request.tools for request in model.requests)
    assert (model.rejections, was_compacted) == ([], not rotate_after_runs)


async def test_a_session_goes_by_its_chats_name_while_that_fits_one(hosted, feishu, mei, topics, chat):
    async def prompted(name):
        made = await schedule(hosted.bot, schedule_type="session-prompt", session=name)
        return (await read(hosted.bot, made))["chat_id"]

    await hosted.ask(mei, "one", chat=topics, mention_bot=True)
    assert [await prompted("mei"), await prompted("Ops")] == [mei.chat.id, topics.id]
    await hosted.ask(mei, "two", chat=topics, mention_bot=True)
    await hosted.ask(mei, "hi", chat=feishu.group("Mei", members=[mei]), mention_bot=True)
    for name in ("Ops", "Mei"):
        with pytest.raises(ToolError, match="Several"):
            await prompted(name)


async def test_a_named_model_gets_a_session_of_its_own_until_it_is_changed(hosted, model, chat):
    async def run():
        await hosted.clock.advance(minutes=5)
        return model.requests[-1].body["model"], model.requests[-1].text.count("No person typed")

    made = await prompting(chat, task={"model": "large"})
    assert [await run(), await run()] == [("large", 1), ("large", 2)]
    assert "8081" not in model.requests[-1].text
    same = await hosted.bot.call("schedule_update", schedule_id=made, task={"agent": "assistant"})
    assert (same["own_session"], await run()) == ({"agent": "assistant", "model": "large"}, ("large", 3))
    await hosted.bot.call("schedule_update", schedule_id=made, task={"model": "huge"})
    assert await run() == ("huge", 1)
    await hosted.bot.call("schedule_update", schedule_id=made, session="Mei")
    assert (await run(), "8081" in model.requests[-1].text) == (("small", 1), True)


async def test_a_group_neither_picks_a_sessions_expert_nor_learns_names_or_folders(hosted, mei, topics, chat):
    member = Conversation(hosted, mei, topics)
    with pytest.raises(ToolError, match="`agent` cannot be changed"):
        await prompting(member, task={"agent": "coder"})
    for name in ("Mei", "Nobody"):
        with pytest.raises(ToolError, match="must be your own"):
            await prompting(member, session=name)
    agent = await hosted.bot.attach()
    made = await agent.call("schedule_create", spec="daily 9:00", prompt="Check", reply_to=member.first.id)
    seen = await member.call("schedule_get", schedule_id=made["schedule_id"])
    assert ("execution" in made, "execution" in seen["schedule"]) == (True, False)


async def test_it_reads_back_what_it_would_run_with_or_what_would_stop_it(hosted, mei, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    bot = (await hosted.start(assistant={"workspace": str(shop)})).bot
    made = [await schedule(bot, schedule_type=kind) for kind in ("subtask", "session-prompt")]
    expected = {
        "expert": "assistant",
        "runtime": "scripted",
        "model": "small",
        "permission_policy": "default",
    }
    assert [(await read(bot, one))["execution"] for one in made] == [expected | {"workspace": str(shop)}] * 2
    shop.rmdir()
    assert (await read(bot, made[0]))["execution"] == {"obstacle": f"the workspace {shop} is not a folder"}
