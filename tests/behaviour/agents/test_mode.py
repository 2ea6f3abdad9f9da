"""`/mode`, and plans."""

import pytest

GRANT = "Allow for this conversation"


@pytest.fixture
def start(hosted, shop):
    return lambda flags=(), **coder: hosted.start(
        "coder", coder={"workspace": str(shop)} | coder, flags=flags
    )


async def agents_mode(hosted, person):
    return (await hosted.ask(person, "!setup")).text.partition('"mode": "')[2].partition('"')[0]


async def mode_card(hosted, person, **where):
    await hosted.command(person, "/mode", **where)
    return where.get("chat", person.chat).from_bot[-1]


async def test_a_mode_keeps_the_context_and_survives_sleep_and_a_kill(hosted, clock, start, mei):
    await start()
    await hosted.ask(mei, "my port is 8081")
    assert (await hosted.command(mei, "/mode ＰLAN")).startswith("Mode: Plan.")
    assert await agents_mode(hosted, mei) == "plan"
    await clock.advance(minutes=16)
    assert await agents_mode(hosted, mei) == "plan"
    await hosted.bot.kill()
    await hosted.bot.start()
    assert await agents_mode(hosted, mei) == "plan"
    assert (await hosted.command(mei, "/mode accept edits")).startswith("Mode: Accept edits.")
    assert await agents_mode(hosted, mei) == "default"
    await hosted.bot.restart()
    text = (await hosted.ask(mei, "!edit a.py x !recall")).text
    assert "allowed: a.py" in text and "8081" in text
    await hosted.command(mei, "/mode ask")
    await hosted.begin(mei, "!edit a.py x")
    assert "```diff\n--- a.py" in (await hosted.request_in(mei.chat)).card["body"]["elements"][1]["content"]


async def test_the_card_chooses_a_mode_and_withdraws_grants(hosted, clock, start, mei):
    await start()
    card = await hosted.begin(mei, "!ask make lint && make test")
    await mei.clicks(await hosted.request_in(mei.chat), GRANT)
    await hosted.ended(card)
    card = await mode_card(hosted, mei)
    assert card.title == "Mode: Ask" and "1. make test\n2. make lint" in card.text
    for button in ("Withdraw 1", "Accept edits"):
        await clock.advance(seconds=2)
        await mei.clicks(card, button)
    assert card.title == "Mode: Accept edits" and "1. Edits inside the workspace\n2. make lint" in card.text
    await hosted.begin(mei, "!ask make lint !ask make test")
    request = await hosted.request_in(mei.chat)
    assert "make test" in request.text and "make lint" not in request.text
    await clock.advance(seconds=2)
    await mei.clicks(card, "Withdraw all")
    assert card.title == "Mode: Ask" and "Nothing has been allowed" in card.text
    await hosted.command(mei, "/new")
    assert "replaced" in (await mei.clicks(card, "Plan")).toast


@pytest.mark.parametrize("settings", [{"allow": ["Edit"]}, {"permissions": "policy-allow"}])
async def test_while_planning_everything_asks_until_the_plan_is_approved(hosted, start, mei, settings):
    await start(**settings)
    await hosted.command(mei, "/mode edits")
    await hosted.command(mei, "/mode plan")
    card = await hosted.begin(mei, "!edit early.py x !plan ## Steps\\n1. Fix **it** !edit late.py x")
    request = await hosted.request_in(mei.chat)
    assert "early.py" in request.text and GRANT not in request.buttons
    await mei.clicks(request, "Deny")
    plan = await hosted.request_in(mei.chat)
    assert plan.card["body"]["elements"][0] == {"tag": "markdown", "content": "## Steps\n1. Fix **it**"}
    assert plan.buttons == ["Approve the plan", "Deny"]
    await mei.clicks(plan, "Approve the plan")
    assert "allowed: late.py" in (await hosted.ended(card)).text
    assert await agents_mode(hosted, mei) == "default"


async def test_an_agent_may_begin_to_plan_but_cannot_leave_a_plan_that_was_chosen(hosted, start, mei):
    await start()
    await hosted.ask(mei, "!mode plan")
    assert (await mode_card(hosted, mei)).title == "Mode: Plan"
    await hosted.ask(mei, "!mode default")
    assert (await mode_card(hosted, mei)).title == "Mode: Ask"
    await hosted.command(mei, "/mode plan")
    await hosted.ask(mei, "!mode auto")
    assert await agents_mode(hosted, mei) == "plan"


async def test_what_an_agent_or_expert_lacks_is_said(hosted, start, mei):
    await start(["--no-plan"], permissions="default")
    assert "no mode 'yolo'" in await hosted.command(mei, "/mode yolo")
    assert "never asks" in await hosted.command(mei, "/mode edits")
    await hosted.command(mei, "/mode plan")
    assert "has no plan mode" in (await hosted.ask(mei, "hello")).text
    await hosted.command(mei, "/mode ask")
    assert await hosted.command(mei, "/mode plan") == "This agent has no plan mode."
    await hosted.command(mei, "/expert assistant")
    assert await hosted.command(mei, "/mode plan") == "This agent has no plan mode."
    assert (await mode_card(hosted, mei)).buttons == ["Ask"]


async def test_others_may_only_narrow(on_call, hosted, mei, lin):
    await on_call.start("coder", responders=[lin.open_id])
    root = await on_call.alert("Disk full")
    await hosted.ended(await hosted.card_for(root))
    topic = {"chat": on_call.group, "mention_bot": True, "reply_to": root}
    assert "Only the owner" in await hosted.command(lin, "/mode edits", **topic)
    assert "Mode: Plan" in await hosted.command(lin, "/mode plan", **topic)
    card = await mode_card(hosted, lin, **topic)
    assert (await on_call.bystander.clicks(card, "Ask")).toast_type == "error"
    assert (await lin.clicks(card, "Accept edits")).toast_type == "error"
    await mei.clicks(card, "Plan")
    assert "only they can change" in (await lin.clicks(card, "Ask")).toast
    await hosted.command(mei, "/mode edits", **topic)
    await hosted.begin(lin, "!edit a.py x", **topic)
    assert "a.py" in (await hosted.request_in(on_call.group)).text


async def test_status_has_the_mode_and_the_model_that_were_chosen(hosted, start, mei):
    await start(model="small")
    await hosted.ask(mei, "hello")
    assert "Mode:" not in await hosted.command(mei, "/status")
    await hosted.command(mei, "/model large")
    await hosted.command(mei, "/mode plan")
    assert "coder (tester, large, ask)\nMode: Plan\n" in await hosted.command(mei, "/status")
    assert (await hosted.bot.call("session_show", session_id="1"))["model"] == "large"
