"""Sending, changing and reading messages."""

import io
import json

import aiohttp
import pytest

from tests.unit.sandbox.builders import card, markdown


def texts(reply):
    return [json.loads(item["body"]["content"])["text"] for item in reply.data["items"]]


async def test_uuid_holds_for_an_hour_whatever_the_content(api, clock, mei):
    first = (await api.send(mei.chat, "one", uuid="u")).data["message_id"]
    await clock.advance(minutes=59)
    assert (await api.send(mei.chat, "two", uuid="u")).data["message_id"] == first
    await clock.advance(minutes=1)
    await api.send(mei.chat, "three", uuid="u")
    assert mei.unread() == ["one", "three"]
    assert (await api.send(mei.chat, uuid="u" * 51)).code == 99992402


async def test_bots_in_a_group_share_five_messages_a_second(api, clock, feishu, mei):
    ops = feishu.group("Ops")
    await feishu.other_app("Monitor").says("disk full", chat=ops)
    assert [(await api.send(ops)).code for _ in range(5)] == [0, 0, 0, 0, 230020]
    assert (await api.send(mei.chat)).code == 0
    await clock.advance(seconds=1)
    assert (await api.send(ops)).code == 0


@pytest.mark.parametrize(
    ("msg_type", "content", "code"),
    [
        pytest.param("text", {"text": "x" * 149 * 1024}, 0, id="long text"),
        pytest.param("text", {"text": "x" * 150 * 1024}, 230025, id="text over the limit"),
        pytest.param(
            "interactive", card(markdown('"' * 8000)), 230025, id="card that grows when escaped twice"
        ),
        pytest.param("text", {"text": ""}, 230001, id="empty text"),
        pytest.param("post", {"content": [[{"tag": "hr"}]]}, 230001, id="post without a locale"),
        pytest.param(
            "post", {"en_us": {"content": [[{"tag": "a", "text": "x"}]]}}, 230001, id="link without href"
        ),
        pytest.param("image", {"image_key": "img_unknown"}, 230001, id="image never uploaded"),
        pytest.param("telegram", {}, 230001, id="unknown type"),
    ],
)
async def test_content(api, mei, msg_type, content, code):
    assert (await api.send(mei.chat, content, msg_type)).code == code


async def test_receivers_that_cannot_be_reached(api, feishu):
    async def send_to(receiver, id_type):
        body = {"receive_id": receiver, "msg_type": "text", "content": '{"text":"hi"}'}
        return (await api("POST im/v1/messages", body, receive_id_type=id_type)).code

    gone = feishu.group("Gone")
    await feishu.disband(gone)
    assert await send_to("ou_mei", "open_id") == 0
    assert await send_to("ou_mei", "chat_id") == 230001
    assert await send_to("ou_elsewhere", "open_id") == 99992361
    assert await send_to(feishu.group("Closed", with_bot=False).id, "chat_id") == 230002
    assert await send_to(gone.id, "chat_id") == 232009


async def test_content_policy(api, feishu, mei):
    feishu.banned_words.add("机密")
    feishu.quirks.leak_filter = True
    codes = [(await api.send(mei.chat, text)).code for text in ("机密文件", "call 13800138000", "fine")]
    assert codes == [230022, 230028, 0]


async def test_quotes_chain_and_topics_are_flat(api, feishu, mei):
    ops = feishu.group("Ops")
    root = await mei.says("root", chat=ops)
    quote = await mei.says("quote", reply_to=root)
    item = (await api.reply(quote)).data
    assert (item["root_id"], item["parent_id"], item.get("thread_id")) == (root.id, quote.id, None)

    thread_id = (await api.reply(root, reply_in_thread=True)).data["thread_id"]
    item = (await api.reply(ops.from_bot[-1])).data
    assert (item["root_id"], item["parent_id"], item["thread_id"]) == (root.id, root.id, thread_id)

    ops.allows_threads = False
    assert (await api.reply(quote, reply_in_thread=True)).code == 230071
    await mei.recalls(quote)
    assert (await api.reply(quote)).code == 230011


async def test_twenty_edits_of_our_own_text(api, mei):
    async def edit(message):
        body = {"msg_type": "text", "content": '{"text":"new"}'}
        return (await api(f"PUT im/v1/messages/{message.id}", body)).code

    ours = await api.post(mei.chat)
    assert [await edit(ours) for _ in range(21)] == [0] * 20 + [230072]
    assert ours.text == "new"
    assert await edit(await mei.says("hers")) == 230071


async def test_patch_limits(api, clock, mei):
    message = await api.post(mei.chat, card(markdown("0")))
    assert (await api.patch(message, card() | {"config": {}})).code == 230001
    assert "200830" in (await api.patch(message, {"elements": []})).json["msg"]
    assert [(await api.patch(message, card(markdown(n)))).code for n in "123456"] == [0] * 5 + [230020]
    assert (message.text, message.patches) == ("5", 5)
    await clock.advance(days=14, seconds=1)
    await api.sign_in()
    assert (await api.patch(message, card())).code == 230031
    assert (await api(f"DELETE im/v1/messages/{message.id}")).code == 230009


async def test_reactions(api, mei):
    message = await mei.says("hi")
    path = f"im/v1/messages/{message.id}/reactions"
    assert (await api(f"POST {path}", {"reaction_type": {"emoji_type": "ONIT"}})).code == 231001
    added = await api(f"POST {path}", {"reaction_type": {"emoji_type": "OnIt"}})
    assert list(message.reactions.values()) == ["OnIt"]
    await api(f"DELETE {path}/{added.data['reaction_id']}")
    assert message.reactions == {}
    await mei.recalls(message)
    assert (await api(f"POST {path}", {"reaction_type": {"emoji_type": "OnIt"}})).code == 231003


