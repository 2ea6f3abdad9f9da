"""`/diff`, and the line under an answer that changed files."""

import asyncio
import shutil
from types import SimpleNamespace

import pytest

from sessions.hosted.snapshots import Snapshots
from tests.support.confinement import use_only
from tests.support.repositories import git, repository_in

COMMIT = "git -c user.name=Agent -c user.email=agent@example.com commit -qam Fix"


def running(script):
    return f"!tool Bash !sh {script}"


@pytest.fixture
def shop(tmp_path):
    return repository_in(tmp_path / "shop")


@pytest.fixture
async def coder(hosted, shop):
    return await hosted.start("coder", coder={"workspace": str(shop)})


async def test_an_answer_counts_its_own_changes_and_its_button_outlasts_a_kill(coder, mei, shop):
    (shop / "mine.txt").write_text("the owner's draft\n")
    card = await coder.ask(mei, running(f"seq 3 > a.txt; {COMMIT}; echo '```<at id=all></at>' > '新 file'"))
    assert "2 files, +4 −1" in card.text
    assert git(shop, "status", "--porcelain", "mine.txt") == "?? mine.txt\n"
    second = await coder.ask(mei, running("rm a.txt"))
    assert "1 file, +0 −3" in second.text

    await coder.bot.kill()
    await coder.bot.start()
    await mei.clicks(card, "Show changes")
    shown = mei.last_card
    assert shown.title == "2 files, +4 −1" and mei.chat.from_bot[-1] is shown and not shown.mentioned
    assert "a.txt · +3 −1" in shown.text and "-committed" in shown.text
    assert "新 file · new · +1 −0" in shown.text and "mine.txt" not in shown.text

    since_the_start = await coder.command(mei, "/diff")
    assert "a.txt · deleted · +0 −1" in since_the_start and "mine.txt" not in since_the_start


async def test_an_answer_that_changed_nothing_has_no_line(coder, mei, shop):
    assert await coder.command(mei, "/diff") == "No file has changed in this conversation."
    assert (await coder.ask(mei, running("cat a.txt"))).buttons == []
    assert await coder.command(mei, "/diff") == "No file has changed in this conversation."

    card = await coder.begin(mei, f"!say Waiting. !wait {shop}/mine.txt")
    await coder.eventually(lambda: coder.turns()[-1] == "running")
    (shop / "mine.txt").touch()
    assert (await coder.ended(card)).buttons == []


async def test_a_failed_turn_shows_what_it_left_half_done(coder, mei):
    card = await coder.ask(mei, running("echo half > b.txt") + " !crash")
    assert card.title == "Failed" and "1 file, +1 −0" in card.text
    assert card.buttons == ["Show changes", "Retry"]


async def test_the_argument_is_a_commit_or_a_path(coder, mei, shop):
    git(shop, "tag", "v1")
    await coder.ask(mei, running(f"echo fixed > a.txt; {COMMIT}; mkdir 'my docs'; echo 1 > 'my docs/b.md'"))
    for argument, files in [
        ("ｈｅａｄ", ["b.md"]),
        ("v1", ["a.txt", "b.md"]),
        ("a.txt", ["a.txt"]),
        ("“my docs”", ["b.md"]),
        (f"{shop}/my docs/", ["b.md"]),
    ]:
        shown = await coder.command(mei, f"/diff {argument}")
        assert [name for name in ("a.txt", "b.md") if f"{name} · " in shown] == files, argument
    assert "is no branch or commit here" in await coder.command(mei, "/diff --output=x")
    assert "is outside the workspace" in await coder.command(mei, "/diff ../home")


async def test_a_long_diff_comes_with_its_patch_as_a_file(coder, mei, shop):
    card = await coder.ask(mei, running("for n in $(seq 40); do seq 500 > 第$n个.txt; done"))
    assert "40 files, +20,000 −0" in card.text
    await mei.clicks(card, "Show changes")
    shown, patch = mei.chat.from_bot[-2:]
    assert "… and 10 more" in shown.text and "The whole patch follows as a file." in shown.text
    git(shop, "add", ".")
    assert patch.data.decode() == git(shop, "-c", "core.quotePath=false", "diff", "--cached")


async def test_a_password_is_masked(coder, mei):
    form = '{"title": "Log in", "fields": [{"name": "password", "label": "Password", "hidden": true}]}'
    await coder.ask(mei, f"!call feishu_im_send_form {form}")
    await mei.submits(form := mei.last_card, {"Password": "hunter2"})
    await coder.ended(await coder.card_for(form))
    card = await coder.ask(mei, running("printf 'key=%s2' hunter > settings.ini"))
    await mei.clicks(card, "Show changes")
    for shown in (mei.last_card.text, await coder.command(mei, "/diff")):
        assert "+key=[password]" in shown and "hunter2" not in shown


