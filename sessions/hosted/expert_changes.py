"""Carries a change of an expert into the sessions that began with it, which keep their conversations.

A session's profile may hold what a group, a task or the owner chose in place of the expert's. So only a value that
was the expert's follows it, and each node stores its experts as it last had them, to tell which those are.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import BaseModel

from core.config.settings import Settings
from core.experts import WATCH, Profile
from sessions.hosted.permissions import widens
from storage.db import sql
from storage.db.transaction import Transaction
from storage.repositories import facts, session_rows

OF_ANY_RUNTIME = ("instructions", "activity", "sleep_after_seconds")
OF_ONE_RUNTIME = ("model", "reasoning_effort")


class KnownExpert(BaseModel, frozen=True):
    profile: Profile
    kind: str
    """The kind of its runtime."""

    def passes_context_to(self, other: "KnownExpert") -> bool:
        """The built-in agent's context is ours, and suits any endpoint. A coding agent's is in its own files."""
        return self.profile.runtime == other.profile.runtime or self.kind == other.kind == "model"


class KnownExperts(BaseModel, frozen=True):
    by_name: dict[str, KnownExpert] = {}

    @classmethod
    def of(cls, settings: Settings) -> "KnownExperts":
        return cls(
            by_name={
                name: KnownExpert(profile=expert.profile(), kind=settings.runtimes[expert.runtime].kind)
                for name, expert in settings.experts.items()
                if expert.runtime != WATCH
            }
        )


@dataclass(frozen=True)
class ExpertChange:
    old: KnownExpert
    new: KnownExpert

    def applied_to(self, profile: Profile) -> Profile:
        old, new, fields = self.old.profile, self.new.profile, list(OF_ANY_RUNTIME)
        if profile.runtime == old.runtime and self.old.passes_context_to(self.new):
            if old.runtime == new.runtime:
                fields += OF_ONE_RUNTIME
            elif profile.model == old.model:  # A group's own model belongs to the old endpoint.
                fields += ["runtime", *OF_ONE_RUNTIME]
        followed = (name for name in fields if getattr(profile, name) == getattr(old, name))
        return profile.model_copy(update={name: getattr(new, name) for name in followed})


async def update_sessions(tx: Transaction, node: str, settings: Settings) -> dict[str, ExpertChange]:
    """Returns the experts that have changed since this node last took up settings."""
    key = f"experts of {node}"
    known = (await facts.get(key, KnownExperts) or KnownExperts()).by_name
    current = KnownExperts.of(settings).by_name
    changes = {
        name: ExpertChange(known[name], new) for name, new in current.items() if known.get(name, new) != new
    }
    for name, change in changes.items():
        await _update_sessions_of(tx, name, change)
    # A removed expert is remembered, since its sessions go on if it is put back.
    if known | current != known:
        await facts.set(tx, key, KnownExperts(by_name=known | current))
    return changes


def left_to_new_sessions(old: Settings, new: Settings) -> Iterator[str]:
    """The changed settings that no existing session takes up. It keeps its place, and never gains a right."""
    before, after = KnownExperts.of(old).by_name, KnownExperts.of(new).by_name
    for name in (name for name in after if name in before):
        was, now = before[name].profile, after[name].profile
        is_left = {
            "runtime": not before[name].passes_context_to(after[name]),
            "workspace": was.workspace != now.workspace,
            "node": was.node != now.node,
            "permissions": widens(now.permissions, was.permissions),
            "allow": not set(now.allow) <= set(was.allow),
            "approvers": (was.approvers, now.approvers) == ("owner", "requester"),
        }
        yield from (f"experts.{name}.{field}" for field, holds in is_left.items() if holds)


async def _update_sessions_of(tx: Transaction, expert: str, change: ExpertChange) -> None:
    by_profile: defaultdict[str, list[int]] = defaultdict(list)
    for session_id, stored in await sql.rows(
        "SELECT id, CAST(profile AS TEXT) FROM session WHERE expert = ?", expert
    ):
        by_profile[stored].append(session_id)
    for stored, ids in by_profile.items():
        profile = Profile.model_validate_json(stored)
        if (updated := change.applied_to(profile)) != profile:
            await session_rows.set_profile(tx, ids, updated, forgets_model=updated.runtime != profile.runtime)
