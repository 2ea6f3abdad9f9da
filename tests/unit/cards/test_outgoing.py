import copy
import re

import pytest

from cards.delivery.messages import Part, custom_card, markdown_parts, post_parts, text_parts
from cards.im_tools.progress import StopProgress
from cards.kit.components import CardTooLarge
from core.errors import Refusal

EVERYONE_IN_TEXT = '<at user_id="all"></at>'
EVERYONE_IN_CARD = "<at id=all></at>"


def numbers_in(messages):
    return [int(number) for message in messages for number in re.findall(r"第(\d+)段", message.text)]


def chinese(count, start=0):
    return [f"第{n}段" + "这是一段很长的中文回答。" * 11 for n in range(start, start + count)]


def test_ordinary_text_goes_unchanged():
    text = "a < b && c[0] > **d**\n\n  汉字"
    assert text_parts(text) == [Part("text", {"text": text})]


@pytest.mark.parametrize("text", [EVERYONE_IN_TEXT, "<AT user_id='all'>", "<b>hi</b>", "a[0](https://a.cn)"])
async def test_text_that_looks_like_markup_arrives_as_typed(courier, text):
    [message] = await courier.deliver(text_parts(text))
    assert message.text == text
    assert not message.mentioned
    assert not message.links


BUILDERS = {
    "text": text_parts,
    "text with markup": lambda text, mentions=(): text_parts(text and "<b>" + text, mentions),
    "markdown": markdown_parts,
    "post text": lambda text, mentions=(): post_parts([[text]], "Title", mentions),
    "post md": lambda text, mentions=(): post_parts([[{"tag": "md", "text": text}]], None, mentions),
    "post rows": lambda text, mentions=(): post_parts(text.split("\n"), None, mentions),
}
every_kind = pytest.mark.parametrize("build", BUILDERS.values(), ids=BUILDERS)


@every_kind
async def test_long_text_arrives_in_order_and_mentions_once(courier, mei, build):
    messages = await courier.deliver(build("\n\n".join(chinese(400)), [mei.open_id]))
    assert len(messages) > 1
    assert numbers_in(messages) == list(range(400))
    assert [list(message.mentioned) for message in messages] == [[mei.open_id]] + [[]] * (len(messages) - 1)


@every_kind
@pytest.mark.parametrize("unit", ['"', "<at", "😀", "\x01"])
async def test_text_that_swells_on_the_wire_still_fits(courier, build, unit):
    messages = await courier.deliver(build(f"第1段{unit * (36_000 // len(unit))}第2段"))
    assert numbers_in(messages[:1]) == [1]
    assert messages[-1].text.endswith("段")


@every_kind
def test_nothing_to_send(build):
    with pytest.raises(Refusal, match="nothing to send"):
        build("")


@every_kind
@pytest.mark.parametrize("mention", ["all", 'ou_1"></at><at user_id="all', "mei@example.com"])
def test_only_an_open_id_can_be_mentioned(build, mention):
    with pytest.raises(Refusal, match="open ids"):
        build("Hello", [mention])


async def test_eight_tables_an_image_and_80_kb_of_chinese(courier):
    tables = [f"| 名称 | 值 |\n|---|---|\n| 第{n}段 | 1 |" for n in range(8)]
    answer = "\n\n".join([*tables, "![第8段](https://a.cn/chart.png)", *chinese(200, start=9)])
    assert len(answer.encode()) > 80_000
    parts = markdown_parts(answer)
    messages = await courier.deliver(parts)
    assert len(messages) == 4
    assert numbers_in(messages) == list(range(209))
    assert list(messages[0].links) == ["https://a.cn/chart.png"]
    assert numbers_in([await courier.send("post", part.plain) for part in parts]) == list(range(209))


@pytest.mark.parametrize(
    "markdown",
    [
        pytest.param("```\n" + f"{EVERYONE_IN_CARD}\n" * 3000 + "```", id="a fence"),
        pytest.param("`" + f"{EVERYONE_IN_CARD} " * 3000 + "`", id="a code span"),
        pytest.param("```\n" + f"x ``` {EVERYONE_IN_CARD}" * 3000 + "\n```", id="one line of a fence"),
    ],
)
async def test_cutting_code_wakes_no_mention(courier, markdown):
    messages = await courier.deliver(markdown_parts(markdown))
    assert len(messages) > 1
    assert not any(message.mentioned for message in messages)


async def test_the_plain_form_keeps_the_mentions(courier, mei):
    [part] = markdown_parts(f"**Done** {EVERYONE_IN_TEXT}", [mei.open_id, mei.open_id])
    message = await courier.send("post", part.plain)
    assert message.text.endswith(f"**Done** {EVERYONE_IN_TEXT}")
    assert list(message.mentioned) == [mei.open_id]


