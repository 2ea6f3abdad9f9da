"""What an agent says arrives whole, once, in order and in the right place."""

import json

import pytest

from sandbox.scopes import SEND
from tests.support.agent import ToolError
from tests.support.idle import idle

PNG = b"\x89PNG\r\n\x1a\n" + b"pixels"


async def test_every_kind_of_body(agent, mei, tmp_path):
    (tmp_path / "chart.png").write_bytes(PNG)
    (tmp_path / "out.txt").write_text("log lines")
    bodies = [
        ({"text": 42}, "text"),
        ({"markdown": "# Report\nAll **green**"}, "interactive"),
        ({"card": json.dumps({"elements": [{"tag": "markdown", "content": "Mine"}]})}, "interactive"),
        ({"post_rows": [[{"tag": "text", "text": "A row"}]], "post_title": "A title"}, "post"),
        ({"file_path": str(tmp_path / "chart.png")}, "image"),
        ({"file_path": str(tmp_path / "out.txt"), "file_name": "构建日志.txt"}, "file"),
    ]
    for body, msg_type in bodies:
        sent = await agent.send(receive_id=mei.open_id, **body)
        arrived = mei.chat.from_bot[-1]
        assert sent == {"message_id": arrived.id, "chat_id": mei.chat.id, "sent": True, "msg_type": msg_type}
        assert arrived.msg_type == msg_type

    text, markdown, card, post, image, file = mei.chat.from_bot
    assert (text.text, markdown.text, card.text) == ("42", "# Report\nAll **green**", "Mine")
    assert (post.title, "A row" in post.text) == ("A title", True)
    assert (image.data, file.data, file.upload.name) == (PNG, b"log lines", "构建日志.txt")
    assert list(agent.bot.home.spool.iterdir()) == []


async def test_every_kind_of_receiver(agent, mei, lin, group):
    question = await mei.says("hello")
    for receiver in (lin.open_id, lin.email, lin.chat.id, group.id, question.id):
        await agent.send(receive_id=receiver, text=f"to {receiver[:3]}")
    assert (lin.unread(), group.unread()) == (["to ou_", "to lin", "to oc_"], ["to oc_"])
    assert mei.chat.from_bot[-1].replied_to is question


async def test_a_bad_call_names_its_argument_and_sends_nothing(bot, agent, feishu, mei, tmp_path):
    (tmp_path / "empty").touch()
    to_mei = {"receive_id": mei.open_id}
    for arguments, named in (
        ({"text": "x"}, "`reply_to`.*`receive_id`"),
        ({"receive_id": "Mei", "text": "x"}, "`receive_id`"),
        ({"reply_to": "dl_unknown", "text": "x"}, "`reply_to`"),
        (to_mei, "exactly one of"),
        (to_mei | {"text": "x", "markdown": "y"}, "`text` and `markdown`"),
        (to_mei | {"text": " \n"}, "empty"),
        (to_mei | {"card": "{not json"}, "`card`"),
        (to_mei | {"card": {"type": "template"}}, "card JSON"),
        (to_mei | {"post_rows": [[{"tag": "blink"}]]}, "post_rows"),
        (to_mei | {"text": "x", "mentions": ["all"]}, "`mentions"),
        (to_mei | {"file_path": "report.txt"}, "`file_path` must be absolute"),
        (to_mei | {"file_path": str(tmp_path / "missing")}, "`file_path` cannot be read"),
        (to_mei | {"file_path": "~nobody-at-all/x"}, "`file_path`"),
        (to_mei | {"file_path": str(tmp_path / "empty")}, "`file_path` is empty"),
        (to_mei | {"file_path": str(tmp_path)}, "`file_path` is not a file"),
        (to_mei | {"file_path": str(bot.home.path / "key")}, "`file_path` is among larkwatch's own"),
    ):
        with pytest.raises(ToolError, match=named):
            await agent.send(**arguments)
    assert feishu.calls_to("send") == []


async def test_eight_tables_an_image_url_and_80_kb_of_chinese_all_arrive_in_order(agent, clock, mei):
    tables = [f"| table {number} |\n|---|\n| cell |" for number in range(8)]
    lines = [f"第{number}段：" + "字" * 270 for number in range(100)]
    markdown = "\n\n".join([*tables, "![chart](https://example.com/chart.png)", *lines])
    sent = await agent.send(receive_id=mei.open_id, markdown=markdown)

    whole = "\n".join(mei.unread())
    places = [whole.index(piece) for piece in (*(f"table {number}" for number in range(8)), *lines)]
    assert places == sorted(places)
    assert (sent["sent"], sent["parts"]) == (True, len(mei.chat.from_bot))
    assert any("https://example.com/chart.png" in part.links for part in mei.chat.from_bot)


