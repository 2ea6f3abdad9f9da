"""Looks at the database without creating, migrating or changing it."""

import asyncio
import json
import logging
import os
import shutil
import sqlite3
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from bot.recovery.loss import find_loss
from core.config.overrides import OVERRIDES, Overrides
from core.config.settings import secret_value
from core.errors import Refusal
from core.language import LocalizedText
from handlers.admin.shared_experts import GUESTS_EXPERTS, SharedExpert, find_shared_experts, guests_experts_in
from storage.backends import Location, backend_for, locate, sqlite_file
from storage.backends.sqlite import MOVE_TO_A_DISK, ON_A_NETWORK
from storage.db.schema import known_migrations
from storage.fields import EPOCH
from storage.models import Group

log = logging.getLogger(__name__)

DATABASE = Subject("database", LocalizedText(en="Database", zh="数据库"))
DOCTOR = "doctor"
LOW_DISK_BYTES = 100 * 2**20

_SOUND = LocalizedText(en="{path} is sound.", zh="{path} 完好。")
_OLDER = LocalizedText(
    en="{path} is sound, and the next start upgrades it.", zh="{path} 完好，下次启动时会自动升级。"
)
_NOT_YET = LocalizedText(en="The first start creates {path}.", zh="首次启动时会创建 {path}。")
_NO_TABLES_YET = LocalizedText(
    en="{path} can be used, and the first start makes its tables.", zh="{path} 可以使用，首次启动时会建表。"
)
_FIX_URL = LocalizedText(
    en="Correct it, or remove it to keep the database in the home folder.",
    zh="请更正这项配置，或删除它以使用主目录里的数据库。",
)
_UNWRITABLE = LocalizedText(en="{path} is missing or cannot be written.", zh="{path} 不存在或不可写。")
_MAKE_WRITABLE = LocalizedText(
    en="Make it writable for this user, or change LARKWATCH_DATABASE_URL.",
    zh="请让当前用户可以写入，或修改 LARKWATCH_DATABASE_URL。",
)
_DAMAGED = LocalizedText(en="{path} cannot be read ({error}).", zh="{path} 无法读取（{error}）。")
_RESTORE = LocalizedText(
    en="Stop the server, then restore a backup, or run `larkwatch start-afresh` to start empty.",
    zh="请先停止服务，再从备份恢复；或运行 `larkwatch start-afresh`，从空数据库开始。",
)
_LOCKED = LocalizedText(en="Another program has locked {path}.", zh="{path} 被其他程序锁住了。")
_CLOSE_IT = LocalizedText(en="Close that program.", zh="请关闭那个程序。")
_NEWER = LocalizedText(
    en="{path} was written by a newer larkwatch.", zh="{path} 由更新版本的 larkwatch 写入。"
)
_UPGRADE = LocalizedText(en="Upgrade larkwatch.", zh="请升级 larkwatch。")
_LOW_DISK = LocalizedText(
    en="Only {megabytes} MB are free beside {path}.", zh="{path} 所在磁盘只剩 {megabytes} MB。"
)
_MAKE_ROOM = LocalizedText(
    en="Make room: on a full disk no event can be accepted.", zh="请清理磁盘：磁盘写满后将无法接收事件。"
)


async def check_database(exam: CheckContext) -> AsyncIterator[Finding]:
    try:
        location = _location(exam)
        if loss := await find_loss(location, exam.home):
            yield DATABASE.failed(loss.what, loss.fix)
        elif exam.status and exam.status.damage:
            label = backend_for(location, DOCTOR).label
            yield DATABASE.failed(_DAMAGED.format(path=label, error=exam.status.damage), _RESTORE)
        elif isinstance(location, Path):
            yield await asyncio.to_thread(_inspect, location, home=exam.home.path)
        else:
            backend = backend_for(location, DOCTOR)
            applied, label = await backend.inspect(), backend.label
            yield _by_format(applied, label) if applied else DATABASE.ok(_NO_TABLES_YET.format(path=label))
    except Refusal as refusal:
        yield DATABASE.failed(verbatim(refusal), _FIX_URL)


async def remembered_owner(exam: CheckContext) -> str | None:
    """The owner stored in the database, whom a server learned from Feishu or by the one-time code."""
    app_id = exam.settings.app_id
    return await _fact(exam, f"{app_id}:app_owner") or await _fact(exam, f"{app_id}:claimed_owner")


async def remembered_overrides(exam: CheckContext) -> Overrides:
    """The settings that the owner changed in `/menu`, and that are still valid."""
    stored = await _fact(exam, OVERRIDES)
    return Overrides.model_validate_json(stored).still_valid(exam.settings) if stored else Overrides()


async def remembered_exposures(exam: CheckContext) -> list[SharedExpert]:
    """The experts that other people can reach, counting the guests and groups that the owner let in from Feishu."""
    settings = exam.settings.model_copy(update=(await remembered_overrides(exam)).values)
    guests = [row for query in GUESTS_EXPERTS for row in await _rows(exam, query)]
    groups = [
        Group(settings=json.loads(own), collaboration=bool(is_open), watched_since=EPOCH if watched else None)
        for own, is_open, watched in await _rows(
            exam, "SELECT CAST(settings AS TEXT), collaboration, watched_since IS NOT NULL FROM chat_group"
        )
    ]
    return find_shared_experts(settings, guests_experts_in(guests), groups)


async def _rows(exam: CheckContext, query: str) -> list[tuple[Any, ...]]:
    try:
        return await backend_for(_location(exam), DOCTOR).peek(query)
    except (OSError, Refusal) as error:
        log.debug("Nothing can be read, for a reason that the database's check reports: %s", error)
        return []


async def _fact(exam: CheckContext, key: str) -> str | None:
    try:
        return await backend_for(_location(exam), DOCTOR).fact(key)
    except (OSError, Refusal) as error:
        log.debug("Nothing can be read, for a reason that the database's check reports: %s", error)
        return None


def _location(exam: CheckContext) -> Location:
    return locate(secret_value(exam.settings.database_url), exam.home.database)


def _by_format(applied: set[str], label: str) -> Finding:
    if applied - known_migrations():
        return DATABASE.failed(_NEWER.format(path=label), _UPGRADE)
    return DATABASE.ok((_SOUND if applied == known_migrations() else _OLDER).format(path=label))


def _inspect(path: Path, *, home: Path) -> Finding:
    folder = path.parent
    if folder == home:  # The server creates the home folder, but no other folder.
        folder = next(parent for parent in path.parents if parent.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        return DATABASE.failed(_UNWRITABLE.format(path=folder), _MAKE_WRITABLE)
    if kind := sqlite_file.network_file_system(path):
        return DATABASE.failed(ON_A_NETWORK.format(path=path, kind=kind), MOVE_TO_A_DISK)
    if not path.exists():
        return DATABASE.ok(_NOT_YET.format(path=path))
    if not os.access(path, os.W_OK):
        return DATABASE.failed(_UNWRITABLE.format(path=path), _MAKE_WRITABLE)
    try:
        sqlite_file.check(path, thoroughly=True)
        applied = sqlite_file.migrations_of(path)
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            return DATABASE.failed(_LOCKED.format(path=path), _CLOSE_IT)
        return DATABASE.failed(_DAMAGED.format(path=path, error=error), _RESTORE)
    if applied <= known_migrations() and (free := shutil.disk_usage(folder).free) < LOW_DISK_BYTES:
        return DATABASE.warning(_LOW_DISK.format(path=path, megabytes=free // 2**20), _MAKE_ROOM)
    return _by_format(applied, str(path))
