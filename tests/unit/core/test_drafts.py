"""Unfinished work goes, however its process ends."""

import asyncio
import signal
import sys
from subprocess import PIPE

import pytest

from core.filesystem import draft_folder
from tests.support.process import eventually

AT_WORK = """
import sys
from pathlib import Path
from core.filesystem import draft_folder

with draft_folder(Path(sys.argv[1]), ".backup-") as draft:
    (draft / "key").write_text("a dummy key")
    input("ready\\n")
"""


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
async def test_a_draft_lasts_exactly_as_long_as_its_process(tmp_path, number):
    (folder := tmp_path / "it's $here 备份").mkdir()
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-c", AT_WORK, folder, stdin=PIPE, stdout=PIPE
    )
    await child.stdout.readline()
    with draft_folder(folder, ".backup-"):
        pass
    assert len(list(folder.rglob("key"))) == 1
    child.send_signal(number)
    await child.wait()
    await eventually(lambda: not list(folder.iterdir()))


def test_the_next_removes_what_a_power_cut_left_and_nothing_else(tmp_path):
    left = [".backup-abcd_123/unfinished/key", ".backup-abcd_124/larkwatch-20270104-080000/key"]
    theirs = [".backup-original/notes", ".backup-old/unfinished/notes", "larkwatch-20270104-080000/key"]
    for name in left + theirs:
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    with draft_folder(tmp_path, ".backup-") as draft:
        draft.rename(tmp_path / "done")
    assert {path.name for path in tmp_path.iterdir()} == {"done", *(name.split("/")[0] for name in theirs)}
