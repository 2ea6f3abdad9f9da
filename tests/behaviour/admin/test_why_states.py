"""Whatever became of a request, its state and its story follow from what is stored."""

import pytest

from feishu.events import MESSAGE_RECEIVED
from sandbox import scopes
from tests.support.agent import ToolError
from tests.support.console import Console
from tests.support.idle import idle
from tests.support.model import answer, call, fail, hold
from tests.support.schedules import next_fire, schedule
from tests.support.stories import ask_why, assert_in_order, check

NOT_IN_THE_CHAT = 230002
CARD = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": "All is well."}]}}
NO_REPLY = ("without replying", "not answered yet")


def latest(bot, type):
    return bot.rows("SELECT key FROM event WHERE type = ? ORDER BY id", type)[-1]["key"]


async def handed(agent, person, text="release?", **where):
    message = await person.says(text, **where)
    await agent.watch(timeout=5)
    await agent.bot.clock.advance(seconds=1)
    return message


@pytest.mark.parametrize("by", ["reply_to", "receive_id"])
async def test_a_card_is_an_answer_and_its_click_is_told(bot, agent, clock, mei, by):
    message = await handed(agent, mei)
    target = {by: message.id if by == "reply_to" else mei.chat.id}
    await agent.call("feishu_im_send_confirm", title="Go?", **target)
    card = mei.chat.last_card
    await check(
        bot, message, "answered", f"agent's card {card.id} was", "waits for an answer", never=NO_REPLY
    )
    await agent.watch()
    await clock.advance(seconds=1)
    await mei.clicks(card, "Confirm")
    await check(bot, message, "answered", "was delivered", f"{mei.name} chose 'confirm'", never=NO_REPLY)
    assert_in_order(await ask_why(clock, mei), card.id, "chose 'confirm'")

    click = latest(bot, "card.action.trigger")
    await check(bot, click, "waiting")
    await agent.watch(timeout=5)
    await agent.send(reply_to=card.id, text="Released.")
    await agent.watch()
    await check(bot, click, "answered", mei.chat.from_bot[-1].id, never=NO_REPLY)


async def test_a_card_answers_its_whole_group_and_may_expire(bot, agent, clock, mei):
    first, second = await mei.says("one"), await handed(agent, mei, "two")
    await agent.call("feishu_im_send_confirm", title="Go?", reply_to=second.id, timeout_seconds=30)
    await agent.watch()
    await clock.advance(seconds=31)
    await check(bot, first, "answered", "agent's card", "closed without an answer", never=NO_REPLY)
    await agent.watch()
    await agent.watch()
    await check(bot, latest(bot, "card.expired"), "taken")


async def test_a_blocking_cards_answer(bot, agent, clock, mei):
    message = await handed(agent, mei)
    asking = await agent.begin("feishu_im_send_confirm", title="Go?", reply_to=message.id, blocking=True)
    await clock.advance(seconds=1)
    await mei.clicks(mei.chat.last_card, "Cancel")
    await asking
    await agent.watch()
    await check(bot, message, "answered", "chose 'cancel'", never=NO_REPLY)
    await check(bot, latest(bot, "card.action.trigger"), "taken", "Returned to the call")


async def test_a_file_or_an_unquoted_message_is_an_answer(bot, agent, mei, tmp_path):
    (report := tmp_path / "report.txt").write_text("fine")
    for body, thing in (
        ({"file_path": str(report)}, "file"),
        ({"text": "Hi"}, "message"),
        ({"card": CARD}, "card"),
    ):
        message = await handed(agent, mei)
        await agent.send(receive_id=mei.open_id, **body)
        await agent.watch()
        await check(bot, message, "answered", f"The agent's {thing}", "went on watching.", never=NO_REPLY)


async def test_a_progress_card_is_an_answer_only_once_complete(bot, agent, mei):
    for patch, state, words in (
        ({"current_step": 0}, "no_reply", "is not complete"),
        ({"current_step": 0, "error": "No disk"}, "failed", "a failure: No disk"),
        ({"current_step": 1}, "answered", "went on watching"),
    ):
        message = await handed(agent, mei)
        card = await agent.call("feishu_im_send_progress", title="Work", steps=["one"], reply_to=message.id)
        await check(bot, message, "working", "progress card")
        await agent.call("feishu_im_patch_progress", message_id=card["message_id"], **patch)
        await agent.watch()
        await check(bot, message, state, "progress card", words)


async def test_what_went_to_another_chat_is_told_to_the_owner_alone(bot, agent, clock, mei, lin, group):
    message = await handed(agent, mei, chat=group, mention_bot=True)
    await agent.send(receive_id=lin.open_id, text="Mei asks.")
    await agent.watch()
    await check(
        bot, message, "no_reply", "was delivered. It was for another conversation", "without replying"
    )
    sent = lin.chat.from_bot[-1]
    assert sent.id not in await ask_why(clock, mei, chat=group, mention_bot=True)
    told = await ask_why(clock, lin, reply_to=sent)
    assert "was delivered" in told and message.id not in told


