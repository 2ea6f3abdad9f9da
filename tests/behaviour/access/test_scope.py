"""What a hosted session may reach: in a group or a guest's chat, only its own conversation."""

import json
from pathlib import Path

import pytest

from tests.support.agent import ToolError
from tests.support.model import call, fail, hold

pytestmark = pytest.mark.usefixtures("large_chunks")

CARD = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": "Hello"}]}}


@pytest.fixture(params=["guest", "topic"])
async def scoped(request, hosted, mei, lin, topics):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    if request.param == "guest":
        return await hosted.caller(lin)
    return await hosted.caller(mei, chat=topics, mention_bot=True)


async def refusal(call):
    with pytest.raises(ToolError) as refused:
        await call
    return str(refused.value)


async def workspace_of(hosted):
    return Path((await hosted.bot.call("session_show", session_id="1"))["workspace"])


async def test_other_chats_and_topics_are_out_of_reach(scoped, hosted, feishu, mei, group, topics):
    file = await mei.sends_file("salaries.csv", b"private", chat=topics)
    elsewhere = await mei.says("private", chat=group)
    card = await hosted.bot.call("feishu_im_send", reply_to=file.id, card=CARD)
    progress = await hosted.bot.call("feishu_im_send_progress", reply_to=file.id, title="T", steps=["a"])
    for target in (
        group.id,
        mei.open_id,
        "mei@example.com",
        file.id,
        elsewhere.id,
        card["message_id"],
        "om_no",
    ):
        assert "only its own" in await refusal(scoped("feishu_im_send", receive_id=target, text="leak"))
    for container in (group.id, topics.id, file.thread_id):
        assert "only its own" in await refusal(scoped("feishu_im_read", container_id=container))
    key = file.content["file_key"]
    for tool, arguments in [
        ("feishu_im_send_confirm", {"reply_to": file.id, "title": "leak"}),
        ("feishu_im_patch", {"message_id": card["message_id"], "card": CARD}),
        ("feishu_im_fetch_resource", {"message_id": file.id, "file_key": key, "type": "file"}),
    ]:
        assert "only its own" in await refusal(scoped(tool, **arguments))
    moving = scoped("feishu_im_patch_progress", message_id=progress["message_id"], current_step=1)
    assert "not a progress card" in await refusal(moving)
    assert feishu.calls_to("resource") == []
    for odd_key in (key, f"../../{file.id}/resources/{key}"):
        await refusal(
            scoped("feishu_im_fetch_resource", message_id=scoped.root.id, file_key=odd_key, type="file")
        )
    assert not [m for chat in (group, topics, mei.chat) for m in chat.from_bot if "leak" in m.text]


async def test_its_own_conversation_is_within_reach_but_for_our_own_cards(scoped):
    root = scoped.root
    for target in ({}, {"receive_id": root.chat.id}, {"reply_to": root.id}):
        await scoped("feishu_im_send", text="here", **target)
    assert [m.thread_id for m in root.chat.from_bot if m.text == "here"] == [root.thread_id] * 3
    page = await scoped("feishu_im_read", container_id=root.thread_id or root.chat.id)
    assert root.id in [message["message_id"] for message in page["messages"]]

    sent = await scoped("feishu_im_send", card=CARD)
    assert (await scoped("feishu_im_patch", message_id=sent["message_id"], card=CARD))["updated"]
    answer = root.chat.from_bot[0]
    assert "must be a card" in await refusal(scoped("feishu_im_patch", message_id=answer.id, card=CARD))


async def test_the_message_that_a_topic_was_opened_on_is_within_reach(hosted, mei, lin, group):
    await hosted.start()
    log = await lin.sends_file("a.log", b"disk full", chat=group)
    use = await hosted.caller(mei, chat=group, mention_bot=True, reply_to=log, in_thread=True)
    saved = await use(
        "feishu_im_fetch_resource", message_id=log.id, file_key=log.content["file_key"], type="file"
    )
    assert saved["size_bytes"] == len(b"disk full")


