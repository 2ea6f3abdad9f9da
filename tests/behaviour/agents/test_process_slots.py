"""Agent processes: their cap, their sleep, and what can cross their start."""

import pytest

from tests.support.incidents import Monitor
from tests.support.pids import process_in

WAITING = "Waiting for a free place"


@pytest.fixture
def in_a_topic(topics):
    return {"chat": topics, "mention_bot": True}


async def process_of(hosted, card):
    await hosted.until(lambda: "pid " in card.text)
    return process_in(card.text)


async def waiting(hosted, *arguments, **where):
    card = await hosted.begin(*arguments, **where)
    await hosted.clock.advance(seconds=2)
    assert WAITING in card.text
    return card


async def test_work_waits_visibly_and_in_order_and_can_be_stopped(hosted, mei, in_a_topic, tmp_path):
    await hosted.start("coder", max_agents=1)
    first = await process_of(hosted, await hosted.begin(mei, f"!pid !wait {tmp_path}/go", **in_a_topic))
    stopped, second, third = [await waiting(hosted, mei, "!pid !hang", **in_a_topic) for _ in range(3)]
    await mei.clicks(stopped, "Stop")
    await hosted.until(lambda: stopped.title == "Stopped")

    (tmp_path / "go").touch()
    await process_of(hosted, second)
    assert not first.is_running()
    assert hosted.turns() == ["succeeded", "cancelled", "running", "queued"]
    await mei.clicks(second, "Stop")
    await process_of(hosted, third)


async def test_the_longest_idle_session_makes_way_and_resumes_after_a_restart(hosted, mei, in_a_topic):
    await hosted.start("coder", max_agents=3)  # One is kept for private chats.
    cards = [await hosted.ask(mei, f"port {port} !pid", **in_a_topic) for port in (8081, 8082)]
    oldest, newer = [await process_of(hosted, card) for card in cards]
    await hosted.ask(mei, "a third", **in_a_topic)
    assert await hosted.states() == ["idle", "idle", "asleep"]
    assert (oldest.is_running(), newer.is_running()) == (False, True)

    await hosted.bot.restart()
    assert not newer.is_running()
    recalled = (await hosted.ask(mei, "!recall", reply_to=cards[0].replied_to, **in_a_topic)).text
    assert "port 8081" in recalled and "port 8082" not in recalled


async def test_an_agent_that_died_while_idle_is_started_again_in_its_place(hosted, mei):
    await hosted.start("coder", max_agents=1)
    agent = await process_of(hosted, await hosted.ask(mei, "port 8081 !pid"))
    agent.kill()
    await hosted.eventually(lambda: not agent.is_running())
    assert "port 8081" in (await hosted.ask(mei, "!recall")).text


async def test_a_turn_whose_agent_was_still_starting_goes_ahead_after_a_shutdown(hosted, mei):
    await hosted.start("coder", flags=["--mute"])
    card = await hosted.begin(mei, "!say Done")
    await hosted.bot.stop()
    assert hosted.turns() == ["queued"]
    await hosted.start("coder")
    assert "Done" in (await hosted.ended(card)).text
    assert mei.chat.from_bot == [card]


async def test_a_recall_while_its_agent_starts_ends_it_and_frees_its_place(hosted, mei):
    await hosted.start("coder", flags=["--mute"])
    card = await hosted.card_for(oops := await mei.says("oops"))
    await mei.recalls(oops)
    await hosted.ended(card)
    assert (hosted.turns(), await hosted.states()) == (["cancelled"], ["asleep"])


@pytest.mark.parametrize("has_begun", [False, True])
async def test_a_recall_loses_no_other_message_of_its_batch(hosted, clock, mei, in_a_topic, has_begun):
    await hosted.start("coder", max_agents=1, batch_ms=400)
    if not has_begun:
        await mei.says("!hang", **in_a_topic)
        await clock.advance(seconds=1)
    wanted, oops = await mei.says("!echo"), await mei.says("oops !hang")
    await clock.advance(seconds=1)
    card = await hosted.card_for(oops)
    await hosted.eventually(lambda: "running" in hosted.turns())
    await mei.recalls(oops)
    await hosted.ended(card)
    await clock.advance(seconds=1)
    await (mei.clicks(card, "Retry") if has_begun else mei.clicks(in_a_topic["chat"].last_card, "Stop"))
    again = await hosted.until(lambda: next((m for m in mei.chat.from_bot[1:] if wanted.id in m.text), None))
    assert "oops" not in again.text


@pytest.mark.parametrize(("max_agents", "for_alerts"), [(1, 1), (3, 2)])
async def test_alerts_that_wait_for_permission_leave_a_place_for_a_private_chat(
    hosted, on_call, mei, max_agents, for_alerts
):
    await on_call.start("coder", max_agents=max_agents)
    for service in ("checkout", "search", "billing", "mail", "login"):
        await on_call.alert(f"{service} is down !ask restart {service}")
    asked = "SELECT 1 FROM approval WHERE state = 'open'"
    await hosted.eventually(lambda: len(hosted.bot.rows(asked)) == for_alerts)

    assert "Here" in (await hosted.ask(mei, "!say Here")).text
    assert hosted.turns().count("running") == for_alerts


async def test_a_single_place_is_lent_to_a_private_chat_only_once_its_holder_waits_for_a_person(
    hosted, mei, in_a_topic, tmp_path
):
    await hosted.start("coder", max_agents=1)
    await process_of(hosted, await hosted.begin(mei, f"!pid !wait {tmp_path}/go !ask make", **in_a_topic))
    card = await waiting(hosted, mei, "!say Here")
    (tmp_path / "go").touch()
    assert "Here" in (await hosted.ended(card)).text
    assert hosted.turns() == ["running", "succeeded"]


async def test_five_incidents_that_ask_notify_the_responders_and_leave_the_owner_a_place(
    hosted, on_call, mei, lin
):
    await on_call.start("coder", max_agents=5, responders=[lin.open_id])
    prod = await Monitor.add(on_call.bot, on_call.group)
    for service in ("checkout", "search", "billing", "mail", "login"):
        await prod.sender.post({"status": "firing", "title": service, "summary": "!ask restart"})
        await hosted.clock.advance(seconds=2)  # A chat takes five messages a second.

    asked = "SELECT 1 FROM approval WHERE state = 'open'"
    await hosted.eventually(lambda: len(hosted.bot.rows(asked)) == 4)
    await hosted.clock.advance(seconds=6)
    waiting = [card for card in prod.group.from_bot if "Allow once" in card.buttons]
    assert [card.notified for card in waiting] == [(mei.open_id, lin.open_id)] * 4
    assert "Here" in (await hosted.ask(mei, "!say Here")).text
    await lin.clicks(waiting[0], "Allow once")
    await hosted.eventually(lambda: len(hosted.bot.rows("SELECT 1 FROM approval")) == 5)
