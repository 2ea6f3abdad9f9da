"""What a card would show badly is mended, as read by a CommonMark parser that we did not write."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cards.kit.limits import text_size
from cards.kit.markdown import max_safe_size, safe_markdown
from cards.kit.prose import local_pictures, with_names, with_pictures
from cards.kit.splitter import split_markdown
from tests.unit.cards.test_markdown import FRAGMENTS, live_markup, parser, tokens


def shown(markdown):
    return parser.renderInline(safe_markdown(markdown)).replace("\u200b", "")


@pytest.mark.parametrize(
    ("markdown", "html"),
    [
        ("**注意：**请先备份", "<strong>注意：</strong>请先备份"),
        ("这是**“重点”**内容", "这是<strong>“重点”</strong>内容"),
        ("运行**`make`**即可", "运行<strong><code>make</code></strong>即可"),
        ("增长**30%**以上，**3~5 天。**再说", "增长<strong>30%</strong>以上，<strong>3~5 天。</strong>再说"),
        ("**Note:**back up", "<strong>Note:</strong>back up"),
        ("~~（旧）~~新", "<s>（旧）</s>新"),
    ],
)
def test_emphasis_beside_punctuation_loses_its_marks(markdown, html):
    assert parser.renderInline(markdown) != html
    assert shown(markdown) == html


@pytest.mark.parametrize(
    ("markdown", "url", "label"),
    [
        ("See https://a.cn/run_1?job_id=2&x=3.", "https://a.cn/run_1?job_id=2&x=3", None),
        ("见https://a.cn/__init__.py，然后", "https://a.cn/__init__.py", None),
        ("见https://a.cn/a_b然后", "https://a.cn/a_b", None),
        ("(https://a.cn/a_b)", "https://a.cn/a_b", None),
        ("**https://a.cn/a_b**", "https://a.cn/a_b", None),
        ("https://a.cn/Go_(game)", "https://a.cn/Go_%28game%29", "https://a.cn/Go_(game)"),
    ],
)
def test_a_bare_url_with_an_underscore_is_one_link(markdown, url, label):
    assert f'<a href="{url}">{label or url}</a>'.replace("&", "&amp;") in shown(markdown)


@pytest.mark.parametrize(
    ("markdown", "safe"),
    [
        (r"So $a_1 * b_2 * c$ and \(\{x\}^2\).", r"So `a_1 * b_2 * c` and `\{x\}^2`."),
        ("当$x$很大", "当`x`很大"),
        ("$$\n\\frac{a}{b} \\\\ c\n$$\nNext", "```latex\n\\frac{a}{b} \\\\ c\n```\nNext"),
        ("\\[\na + b\n\\]", "```latex\na + b\n```"),
        ("1. Run:\n   ```sh\n   if x:\n     y\n   ```\n2. Done", "1. Run:\n```sh\nif x:\n  y\n```\n2. Done"),
        (
            "- a\n    - b\n      ```\n      x\n      ```\n    - c\n      - d\n- e",
            "- a\n    - b\n```\nx\n```\n- c\n  - d\n- e",
        ),
        ("- ```sh\n  ls\n  ```", "-\n```sh\nls\n```"),
    ],
)
def test_formulas_become_code_and_fences_start_in_the_first_column(markdown, safe):
    assert safe_markdown(markdown) == safe


@pytest.mark.parametrize(
    "markdown",
    [
        "It costs $5, or $10 with tax_included. From $5-$10.",
        "Copy $SRC_DIR/$FILE_NAME to ${HOME}_old and $A_B:$C.",
        r"See \[1\] and 2**(n)**k.",
        "`https://a.cn/a_b` `$x_1$` `**注意：**请` `![x](a.png)`",
        "```\nhttps://a.cn/a_b $x_1$ **注意：**请 ![x](a.png)\n```",
        "[https://a.cn/a_b](https://a.cn/a_b) [x](https://a.cn/?u=https://b.cn/a_b) https://a.cn/plain",
    ],
)
def test_what_only_looks_alike_is_left_alone(markdown):
    assert safe_markdown(markdown) == markdown


def test_a_picture_is_found_however_its_path_is_written():
    markdown = (
        '![](a.png) ![b](<my b.png> "B") ![c](/srv/c (1).png) ![](https://a.cn/d.png) `![](e.png)` ![](a.png)'
    )
    assert local_pictures(markdown) == ["a.png", "my b.png", "/srv/c (1).png"]


@pytest.mark.parametrize(
    ("markdown", "safe"),
    [
        ("![load](/srv/bot/load.png)", "🖼 load"),
        ("![/srv/bot/load.png](file:///srv/bot/load.png)", "🖼 load.png"),
        ("So far: ![load](/srv/bot/lo", "So far: 🖼 load"),
        ("![load [%]](/srv/bot/load.png)", "🖼 load [%]"),
        ("![theirs](img_v3_other)", "🖼 theirs"),
        ("![load][1] is up\n\n[1]: /srv/bot/load.png", "🖼 load is up\n"),
        ('[Load]: <my load (1.png> "Load"\n\n![load][] ![LOAD]', "\n🖼 load 🖼 LOAD"),
        ("![load][1]\n\n[1]:\n  /srv/bot/lo", "🖼 load\n"),
        ("`![a][1]` [b][1]\n\n[1]: b.md", "`![a][1]` [b][1]\n\n[1]: b.md"),
    ],
)
def test_a_picture_that_was_not_uploaded_leaves_no_path(markdown, safe):
    assert safe_markdown(markdown, pictures=["img_v3_ours"]) == safe


def test_an_uploaded_picture_stays():
    safe = safe_markdown(with_pictures("Done!![a <b>](a.png)", {"a.png": "img_v3_a"}), pictures=["img_v3_a"])
    assert [token.attrs["src"] for token in tokens(safe) if token.type == "image"] == ["img_v3_a"]


def test_only_the_tags_of_known_people_become_names():
    tags = '<at id=ou_a></at> <at user_id="ou_a">Boss</at> <at id=ou_b></at> <at id=all></at> `<at id=ou_c></at>`'
    text, people = with_names(tags, {"ou_a": "[Lin](x)", "ou_c": "Chen"})
    assert (text, people) == ("@Lin (x) @Lin (x) " + tags[tags.index("<at id=ou_b") :], ["ou_a"])


MORE = [
    "$",
    "$$",
    "\\[",
    "\\]",
    "\\(",
    "\\)",
    "^",
    "_",
    "**",
    "~~",
    "：",
    "汉",
    "https://a.cn/_(_)",
    "![x](img_1)",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*FRAGMENTS, *MORE * 3]), max_size=20).map("".join))
def test_no_mending_makes_markup_live_or_outgrows_the_estimate(markdown):
    safe = safe_markdown(markdown, tables=0)
    assert not live_markup(safe)
    assert text_size(safe) <= max_safe_size(markdown) + text_size("\n\n")


@pytest.mark.parametrize(
    "unit",
    [
        "$",
        "$a ",
        "\\(",
        "\\[\n",
        "**a",
        "~~a ",
        "http://_(",
        "[a](http://_",
        "<http://_",
        "![a]((",
        " ```\n",
        "![a]\n[a]: ",
    ],
)
def test_nasty_input_takes_linear_time(unit):
    markdown = "x\n" + unit * (60_000 // len(unit)) + "x"
    started = time.process_time()
    safe_markdown(markdown)
    split_markdown(markdown, 26_000)
    assert time.process_time() - started < 2  # quadratic work takes far longer
