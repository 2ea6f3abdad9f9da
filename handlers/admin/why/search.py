"""Finds events by a message's words, its sender, its date, or by their having no answer."""

import asyncio
import json
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

from core.clock import Clock
from core.config.settings import Settings
from core.errors import Refusal
from core.language import LocalizedText, quoted
from feishu.comments import COMMENT_ADDED
from feishu.events import MESSAGE_RECEIVED
from handlers.admin.why.states import MAY_BE_UNANSWERED, UNANSWERED, event_state
from handlers.admin.why.trail import Trail, event_text, sender_of, trails_of
from handlers.base.paging import ABOVE_EVERY_ID
from storage.db import sql
from storage.db.database import Database
from storage.fields import storable
from storage.models import Event

COMMAND = "/why"
EVENTS_PER_QUERY = 10_000
MAX_EVENTS_SCANNED = 250_000
CANDIDATES_PER_QUERY = 100
MAX_CANDIDATES = 3000
MAX_PATTERNS = 6
MAX_SENDERS = 500

DAYS_AGO = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}
DATE = re.compile(r"(?:([0-9]{4})[-/年])?([0-9]{1,2})[-/月]([0-9]{1,2})日?")
WORDS_AS_STORED = (
    f"LOWER(CASE WHEN type = '{COMMENT_ADDED}'"
    " THEN (SELECT MIN(letter) FROM mail WHERE mail.event_id = event.id) ELSE payload END)"
)
"""SQL for the stored JSON to search. For a comment that is its mailbox item, since its event holds no text."""

NOT_A_DATE = LocalizedText(
    en="{typed} is not a date: write 2027-01-04, 01-04, today or yesterday.",
    zh="{typed}不是日期：请写成 2027-01-04、01-04、今天或昨天。",
)
NOBODY = LocalizedText(
    en="The bot knows nobody by the name {name}. It learns a name only once that person addresses it: try their"
    " open id (ou_…), or the message's words.",
    zh="机器人不认识名为{name}的人。只有对方找过机器人，它才会知道名字：请改用 open id（ou_…）或消息里的文字。",
)


@dataclass(frozen=True)
class Search:
    """The conditions of a search. An event must meet all that are set."""

    words: str = ""
    senders: Sequence[str] = ()
    day: date | None = None
    """The day on which the event was received, in the server's time zone."""
    unanswered: bool = False
    columns: dict[str, str | None] = field(default_factory=dict)
    """Values for the event's own columns, such as `chat_id`."""
    without_sender: str | None = None
    """Leaves out this person's messages, and all events but chat messages of a known sender."""
    before: int = ABOVE_EVERY_ID

    @property
    def is_given(self) -> bool:
        return bool(self.words.strip() or self.senders or self.day or self.unanswered)


@dataclass(frozen=True)
class SearchMatches:
    trails: list[Trail]
    """The newest first."""
    stopped_at: Event | None = None
    """The oldest event that was looked at, if the search had to leave older ones unread."""


def parse_day(settings: Settings, clock: Clock, typed: str | None) -> date | None:
    if not (name := _folded(typed or "").strip()):
        return None
    today = settings.local(clock.now()).date()
    if name in DAYS_AGO:
        return today - timedelta(days=DAYS_AGO[name])
    if match := DATE.fullmatch(name):
        month, day = int(match[2]), int(match[3])
        latest_year = today.year - ((month, day) > (today.month, today.day))
        year = int(match[1] or latest_year)
        try:
            if 1970 <= year < 9999:
                return date(year, month, day)
        except ValueError:
            pass  # Refused below, like any other text that is no date.
    raise Refusal(NOT_A_DATE.format(typed=quoted(typed or "")), argument="date")


async def find_senders(typed: str | None) -> list[str]:
    """Returns sender ids: `typed` if it is an id, else everyone with that name, else everyone whose name holds it."""
    if not (name := storable(typed or "").strip().removeprefix("@")):
        return []
    if name.startswith(("ou_", "cli_")):
        return [name]
    people = await sql.report("SELECT open_id, name FROM person WHERE name IS NOT NULL")
    exact = [open_id for open_id, known in people if _folded(known) == _folded(name)]
    if not (found := exact or [open_id for open_id, known in people if _folded(name) in _folded(known)]):
        raise Refusal(NOBODY.format(name=quoted(name)), argument="sender")
    return found[:MAX_SENDERS]


