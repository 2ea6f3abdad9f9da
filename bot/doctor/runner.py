"""Lists the checks, runs them and prints what they find. To add a check, list it in `CHECKS`."""

import asyncio
import json
import os
from collections import Counter
from contextlib import suppress

import typer

from bot.doctor.app import check_bot, check_credentials, check_scopes
from bot.doctor.check import Check, CheckStatus, Finding, open_check_context, verbatim
from bot.doctor.confinement import check_confinement
from bot.doctor.database import check_database
from bot.doctor.experts import check_exposed_experts, check_hosted_experts
from bot.doctor.full.results import FULL
from bot.doctor.full.run import FullOptions, FullTest, announce_budget
from bot.doctor.groups import check_watched_groups
from bot.doctor.integrations import check_connections, check_queries
from bot.doctor.live import LIVE, live_test
from bot.doctor.server_environment import as_the_server, check_server_environment, settings_for_doctor
from bot.doctor.service import check_connection, check_owner, check_server, check_watch_expert
from bot.doctor.settings import SETTINGS, check_settings, check_time_zone
from bot.doctor.subscriptions import check_subscriptions
from bot.doctor.transcription import check_transcription
from core.clock import Clock
from core.config.loader import default_language
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from core.language import Language, LocalizedText

IN_THE_SERVERS_ENVIRONMENT: list[Check] = [
    check_confinement,
    check_hosted_experts,
    check_exposed_experts,
    check_transcription,
    check_connections,
    check_queries,
]
CHECKS: list[Check] = [
    check_settings,
    check_credentials,
    check_bot,
    check_scopes,
    check_subscriptions,
    check_server,
    check_connection,
    check_owner,
    check_database,
    check_time_zone,
    check_watch_expert,
    check_watched_groups,
    check_server_environment,
    *IN_THE_SERVERS_ENVIRONMENT,
]

_NOT_NEEDED_FOR_LIVE = (
    "confinement.",
    "experts.",
    "transcription",
    "connections.",
    "queries.",
    "server.",
)
"""The checks, by the start of their keys, whose failure does not prevent the live test."""

_CORRECT_IT = LocalizedText(en="Correct that, and run doctor again.", zh="请更正后重新运行 doctor。")
_NOT_TRIED = LocalizedText(en="Not tried, because of what failed above.", zh="上面有检查未通过，未进行。")
_TALLY = LocalizedText(
    en="Passed: {ok}. Failed: {failed}. Warnings: {warning}. Unknown: {unknown}.",
    zh="通过 {ok} 项，未通过 {failed} 项，警告 {warning} 项，无法确定 {unknown} 项。",
)
_TRY_LIVE = LocalizedText(
    en="To test card callbacks too, run `larkwatch doctor --live`. `--full` tests every kind of card.",
    zh="要同时测试卡片回调，请运行 `larkwatch doctor --live`；`--full` 会测试所有类型的卡片。",
)


class Report:
    """Collects and prints the findings: as text one by one, or as JSON at the end."""

    def __init__(self, language: Language, *, as_json: bool) -> None:
        self._language, self._as_json = language, as_json
        self._findings: list[Finding] = []

    @property
    def passed(self) -> bool:
        return all(finding.verdict != CheckStatus.FAILED for finding in self._findings)

    @property
    def allows_live_test(self) -> bool:
        failed = (finding for finding in self._findings if finding.verdict == CheckStatus.FAILED)
        return all(finding.subject.key.startswith(_NOT_NEEDED_FOR_LIVE) for finding in failed)

    def add(self, finding: Finding) -> None:
        self._findings.append(finding)
        if not self._as_json:
            typer.echo(finding.to_text(self._language))

    def tell(self, phrase: LocalizedText) -> None:
        typer.echo(phrase.in_language(self._language), err=self._as_json)

    def finish(self) -> None:
        if self._as_json:
            checks = [finding.to_json(self._language) for finding in self._findings]
            typer.echo(json.dumps({"ok": self.passed, "checks": checks}, ensure_ascii=False, indent=2))
            return
        counts = Counter(finding.verdict for finding in self._findings)
        typer.echo()
        self.tell(_TALLY.format(**{verdict.value: counts[verdict] for verdict in CheckStatus}))
        if self.passed and all(
            not finding.subject.key.startswith((LIVE.key, FULL.key)) for finding in self._findings
        ):
            self.tell(_TRY_LIVE)


async def run_doctor(
    home: Home, clock: Clock, *, as_json: bool, live_seconds: int | None, full: FullOptions | None = None
) -> bool:
    """Runs every check and prints the report. Returns True if no check failed."""
    try:
        settings = await asyncio.to_thread(settings_for_doctor, home)
    except Refusal as refusal:
        report = Report(_language_without_settings(), as_json=as_json)
        report.add(SETTINGS.failed(verbatim(refusal), _CORRECT_IT))
    else:
        report = Report(settings.lang, as_json=as_json)
        budget = announce_budget(full, clock, report.tell) if full else None
        async with open_check_context(settings, home, clock, budget.spend if budget else None) as exam:
            for check in CHECKS:
                run = as_the_server(check) if check in IN_THE_SERVERS_ENVIRONMENT else check
                async for finding in run(exam):
                    report.add(finding)
            if full and budget and exam.feishu and report.allows_live_test:
                await FullTest(exam, full, budget, report.tell, report.add).run(exam.feishu)
            elif full:
                report.add(FULL.unknown(_NOT_TRIED))
            elif live_seconds and report.allows_live_test:
                report.add(await live_test(exam, live_seconds, report.tell))
            elif live_seconds:
                report.add(LIVE.unknown(_NOT_TRIED))
    report.finish()
    return report.passed


def _language_without_settings() -> Language:
    with suppress(ValueError):  # LARKWATCH_LANG is not set, or is itself the invalid setting.
        return Settings.model_validate({"lang": os.environ.get("LARKWATCH_LANG")}).lang
    return default_language(os.environ)