async def test_only_mentions_makes_a_mention(agent, mei, lin, group):
    await agent.send(receive_id=group.id, text='<at user_id="all"></at> look', mentions=[lin.open_id])
    await agent.send(receive_id=group.id, markdown=f"<at id={mei.open_id}></at> look", mentions=lin.open_id)
    await agent.send(
        receive_id=group.id, card={"elements": [{"tag": "markdown", "content": "<at id=all></at>"}]}
    )
    assert [message.mentioned for message in group.from_bot] == [[lin.open_id], [lin.open_id], []]


async def test_every_part_of_a_reply_in_a_topic_stays_in_that_topic(agent, mei, lin, topics):
    unaddressed = await lin.says("a trace", chat=topics)
    question = await mei.says("why?", reply_to=unaddressed, mention_bot=True)
    sent = await agent.send(reply_to=question.id, text="line\n" * 40_000)
    await agent.send(reply_to=sent["message_id"], text="and one more thing")
    await agent.send(reply_to=unaddressed.id, text="about this")
    assert len(topics.from_bot) == sent["parts"] + 2
    assert {message.thread_id for message in topics.from_bot} == {unaddressed.thread_id}


async def test_an_answer_to_a_recalled_question_stays_in_its_conversation(agent, mei, topics):
    private = await mei.says("in private")
    root = await mei.says("a topic", chat=topics)
    question = await mei.says("why?", reply_to=root, mention_bot=True)
    await agent.watch()
    for message in (private, question):
        await mei.recalls(message)
        await agent.send(reply_to=message.id, text="Because.")
    assert mei.unread() == ["Because."]
    assert topics.from_bot[0].thread_id == root.thread_id

    await mei.recalls(root)
    with pytest.raises(ToolError, match="recalled"):
        await agent.send(reply_to=question.id, text="Not for the whole group.")
    assert len(topics.from_bot) == 1


async def test_what_is_said_in_an_outage_goes_out_later_in_order(bot, agent, feishu, clock, mei, tmp_path):
    (report := tmp_path / "report.txt").write_text("figures")
    feishu.faults.outage()
    first = await agent.send(receive_id=mei.open_id, text="first")
    assert (first["sent"], first["queued"]) == (False, True)
    await agent.send(reply_to=first["delivery_id"], text="second")
    await agent.send(receive_id=mei.open_id, file_path=str(report))
    report.unlink()
    assert (await bot.call("status"))["undelivered"]["queued"] == 3

    await bot.kill()
    feishu.faults.clear()
    await bot.start()
    await clock.advance(minutes=1)
    one, two, three = mei.chat.from_bot
    assert (one.text, two.text, two.replied_to, three.data) == ("first", "second", one, b"figures")


async def test_a_lost_response_does_not_double_a_message(agent, feishu, mei):
    feishu.faults.disconnect("send", after_applying=True)
    feishu.faults.fail("send", status=502, after_applying=True)
    sent = await agent.send(receive_id=mei.open_id, text="once")
    assert [message.id for message in mei.chat.from_bot] == [sent["message_id"]]
    assert len(feishu.calls_to("send")) == 3


@pytest.mark.parametrize(("minutes_down", "state"), [(50, "sent"), (61, "uncertain")])
async def test_a_send_cut_short_by_a_kill_is_never_doubled(bot, feishu, clock, lin, mei, minutes_down, state):
    feishu.faults.hang("send", after_applying=True)
    queued = await bot.call("feishu_im_send", receive_id=lin.open_id, text="once")
    await bot.kill()
    await clock.jump(minutes=minutes_down)
    await bot.start()

    assert lin.unread() == ["once"]
    assert bot.rows("SELECT state FROM delivery WHERE uid = ?", queued["delivery_id"]) == [{"state": state}]
    notices = [card.title for card in mei.chat.from_bot]
    assert notices == ["A message may not have been delivered"] * (state == "uncertain")


async def test_a_spent_quota_keeps_replies_for_hours_without_a_storm(bot, feishu, clock, mei):
    feishu.faults.fail("send", code=99991403, times=None)
    await bot.call("feishu_im_send", receive_id=mei.open_id, text="kept")
    await clock.advance(minutes=70)
    assert len(feishu.calls_to("send")) == 3
    assert "quota" in (await bot.call("status"))["undelivered"]["latest"][0]["error"]
    feishu.faults.clear()
    await clock.advance(minutes=30)
    assert mei.unread() == ["kept"]


async def test_a_burst_is_paced_to_feishus_limits(agent, feishu, clock, mei):
    for number in range(12):
        await agent.begin("feishu_im_send", receive_id=mei.chat.id, text=str(number))
    await clock.advance(seconds=4)
    assert mei.unread() == [str(number) for number in range(12)]
    assert {call.code for call in feishu.calls_to("send")} == {0}


