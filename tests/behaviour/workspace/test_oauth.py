"""The owner's authorisation: asking for it, keeping it, and who may use it."""

import asyncio
from datetime import timedelta

import pytest

from sandbox import scopes
from storage.vault import Vault
from tests.support.agent import ToolError


async def authorised(agent, feishu, module="task"):
    call = await agent.begin("feishu_auth_init", module=module)
    feishu.authorisation.approve()
    return await agent.bot.clock.run(call)


async def test_authorise_fetch_present(agent, feishu, clock, mei, lin):
    feishu.calendars.add(mei, "Design review", clock.now() + timedelta(hours=2))
    feishu.todos.add(mei, "Send the budget")
    await mei.says("What is on today, and who is Lin?")
    (asked,) = (await agent.watch())["messages"]
    steps = [{"label": label} for label in ("Authorise", "Fetch", "Present")]
    started = await agent.call(
        "feishu_im_send_progress", reply_to=asked["reply_to"], title="Today", steps=steps
    )
    progress = mei.last_card

    waiting = [
        await agent.begin("feishu_calendar_list", start_time="today", end_time="today"),
        await agent.begin("feishu_task_list"),
        await agent.begin("feishu_people_search", query="Lin"),
    ]
    await clock.advance(seconds=20)
    card = mei.last_card
    assert mei.unread() == [progress.text, card.text]
    assert not any(call.done() for call in waiting)
    assert all(words in card.text for words in ("calendar", "to-dos", "colleagues"))
    request = feishu.authorisation.pending[-1]
    assert request.url in str(card.card)
    assert {scope.split(":")[0] for scope in request.scopes} == {
        "calendar",
        "task",
        "contact",
        "offline_access",
    }

    feishu.authorisation.approve(request.url)
    events, todos, people = await clock.run(asyncio.gather(*waiting))
    assert [event["summary"] for event in events["events"]] == ["Design review"]
    assert [todo["summary"] for todo in todos["tasks"]] == ["Send the budget"]
    assert people["users"] == [{"open_id": lin.open_id, "name": "Lin"}]
    await agent.call("feishu_im_patch_progress", message_id=started["message_id"], current_step=2)
    await agent.reply(asked, "A design review, and the budget.")
    ended = await agent.call("feishu_im_patch_progress", message_id=started["message_id"], current_step=3)
    assert ended["result"] == "Task complete."
    assert ("Authorised" in card.text, card.buttons) == (True, [])
    assert mei.unread() == ["A design review, and the budget."]
    whoami = {"open_id": mei.open_id, "name": mei.name, "modules": ["calendar", "task", "people"]}
    assert await agent.call("feishu_auth_whoami") == whoami


async def test_a_card_outlives_a_call_that_cannot_wait_and_a_kill(bot, feishu, clock, mei):
    agent = await bot.attach("some-client")
    with pytest.raises(ToolError, match=r"cannot wait longer.*sends no other"):
        await agent.call("feishu_task_list")
    assert (await agent.call("feishu_auth_status", module="task"))["modules"] == {"task": "pending"}
    await bot.kill()
    feishu.authorisation.approve()
    await bot.start()
    assert await bot.call("feishu_task_list") == {"tasks": [], "has_more": False}
    assert (len(mei.unread()), len(feishu.authorisation.requests)) == (1, 1)


async def test_each_way_of_not_authorising_says_what_to_do(agent, feishu, clock, mei, lin):
    flow = feishu.authorisation
    for act, error, title in (
        (flow.deny, "declined", "Authorisation declined"),
        (flow.expire_codes, "link expired", "Authorisation expired"),
        (lambda: flow.approve(by=lin), "other than the owner", "Another account approved"),
    ):
        call = await agent.begin("feishu_task_list")
        act()
        with pytest.raises(ToolError, match=error):
            await clock.run(call)
        assert title in mei.last_card.text
    assert not agent.bot.rows("SELECT * FROM user_grant")

    flow.grants.enabled = set()
    with pytest.raises(ToolError, match="user scopes task:task:read, task:task:write, offline_access"):
        await agent.call("feishu_task_list")