def test_the_chat_list_shows_words_not_markup():
    [part] = markdown_parts("# Report\n\n**All** `green`: see [CI](https://a.cn)")
    assert part.content["config"]["summary"] == {"content": "Report All green: see CI"}


async def test_post_rows_keep_their_formatting_and_lose_their_mentions(courier):
    rows = [
        [{"tag": "text", "text": "Hi ", "style": "bold"}, {"tag": "at", "user_id": "all"}],
        [],
        ["See ", {"tag": "a", "href": "https://a.cn"}, {"tag": "md", "text": f"**Now** {EVERYONE_IN_TEXT}"}],
        {"tag": "code_block", "language": "GO", "text": "x := 1"},
        [{"tag": "hr"}, {"tag": "emotion", "emoji_type": "DONE"}],
    ]
    [message] = await courier.deliver(post_parts(rows, "News"))
    assert message.title == "News"
    assert all(words in message.text for words in ("Hi @all", "**Now**", "x := 1"))
    assert list(message.links) == ["https://a.cn"]
    assert not message.mentioned


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ({"tag": "video"}, "tag is one of text, md"),
        (None, "must be an object"),
        ({"tag": "text"}, "'text'"),
        ({"tag": "img", "image_key": ""}, "'image_key'"),
        ({"tag": "a", "href": "a.cn"}, "https://"),
        ({"tag": "a", "href": "https://a.cn/" + "x" * 30_000}, "shorten"),
        ({"tag": "text", "text": "x", "style": ["blink"]}, "unknown style"),
    ],
)
def test_a_bad_post_node_is_named(node, cause):
    with pytest.raises(Refusal, match=rf"post_rows\[1\]\[2\].*{cause}"):
        post_parts([["fine"], ["fine", "fine", node]])


def card_2(*elements):
    return {"schema": "2.0", "body": {"elements": list(elements)}}


def button(**fields):
    return {"tag": "button", "text": {"tag": "plain_text", "content": "Go"}, **fields}


LARK_MD = {"tag": "div", "text": {"tag": "lark_md", "content": f"`{EVERYONE_IN_CARD}`"}}
TRANSLATED = {"tag": "markdown", "content": "Hi", "i18n_content": {"en_us": EVERYONE_IN_CARD}}


@pytest.mark.parametrize(
    "card",
    [
        card_2({"tag": "markdown", "content": EVERYONE_IN_CARD}, LARK_MD, TRANSLATED),
        {"config": {"update_multi": False}, "elements": [LARK_MD]},
    ],
)
async def test_a_custom_card_mentions_nobody_and_can_be_updated(courier, card):
    as_given = copy.deepcopy(card)
    message = await courier.send("interactive", custom_card(card))
    assert not message.mentioned
    assert message.card["config"]["update_multi"] is True
    assert card == as_given


def test_a_translated_1_0_card_is_defused_too():
    card = custom_card({"i18n_elements": {"en_us": [{"tag": "markdown", "content": EVERYONE_IN_CARD}]}})
    assert card["i18n_elements"]["en_us"][0]["content"] == "<\u200bat id=all><\u200b/at>"


def test_a_custom_card_keeps_its_code_tags_and_values():
    card = card_2(
        {"tag": "markdown", "content": f"`{EVERYONE_IN_CARD}` <font color='red'>hot</font> ![x](img_1)"},
        button(behaviors=[{"type": "callback", "value": {"action": "go", "text": EVERYONE_IN_CARD}}]),
    )
    assert custom_card(card)["body"] == card["body"]


def nested(depth):
    return {"tag": "column", "elements": [nested(depth - 1)] if depth else []}


@pytest.mark.parametrize(
    ("card", "cause"),
    [
        (
            card_2(button(behaviors=[{"type": "callback", "value": StopProgress(card="1").to_value()}])),
            "reserved",
        ),
        (card_2(button(value='{"_larkwatch": {}}')), "reserved"),
        (card_2(button(name=StopProgress(card="1").to_button_name())), "reserved"),
        ({"type": "template", "data": {"template_id": "t"}}, "not a template"),
        ({"schema": "2.0", "elements": []}, "in its body"),
        ({"body": {"elements": []}}, "must say"),
        ({"config": "wide", "elements": []}, "config must be an object"),
        (card_2(nested(100)), "too deeply"),
    ],
)
def test_a_custom_card_is_refused_with_the_cause(card, cause):
    with pytest.raises(Refusal, match=cause):
        custom_card(card)


def test_a_custom_card_must_fit():
    with pytest.raises(CardTooLarge):
        custom_card(card_2({"tag": "markdown", "content": "汉" * 10_000}))
