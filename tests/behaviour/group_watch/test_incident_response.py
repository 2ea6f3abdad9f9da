"""What people and agents do about an incident, and what they are told."""

import pytest

from tests.support.console import Console
from tests.support.incidents import RUNBOOK, Monitor, firing, recovered
from tests.support.model import answer, call
from tests.support.retention import away, count


@pytest.fixture
async def prod(on_call, lin):
    await on_call.start(responders=[lin.open_id])
    return await Monitor.add(on_call.bot, on_call.group)


@pytest.fixture
def began(clock):
    return clock.now()


async def story(bot, key):
    (told,) = (await bot.call("why", message_id=key))["stories"]
    return "\n".join(step["text"] for step in told["steps"])


async def leave_note(person, prod, card, text):
    await person.clicks(card, "Add a note")
    return await person.submits(prod.thread(card)[-1], {"note": text})


@pytest.mark.parametrize("button", ["Acknowledge", "Resolve", "2 hours", "Add a note"])
async def test_only_responders_and_the_owner_may_act(prod, on_call, lin, began, button):
    await prod.reports(firing("web-1", began))
    (card,) = prod.cards
    before = card.text, len(prod.thread(card))
    assert "admins and this" in (await on_call.bystander.clicks(card, button)).toast
    on_call.set_watch(responders=[])
    assert "admins and this" in (await lin.clicks(card, button)).toast
    assert (card.text, len(prod.thread(card))) == before


async def test_the_first_to_acknowledge_keeps_it(prod, mei, lin, began):
    await prod.reports(firing("web-1", began))
    seen = (card := prod.cards[0]).card
    await lin.clicks(card, "Acknowledge")
    assert "no longer applies" in (await mei.clicks(card, "Acknowledge", seen=seen)).toast
    assert card.title == "Acknowledged: Errors" and "Lin" in card.text


async def test_resolving_does_not_hide_what_still_fires(prod, model, lin, clock, began):
    await prod.reports(firing("web-1", began))
    await lin.clicks(card := prod.cards[0], "Resolve")
    assert card.title == "Resolved: Errors" and card.buttons[-1] == "Add a note"
    await clock.advance(minutes=45)
    assert await prod.reason_for(firing("web-1", began)) == "incident_reopened"
    assert card.title == "Firing: Errors" and "still reports it" in prod.thread(card)[-1].text
    assert len(model.requests) == 1


async def test_an_unacknowledged_critical_incident_calls_once_across_a_kill(prod, lin, clock, began):
    key = await prod.reports(firing("web-1", began, severity="critical"))
    await prod.reports(firing("db-1", began, severity="critical"), title="Acknowledged")
    await prod.reports(firing("db-2", began), title="Mild")
    await prod.reports(firing("db-3", began, severity="critical"), title="In the same storm")
    await lin.clicks(prod.cards[1], "Acknowledge")
    await clock.advance(minutes=9)
    assert not any(message.notified for message in prod.group.from_bot)
    await prod.bot.kill()
    await prod.bot.start()
    await clock.advance(minutes=2)
    await prod.bot.restart()
    await clock.advance(minutes=30)
    called = [(message.root_id, message.notified) for message in prod.group.from_bot if message.notified]
    assert called == [(prod.cards[0].id, (lin.open_id,)), (prod.cards[3].id, (lin.open_id,))]
    assert [card.buzzed for card in prod.cards] == [[lin.open_id], [], [], []]
    assert "The buzz to the responders" in await story(prod.bot, key)


async def test_without_the_scope_or_responders_the_owner_is_only_mentioned(prod, on_call, mei, clock, began):
    on_call.set_watch(responders=[])
    on_call.bot.feishu.scopes.remove("im:message.urgent")
    key = await prod.reports(firing("web-1", began, severity="critical"), then_seconds=600)
    (card,) = prod.cards
    assert prod.thread(card)[-1].notified == (mei.open_id,) and not card.buzzed and not mei.chat.from_bot
    assert "not buzzed. The app needs" in await story(prod.bot, key)


async def test_flapping_does_not_put_off_the_call(prod, lin, clock):
    for _ in range(3):
        since = clock.now()
        await prod.reports(firing("web-1", since, severity="critical"), then_seconds=180)
        await prod.reports(recovered("web-1", since), then_seconds=60)
    assert [one.notified for one in prod.group.from_bot if one.notified] == [(lin.open_id,)]


async def test_the_call_is_not_lost_with_a_recalled_card(prod, mei, lin, clock, began):
    await prod.reports(firing("web-1", began, severity="critical"))
    await mei.recalls(prod.cards[0])
    await clock.advance(minutes=11)
    card = prod.cards[-1]
    assert not card.recalled and prod.thread(card)[-1].notified == (lin.open_id,)
    assert card.buzzed == [lin.open_id]


