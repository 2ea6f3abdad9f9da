"""Tasks, through their tools and the command line."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from typer.testing import CliRunner

from bot.cli.app import app
from bot.protocol import CALL_HEADER
from core.errors import Refusal
from tests.support.agent import ToolError
from tests.support.idle import idle
from tests.support.model import answer, call, fail, hold
from tests.support.repositories import git, repository_in

pytestmark = pytest.mark.usefixtures("large_chunks")


@pytest.fixture
async def submit(hosted):
    await hosted.start(max_agents=1)
    return lambda task, **arguments: hosted.bot.call("task_submit", task=task, **arguments)


@pytest.fixture
def shop(tmp_path):
    return repository_in(tmp_path / "shop")


async def test_a_temporary_folder_goes_and_a_given_one_stays(hosted, submit, shop):
    done = await hosted.finished(await submit("!cwd", agent="coder"))
    assert (done["status"], done["summary"]) == ("succeeded", done["workspace"])
    assert not list(hosted.bot.home.workspaces.iterdir())
    done = await hosted.finished(await submit("!cwd", agent="coder", workspace=str(shop)))
    assert done["summary"] == str(shop) and (shop / "a.txt").exists()
    assert hosted.bot.rows("SELECT id FROM session WHERE awake_on IS NOT NULL") == []


@pytest.mark.parametrize(("workspace", "is_kept"), [(None, True), ("temporary", False)])
async def test_what_a_task_made_stays_unless_its_folder_was_to_be_temporary(
    hosted, submit, workspace, is_kept
):
    done = await hosted.finished(
        await submit("!sh echo found > report.md", agent="coder", workspace=workspace)
    )
    assert done["status"] == "succeeded"
    assert [path.name for path in hosted.bot.home.workspaces.glob("*/*")] == ["report.md"] * is_kept


async def test_a_task_in_its_sessions_workspace_leaves_that_in_place(hosted, submit, mei):
    use = await hosted.caller(mei)
    workspace = hosted.bot.home.workspaces / "1"
    (workspace / "draft.txt").write_text("a day's work")
    await hosted.finished(await use("task_submit", task="go", workspace=str(workspace)))
    assert (workspace / "draft.txt").exists()


@pytest.mark.parametrize("is_changed", [False, True])
async def test_a_worktree_stays_only_if_it_holds_work(hosted, submit, model, shop, is_changed):
    model.will(working := hold())
    task = await submit("go", workspace=f"worktree:{shop}")
    await hosted.eventually(working.reached.is_set)
    copy = Path(task["workspace"], "a.txt")
    assert await asyncio.to_thread(copy.read_text) == "committed"
    if is_changed:
        await asyncio.to_thread(copy.write_text, "changed")
    working.release()
    done = await hosted.finished(task)
    assert (os.access(copy, os.F_OK), done["branch"] in git(shop, "branch")) == (is_changed, is_changed)
    assert (shop / "a.txt").read_text() == "committed"


async def test_a_worktree_is_never_of_a_repository_around_the_workspace(
    hosted, submit, mei, topics, tmp_path
):
    repository_in(tmp_path)
    use = await hosted.caller(mei, chat=topics, mention_bot=True)
    with pytest.raises(ToolError, match="top folder of a git repository"):
        await use("task_submit", task="go", workspace=f"worktree:{hosted.bot.home.workspaces / '1'}")


async def test_bad_requests_name_their_argument(submit):
    for name, value in [
        ("agent", "codr"),
        ("agent", "watch"),
        ("runtime", "nope"),
        ("workspace", "relative"),
        ("workspace", "worktree:"),
        ("permission_policy", "ask"),
        ("timeout_seconds", 0),
    ]:
        with pytest.raises(ToolError, match=f"`{name}`"):
            await submit("go", **{name: value})


async def test_each_ending_is_its_own_record(hosted, submit, model, clock):
    model.when("slowly", hold("Half"))
    model.when("badly", fail(401))
    timed_out, cancelled, interrupted = [await submit("slowly", timeout_seconds=s) for s in (60, 600, 600)]
    failed, succeeded = await submit("badly"), await submit("well")
    await clock.advance(seconds=60)
    assert (await hosted.bot.call("task_cancel", task_id=cancelled["task_id"]))["status"] == "cancelled"
    assert (await hosted.bot.call("task_cancel", task_id=succeeded["task_id"]))["status"] == "succeeded"
    await hosted.bot.kill()
    await hosted.bot.start()

    records = [await hosted.finished(task) for task in (timed_out, cancelled, interrupted, failed, succeeded)]
    assert [(r["status"], r["summary"], r["error"] is not None) for r in records] == [
        ("timed_out", "Half", True),
        ("cancelled", "Half", False),
        ("interrupted", "Half", True),
        ("failed", None, True),
        ("succeeded", "OK.", False),
    ]
    assert len(model.requests) == 5


async def test_a_queued_task_can_be_cancelled_and_its_time_runs_only_once_it_starts(hosted, submit, clock):
    running = await submit("!hang", agent="coder")
    await hosted.eventually(lambda: hosted.turns() == ["running"])
    doomed, patient = [await submit("go", agent="coder", timeout_seconds=5) for _ in range(2)]
    await clock.advance(minutes=1)
    assert (await hosted.bot.call("task_cancel", task_id=doomed["task_id"]))["status"] == "cancelled"
    assert hosted.turns() == ["running", "cancelled", "queued"]
    await hosted.bot.call("session_stop", session_id="1")
    assert [(await hosted.finished(task))["status"] for task in (running, patient)] == [
        "cancelled",
        "succeeded",
    ]


async def test_a_denial_fails_a_task_by_name_and_only_the_operator_grants_more(hosted, submit, mei):
    denied = await hosted.finished(await submit("!insist rm -rf build", agent="coder"))
    assert (denied["status"], denied["error"]) == ("failed", "Permission was denied for: rm -rf build")
    assert mei.chat.from_bot == []
    wider = {"agent": "coder", "permission_policy": "policy-allow"}
    with pytest.raises(ToolError, match="only the owner can grant"):
        await (await hosted.bot.attach()).call("task_submit", task="go", **wider)
    allowed = await hosted.finished(await submit("!insist rm -rf build", **wider))
    assert allowed["summary"] == "allowed: rm -rf build"


async def test_a_stream_waits_for_news_and_ends_with_the_task(hosted, submit, model, clock):
    model.will(working := hold("One.", then=" Two."))
    task, agent = await submit("count"), await hosted.bot.attach()
    first = await agent.call("task_stream", task_id=task["task_id"])
    assert [event["kind"] for event in first["events"]] == ["prompt", "text"] and not first["terminal"]

    more, began = {"task_id": task["task_id"], "from_seq": first["next_seq"]}, clock.now()
    assert (await agent.call("task_stream", **more))["events"] == []
    assert (clock.now() - began).seconds == 25
    waiting = await agent.begin("task_stream", **more)
    working.release()
    last = await waiting
    assert ([event["text"] for event in last["events"]], last["terminal"]) == ([" Two."], True)


async def test_the_list_comes_in_pages_the_newest_first(hosted, submit, monkeypatch):
    monkeypatch.setattr("handlers.agents.task_tools.PAGE_SIZE", 2)
    for name in "abcd":
        await submit(name)
    first = await hosted.bot.call("task_list")
    await submit("e")
    second = await hosted.bot.call("task_list", cursor=first["next_cursor"])
    assert [task["task"] for task in first["tasks"] + second["tasks"]] == list("dcba")
    assert (first["has_more"], second["has_more"]) == (True, False)


async def test_a_repeated_key_submits_once_even_across_a_restart(hosted, submit, model):
    async def submit_once():
        bot = hosted.bot
        options = {"token": bot.home.operator_token(), "headers": {CALL_HEADER: "k"}, "json": {"task": "go"}}
        return await (await bot.request("POST", "/api/task_submit", **options)).json()

    first = await hosted.finished(await submit_once())
    await hosted.bot.restart()
    assert await submit_once() == first
    assert len(model.requests) == 1


async def test_tasks_start_tasks_only_three_deep(hosted, submit, model):
    model.when("delegate", call("task_submit", task="delegate"), lambda request: request.results[0])
    await submit("delegate")
    await idle()
    tasks = (await hosted.bot.call("task_list"))["tasks"]
    assert len(tasks) == 3 and "only 3 deep" in tasks[0]["summary"]


@pytest.mark.parametrize("has_conversation", [True, False])
async def test_an_answer_to_its_card_never_revives_a_task(hosted, submit, model, mei, has_conversation):
    if has_conversation:
        await hosted.ask(mei, "hello")
    model.will(call("feishu_im_send_confirm", title="Restart db-3?"), answer("Asked."))
    await hosted.finished(await submit("check"))
    click = await mei.clicks(mei.last_card, "Confirm")
    sessions = [row["session_id"] for row in hosted.bot.rows("SELECT session_id FROM turn ORDER BY id")]
    assert (click.toast, sessions) == (
        ("Confirmed.", [1, 2, 1]) if has_conversation else ("This card has expired.", [1])
    )


async def test_the_command_line(hosted, submit, model, mei, shop, monkeypatch):
    monkeypatch.setattr("bot.cli.api.read_state", lambda home: hosted.bot)
    monkeypatch.chdir(shop)

    async def larkwatch(*arguments, status=0):
        result = await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)
        assert result.exit_code == status
        return result.stdout

    model.will(answer("Fine\x1b[2J."), fail(401), hold())
    assert "Fine\ufffd[2J." in await larkwatch("task", "submit", "check", "--wait", "--workspace", ".")
    failed = json.loads(await larkwatch("task", "submit", "again", "--wait", "--json", status=1))
    assert failed["error"] in await larkwatch("task", "show", failed["task_id"])
    assert "[prompt]" in await larkwatch("task", "logs", failed["task_id"])
    assert json.loads(await larkwatch("task", "logs", failed["task_id"], "--json"))["seq"] == 0
    slow = (await larkwatch("task", "submit", "slowly")).strip()
    await idle()
    assert "cancelled" in await larkwatch("task", "cancel", slow)
    rows = (await larkwatch("task", "list")).splitlines()[1:]
    assert [row.split()[1] for row in rows] == ["cancelled", "failed", "succeeded"]
    assert str(shop) in await larkwatch("session", "show", "1")
    with pytest.raises(Refusal, match="`larkwatch task list`"):
        await larkwatch("task", "show", "1")

    model.will(hold("So far"))
    card = await hosted.begin(mei, "hello")
    assert (await larkwatch("session", "list")).splitlines()[1].split()[:3] == ["4", "running", "assistant"]
    assert "is being stopped" in await larkwatch("session", "stop", mei.chat.id)
    await hosted.ended(card)
    assert "So far" in await larkwatch("session", "show", mei.chat.id)
    assert json.loads(await larkwatch("session", "list", "--all", "--json"))["total_count"] == 4
