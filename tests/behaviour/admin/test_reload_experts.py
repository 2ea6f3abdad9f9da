"""What a reload does to turns, sessions and the people who use them."""

from urllib.parse import urlsplit

import pytest

from core.secret_store import SecretStore
from tests.behaviour.admin.test_readiness_notice import CLAUDE
from tests.support.confinement import use_only
from tests.support.model import hold
from tests.support.schedules import Conversation, notices


def changed(bot, name, **changes):
    experts = bot.settings["experts"]
    return experts | {name: experts[name] | changes}


async def apply_by_reload(bot, **settings):
    await bot.reload(**settings)


async def apply_by_restart(bot, **settings):
    await bot.restart(**settings)


async def test_a_running_turn_ends_on_the_old_expert_and_the_next_has_the_new_with_its_context(
    hosted, model, mei
):
    bot = (await hosted.start(assistant={"instructions": "Be a pirate."})).bot
    model.when("first", held := hold("Ahoy", then=", matey"))
    card = await hosted.begin(mei, "the first question")
    await held.reached.wait()

    report = await bot.reload(
        experts=changed(bot, "assistant", instructions="Be a poet.", model="large", allow=["ls"])
    )
    assert report["needs_new_session"] == ["experts.assistant.allow"]
    held.release()
    assert "Ahoy, matey" in (await hosted.ended(card)).text
    await hosted.ask(mei, "and another")

    old, new = model.requests[0], model.requests[-1]
    assert (old.body["model"], new.body["model"]) == ("small", "large")
    assert "poet" in new.instructions and "pirate" not in new.instructions
    assert "the first question" in new.text
    assert hosted.turns() == ["succeeded", "succeeded"]


@pytest.mark.parametrize("apply", [apply_by_reload, apply_by_restart])
async def test_a_conversation_moves_to_another_endpoint(hosted, model, mei, apply):
    bot = (await hosted.start()).bot
    await hosted.ask(mei, "the first question")
    runtimes = {
        "tester": bot.settings["runtimes"]["tester"],
        "other": {"kind": "model", "base_url": model.url},
    }
    await apply(bot, runtimes=runtimes, experts=changed(bot, "assistant", runtime="other", model="large"))
    await hosted.ask(mei, "and another")
    assert model.requests[-1].body["model"] == "large" and "the first question" in model.requests[-1].text


async def test_a_coding_agent_is_replaced_only_by_what_concerns_it(hosted, mei, home):
    async def says(text):
        return (await hosted.ask(mei, text)).text

    async def process():
        """Each process gets a token of its own."""
        await says("Hello")
        return bot.rows("SELECT token_hash FROM session")[0]["token_hash"]

    bot = (await hosted.start("coder")).bot
    first = await process()
    await bot.reload(experts=changed(bot, "assistant", model="large"), max_agents=2)
    assert await process() == first

    await bot.reload(experts=changed(bot, "coder", instructions="Be a poet."))
    assert "Be a poet." in (echo := await says("!echo")) and "instructions have changed" in echo
    assert "Be a poet." not in await says("!echo")
    assert "Hello" in await says("!recall")
    assert (second := await process()) != first

    SecretStore(home).set("A_KEY", "a dummy key")
    assert await process() != second


async def test_work_that_waits_for_a_place_gets_one_or_is_told_that_its_expert_is_gone(
    hosted, mei, topics, tmp_path
):
    bot = (await hosted.start("coder", max_agents=1)).bot
    work = f"!wait {tmp_path / 'go'} !say done"
    cards = [await hosted.begin(mei, work, chat=topics, mention_bot=True) for _ in range(3)]
    await hosted.eventually(lambda: sorted(hosted.turns()) == ["queued", "queued", "running"])

    await bot.reload(max_agents=3)  # One place is kept for private chats.
    await hosted.eventually(lambda: sorted(hosted.turns()) == ["queued", "running", "running"])
    waiting = cards.pop(hosted.turns().index("queued"))
    await bot.reload(experts={"assistant": bot.settings["experts"]["assistant"]}, default_expert="assistant")
    (tmp_path / "go").touch()
    for card in cards:
        assert "done" in (await hosted.ended(card)).text
    await hosted.ended(waiting)
    assert "The expert coder is no longer in the settings" in waiting.text and "Retry" in waiting.buttons


async def test_a_guest_who_is_taken_out_of_the_file_is_stopped_at_once(hosted, model, lin):
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")).bot
    model.when("Work", held := hold())
    card = await hosted.begin(lin, "Work for me")
    await held.reached.wait()
    await bot.reload(allow_users=[])
    await hosted.ended(card)
    assert hosted.turns() == ["cancelled"]


async def test_letting_others_reach_an_expert_that_cannot_work_gives_a_notice(
    stopped_bot, mei, lin, monkeypatch
):
    use_only(monkeypatch, None)
    bot = await stopped_bot.start(**CLAUDE)
    await bot.reload(allow_users=[lin.open_id], guest_expert="coder")
    await bot.feishu.until(lambda: notices(mei, "needs your attention"))
    (notice,) = notices(mei, "needs your attention")
    assert "coder cannot work for guests" in notice.text


@pytest.mark.parametrize("apply", [apply_by_reload, apply_by_restart])
@pytest.mark.parametrize("made", ["task", "session of its own", "hook"])
async def test_schedules_and_hooks_that_were_made_in_a_chat_follow_their_expert(
    hosted, model, mei, clock, apply, made
):
    async def next_request():
        if made == "hook":
            await bot.request("POST", urlsplit(record["url"]).path, json={})
        await clock.advance(minutes=5, seconds=5)
        assert "Check CI" in model.requests[-1].prompt
        return model.requests[-1]

    bot = (await hosted.start(assistant={"instructions": "Be a pirate."})).bot
    own = {"schedule_type": "session-prompt", "task": {"agent": "assistant"}} if "own" in made else {}
    tool, more = ("hook_create", {}) if made == "hook" else ("schedule_create", {"spec": "every 5m"} | own)
    record = await Conversation(hosted, mei).call(tool, name="CI", prompt="Check CI", **more)
    assert (await next_request()).body["model"] == "small"

    await apply(bot, experts=changed(bot, "assistant", instructions="Be a poet.", model="large"))
    request = await next_request()
    assert (request.body["model"], "poet" in request.instructions) == ("large", True)
    assert request.text.count("Check CI") == (2 if own else 1)


async def test_an_idle_agent_goes_to_sleep_by_the_new_time(hosted, mei, clock):
    bot = (await hosted.start(sleep_after_seconds=86_400)).bot
    await hosted.ask(mei, "Hello")
    await clock.advance(minutes=2)
    assert bot.rows("SELECT 1 FROM session WHERE awake_on IS NOT NULL")
    await bot.reload(sleep_after_seconds=60)
    await clock.advance(seconds=1)
    assert not bot.rows("SELECT 1 FROM session WHERE awake_on IS NOT NULL")
