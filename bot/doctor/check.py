"""What every check takes and yields: a context that is fetched once, and findings."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import typer

from bot.cli.api import post_operation
from bot.process.lock import ServerRecord, read_state
from core.clock import Clock
from core.config.settings import Settings, secret_value
from core.errors import Refusal
from core.home import Home
from core.language import Language, LocalizedText
from core.secret_store import SecretStore
from feishu.client import AppInfo, FeishuClient, ScopeGrants
from feishu.errors import FeishuError
from feishu.quota import CallKind
from handlers.admin.status import Status

log = logging.getLogger(__name__)


class CheckStatus(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """The bot runs, but does less than it could."""
    FAILED = "failed"
    UNKNOWN = "unknown"
    """We could not find out."""


_MARKS = {
    CheckStatus.OK: ("✓", "green"),
    CheckStatus.WARNING: ("!", "yellow"),
    CheckStatus.FAILED: ("✗", "red"),
    CheckStatus.UNKNOWN: ("?", "cyan"),
}
_LINE = LocalizedText(en="{title}: {detail}", zh="{title}：{detail}")


@dataclass(frozen=True)
class Finding:
    subject: "Subject"
    verdict: CheckStatus
    detail: LocalizedText
    fix: LocalizedText | None = None

    def to_text(self, language: Language) -> str:
        mark, colour = _MARKS[self.verdict]
        line = _LINE.format(title=self.subject.title, detail=self.detail).in_language(language)
        fix = f"\n  → {self.fix.in_language(language)}" if self.fix else ""
        return f"{typer.style(mark, fg=colour, bold=True)} {line}{fix}"

    def to_json(self, language: Language) -> dict[str, str | None]:
        return {
            "check": self.subject.key,
            "verdict": self.verdict,
            "detail": self.detail.in_language(language),
            "fix": self.fix.in_language(language) if self.fix else None,
        }


@dataclass(frozen=True)
class Subject:
    """One thing that is checked. A warning or a failure about it must come with a fix."""

    key: str
    title: LocalizedText

    def ok(self, detail: LocalizedText) -> Finding:
        return Finding(self, CheckStatus.OK, detail)

    def warning(self, detail: LocalizedText, fix: LocalizedText) -> Finding:
        return Finding(self, CheckStatus.WARNING, detail, fix)

    def failed(self, detail: LocalizedText, fix: LocalizedText) -> Finding:
        return Finding(self, CheckStatus.FAILED, detail, fix)

    def unknown(self, detail: LocalizedText, fix: LocalizedText | None = None) -> Finding:
        return Finding(self, CheckStatus.UNKNOWN, detail, fix)


def verbatim(text: object) -> LocalizedText:
    """Wraps text that exists in one language only, such as an error's, as a `LocalizedText`."""
    return LocalizedText(en=str(text), zh=str(text))


SERVER_SECONDS = 10
NEEDS_CREDENTIALS = LocalizedText(
    en="Not checked, for want of working credentials.", zh="凭证不可用，未检查。"
)


@dataclass
class CheckContext:
    settings: Settings
    home: Home
    clock: Clock
    feishu: FeishuClient | None = None
    """None unless Feishu accepts the credentials."""
    credentials_error: FeishuError | Refusal | None = None
    app: AppInfo | None = None
    app_error: FeishuError | None = None
    grants: ScopeGrants | None = None
    server: ServerRecord | None = None
    status: Status | None = None
    """None unless a server runs and answers."""
    server_error: Refusal | None = None
    prompts_agents: bool = False
    """Whether a coding agent is also prompted, which spends some of its allowance."""
    calls: Counter[CallKind] = field(default_factory=Counter)
    """Those made through `feishu`, as the quota counts them."""

    @property
    def secrets(self) -> SecretStore:
        return SecretStore(self.home)

    @property
    def granted_scopes(self) -> frozenset[str] | None:
        """The app's own scopes, without those that await approval. None if Feishu does not say."""
        if self.app:
            return self.app.scopes - self.pending_scopes
        return self.grants.granted if self.grants and self.grants.granted else None

    @property
    def pending_scopes(self) -> frozenset[str]:
        return self.grants.pending if self.grants else frozenset()

    def console_page(self, page: str) -> str:
        return f"{self.settings.open_url}/app/{self.settings.app_id}/{page}"

    async def ask_server(self, url: str, operation: str, *, wait: float = 0, **arguments: object) -> Any:
        """Calls an operation on the server. `wait` is how long the operation itself may take. Raises `Refusal`."""
        token = secret_value(self.settings.token) or await asyncio.to_thread(self.home.operator_token)
        return await post_operation(
            url, token, operation, arguments, clock=self.clock, seconds=wait + SERVER_SECONDS
        )


Check = Callable[[CheckContext], AsyncIterator[Finding]]


@asynccontextmanager
async def open_check_context(
    settings: Settings, home: Home, clock: Clock, on_call: Callable[[str], None] | None = None
) -> AsyncIterator[CheckContext]:
    exam = CheckContext(settings, home, clock)
    await _consult_server(exam)
    try:
        app_id, app_secret = settings.credentials()
    except Refusal as refusal:
        exam.credentials_error = refusal
    if exam.credentials_error:
        yield exam
        return
    feishu = FeishuClient(
        base_url=settings.open_url,
        app_id=app_id,
        app_secret=app_secret,
        clock=clock,
        on_call=on_call,
        accounts_url=settings.accounts_url,
    )
    feishu.transport.meter.count = lambda kind: exam.calls.update([kind])
    async with feishu:
        await _consult_feishu(exam, feishu)
        yield exam


async def _consult_server(exam: CheckContext) -> None:
    exam.server = (await asyncio.to_thread(read_state, exam.home)).living
    if exam.server and exam.server.url:
        try:
            exam.status = Status.model_validate(await exam.ask_server(exam.server.url, "status"))
        except Refusal as refusal:
            exam.server_error = refusal
        except ValueError:
            exam.server_error = Refusal("It is another version of larkwatch.")


async def _consult_feishu(exam: CheckContext, feishu: FeishuClient) -> None:
    try:
        await feishu.check_credentials()
    except FeishuError as error:
        exam.credentials_error = error
        return
    exam.feishu = feishu
    try:
        exam.app = await feishu.app_info()
    except FeishuError as error:
        exam.app_error = error
    try:
        exam.grants = await feishu.scope_grants()
    except FeishuError as error:
        log.info("Feishu does not say which scopes await approval: %s", error)
