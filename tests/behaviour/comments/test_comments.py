"""Work that starts from a comment on a document, and where its answers go."""

import pytest

from sandbox import scopes
from tests.support.agent import ToolError
from tests.support.model import Fail, answer, call, hold

CONTENT_REFUSED = 230022
BODY = ["# Rollout", "We ship on Friday & watch.", "- Roll back if errors pass 1%"]


@pytest.fixture
def plan(feishu):
    feishu.scopes |= scopes.COMMENTS
    return feishu.document("Launch plan", BODY, wiki=True)


@pytest.fixture
def ask(clock, mei, plan):
    """Mention the bot in a new comment, or under one, and give it a few seconds."""

    async def ask(text, *, under=None, by=mei, on=plan, **how):
        how = {"mention_bot": True} | how
        made = await (by.replies(under, text, **how) if under else by.comments(on, text, **how))
        await clock.advance(seconds=2)
        return made

    return ask


@pytest.fixture
async def watcher(stopped_bot, plan):
    await stopped_bot.start(document_comments=True)
    agent = await stopped_bot.attach()
    await agent.watch(timeout=0.001)
    return agent


@pytest.fixture
def start(hosted, plan):
    return lambda *expert, **settings: hosted.start(*expert, document_comments=True, **settings)


async def request(agent):
    (group,) = (await agent.watch(timeout=5))["messages"]
    return group


def reasons(bot):
    return [
        row["reason"] for row in bot.rows("SELECT reason FROM event WHERE type LIKE 'drive.%' ORDER BY id")
    ]


async def test_each_comment_is_a_session_with_its_own_quote(
    hosted, start, model, feishu, clock, ask, mei, plan
):
    await start()
    revision, slow = (
        plan.revision,
        hold("**Fridays** are", then=" risky: see [why](https://x.example/a) & <b>."),
    )
    model.when("safe?", slow)
    model.when("enough?", answer("- Yes\n- Mostly"))
    first = await ask("safe?", quote="ship on Friday")
    await slow.reached.wait()
    second = await ask("enough?", quote="errors pass 1%")
    await hosted.until(lambda: second.from_bot)
    assert first.first.reactions and not first.from_bot
    slow.release()
    await hosted.until(lambda: first.from_bot)
    await clock.advance(seconds=2)
    assert first.unread() == ["Fridays are risky: see why (https://x.example/a) & <b>."]
    assert second.unread() == ["• Yes\n• Mostly"]
    assert not first.first.reactions and not second.first.reactions
    one, other = (asked.prompt for asked in model.requests)
    assert "[The quoted passage]\nship on Friday" in one and "[The quoted passage]\nerrors pass 1%" in other
    assert "Launch plan" in one and "Roll back if" in one and one.endswith("</material>\nsafe?")

    feishu.quirks.own_comments_notify = True
    await feishu.resend(first, new_event_id=True)
    await ask("thanks", under=first, mention_bot=False)
    await ask("and Monday?", under=first)
    await hosted.until(lambda: len(first.from_bot) == 2)
    assert "this bot: Fridays are risky" in model.requests[-1].prompt
    assert (len(await hosted.states()), len(hosted.turns())) == (2, 3)
    assert reasons(hosted.bot) == ["queued", "queued", "comment_without_mention", "queued", "own_comment"]
    assert (plan.revision, mei.unread()) == (revision, [])


async def test_the_eleventh_reply_is_answered_although_it_is_not_readable_at_first(
    watcher, clock, ask, lin, plan
):
    thread = await ask("first", quote="Friday", by=lin, mention_bot=False)
    for number in range(2, 11):
        await lin.replies(thread, f"remark {number}")
    reply = await ask("sum this up", under=thread, readable_after=5)
    await clock.advance(seconds=10)
    asked = await request(watcher)
    assert (asked["texts"], asked["source"], asked["chat_id"]) == (["sum this up"], "comment", plan.token)
    assert "remark 10" in asked["quoted"] and reply.reactions
    assert (await watcher.reply(asked, "Ten remarks."))["sent"]
    await clock.advance(seconds=1)
    assert (thread.unread(), bool(reply.reactions)) == (["Ten remarks."], False)
    assert (await watcher.watch())["messages"] == []
    for name in (plan.url, thread.id, asked["reply_to"]):
        (story,) = (await watcher.bot.call("why", message_id=name, lang="en"))["stories"]
        assert story["key"] == asked["reply_to"] and "was delivered" in str(story["steps"])
    with pytest.raises(ToolError, match="names no comment"):
        await watcher.send(reply_to="cm_1_2", text="Hello")


