"""Finds whether an alert says that it is firing or has recovered."""

import re
from collections import Counter
from dataclasses import dataclass

from handlers.group_watch.alerts.text.patterns import END, FIELD, SEP, pattern
from handlers.group_watch.alerts.text.times import SPAN

_RESOLVED = (
    r"resolved|recovered|recovery|restored|cleared|fixed|ok|up|healthy|normal|success(?:ful)?|succeeded|passed"
    r"|已经?恢复(?:正常)?|恢复正常|恢复|已解决|已解除|解除|正常|成功"
)
_FIRING = (
    r"firing|alerting|triggered|problem|unresolved|down|unhealthy|fail(?:ed|ing|ure)?"
    r"|未恢复|告警中|报警中|持续告警|已?触发|发生|异常|失败|宕机"
)
_ALERT = "(?:告警|报警|故障)"
_VAGUE = f"alarm|alert|attention|{_ALERT}"
_STATE = rf"{_ALERT}?(?:(?P<over>{_RESOLVED})|{_FIRING}|(?P<vague>{_VAGUE})){_ALERT}?(?:通知|提醒|信息)?"
ICON = "[☀-➿⬀-⯿🌀-🫿]"
_ICONS = rf"(?:{ICON}| )"
_STATUS_LABEL = (
    r"(?:(?:alert |alarm |current |build )?(?:status|state)|(?:notification|alert) type"
    r"|(?:告警|报警|当前|事件|构建)?状态|(?:通知|告警)类型)"
)
_MARKERS = (
    pattern(rf"\[{_ICONS}{{0,3}}{_STATE}(?: ?: ?(?P<count>\d{{1,6}}))?(?: ?\]|(?=, resolved:))"),
    pattern(r", (?P<over>resolved):\d{1,6}\]"),
    pattern(rf"\[(?P<count>\d{{1,6}})\] {_STATE}{END}"),
    pattern(rf"(?<!\w){_STATE} ?\((?P<count>\d{{1,6}})\)"),
    pattern(rf"{FIELD}{_STATUS_LABEL}{SEP}{_ICONS}{{0,3}}{_STATE}(?={_ICONS}{{0,3}}(?:$|[,;|)]))"),
    pattern(rf"(?<=\b[sp]\d ){_STATE}$"),
    pattern(r"(?<=\b[sp]\d )(?-i:(?P<over>Recovered|Resolved)|Triggered|Firing)\b"),
    pattern(rf"^\[(?:[\w ]{{0,30}}?|[一-鿿]{{1,10}}(?=(?:告警|恢复)信息))(?P<marker>{_STATE})(?=\]\()"),
    pattern(
        rf"\A{_ICONS}{{0,6}}(?:\[[^\]\n]{{1,30}}\] ?|[sp]\d - )?"
        rf"(?P<marker>(?:alert )?{_STATE}(?: (?:in|after) {SPAN})?)(?: ?[:!]| - | \| |$)"
    ),
    pattern(rf"^{_ICONS}{{0,6}}(?:alerts )?(?:(?P<over>resolved)|firing)(?: alerts)?:?$"),
    pattern(
        r"\A[^\n]{0,300}?(?P<marker>(?<![\w/.-])(?-i:(?:is )?(?:(?P<over>RECOVERY|RECOVERED|RESOLVED|UP|OK)"
        rf"|PROBLEM|FIRING|DOWN))){END}(?! (?:by |to )?\d)"
    ),
    pattern(
        r"\A[^\n]{0,300}?(?P<marker>(?P<over>(?:\b(?:is|has|has been|was) |- )(?:resolved|recovered)"
        rf"|\bis (?:back )?up(?: again)?|(?:is )?back to normal|{_ALERT}?已经?恢复(?:正常)?|恢复正常"
        rf"|{_ALERT}(?:恢复|解除)(?:通知)?|恢复通知)"
        rf"|\bis (?:firing|alerting|down)|- (?:firing|triggered)|(?:发生|触发){_ALERT}|{_ALERT}触发"
        rf"|(?P<vague>{_ALERT}通知)){END}(?:[.。!]? ?{ICON}?$|[.。!] )"
    ),
)
_NOT_RESOLVED = pattern(
    r"(?:\bnot|n't|\bnever|\bpartially|\bpartly) (?:yet |been |fully |be ){0,3}(?:recover|resolv|clear|back\b)"
    r"|\bnot (?:ok|up|healthy|normal|fixed|restored)\b|[不未非](?:正常|成功)"
    r"|\bunre(?:solved|covered)|\brecovery:? (?:has )?(?:fail|in progress|pending)|\bfailed to recover"
    r"|\bstill (?:firing|down|failing)|(?:未|没有?|无法|不能|部分|是否|等待)[一-鿿]{0,3}(?:恢复|解决|解除)"
    r"|恢复(?:失败|中|异常|超时)|(?:预计|将|之?后)[^\n,。]{0,12}恢复|\b(?:when|until|once|if) (?:it|this) "
    r"(?:is|has) re"
)
_ALL_CLEAR = pattern(r"\A(?:[✅✔🟢💚]|[^\n:]{1,300}+(?<=[✅✔🟢💚])$)")
_HEAD_NOISE = pattern(rf"{_ALERT}(?:通知)?$")
_ADVICE = pattern(r"(?:请|烦请)(?:及时|尽快|立即)?(?:处理|关注|查看|排查)[。!]?$")
_FIRST_WORD = pattern(r"^[^\s:=]{1,40}")
GOOD_NEWS = pattern(
    r"\b(?:resolved?|recover(?:ed|y)?|restored|clear(?:ed)?|fixed|ok(?:ay)?|up|healthy|normal(?:ly)?|back|online|fine"
    r"|success(?:ful(?:ly)?)?|succeeded|passed|closed|ended|no longer)\b"
    r"|恢复|正常|解决|解除|成功|[✅✔🟢💚]"
)
BAD_NEWS = pattern(
    r"\b(?:down|fail(?:s|ed|ing|ure)?|timeout|timed out|unreachable|unavailable|offline|critical"
    r"|corrupt\w{0,4}|crash\w{0,3})\b"
    r"|(?:error|exception)s?\b|失败|异常|宕机|超时|不可用|错误"
)


