"""Doctor, where the running server has another environment than its own."""

import json
import shlex

import pytest

from core.clock import Clock
from tests.support import acp_agent
from tests.support.outside import SECRET, Slack


@pytest.mark.heavy
async def test_doctor_names_a_variable_that_the_server_lacks(larkwatch):
    async with Slack(Clock()) as slack:
        larkwatch.home.create()
        larkwatch.home.config.write_text(
            "".join(f'[connections.{name}]\nkind = "slack"\nurl_env = "{name}"\n' for name in ("OLD", "NEW"))
        )
        await larkwatch.serve(OLD=slack.url)
        doctor = await larkwatch.run("doctor", OLD=slack.url, NEW=slack.url)
    assert (doctor.status, "It lacks NEW, or" in doctor.stdout, SECRET in doctor.stdout) == (1, True, False)


@pytest.mark.heavy
async def test_doctor_tries_the_experts_in_the_servers_environment(larkwatch):
    programs = larkwatch.folder / "npm bin"
    programs.mkdir()
    (programs / "my-agent").write_text(f"#!/bin/sh\nexec {shlex.join(acp_agent.command())}\n")
    (programs / "my-agent").chmod(0o755)
    larkwatch.home.create()
    larkwatch.home.config.write_text(
        '[runtimes.mine]\nkind = "acp"\ncommand = ["my-agent"]\n[experts.coder]\nruntime = "mine"\n'
        '[runtimes.api]\nkind = "model"\nbase_url = "http://127.0.0.1:9/v1"\napi_key_env = "MODEL_KEY"\n'
        '[experts.chat]\nruntime = "api"\nmodel = "m"\n'
    )
    shell = {
        "PATH": f"{programs}:{larkwatch.environment['PATH']}",
        "MODEL_KEY": "dummy-model-key",
        "HTTPS_PROXY": "http://me:dummy-password@127.0.0.1:9",
    }
    await larkwatch.serve(PATH=str(larkwatch.folder / "nothing"))
    # A service may be the only one to have the app's credentials.
    doctor = await larkwatch.run("doctor", "--json", **shell, LARK_APP_ID=None, LARK_APP_SECRET=None)

    found = {one["check"]: one for one in json.loads(doctor.stdout)["checks"]}
    for check, verdict, words in [
        ("experts.coder", "failed", "my-agent is not on"),
        ("experts.chat", "failed", "MODEL_KEY"),
        ("server.path", "failed", f"{programs}/my-agent"),
        ("server.variables", "failed", "MODEL_KEY"),
        ("server.network", "warning", "HTTPS_PROXY"),
        ("confinement.owner", "warning", "unconfined"),
        ("credentials", "ok", ""),
    ]:
        assert (found[check]["verdict"], words in f"{found[check]}") == (verdict, True), found[check]
    assert (doctor.status, "dummy-" in doctor.stdout) == (1, False)
