"""Compares a message with an earlier alert: a repeat of it, its recovery, or about something else."""

import re
from datetime import timedelta
from difflib import SequenceMatcher

from handlers.group_watch.alerts.text.fingerprints import ParsedAlert, identifies
from handlers.group_watch.alerts.text.patterns import pattern
from handlers.group_watch.alerts.text.state import BAD_NEWS, GOOD_NEWS

DELIVERY_SLACK = timedelta(minutes=1)
MAX_CLAUSES = 100
"""A longer recovery must have its alert's words exactly, since comparing them takes quadratic time."""

_NAME = re.compile(r"[A-Za-z]\d|\d[A-Za-z]|\w[-./:_]+\w|^/\w|[a-z][A-Z]")
"""Found in a word such as db-03, 10.0.0.1, /data or DiskFull."""
_SUBJECT = pattern(
    r"(?:^| )(?:host(?:name)?|instance|ident|pod|node|service|project|resource|target|job|env(?:ironment)?|cluster"
    r"|region|namespace|主 机|实 例|对 象|节 点|项 目|环 境|集 群|标 签)(?: 名(?: 称)?| name| id| ip)?(?: |$)"
)
_COMMONPLACE = pattern(
    r"\b(?:the|this|it|all|is|are|has|have|been|was|now|again|to|and|service|alert|issue|problem|everything"
    r"|warning|2\d\d)\b|[已经了的]|服务|告警|报警|故障|问题"
)
_BETWEEN_CHINESE = re.compile(r"(?<=[一-鿿]) (?=[一-鿿])")
_CHARACTER_OR_WORD = re.compile(r"[一-鿿]|[^\s一-鿿]++")


def is_repeat(first: ParsedAlert, later: ParsedAlert, elapsed: timedelta) -> bool:
    """Whether `later`, written `elapsed` after `first`, tells of the same outage in the same state."""
    if not first.fingerprint or _identity(first) != _identity(later):
        return False
    if (later.is_sent_once and not later.is_recovery) or (first.days and later.days not in ((), first.days)):
        return False
    if later.is_recovery or later.seconds_lasted is None:
        return True
    # An outage that is younger than the first message is another outage.
    return timedelta(seconds=later.seconds_lasted - (first.seconds_lasted or 0)) + DELIVERY_SLACK >= elapsed


def is_recovery_of(alert: ParsedAlert, recovery: ParsedAlert) -> bool:
    """Whether a recovery is this alert's. It may add, drop or reword a clause, but not name anything else."""
    if not (alert.fingerprint and recovery.fingerprint and recovery.is_recovery) or alert.is_recovery:
        return False
    if alert.fingerprint == recovery.fingerprint:
        return True
    if max(len(alert.clauses), len(recovery.clauses)) > MAX_CLAUSES:
        return False
    known, repeated = _words(*alert.clauses), _words(*recovery.clauses)
    if _names(repeated) - known or (alert.is_group and _names(known) - repeated):
        return False
    shared: list[str] = []
    for change, start, end, new_start, new_end in SequenceMatcher(
        None, alert.clauses, recovery.clauses, autojunk=False
    ).get_opcodes():
        dropped, added = alert.clauses[start:end], recovery.clauses[new_start:new_end]
        if change == "equal" or _is_reworded(dropped, added):
            shared += added
        elif (dropped and start == 0) or not _is_harmless(dropped, added, known, repeated):
            return False
    return identifies(" ".join(shared))


def is_about_another(alert: ParsedAlert, message: ParsedAlert, *, same_sender: bool) -> bool:
    """Whether a message is surely not about this alert's subject, and so cannot be its recovery in other words."""
    # A recovery often has other links than its alert.
    ours, theirs = ({word for word in _words(*one.clauses) if "://" not in word} for one in (alert, message))
    our_names, their_names = _names(ours), _names(theirs)
    shares_a_name = bool(our_names & theirs)
    if our_names and their_names:
        differs = bool(our_names - theirs and their_names - ours)
    else:
        differs = bool(ours - theirs and theirs - ours)
    if not same_sender:
        if our_names:
            return not shares_a_name or (differs and bool(their_names))
        return not _gist(*alert.clauses) & _gist(*message.clauses)
    if not (differs and message.fingerprint) or (shares_a_name and (alert.is_group or message.is_group)):
        return False
    if message.is_firing:
        return bool(their_names) or not shares_a_name
    return ours - our_names == theirs - their_names


def _identity(alert: ParsedAlert) -> tuple[object, ...]:
    return alert.fingerprint, alert.severity, alert.is_recovery, alert.began, alert.signs


def _is_reworded(dropped: tuple[str, ...], added: tuple[str, ...]) -> bool:
    """Whether `added` says what `dropped` did, with good news in place of the bad or just without it."""
    is_milder = _is_good(*added) or _words(*added) <= _words(*dropped)
    return bool(added and dropped) and is_milder and _gist(*added) == _gist(*dropped)


def _is_harmless(
    dropped: tuple[str, ...], added: tuple[str, ...], known: set[str], repeated: set[str]
) -> bool:
    """Whether a recovery may have `added` where its alert had `dropped`. `known` and `repeated` are their words."""
    if any(_SUBJECT.match(clause) and not _gist(clause) <= repeated for clause in dropped):
        return False
    for clause in added:
        is_good, is_new = _is_good(clause), not _gist(clause) <= known
        if dropped and (is_new or not is_good):
            return False
        if not is_good and (BAD_NEWS.search(_joined(clause)) or (is_new and _SUBJECT.match(clause))):
            return False
    return True


def _words(*clauses: str) -> set[str]:
    return set(" ".join(clauses).split())


def _names(words: set[str]) -> set[str]:
    return set(filter(_NAME.search, words))


def _joined(*clauses: str) -> str:
    return _BETWEEN_CHINESE.sub("", " ".join(clauses))


def _is_good(*clauses: str) -> bool:
    return bool(GOOD_NEWS.search(_joined(*clauses)))


def _gist(*clauses: str) -> set[str]:
    """The words that are left without those that tell of a state, and those that any sentence has."""
    text = _joined(*clauses)
    for vocabulary in (GOOD_NEWS, BAD_NEWS, _COMMONPLACE):
        text = vocabulary.sub(" ", text)
    return set(_CHARACTER_OR_WORD.findall(text))
