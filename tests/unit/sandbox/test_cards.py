"""Card validation, and what a reader sees."""

import functools
import re

import pytest

from tests.unit.sandbox.builders import button, card, form, markdown, options, panel, plain

TABLE = "| a |\n|---|\n| 1 |\n\n"
INPUT = {"tag": "input", "name": "x"}


def nested(depth):
    return card(functools.reduce(lambda inner, _: panel(inner), range(depth), markdown("deep")))


CASES = {
    "unknown top-level property": (card() | {"elements": []}, 200621),
    "unknown config": (card(wide_screen_mode=True), 200621),
    "unshared": (card(update_multi=False), 200621),
    "header without a title": (card() | {"header": {"template": "red"}}, 200621),
    "colour on markdown": (card(markdown("x", text_color="red")), 200621),
    "plain_text as a component": (card(plain("x")), 200621),
    "unknown locale": (card(markdown("x", i18n_content={"en": "x"})), 200621),
    "1.0 button row": (card({"tag": "action", "actions": []}), 200861),
    "1.0 note, nested": (card(panel({"tag": "note"})), 200861),
    "label of 100": (card(button("x" * 100)), None),
    "label of 101": (card(button("x" * 101)), 200621),
    "string as a callback value": (card(button(behaviors=[{"type": "callback", "value": "x"}])), 200621),
    "button that does nothing": (card(button(behaviors=[])), 11310),
    "200 elements": (card(*[button()] * 100), None),
    "201 elements": (card(*[button()] * 100, {"tag": "hr"}), 11310),
    "five levels": (nested(5), None),
    "six levels": (nested(6), 11310),
    "form in a panel": (card(panel(form())), 11310),
    "form without submit": (card(form(form_action_type="reset")), 11310),
    "nameless field": (card(form({"tag": "input"})), 11310),
    "repeated name": (card(form(INPUT, INPUT)), 11310),
    "max_length over 1000": (card(form(INPUT | {"max_length": 1001})), 200621),
    "number input": (card(form(INPUT | {"input_type": "number"})), 200621),
    "label on a select": (card(form({"tag": "select_static", "name": "x", "label": plain("x")})), 200621),
    "repeated option": (card({"tag": "select_static", "options": options("A", "a")}), 11310),
    "multi-select outside a form": (card({"tag": "multi_select_static", "name": "x"}), 11310),
    "required checker": (card(form({"tag": "checker", "name": "x", "required": True})), 200621),
    "bare picker": (card(form({"tag": "picker_datetime", "name": "x"})), 11310),
    "bad element_id": (card(markdown("x", element_id="a-b")), 200621),
    "repeated element_id": (card(*[markdown("x", element_id="a")] * 2), 11310),
    "three tables": (card(markdown(TABLE * 3)), None),
    "four tables": (card(markdown(TABLE * 2), markdown(TABLE * 2)), 11310),
    "fenced tables": (card(markdown(f"```\n{TABLE * 9}```")), None),
    "image by URL": (card(markdown("![x](https://x.test/a.png)")), 200570),
    "unknown image key": (card({"tag": "img", "img_key": "img_x", "alt": plain("")}), 200570),
    "unknown user": (card(markdown("<at id=ou_nobody></at>")), 100290),
    "unknown user in Chinese only": (
        card(markdown("x", i18n_content={"zh_cn": "<at id=ou_x></at>"})),
        100290,
    ),
    "unknown user in code": (card(markdown("`<at id=ou_nobody></at>`")), None),
    "1.0 ignores the unknown": ({"elements": [{"tag": "note", "shiny": True}]}, None),
}


@pytest.mark.parametrize(("content", "sub_code"), CASES.values(), ids=CASES)
async def test_validation(api, mei, content, sub_code):
    reply = (await api.send(mei.chat, content)).json
    found = re.search(r"ErrCode: (\d+); ErrMsg: ", reply["msg"])
    assert (reply["code"], found and int(found[1])) == (230099 if sub_code else 0, sub_code), reply["msg"]


async def test_doubtful_rules_can_be_relaxed(api, feishu, mei):
    feishu.quirks.reject_unknown_properties = False
    feishu.quirks.max_tables = 5
    assert (
        await api.send(mei.chat, card(markdown(TABLE * 4), markdown(TABLE), wide_screen_mode=True))
    ).code == 0
    assert (await api.send(mei.chat, card(markdown(TABLE * 5)))).code == 230099


@pytest.mark.parametrize(
    ("source", "text", "mentioned"),
    [
        ("<at id=all></at> **now**", "@all **now**", ["all"]),
        ("<at email='mei@example.com'></at>", "@Mei", ["ou_mei"]),
        ("<person id='ou_mei'></person> did", "Mei did", []),
        ("&#60;at id=all&#62; &sim; &#38;lt;", "<at id=all> ~ &lt;", []),
        ("`<at id=all></at> &lt;`", "`<at id=all></at> &lt;`", []),
        ("`<at id=all></at> unclosed", "`@all unclosed", ["all"]),
        ("```\n<at id=all></at>\n```\n&lt;", "```\n<at id=all></at>\n```\n<", []),
        ("<font color='red'>late</font><br>again", "late\nagain", []),
    ],
)
async def test_markdown_as_read(api, mei, source, text, mentioned):
    message = await api.post(mei.chat, card(markdown(source)))
    assert (message.text, message.mentioned) == (text, mentioned)


async def test_card_as_read(api, mei):
    title = plain("发布", i18n_content={"en_us": "Release"})
    inert = {"tag": "div", "text": plain("<at id=all></at> &lt;")}
    content = card(inert, markdown("[a](https://x.test)"), button("Go"), button("Off", disabled=True))
    message = await api.post(mei.chat, content | {"header": {"title": title}})
    assert message.text == "Release\n<at id=all></at> &lt;\n[a](https://x.test)"
    assert (message.title, message.buttons) == ("Release", ["Go"])
    assert (message.mentioned, message.links) == ([], ["https://x.test"])


async def test_tags_are_live_in_a_bots_text_and_md_nodes_only(api, app, mei):
    tag = '<at user_id="all"></at>'

    async def post(node):
        return await api.post(mei.chat, {"en_us": {"content": [[{"tag": node, "text": tag}]]}}, "post")

    assert (await api.post(mei.chat, f"`{tag}`")).mentioned == ["all"]
    assert (await post("md")).mentioned == ["all"]
    assert (await post("text")).mentioned == []
    assert (await mei.says(tag)).text == tag
    assert "<at user_id" in app.last["message"]["content"]


async def test_an_update_notifies_nobody(api, mei):
    message = await api.post(mei.chat, card(markdown("working")))
    await api.patch(message, card(markdown("<at id=ou_mei></at> done")))
    assert (message.mentioned, message.notified) == (["ou_mei"], ())
