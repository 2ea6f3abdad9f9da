"""Makes markdown safe for Feishu: escapes untrusted text, and disables mentions outside code blocks."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection

from cards.kit.blocks import TABLE_RULE, Block, blocks
from cards.kit.limits import MAX_TABLES, text_size
from cards.kit.prose import ZERO_WIDTH_SPACE, for_a_card, max_growth, with_pictures

_ENTITIES = {character: f"&#{ord(character)};" for character in "&<>[]()!*#:\\`_|-+=. \t"} | {"~": "&sim;"}
_MARKUP = re.compile(r"[&<>\[\]()!*#:\\`_|~]|(?<![^\r\n])[-+= \t]|(?<=\d)\.(?=\s|$)", re.MULTILINE)

_MENTION = re.compile(r"<(?=[\s/]*+at)", re.IGNORECASE)
# What notifies people, or gets the whole card refused.
_HARMFUL = re.compile(r"<(?=[\s/]*+(?:at|person)\b)|!(?=\[[^\[\]]*+\]\()", re.IGNORECASE)

_URL_CHARACTER = r"[^\s<>`\[\]()\\\"'|]"
_AUTOLINK = re.compile(rf"<(?P<url>https?://{_URL_CHARACTER}++)>")
_INLINE = re.compile(
    rf"""(?P<backticks>`+)
    | (?P<escaped>\\[\\`<!])
    | (?P<picture>!\[[^\[\]`<\\|]*+\]\((?P<key>img_[\w-]++)\))
    | (?P<image>(?<!!)!\[(?P<alt>[^\[\]`<\\]*+)(?=\]\())
    | (?P<bang>!(?=[!\[<]))
    | (?P<link>\]\((?:{_URL_CHARACTER}*+|<(?P<target>{_URL_CHARACTER}*+)>)\))
    | (?P<odd_link>\](?=\(|\[[^\[\]`]*+(?:`|$)))
    | (?P<autolink>{_AUTOLINK.pattern})
    | (?P<line_break><br[ ]?/?>)
    | (?P<angle><)""",
    re.VERBOSE,
)


def escape(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return _MARKUP.sub(lambda found: _ENTITIES[found[0]], text)


def break_mentions(text: str) -> str:
    """Disables every `<at` tag with an invisible character, for dialects that have no escaping and no code spans."""
    return _MENTION.sub("<" + ZERO_WIDTH_SPACE, text)


def safe_markdown(agent_markdown: str, *, tables: int = MAX_TABLES, pictures: Collection[str] = ()) -> str:
    """Keep the formatting and the code; show tags as text, remote images as links and surplus tables as code.

    `pictures` are the keys of the images that were uploaded for this text. No other image is shown.
    """
    rewriter, written = _Rewriter(pictures), []
    for block in blocks(for_a_card(with_pictures(agent_markdown, {key: key for key in pictures}))):
        if block.kind == "table" and (tables := tables - 1) < 0:
            block = Block("fence", block.source, head="```\n", closer="```\n")
        written.append(rewriter.block(block))
    safe = "".join(written)
    return safe if agent_markdown.endswith("\n") else safe.removesuffix("\n")


def without_mentions(markdown: str) -> str:
    """Disable the mentions outside code, and keep all other markup."""
    if not _MENTION.search(markdown):
        return markdown
    return "".join(map(_MentionBreaker().block, blocks(markdown)))


def max_safe_size(markdown: str) -> int:
    """An upper bound on `text_size` once this is made safe, whichever way it is cut."""
    entities = 4 * sum(map(markdown.count, "<`!"))
    repeated_urls = sum(map(text_size, _AUTOLINK.findall(markdown)))
    table_fences = 16 * len(TABLE_RULE.findall(markdown))
    return text_size(markdown) + entities + repeated_urls + table_fences + max_growth(markdown)


class _Rewriter:
    """Makes markdown safe, block by block. Code is left unchanged as long as all parsers agree on what is code.

    They may disagree on an indented fence, or on a backtick in a link or beside a table's pipe. From
    such a place on, the few harmful things in code get an invisible character, which is safe either way.
    """

    def __init__(self, pictures: Collection[str] = ()) -> None:
        self.unsure = False
        self._pictures = pictures

    def block(self, block: Block) -> str:
        if block.kind in ("prose", "table"):
            return "\n".join(self._line(line, block.kind == "table") for line in block.source.split("\n"))
        if not block.head.startswith("```") or "|" in block.head or block.foot.startswith(" "):
            self.unsure = True
        source = self.code(block.head) + self.code(block.body + block.foot)
        if block.head.startswith("```") and not block.foot:
            return source.removesuffix("\n") + "\n" + block.closer
        return source

    def code(self, code: str) -> str:
        return _HARMFUL.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", code) if self.unsure else code

    def markup(self, found: re.Match[str], in_table: bool) -> str:
        match found.lastgroup:
            case "picture" if found["key"] not in self._pictures:
                return _ENTITIES["!"] + found[0][1:]
            case "image":
                return "[" + (found["alt"] or "image")
            case "link" if found["target"] is not None:
                return f"]({found['target']})"
            case "autolink":
                return f"[{found['url']}]({found['url']})"
            case "line_break" if in_table:  # a cell has no other way to break a line
                return found[0]
            case "escaped" if found[0] != "\\\\":
                return _ENTITIES[found[0][1]]
            case "backticks":  # unpaired on its line, and must not pair with one on another
                return escape(found[0])
            case "bang" | "angle" | "line_break":
                return _ENTITIES[found[0][0]] + found[0][1:]
        return found[0]

    def _line(self, line: str, in_table: bool) -> str:
        runs: dict[int, list[int]] = defaultdict(list)
        for run in re.finditer("`+", line):
            runs[len(run[0])].append(run.start())
        written, at, after_code = [], 0, 0
        while found := _INLINE.search(line, at):
            written.append(line[at : found.start()])
            at = found.end()
            closers = runs[len(found[0])] if found.lastgroup == "backticks" else []
            if (closer := bisect_left(closers, at)) < len(closers):
                at = closers[closer] + len(found[0])
                span, word_before = line[found.start() : at], line[after_code : found.start()].split(" ")[-1]
                self.unsure |= "|" in span or "://" in word_before
                written.append(self.code(span))
                after_code = at
            else:
                self.unsure |= found.lastgroup == "odd_link"
                written.append(self.markup(found, in_table))
        return "".join(written) + line[at:]


class _MentionBreaker(_Rewriter):
    def code(self, code: str) -> str:
        return break_mentions(code) if self.unsure else code

    def markup(self, found: re.Match[str], in_table: bool) -> str:
        # A tag that we keep may swallow a backtick, and a lone backtick may find a partner.
        self.unsure |= found.lastgroup in ("angle", "backticks")
        if found[0].endswith("<") and _MENTION.match(found.string, found.end() - 1):
            return found[0] + ZERO_WIDTH_SPACE
        return break_mentions(found[0])
