"""An expert whose workspace is `worktree:`: each conversation has a checkout of its own."""

import asyncio
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from bot.recovery.backup import copy_folder
from tests.behaviour.agents.test_task_checkouts import COMMIT, files_of, with_a_filter
from tests.support.confinement import use_only
from tests.support.repositories import git, repository_in
from tests.support.schedules import read, reports, schedule

WORK = "echo new > b.txt && git add b.txt && git commit -qm Work"


@pytest.fixture
def shop(tmp_path):
    shop = repository_in(tmp_path / "my shop")
    git(shop, "config", "user.name", "Mei")
    git(shop, "config", "user.email", "mei@example.com")
    (shop / ".gitignore").write_text(".env\n__pycache__/\n")
    git(shop, "add", ".gitignore")
    git(shop, "commit", "-qm", "Ignore")
    return shop


@pytest.fixture
def start(hosted, shop, monkeypatch):
    use_only(monkeypatch, "bubblewrap")

    async def start(isolation=None, **settings):
        coder = {"workspace": f"worktree:{shop}", "isolation": isolation}
        return (await hosted.start("coder", coder=coder, **settings)).bot

    return start


async def call(bot, operation, **arguments):
    """`bot.call` would let the fake clock run while git works, up to git's time limit."""
    token = bot.home.operator_token()
    return await (await bot.request("POST", f"/api/{operation}", token=token, json=arguments)).json()


async def checkouts(bot):
    return (await call(bot, "checkout_list"))["checkouts"]


async def put_to_sleep(hosted):
    for session in (await hosted.bot.call("session_list", include_ended=True))["sessions"]:
        await hosted.bot.call("session_stop", session_id=session["session_id"])
    await hosted.eventually(lambda: not hosted.bot.rows("SELECT 1 FROM session WHERE awake_on IS NOT NULL"))


def run(command, folder):
    subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True)


async def test_two_topics_edit_one_repository_side_by_side(hosted, start, shop, mei, topics, tmp_path):
    bot = await start()
    work = "!sh echo {0} > a.txt !wait {1} !sh git commit -qam {0} !tool Commit"
    names, go = ("first", "second"), tmp_path / "go"
    cards = [await hosted.begin(mei, work.format(name, go), chat=topics, mention_bot=True) for name in names]
    files = [bot.home.workspaces / number / "a.txt" for number in "12"]
    await hosted.eventually(lambda: all(one.exists() and one.read_text().strip() in names for one in files))
    go.touch()
    cards = [await hosted.ended(card) for card in cards]
    for name, card, checkout in zip(names, cards, await checkouts(bot), strict=True):
        assert (checkout["kind"], checkout["holds"]) == ("worktree", "commits")
        assert git(shop, "show", f"{checkout['branch']}:a.txt") == f"{name}\n"
        assert checkout["branch"] in card.text
    assert (shop / "a.txt").read_text() == "committed"
    status = await hosted.command(mei, "/status", chat=topics, mention_bot=True, reply_to=cards[1])
    assert checkout["branch"] in status and str(tmp_path) not in status


