"""A folder, and a terminal's conversations, are on one node, whichever node Feishu reaches."""

import pytest

from tests.support.acp_agent import begin_in_terminal
from tests.support.conversations import card_of, press

pytestmark = pytest.mark.postgres


async def test_the_sessions_node_lists_checks_and_works(cluster, mei, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    begin_in_terminal(tmp_path, "begun", shop, "my port is 8081")
    (b,) = await cluster.start("b", hosting="coder")
    await b.hosted.ask(mei, "hello")
    (a,) = await cluster.start("a", hosting="coder")

    assert "give the folder's full path" in await a.hosted.command(mei, "/cd shop")
    assert "on the machine b" in await a.hosted.command(mei, f"/cd {b.home.path}")
    assert "among larkwatch's own files" in (await a.hosted.ask(mei, "!cwd")).text

    await press(a.hosted, mei, await card_of(a.hosted, mei, "/sessions"), "Resume", beside="8081")
    assert "8081" in (await a.hosted.ask(mei, "!recall")).text
    assert [name for name, _ in cluster.turns()] == ["b"] * 3

    await cluster.gone(b)
    assert "the machine b, which is offline" in (await card_of(a.hosted, mei, "/sessions")).text
