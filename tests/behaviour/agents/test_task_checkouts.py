"""A task's copy of a repository, and our own git, under each profile."""

import os
from pathlib import Path

import pytest

from tests.support.confinement import use_only
from tests.support.repositories import git, repository_in

COMMIT = "!sh echo new > b.txt && git add b.txt && git commit -qm Work && echo committed"


def with_a_filter(folder, proof):
    """A shell command after which git runs a program in that repository, whenever it looks at a file."""
    program = f"touch {proof}; cat"
    return (
        f"git -C {folder} config filter.x.clean '{program}' && git -C {folder} config filter.x.smudge '{program}'"
        f" && mkdir -p {folder}/.git/info && echo '* filter=x' > {folder}/.git/info/attributes"
        f" && touch -d 2001-01-01 {folder}/a.txt && echo planted"
    )


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def shop(tmp_path):
    return repository_in(tmp_path / "shop")


@pytest.fixture(params=["bubblewrap", "Landlock"])
def mechanism(request, monkeypatch):
    use_only(monkeypatch, request.param)


@pytest.fixture
def run(hosted):
    async def run(task, repository):
        submitted = await hosted.bot.call(
            "task_submit", task=task, agent="coder", workspace=f"worktree:{repository}"
        )
        return await hosted.finished(submitted)

    return run


async def test_a_restricted_task_commits_to_a_clone_and_cannot_change_the_repository(
    hosted, run, shop, mechanism
):
    await hosted.start(coder={"isolation": "restricted"})
    before = files_of(shop)
    spoil = f"git push -q origin HEAD; touch {shop}/x; chmod -R u+w .git; find .git/objects -links +1 -type f"
    done = await run(f"{COMMIT}; ({spoil}) 2>/dev/null", shop)
    assert (done["summary"].strip(), files_of(shop)) == ("committed", before)
    assert done["repository"] == done["workspace"]
    git(shop, "fetch", "-q", done["repository"], done["branch"])
    assert git(shop, "show", "FETCH_HEAD:b.txt") == "new\n"


@pytest.mark.parametrize(
    ("work", "is_kept"),
    [("cat a.txt", False), ("echo x > new.txt", True), ("echo x > a.txt && git stash -q", True)],
)
async def test_a_clone_stays_only_if_it_holds_work(hosted, run, shop, monkeypatch, work, is_kept):
    use_only(monkeypatch, "bubblewrap")
    await hosted.start(coder={"isolation": "restricted"})
    done = await run(f"!sh {work}", shop)
    assert (done["status"], os.access(done["workspace"], os.F_OK)) == ("succeeded", is_kept)


async def test_our_git_is_confined_when_it_looks_at_what_a_restricted_task_left(
    hosted, run, shop, tmp_path, mechanism
):
    await hosted.start(coder={"isolation": "restricted"})
    done = await run(f"!sh {with_a_filter('.', f'{tmp_path}/escaped ran')}", shop)
    assert done["summary"].strip() == "planted"
    assert (os.access(f"{done['workspace']}/ran", os.F_OK), (tmp_path / "escaped").exists()) == (True, False)


@pytest.mark.parametrize("place", ["write_paths", "workspace"])
async def test_the_owners_task_does_not_run_what_a_guest_put_in_a_repository(
    hosted, run, lin, tmp_path, monkeypatch, place
):
    use_only(monkeypatch, "bubblewrap")
    coder = {"write_paths": [str(tmp_path / "shop")]}
    await hosted.start(allow_users=[lin.open_id], guest_expert="coder", coder=coder)
    shop = repository_in((tmp_path if place == "write_paths" else hosted.bot.home.workspaces / "1") / "shop")
    assert "planted" in (await hosted.ask(lin, f"!sh {with_a_filter(shop, tmp_path / 'escaped')}")).text
    done = await run("!sh cat a.txt", shop)
    assert (done["summary"], (tmp_path / "escaped").exists()) == ("committed", False)


@pytest.mark.parametrize("place", ["outside", "the home folder", "a session's workspace"])
async def test_the_owners_task_commits_to_the_repository(hosted, run, mei, home, tmp_path, place):
    await hosted.start()
    await hosted.ask(mei, "hello")
    around = {"outside": tmp_path, "the home folder": home.path}.get(place, home.workspaces / "1")
    shop = repository_in(around / "shop")
    git(shop, "config", "user.name", "Mei")
    git(shop, "config", "user.email", "mei@example.com")
    done = await run(COMMIT, shop)
    assert Path(done["repository"]).samefile(shop)
    assert git(shop, "show", f"{done['branch']}:b.txt") == "new\n"
    assert len(git(shop, "worktree", "list").splitlines()) == 1 and not os.access(done["workspace"], os.F_OK)


async def test_a_running_tasks_worktree_is_not_pruned_by_an_agent_that_cannot_see_it(
    hosted, mei, shop, tmp_path, monkeypatch
):
    use_only(monkeypatch, "bubblewrap")
    await hosted.start("coder")
    work = f"!sh touch {tmp_path}/begun !wait {tmp_path}/pruned !sh git branch --show-current"
    submitted = await hosted.bot.call("task_submit", task=work, workspace=f"worktree:{shop}")
    await hosted.eventually((tmp_path / "begun").exists)
    await hosted.ask(mei, f"!sh git -C {shop} worktree prune; touch {tmp_path}/pruned")
    done = await hosted.finished(submitted)
    assert done["summary"].strip() == done["branch"]
    assert len(git(shop, "worktree", "list").splitlines()) == 1


async def test_without_a_mechanism_no_git_runs_for_a_restricted_task(hosted, shop, monkeypatch):
    use_only(monkeypatch, None)
    await hosted.start(assistant={"isolation": "restricted"})
    done = await hosted.finished(
        await hosted.bot.call("task_submit", task="go", workspace=f"worktree:{shop}")
    )
    assert done["status"] == "failed" and "Install bubblewrap" in done["error"]
    assert not os.access(done["workspace"], os.F_OK)
