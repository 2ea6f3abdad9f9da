"""Commands that are typed in a group, outside its topics and within them."""

import json

import pytest

from tests.support.agent import texts


@pytest.fixture(params=["group", "topics"])
def where(request):
    return {"chat": request.getfixturevalue(request.param), "mention_bot": True}


async def answered_by(hosted, person, **where):
    """Only the assistant asks the model."""
    before = len(hosted.model.requests)
    await hosted.ask(person, "!say hello", **where)
    return "assistant" if len(hosted.model.requests) > before else "coder"


async def test_an_expert_chosen_at_the_top_level_gets_the_next_mention(hosted, mei, where):
    await hosted.start()
    earlier = await hosted.ask(mei, "hello", **where)
    assert "New conversations in this group go to coder" in await hosted.command(
        mei, "/expert coder", **where
    )
    await hosted.bot.restart()
    assert await answered_by(hosted, mei, **where) == "coder"
    assert "● coder" in await hosted.command(mei, "/expert", **where)
    assert await answered_by(hosted, mei, **where, reply_to=earlier) == "assistant"
    assert await answered_by(hosted, mei) == "assistant"


async def test_an_expert_chosen_in_a_topic_answers_only_there(hosted, mei, where):
    await hosted.start()
    in_topic = where | {"reply_to": await hosted.ask(mei, "hello", **where)}
    said = await hosted.command(mei, "/expert coder", **in_topic)
    assert (
        said == "Started a new conversation with coder in this topic. /resume 1 goes back to the one before."
    )
    assert await answered_by(hosted, mei, **in_topic) == "coder"
    assert await answered_by(hosted, mei, **where) == "assistant"


async def test_a_group_goes_from_an_attached_agent_to_a_hosted_one_and_back(hosted, mei, where):
    await hosted.start("watch")
    agent = await hosted.bot.attach()
    await mei.says("first", **where)
    assert texts(await agent.watch()) == ["first"]
    await agent.watch(timeout=0.001)
    await hosted.command(mei, "/expert coder", **where)
    assert await answered_by(hosted, mei, **where) == "coder"
    await hosted.command(mei, "/expert watch", **where)
    await mei.says("last", **where)
    assert texts(await agent.watch()) == ["last"]


async def test_members_reach_another_expert_only_once_the_owner_has_seen_its_reach(
    hosted, menu, mei, lin, where
):
    await hosted.start()
    await menu.press(await menu.send("/collab on", where["chat"]), "Let them")
    assert "stays as it is until you confirm" in await hosted.command(mei, "/expert coder", **where)
    card = await hosted.until(
        lambda: next((m for m in where["chat"].from_bot if "Change it" in m.buttons), None)
    )
    assert "Expert: coder" in card.text
    assert (await menu.press(card, "Change it", by=lin)).toast_type == "error"
    assert await answered_by(hosted, lin, **where) == "assistant"
    await menu.press(card, "Change it")
    assert await answered_by(hosted, lin, **where) == "coder"


@pytest.mark.parametrize("name", ["watch", "assistant"])
async def test_an_open_group_whose_settings_are_broken_is_mended_only_by_a_confirmation(
    hosted, menu, mei, group, name
):
    await hosted.start()
    await menu.press(await menu.send("/collab on", group), "Let them")
    broken = json.dumps({"defaults": {"expert": "assistant", "runtime": "gone"}})
    hosted.bot.rows("UPDATE chat_group SET settings = ?", broken)
    await menu.send(f"/expert {name}", group)
    card = await hosted.until(lambda: next((m for m in group.from_bot if "Change it" in m.buttons), None))
    await menu.press(card, "Change it")
    assert f"● {name}" in (await menu.send("/expert", group)).text


async def test_a_stop_at_the_top_level_drops_a_request_that_was_put_off(
    hosted, feishu, clock, mei, lin, group
):
    await hosted.start()
    remark = await lin.says("db-3 is at 98%", chat=group)
    feishu.faults.fail("get_message", status=502, times=None)
    asked = await mei.says("see this", reply_to=remark, mention_bot=True)
    assert "1 waiting message(s)" in await hosted.command(mei, "/stop", chat=group, mention_bot=True)
    assert await hosted.bot.decision_on(asked) == ("ignored", "stopped_while_waiting")


async def test_new_at_the_top_level_says_that_other_topics_keep_their_conversations(hosted, mei, where):
    await hosted.start()
    assert "Other topics keep theirs" in await hosted.command(mei, "/new", **where)


@pytest.mark.parametrize("command", ["/stop", "/interrupt"])
async def test_a_stop_at_the_top_level_ends_the_senders_own_work_and_tells_of_the_rest(
    hosted, menu, mei, lin, where, command
):
    await hosted.start("coder")
    await menu.press(await menu.send("/collab on", where["chat"]), "Let them")
    meis, lins = await hosted.begin(mei, "!hang", **where), await hosted.begin(lin, "!hang", **where)
    await hosted.eventually(lambda: hosted.turns() == ["running", "running"])

    said = await hosted.command(lin, command, **where)
    assert "your" in said and "Work goes on in 1 of this group's topics" in said
    assert (await hosted.ended(lins)).title == "Stopped"
    assert (await hosted.command(lin, command, **where)).startswith("Work goes on in 1")
    assert hosted.turns() == ["running", "cancelled"]

    await hosted.command(mei, command, **where)
    assert (await hosted.ended(meis)).title == "Stopped"
    assert await hosted.command(mei, command, **where) == "Nothing is running here."


async def test_status_tells_of_the_groups_busy_topics_and_of_a_wait_for_permission(hosted, mei, where):
    await hosted.start("coder")
    card = await hosted.begin(mei, "!ask make deploy", **where)
    await hosted.until(lambda: any(m.title == "Permission needed" for m in where["chat"].from_bot))
    assert "going on in 1 of this group's topics" in await hosted.command(mei, "/status", **where)
    assert "Waiting for permission." in await hosted.command(mei, "/status", **where, reply_to=card)
