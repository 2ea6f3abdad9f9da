"""The command line for macOS's Seatbelt. It has never been run on a Mac: only its probe vouches for it."""

from collections.abc import Sequence
from pathlib import Path

from sessions.confinement.mounts import Mounts, is_within
from sessions.confinement.policy import Confinement

PROGRAM = "/usr/bin/sandbox-exec"
# What is not named is refused: the Keychain, Apple Events, Unix sockets and other processes' environments.
BASE = """(version 1)
(deny default)
(allow process-exec process-fork)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow file-read-metadata)
(allow file-read-data (literal "/"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow ipc-posix-sem system-socket)
(allow mach-lookup
  (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.trustd.agent")
  (global-name "com.apple.SystemConfiguration.configd") (global-name "com.apple.dnssd.service")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))"""
READ = "file-read* file-map-executable"


def wrap(command: Sequence[str], confinement: Confinement, mounts: Mounts) -> list[str]:
    """Build the command line. The last matching rule wins. Paths are parameters, so none can be read as a rule."""
    outside: list[tuple[str, str, Path]] = []
    inside = [("deny file-read-data file-write*", "subpath", mounts.hidden)]
    for mount in mounts.mounts:
        allowed = f"allow {READ} file-read-data" + " file-write*" * mount.is_writable
        (inside if is_within(mount.path, mounts.hidden) else outside).append((allowed, "subpath", mount.path))
    listed = [("allow file-read-data", "literal", folder.resolve()) for folder in confinement.import_roots]
    rules, parameters = [BASE], []
    for number, (action, extent, path) in enumerate([*outside, *inside, *listed]):
        rules.append(f'({action} ({extent} (param "P{number}")))')
        parameters.append(f"-DP{number}={path}")
    return [PROGRAM, "-p", "\n".join(rules), *parameters, "--", *command]
