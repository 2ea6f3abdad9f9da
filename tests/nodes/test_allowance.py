"""One allowance for a guest, whichever node takes their messages."""

import re

import pytest

from tests.support.spending import RAISE, open_cards, told

pytestmark = pytest.mark.postgres


async def test_nodes_share_the_allowance_and_release_a_request_once(cluster, feishu, model, mei):
    settings = {"private_chats": "everyone", "guest_expert": "assistant", "guest_daily_turns": 1}
    a, b = await cluster.start("a", "b", hosting="assistant", **settings)
    lin = feishu.person("Lin")
    await b.hosted.ask(lin, "first")
    await cluster.through(a)
    await lin.says("second")
    await cluster.until(lambda: told(lin.chat) and open_cards(mei))
    assert len(cluster.turns()) == 1

    await cluster.through(b)
    await mei.clicks(open_cards(mei)[0], RAISE)
    await cluster.until(lambda: [state for _, state in cluster.turns()] == ["succeeded"] * 2)
    assert [request.prompt.count("second") for request in model.requests] == [0, 1]
    for node in (a, b):
        (spent,) = (await node.call("usage"))["people"]
        assert (spent["turns"], spent["allowance"]["max_turns"]) == (2, 2)


async def test_held_tasks_take_no_place_from_other_people(cluster, feishu, mei):
    settings = {"private_chats": "everyone", "guest_expert": "coder", "coder": {"isolation": "off"}}
    (a,) = await cluster.start("a", hosting="coder", guest_daily_turns=1, max_agents=1, **settings)
    lin = feishu.person("Lin")
    made = await a.hosted.ask(lin, '!call hook_create {"name": "CI", "prompt": "Look at the build."}')
    await a.request("POST", re.search(r"/hooks/[\w/-]+", made.text)[0], json={"build": 1})
    await cluster.until(lambda: open_cards(mei))
    await a.hosted.ask(mei, "hello")

    await mei.clicks(open_cards(mei)[0], RAISE)
    await cluster.until(lambda: cluster.turns() == [("a", "succeeded")] * 3)
