"""Cuts markdown into its paragraphs, tables and code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

LIST_MARKER = r"(?:[-*+]|\d{1,9}[.)])[ \t]++"
_LIST_ITEM = re.compile(rf" {{0,3}}{LIST_MARKER}")
_FENCE = re.compile(rf"(?P<margin>[ \t>]*+(?:{LIST_MARKER})?)(?P<marker>`{{3,}}+(?!.*`)|~{{3,}})")
TABLE_RULE = re.compile(r"^[ \t>|:]*+-[-|: \t]*+$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """Consecutive lines with their line ends. Joined, `head + body + foot` give the source back."""

    kind: Literal["prose", "table", "fence", "indented"]
    body: str
    head: str = ""  # a fence's opening line, or a table's header and rule
    foot: str = ""  # a fence's closing line, if it has one
    closer: str = ""  # the line that would close this fence

    @property
    def source(self) -> str:
        return self.head + self.body + self.foot


def blocks(markdown: str) -> Iterator[Block]:
    lines = re.findall(r".*\n|.+", markdown.replace("\r\n", "\n").replace("\r", "\n"))
    at, in_list = 0, False
    while at < len(lines):
        line = lines[at]
        if fence := _FENCE.match(line):
            block, end = _fence(lines, at, fence["margin"], fence["marker"])
        elif _starts_table(lines, at):
            block, end = _table(lines, at)
        elif _is_indented(line) and not in_list and (at == 0 or lines[at - 1].isspace()):
            block, end = _indented(lines, at)
        else:
            block, end = _paragraph(lines, at)
        for line in lines[at:end]:
            in_list = bool(_LIST_ITEM.match(line)) or (in_list and line[0].isspace())
        yield block
        at = end


def _fence(lines: list[str], start: int, margin: str, marker: str) -> tuple[Block, int]:
    closer = re.sub(r"[^>\t]", " ", margin) + marker + "\n"
    for at in range(start + 1, len(lines)):
        rest = lines[at].lstrip(" \t>" if margin else " ")
        indent = len(lines[at]) - len(rest)
        if indent < len(margin) + 4 and rest.startswith(marker) and not rest.lstrip(marker[0]).strip(" \t\n"):
            return Block("fence", "".join(lines[start + 1 : at]), lines[start], lines[at], closer), at + 1
    return Block("fence", "".join(lines[start + 1 :]), lines[start], closer=closer), len(lines)


def _starts_table(lines: list[str], at: int) -> bool:
    if "|" not in lines[at] or at + 1 == len(lines) or not TABLE_RULE.match(lines[at + 1]):
        return False
    return "|" in lines[at + 1] or "|" not in lines[at].strip().strip("|")  # one column needs no pipe


def _table(lines: list[str], start: int) -> tuple[Block, int]:
    end = start + 2
    while end < len(lines) and "|" in lines[end] and not _FENCE.match(lines[end]):
        end += 1
    return Block("table", "".join(lines[start + 2 : end]), head=lines[start] + lines[start + 1]), end


def _is_indented(line: str) -> bool:
    return line.startswith(("    ", "\t")) and not line.isspace()


def _indented(lines: list[str], start: int) -> tuple[Block, int]:
    end = start + 1
    while end < len(lines) and _is_indented(lines[end]):
        end += 1
    return Block("indented", "".join(lines[start:end])), end


def _paragraph(lines: list[str], start: int) -> tuple[Block, int]:
    """Runs through the blank lines that end it, or up to a fence or a table."""
    end = start + 1
    while end < len(lines):
        after_blank = lines[end - 1].isspace() and not lines[end].isspace()
        if after_blank or _FENCE.match(lines[end]) or _starts_table(lines, end):
            break
        end += 1
    return Block("prose", "".join(lines[start:end])), end
