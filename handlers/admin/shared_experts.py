"""Finds the experts that others can reach, and at a start or a reload tells the owner of any that cannot work."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from core.config.groups import Execution
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import Expert, Isolation, ResolvedExpert
from core.home import Home
from core.language import LocalizedText, joined
from core.secret_store import digest_of
from handlers.access.group_settings import (
    resolve_expert,
    resolve_group_expert,
    resolve_watch_expert,
    watch_settings,
)
from handlers.access.isolation import isolation_for
from handlers.base.notices import notify_owner
from handlers.base.services import Services
from sessions.confinement.checks import readiness_of
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import Access, Group
from storage.repositories import facts

GUESTS = LocalizedText(en="guests", zh="访客")
OPEN_GROUPS = LocalizedText(en="open groups", zh="开放协作的群")
WATCHED_GROUPS = LocalizedText(en="watched groups", zh="值守的群")
COMMENTS = LocalizedText(en="document comments", zh="文档评论")


@dataclass(frozen=True)
class SharedExpert:
    name: str
    expert: Expert
    """The expert's settings, with the runtime and the model that a group chose for it."""
    isolation: Isolation
    audience: LocalizedText


GUESTS_EXPERTS = (
    f"SELECT DISTINCT expert, NULL FROM person WHERE access = '{Access.ALLOWED}'",
    f"SELECT NULL, other_experts FROM person WHERE access = '{Access.ALLOWED}'"
    " UNION SELECT NULL, experts FROM guest_group",
)
"""Two queries, since doctor may read a database that has yet to be upgraded, where only the first works."""


def guests_experts_in(rows: Iterable[Sequence[str | None]]) -> set[str]:
    """The experts that people and groups were given, from the rows of `GUESTS_EXPERTS`."""
    return {name for first, others in rows for name in (first, *json.loads(others or "[]")) if name}


def find_shared_experts(
    settings: Settings, guests_experts: Iterable[str], groups: Iterable[Group]
) -> list[SharedExpert]:
    """Lists the experts that others can use and that may run on this node.

    `guests_experts` are the experts that the owner chose when letting someone in.
    """
    audiences: defaultdict[tuple[str, str, str | None], dict[LocalizedText, None]] = defaultdict(dict)
    for worker, audience in _reached(settings, guests_experts, groups):
        if settings.experts[worker.expert].node in (None, settings.node_name):
            audiences[worker.expert, worker.profile.runtime, worker.profile.model][audience] = None
    return [
        SharedExpert(
            name,
            settings.experts[name].model_copy(update={"runtime": runtime, "model": model}),
            isolation_for(settings, name, restricted=True),
            LocalizedText(en=", ".join(one.en for one in who), zh="、".join(one.zh for one in who)),
        )
        for (name, runtime, model), who in audiences.items()
    ]


def _reached(
    settings: Settings, guests_experts: Iterable[str], groups: Iterable[Group]
) -> Iterator[tuple[ResolvedExpert, LocalizedText]]:
    named = [(name, GUESTS) for name in sorted(guests_experts)]
    if settings.allow_users or settings.private_chats == "everyone":
        named.append((settings.guests_expert, GUESTS))
    if settings.document_comments:
        # The owner's own comments too, since others can edit the document.
        named.append((settings.owners_expert, COMMENTS))
    if settings.document_comments and settings.comment_authors and settings.comment_authors_expert:
        named.append((settings.comment_authors_expert, COMMENTS))
    # Skip a setting that names a removed expert or runtime: it starts no work, and whoever asks is told why.
    for name, audience in named:
        with suppress(Refusal):
            yield resolve_expert(settings, Execution(expert=name)), audience
    for group in groups:
        with suppress(Refusal):
            if group.collaboration or group.watched_since:
                yield (
                    resolve_group_expert(settings, group),
                    OPEN_GROUPS if group.collaboration else WATCHED_GROUPS,
                )
        with suppress(Refusal):
            if group.watched_since and watch_settings(settings, group).enabled:
                yield resolve_watch_expert(settings, group), WATCHED_GROUPS


TITLE = LocalizedText(
    en="An expert that others can reach needs your attention", zh="有他人可以使用的专家需要你处理"
)
REFUSED = LocalizedText(
    en="The expert {name} cannot work for {audience}. {why}", zh="专家 {name} 无法为{audience}工作。{why}"
)
LIMITED = LocalizedText(
    en="The expert {name} works for {audience} without its stdio MCP servers. {why}",
    zh="专家 {name} 为{audience}工作时无法使用它的 stdio MCP 服务。{why}",
)
ON_NODE = LocalizedText(en="This is on the node {node}.", zh="所在节点：{node}。")


async def notify_unready_experts(services: Services) -> None:
    await services.identity.known.wait()
    problems = await _problems(services.settings, services.home, services.database)
    causes = await services.database.with_retry(lambda: facts.get(_key(services.database), str))
    told = set((causes or "").split())
    if services.identity.owner and problems.keys() != told:
        await services.database.write_with_retry(bind(_notify, services, problems, told))


async def _problems(settings: Settings, home: Home, database: Database) -> dict[str, LocalizedText]:
    """Returns the shared experts' problems, keyed by a digest of the expert and the cause, but not of who uses it."""
    with_retry = database.with_retry
    guests = guests_experts_in(
        [row for query in GUESTS_EXPERTS for row in await with_retry(partial(sql.rows, query))]
    )
    problems = {}
    for exposure in find_shared_experts(settings, guests, await with_retry(Group.all)):
        found = await asyncio.to_thread(readiness_of, settings, home, exposure.expert, exposure.isolation)
        if why := found.obstacle or found.limitation:
            problems[digest_of(f"{exposure.name} {why.en}")] = (
                REFUSED if found.obstacle else LIMITED
            ).format(name=exposure.name, audience=exposure.audience, why=why)
    return problems


async def _notify(
    tx: Transaction, services: Services, problems: dict[str, LocalizedText], told: set[str]
) -> None:
    """Tells the owner of new problems. A solved problem is forgotten, so that it is reported again if it returns."""
    await facts.set(tx, _key(services.database), " ".join(problems))
    if news := {cause: words for cause, words in problems.items() if cause not in told}:
        node = [ON_NODE.format(node=services.settings.node_name)] * services.database.roster.is_shared
        detail = joined([*news.values(), *node], "\n\n")
        await notify_owner(
            tx, services, f"{_key(services.database)} {digest_of(' '.join(news))[:16]}", TITLE, detail
        )


def _key(database: Database) -> str:
    return f"unready experts {database.node}"