async def test_it_outlasts_sleep_new_and_cd(hosted, start, shop, mei):
    bot = await start()
    await hosted.ask(mei, "!sh echo draft > a.txt")
    (first,) = await checkouts(bot)
    assert first["branch"] in await hosted.command(mei, "/new")
    assert "committed" in (await hosted.ask(mei, "!sh cat a.txt")).text
    await hosted.command(mei, f"/cd {shop}")
    assert str(shop) in (await hosted.ask(mei, "!cwd")).text
    for typed in ("-", f"Worktree： {shop}"):
        assert "its own checkout" in await hosted.command(mei, f"/cd {typed}")
    assert "has no .git" in await hosted.command(mei, f"/cd worktree:{shop}/.git")
    other = repository_in(shop.parent / "blog")
    await hosted.command(mei, "/cd worktree:blog")
    assert str(other) in (await hosted.ask(mei, "!sh git rev-parse --git-common-dir")).text

    await bot.restart()
    assert "worktree:" in await hosted.command(mei, f"/resume {first['session_id']}")
    assert "draft" in (await hosted.ask(mei, "!sh cat a.txt")).text
    assert first["branch"] in await hosted.command(mei, "/status")
    await mei.says("/diff")
    await hosted.until(lambda: "+draft" in mei.last_card.text)


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
async def test_a_guest_has_a_clone_which_the_owner_fetches_from(
    hosted, start, shop, mei, lin, tmp_path, monkeypatch, mechanism
):
    use_only(monkeypatch, mechanism)
    (shop / ".env").write_text("dummy secret")
    git(shop, "branch", "release")
    git(shop, "branch", "larkwatch/someone-else")
    bot = await start(allow_users=[lin.open_id], guest_expert="coder")
    before, source = files_of(shop), shlex.quote(str(shop))
    spoil = f"git push -q origin HEAD; touch {source}/.git/hooks/x; git -C {source} config a.b c; cat {source}/.env"
    card = await hosted.ask(lin, f"{COMMIT}; git branch -r; ({spoil}) 2>/dev/null")
    assert "origin/release" in card.text and "someone-else" not in card.text and "secret" not in card.text
    assert files_of(shop) == before

    assert "planted" in (await hosted.ask(lin, f"!sh {with_a_filter('.', tmp_path / 'escaped')}")).text
    await put_to_sleep(hosted)
    assert (await call(bot, "checkout_tidy"))["removed"] == []
    await asyncio.to_thread(run, (await bot.call("session_show", session_id="1"))["fetch_command"], tmp_path)
    git(shop, "merge", "-q", "FETCH_HEAD")
    assert (shop / "b.txt").read_text() == "new\n"
    assert len((await call(bot, "checkout_tidy"))["removed"]) == 1
    assert not (tmp_path / "escaped").exists()


async def test_a_worktree_becomes_a_clone_once_others_can_reach_it(hosted, start, shop, mei):
    await start()
    await hosted.ask(mei, f"{COMMIT}; echo draft > a.txt")
    await hosted.bot.stop()
    bot = await start("restricted")
    before = files_of(shop)
    card = await hosted.ask(mei, "!sh git status --short; git commit -qam More; git log --format=%s")
    assert "M a.txt More Work Ignore Begin" in " ".join(card.text.split())
    (checkout,) = await checkouts(bot)
    assert (checkout["kind"], checkout["holds"], files_of(shop)) == ("clone", "commits", before)


# What is left in a checkout, and what it then holds as a worktree and as a clone.
LEFT = [
    ("mkdir __pycache__ && touch __pycache__/a.pyc", "nothing", "nothing"),
    ("touch new.txt", "changes", "changes"),
    ("git update-index --assume-unchanged a.txt && echo x > a.txt", "changes", "changes"),
    ("touch .env", "ignored_files", "ignored_files"),
    ("git init -q __pycache__/inner", "inner_repository", "inner_repository"),
    (WORK, "commits", "commits"),
    (f"git switch -qc other && {WORK}", "commits", "commits"),
    (f"git switch -qc other && {WORK} && git switch -q -", "nothing", "commits"),
    (f"git switch -q --detach && {WORK} && git switch -q -", "commits", "commits"),
    ("echo x > a.txt && git stash -q", "nothing", "commits"),
    ("rm -rf .git", "unknown", "unknown"),
    ("touch library/patch.c", "changes", "changes"),  # Git does not look into a submodule that is left empty.
    (
        "echo x > a.txt && GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi --autostash HEAD",
        "changes",
        "changes",
    ),
]


