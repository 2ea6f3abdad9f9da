"""Snapshots of real folders, with the real git."""

import asyncio
import os
from types import SimpleNamespace

import pytest

from core.errors import Refusal
from sessions.confinement.policy import Confinement
from sessions.hosted import snapshots
from sessions.hosted.snapshots import Snapshots
from sessions.hosted.workspaces import Folders
from tests.support.confinement import use_only
from tests.support.repositories import git, repository_in

pytestmark = pytest.mark.sqlite_only


@pytest.fixture
def shop(tmp_path):
    return repository_in(tmp_path / "shop")


@pytest.fixture
def snapshots_of(tmp_path, clock):
    def of(workspace, isolation="off", *, is_ours=False):
        home, own = tmp_path / "home", tmp_path / "home/sessions/1"
        own.mkdir(parents=True, exist_ok=True)
        confinement = Confinement(isolation, home, private=own / "private", workspace=workspace)
        database = SimpleNamespace(node="test", clock=clock)
        return Snapshots(database, confinement, Folders(workspace, own, home, is_ours))

    return of


@pytest.fixture
def changes(snapshots_of):
    """Runs a shell script in a folder, between two snapshots."""

    async def of(folder, script, *how, **more):
        before = await snapshots_of(folder, *how, **more).take_first()
        await sh(folder, script)
        later = snapshots_of(folder, *how, **more)
        return await later.compare(before, await later.take(), str)

    return of


async def sh(folder, script):
    identity = 'git() { command git -c user.name=Mei -c user.email=mei@example.com "$@"; }; set -e; '
    assert await (await asyncio.create_subprocess_shell(identity + script, cwd=folder)).wait() == 0


def listed(diff):
    return {file.path: (file.change, file.added, file.removed) for file in diff.files}


def contents_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("isolation", "mechanism"),
    [("off", None), ("owner", "bubblewrap"), ("restricted", "bubblewrap"), ("restricted", "Landlock")],
)
async def test_committed_work_counts_and_earlier_dirt_does_not(
    shop, changes, isolation, mechanism, monkeypatch
):
    use_only(monkeypatch, mechanism)
    await sh(shop, "echo dirty > a.txt; echo staged > b.txt; git add b.txt; echo loose > c.txt")
    diff = await changes(shop, "echo more >> a.txt; git commit -qam Fix; echo new > d.txt", isolation)
    assert listed(diff) == {"a.txt": ("modified", 1, 0), "d.txt": ("added", 1, 0)}
    assert diff.files[0].patch.endswith("@@ -1 +1,2 @@\n dirty\n+more\n")


async def test_every_kind_of_change_and_the_patch_applies(shop, changes, tmp_path):
    await sh(
        shop,
        "seq 50 > old.txt; echo x > gone; echo x > link; echo x > run; echo x > grows;"
        "mkdir shrinks; echo y > shrinks/y;"
        "echo '*.log' > .gitignore; git add .; git commit -qm More; git clone -q . ../copy",
    )
    diff = await changes(
        shop,
        "mv old.txt new.txt; echo 51 >> new.txt; rm gone link grows; ln -s /etc/passwd link; chmod +x run;"
        "mkdir grows; echo 1 > grows/1; rm -r shrinks; ln -s grows shrinks; echo ignored > a.log;"
        "echo 'diff --git a/x b/x' > z.txt",
    )
    assert listed(diff) == {
        "gone": ("deleted", 0, 1),
        "grows": ("deleted", 0, 1),
        "grows/1": ("added", 1, 0),
        "link": ("modified", 1, 1),
        "new.txt": ("renamed", 1, 0),
        "run": ("modified", 0, 0),
        "shrinks": ("added", 1, 0),
        "shrinks/y": ("deleted", 0, 1),
        "z.txt": ("added", 1, 0),
    }
    assert all(f" b/{file.path}\n" in file.patch for file in diff.files) and "root:" not in diff.patch
    (tmp_path / "changes.patch").write_text(diff.patch)
    await sh(
        tmp_path / "copy", "git apply ../changes.patch; diff -r --no-dereference -x .git -x a.log . ../shop"
    )


async def test_odd_names_binaries_and_files_that_cannot_be_read(shop, snapshots_of):
    taker = snapshots_of(shop)
    before = await taker.take_first()
    names = [
        "a b",
        "-rf",
        ":(top)*",
        'quo"te',
        "tab\there",
        "line\nbreak",
        "订单.py",
        os.fsdecode(b"\xff.txt"),
    ]
    for number, name in enumerate(names):
        (shop / name).write_text(f"{number}\n")
    (shop / "logo.png").write_bytes(b"\x89PNG\0")
    with (shop / "huge.csv").open("w") as huge:
        huge.truncate(2**36)
    (shop / "a.txt").unlink()
    os.mkfifo(shop / "a.txt")
    after = await taker.take()
    files = {file.path: file for file in (await taker.compare(before, after, str)).files}
    assert {path for path, file in files.items() if file.is_binary} == {"logo.png", "huge.csv", "a.txt"}
    for number, name in enumerate([*names[:-1], "\ufffd.txt"]):
        assert files[name].patch.endswith(f"\n+{number}\n")
    assert await taker.take() == after
    assert list(listed(await taker.compare(before, after, str, within=":(top)*"))) == [":(top)*"]


