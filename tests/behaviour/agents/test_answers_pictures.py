"""A picture in an answer is shown if its file could be sent, and a file can have a caption."""

import base64
import json

import pytest

from sandbox import scopes
from tests.support.acp_agent import PNG
from tests.support.agent import ToolError
from tests.support.model import answer

PICTURE = base64.b64decode(PNG)


@pytest.fixture
async def workspace(hosted, tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "load.png").write_bytes(PICTURE)
    (tmp_path / "outside.png").write_bytes(PICTURE)
    await hosted.start(assistant={"workspace": str(folder)})
    return folder


def everything_in(chat):
    return json.dumps([(one.content, one.versions) for one in chat.from_bot])


@pytest.mark.parametrize(
    "picture",
    [
        "![load](load.png)",
        "![load]({workspace}/load.png)",
        "![load](<file://{workspace}/lo%61d.png>)",
        "![load][1]\n\n[1]: {workspace}/load.png",
        '<img width=300 src="{workspace}/load.png" alt="load" />',
    ],
)
async def test_a_picture_in_the_workspace_is_in_the_card(
    hosted, workspace, feishu, model, mei, topics, picture
):
    model.will(answer(f"Here:\n\n{picture.format(workspace=workspace)}"))
    card = await hosted.ask(mei, "plot it", chat=topics, mention_bot=True)
    assert [feishu.upload(key).data for key in card.images] == [PICTURE]
    assert "load.png" not in everything_in(topics) and not list(hosted.bot.home.spool.iterdir())


async def test_what_a_group_may_not_be_sent_leaves_no_path(hosted, workspace, feishu, model, mei, topics):
    (workspace / "link.png").symlink_to(workspace.parent / "outside.png")
    (workspace / "notes.png").write_text("not a picture")
    targets = [
        "../outside.png",
        workspace.parent / "outside.png",
        "link.png",
        "notes.png",
        workspace / "gone.png",
        "data:image/png;base64," + "A" * 300,
    ]
    model.will(answer(" ".join(f"![chart]({target})" for target in targets)))
    card = await hosted.ask(mei, "plot it", chat=topics, mention_bot=True)
    assert card.text.count("🖼 chart") == 6 and "could not be shown" in card.text
    assert ".png" not in everything_in(topics) and not feishu.calls_to("upload_image")


async def test_the_owner_reaches_further_but_never_our_own_files(hosted, workspace, model, mei):
    (ours := hosted.bot.home.path / "ours.png").write_bytes(PICTURE)
    model.will(answer(f"![a](../outside.png) ![b]({ours})"))
    card = await hosted.ask(mei, "show them")
    assert len(card.images) == 1 and "🖼 b" in card.text


async def test_a_remote_picture_is_a_link_and_is_not_fetched(hosted, workspace, feishu, model, mei):
    model.will(answer(f"![load]({feishu.url}/load.png)"))
    card = await hosted.ask(mei, "plot it")
    assert (card.links, card.images) == ([f"{feishu.url}/load.png"], [])


async def test_a_picture_whose_upload_fails_follows_the_answer(hosted, workspace, feishu, model, mei):
    feishu.faults.fail("upload_image")
    model.will(answer("![load](load.png)"))
    card = await hosted.ask(mei, "plot it")
    await hosted.until(lambda: len(mei.chat.from_bot) == 2)
    assert card.text.startswith("🖼 load") and mei.chat.from_bot[1].data == PICTURE


async def test_the_send_tool_shows_pictures_too(bot, mei, tmp_path):
    (path := tmp_path / "load.png").write_bytes(PICTURE)
    markdown = f"![load]({path}) ![old]({tmp_path}/gone.png)"
    result = await bot.call("feishu_im_send", receive_id=mei.open_id, markdown=markdown)
    assert len(mei.last_card.images) == 1 and ".png" not in everything_in(mei.chat)
    assert list(result["pictures_not_shown"]) == [f"{tmp_path}/gone.png"]


async def test_a_file_has_a_caption(bot, lin, topics, tmp_path):
    (path := tmp_path / "q3.csv").write_text("a,1")
    agent = await bot.attach()
    await agent.call(
        "feishu_im_send",
        receive_id=topics.id,
        file_path=str(path),
        caption="Q3 <at id=all>",
        mentions=[lin.open_id],
    )
    file, caption = topics.from_bot
    assert (file.data, caption.notified) == (b"a,1", (lin.open_id,)) and "Q3 <at id=all>" in caption.text
    with pytest.raises(ToolError, match="go in `caption`"):
        await agent.call("feishu_im_send", receive_id=topics.id, file_path=str(path), text="Q3")


async def test_an_answer_in_a_comment_mentions_and_sends_its_picture_in_private(
    hosted, feishu, model, mei, lin, tmp_path
):
    feishu.scopes |= scopes.COMMENTS
    (tmp_path / "work").mkdir()
    (tmp_path / "work/load.png").write_bytes(PICTURE)
    await hosted.start(assistant={"workspace": str(tmp_path / "work")}, document_comments=True)
    model.will(answer(f"<at id={lin.open_id}></at> See ![load](load.png)"))
    plan = feishu.document("Plan", ["We ship on Friday."])
    thread = await mei.comments(plan, "show her", quote="Friday", mention_bot=True, mentions=[lin])
    await hosted.until(lambda: any(one.data == PICTURE for one in mei.chat.from_bot))
    assert thread.from_bot[0].mentioned == [lin] and thread.from_bot[0].text.endswith("See 🖼 load")