async def test_the_reaction_goes_when_the_agent_moves_on_without_an_answer(watcher, clock, ask):
    thread = await ask("for your information", quote="Friday")
    await request(watcher)
    await clock.advance(seconds=1)
    assert thread.first.reactions
    await watcher.watch()
    await clock.advance(seconds=1)
    assert (bool(thread.first.reactions), thread.unread()) == (False, [])


async def test_a_whole_comment_gets_a_new_one_and_a_resolved_one_a_private_message(watcher, ask, mei, plan):
    await ask("review it")
    await watcher.reply(await request(watcher), "Looks fine.")
    (ours,) = plan.from_bot
    assert ours.text == "@Mei Looks fine."

    thread = await ask("and this?", quote="Friday")
    asked = await request(watcher)
    mei.resolves(thread)
    await watcher.send(reply_to=asked["reply_to"], markdown="Too **late**.")
    introduction, words = mei.chat.from_bot
    assert plan.url in introduction.text and "resolved" in introduction.text
    assert "late" in words.text and not thread.from_bot
    assert "to the private chat" in str(await watcher.bot.call("why", message_id=thread.id, lang="en"))


@pytest.mark.parametrize("quote", ["Friday", None], ids=["reply", "new comment"])
@pytest.mark.parametrize("applied", [True, False], ids=["arrived", "lost"])
async def test_an_uncertain_send_is_read_back(watcher, feishu, clock, ask, plan, quote, applied):
    await ask("go", quote=quote)
    asked = await request(watcher)
    await watcher.reply(asked, "Done & dusted.")
    feishu.quirks.written_reply_lag = 3
    feishu.faults.disconnect("reply_comment" if quote else "create_comment", after_applying=applied)
    assert (await watcher.reply(asked, "Done & dusted."))["queued"]
    await clock.advance(seconds=30)
    assert len(plan.from_bot) == 2


async def test_a_long_answer_survives_a_kill_between_its_pieces(watcher, feishu, clock, ask):
    thread = await ask("all of it", quote="Friday")
    lines = [f"line {number}: a < b && 中文" for number in range(600)]
    feishu.faults.hang("reply_comment", after_applying=True)
    await watcher.send(reply_to=(await request(watcher))["reply_to"], text="\n".join(lines))
    await watcher.bot.kill()
    await watcher.bot.start()
    await clock.advance(seconds=30)
    pieces = thread.unread()
    assert [piece[:6] for piece in pieces] == [f"({n}/{len(pieces)}) " for n in range(1, len(pieces) + 1)]
    assert len(pieces) > 1 and "\n".join(piece[6:] for piece in pieces).splitlines() == lines


async def test_cards_go_to_private_chat_and_what_follows_to_the_thread(
    watcher, clock, ask, mei, plan, tmp_path
):
    thread = await ask("tidy up", quote="Friday")
    reply_to = (await request(watcher))["reply_to"]
    sent = await watcher.call("feishu_im_send_progress", reply_to=reply_to, title="Tidy", steps=["a", "b"])
    progress = mei.last_card
    await watcher.call("feishu_im_send_confirm", reply_to=reply_to, title="Delete?", body="All of it")
    await watcher.call("feishu_im_patch_progress", message_id=sent["message_id"], current_step=2)
    await clock.advance(seconds=2)
    assert thread.unread() == ["@Mei I have sent you a card in our private chat. Please look there."]
    assert "Stop" not in progress.buttons
    assert all("Launch plan" in card.text and plan.url in str(card.card) for card in mei.chat.from_bot)

    await mei.clicks(mei.last_card, "Confirm")
    (callback,) = (await watcher.watch())["card_callbacks"]
    await watcher.send(reply_to=callback["message_id"], text="Deleted.")
    (folder := tmp_path / "shop").mkdir()
    (file := folder / "log.txt").write_text("gone")
    in_its_folder = await watcher.bot.attach(headers={"Larkwatch-Workspace": str(folder)})
    await in_its_folder.send(reply_to=reply_to, file_path=str(file))
    await clock.advance(seconds=2)
    assert thread.unread() == ["Deleted.", "@Mei I have sent you a file in our private chat."]
    assert plan.url in mei.chat.from_bot[-2].text and mei.chat.from_bot[-1].msg_type == "file"


