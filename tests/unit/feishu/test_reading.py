import pytest

from feishu.errors import FeishuError
from feishu.message_reader import read_message, read_text
from feishu.messages import Message
from tests.unit.feishu.samples import card


def as_pushed(feishu, said):
    return Message.from_event(feishu.delivery_of(said).envelope["event"])


def forms_asked_for(feishu):
    return [call.query.get("card_msg_content_type") for call in feishu.calls_to("get_message")]


@pytest.fixture
async def alert(mei):
    titled = card("db-03 is at 97%") | {"header": {"title": {"tag": "plain_text", "content": "Disk"}}}
    return await mei.sends("interactive", titled, wait=False)


async def test_text_costs_no_call(client, feishu, mei):
    said = await mei.says("deploy", chat=feishu.group("Ops"), mention_bot=True, wait=False)
    message = as_pushed(feishu, said)
    assert await read_text(client, message, without_mention=message.mentions[0].open_id) == "deploy"
    assert not feishu.calls


async def test_a_card_is_fetched_as_it_was_sent(client, feishu, alert):
    assert await read_text(client, as_pushed(feishu, alert)) == "[card]\nDisk\ndb-03 is at 97%\n[button: Go]"
    assert forms_asked_for(feishu) == ["user_card_content"]


async def test_a_card_that_came_whole_is_not_fetched(client, feishu, mei):
    feishu.quirks.user_dsl = True
    said = await mei.sends("interactive", card("db-03 is at 97%"), wait=False)
    assert "97%" in await read_text(client, as_pushed(feishu, said))
    assert not feishu.calls


async def test_a_card_falls_back_to_feishus_internal_form(client, feishu, alert):
    feishu.faults.fail("get_message", code=230001)
    assert await read_text(client, as_pushed(feishu, alert)) == "[card]\nDisk\ndb-03 is at 97%\n[button: Go]"
    assert forms_asked_for(feishu) == ["user_card_content", "raw_card_content"]


async def test_a_card_that_cannot_be_fetched_keeps_its_title_and_names_the_scope(client, feishu, alert):
    feishu.scopes.discard("im:message:readonly")
    *known, note = (await read_text(client, as_pushed(feishu, alert))).splitlines()
    assert known == ["[card]", "Disk"]
    assert note.startswith("[The whole card could not be fetched.") and "im:message:readonly" in note
    assert len(forms_asked_for(feishu)) == 1


@pytest.mark.parametrize("bare", [False, True])
async def test_a_forward_with_a_card_and_a_forward_inside(client, feishu, mei, alert, bare):
    feishu.quirks.bare_forward_placeholder = bare
    inner = await mei.forwards([await mei.says("pool size was lowered", wait=False)], wait=False)
    outer = await mei.forwards([alert, inner], wait=False)
    text = await read_text(client, as_pushed(feishu, outer))
    assert text.index("db-03 is at 97%") < text.index("pool size was lowered")
    assert text.endswith("[end of forward]")


async def test_a_forward_survives_feishu_failing_its_cards(client, feishu, clock, mei, alert):
    feishu.quirks.forward_fails_with_user_card_content = True
    outer = await mei.forwards([alert, await mei.says("see above", wait=False)], wait=False)
    text = await clock.run(read_text(client, as_pushed(feishu, outer)), within=0)
    assert "Disk" in text and "see above" in text and "could not be fetched" in text


async def test_a_forward_while_feishu_is_down(client, feishu, clock, mei):
    outer = await mei.forwards([await mei.says("one", wait=False)], wait=False)
    feishu.faults.outage()
    text = await clock.run(read_text(client, as_pushed(feishu, outer)))
    assert "The forwarded messages could not be fetched. Could not reach Feishu" in text


async def test_a_forwarded_file_can_be_fetched_as_the_text_says(client, feishu, mei, tmp_path):
    trace = await mei.sends_file("trace.log", b"boom", wait=False)
    outer = await mei.forwards([trace], wait=False)
    message, text = await read_message(client, outer.id)
    key = trace.content["file_key"]
    assert f'[file file_key={key} name="trace.log" message_id={outer.id}]' in text
    assert (await client.download(message.message_id, key, "file", tmp_path / "trace")).size == 4
    assert forms_asked_for(feishu) == [None]


async def test_a_quoted_card(client, mei, alert):
    message, text = await read_message(client, alert.id)
    assert message.sender_id == mei.open_id and "db-03 is at 97%" in text


async def test_a_quote_that_was_recalled(client, mei):
    said = await mei.says("my password", wait=False)
    await mei.recalls(said, wait=False)
    message, text = await read_message(client, said.id)
    assert (message.deleted, text) == (True, "[recalled message]")


async def test_a_quote_that_never_was(client):
    with pytest.raises(FeishuError):
        await read_message(client, "om_nothing")
