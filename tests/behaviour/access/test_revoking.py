"""Whoever loses access loses it at once: on cards, in turns, in mailboxes, in schedules and in groups."""

import json
from urllib.parse import urlsplit

import psutil
import pytest

from sandbox import scopes
from tests.support import acp_agent
from tests.support.agent import texts
from tests.support.idle import idle
from tests.support.jobs import Jobs, script_of
from tests.support.model import hold
from tests.support.schedules import Conversation, read, schedule

CUSTOM = {
    "schema": "2.0",
    "body": {
        "elements": [
            {
                "tag": "button",
                "text": {"tag": "plain_text", "content": "Ship"},
                "behaviors": [{"type": "callback", "value": {"action": "ship"}}],
            }
        ]
    },
}
CARDS = {
    "Confirm": ("feishu_im_send_confirm", {"title": "Delete ~/src?"}),
    "Submit": ("feishu_im_send_form", {"title": "Details", "fields": [{"name": "note", "label": "Note"}]}),
    "Stop": ("feishu_im_send_progress", {"title": "Work", "steps": ["one", "two"]}),
    "Ship": ("feishu_im_send", {"card": CUSTOM}),
}


async def let_in(menu, person, label="Allow"):
    """Returns their card, and the owner's."""
    theirs = await menu.send("/menu", by=person)  # Any other message would be answered afterwards.
    await menu.press(theirs, "Ask for access", by=person)
    await menu.press(owners := menu.owner.last_card, label)
    return theirs, owners


async def revoke(menu):
    people = await menu.open("People")
    await menu.press(people, "Revoke")
    return people


async def open_group(menu, group):
    await menu.press(await menu.send("/collab on", group), "Let them")


async def why(bot, message):
    await idle()
    (story,) = (await bot.call("why", message_id=message.id))["stories"]
    return "\n".join(step["text"] for step in story["steps"])


def told(person):
    return [message for message in person.chat.from_bot if message.title == "Your access has ended"]


async def click(person, card, label, seen):
    if label == "Submit":
        return await person.submits(card, {"Note": "mine"}, seen=seen)
    return await person.clicks(card, label, seen=seen)


@pytest.mark.parametrize("how", ["revoked", "unlisted", "group closed"])
async def test_no_open_card_takes_their_click(stopped_bot, clock, menu, lin, group, how):
    bot = await stopped_bot.start(allow_users=[lin.open_id] if how == "unlisted" else [])
    chat = group if how == "group closed" else None
    if how != "unlisted":
        await (open_group(menu, group) if chat else let_in(menu, lin))
    agent = await bot.attach()
    await agent.watch(timeout=0.001)
    message = await lin.says("help me", chat=chat, mention_bot=bool(chat))
    await agent.watch()
    sent = {}
    for label, (tool, arguments) in CARDS.items():
        await clock.advance(seconds=1)
        await agent.call(tool, reply_to=message.id, **arguments)
        sent[label] = message.chat.from_bot[-1], message.chat.from_bot[-1].card

    if how == "unlisted":
        await bot.restart(allow_users=[])
    else:
        await (menu.send("/collab off", group) if chat else revoke(menu))
    await clock.advance(seconds=5)
    assert [card.buttons for card, _ in sent.values()] == [[], [], [], ["Ship"]]
    assert "Withdrawn" in sent["Confirm"][0].text
    for label, (card, seen) in sent.items():
        result = await click(lin, card, label, seen)
        assert (result.toast_type, "no longer" in result.toast) == ("error", True), label
    assert {row["action"] for row in callbacks(bot)} == {"expired"}


def callbacks(bot):
    return [json.loads(row["letter"]) for row in bot.rows("SELECT letter FROM mail WHERE kind = 'callback'")]


@pytest.mark.parametrize("was_denied", [False, True])
async def test_a_colleague_without_access_answers_a_card_that_was_sent_to_them(
    bot, agent, menu, lin, was_denied
):
    if was_denied:
        await let_in(menu, lin, "Deny")
    await agent.call("feishu_im_send_confirm", chat_id=lin.open_id, title="Lunch?")
    await bot.restart()
    assert (await lin.clicks(lin.chat.from_bot[-1], "Confirm")).toast == "Confirmed."


