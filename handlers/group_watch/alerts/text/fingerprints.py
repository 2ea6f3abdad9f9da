"""Reads a message into what identifies its alert.

Only what is known to change between repeats is left out, and all else identifies: a wrong split costs one
more investigation, while a wrong merge hides an outage.
"""

import hashlib
import re
import unicodedata

from pydantic import BaseModel

from feishu.content.card import GREEN_HEADER
from handlers.group_watch.alerts.text.links import extract_builds, without_volatile_links
from handlers.group_watch.alerts.text.patterns import URL, pattern
from handlers.group_watch.alerts.text.severity import extract_severity
from handlers.group_watch.alerts.text.state import BAD_NEWS, GOOD_NEWS, ICON, extract_status
from handlers.group_watch.alerts.text.times import beginnings, seconds_lasted, whole_days, without_times
from handlers.group_watch.alerts.text.values import reads_zero, without_values

# Feishu's limit for a card or a post. Longer text is a log, and would hold up the event loop.
MAX_ALERT_CHARACTERS = 30_000

_DECORATION = re.compile(r"\*{2,}|`+|^ ?(?:(?:#{1,6}|[-*•]) |> ?){1,4}|^-{3,}$|[\u200b\ufe0f]", re.MULTILINE)
_PICTURE = re.compile(r"\[(?:image (?:image_key=|in a card)[^\[\]\n]*+|image|chart)\]")
_UNREAD = re.compile(
    r"^\[(?:unreadable|unsupported|recalled|forwarded|sticker|red packet|file|audio|video|folder)\b|\[…\]",
    re.MULTILINE,
)
_ICON = re.compile(ICON)
_ALARMING_ICONS = frozenset("🔴❌🔥🚨")
_ICON_BEFORE_A_LABEL = re.compile(rf"(?<=\n)(?:{ICON}[\u200d ]?){{1,4}}")
_CLAUSE_BREAK = re.compile(r"\n|[.!;,] |[。!]")
_TOKEN = re.compile(rf"{URL}|[-/]?[A-Za-z0-9_]++(?:[-./:@]++[A-Za-z0-9_]++)*+|[<>!]=?|==|[≥≤/%]|[^\W_]")
_LABEL = re.compile(
    r"^(?:host|instance|主机|实例|故障主机IP|告警主机)(?= ?[:=\n])", re.IGNORECASE | re.MULTILINE
)
_FILLER = re.compile(
    r"\b(?:alerts?|alarms?|notifications?|notice|new|test|error|warning|button|details|view)\b"
    r"|告警|报警|通知|提醒|监控|异常|详情|查看|[\W\d_]",
    re.IGNORECASE,
)
_ADDRESS = re.compile(r"(?<![\d.])\d{1,3}(?:\.\d{1,3}){3}")
_NUMBERED_NAME = re.compile(r"[A-Za-z]{2}-?\d")
_SENT_ONCE = pattern(r"\AUptimeKuma Alert: |^\[[^\n]{1,200}\] \[🔴 Down\]")
"""Uptime Kuma's messages. By default it never tells of the same outage twice."""


class ParsedAlert(BaseModel, frozen=True):
    fingerprint: str | None = None
    """Shared by an alert, its repeats and a recovery in the same words. None when the text does not say enough."""
    severity: str | None = None
    is_recovery: bool = False
    is_firing: bool = False
    """Nothing in it suggests a recovery, and something says that it is not one."""
    is_group: bool = False
    """It holds several alerts."""
    is_sent_once: bool = False
    """Its sender does not repeat itself, so the same words again are news."""
    days: tuple[str, ...] = ()
    """Dates that may name its subject, although they have a time of day."""
    began: tuple[str, ...] = ()
    """Its start times and problem ids."""
    signs: tuple[str, ...] = ()
    """What else may show its state, such as icons and build numbers. A repeat has the same."""
    seconds_lasted: int | None = None
    clauses: tuple[str, ...] = ()
    """The words that identify it, by line and sentence, with a space between words."""


def parse_alert(text: str) -> ParsedAlert:
    """`text` comes from `feishu.content.text_of`."""
    lines = _plain_lines(text[: MAX_ALERT_CHARACTERS + 1])
    is_card, is_green = lines[:1] == ["[card]"], GREEN_HEADER in lines
    plain, pictures = _PICTURE.subn("", "\n".join(line for line in lines[is_card:] if line != GREEN_HEADER))
    plain = plain.strip()
    icons, plain = _ICON.findall(plain), _ICON_BEFORE_A_LABEL.sub("", plain)
    if max(len(text), len(plain)) > MAX_ALERT_CHARACTERS:
        return ParsedAlert()
    lasting, builds = extract_builds(without_volatile_links(plain))
    status = extract_status(lasting, has_alarming_icon=not _ALARMING_ICONS.isdisjoint(icons))
    severity = extract_severity(_ICON.sub("", status.rest).strip())
    rest = without_values(without_times(severity.rest))
    # A card that could not be fetched is its title alone, and a caption says less than its picture.
    is_partial = (is_card or pictures) and len(plain.split("\n")) < 2
    clauses = tuple(filter(None, (" ".join(_TOKEN.findall(clause)) for clause in _CLAUSE_BREAK.split(rest))))
    identity = " ".join((*clauses, *status.particulars, *severity.particulars))
    digest = hashlib.blake2b(identity.encode(errors="replace"), digest_size=10).hexdigest()
    has_good_news = is_green or status.is_recovery or bool(GOOD_NEWS.search(" ".join((plain, *icons))))
    signs = {"green": is_green, "zero": reads_zero(plain), "firing": status.is_firing}
    return ParsedAlert(
        fingerprint=None if is_partial or _UNREAD.search(plain) or not identifies(rest) else digest,
        severity=severity.level,
        is_recovery=status.is_recovery,
        is_firing=(status.is_firing and not is_green) or (bool(BAD_NEWS.search(plain)) and not has_good_news),
        is_group=status.size > 1 or len(_LABEL.findall(plain)) > 1,
        is_sent_once=bool(_SENT_ONCE.search(plain)),
        days=tuple(whole_days(plain)),
        began=tuple(beginnings(plain)),
        signs=(*builds, *icons, *(sign for sign in signs if signs[sign])),
        seconds_lasted=seconds_lasted(plain),
        clauses=clauses,
    )


def _plain_lines(text: str) -> list[str]:
    """Returns normalised lines without decoration. Runs of spaces are collapsed, so that no pattern backtracks."""
    text = (
        text.replace("：", ": ").replace("，", ", ").replace("【", "[").replace("】", "]").replace("…", "⋯")
    )
    text = unicodedata.normalize("NFKC", text).replace("⋯", "…")[: 2 * MAX_ALERT_CHARACTERS]
    spaced = "\n".join(" ".join(line.split()) for line in text.splitlines())
    lines = (" ".join(line.split()) for line in _DECORATION.sub("", spaced).split("\n"))
    return [line for line in lines if line]


def identifies(rest: str) -> bool:
    words = " ".join(word for word in rest.split() if "://" not in word)
    return (
        bool(_ADDRESS.search(rest) or _NUMBERED_NAME.search(words))
        or len(_FILLER.sub("", words).encode()) >= 5
    )
