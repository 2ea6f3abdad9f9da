"""The kinds of document that the comment APIs may not take, and those APIs' own rate limits."""

import pytest

from sandbox import scopes
from tests.support.model import answer


@pytest.fixture
async def started(hosted, feishu):
    feishu.scopes |= scopes.COMMENTS
    return await hosted.start(document_comments=True)


@pytest.mark.parametrize("file_type", ["slides", "bitable"])
async def test_a_comment_is_answered_in_place_where_feishu_allows(started, feishu, model, mei, file_type):
    feishu.quirks.slides_and_bitable_take_replies = True
    model.will(answer("Rent."))
    document = feishu.document("Budget", [], file_type=file_type)
    thread = await mei.comments(document, "why so much?", quote="1,200", mention_bot=True)
    await started.until(lambda: thread.from_bot)
    assert (thread.unread(), mei.unread()) == (["Rent."], [])


@pytest.mark.parametrize(
    ("file_type", "ending"), [("slides", "Rent."), ("bitable", "I have not started. Ask me here instead.")]
)
async def test_and_otherwise_in_private_with_the_reason(
    started, feishu, clock, model, mei, file_type, ending
):
    model.will(answer("Rent."))
    document = feishu.document("Budget", [], file_type=file_type)
    await mei.comments(document, "why so much?", quote="1,200", mention_bot=True)
    await started.until(lambda: len(mei.chat.from_bot) == 2)
    introduction, said = mei.unread()
    assert document.token in introduction and "takes no reply from a bot" in introduction
    assert said.endswith(ending)
