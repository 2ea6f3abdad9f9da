"""An admin who is removed on one node has no rights on another."""

import pytest

from tests.support.menu import Menu

pytestmark = pytest.mark.postgres


async def test_a_removal_holds_on_a_node_that_has_not_heard_of_it(cluster, clock, mei, lin, monkeypatch):
    monkeypatch.setattr("storage.db.transaction.Transaction.signal_others", lambda tx, topic: None)
    a, b = await cluster.start("a", "b", admins=[lin.open_id])
    await cluster.through(a)
    await lin.says("/menu")
    await mei.says("/menu")
    theirs, page = await cluster.until(
        lambda: lin.chat.from_bot and mei.chat.from_bot and (lin.last_card, mei.last_card)
    )
    menu = Menu(clock, mei)
    await menu.press(page, "Admins")
    await menu.press(page, "Remove")

    await cluster.through(b)
    assert "Only the bot's owner" in (await menu.press(theirs, "People", by=lin)).toast
