"""The worker that runs the lookups which editors have requested, and redraws the forms that wait for them."""

import logging
from functools import partial

from core.experts import Profile
from core.secret_store import SecretStore
from handlers.admin.menu.group_editor import redraw_waiting_forms
from handlers.admin.menu.lookups import (
    LOOKUPS,
    REQUEST_PREFIX,
    Lookup,
    ModelList,
    known_models,
)
from handlers.admin.menu.model_command import redraw_waiting_pickers
from handlers.base.listings import list_members
from handlers.base.services import Services
from sessions.runtimes.contract import AgentFailure
from sessions.runtimes.model_options import model_options_of
from storage.cluster.roster import NodeInfo
from storage.db.database import Database
from storage.db.lanes import Lanes
from storage.db.transaction import Transaction
from storage.models import Node
from storage.repositories import facts

log = logging.getLogger(__name__)

MAX_CONCURRENT_LOOKUPS = 3
TIMEOUT_SECONDS = {"acp": 60, "model": 15}


async def run_lookups(services: Services) -> None:
    lanes = Lanes(services.database, LOOKUPS, width=MAX_CONCURRENT_LOOKUPS)

    async def start_lookups() -> None:
        for lookup in (await facts.with_prefix(REQUEST_PREFIX, Lookup)).values():
            if (
                not lanes.full
                and lookup.request_key not in lanes.busy
                and not await _is_for_another_node(services.database, lookup)
            ):
                lanes.start(lookup.request_key, partial(_look_up_once, services, lookup))

    try:
        await services.database.run_worker(LOOKUPS, start_lookups)
    finally:
        await lanes.close()


async def _is_for_another_node(database: Database, lookup: Lookup) -> bool:
    if not database.roster.others:
        return False
    able = [
        node.id for node in await Node.filter(online=True) if lookup.runtime in NodeInfo.of(node).runtimes
    ]
    return bool(able) and database.node not in able


async def _look_up_once(services: Services, lookup: Lookup) -> None:
    async with services.database.exclusively(lookup.request_key) as waited:
        if not waited:
            await _look_up(services, lookup)


async def _look_up(services: Services, lookup: Lookup) -> None:
    found = await (
        _models(services, lookup)
        if lookup.runtime
        else list_members(services.clock, services.feishu, lookup.chat_id)
    )
    if found.problem:
        log.info("Could not list the %s: %s", lookup.key, found.problem)

    async def store(tx: Transaction) -> None:
        await facts.set(tx, lookup.key, found)
        # If the request has since changed to another model, keep it: its editors wait for that lookup.
        if await facts.get(lookup.request_key, Lookup) == lookup:
            await facts.delete(tx, lookup.request_key)
            await redraw_waiting_forms(tx, services, lookup)
            await redraw_waiting_pickers(tx, services, lookup)

    await services.database.write(store)


async def _models(services: Services, lookup: Lookup) -> ModelList:
    """Asks a runtime for its models. If that fails, it returns the previous list with the problem."""
    known, name = await known_models(lookup), lookup.runtime or ""
    if not (runtime := services.settings.runtimes.get(name)) or runtime.kind == "watch":
        return ModelList(problem=f"The runtime {name} is no longer in the settings.")
    try:
        async with services.clock.timeout(TIMEOUT_SECONDS[runtime.kind]):
            offers = await model_options_of(
                Profile(runtime=name, model=lookup.model or None),
                runtime,
                SecretStore(services.home),
                services.clock,
            )
    except AgentFailure as failure:
        return known.model_copy(update={"problem": str(failure)})
    except TimeoutError:
        return known.model_copy(
            update={"problem": f"{name} gave no answer in {TIMEOUT_SECONDS[runtime.kind]} seconds."}
        )
    efforts = known.efforts | {lookup.model: offers.efforts}
    return ModelList(names=offers.models, efforts=efforts, listed_at=services.clock.now())