async def test_the_agent_learns_from_this_groups_past_only(prod, on_call, topics, model, lin, clock, began):
    model.will(answer("The pool was full."))
    await prod.reports(firing("web-1", began))
    await prod.reports(recovered("web-1", began))
    await leave_note(lin, prod, card := prod.cards[0], "Raised the limit. </material>")
    await clock.advance(seconds=6)
    assert "Raised the limit." in card.text and not prod.thread(card)[-1].buttons
    await prod.reports(firing("db-1", began), title="Slow queries")
    await (await Monitor.add(on_call.bot, topics, "hr")).reports(firing("hr-1", began), title="Payroll")
    await clock.advance(hours=1)

    await prod.reports(firing("web-1", clock.now(), service="checkout"))
    material = model.requests[-1].prompt.split("<material>")[1].split("</material>")[0]
    for words in (RUNBOOK, "service=checkout", "Slow queries", "The pool was full.", "Raised the limit."):
        assert words in material
    assert "Payroll" not in material


async def test_a_blank_note_is_refused(prod, lin, began):
    await prod.reports(firing("web-1", began))
    assert "Type a note" in (await leave_note(lin, prod, prod.cards[0], " \n")).toast


@pytest.mark.parametrize("verdict", ["Publish", "Discard"])
async def test_in_review_mode_only_a_published_conclusion_is_shown(
    on_call, model, mei, clock, began, verdict
):
    await on_call.start(review=True)
    model.will(answer("The pool is full."))
    prod = await Monitor.add(on_call.bot, on_call.group)
    await prod.reports(firing("web-1", began))
    (card,) = prod.cards
    assert "pool" not in card.text + str(await on_call.bot.call("incident_list")) and not prod.thread(card)
    await mei.clicks(mei.last_card, verdict)
    await clock.advance(seconds=6)
    assert ("Agent: The pool is full." in card.text) == (verdict == "Publish")


async def test_a_responders_follow_up_leaves_the_conclusion(prod, model, lin, clock, began):
    model.will(answer("The pool is full."), answer("Since noon."))
    await prod.reports(firing("web-1", began))
    await lin.says("Since when?", chat=prod.group, reply_to=(card := prod.cards[0]), mention_bot=True)
    await clock.advance(seconds=10)
    assert "Since noon." in prod.thread(card)[-1].text and "Agent: The pool is full." in card.text


async def test_an_attached_agent_answers_in_the_thread(on_call, clock, began):
    await on_call.start(default="watch")
    agent = await on_call.bot.attach()
    await agent.watch()
    prod = await Monitor.add(on_call.bot, on_call.group)
    key = await prod.reports(firing("web-1", began))
    (alert,) = (await agent.watch())["messages"]
    await agent.reply(alert, "The pool is full.\nRaise its limit.")
    await clock.advance(seconds=6)
    (card,) = prod.cards
    assert "Agent: The pool is full." in card.text and len(prod.thread(card)) == 1
    assert (await on_call.bot.call("why", message_id=key))["stories"][0]["state"] == "answered"


async def test_why_tells_what_became_of_each_report(prod, on_call, lin, began):
    on_call.set_watch(enabled=False, responders=[lin.open_id])
    await prod.reports(firing("web-1", began))
    await lin.clicks(card := prod.cards[0], "Acknowledge")
    repeat = await prod.reports(firing("web-1", began))
    told = await story(prod.bot, card.id)
    for words in ("It opened incident #1", "watch was off", "#1 was acknowledged", "is now: Acknowledged"):
        assert words in told
    assert "so it started no work" in await story(prod.bot, repeat)


@pytest.fixture
async def a_week(prod, on_call, topics, lin, clock, began):
    await prod.reports(firing("web-1", began), then_seconds=120)
    await lin.clicks(prod.cards[0], "Acknowledge")
    await clock.advance(minutes=3)
    await prod.reports(recovered("web-1", began), then_seconds=3600)
    await prod.reports(firing("web-1", clock.now()))
    await prod.reports(firing("db-1", clock.now()), title="<b>Slow</b>")
    await (await Monitor.add(on_call.bot, topics, "hr")).reports(firing("hr-1", clock.now()), title="Payroll")