async def test_the_repository_is_left_alone_and_none_of_its_programs_run(shop, snapshots_of, tmp_path):
    inner, trap = repository_in(shop / "inner"), tmp_path / "trap"
    git(shop, "-c", "advice.addEmbeddedRepo=false", "add", "inner")
    trap.write_text(f'#!/bin/sh\necho "$0 $*" >> {tmp_path}/ran\ncat\n')
    trap.chmod(0o755)
    (tmp_path / ".gitconfig").write_text(
        f'[filter "mine"]\nclean = {trap}\n[diff "trap"]\ntextconv = {trap}\n'
    )
    (shop / ".gitmodules").write_text('[submodule "inner"]\npath = inner\nurl = ./inner\nignore = none\n')
    for folder in (shop, inner):
        (folder / ".gitattributes").write_text("* filter=trap diff=trap\nb.txt filter=mine\n")
        (folder / ".git/hooks/post-index-change").symlink_to(trap)
        for name in (
            "filter.trap.clean",
            "diff.trap.command",
            "diff.external",
            "core.fsmonitor",
            "core.pager",
        ):
            git(folder, "config", name, str(trap))
    untouched, taker = contents_of(shop / ".git"), snapshots_of(shop)
    before = await taker.take_first()
    await sh(shop, "echo changed > a.txt; echo new > b.txt; printf committee > inner/a.txt")
    assert list(listed(await taker.compare(before, await taker.take(), str))) == ["a.txt", "b.txt"]
    assert await taker.tree_of("HEAD") and not await taker.tree_of("--output=ran")
    assert not (tmp_path / "ran").exists()
    assert contents_of(shop / ".git") == untouched


@pytest.mark.parametrize(
    "set_up",
    [
        "git update-index --split-index",
        "git worktree add -q ../tree; mv ../shop ../main; git -C ../main worktree repair 2>/dev/null;"
        " git -C ../main worktree move ../tree ../shop",
        "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm Begin",
        "rm -rf .git; git init -q",
        "git checkout -qb other; echo theirs > a.txt; git commit -qam Theirs; git checkout -q -;"
        " echo ours > a.txt; git commit -qam Ours; ! git merge -q other >/dev/null",
        "touch .git/index.lock",
        "echo damaged > .git/HEAD",
        "rm -rf .git",
    ],
    ids=["split index", "worktree", "sha256", "no commit", "conflict", "locked", "damaged", "no repository"],
)
async def test_unusual_repositories(shop, changes, set_up):
    await sh(shop, set_up)
    assert listed(await changes(shop, "echo new > b.txt")) == {"b.txt": ("added", 1, 0)}


async def test_the_repositorys_line_ends_and_exclusions_hold(shop, changes):
    await sh(
        shop,
        r"git config core.autocrlf true; git config core.safecrlf false; printf '1\r\n2\r\n' > a.txt;"
        "git commit -qam Lines; echo .env > .git/info/exclude",
    )
    assert listed(await changes(shop, r"printf '3\r\n' >> a.txt; echo KEY=1 > .env")) == {
        "a.txt": ("modified", 1, 0)
    }


async def test_a_subfolder_shows_only_its_own_files(shop, changes):
    await sh(shop, "mkdir web; echo 1 > web/app.js; echo 0 > web/old.js; git add .; git commit -qm Web")
    diff = await changes(shop / "web", "echo 2 >> app.js; rm old.js; echo x > ../a.txt; truncate -s 1G big")
    assert listed(diff) == {"app.js": ("modified", 1, 0), "big": ("added", 0, 0), "old.js": ("deleted", 0, 1)}


async def test_a_folder_that_its_repository_ignores_is_like_any_folder(shop, changes):
    await sh(shop, "mkdir scratch; echo scratch > .gitignore")
    assert list(listed(await changes(shop / "scratch", "echo 1 > notes"))) == ["notes"]


async def test_a_folder_of_repositories_shows_the_files_in_them(tmp_path, changes):
    repository_in(tmp_path / "src/shop")
    diff = await changes(tmp_path / "src", "echo x > shop/a.txt; mkdir node_modules; touch node_modules/x.js")
    assert listed(diff) == {"shop/a.txt": ("modified", 1, 1)}


async def test_larkwatchs_own_files_and_backups_never_show(tmp_path, changes):
    await sh(
        tmp_path, "mkdir home dotfiles; echo 1 > dotfiles/config.toml; ln -s ../dotfiles/config.toml home"
    )
    script = "echo dummy | tee home/token dotfiles/config.toml notes; mkdir saved; touch saved/key saved/backup.json"
    assert list(listed(await changes(tmp_path, script))) == ["notes"]


async def test_a_restricted_agent_cannot_point_git_at_a_hidden_repository(
    shop, snapshots_of, tmp_path, monkeypatch
):
    use_only(monkeypatch, "bubblewrap")
    (workspace := tmp_path / "home/workspaces/1").mkdir(parents=True)
    (workspace / ".git").write_text(f"gitdir: {shop}/.git\n")
    taker = snapshots_of(workspace, "restricted", is_ours=True)
    assert await taker.tree_of("HEAD") is None
    assert await taker.take() == snapshots.EMPTY_TREE


async def test_a_folder_past_the_limit_is_refused_and_not_read_again_by_each_turn(
    shop, snapshots_of, monkeypatch
):
    monkeypatch.setattr(snapshots, "MAX_FILES", 3)
    await sh(shop, "touch 1 2 3 4")
    with pytest.raises(Refusal, match="over 3 files"):
        await snapshots_of(shop).take_first()
    assert await snapshots_of(shop).take_first() is None

    await sh(shop, "touch -d yesterday 1 2 3 4; git add .; git commit -qm Four")
    assert await snapshots_of(shop).take() == await snapshots_of(shop).take_first()


async def test_a_long_patch_is_cut_at_a_line_and_its_totals_stay_whole(shop, changes):
    diff = await changes(shop, "seq 300000 > long.txt; echo last > z.txt")
    assert (diff.is_cut, diff.totals.added, diff.files[1].patch) == (True, 300_001, "")
    assert diff.patch.endswith("\n") and len(diff.patch) <= 2**20
