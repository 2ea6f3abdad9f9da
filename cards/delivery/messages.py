"""Turns an agent's text, markdown or rich text into Feishu messages. Long content is split, never cut short."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cards.im_tools.custom import custom_card
from cards.kit.components import OPEN_ID, SUMMARY_LENGTH, TITLE_LENGTH, Card, Json, Markdown, Mentions
from cards.kit.limits import MAX_CARD_BYTES, MAX_TEXT_BYTES, text_size, wire_size
from cards.kit.markdown import break_mentions
from cards.kit.prose import with_pictures
from cards.kit.splitter import split_markdown, split_text
from cards.kit.text import DisplayText, excerpt
from core.errors import Refusal
from core.language import Language, LocalizedText

PostRow = list[Json]

# For each tag: the fields that it needs, and the others that it may have.
_NODES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "text": (("text",), ()),
    "md": (("text",), ()),
    "code_block": (("text",), ("language",)),
    "a": (("href",), ("text",)),
    "at": ((), ("user_id", "user_name")),
    "img": (("image_key",), ()),
    "media": (("file_key",), ("image_key",)),
    "emotion": (("emoji_type",), ()),
    "hr": ((), ()),
}
_STYLES = ("bold", "italic", "underline", "lineThrough")
_ALONE_IN_A_ROW = ("md", "code_block", "img", "media", "hr")
_LINK = re.compile(r"(?:https?://|mailto:|tel:)\S+", re.IGNORECASE)
_FRAME_BYTES = 4000  # the most that a node may take besides its text


def checked_rows(rows: Sequence[Any]) -> list[PostRow]:
    """Validates and normalizes a post's rows. A bare string counts as a text node, and a bare node as a row."""
    if not isinstance(rows, list | tuple):
        raise Refusal('post_rows must be a list of rows, like [[{"tag": "text", "text": "Hello"}]].')
    checked: list[PostRow] = []
    for number, row in enumerate(rows):
        checked.append([])
        for at, given in enumerate(row if isinstance(row, list | tuple) else [row]):
            node = _checked_node(given, f"post_rows[{number}][{at}]")
            if checked[-1] and (node["tag"] in _ALONE_IN_A_ROW or checked[-1][-1]["tag"] in _ALONE_IN_A_ROW):
                checked.append([])
            checked[-1].append(node)
    return checked


def _checked_node(given: Any, where: str) -> Json:
    if isinstance(given, str):
        given = {"tag": "text", "text": given}
    tag = given.get("tag") if isinstance(given, dict) else None
    if not isinstance(tag, str) or tag not in _NODES:
        raise Refusal(f"{where} must be an object whose tag is one of {', '.join(_NODES)}.")
    needed, optional = _NODES[tag]
    node: Json = {"tag": tag}
    for field in needed + optional:
        value = given.get(field)
        if field in optional and value in (None, ""):
            continue
        if not isinstance(value, str | int | float) or (value == "" and field != "text"):
            raise Refusal(f"{where} ({tag}) needs a string in {field!r}.")
        node[field] = str(value)
    if tag == "at":
        node = {"tag": "text", "text": "@" + str(node.get("user_name") or node.get("user_id", ""))}
    if tag == "a":
        if not _LINK.fullmatch(node["href"]):
            raise Refusal(
                f"{where} (a) needs an href that starts with http:// or https:// and has no spaces."
            )
        node.setdefault("text", node["href"])
    if node["tag"] in ("text", "a") and (style := given.get("style")):
        node["style"] = style if isinstance(style, list) else [style]
        if any(name not in _STYLES for name in node["style"]):
            raise Refusal(f"{where} ({tag}) has an unknown style; use {', '.join(_STYLES)}.")
    if wire_size(node | {"text": ""}) > _FRAME_BYTES:
        raise Refusal(f"{where} ({tag}) has a link or key of over {_FRAME_BYTES} bytes; shorten it.")
    return node


def packed_rows(rows: Sequence[PostRow], room: int) -> list[list[PostRow]]:
    """The rows in groups of at most `room` bytes. Only a row that fits in no post is cut."""
    posts: list[list[PostRow]] = [[]]
    left = room
    for row in rows:
        for piece in _pieces(row, room):
            if (size := wire_size(piece)) > left:
                posts.append([])
                left = room
            posts[-1].append(piece)
            left -= size
    return [post for post in posts if any(node.get("text", "-").strip() for row in post for node in row)]


def _pieces(row: PostRow, room: int) -> Iterator[PostRow]:
    piece: PostRow = []
    used = wire_size([])
    for node in (part for whole in row for part in _cut_node(whole, room)):
        size = wire_size(node)
        if piece and (used + size > room or node["tag"] in _ALONE_IN_A_ROW):
            yield piece
            piece, used = [], wire_size([])
        piece.append(node)
        used += size
    yield piece or [{"tag": "text", "text": ""}]


def _cut_node(node: Json, room: int) -> list[Json]:
    if "text" not in node:
        return [node]
    room -= wire_size([node | {"text": ""}])
    if node["tag"] == "md":
        return [node | {"text": break_mentions(text)} for text in split_markdown(node["text"], room)]
    return [node | {"text": text} for text in split_text(node["text"], room)]


__all__ = ["Part", "custom_card", "markdown_parts", "plain_post", "post_parts", "preview", "text_parts"]

MAX_MENTIONS = 50
MAX_TITLE_BYTES = 2000
_ENVELOPE_BYTES = 1500  # a card's or post's own JSON, with its summary

