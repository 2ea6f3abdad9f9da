"""Root and other users are confined by different means, so the profiles' tests run as both."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support.confinement import use_only

CHECKOUT = Path(__file__).parents[4]
NOBODY = 65534


def as_nobody():
    """Python and the checkout may lie in root's closed folder, so a mount namespace shows just those."""
    needed = {Path(sys.base_prefix).resolve(), Path(sys.prefix).resolve(), CHECKOUT}
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    mounts = [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in sorted(path for path in needed if closed.intersection(path.parents)):
        mounts += ["--dir", path, "--ro-bind", path, path]
    user = [
        f"--reuid={NOBODY}",
        f"--regid={NOBODY}",
        "--clear-groups",
        "--inh-caps=-all",
        "--bounding-set=-all",
    ]
    return ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", *mounts, "setpriv", *user]


@pytest.mark.heavy
def test_the_profiles_hold_for_the_other_kind_of_user(monkeypatch):
    for mechanism in ("Landlock", "bubblewrap"):
        use_only(monkeypatch, mechanism)
    become, user = (as_nobody(), NOBODY) if os.geteuid() == 0 else (["unshare", "--map-root-user"], 0)
    assert subprocess.check_output([*become, "id", "-u"], text=True) == f"{user}\n"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o777)
        tests = [
            "-q",
            "-p",
            "no:cacheprovider",
            f"--basetemp={scratch}/tests",
            "tests/unit/sessions/confinement/test_profiles.py",
        ]
        ran = subprocess.run(
            [*become, sys.executable, "-B", "-m", "pytest", *tests],
            cwd=CHECKOUT,
            env={"PATH": os.defpath, "HOME": scratch, "CI": "true", "HYPOTHESIS_STORAGE_DIRECTORY": scratch},
            capture_output=True,
            text=True,
        )
    assert ran.returncode == 0, ran.stdout + ran.stderr