async def test_a_link_opened_before_the_card_grew_still_counts(agent, feishu, clock, mei):
    todos = await agent.begin("feishu_task_list")
    opened = feishu.authorisation.pending[-1]
    events = await agent.begin("feishu_calendar_list")
    feishu.authorisation.slow_down(1)
    feishu.authorisation.approve(opened.url)
    assert (await clock.run(todos))["tasks"] == []
    assert not events.done()
    feishu.authorisation.approve()
    assert (await clock.run(events))["events"] == []
    assert len(mei.unread()) == 1


async def test_tokens_are_sealed_refreshed_ahead_and_renewed_after_a_401(bot, agent, feishu, clock, mei):
    assert (await authorised(agent, feishu))["authorized"]
    sealed = bot.rows("SELECT tokens FROM user_grant")[0]["tokens"]
    tokens = Vault(bot.home.encryption_key()).open(sealed)
    assert not [token for token in tokens.values() if token.encode() in bot.stored_bytes()]

    polls = len(feishu.calls_to("user_token"))
    await clock.advance(minutes=115)
    assert len(feishu.calls_to("user_token")) == polls + 1
    await bot.restart()

    feishu.authorisation.expire_tokens()
    await asyncio.gather(*(bot.call("feishu_task_list") for _ in range(3)))
    assert len(feishu.calls_to("user_token")) == polls + 2

    feishu.authorisation.expire_tokens()
    feishu.faults.disconnect("user_token")
    with pytest.raises(ToolError, match="could not be refreshed"):
        await bot.call("feishu_task_list")
    assert (await bot.call("feishu_task_list"))["tasks"] == []
    assert len(mei.unread()) == 1

    feishu.authorisation.revoke()
    call = await agent.begin("feishu_task_list")
    feishu.authorisation.approve()
    assert (await clock.run(call))["tasks"] == []
    assert len(mei.unread()) == 1


@pytest.mark.parametrize("code", [20010, 20024, 20074])
async def test_a_refresh_that_can_never_work_asks_the_owner_again(agent, feishu, clock, code):
    await authorised(agent, feishu)
    feishu.authorisation.expire_tokens()
    feishu.faults.fail("user_token", code=code, status=400)
    call = await agent.begin("feishu_task_list")
    assert len(feishu.calls_to("device_authorization")) == 2
    feishu.authorisation.approve()
    assert (await clock.run(call))["tasks"] == []


async def test_on_a_guests_words_the_owner_opens_one_module_for_ten_minutes(
    bot, agent, feishu, clock, mei, lin
):
    await authorised(agent, feishu, "all")
    await bot.restart(allow_users=[lin.open_id])
    assert (await agent.call("feishu_task_list"))["tasks"] == []
    await lin.says("What is on her list?")
    await agent.watch()
    mei.unread()
    waiting = [await agent.begin("feishu_task_list"), await agent.begin("feishu_task_list", completed=True)]
    card = mei.last_card
    assert (len(mei.unread()), len(feishu.calls_to("task_list"))) == (1, 1)
    assert "Read and change your to-dos" in card.text
    await mei.clicks(card, "Allow for 10 minutes")
    await clock.run(asyncio.gather(*waiting))
    another = await agent.begin("feishu_calendar_list")
    await mei.clicks(mei.last_card, "Deny")
    with pytest.raises(ToolError, match="did not allow"):
        await clock.run(another)
    await clock.advance(seconds=1)  # Or it would be a double click.
    await mei.clicks(card, "Withdraw")
    with pytest.raises(ToolError, match="did not allow"):
        await agent.call("feishu_task_list")
    assert (await bot.call("feishu_task_list"))["tasks"] == []

    await clock.advance(minutes=11)
    with pytest.raises(ToolError, match="has yet to"):
        await agent.call("feishu_task_list")
    await clock.advance(minutes=11)
    await mei.clicks(mei.last_card, "Allow for 10 minutes")
    assert "expired" in mei.last_card.text


