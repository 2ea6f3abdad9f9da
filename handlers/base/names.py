"""Turns the name of a person or a group into its id, wherever an id is asked for.

A refusal lists other people's names, so resolve names only for a caller without limits.
"""

import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from core.errors import Refusal
from core.language import LocalizedText, joined, quoted
from handlers.base.directory import private_chat_with
from handlers.base.listings import all_known_members, known_groups, list_groups, store_listings
from handlers.base.services import Services
from storage.db import sql
from storage.db.transaction import bind
from storage.fields import storable
from storage.models import Event

Kind = Literal["person", "group", "any"]

PREFIXES: dict[Kind, tuple[str, ...]] = {"person": ("ou",), "group": ("oc",), "any": ("ou", "oc")}
ID = re.compile(r"(ou|oc)_[\w-]{1,120}", re.ASCII)
SEPARATOR = re.compile(r"[,，、;；\n]|\s(?=[@＠])|(?<![\w-])(o[ucm]_[\w-]+)", re.ASCII)
FRESH_FOR = timedelta(minutes=10)
MAX_LISTED = 8

_UNKNOWN: dict[Kind, LocalizedText] = {
    "person": LocalizedText(
        en="Nobody is known as {name}. The bot knows those who have written to it or share a group with it."
        " An open id, which starts with ou_, works for anyone.",
        zh="找不到名为{name}的人。机器人只认识找过它、或与它同群的人，其他人请使用 open id（以 ou_ 开头）。",
    ),
    "group": LocalizedText(
        en="No group is known as {name}: add the bot to it, or give its id, which starts with oc_ and is in the"
        " group's Feishu settings.",
        zh="找不到名为{name}的群。请先把机器人加入该群，或使用群 ID（以 oc_ 开头，可在飞书的群设置里查看）。",
    ),
    "any": LocalizedText(
        en="No group or person is known as {name}: give the name of a group that the bot is in, or of someone in"
        " one, or an id, which starts with oc_ or ou_.",
        zh="找不到名为{name}的群或人。请填写机器人所在群的名称、群成员的姓名，或以 oc_、ou_ 开头的 ID。",
    ),
}
_SEVERAL = LocalizedText(
    en="{name} matches several, so give the id of the one you mean: {matches}.",
    zh="{name}对应多个结果，请改用其中一个的 ID：{matches}。",
)
_SIMILAR = LocalizedText(en=" Did you mean {matches}?", zh="你要找的是不是 {matches}？")
_NOT_LISTED = LocalizedText(
    en=" Feishu did not list the bot's groups: {problem}", zh="未能从飞书获取机器人所在的群：{problem}"
)
_MATCH = LocalizedText(en="{name} ({id})", zh="{name}（{id}）")
_MATCH_IN = LocalizedText(en="{name} ({id}, in {group})", zh="{name}（{id}，在群 {group}）")
_MORE = LocalizedText(en="and {count} more", zh="另有 {count} 个")


class NameRefusal(Refusal):
    """A name that stands for nobody, or for several."""


@dataclass(frozen=True)
class Named:
    id: str
    name: str
    group: str = ""
    """For a person, the name of a group that they are in, which tells namesakes apart."""

    @property
    def label(self) -> LocalizedText:
        return (_MATCH_IN if self.group else _MATCH).format(name=self.name, id=self.id, group=self.group)


def folded(name: str) -> str:
    """A name without the differences of case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


async def resolve_name(services: Services, typed: str, kind: Kind, *, argument: str | None = None) -> str:
    """The id that `typed` is or names. Raises `NameRefusal`.

    It may ask Feishu, so within a write use `choose_by_name`.
    """
    if given := as_id(typed, kind):
        return given
    is_fresh = (await known_groups()).is_newer_than(FRESH_FOR, services.clock.now())
    if not (is_fresh and _called(typed, await known_names(kind))):
        listings = await list_groups(services.clock, services.feishu, with_members=kind != "group")
        await services.database.write(bind(store_listings, listings))
    known, problem = await known_names(kind), (await known_groups()).problem
    return choose_by_name(typed, kind, known, problem=problem, argument=argument)


async def resolve_chat(services: Services, typed: str, *, argument: str | None = None) -> str:
    """The chat that `typed` is or names: a group, or a person's private chat (their open id, until they have one)."""
    found = await resolve_name(services, typed, "any", argument=argument)
    return (await private_chat_with(found)).chat if found.startswith("ou_") else found


