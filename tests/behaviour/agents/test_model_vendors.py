"""What a person sees of the habits of models and their servers."""

import json

import pytest

from tests.support.model import answer, call, hold


@pytest.mark.parametrize(("window", "is_warned"), [(4096, True), (64_000, False)])
async def test_the_card_says_when_ollama_has_dropped_part_of_the_request(
    hosted, model, mei, window, is_warned
):
    model.ollama, model.window = True, window
    await hosted.start()
    assert "context window may be too small" not in (await hosted.ask(mei, "Hello")).text
    card = await hosted.ask(mei, "Read this log. " * 400)
    assert ("context window may be too small" in card.text) == is_warned


async def test_reasoning_leaves_the_card_when_its_closing_tag_comes(hosted, model, mei):
    await hosted.start(assistant={"activity": "hidden"})
    model.will(
        [answer("Looking."), call("task_list")], held := hold("Hmm, which?", then="</think>Port 8081.")
    )
    card = await hosted.begin(mei, "Which port?")
    await held.reached.wait()
    held.release()
    await hosted.ended(card)
    assert "Looking.\n\nPort 8081." in card.text
    assert "Hmm" not in card.text


@pytest.mark.parametrize("name", ["required", "is_required"])
async def test_a_form_field_is_required_by_either_name(agent, mei, name):
    fields = [{"name": "title", "label": "Title", name: True}]
    await agent.call(
        "feishu_im_send_form", receive_id=mei.open_id, title="Report", fields=fields, blocking=False
    )
    assert '"required": true' in json.dumps(mei.last_card.versions[-1])


async def test_reasoning_that_repeats_a_password_is_withdrawn_whole(hosted, model, mei):
    await hosted.start(assistant={"activity": "expanded"})
    fields = [{"name": "pin", "label": "PIN", "hidden": True}]
    model.will(call("feishu_im_send_form", title="Log in", fields=fields, blocking=True))
    model.will("Hmm, hunter2 and not hunt</think>Logged in.")
    card = await hosted.begin(mei, "Log me in")
    await hosted.clock.advance(seconds=2)
    await mei.submits(mei.last_card, {"PIN": "hunter2"})
    await hosted.ended(card)
    assert card.text.count("Hmm") == card.text.count("💭 Hmm, [password]") == 1
    assert "hunter2" not in json.dumps(card.versions)
