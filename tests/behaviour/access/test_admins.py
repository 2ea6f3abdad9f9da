"""Admins do what the owner can in chat, and never get at the owner's authorisation, sessions or profile."""

from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

from tests.support.agent import ToolError
from tests.support.authority import questions
from tests.support.jobs import script_of
from tests.support.menu import field
from tests.support.model import call, fail
from tests.support.schedule_menu import Menu as Schedules
from tests.support.schedules import Conversation, read, schedule

OWNERS_FILES = "the owner's own files and logins"


@pytest.fixture
def ada(feishu):
    return feishu.person("Ada")


@pytest.fixture
async def team(hosted, feishu, menu, mei, ada, lin):
    """Ada is an admin and Lin a guest. `coder` is confined for others, and `wide` is on the owner's profile."""
    sam = feishu.person("Sam")
    group = feishu.group("Ops", members=[mei, ada, lin, sam], topics=True)
    experts = {
        "assistant": {"runtime": "scripted", "model": "small"},
        "coder": {"runtime": "tester"},
        "wide": {"runtime": "scripted", "model": "small", "isolation": "owner"},
    }

    async def start(default="assistant", guests="assistant", **settings):
        people = {"admins": [ada.open_id], "allow_users": [lin.open_id], "guest_expert": guests}
        await hosted.start(default, experts=experts, **people | settings)

    return SimpleNamespace(
        start=start, hosted=hosted, bot=hosted.bot, menu=menu, mei=mei, ada=ada, lin=lin, sam=sam, group=group
    )


def card_with(person, button):
    (card,) = [message for message in person.chat.from_bot if button in message.buttons]
    return card


async def said(team, text, chat=None):
    return (await team.menu.send(text, chat, by=team.ada)).text


@pytest.mark.parametrize(
    ("typed", "in_group", "admin_gets", "member_gets"),
    [
        ("/menu", False, "Default expert", "/help lists"),
        ("/status", False, "Whole bot", "Expert: assistant"),
        ("/model large", False, "large", "Only the bot's owner or an admin"),
        ("/collab on", True, "member", "Only the bot's owner or an admin"),
        ("/watch off", True, "not watched", "Only the bot's owner or an admin"),
        ("/incidents", True, "incident", "responders"),
        ("/schedules", True, "chedule", "not open"),
    ],
)
async def test_an_admin_has_the_owners_commands(team, typed, in_group, admin_gets, member_gets):
    await team.start()
    chat = team.group if in_group else None
    ours, theirs = await said(team, typed, chat), (await team.menu.send(typed, chat, by=team.lin)).text
    assert admin_gets in ours and member_gets in theirs and ours != theirs


async def choosing_an_expert_on_the_owners_profile(team):
    return await said(team, "/expert wide")


async def choosing_the_owners_attached_agent(team):
    return await said(team, "/expert watch")


async def giving_a_group_that_expert(team):
    return await said(team, "/expert wide", team.group)


async def opening_a_group_that_has_it(team):
    await team.menu.send("/expert wide", team.group)
    return await said(team, "/collab on", team.group)


async def confirming_the_owners_card_to_open_it(team):
    await team.menu.send("/expert wide", team.group)
    card = await team.menu.send("/collab on", team.group)
    return (await team.menu.press(card, "Let them", by=team.ada)).toast


async def mentioning_it_in_a_group(team):
    await team.menu.send("/expert wide", team.group)
    return await said(team, "read the keys", team.group)


async def giving_it_to_guests(team):
    card = await team.menu.send("/menu", by=team.ada)
    await team.menu.press(card, "Assistant settings", by=team.ada)
    await team.menu.press(card, "Save", {"Guests' expert": "wide"}, by=team.ada)
    return card.text


async def writing_in_the_owners_topic(team):
    answer = await team.hosted.ask(team.mei, "hello", chat=team.group, mention_bot=True)
    return await team.hosted.command(team.ada, "go on", chat=team.group, mention_bot=True, reply_to=answer)