async def test_but_approves_no_command(hosted, clock, mei, lin, topics):
    await hosted.start("coder", coder={"approvers": "requester"})
    question = {"title": "Go on?", "responders": [lin.open_id], "context": {"a": " !ask make deploy !say ."}}
    arguments = json.dumps(question).replace("!", "\\u0021")
    await hosted.ask(mei, f"!call feishu_im_send_confirm {arguments}", chat=topics, mention_bot=True)
    await clock.advance(seconds=1)
    await lin.clicks(next(card for card in topics.from_bot if card.title == "Go on?"), "Confirm")
    request = await hosted.until(
        lambda: next((m for m in topics.from_bot if m.title == "Permission needed"), None)
    )
    assert (await lin.clicks(request, "Allow once")).toast_type == "error"
    assert (await mei.clicks(request, "Allow once")).toast == "Allowed."


async def test_their_turns_tasks_and_waiting_messages_end_wherever_they_are(hosted, menu, mei, lin, topics):
    bot = (await hosted.start("coder", coder={"approvers": "requester"})).bot
    await let_in(menu, lin, "Allow coder")
    await open_group(menu, topics)
    failed = await hosted.ask(lin, "!fail broken")
    await hosted.ask(lin, '!call task_submit {"task": "\\u0021hang"}')
    private = await hosted.begin(lin, "!ask make deploy")
    request = await hosted.until(
        lambda: next((m for m in lin.chat.from_bot if m.title == "Permission needed"), None)
    )
    waiting, still_open = await lin.says("/review"), request.card
    in_group = await hosted.begin(lin, "!hang", chat=topics, mention_bot=True)
    owners = await hosted.begin(mei, "!hang", chat=topics, mention_bot=True)

    await revoke(menu)
    for card in (private, in_group):
        await hosted.ended(card)
        assert (card.buttons, "no longer has access" in card.text) == ([], True)
    (task,) = (await bot.call("task_list"))["tasks"]
    assert (await hosted.finished(task))["status"] == "cancelled"
    assert "Stop" in owners.buttons
    assert "had lost access" in await why(bot, waiting)
    assert (await lin.clicks(request, "Allow once", seen=still_open)).toast_type == "error"
    assert (await lin.clicks(failed, "Retry")).toast_type == "error"
    assert len(told(lin)) == 1


async def test_closing_a_group_ends_its_members_work_and_not_the_owners(hosted, menu, mei, lin, topics):
    await hosted.start("coder")
    await open_group(menu, topics)
    failed = await hosted.ask(lin, "!fail broken", chat=topics, mention_bot=True)
    members = await hosted.begin(lin, "!hang", chat=topics, mention_bot=True)
    owners = await hosted.begin(mei, "!hang", chat=topics, mention_bot=True)
    await menu.send("/collab off", topics)
    assert "no longer has access" in (await hosted.ended(members)).text
    assert "Stop" in owners.buttons
    for person in (lin, mei):
        assert "no longer open" in (await person.clicks(failed, "Retry")).toast
    assert told(lin) == []


@pytest.mark.parametrize("change", [{"allow_users": []}, {"guest_expert": "assistant"}], ids=str)
async def test_a_turn_that_was_queued_does_not_start_after_the_restart(hosted, lin, change):
    await hosted.start(flags=["--mute"], allow_users=[lin.open_id], guest_expert="coder")
    card = await hosted.begin(lin, "!say done")
    hosted.bot.settings["runtimes"]["tester"]["command"] = acp_agent.command()
    await hosted.bot.restart(**change)
    assert "no longer has access" in (await hosted.ended(card)).text
    assert hosted.turns() == ["cancelled"]


async def test_an_attached_agent_gets_none_of_their_mail_and_nothing_again(stopped_bot, menu, mei, lin):
    bot = await stopped_bot.start(private_chats="everyone")
    await lin.says("handed over")
    first = await bot.attach(mode="legacy")
    await first.watch()
    await lin.says("waiting")
    await mei.says("the owner's")
    card = await menu.open("Assistant settings")
    await menu.press(card, "Save", {"Who may chat": "You, and those you let in"})
    await first.disconnect()
    second = await bot.attach()
    assert texts(await second.watch()) == ["the owner's"]
    assert (await second.watch())["timed_out"]
    assert told(lin)[0].buttons == ["Ask for access"]


async def test_a_message_that_was_being_read_is_not_accepted_afterwards(bot, feishu, clock, menu, lin):
    await let_in(menu, lin)
    earlier, people = await lin.says("this"), await menu.open("People")
    feishu.faults.hang("get_message")
    message = await lin.says("do it", reply_to=earlier)
    await menu.press(people, "Revoke")
    await clock.advance(seconds=20)
    assert await bot.decision_on(message) == ("refused", "blocked")


