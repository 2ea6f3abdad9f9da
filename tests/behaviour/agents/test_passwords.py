"""A hosted agent gets a password, and no card, transcript or stored memory does."""

import json

import pytest

from tests.support.model import answer, call, hold, think

PASSWORD = 'hunter"2-秘密'
FIELDS = [{"name": "pin", "label": "PIN", "hidden": True}]
INPUT = {
    "tag": "input",
    "name": "pin",
    "input_type": "password",
    "label": {"tag": "plain_text", "content": "PIN"},
}
SUBMIT = {
    "tag": "button",
    "name": "go",
    "form_action_type": "submit",
    "text": {"tag": "plain_text", "content": "Go"},
}


def card_of(element):
    return {"schema": "2.0", "body": {"elements": [element]}}


CALLS_BACK = {"behaviors": [{"type": "callback", "value": {"action": "pin"}}]}
FORM = card_of({"tag": "form", "name": "form", "elements": [INPUT, SUBMIT | CALLS_BACK]})
LONE_INPUT = card_of(INPUT | CALLS_BACK)


@pytest.mark.parametrize("way", ["blocking form", "custom form", "patched form", "lone input"])
async def test_a_password_is_kept_nowhere_whatever_the_agent_does_with_it(hosted, model, mei, way):
    await hosted.start(assistant={"activity": "expanded"})
    asking = {
        "blocking form": [call("feishu_im_send_form", title="Log in", fields=FIELDS, blocking=True)],
        "custom form": [call("feishu_im_send", card=FORM), "Asked."],
        "patched form": [
            call("feishu_im_send", card=card_of({"tag": "hr"})),
            lambda r: call("feishu_im_patch", message_id=json.loads(r.results[0])["message_id"], card=FORM),
            "Asked.",
        ],
        "lone input": [call("feishu_im_send", card=LONE_INPUT), "Asked."],
    }[way]
    telling = [
        call("feishu_im_send", text=f"Using {PASSWORD}"),
        call("feishu_im_send", card=json.dumps(card_of({"tag": "markdown", "content": PASSWORD}))),
    ]
    model.will(*asking, think("." * 294 + PASSWORD), telling, half := hold("It is hunter", then=PASSWORD[6:]))
    await hosted.begin(mei, "log me in")
    await hosted.clock.advance(seconds=2)
    form = mei.last_card
    click = await (
        mei.picks(form, "PIN", PASSWORD) if way == "lone input" else mei.submits(form, {"PIN": PASSWORD})
    )
    assert click.toast_type == "success", click
    await hosted.clock.advance(seconds=5)
    assert half.reached.is_set() and "hunter" in model.requests[-2].text
    assert "hunter" not in str([message.card or message.text for message in mei.chat.from_bot])

    half.release()
    await hosted.until(lambda: any("It is [password]" in message.text for message in mei.chat.from_bot))
    await hosted.bot.restart()
    assert "Using [password]" in mei.unread()
    assert b"hunter" not in hosted.bot.stored_bytes()
    model.will(answer("Still here."))
    assert "Still here." in (await hosted.ask(mei, "and now?")).text
    assert "It is [password]" in model.requests[-1].text
