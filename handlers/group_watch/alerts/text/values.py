"""Removes measured values and ids of single occurrences. A number stays unless the text shows it to be measured."""

import re

from handlers.group_watch.alerts.text.patterns import END, FIELD, NUMBER, SEP, START, pattern

_TIME_UNIT = (
    r"(?:[nuμm]s|secs?|seconds?|mins?|minutes?|hours?|hrs?|days?|[smhd]"
    r"|毫秒|秒钟?|分钟|分(?![区片库表组支])|小时|天)"
)
_UNIT = (
    rf"(?:%|percent|[kmgt]i?b(?:ps|/s|it/s)?|[kmg]i|bytes?|[qrt]ps|(?:req|ops|count)?/(?:s|sec|min)|°c|{_TIME_UNIT}"
    r"|次|条|个(?=$|[ ,;。)])|笔)"
)
_AMOUNT = rf"{NUMBER} ?{_UNIT}(?: ?\d{{1,9}}(?:\.\d{{1,9}})?{_TIME_UNIT}){{0,3}}"
_CLOSE = rf"(?:(?<![\w])|{END})"
_ID_FIELD = pattern(
    r"(?:\b(?:x-)?(?:event|trace|span|request|req|correlation|notification|occurrence|(?:original )?problem)[ _-]?id"
    rf"|(?:事件|请求|链路|追踪) ?(?:id|编号)|流水号)(?:{SEP}| )#?(?=[a-z-]{{0,64}}\d)[\w-]{{6,64}}{END}"
    rf"|\b(?:original )?problem[ _-]?id{SEP}\d{{1,20}}"
)
_VALUE_LABEL = (
    r"(?:(?:current|observed|actual|last|trigger|metric) )?values?|current|count|events|users(?: affected)?|ping"
    r"|occurrences|times seen|(?:当前|(?:当次)?触发时?|恢复时?|监控|告警|报警|实际|最新)数?值|当前数据"
    r"|(?:告警|报警|触发|发生|累计|重复|通知)?次数"
)
_VALUE_FIELD = pattern(
    rf"{FIELD}(?:{_VALUE_LABEL})(?:{SEP}| ?(?:为|is)? ?)"
    rf"(?P<value>(?:(?-i:[A-Z])\d?={NUMBER}(?:, )?){{1,12}}|{_AMOUNT}|{NUMBER}(?![一-鿿]| [a-z])|n/a){_CLOSE}"
)
_QUANTITY = pattern(rf"{START}(?<!\d:)(?:(?P<amount>{_AMOUNT})|(?<!\w:){NUMBER}k?){_CLOSE}")
_THRESHOLD_BEFORE = pattern(
    r"(?:[<>≥≤]=?|[=!]=|\b(?:above|below|over|under|than|exceed(?:s|ed|ing)?|at least|at most|within"
    r"|threshold|limit|quota|target|slo|sla|max|min|expected|timeout)(?: value)?(?: of| is)?"
    r"|超过|超出|[大小高低多少等]于|不足|阈值|阀值|上限|下限|条件)[了为是]?[ :=(\n]{0,3}\Z"
)
_THRESHOLD_AFTER = pattern(
    r" ?(?:threshold|limit|quota|slo|or (?:more|less)|load\b|window|以上|以下|阈值|负载)"
)
_IDENTIFYING_LABEL = pattern(
    r"(?:(?:threshold|阈值|阀值)[^:\n,\d]{0,20}[:\n]"
    r"|(?:\b(?:host|node|pod|instance|rack|window|interval)|主机|节点|实例|窗口|周期)[:=\n]?) ?\Z"
)
_WITHIN_A_NAME = pattern(
    r"(?:(?:\b(?:job|task|rule|name|alertname|check|monitor|tier|plan|stage|step|canary|rollout)|任务|作业|名称|规则|灰度)"
    r"(?: ?[:=] ?\n?[^\n,:=\]]{0,30}| | [\w-]{1,30} (?<! is )(?<! at )|)|(?:^|[ :=(])[\"“「'][^\"”」'\n]{0,30})\Z"
)
_AMOUNT_BEFORE = pattern(
    r"(?:\b(?:is|was|at|to|reached|now|only|took|after|by|used|free|available|left|remaining|time|delay|age|uptime)"
    r"|已?达到?|为|是|剩余?|可用|已用|用时|时间|持续|了)[ :=\n]{0,3}\Z"
)
_AMOUNT_AFTER = pattern(r" ?(?:full|used|free|left|remaining|available|behind|ago|of)\b| ?[<>≥≤]=? ?\d")
_LASTED = pattern(r"\bfor \Z")
_DURATION = pattern(rf"\d ?{_TIME_UNIT}\Z")
_WINDOW_BEFORE = pattern(
    r"(?:\b(?:rate|ratio|load|load average|count|usage|utili[sz]ation|failed for)|率|负载)[ :=]{0,2}\Z"
)
"""What these measure is no duration, so one that follows them is the window of their rule."""
_JOB_AFTER = pattern(r" ?(?:job|task|failed|任务|作业)")
_CLAUSE_END = pattern(r"[.,;)]|$")
_ALWAYS_MEASURED = pattern(r"(?:%|percent|ps|/s|/sec|/min|°c|次|条|个|笔)\Z")
_ZERO = pattern(r"0(?:\.0++)?")
_MEASURE_BEFORE = pattern(
    r"(?:(?:\b|_)(?:value|current(?:ly)?|usage|utili[sz]ation|load(?: average)?|lag|depth|length|size|count"
    r"|latency|rate|ratio|backlog|connections|total|[qt]ps|temperature|restarts|retries|attempt)"
    r"(?: is| was)?(?: now)?(?: at| of| reached)?"
    r"|(?:当前值?|[率量]|负载|延迟|耗时|堆积|积压|长度|(?<![参函])数|平均值|最大值|最小值)"
    r"(?:已?达到?|为|是)?)[ :=]{0,3}\Z"
)
_COUNTED_AFTER = pattern(
    r" (?:new |failed |slow |pending |unacked |active |open )?"
    r"(?:times|events|errors|failures|occurrences|messages|requests|users|connections|queries|restarts|retries)\b"
)
_COUNT_BEFORE = pattern(
    r"(?:\A|[\n:,(]|\b(?:has|had|have|with|saw|seen|got|are|is|were|and|by|after|[a-z]{2,20}ed|affecting)) ?\Z"
)
_COMPARED_AFTER = pattern(r" ?[<>≥≤]=? ?\d")
_STATUS_CODE = pattern(r"[1-5]\d\d")
_NAMES_CODES = pattern(
    r"(?:status|exit|error|return|http)[ _]?code|http[ _]status|状态码|错误码|返回码|退出码"
)
_ON_CALL = pattern(
    r"^(?:(?:cc|on[- ]?call|值班人?|处理人|通知人)\W{0,2})?@[^\s@/]{1,40}(?: @[^\s@/]{1,40}){0,20}$"
)
_CONTEXT_CHARACTERS = 40
_MAX_QUANTITIES = 500  # Checking one is slow. Any beyond these stay in the fingerprint.


