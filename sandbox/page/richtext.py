"""Feishu's kinds of markup as a tree of named nodes. The browser builds elements from it, and never parses."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from sandbox.api.message_updates import EMOJI
from sandbox.markup import attributes_in, card_mentions
from sandbox.state.members import Directory
from sandbox.wire import Json

Node = str | Json

MAX_DEPTH = 40
_TAG = re.compile(r"<(/?)(\w+)([^<>]*?)(/?)>")
_RAW = re.compile(r"<raw>(.*?)</raw>", re.DOTALL)
_URL = re.compile(r"(https?://[!#-&(-;=?-~]*[\w/=#&%~+-])", re.ASCII)
_EMOJI = re.compile(f":({'|'.join(EMOJI.split())}):")
_SAME_AS = {"a": "link", "b": "strong", "i": "em"}


@dataclass(frozen=True)
class Dialect:
    parser: MarkdownIt
    tags: str
    has_blocks: bool = False
    has_emoji: bool = True


def _raw(state: StateInline, silent: bool) -> bool:
    found = _RAW.match(state.src, state.pos, state.posMax)
    if found is None:
        return False
    if not silent:
        state.push("text_special", "", 0).content = found[1]
    state.pos = found.end()
    return True


def _underscored_tag(state: StateInline, silent: bool) -> bool:
    """To CommonMark, a name such as text_tag is not a tag's."""
    found = _TAG.match(state.src, state.pos, state.posMax)
    if found is None or found[2] not in ("text_tag", "number_tag", "local_datetime"):
        return False
    if not silent:
        state.push("html_inline", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _inline_parser(*rules: str) -> MarkdownIt:
    parser = MarkdownIt("zero", {"html": True}).enable(["html_inline", "link", *rules]).disable("text_join")
    parser.inline.ruler.push("underscored_tag", _underscored_tag)
    return parser


# Without `text_join`, an escaped character stays apart from its neighbours and cannot help to spell an emoji.
_COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"]).disable(["html_block", "text_join"])
_COMMONMARK.inline.ruler.before("autolink", "raw", _raw)
_COMMONMARK.inline.ruler.push("underscored_tag", _underscored_tag)

MARKDOWN = Dialect(
    _COMMONMARK, "at person a link font text_tag number_tag local_datetime br hr", has_blocks=True
)
LARK_MD = Dialect(_inline_parser("emphasis", "strikethrough", "entity"), "at a link font text_tag br")
TEXT = Dialect(_inline_parser(), "at b i u s", has_emoji=False)


def parse(source: str, dialect: Dialect, directory: Directory) -> list[Node]:
    parser = dialect.parser
    return _Tree(dialect, directory).of(
        parser.parse(source) if dialect.has_blocks else parser.parseInline(source)
    )


def with_links(text: str) -> list[Node]:
    """Text as it was typed, with its bare URLs made links."""
    pieces = enumerate(_URL.split(text))
    return [
        {"kind": "link", "href": piece, "children": [piece]} if at % 2 else piece
        for at, piece in pieces
        if piece
    ]


def someone(kind: str, reference: str, directory: Directory) -> Json:
    member = directory.find(reference)
    return {"kind": kind, "id": member.open_id if member else reference, "name": directory.name_of(reference)}


def flatten(nodes: Iterable[Node]) -> str:
    return "".join(node if isinstance(node, str) else _words_of(node) for node in nodes)


def _words_of(node: Json) -> str:
    if node["kind"] in ("at", "person"):
        return ("@" if node["kind"] == "at" else "") + str(node["name"])
    ends_a_line = node["kind"] in ("p", "br", "pre", "li", "th", "td", "heading")
    return flatten(node.get("children", ())) + " " * ends_a_line


class _Tree:
    def __init__(self, dialect: Dialect, directory: Directory) -> None:
        self._dialect, self._directory = dialect, directory
        self._root: list[Node] = []
        # What is open, innermost last: the token or tag that will close it, and its children.
        self._open: list[tuple[str, list[Node]]] = [("", self._root)]

    def of(self, tokens: Sequence[Token]) -> list[Node]:
        for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
            if not (token.type == "text" and _names_someone(before, after)):
                self._take(token)
        return self._root

    def _take(self, token: Token) -> None:
        if token.nesting > 0:
            self._begin(token.type.removesuffix("_open"), _container(token))
        elif token.nesting < 0:
            self._end(token.type.removesuffix("_close"))
        elif token.type == "inline":
            self.of(token.children or ())
        elif token.type == "html_inline":
            self._tag(token.content)
        elif token.type == "text":
            self._text(token.content)
        else:
            self._add(_leaf(token))

    def _add(self, *nodes: Node) -> None:
        self._open[-1][1].extend(nodes)

    def _begin(self, closed_by: str, node: Json) -> None:
        if len(self._open) < MAX_DEPTH:
            children: list[Node] = []
            self._add(node | {"children": children})
            self._open.append((closed_by, children))

    def _end(self, closer: str) -> None:
        """Also ends the tags left open within, so that one cannot run on past its paragraph."""
        for depth in range(len(self._open) - 1, 0, -1):
            if self._open[depth][0] == closer:
                del self._open[depth:]
                return

    def _text(self, text: str) -> None:
        in_link = any(closer in ("link", "</link>") for closer, _ in self._open)
        for at, piece in enumerate(_EMOJI.split(text) if self._dialect.has_emoji else [text]):
            if at % 2:
                self._add({"kind": "emoji", "name": piece})
            else:
                self._add(*([piece] if in_link else with_links(piece)))

    def _tag(self, source: str) -> None:
        tag = _TAG.fullmatch(source)
        if tag is None or (name := tag[2].lower()) not in self._dialect.tags.split():
            self._add(source)
            return
        kind, attributes = _SAME_AS.get(name, name), attributes_in(tag[3])
        if tag[1]:
            self._end(f"</{kind}>")
        elif kind in ("br", "hr"):
            self._add({"kind": kind})
        elif kind in ("at", "person"):
            people = (someone(kind, who, self._directory) for who in card_mentions(tag[3]))
            self._add(*(attributes | person for person in people))
        else:
            href = attributes.get("href") or attributes.get("url")
            self._begin(f"</{kind}>", attributes | {"kind": kind, "href": href})
            if tag[4]:
                self._end(f"</{kind}>")


def _names_someone(before: Token | None, after: Token | None) -> bool:
    """Whether the text between these is the sender's idea of a name, which gives way to the real one."""
    if before is None or after is None or not before.type == after.type == "html_inline":
        return False
    return after.content.lower() in ("</at>", "</person>") and not before.content.startswith("</")


def _container(token: Token) -> Json:
    if token.type == "heading_open":
        return {"kind": "heading", "level": int(token.tag[1])}
    if token.type == "link_open":
        return {"kind": "link", "href": token.attrs["href"]}
    align = str(token.attrs.get("style", "")).removeprefix("text-align:")
    return {"kind": token.tag, "start": token.attrs.get("start"), "align": align}


def _leaf(token: Token) -> Node:
    match token.type:
        case "softbreak" | "hardbreak":
            return {"kind": "br"}
        case "hr":
            return {"kind": "hr"}
        case "code_inline":
            return {"kind": "code", "children": [token.content]}
        case "fence" | "code_block":
            return {"kind": "pre", "language": token.info, "children": [token.content.removesuffix("\n")]}
        case "image":
            return {"kind": "image", "key": token.attrs["src"], "alt": token.content}
    # Feishu documents &sim; as the tilde, which in HTML it is not.
    return "~" if token.markup == "&sim;" else token.content
