"""Where a turn runs, and what becomes of it while its node is away."""

import pytest

from tests.behaviour.agents.test_tasks import repository_in
from tests.support.model import hold

pytestmark = pytest.mark.postgres


async def test_work_goes_to_a_node_with_room_and_its_session_stays_there(cluster, mei, topics):
    (b,) = await cluster.start("b", hosting="coder", max_agents=1)
    cards = [await b.hosted.begin(mei, "!hang", chat=topics, mention_bot=True) for _ in range(3)]
    (a,) = await cluster.start("a", hosting="coder", max_agents=1)
    await cluster.until(lambda: cluster.turns() == [("b", "running"), ("a", "running"), (None, "queued")])
    assert "Waiting for a free place" in cards[2].text
    assert [(n["agents"], n["runtimes"]) for n in (await a.call("status"))["nodes"]] == [
        (1, ["scripted", "tester"])
    ] * 2

    for card in cards[1:]:
        await mei.clicks(card, "Stop")
        await cluster.until(lambda: cluster.turns()[2][0] == "a")
    await mei.clicks(cards[0], "Stop")
    await cluster.until(lambda: {state for _, state in cluster.turns()} == {"cancelled"})
    await mei.says("!cwd", chat=topics, reply_to=cards[1], mention_bot=True)
    await cluster.until(lambda: cluster.turns()[3:] == [("a", "succeeded")])


async def test_a_conversation_waits_visibly_for_its_node_or_goes_on_once_that_is_forgotten(cluster, mei):
    (b,) = await cluster.start("b", hosting="coder")
    await b.hosted.ask(mei, "remember the milk")
    (a,) = await cluster.start("a", hosting="coder")
    await cluster.gone(b)

    card = await a.hosted.begin(mei, "!recall")
    assert "needs the machine b, which is offline" in card.text
    assert "needs the machine b" in str(await a.call("why", limit=1))
    assert "needs the machine b" in await a.hosted.command(mei, "/status")
    assert [(n["online"], n["waiting"]) for n in (await a.call("status"))["nodes"]] == [(True, 0), (False, 1)]
    await b.start()
    assert "remember the milk" in (await a.hosted.ended(card)).text

    await cluster.gone(b)
    card = await a.hosted.begin(mei, "never mind")
    await mei.clicks(card, "Stop")
    assert (await a.hosted.ended(card)).title == "Stopped"
    card = await a.hosted.begin(mei, "!cwd")
    assert (await a.call("node_forget", name="b"))["freed_sessions"] == 1
    await a.hosted.ended(card)
    assert cluster.turns()[-1] == ("a", "succeeded")


async def test_the_built_in_agent_moves_to_another_node_with_its_context(cluster, model, mei):
    (b,) = await cluster.start("b", hosting="assistant")
    model.will("Noted.")
    await b.hosted.ask(mei, "remember the milk")
    (a,) = await cluster.start("a", hosting="assistant")
    await cluster.gone(b)
    model.will("The milk.")
    await a.hosted.ask(mei, "what was it?")
    assert cluster.turns() == [("b", "succeeded"), ("a", "succeeded")]
    assert "remember the milk" in model.requests[-1].text


async def test_a_run_for_an_offline_node_follows_its_wake_policy(cluster, clock, model, mei, tmp_path):
    pinned = {"node": "b", "workspace": "repository"}  # Only b has it.
    (a,) = await cluster.start("a", hosting="assistant", assistant=pinned)
    for policy in ("skip", "wake", "catch_up"):
        await a.call(
            "schedule_create",
            name=policy,
            spec="0 9 * * *",
            schedule_type="subtask",
            task="Check CI",
            wake_policy=policy,
            chat_id=mei.open_id,
        )

    def runs():
        rows = a.rows("SELECT status, outcome FROM run ORDER BY schedule_id")
        return [row["outcome"] or row["status"].partition(":task")[0] for row in rows]

    await clock.advance(minutes=119)
    assert runs() == ["skipped:offline", "ok", "ok"]
    await clock.advance(minutes=1)
    assert runs() == ["skipped:offline", "skipped:offline", "ok"]
    assert [(n["name"], n["waiting"]) for n in (await a.call("status"))["nodes"]] == [("a", 0), ("b", 1)]

    (tmp_path / "b/repository").mkdir(parents=True)
    model.will("CI is green.")
    await cluster.start("b", hosting="assistant", assistant=pinned)
    await clock.advance(minutes=2)
    await cluster.until(lambda: runs() == ["skipped:offline", "skipped:offline", "success"])
    assert len(model.requests) == 1


async def test_a_turn_in_line_on_a_node_that_leaves_says_so(cluster, mei, topics):
    a, b = await cluster.start("a", "b", hosting="coder", coder={"node": "b"}, max_agents=1)
    await b.hosted.begin(mei, "!hang", chat=topics, mention_bot=True)
    await b.hosted.begin(mei, "!say later", chat=topics, mention_bot=True)
    await cluster.until(lambda: cluster.turns() == [("b", "running"), ("b", "queued")])
    await cluster.gone(b)
    await a.clock.advance(seconds=2)
    await cluster.until(lambda: any("needs the machine b" in one.text for one in topics.from_bot))
    assert cluster.turns() == [("b", "interrupted"), (None, "queued")]


async def test_a_task_gets_a_worktree_of_a_repository_that_only_its_node_has(cluster, model, tmp_path):
    (shop := tmp_path / "b/shop").mkdir(parents=True)
    repository_in(shop)
    a, b = await cluster.start("a", "b", hosting="assistant", assistant={"node": "b", "workspace": "shop"})
    model.will(working := hold())
    task = await a.call("task_submit", task="go", workspace="worktree")
    await cluster.until(working.reached.is_set)
    (copy,) = b.home.workspaces.glob("*/a.txt")
    assert (task["workspace"], copy.read_text()) == (str(copy.parent), "committed")
    working.release()
    await cluster.until(lambda: cluster.turns() == [("b", "succeeded")])


async def test_a_private_chat_goes_to_the_node_whose_only_agent_waits_for_permission(
    cluster, mei, topics, tmp_path
):
    (a,) = await cluster.start("a", hosting="coder", max_agents=1)
    await a.hosted.begin(mei, "!hang", chat=topics, mention_bot=True)
    await cluster.start("b", hosting="coder", max_agents=1)
    await a.hosted.begin(mei, f"!wait {tmp_path}/go !ask make", chat=topics, mention_bot=True)
    await a.hosted.begin(mei, "!say Here")
    await cluster.until(lambda: cluster.turns() == [("a", "running"), ("b", "running"), (None, "queued")])
    (tmp_path / "go").touch()
    await cluster.until(lambda: cluster.turns()[1:] == [("b", "running"), ("b", "succeeded")])


async def test_a_follow_up_steers_a_turn_on_another_node(cluster, mei, tmp_path):
    _, a = await cluster.start("b", "a", hosting="coder", coder={"node": "b"}, flags=["--steering"])
    card = await a.hosted.begin(mei, f"!say Building. !work {tmp_path}/go")
    await cluster.until(lambda: "Building." in card.text)
    for number in range(2):
        message = await mei.says(f"!say Follow-up {number}.")
        await cluster.until(lambda: list(message.reactions.values()) == ["OnIt"])  # noqa: B023
    (tmp_path / "go").touch()
    await cluster.until(lambda: cluster.turns() == [("b", "succeeded")])
    await cluster.until(lambda: "Follow-up 0.Follow-up 1." in mei.last_card.text)
