"""Splits a shell line into the plain commands that it runs, or says that it cannot be sure.

tree-sitter finds the structure. It is a forgiving parser and not the shell, so every character must also be
accounted for, by a plain word, a harmless redirection, or an operator between two commands.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_LINE_CHARACTERS = 10_000
MAX_COMMANDS = 30

# Single quotes make everything literal; within double quotes, substitutions and escapes still work.
PLAIN_WORD = re.compile(r"""(?:'[^']*+'|"[^"$`\\!]*+"|[^\s;&|<>(){}$`\\!#'"])++""")
# Not `&>`, which in a plain `sh` ends the command and so begins another.
HARMLESS_REDIRECTION = re.compile(r"[12]?>&[12]|[12]?>>?[ \t]*/dev/null|<[ \t]*/dev/null")
BETWEEN_WORDS = re.compile(r"[ \t]+")
BETWEEN_COMMANDS = re.compile(r"[ \t]*(&&|\|\||\||;|\n)[ \t\n]*")
CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
# A bracket would let an array's subscript run on over spaces and operators.
# A shell takes a leading - or + for an option of its own, and a lone ~ for a folder.
UNSURE_NAME = re.compile(r"[\s=*?\[]|^[-+%]|^~[^/]*$|^$")
KEYWORDS = frozenset(
    "case coproc do done elif else esac fi for function if in select then time until while ]]".split()  # noqa: SIM905
)
CONTAINERS = frozenset({"program", "list", "pipeline", "redirected_statement"})


@dataclass(frozen=True)
class ShellCommand:
    words: tuple[str, ...]
    """Without their quotes."""
    text: str
    """The words as they were written, so that `rm '*'` differs from `rm *`. Redirections are left out."""
    reads_a_pipe: bool = False


def commands_in(line: str) -> list[ShellCommand] | None:
    """The commands of a pipeline or chain, or None if the line does anything more. The first call blocks."""
    line = line.strip(" \t\n")
    if len(line) > MAX_LINE_CHARACTERS or CONTROL_CHARACTER.search(line):
        return None
    from tree_sitter import Parser

    source = line.encode()
    root = Parser(_bash()).parse(source).root_node
    if root.has_error:
        return None
    written: list[list[str]] = []
    piped: list[bool] = []
    end = 0
    for role, node in _pieces(root):
        gap, text = source[end : node.start_byte].decode(), source[node.start_byte : node.end_byte].decode()
        end = node.end_byte
        if role == "name":
            operator = BETWEEN_COMMANDS.fullmatch(gap)
            is_in_place = bool(operator) if written else not gap
            written.append([])
            piped.append(bool(operator and operator[1] == "|"))
        else:
            is_in_place = bool(written and BETWEEN_WORDS.fullmatch(gap))
        shape = HARMLESS_REDIRECTION if role == "redirection" else PLAIN_WORD
        if role == "other" or not (is_in_place and shape.fullmatch(text)):
            return None
        if role != "redirection":
            written[-1].append(text)
    if source[end:].strip(b" \t") not in (b"", b";") or not 0 < len(written) <= MAX_COMMANDS:
        return None
    texts = [" ".join(words) for words in written]
    commands = [
        ShellCommand(tuple(shlex.split(text)), text, is_fed)
        for text, is_fed in zip(texts, piped, strict=True)
    ]
    is_unsure = any(UNSURE_NAME.search(one.words[0]) or one.words[0] in KEYWORDS for one in commands)
    return None if is_unsure else commands


def _pieces(root: "Node") -> Iterator[tuple[str, "Node"]]:
    """Each command's name, arguments and redirections in the order of the line, and whatever else is there."""
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node.type in CONTAINERS or node.type == "command":
            waiting += reversed(node.named_children)
        elif node.type == "command_name":
            yield "name", node
        elif node.type == "file_redirect":
            yield "redirection", node
        else:
            yield "argument" if node.parent and node.parent.type == "command" else "other", node


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
