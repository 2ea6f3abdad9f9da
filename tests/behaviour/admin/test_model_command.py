"""`/model`: a conversation's model and effort."""

import json

import pytest

from handlers.admin.menu.model_command import matching


async def setup_of(hosted, person):
    await hosted.ask(person, "!setup")
    setup = json.loads(hosted.bot.rows("SELECT answer FROM turn ORDER BY id DESC")[0]["answer"])
    return setup["model"], setup["thought_level"]


async def picker(hosted, person, text="/model"):
    card = await hosted.begin(person, text)
    return await hosted.until(lambda: "Asking the agent" not in card.text and card)


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("A/GPT-5", ["a/gpt-5"]),
        ("gpt-5", ["a/gpt-5"]),
        ("opus 4", ["b/claude"]),
        ("gpt", ["a/gpt-5", "a/gpt-5-mini"]),
        ("llama", []),
    ],
)
def test_a_name_may_be_partial(typed, found):
    assert matching(typed, {"a/gpt-5": "GPT", "a/gpt-5-mini": "GPT", "b/claude": "Claude Opus 4"}) == found


async def test_a_choice_keeps_the_process_and_the_context_and_survives_a_kill(hosted, mei):
    await hosted.start("coder")
    before = (await hosted.ask(mei, "!pid")).text.split("\n")[0]
    assert "Model: large. Reasoning effort: high." in await hosted.command(mei, "／model “LAR” High。")
    assert await setup_of(hosted, mei) == ("large", "high")
    assert before in (await hosted.ask(mei, "!pid")).text

    await hosted.bot.kill()
    await hosted.bot.start()
    assert await setup_of(hosted, mei) == ("large", "high")
    assert "!pid" in (await hosted.ask(mei, "!recall")).text
    await hosted.command(mei, "/new")
    assert await setup_of(hosted, mei) == ("small", "low")
    await hosted.command(mei, "/resume 1")
    assert await setup_of(hosted, mei) == ("large", "high")


async def test_the_card_works_before_the_agent_has_ever_started(hosted, mei):
    await hosted.start("coder")
    card = await picker(hosted, mei)
    await mei.submits(card, {"Model": "large", "Reasoning effort": "high"})
    assert "Model: large." in card.text and not card.buttons
    assert await setup_of(hosted, mei) == ("large", "high")


async def test_a_name_that_the_agent_lacks_changes_nothing_unless_the_owner_insists(hosted, mei):
    await hosted.start("coder")
    await hosted.ask(mei, "hello")
    card = await picker(hosted, mei, "/model huge")
    assert "'huge' is not among" in card.text
    assert await setup_of(hosted, mei) == ("small", "low")
    await mei.clicks(card, "Use huge anyway")
    assert "model huge: this agent offers small, large" in (await hosted.ask(mei, "hello")).text


async def test_an_agent_without_the_option_says_so(hosted, mei):
    await hosted.start("coder", flags=["--no-options"])
    assert "offers no choice of model" in (await picker(hosted, mei)).text
    await hosted.ask(mei, "hello")
    assert "offers no choice of model" in await hosted.command(mei, "/model large")


async def test_the_built_in_agent_changes_model_and_effort_with_its_history(hosted, model, mei):
    await hosted.start()
    await hosted.ask(mei, "my port is 8081")
    await mei.submits(await picker(hosted, mei), {"Model": "large", "Reasoning effort": "high"})
    await hosted.bot.restart()
    await hosted.ask(mei, "and now?")
    last = model.requests[-1]
    assert (last.body["model"], last.body["reasoning_effort"], "8081" in last.text) == ("large", "high", True)

    await mei.submits(await picker(hosted, mei), {"Reasoning effort": "The expert's default"})
    await hosted.ask(mei, "and now?")
    assert (model.requests[-1].body["model"], model.requests[-1].body.get("reasoning_effort")) == (
        "large",
        None,
    )


async def test_an_endpoint_that_lists_no_models_still_takes_a_name(hosted, model, mei):
    model.models = None
    await hosted.start()
    assert "could not be listed" in (await picker(hosted, mei)).text
    assert "that turn will say" in await hosted.command(mei, "/model ep-2027")
    await hosted.ask(mei, "hello")
    assert model.requests[-1].body["model"] == "ep-2027"


async def test_it_is_the_owners_at_the_command_and_at_the_click(hosted, feishu, model, mei):
    lin = feishu.person("Lin")
    await hosted.start(private_chats="everyone", guest_expert="assistant")
    assert "Only the bot's owner" in await hosted.command(lin, "/model large")
    assert "/model" not in await hosted.command(lin, "/help")
    card = await hosted.begin(mei, "/model", chat=feishu.group("Ops", members=[mei, lin]), mention_bot=True)
    await hosted.until(lambda: "Apply" in card.buttons)
    assert "owner" in (await lin.submits(card, {"Model": "large"})).toast
    assert not hosted.bot.rows("SELECT 1 FROM session WHERE model IS NOT NULL")


async def test_a_replaced_conversations_card_changes_nothing(hosted, mei):
    await hosted.start()
    card = await picker(hosted, mei)
    await hosted.command(mei, "/new")
    assert "replaced" in (await mei.submits(card, {"Model": "large"})).toast
