"""The service as a unit of the user's own systemd."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot.service.manager import (
    KILL_AFTER_SECONDS,
    RESTART_SECONDS,
    CommandFailed,
    ServiceManager,
    ServiceState,
    run,
)
from core.errors import Refusal
from core.language import LocalizedText

UNIT = """\
# Written by `larkwatch service install`, which replaces it. Put changes in `systemctl --user edit {name}`.
# Options such as PrivateUsers=, ProtectHome= and RestrictNamespaces= would break the agents' confinement.
[Unit]
Description=larkwatch, which puts AI agents to work in Feishu/Lark

[Service]
ExecStart={command} serve
ExecReload={command} reload --this-node
WorkingDirectory={folder}
{environment}
UMask=0077
Restart=on-failure
RestartSec={restart_seconds}
# Only the server is told to stop, so that it ends its agents itself.
KillMode=mixed
TimeoutStopSec={kill_after_seconds}
OOMPolicy=continue

[Install]
WantedBy=default.target
"""

_UNAVAILABLE = LocalizedText(
    en="Your user's systemd cannot be reached, so nothing was changed. Log in as this user, not through su or sudo;"
    " on WSL, turn systemd on. In a container, run `larkwatch serve` as its command. {cause}",
    zh="无法连接当前用户的 systemd，没有做任何改动。请直接以该用户登录，不要通过 su 或 sudo；WSL 需要先启用 systemd；"
    "在容器里请直接运行 `larkwatch serve`。{cause}",
)
_NO_LINGERING = LocalizedText(
    en="It ends when you log out, and does not start at boot. To change that, run"
    " `sudo loginctl enable-linger {user}`.",
    zh="退出登录后服务会停止，开机也不会自动启动。要让它一直运行，请执行 `sudo loginctl enable-linger {user}`。",
)


class Systemd(ServiceManager):
    title = "systemd"

    def _path_of(self, name: str) -> Path:
        named = Path(os.environ.get("XDG_CONFIG_HOME", ""))
        return (named if named.is_absolute() else Path.home() / ".config") / f"systemd/user/{name}.service"

    def _serves_our_home(self, definition: bytes) -> bool:
        text = definition.decode(errors="replace")
        if _quoted(f"LARKWATCH_HOME={self.home.path}") in text:
            return True
        # One that was written by hand.
        named = re.search(r"""LARKWATCH_HOME=["']?([^"'\s]+)(?=["']|\s*$)""", text, re.MULTILINE)
        if not named:
            return "LARKWATCH_HOME" not in text and self.home.path == Path.home() / ".larkwatch"
        return self.home.path == Path(named[1].replace("%h", str(Path.home())))

    def _definition(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        folder = str(self.home.path).replace("%", "%%")
        return UNIT.format(
            name=self.name,
            command=_command_line(command),
            # This line takes no quotes, drops a last space, and goes on after a last backslash.
            folder=f"{folder}/" if folder.endswith((" ", "\\")) else folder,
            environment="\n".join(
                f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items()
            ),
            restart_seconds=RESTART_SECONDS,
            kill_after_seconds=KILL_AFTER_SECONDS,
        )

    def check_available(self) -> None:
        try:
            _systemctl("show-environment")
        except CommandFailed as failure:
            raise Refusal(_UNAVAILABLE.format(cause=failure.phrase)) from failure

    def enable(self) -> None:
        # By its path, since this shell's XDG_CONFIG_HOME may not be systemd's.
        _systemctl("enable", str(self.path))
        _systemctl("daemon-reload")

    def disable(self) -> None:
        _systemctl("disable", self.path.name)

    def remove(self) -> None:
        super().remove()
        _systemctl("daemon-reload")

    def start(self) -> None:
        _systemctl("start", self.path.name)

    def stop(self) -> None:
        _systemctl("stop", self.path.name)

    def state(self) -> ServiceState:
        shown = _systemctl("show", self.path.name, "--property=ActiveState,SubState,MainPID,UnitFileState")
        facts = dict(line.partition("=")[::2] for line in shown.splitlines())
        active, detail = facts.get("ActiveState"), facts.get("SubState", "")
        return ServiceState(
            f"{active} ({detail})" if active else "",
            pid=int(facts.get("MainPID") or 0) or None,
            is_enabled=facts.get("UnitFileState") == "enabled",
            is_starting=active == "activating" and not detail.startswith("auto-restart"),
        )

    def logout_warning(self, *, try_to_prevent: bool) -> LocalizedText | None:
        user = str(os.getuid())
        try:
            if run("loginctl", "show-user", user, "--property=Linger").strip() == "Linger=yes":
                return None
            if try_to_prevent:
                run("loginctl", "--no-ask-password", "enable-linger", user)
                return None
        except CommandFailed:
            return _NO_LINGERING.format(user=user)
        return _NO_LINGERING.format(user=user)


def _systemctl(*arguments: str) -> str:
    return run("systemctl", "--user", *arguments)


def _command_line(command: Sequence[str]) -> str:
    # systemd refuses a program whose path has a quote or a backslash, and has no way to escape a $ there.
    if re.search(r"""["'\\$]""", command[0]):
        command = ["/bin/sh", "-c", 'exec "$0" "$@"', *command]
    return " ".join(
        word if re.fullmatch(r"[\w/.-]+", word) else _quoted(word.replace("$", "$$")) for word in command
    )


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%") + '"'
