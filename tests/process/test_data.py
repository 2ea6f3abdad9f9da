"""`backup`, `restore`, `prune`, `start-afresh` and `move-database`, from a running bot to a running bot."""

import json
import os
import shlex
import shutil
import subprocess
import time

import pytest

from tests.support.damage import corrupt
from tests.support.postgres import URL_VARIABLE, empty_database, programs
from tests.support.process import eventually, texts_in


async def leave_a_password_waiting(larkwatch, mei):
    """It is encrypted, so only the same key brings it back."""
    await mei.says("hello")
    async with larkwatch.agent("http") as agent:
        fields = [{"name": "pin", "label": "PIN", "type": "password"}]
        await agent.call("feishu_im_send_form", chat_id=mei.chat.id, title="Log in", fields=fields)
    await mei.submits(mei.last_card, {"PIN": "4711"})


async def assert_it_waits(larkwatch):
    await larkwatch.serve()
    async with larkwatch.agent("http") as agent:
        batch = await agent.watch(timeout=30)
    assert texts_in(batch) == ["hello"] and "4711" in str(batch["card_callbacks"])


@pytest.mark.heavy
async def test_a_backup_of_a_running_bot_brings_it_back_on_a_new_disk(larkwatch, store, mei, tmp_path):
    await larkwatch.serve()
    await leave_a_password_waiting(larkwatch, mei)
    path = f"{programs()}{os.pathsep}{os.environ['PATH']}" if store.url else os.environ["PATH"]
    made = await larkwatch.run("backup", str(tmp_path), "--json", PATH=path)
    assert made.status == 0, made.stderr
    (backup,) = tmp_path.glob("larkwatch-*")
    assert json.loads(made.stdout) == {"backup": str(backup)}
    assert [file.name for file in (backup, *backup.iterdir()) if file.stat().st_mode & 0o077] == []
    assert "`larkwatch stop`" in (await larkwatch.run("restore", str(backup), "--replace")).stderr

    await larkwatch.crash()
    shutil.rmtree(larkwatch.home.path)
    restored = await larkwatch.run("restore", str(backup))
    assert restored.status == 0, restored.stderr
    if store.url:
        url = empty_database(os.environ[URL_VARIABLE], f"restored_{os.getpid()}")
        (command,) = [line for line in restored.stdout.splitlines() if "pg_restore" in line]
        subprocess.run(shlex.split(command.replace("=URL", f"={url}")), env={"PATH": path}, check=True)  # noqa: ASYNC221
        larkwatch.environment["LARKWATCH_DATABASE_URL"] = url
    await assert_it_waits(larkwatch)


@pytest.mark.postgres
async def test_a_move_carries_on_where_sqlite_stopped_and_leaves_it_as_it_was(larkwatch, feishu, mei):
    url = empty_database(os.environ[URL_VARIABLE], f"moved_{os.getpid()}")
    del larkwatch.environment["LARKWATCH_DATABASE_URL"]
    await larkwatch.serve()
    await leave_a_password_waiting(larkwatch, mei)
    assert "nowhere to move to" in (await larkwatch.run("move-database")).stderr
    larkwatch.environment["LARKWATCH_DATABASE_URL"] = url
    assert "`larkwatch stop`" in (await larkwatch.run("move-database")).stderr
    await larkwatch.crash()
    files = [larkwatch.home.database, larkwatch.home.path / "larkwatch.db-wal"]
    before = [file.read_bytes() for file in files]

    moved = await larkwatch.run("move-database")
    assert "each table's count agrees" in moved.stdout, moved.stderr
    assert "is not empty" in (await larkwatch.run("move-database")).stderr
    await assert_it_waits(larkwatch)
    assert [file.read_bytes() for file in files] == before
    await mei.says("/help")
    await eventually(lambda: "/why" in mei.chat.from_bot[-1].text)


@pytest.mark.heavy
@pytest.mark.sqlite_only
async def test_a_damaged_and_then_emptied_database_is_named_by_every_command(larkwatch, mei):
    await larkwatch.serve()
    backup = json.loads((await larkwatch.run("backup", "--json")).stdout)["backup"]
    corrupt(larkwatch.home.database, "mail")
    await mei.says("hello")
    await eventually(lambda: any(backup in message.text for message in mei.chat.from_bot))
    for command in ("status", "doctor"):
        told = await larkwatch.run(command)
        assert told.status == 1 and "damaged" in told.stdout + told.stderr
    assert (await larkwatch.run("stop")).status == 0

    os.truncate(larkwatch.home.database, 0)
    for command in ("serve", "backup", "doctor"):
        told = await larkwatch.run(command)
        assert told.status == 1 and backup in told.stdout + told.stderr
    assert (await larkwatch.run("start-afresh")).status == 0
    await larkwatch.serve()


@pytest.mark.heavy
@pytest.mark.sqlite_only
async def test_a_killed_backup_leaves_nothing(larkwatch, store, tmp_path):
    await larkwatch.serve()
    store.rows("INSERT INTO file_part (name, data, created_at) VALUES ('large', zeroblob(200000000), 0)")
    (folder := tmp_path / "nightly").mkdir()
    backing_up = await larkwatch.spawn("backup", str(folder))
    await eventually(lambda: list(folder.glob("*/*/larkwatch.db")))
    backing_up.kill()
    assert await backing_up.wait() != 0
    await eventually(lambda: not list(folder.iterdir()))


@pytest.mark.heavy
async def test_prune_removes_only_when_told_to(larkwatch):
    await larkwatch.serve()
    (old := larkwatch.home.downloads / "report.pdf").parent.mkdir()
    old.write_bytes(b"x" * 2048)
    os.utime(old, (time.time() - 100 * 86_400,) * 2)
    listed = await larkwatch.run("prune", typed="y\n")
    assert all(words in listed.stdout for words in (str(old), "2.0 KB", "add --yes"))
    assert "such as 90d" in (await larkwatch.run("prune", "--older-than", "3m", "--yes")).stderr
    assert (
        "Nothing that is older than 105" in (await larkwatch.run("prune", "--older-than", "15w", "-y")).stdout
    )
    assert old.exists()
    assert "Removed 1 item(s)" in (await larkwatch.run("prune", "--older-than", "90", "--yes")).stdout
    assert not old.exists()
