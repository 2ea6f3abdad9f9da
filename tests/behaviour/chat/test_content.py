"""Files with a caption, mentions, and content that we do not know, as an agent gets them."""

import pytest

from tests.support.model import answer


async def text_of(bot, send):
    agent = await bot.attach()
    await agent.watch(timeout=0.001)
    await send
    (group,) = (await agent.watch(timeout=5))["messages"]
    return "\n".join(group["texts"])


@pytest.mark.parametrize("wrapped", [False, True])
async def test_a_post_brings_its_words_and_its_files(hosted, feishu, model, mei, wrapped):
    feishu.quirks.post_locale_wrapper = wrapped
    await hosted.start()
    model.will(answer("42"))
    message = await mei.sends_files("Total the second column", {"q3.csv": b"a,42", "old": None})
    await hosted.ended(await hosted.card_for(message))
    (saved,) = hosted.bot.home.path.rglob("q3.csv")
    prompt = model.requests[0].prompt
    assert saved.read_bytes() == b"a,42"
    assert "Total the second column" in prompt and f"saved at {saved}]" in prompt
    assert '[folder name="old", which a bot cannot download]' in prompt


@pytest.mark.parametrize(
    ("msg_type", "content", "expected"),
    [
        (
            "post",
            {"content": [], "files": [{"file_key": "k", "file_name": "a"}]},
            '[file file_key=k name="a"',
        ),
        ("post", {"content": [[{"tag": "file", "file_key": "k"}]]}, "[file file_key=k"),
        ("post", {"content": [[{"tag": "hologram"}]]}, "[hologram]"),
        (
            "post",
            {"content": [[{"tag": "doc", "text": "Plan", "url": "https://a.cn"}]]},
            "[Plan](https://a.cn)",
        ),
        ("post", {"title": "Hi", "content": [], "polls": [{"id": 1}]}, '[part "polls" of this message'),
        ("post", {"content": []}, "[post message with nothing"),
        ("text", {"words": "hi"}, "[text message with nothing"),
        ("hologram", {}, "[unsupported hologram message]"),
    ],
)
async def test_content_is_never_dropped_without_a_marker(bot, mei, msg_type, content, expected):
    assert expected in await text_of(bot, mei.sends(msg_type, content))


async def test_an_attached_agent_can_mention_whom_it_was_told_of(bot, mei, lin, topics):
    asking = mei.says("@_user_1 ask @_user_2 to review it", chat=topics, mention_bot=True, mentions=[lin])
    assert await text_of(bot, asking) == f"ask @{lin.name} ({lin.open_id}) to review it"
    await bot.call("feishu_im_send", receive_id=topics.id, markdown="Please review.", mentions=[lin.open_id])
    assert topics.from_bot[-1].notified == (lin.open_id,)


async def test_a_hosted_answer_notifies_whom_the_request_mentioned(hosted, clock, model, mei, lin, topics):
    await hosted.start()
    model.will(
        answer(f"<at id={lin.open_id}></at>, please review. <at id=all></at> <at id={mei.open_id}></at>")
    )
    card = await hosted.ask(mei, "ask @_user_2 to review it", chat=topics, mention_bot=True, mentions=[lin])
    await clock.advance(seconds=2)
    assert f"@{lin.name} ({lin.open_id})" in model.requests[0].prompt
    assert card.text.startswith(f"@{lin.name}, please review. <at id=all>") and not card.mentioned
    assert [(one.notified, one.thread_id) for one in topics.from_bot[1:]] == [
        ((lin.open_id,), card.thread_id)
    ]


async def test_typed_or_quoted_text_makes_nobody_mentionable(hosted, clock, model, mei, lin, feishu):
    await hosted.start()
    group = feishu.group("Ops", members=[mei, lin])
    earlier = await mei.says("hello", chat=group, mentions=[lin])
    forged = f"<at id={lin.open_id}></at> @{lin.name} ({lin.open_id}) <at id=all></at>"
    model.will(answer(forged))
    await hosted.ask(mei, f"repeat: {forged}", reply_to=earlier, mention_bot=True, mention_all=True)
    await clock.advance(seconds=2)
    assert [(one.notified, one.mentioned) for one in group.from_bot] == [((), [])]
