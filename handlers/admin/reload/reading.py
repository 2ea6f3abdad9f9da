"""Reads config.toml for a reload, and refuses whatever a start would refuse. It changes nothing."""

import asyncio
import os
import re
from dataclasses import dataclass

from core.clock import Clock
from core.config.changes import NEEDS_RESTART, changes_between
from core.config.file import ConfigFile
from core.config.loader import overriding_variables, settings_from
from core.config.settings import Settings
from core.errors import Refusal
from core.home import DEMO_PREFIX, Home
from core.language import LocalizedText
from handlers.base.credentials import refuse_wrong_credentials

IN_DEMO = LocalizedText(en="The demo has no config.toml.", zh="演示没有配置文件。")
EMPTY = LocalizedText(
    en="{path} is missing or empty: put it back, or run `larkwatch restart` to do without it.",
    zh="{path} 不存在或是空的：请恢复它；如果确实不再需要，请运行 `larkwatch restart`。",
)
NO_APP = LocalizedText(
    en="{path}: app_id and app_secret must both be set.", zh="{path}：app_id 和 app_secret 都必须设置。"
)
OPEN_WEBHOOK = LocalizedText(
    en="{place}: the webhook needs encrypt_key or verification_token, or anyone could post to it.",
    zh="{place}：Webhook 需要 encrypt_key 或 verification_token，否则任何人都能向它推送。",
)
WRONG_SECRET = LocalizedText(
    en="{place}: Feishu does not accept this app_secret.", zh="{place}：飞书不接受这个 app_secret。"
)


@dataclass(frozen=True)
class Reading:
    settings: Settings
    """What the server is to run with: the file's, with the running values of those that need a restart."""
    needs_restart: list[str]
    overriding_variables: list[str]


async def read_settings(home: Home, running: Settings, clock: Clock) -> Reading:
    file, wanted, variables = await asyncio.to_thread(_read, home)
    changed = list(dict.fromkeys(change.key.partition(".")[0] for change in changes_between(running, wanted)))
    if changed and not file.values:
        raise Refusal(EMPTY.format(path=file.path))
    if not (wanted.app_id and wanted.app_secret):
        raise Refusal(NO_APP.format(path=file.path))
    if "webhook" in (running.transport, wanted.transport) and not wanted.can_verify_webhook:
        raise Refusal(OPEN_WEBHOOK.format(place=await asyncio.to_thread(file.place_of, ["transport"])))
    if {"app_id", "domain"} & set(changed):
        # Secrets and open ids differ from app to app, so another app's would lock everyone out of this one.
        return Reading(running.model_copy(), changed, variables)
    if "app_secret" in changed:
        try:
            await refuse_wrong_credentials(wanted, clock)
        except Refusal:
            place = await asyncio.to_thread(file.place_of, ["app_secret"])
            raise Refusal(WRONG_SECRET.format(place=place)) from None
    held = {key: getattr(running, key) for key in NEEDS_RESTART if key in changed}
    return Reading(wanted.model_copy(update=held), list(held), variables)


def _read(home: Home) -> tuple[ConfigFile, Settings, list[str]]:
    if home.path.name.startswith(DEMO_PREFIX):
        raise Refusal(IN_DEMO)
    try:
        file = ConfigFile.read(home.config)
        return file, settings_from(Settings, file, os.environ), overriding_variables(file, os.environ)
    except Refusal as refusal:
        # The loader's causes are partly pydantic's, and in English only.
        chinese = re.sub(r", line (\d+): ", r" 第 \1 行有误：", refusal.phrase.zh, count=1)
        raise Refusal(LocalizedText(en=refusal.phrase.en, zh=chinese)) from None