@pytest.mark.parametrize("kind", ["worktree", "clone"])
async def test_only_a_checkout_without_work_is_removed(hosted, shop, mei, monkeypatch, kind):
    use_only(monkeypatch, "bubblewrap")
    (shop / "library").mkdir()
    git(shop, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},library")
    git(shop, "commit", "-qm", "Add a submodule")
    assistant = {"workspace": f"worktree:{shop}", "isolation": "restricted" if kind == "clone" else None}
    bot = (await hosted.start(assistant=assistant)).bot
    for number, (left, *_) in enumerate(LEFT, 1):
        await hosted.ask(mei, "hello")
        command = left.replace("other", f"other{number}").replace("Work", f"Work{number}")
        await asyncio.to_thread(run, command, bot.home.workspaces / str(number))
        await hosted.command(mei, "/new")
    found = await checkouts(bot)
    assert [one["holds"] for one in found] == [row[1 + (kind == "clone")] for row in LEFT]
    await put_to_sleep(hosted)
    await call(bot, "checkout_tidy")
    assert await checkouts(bot) == [one for one in found if one["holds"] != "nothing"]
    assert len(list(bot.home.workspaces.iterdir())) == len(await checkouts(bot))
    if kind == "worktree":
        assert git(shop, "stash", "list") and git(shop, "show", "other8:b.txt") == "new\n"
        assert not git(shop, "branch", "--list", found[0]["branch"])
        assert len(git(shop, "worktree", "list").splitlines()) == 1 + len(await checkouts(bot))


async def test_the_daily_pass_takes_an_idle_one_and_retention_leaves_work(hosted, start, shop, clock, mei):
    bot = await start(retention_days=1)
    await hosted.ask(mei, "!sh touch notes.txt")
    await hosted.command(mei, "/new")
    await hosted.ask(mei, "hello")
    assert (await call(bot, "checkout_tidy"))["removed"] == []  # Its agent is awake.
    await put_to_sleep(hosted)
    assert (await call(bot, "checkout_tidy", idle_days=7))["removed"] == []
    await bot.stop()
    await clock.jump(days=40)
    await bot.start()
    await clock.advance(minutes=10)
    await hosted.eventually(lambda: not (bot.home.sessions / "2/checkout.json").exists())
    await call(bot, "prune", remove=True)
    assert not bot.rows("SELECT 1 FROM session WHERE id = 1")
    assert [(one["session_id"], one["holds"]) for one in await checkouts(bot)] == [("1", "changes")]

    await asyncio.to_thread(run, WORK, shop)
    assert "new" in (await hosted.ask(mei, "!sh cat b.txt")).text


async def test_a_deleted_worktree_is_made_again_on_its_branch(hosted, start, mei):
    bot = await start()
    await hosted.ask(mei, COMMIT)
    await put_to_sleep(hosted)
    shutil.rmtree(bot.home.workspaces / "1")
    assert "new" in (await hosted.ask(mei, "!sh cat b.txt")).text


async def test_a_backup_leaves_out_its_record_and_one_without_a_record_goes_on(hosted, start, mei, tmp_path):
    bot = await start()
    await hosted.ask(mei, "!sh echo draft > a.txt")
    copy_folder(bot.home.sessions, tmp_path / "sessions")
    assert (tmp_path / "sessions/1").exists() and not (tmp_path / "sessions/1/checkout.json").exists()
    (bot.home.sessions / "1/checkout.json").unlink()
    assert "draft" in (await hosted.ask(mei, "!sh cat a.txt")).text
    assert [(one["kind"], one["holds"]) for one in await checkouts(bot)] == [("worktree", "changes")]


async def test_a_schedule_runs_in_a_checkout(hosted, start, shop, clock, mei):
    bot = await start()
    await hosted.ask(mei, "hello")
    made = await schedule(bot, prompt="!sh cat a.txt")
    assert (await read(bot, made))["execution"]["workspace"] == f"worktree:{shop}"
    await clock.advance(minutes=5)
    await hosted.until(lambda: any("committed" in one.text for one in reports(mei.chat)))


@pytest.mark.parametrize("isolation", ["owner", "restricted"])
async def test_a_repository_that_cannot_serve_is_named_until_it_can(hosted, start, shop, mei, isolation):
    shutil.rmtree(shop)
    await start(isolation)
    assert "There is no repository at" in (await hosted.ask(mei, "hello")).text
    shop.mkdir()
    assert "has no .git" in (await hosted.ask(mei, "hello")).text
    git(shop, "init", "-q")
    assert "make a first commit" in (await hosted.ask(mei, "hello")).text
    repository_in(shop)
    assert "committed" in (await hosted.ask(mei, "!sh cat a.txt")).text


