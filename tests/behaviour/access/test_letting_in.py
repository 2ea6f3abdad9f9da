"""Letting in several people or a group from `/menu`, with one expert or several."""

import pytest

from sandbox import scopes
from tests.support import acp_agent
from tests.support.agent import texts
from tests.support.menu import field, shown
from tests.support.people import form_on, let_in, open_invitation
from tests.support.schedule_menu import Menu as Schedules
from tests.support.schedules import notices

ACCEPTED, STRANGER, ENDED = ("accepted", "queued"), ("refused", "stranger"), ("refused", "access_ended")


async def answer_to(bot, person, text="hello"):
    await bot.clock.advance(seconds=1)
    return await bot.decision_on(await person.says(text))


@pytest.mark.parametrize("by", ["people", "groups"])
async def test_fifteen_people_are_let_in_with_four_actions(bot, feishu, menu, mei, by):
    team, outsider = [feishu.person(f"Person {n}") for n in range(15)], feishu.person("Outsider")
    group = feishu.group("Team", members=[mei, *team])
    assert await let_in(menu, **{by: team if by == "people" else [group]}) == 4
    assert [await answer_to(bot, person) for person in (*team, outsider)] == [ACCEPTED] * 15 + [STRANGER]
    changes = bot.rows("SELECT person, subject FROM audit_entry WHERE action = 'allowed' ORDER BY id")
    assert {row["person"] for row in changes} == {mei.open_id}
    assert len(changes) == (15 if by == "people" else 1)


async def test_typed_names_must_each_mean_one_person(bot, feishu, menu, mei, lin):
    wei, namesake, unseen = feishu.person("Wang Wei"), feishu.person("Other"), feishu.person("Unseen")
    namesake.name = "lin"
    feishu.group("Team", members=[mei, lin, wei])
    feishu.group("Sales", members=[namesake])
    card = await open_invitation(menu)
    assert [one["value"] for one in field(card, "People")["options"]] == ["ou_lin", "ou_other", wei.open_id]
    for typed, said in [
        ("", "at least one"),
        ("Wang Wei, Lin", "Lin (ou_lin, in Team); lin (ou_other, in Sales)"),
        ("Wang", f"Did you mean Wang Wei ({wei.open_id}, in Team)?"),
    ]:
        await menu.press(card, "Let them in", {"Or names": typed})
        assert said in card.text and shown(card, "Or names") == typed
    assert not bot.rows("SELECT 1 FROM person WHERE access = 'allowed'")
    await menu.press(card, "Let them in", {"Or names": f"@ｗang  wei，ou_lin {unseen.open_id}\n"})
    assert [await answer_to(bot, one) for one in (wei, lin, unseen, namesake)] == [ACCEPTED] * 3 + [STRANGER]


async def test_a_large_organisation_fits_on_the_card(hosted, feishu, menu, mei):
    experts = {f"expert-{n}": {"runtime": "scripted", "model": "small"} for n in range(40)}
    await hosted.start("expert-0", experts=experts)
    crowd = [feishu.person(f"Person {n:03} with a long handle here") for n in range(200)]
    for number in range(40):
        feishu.group(f"{number} {'很长的群名' * 10}", members=crowd if number == 0 else [mei])
    card = await open_invitation(menu)
    assert "too long for a card" in card.text
    assert len(feishu.calls_to("members")) <= 23
    await menu.press(card, "Let them in", {"Or names": crowd[-1].name})
    assert (
        hosted.bot.rows("SELECT open_id FROM person WHERE access = 'allowed'")[0]["open_id"]
        == crowd[-1].open_id
    )


async def test_a_guest_chooses_among_their_experts_only(hosted, menu, lin, group):
    experts = {name: {"runtime": "scripted", "model": name} for name in ("first", "second", "private")}
    await hosted.start("private", experts=experts)
    await let_in(menu, people=[lin], experts=["first", "second"])
    assert (await hosted.command(lin, "/expert")).splitlines()[1:] == ["● first: first", "○ second: second"]
    assert "no expert named private" in await hosted.command(lin, "/expert private")
    for command in ("/expert second", "/new"):
        await hosted.command(lin, command)
        await hosted.ask(lin, "hello")
    card = await menu.open("People")
    await menu.press(card, "Experts")
    assert shown(card, "Experts") == ["first", "second"]
    await menu.press(card, "Let them in", {"Experts": ["first"]})
    await hosted.ask(lin, "hello again")
    used = hosted.bot.rows("SELECT expert FROM turn JOIN session ON session.id = session_id ORDER BY turn.id")
    assert [row["expert"] for row in used] == ["second", "second", "first"]