async def test_others_see_their_own_workspace_and_not_the_owners_folder(
    hosted, feishu, mei, lin, shop, monkeypatch
):
    use_only(monkeypatch, "bubblewrap")
    guests = {"private_chats": "everyone", "guest_expert": "coder"}
    await hosted.start("coder", **guests)
    card = await hosted.ask(lin, running("echo mine > notes.txt"))
    await lin.clicks(card, "Show changes")
    assert "+mine" in lin.last_card.text and "+mine" in await hosted.command(lin, "/diff")

    await hosted.bot.stop()
    await hosted.start("coder", coder={"workspace": str(shop), "write_paths": [str(shop)]}, **guests)
    await hosted.command(lin, "/new")
    card = await hosted.ask(lin, running("echo theirs > a.txt"))
    await lin.clicks(card, "Show changes")
    assert lin.last_card is card
    assert hosted.bot.rows("SELECT reason FROM event ORDER BY id")[-1]["reason"] == "owners_folder"
    assert "only the owner can see its changes" in await hosted.command(lin, "/diff HEAD")


async def test_a_bystander_cannot_show_the_changes(hosted, feishu, mei, lin):
    await hosted.start("coder")
    ops = feishu.group("Ops", members=[mei, lin])
    card = await hosted.ask(mei, running("echo plans > notes.txt"), chat=ops, mention_bot=True)
    await lin.clicks(card, "Show changes")
    assert ops.from_bot == [card]
    await mei.clicks(card, "Show changes")
    assert ops.from_bot[-1].thread_id == card.thread_id and "+plans" in ops.from_bot[-1].text


@pytest.fixture
def first_reads(monkeypatch):
    """Watches the snapshots with which turns begin, and holds them while `may_go_on` is clear."""
    take_first = Snapshots.take_first
    reads = SimpleNamespace(have_begun=False, may_go_on=asyncio.Event(), trees=[])
    reads.may_go_on.set()

    async def watched(self):
        reads.have_begun = True
        await reads.may_go_on.wait()
        reads.trees.append(await take_first(self))
        return reads.trees[-1]

    monkeypatch.setattr(Snapshots, "take_first", watched)
    return reads


async def test_a_slow_folder_does_not_hold_up_the_prompt(coder, mei, shop, clock, first_reads):
    first_reads.may_go_on.clear()
    card = await coder.begin(
        mei, f"!tool Read !sh touch ../begun !wait {shop}/../go " + running("echo 1 > b.txt")
    )
    await coder.eventually(lambda: first_reads.have_begun)
    await clock.advance(seconds=1)
    await coder.eventually((shop.parent / "begun").exists)
    first_reads.may_go_on.set()
    await coder.eventually(lambda: first_reads.trees)
    (shop.parent / "go").touch()
    await mei.clicks(await coder.ended(card), "Show changes")
    assert "its first changes may be missing" in mei.last_card.text


async def test_the_built_in_agents_folder_is_compared_with_its_commit(hosted, mei, shop):
    await hosted.start(assistant={"workspace": str(shop)})
    await hosted.ask(mei, "hello")
    (shop / "a.txt").write_text("edited\n")
    shown = await hosted.command(mei, "/diff")
    assert "Not yet committed" in shown and "+edited" in shown

    shutil.rmtree(shop / ".git")
    assert "nothing to compare with" in await hosted.command(mei, "/diff")


async def test_a_node_without_the_folder_shows_the_latest_answers_changes(coder, mei):
    await coder.ask(mei, running("echo 1 > b.txt"))
    coder.bot.rows("UPDATE session SET files_on = 'elsewhere'")
    shown = await coder.command(mei, "/diff")
    assert "The latest answer that changed files" in shown and "b.txt · new" in shown
    assert "on another machine" in await coder.command(mei, "/diff HEAD")


async def test_a_report_on_background_work_counts_what_changed_during_it(
    coder, mei, shop, tmp_path, first_reads
):
    first = await coder.ask(mei, f"!later {tmp_path}/done work {shop}/built.txt")
    (tmp_path / "done").touch()
    await coder.eventually(lambda: len(first_reads.trees) == 2)
    (shop / "built.txt").touch()
    await coder.eventually(lambda: coder.turns() == ["succeeded"] * 2)
    await coder.clock.advance(seconds=2)
    await coder.until(lambda: any("1 file" in message.text for message in mei.chat.from_bot))
    assert "1 file" not in first.text
