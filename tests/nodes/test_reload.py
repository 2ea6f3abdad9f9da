"""One command or button reloads every node from its own file, and reports each."""

import pytest

pytestmark = pytest.mark.postgres


async def test_each_node_reloads_its_own_file_and_a_bad_one_holds_up_no_other(cluster, menu):
    one, two, three = await cluster.start("one", "two", "three")
    await cluster.through(two)
    await cluster.gone(three)
    one.write_config(max_agents=7)
    two.write_config(max_agents=0)

    # Not `call`, which would move the clock to the end of the wait while the other node works.
    response = await two.request("POST", "/api/reload", token=two.home.operator_token(), json={})
    outcomes = {report["node"]: report["outcome"] for report in (await response.json())["nodes"]}
    assert outcomes == {"one": "applied", "two": "refused", "three": "offline"}
    nodes = (await two.call("status"))["nodes"]
    assert {node["name"]: node["max_agents"] for node in nodes} == {"one": 7, "two": 4, "three": 4}

    one.write_config(max_agents=8)
    two.write_config(max_agents=8)
    await menu.owner.says("/menu")
    card = await cluster.until(lambda: next((m for m in menu.owner.chat.from_bot if m.card), None))
    await menu.press(card, "Reload config.toml")
    await cluster.until(lambda: "max_agents: 7 → 8" in card.text and "max_agents: 4 → 8" in card.text)
    assert "three · Offline" in card.text