async def resolve_filter(services: Services, typed: str | None) -> str | None:
    """The chat to which a list is narrowed. Whatever events are stored under counts as an id, such as a document."""
    given = storable(typed or "").strip()[:255]
    if not given or given.startswith("oc_") or await Event.exists(chat_id=given):
        return given or None
    return await resolve_chat(services, given, argument="chat_id")


def choose_by_name(
    typed: str, kind: Kind, known: Sequence[Named], *, problem: str | None = None, argument: str | None = None
) -> str:
    """The id of the one among `known` with this name. Part of a name is offered, not taken.

    `problem` is why `known` may be incomplete.
    """
    found, name = _called(typed, known), quoted(_bare(typed))
    if len(found) == 1:
        return found[0].id
    if found:
        raise NameRefusal(_SEVERAL.format(name=name, matches=_listed(found)), argument=argument)
    words = [_UNKNOWN[kind].format(name=name)]
    part = folded(_bare(typed))
    if similar := [one for one in known if part and part in folded(one.name)]:
        words.append(_SIMILAR.format(matches=_listed(similar)))
    elif problem:
        words.append(_NOT_LISTED.format(problem=problem))
    raise NameRefusal(joined(words, ""), argument=argument)


async def chats_named(typed: str) -> list[str]:
    """Every known chat that has this name: a group's own, or that of the person in a private chat."""
    found = [one.id for one in _called(typed, await known_names("any"))]
    return [(await private_chat_with(one)).chat if one.startswith("ou_") else one for one in found]


def split_typed(text: str) -> list[str]:
    """The names and ids in a typed list. A name may hold spaces, so those part only ids and @mentions."""
    parts = (part.strip(" \t\r\u3000\"'[]") for part in SEPARATOR.split(text) if part)
    return list(dict.fromkeys(filter(None, parts)))


def as_id(typed: str, kind: Kind) -> str | None:
    plain = unicodedata.normalize("NFKC", _bare(typed))
    plain = plain.lower() if plain[:2].isupper() else plain
    return plain if ID.fullmatch(plain) and plain.startswith(PREFIXES[kind]) else None


async def known_names(kind: Kind) -> list[Named]:
    """Every group, or everyone, whose name is stored, in the order of their names."""
    groups = await _group_names()
    found = [] if kind == "person" else [Named(chat_id, name) for chat_id, name in groups.items()]
    if kind != "group":
        rows = await sql.rows("SELECT open_id, name FROM person WHERE name IS NOT NULL")
        people = {open_id: Named(open_id, name) for open_id, name in rows}
        for chat_id, members in sorted((await all_known_members()).items()):
            people |= {who: Named(who, name, groups.get(chat_id, "")) for who, name in members.names.items()}
        found += people.values()
    return sorted((one for one in found if one.name), key=lambda one: (folded(one.name), one.id))


async def people_to_pick(*, without: Collection[str | None], most: int) -> list[str]:
    """Everyone's open id. The first `most` are the likeliest, in the order of their names.

    Those are whoever has written in private, and then the members of small groups: a team, before the whole company.
    """
    circle = {peer: 0 for (peer,) in await sql.rows("SELECT peer FROM chat WHERE peer IS NOT NULL")}
    for members in sorted((await all_known_members()).values(), key=lambda one: len(one.names)):
        circle = dict.fromkeys(members.names, len(members.names)) | circle
    everyone = [one.id for one in await known_names("person") if one.id not in without]
    likeliest = set(sorted(everyone, key=lambda who: circle.get(who, 0))[: max(most, 0)])
    return sorted(everyone, key=lambda who: who not in likeliest)


async def _group_names() -> dict[str, str]:
    rows = await sql.rows(
        "SELECT id, name, 0 FROM chat WHERE peer IS NULL UNION ALL SELECT id, name, 1 FROM chat_group ORDER BY 3"
    )
    return {chat_id: name for chat_id, name, _ in rows if name} | (await known_groups()).names


def _bare(typed: str) -> str:
    return typed.strip().strip("\"'“”‘’「」").strip().lstrip("@＠#")


def _called(typed: str, known: Sequence[Named]) -> list[Named]:
    wanted = {folded(typed), folded(_bare(typed))}
    return [one for one in known if folded(one.name) in wanted]


def _listed(found: Sequence[Named]) -> LocalizedText:
    more = [_MORE.format(count=len(found) - MAX_LISTED)] if len(found) > MAX_LISTED else []
    labels = [one.label for one in found[:MAX_LISTED]] + more
    return LocalizedText(en=joined(labels, "; ").en, zh=joined(labels, "；").zh)
