"""What doctor, the settings and the reach card say of an expert whose workspace is `worktree:`."""

import pytest
from pydantic import ValidationError

from bot.doctor.check import CheckContext
from bot.doctor.experts import check_expert
from core.config.settings import Settings
from core.experts import Expert, Runtime
from handlers.chat.expert_reach import reach_of
from tests.support import acp_agent
from tests.support.confinement import use_only
from tests.support.repositories import git, repository_in


@pytest.mark.parametrize(
    ("name", "isolation", "words"),
    [
        ("shop", "owner", "It starts"),
        ("missing", "owner", "There is no repository at"),
        ("empty", "owner", "make a first commit"),
        ("linked", "restricted", "a .git folder of its own"),
    ],
)
async def test_doctor_reads_the_repository(home, clock, tmp_path, monkeypatch, name, isolation, words):
    use_only(monkeypatch, "bubblewrap")
    git(repository_in(tmp_path / "shop"), "worktree", "add", "-q", tmp_path / "linked")
    git(tmp_path, "init", "-q", "empty")
    expert = {"runtime": "mine", "workspace": f"worktree:{tmp_path / name}", "isolation": isolation}
    settings = Settings(
        runtimes={"mine": {"kind": "acp", "command": acp_agent.command()}}, experts={"coder": expert}
    )
    assert words in (await check_expert(CheckContext(settings, home, clock), settings, "coder")).to_text("en")


@pytest.mark.parametrize("typed", ["worktree:~/shop", " Worktree : ~/shop ", "worktree：~/shop"])
def test_the_setting_as_people_type_it(typed):
    expert = Expert(runtime="claude", workspace=typed)
    assert (expert.workspace, expert.repository, expert.folder) == ("worktree:~/shop", "~/shop", None)


def test_the_setting_needs_a_repository():
    with pytest.raises(ValidationError, match="a repository must follow"):
        Expert(runtime="claude", workspace="worktree:")


@pytest.mark.parametrize(
    ("isolation", "words"), [(None, "own checkout of ~/shop"), ("restricted", "a clone of ~/shop")]
)
def test_the_reach_names_the_repository(isolation, words):
    expert = Expert(runtime="claude", workspace="worktree:~/shop", isolation=isolation)
    assert words in reach_of(expert, Runtime(kind="acp", preset="claude")).en
