"""Reports as Slack and Discord get them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cards.delivery.connections import discord_bodies, discord_with_heading, slack_bodies, slack_with_heading
from tests.support.outside import length, slack_mentions, slack_refusal

TABLE = "| Job | 状态 |\n|---|---|\n| **lint** | 通过 |\n| integration | a \\| b |\n"
ALIGNED = "```\nJob          状态\n-----------  -----\nlint         通过\nintegration  a | b\n```"


@pytest.mark.parametrize(
    ("markdown", "mrkdwn"),
    [
        ("**bold**, *slanted*, ~~gone~~, ***both***", "*bold*, _slanted_, ~gone~, *_both_*"),
        ("## A **big** day\n- one\n  * two\n1. three", "*A big day*\n• one\n  • two\n1. three"),
        ("2 * 3 * 4 and snake_case_name", "2 * 3 * 4 and snake_case_name"),
        ("> a < b && c", "> a &lt; b &amp;&amp; c"),
        ("**[run 7](https://ci.test/7?a=1&b=2)**", "*<https://ci.test/7?a=1&amp;b=2|run 7>*"),
        (
            "See https://ci.test/a_(b). 见https://ci.test/c，好",
            "See <https://ci.test/a_(b)>. 见<https://ci.test/c>，好",
        ),
        (
            "![graph](https://ci.test/g.png) <https://ci.test>",
            "<https://ci.test/g.png|graph> <https://ci.test>",
        ),
        ("`**kwargs**` and `<!here>`", "`**kwargs**` and `&lt;!here&gt;`"),
        (
            "<!channel> <@U1> [x](!everyone) \\<!here>",
            "&lt;!channel&gt; &lt;@U1&gt; [x](!everyone) &lt;!here&gt;",
        ),
        ("~~~python\n# **x** < 1\n~~~", "```\n# **x** &lt; 1\n```"),
        (TABLE, ALIGNED),
    ],
)
def test_markdown_in_slack(markdown, mrkdwn):
    (body,) = slack_bodies(markdown, is_markdown=True)
    assert body["blocks"][0]["text"]["text"] == mrkdwn


@pytest.mark.parametrize(
    ("report", "is_markdown", "content"),
    [
        ("#### Deep\n![graph](https://ci.test/g.png)", True, "### Deep\n[graph](https://ci.test/g.png)"),
        ("~~~python\n#### x\n~~~", True, "```python\n#### x\n```"),
        (TABLE, True, ALIGNED),
        ("# 2*3 <@1> https://ci.test/a_b", False, "\\# 2\\*3 \\<@1> https://ci.test/a_b"),
    ],
)
def test_a_report_in_discord(report, is_markdown, content):
    (body,) = discord_bodies(report, is_markdown=is_markdown)
    assert discord_with_heading(body, "a_b")["content"] == f"**a\\_b**\n{content}"


def test_code_that_is_cut_stays_code_and_loses_no_line():
    lines = [f"line {number} <ok>" for number in range(600)]
    report = "```log\n" + "\n".join(lines) + "\n```"
    parts = [body["content"].split("\n") for body in discord_bodies(report, is_markdown=True)]
    assert {(part[0], part[-1]) for part in parts} == {("```log", "```")}
    assert [line for part in parts for line in part[1:-1]] == lines


BITS = (
    "<!here>",
    "<@U1>",
    "@channel",
    "&",
    "😀",
    "字",
    "\n",
    " ",
    "```",
    "`",
    "**",
    "# ",
    "|a|\n|-|\n",
    "    ",
)
RUNS = st.tuples(
    st.sampled_from((*BITS, "http://a ", "[a](http://b)", "\\", "\0", "\ud83d")), st.sampled_from((1, 2, 400))
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(RUNS, max_size=8), st.sampled_from(BITS), st.booleans())
def test_any_report_fits_and_mentions_nobody(runs, bit, is_markdown):
    report, heading = "x\n" + "".join(text * times for text, times in runs), "⏰ " + (bit * 50)[:50]
    first, *rest = slack_bodies(report, is_markdown=is_markdown)
    for body in (slack_with_heading(first, heading), *rest):
        assert (slack_refusal(body), slack_mentions(body)) == (None, [])
    first, *rest = discord_bodies(report, is_markdown=is_markdown)
    for body in (discord_with_heading(first, heading), *rest):
        assert 0 < length(body["content"].strip()) <= 2000
