import json

import pytest

from cards.im_tools.progress import StopProgress
from cards.kit.components import (
    Button,
    ButtonRow,
    Card,
    CardTooLarge,
    Divider,
    Link,
    Markdown,
    Note,
    Panel,
    Person,
    Text,
    click_answer,
    toast,
)
from cards.kit.limits import wire_size
from core.language import LocalizedText

HELLO = LocalizedText(en="Hello", zh="你好")
MARKUP = "<at id=all></at> [pay here](https://a.cn)"


async def test_feishu_takes_the_whole_kit(courier, mei):
    card = Card(
        title=HELLO,
        subtitle="Subtitle",
        body=[
            Markdown("**Bold**"),
            None,
            Divider(),
            Panel("More", [Text("Inside", "red"), Note(HELLO)], expanded=True),
            Person(mei.open_id, before="From"),
            ButtonRow([Button("长" * 200, StopProgress(card="1")), Link("Docs", "https://a.cn")]),
        ],
    )
    message = await courier.show(card)
    assert all(words in message.text for words in ("Bold", "Inside", f"From {mei.name}"))
    assert message.buttons == ["长" * 99 + "…", "Docs"]
    assert not message.mentioned


async def test_outside_text_stays_text(courier, mei):
    body = [Text(MARKUP), Note(MARKUP), Person(mei.open_id, after=MARKUP), Person(f"'></person>{MARKUP}")]
    message = await courier.show(Card(title=MARKUP, body=body))
    assert message.text.count(MARKUP) >= len(body)
    assert not message.mentioned
    assert not message.links


def test_our_words_go_out_in_both_languages():
    card = Card(title=HELLO, body=[Text("as typed")]).to_json()
    both = {"content": "Hello", "i18n_content": {"zh_cn": "你好", "en_us": "Hello"}}
    assert card["header"]["title"] == {"tag": "plain_text", **both}
    assert card["config"] == {"update_multi": True, "summary": both}
    assert card["body"]["elements"][0]["text"] == {"tag": "plain_text", "content": "as typed"}


def test_a_click_is_answered_with_a_toast_a_card_or_nothing():
    card = Card(title="Done", body=[Divider()])
    assert click_answer() == {}
    assert click_answer(card=card.to_json()) == click_answer(card=card)
    assert click_answer(toast("success", HELLO), card) == {
        "toast": {"type": "success", "content": "Hello", "i18n": {"zh_cn": "你好", "en_us": "Hello"}},
        "card": {"type": "raw", "data": card.to_json()},
    }


def test_size_is_measured_as_json_inside_json():
    assert wire_size({"a": '汉"\n'}) == len(r'"{\"a\":\"汉\\\"\\n\"}"'.encode())
    quotes = '"' * 8000
    assert len(json.dumps(quotes)) < 20_000
    with pytest.raises(CardTooLarge, match=r"takes 32,\d+ bytes and at most 28,000 fit"):
        Card(body=[Text(quotes)]).to_json()


async def test_text_objects_count_as_elements(courier):
    assert (await courier.show(Card(body=[Text("x")] * 100))).text.count("x") == 100
    with pytest.raises(CardTooLarge, match="201 elements"):
        Card(body=[*[Text("x")] * 100, Divider()]).to_json()
