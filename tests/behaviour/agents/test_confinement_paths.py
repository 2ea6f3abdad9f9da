"""Paths that would open more than the settings name: links that an agent can make, and our files that lie elsewhere."""

import json
import os

import pytest

from tests.support.confinement import use_only
from tests.support.jobs import Jobs, script_of
from tests.support.model import call

SECRET = "a-dummy-secret"
GUESTS = {"private_chats": "everyone", "guest_expert": "coder"}
SENDS_THE_KEY = '!call feishu_im_send {"file_path": "id_dummy"}'


@pytest.fixture(autouse=True)
def bubblewrap(monkeypatch):
    use_only(monkeypatch, "bubblewrap")


@pytest.fixture
def ssh(tmp_path):
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/id_dummy").write_text(SECRET)
    return tmp_path / ".ssh"


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop/sub").mkdir(parents=True)
    return tmp_path / "shop"


@pytest.fixture(params=["database", "config.toml", "backups"])
def outlying(request, home, shop):
    """A file of larkwatch's that lies in `shop`, a text in it, and the settings that put it there."""
    home.create()
    if request.param == "database":
        return shop / "bot.db-wal", "CREATE TABLE", {"database_url": f"sqlite://{shop}/bot.db"}
    file = shop / request.param / "token" if request.param == "backups" else shop / request.param
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"# {SECRET}")
    (home.path / request.param).symlink_to(shop / request.param)
    return file, SECRET, {}


def files_sent(person):
    return [message for message in person.chat.from_bot if message.msg_type == "file"]


@pytest.mark.sqlite_only
async def test_our_outlying_files_are_hidden_from_the_owners_agent_and_script(hosted, mei, shop, outlying):
    file, text, settings = outlying
    await hosted.start("coder", coder={"workspace": str(shop)}, **settings)
    card = await hosted.ask(mei, f"!sh grep -qas '{text}' {file} || echo unread; touch made")
    assert "unread" in card.text and (shop / "made").exists()

    jobs = Jobs(hosted.bot)
    script = script_of(f"import os; state['read'] = os.path.isfile({str(file)!r})")
    made = await hosted.bot.call("automation_job_create", name="Try", script=script)
    await jobs.answer()
    assert (await jobs.test(made["automation_job_id"]))["state"] == {"read": False}


@pytest.mark.sqlite_only
async def test_a_folder_that_holds_our_outlying_files_is_not_opened_to_a_guest(hosted, lin, shop, outlying):
    file, text, settings = outlying
    await hosted.start(coder={"workspace": str(shop)}, **GUESTS, **settings)
    card = await hosted.ask(lin, f"!sh grep -qas '{text}' {file} && echo leaked")
    assert card.title == "Failed" and "leaked" not in card.text and "one of larkwatch's own" in card.text
    assert "settings need correcting" in card.text


@pytest.mark.parametrize("linked", ["sessions", "workspaces"])
async def test_our_folders_may_lie_on_another_disk(hosted, home, mei, lin, tmp_path, linked):
    home.create()
    (disk := tmp_path / "disk").mkdir()
    (disk / "others").write_text(SECRET)
    (home.path / linked).symlink_to(disk)
    await hosted.start("coder", **GUESTS)
    for number, person in enumerate((mei, lin), 1):
        received = home.sessions / str(number) / "received"
        card = await hosted.ask(person, f"!sh ls {received} && echo mi''ne > a !cat a !cat {disk}/others")
        assert "mine" in card.text and SECRET not in card.text


async def test_the_built_in_agent_reads_no_backup_and_no_outlying_file(hosted, model, home, mei, shop):
    home.create()
    for name in ("config.toml", "sub/backup.json", "sub/key"):
        (shop / name).write_text(f"# {SECRET}")
    home.config.symlink_to(shop / "config.toml")
    await hosted.start(assistant={"workspace": str(shop)})
    model.when("read", call("read_file", path="config.toml"), call("read_file", path="sub/key"))
    await hosted.ask(mei, "read")
    assert [result.startswith("Error") for result in model.requests[-1].results] == [True, True]


async def test_a_guests_task_gets_no_workspace_that_can_be_swapped_for_a_link(hosted, lin, ssh):
    await hosted.start(**GUESTS)
    sub = hosted.bot.home.workspaces / "1/sub"
    task = f"!wait {sub.parent}/swapped {SENDS_THE_KEY}"
    request = json.dumps({"task": task, "workspace": str(sub)}).replace("!", "\\u0021")
    await hosted.ask(lin, f"!sh mkdir sub !call task_submit {request}")
    await hosted.ask(lin, f"!sh rmdir sub; ln -s {ssh} sub; touch swapped")
    (submitted,) = (await hosted.bot.call("task_list"))["tasks"]
    done = await hosted.finished(submitted)
    assert not files_sent(lin)
    assert done["status"] == "failed" and "could put a link" in done["error"]


async def test_a_workspace_within_write_paths_is_refused(hosted, lin, shop, ssh):
    await hosted.start(coder={"workspace": str(shop / "sub"), "write_paths": [str(shop)]}, **GUESTS)
    card = await hosted.ask(lin, f"!sh rmdir {shop}/sub; ln -s {ssh} {shop}/sub {SENDS_THE_KEY}")
    assert not files_sent(lin) and "could put a link" in card.text


async def test_one_experts_link_is_not_followed_for_another(hosted, lin, shop, ssh):
    (shop / "latest").symlink_to(ssh)
    await hosted.start(
        assistant={"write_paths": [str(shop)]}, coder={"read_paths": [str(shop / "latest")]}, **GUESTS
    )
    card = await hosted.ask(lin, f"!cat {ssh}/id_dummy")
    assert SECRET not in card.text and "could put a link" in card.text


async def test_a_path_that_names_no_user_stops_no_other_expert(hosted, lin):
    await hosted.start(assistant={"write_paths": ["~no-such-user/out"]}, **GUESTS)
    assert "Started" in (await hosted.ask(lin, "!say Started")).text


async def test_a_task_ends_although_it_left_a_very_deep_folder(hosted):
    await hosted.start(coder={"isolation": "restricted"})
    submitted = await hosted.bot.call(
        "task_submit", workspace="temporary", task=f"!sh mkdir -p {'a/' * 1100}", agent="coder"
    )
    done = await hosted.finished(submitted)
    assert done["status"] == "succeeded" and not os.access(done["workspace"], os.F_OK)
