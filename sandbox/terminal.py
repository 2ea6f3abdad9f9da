"""A person's private chat with the bot, in a terminal: messages, cards, buttons and forms."""

import asyncio
import re
import sys
import termios
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal

from rich.console import Console
from rich.panel import Panel
from rich.text import Text

from sandbox.cards import forms, view
from sandbox.errors import ClientRefusal
from sandbox.server import Feishu
from sandbox.state.messages import Message
from sandbox.wire import Json


class Keyboard:
    def __init__(self) -> None:
        self.is_person = sys.stdin.isatty()
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    async def line(self, *, hidden: bool = False) -> str:
        """Raises EOFError at the end of the input."""
        with self._echo(off=hidden and self.is_person):
            line = await self._lines.get()
        if not line:
            raise EOFError
        return line.decode(sys.stdin.encoding, errors="replace").rstrip("\r\n")

    def _read(self) -> None:
        # The loop may close while we wait for a line.
        with suppress(RuntimeError):
            try:
                # The interpreter could not exit with this thread blocked inside sys.stdin itself.
                with open(sys.stdin.fileno(), "rb", closefd=False) as stdin:
                    for line in stdin:
                        self._loop.call_soon_threadsafe(self._lines.put_nowait, line)
            finally:
                self._loop.call_soon_threadsafe(self._lines.put_nowait, b"")

    @contextmanager
    def _echo(self, *, off: bool) -> Iterator[None]:
        if not off:
            yield
            return
        usual = termios.tcgetattr(sys.stdin)
        input_modes, output_modes, control_modes, local_modes, *rest = usual
        silent = local_modes & ~termios.ECHO | termios.ECHONL
        termios.tcsetattr(
            sys.stdin, termios.TCSANOW, [input_modes, output_modes, control_modes, silent, *rest]
        )
        try:
            yield
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, usual)


# A pipe cannot see the screen, so each of its lines waits for the bot to answer and then to pause.
ANSWER_SECONDS, PAUSE_SECONDS, LAST_PAUSE_SECONDS = 5.0, 0.3, 2.0
PROMPT = "> "
CARD_WIDTH = 76
COLOURS = {"red": "red", "green": "green", "orange": "yellow", "grey": "bright_black"}
YES, NO = ("y", "yes", "是"), ("n", "no", "否")
FORMATS = {"date_picker": "YYYY-MM-DD", "picker_time": "HH:MM", "picker_datetime": "YYYY-MM-DD HH:MM"}
WORDS = {
    "en": {"bot": "bot", "press": "Type a button's number or label to press it.", "skip": "Enter skips"},
    "zh": {"bot": "机器人", "press": "输入按钮的编号或文字即可点击。", "skip": "回车跳过"},
}


@dataclass(frozen=True)
class Button:
    message: Message
    label: str