@dataclass(frozen=True)
class FiringStatus:
    rest: str
    is_recovery: bool
    is_firing: bool
    """It says that all of it is firing."""
    size: int
    """How many alerts it holds, as far as its markers tell."""
    particulars: tuple[str, ...] = ()
    """What the markers say of a group of alerts that its text does not."""


def extract_status(text: str, *, has_alarming_icon: bool) -> FiringStatus:
    found: list[Counter[str]] = []
    sizes = [1]

    def take(match: re.Match[str]) -> str:
        parts = match.groupdict()
        found[-1]["over" if parts["over"] else "vague" if parts.get("vague") else "firing"] += 1
        sizes.append(int(parts.get("count") or 0))
        if not parts.get("marker"):
            return ""
        ends_sentence = match[0].endswith(" ") and match[0][-2] in ".。!"
        return match.string[match.start() : match.start("marker")] + (". " if ends_sentence else " ")

    rest = text
    for marker in _MARKERS:
        found.append(Counter())
        rest = marker.sub(take, rest)
    states = sum(found, Counter[str]())
    size = max(*sizes, *(kind.total() for kind in found))
    # "Alert" may be a fixed title. It means firing only where the same kind of marker also says "resolved".
    is_firing = bool(states["firing"]) or any(kind["vague"] and kind["over"] for kind in found)
    is_over = bool(states["over"] or (_ALL_CLEAR.match(text) and not (is_firing or has_alarming_icon)))
    if is_over and (is_firing or _NOT_RESOLVED.search(text)):
        # It is not a full recovery. Keep the markers, since which part has recovered identifies the alert.
        return FiringStatus(text, is_recovery=False, is_firing=False, size=max(size, 2))
    # A group that grows has a new member, even if the message does not list them.
    is_listed = size <= max(Counter(_FIRST_WORD.findall(rest)).values(), default=1)
    title, newline, body = rest.strip().partition("\n")
    rest = _ADVICE.sub("", _HEAD_NOISE.sub("", title.strip()) + newline + body)
    is_firing = is_firing or bool(states["vague"] and not (is_over or GOOD_NEWS.search(rest)))
    return FiringStatus(rest, is_over, is_firing, size, () if is_listed else (f"{size} alerts",))
