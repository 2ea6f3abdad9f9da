"""`/cd`: which folder a conversation works in, and which folders are refused."""

import pytest

from tests.support.confinement import use_only
from tests.support.conversations import card_of, press
from tests.support.model import call


@pytest.fixture
def src(tmp_path):
    for name in ("shop", "blog", "my notes", "商店（旧）", "it's"):
        (tmp_path / "src" / name / ".git").mkdir(parents=True)
    (tmp_path / "src/shop/api").mkdir()
    return tmp_path / "src"


async def workspace(hosted):
    (session,) = (await hosted.bot.call("session_list"))["sessions"]
    return (await hosted.bot.call("session_show", session_id=session["session_id"]))["workspace"]


async def test_the_agent_works_in_the_folder_and_the_choice_outlasts_new_and_a_kill(hosted, mei, src):
    await hosted.start("coder")
    await hosted.ask(mei, "my port is 8081")
    said = await hosted.command(mei, "/cd ~/src/shop")
    assert (
        said == "Started a new conversation with coder in ~/src/shop. /resume 1 goes back to the one before."
    )
    await hosted.bot.kill()
    await hosted.bot.start()
    assert f"{src}/shop nothing earlier" in (await hosted.ask(mei, "!cwd !say | | !recall")).text

    assert "with coder in ~/src/shop." in await hosted.command(mei, "/new")
    assert f"{src}/shop" in (await hosted.ask(mei, "!cwd")).text


async def test_another_expert_keeps_the_folder_unless_it_has_its_own(hosted, model, mei, src):
    (src / "shop/port.txt").write_text("8081")
    await hosted.start("coder", coder={"workspace": str(src / "blog")})
    await hosted.command(mei, "/cd shop")
    assert "assistant in ~/src/shop." in await hosted.command(mei, "/expert assistant")
    model.when("which port", call("read_file", path="port.txt"), lambda request: request.results[0])
    assert "8081" in (await hosted.ask(mei, "which port?")).text
    assert "coder in ~/src/blog." in await hosted.command(mei, "/expert coder")


async def test_a_path_is_taken_as_people_type_it(hosted, mei, src):
    await hosted.start(assistant={"workspace": str(src / "shop")})
    for typed, folder in {
        "/cd api/": "shop/api",
        "/cd ..": "shop",
        "/cd ../blog": "blog",
        "/cd..": "",
        "/CD  my notes ": "my notes",
        "/cd Shop": "shop",
        '/cd "~/src/my notes"': "my notes",
        "／ｃｄ　～／ｓｒｃ／ｂｌｏｇ": "blog",
        "/cd ~/src/my\\ notes/": "my notes",
        "/cd ~/src/商店（旧）": "商店（旧）",
        "/cd ~/src/'my notes'": "my notes",
        "/cd it's": "it's",
        "/cd “src/blog”": "blog",
        "/cd 。。、shop": "shop",
        "/cd $HOME/src/blog。": "blog",
        f"/cd {src}{'/.' * 120}/shop": "shop",
    }.items():
        assert "Started a new conversation" in await hosted.command(mei, typed), typed
        assert await workspace(hosted) == str(src / folder), typed


async def test_a_dash_goes_back_to_the_folder_before(hosted, mei, src):
    await hosted.start()
    assert "no earlier folder" in await hosted.command(mei, "/cd -")
    await hosted.command(mei, "/cd src/shop")
    await hosted.ask(mei, "hello")
    await hosted.command(mei, "/cd blog")
    assert "in ~/src/shop." in await hosted.command(mei, "/cd -")