async def test_each_expert_must_be_ready_and_have_been_described(hosted, monkeypatch, menu, lin, group):
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    experts = {f"e{n}": {"runtime": "scripted", "model": f"model-{n}"} for n in range(6)}
    runtimes = {
        "scripted": {"kind": "model", "base_url": hosted.model.url},
        "claude": {"command": acp_agent.command()},
    }
    await hosted.start("e0", runtimes=runtimes, experts=experts | {"e1": {"runtime": "claude"}})
    card = await open_invitation(menu)
    assert "model-2" in card.text and "model-5" not in card.text
    for chosen, said in [(["e0", "e1"], "e1 cannot work for others"), (["e0", "e5"], "what e5 can access")]:
        await menu.press(card, "Let them in", {"People": ["Lin"], "Experts": chosen})
        assert said in card.text and not hosted.bot.rows("SELECT 1 FROM person WHERE access = 'allowed'")
    assert "model-5" in card.text
    assert (await menu.press(card, "Let them in", {})).toast_type == "success"


async def test_an_admin_cannot_share_the_owners_own_expert(hosted, feishu, menu, mei, lin):
    sam = feishu.person("Sam")
    feishu.group("Team", members=[lin, sam])
    await hosted.start(admins=[lin.open_id], coder={"isolation": "owner"})
    owners = await open_invitation(menu)
    menu.owner = lin
    card = await open_invitation(menu)
    assert "coder" in owners.text and "coder" not in card.text
    await let_in(menu, people=[sam])
    assert (
        hosted.bot.rows("SELECT person FROM audit_entry WHERE subject = 'ou_sam'")[0]["person"] == lin.open_id
    )


@pytest.mark.parametrize(
    "noticed_by", ["event", "withdrawal", "message", "fire", "timer", "button", "bot's removal"]
)
async def test_leaving_ends_access_and_pauses_schedules(
    bot, agent, feishu, clock, menu, lin, group, noticed_by
):
    await let_in(menu, groups=[group])
    await lin.says("Remind me")
    (asked,) = (await agent.watch())["messages"]
    cron = "*/30 * * * *" if noticed_by == "fire" else "0 9 1 6 *"
    await agent.call("feishu_schedule_create", label="Stretch", cron=cron)
    await agent.reply(asked, "I will.")
    if noticed_by == "event":
        await feishu.remove_member(group, lin)
    elif noticed_by == "withdrawal":
        await feishu.withdraw_invitation(group, lin)
    elif noticed_by == "button":
        await menu.press(await menu.open("People"), "Remove")
    elif noticed_by == "bot's removal":
        await feishu.remove_bot(group)
    else:
        group.members.remove(lin)
    await clock.advance(minutes={"fire": 31, "timer": 361}.get(noticed_by, 1))
    if noticed_by == "message":
        assert await answer_to(bot, lin) == ENDED
    assert lin.last_card.title == "Your access has ended"
    assert not bot.rows("SELECT 1 FROM schedule WHERE next_run_at IS NOT NULL")
    assert not bot.rows("SELECT 1 FROM mail WHERE kind = 'fire'")


async def test_a_list_serves_for_a_minute_and_a_newcomer_is_looked_up(bot, feishu, clock, menu, lin, group):
    await let_in(menu, groups=[group])
    await answer_to(bot, lin)
    listed = len(feishu.calls_to("members"))
    assert [await answer_to(bot, lin) for _ in range(5)] == [ACCEPTED] * 5
    assert len(feishu.calls_to("members")) == listed
    group.members.append(sam := feishu.person("Sam"))
    assert await answer_to(bot, sam) == ACCEPTED
    assert len(feishu.calls_to("members")) == listed + 1


async def test_revoking_outranks_the_group(bot, feishu, menu, lin, group):
    await let_in(menu, groups=[group])
    await answer_to(bot, lin)
    card = await menu.open("People")
    await menu.press(card, "Revoke")
    assert await answer_to(bot, lin) == ("refused", "blocked")
    form = await open_invitation(menu)
    await menu.press(form, "Let them in", {"Or names": "Lin"})
    assert "Lin is kept out" in form.text
    await menu.press(card, "Unblock")
    assert await answer_to(bot, lin) == ACCEPTED


async def test_while_feishu_fails_a_recent_list_counts_and_then_messages_wait(
    bot, agent, feishu, clock, menu, lin, group
):
    await let_in(menu, groups=[group])
    feishu.faults.fail("members", status=502, times=None)
    decisions = []
    for text, minutes in (("recent", 30), ("later", 31)):
        await clock.advance(minutes=minutes)
        message = await lin.says(text)
        await clock.advance(minutes=2)
        decisions.append((await bot.decision_on(message))[0])
    assert decisions == ["accepted", "pending"]
    assert any("has not told me who is in it" in said for said in lin.unread())
    feishu.faults.clear()
    await clock.advance(minutes=2)
    assert texts(await agent.watch()) == ["recent", "later"]