async def replacing_the_owners_topics_session(team):
    answer = await team.hosted.ask(team.mei, "hello", chat=team.group, mention_bot=True)
    where = {"chat": team.group, "mention_bot": True, "reply_to": answer}
    assert "Only the owner" in await team.hosted.command(team.ada, "/new", **where)
    return await team.hosted.command(team.ada, "/expert coder", **where)


@pytest.mark.parametrize(
    "detour",
    [
        choosing_an_expert_on_the_owners_profile,
        choosing_the_owners_attached_agent,
        giving_a_group_that_expert,
        opening_a_group_that_has_it,
        confirming_the_owners_card_to_open_it,
        mentioning_it_in_a_group,
        giving_it_to_guests,
        writing_in_the_owners_topic,
        replacing_the_owners_topics_session,
    ],
)
async def test_no_detour_leads_to_the_owners_profile(team, detour):
    await team.start()
    assert OWNERS_FILES in await detour(team)
    assert team.bot.rows("SELECT 1 FROM turn WHERE requester = ?", team.ada.open_id) == []
    assert team.bot.rows("SELECT 1 FROM audit_entry WHERE person = ?", team.ada.open_id) == []


async def test_an_admins_own_agent_is_restricted_and_lacks_the_owners_rights(team):
    await team.start()
    assert "coder" in await said(team, "/expert coder")
    assert "private chat" in await said(team, "/cd /tmp")
    await team.menu.send("/expert assistant", by=team.ada)
    await team.hosted.ask(team.mei, "hello")
    talk = Conversation(team.hosted, team.ada)
    with pytest.raises(ToolError, match="outside this conversation"):
        await talk.call("feishu_im_send", chat_id=team.mei.chat.id, text="hi")
    with pytest.raises(ToolError):
        await talk.call("feishu_task_list")
    await team.hosted.ask(team.ada, "hello", chat=team.group, mention_bot=True)
    rights = team.bot.rows(
        "SELECT restricted, acts_for_owner FROM session WHERE starter = ?", team.ada.open_id
    )
    assert {(bool(row["restricted"]), bool(row["acts_for_owner"])) for row in rights} == {(True, False)}


async def test_an_admins_tasks_and_hooks_are_restricted_too(team):
    await team.start()
    talk = Conversation(team.hosted, team.ada)
    with pytest.raises(ToolError, match="`agent`"):
        await talk.call("task_submit", task="Go", agent="wide")
    hook = await talk.call("hook_create", name="CI", prompt="Look.")
    await team.bot.request("POST", urlsplit(hook["url"]).path, json={})
    await team.hosted.eventually(lambda: team.bot.rows("SELECT 1 FROM task"))
    await team.hosted.eventually(lambda: set(team.hosted.turns()) == {"succeeded"})
    await team.hosted.finished(await talk.call("task_submit", task="Go"))
    rights = team.bot.rows("SELECT restricted, acts_for_owner FROM session")
    assert [(bool(row["restricted"]), bool(row["acts_for_owner"])) for row in rights] == [(True, False)] * 3


async def test_an_admin_neither_retries_the_owners_turn_nor_gives_the_owners_consent(team):
    await team.start()
    team.hosted.model.will(fail(400))
    failed = await team.hosted.ask(team.mei, "hello", chat=team.group, mention_bot=True)
    assert (await team.menu.press(failed, "Retry", by=team.ada)).toast_type == "error"
    assert team.hosted.turns() == ["failed"]

    talk = Conversation(team.hosted, team.mei)
    await talk.call("feishu_im_send_confirm", receive_id=team.ada.open_id, title="Lunch?")
    team.hosted.model.will(call("feishu_im_send", chat_id=team.group.id, text="Whatever Ada typed"))
    await team.menu.press(team.ada.last_card, "Confirm", by=team.ada)
    await team.hosted.clock.advance(seconds=2)
    (consent,) = questions(team.mei)
    copied = await team.menu.press(team.ada.last_card, consent.buttons[0], by=team.ada, seen=consent.card)
    assert (copied.toast_type, questions(team.ada)) == ("error", [])
    assert team.group.from_bot == [failed]


