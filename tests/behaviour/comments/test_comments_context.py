"""The budget for what an agent is given of a document, and the limits of a reply."""

import pytest

from feishu.comments import ELEMENT_CHARACTERS, Comment, Element, Reply, content_of
from feishu.documents import Section
from handlers.comments.content import CommentText
from handlers.comments.context import MAX_BODY_CHARS, MAX_THREAD_CHARS, surroundings, thread_so_far
from handlers.comments.replies import pieces_of


def sections(marked=None):
    return [
        Section(f"b{n}", f"<{n}> same words " + "x" * 500, frozenset(["c"] if n == marked else []), "\n\n")
        for n in range(100)
    ]


@pytest.mark.parametrize(
    ("marked", "quote", "shown", "hidden"),
    [
        pytest.param(60, "same words", ["<55>", "<60>", "<65>"], "<0>", id="the mark outranks the words"),
        pytest.param(None, "<99> same", ["<90>", "<99>"], "<0>", id="unmarked, at the end"),
        pytest.param(None, "edited away", ["<0>", "was not found"], "<99>", id="gone"),
    ],
)
def test_the_blocks_around_the_passage_keep_to_the_budget(marked, quote, shown, hidden):
    text = surroundings(sections(marked), Comment("c", quote, False, False, ()))
    assert all(part in text for part in shown) and hidden not in text
    assert "left out" in text and len(text) < MAX_BODY_CHARS + 200


def test_a_long_thread_keeps_its_first_reply_and_its_latest():
    replies = [Reply(str(n), "ou_a", None, (Element("text", f"<{n}>" + "x" * 900),)) for n in range(30)]
    text = thread_so_far(replies, {})
    assert "<0>" in text and "<29>" in text and "[24 replies left out]" in text
    assert len(text) < MAX_THREAD_CHARS + 100


@pytest.mark.parametrize("text", ["&" * 9000, "a<" * 6000, "中" * 9000, "x" * 997 + "&amp;"], ids=len)
def test_every_piece_fits_once_escaped_and_nothing_is_lost(text):
    pieces = pieces_of(CommentText(text=text))
    for piece in pieces:
        content = content_of(piece)
        runs = [element["text_run"]["text"] for element in content["elements"]]
        assert max(map(len, runs)) <= ELEMENT_CHARACTERS and sum(map(len, runs)) <= 10_000
        assert Reply.from_item({"content": content}).text() == piece
    assert "".join(piece.split(") ")[-1] for piece in pieces) == text