async def test_an_unsafe_or_missing_folder_is_refused_by_its_cause_and_nothing_changes(
    hosted, model, mei, src, tmp_path
):
    for name in (".ssh", "shared", "drop/box", "odd\x1bname"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "shared").chmod(0o1777)
    (src / "notes.txt").touch()
    (src / "innocent").symlink_to(hosted.bot.home.path)
    await hosted.start(coder={"write_paths": ["~/drop"]})
    await hosted.ask(mei, "my port is 8081")
    for typed, cause in {
        "~/src/shpo": "There is no folder ~/src/shpo. The nearest is ~/src/shop.",
        "~nobody-at-all/x": "There is no folder",
        "x" * 300: "There is no folder",
        "~/src/notes.txt": "is a file",
        "~/home": "among larkwatch's own files",
        "~/home/sessions/1": "among larkwatch's own files",
        "~/src/innocent": "among larkwatch's own files",
        "~": "~ holds ~/home, where larkwatch keeps its secrets",
        "/": "where larkwatch keeps its secrets",
        "~/.ssh": "holds your keys",
        "/etc": "belongs to the system",
        "~/shared": "Every user of this machine",
        "~/drop/box": "Restricted agents may write in ~/drop",
        "~/odd\x1bname": "cannot be shown",
        "src\nand fix the bug": "one line",
        "a/" * 501: "at most 1000 characters",
    }.items():
        assert cause in await hosted.command(mei, f"/cd {typed}"), typed
    assert await hosted.bot.decision_on(mei.chat.messages[-2]) == ("refused", "folder_refused")
    await hosted.ask(mei, "which port?")
    assert "8081" in model.requests[-1].text


async def test_a_folder_that_has_become_unsafe_stops_the_agent_from_starting(hosted, mei, src):
    await hosted.start("coder")
    await hosted.command(mei, "/cd src/shop/api")
    (src / "shop/api").rmdir()
    (src / "shop/api").symlink_to(hosted.bot.home.path)
    assert "among larkwatch's own files" in (await hosted.ask(mei, "!cat token")).text
    assert hosted.turns() == ["failed"]


async def test_confinement_follows_the_folder(hosted, mei, src, monkeypatch):
    use_only(monkeypatch, "bubblewrap")
    for name in ("shop", "blog"):
        (src / name / "secret").write_text(f"dummy of {name}")
    await hosted.start("coder", coder={"workspace": str(src / "shop"), "isolation": "restricted"})
    assert "This expert is restricted" in await hosted.command(mei, "/cd blog")
    said = (await hosted.ask(mei, f"!cat secret !cat {src}/shop/secret !sh touch made")).text
    assert "dummy of blog" in said and "dummy of shop" not in said
    assert not (src / "blog/made").exists()
    assert "cannot go on in a terminal" in await hosted.command(mei, "/status")
    assert "cannot see the conversations in your terminal" in (await card_of(hosted, mei, "/sessions")).text


async def test_the_card_has_recent_folders_and_the_repositories_beside_them(hosted, mei, src):
    (src / "no repository").mkdir()
    await hosted.start()
    card = await card_of(hosted, mei, "/cd")
    assert sorted(card.buttons) == ["blog", "it's", "my notes", "shop", "商店（旧）"]
    await mei.clicks(card, "shop")
    assert "with assistant in ~/src/shop." in card.text and not card.buttons
    await hosted.ask(mei, "hello")
    await hosted.command(mei, "/cd blog")

    card = await card_of(hosted, mei, "/cd")
    assert "Now in ~/src/blog" in card.text and not {"shop", "blog"} & set(card.buttons)
    await press(hosted, mei, card, "Open", beside="~/src/shop")
    assert await workspace(hosted) == str(src / "shop")
    await mei.clicks(await card_of(hosted, mei, "/cd"), "An empty folder")
    assert (await workspace(hosted)).startswith(str(hosted.bot.home.workspaces))


async def test_only_the_owner_changes_folders_and_only_in_private(hosted, model, mei, lin, group, src):
    await hosted.start(allow_users=[lin.open_id], guest_expert="assistant")
    for person, where in ((lin, {}), (mei, {"chat": group, "mention_bot": True})):
        assert "Only the owner can change the folder" in await hosted.command(person, "/cd ~/src", **where)
        assert "/cd" not in await hosted.command(person, "/help", **where)
    assert not model.requests and not await hosted.states()

    card = await card_of(hosted, mei, "/cd")
    await hosted.bot.restart(owner_open_id=lin.open_id, allow_users=[mei.open_id])
    assert "Only the bot's owner" in (await mei.clicks(card, "shop")).toast
    assert not await hosted.states()