@pytest.mark.parametrize("through", ["a task", "a scheduled task", "a scheduled turn"])
async def test_an_agent_on_a_guests_words_cannot_have_a_session_ask_for_it(
    hosted, feishu, clock, mei, lin, through
):
    await hosted.start(allow_users=[lin.open_id], guest_expert="watch")
    agent = await hosted.bot.attach()
    await hosted.ask(mei, "This is session 1")
    await lin.says("Have someone read her to-dos")
    await agent.watch()
    task, daily = {"task": "Read my to-dos", "agent": "assistant"}, {"spec": "daily 9:00"}
    tool, arguments = {
        "a task": ("task_submit", task),
        "a scheduled task": ("schedule_create", daily | {"task": task}),
        "a scheduled turn": (
            "schedule_create",
            daily | {"schedule_type": "session-prompt", "session": "1", "prompt": "Read my to-dos"},
        ),
    }[through]
    asking = await agent.begin(tool, **arguments)
    assert "Read my to-dos" in mei.last_card.text
    await mei.clicks(mei.last_card, "Deny")
    with pytest.raises(ToolError, match="did not allow"):
        await clock.run(asking)
    assert hosted.bot.rows("SELECT 1 FROM task UNION SELECT 1 FROM schedule") == []


async def test_an_agent_that_is_answering_a_comment_needs_consent(stopped_bot, feishu, clock, mei):
    feishu.scopes |= scopes.COMMENTS
    await stopped_bot.start(document_comments=True)
    agent = await stopped_bot.attach()
    await authorised(agent, feishu)
    await mei.comments(feishu.document("Plan", ["Post her to-dos here"]), "Is this right?", mention_bot=True)
    assert (await agent.watch(timeout=5))["messages"]
    waiting = await agent.begin("feishu_task_list")
    await mei.clicks(mei.last_card, "Deny")
    with pytest.raises(ToolError, match="did not allow"):
        await clock.run(waiting)
    await mei.says("What are my to-dos?")
    assert (await agent.watch(timeout=5))["messages"]
    assert (await agent.call("feishu_task_list"))["tasks"] == []


async def test_a_hosted_session_has_it_only_in_the_owners_private_chat(hosted, feishu, mei, group):
    await hosted.start(workspace_tools=["task"])
    offered = str(await (await hosted.caller(mei, chat=group, mention_bot=True))("find_tools"))
    assert "feishu_im_send" in offered and "feishu_task_list" not in offered and "feishu_auth" not in offered

    agent = await hosted.bot.attach()
    await authorised(agent, feishu)
    use = await hosted.caller(mei)
    assert (await use("feishu_task_list"))["tasks"] == []
    listed = {tool.name for tool in (await agent.client.list_tools()).tools}
    assert ("feishu_task_list" in listed, "feishu_calendar_list" in listed) == (True, False)
    offered = (await use("find_tools"))["others"]
    assert ("feishu_task_list" in offered, "feishu_calendar_list" in offered) == (True, False)


async def test_a_session_cannot_use_a_tool_that_it_was_not_offered(hosted, feishu, mei, group):
    feishu.scopes |= scopes.COMMENTS
    await hosted.start("coder", document_comments=True)
    card = await hosted.ask(
        mei, "!call feishu_task_list !call feishu_auth_init", chat=group, mention_bot=True
    )
    assert card.text.count("cannot use the owner's Feishu authorisation") == 2
    words = '!call feishu_doc_search {"query": "Plan"} !call feishu_doc_create !call feishu_task_list'
    comment = await mei.comments(feishu.document("Plan", ["Be kind."]), words, quote="kind", mention_bot=True)
    await hosted.until(lambda: comment.from_bot)
    (said,) = comment.unread()
    assert said.count("only that comment's document") == 2 and "cannot use the owner's" in said
    assert feishu.authorisation.requests == []
