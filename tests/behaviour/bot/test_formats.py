"""A populated database of each format opens whole, and the bot takes up its work."""

import json

import pytest
from tortoise import Model

from handlers.access.creators import Creator
from storage import models
from storage.db.database import Database
from tests.support import formats
from tests.support.schedules import runs
from tests.unit.storage.test_schema import structure

MAKE_AGAIN = "run python -m tests.unit.storage.populating, after teaching it to fill any new table"


@pytest.mark.sqlite_only
async def test_the_current_one_is_not_stale_and_fills_every_table(home, tmp_path):
    assert formats.CURRENT.exists(), MAKE_AGAIN
    populated = formats.unpack(formats.CURRENT, tmp_path / "populated.db")
    assert structure(populated) == structure(home.database), MAKE_AGAIN
    assert [table for table, rows in formats.counts_in(populated).items() if not rows] == [], MAKE_AGAIN
    assert formats.CURRENT.stat().st_size < 200_000


@pytest.mark.parametrize("dump", formats.EVERY, ids=lambda dump: dump.stem)
async def test_it_opens_whole_and_works(dump, hosted, home, store, clock, model, mei, lin):
    counts = await formats.install(dump, home, store)
    tables = [one for one in vars(models).values() if isinstance(one, type) and issubclass(one, Model)]
    async with Database.open(store.location, clock=clock, node="reader"):
        read = {table._meta.db_table: len(await table.all()) for table in tables if not table._meta.abstract}
    assert counts.items() <= read.items()

    await clock.jump(hours=1, minutes=30)
    await mei.says("Feishu knows this chat.", wait=False)
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="watch")).bot
    stories = (await bot.call("why", limit=100))["stories"]
    assert len(stories) >= counts["event"] and "failed" not in {story["outcome"] for story in stories}
    assert "/hooks/" in (await bot.call("hook_list"))["hooks"][0]["url"]  # Its secret is encrypted.
    assert "checked" in str(await bot.call("automation_job_get", automation_job_id="1"))
    assert "success" in [run["outcome"] for run in await runs(bot, "2")]
    (group,) = [group for batch in await (await bot.attach()).batches() for group in batch["messages"]]
    assert group["texts"] == ["Is anyone there?"]

    await hosted.ask(mei, "What did you note?")
    assert "Noted: lark." in model.requests[-1].text
    assert any(message.text == "This was on its way." for message in mei.chat.from_bot)


@pytest.mark.parametrize(
    ("made_for", "for_owner"),
    [("a guest", False), ("a member", False), ("the owner", True), ("a colleague", True)],
)
async def test_what_an_attached_agent_made_in_format_1_has_the_rights_of_whoever_asked(
    hosted, home, store, clock, tmp_path, lin, made_for, for_owner
):
    group = {"chat": "oc_on_call", "topic": "om_1"}
    creator, origin, person = {
        "a guest": ({"guest": "ou_lin"}, {"chat": "oc_p2p_lin", "private": True}, "ou_lin"),
        "a member": ({}, group, "ou_lin"),
        "the owner": ({}, group, "ou_mei"),
        "a colleague": ({}, {"chat": "ou_bo", "private": True}, "ou_bo"),
    }[made_for]
    (dump := tmp_path / "changed.sql").write_text(
        formats.EVERY[0].read_text(encoding="utf-8")
        + "UPDATE session SET runtime = 'watch', expert = 'watch' WHERE chat_id = 'oc_on_call';"
        + "".join(
            f"UPDATE {table} SET creator = '{json.dumps({'role': 'agent'} | creator)}',"
            f" origin = '{json.dumps(origin)}', created_for = '{person}';"
            for table in ("schedule", "job", "hook")
        ),
        encoding="utf-8",
    )
    await formats.install(dump, home, store)
    bot = (await hosted.start(allow_users=[lin.open_id], guest_expert="watch")).bot
    made = bot.rows(
        " UNION ALL ".join(f"SELECT creator, for_owner FROM {one}" for one in ("schedule", "job", "hook"))
    )
    rights = {(Creator.model_validate_json(row["creator"]).acts_for_owner, row["for_owner"]) for row in made}
    assert rights == {(for_owner, for_owner)}


async def test_the_owners_fire_that_waited_in_format_1_is_still_the_owners(
    hosted, home, store, tmp_path, mei, group
):
    fire = {"kind": "fire", "schedule_id": 2, "label": "Bugs", "due_at": "2027-01-04T09:00:00+08:00"}
    (dump := tmp_path / "changed.sql").write_text(
        formats.EVERY[0].read_text(encoding="utf-8")
        + f"UPDATE mail SET kind = 'fire', letter = '{json.dumps(fire | {'address': {'chat': 'oc_p2p_lin'}})}'"
        " WHERE state = 'waiting' AND kind = 'message';",
        encoding="utf-8",
    )
    await formats.install(dump, home, store)
    agent = await (await hosted.start()).bot.attach("another")
    assert (await agent.watch())["fired_schedules"]
    assert (await agent.send(receive_id=group.id, text="Done"))["sent"]
