"""Cards that an agent writes itself, and feishu_im_patch."""

import pytest

from tests.support.agent import ToolError, actions


def plain(words):
    return {"tag": "plain_text", "content": words}


def card_of(*elements):
    return {"schema": "2.0", "body": {"elements": list(elements)}}


def saying(words):
    return card_of({"tag": "markdown", "content": words})


def calling_back(tag, value, **properties):
    return {"tag": tag, "behaviors": [{"type": "callback", "value": value}], **properties}


RETRY = calling_back("button", {"action": "retry", "job": 7}, text=plain("Retry"))


async def test_a_click_comes_back_with_its_action_and_value(agent, mei, lin, group):
    options = [{"text": plain("Live"), "value": "live"}]
    pick = calling_back(
        "select_static", {"action": "pick"}, name="env", placeholder=plain("Env"), options=options
    )
    await agent.send(receive_id=group.id, card=card_of(RETRY, pick))
    assert (await lin.clicks(group.last_card, "Retry")).toast_type == "error"
    await mei.clicks(group.last_card, "Retry")
    await mei.picks(group.last_card, "Env", "Live")

    retry, picked = (await agent.watch())["card_callbacks"]
    assert (retry["action"], retry["value"]) == ("retry", {"action": "retry", "job": 7})
    assert (picked["action"], picked["form_value"]) == ("pick", {"env": "live"})


async def test_a_click_that_feishu_sends_twice_counts_once(agent, feishu, mei):
    sent = await agent.send(receive_id=mei.open_id, card=card_of(RETRY))
    click = {
        "operator": {"open_id": mei.open_id},
        "action": {"tag": "button", "value": {"action": "retry"}},
        "context": {"open_message_id": sent["message_id"], "open_chat_id": mei.chat.id},
    }
    await feishu.push_envelope((await feishu.push("card.action.trigger", click)).envelope)
    assert actions(await agent.watch()) == ["retry"]


async def test_a_first_version_card_may_have_only_translated_elements(agent, mei):
    button = {"tag": "button", "text": plain("Retry"), "value": {"action": "retry"}}
    elements = [{"tag": "markdown", "content": "构建失败"}, {"tag": "action", "actions": [button]}]
    await agent.send(receive_id=mei.open_id, card={"i18n_elements": {"zh_cn": elements}})
    assert mei.unread() == ["构建失败"]
    await mei.clicks(mei.last_card, "Retry")
    assert actions(await agent.watch()) == ["retry"]


async def test_a_patch_replaces_a_card_and_its_new_buttons_work(agent, mei):
    card_id = (await agent.send(receive_id=mei.open_id, markdown="Building"))["message_id"]
    patched = await agent.call("feishu_im_patch", message_id=card_id, card=card_of(RETRY))
    assert patched == {"updated": True, "message_id": card_id}
    await mei.clicks(mei.last_card, "Retry")
    assert actions(await agent.watch()) == ["retry"]


async def test_a_patch_in_an_outage_follows_its_card(agent, feishu, clock, mei):
    feishu.faults.outage()
    card_id = (await agent.send(receive_id=mei.open_id, card=saying("Building")))["delivery_id"]
    patched = await agent.call("feishu_im_patch", message_id=card_id, card=saying("Built"))
    assert (patched["updated"], patched["queued"]) == (False, True)
    feishu.faults.clear()
    await clock.advance(minutes=1)
    assert mei.unread() == ["Built"]


async def test_a_patch_cannot_change_what_an_open_question_asks(agent, mei):
    asked = await agent.call("feishu_im_send_confirm", receive_id=mei.open_id, title="Delete a draft?")
    with pytest.raises(ToolError, match="still open"):
        await agent.call("feishu_im_patch", message_id=asked["message_id"], card=saying("Deleted."))
    await mei.clicks(mei.last_card, "Confirm")
    await agent.call("feishu_im_patch", message_id=asked["message_id"], card=saying("Deleted."))
    assert mei.unread() == ["Deleted."]


async def test_a_patch_that_feishu_refuses_leaves_a_progress_card_working(agent, mei):
    sent = await agent.call("feishu_im_send_progress", receive_id=mei.open_id, title="Work", steps=["one"])
    with pytest.raises(ToolError, match="refused the card"):
        await agent.call("feishu_im_patch", message_id=sent["message_id"], card=card_of({"tag": "blink"}))
    await mei.clicks(mei.last_card, "Stop")
    assert actions(await agent.watch()) == ["stop"]


async def test_only_a_card_of_ours_can_be_patched(agent, mei):
    theirs = await mei.says("hello")
    text = await agent.send(receive_id=mei.open_id, text="plain")
    for message_id in (theirs.id, text["message_id"], "om_unknown", mei.chat.id):
        with pytest.raises(ToolError, match=r"Not sent|`message_id`"):
            await agent.call("feishu_im_patch", message_id=message_id, card=saying("changed"))
    assert mei.unread() == ["plain"]


async def test_patching_a_persons_message_is_not_blamed_on_a_scope(agent, feishu, mei):
    theirs = await mei.says("hello")
    with pytest.raises(ToolError, match="someone else's message"):
        await agent.call("feishu_im_patch", message_id=theirs.id, card=saying("changed"))
    assert not feishu.calls_to("patch")
