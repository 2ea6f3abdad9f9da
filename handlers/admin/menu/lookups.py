"""The lists that an editor offers but a click cannot wait for: a runtime's models, and a group's members."""

from datetime import datetime

from pydantic import BaseModel

from cards.admin.group_draft import ExecutionDraft
from core.config.settings import Settings
from handlers.base.listings import MEMBERS_PREFIX
from storage.db.transaction import Transaction
from storage.repositories import facts

# Signalled when a lookup is requested. The work continues in `lookup_worker.run_lookups`.
LOOKUPS = "lookups"
REQUEST_PREFIX = "wanted: "


class ModelList(BaseModel, frozen=True):
    names: list[str] = []
    efforts: dict[str, list[str]] = {}
    """The reasoning efforts on offer, by model. The empty name stands for the runtime's default model."""
    listed_at: datetime | None = None
    problem: str | None = None


class Lookup(BaseModel, frozen=True):
    """A request for a list: a runtime's models if `runtime` is set, or else a group's members."""

    runtime: str | None = None
    model: str = ""
    chat_id: str = ""

    @property
    def key(self) -> str:
        return f"models of {self.runtime}" if self.runtime else MEMBERS_PREFIX + self.chat_id

    @property
    def request_key(self) -> str:
        return REQUEST_PREFIX + self.key


def models_lookup(settings: Settings, draft: ExecutionDraft) -> Lookup | None:
    """Returns the lookup of the draft's models: None for an attached agent, or a runtime no longer in the settings."""
    chosen = draft.execution()
    expert = settings.experts.get(chosen.expert or settings.owners_expert)
    name = chosen.runtime or (expert.runtime if expert else "")
    if name not in settings.runtimes or settings.runtimes[name].kind == "watch":
        return None
    inherited = expert.model if expert and expert.runtime == name else None
    return Lookup(runtime=name, model=chosen.model or inherited or "")


async def known_models(lookup: Lookup) -> ModelList:
    return await facts.get(lookup.key, ModelList) or ModelList()


async def request_lookup(tx: Transaction, lookup: Lookup) -> None:
    """Asks `lookup_worker` for a lookup. The request is stored, so a restart does not leave an editor waiting."""
    await facts.set(tx, lookup.request_key, lookup)
    tx.signal(LOOKUPS)