async def test_their_schedules_are_paused_and_they_hear_no_more(hosted, model, clock, menu, mei, lin):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    theirs, owners = await schedule(Conversation(hosted, lin)), await schedule(hosted.bot, "daily 09:00")
    await hosted.bot.restart(allow_users=[])
    await clock.advance(seconds=1)
    assert [(await read(hosted.bot, made))["enabled"] for made in (theirs, owners)] == [False, True]
    assert "its creator no longer has access" in mei.last_card.text
    heard, asked = len(lin.chat.from_bot), len(model.requests)

    await hosted.bot.call("schedule_trigger", schedule_id=theirs)
    await hosted.bot.restart()
    assert await hosted.bot.decision_on(await lin.says("why?")) == ("refused", "access_ended")
    await clock.advance(minutes=20)
    assert (len(lin.chat.from_bot), len(model.requests), len(told(lin))) == (heard, asked, 1)


async def test_the_access_cards_say_what_is_true_at_each_step(bot, menu, mei, lin):
    first, request = await let_in(menu, lin)
    people = await revoke(menu)
    (ended,) = told(lin)
    assert (first.title, request.title, ended.buttons) == ("Out of date", "Access revoked", [])
    refused = await lin.says("again")
    assert "has revoked or denied" in await why(bot, refused)
    assert lin.chat.from_bot[-1] is ended

    await menu.press(people, "Unblock")
    assert (request.title, ended.buttons) == ("No access", ["Ask for access"])
    await menu.press(ended, "Ask for access", by=lin)
    await menu.press(mei.last_card, "Allow")
    assert (request.title, ended.title) == ("Access allowed", "You have access")
    assert await bot.decision_on(await lin.says("again")) == ("accepted", "queued")


async def test_access_that_went_with_an_expert_comes_back_with_it(hosted, clock, menu, lin):
    experts = (await hosted.start()).bot.settings["experts"]
    _, request = await let_in(menu, lin, "Allow coder")
    await hosted.bot.restart(experts={"assistant": experts["assistant"]})
    await clock.advance(seconds=1)
    (card,) = told(lin)
    assert request.title == "No access"
    await hosted.bot.restart(experts=experts)
    await clock.advance(seconds=1)
    assert (card.title, request.title) == ("You have access", "Access allowed")


@pytest.mark.parametrize("setting", ["private_chats", "allow_users"])
async def test_revoking_outranks_the_settings(stopped_bot, menu, lin, setting):
    bot = await stopped_bot.start(**{setting: "everyone" if setting == "private_chats" else lin.open_id})
    await menu.send("hello", by=lin)
    people = await revoke(menu)
    assert await bot.decision_on(await lin.says("again")) == ("refused", "blocked")
    await menu.press(people, "Unblock")
    assert await bot.decision_on(await lin.says("again")) == ("accepted", "queued")


@pytest.mark.parametrize("how", ["revoked", "denied"])
async def test_whoever_is_kept_out_starts_nothing_in_an_open_group(bot, feishu, menu, mei, lin, how):
    sam = feishu.person("Sam")
    group = feishu.group("Team", members=[mei, lin, sam])
    await open_group(menu, group)
    await let_in(menu, lin, "Allow" if how == "revoked" else "Deny")
    people = await (revoke(menu) if how == "revoked" else menu.open("People"))

    async def decision(person):
        return await bot.decision_on(await person.says("work", chat=group, mention_bot=True))

    assert [await decision(lin), await decision(sam)] == [("refused", "blocked"), ("accepted", "queued")]
    await menu.press(people, "Unblock")
    assert await decision(lin) == ("accepted", "queued")


async def test_nor_as_a_responder_or_with_a_new_topic(on_call, model, menu, lin):
    await on_call.start(responders=[lin.open_id], review=True)
    await let_in(menu, lin, "Allow assistant")
    first = await on_call.alert("Disk full")
    review = await on_call.hosted.until(lambda: "Publish" in lin.last_card.buttons and lin.last_card)
    await revoke(menu)
    assert (await lin.clicks(review, "Publish")).toast_type == "error"
    heard = len(lin.chat.from_bot)
    await on_call.alert("Disk fuller")
    follow_up = await on_call.alert("look again", by=lin, reply_to=first, mention_bot=True)
    assert await on_call.bot.decision_on(follow_up) == ("refused", "blocked")
    assert await on_call.bot.decision_on(await on_call.alert("Mine", by=lin)) == ("ignored", "blocked")
    assert (len(lin.chat.from_bot), on_call.hosted.turns()) == (heard, ["succeeded"] * 2)


