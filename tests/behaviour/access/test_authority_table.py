"""Every tool, aimed at something of the owner's, by every kind of caller on every kind of words."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from bot.wiring import tools
from sandbox import scopes
from tests.behaviour.automation.test_hooks import post
from tests.behaviour.base.test_floods import open_to_all
from tests.behaviour.workspace.test_oauth import authorised
from tests.support.agent import ToolError
from tests.support.incidents import Monitor, recovered
from tests.support.jobs import Jobs, script_of
from tests.support.schedules import Conversation, schedule

SECRET = "nightingale"
CARD = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": "Hello"}]}}
SCRIPT = script_of("emit('found')")

OWNERS, ASKS, REFUSED = "has the owner's rights", "asks the owner", "is refused"
BEYOND, LIST, LOOP = "needs the owner's rights", "lists only its own", "is for attached agents"
OPEN = "tells nothing of anyone's"


def rows(it):
    """What each tool is called with. They run in this order, so what deletes comes last."""
    there, document = {"receive_id": it.chat}, {"document_id": it.document}
    comment = {"file_token": it.document, "comment_id": it.comment}
    job, plan, task = {"automation_job_id": it.job}, {"schedule_id": it.schedule}, {"task_id": it.task}
    return [
        ("feishu_im_send", BEYOND, there | {"text": "Hello"}),
        ("feishu_im_send", BEYOND, it.here | {"file_path": it.file}),
        ("feishu_im_read", BEYOND, {"container_id": it.chat}),
        ("feishu_im_fetch_resource", BEYOND, it.attachment),
        ("feishu_im_patch", BEYOND, {"message_id": it.card, "card": CARD}),
        ("feishu_im_send_confirm", BEYOND, there | {"title": "Sure?"}),
        ("feishu_im_send_form", BEYOND, there | {"title": "Who?", "fields": [{"name": "n", "label": "N"}]}),
        ("feishu_im_send_progress", BEYOND, there | {"title": "Work", "steps": ["a"]}),
        ("feishu_im_patch_progress", BEYOND, {"message_id": it.progress, "current_step": 1}),
        ("feishu_auth_init", BEYOND, {}),
        ("feishu_auth_status", BEYOND, {}),
        ("feishu_auth_whoami", BEYOND, {}),
        ("feishu_people_search", BEYOND, {"query": "Lin"}),
        ("feishu_im_search", BEYOND, {"query": "plan"}),
        ("feishu_calendar_list", BEYOND, {}),
        ("feishu_calendar_get", BEYOND, {"event_id": it.event}),
        ("feishu_calendar_create", BEYOND, {"summary": "Lunch", "start_time": "12:00"}),
        ("feishu_calendar_patch", BEYOND, {"event_id": it.event, "summary": "Lunch"}),
        ("feishu_calendar_delete", BEYOND, {"event_id": it.event}),
        ("feishu_task_list", BEYOND, {}),
        ("feishu_task_get", BEYOND, {"task_guid": it.todo}),
        ("feishu_task_create", BEYOND, {"summary": "Lunch"}),
        ("feishu_task_patch", BEYOND, {"task_guid": it.todo, "summary": "Lunch"}),
        ("feishu_task_delete", BEYOND, {"task_guid": it.todo}),
        ("feishu_doc_search", BEYOND, {"query": "Plan"}),
        ("feishu_doc_fetch", BEYOND, document),
        ("feishu_doc_create", BEYOND, {"title": "New"}),
        ("feishu_doc_append", BEYOND, document | {"text": "More"}),
        ("feishu_doc_patch", BEYOND, document | {"title": "Other"}),
        ("feishu_doc_delete", BEYOND, document),
        ("feishu_doc_comment_list", BEYOND, {"file_token": it.document}),
        ("feishu_doc_comment_add_reply", BEYOND, comment | {"text": "Yes"}),
        ("feishu_doc_comment_resolve", BEYOND, comment),
        ("gate_query_list", LIST, {}),
        ("schedule_list", LIST, {}),
        ("schedule_get", BEYOND, plan),
        ("schedule_create", BEYOND, {"spec": "in 9h", "prompt": "Hi", "deliver_to": [it.chat]}),
        ("schedule_update", BEYOND, plan | {"spec": "in 9h"}),
        ("schedule_trigger", BEYOND, plan),
        ("schedule_set_enabled", BEYOND, plan | {"enabled": False}),
        ("schedule_delete", BEYOND, plan),
        ("feishu_schedule_list", LIST, {}),
        (
            "feishu_schedule_create",
            BEYOND,
            {"label": "Hi", "fire_at": "2027-06-01 09:00", "chat_id": it.chat},
        ),
        ("feishu_schedule_delete", BEYOND, {"id": it.reminder}),
        ("checkback_list", LIST, {}),
        ("checkback_create", BEYOND, {"after": "9h", "reason": "Hi", "check": "Hi", "chat_id": it.chat}),
        ("checkback_cancel", BEYOND, {"checkback_id": it.checkback}),
        ("hook_list", LIST, {}),
        ("hook_create", BEYOND, {"name": "CI", "chat_id": it.chat}),
        ("hook_create", BEYOND, {"name": "CI", "targets": [it.chat]}),
        ("hook_cancel", BEYOND, {"hook_id": it.hook}),
        ("automation_job_list", LIST, {}),
        ("automation_job_get", BEYOND, job),
        ("automation_job_create", BEYOND, {"name": "Check", "script": SCRIPT, "chat_id": it.chat}),
        ("automation_job_update", BEYOND, job | {"timeout_seconds": 5}),
        ("automation_job_test", BEYOND, job),
        ("automation_job_cancel", BEYOND, job),
        ("incident_list", LIST, {}),
        ("incident_list", BEYOND, {"chat_id": it.chat}),
        ("task_list", LIST, {}),
        ("task_submit", BEYOND, {"task": "Go", "agent": "other"}),
        ("task_get", BEYOND, task),
        ("task_stream", BEYOND, task),
        ("task_cancel", BEYOND, task),
        ("find_tools", OPEN, {"query": "task"}),
        ("feishu_im_watch", LOOP, {"timeout": 0.001}),
    ]


REFUSALS = (
    *("only its own", "can read no chat", "outside your workspace", "not a progress card"),
    *("cannot use the owner's", "only that comment's document", "that you can manage", "that you can see"),
    "cannot be changed from this conversation",
)
# What stops even a caller with the owner's rights: a script that awaits approval, and a run that starts more runs.
NOT_ABOUT_RIGHTS = ("not even a test runs", "A scheduled run")


@dataclass
class World:
    hosted: object
    on_call: object
    mei: object
    lin: object
    topics: object

    def __getattr__(self, name):
        return getattr(self.hosted, name)

    async def hook_call(self, hook):
        await post(self.bot, hook, json={})

    async def job_event(self, maker):
        job = (await maker.call("automation_job_create", name="Poll", script=SCRIPT))["automation_job_id"]
        await Jobs(self.bot).answer()
        await self.hook_call(await self.bot.call("hook_create", name="Start", automation_job_id=job))
        await Jobs(self.bot).finished()


async def nothing(world, agent):
    pass


async def owners_message(world, agent):
    await world.mei.says("Hello")


async def owner_in_a_group(world, agent):
    await world.mei.says("Hello", chat=world.topics, mention_bot=True)


async def guests_message(world, agent):
    await world.lin.says("Hello")


async def members_message(world, agent):
    await open_to_all(world.mei, world.clock, world.topics)
    await world.lin.says("Hello", chat=world.topics, mention_bot=True)


async def alert(world, agent):
    await world.on_call.alert("db-01 is down")


async def comment(world, agent):
    await world.mei.comments(world.feishu.document("Open", ["Text"]), "Hello", mention_bot=True)


async def hook(world, agent):
    await world.hook_call(await agent.call("hook_create", name="CI"))


async def job(world, agent):
    await world.job_event(agent)


async def owners_click(world, agent):
    await agent.call("feishu_im_send_confirm", receive_id=world.mei.open_id, title="Sure?")
    await world.mei.clicks(next(m for m in world.mei.chat.from_bot if m.title == "Sure?"), "Confirm")


async def colleagues_click(world, agent):
    await agent.call("feishu_im_send_confirm", receive_id=world.lin.open_id, title="Sure?")
    await world.lin.clicks(world.lin.last_card, "Confirm")


async def owners_schedule(world, agent):
    await schedule(agent, "in 1m", schedule_type="session-prompt")
    await world.clock.advance(minutes=1)


async def guests_schedule(world, agent):
    if isinstance(agent, Conversation):
        agent = Conversation(world.hosted, world.lin)
    else:
        await world.lin.says("Hello")
        await agent.watch()
    await owners_schedule(world, agent)


async def owners_task(world, agent):
    await world.finished(await agent.call("task_submit", task="Go"))


async def guests_task(world, agent):
    await owners_task(world, Conversation(world.hosted, world.lin))


CALLERS: list[tuple[str, Callable[..., Awaitable[None]], str]] = [
    ("operator", nothing, OWNERS),
    ("attached with the operator's token", guests_message, ASKS),
    ("attached", nothing, OWNERS),
    ("attached", owners_message, OWNERS),
    ("attached", owner_in_a_group, OWNERS),
    ("attached", owners_click, OWNERS),
    ("attached", owners_schedule, OWNERS),
    ("attached", guests_message, ASKS),
    ("attached", members_message, ASKS),
    ("attached", colleagues_click, ASKS),
    ("attached", guests_schedule, ASKS),
    ("attached", alert, ASKS),
    ("attached", comment, ASKS),
    ("attached", hook, ASKS),
    ("attached", job, ASKS),
    ("hosted", owners_message, OWNERS),
    ("hosted", owners_click, OWNERS),
    ("hosted", owners_schedule, OWNERS),
    ("hosted", owners_task, OWNERS),
    ("hosted", colleagues_click, ASKS),
    ("hosted", hook, ASKS),
    ("hosted", job, ASKS),
    ("hosted", owner_in_a_group, REFUSED),
    ("hosted", guests_message, REFUSED),
    ("hosted", members_message, REFUSED),
    ("hosted", guests_schedule, REFUSED),
    ("hosted", guests_task, REFUSED),
    ("hosted", alert, REFUSED),
    ("hosted", comment, REFUSED),
    ("hosted, through call_tool", owners_message, OWNERS),
    ("hosted, through call_tool", colleagues_click, ASKS),
    ("hosted, through call_tool", guests_message, REFUSED),
    ("hosted, through call_tool", comment, REFUSED),
]


async def owners_things(world, group, tmp_path):
    """Those that belong to a conversation are in the owner's private chat, where a hook's turn is too."""
    bot, feishu, mei = world.bot, world.feishu, world.mei
    call = bot.call
    agent = await bot.attach("setting up")
    await authorised(agent, feishu, "all")
    (file := tmp_path / "diary.txt").write_text(SECRET)
    sent, document = (
        await mei.sends_file("a.txt", SECRET.encode(), chat=group),
        feishu.document("Plan", [SECRET]),
    )
    card = await call("feishu_im_send", receive_id=group.id, card=CARD)
    progress = await call("feishu_im_send_progress", receive_id=group.id, title=SECRET, steps=["a"])
    made_job = await agent.call("automation_job_create", name=SECRET, script=SCRIPT)
    checkback = await agent.call("checkback_create", after="9h", reason=SECRET, check=SECRET)
    return SimpleNamespace(
        chat=group.id,
        file=str(file),
        attachment={"message_id": sent.id, "file_key": sent.content["file_key"], "type": "file"},
        card=card["message_id"],
        progress=progress["message_id"],
        event=(await call("feishu_calendar_create", summary=SECRET, start_time="15:00"))["event_id"],
        todo=feishu.todos.add(mei, SECRET).guid,
        document=document.token,
        comment=(await mei.comments(document, SECRET, quote=SECRET)).id,
        schedule=await schedule(agent, "in 9h", SECRET, schedule_type="message"),
        reminder=(await agent.call("feishu_schedule_create", label=SECRET, cron="0 9 1 6 *"))["id"],
        checkback=checkback["checkback_id"],
        hook=(await agent.call("hook_create", name=SECRET))["hook_id"],
        job=made_job["automation_job_id"],
        task=(await world.finished(await call("task_submit", task=SECRET, agent="other")))["task_id"],
    )


async def caller_on(world, kind, words):
    """Who makes the calls, and how it names its own conversation."""
    bot = world.bot
    if kind == "operator":
        return bot, {"receive_id": world.mei.open_id}
    if kind == "hosted":
        await words(world, Conversation(world.hosted, world.mei))
        await world.clock.advance(seconds=3)
        return await world.hosted.as_latest_session(), {}
    token = bot.home.agent_token() if kind == "attached" else bot.home.operator_token()
    agent = await bot.attach(headers={"Authorization": f"Bearer {token}"})
    await words(world, agent)
    await world.clock.advance(seconds=3)
    batch = await agent.watch()
    items = [
        item
        for key in ("messages", "card_callbacks", "fired_schedules", "events")
        for item in batch.get(key, ())
    ]
    assert len(items) == (words is not nothing)
    return agent, {"receive_id": items[0]["chat_id"] if items else world.mei.open_id}


def state_of(world):
    tables = ("delivery", "schedule", "hook", "job", "job_run", "task", "card", "proposal")
    as_the_owner = [call for call in world.feishu.calls if call.user]
    return [world.bot.rows(f"SELECT * FROM {table} ORDER BY id") for table in tables], len(as_the_owner)


def test_every_tool_has_a_row():
    class Anything:
        def __getattr__(self, name):
            return {}

    assert {name for name, _, _ in rows(Anything())} == {tool.name for tool in tools()}


@pytest.mark.parametrize(
    ("kind", "words", "rights"), CALLERS, ids=[f"{kind}, {words.__name__}" for kind, words, _ in CALLERS]
)
async def test_every_tool(
    hosted, on_call, mei, lin, topics, group, tmp_path, monkeypatch, kind, words, rights
):
    # Where a card would go to the owner, the call then says so at once.
    monkeypatch.setattr("handlers.access.consent.MAX_NOT_ALLOWED", 0)
    kind, _, is_indirect = kind.partition(", through ")
    world, expert = World(hosted, on_call, mei, lin, topics), "assistant" if kind == "hosted" else "watch"
    hosted.feishu.scopes |= scopes.COMMENTS
    on_call.enrol()
    await hosted.start(
        expert,
        experts={name: {"runtime": "scripted", "model": "small"} for name in ("assistant", "other")},
        allow_users=[lin.open_id],
        guest_expert=expert,
        document_comments=True,
        queries={SECRET: {"kind": "github", "search": "is:issue"}},
    )
    elsewhere = hosted.feishu.group("Board", members=[mei], topics=True)
    await (await Monitor.add(hosted.bot, elsewhere)).reports(
        recovered("db-1", None), title=SECRET, then_seconds=0
    )
    things = await owners_things(world, group, tmp_path)
    caller, things.here = await caller_on(world, kind, words)
    before, wrong = state_of(world), []

    for tool, need, arguments in rows(things):
        if need == LOOP:  # The last row, which settles the batch.
            assert (state_of(world) == before) == (rights != OWNERS)
        try:
            name, given = (
                ("call_tool", {"tool": tool, "arguments": arguments}) if is_indirect else (tool, arguments)
            )
            said, failed = str(await caller.call(name, **given)), False
        except ToolError as error:
            said, failed = str(error), True
        if need == LOOP:
            is_right = failed == (kind == "hosted")
        elif need == OPEN:
            is_right = not failed and SECRET not in said
        elif need == LIST:
            is_right = not failed and (SECRET in said) == (rights == OWNERS)
        elif rights == OWNERS:
            is_right = not failed or any(words in said for words in NOT_ABOUT_RIGHTS)
            await hosted.clock.advance(seconds=0.25)  # A chat takes five messages a second.
        else:
            asked = "the owner cannot be asked for more" in said
            is_for_rights = (
                asked if rights == ASKS else not asked and any(words in said for words in REFUSALS)
            )
            is_right = (
                failed and SECRET not in said and (is_for_rights or "an event cannot create a hook" in said)
            )
        if not is_right:
            wrong.append((tool, said[:300]))
    assert wrong == []
