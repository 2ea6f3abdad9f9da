"""What a hosted conversation meets when its settings, its session or its agent are not as they were."""

import threading

import pytest

from cards.agents.turn import with_start
from tests.support.idle import idle
from tests.support.model import answer, call, drop, fail, hold

pytestmark = pytest.mark.usefixtures("large_chunks")


async def test_each_fault_is_named_on_a_card_that_offers_a_retry(hosted, clock, model, mei):
    runtimes = {
        "scripted": {"kind": "model", "base_url": model.url},
        "keyless": {"kind": "model", "base_url": model.url, "api_key_env": "LARKWATCH_TEST_NO_KEY"},
        "missing": {"kind": "acp", "command": ["larkwatch-test-no-such-agent"]},
    }
    experts = {name: {"runtime": name, "model": "small"} for name in runtimes}
    await hosted.start("scripted", runtimes=runtimes, experts=experts)
    for expert, steps, words in [
        ("scripted", [fail(401)], "its key was refused"),
        ("keyless", [], "LARKWATCH_TEST_NO_KEY"),
        ("missing", [], "not installed"),
        ("scripted", [fail(429)] * 10, "rate-limited"),
    ]:
        model.will(*steps)
        await hosted.command(mei, f"/expert {expert}")
        card = await hosted.begin(mei, "hello")
        await clock.advance(seconds=55)
        assert words in (await hosted.ended(card)).text and card.buttons == ["Retry"]


async def test_a_missing_login_is_named_and_a_retry_works_once_it_is_there(hosted, mei):
    await hosted.start("coder", flags=["--login"])
    card = await hosted.ask(mei, "!say Welcome")
    assert "not logged in" in card.text
    await hosted.bot.stop()
    await hosted.start("coder")
    await mei.clicks(card, "Retry")
    await hosted.until(lambda: "Welcome" in mei.last_card.text)


async def test_a_retry_after_new_is_refused_in_the_readers_language(hosted, model, mei):
    await hosted.start()
    model.will(fail(401))
    card = await hosted.ask(mei, "hello")
    await hosted.command(mei, "/new")
    click = await mei.clicks(card, "Retry")
    assert "replaced by a new one" in click.toast and "已被新会话取代" in str(click)


async def test_a_session_outlives_its_expert_but_not_its_runtime(hosted, model, mei):
    await hosted.start()
    await hosted.ask(mei, "my port is 8081")
    await hosted.bot.restart(experts={"coder": {"runtime": "tester"}}, default_expert="coder")
    await hosted.ask(mei, "which port?")
    assert "8081" in model.requests[-1].text
    await hosted.bot.restart(runtimes={"tester": hosted.bot.settings["runtimes"]["tester"]})
    assert "no longer in the settings" in (await hosted.ask(mei, "hello?")).text
    said = await hosted.command(mei, "/new")
    assert said == "Started a new conversation with coder. /resume 1 goes back to the one before."


async def test_an_expert_that_was_attached_and_is_now_hosted_answers(hosted, model, mei):
    await hosted.start(assistant={"runtime": "watch"})
    await mei.says("anyone?")
    await hosted.bot.restart()
    await hosted.bot.stop()
    await hosted.start()
    await hosted.ask(mei, "hello")
    assert "anyone?" in model.requests[-1].prompt


@pytest.mark.parametrize("answered", ["before", "after", "never"])
async def test_a_card_does_not_wake_a_session_that_was_replaced(hosted, clock, model, mei, answered):
    await hosted.start()
    model.will(call("feishu_im_send_confirm", title="Deploy?"), hold())
    await hosted.begin(mei, "old context")
    question = mei.last_card
    if answered == "before":
        await mei.clicks(question, "Confirm")
    await hosted.command(mei, "/new")
    if answered == "after":
        await mei.clicks(question, "Confirm")
    await clock.advance(hours=2)
    later = [("Deploy?" in request.prompt, "old context" in request.text) for request in model.requests[2:]]
    assert later == ([] if answered == "never" else [(True, False)])


@pytest.mark.parametrize("allows_threads", [True, False])
async def test_a_conversation_that_began_with_a_reply_goes_on(hosted, model, mei, lin, group, allows_threads):
    group.allows_threads = allows_threads
    await hosted.start()
    trace = await lin.says("KeyError", chat=group)
    card = await hosted.ask(mei, "my port is 8081", chat=group, mention_bot=True, reply_to=trace)
    await hosted.ask(mei, "which port?", chat=group, mention_bot=True, reply_to=card)
    assert "8081" in model.requests[-1].text


async def test_a_stopped_turn_is_remembered(hosted, model, mei):
    await hosted.start()
    model.will(hold("Half"))
    card = await hosted.begin(mei, "my port is 8081")
    await hosted.command(mei, "/stop")
    await hosted.ended(card)
    await hosted.bot.restart()
    await hosted.ask(mei, "which port?")
    assert "8081" in model.requests[-1].text and not model.rejections


async def test_a_long_answer_is_laid_out_off_the_loop_and_survives_a_shutdown(
    hosted, model, mei, monkeypatch
):
    threads, stopping = [], threading.Event()

    def lay_out(view, text):
        threads.append(threading.current_thread())
        if stopping.is_set() and threads[-1] is not threading.main_thread():
            hosted.bot.running.get_loop().call_soon_threadsafe(hosted.bot.server.stop)
            has_stopped.wait(30)
        return with_start(view, text)

    has_stopped = threading.Event()
    monkeypatch.setattr("handlers.agents.answers.updates.with_start", lay_out)
    await hosted.start()
    model.when("go", answer("word " * 2000))
    assert (await hosted.ask(mei, "go")).text.count("word") == 2000
    assert len(threads) == 1 and threads[0] is not threading.main_thread()

    stopping.set()
    await mei.says("go", wait=False)
    await hosted.bot.running
    has_stopped.set()
    await idle()
    assert hosted.turns() == ["succeeded", "succeeded"]


async def test_a_retry_leaves_the_start_of_a_long_answer_as_it_was(hosted, clock, model, mei):
    await hosted.start()
    model.will(drop("".join(f"第 {number} 段。{'很长' * 40}\n\n" for number in range(400))))
    card = await hosted.ask(mei, "go")
    before = card.text.partition("The rest follows.")[0]
    await clock.advance(seconds=5)
    await mei.clicks(card, "Retry")
    await hosted.until(lambda: "Retried by" in card.text)
    assert "Part 1 of" in before and card.text.startswith(before)


@pytest.mark.logs_errors
async def test_a_transcript_outlasts_a_locked_database(hosted, clock, model, mei):
    await hosted.start()
    model.will(working := hold("One.", then=" Two."))
    card = await hosted.begin(mei, "count")
    with hosted.bot.database_locked():
        await clock.advance(seconds=1)
    await clock.advance(seconds=10)
    working.release()
    await hosted.ended(card)
    assert [row["text"] for row in hosted.bot.rows("SELECT text FROM log_entry")][1:] == ["One.", " Two."]
