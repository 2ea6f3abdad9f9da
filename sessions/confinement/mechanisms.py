"""Wraps a command in the best confinement mechanism that a probe shows to work here. It all blocks."""

import errno
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from core.errors import Refusal
from core.experts import Isolation
from core.language import LocalizedText
from sessions.confinement import bubblewrap, landlock, seatbelt
from sessions.confinement.mounts import Mounts, Resolver, mounts_for
from sessions.confinement.policy import Confinement
from sessions.confinement.system_paths import program_paths, system_paths

Mechanism = Literal["bubblewrap", "Landlock", "Seatbelt"]

WRAPPERS: dict[Mechanism, Callable[[Sequence[str], Confinement, Mounts], list[str]]] = {
    "bubblewrap": bubblewrap.wrap,
    "Landlock": landlock.wrap,
    "Seatbelt": seatbelt.wrap,
}
USER_SESSION_VARIABLES = ("XDG_", "DBUS_", "SSH_AUTH_SOCK")


@dataclass(frozen=True)
class ConfinedCommand:
    """A wrapped command. Start it in the workspace, in a new process session, with exactly this environment."""

    arguments: Sequence[str]
    environment: dict[str, str] = field(repr=False)
    mechanism: Mechanism | None
    """None if it is unconfined. Under a mechanism, an end by signal N may be reported as the status 128 + N."""


def wrap(
    mechanism: Mechanism, command: Sequence[str], environment: Mapping[str, str], confinement: Confinement
) -> ConfinedCommand:
    is_restricted = confinement.isolation == "restricted"
    if is_restricted:
        for folder in (confinement.private, confinement.private_home, confinement.private_temp):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    resolver = Resolver(confinement)
    further = system_paths(environment) if is_restricted else []
    for program in (command, *confinement.programs):
        further += program_paths(program, environment.get("PATH"), resolver)
    mounts = mounts_for(confinement, resolver, further)
    variables = private_environment(environment, confinement)
    if is_restricted:
        variables["PATH"] = _usable(environment.get("PATH", os.defpath), mounts)
    return ConfinedCommand(WRAPPERS[mechanism](command, confinement, mounts), variables, mechanism)


def private_environment(environment: Mapping[str, str], confinement: Confinement) -> dict[str, str]:
    """The process's environment. Under `restricted`, nothing in it leads to the user's own folders or desktop."""
    if confinement.isolation != "restricted":
        return dict(environment)
    kept = {name: value for name, value in environment.items() if not name.startswith(USER_SESSION_VARIABLES)}
    temp = dict.fromkeys(("TMPDIR", "TMP", "TEMP"), str(confinement.private_temp))
    return kept | temp | {"HOME": str(confinement.private_home)}


def _usable(search_path: str, mounts: Mounts) -> str:
    """PATH without the folders that the process cannot use. Landlock lets a shell find a program that it cannot run."""
    partly_shown = {path.parent for path in (*mounts.links, *(mount.path for mount in mounts.mounts))}
    folders = {folder: Path(os.path.realpath(folder)) for folder in search_path.split(os.pathsep) if folder}
    usable = (folder for folder, real in folders.items() if real in partly_shown or mounts.covering(real))
    return os.pathsep.join(usable) or os.defpath


# The mechanisms to try, best first. For `owner`, any but bubblewrap would break ordinary work.
CANDIDATES: dict[Isolation, tuple[Mechanism, ...]] = {
    "restricted": ("Seatbelt",) if sys.platform == "darwin" else ("bubblewrap", "Landlock"),
    "owner": () if sys.platform == "darwin" else ("bubblewrap",),
    "off": (),
}
PROBE_SECONDS = 30
PROBE_SCRIPT = 'for file; do (read -r line <"$file" && echo "$line") 2>/dev/null; done; exit 0'
ALLOWED_TEXT, DUMMY_SECRET = "allowed", "dummy secret"

GET_BUBBLEWRAP = LocalizedText(
    en="Install bubblewrap (`apt install bubblewrap` or `dnf install bubblewrap`) and let it make user "
    "namespaces: Ubuntu 24.04 needs an AppArmor profile for that, and Docker forbids it by default.",
    zh="请安装 bubblewrap（`apt install bubblewrap` 或 `dnf install bubblewrap`），并允许它创建用户命名空间："
    "Ubuntu 24.04 需要一份 AppArmor 配置，Docker 默认禁止。",
)
TRUST_THE_EXPERT = LocalizedText(
    en='If you trust everyone who can use this expert with your files and logins, set its isolation = "owner".',
    zh='如果能使用这个专家的人都可以接触你的文件和登录信息，也可以给它设置 isolation = "owner"。',
)
_NO_MECHANISM = LocalizedText(
    en="This work must be confined, and this machine has no working way to do that.",
    zh="这项工作必须隔离运行，但这台机器没有可用的隔离机制。",
)
_DOES_NOT_NEST = LocalizedText(
    en="This work must be confined, and Codex's own sandbox does not work under {mechanism}. "
    "Another coding agent would.",
    zh="这项工作必须隔离运行，而 Codex 自带的沙箱无法在 {mechanism} 下工作，其他编程 Agent 可以。",
)