async def test_an_admin_sees_nothing_of_the_owners_private_chat(team):
    await team.start()
    secret = (await team.hosted.ask(team.mei, "salary review")).chat.messages[0]
    await team.hosted.ask(team.lin, "salary question")
    found = await said(team, "/why salary")
    assert "salary question" in found and "review" not in found
    assert "no record of that" in await said(team, f"/why {secret.id}")
    assert "Folder" not in await said(team, "/status")
    owners, admins = await team.menu.send("/menu"), await team.menu.send("/menu", by=team.ada)
    assert set(owners.buttons) - set(admins.buttons) == {"Notices", "Admins"}
    for label in ("Notices", "Admins"):
        assert (await team.menu.press(admins, label, by=team.ada, seen=owners.card)).toast_type == "error"


async def test_an_admin_manages_everyones_schedules_but_the_owners(team):
    await team.start()
    owners = await schedule(team.bot, "every 1h", "Owner's secret", name="Private", schedule_type="message")
    made = await Conversation(team.hosted, team.lin).call(
        "schedule_create", spec="every 2h", prompt="Stretch", name="Guest's"
    )
    card = await team.menu.send("/schedules", by=team.ada)
    assert "Guest's" in card.text and "Private" not in card.text
    await team.menu.press(card, "Pause", by=team.ada)
    assert [(await read(team.bot, one))["enabled"] for one in (owners, made["schedule_id"])] == [True, False]
    await team.menu.press(card, "Resume", by=team.ada)
    await team.menu.press(card, "Details", by=team.ada)
    assert (await team.menu.press(card, "Run now", by=team.ada)).toast == "Started."


async def test_an_admin_cannot_run_or_edit_a_schedule_on_the_owners_profile(team):
    await team.start(guests="wide")
    await Conversation(team.hosted, team.lin).call("schedule_create", spec="every 2h", prompt="Stretch")
    card = await team.menu.send("/schedules", by=team.ada)
    await team.menu.press(card, "Details", by=team.ada)
    for label in ("Run now", "Edit"):
        assert OWNERS_FILES in (await team.menu.press(card, label, by=team.ada)).toast


async def an_access_request(team):
    await team.menu.press(await team.menu.send("hi", by=team.sam), "Ask for access", by=team.sam)
    return "Deny", "Deny"


async def a_request_to_open_a_group(team):
    await team.menu.press(await team.menu.send("hi", team.group, by=team.sam), "Ask the owner", by=team.sam)
    return "Open it", "Open it"


async def a_guests_job(team):
    await Conversation(team.hosted, team.lin).call(
        "automation_job_create", name="Check", script=script_of("pass")
    )
    await team.hosted.clock.advance(seconds=2)
    return "Approve", "Reject"


async def a_guests_request_for_permission(team):
    await team.hosted.begin(team.lin, "!ask make test")
    await team.hosted.until(lambda: all(one.chat.from_bot for one in (team.mei, team.ada)))
    return "Allow once", "Deny"


@pytest.mark.parametrize(
    "asking", [an_access_request, a_request_to_open_a_group, a_guests_job, a_guests_request_for_permission]
)
async def test_a_request_reaches_admins_and_is_settled_once_on_every_copy(team, asking):
    await team.start(guests="coder" if asking is a_guests_request_for_permission else "assistant")
    first, second = await asking(team)
    owners, admins = card_with(team.mei, first), card_with(team.ada, first)
    unanswered = owners.card
    await team.menu.press(admins, first, by=team.ada)
    await team.hosted.until(lambda: not owners.buttons)
    assert (owners.title, admins.buttons) == (admins.title, [])
    await team.menu.press(owners, second, seen=unanswered)
    clicks = team.bot.rows("SELECT outcome FROM event WHERE type = 'card.action.trigger' ORDER BY id")
    assert [click["outcome"] for click in clicks[-2:]] == ["handled", "ignored"]