class TerminalChat:
    def __init__(self, feishu: Feishu, language: Literal["zh", "en"]) -> None:
        self._feishu, self._person = feishu, feishu.owner
        self._language, self._words = language, WORDS[language]
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._keyboard = Keyboard()
        self._numbers: dict[Button, int] = {}
        self._shown: dict[Message, tuple[int, list[str]]] = {}
        self._prompt = ""

    async def run(self) -> None:
        """Until the input ends."""
        async with asyncio.TaskGroup() as tasks:
            showing = tasks.create_task(self._show_changes())
            with suppress(EOFError):
                while True:
                    await self._take((await self._ask(PROMPT)).strip())
            await self._pace_pipe(LAST_PAUSE_SECONDS)
            showing.cancel()

    # What the person does.

    async def _take(self, line: str) -> None:
        if not line:
            return
        try:
            if button := self._button_for(line):
                await self._press(button)
            else:
                await self._person.says(line)
        except ClientRefusal as refusal:
            self._print(Text(str(refusal), "red"))
            return
        if not self._keyboard.is_person:
            said = len(self._person.chat.from_bot)
            with suppress(TimeoutError):
                async with asyncio.timeout(ANSWER_SECONDS):
                    await self._feishu.until(lambda: len(self._person.chat.from_bot) > said)
            await self._pace_pipe(PAUSE_SECONDS)

    def _button_for(self, line: str) -> Button | None:
        for button, number in reversed(self._numbers.items()):
            named = line.casefold() in (str(number), f"[{number}]", button.label.casefold())
            if named and button.label in self._buttons_of(button.message):
                return button
        return None

    async def _press(self, button: Button) -> None:
        if form := self._buttons_of(button.message)[button.label]:
            answers = await self._fill(form)
            result = await self._person.submits(button.message, answers, button=button.label)
        else:
            result = await self._person.clicks(button.message, button.label)
        if result.error:
            self._print(Text(f"{result.error}: {result.reason}", "red"))
        elif result.toast_type in ("warning", "error") or result.opened:
            self._print(Text(result.opened or result.toast or "", "yellow"))

    async def _fill(self, form: Json) -> dict[str, object]:
        answers: dict[str, object] = {}
        for field in forms.fields_in(view.children(form)):
            element = field.element
            hints = filter(None, [_hint(element), None if field.required else self._words["skip"]])
            question = f"  {field.label} ({'; '.join(hints)}): ".replace(" ()", "")
            while True:
                typed = await self._ask(question, hidden=element.get("input_type") == "password")
                if not typed and (not field.required or element.get("default_value")):
                    break
                try:
                    answers[element["name"]] = _answer(field, typed)
                    break
                except ClientRefusal as refusal:
                    self._print(Text(f"  {refusal}", "red"))
        return answers

    async def _ask(self, prompt: str, *, hidden: bool = False) -> str:
        if not self._keyboard.is_person:
            line = await self._keyboard.line()
            self._print(Text(prompt + ("***" if hidden else line)))
            return line
        self._prompt = prompt
        self._console.print(prompt, end="")
        try:
            return await self._keyboard.line(hidden=hidden)
        finally:
            self._prompt = ""

    async def _pace_pipe(self, pause: float) -> None:
        with suppress(TimeoutError):
            while not self._keyboard.is_person:
                async with asyncio.timeout(pause):
                    await self._change_from(self._revisions())

    # What the person sees.

    async def _show_changes(self) -> None:
        while True:
            revisions = self._revisions()
            for message, revision in revisions.items():
                before, lines = self._shown.get(message, (None, []))
                if revision != before:
                    self._shown[message] = revision, self._show(message, already=lines)
            await self._change_from(revisions)

    def _revisions(self) -> dict[Message, int]:
        return {message: len(message.versions) + message.edits for message in self._person.chat.from_bot}

    async def _change_from(self, revisions: dict[Message, int]) -> None:
        await self._feishu.until(lambda: self._revisions() != revisions)

    def _show(self, message: Message, *, already: list[str]) -> list[str]:
        """Of an updated card, only the lines that changed are drawn. Returns all of its lines."""
        if message.card is None:
            self._print(Text.assemble((f"{self._words['bot']}: ", "bold cyan"), message.text))
            return []
        card = _localised(message.card, self._language)
        title = view.title(card, message.directory.name_of) or ""
        lines = view.read(card, message.directory.name_of).text.removeprefix(title).strip().splitlines()
        if already and lines == already:
            return lines
        body = Text("\n").join(Text(line) for line in lines if line not in already)
        is_first_button = not self._numbers
        if buttons := [self._numbered(Button(message, label)) for label in self._buttons_of(message)]:
            body = Text("\n").join([body, Text("  ").join(buttons)])
        colour = COLOURS.get(card.get("header", {}).get("template"), "blue")
        heading = Text(f"↻ {title}" if already else title, "bold")
        width = min(CARD_WIDTH, self._console.width)
        self._print(Panel(body, title=heading, title_align="left", border_style=colour, width=width))
        if buttons and is_first_button:
            self._print(Text(self._words["press"], "dim"))
        return lines

    def _numbered(self, button: Button) -> Text:
        number = self._numbers.setdefault(button, len(self._numbers) + 1)
        return Text(f"[{number}] {button.label}", "reverse")

    def _buttons_of(self, message: Message) -> dict[str, Json | None]:
        """By label, each with the form that it submits."""
        card = forms.with_people(message.card or {}, message.directory, message.chat)
        return {
            view.english(button.get("text")): form if button.get("form_action_type") == "submit" else None
            for button, form in view.enabled_buttons(_localised(card, self._language))
        }

    def _print(self, shown: Text | Panel) -> None:
        if self._prompt:
            self._console.file.write("\r\x1b[K" if self._console.is_terminal else "\n")
        self._console.print(shown)
        self._console.print(self._prompt, end="")


def _localised(node: Any, language: str) -> Any:
    """The card with the reader's language in place of English, which is what `view` reads."""
    if isinstance(node, list):
        return [_localised(item, language) for item in node]
    if not isinstance(node, dict) or language == "en":
        return node
    if "zh_cn" in node:
        return node | {"en_us": node["zh_cn"]}
    return {key: _localised(value, language) for key, value in node.items()}


def _hint(element: Json) -> str | None:
    if element["tag"] == "checker":
        return "y/n"
    if options := [view.english(option["text"]) for option in element.get("options", ())]:
        return (", " if element["tag"] in forms.MULTI_SELECTS else " / ").join(options)
    return FORMATS.get(element["tag"]) or element.get("default_value")


def _answer(field: forms.Field, typed: str) -> object:
    """What a typed line means in this field. Raises `ClientRefusal` if the field would not take it."""
    answer: object = typed
    if not typed:
        raise ClientRefusal(f"{field.label!r} is required")
    if field.element["tag"] == "checker":
        if typed.strip().lower() not in (*YES, *NO):
            raise ClientRefusal(f"{field.label!r} takes y or n")
        answer = typed.strip().lower() in YES
    elif field.element["tag"] in forms.MULTI_SELECTS:
        answer = [choice.strip() for choice in re.split("[,，]", typed)]
    forms.enter(field, answer)
    return answer