async def test_another_authors_permission_is_asked_of_the_owner(hosted, start, ask, mei, lin, plan):
    await start(comment_authors=[lin.open_id], comment_authors_expert="coder")
    thread = await ask("!ask make deploy", quote="Friday", by=lin)
    await hosted.until(lambda: thread.from_bot)
    card = mei.last_card
    assert card.title == "Permission needed" and plan.url in str(card.card)
    assert thread.unread()[0].startswith("@Mei") and not lin.unread()
    await mei.clicks(card, "Allow once")
    await hosted.until(lambda: len(thread.from_bot) == 2)
    assert "allowed: make deploy" in thread.unread()[0]

    owners = await ask("mine", quote="Roll back")
    await hosted.until(lambda: owners.from_bot)
    await ask("mine too", under=owners, by=lin)
    assert "not open to you" in owners.unread()[-1]


async def test_a_hosted_session_keeps_to_its_thread(hosted, start, model, clock, ask, mei):
    await start()
    later = clock.after(1800).isoformat()
    model.when("leak", call("feishu_im_send", receive_id=mei.open_id, text="psst"), answer("No."))
    model.when("remind", call("feishu_schedule_create", label="Look again", fire_at=later), answer("Set."))
    model.when("[Reminder", answer("Time to look."))
    thread = await ask("leak", quote="Friday")
    await hosted.until(lambda: thread.from_bot)
    assert "outside this conversation" in model.requests[-1].results[0]
    await ask("remind me", under=thread)
    await hosted.until(lambda: len(thread.from_bot) == 2)
    assert not model.requests[-1].results[-1].startswith("Error")
    await clock.advance(minutes=30)
    await hosted.until(lambda: len(thread.from_bot) == 3)
    assert thread.unread() == ["No.", "Set.", "Time to look."]


async def test_a_failed_turn_is_retried_from_private_chat_and_a_running_one_stopped(
    hosted, start, model, clock, ask, mei
):
    await start()
    model.will(Fail(400, "secret/path is wrong"), answer("Second try."), slow := hold("So far", then="."))
    thread = await ask("go", quote="Friday")
    await hosted.until(lambda: thread.from_bot)
    (verdict,) = thread.unread()
    assert "Failed" in verdict and "secret/path" not in verdict and "secret/path" in mei.last_card.text
    await mei.clicks(mei.last_card, "Retry")
    await hosted.until(lambda: len(thread.from_bot) == 2)
    await ask("more", under=thread)
    await slow.reached.wait()
    await ask("/stop", under=thread)
    await hosted.until(lambda: len(thread.from_bot) == 3)
    assert thread.unread() == ["Second try.", "So far\n\nStopped."]


async def test_what_cannot_start_says_so(watcher, feishu, clock, ask, mei, lin, plan):
    strangers = await ask("do it", quote="Friday", by=lin)
    await ask("do it!", under=strangers, by=lin)
    assert len(strangers.unread()) == 1 and not [one for one in feishu.calls if one.route == "list_blocks"]
    assert "no request" in (await ask("", quote="Friday")).unread()[0]
    feishu.faults.fail("list_blocks", code=1770032, status=403)
    assert "could not read this document" in (await ask("go", quote="Friday")).unread()[0]
    assert not mei.unread()

    closed = feishu.document("Closed", BODY, with_bot=False)
    await ask("go", on=closed, quote="Friday")
    introduction, words = mei.unread()
    assert closed.token in introduction and "could not read your comment" in words
    assert (await watcher.watch())["messages"] == []
    assert reasons(watcher.bot) == [
        "comment_author", "comment_author", "comment_without_request", "document_unreadable", "comment_unreadable",
    ]  # fmt: skip


@pytest.mark.parametrize("flag", ["notice_meta", "absent", "never", "always"])
async def test_the_reply_itself_decides_whether_it_mentions_the_bot(watcher, feishu, ask, lin, flag):
    feishu.quirks.mention_flag, feishu.quirks.new_comment_lacks_reply_id = flag, True
    sheet = feishu.document("Budget", ["1,200"], file_type="sheet")
    thread = await ask("why so much?", on=sheet, quote="1,200")
    asked = await request(watcher)
    assert "Title: Budget" in asked["quoted"] and "1,200" in asked["quoted"]
    await watcher.reply(asked, "Rent.")
    await ask("see this", under=thread, mention_bot=False, mentions=[lin])
    assert reasons(watcher.bot) == ["queued", "comment_without_mention"]


async def test_a_task_and_a_schedules_report_come_back_to_the_thread(hosted, start, model, clock, ask):
    await start()
    model.when(
        "daily",
        call("schedule_create", name="Check", spec="every 1h", task={"task": "Count them"}),
        answer("Set."),
    )
    model.when("Count them", answer("There are **three**."))
    model.when("delegate", call("task_submit", task="Report back"), answer("Begun."))
    model.when("Report back", call("feishu_im_send", text="From the task."), answer("Sent."))
    thread = await ask("daily", quote="Friday")

    async def says(*texts):
        await hosted.until(lambda: set(texts) <= {reply.text for reply in thread.from_bot})

    await says("Set.")
    await clock.advance(hours=1)
    await says("⏰ Check · Scheduled\n\nThere are three.")
    await ask("delegate", under=thread)
    await says("Begun.", "From the task.")