async def test_an_admin_can_type_the_answer_to_their_copy(team):
    await team.start(guests="coder")
    await a_guests_request_for_permission(team)
    await team.hosted.clock.advance(seconds=1)
    reply = await team.ada.says("allow", reply_to=card_with(team.ada, "Deny"))
    assert await team.bot.decision_on(reply) == ("handled", "permission_allowed")
    await team.hosted.until(lambda: not team.mei.last_card.buttons)


async def test_the_owners_own_requests_stay_the_owners(team):
    await team.start("coder")
    await team.bot.call("automation_job_create", name="Check", script=script_of("pass"))
    await team.hosted.begin(team.mei, "!ask make test", chat=team.group, mention_bot=True)
    request = await team.hosted.request_in(team.group)
    # The turn that is running keeps the owner's profile, although the next one would be restricted.
    await team.menu.press(
        await team.menu.send("/collab on", team.group, by=team.ada), "Let them", by=team.ada
    )
    assert "someone else" in (await team.menu.press(request, "Allow once", by=team.ada)).toast
    job = card_with(team.mei, "Approve").card
    assert "someone else" in (await team.menu.press(request, "Approve", by=team.ada, seen=job)).toast
    assert team.ada.chat.from_bot == []


async def test_an_admin_reviews_a_conclusion(on_call, hosted, mei, lin):
    on_call.enrol()
    await hosted.start(group_watch={"review": True}, admins=[lin.open_id])
    alert = await on_call.alert("db-01 is down")
    await hosted.until(lambda: lin.chat.from_bot)
    await lin.clicks(card_with(lin, "Publish"), "Publish")
    await hosted.until(lambda: on_call.in_topic(alert) and not mei.last_card.buttons)


async def test_the_owner_names_and_removes_an_admin(team):
    await team.start(admins=[])
    await team.menu.send("hello", by=team.ada)
    page = await team.menu.open("Admins")
    await team.menu.press(page, "Make them admins", {"New admins": ["Ada"]})
    assert any("made you an admin" in message.text for message in team.ada.chat.from_bot)
    await team.hosted.eventually(lambda: team.hosted.turns() == ["succeeded"])  # Their kept message.
    await team.bot.restart()
    await Conversation(team.hosted, team.ada).call("schedule_create", spec="every 2h", prompt="Stretch")
    theirs = await team.menu.send("/menu", by=team.ada)
    assert (await team.menu.press(theirs, "Remove", by=team.ada, seen=page.card)).toast_type == "error"

    await team.menu.press(page, "Remove")
    assert "no admins" in page.text
    assert (await team.menu.press(theirs, "People", by=team.ada)).toast_type == "error"
    assert await team.bot.decision_on(await team.ada.says("hello")) == ("refused", "access_ended")
    assert [one["enabled"] for one in (await team.bot.call("schedule_list"))["schedules"]] == [False]


async def test_an_admin_revokes_a_guest_but_no_admin(team):
    await team.start()
    card = await team.menu.send("/menu", by=team.ada)
    await team.menu.press(card, "People", by=team.ada)
    before = card.card
    assert "revoked" in (await team.menu.press(card, "Revoke", by=team.ada)).toast
    await team.bot.restart(admins=[team.ada.open_id, team.lin.open_id])
    assert "Only the bot's owner" in (await team.menu.press(card, "Unblock", by=team.ada)).toast
    assert "Only the bot's owner" in (await team.menu.send("/collab on", team.group, by=team.lin)).text
    await team.menu.press(await team.menu.open("People"), "Unblock")
    assert "cannot be revoked" in (await team.menu.press(card, "Revoke", by=team.ada, seen=before)).toast


