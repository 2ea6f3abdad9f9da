import pytest

from sessions.hosted.placement import NodeAssignment, NodeLoad, NodeRequirements, choose
from storage.cluster.roster import NodeInfo


def node(name, *, online=True, runtimes=("claude", "api"), stopping=False, **load):
    kinds = {runtime: "model" if runtime == "api" else "acp" for runtime in runtimes}
    return NodeLoad(
        name.upper(), name, online, NodeInfo(runtimes=kinds, max_agents=2, is_stopping=stopping), **load
    )


CLAUDE = NodeRequirements("claude", is_private=True)
IN_A_GROUP = NodeRequirements("claude")


@pytest.mark.parametrize(
    ("needs", "nodes", "expected"),
    [
        pytest.param(CLAUDE, [node("b"), node("a")], NodeAssignment("A"), id="a tie stays here"),
        pytest.param(CLAUDE, [node("a", idle_agents=1), node("b")], NodeAssignment("B"), id="the emptier"),
        pytest.param(
            CLAUDE,
            [node("a", busy_agents=2), node("b", idle_agents=2)],
            NodeAssignment("B"),
            id="idle ones make way",
        ),
        pytest.param(
            CLAUDE,
            [node(name, busy_agents=2, private_agents=1) for name in "ab"],
            NodeAssignment(),
            id="all full",
        ),
        pytest.param(IN_A_GROUP, [node("a", busy_agents=1)], NodeAssignment(), id="the last place is kept"),
        pytest.param(
            IN_A_GROUP,
            [node("a", busy_agents=1, private_agents=1)],
            NodeAssignment("A"),
            id="a private chat has the kept place",
        ),
        pytest.param(
            CLAUDE, [node("a", busy_agents=5)], NodeAssignment("A"), id="past a line of bound turns"
        ),
        pytest.param(
            CLAUDE,
            [node("a", idle_agents=2, kept_agents=2), node("b", idle_agents=2)],
            NodeAssignment("B"),
            id="background work does not make way",
        ),
        pytest.param(
            NodeRequirements("api"),
            [node("a", busy_agents=2, turns=2)],
            NodeAssignment("A"),
            id="a model needs no place",
        ),
        pytest.param(
            CLAUDE,
            [node("a", stopping=True), node("b", busy_agents=1)],
            NodeAssignment("B"),
            id="not one that is stopping",
        ),
        pytest.param(
            CLAUDE,
            [node("a", runtimes=()), node("b", busy_agents=1)],
            NodeAssignment("B"),
            id="one that has the runtime",
        ),
        pytest.param(
            CLAUDE,
            [node("a", runtimes=()), node("b", online=False)],
            NodeAssignment(waits_for="b"),
            id="the only one with it",
        ),
        pytest.param(CLAUDE, [node("a", runtimes=())], NodeAssignment("A"), id="nobody has it"),
        pytest.param(
            NodeRequirements("claude", "b"),
            [node("a"), node("b", busy_agents=2)],
            NodeAssignment("B"),
            id="pinned, though full",
        ),
        pytest.param(
            NodeRequirements("claude", "c"),
            [node("a")],
            NodeAssignment(waits_for="c"),
            id="pinned to a stranger",
        ),
        pytest.param(
            NodeRequirements("claude", None, "B"),
            [node("a"), node("b", online=False)],
            NodeAssignment(waits_for="b"),
            id="its files are offline",
        ),
    ],
)
def test_where_a_turn_goes(needs, nodes, expected):
    assert choose(needs, nodes, here="A") == expected
