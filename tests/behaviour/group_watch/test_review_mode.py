"""Nothing of an agent's reaches a topic under review, and its conclusion is neither lost nor doubled."""

import pytest

from tests.support.agent import ToolError
from tests.support.model import answer, call

CARD = {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": "Restart it."}]}}


def drafts(person):
    return [message for message in person.chat.from_bot if "Publish" in message.buttons]


async def test_an_attached_agent_has_no_way_round(on_call, clock, mei):
    await on_call.start(default="watch", review=True, session_limit=1)
    agent = await on_call.bot.attach()
    await agent.watch()
    await on_call.alert("db-01 is down")
    on_call.set_watch(review=False, session_limit=1)  # So that its topic has a card to patch.
    alert = await on_call.alert("db-02 is down")
    on_call.set_watch(review=True, session_limit=1)
    (waiting_card,) = on_call.group.from_bot
    await agent.reply((await agent.watch())["messages"][0], "Fine.")
    (group,) = (await agent.watch())["messages"]

    later = {"spec": "cron 0 9 * * *", "schedule_type": "message", "prompt": "Restart it."}
    for tool, arguments in [
        ("feishu_im_patch", {"message_id": waiting_card.id, "card": CARD}),
        ("feishu_schedule_create", {"label": "Restart it.", "cron": "0 9 * * *"}),
        ("schedule_create", later | {"deliver_to": [alert.id]}),
    ]:
        with pytest.raises(ToolError, match="review mode"):
            await agent.call(tool, **arguments)

    # Models often answer with the chat's id, which must not publish the conclusion as a new topic.
    assert (await agent.send(chat_id=on_call.group.id, text="Restart it."))["in_review"]
    await agent.reply(group, "Restart it.")
    await clock.advance(seconds=1)
    assert ["Restart it." in draft.text for draft in drafts(mei)] == [False, True]


async def test_a_hosted_agent_has_one_conclusion_and_cannot_schedule_it(on_call, model, mei):
    await on_call.start(review=True)
    later = {"spec": "cron 0 9 * * *", "schedule_type": "session-prompt", "prompt": "Say it.", "session": "1"}
    model.will(
        call("feishu_im_send", text="Restart it."),
        call("schedule_create", **later),
        answer("Restart it now."),
    )
    await on_call.alert("db-01 is down")
    assert ["review mode" in result for result in model.requests[-1].results] == [True, True]
    (draft,) = drafts(mei)
    assert "Restart it now." in draft.text


async def test_files_are_reviewed_and_published_with_the_conclusion(on_call, mei):
    await on_call.start(default="coder", review=True)
    alert = await on_call.alert("!image")
    (draft,) = await on_call.hosted.until(lambda: drafts(mei))
    assert mei.chat.from_bot[-2].msg_type == "image" and on_call.group.from_bot == []
    await mei.clicks(draft, "Publish")
    image = await on_call.hosted.until(lambda: [m for m in on_call.group.from_bot if m.msg_type == "image"])
    assert [message.root_id for message in image] == [alert.id]


@pytest.mark.parametrize("expert", ["assistant", "watch"])
async def test_whom_a_conclusion_mentions_is_notified_once_it_is_published(
    on_call, clock, model, mei, lin, expert
):
    await on_call.start(default=expert, review=True)
    model.will(answer(f"<at id={lin.open_id}></at>, restart it."))
    alert = await on_call.alert("db-01 is down @_user_1", mentions=[lin])
    if expert == "watch":
        agent = await on_call.bot.attach()
        await agent.send(reply_to=alert.id, text=f"@{lin.name}, restart it.", mentions=[lin.open_id])
    else:
        assert f"mentions {lin.name} ({lin.open_id})" in model.requests[0].prompt
    (draft,) = await on_call.hosted.until(lambda: drafts(mei))
    assert f"@{lin.name}, restart it." in draft.text and "Publishing notifies" in draft.text
    assert not draft.notified and on_call.group.from_bot == []
    await mei.clicks(draft, "Publish")
    await clock.advance(seconds=2)
    conclusion, notice = on_call.group.from_bot
    assert conclusion.text == f"@{lin.name}, restart it."
    assert (notice.notified, notice.root_id) == ((lin.open_id,), alert.id)


async def test_a_member_cannot_ask_for_what_is_kept_back(on_call, model, mei, lin):
    await on_call.start(review=True)
    on_call.bot.rows("UPDATE chat_group SET collaboration = TRUE")
    alert = await on_call.alert("db-01 is down")
    in_topic = {"chat": on_call.group, "mention_bot": True, "reply_to": alert}
    early = await lin.says("what did you find?", **in_topic)
    assert await on_call.bot.decision_on(early) == ("refused", "under_review")
    assert "waits for the owner or a responder" in await on_call.why(alert)

    await mei.clicks(mei.last_card, "Publish")
    assert "published by the owner" in await on_call.why(alert)
    await on_call.hosted.ask(lin, "and now?", **in_topic)
    assert len(model.requests) == 2


async def test_an_alert_that_waits_for_a_place_shows_nothing(on_call):
    await on_call.start(default="watch", review=True, session_limit=1)
    await on_call.alert("db-01 is down")
    assert "Waiting for a free place" in await on_call.why(await on_call.alert("db-02 is down"))
    assert on_call.group.from_bot == []
