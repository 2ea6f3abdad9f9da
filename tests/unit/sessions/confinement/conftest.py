import os
import subprocess
from dataclasses import replace

import pytest

from core.home import Home
from sessions.confinement.mechanisms import confine
from sessions.confinement.policy import Confinement
from tests.support.confinement import use_only

SECRET = "a-dummy-secret"
RESTRICTED = [("bubblewrap", "restricted"), ("Landlock", "restricted")]
OWNER = ("bubblewrap", "owner")


class Machine:
    """A user's folder, with a key in it and with larkwatch's home."""

    def __init__(self, user, mechanism, isolation):
        self.user, self.mechanism, self.home = user, mechanism, Home.from_environment().path
        self.workspace = self.home / "workspaces/1"
        self.workspace.mkdir(parents=True)
        self.token, self.key = self.write("home/token"), self.write(".ssh/id_dummy")
        self.confinement = Confinement(isolation, self.home, self.home / "sessions/1/private", self.workspace)

    def write(self, name, text=SECRET, *, mode=0o600):
        path = self.user / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def run(self, *command, env=None, **changes):
        confinement = replace(self.confinement, **changes)
        environment = {"PATH": os.defpath, "HOME": str(self.user)} | (env or {})
        confined = confine(list(map(str, command)), environment, confinement)
        assert confined.mechanism == self.mechanism
        return subprocess.run(
            confined.arguments,
            env=confined.environment,
            cwd=confinement.workspace,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            start_new_session=True,
            timeout=60,
        )

    def sh(self, script, **changes):
        """What it printed. It must have been run, whatever became of it."""
        ran = self.run("sh", "-c", f"echo ran; {script}", **changes)
        assert ran.stdout.startswith("ran\n"), ran.stderr
        return ran.stdout.removeprefix("ran\n").strip()


def _machine(params):
    @pytest.fixture(params=params, ids="-".join)
    def machine(request, tmp_path, monkeypatch):
        use_only(monkeypatch, request.param[0])
        return Machine(tmp_path, *request.param)

    return machine


confined, restricted, owner = _machine([*RESTRICTED, OWNER]), _machine(RESTRICTED), _machine([OWNER])
