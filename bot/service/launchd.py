"""The service as a launch agent of macOS, which runs in the user's login and so can use their keychain."""

import os
import plistlib
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.parsers.expat import ExpatError

from bot.process.control import POLL_SECONDS
from bot.service.manager import (
    COMMAND_SECONDS,
    KILL_AFTER_SECONDS,
    RESTART_SECONDS,
    CommandFailed,
    ServiceManager,
    ServiceState,
    run,
)
from core.errors import Refusal
from core.language import LocalizedText

_UNAVAILABLE = LocalizedText(
    en="launchd has no desktop login of yours, so nothing was changed: log in at the Mac itself, and run this"
    " without sudo. {cause}",
    zh="launchd 里没有你的桌面登录，没有做任何改动。请先在这台 Mac 上登录，并且不要使用 sudo。{cause}",
)
_ONLY_WHILE_LOGGED_IN = LocalizedText(
    en="It runs while you are logged in and the Mac is awake.", zh="服务只在你已登录且 Mac 没有睡眠时运行。"
)
_DOES_NOT_END = LocalizedText(
    en="launchd has not ended the service: see `launchctl print {target}`.",
    zh="launchd 没有结束服务，请查看 `launchctl print {target}`。",
)


class Launchd(ServiceManager):
    title = "launchd"

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    @property
    def _target(self) -> str:
        return f"{self._domain}/{self.name}"

    def _path_of(self, name: str) -> Path:
        return Path.home() / f"Library/LaunchAgents/{name}.plist"

    def _serves_our_home(self, definition: bytes) -> bool:
        try:
            named = plistlib.loads(definition).get("EnvironmentVariables", {}).get("LARKWATCH_HOME")
        except (ValueError, ExpatError, AttributeError):
            return False
        return self.home.path == Path(named or Path.home() / ".larkwatch")

    def _definition(self, command: Sequence[str], environment: Mapping[str, str]) -> str:
        job = {
            "Label": self.name,
            "ProgramArguments": [*command, "serve"],
            "WorkingDirectory": str(self.home.path),
            "EnvironmentVariables": environment,
            "Umask": 0o077,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_SECONDS,
            "ExitTimeOut": KILL_AFTER_SECONDS,
            # Any other type is throttled, and Feishu waits only 3 seconds for an acknowledgement.
            "ProcessType": "Interactive",
        }
        return plistlib.dumps(job).decode()

    def check_available(self) -> None:
        try:
            run("launchctl", "print", self._domain)
        except CommandFailed as failure:
            raise Refusal(_UNAVAILABLE.format(cause=failure.phrase)) from failure

    def enable(self) -> None:
        run("launchctl", "enable", self._target)

    def disable(self) -> None:
        """Removing its file is enough, and `launchctl disable` would leave a mark that outlasts it."""

    def start(self) -> None:
        if self._printed() is None:
            run("launchctl", "bootstrap", self._domain, str(self.path))
        else:
            run("launchctl", "kickstart", self._target)

    def stop(self) -> None:
        if self._printed() is None:
            return
        try:
            run("launchctl", "bootout", self._target)
        except CommandFailed as failure:
            if "in progress" not in str(failure):
                raise
        # bootout may return before the job has gone, and until then it cannot be loaded again.
        deadline = time.monotonic() + COMMAND_SECONDS
        while self._printed() is not None:
            if time.monotonic() > deadline:
                raise Refusal(_DOES_NOT_END.format(target=self._target))
            time.sleep(POLL_SECONDS)

    def state(self) -> ServiceState:
        if (printed := self._printed()) is None:
            return ServiceState("not loaded")
        # Nested blocks come later, and have states of their own.
        facts = dict(reversed(re.findall(r"^\s*(state|pid|last exit code) = (.+)$", printed, re.MULTILINE)))
        pid = int(facts.get("pid", 0)) or None
        has_exited = facts.get("last exit code", "")[:1].isdigit()
        return ServiceState(facts.get("state", ""), pid, is_enabled=True, is_starting=not (pid or has_exited))

    def logout_warning(self, *, try_to_prevent: bool) -> LocalizedText | None:
        return _ONLY_WHILE_LOGGED_IN

    def _printed(self) -> str | None:
        """launchd's account of the job, or None if that is not loaded."""
        try:
            return run("launchctl", "print", self._target)
        except CommandFailed:
            return None
