"""History and attachments."""

import re
from pathlib import Path

import pytest

from tests.support.agent import ToolError, texts


def alert(words):
    return {"schema": "2.0", "body": {"elements": [{"tag": "markdown", "content": words}]}}


def contents(page):
    return [message["content"] for message in page["messages"]]


async def test_history_is_read_newest_first_in_pages(agent, mei, lin, group):
    one = await lin.says("one", chat=group)
    await mei.recalls(await mei.says("two", chat=group))
    await agent.send(receive_id=group.id, text="three")

    page = await agent.call("feishu_im_read", container_id=group.id, page_size="2")
    assert (contents(page), page["count"]) == (["three", "[recalled message]"], 2)
    assert await agent.call("feishu_im_read", container_id=group.id, page_token=page["page_token"]) == {
        "messages": [
            {
                "message_id": one.id,
                "sender_id": lin.open_id,
                "sender_type": "user",
                "create_time": "2027-01-04T08:00:00+08:00",
                "msg_type": "text",
                "content": "one",
            }
        ],
        "count": 1,
        "page_token": None,
    }


async def test_a_topic_is_read_by_its_thread_id(agent, mei, topics):
    root = await mei.says("disk?", chat=topics)
    await mei.says("cpu?", chat=topics)
    await mei.says("on db-3", reply_to=root)
    page = await agent.call("feishu_im_read", container_id=root.thread_id, container_id_type="thread")
    assert contents(page) == ["on db-3", "disk?"]


async def test_a_page_of_cards_takes_one_call(agent, feishu, group):
    grafana = feishu.other_app("Grafana")
    for number in range(3):
        await grafana.sends("interactive", alert(f"alert {number}"), chat=group)
    page = await agent.call("feishu_im_read", container_id=group.id)
    assert [re.search(r"alert \d", text)[0] for text in contents(page)] == ["alert 2", "alert 1", "alert 0"]
    assert (len(feishu.calls_to("history")), feishu.calls_to("get_message")) == (1, [])


async def test_cards_are_fetched_one_by_one_if_history_fails_to_give_them_whole(agent, feishu, group):
    await feishu.other_app("Grafana").sends("interactive", alert("db-3 is full"), chat=group)
    feishu.faults.fail("history", code=2200, times=3)
    assert "db-3 is full" in contents(await agent.call("feishu_im_read", container_id=group.id))[0]


async def test_history_that_cannot_be_read_says_why(agent, feishu, mei):
    elsewhere = feishu.group("Elsewhere", with_bot=False)
    for container, words in ((elsewhere.id, "not in that chat"), (mei.open_id, "`container_id`")):
        with pytest.raises(ToolError, match=words):
            await agent.call("feishu_im_read", container_id=container)


async def test_attachments_are_fetched_by_what_the_watch_shows(bot, agent, mei):
    image = await mei.sends_image(b"\x89PNG\r\n\x1a\npixels")
    file = await mei.sends_file("../../token", b"not the token")
    image_key, file_key = image.content["image_key"], file.content["file_key"]
    assert texts(await agent.watch()) == [
        f"[image image_key={image_key} message_id={image.id}]",
        f'[file file_key={file_key} name="../../token" message_id={file.id}]',
    ]

    for message, key, kind in ((image, image_key, "image"), (file, file_key, "file")):
        saved = await agent.call("feishu_im_fetch_resource", message_id=message.id, file_key=key, type=kind)
        path = Path(saved["saved_path"]).resolve()
        assert path.is_relative_to(bot.home.downloads)
        assert (path.read_bytes(), saved["size_bytes"], saved["file_key"]) == (
            message.data,
            len(message.data),
            key,
        )

    with pytest.raises(ToolError, match="not in that message"):
        await agent.call("feishu_im_fetch_resource", message_id=image.id, file_key=file_key, type="file")
    assert sum(path.is_file() for path in bot.home.downloads.rglob("*")) == 2
