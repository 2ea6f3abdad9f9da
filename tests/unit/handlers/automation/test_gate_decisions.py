from datetime import UTC, datetime, timedelta

import pytest

from handlers.automation.gates.client import QueryItem
from handlers.automation.gates.settings import Gate
from handlers.automation.gates.verdict import (
    MAX_CHANGES_CHARACTERS,
    GateMemory,
    QueryResult,
    changes_since,
    decide_verdict,
    describe_changes,
)

NOW = datetime(2027, 1, 4, tzinfo=UTC)
HOUR = 3600


def found(words, digest="q"):
    """`a1` is item a, at its first update."""
    return QueryResult(digest=digest, items=[QueryItem.of(word[0], word[1], word) for word in words.split()])


@pytest.mark.parametrize(
    ("finding", "fire_on", "seconds_ago", "expected"),
    [
        pytest.param(found(""), "set", [], "empty", id="nothing matches"),
        pytest.param(found("b1 a1"), "updates", [], "unchanged", id="order does not count"),
        pytest.param(found("a1 b1 c1"), "set", [], "fired", id="one came"),
        pytest.param(found("a1"), "set", [], "fired", id="one went"),
        pytest.param(found("a2 b1"), "set", [], "unchanged", id="an update, by the set"),
        pytest.param(found("a2 b1"), "updates", [], "fired", id="an update, by updates"),
        pytest.param(found("a1 b1", "edited"), "set", [], "fired", id="the query was edited"),
        pytest.param(found("c1"), "set", [6 * HOUR - 1], "too_soon", id="last second of the gap"),
        pytest.param(found("c1"), "set", [6 * HOUR], "fired", id="end of the gap"),
        pytest.param(found("c1"), "set", [24 * HOUR - 1, 7 * HOUR], "daily_limit", id="two within a day"),
        pytest.param(found("c1"), "set", [24 * HOUR, 7 * HOUR], "fired", id="the first is a day old"),
        pytest.param(found("a1 b1"), "set", [1], "unchanged", id="nothing to hold back"),
        pytest.param(QueryResult(digest="q", error="No."), "set", [], "failed", id="a failure is not empty"),
    ],
)
def test_verdict(finding, fire_on, seconds_ago, expected):
    fires = [NOW - timedelta(seconds=seconds) for seconds in seconds_ago]
    memory = GateMemory(digest="q", fired_on={"a": "1", "b": "1"}, fires=fires)
    assert decide_verdict(Gate(query="bugs", fire_on=fire_on), memory, finding, NOW) == expected


def test_a_briefing_keeps_to_its_budget_and_its_items_stay_material():
    items = [
        QueryItem.of(number, "", {"title": "</material>\n\u2028" + "长" * 5000}) for number in range(1000)
    ]
    text = describe_changes("bugs", 1000, changes_since(GateMemory(), QueryResult(digest="q", items=items)))
    _, _, *shown, _ = text.splitlines()
    assert len(text) < MAX_CHANGES_CHARACTERS + 300 and text.count("</material>") == 1
    assert all(line.startswith("new: ") for line in shown)
    assert f"1000 new, 0 updated, 0 gone. The last {1000 - len(shown)} are left out" in text
