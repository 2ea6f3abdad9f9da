"""Says what went wrong with an agent and what to do about it, in words that a chat may see."""

import json
import re
import signal
from collections.abc import Iterable, Mapping
from pathlib import Path

from acp import RequestError

from core.lenient_json import json_at
from sessions.runtimes.acp.presets import Preset
from sessions.runtimes.acp.program import Program
from sessions.runtimes.contract import AgentFailure, Fault, LaunchSpec

AUTH_REQUIRED, COMMAND_NOT_FOUND, BY_SIGNAL = -32000, 127, 128
QUOTED_LINES, QUOTED_CHARACTERS = 6, 600
# Replacing a very short value would garble ordinary words, and so give it away.
MIN_SECRET_CHARACTERS = 8

STATUS = r"(?<![\w:./-]){}(?![\w/-]|[.:]\d)"
FAULT_PATTERNS = {
    Fault.RATE_LIMITED: STATUS.format(429)
    + r"|rate.?limit|too many requests|usage.?limit|quota|resource.exhausted|insufficient.balance|overloaded",
    Fault.NOT_LOGGED_IN: STATUS.format(401)
    + r"|unauthori[sz]ed|unauthenticated|authentication|ProviderAuthError|not logged in|/login\b"
    + r"|(invalid|incorrect|missing|no).{0,12}api.?key|api.?key.{0,30}(invalid|missing|not valid)",
    Fault.UNREACHABLE: r"ECONNREFUSED|ECONNRESET|ENOTFOUND|ETIMEDOUT|EAI_AGAIN|fetch failed"
    + r"|connection (error|refused|failed)|(unable to|cannot) connect|error sending request",
}
SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|HEADERS|CONFIG_CONTENT", re.IGNORECASE)
SECRET_SHAPE = re.compile(
    r"\b(?:sk-|AIza|ya29\.|eyJ|gh[opsu]_)[\w.*-]{8,}"
    r"|(?<=://)[^/\s@]+(?=@)|(?<=\?)[^\s'\"]*=[^\s'\"]*"
    r"|(?P<label>(?i:bearer |(?:key|token|secret|password)(?: provided)?['\"]?\s*[:=]\s*['\"]?))[^\s'\",]{8,}"
)
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


class Failures:
    def __init__(self, launch: LaunchSpec, preset: Preset) -> None:
        self._login_advice = preset.login
        self._is_confined = False
        self._name = Path((launch.runtime.command or preset.command)[0]).name
        self._secrets = {launch.tools.token}
        self._named = launch.runtime.pass_env
        for server in launch.mcp_servers.values():
            self._conceal(word for value in server.headers.values() for word in value.split())
            self._conceal_secrets_in(server.env)

    def learn(self, program: Program) -> None:
        self._login_advice, self._is_confined = program.login_advice, program.is_confined
        self._conceal_secrets_in(program.environment)

    def _conceal_secrets_in(self, environment: Mapping[str, str]) -> None:
        self._conceal(
            value for name, value in environment.items() if name in self._named or SECRET_NAME.search(name)
        )

    def of_error(self, error: RequestError) -> AgentFailure:
        details = json_at(error.data, "details") or json_at(error.data, "message") or ""
        words = f"{error}: {details}" if details and str(details) not in str(error) else str(error)
        # Some agents use the code for a missing login for any error of their own, so the words come first.
        fault = _fault_in(f"status {error.code} {words} {json.dumps(error.data)}")
        fallback = Fault.NOT_LOGGED_IN if error.code == AUTH_REQUIRED else Fault.AGENT_ERROR
        return self._failure(fault or fallback, f"{self._name} reported an error.", words)

    def of_exit(self, status: int | None, last_words: str, *, was_starting: bool) -> AgentFailure:
        lines = [
            line for line in last_words.splitlines() if line.strip() and not line.lstrip().startswith("at ")
        ]
        words = "\n".join(lines[-QUOTED_LINES:])
        if self._is_confined and status and 0 < status - BY_SIGNAL < signal.NSIG:
            status = BY_SIGNAL - status
        if was_starting and status == COMMAND_NOT_FOUND:
            sentence = f"{self._name} needs a program that is not on larkwatch's PATH, such as Node.js."
            return self._failure(Fault.PROGRAM_MISSING, sentence, words)
        # Later on, what it last logged may be about a problem that was solved long ago.
        fault = _fault_in(words) if was_starting else None
        return self._failure(fault or Fault.CRASHED, f"{self._name} {_ending(status)}.", words)

    def of_launch(self, error: OSError) -> AgentFailure:
        fault = Fault.PROGRAM_MISSING if isinstance(error, FileNotFoundError) else Fault.MISCONFIGURED
        sentence = f"{self._name} could not be started: check the runtime's command, or install it again."
        return self._failure(fault, sentence, str(error), introduction="The system said")

    def of_slow_start(self, seconds: float, last_words: str) -> AgentFailure:
        sentence = (
            f"{self._name} was not ready after {seconds:.0f} seconds. Run it in a terminal: it may be waiting "
            "for a login, or need a flag to speak ACP."
        )
        return self._failure(
            Fault.SILENT, sentence, "\n".join(last_words.strip().splitlines()[-QUOTED_LINES:])
        )

    def of_refusal(self) -> AgentFailure:
        return AgentFailure(
            Fault.AGENT_ERROR, f"The model behind {self._name} refused this request: rephrase it."
        )

    def of_nonsense(self, what: str) -> AgentFailure:
        sentence = (
            f"{self._name} does not speak version 1 of ACP as larkwatch does ({what}): check its version."
        )
        return AgentFailure(Fault.AGENT_ERROR, sentence)

    def _failure(
        self, fault: Fault, otherwise: str, words: str, *, introduction: str = "It said"
    ) -> AgentFailure:
        sentence = {
            Fault.NOT_LOGGED_IN: f"{self._name} is not logged in, or its key was refused. As the user who runs "
            f"larkwatch, {self._login_advice}.",
            Fault.RATE_LIMITED: f"The model behind {self._name} is over a rate or usage limit: try again later.",
            Fault.UNREACHABLE: f"{self._name} cannot reach its model: check the network and the proxy.",
        }.get(fault, otherwise)
        quoted = self._concealed(words).strip()
        if len(quoted) > QUOTED_CHARACTERS:
            quoted = quoted[:QUOTED_CHARACTERS] + "…"
        return AgentFailure(fault, f"{sentence} {introduction}: {quoted}" if quoted else sentence)

    def _conceal(self, values: Iterable[str]) -> None:
        self._secrets.update(value for value in values if len(value) >= MIN_SECRET_CHARACTERS)

    def _concealed(self, text: str) -> str:
        text = TERMINAL_CODES.sub("", text)
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***")
        return SECRET_SHAPE.sub(r"\g<label>***", text[: QUOTED_CHARACTERS * 10])


def _fault_in(words: str) -> Fault | None:
    return next(
        (fault for fault, sign in FAULT_PATTERNS.items() if re.search(sign, words, re.IGNORECASE)), None
    )


def _ending(status: int | None) -> str:
    if status == -signal.SIGKILL:
        return "was killed, or stopped answering. The machine may be out of memory"
    if status is not None and status < 0:
        return f"was ended by signal {-status}"
    return f"exited with status {status}"