def without_values(text: str) -> str:
    is_about_codes = bool(_NAMES_CODES.search(text))

    def unless_code(field: re.Match[str]) -> str:
        is_code = is_about_codes and re.search(r"(?<![\d.])\d{1,6}(?:\.0+)?(?:,|$)", field["value"])
        return field[0] if is_code and not re.search("count|次数|events|users", field[0], re.I) else " "

    def unless_identifying(quantity: re.Match[str]) -> str:
        return " " if _is_measured(quantity, is_about_codes=is_about_codes) else quantity[0]

    text = _ID_FIELD.sub(" ", _ON_CALL.sub("", text))
    return _QUANTITY.sub(unless_identifying, _VALUE_FIELD.sub(unless_code, text), _MAX_QUANTITIES)


def reads_zero(text: str) -> bool:
    """Whether a value is zero. For a check that gives 0 or 1, that is its state."""
    return any(_ZERO.fullmatch(field["value"]) for field in _VALUE_FIELD.finditer(text))


def _is_measured(quantity: re.Match[str], *, is_about_codes: bool) -> bool:
    text, (start, end) = quantity.string, quantity.span()
    before = text[max(start - _CONTEXT_CHARACTERS, 0) : start]
    if (
        _THRESHOLD_AFTER.match(text, end)
        or _THRESHOLD_BEFORE.search(before)
        or _IDENTIFYING_LABEL.search(before)
        or _WITHIN_A_NAME.search(before)
    ):
        return False
    if amount := quantity["amount"]:
        # A duration or a size often names something, as in the jobs "sync 5m" and "sync 1h".
        if _JOB_AFTER.match(text, end) or (_DURATION.search(amount) and _WINDOW_BEFORE.search(before)):
            return bool(_ALWAYS_MEASURED.search(amount))
        return bool(
            _ALWAYS_MEASURED.search(amount)
            or _MEASURE_BEFORE.search(before.rstrip("\n"))
            or _AMOUNT_BEFORE.search(before)
            or _AMOUNT_AFTER.match(text, end)
            or (_LASTED.search(before) and _CLAUSE_END.match(text, end))
        )
    if is_about_codes and quantity[0].isdigit():
        return False
    if _MEASURE_BEFORE.search(before):
        return True
    may_be_code = _STATUS_CODE.fullmatch(quantity[0]) and not text.startswith(" times", end)
    is_count = _COMPARED_AFTER.match(text, end) or (_COUNTED_AFTER.match(text, end) and not may_be_code)
    # In "shard 3 errors" the number belongs to the word before it.
    return bool(is_count and _COUNT_BEFORE.search(before))
