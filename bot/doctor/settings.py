"""Checks of settings that are valid, and still may not be what was meant."""

import asyncio
import os
from collections.abc import AsyncIterator
from datetime import timedelta

from bot.doctor.check import CheckContext, Finding, Subject
from bot.doctor.database import remembered_overrides
from cards.kit.text import utc_offset
from core.config.file import ConfigFile
from core.config.loader import overriding_variables
from core.home import Home
from core.language import LocalizedText

SETTINGS = Subject("settings", LocalizedText(en="Settings", zh="配置"))
MENU = Subject("menu", LocalizedText(en="Set in /menu", zh="/menu 里的设置"))
TIME_ZONE = Subject("timezone", LocalizedText(en="Time zone", zh="时区"))

_FROM_FILE = LocalizedText(en="Read from {path}.", zh="读取自 {path}。")
_NO_FILE = LocalizedText(
    en="There is no {path}, so only the environment counts.", zh="没有 {path}，只使用环境变量。"
)
_OVERRIDDEN = LocalizedText(
    en="The environment overrides {path}: {names}.", zh="环境变量覆盖了 {path}：{names}。"
)
_UNSET = LocalizedText(
    en="For the file to count, run `unset {names}`, and take that out of your shell's profile.",
    zh="要让配置文件生效，请运行 `unset {names}`，并从 shell 的启动文件里删除。",
)
_FROM_THE_MENU = LocalizedText(
    en="These replace the configured values: {changed}.", zh="以下各项覆盖了配置：{changed}。"
)
_EXPOSED = LocalizedText(en="Other users can read {path}.", zh="其他用户可以读取 {path}。")
_CHMOD = LocalizedText(en="Run `chmod 600 {path}`.", zh="请运行 `chmod 600 {path}`。")

_ZONE = LocalizedText(en="{zone}, where it is {time} ({offset}).", zh="{zone}，当地时间 {time}（{offset}）。")
_NOT_THIS_MACHINES = LocalizedText(
    en="Reminders follow the default, {zone} ({offset}), but this machine is on {local}.",
    zh="提醒按默认时区 {zone}（{offset}）计算，但本机时区是 {local}。",
)
_SET_ZONE = LocalizedText(
    en='Put yours in {path}, as in timezone = "Europe/London".',
    zh='请在 {path} 里写明你的时区，例如 timezone = "Europe/London"。',
)


async def check_settings(exam: CheckContext) -> AsyncIterator[Finding]:
    for finding in await asyncio.to_thread(_inspect, exam.home):
        yield finding
    if values := (await remembered_overrides(exam)).values:
        changed = ", ".join(f"{key} = {value or '-'}" for key, value in values.items())
        yield MENU.ok(_FROM_THE_MENU.format(changed=changed))


def _inspect(home: Home) -> list[Finding]:
    path = home.config
    if not path.exists():
        return [SETTINGS.ok(_NO_FILE.format(path=path))]
    findings = []
    if names := " ".join(overriding_variables(ConfigFile.read(path), os.environ)):
        findings.append(
            SETTINGS.warning(_OVERRIDDEN.format(path=path, names=names), _UNSET.format(names=names))
        )
    if path.stat().st_mode & 0o044 and home.path.stat().st_mode & 0o011:
        findings.append(SETTINGS.warning(_EXPOSED.format(path=path), _CHMOD.format(path=path)))
    return findings or [SETTINGS.ok(_FROM_FILE.format(path=path))]


async def check_time_zone(exam: CheckContext) -> AsyncIterator[Finding]:
    settings, now = exam.settings, exam.clock.now()
    there, here = now.astimezone(settings.zone), now.astimezone()
    facts = {"zone": settings.timezone, "offset": utc_offset(there)}
    # Servers often run on UTC wherever their users are, so a machine on UTC gets no warning.
    if "timezone" in settings.model_fields_set or here.utcoffset() in (there.utcoffset(), timedelta()):
        yield TIME_ZONE.ok(_ZONE.format(time=f"{there:%Y-%m-%d %H:%M}", **facts))
    else:
        detail = _NOT_THIS_MACHINES.format(local=utc_offset(here), **facts)
        yield TIME_ZONE.warning(detail, _SET_ZONE.format(path=exam.home.config))
