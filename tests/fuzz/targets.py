"""What must hold for any input. Each target takes bytes, from atheris or from hypothesis."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from markdown_it import MarkdownIt

from cards.kit.actions import RESERVED_KEY
from cards.kit.limits import text_size
from cards.kit.markdown import escape, safe_markdown, without_mentions
from cards.kit.plain_text import plain_text
from cards.kit.splitter import split_markdown, split_text
from core.errors import Refusal
from feishu.content import needs_fetch, text_of
from feishu.frames import MalformedFrame, Reassembler, decode, encode, ping
from feishu.messages import Mention, Message
from handlers.base.payloads import FORM, MAX_AGENT_CHARACTERS, payload_of, truncate_for_agent
from handlers.group_watch.monitors.formats.recognition import read_post
from handlers.group_watch.monitors.report import ChatMessage, Report, Source
from scheduler.rules import MIN_PERIOD, first_run, next_runs, parse_rule
from tests.fuzz.inputs import Choices
from tests.support.monitors import FIXTURES, bodies
from tests.unit.feishu.samples import message
from tests.unit.feishu.test_content import READABLE

NOW = datetime(2027, 3, 13, 12, tzinfo=UTC)
ZONES = [ZoneInfo(name) for name in ("Asia/Shanghai", "America/New_York", "Australia/Lord_Howe", "UTC")]

MARKDOWN = [
    "`", "``", "```", "\n```\n", "~~~", "\n\n", "\r", "    ", "- ", "> ", "2. ", "# ", "a|b\n", "|-|-|\n", "](",
    "https://a.cn/", "<https://a.cn>", "[x]: /u", "<font color='", "'>", "![x](key)", "![x]", "<at id=all></at>",
    "`<at id=all></at>`", "<person id=ou_1>", "<br>", "&lt;", "**", "汉", "😀", "\u3000", "\u2028", "\x85", "[x]",
]  # fmt: skip
CONTENT = [
    "@_user_1", "@_user_10", "@_all", "<at id=ou_1>", "<at ids=ou_1,all>", "</at>", "<a href='u'>", "</a>", "```",
    "![a](img_1)", "&#0;", "&#55357;", "&amp;", "<br>", "($text)", "($url)", "{text}", "{title}", "汉", "\ud83d",
    "\u2028", "\n[end of forward]\n",
]  # fmt: skip
KEYS = """tag text title content content_v2 elements header body columns rows name data href url property i18n
    options label fields actions behaviors type open_url contents template summary user_id user_name image_key file_key
    style user_dsl json_card markdown table a at img note button checker chart input overflow code_block link md
    due_time language""".split()  # noqa: SIM905
RULES = """at in every daily workday cron today tomorrow weekdays monthly last mon fri to and am pm noon hour minutes
    days 09:00 23:59 2:30 2027-03-14 9999-12-31 0001-01-01 +08:00 -23:59 */5 1-5 L #2 @daily 31 999999999999 0.5 每 每天
    每周 每月 工作日 明天 下午 凌晨 点 半 分钟 小时 天 后 号 一 十 两 日 到 、 ９ ： ² ٣ İ""".split()  # noqa: SIM905
RULES += [" ", " ", "* * * ", "0 9 "]
HOOKS = [
    '{"a":',
    "[[[[",
    "NaN",
    "1e999",
    "\\ud83d",
    "\\u0000",
    "payload=",
    "%ff",
    "\r\n--b\r\n",
    "\r\n--b--",
    "汉",
]
HOOKS += [
    'Content-Disposition: form-data; name="a"\r\n',
    "Content-Type: ",
    "multipart/mixed; boundary=b",
    "*=",
    "=?",
]
HOOKS += ["text/plain; charset=", "Content-Transfer-Encoding: base64\r\n", "utf-7", "idna", "\r\n\r\n", "''"]
CONTENT_TYPES = ["", "application/json", FORM, "multipart/form-data; boundary=b"]
POSTS = [body for path in sorted(FIXTURES.iterdir()) for body in bodies(path.stem).values()]
POST_KEYS = [
    *"""alerts labels annotations status firing resolved test groupKey orgId values truncatedAlerts startsAt hash tags
    is_recovered heartbeat monitor msg id msg_type card post interactive share_chat config schema value""".split(),  # noqa: SIM905
    *KEYS,
    RESERVED_KEY,
]
POST_TEXT = [
    *CONTENT,
    "https://",
    "@",
    "9999-12-31T23:59:59-23:59",
    "0001-01-01T00:00+08:00",
    "9" * 16,
    "__",
    "\x1b[0m",
]

MENTIONS = (
    Mention(key="@_user_1", open_id="ou_1", name="Lin"),
    Mention(key="@_user_10", open_id="ou_bot", name=""),
)
SAMPLES = [(one.msg_type, content) for one, content in READABLE]
CARDS = [content for kind, content in SAMPLES if kind == "interactive"]

# Feishu's dialect, as read by a parser that we did not write.
parser = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable("html_block")


def tokens(markdown):
    return [token for block in parser.parse(markdown) for token in (block, *(block.children or []))]


def live_tags(markdown):
    tags = (token.content.lower() for token in tokens(markdown) if token.type == "html_inline")
    return [tag for tag in tags if tag.startswith(("<at ", "<at>", "<person "))]


def frames(data):
    """A frame is refused, or can be answered with all but its payload intact."""
    reassembler = Reassembler()
    for piece in data.split(b"\xff\xff"):
        try:
            frame = decode(piece)
        except MalformedFrame:
            continue
        answer = frame.answer(b"ok", milliseconds=1)
        assert len(answer) <= len(piece) + 20
        echo = decode(answer)
        assert (echo.method, echo.payload) == (frame.method, b"ok")
        assert echo.headers == frame.headers | {"biz_rt": "1"}
        with suppress(MalformedFrame):
            assert len(reassembler.add(frame, NOW) or b"") <= len(data)
        assert 0 <= reassembler.size <= len(data)


def _read(kind, content):
    one = message(kind, content, mentions=MENTIONS)
    needs_fetch(one)
    text = text_of(one, without_mention="ou_bot", zone=ZONES[0])
    assert b"\0" not in text.encode()
    assert len(text) <= 100 + 20 * len(one.content)
    return one


def content(data):
    """Any content reads as storable text of a like size, and cannot break out of a forward."""
    choices = Choices(data)
    kind, sample = choices.among(SAMPLES)
    child = _read(kind, choices.changed(sample, KEYS, CONTENT))
    outer = Message(message_id="om_outer", msg_type="merge_forward", content="")
    _, *inside, end = text_of(outer, children=[child]).splitlines()
    assert end == "[end of forward]" and all(line.startswith("> ") for line in inside)


def cards(data):
    choices = Choices(data)
    made_up = {"schema": "2.0", "body": choices.json(KEYS, CONTENT)}
    _read("interactive", choices.changed(choices.among([made_up, *CARDS]), KEYS, CONTENT))


def markdown(data):
    """Outside text shows as it was typed, and an agent's markdown mentions nobody, however it is cut."""
    text = Choices(data).text(MARKDOWN)
    if len(text) > 1 and data[0] == data[-1] == 0:  # Quadratic work shows only at a message's full size.
        long = text[1:-1][:12] * 2000
        safe_markdown(long), without_mentions(long), split_markdown(long, 26_000)
        return
    shown = {token.type for token in tokens(escape(text))}
    assert shown <= {"paragraph_open", "inline", "text", "softbreak", "hardbreak", "paragraph_close"}
    assert not [tag for tag in live_tags(without_mentions(text)) if tag.startswith("<at")]
    assert "".join(split_text(text, 40)) == text
    for piece in (text, *split_markdown(text, 120)):
        safe = safe_markdown(piece)
        assert not live_tags(safe)
        assert "image" not in {token.type for token in tokens(safe)}
        assert piece is text or text_size(safe) <= 120 + text_size("\n\n")
    plain_text(text)


