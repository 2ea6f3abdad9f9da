"""Finds an alert's severity."""

import re
from dataclasses import dataclass

from handlers.group_watch.alerts.text.patterns import END, SEP, pattern

# Worst first. Steps that one monitor tells apart stay apart, or an escalation would pass for a repeat.
_SEVERITY_NAMES = {
    "p0": "p0 s0 sev0 0级",
    "emergency": "emergency disaster fatal 紧急 致命 灾难",
    "critical": "critical crit 严重",
    "p1": "p1 s1 sev1 一级 1级",
    "high": "high major 重要 高危 高",
    "error": "error 错误",
    "p2": "p2 s2 sev2 二级 2级",
    "medium": "medium average moderate 一般严重 一般 中危 中等 中",
    "warning": "warning warn 警告 预警",
    "p3": "p3 s3 sev3 三级 3级",
    "low": "low minor 次要 低危 低",
    "p4": "p4 s4 sev4 四级 4级",
    "info": "info information informational notice 提示 提醒 信息",
    "p5": "p5 s5 sev5",
}
_LEVELS = {name: level for level, names in _SEVERITY_NAMES.items() for name in names.split()}
_ANY_SEVERITY = "|".join(sorted(_LEVELS, key=len, reverse=True))
# Without a label, S3 is a service, High begins a rule's name, and 信息 heads a section.
_PLAIN = r"p[0-5]|sev[0-5]|emergency|disaster|fatal|critical|crit|error|warning|warn|info|紧急|致命|严重|重要|次要|警告"
_SEVERITY_LABEL = (
    r"(?:\b(?:alert |alarm )?(?:severity(?: level)?|level(?: status)?|priority)"
    r"|(?:告警|报警|事件)?(?:级别状态|级别|等级|严重程度|严重性|优先级))"
)
_LEVEL_ICON = "[🔴🟠🟡🔵⚠🚨❗]"
_LABELLED = pattern(rf"{_SEVERITY_LABEL}{SEP}(?:{_LEVEL_ICON} ?)?({_ANY_SEVERITY}){END}(?![一-鿿])")
_BRACKETED = pattern(rf"\[ ?({_PLAIN})(?:告警|报警)? ?\]")
_HEADING = pattern(
    rf"\A\W{{0,8}}?({_PLAIN}|s[0-5](?= - $| - \S.*+\n级别))(?: ?:| - | \| |级?告警|级?报警| alert\b|$)"
)
_UPPERCASE_SEVERITY = re.compile(r"(?<![^ \n])(CRITICAL|WARNING)(?![^ \n:!])")
_GROUP_LABELS = pattern(r"\A[^\n(]{0,200}+\([^\n()]{1,300}+\)")


@dataclass(frozen=True)
class Severity:
    rest: str
    level: str | None
    particulars: tuple[str, ...]
    """Each level in turn when they differ, since it matters which alert of a group has which."""


def extract_severity(text: str) -> Severity:
    found: list[str] = []

    def take(match: re.Match[str]) -> str:
        found.append(_LEVELS[match[1].lower()])
        return " "

    def without_echo(title: re.Match[str]) -> str:
        """Removes the severity from an Alertmanager title, which lists the values of all labels."""
        return re.sub(
            r"(?<=[( ])\w++(?=[ )])", lambda word: "" if _LEVELS.get(word[0]) in found else word[0], title[0]
        )

    for marker in (_LABELLED, _BRACKETED, _HEADING, _UPPERCASE_SEVERITY):
        text = marker.sub(take, text)
    text = _GROUP_LABELS.sub(without_echo, text)
    worst = next((level for level in _SEVERITY_NAMES if level in found), None)
    return Severity(text, worst, tuple(found) if len(set(found)) > 1 else ())