async def test_their_topic_that_waits_in_the_queue_never_starts(on_call, menu, lin):
    await on_call.start("coder", session_limit=1)
    await let_in(menu, lin, "Allow coder")
    await on_call.alert("!hang")
    theirs = await on_call.alert("Mine", by=lin)
    await revoke(menu)
    assert "Never started" in await on_call.why(theirs)


async def test_a_responder_who_is_removed_and_a_watch_that_ends(on_call, menu, lin):
    hosted = on_call.hosted
    await on_call.start("coder", responders=[lin.open_id])
    first = await on_call.alert("Disk full")
    await hosted.ended(await hosted.card_for(first))
    theirs = await hosted.begin(lin, "!hang", chat=on_call.group, reply_to=first, mention_bot=True)
    waiting = await on_call.alert("and this", by=lin, reply_to=first, mention_bot=True)
    await hosted.bot.restart(group_watch={})
    await hosted.ended(theirs)
    assert "had lost access" in await on_call.why(waiting)

    alerts = await hosted.card_for(await on_call.alert("!hang"))
    await menu.press(await menu.send("/watch off", on_call.group), "Stop watching")
    assert "no longer has access" in (await hosted.ended(alerts)).text


async def test_their_running_script_is_killed_and_their_hooks_start_nothing(hosted, menu, lin):
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")).bot
    guest, jobs = Conversation(hosted, lin), Jobs(bot)
    script = script_of("import time\ntime.sleep(120)")
    job = (await guest.call("automation_job_create", name="Slow", script=script))["automation_job_id"]
    await jobs.answer()
    hooks = [
        await guest.call("hook_create", name="CI", **bound) for bound in ({"automation_job_id": job}, {})
    ]
    before = set(psutil.Process().children(recursive=True))

    def scripts():
        return set(psutil.Process().children(recursive=True)) - before

    for _ in range(2):
        await bot.request("POST", urlsplit(hooks[0]["url"]).path, json={})
    await jobs.until(scripts)
    await revoke(menu)
    await jobs.until(lambda: not scripts())
    turns = hosted.turns()
    for hook in hooks:
        await bot.request("POST", urlsplit(hook["url"]).path, json={})
    ended = [(run["status"], run["error"]) for run in await jobs.finished()]
    assert ended == [("cancelled", "Stopped, because its creator no longer has access to the bot.")] * 2
    assert hosted.turns() == turns


async def test_what_others_asked_in_the_same_topic_goes_on(hosted, feishu, model, menu, mei, lin):
    sam = feishu.person("Sam")
    topics = feishu.group("Ops", members=[mei, lin, sam], topics=True)
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    await open_group(menu, topics)
    model.when("first", first := hold())
    model.when("Lin's part", hold())
    root = (await hosted.begin(sam, "first", chat=topics, mention_bot=True)).replied_to
    for person in (lin, sam):
        await person.says(f"{person.name}'s part", chat=topics, reply_to=root, mention_bot=True)
    first.release()
    await hosted.eventually(lambda: hosted.turns() == ["succeeded", "running"])
    await revoke(menu)
    await hosted.eventually(lambda: hosted.turns() == ["succeeded", "cancelled", "succeeded"])
    assert "Sam's part" in model.requests[-1].prompt


async def test_their_late_request_can_no_longer_be_run(hosted, clock, menu, lin):
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")).bot
    await hosted.ask(lin, "hello")
    await bot.stop()
    await lin.says("Deploy now", wait=False)
    await clock.advance(hours=5)
    await bot.start()
    await clock.advance(seconds=10)
    question = lin.last_card
    seen = question.card
    await bot.restart(allow_users=[])
    await clock.advance(seconds=5)
    assert question.title == "Skipped"
    await lin.clicks(question, "Run", seen=seen)
    await clock.advance(seconds=5)
    assert hosted.turns() == ["succeeded"]


@pytest.mark.parametrize("how", ["revoked", "unlisted"])
async def test_a_comments_author_loses_what_waits(stopped_bot, feishu, clock, menu, lin, how):
    feishu.scopes |= scopes.COMMENTS
    plan = feishu.document("Plan", ["Ship it."])
    authors = {"comment_authors": [lin.open_id], "comment_authors_expert": "watch"}
    bot = await stopped_bot.start(document_comments=True, allow_users=[lin.open_id], **authors)
    await lin.comments(plan, "check this", mention_bot=True)
    await clock.advance(seconds=2)
    await (revoke(menu) if how == "revoked" else bot.restart(comment_authors=[]))
    await lin.comments(plan, "and this", mention_bot=True)
    await clock.advance(seconds=2)
    assert bot.rows("SELECT state FROM mail") == [{"state": "withdrawn"}]