async def test_a_recall_is_told_when_it_happened(bot, agent, clock, mei):
    answered = await handed(agent, mei)
    await agent.send(reply_to=answered.id, text="Yes.")
    await clock.advance(seconds=1)
    await mei.recalls(answered)
    await check(bot, answered, "answered", "Answered", "was delivered", "was recalled", never=["Withdrawn"])

    await mei.recalls(in_hand := await handed(agent, mei))
    await check(bot, in_hand, "recalled", "Handed", "was recalled", "will not be again", never=["Withdrawn"])
    await agent.watch()
    await mei.recalls(waiting := await mei.says("oops"))
    await check(bot, waiting, "recalled", "queued", "was recalled", "Withdrawn", never=["Handed"])


@pytest.mark.parametrize("seconds", [0, 5])
async def test_a_recall_follows_a_hosted_answer(hosted, model, clock, mei, seconds):
    bot = (await hosted.start()).bot
    model.will(answer("Yes."), held := hold())
    await hosted.ended(await hosted.card_for(message := await mei.says("release?")))
    await clock.advance(seconds=seconds)
    await mei.recalls(message)
    await check(bot, message, "answered", "The answer was delivered", "was recalled", never=["Withdrawn"])

    await clock.advance(seconds=1)
    message = await mei.says("and now?")
    await held.reached.wait()
    await mei.recalls(message)
    await hosted.eventually(lambda: hosted.turns()[-1] == "cancelled")
    await check(
        bot, message, "recalled", "Handed", "was recalled", "stopped, because the message was recalled"
    )


async def test_an_answer_in_doubt_that_is_dismissed(bot, agent, feishu, clock, mei):
    message = await handed(agent, mei)
    feishu.faults.disconnect("send", after_applying=True)
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    sending = await agent.begin("feishu_im_send", reply_to=message.id, text="Yes.")
    await check(bot, message, "sending", "may have arrived", never=["has not gone out"])
    with pytest.raises(ToolError):
        await clock.run(sending)
    await check(bot, message, "undelivered", "may or may not have arrived")
    (name,) = (one["delivery_id"] for one in (await bot.call("delivery_list"))["deliveries"])
    await clock.advance(seconds=1)
    await bot.call("dismiss", id=name)
    await check(bot, message, "dismissed", "may or may not have arrived", "The owner dismissed it")
    assert "not in that chat" not in str(await bot.call("why", message_id=message.id, lang="zh"))
    await bot.call("retry", id=name)
    await check(bot, message, "answered", "was delivered. The owner had it sent again", never=["dismissed"])


async def test_an_agent_that_says_it_another_way_has_answered(bot, agent, feishu, clock, mei):
    message = await handed(agent, mei)
    feishu.faults.fail("send", code=NOT_IN_THE_CHAT)
    with pytest.raises(ToolError):
        await agent.send(reply_to=message.id, card=CARD)
    await clock.advance(seconds=1)
    await agent.send(reply_to=message.id, text="All is well.")
    await check(bot, message, "answered", "was not delivered", "was delivered")


async def test_a_failed_turn_in_activity_and_after_its_retry(hosted, model, clock, mei):
    bot = (await hosted.start()).bot
    model.will(answer("Fine."), fail(401), answer("Now it works."))
    await hosted.ask(mei, "a good one")
    await clock.advance(seconds=1)
    card = await hosted.ended(await hosted.card_for(message := await mei.says("a bad one")))
    await check(bot, message, "failed", "The turn failed")
    async with Console(bot) as console:
        await console.sign_in()
        shown = await console.get("/activity")
        assert '"badge bad">Failed<' in shown.html and '"badge good">Answered<' in shown.html
        assert "API key" in shown.text and ">Accepted</span>" not in shown.html
        shown = await console.get("/activity", unanswered="1")
        assert "a bad one" in shown.text and "a good one" not in shown.text

        await clock.advance(seconds=1)
        await mei.clicks(card, "Retry")
        await hosted.eventually(lambda: hosted.turns()[-1] == "succeeded")
        await clock.advance(seconds=5)
        await check(bot, message, "answered", "failed", "queued again", "again, on request", "The answer was")
        assert "No request is unanswered" in (await console.get("/activity", unanswered="1")).text


