"""`larkwatch reload` and SIGHUP, on a real server."""

import asyncio
import os
import signal
import sys

import pytest

from bot.process.control import larkwatch_command
from tests.support.process import PATIENCE_SECONDS, eventually

IN_A_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


def log_of(larkwatch):
    return (larkwatch.home.path / "server.log").read_text()


@pytest.mark.heavy
async def test_the_command_and_the_signal_reload_a_server(larkwatch):
    server, config = await larkwatch.serve(), larkwatch.home.config
    config.write_text('max_agents = 8\ntoken = "a-dummy-token"\nhost = "localhost"\nbatch_ms = 9\n')
    done = await larkwatch.run("reload")
    assert (done.status, done.stdout.splitlines()) == (
        0,
        [
            "The settings are reloaded.",
            "  token: changed",
            "  max_agents: 4 → 8",
            "  Not applied until `larkwatch restart`: host.",
            "  The server's environment overrides the file with: LARKWATCH_BATCH_MS.",
        ],
    )

    config.write_text("\nmax_agents = many\n")
    done = await larkwatch.run("reload")
    assert done.status == 1 and "config.toml, line 2: " in done.stdout

    config.write_text("max_agents = 9\n")
    server.send_signal(signal.SIGHUP)
    await eventually(lambda: "max_agents: 8 → 9" in log_of(larkwatch))
    assert server.returncode is None


@pytest.mark.heavy
async def test_in_a_terminal_the_signal_reloads_and_closing_the_terminal_stops(larkwatch):
    window, terminal = os.openpty()
    with os.fdopen(window, "rb"):
        server = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", IN_A_TERMINAL, *larkwatch_command(), "serve"),
            stdin=terminal,
            env=larkwatch.environment,
            cwd=larkwatch.folder,
        )
        larkwatch._children.append(server)
        os.close(terminal)
        await eventually(lambda: larkwatch.server)
        server.send_signal(signal.SIGHUP)
        await eventually(lambda: "Reload: Nothing has changed" in log_of(larkwatch))
    await asyncio.wait_for(server.wait(), PATIENCE_SECONDS)
    assert log_of(larkwatch).endswith("Stopped\n")
