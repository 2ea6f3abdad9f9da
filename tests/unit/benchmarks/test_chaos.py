"""The chaos run's checker, and the run itself in short."""

from collections import Counter
from dataclasses import replace

import pytest

from benchmarks.chaos.checker import Answer, Check, Evidence, Request, judge
from benchmarks.chaos.run import run
from benchmarks.chaos.sabotage import SABOTAGE
from benchmarks.chaos.script import Act, Blow, Fault, Plan, script_of


def shown(*groups, where="chat"):
    return [Answer(where, numbers) for numbers in groups]


# The third was written before the second was acknowledged.
SOUND = Evidence(
    acknowledged=["a", "b"],
    decisions=["a", "b", "stored, but its acknowledgement was lost"],
    requests=[Request(1, "chat", 0, 1), Request(2, "chat", 2, 5), Request(3, "chat", 3, 4)],
    answers=shown((1,), (2, 3)),
    other_messages=["card"],
)


@pytest.mark.parametrize(
    ("change", "fails"),
    [
        pytest.param({}, None, id="sound"),
        pytest.param({"decisions": ["a"]}, Check.DECIDED, id="no decision"),
        pytest.param({"decisions": ["a", "b", "b"]}, Check.DECIDED, id="two decisions"),
        pytest.param({"answers": shown((1, 2))}, Check.ANSWERED, id="no answer"),
        pytest.param({"answers": shown((1, 2)) + shown((3,), where="other")}, Check.ANSWERED, id="misplaced"),
        pytest.param({"unfinished": ["card"]}, Check.ANSWERED, id="a card left working"),
        pytest.param({"answers": shown((1,), (2, 3), (1,))}, Check.SINGLE, id="answered twice"),
        pytest.param({"other_messages": ["card", "card"]}, Check.SINGLE, id="a card twice"),
        pytest.param({"answers": shown((2, 3), (1,))}, Check.ORDERED, id="messages swapped"),
        pytest.param({"answers": shown((3, 1, 2))}, Check.ORDERED, id="swapped within one"),
        pytest.param({"answers": shown((1, 3, 2))}, None, id="overtaken on the way to us"),
        pytest.param({"answers": [*shown((2, 3)), Answer("chat", (1,), True)]}, None, id="a visible failure"),
        pytest.param(
            {"answers": [*SOUND.answers, Answer("chat", (1,), True)]}, Check.SINGLE, id="answer and failure"
        ),
    ],
)
def test_each_breach_fails_its_own_check(change, fails):
    failed = [check for check, breaches in judge(replace(SOUND, **change)).items() if breaches]
    assert failed == ([fails] if fails else [])


def test_the_seed_decides_a_script_that_holds_everything():
    plan = Plan(events=10_000, kills=50, nodes=3)
    script = script_of(plan)
    assert script == script_of(plan) != script_of(replace(plan, seed=2))
    steps = Counter(step.what for step in script)
    assert (steps.keys(), steps[Blow.KILL]) == ({*Act, *Fault, *Blow}, 50)
    assert sum(step.events for step in script) >= 10_000


@pytest.mark.slow
async def test_a_short_run_keeps_every_promise(tmp_path):
    result = await run(Plan(events=600, kills=4), tmp_path)
    assert result.passed, result
    assert result.counts[Blow.KILL] == 4


@pytest.mark.slow
async def test_every_check_catches_a_sabotaged_server(tmp_path):
    result = await run(Plan(events=400, kills=0), tmp_path, broken=list(SABOTAGE))
    assert {check for check, breaches in result.breaches.items() if breaches} == set(Check)


@pytest.mark.postgres
async def test_a_short_run_on_three_nodes_keeps_every_promise(tmp_path):
    result = await run(Plan(events=700, kills=3, nodes=3), tmp_path)
    assert result.passed, result
    assert all(result.counts[blow] for blow in Blow)