async def test_stopped_dropped_queued_and_interrupted(hosted, model, clock, mei):
    bot = (await hosted.start()).bot
    model.will(first := hold(), second := hold())
    running = await mei.says("one")
    await first.reached.wait()
    behind = await mei.says("two")
    await check(bot, running, "working")
    await check(bot, behind, "waiting", never=["Handed"])
    await hosted.command(mei, "/stop")
    await hosted.eventually(lambda: hosted.turns() == ["cancelled"])
    await check(bot, running, "stopped", f"stopped by {mei.name}", "how the turn ended")
    await check(bot, behind, "dropped", "the conversation was stopped", never=["Handed"])

    await clock.advance(seconds=1)
    cut_off = await mei.says("three")
    await second.reached.wait()
    await bot.stop()
    await hosted.start()
    await check(bot, cut_off, "interrupted", "larkwatch stopped during the turn")


async def test_a_turn_that_waits_for_permission(hosted, clock, mei):
    bot = (await hosted.start("coder")).bot
    message = await mei.says("!ask make deploy")
    request = await hosted.until(lambda: next((m for m in mei.chat.from_bot if "Deny" in m.buttons), None))
    await check(bot, message, "held", "asked for permission", "waits for permission", never=["working on it"])
    async with Console(bot) as console:
        await console.sign_in()
        for path in ("/sessions", "/sessions/1"):
            shown = await console.get(path)
            assert "Waits for permission" in shown.text and "Running" not in shown.text
    await clock.advance(seconds=1)
    await mei.clicks(request, "Deny")
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"])
    await check(bot, message, "answered", "asked for permission", "denied permission")


async def test_an_answer_that_is_withheld_was_not_delivered(hosted, model, feishu, clock, mei):
    feishu.scopes.discard("cardkit:card:write")  # The sandbox's policy does not look into CardKit.
    bot = (await hosted.start()).bot
    model.will(held := hold("Fine", then=", secret."))
    message = await mei.says("tell me")
    await held.reached.wait()
    await clock.advance(seconds=2)
    feishu.banned_words.add("secret")
    held.release()
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"])
    await clock.advance(seconds=5)
    await check(
        bot,
        message,
        "undelivered",
        "The answer was not",
        "withheld was delivered",
        never=["answer was delivered"],
    )


async def test_a_hosted_agents_own_card_is_in_the_story(hosted, model, clock, mei):
    bot = (await hosted.start()).bot
    model.will(call("feishu_im_send_confirm", title="Go?"), answer("I have asked."), answer("Done."))
    await hosted.ended(await hosted.card_for(message := await mei.says("release")))
    await clock.advance(seconds=1)
    await mei.clicks(next(one for one in mei.chat.from_bot if "Confirm" in one.buttons), "Confirm")
    await check(bot, message, "answered", "The agent's card", "chose 'confirm'")


async def test_runs_of_a_hosted_agent(hosted, model, clock, mei):
    bot = (await hosted.start()).bot
    model.will(answer("[SILENT]"), answer("CI is red."), fail(401))
    await schedule(bot, schedule_type="subtask", prompt=None, task={"task": "Check CI"}, silent_ok=True)
    for count, (state, words) in enumerate(
        [("silent", "nothing to report"), ("answered", "was delivered"), ("failed", "API key")], start=1
    ):
        await clock.advance(minutes=5)
        await hosted.eventually(lambda n=count: len(bot.rows("SELECT 1 FROM run WHERE outcome > ''")) == n)
        await check(bot, latest(bot, "schedule.fired"), state, words)


async def test_runs_of_an_attached_agent(bot, agent, clock, mei):
    task = {"task": "Check CI", "timeout_seconds": 60}
    await schedule(bot, schedule_type="subtask", prompt=None, task=task, silent_ok=True)
    await agent.send(run_id=(await next_fire(agent))["run_id"], text="[SILENT]")
    await check(bot, latest(bot, "schedule.fired"), "silent", "nothing to report", never=["Answered"])
    await next_fire(agent)
    await agent.watch()
    await check(bot, latest(bot, "schedule.fired"), "working", "not sent its report yet", never=NO_REPLY)
    await clock.advance(seconds=61)
    await check(bot, latest(bot, "schedule.fired"), "failed", "sent no report")


@pytest.mark.parametrize("in_a_topic", [False, True])
async def test_a_reminder_that_is_answered_with_a_card(bot, agent, mei, topics, in_a_topic):
    asked = await handed(agent, mei, **({"chat": topics, "mention_bot": True} if in_a_topic else {}))
    await agent.call("feishu_schedule_create", label="tea", cron="1 8 * * *")
    await agent.call("feishu_im_send_confirm", title="Tea?", reply_to=(await next_fire(agent))["reply_to"])
    await agent.watch()
    await check(bot, latest(bot, "schedule.fired"), "answered", "The agent's card", never=NO_REPLY)
    await check(bot, asked, "no_reply")


