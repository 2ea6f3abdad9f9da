"""Stores the settings that were changed in `/menu`, and puts them into effect."""

from core.config.overrides import OVERRIDES, Overrides, Values
from core.config.settings import Settings
from core.language import LocalizedText
from handlers.base.audit import ChangedBy, record_change
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from sessions.updates import AccessChanged
from storage.db.transaction import Transaction
from storage.repositories import facts

LAPSED = LocalizedText(en="Settings from /menu no longer apply", zh="/menu 里的部分设置已失效")
BECAUSE = LocalizedText(
    en="The configuration has changed, so its own values count again: {keys}.",
    zh="配置已修改，以下各项恢复为配置里的值：{keys}。",
)


async def restore_overrides(tx: Transaction, services: Services) -> None:
    """Applies the stored overrides that are still valid. It runs at start, before `services.settings` has any."""
    await apply_overrides(tx, services, services.base_settings)


async def apply_overrides(
    tx: Transaction, services: Services, configured: Settings
) -> tuple[list[str], list[str]]:
    """`configured` is `services.base_settings` once this is committed. Returns the keys that hold, and that lapsed."""
    stored = await _stored()
    holding = stored.still_valid(configured)
    different: list[str] = []
    if lapsed := [key for key in stored.by_key if key not in holding.by_key]:
        await facts.set(tx, OVERRIDES, holding)
        tx.signal_others(OVERRIDES)
        if different := [key for key in lapsed if stored.values[key] != getattr(configured, key)]:
            detail = BECAUSE.format(keys=", ".join(different))
            await notify_owner(tx, services, "overrides lapsed", LAPSED, detail)
    await _put_into_effect(tx, services, configured, holding.values)
    return list(holding.by_key), different


async def save_overrides(tx: Transaction, services: Services, changes: Values, by: ChangedBy) -> None:
    """Stores and applies changed settings, which the caller has validated. Other nodes run `follow_overrides`."""
    before = {key: getattr(services.settings, key) for key in changes}
    await record_change(tx, services.clock, by, "settings", "changed", before=before, after=changes)
    changed = (await _stored()).with_changes(services.base_settings, changes)
    await facts.set(tx, OVERRIDES, changed)
    await _put_into_effect(
        tx, services, services.base_settings, changed.still_valid(services.base_settings).values
    )
    tx.signal_others(OVERRIDES)


async def follow_overrides(services: Services) -> None:
    """Applies the overrides that other nodes save, each time that one signals `OVERRIDES`."""

    async def read(tx: Transaction) -> None:
        holding = (await _stored()).still_valid(services.base_settings)
        _apply_after_commit(tx, services, holding.values)

    if services.database.roster.is_shared:
        await services.database.run_worker(OVERRIDES, lambda: services.database.write(read))


async def _stored() -> Overrides:
    return await facts.get(OVERRIDES, Overrides) or Overrides()


async def _put_into_effect(tx: Transaction, services: Services, configured: Settings, values: Values) -> None:
    await services.sessions.announce(tx, AccessChanged(configured.model_copy(update=values)))
    _apply_after_commit(tx, services, values)


def _apply_after_commit(tx: Transaction, services: Services, values: Values) -> None:
    """`values` are all the overrides there are: a setting that has none goes back to what is configured."""

    def apply() -> None:
        services.settings = services.base_settings.model_copy(update=values)

    tx.after_commit(apply)
