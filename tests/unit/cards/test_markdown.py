import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from cards.kit.limits import text_size
from cards.kit.markdown import escape, max_safe_size, safe_markdown, without_mentions
from cards.kit.splitter import split_markdown, split_text

EVERYONE = "<at id=all></at>"
TABLE = "| a | b |\n|---|:-:|\n| 1 | 2 |\n"

# Feishu's dialect, as read by a parser that we did not write.
parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("html_block")


def tokens(markdown):
    return [token for block in parser.parse(markdown) for token in (block, *(block.children or []))]


def live_markup(markdown):
    return [
        token.content
        for token in tokens(markdown)
        if token.type == "image" or (token.type == "html_inline" and token.content.startswith("<at"))
    ]


FRAGMENTS = [
    "`", "``", "```", "````", "\n```\n", "~~~", "\n", "\n\n", "\r", " ", "  ", "    ", "\t", "- ", "> ",
    "2. ", "# ", "|", "a|b\n", "|-|-|\n", "\\", "!", "[", "]", "(", ")", "](", '"', "<", ">", "x",
    "https://a.cn/", "<https://a.cn>", "[x]: /u", "<font color='", "'>", "![x](key)", EVERYONE,
    f"`{EVERYONE}`",
]  # fmt: skip
tangled = st.lists(st.sampled_from(FRAGMENTS), max_size=20).map("".join)


@given(st.text("ab1.-+=#*_`<>[]()!&;\\|: 汉", min_size=1).filter(lambda text: text == text.rstrip()))
def test_escaped_text_shows_as_typed(text):
    assert [(t.type, t.content) for t in tokens(escape(text))[2:-1]] == [("text", text)]


def test_escape_uses_the_entities_that_feishu_documents():
    assert escape("~<at> 3.5-4") == "&sim;&#60;at&#62; 3.5-4"


@pytest.mark.parametrize(
    "markdown",
    [
        "# Title\n\n**bold**, *it*, ~~gone~~ [a link](https://a.cn/?x=1&y=2)!\n\n> quote\n\n- one\n- two",
        f"Write `{EVERYONE}` or `` ` ![x](y) ``.",
        f"```html\n{EVERYONE}\n\n![x](y)\n```\n",
        f"````\n```\n{EVERYONE}\n```\n````",
        "1. Run:\n```rust\nlet v: Vec<u8> = vec![1];\n```\n2. Done",
        "Code:\n\n    if a < b:\n        pass\n",
        "| a | b |\n|---|---|\n| one<br>two | `List<int>` |",
        "\n".join([TABLE] * 3),
    ],
)
def test_formatting_and_code_are_left_alone(markdown):
    assert safe_markdown(markdown) == markdown


@pytest.mark.parametrize(
    ("markdown", "safe"),
    [
        (f"Hi {EVERYONE}", "Hi &#60;at id=all>&#60;/at>"),
        ("- a\n\n    b < c", "- a\n\n    b &#60; c"),
        ("\\<at>", "&#60;at>"),
        ("![chart](https://a.cn/c.png)", "[chart](https://a.cn/c.png)"),
        ("![](https://a.cn/c.png)", "[image](https://a.cn/c.png)"),
        ("!![x](https://a.cn)", "&#33;&#33;[x](https://a.cn)"),
        ("vec![1, 2]", "vec&#33;[1, 2]"),
        ("<https://a.cn/x>", "[https://a.cn/x](https://a.cn/x)"),
        ("[doc](<https://a.cn/x>)", "[doc](https://a.cn/x)"),
        ("`<at id=all>", "&#96;&#60;at id=all>"),
        ("```py\nx = 1", "```py\nx = 1\n```"),
    ],
)
def test_rewrites(markdown, safe):
    assert safe_markdown(markdown) == safe


@pytest.mark.parametrize(
    "markdown",
    [
        pytest.param(f"[a](`) {EVERYONE} `", id="a backtick in a link"),
        pytest.param(f"a|b\n-|-\n`x|{EVERYONE}`", id="code across two cells"),
        pytest.param(f"- ```\n{EVERYONE}\n  ```", id="a fence that ends with its list item"),
        pytest.param(f"a\n2. ```\n   x\n   ```\n```\n{EVERYONE}", id="a fence that is not one"),
        pytest.param(f"```a|b\n-|-\n{EVERYONE}", id="a fence that is a table"),
        pytest.param(f"`a\n\n{EVERYONE}`", id="code across paragraphs"),
    ],
)
def test_what_only_looks_like_code(markdown):
    assert live_markup(markdown)
    assert not live_markup(safe_markdown(markdown))
    assert not live_markup(without_mentions(markdown))


def test_tables_after_the_third_become_code():
    safe = tokens(safe_markdown("\n".join([TABLE] * 5)))
    assert [t.type for t in safe].count("table_open") == 3
    assert [t.content for t in safe if t.type == "fence"] == [TABLE, TABLE]


@settings(max_examples=300)
@given(tangled)
def test_nothing_tangled_stays_live_or_outgrows_its_estimate(markdown):
    safe = safe_markdown(markdown, tables=0)
    assert not live_markup(safe)
    assert text_size(safe) <= max_safe_size(markdown) + text_size("\n\n")
    assert not [tag for tag in live_markup(without_mentions(markdown)) if tag.startswith("<at")]


@given(st.text('ab 。\n"汉😀\x01', max_size=300), st.integers(8, 80))
def test_split_text_loses_nothing(text, room):
    pieces = split_text(text, room)
    assert "".join(pieces) == text
    assert all(text_size(piece) <= room for piece in pieces)


def test_text_is_cut_at_the_strongest_boundary():
    assert split_text("one two three\n\nfour\nfive six", 30) == ["one two three\n\n", "four\nfive six"]


def test_a_block_that_fits_in_one_piece_is_not_cut():
    prose, code = "word " * 30 + "end", "```\n" + "line\n" * 10 + "```"
    assert split_markdown(f"{prose}\n\n{code}", 200) == [prose, code]


def test_a_fence_is_reopened():
    code = "".join(f"print({n})\n" for n in range(100))
    pieces = split_markdown(f"```py\n{code}```", 300)
    fences = [token for piece in pieces for token in tokens(piece)]
    assert len(fences) == len(pieces) > 1
    assert {fence.info for fence in fences} == {"py"}
    assert "".join(fence.content for fence in fences) == code


def test_a_table_header_is_repeated():
    head, rows = ["| n |", "|---|"], [f"| {n} |" for n in range(100)]
    pieces = [piece.split("\n") for piece in split_markdown("\n".join(head + rows), 300)]
    assert len(pieces) > 1
    assert all(piece[:2] == head for piece in pieces)
    assert [row for piece in pieces for row in piece[2:]] == rows


@pytest.mark.parametrize(
    "unit",
    ["> # a\nx\n", "`", "` `` ", "![", "![a](", "!", "][", "<https://", "< ", " ", "-", "a|b\n-|-\n\n"],
)
def test_nasty_input_takes_linear_time(unit):
    markdown = "x\n" + unit * (60_000 // len(unit)) + "x"
    started = time.process_time()
    safe_markdown(markdown)
    split_markdown(markdown, 26_000)
    assert time.process_time() - started < 2  # a tenth of that is usual; quadratic work takes far longer