async def find(settings: Settings, database: Database, search: Search, count: int) -> SearchMatches:
    """Finds the newest `count` matches. It reads a range of events at a time, so that other long reads get a turn."""
    columns = {name: storable(value) for name, value in search.columns.items() if value}
    source = "event INDEXED BY event_by_chat" if "chat_id" in columns else "event"
    scope = ("chat_id = ? AND id >= ? AND id < ?", [columns.pop("chat_id")]) if "chat_id" in columns else None
    within, scope_values = scope or ("id >= ? AND id < ?", [])
    condition, values = _condition(settings, search, columns)
    lowest, before = await _ids_to_read(settings, search)
    trails, scanned, candidates = list[Trail](), 0, 0
    while len(trails) < count and before > lowest:
        if scanned >= MAX_EVENTS_SCANNED or candidates >= MAX_CANDIDATES:
            return SearchMatches(
                trails, await Event.get_or_none(id=before, using_db=database.read_connection)
            )
        edge = await sql.report(
            f"SELECT id FROM {source} WHERE {within} ORDER BY id DESC LIMIT 1 OFFSET ?",
            *(*scope_values, lowest, before, EVENTS_PER_QUERY - 1),
        )
        start = edge[0][0] if edge else lowest
        rows = await sql.report(
            f"SELECT * FROM {source} WHERE {within} AND {condition} ORDER BY id DESC LIMIT ?",
            *(*scope_values, start, before, *values, CANDIDATES_PER_QUERY),
        )
        is_read_through = len(rows) < CANDIDATES_PER_QUERY
        before = start if is_read_through else rows[-1]["id"]
        scanned, candidates = scanned + EVENTS_PER_QUERY * is_read_through, candidates + len(rows)
        some = await trails_of(sql.as_models(Event, rows)) if rows else []
        trails += await asyncio.to_thread(_matching, some, search) if some else []
    return SearchMatches(trails[:count])


async def _ids_to_read(settings: Settings, search: Search) -> tuple[int, int]:
    if not search.day:
        return 0, search.before
    ((first, last),) = await sql.report(
        "SELECT MIN(+id), MAX(+id) FROM event INDEXED BY event_by_time WHERE received_at >= ? AND received_at < ?",
        *_span_of(settings, search.day),
    )
    return (first, min(last + 1, search.before)) if first else (0, 0)


def _span_of(settings: Settings, day: date) -> list[datetime]:
    return [datetime.combine(day + timedelta(days=days), time(), settings.zone) for days in (0, 1)]


def _condition(settings: Settings, search: Search, columns: dict[str, str]) -> tuple[str, list[object]]:
    """SQL that lets through every match, and few other events. Typed text is only ever a bound value."""
    parts: list[tuple[str, Sequence[object]]] = [(f"+{name} = ?", [value]) for name, value in columns.items()]
    if search.day:
        parts.append(("+received_at >= ? AND +received_at < ?", _span_of(settings, search.day)))
    if search.senders:  # One that is undecided, or was set aside, has no sender on record.
        unknown = f"sender_id IS NULL AND +type = '{MESSAGE_RECEIVED}'"
        parts.append((f"(sender_id IN ({sql.slots(search.senders)}) OR ({unknown}))", search.senders))
    if search.words.strip() and COMMAND not in _folded(
        search.words
    ):  # An earlier search holds the same words.
        parts.append(("COALESCE(detail, '') != ?", [COMMAND]))
    if search.words.strip():
        parts.append(("+type IN (?, ?)", [MESSAGE_RECEIVED, COMMENT_ADDED]))
        for spellings in _stored_spellings(search.words):
            either = " OR ".join([f"{WORDS_AS_STORED} LIKE ?"] * len(spellings))
            parts.append((f"({either})", [f"%{one}%" for one in spellings]))
    if search.without_sender:
        parts.append(("+type = ? AND +sender_id != ?", [MESSAGE_RECEIVED, search.without_sender]))
    if search.unanswered:
        parts.append((MAY_BE_UNANSWERED, []))
    return " AND ".join(text for text, _ in parts) or "TRUE", [one for _, given in parts for one in given]


def _stored_spellings(words: str) -> list[tuple[str, ...]]:
    """Returns substrings that a match's JSON must hold, however often it was escaped. None holds a LIKE wildcard."""
    folded = _folded(words)
    plain = sorted(set(re.findall("[a-z0-9]{2,}", folded)), key=len, reverse=True)
    caseless = dict.fromkeys(re.findall("[\u4e00-\u9fff]", folded))
    pieces = [*((piece[:100],) for piece in plain), *((json.dumps(one)[2:-1], one) for one in caseless)]
    return pieces[:MAX_PATTERNS]


def _matching(trails: Sequence[Trail], search: Search) -> list[Trail]:
    wanted = _folded(search.words).split()

    def matches(trail: Trail) -> bool:
        if search.senders and sender_of(trail.event) not in search.senders:
            return False
        if search.unanswered and event_state(trail) not in UNANSWERED:
            return False
        said = _folded(event_text(trail)) if wanted else ""
        return all(word in said for word in wanted)

    return list(filter(matches, trails))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()
