"""Separates a model's answer from the reasoning that it writes into the same text, between tags."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Literal

from sessions.runtimes.contract import AnswerText, Thought, WithdrawnText

Piece = AnswerText | Thought | WithdrawnText

OPENING_TAGS = ("<think>", "<thinking>", "<thought>")
CLOSING_TAGS = ("</think>", "</thinking>", "</thought>")
FINAL, END_OF_FINAL = "<final>", "</final>"
_TAGS = (*OPENING_TAGS, *CLOSING_TAGS, FINAL, END_OF_FINAL)
_TOKEN = re.compile(f"{'|'.join(_TAGS)}|`+|~+|\n|<|[ \t\r]+|[^<`~\n]+", re.IGNORECASE | re.ASCII)
_MAX_TAG_CHARACTERS = max(map(len, _TAGS))
_BEFORE_FENCE = re.compile(r"[\s>]*([-*+] +|\d+[.)] +)?")
_MAX_LINE_START_CHARACTERS = 40
_SENTENCE_ENDS = (".", "!", "?", "。", "！", "？")


class _MarkdownPosition:
    """Follows Markdown token by token, to tell whether the next one is in code."""

    def __init__(self) -> None:
        self.line_start = ""
        self._fence = self._span = ""
        self._fence_is_on_this_line = False

    @property
    def in_code(self) -> bool:
        return bool(self._fence or self._span) or self.line_start.startswith(("    ", "\t"))

    def advance(self, token: str) -> None:
        if token == "\n":
            self.line_start, self._span, self._fence_is_on_this_line = "", "", False
            return
        if token[0] in "`~":
            self._note_delimiter(token)
        self.line_start = (self.line_start + token)[:_MAX_LINE_START_CHARACTERS]

    def _note_delimiter(self, run: str) -> None:
        begins_line = bool(_BEFORE_FENCE.fullmatch(self.line_start))
        if self._fence:
            if run.startswith(self._fence) and (begins_line or self._fence_is_on_this_line):
                self._fence = ""
        elif begins_line and len(run) >= 3:
            self._fence, self._fence_is_on_this_line = run, True
        elif run == self._span:
            self._span = ""
        elif run[0] == "`" and not self._span:
            self._span = run


class ReasoningSplitter:
    """Splits the text of one reply as it arrives. The result does not depend on where the chunks are cut.

    Some chat templates put the opening tag in the prompt, so only the closing tag shows that the text before it
    was reasoning. That text is then withdrawn. With `expects_lone_closing_tag` it is held back instead.

    A coding agent writes about these tags far more often than it leaks them. So with `is_cautious`, a text that does
    not begin with an opening tag can have only one: a closing tag that is no part of a sentence.
    """

    def __init__(self, *, expects_lone_closing_tag: bool = False, is_cautious: bool = False) -> None:
        self._is_cautious = is_cautious
        self.found_tags = self.found_lone_closing_tag = False
        self._state: Literal["before", "reasoning", "answer"] = "before"
        self._holds_answer = expects_lone_closing_tag
        self._answer: list[str] = []
        self._blocks: list[list[str]] = []
        self._position = _MarkdownPosition()
        self._unread = self._blank = self._last_two = ""
        self._in_final = self._mentions_opening_tag = False

    @property
    def answer(self) -> str:
        return "".join(self._answer)

    @property
    def reasoning(self) -> str:
        return "\n".join("".join(block) for block in self._blocks)

    def feed(self, text: str) -> list[Piece]:
        self._unread += text
        return _merged(self._read(is_complete=False))

    def finish(self) -> list[Piece]:
        pieces = _merged(self._read(is_complete=True))
        return [*pieces, AnswerText(self.answer)] if self._holds_answer and self._answer else pieces

    def recover_answer(self, *, is_needed: bool) -> list[Piece]:
        """Make the last reasoning the answer, if it was never closed, or if an answer `is_needed` and there is none."""
        if self._state == "reasoning" or (is_needed and not self._answer):
            while self._blocks:
                if text := "".join(self._blocks.pop()).strip():
                    self._answer.append(text)
                    return [AnswerText(text)]
                if self._answer:
                    break
        return []

    def _read(self, *, is_complete: bool) -> Iterator[Piece]:
        text, self._unread = self._unread, ""
        for match in _TOKEN.finditer(text):
            token, following = match[0], text[match.end() : match.end() + 1]
            ahead = text[match.start() : match.start() + _MAX_TAG_CHARACTERS + 1].lower()
            may_grow = any(tag.startswith(ahead) for tag in _TAGS) or (token[0] in "`~" and not following)
            if may_grow and not is_complete:
                self._unread = text[match.start() :]
                return
            yield from self._take(token, following)
            self._last_two = (self._last_two + token)[-2:]

    def _take(self, token: str, following: str) -> Iterator[Piece]:
        tag = token.lower()
        if self._state == "reasoning":
            # Reasoning is seldom tidy Markdown, so only backticks on both sides count as a quotation.
            is_quoted = self._last_two.endswith("`") and following == "`"
            if tag in (*CLOSING_TAGS, FINAL) and not is_quoted:
                self._state, self._in_final = "before", tag == FINAL
            else:
                self._blocks[-1].append(token)
                yield Thought(token)
        elif tag in _TAGS and self._is_markup(tag, following):
            yield from self._take_tag(tag)
        elif self._state == "before" and token.isspace():
            self._blank += token
        else:
            self._mentions_opening_tag |= tag in OPENING_TAGS and not self._position.in_code
            self._position.advance(token)
            if self._state == "before":
                token = token.lstrip() if self.found_tags else self._blank.lstrip("\n") + token
                self._state = "answer"
            self._answer.append(token)
            if not self._holds_answer:
                yield AnswerText(token)

    def _is_markup(self, tag: str, following: str) -> bool:
        """Whether a tag outside reasoning is the model's own, and not a part of its answer."""
        if self._is_cautious and not self.found_tags:
            return (tag in OPENING_TAGS and self._state == "before") or self._ends_reasoning(tag, following)
        if self._state == "before":
            return True
        if self._is_cautious and self.found_lone_closing_tag:
            return tag == END_OF_FINAL and self._in_final
        if self._position.in_code:
            return False
        if tag in OPENING_TAGS:
            return not self._position.line_start
        if tag in CLOSING_TAGS:
            is_between_words = self._last_two[:1].isalnum() and self._last_two[1:] == following == " "
            return not (self._mentions_opening_tag or is_between_words)
        return tag == END_OF_FINAL and self._in_final

    def _ends_reasoning(self, tag: str, following: str) -> bool:
        """Whether this is a closing tag that follows a sentence or begins a line, and that no sentence is about."""
        if tag not in CLOSING_TAGS or self._position.in_code or self._mentions_opening_tag:
            return False
        if self._position.line_start:
            return self._last_two.endswith(_SENTENCE_ENDS) or (
                following == "\n" and self._last_two[-1].isalnum()
            )
        return following in ("", "\r", "\n") or following.isalnum()

    def _take_tag(self, tag: str) -> Iterator[Piece]:
        if tag in CLOSING_TAGS:
            self.found_lone_closing_tag |= not self.found_tags
            if self._answer:
                yield Thought(self.answer) if self._holds_answer else WithdrawnText(self.answer)
            self._blocks.append(self._answer)
            self._answer, self._state, self._position = [], "before", _MarkdownPosition()
        elif tag in OPENING_TAGS:
            self._blocks.append([])
            self._state = "reasoning"
        else:
            self._in_final = tag == FINAL
        if self._holds_answer and self._answer:
            yield AnswerText(self.answer)
        self.found_tags, self._holds_answer = True, False


def _merged(pieces: Iterator[Piece]) -> list[Piece]:
    return [kind("".join(piece.text for piece in run)) for kind, run in groupby(pieces, type)]


class AgentReasoningFilter:
    """Takes the reasoning out of a coding agent's messages, each with a cautious splitter of its own."""

    def __init__(self) -> None:
        self._splitter = ReasoningSplitter(is_cautious=True)
        self._has_answered = False

    def feed(self, text: str) -> list[Piece]:
        return self._splitter.feed(text)

    def end_message(self, *, is_last: bool = False) -> list[Piece]:
        """What was held back. The next text begins a new message."""
        splitter, self._splitter = self._splitter, ReasoningSplitter(is_cautious=True)
        pieces = splitter.finish()
        if is_last:
            pieces += splitter.recover_answer(is_needed=not self._has_answered)
        self._has_answered |= bool(splitter.answer)
        return pieces
