"""The files of the system and of a program that a restricted process must read in order to run. It all blocks."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from sessions.confinement.mounts import Resolver
from sessions.runtimes.environment import CERTIFICATES

LINUX_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store"),
    "/sys/devices/system/cpu",
)
MACOS_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/System/Library", "/System/Cryptexes", "/System/Volumes/Preboot/Cryptexes"),
    *("/Library/Apple", "/Library/Developer/CommandLineTools", "/Library/Frameworks"),
    *("/opt/homebrew/bin", "/opt/homebrew/lib", "/opt/homebrew/opt", "/opt/homebrew/Cellar"),
    *("/opt/homebrew/etc/ca-certificates", "/opt/homebrew/etc/openssl@3"),
    *("/private/var/db/timezone", "/private/var/select"),
)
# Not all of /etc, where services keep their keys, and where root owns the password hashes.
ETC_ENTRIES = (
    *("passwd", "group", "nsswitch.conf", "os-release", "localtime", "timezone", "mime.types"),
    *("resolv.conf", "hosts", "host.conf", "gai.conf", "services", "protocols"),
    *("ld.so.cache", "alternatives", "fonts", "terminfo", "profile", "bash.bashrc", "gitconfig"),
    *("ssl/certs", "ssl/cert.pem", "ssl/openssl.cnf", "ca-certificates", "crypto-policies"),
    *("pki/ca-trust", "pki/tls/certs", "pki/tls/cert.pem", "pki/tls/openssl.cnf", "ssh/ssh_known_hosts"),
    # An administrator's rules for the coding agents hold for guests too.
    *("claude-code", "codex", "opencode", "qwen-code", "gemini-cli"),
)
VERSIONED_ETC_ENTRIES = ("python3", "java")


def system_paths(environment: Mapping[str, str]) -> list[Path]:
    """The system's folders, settings and certificates that a process may read. It lists /etc, so it blocks."""
    etc = Path("/etc")
    certificates = [Path(environment.get(name, "")) for name in CERTIFICATES]
    return [
        *map(Path, MACOS_FOLDERS if sys.platform == "darwin" else LINUX_FOLDERS),
        *(etc / name for name in ETC_ENTRIES),
        *(path for path in etc.iterdir() if path.name.startswith(VERSIONED_ETC_ENTRIES)),
        *(path for path in certificates if path.is_absolute()),
    ]


INTERPRETER = re.compile(r"(python|node|bun|deno|ruby|perl|sh|bash)[\d.]*")
PREFIX_PARTS = (
    "bin",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "ssl/openssl.cnf",
    "ssl/cert.pem",
    "ssl/cacert.pem",
)
VERSION_MANAGER_PARTS = ("shims", "bin", "libexec", "versions", "version", "pyenv.d", "plugins")
MAX_SHEBANG_BYTES = 256


def program_paths(command: Sequence[str], search_path: str | None, resolver: Resolver) -> list[Path]:
    """The paths that a command needs: its program and its interpreter, their installations, and a script argument."""
    name, *arguments = command
    waiting = _located(name, search_path)
    if INTERPRETER.fullmatch(Path(name).name):
        script = Path(next((argument for argument in arguments if not argument.startswith("-")), ""))
        waiting += [script] if script.is_absolute() and os.path.isfile(script) else []  # noqa: PTH113 (never raises)
    paths: list[Path] = []
    seen: set[Path] = set()
    while waiting:
        if (program := waiting.pop()) in seen:
            continue
        seen.add(program)
        real = resolver.resolve(program)
        # What an agent could have written must not choose what it may read.
        if not real or resolver.is_untrusted(real):
            continue
        paths += [program, *_installation(real)]
        if (program.parent.parent / "pyvenv.cfg").is_file():
            paths += _installation(program)
            waiting += _base_python(program.parent.parent / "pyvenv.cfg")
        waiting += _interpreters(real, search_path)
    return paths


def _located(name: str, search_path: str | None) -> list[Path]:
    found = shutil.which(name, path=search_path)
    return [Path(found)] if found and Path(found).is_absolute() else []


def _installation(program: Path) -> list[Path]:
    if "node_modules" in program.parts:
        return [Path(*program.parts[: program.parts.index("node_modules") + 1])]
    prefix, user = program.parent.parent, Path.home().resolve()
    if prefix in (user, user / ".local", *user.parents):
        return []
    parts = {"bin": PREFIX_PARTS, "shims": VERSION_MANAGER_PARTS}.get(program.parent.name, ())
    return [prefix / part for part in parts]


def _base_python(settings: Path) -> Iterator[Path]:
    """The base Python that a pyvenv.cfg names. A virtual environment may hold a copy of Python in place of a link."""
    for line in settings.read_text(errors="replace").splitlines():
        key, _, value = line.partition("=")
        if key.strip() == "home":
            yield from _located("python3", value.strip())


def _interpreters(script: Path, search_path: str | None) -> list[Path]:
    try:
        with script.open("rb") as file:
            head = file.readline(MAX_SHEBANG_BYTES)
    except PermissionError:
        return []  # A program that cannot be read is no script.
    words = os.fsdecode(head[2:]).split() if head.startswith(b"#!") and b"\0" not in head else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return _located(words[0], search_path) if words else []