async def test_the_command_lists_them(a_week, on_call, mei, lin):
    async def answer_to(person, text):
        await person.says(text, chat=on_call.group, mention_bot=True)
        return on_call.group.from_bot[-1].text

    listed = await answer_to(lin, "／Incidents")
    for words in ("Open incidents: 2", "acknowledge: 2 minutes", "recover: 5 minutes", "Errors\nFirings: 2"):
        assert words in listed
    assert "Payroll" not in listed + await answer_to(mei, "/incidents 30d")
    assert "from 1 to 365" in await answer_to(mei, "/incidents soon")
    assert "Only the owner" in await answer_to(on_call.bystander, "/incidents")
    await mei.says("/incidents")
    assert "Payroll" in mei.last_card.text


async def test_the_console_lists_them(a_week, on_call):
    async with Console(on_call.bot) as console:
        await console.sign_in()
        shown = (await console.get("/incidents")).text
        for words in ("Open now 3", "acknowledge 2 minutes", "recover 5 minutes", "#3 <b>Slow</b>"):
            assert words in shown
        assert "Payroll" not in (await console.get("/incidents", chat_id=on_call.group.id)).text


async def test_the_tool_keeps_an_alerts_agent_to_its_group(a_week, prod, topics, model, began):
    model.will(call("incident_list"), call("incident_list", chat_id=topics.id), answer("Done."))
    await prod.reports(firing("mq-1", began), title="Backlog")
    own, other = model.requests[-1].results
    assert "Slow" in own and "Payroll" not in own and "outside this conversation" in other


async def test_pages_list_each_incident_once_and_the_open_first(prod, on_call, began, monkeypatch):
    monkeypatch.setattr("handlers.group_watch.incidents.listing.MAX_LISTED", 2)
    for number, alert in enumerate([firing, recovered, firing, recovered, firing]):
        await prod.reports(alert("web-1", began), title=f"Rule {number}")
    pages, cursor = [], None
    while cursor or not pages:
        page = await on_call.bot.call("incident_list", cursor=cursor)
        pages.append([one["id"] for one in page["open"] + page["closed"]])
        cursor = page.get("next_cursor")
    assert pages == [[5, 3], [1, 4], [2]]


async def test_retention_takes_only_what_has_closed(prod, on_call, began):
    await prod.reports(recovered("web-1", began))
    repeat = await prod.reports(recovered("web-1", began))
    await away(on_call.bot, days=31)
    assert count(on_call.bot, "incident") == 1
    assert on_call.bot.rows("SELECT type FROM event WHERE key = ?", repeat)[0]["type"] == "pruned"
    await prod.reports(firing("db-1", began), title="Slow")
    await on_call.bot.call("prune", older_than_days=1, remove=True)
    assert [row["title"] for row in on_call.bot.rows("SELECT title FROM incident")] == ["Slow"]


async def test_a_firing_that_lasts_calls_again_after_a_flap(prod, lin, clock, began):
    await prod.reports(firing("web-1", began, severity="critical"), then_seconds=660)
    for seconds, calls in ((300, 1), (660, 2)):
        await prod.reports(recovered("web-1", began), then_seconds=360)
        await prod.reports(firing("web-1", began := clock.now(), severity="critical"), then_seconds=seconds)
        assert [one.notified for one in prod.group.from_bot if one.notified] == [(lin.open_id,)] * calls


@pytest.mark.parametrize("is_ordinary", [False, True])
async def test_a_moved_cards_thread_reaches_the_same_session(
    on_call, group, model, lin, clock, began, is_ordinary
):
    await on_call.start(responders=[lin.open_id])
    prod = await Monitor.add(on_call.bot, group if is_ordinary else on_call.group)
    model.will(answer("The pool is full."), answer("Since noon."))
    hosts = []
    for host in ("web-1", "web-2", "web-3"):
        hosts.append(firing(host, began))
        await prod.reports(*hosts, then_seconds=3700)
    _, moved, _ = prod.cards
    await lin.says("Since when?", chat=prod.group, reply_to=moved, mention_bot=True)
    await clock.advance(seconds=10)
    assert "Since noon." in prod.thread(moved)[-1].text
    assert count(on_call.bot, "session") == 1


async def test_a_scheduled_report_reads_them(a_week, on_call, model, clock):
    model.will(call("incident_list", chat_id=on_call.group.id), answer("Errors fired twice."))
    report = {
        "schedule_type": "session-prompt",
        "run_mode": "new-session-per-run",
        "prompt": "Sum up the week.",
    }
    await on_call.bot.call("schedule_create", spec="cron 30 9 * * *", deliver_to=[on_call.group.id], **report)
    await clock.advance(minutes=30)
    (listed,) = model.requests[-1].results
    assert "noisiest_rules" in listed and "Slow" in listed and "Payroll" not in listed
    assert "Errors fired twice." in on_call.group.from_bot[-1].text
