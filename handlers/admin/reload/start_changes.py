"""Records the edits of the configuration that a restart applies, as a reload records its own."""

from pydantic import RootModel

from core.config.changes import shown_values
from core.config.settings import Settings
from handlers.base.audit import BY_SERVER, record_change
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.repositories import facts

Configured = RootModel[dict[str, str]]


async def record_edits(tx: Transaction, services: Services) -> None:
    """Only values that may be shown are stored, so an edit of any other goes unrecorded."""
    settings = services.base_settings
    before, after = await facts.get(_key(services), Configured), shown_values(settings)
    if before:
        await record_change(
            tx,
            services.clock,
            BY_SERVER,
            "settings",
            "changed",
            settings.node_name,
            before=before.root,
            after=after,
        )
    await remember_settings(tx, services, settings)


async def remember_settings(tx: Transaction, services: Services, settings: Settings) -> None:
    await facts.set(tx, _key(services), Configured(shown_values(settings)))


def _key(services: Services) -> str:
    return f"settings of {services.database.node}"
