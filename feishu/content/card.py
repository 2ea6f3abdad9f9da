"""Converts a card to text. Feishu returns four shapes: flattened, 1.0 or 2.0 as sent, and its own internal tree.

Only what a reader would see is kept. A button's callback value belongs to the app that sent the card.
"""

import re

from core.lenient_json import JsonObject, as_list, as_object, as_text, object_in
from feishu.content.markup import MAX_CHARACTERS, ContentContext, card_image, link, markdown
from feishu.content.post import fenced, node_text

MAX_DEPTH = 24
MAX_COLUMNS = 50
GREEN_HEADER = "[header: green]"

# In reading order. Walking these for any tag lets a component that we have never seen still be read.
_PARTS = (
    "header",
    "title",
    "subtitle",
    "text_tag_list",
    "text",
    "fields",
    "body",
    "elements",
    "columns",
    "items",
    "actions",
    "extra",
)
_CHOICES = ("select_static", "multi_select_static", "select_person", "multi_select_person", "overflow")
_INPUTS = ("input", "date_picker", "picker_time", "picker_datetime")
_VALUES = ("default_value", "initial_option", "initial_date", "initial_time", "initial_datetime")
_INLINE = ("text", "a", "at", "link", "plain_text", "code_span", "emotion", "emoji", "br")
_TEXTS_AND_BOXES = ("plain_text", "div", "column", "column_set", "body", "card_header")
_NAMED_LINK = re.compile(r"\(\$([^()]++)\)")
_UPGRADE_NOTICES = ("请升级至最新版本客户端", "upgrade to the latest")


def is_whole(content: JsonObject) -> bool:
    """Whether this is the complete card. A flattened one has lost its buttons' links, or even its whole body."""
    card = _real_card(content)
    if any(key in card for key in ("schema", "header", "body", "i18n_elements")):
        return True
    return any(isinstance(element, dict) for element in as_list(card.get("elements")))


def card_text(content: JsonObject, context: ContentContext) -> str:
    card = _real_card(content)
    if _is_placeholder(card):
        card = {"title": card.get("title")}
    reader = _Reader(context)
    lines = ("[card]", reader.read(card, 0), _url(card.get("card_link")), _sign_of_health(card))
    return "\n".join(filter(None, lines))


def _sign_of_health(card: JsonObject) -> str:
    """Marks a green header, which may be all that tells a recovery from its alert."""
    header = as_object(card.get("header"))
    is_green = (header | as_object(header.get("property"))).get("template") in ("green", "turquoise")
    return GREEN_HEADER if is_green else ""


def _real_card(content: JsonObject) -> JsonObject:
    return object_in(content.get("user_dsl")) or object_in(content.get("json_card")) or content


def _is_placeholder(card: JsonObject) -> bool:
    """Whether this is a flattened 2.0 card: only a picture and a sentence that asks for a newer client."""
    nodes = [as_object(node) for row in as_list(card.get("elements")) for node in as_list(row)]
    texts = [text.lower() for node in nodes if (text := as_text(node.get("text")))]
    if len(texts) != 1 or not any(node.get("tag") == "img" for node in nodes):
        return False
    return any(notice in texts[0] for notice in _UPGRADE_NOTICES)


