"""A real server's agent processes, through kill -9 and through a graceful stop."""

import json
from contextlib import suppress

import psutil
import pytest

from tests.support import acp_agent
from tests.support.pids import processes_in
from tests.support.process import eventually


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.fixture
def started():
    """The processes that a test's agent reported. They are ended even if it fails."""
    processes = []
    yield processes
    for process in filter(lives, processes):
        process.kill()


def configure_coder(larkwatch):
    larkwatch.home.create()
    (larkwatch.home.path / "config.toml").write_text(
        f'default_expert = "coder"\n[runtimes.tester]\nkind = "acp"\ncommand = {json.dumps(acp_agent.command())}\n'
        '[experts.coder]\nruntime = "tester"\n'
    )


@pytest.mark.heavy
async def test_a_kill_and_a_stop_each_interrupt_a_turn_and_leave_no_process(larkwatch, store, mei, started):
    configure_coder(larkwatch)

    async def begin_work():
        earlier = len(mei.chat.from_bot)
        await mei.says(f"!pid !spawn {larkwatch.folder / 'written'} !deaf")
        (card,) = await eventually(lambda: mei.chat.from_bot[earlier:])
        await eventually(lambda: "child " in card.text)
        started.extend(processes_in(card.text))
        return card

    await larkwatch.serve()
    killed = await begin_work()
    await larkwatch.crash()
    assert lives(started[1])
    server = await larkwatch.serve()
    await eventually(lambda: killed.title == "Interrupted" and not any(map(lives, started)))
    assert killed.buttons == ["Retry"]

    stopped = await begin_work()
    server.terminate()
    assert await server.wait() == 0
    assert stopped.title == "Interrupted"
    assert not any(map(lives, started))
    assert store.rows("SELECT state FROM turn") == [{"state": "interrupted"}] * 2
    assert mei.chat.from_bot == [killed, stopped]
    (history,) = (file for file in (larkwatch.folder / ".acp-agent").iterdir() if not file.suffix)
    assert len(history.read_text().splitlines()) == 2


@pytest.mark.heavy
async def test_grants_mode_model_and_folder_survive_a_kill(larkwatch, store, mei):
    configure_coder(larkwatch)
    (shop := larkwatch.folder / "shop").mkdir()

    async def reply_to(text, having):
        earlier = len(mei.chat.from_bot)
        await mei.says(text)
        return await eventually(
            lambda: next((m for m in mei.chat.from_bot[earlier:] if having in m.text), None)
        )

    await larkwatch.serve()
    await reply_to(f"/cd {shop}", "Started a new conversation")
    await mei.clicks(await reply_to("!ask make test", "Allow for this"), "Allow for this conversation")
    await eventually(lambda: store.rows("SELECT 1 FROM turn WHERE state = 'succeeded'"))
    await reply_to("/model large", "Model: ")
    await reply_to("/mode edits", "Mode: Accept edits")
    await reply_to("/mode plan", "Mode: Plan")
    await larkwatch.crash()

    await larkwatch.serve()
    answer = (await reply_to("!cwd !setup !say Done.", "Done.")).text
    assert str(shop) in answer and '"model": "large"' in answer and '"mode": "plan"' in answer
    await mei.clicks(await reply_to("!plan Fix it", "Approving ends plan mode"), "Approve the plan")
    await eventually(lambda: len(store.rows("SELECT 1 FROM turn WHERE state = 'succeeded'")) == 3)
    request = await reply_to("!ask make test !edit a.py x !ask make deploy", "Allow for this")
    assert request.text.count("make deploy") == 2 and len(store.rows("SELECT 1 FROM approval")) == 3


@pytest.mark.heavy
async def test_a_stop_does_not_wait_for_a_runtime_to_load(larkwatch):
    larkwatch.home.create()
    larkwatch.home.config.write_text(
        '[runtimes.local]\nkind = "model"\nbase_url = "http://127.0.0.1:9/v1"\n'
        '[experts.assistant]\nruntime = "local"\nmodel = "small"\n'
    )
    # A library whose import never ends.
    (larkwatch.folder / "pydantic_ai.py").write_text(
        "import threading\nopen('loading', 'w').close()\nthreading.Event().wait()\n"
    )
    server = await larkwatch.serve(PYTHONPATH=str(larkwatch.folder))
    await eventually((larkwatch.folder / "loading").exists)
    server.terminate()
    await eventually(lambda: server.returncode is not None)
    assert server.returncode == 0
    assert larkwatch.output.endswith("Stopped\n")