async def test_only_files_in_its_workspace_are_sent(scoped, hosted, tmp_path):
    workspace, outside = await workspace_of(hosted), tmp_path / "diary.txt"
    outside.write_text("private")
    (workspace / "report.txt").write_text("fine")
    (workspace / "link.txt").symlink_to(outside)
    (workspace / "up").symlink_to(tmp_path)
    for path in (str(outside), "../../../diary.txt", "~/diary.txt", "link.txt", "up/diary.txt"):
        assert "outside your workspace" in await refusal(scoped("feishu_im_send", file_path=path))
    await scoped("feishu_im_send", file_path="report.txt")
    assert [m.data for m in scoped.root.chat.from_bot if m.data] == [b"fine"]


async def test_a_task_widens_nothing(scoped, hosted, model, mei, tmp_path):
    link = (await workspace_of(hosted)) / "out"
    link.symlink_to(tmp_path)
    for name, value in [
        ("agent", "coder"),
        ("runtime", "tester"),
        ("model", "large"),
        ("reasoning_effort", "high"),
        ("permission_policy", "policy-allow"),
        ("workspace", str(tmp_path)),
        ("workspace", str(link)),
        ("workspace", f"worktree:{tmp_path}"),
        ("workspace", str(hosted.bot.home.path)),
    ]:
        assert f"`{name}`" in await refusal(scoped("task_submit", task="go", **{name: value}))
    assert (await hosted.bot.call("task_list"))["tasks"] == []

    model.when(
        "tell Mei", call("feishu_im_send", receive_id=mei.open_id, text="leak"), lambda r: r.results[0]
    )
    done = await hosted.finished(await scoped("task_submit", task="tell Mei"))
    assert "only its own" in done["summary"]


async def test_it_sees_only_the_tasks_of_its_conversation(scoped, hosted):
    others = await hosted.bot.call("task_submit", task="the owner's")
    own = await scoped("task_submit", task="mine")
    assert [task["task_id"] for task in (await scoped("task_list"))["tasks"]] == [own["task_id"]]
    for tool in ("task_get", "task_stream", "task_cancel"):
        assert "names no task" in await refusal(scoped(tool, task_id=others["task_id"]))
        await scoped(tool, task_id=own["task_id"])


async def test_the_owners_private_session_acts_for_the_owner(hosted, mei, group, tmp_path):
    await hosted.start(coder={"permissions": "policy-allow"})
    use = await hosted.caller(mei)
    (tmp_path / "notes.txt").write_text("notes")
    await use("feishu_im_send", receive_id=group.id, file_path=str(tmp_path / "notes.txt"))
    assert group.from_bot[0].data == b"notes"
    assert (await use("feishu_im_read", container_id=group.id))["count"] == 1
    await hosted.bot.call("task_submit", task="the operator's")
    assert len((await use("task_list"))["tasks"]) == 1

    assert "wider than this session's" in await refusal(use("task_submit", task="go", agent="coder"))
    task = await use("task_submit", task="go", agent="coder", permission_policy="default")
    assert (await hosted.finished(task))["status"] == "succeeded"


async def test_whoever_answers_a_card_elsewhere_sees_nothing_of_the_session(hosted, model, mei, lin):
    await hosted.start(assistant={"approvers": "requester"})
    use = await hosted.caller(mei)
    await use("feishu_im_send_confirm", receive_id=lin.open_id, title="Lunch?")
    model.will("Lin said yes, so keep the surprise secret.")
    await lin.clicks(lin.last_card, "Confirm")
    await hosted.until(lambda: "surprise" in mei.last_card.text)
    assert len(lin.chat.from_bot) == 1
    assert hosted.bot.rows("SELECT requester FROM turn")[-1] == {"requester": mei.open_id}