async def test_a_task_has_its_own_checkout_and_a_guest_cannot_name_the_repository_itself(
    hosted, shop, lin, monkeypatch
):
    use_only(monkeypatch, "bubblewrap")
    assistant = {"workspace": f"worktree:{shop}"}
    await hosted.start(assistant=assistant, allow_users=[lin.open_id], guest_expert="assistant")
    use = await hosted.caller(lin)
    for asked in ({}, {"workspace": "worktree"}):
        done = await hosted.finished(await use("task_submit", task="go", **asked))
        assert (done["status"], done["branch"]) == ("succeeded", f"larkwatch/{done['task_id']}")
        assert Path(done["repository"]).parent == hosted.bot.home.workspaces
    with pytest.raises(Exception, match="must lie within your own"):
        await use("task_submit", task="go", workspace=str(shop))


async def test_commits_that_the_owner_is_only_looking_at_stay(hosted, start, shop, mei):
    bot = await start()
    await hosted.ask(mei, COMMIT)
    await put_to_sleep(hosted)
    (checkout,) = await checkouts(bot)
    git(
        shop, "switch", "-q", "--detach", checkout["branch"]
    )  # Git lets nobody else onto a worktree's branch.
    assert (await call(bot, "checkout_tidy"))["removed"] == []
    shutil.rmtree(checkout["workspace"])
    await call(bot, "checkout_tidy")
    assert git(shop, "show", f"{checkout['branch']}:b.txt") == "new\n"


@pytest.mark.parametrize("isolation", ["owner", "restricted"])
async def test_a_bare_repository_in_the_users_home_serves(
    hosted, shop, mei, tmp_path, monkeypatch, isolation
):
    use_only(monkeypatch, "bubblewrap")
    monkeypatch.setenv("HOME", str(tmp_path / "mei"))
    author = ("-c", "user.name=Mei", "-c", "user.email=mei@example.com")
    git(shop, "clone", "-q", "--bare", *author, ".", bare := tmp_path / "mei/my shop.git")
    coder = {"workspace": "worktree:~/my shop.git", "isolation": isolation}
    bot = (await hosted.start("coder", coder=coder)).bot
    card = await hosted.ask(mei, f"{COMMIT}; cat a.txt !tool Commit")
    (checkout,) = await checkouts(bot)
    assert "committed" in card.text and checkout["branch"] in card.text and checkout["holds"] == "commits"
    git(
        bare,
        "fetch",
        "-q",
        checkout["workspace"],
        f"{checkout['branch']}:{git(bare, 'symbolic-ref', 'HEAD').strip()}",
    )
    await put_to_sleep(hosted)
    assert (await call(bot, "checkout_tidy"))["removed"] == [checkout["workspace"]]
    assert not git(bare, "branch", "--list", checkout["branch"])


async def test_checkouts_without_work_do_not_pile_up(hosted, start, clock, mei, monkeypatch):
    monkeypatch.setattr("handlers.agents.checkouts.MAX_SPARED", 1)
    bot = await start()
    for text in ("!sh touch notes.txt", "hello", "hello"):
        await hosted.ask(mei, text)
        await hosted.command(mei, "/new")
    await put_to_sleep(hosted)
    await clock.jump(hours=1)
    await hosted.eventually(lambda: not (bot.home.sessions / "2/checkout.json").exists())
    assert [one["session_id"] for one in await checkouts(bot)] == ["1", "3"]


@pytest.mark.parametrize("form", ["{}", "worktree:{}"])
async def test_one_that_a_schedule_will_work_in_stays(hosted, start, mei, form):
    bot = await start()
    await hosted.ask(mei, "hello")
    made = await schedule(
        bot, "in 30d", prompt=None, task={"task": "Look", "workspace": form.format(bot.home.workspaces / "1")}
    )
    await put_to_sleep(hosted)
    assert (await call(bot, "checkout_tidy"))["removed"] == []
    await bot.call("schedule_delete", schedule_id=made)
    assert len((await call(bot, "checkout_tidy"))["removed"]) == 1
