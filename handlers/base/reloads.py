"""For work that a start does once, and that each reload of the settings must do again."""

from collections.abc import Awaitable, Callable

from core.config.settings import Settings
from handlers.base.services import Services

# Signalled on this node when it has reloaded its settings, even if none of them changed.
RELOADED = "reloaded"


async def at_start_and_reloads(work: Callable[[Services], Awaitable[None]], services: Services) -> None:
    done_for: Settings | None = None

    async def step() -> None:
        nonlocal done_for
        # Other things wake every worker too, such as a reconnection to the database.
        if (configured := services.base_settings) is not done_for:
            await work(services)
            done_for = configured

    await services.database.run_worker(RELOADED, step)