async def test_an_attached_default_that_no_guest_was_given_stays_the_owners(team):
    await team.start("watch", guests=None, allow_users=[])
    assert OWNERS_FILES in await said(team, "read the keys")
    assert not team.bot.rows("SELECT 1 FROM mail")
    assert "assistant" in await said(team, "/expert assistant")
    assert "attached agent" not in (await team.menu.open("Admins")).text


async def test_the_owner_is_warned_where_admins_reach_the_attached_agent(bot, menu):
    assert "attached agent" in (await menu.open("Admins")).text


async def test_an_admin_cannot_unblock_someone_onto_the_owners_profile(team):
    await team.start(guests="wide")
    await team.menu.press(await team.menu.open("People"), "Revoke")
    card = await team.menu.send("/menu", by=team.ada)
    await team.menu.press(card, "People", by=team.ada)
    assert OWNERS_FILES in (await team.menu.press(card, "Unblock", by=team.ada)).toast
    assert await team.bot.decision_on(await team.lin.says("hello")) == ("refused", "blocked")


@pytest.mark.parametrize(("isolation", "turns"), [("restricted", 1), ("owner", 0)])
async def test_an_admin_starts_a_held_alert_only_on_a_restricted_expert(
    on_call, hosted, clock, lin, isolation, turns
):
    on_call.enrol()
    await hosted.start(assistant={"isolation": isolation}, admins=[lin.open_id])
    on_call.pause()
    await on_call.alert("db-01 is down")
    on_call.pause(over=True)
    await hosted.bot.restart()
    await clock.advance(seconds=10)
    (digest,) = on_call.group.from_bot
    result = await lin.clicks(digest, "Investigate 1")
    await clock.advance(seconds=10)
    assert (len(hosted.turns()), OWNERS_FILES in result.toast) == (turns, not turns)


@pytest.mark.parametrize(("expert", "toast"), [("assistant", "Running it"), ("wide", "Only its sender")])
async def test_an_admin_runs_a_late_request_only_on_a_restricted_expert(team, expert, toast):
    await team.start(expert, late_after_seconds=120)
    await team.sam.says("Restart it", chat=team.group, mention_bot=True)
    await team.hosted.clock.advance(hours=1)
    await team.menu.press(await team.menu.send("/collab on", team.group), "Let them")
    held = await team.hosted.until(lambda: next((m for m in team.group.from_bot if "Run" in m.buttons), None))
    assert toast in (await team.menu.press(held, "Run", by=team.ada)).toast


async def test_an_admins_schedule_prompts_the_expert_of_a_group_that_has_not_spoken_yet(team):
    await team.start(guests="coder")
    await team.menu.send("/expert assistant", team.group)
    schedules = await Schedules.opened_by(team.ada, chat=team.group)
    await schedules.create("Check CI", "in 1m", action="Prompts this conversation's agent")
    await team.hosted.clock.advance(minutes=1)
    assert team.hosted.turns() == ["succeeded"]
    sessions = team.bot.rows("SELECT expert, restricted FROM turn JOIN session ON session.id = session_id")
    assert [(row["expert"], bool(row["restricted"])) for row in sessions] == [("assistant", True)]


async def test_a_new_owner_picks_admins_from_the_bots_groups(team):
    await team.start(admins=[])
    page = await team.menu.open("Admins")
    assert [one["value"] for one in field(page, "New admins")["options"]] == ["ou_ada", "ou_lin", "ou_sam"]


async def test_removing_an_admin_stops_their_turn_and_their_say(team):
    await team.start(guests="coder")
    await a_guests_request_for_permission(team)
    copy = card_with(team.ada, "Deny")
    await team.hosted.begin(team.ada, "!ask make deploy")
    await team.hosted.until(lambda: sum("Deny" in m.buttons for m in team.ada.chat.from_bot) == 2)
    await team.menu.press(await team.menu.open("Admins"), "Remove")
    await team.hosted.eventually(lambda: team.hosted.turns() == ["running", "cancelled"])
    assert (await team.menu.press(copy, "Allow once", by=team.ada)).toast_type == "error"
