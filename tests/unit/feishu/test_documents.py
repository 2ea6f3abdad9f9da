from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from core.errors import Refusal
from feishu.documents import Tree, markdown
from feishu.documents.blocks import TYPES, text_run
from feishu.documents.drafts import Draft
from feishu.documents.links import Reference, parse_reference
from feishu.documents.pages import page_of


def block(kind, text=None, *within, **content):
    elements = {} if text is None else {"elements": [text_run(text)] if isinstance(text, str) else text}
    return {"block_type": TYPES.get(kind, 999), kind: elements | content, "within": within}


def flattened(given, block_id="b"):
    children = [f"{block_id}_{position}" for position in range(len(given["within"]))]
    yield {name: value for name, value in given.items() if name != "within"} | {
        "block_id": block_id,
        "children": children,
    }
    for child_id, child in zip(children, given["within"], strict=True):
        yield from flattened(child, child_id)


def tree(*blocks):
    return Tree(flattened(block("page", "Plan", *blocks)), ZoneInfo("Asia/Shanghai"))


def cell(*texts):
    return block("table_cell", None, *(block("text", text) for text in texts))


@pytest.mark.parametrize(("blocks", "expected"), [
    ([block("heading2", "Goals"), block("text", ""), block("heading9", "Deep")], "## Goals\n\n###### Deep"),
    ([block("bullet", "a", block("ordered", "b", block("text", "c")), block("ordered", "d")), block("bullet", "e")],
     "- a\n  1. b\n\n     c\n  2. d\n- e"),
    ([block("ordered", "a", style={"sequence": "3"}), block("text", "x"),
      block("ordered", "b", style={"sequence": "auto"}), block("text", "y"), block("ordered", "c")],
     "3. a\n\nx\n\n4. b\n\ny\n\n1. c"),
    ([block("todo", "a", style={"done": True}), block("todo", "b")], "- [x] a\n- [ ] b"),
    ([block("code", "a = '```' * 2", style={"language": 49})], "````python\na = '```' * 2\n````"),
    ([block("code", "a", style={"language": 75})], "```toml\na\n```"),
    ([block("quote_container", None, block("text", "a"), block("text", "b"))], "> a\n>\n> b"),
    ([block("callout", None, block("text", "Mind"))], "> [!NOTE]\n> Mind"),
    ([block("table", None, cell("a|b"), cell("c"), cell(""), cell("d", "e"), property={"column_size": 2})],
     "| a\\|b | c |\n| --- | --- |\n|  | d<br>e |"),
    ([block("grid", None, block("grid_column", None, block("text", "a")),
            block("grid_column", None, block("divider")))],
     "a\n\n---"),
    ([block("image", token="box1", caption={"content": "Load"})], "![Load](image:box1)"),
    ([block("view", None, block("file", token="box2", name="a.pdf")), block("sheet", token="s1"), block("new")],
     "[file a.pdf box2]\n\n[sheet s1]\n\n[unsupported]"),
    ([block("text", [text_run("a "), text_run("b", bold=True), text_run("c ", bold=True, text_color=1),
                     text_run("`", inline_code=True)])],
     "a **bc** `` ` ``"),
    ([block("text", [text_run("here", link={"url": "https%3A%2F%2Fa.example%2F%3Fq%3D(1)%2520"})])],
     "[here](https://a.example/?q=%281%29%20)"),
    ([block("text", [{"mention_user": {"user_id": "ou_1"}}, text_run(" "),
                     {"mention_doc": {"title": "Spec", "url": "https%3A%2F%2Fa.example%2Fdocx%2Fd"}}, text_run(" "),
                     {"equation": {"content": "a_{i}*2\n"}}, text_run(" "),
                     {"reminder": {"expire_time": "1799024400000"}}])],
     "@ou_1 [Spec](https://a.example/docx/d) $a_{i}*2$ [reminder 2027-01-04 09:00]"),
    ([block("text", "snake_case, 2 * 3, [1], a < b, C:\\dir")], "snake_case, 2 * 3, [1], a < b, C:\\dir"),
])  # fmt: skip
def test_blocks_read_as_markdown(blocks, expected):
    assert page_of(tree(*blocks), None, listing=False).markdown == expected


@given(st.text("a1 *_`\\[]()<>#-+.!&;~=:中", min_size=1, max_size=12).map(str.strip).filter(bool))
def test_plain_text_does_not_read_as_markup(text):
    opening, content, _ = MarkdownIt().enable("strikethrough").parse(markdown.markdown([text_run(text)]))
    assert opening.type == "paragraph_open"
    assert [(token.type, token.content) for token in content.children] == [("text", text)]


@pytest.mark.parametrize("listing", [True, False])
def test_pages_are_bounded_and_add_up_to_the_document(listing):
    long = tree(
        *(block("text", f"Paragraph {number}") for number in range(30)),
        block("code", "line\n" * 300),
        block("bullet", "list", *(block("bullet", "item") for _ in range(20))),
    )
    pages = [page_of(long, None, listing=listing, room=500)]
    while pages[-1].next_token:
        pages.append(page_of(long, pages[-1].next_token, listing=listing, room=500))
    assert max(page.size for page in pages) <= 500
    whole = page_of(long, None, listing=listing)
    assert "\n".join(page.markdown for page in pages).split() == whole.markdown.split()
    assert [each for page in pages for each in page.blocks] == whole.blocks
    with pytest.raises(Refusal, match="fetch without it"):
        page_of(long, "gone.0", listing=listing)


def test_a_draft_is_cut_only_between_top_level_blocks():
    def draft(*sizes):
        lists = [block("bullet", "a", *[block("bullet", "b")] * (size - 1)) for size in sizes]
        page, *blocks = flattened(block("page", "", *lists))
        return Draft(top=page["children"], blocks=blocks)

    assert [len(part.blocks) for part in draft(600, 400, 1, 1000).parts()] == [1000, 1, 1000]
    with pytest.raises(Refusal, match="1,001 blocks"):
        list(draft(1, 1001).parts())


@pytest.mark.parametrize(("given", "expected"), [
    (" doxcnAbc1 ", Reference("doxcnAbc1")),
    ("https://acme.feishu.cn/docx/Abc1?from=from_copylink#share-x", Reference("Abc1", "docx")),
    ("acme.larksuite.com/wiki/Abc1/", Reference("Abc1", "wiki")),
    ("[Plan](https://acme.feishu.cn/sheets/Abc1)，看看", Reference("Abc1", "sheet")),
    ("https://acme.feishu.cn/drive/folder/Abc1", Reference("Abc1", "folder")),
    ("https://acme.feishu.cn/wiki/space/7", None),
    ("the launch plan", None),
    ("../messages", None),
])  # fmt: skip
def test_what_names_a_document(given, expected):
    assert parse_reference(given) == expected
