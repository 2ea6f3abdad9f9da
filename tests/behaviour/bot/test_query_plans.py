"""A bot that has run for a year is as quick as a new one: no query of the loop reads a whole table."""

import re
import sqlite3

import pytest

from tests.support.agent import actions

STAY_SMALL = {"node", "watcher", "fact", "notice", "guest_group"}


@pytest.fixture
def statements(monkeypatch, home):
    """Every statement that runs on any connection, with its values filled in."""
    seen = []

    def connect(*args, real=sqlite3.connect, **options):
        connection = real(*args, **options)
        connection.set_trace_callback(seen.append)
        return connection

    monkeypatch.setattr(sqlite3, "connect", connect)
    return seen


@pytest.mark.sqlite_only
async def test_the_whole_loop_runs_on_indexes(statements, bot, feishu, clock, mei, lin, topics):
    statements.clear()  # A start may read more.
    await lin.says("a stranger")
    await mei.recalls(await mei.says("recalled"))
    question = await mei.says("release it", chat=topics, mention_bot=True)
    agent = await bot.attach(mode="legacy")
    cursor = (await agent.watch())["cursor"]
    to_her = {"reply_to": question.id}
    await agent.call("feishu_im_send_form", title="Key", fields=[{"name": "a", "label": "A"}], **to_her)
    await mei.submits(topics.last_card, {"A": "secret"})
    await agent.call("feishu_im_send_confirm", title="Go?", blocking=True, timeout_seconds=10, **to_her)
    card = await agent.call("feishu_im_send_progress", title="Work", steps=["one", "two"], **to_her)
    await agent.call("feishu_im_patch_progress", message_id=card["message_id"], current_step=1)
    await agent.send(text="Done.", **to_her)
    reminder = await agent.call("feishu_schedule_create", label="again", cron="* * * * *")
    assert actions(await agent.watch(cursor=cursor)) == ["form_submit"]
    await agent.disconnect()
    await clock.advance(minutes=3)
    await bot.call("feishu_schedule_delete", id=reminder["id"])
    feishu.faults.fail("get_message", status=502, times=3)
    await mei.says("put off", reply_to=await mei.says("quoted"))
    await mei.says("behind it")
    await clock.advance(seconds=5)
    await bot.call("status")

    queries = {query for query in statements if re.match(r"\s*(SELECT|UPDATE|DELETE)", query)}
    assert len(queries) > 50
    scans = {
        (step["detail"], query)
        for query in queries
        for step in bot.rows(f"EXPLAIN QUERY PLAN {query}")
        if (table := re.match(r"SCAN ([a-z]\w*)|SEARCH (\w+) USING AUTOMATIC", step["detail"]))
        and (table[1] or table[2]) not in STAY_SMALL
    }
    assert scans == set()
