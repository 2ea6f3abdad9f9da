"""Checks for a lost or damaged database, at start and daily, and tells the owner of damage without the outbox."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from bot.recovery.loss import NODE, DatabaseLoss, find_loss, is_blank, location_of, recovery_advice
from bot.recovery.records import DatabaseRecord, FoundDamage, name_of
from cards.kit.components import Card, Text
from cards.kit.text import DisplayText
from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home, numbered_in
from core.language import LocalizedText
from feishu.client import FeishuClient
from feishu.errors import FeishuError
from handlers.base.services import Services
from storage.backends import Location, backend_for
from storage.backends.contract import Backend
from storage.db.database import Database
from storage.db.errors import DatabaseDamaged, damage_cause
from storage.restore import IDS_SKIPPED

log = logging.getLogger(__name__)

CHECK_EVERY_SECONDS = 86_400
FIRST_RETRY_SECONDS, MAX_RETRY_SECONDS = 5, 900

TITLE = LocalizedText(en="I have stopped working: my database is damaged", zh="数据库已损坏，我已停止工作")
DAMAGE = LocalizedText(
    en="The database {database} is damaged ({cause}).", zh="数据库 {database} 已损坏（{cause}）。"
)
MEANWHILE = LocalizedText(
    en="I take no message or click, and run no schedule. On {node}, first run `larkwatch stop`.",
    zh="我不再接收消息和点击，也不会运行定时任务。请在 {node} 上先运行 `larkwatch stop`。",
)


async def watch_for_damage(services: Services) -> None:
    """Checks the whole database at each start and then daily, and raises the alarm once damage is found.

    An ordinary query finds damage only where it happens to read.
    """
    backend, clock = services.database.backend, services.clock
    async with asyncio.TaskGroup() as group:
        checking = group.create_task(_check_daily(backend, clock))
        await backend.damage.found.wait()
        checking.cancel()
    cause = backend.damage.cause or ""
    await raise_alarm(services.settings, services.home, clock, cause, owner=services.identity.owner)


async def _check_daily(backend: Backend, clock: Clock) -> None:
    while True:
        try:
            await backend.check()
        except DatabaseDamaged as damaged:
            backend.damage.note(damaged.cause)
        except Refusal as refusal:
            log.warning("The database was not checked today: %s", refusal)
        await clock.sleep(CHECK_EVERY_SECONDS)


async def raise_alarm(
    settings: Settings, home: Home, clock: Clock, cause: str, *, owner: str | None = None
) -> None:
    """Record the damage for the next start, and tell the owner once. It waits for as long as Feishu is out of reach."""
    location = location_of(settings, home)
    backend, name = backend_for(location, NODE), name_of(location, home)
    record = await asyncio.to_thread(DatabaseRecord.of, home, location) or DatabaseRecord()
    if not (record.damage and record.damage.database == name):
        record.damage = FoundDamage(database=name)
        await _save(record, home)
    if record.damage.owner_was_told:
        return
    lines = (
        DAMAGE.format(database=backend.label, cause=cause),
        MEANWHILE.format(node=settings.node_name),
        await recovery_advice(home),
    )
    card = damage_card(lines)
    if await _send(settings, clock, backend, card, owner or settings.owner_open_id, record.damage.uuid):
        record.damage.owner_was_told = True
        await _save(record, home)


def damage_card(lines: Iterable[DisplayText]) -> Card:
    return Card(title=TITLE, summary=TITLE, template="red", body=[Text(line) for line in lines])


async def _send(
    settings: Settings, clock: Clock, backend: Backend, card: Card, owner: str | None, uuid: str
) -> bool:
    app_id, app_secret = settings.credentials()
    content, pause = json.dumps(card.to_json(), ensure_ascii=False), FIRST_RETRY_SECONDS
    async with FeishuClient(
        base_url=settings.open_url, app_id=app_id, app_secret=app_secret, clock=clock
    ) as feishu:
        while True:
            try:
                owner = (
                    owner or await _stored_owner(backend, app_id) or (await feishu.app_info()).owner_open_id
                )
                if not owner:
                    log.warning("Nobody can be told of the damage, since the owner is unknown")
                    return False
                await feishu.send(owner, "interactive", content, uuid=uuid, urgent=True)
            except FeishuError as error:
                log.warning("Cannot tell the owner of the damage: %s", error)
                if not error.retryable:
                    return False
                await clock.sleep(pause)
                pause = min(2 * pause, MAX_RETRY_SECONDS)
            else:
                return True


async def _stored_owner(backend: Backend, app_id: str) -> str | None:
    try:
        return await backend.fact(f"{app_id}:app_owner") or await backend.fact(f"{app_id}:claimed_owner")
    except Refusal as refusal:
        log.debug("The owner cannot be read either: %s", refusal)
        return None


async def _save(record: DatabaseRecord, home: Home) -> None:
    try:
        await asyncio.to_thread(record.save, home)
    except Refusal as refusal:  # The disk may be what has failed, and the owner must still hear.
        log.warning("The damage is not recorded: %s", refusal)


ALARM_SECONDS = 10


@asynccontextmanager
async def guarded_start(settings: Settings, home: Home, clock: Clock) -> AsyncIterator[None]:
    """Wraps the block that opens the database. Raises `Refusal` if the database has been lost or damaged."""
    location = location_of(settings, home)
    backend, name = backend_for(location, NODE), name_of(location, home)
    record = await asyncio.to_thread(DatabaseRecord.of, home, location)
    if record:
        await _keep(record, home)  # A record that was inferred from the log would be lost with the log.
        if loss := await find_loss(location, home):
            raise loss.refusal(settings)
    try:
        if record and name not in record.used and await is_blank(location):
            log.warning(
                "This home folder has used another database, and now starts on the empty %s", backend.label
            )
            await _skip_used_ids(location, home, clock)
        elif record and record.damage and record.damage.database == name:
            await backend.check(thoroughly=True)
        yield
    except Refusal as refusal:
        if not (cause := damage_cause(refusal)):
            raise
        with suppress(TimeoutError):  # The next start tries again.
            async with clock.timeout(ALARM_SECONDS):
                await raise_alarm(settings, home, clock, cause)
        damage = DAMAGE.format(database=backend.label, cause=cause)
        raise DatabaseLoss(damage, await recovery_advice(home)).refusal(settings) from refusal
    await _keep(DatabaseRecord(used={name, *(record.used if record else ())}), home)


async def _keep(record: DatabaseRecord, home: Home) -> None:
    if record != await asyncio.to_thread(DatabaseRecord.load, home):
        await asyncio.to_thread(record.save, home)


async def _skip_used_ids(location: Location, home: Home, clock: Clock) -> None:
    """Makes a new database start its ids above the old one's.

    Otherwise a new session could inherit an old one's folders, or an old card's button could act on a new record.
    """

    def highest() -> int:
        folders = (home.sessions.resolve(), home.workspaces.resolve())
        return max(
            (number for folder in folders for number, _ in numbered_in(folder) if number < 2**30), default=0
        )

    last = await asyncio.to_thread(highest) + IDS_SKIPPED
    async with Database.open(location, clock=clock, node=NODE) as database:
        await database.write(lambda tx: database.backend.skip_ids(tx, last))