async def test_history_has_its_own_shape(api, feishu, mei):
    ops = feishu.group("Ops")
    alert = await feishu.other_app("Monitor").says('<at user_id="ou_mei"></at> disk full', chat=ops)
    await mei.recalls(oops := await mei.says("oops", chat=ops))
    first, second = (await api.history(ops)).data["items"]
    assert (first["sender"]["id"], first["sender"]["sender_type"]) == ("cli_monitor", "app")
    assert (first["body"]["content"], first["mentions"][0]["id"]) == (
        '{"text":"@_user_1 disk full"}',
        "ou_mei",
    )
    assert (second["deleted"], second["body"]["content"]) == (True, "This message was recalled")
    assert "body" not in (await api.get(oops))[0]

    feishu.quirks.history_needs_bot_scope = True
    assert len((await api.history(ops)).data["items"]) == 1
    feishu.scopes.remove("im:message.group_msg")
    assert (await api(f"GET im/v1/messages/{alert.id}")).code == 230027


async def test_history_pages_by_seconds(api, clock, feishu, mei):
    start = int(clock.now().timestamp())
    for text in "abcde":
        await mei.says(text)
        await clock.advance(seconds=1)
    query = {"start_time": start + 1, "end_time": start + 3, "sort_type": "ByCreateTimeDesc", "page_size": 2}
    feishu.quirks.empty_first_page = True
    pages = [await api.history(mei.chat, **query)]
    while pages[-1].data["has_more"]:
        pages.append(await api.history(mei.chat, **query, page_token=pages[-1].data["page_token"]))
    assert [texts(page) for page in pages] == [[], ["d", "c"], ["b"]]
    assert (await api.history(mei.chat, page_size=51)).code == 99992402


async def test_chat_history_leaves_out_topic_replies(api, feishu, mei):
    ops = feishu.group("Ops", topics=True)
    await mei.says("reply", reply_to=await mei.says("root", chat=ops))
    assert texts(await api.history(ops)) == ["root"]
    feishu.quirks.history_mixes_topic_replies = True
    assert texts(await api.history(ops)) == ["root", "reply"]


async def test_card_comes_back_in_three_shapes(api, feishu, mei):
    async def content(message, **query):
        return json.loads((await api.get(message, **query))[0]["body"]["content"])

    new = await api.post(mei.chat, card(markdown("disk full")))
    assert "disk full" not in str(await content(new))
    assert await content(new, card_msg_content_type="user_card_content") == new.card
    tree = json.loads((await content(new, card_msg_content_type="raw_card_content"))["json_card"])
    assert tree["body"]["property"]["elements"][0]["property"]["elements"][0]["property"] == {
        "content": "disk full"
    }

    old = await api.post(mei.chat, {"elements": [markdown("<at id=ou_mei></at>see [logs](https://x.test)")]})
    assert (await content(old))["elements"] == [
        [
            {"tag": "at", "user_id": "@_user_1", "user_name": ""},
            {"tag": "text", "text": "see "},
            {"tag": "a", "text": "logs", "href": "https://x.test"},
        ]
    ]


async def test_merged_forward_and_its_resources(api, feishu, mei):
    image = await mei.sends_image(b"\x89PNG")
    outer = await mei.forwards([await mei.says("look"), await mei.forwards([image])])
    items = await api.get(outer)
    assert [item["msg_type"] for item in items] == ["merge_forward", "text", "merge_forward", "image"]
    assert [item.get("upper_message_id") for item in items] == [
        None,
        outer.id,
        outer.id,
        items[2]["message_id"],
    ]

    download = f"GET im/v1/messages/{outer.id}/resources/{image.content['image_key']}"
    assert (await api(download, type="image")).raw == b"\x89PNG"
    assert (await api(download, type="file")).code == 234003
    feishu.quirks.forwarded_resources = False
    assert (await api(download, type="image")).code == 234043


@pytest.mark.parametrize(("size", "code"), [(0, 234010), (10 * 2**20, 0), (10 * 2**20 + 1, 234006)])
async def test_image_upload_size(api, size, code):
    form = aiohttp.FormData({"image_type": "message"})
    form.add_field("image", io.BytesIO(b"x" * size), filename="chart.png")
    assert (await api("POST im/v1/images", form=form)).code == code


async def test_chat_and_members(api, feishu, mei):
    ops = feishu.group("Ops", members=[mei, feishu.other_app("Monitor")], topics=True)
    path = f"GET im/v1/chats/{ops.id}"
    chat = (await api(path)).data
    assert (chat["chat_mode"], chat.get("group_message_type")) == ("topic", None)
    feishu.quirks.topic_mode_field = "group_message_type"
    chat = (await api(path)).data
    assert (chat["chat_mode"], chat["group_message_type"]) == ("group", "thread")
    assert [item["name"] for item in (await api(f"{path}/members")).data["items"]] == ["Mei"]
    bots = (await api(f"{path}/members/bots")).data["items"]
    assert [bot["bot_id"] for bot in bots] == ["ou_bot_monitor", "ou_bot_self"]
    await feishu.remove_bot(ops)
    assert (await api(path)).code == 232011
