"""Converts a document's blocks and their text elements to Markdown."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import groupby
from urllib.parse import unquote

from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text, as_time
from feishu.documents.blocks import Block

_MARKS = (("strikethrough", "~~"), ("italic", "*"), ("bold", "**"))
# Only what would be read as markup: snake_case, 2 * 3 and [1] stay as they were typed.
_MARKUP = re.compile(
    r"`|\\(?=[!-/:-@\[-`{-~]|$)|(?<! )\*|\*(?! )|(?<![^\W_])_|_(?![^\W_])"
    r"|~(?=~)|\](?=[(:])|<(?=[A-Za-z/!?])|&(?=#?\w+;)",
    re.MULTILINE,
)
_OPENS_A_BLOCK = re.compile(r"^( *)(?=#{1,9}(?: |$)|>|[-+*](?: |$)|[-=]+ *$)", re.MULTILINE)
_OPENS_A_LIST = re.compile(r"^( *\d{1,9})(?=[.)](?: |$))", re.MULTILINE)


def plain(elements: Sequence[JsonObject], zone: tzinfo = UTC) -> str:
    return "".join(_words(element, zone) for element in elements)


def markdown(elements: Sequence[JsonObject], zone: tzinfo = UTC) -> str:
    # Feishu cuts a run wherever a comment or a colour begins, which Markdown does not show.
    parts = [_marked(plain(list(run), zone), *look) for look, run in groupby(elements, _look)]
    return _OPENS_A_LIST.sub(r"\1\\", _OPENS_A_BLOCK.sub(r"\1\\", "".join(parts)))


def escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


def link(label: str, url: str) -> str:
    """A Markdown link. `label` is Markdown already. Feishu gives `url` either wholly percent-encoded or as it is."""
    target = url if "://" in url else unquote(url)
    target = re.sub(r"[\s()<>]", lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), target)
    if label.count("[") != label.count("]"):
        label = re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", label)
    return f"[{label or target}]({target})"


def fence_for(code: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", code))])


def _parts(element: JsonObject) -> tuple[str, JsonObject]:
    return next(((kind, part) for kind, part in element.items() if isinstance(part, dict)), ("", {}))


def _words(element: JsonObject, zone: tzinfo) -> str:
    kind, part = _parts(element)
    match kind:
        case "text_run":
            return as_text(part.get("content"))
        case "mention_user":
            return f"@{as_text(part.get('user_id'))}"
        case "mention_doc" | "link_preview":
            return as_text(part.get("title")) or unquote(as_text(part.get("url") or part.get("token")))
        case "equation":
            return f"${as_text(part.get('content')).strip()}$"
        case "reminder" if due := as_time(part.get("expire_time")):
            local = due.astimezone(zone)
            return f"[reminder {local:%Y-%m-%d}]" if part.get("is_whole_day") else f"[reminder {local:%F %R}]"
    return f"[{kind}]" if kind else ""


def _look(element: JsonObject) -> tuple[str, tuple[str, ...], str]:
    """An element's formatting: its kind (text, code or verbatim), its emphasis marks, and its link's URL."""
    kind, part = _parts(element)
    style = as_object(part.get("text_element_style"))
    manner = "verbatim" if kind == "equation" else "code" if style.get("inline_code") else "text"
    url = as_text(part.get("url") or as_object(style.get("link")).get("url"))
    return manner, tuple(mark for name, mark in _MARKS if style.get(name)), url


def _marked(text: str, manner: str, marks: tuple[str, ...], url: str) -> str:
    if manner == "text" and not (marks or url):
        return escaped(text)
    if not (core := text.strip()):
        return text
    # Markdown ignores an emphasis mark with a space on its inner side, so the spaces stay outside.
    before, _, after = text.partition(core)
    if manner == "code":
        fence, pad = fence_for(core, 1), " " if "`" in core else ""
        core = f"{fence}{pad}{core}{pad}{fence}"
    elif manner == "text":
        core = escaped(core)
    for mark in marks:
        core = f"{mark}{core}{mark}"
    return before + (link(core, url) if url else core) + after


LANGUAGES = dict(
    enumerate(
        [
            "abap",
            "ada",
            "apache",
            "apex",
            "asm",
            "bash",
            "csharp",
            "cpp",
            "c",
            "cobol",
            "css",
            "coffeescript",
            "d",
            "dart",
            "delphi",
            "django",
            "dockerfile",
            "erlang",
            "fortran",
            "foxpro",
            "go",
            "groovy",
            "html",
            "htmlbars",
            "http",
            "haskell",
            "json",
            "java",
            "javascript",
            "julia",
            "kotlin",
            "latex",
            "lisp",
            "logo",
            "lua",
            "matlab",
            "makefile",
            "markdown",
            "nginx",
            "objectivec",
            "openedge",
            "php",
            "perl",
            "postscript",
            "powershell",
            "prolog",
            "protobuf",
            "python",
            "r",
            "rpg",
            "ruby",
            "rust",
            "sas",
            "scss",
            "sql",
            "scala",
            "scheme",
            "scratch",
            "shell",
            "swift",
            "thrift",
            "typescript",
            "vbscript",
            "vb",
            "xml",
            "yaml",
            "cmake",
            "diff",
            "gherkin",
            "graphql",
            "glsl",
            "properties",
            "solidity",
            "toml",
        ],
        start=2,
    )
)
LIST_ITEMS = ("bullet", "ordered", "todo")
MAX_BLOCK_DEPTH = 60


@dataclass(frozen=True)
class Section:
    """A top-level block, with all that lies within it."""

    block_id: str
    markdown: str
    comment_ids: frozenset[str]
    gap: str
    """The line breaks before this section. The items of one list have no blank line between them."""


class Tree:
    def __init__(self, items: Iterable[object], zone: tzinfo = UTC) -> None:
        blocks = [Block(as_object(item)) for item in items]
        self.blocks = {block.id: block for block in blocks}
        self.root = next((block for block in blocks if block.kind == "page"), Block({}))
        self._zone = zone

    @property
    def title(self) -> str:
        return self.text_of(self.root)

    def sections(self) -> list[Section]:
        return [
            Section(block.id, text, frozenset(c for each in self.walk(block) for c in each.comment_ids), gap)
            for block, gap, text in self._siblings(self.children(self.root), 0)
        ]

    def children(self, block: Block) -> list[Block]:
        """The block's children that were fetched. Some may be missing if only the start of the document was read."""
        return [self.blocks[child] for child in block.child_ids if child in self.blocks]

    def walk(self, block: Block, depth: int = 0) -> Iterator[Block]:
        yield block
        for child in self.children(block) if depth < MAX_BLOCK_DEPTH else ():
            yield from self.walk(child, depth + 1)

    def text_of(self, block: Block) -> str:
        return plain(block.elements, self._zone)

    def markdown_of(self, blocks: Sequence[Block], depth: int = 0) -> str:
        if depth >= MAX_BLOCK_DEPTH:
            return "[nested too deeply to show]" if blocks else ""
        return "".join(gap + text for _, gap, text in self._siblings(blocks, depth)).strip("\n")

    def _siblings(self, blocks: Sequence[Block], depth: int) -> Iterator[tuple[Block, str, str]]:
        previous, number = "", 0
        for block in blocks:
            if block.kind == "ordered":
                sequence = as_text(block.style.get("sequence"))
                goes_on = previous == "ordered" or sequence == "auto"
                number = as_int(sequence) or (number + 1 if goes_on else 1)
            text = self._block(block, number, depth + 1)
            gap = "" if not text else "\n" if block.kind == previous and previous in LIST_ITEMS else "\n\n"
            yield block, gap, text
            previous = block.kind

    def _block(self, block: Block, number: int, depth: int) -> str:
        kind, children = block.kind, self.children(block)
        if kind == "table":
            return self._table(block, depth)
        words, within = markdown(block.elements, self._zone), self.markdown_of(children, depth)
        if kind in LIST_ITEMS:
            marker = f"{number}. " if kind == "ordered" else "- "
            box = "" if kind != "todo" else "[x] " if block.style.get("done") else "[ ] "
            gap = "\n" if children and children[0].kind in LIST_ITEMS else "\n\n"
            item = box + words + (gap + within if within else "")
            return marker + _prefixed(item, " " * len(marker))[len(marker) :]
        if kind in ("quote", "quote_container"):
            return _prefixed(_paragraphs(words, within), "> ")
        if kind == "callout":
            return _prefixed(f"[!NOTE]\n{within}", "> ")
        if kind == "code":
            code, language = self.text_of(block), LANGUAGES.get(as_int(block.style.get("language")) or 0, "")
            fence = fence_for(code, 3)
            return f"{fence}{language}\n{code.removesuffix(chr(10))}\n{fence}"
        if kind.startswith("heading") and words.strip():
            words = "#" * min(int(kind[-1]), 6) + " " + words.replace("\n", " ")
        return _paragraphs(words if block.has_text or children else _embedded(block), within)

    def _table(self, table: Block, depth: int) -> str:
        """A table as Markdown, with its first row as the header. A merged cell's text is in its first position."""
        width = max(as_int(as_object(table.content.get("property")).get("column_size")) or 1, 1)
        ids = [as_text(cell) for cell in as_list(table.content.get("cells"))] or table.child_ids
        cells = [
            self.markdown_of(self.children(self.blocks[cell]), depth) if cell in self.blocks else ""
            for cell in ids
        ]
        cells = [cell.replace("|", "\\|").replace("\n\n", "\n").replace("\n", "<br>") for cell in cells]
        rows = [cells[start : start + width] for start in range(0, len(cells), width)]
        if not rows:
            return "[table]"
        return "\n".join(f"| {' | '.join(row)} |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def _embedded(block: Block) -> str:
    """A placeholder for a block without text, such as an image or a sheet, so that the reader knows it is there."""
    content = block.content
    token = as_text(content.get("token") or content.get("task_id") or content.get("chat_id"))
    if block.kind == "divider":
        return "---"
    if block.kind == "image":
        caption = as_text(as_object(content.get("caption")).get("content"))
        return "!" + link(escaped(caption) or "image", f"image:{token}")
    if url := as_text(content.get("url") or as_object(content.get("component")).get("url")):
        return link("", url)
    if block.kind in ("table_cell", "grid_column"):
        return ""
    return f"[{' '.join(filter(None, [block.kind, escaped(as_text(content.get('name'))), token]))}]"


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())


def _prefixed(text: str, prefix: str) -> str:
    return "\n".join(prefix + line if line else prefix.rstrip() for line in text.split("\n"))