async def test_a_group_that_cannot_be_listed_lets_nobody_in(bot, feishu, clock, menu, mei, lin, group):
    await let_in(menu, groups=[group])
    await answer_to(bot, lin)
    feishu.scopes.remove(scopes.MEMBERS)
    await clock.advance(minutes=1)
    assert await answer_to(bot, lin) == ENDED
    (notice,) = notices(mei, "no longer let in")
    assert "Team" in notice.text and scopes.MEMBERS in notice.text
    feishu.scopes.add(scopes.MEMBERS)
    await clock.advance(minutes=1)
    assert await answer_to(bot, lin) == ACCEPTED


async def test_comment_authors_are_picked_and_outlast_a_restart(bot, menu, lin, group):
    card = await menu.open("Assistant settings")
    await menu.press(card, "Document comments")
    for picked, said in ((["Lin"], "Other authors (1)"), ([], "Only your mentions")):
        await menu.press(card, "Comment authors")
        await form_on(menu, card)
        await menu.press(card, "Save", {"People": picked})
        assert said in card.text
        await bot.restart()
        card = await menu.open("Assistant settings")
        await menu.press(card, "Document comments")
        assert said in card.text


async def test_the_picker_offers_a_team_before_the_rest_of_the_company(bot, feishu, menu, mei):
    team = [feishu.person(f"Zhang {n}") for n in range(15)]
    feishu.group("Everyone", members=[*(feishu.person(f"Alex {n}") for n in range(250)), *team])
    feishu.group("Team", members=[mei, *team])
    await let_in(menu, people=team)
    assert await answer_to(bot, team[-1]) == ACCEPTED


async def test_a_guests_schedules_follow_the_expert_that_they_chose(hosted, menu, lin, group):
    experts = {name: {"runtime": "scripted", "model": name} for name in ("first", "second")}
    await hosted.start("first", experts=experts)
    await let_in(menu, people=[lin], experts=["first", "second"])
    await hosted.command(lin, "/expert second")
    schedules = await Schedules.opened_by(lin)
    await schedules.create("Check CI", "every 1h", action="Prompts this conversation's agent")
    await hosted.clock.advance(hours=1)
    assert hosted.turns() == ["succeeded"]
    await hosted.command(lin, "/expert first")
    assert (await schedules.press("Run now")).toast == "Started."
    used = hosted.bot.rows("SELECT expert FROM turn JOIN session ON session.id = session_id")
    assert [row["expert"] for row in used] == ["second", "second"]


@pytest.mark.parametrize("fault", [{"code": 99991401}, {"code": 123456}, {"status": 403}])
async def test_a_refusal_that_is_not_about_the_group_ends_nobodys_access(
    bot, feishu, clock, menu, lin, group, fault
):
    await let_in(menu, groups=[group])
    await answer_to(bot, lin)
    feishu.faults.fail("members", **fault, times=None)
    await clock.advance(hours=7)
    message = await lin.says("still here")
    await clock.advance(seconds=1)
    assert (await bot.decision_on(message))[0] == "pending"
    feishu.faults.clear()
    await clock.advance(minutes=2)
    assert await bot.decision_on(message) == ACCEPTED
    assert not notices(lin, "Your access has ended")


async def test_one_group_that_vouches_for_them_is_enough(bot, feishu, clock, menu, lin, group):
    await let_in(menu, groups=[group, feishu.group("Other", members=[lin])])
    await clock.advance(hours=2)
    await feishu.add_member(group, feishu.person("Sam"))
    await clock.advance(seconds=1)
    feishu.faults.fail("members", status=502, times=None)
    message = await lin.says("hello")
    await clock.advance(seconds=30)
    assert await bot.decision_on(message) == ACCEPTED


async def test_a_large_group_is_listed_once_for_events_that_have_piled_up(bot, feishu, clock, menu):
    crowd = [feishu.person(f"Person {n}") for n in range(250)]
    group = feishu.group("Everyone", members=crowd)
    await let_in(menu, groups=[group])
    feishu.faults.fail("members", status=502, times=None)
    for person in crowd[:5]:
        await feishu.remove_member(group, person)
    await clock.advance(seconds=30)
    feishu.faults.clear()
    before = len(feishu.calls_to("members"))
    await clock.advance(minutes=2)
    assert len(feishu.calls_to("members")) == before + 3
    assert [await answer_to(bot, one) for one in (crowd[-1], crowd[4])] == [ACCEPTED, STRANGER]
