"""Converts a report to request bodies for Slack's or Discord's incoming webhook. They fit, and mention nobody."""

import re
import textwrap
import unicodedata
from collections.abc import Callable

from cards.kit.blocks import Block, blocks
from cards.kit.components import Json
from cards.kit.prose import ZERO_WIDTH_SPACE
from cards.kit.splitter import split_markdown, split_text
from cards.kit.text import clip

SLACK_SECTION = 3000
SLACK_HEADER = 150
DISCORD_CONTENT = 2000
DISCORD_HEADING = 200
SPARE = 50
SUPPRESS_EMBEDS = 1 << 2
MAX_PADDING_COLUMNS = 40
FENCE = "```"

_URL = r"https?://(?:[^\s<>|()`\u3000-\u303f\uff00-\uffef]|\([^\s<>|()`]{0,200}+\)){1,2000}"
_LITERAL = re.compile(
    r"(?P<ticks>`{1,2}+)(?P<code>[^\n]{1,500}?)(?P=ticks)(?!`)"
    rf"|!?\[(?P<label>[^\[\]\n]{{0,300}}+)\]\((?P<target>{_URL})(?: \"[^\"\n]{{0,200}}+\")?\)"
    rf"|<(?P<auto>{_URL})>"
    rf"|(?P<bare>{_URL})(?<![.,;:!?*_~'\"\]])"
    r"|\\(?P<escaped>[!-/:-@\[-`{-~])"
)
_HEADING = re.compile(r"^ {0,3}(#{1,6})[ \t]++(.+)$", re.MULTILINE)
_BULLET = re.compile(r"^([ \t]*+)[-*+][ \t]++", re.MULTILINE)
_QUOTE = re.compile(r"^ {0,3}&gt;", re.MULTILINE)
_BOLD = re.compile(r"\*\*(?=\S)((?:[^*\n]|\*(?!\*)){1,500}+\*?)(?<=\S)\*\*(?!\*)")
_ITALIC = re.compile(r"(?<![*\w])\*(?=[^\s*])([^*\n]{1,500}+)(?<=\S)\*(?![*\w])")
_STRUCK = re.compile(r"~~(?=\S)([^~\n]{1,500}+)~~")
_IMAGE = re.compile(r"!(?=\[[^\[\]\n]*+\]\()")
_DISCORD_MARKUP = re.compile(rf"(?P<url>{_URL})|[\\*_~`|<\[]|^[#>-]", re.MULTILINE)
_KEPT = "\0"
"""A placeholder for code, a link or an escaped character while the emphasis around it is converted."""


def slack_bodies(report: str, *, is_markdown: bool) -> list[Json]:
    report, room = _clean(report), SLACK_SECTION - SPARE
    if is_markdown:
        pieces = split_markdown(_simplified(report), room, size=_size_in_slack)
        # Without `verbatim`, Slack would make a mention of a bare @here.
        texts: list[Json] = [{"type": "mrkdwn", "text": _mrkdwn(one), "verbatim": True} for one in pieces]
    else:
        pieces = [one for one in split_text(report, room, size=_size_in_slack) if one.strip()]
        texts = [{"type": "plain_text", "text": _entities(one), "emoji": False} for one in pieces]
    return [
        {
            "text": _entities(clip(" ".join(piece.split()), 100)),  # for notifications
            "blocks": [{"type": "section", "text": text}],
            "unfurl_links": False,
            "unfurl_media": False,
        }
        for piece, text in zip(pieces, texts, strict=True)
    ]


def slack_with_heading(body: Json, heading: str) -> Json:
    title = _entities(split_text(_clean(heading), SLACK_HEADER, size=_size_in_slack)[0])
    header = {"type": "header", "text": {"type": "plain_text", "text": title}}
    return body | {"text": title, "blocks": [header, *body["blocks"]]}


def discord_bodies(report: str, *, is_markdown: bool) -> list[Json]:
    report, room = _clean(report), DISCORD_CONTENT - SPARE - DISCORD_HEADING
    if is_markdown:
        pieces = split_markdown(_simplified(report, _discord_prose), room, size=_length)
    else:
        pieces = [one for one in split_text(_discord_text(report), room, size=_length) if one.strip()]
    return [{"content": one, "allowed_mentions": {"parse": []}, "flags": SUPPRESS_EMBEDS} for one in pieces]


