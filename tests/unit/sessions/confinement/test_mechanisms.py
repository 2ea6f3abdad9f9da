"""A mechanism counts only once it has been seen to work."""

import os
import shutil

import pytest

from core.errors import Refusal
from sessions.confinement import mechanisms
from sessions.confinement.mechanisms import confine, mechanism_for, probe, wrap
from sessions.confinement.policy import Confinement
from sessions.confinement.system_paths import system_paths
from tests.support.confinement import use_only

CONFINES_NOTHING = 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'
IS_FORBIDDEN = "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1"


@pytest.fixture
def bwrap(tmp_path, monkeypatch):
    """Puts a script in bubblewrap's place, on a machine where both mechanisms work."""
    for mechanism in ("Landlock", "bubblewrap"):
        use_only(monkeypatch, mechanism)
    monkeypatch.setitem(mechanisms.CANDIDATES, "restricted", ("bubblewrap", "Landlock"))
    monkeypatch.setattr(mechanisms, "_proven", set())
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    def install(script):
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}")
        (tmp_path / "bwrap").chmod(0o700)

    return install


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        (CONFINES_NOTHING, "read a dummy secret"),
        (IS_FORBIDDEN, "uid map"),
        ("true", "could not read its workspace"),
    ],
)
def test_a_bubblewrap_that_fails_the_probe_gives_way(bwrap, script, problem):
    bwrap(script)
    failed, working = probe("restricted")
    assert problem in failed.problem and working.problem is None
    assert (mechanism_for("restricted"), mechanism_for("owner")) == ("Landlock", None)
    with pytest.raises(Refusal, match=r"does not work under Landlock.*Install bubblewrap"):
        mechanism_for("restricted", has_own_sandbox=True)


def test_a_repair_needs_no_restart_and_a_success_is_not_probed_again(bwrap, tmp_path):
    real = shutil.which("bwrap")
    bwrap(IS_FORBIDDEN)
    assert mechanism_for("owner") is None
    bwrap(f'echo >> {tmp_path}/runs; exec {real} "$@"')
    assert [mechanism_for("owner"), mechanism_for("owner")] == ["bubblewrap"] * 2
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_mechanism_that_has_gone_since_does_not_leave_a_process_unconfined(bwrap, tmp_path, monkeypatch):
    assert mechanism_for("restricted") == "bubblewrap"
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(OSError, match="bwrap is not installed"):
        confine(
            ["/bin/true"],
            {},
            Confinement("restricted", tmp_path / "home", tmp_path / "own", tmp_path / "work"),
        )


def test_the_systems_keys_and_sockets_are_not_among_its_folders():
    closed = ("/etc/shadow", "/etc/ssl/private", "/etc/ssh/ssh_host_rsa_key", "/run/docker.sock", "/var/lib")
    assert not [name for name in closed for path in system_paths({}) if f"{name}/".startswith(f"{path}/")]


def test_seatbelt_hides_the_home_folder_after_what_surrounds_it_and_before_what_lies_in_it(tmp_path):
    """No Mac has run this profile, so only its order is checked."""
    home = tmp_path / 'ho"me'
    (workspace := home / "workspaces/1").mkdir(parents=True)
    confinement = Confinement("restricted", home, home / "private", workspace, readable=(tmp_path,))
    _, _, profile, *rest = wrap("Seatbelt", ["true"], {}, confinement).arguments
    names = {path: name for name, _, path in (word.removeprefix("-D").partition("=") for word in rest)}
    rules = profile.splitlines()
    around, hidden, own = (
        next(rule for rule in rules if f'"{names[str(path)]}"' in rule)
        for path in (tmp_path, home, workspace)
    )
    assert rules.index(around) < rules.index(hidden) < rules.index(own)
    assert ("file-write" in around, hidden.startswith("(deny"), "file-write" in own) == (False, True, True)
    assert str(home) not in profile