_proven: set[tuple[Mechanism, Isolation]] = set()


@dataclass(frozen=True)
class Probe:
    mechanism: Mechanism
    problem: str | None
    """None if a process under it read its workspace, and failed to read a dummy secret."""


def mechanism_for(isolation: Isolation, *, has_own_sandbox: bool = False) -> Mechanism | None:
    """The mechanism to use, or None to run unconfined. Raises `Refusal` if `restricted` is not possible here."""
    mechanism = best_mechanism(isolation)
    if isolation != "restricted" or mechanism == "bubblewrap" or (mechanism and not has_own_sandbox):
        return mechanism
    cause = _DOES_NOT_NEST.format(mechanism=mechanism) if mechanism else _NO_MECHANISM
    fixes = [GET_BUBBLEWRAP] * (sys.platform != "darwin") + [TRUST_THE_EXPERT]
    parts = [cause, *fixes]
    raise Refusal(
        LocalizedText(en=" ".join(part.en for part in parts), zh="".join(part.zh for part in parts))
    )


def best_mechanism(isolation: Isolation) -> Mechanism | None:
    return next((one for one in CANDIDATES[isolation] if _works(one, isolation)), None)


def probe(isolation: Isolation) -> list[Probe]:
    """Tries each candidate afresh, up to the first that works."""
    probes = []
    for mechanism in CANDIDATES[isolation]:
        probes.append(Probe(mechanism, _problem_with(mechanism, isolation)))
        if not probes[-1].problem:
            break
    return probes


def _works(mechanism: Mechanism, isolation: Isolation) -> bool:
    """Whether the mechanism works here. Only a success is cached, so that installing bubblewrap needs no restart."""
    if (mechanism, isolation) not in _proven and not _problem_with(mechanism, isolation):
        _proven.add((mechanism, isolation))
    return (mechanism, isolation) in _proven


def _problem_with(mechanism: Mechanism, isolation: Isolation) -> str | None:
    try:
        with tempfile.TemporaryDirectory(prefix="larkwatch-probe-") as scratch:
            tried = _read_dummy_secrets(mechanism, isolation, Path(scratch))
    except subprocess.TimeoutExpired:
        return f"it did not finish within {PROBE_SECONDS} seconds"
    except OSError as error:
        return str(error)
    if DUMMY_SECRET in tried.stdout:
        return "a process under it read a dummy secret"
    if tried.returncode or tried.stdout.strip() != ALLOWED_TEXT:
        return " ".join(tried.stderr.split())[-300:] or "a process under it could not read its workspace"
    return None


def _read_dummy_secrets(
    mechanism: Mechanism, isolation: Isolation, scratch: Path
) -> subprocess.CompletedProcess[str]:
    home = scratch / "home"
    confinement = Confinement(isolation, home, private=home / "private", workspace=home / "workspace")
    confinement.workspace.mkdir(parents=True)
    allowed, secret, users_file = confinement.workspace / "file", home / "token", scratch / "key"
    for path, text in ((allowed, ALLOWED_TEXT), (secret, DUMMY_SECRET), (users_file, DUMMY_SECRET)):
        path.write_text(text + "\n")
    # Whoever can go through our process can also read its environment and its memory.
    files = [allowed, secret, f"/proc/{os.getpid()}/root{secret}"] + [users_file] * (
        isolation == "restricted"
    )
    command = wrap(mechanism, ["/bin/sh", "-c", PROBE_SCRIPT, "probe", *map(str, files)], {}, confinement)
    return subprocess.run(
        command.arguments,
        env=command.environment,
        cwd=confinement.workspace,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        start_new_session=True,
        timeout=PROBE_SECONDS,
    )


def confine(
    command: Sequence[str], environment: Mapping[str, str], confinement: Confinement
) -> ConfinedCommand:
    """Wrap a command so that it runs confined. It blocks.

    Raises `Refusal` if `restricted` is not possible here, and the `OSError` that starting the command would raise.
    """
    mechanism = mechanism_for(confinement.isolation, has_own_sandbox=confinement.has_own_sandbox)
    if not mechanism:
        return ConfinedCommand(command, dict(environment), None)
    name = command[0]
    program = confinement.workspace / name if os.sep in name else name
    if not shutil.which(program, path=environment.get("PATH", os.defpath)):
        number = errno.EACCES if os.sep in name and os.path.lexists(program) else errno.ENOENT
        raise OSError(number, os.strerror(number), name)
    return wrap(mechanism, command, environment, confinement)