def discord_with_heading(body: Json, heading: str) -> Json:
    title = split_text(_discord_text(_clean(heading)), DISCORD_HEADING, size=_length)[0]
    return body | {"content": f"**{title}**\n{body['content']}"}


def _clean(text: str) -> str:
    return text.encode(errors="replace").decode().replace(_KEPT, "")


def _length(text: str) -> int:
    """The length in UTF-16 units. Neither service defines a character, so an emoji counts as two."""
    return len(text.encode("utf-16-le")) // 2


def _size_in_slack(text: str) -> int:
    """An upper bound on the text's length after it is escaped and its URLs become links."""
    return _length(text) + 4 * sum(map(text.count, "&<>")) + 2 * text.count("://")


def _simplified(markdown: str, prose: Callable[[str], str] = str) -> str:
    """Rewrites tables and code as fenced blocks: Slack and Discord have no tables and no other kind of code block."""
    return "".join(prose(one.source) if one.kind == "prose" else _fenced(one) for one in blocks(markdown))


def _fenced(block: Block) -> str:
    code = _aligned(block) if block.kind == "table" else textwrap.dedent(block.body)
    language = re.search(r"[`~] *+([\w+#-]{1,20})$", block.head.strip()) if block.kind == "fence" else None
    code = re.sub(r"(?<=[`~])(?=``|~~)", ZERO_WIDTH_SPACE, code).removesuffix("\n")
    return f"{FENCE}{language[1] if language else ''}\n{code}\n{FENCE}\n"


def _aligned(table: Block) -> str:
    header, _, *lines = table.source.removesuffix("\n").split("\n")
    rows = [
        [
            re.sub(r"\*\*|`|\\(?=\|)", "", cell).strip()
            for cell in re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
        ]
        for line in (header, *lines)
    ]
    widths: dict[int, int] = {}
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths.get(column, 0), min(_width(cell), MAX_PADDING_COLUMNS))
    rows.insert(1, ["-" * width for width in widths.values()])
    return "\n".join(
        "  ".join(cell + " " * (widths[column] - _width(cell)) for column, cell in enumerate(row)).rstrip()
        for row in rows
    )


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _entities(text: str) -> str:
    """Escapes text for Slack. This also disables mentions, which all begin with `<`."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _mrkdwn(markdown: str) -> str:
    return "".join(
        f"{FENCE}\n{_entities(one.body)}{FENCE}\n" if one.kind == "fence" else _slack_prose(one.source)
        for one in blocks(markdown)
    ).rstrip()


def _slack_prose(prose: str) -> str:
    literals = iter([_slack_literal(found) for found in _LITERAL.finditer(prose)])
    text = _QUOTE.sub(">", _entities(_LITERAL.sub(_KEPT, prose)))
    text = _ITALIC.sub(r"_\1_", _BULLET.sub(r"\1• ", text))
    text = _BOLD.sub(lambda found: "*" + _ITALIC.sub(r"_\1_", found[1]) + "*", text)
    text = _HEADING.sub(lambda found: f"*{found[2].replace('*', '').rstrip()}*", _STRUCK.sub(r"~\1~", text))
    return re.sub(_KEPT, lambda _: next(literals), text)


def _slack_literal(found: re.Match[str]) -> str:
    if found["code"]:
        return f"`{_entities(found['code'])}`"
    if url := found["target"] or found["auto"] or found["bare"]:
        label = f"|{_entities(found['label'])}" if found["label"] else ""
        return f"<{_entities(url)}{label}>"
    return _entities(found["escaped"])


def _discord_prose(prose: str) -> str:
    """Adapts prose to Discord, which has only three heading levels and can show an image only as a link."""
    return _HEADING.sub(lambda found: f"{found[1][:3]} {found[2]}", _IMAGE.sub("", prose))


def _discord_text(text: str) -> str:
    return _DISCORD_MARKUP.sub(lambda found: found["url"] or f"\\{found[0]}", text)