class _Reader:
    def __init__(self, context: ContentContext) -> None:
        self._context = context
        self._room_for_links = MAX_CHARACTERS

    def read(self, node: object, depth: int) -> str:
        if depth > MAX_DEPTH:
            return "[…]"
        if isinstance(node, list):
            lines = (
                self._line(n, depth + 1) if isinstance(n, list) else self.read(n, depth + 1) for n in node
            )
            return "\n".join(filter(None, lines))
        if isinstance(node, dict):
            return self._component(node | as_object(node.get("property")), depth + 1)
        return as_text(node)

    def _line(self, nodes: object, depth: int) -> str:
        """Reads nodes as one line. Adjacent inline nodes are joined directly, and others are separated by a space."""
        pieces: list[str] = []
        was_inline = True
        for node in as_list(nodes):
            if text := self.read(node, depth):
                inline = as_object(node).get("tag") in _INLINE
                pieces.append(f" {text}" if pieces and not (inline and was_inline) else text)
                was_inline = inline
        return "".join(pieces)

    def _component(self, node: JsonObject, depth: int) -> str:
        tag = as_text(node.get("tag"))
        match tag:
            case "text" | "a" | "emotion" | "hr" if "content" not in node:
                return node_text(node, self._context)
            case "at" | "person":
                who = as_text(node.get("user_id") or node.get("userID"))
                return self._context.mention(who, as_text(node.get("user_name")))
            case "br":
                return "\n"
            case "img" | "image":
                return card_image(self.read(node.get("title"), depth) or self.read(node.get("alt"), depth))
            case "markdown" | "lark_md" | "md":
                source = _words(node) or as_text(node.get("text"))
                text = markdown(source, self._context, in_card=True) or self._line(
                    node.get("elements"), depth
                )
                return self._with_links(text, as_object(node.get("href")))
            case "code_block":
                code = _words(node) or as_text(node.get("text")) or self._code(node, depth)
                return fenced(code, as_text(node.get("language")))
            case "link":
                return link(_words(node), _url(node))
            case "note":
                return self._line(node.get("elements"), depth)
            case "button":
                return _control("button", self.read(node.get("text"), depth), _url(node))
            case "checker":
                return f"[{'x' if node.get('checked') is True else ' '}] {self.read(node.get('text'), depth)}"
            case "table":
                return self._table(node, depth)
            case "chart":
                return _control("chart", self.read(as_object(node.get("chart_spec")).get("title"), depth))
        if tag in _CHOICES or tag in _INPUTS:
            return self._field(tag, node, depth)
        parts = (self.read(node.get(part) or _translated(node.get(f"i18n_{part}")), depth) for part in _PARTS)
        text = "\n".join(filter(None, (_words(node), *parts, _url(node))))
        return text or (f"[{tag}]" if tag and not _is_bare(tag, node) else "")

    def _with_links(self, text: str, targets: JsonObject) -> str:
        """Replaces each `($name)` link target with its URL.

        It makes one pass and limits the total size, since a long URL may be named many times, even by another URL.
        """
        urls = {name: _url(target) for name, target in targets.items()}

        def filled(link: re.Match[str]) -> str:
            if (url := urls.get(link[1])) is None or len(url) > self._room_for_links:
                return link[0]
            self._room_for_links -= len(url)
            return f"({url})"

        return _NAMED_LINK.sub(filled, text) if urls else text

    def _code(self, node: JsonObject, depth: int) -> str:
        lines = (self._tokens(line, depth) for line in as_list(node.get("contents")))
        return "\n".join(line.rstrip("\n") for line in lines)

    def _tokens(self, line: object, depth: int) -> str:
        return "".join(self.read(token, depth) for token in as_list(as_object(line).get("contents")))

    def _field(self, tag: str, node: JsonObject, depth: int) -> str:
        label = self.read(node.get("label"), depth) or self.read(node.get("placeholder"), depth)
        options = " / ".join(
            filter(None, (self.read(option, depth) for option in as_list(node.get("options"))))
        )
        value = next(filter(None, (as_text(node.get(name)) for name in _VALUES)), "")
        if node.get("input_type") == "password":
            value = ""
        return _control("choice" if tag in _CHOICES else "input", label, options, value and f"= {value}")

    def _table(self, node: JsonObject, depth: int) -> str:
        given = [as_object(column) for column in as_list(node.get("columns"))]
        # By name, or a column that is listed many times would multiply its cells.
        columns = {as_text(column.get("name")): column for column in given[:MAX_COLUMNS]}
        rows = [
            [as_text(c.get("display_name") or c.get("displayName")) or name for name, c in columns.items()]
        ]
        for row in map(as_object, as_list(node.get("rows"))):
            rows.append([self._cell(row[name], depth) if name in row else "" for name in columns])
        lines = [f"| {' | '.join(row)} |" for row in rows]
        if len(given) > MAX_COLUMNS:
            lines.append(f"[{len(given) - MAX_COLUMNS} more columns, not shown]")
        return "\n".join(lines)

    def _cell(self, cell: object, depth: int) -> str:
        text = self.read(as_object(cell).get("data", cell), depth)
        return markdown(text, self._context, in_card=True).replace("\n", ", ")


def _is_bare(tag: str, node: JsonObject) -> bool:
    """Whether a component that yields no text has nothing to show: it is a decoration, or a text or box left empty."""
    return (
        tag in _TEXTS_AND_BOXES or tag.endswith("icon") or any(part in node for part in (*_PARTS, "content"))
    )


def _control(kind: str, *details: str) -> str:
    shown = " ".join(filter(None, details))
    return f"[{kind}: {shown}]" if shown else f"[{kind}]"


def _words(node: JsonObject) -> str:
    translations = node.get("i18n_content") or node.get("i18nContent") or node.get("i18n")
    return as_text(node.get("content")) or as_text(_translated(translations))


def _translated(by_locale: object) -> object:
    return next(filter(None, as_object(by_locale).values()), None)


def _url(value: object) -> str:
    """The URL that a component opens, whichever key its version of the card format uses for it."""
    node = as_object(value)
    actions = map(as_object, as_list(node.get("behaviors")) + as_list(node.get("actions")))
    opened = [
        action | as_object(action.get("action")) for action in actions if action.get("type") == "open_url"
    ]
    for holder in (node, as_object(node.get("url")), as_object(node.get("multi_url")), *opened):
        for name in ("url", "default_url", "pc_url"):
            if url := as_text(holder.get(name)):
                return url
    return ""
