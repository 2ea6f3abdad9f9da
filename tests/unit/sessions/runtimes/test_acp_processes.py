"""Nothing of a session outlives it, and nothing else is touched."""

import asyncio
import os
import signal
import subprocess
from contextlib import ExitStack

import pytest

from sessions.runtimes.contract import AgentFailure
from sessions.runtimes.environment import MARKER_VARIABLE, agent_environment
from sessions.runtimes.processes import end_orphans, end_processes
from tests.support import acp_agent
from tests.support.confinement import use_only
from tests.support.pids import process_in, processes_in
from tests.support.process import eventually
from tests.unit.sessions.runtimes.acp_rig import Host, lives


@pytest.fixture
def shell(tmp_path):
    """Starts a script with a marker, and returns its process and the pid that it prints."""
    with ExitStack() as stack:

        def start(script, marker, **options):
            environment = agent_environment(marker=f"{tmp_path}{marker}")
            process = subprocess.Popen(
                ["sh", "-c", script], env=environment, cwd=tmp_path, stdin=-1, stdout=-1, **options
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process, int(process.stdout.readline())

        yield start


@pytest.fixture(
    params=[("off", None), ("owner", "bubblewrap"), ("restricted", "bubblewrap"), ("restricted", "Landlock")],
    ids=str,
)
def under_each_profile(request, acp, monkeypatch):
    acp.isolation, mechanism = request.param
    use_only(monkeypatch, mechanism)


WAITS = "echo $$; read line"


async def test_only_the_marked_session_is_ended_though_it_shares_our_group(shell, tmp_path):
    (_, first), (_, eleventh) = shell(WAITS, ":1"), shell(WAITS, ":11")
    await end_processes(f"{tmp_path}:1")
    assert (lives(first), lives(eleventh)) == (False, True)


async def test_orphans_are_only_those_of_this_node(shell, tmp_path):
    pids = [shell(WAITS, marker)[1] for marker in (":1", ":2", "-other:1")]
    await end_orphans(f"{tmp_path}:")
    assert list(map(lives, pids)) == [False, False, True]
    with pytest.raises(ValueError, match="empty prefix"):
        await end_orphans("")


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("env -i sh -c 'echo $$; exec tail -f /dev/null' & read line", id="without the marker"),
        pytest.param(
            "(env -i sh -c 'echo $$; exec tail -f /dev/null' &); read line", id="and without a parent"
        ),
    ],
)
async def test_a_descendant_is_found(shell, tmp_path, script):
    _, descendant = shell(script, ":1", start_new_session=True)
    await end_processes(f"{tmp_path}:1")
    assert not lives(descendant)


async def test_a_child_gets_no_chance_to_act_on_its_parents_death(shell, tmp_path):
    for _ in range(3):
        shell("sh -c 'echo $$; read line' | (read pid; echo $pid; read line; : > written)", ":1")
    await end_processes(f"{tmp_path}:1")
    assert not (tmp_path / "written").exists()


async def test_closing_ends_a_deaf_agent_and_a_child_that_detached_itself(acp, under_each_profile):
    agent, host = await acp.start(), Host()
    pid = process_in((await acp.ask("!pid")).text).pid
    turn = asyncio.create_task(acp.ask(f"!spawn {acp.workspace}/written !deaf", host=host))
    await host.until(lambda: host.text)
    child = process_in(host.text).pid
    assert lives(child)
    turn.cancel()
    await asyncio.gather(agent.close(), agent.close())
    assert (lives(pid), lives(child), agent.is_alive) == (False, False, False)


async def test_an_agent_that_dies_between_turns_takes_its_children_along(acp, under_each_profile):
    agent = await acp.start()
    child = process_in((await acp.ask(f"!spawn {acp.workspace}/written")).text).pid
    os.kill(process_in((await acp.ask("!pid")).text).pid, signal.SIGKILL)
    await eventually(lambda: not agent.is_alive and not lives(child))


@pytest.mark.parametrize("mechanism", ["bubblewrap", "Landlock"])
@pytest.mark.parametrize("ending", ["closed", "orphaned", "killed"])
async def test_a_confined_daemon_cannot_hide_by_dropping_the_marker(acp, monkeypatch, mechanism, ending):
    use_only(monkeypatch, mechanism)
    acp.isolation = "restricted"
    agent = await acp.start("--unmarked")
    program, daemon = processes_in((await acp.ask(f"!pid !spawn {acp.workspace}/written")).text)
    assert MARKER_VARIABLE not in daemon.environ()
    if ending == "killed":
        program.kill()
        with pytest.raises(AgentFailure, match="was killed"):
            await acp.ask("!deaf")
    else:
        await (agent.close() if ending == "closed" else end_orphans(acp.marker))
    assert not lives(daemon.pid)


async def test_a_crash_is_reported_with_the_agents_own_status(acp, under_each_profile):
    await acp.start()
    with pytest.raises(AgentFailure, match=r"status 3\. It said: last words"):
        await acp.ask("!crash last words")


async def test_a_crash_is_noticed_though_an_unmarked_child_holds_the_pipes(acp):
    script = f'env -u {MARKER_VARIABLE} tail -f /dev/null & echo $! > child; exec "$@"'
    await acp.start(runtime={"command": ["sh", "-c", script, "sh", *acp_agent.command()]})
    with pytest.raises(AgentFailure, match="status 3"):
        await acp.ask("!crash")
    assert not lives(int((acp.workspace / "child").read_text()))


async def test_closing_is_safe_before_and_during_a_start(acp):
    await acp.make().close()
    agent = acp.make(runtime={"command": ["sh", "-c", "echo $$ > pid.new; mv pid.new pid; read a; read b"]})
    starting = asyncio.create_task(agent.start())
    await eventually((acp.workspace / "pid").exists)
    starting.cancel()
    await asyncio.wait([starting])
    await agent.close()
    assert not lives(int((acp.workspace / "pid").read_text()))
