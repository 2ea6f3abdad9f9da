"""What the self-test found, as doctor's findings and as a report.

The report takes only numbers, truth values and our own words, so nothing of the tenant's can get into it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum

from bot.doctor.check import Finding, Subject
from bot.doctor.full.catalog import ASSUMPTIONS, UNTESTABLE_ASSUMPTIONS, UNTESTABLE_SWITCHES
from core.language import Language, LocalizedText
from core.lenient_json import JsonObject

Value = bool | int | float | str | list[str] | None
"""A string is always a literal of ours: see `one_of`."""


class Why(Enum):
    """Why something was not tested in this run."""

    NO_GROUP = LocalizedText(en="No test group was given (--group).", zh="没有指定测试群（--group）。")
    NEEDS_TOPICS = LocalizedText(en="The test group is not in topic mode.", zh="测试群不是话题群。")
    NEEDS_ORDINARY_GROUP = LocalizedText(en="The test group is in topic mode.", zh="测试群是话题群。")
    OTHER_TRANSPORT = LocalizedText(en="It is about the other transport.", zh="它只涉及另一种事件接收方式。")
    SCOPE = LocalizedText(en="The app lacks a scope that this needs.", zh="应用缺少所需的权限。")
    SKIPPED = LocalizedText(en="The step was skipped.", zh="这一步被跳过了。")
    NO_ANSWER = LocalizedText(en="No answer came in time.", zh="没有及时收到回应。")
    NOT_SEEN = LocalizedText(en="Nothing in this run showed it.", zh="本次自检中没有出现可供判断的情况。")
    CALL_FAILED = LocalizedText(en="A call to Feishu failed.", zh="调用飞书失败。")
    BUDGET = LocalizedText(en="The announced calls were spent.", zh="事先说明的调用次数已用完。")
    STOPPED = LocalizedText(en="The test ended before this.", zh="自检在此之前已结束。")


class NotTested(Exception):
    def __init__(self, why: Why) -> None:
        super().__init__(why.name)
        self.why = why


def one_of(seen: object, *known: str) -> str:
    """Feishu's word if it is one that we know. Any other could hold anything, and stays out of the report."""
    return next((word for word in known if word == seen), "other")


FULL = Subject("full", LocalizedText(en="Self-test", zh="自检"))
_CARDS = Subject("full.cards", LocalizedText(en="Sample cards", zh="示例卡片"))
_SWITCHES = Subject("full.switches", LocalizedText(en="Open questions", zh="待确认的行为"))
_CLEAN_UP = Subject("full.clean_up", LocalizedText(en="Clean-up", zh="清理"))

_HOLDS = LocalizedText(en="Yes.", zh="是。")
_DOES_NOT_HOLD = LocalizedText(en="No{code}.", zh="否{code}。")
_CODE = LocalizedText(en=" (code {code})", zh="（错误码 {code}）")
_REPORT_IT = LocalizedText(en="Please attach the report to a bug.", zh="请提交问题，并附上报告。")
_ACCEPTED = LocalizedText(en="Feishu took all {count}.", zh="{count} 张都已被飞书接受。")
_REFUSED = LocalizedText(en="Feishu did not take {kinds}.", zh="飞书没有接受：{kinds}。")
_ANSWERED = LocalizedText(
    en="{count} of {total} are answered in the report.", zh="共 {total} 项，报告里确认了 {count} 项。"
)
_REMOVED = LocalizedText(
    en="All {count} things that the test created are recalled or deleted.",
    zh="自检创建的 {count} 项内容已全部撤回或删除。",
)
_LEFT = LocalizedText(
    en="{count} of the things that the test created may remain.", zh="自检创建的内容可能还剩 {count} 项。"
)
_REMOVE_BY_HAND = LocalizedText(
    en="They do nothing, and can be deleted by hand.", zh="它们不会起任何作用，可以手动删除。"
)


@dataclass
class Results:
    switches: list[str]
    """Those that a probe tries."""
    seen: dict[str, Value] = field(default_factory=dict)
    untested: dict[str, Why] = field(default_factory=dict)
    codes: dict[str, int] = field(default_factory=dict)
    """Feishu's error codes, by the name of what they kept us from testing or showed to be false."""
    cards_accepted: int = 0
    cards_refused: dict[str, int | None] = field(default_factory=dict)
    removed: int = 0
    left: int = 0
    is_complete: bool = False

    def note_untested(self, names: Iterable[str], why: Why, code: int | None = None) -> None:
        for name in names:
            if name not in self.seen and name not in self.untested:
                self.untested[name] = why
                if code:
                    self.codes[name] = code

    def findings(self) -> Iterator[Finding]:
        if self.cards_refused:
            yield _CARDS.failed(_REFUSED.format(kinds=", ".join(self.cards_refused)), _REPORT_IT)
        elif self.cards_accepted:
            yield _CARDS.ok(_ACCEPTED.format(count=self.cards_accepted))
        for name, title in ASSUMPTIONS.items():
            subject = Subject(f"full.{name}", title)
            if self.seen.get(name):
                yield subject.ok(_HOLDS)
            elif name in self.seen:
                code = _CODE.format(code=self.codes[name]) if name in self.codes else ""
                yield subject.failed(_DOES_NOT_HOLD.format(code=code), _REPORT_IT)
            elif name in self.untested:
                yield subject.unknown(self.untested[name].value)
        answered, total = self.seen.keys() & self.switches, len(self.switches) + len(UNTESTABLE_SWITCHES)
        yield _SWITCHES.ok(_ANSWERED.format(count=len(answered), total=total))
        if self.left:
            yield _CLEAN_UP.failed(_LEFT.format(count=self.left), _REMOVE_BY_HAND)
        else:
            yield _CLEAN_UP.ok(_REMOVED.format(count=self.removed))

    def to_json(self, language: Language) -> JsonObject:
        def entry(name: str, key: str) -> JsonObject:
            code = {"code": self.codes[name]} if name in self.codes else {}
            if name in self.seen:
                return {key: self.seen[name], **code}
            why = self.untested.get(name, Why.STOPPED)
            return {"not_tested": why.name.lower(), "reason": why.value.in_language(language), **code}

        def untestable(reasons: dict[str, LocalizedText]) -> JsonObject:
            return {
                name: {"not_tested": "not_testable", "reason": reason.in_language(language)}
                for name, reason in reasons.items()
            }

        return {
            "complete": self.is_complete,
            "cards": {"accepted": self.cards_accepted, "refused": self.cards_refused},
            "clean_up": {"removed": self.removed, "left": self.left},
            "assumptions": {name: entry(name, "holds") for name in ASSUMPTIONS}
            | untestable(UNTESTABLE_ASSUMPTIONS),
            "switches": {name: entry(name, "value") for name in self.switches}
            | untestable(UNTESTABLE_SWITCHES),
        }