async def test_a_reminder_that_nobody_collects(bot, agent, clock, mei):
    await handed(agent, mei)
    await agent.call("feishu_schedule_create", label="tea", cron="1 8 * * *")
    await agent.disconnect()
    await clock.advance(minutes=5)
    await check(bot, latest(bot, "schedule.fired"), "answered", "post it itself", "was delivered")


async def test_access_that_ends_and_a_message_that_is_put_off(stopped_bot, feishu, clock, mei, lin):
    bot = await stopped_bot.start(allow_users=[lin.open_id])
    guests = await lin.says("hello")
    await bot.stop()
    await bot.start(allow_users=[])
    await check(bot, guests, "dropped", "had lost access")
    await clock.advance(seconds=30)
    feishu.faults.fail("get_message", status=502, times=30)
    quoting = await mei.says("this?", reply_to=await mei.says("quoted"))
    await clock.advance(seconds=10)
    await check(bot, quoting, "deferred", "tried again")
    await mei.says("/stop")
    await check(bot, quoting, "dropped", "Put off", "stopped while it waited")


async def test_a_long_answer_is_told_part_by_part(hosted, model, feishu, clock, mei, large_chunks):
    bot = (await hosted.start()).bot
    feishu.banned_words.add("secret")
    model.will(answer("word " * 12_000 + "secret"))
    message = await mei.says("tell me all")
    await hosted.eventually(lambda: hosted.turns() == ["succeeded"])
    await clock.advance(seconds=10)
    await check(bot, message, "undelivered", "The answer (part 1 of", "was not delivered")


async def test_a_late_request_is_held_and_may_be_skipped(hosted, feishu, clock, mei):
    bot = (await hosted.start()).bot
    await hosted.command(mei, "/help")
    await bot.stop()
    message = await mei.says("are you there?")
    await clock.advance(hours=1)
    await hosted.start()
    await clock.advance(seconds=30)
    await check(bot, message, "held", "choose Run or Skip")
    await mei.clicks(next(one for one in mei.chat.from_bot if "Skip" in one.buttons), "Skip")
    await check(bot, message, "skipped", "Skip was chosen", never=["Handed"])


async def test_what_is_handed_over_again(bot, clock, mei):
    first = await bot.attach("first", mode="legacy")
    message = await handed(first, mei)
    await first.disconnect()
    await check(bot, message, "waiting", "Handed to first", "Taken back")
    second = await bot.attach("second")
    await second.watch()
    await check(bot, message, "working", "2 times", "not answered yet")
    await second.send(reply_to=message.id, text="Yes.")
    await check(bot, message, "answered", "2 times", "Answered", never=["Taken back"])


@pytest.mark.logs_errors
async def test_a_malformed_message_is_listed_and_can_be_dismissed(bot, feishu, clock, mei):
    await feishu.push(MESSAGE_RECEIVED, {"message": {"chat_id": mei.chat.id}})
    await idle()
    await check(bot, key := latest(bot, MESSAGE_RECEIVED), "set_aside", "has no id")
    assert "no earlier message" in await ask_why(clock, mei)
    await bot.call("dismiss", id=key)
    await check(bot, key, "dismissed", "Set aside", "The owner dismissed it")


async def test_a_comment_is_answered_and_found_by_its_words(hosted, model, feishu, clock, mei):
    feishu.scopes |= scopes.COMMENTS
    bot = (await hosted.start(document_comments=True)).bot
    model.will(answer("Yes."))
    await mei.comments(feishu.document("Plan", ["We ship."]), "周五 safe?", mention_bot=True)
    await clock.advance(seconds=10)
    await check(bot, "SAFE 周五", "answered", "was delivered")


async def test_a_pruned_message_that_was_found_in_history(on_call, feishu, model, clock):
    await on_call.start()
    alert = await on_call.alert("db-1 is down")
    on_call.bot.rows("UPDATE event SET source = 'history', type = 'pruned', payload = '{}', detail = NULL")
    for table in ("mail", "alert"):
        on_call.bot.rows(f"DELETE FROM {table}")
    await check(on_call.bot, alert, "pruned", "Accepted", "has been pruned")


async def test_a_failure_has_the_cause_that_its_card_gave_in_both_languages(hosted, model, clock, mei):
    bot = (await hosted.start(lang="zh")).bot
    model.will(fail(401))
    await hosted.ended(await hosted.card_for(await mei.says("a bad one")))
    assert_in_order(await ask_why(clock, mei), "密钥无效", "API key")
    async with Console(bot) as console:
        await console.sign_in()
        for path in ("/activity", "/sessions/1"):
            shown = (await console.get(path, lang="zh")).text
            assert_in_order(shown, "密钥无效", "时间均为 Asia/Shanghai")
