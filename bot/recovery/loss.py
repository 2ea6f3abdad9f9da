"""Detects whether an empty database has been lost or is simply new. It changes nothing."""

import asyncio
import logging
import shlex
from dataclasses import dataclass

from bot.recovery.records import DatabaseRecord, how_to_restore, name_of
from core.config.settings import Settings, secret_value
from core.errors import Refusal
from core.home import Home
from core.language import LocalizedText, joined
from storage.backends import Location, backend_for, locate
from storage.db.errors import StorageUnavailable

log = logging.getLogger(__name__)

NODE = "check"

EMPTIED = LocalizedText(
    en="The database {database} is empty or missing, although larkwatch has used it from this home folder.",
    zh="数据库 {database} 是空的或已不存在，但这个主目录里的 larkwatch 用过它。",
)
OR_START_EMPTY = LocalizedText(
    en="To go on without what it held, run `larkwatch start-afresh`.",
    zh="如果要放弃原有内容重新开始，请运行 `larkwatch start-afresh`。",
)
HALF_RESTORED = LocalizedText(
    en="A restore into {home} did not finish.", zh="向 {home} 恢复备份的操作没有完成。"
)
RESTORE_AGAIN = LocalizedText(
    en="Run `larkwatch restore --replace {backup}` again.",
    zh="请再运行一次 `larkwatch restore --replace {backup}`。",
)


@dataclass(frozen=True)
class DatabaseLoss:
    what: LocalizedText
    fix: LocalizedText

    def refusal(self, settings: Settings) -> Refusal:
        return Refusal(joined([self.what, self.fix], " ").in_language(settings.lang))


def location_of(settings: Settings, home: Home) -> Location:
    return locate(secret_value(settings.database_url), home.database)


async def refuse_if_lost(settings: Settings, home: Home) -> None:
    if loss := await find_loss(location_of(settings, home), home):
        raise loss.refusal(settings)


async def find_loss(location: Location, home: Home) -> DatabaseLoss | None:
    if not (record := await asyncio.to_thread(DatabaseRecord.of, home, location)):
        return None
    if record.restoring:
        return DatabaseLoss(
            HALF_RESTORED.format(home=home.path), RESTORE_AGAIN.format(backup=shlex.quote(record.restoring))
        )
    if name_of(location, home) in record.used and await is_blank(location):
        return DatabaseLoss(
            EMPTIED.format(database=backend_for(location, NODE).label), await recovery_advice(home)
        )
    return None


async def recovery_advice(home: Home) -> LocalizedText:
    return joined([await asyncio.to_thread(how_to_restore, home), OR_START_EMPTY], " ")


async def is_blank(location: Location) -> bool:
    """Whether the database is empty or missing. Raises `StorageUnavailable` while its server is out of reach."""
    try:
        return await backend_for(location, NODE).is_blank()
    except StorageUnavailable:
        raise
    except Refusal as refusal:
        log.debug("Whoever opens the database will recover from this, or report it: %s", refusal)
        return False
