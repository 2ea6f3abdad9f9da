"""What a process can and cannot do under each profile, by trying."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from core.errors import Refusal
from sessions.confinement.files import remove_folder
from tests.unit.sessions.confinement.conftest import SECRET

PYTHON = (sys.executable, "-I", "-S", "-c")


def test_larkwatchs_home_is_hidden_but_for_the_sessions_own(confined):
    others = [
        "token",
        "backups/1/token",
        "workspaces/2/notes",
        "sessions/2/received/a",
        "sessions/1/produced-1/a",
    ]
    hidden = " ".join(str(confined.write(f"home/{name}")) for name in others)
    received = confined.write("home/sessions/1/received/log", "a log")
    script = (
        f"cat {hidden} {received}; echo made > here; echo x > {confined.token}; echo x > {confined.home}/new"
    )
    assert confined.sh(script, readable=(received.parent,)) == "a log"
    assert (confined.workspace / "here").read_text() == "made\n"
    assert (confined.token.read_text(), (confined.home / "new").exists()) == (SECRET, False)


def test_the_servers_process_is_out_of_reach(confined):
    waits = ["sh", "-c", "echo; read line"]
    with subprocess.Popen(waits, env={"LARK_APP_SECRET": SECRET}, stdin=-1, stdout=-1) as server:
        server.stdout.readline()
        theirs = Path(f"/proc/{server.pid}")
        assert SECRET in (theirs / "environ").read_text()
        seen = confined.sh(
            f"cat /proc/self/environ {theirs}/environ {theirs}/root{confined.token}",
            env={"ITS_OWN": "visible"},
        )
    assert "ITS_OWN=visible" in seen and SECRET not in seen


def test_it_has_no_capabilities_and_cannot_change_the_kernels_settings(confined):
    assert confined.sh("grep CapEff /proc/self/status").split() == ["CapEff:", "0" * 16]
    if confined.mechanism == "bubblewrap":  # Landlock refuses the write itself, as it does any other.
        assert confined.sh("test -w /proc/sys/kernel/printk_ratelimit || echo no") == "no"


@pytest.mark.parametrize("named", ["", "home"], ids=["around it", "itself"])
def test_a_workspace_does_not_open_larkwatchs_home(confined, named):
    notes = confined.write("src/notes", "notes")
    script = f"cat {confined.token} {confined.user}/link/token {notes}"
    (confined.user / "link").symlink_to(confined.home)
    seen = confined.sh(
        script, workspace=confined.user / named, workspace_is_writable=False, readable=(notes,)
    )
    assert seen == "notes"


def test_a_home_that_is_reached_by_a_link_is_hidden_and_its_workspace_works(confined):
    (link := confined.user / "link").symlink_to(confined.home)
    script = f"cat {confined.token} {link}/token; echo made > {link}/workspaces/1/here; cat here"
    assert confined.sh(script, home=link, workspace=link / "workspaces/1", private=link / "private") == "made"


def test_ordinary_work_goes_on(confined):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connects = (
            f"import socket, ssl; socket.create_connection({server.getsockname()}); socket.socketpair()"
        )
        assert confined.run(*PYTHON, connects).stderr == ""
    commit = "git init -q && git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first"
    assert confined.sh(f"{commit} && mkdir a b && : > a/f && mv a/f b && git log --format=%s") == "first"
    assert confined.run("sh", "-c", "exit 3").returncode == 3
    assert confined.run("sh", "-c", "kill -9 $$").returncode == 128 + signal.SIGKILL
    assert confined.run("sh", "-c", "yes | head -1").stderr == ""


def test_a_missing_program_is_reported_as_without_confinement(confined):
    with pytest.raises(FileNotFoundError):
        confined.run("larkwatch-no-such-program")
    with pytest.raises(PermissionError):
        confined.run(confined.write("bin/not-executable"))


def test_the_owner_keeps_the_rest_of_the_machine(owner):
    assert owner.sh("cat ~/.ssh/id_dummy; git config --global user.name Mei") == SECRET
    assert "Mei" in (owner.user / ".gitconfig").read_text()


def test_the_owners_ssh_accepts_the_systems_includes(owner, monkeypatch):
    """It accepts a file of root's or of the user's, and root's would seem to be nobody's."""
    includes = owner.user / "ssh_config.d"
    includes.mkdir()
    (includes / "a.conf").symlink_to("/etc/passwd")
    monkeypatch.setattr("sessions.confinement.bubblewrap.SSH_INCLUDES", includes)
    expected = os.geteuid() if os.geteuid() else Path("/etc/passwd").stat().st_uid
    assert owner.sh(f"stat -L -c %u {includes}/a.conf") == str(expected)


def test_restricted_sees_nothing_of_the_users(restricted):
    assert restricted.sh(f"cat {restricted.key}; ls {restricted.key.parent}") == ""
    restricted.sh(f"echo x >> {restricted.key}; echo x > {restricted.user}/.profile")
    assert (restricted.key.read_text(), (restricted.user / ".profile").exists()) == (SECRET, False)


def test_restricted_has_a_home_and_a_temp_of_its_own_that_last(restricted):
    users = {"XDG_CONFIG_HOME": "/x", "DBUS_SESSION_BUS_ADDRESS": "/x", "SSH_AUTH_SOCK": "/x", "TMPDIR": "/x"}
    assert "=/x" not in restricted.sh("env; echo a > ~/kept; echo b > $(mktemp)", env=users)
    assert restricted.sh("cat ~/kept $TMPDIR/*") == "a\nb"
    assert restricted.sh("cat ~/kept", private=restricted.home / "sessions/2/private") == ""


def test_restricted_cannot_put_a_link_in_place_of_its_folders(restricted):
    received = restricted.write("home/sessions/1/received/log").parent
    folders = f"$HOME $TMPDIR $PWD {received}"
    swaps = f"for f in {folders}; do mv $f $f.old; rm -rf $f; ln -sT /etc $f; done; ln -s /etc {received}/1"
    restricted.sh(f"{swaps}; echo > $HOME/../socket-filter", readable=(received,))
    assert [path for path in restricted.home.rglob("*") if path.is_symlink()] == []
    assert restricted.sh("echo again") == "again"


def test_a_named_workspace_is_read_only_and_paths_add_to_it(restricted):
    shop, out = restricted.write("shop/a", "code").parent, restricted.write("shop/out/old").parent
    config, beside = restricted.write("dotfiles/kube", " config"), restricted.write("dotfiles/other")
    (named := restricted.user / ".kube").symlink_to(config)
    restricted.sh(
        f"echo x > a; echo x > b; rm a; echo x > {named}; echo x > out/new",
        **(
            changes := {
                "workspace": shop,
                "workspace_is_writable": False,
                "readable": (named, shop / "gone"),
                "writable": (out,),
            }
        ),
    )
    assert restricted.sh(f"cat a b {named} {beside} out/new", **changes) == "code configx"


def test_no_path_is_taken_from_a_link_that_an_agent_made(restricted):
    out = restricted.write("out/old", "").parent
    restricted.sh(
        f"ln -s {restricted.key.parent} {out}/sub; ln -s {restricted.key.parent} sub", writable=(out,)
    )
    assert (out / "sub/id_dummy").read_text() == SECRET
    reads = f"cat {restricted.key} id_dummy {out}/sub/id_dummy"
    assert restricted.sh(reads, writable=(out,), readable=(out / "sub",)) == ""
    assert restricted.sh(reads, writable=(out / "sub", out)) == ""
    # As a task does that was given a folder in its session's workspace.
    of_a_task = restricted.home / "workspaces/2"
    of_a_task.mkdir()
    assert restricted.sh(reads, workspace=of_a_task, readable=(restricted.workspace / "sub",)) == ""


def test_whatever_it_leaves_can_be_removed_and_no_link_is_followed(restricted):
    outside = restricted.key.parent
    mode = outside.stat().st_mode
    makes = f"mkdir -p {'a/' * 2000} b/c; mkfifo b/pipe; ln -s {outside} b/link; chmod 0 b/c b . && echo made"
    assert restricted.sh(makes) == "made"
    (link := restricted.user / "link").symlink_to(outside)
    for folder in (restricted.workspace, link, restricted.user / "missing"):
        remove_folder(folder)
    assert not restricted.workspace.exists()
    assert (restricted.key.read_text(), outside.stat().st_mode) == (SECRET, mode)


def test_restricted_may_not_write_around_larkwatchs_home(restricted):
    with pytest.raises(Refusal, match="narrower folder"):
        restricted.run("true", writable=(restricted.user,))


@pytest.mark.parametrize("folder", ["", "bin/", ".local/bin/"])
def test_a_program_in_the_users_folder_opens_nothing_beside_it(restricted, folder):
    beside = [restricted.write(name) for name in (f"{folder}other", "lib/key", ".local/lib/key")]
    program = restricted.write(f"{folder}agent", '#!/bin/sh\necho ran; cat "$@"', mode=0o700)
    assert restricted.run(program, restricted.key, *beside).stdout == "ran\n"


def test_a_program_from_npm_gets_its_packages_and_its_interpreter(restricted):
    restricted.write(".nvm/v1/bin/noodle", '#!/bin/sh\nexec sh "$@"', mode=0o700)
    package = restricted.write("global/lib/node_modules/other/index", "a package")
    script = f"#!/usr/bin/env noodle\ncat {package} {restricted.write('global/etc/npmrc')}"
    program = restricted.write("global/lib/node_modules/agent/cli", script, mode=0o700)
    (restricted.user / "global/bin").mkdir()
    (restricted.user / "global/bin/agent").symlink_to(
        os.path.relpath(program, restricted.user / "global/bin")
    )
    path = f"{restricted.user}/global/bin:{restricted.user}/.nvm/v1/bin:{os.defpath}"
    assert restricted.run("agent", env={"PATH": path}).stdout == "a package"


def test_a_program_of_the_users_does_not_shadow_the_systems(restricted):
    shadow = restricted.write("bin/uname", "#!/bin/sh\necho shadow", mode=0o700)
    assert (
        restricted.run("bash", "-c", "uname", env={"PATH": f"{shadow.parent}:{os.defpath}"}).stdout
        == "Linux\n"
    )


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
@pytest.mark.parametrize("is_abstract", [False, True], ids=["named", "abstract"])
def test_restricted_reaches_no_unix_socket(restricted, monkeypatch, kind, is_abstract):
    monkeypatch.chdir(restricted.workspace)
    address = f"\0larkwatch-test-{os.getpid()}" if is_abstract else "socket"
    ways = {"SOCK_STREAM": "socket(AF_UNIX)", "SOCK_DGRAM": "socketpair(type=SOCK_DGRAM)[0]"}
    connects = (*PYTHON, f"from socket import *; {ways[kind]}.connect({address!r})")
    with socket.socket(socket.AF_UNIX, getattr(socket, kind)) as server:
        server.bind(address)
        if kind == "SOCK_STREAM":
            server.listen()
        subprocess.run(connects, check=True)
        assert "PermissionError" in restricted.run(*connects).stderr