async def test_a_rate_limit_is_waited_out_and_a_revoked_token_renewed(agent, feishu, clock, mei):
    feishu.faults.fail("send", code=99991400, status=429, retry_after=20)
    assert (await agent.send(receive_id=mei.open_id, text="patient"))["queued"]
    feishu.expire_tokens()
    await clock.advance(seconds=14)
    assert len(feishu.calls_to("send")) == 1
    await clock.advance(seconds=2)
    assert mei.unread() == ["patient"]


async def test_rejected_tokens_are_outlasted_a_few_times_and_then_reported(agent, feishu, mei):
    feishu.faults.fail("send", code=99991663, times=4)
    assert (await agent.send(receive_id=mei.open_id, text="third try"))["sent"]
    feishu.faults.fail("send", code=99991663, times=None)
    with pytest.raises(ToolError, match="99991663"):
        await agent.send(receive_id=mei.open_id, text="never")
    assert mei.unread() == ["third try"]


async def test_a_missing_scope_is_named_with_its_link(agent, feishu, mei):
    feishu.scopes.remove(SEND)
    with pytest.raises(ToolError, match=rf"{SEND}.*grant it at http"):
        await agent.send(receive_id=mei.open_id, text="hello")


async def test_a_refusal_by_the_content_policy_is_reported_and_blocks_nothing(agent, feishu, mei):
    feishu.banned_words.add("Project X")
    with pytest.raises(ToolError, match="content policy"):
        await agent.send(receive_id=mei.open_id, markdown="About Project X")
    await agent.send(receive_id=mei.open_id, text="I may not say.")
    assert mei.unread() == ["I may not say."]
    assert len(feishu.calls_to("send")) == 2


async def test_markdown_whose_card_is_refused_goes_as_a_post(agent, feishu, mei):
    feishu.faults.fail("send", code=230099)
    sent = await agent.send(receive_id=mei.open_id, markdown="All **green**")
    (arrived,) = mei.chat.from_bot
    assert (arrived.id, arrived.msg_type, arrived.text) == (sent["message_id"], "post", "All **green**")


async def fails_after_its_caller_left(bot, chat):
    chat.refuses_bot_with = 230035
    bot.feishu.faults.fail("send", code=99991400, status=429, retry_after=10)
    assert (await bot.call("feishu_im_send", receive_id=chat.id, text="hello"))["queued"]
    await bot.clock.advance(seconds=10)


async def test_failures_that_no_caller_hears_of_count_up_on_one_notice(bot, mei, group):
    await fails_after_its_caller_left(bot, group)
    await fails_after_its_caller_left(bot, group)
    (notice,) = mei.chat.from_bot
    assert notice.title == "A message was not delivered"
    assert "may not send messages to that chat" in notice.text
    assert "2 times" in notice.text


async def test_a_notice_that_did_not_arrive_is_sent_anew_with_its_next_repeat(bot, mei, group):
    mei.chat.refuses_bot_with = 230053
    await fails_after_its_caller_left(bot, group)
    mei.chat.refuses_bot_with = None
    await fails_after_its_caller_left(bot, group)
    assert "2 times" in mei.last_card.text


async def test_a_call_repeated_under_its_idempotency_key_has_one_effect(bot, mei, tmp_path):
    (report := tmp_path / "report.txt").write_text("figures")
    calls = [
        ("feishu_im_send", {"receive_id": mei.open_id, "text": "once"}),
        ("feishu_im_send", {"receive_id": mei.open_id, "file_path": str(report)}),
        ("feishu_im_send_confirm", {"receive_id": mei.open_id, "title": "Once?"}),
        ("feishu_schedule_create", {"label": "once", "cron": "0 9 * * *"}),
    ]
    agents = [await bot.attach(headers={"Idempotency-Key": str(key)}) for key in range(len(calls))]

    async def results():
        return [await agent.call(tool, **given) for agent, (tool, given) in zip(agents, calls, strict=True)]

    first = await results()
    await bot.restart()
    await bot.clock.advance(seconds=5)
    assert await results() == first
    assert len(mei.chat.from_bot) == 3
    assert len((await bot.call("feishu_schedule_list"))["schedules"]) == 1
    assert list(bot.home.spool.iterdir()) == []


async def test_an_idempotency_key_belongs_to_one_client_and_one_tool(bot, mei):
    first, second = [await bot.attach(name, headers={"Idempotency-Key": "1"}) for name in ("first", "second")]
    await first.call("feishu_im_send_progress", receive_id=mei.open_id, title="Work", steps=["one"])
    await first.send(receive_id=mei.open_id, text="from the first")
    await second.send(receive_id=mei.open_id, text="from the second")
    await idle()
    assert mei.unread()[1:] == ["from the first", "from the second"]
