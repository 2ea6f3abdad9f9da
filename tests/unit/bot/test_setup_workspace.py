"""`expert add` offers a checkout for each conversation where the folder is a repository."""

from unittest.mock import Mock

import pytest

from bot.setup.workspace import ask_for_workspace
from core.config.settings import Settings
from core.experts import Expert
from tests.support.repositories import repository_in


@pytest.mark.parametrize(
    ("typed", "picked", "expected"),
    [
        (["{shop}"], ["checkout"], "worktree:{shop}"),
        (["{shop}"], ["folder"], "{shop}"),
        (["worktree:{notes}", "worktree: {shop}"], [], "worktree:{shop}"),
        (["{notes}"], [], "{notes}"),
    ],
)
def test_the_workspace(home, tmp_path, typed, picked, expected):
    folders = {"shop": repository_in(tmp_path / "shop"), "notes": tmp_path / "notes"}
    folders["notes"].mkdir()
    terminal = Mock(
        ask=Mock(side_effect=[one.format(**folders) for one in typed]), pick=Mock(side_effect=picked)
    )
    chosen = ask_for_workspace(home, terminal, Settings(), Expert(runtime="claude"))
    assert chosen == expected.format(**folders)
