"""Prints setup's messages and asks its questions, in the user's language."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

import typer

from core.config.settings import PASTED_AROUND
from core.errors import Refusal
from core.language import Language, LocalizedText, joined

_YES, _NO = ("y", "yes", "是", "好"), ("n", "no", "否", "不")
_CHOICE = LocalizedText(en="Your choice", zh="请选择")
_ONE_OF = LocalizedText(en="Please answer {choices}.", zh="请输入 {choices}。")


@dataclass(frozen=True)
class Terminal:
    language: Language
    interactive: bool

    def say(self, phrase: LocalizedText) -> None:
        typer.echo(phrase.in_language(self.language))

    def refusal(self, phrase: LocalizedText) -> Refusal:
        return Refusal(phrase.in_language(self.language))

    def ask(self, question: LocalizedText, *, hidden: bool = False, default: str | None = None) -> str:
        text = question.in_language(self.language)
        return str(typer.prompt(text, default, hide_input=hidden, show_default=bool(default)))

    def ask_for_text(self, question: LocalizedText) -> str:
        while not (answer := self.ask(question).strip(PASTED_AROUND)):
            pass
        return answer

    def pick(self, question: LocalizedText, options: Mapping[str, LocalizedText | str]) -> str:
        """Lists the options, and returns the key of one. It may be answered by number, key or title."""
        self.say(question)
        by_answer: dict[str, str] = {}
        for number, (key, title) in enumerate(options.items(), 1):
            self.say(joined([f"  {number})", title], " "))
            by_answer |= {plain(joined([title]).in_language(self.language)): key, plain(key): key}
        by_number = {str(number): key for number, key in enumerate(options, 1)}
        while True:
            answer = plain(self.ask(_CHOICE, default="1"))
            if picked := by_number.get(answer.rstrip(").。")) or by_answer.get(answer):
                return picked
            self.say(_ONE_OF.format(choices=" / ".join(by_number)))

    def confirm(self, question: LocalizedText, *, default: bool = False) -> bool:
        while True:
            answer = plain(self.ask(joined([question, "[Y/n]" if default else "[y/N]"], " "), default=""))
            if not answer or answer in (*_YES, *_NO):
                return answer in _YES if answer else default
            self.say(_ONE_OF.format(choices="y / n"))


def plain(typed: str) -> str:
    """An answer without its letter case, full-width forms, and the spaces and quotes around it."""
    return unicodedata.normalize("NFKC", typed).strip(PASTED_AROUND).casefold()