# Markup that Feishu would interpret in a `text` message, where it cannot be escaped.
_TEXT_MARKUP = re.compile(r"<[\s/]*+at|</?[abius][\s>]|\]\(|@_(?:all|user_)", re.IGNORECASE)
_LINK_TARGET = re.compile(r"\]\([^()]*+\)")
_DECORATION = re.compile(r"^[#>\s]++|```\w*|[*`|\[\]]|~~|!(?=\[)|:?-{3,}:?", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    """One message. `plain` is a `post` content with the same words, for when Feishu refuses the card."""

    msg_type: str
    content: Json
    plain: Json | None = None


def text_parts(text: str, mentions: Sequence[str] = ()) -> list[Part]:
    """The messages that show `text` exactly as it was typed."""
    people = _checked_mentions(mentions)
    if _TEXT_MARKUP.search(text):
        pieces = _worth_sending(split_text(text, _room(people)))
        return [Part("post", plain_post(piece, [] if at else people)) for at, piece in enumerate(pieces)]
    tags = "".join(f'<at user_id="{person}"></at> ' for person in people)
    pieces = _worth_sending(split_text(text, MAX_TEXT_BYTES - _ENVELOPE_BYTES - text_size(tags)))
    return [Part("text", {"text": piece if at else tags + piece}) for at, piece in enumerate(pieces)]


def markdown_parts(markdown: str, mentions: Sequence[str] = (), pictures: Collection[str] = ()) -> list[Part]:
    people = _checked_mentions(mentions)
    pieces = _worth_sending(split_markdown(markdown, _room(people)))
    return [_markdown_part(piece, [] if at else people, pictures) for at, piece in enumerate(pieces)]


def post_parts(rows: Sequence[Any], title: str | None = None, mentions: Sequence[str] = ()) -> list[Part]:
    people = _checked_mentions(mentions)
    title = break_mentions(title or "")
    if text_size(title) > MAX_TITLE_BYTES:
        raise Refusal(f"post_title takes over {MAX_TITLE_BYTES} bytes; move the rest into post_rows.")
    posts = packed_rows(checked_rows(rows), _room(people) - text_size(title))
    if not posts:
        raise Refusal("There is nothing to send; post_rows needs at least one node with content.")
    if people:
        posts[0].insert(0, _at_nodes(people))
    return [Part("post", _post(post, "" if at else title)) for at, post in enumerate(posts)]


def _checked_mentions(mentions: Sequence[str]) -> list[str]:
    people = list(dict.fromkeys(mentions))
    for person in people:
        if not OPEN_ID.fullmatch(person):
            raise Refusal(f"mentions takes people's open ids, which start with ou_; {person!r} is not one.")
    if len(people) > MAX_MENTIONS:
        raise Refusal(f"mentions has {len(people)} people; one message may mention {MAX_MENTIONS}.")
    return people


def _room(people: list[str]) -> int:
    return MAX_CARD_BYTES - _ENVELOPE_BYTES - wire_size(_at_nodes(people))


def _worth_sending(pieces: list[str]) -> list[str]:
    if kept := [piece for piece in pieces if piece.strip()]:
        return kept
    raise Refusal("There is nothing to send; the text is empty.")


def _markdown_part(markdown: str, people: list[str], pictures: Collection[str]) -> Part:
    # The mentions get a component of their own, so that no markdown can swallow them.
    body = [Mentions(people) if people else None, Markdown(markdown, pictures=pictures)]
    card = Card(summary=preview(markdown), body=body)
    return Part("interactive", card.to_json(), plain=plain_post(with_pictures(markdown), people))


def preview(markdown: str) -> str | LocalizedText:
    words = _DECORATION.sub("", _LINK_TARGET.sub("", markdown[: 10 * SUMMARY_LENGTH])).strip()
    return words.replace("<", "＜") or LocalizedText(en="Message", zh="消息")


def _at_nodes(people: list[str]) -> PostRow:
    return [{"tag": "at", "user_id": person} for person in people]


def plain_post(text: str, people: list[str]) -> Json:
    words: PostRow = [{"tag": "text", "text": text}]
    return _post([_at_nodes(people), words] if people else [words])


def _post(rows: list[PostRow], title: str = "") -> Json:
    # A post must name a locale. When it has only one, every reader sees that one.
    return {"zh_cn": {"title": title, "content": rows} if title else {"content": rows}}


SPARE_BYTES = 500
HEADING_BYTES = 2000  # reserved for a heading that is not known yet


@dataclass(frozen=True)
class SplitReport:
    """A report split into messages: `first` goes under the heading and takes at most `room` bytes; `rest` follows."""

    first: str
    rest: list[Part]
    room: int


def split_report(markdown: str, room: int = MAX_CARD_BYTES - SPARE_BYTES - HEADING_BYTES) -> SplitReport:
    """The slow part of `report_parts`, so that it can be done before a write. `markdown` is not blank."""
    first, *rest = split_markdown(markdown, room)
    return SplitReport(first, [part for piece in rest for part in markdown_parts(piece)], room)


def report_parts(
    markdown: str, heading: DisplayText | None, language: Language, split: SplitReport | None = None
) -> list[Part]:
    if not (heading and markdown.strip()):
        return markdown_parts(markdown)
    room = MAX_CARD_BYTES - SPARE_BYTES - wire_size(Card(title=heading, body=[]).to_json())
    if not split or split.room > room:
        split = split_report(markdown, room)
    title = excerpt(heading if isinstance(heading, str) else heading.in_language(language), TITLE_LENGTH)
    card = Card(title=heading, body=[Markdown(split.first)])
    opening = Part(
        "interactive", card.to_json(), plain=plain_post(f"{title}\n\n{with_pictures(split.first)}", [])
    )
    return [opening, *split.rest]
