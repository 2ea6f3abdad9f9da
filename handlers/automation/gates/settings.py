"""A gate's settings, and the saved queries that each caller may choose for one."""

from datetime import timedelta
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from core.caller import Caller
from core.coercions import object_or_field
from core.config.queries import NO_GATE, Query
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH
from core.language import LocalizedText, quoted
from core.operation import Arguments, Result
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights
from handlers.access.creators import Creator
from handlers.base.services import Services
from scheduler.durations import format_duration, parse_duration

FireOn = Literal["set", "updates"]
MAX_FIRES_PER_DAY = 1440


class Gate(BaseModel, frozen=True):
    query: str
    fire_on: FireOn = "set"
    max_per_day: int = 2
    min_gap_seconds: int = 6 * 3600


class GateChanges(Arguments):
    query: str | None = None
    """A saved query's name. `none` removes the gate."""
    fire_on: FireOn | None = None
    """`set` (the default): items came or went. `updates`: also when one is updated."""
    max_per_day: int | None = Field(default=None, ge=1, le=MAX_FIRES_PER_DAY)
    """By default, 2."""
    min_gap: str | None = None
    """Between fires. By default, `6h`."""


GateArgument = Annotated[GateChanges, object_or_field("query")]


class GateRecord(Result):
    query: str
    fire_on: FireOn
    max_per_day: int
    min_gap: str


class CheckRecord(Result):
    checked_at: str
    decision: str
    """`fired`, `empty`, `unchanged`, `too_soon`, `daily_limit` or `failed`."""
    description: str
    matches: int | None = None


MAX_GATE_GAP = timedelta(days=366)

UNKNOWN = LocalizedText(
    en="There is no saved query {name} that may be used here. Those that may: {names}."
    " The owner saves and shares queries in config.toml.",
    zh="这里没有可用的查询{name}。可用的查询：{names}。查询由所有者在 config.toml 里保存和共享。",
)
NONE = LocalizedText(en="none", zh="无")
NO_QUERY = LocalizedText(
    en="It has no gate yet: name a saved query.", zh="还没有设置运行条件，请先选择一个查询。"
)
NO_UPDATES = "The query {name} has no updated_path, so it cannot tell updates: fire on `set`, or give it one."
CANNOT_TELL_UPDATES = LocalizedText(
    en="The query {name} has no updated_path in config.toml, so it can only tell when items come or go.",
    zh="查询 {name} 没有设置 updated_path，无法发现条目更新。请改为只看条目增减，或补上这项设置。",
)
LONG_GAP = LocalizedText(en="The gap can be a year at most.", zh="间隔最长为一年。")
MUST_RECUR = LocalizedText(
    en="A gate needs a recurring schedule: give it such a rule, or set the gate to none.",
    zh="只有重复运行的定时任务才能设置运行条件。请修改时间，或去掉运行条件。",
)
MUST_BE_FRESH = (
    "A gate needs a fresh session for each run: a subtask, or a session-prompt with new-session-per-run."
    " Change that, or set the gate to none."
)
NEEDS_NEW_SESSION = LocalizedText(
    en="A gate needs a fresh session for each run: choose a fresh task as the action, or remove the gate.",
    zh="只有每次都用新会话的定时任务才能设置运行条件。请改为每次执行新任务，或去掉运行条件。",
)


def usable_queries(settings: Settings, creator: Creator) -> dict[str, Query]:
    """The saved queries that a creator may use. They use the owner's token, so others get only those shared with
    their expert."""
    if creator.acts_for_owner:
        return settings.queries
    expert = creator.bounds.expert if creator.bounds else WATCH
    return {name: query for name, query in settings.queries.items() if expert in query.shared_with}