def rules(data):
    """What is typed is refused, or fires in the future, at most once a minute, and the same once stored."""
    choices = Choices(data)
    zone = choices.among(ZONES)
    try:
        rule = parse_rule(choices.text(RULES), zone, now=NOW)
        first = first_run(rule, NOW)
    except Refusal as refusal:
        assert refusal.phrase.en and refusal.phrase.zh
        return
    runs = next_runs(rule, NOW, 3)
    assert NOW < first == runs[0]
    assert all(later - earlier >= MIN_PERIOD for earlier, later in zip(runs, runs[1:], strict=False))  # noqa: RUF007
    assert next_runs(parse_rule(rule.spec, zone, anchor=getattr(rule, "anchor", None)), NOW, 3) == runs
    assert rule.describe().en


def hooks(data):
    """A body is refused, or is strict JSON that any database can hold."""
    choices = Choices(data)
    content_type = choices.among(CONTENT_TYPES) or choices.text(HOOKS, most=8).replace("\n", "").replace(
        "\r", ""
    )
    body = data[2:] if choices.below(4) == 0 else choices.text(HOOKS).encode()
    try:
        payload = payload_of(body, content_type)
    except Refusal:
        return
    json.dumps(payload, allow_nan=False, ensure_ascii=False).encode()
    assert len(json.dumps(truncate_for_agent(payload), ensure_ascii=False)) <= MAX_AGENT_CHARACTERS + 100


def monitors(data):
    """A post is refused, or gives entries that can be stored, with only web links and none of our buttons."""
    choices = Choices(data)
    body = json.dumps(choices.changed(choices.among(POSTS), POST_KEYS, POST_TEXT)).encode()
    try:
        entries = read_post(payload_of(body, ""), Source(monitor_id=1, monitor_name="m", chat_id="oc_ops"))
    except Refusal:
        return
    for entry in entries:
        stored = json.dumps(entry.model_dump(mode="json"), allow_nan=False, ensure_ascii=False).encode()
        assert type(entry).model_validate_json(stored) == entry
        if isinstance(entry, Report):
            links = [link.url for alert in entry.alerts for link in alert.links]
            assert 0 < len(entry.key) <= 255 and all(url.startswith(("http://", "https://")) for url in links)
        elif isinstance(entry, ChatMessage) and entry.msg_type == "interactive":
            assert f'"{RESERVED_KEY}":' not in json.dumps(entry.content)


_PARTS = [
    encode(service=1, method=1, headers={"sum": "2", "seq": seq, "message_id": "m"}, payload=b"{}")
    for seq in "01"
]
TARGETS = {target.__name__: target for target in (frames, content, cards, markdown, rules, hooks, monitors)}
SEEDS = {
    "frames": [ping(1), b"\xff\xff".join(_PARTS)],
    "content": [bytes([number]) for number in range(len(SAMPLES))],
    "monitors": [bytes([number, 3]) for number in range(len(POSTS))],
    "rules": [
        b"\1" + rule
        for rule in (
            b"at 2027-03-14 02:30", b"in 1h30m", b"every 30m", b"daily 2:30,3:00", b"workday 9am", b"tomorrow 2:30",
            b"cron */5 1-3 L * 1#2", b"0 0 9 * jan mon", b"every mon to fri at 9:00", b"monthly on the 31st 9:00",
        )
    ],
    "hooks": [
        b'\1\1{"a":[1]}', b"\2\1a=1&b=2",
        b'\3\1--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n--b--',
    ],
}  # fmt: skip