async def test_a_comment_is_read_although_two_tokens_in_a_row_are_rejected(
    watcher, stopped_bot, feishu, clock, ask
):
    feishu.faults.fail("query_comments", code=99991663, times=2)
    await ask("when?", quote="Friday")
    await clock.advance(seconds=1)
    assert len(feishu.calls_to("query_comments")) == 3
    assert reasons(stopped_bot) == ["queued"]


async def test_the_menu_turns_it_on_once_the_scopes_are_there(bot, agent, feishu, menu, ask, mei):
    await ask("too early", quote="Friday")
    assert "Document comments are off" in mei.last_card.text
    feishu.scopes -= {scopes.COMMENTS_CREATE}
    card = await menu.open("Assistant settings")
    await menu.press(card, "Document comments")
    await menu.press(card, "Turn on")
    assert f"lacks {scopes.COMMENTS_CREATE}." in card.text and "Turn on" in card.buttons
    feishu.scopes |= scopes.COMMENTS
    await menu.press(card, "Turn on")
    assert "Turn off" in card.buttons
    await bot.restart()
    await ask("now", quote="Friday")
    await menu.press(card, "Turn off")
    await ask("too late", quote="Friday")
    assert reasons(bot) == ["comments_off", "queued", "comments_off"]


async def test_a_late_request_that_is_skipped_loses_its_mark(hosted, start, model, clock, ask, mei):
    await start()
    model.when("first", slow := hold("Thinking"))
    thread = await ask("first", quote="Friday")
    await slow.reached.wait()
    waiting = await ask("second", under=thread)
    await hosted.bot.stop()
    await clock.advance(hours=5)
    await hosted.bot.start()
    await clock.advance(seconds=10)
    assert waiting.reactions
    (question,) = (card for card in mei.chat.from_bot if card.card and "Skip" in card.buttons)
    await mei.clicks(question, "Skip")
    await clock.advance(seconds=2)
    assert not waiting.reactions


async def test_a_long_reply_that_stops_halfway_is_listed_and_retried_as_one(watcher, feishu, clock, ask):
    thread = await ask("all of it", quote="Friday")
    lines = [f"line {number}: {'x' * 80}" for number in range(250)]
    feishu.faults.hang("reply_comment", after_applying=True)
    feishu.faults.fail("reply_comment", code=CONTENT_REFUSED)
    await watcher.send(reply_to=(await request(watcher))["reply_to"], text="\n".join(lines))
    await clock.advance(minutes=2)
    (listed,) = (await watcher.bot.call("delivery_list"))["deliveries"]
    assert listed["parts_in_words"] == "3 parts. Arrived: 1. Not delivered: 2, 3."
    await watcher.bot.call("retry", id=listed["delivery_id"])
    await clock.advance(seconds=30)
    assert "\n".join(piece[6:] for piece in thread.unread()).splitlines() == lines


async def test_a_long_reply_in_private_repeats_no_part_when_it_is_retried(
    hosted, start, model, large_chunks, feishu, clock, ask, mei
):
    await start()
    lines = [f"line{number} {'x' * 80}" for number in range(400)]
    model.will(slow := hold("Here.", then="\n\n".join(["", *lines, "ask bo@example.com"])))
    mei.resolves(await ask("all of it", quote="Friday"))
    feishu.quirks.leak_filter = True
    slow.release()
    await hosted.until(lambda: any("not delivered" in (one.title or "") for one in mei.chat.from_bot))
    await clock.advance(minutes=70)
    (listed,) = (await hosted.bot.call("delivery_list"))["deliveries"]
    assert listed["parts_in_words"] == "2 parts. Arrived: 1. Not delivered: 2."
    feishu.quirks.leak_filter = False
    await hosted.bot.call("retry", id=listed["delivery_id"])
    await clock.advance(seconds=5)
    said = "\n".join(message.text for message in mei.chat.from_bot)
    assert [line for line in said.splitlines() if line.startswith("line")] == lines


async def test_the_parts_of_a_text_that_goes_private_are_introduced_once(watcher, ask, mei):
    thread = await ask("all of it", quote="Friday")
    asked = await request(watcher)
    mei.resolves(thread)
    await watcher.send(reply_to=asked["reply_to"], markdown="Many words here.\n\n" * 2000)
    assert ["has been resolved" in message.text for message in mei.chat.from_bot] == [True, False, False]