def query_for(settings: Settings, creator: Creator, gate: Gate) -> Query:
    """The gate's saved query. One that is not shared is refused as if it did not exist, so its name stays private."""
    usable = usable_queries(settings, creator)
    if gate.query not in usable:
        kind = Refusal if creator.acts_for_owner else NeedsOwnerRights
        raise kind(UNKNOWN.format(name=quoted(gate.query), names=", ".join(usable) or NONE), argument="gate")
    if gate.fire_on == "updates" and not usable[gate.query].tells_updates:
        raise Refusal(NO_UPDATES.format(name=gate.query), argument="gate").shown_as(
            CANNOT_TELL_UPDATES.format(name=gate.query), argument="gate.fire_on"
        )
    return usable[gate.query]


def changed_gate(before: Gate | None, given: GateChanges | None) -> Gate | None:
    """The gate after the given changes, or None for no gate. Settings that are left out keep their values."""
    if not (given and given.model_fields_set):
        return before
    if not (name := (given.query or (before.query if before else "")).strip()):
        raise Refusal(NO_QUERY, argument="gate")
    if name.lower() == NO_GATE:
        return None
    changes = given.model_dump(exclude_none=True, exclude={"min_gap"}) | {"query": name}
    if given.min_gap:
        changes["min_gap_seconds"] = _gap_seconds(given.min_gap.strip())
    return (before or Gate(query=name)).model_copy(update=changes)


def check_gate(settings: Settings, creator: Creator, gate: Gate, *, recurs: bool, is_fresh: bool) -> None:
    query_for(settings, creator, gate)
    if not recurs:
        raise Refusal(MUST_RECUR, argument="gate")
    if not is_fresh:
        raise Refusal(MUST_BE_FRESH, argument="gate").shown_as(NEEDS_NEW_SESSION, argument="gate")


def gap_of(gate: Gate) -> str:
    return format_duration(timedelta(seconds=gate.min_gap_seconds)) if gate.min_gap_seconds else "0"


def _gap_seconds(typed: str) -> int:
    if not typed.rstrip("smhd").strip("0") and typed.startswith("0"):
        return 0
    try:
        gap = parse_duration(f"{typed}s" if typed.isdecimal() else typed)
    except Refusal as refusal:
        raise Refusal(refusal.phrase, argument="gate.min_gap") from None
    if gap > MAX_GATE_GAP:
        raise Refusal(LONG_GAP, argument="gate.min_gap")
    return gap // timedelta(seconds=1)


MAX_OFFERED_QUERIES = 20  # The card must also hold what was typed.


def offered_queries(settings: Settings, creator: Creator, gate: Gate | None) -> list[str]:
    """The query names that a form offers. The gate's current one is always included, or saving would remove it."""
    names = [*([gate.query] if gate else []), *usable_queries(settings, creator)]
    return list(dict.fromkeys(names))[:MAX_OFFERED_QUERIES]


def gate_form_fields(gate: Gate | None) -> dict[str, str]:
    if not gate:
        return {}
    limits = {"gate_per_day": str(gate.max_per_day), "gate_gap": gap_of(gate)}
    return {"gate": gate.query, "gate_on": gate.fire_on} | limits


class QueryRecord(Result):
    name: str
    kind: str
    host: str
    description: str | None = None
    search: str | None = None
    within: str | None = None
    """A GitLab project or group."""
    tells_updates: bool
    shared_with: list[str]


class Queries(Result):
    queries: list[QueryRecord]


async def gate_query_list(services: Services, caller: Caller, arguments: Arguments) -> Queries:
    """List the owner's saved queries that you may name in a schedule's `gate`."""
    actor = await Actor.calling(services.sessions, services.identity, caller)
    return Queries(
        queries=[
            QueryRecord(
                name=name,
                kind=query.kind,
                host=query.host,
                description=query.description or None,
                search=query.search or None,
                within=query.project or query.group or None,
                tells_updates=query.tells_updates,
                shared_with=list(query.shared_with),
            )
            for name, query in usable_queries(services.settings, actor.creator).items()
        ]
    )