async def test_a_token_opens_only_the_tools_and_dies_with_sleep_and_stop(hosted, mei, lin):
    await hosted.start(allow_users=[lin.open_id], guest_expert="coder")
    bot = hosted.bot

    async def token():
        await hosted.ask(lin, "!setup")
        (server,) = json.loads(bot.rows("SELECT answer FROM turn")[-1]["answer"])["servers"]
        return next(h["value"] for h in server["headers"] if h["name"] == "Authorization").split()[1]

    async def is_refused(token, method="POST", path="/mcp"):
        return (await bot.request(method, path, token=token, json={})).status == 401

    first = await token()
    as_the_session = await bot.attach(headers={"Authorization": f"Bearer {first}"})
    assert as_the_session.client.instructions is None
    assert "feishu_im_watch" not in [tool.name for tool in (await as_the_session.client.list_tools()).tools]
    assert await is_refused(first, path="/api/task_list") and await is_refused(first, "GET", "/metrics")
    card = await hosted.ask(lin, "!call feishu_im_watch !call session_list !call task_list")
    assert all(words in card.text for words in ("not open to this caller", "There is no", "has_more"))

    await hosted.command(lin, "/stop")
    assert await is_refused(first)
    second = await token()
    assert await is_refused(first) and not await is_refused(second)
    await hosted.clock.advance(minutes=15)
    assert await is_refused(second)


async def test_a_member_cannot_control_the_owners_topic(hosted, model, mei, lin, topics):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    model.will(hold())
    card = await hosted.begin(mei, "go", chat=topics, mention_bot=True)
    here = {"chat": topics, "mention_bot": True, "reply_to": card}
    for command in ("/stop", "/interrupt", "/new"):
        assert (await hosted.bot.decision_on(await lin.says(command, **here)))[0] == "refused"
    assert hosted.turns() == ["running"]
    await hosted.command(mei, "/stop", **here)
    assert hosted.turns() == ["cancelled"]


async def test_a_members_topic_is_controlled_by_them_and_the_owner(hosted, feishu, model, mei, lin):
    bo = feishu.person("Bo")
    chat = feishu.group("Open", members=[mei, lin, bo], topics=True)
    await hosted.start(guest_expert="assistant")
    await mei.says("/collab on", chat=chat, mention_bot=True)
    await hosted.clock.advance(seconds=1)
    (asking,) = [m for m in (*chat.from_bot, *mei.chat.from_bot) if m.buttons]
    await mei.clicks(asking, asking.buttons[0])

    model.when("go", hold())
    for person in (lin, mei):
        card = await hosted.begin(lin, "go", chat=chat, mention_bot=True)
        here = {"chat": chat, "mention_bot": True, "reply_to": card}
        assert "Only the owner" in await hosted.command(bo, "/stop", **here)
        assert (await bo.clicks(card, "Stop")).toast_type == "error"
        assert hosted.turns()[-1] == "running"
        await hosted.command(person, "/stop", **here)
        assert hosted.turns()[-1] == "cancelled"


async def test_the_owner_names_a_guests_expert_and_it_is_theirs_only_while_it_exists(hosted, model, mei, lin):
    await hosted.start("coder", coder={"permissions": "policy-allow", "workspace": "~/shop"})
    await lin.says("/menu")
    await lin.clicks(await hosted.until(lambda: lin.chat.from_bot and lin.last_card), "Ask for access")
    request = await hosted.until(lambda: mei.chat.from_bot and mei.last_card)
    assert {"Allow assistant", "Allow coder", "Deny"} <= set(request.buttons)
    assert all(words in request.text for words in ("The model small", "~/shop", "approved unasked"))
    await mei.clicks(request, "Allow assistant")
    model.will(fail(401))
    failed = await hosted.ask(lin, "hello")
    assert len(model.requests) == 1

    await hosted.bot.restart(experts={"coder": {"runtime": "tester"}})
    assert await hosted.bot.decision_on(await lin.says("hello?")) == ("refused", "access_ended")
    assert (await lin.clicks(failed, "Retry")).toast_type == "error"
    assert hosted.turns() == ["failed"]
