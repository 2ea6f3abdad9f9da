"""A job's script has the profile of the session that made it."""

import asyncio
import os

import pytest

from tests.support.confinement import use_only
from tests.support.jobs import Jobs, hanging, lives, script_of
from tests.support.pids import processes_in

SECRET = "a-dummy-secret"


@pytest.fixture
def files(home, tmp_path):
    home.create()
    paths = {
        "config": home.config,
        "ssh": tmp_path / ".ssh/id_dummy",
        "shop": tmp_path / "shop/code.py",
        "kube": tmp_path / "kube/config",
        "notes": tmp_path / "notes/notes.txt",
    }
    for path in paths.values():
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"# {SECRET}")
    return {name: str(path) for name, path in paths.items()} | {"environ": f"/proc/{os.getpid()}/environ"}


def trying(files):
    return script_of(f"""
        for name, path in {files!r}.items():
            for verb, mode in (("read", "rb"), ("write", "ab")):
                try:
                    with open(path, mode) as file:
                        state.setdefault(verb, []).extend([name] if verb == "write" or file.read() else [])
                except OSError:
                    pass
        open("scratch", "w").close()
    """)


@pytest.fixture
def made_by(hosted, lin, files, tmp_path):
    """Returns the approval card's text, and the result of a test run."""

    async def made_by(person, **expert):
        paths = {"read_paths": [files["kube"]], "write_paths": [str(tmp_path / "notes")]}
        expert |= paths | {"workspace": str(tmp_path / "shop")}
        await hosted.start(allow_users=[lin.open_id], guest_expert="assistant", assistant=expert)
        jobs = Jobs(hosted.bot)
        made = await (await hosted.caller(person))("automation_job_create", name="Try", script=trying(files))
        shown = (await jobs.card()).text
        await jobs.answer()
        return shown, await jobs.test(made["automation_job_id"])

    return made_by


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
async def test_a_guests_script_has_only_what_its_card_names(made_by, lin, monkeypatch, tmp_path, mechanism):
    use_only(monkeypatch, mechanism)
    shown, run = await made_by(lin)
    assert run["state"] == {"read": ["shop", "kube", "notes"], "write": ["notes"]}
    assert f"It can read: {tmp_path}/shop, {tmp_path}/kube/config\nIt can change: {tmp_path}/notes" in shown


async def test_the_owners_script_has_the_machine_but_for_larkwatch(made_by, mei, monkeypatch):
    use_only(monkeypatch, "bubblewrap")
    shown, run = await made_by(mei)
    assert run["state"] == dict.fromkeys(("read", "write"), ["ssh", "shop", "kube", "notes"])  # noqa: RUF024
    assert "Only larkwatch's own files and process are hidden" in shown


async def test_an_experts_own_isolation_holds_for_its_jobs(made_by, lin):
    shown, run = await made_by(lin, isolation="off")
    assert "config" in run["state"]["read"] and "own keys included" in shown


async def test_without_a_mechanism_a_guests_script_is_refused_with_the_fix(made_by, lin, home, monkeypatch):
    use_only(monkeypatch, None)
    _, run = await made_by(lin)
    assert run["status"] == "failed" and "Install bubblewrap" in run["error"]
    assert not list((home.path / "jobs").iterdir())


async def test_without_a_mechanism_the_owners_script_runs(made_by, mei, monkeypatch):
    use_only(monkeypatch, None)
    _, run = await made_by(mei)
    assert run["status"] == "succeeded"


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
async def test_a_restricted_script_ends_with_all_that_it_started(
    hosted, lin, tmp_path, monkeypatch, mechanism
):
    use_only(monkeypatch, mechanism)
    (pids := tmp_path / "pids").touch()
    await hosted.start(
        allow_users=[lin.open_id], guest_expert="assistant", assistant={"write_paths": [str(pids)]}
    )
    jobs = Jobs(hosted.bot)
    made = await (await hosted.caller(lin))("automation_job_create", name="Hang", script=hanging(pids))
    await jobs.answer()
    testing = asyncio.create_task(jobs.test(made["automation_job_id"]))
    started = processes_in(await jobs.until(pids.read_text))
    await hosted.clock.advance(seconds=60)
    (run,) = await jobs.finished()
    await testing
    assert (run["status"], run["log"]) == ("timed_out", "about to hang\n")
    assert [lives(process.pid) for process in started] == [False, False]
