"""Stands in for systemctl, loginctl and launchctl. It runs the service's command with only the service's variables.

It is a script. Its files are in $HOME/manager, where `calls` lists what it was asked.
"""

import os
import plistlib
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path


def put_on_path(folder):
    folder.mkdir(parents=True)
    for name in ("systemctl", "loginctl", "launchctl"):
        (folder / name).write_text(
            f'#!/bin/sh\nexec {shlex.join([sys.executable, "-IS", __file__, name])} "$@"\n'
        )
        (folder / name).chmod(0o755)


def job_in(path, action="ExecStart"):
    """The command, the variables and the working folder in a unit or a plist."""
    if path.suffix == ".plist":
        job = plistlib.loads(path.read_bytes())
        return job["ProgramArguments"], job["EnvironmentVariables"], job["WorkingDirectory"]
    lines = re.findall(r"^(\w+)=(.*)$", path.read_text().replace("%%", "%"), re.MULTILINE)
    variables = dict(shlex.split(value)[0].split("=", 1) for key, value in lines if key == "Environment")
    return shlex.split(dict(lines)[action].replace("$$", "$")), variables, dict(lines)["WorkingDirectory"]


def main_pid(state):
    """Its process, unless that has ended. Nothing may be there to reap it."""
    pid = (state / "pid").read_text() if (state / "pid").exists() else ""
    try:
        return int(pid) if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z" else 0
    except (OSError, ValueError):
        return 0


def start(state):
    command, variables, folder = job_in(Path((state / "file").read_text()))
    with (state / "output").open("a") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        child = subprocess.Popen(command, env=variables, cwd=folder, start_new_session=True, **streams)
    (state / "pid").write_text(str(child.pid))


def stop(state):
    if pid := main_pid(state):
        os.kill(pid, signal.SIGTERM)
    while main_pid(state):
        time.sleep(0.02)
    (state / "pid").unlink(missing_ok=True)


def main(program, *arguments):
    (state := Path.home() / "manager").mkdir(exist_ok=True)
    with (state / "calls").open("a") as calls:
        print(program, *arguments, file=calls)
    match [program, *(word for word in arguments if not word.startswith("--"))]:
        case _ if (state / f"no-{program}").exists():
            sys.exit("Failed to connect to bus")
        case ["systemctl", "enable", path]:
            (state / "file").write_text(path)
        case ["launchctl", "bootstrap", _, path]:
            (state / "file").write_text(path)
            start(state)
        case ["systemctl", "start", _] | ["launchctl", "kickstart", _]:
            start(state)
        case ["systemctl", "stop", _] | ["launchctl", "bootout", _]:
            stop(state)
        case ["systemctl", "show", _]:
            active, detail = ("active", "running") if (pid := main_pid(state)) else ("inactive", "dead")
            print(f"MainPID={pid}\nActiveState={active}\nSubState={detail}\nUnitFileState=enabled")
        case ["launchctl", "print", target] if target.count("/") == 2:
            if not (state / "pid").exists():
                sys.exit(113)
            pid = main_pid(state)
            print(
                f"\tstate = running\n\tpid = {pid}" if pid else "\tstate = not running\n\tlast exit code = 1"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
