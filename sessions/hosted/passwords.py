"""Passwords that a session was given. They are known only in memory, so that we can keep them out of records."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sessions.runtimes.contract import AnswerText, Form, Progress, Thought, TodoList, ToolUse, WithdrawnText

PLACEHOLDER = "[password]"
# Other values in a runtime's memory are its own structure, which a password such as "text" must not alter.
KEYS_OF_FREE_TEXT = frozenset({"content", "args", "text", "summary", "provider_details"})
# Nor may a password such as "1" alter an id among a tool's arguments.
KEYS_OF_PROSE = frozenset(
    {"text", "markdown", "content", "title", "post_title", "body", "label", "detail", "error", "default"}
    | {"placeholder", "task", "prompt", "reason", "check", "context", "card", "post_rows", "steps", "fields"}
)


class SessionPasswords:
    def __init__(self) -> None:
        self._by_session: dict[int, set[str]] = {}

    def keep(self, session_id: int, passwords: Iterable[object]) -> None:
        for password in (str(given) for given in passwords if given not in (None, "")):
            once = _escaped(password)
            twice = {form for escaped in once for form in _escaped(escaped)}
            self._by_session.setdefault(session_id, set()).update({password}, once, twice)

    def hidden(self, session_id: int, text: str) -> str:
        passwords = sorted(self._by_session.get(session_id, ()), key=len, reverse=True)
        pieces = text.split(PLACEHOLDER) if passwords else [text]
        for password in passwords:
            pieces = [smaller for piece in pieces for smaller in piece.split(password)]
        return PLACEHOLDER.join(pieces)

    def unfinished(self, session_id: int, text: str) -> int:
        """How many of the last characters may be the start of a password."""
        starts = (
            length
            for password in self._by_session.get(session_id, ())
            for length in range(1, min(len(password), len(text) + 1))
            if text.endswith(password[:length])
        )
        return max(starts, default=0)

    def hidden_in_memory(self, session_id: int, value: Any, *, is_free_text: bool = False) -> Any:
        if session_id not in self._by_session:
            return value
        if isinstance(value, dict):
            return {key: self._hidden_entry(session_id, key, value[key], is_free_text) for key in value}
        if isinstance(value, list):
            return [self.hidden_in_memory(session_id, inner, is_free_text=is_free_text) for inner in value]
        if is_free_text and type(value) is int and str(value) in self._by_session[session_id]:
            return PLACEHOLDER
        return self.hidden(session_id, value) if is_free_text and isinstance(value, str) else value

    def hidden_in_arguments(self, session_id: int, value: Any, key: str = "") -> Any:
        """Mask passwords in the arguments of a call to our tools, since those are stored and shown in the chat."""
        if session_id not in self._by_session:
            return value
        if isinstance(value, dict):
            return {name: self.hidden_in_arguments(session_id, value[name], name) for name in value}
        if isinstance(value, list):
            return [self.hidden_in_arguments(session_id, inner, key) for inner in value]
        return self.hidden(session_id, value) if key in KEYS_OF_PROSE and isinstance(value, str) else value

    def hidden_in_form(self, session_id: int, form: Form) -> Form:
        hide = partial(self.hidden, session_id)
        fields = (
            replace(one, label=hide(one.label), description=hide(one.description)) for one in form.fields
        )
        return Form(hide(form.message), tuple(fields))

    def _hidden_entry(self, session_id: int, key: str, value: Any, is_free_text: bool) -> Any:
        # A call's arguments must stay JSON, or some vendors refuse the whole history.
        if key == "args" and isinstance(value, str):
            with suppress(ValueError, RecursionError):
                arguments = self.hidden_in_memory(session_id, json.loads(value), is_free_text=True)
                return json.dumps(arguments, ensure_ascii=False)
        return self.hidden_in_memory(session_id, value, is_free_text=is_free_text or key in KEYS_OF_FREE_TEXT)


class PasswordFilter:
    """Hides passwords in a turn's progress. Text comes in pieces, so what may be half of one is held back."""

    def __init__(self, secrets: SessionPasswords, session_id: int) -> None:
        self._secrets, self._session_id = secrets, session_id
        self._held: AnswerText | Thought | None = None

    def passed(self, progress: Progress) -> Iterator[Progress]:
        if isinstance(progress, TodoList):
            hide = partial(self._secrets.hidden, self._session_id)
            progress = TodoList([replace(todo, text=hide(todo.text)) for todo in progress.items])
        if isinstance(progress, WithdrawnText):
            yield from self.rest()
            progress = WithdrawnText(self._secrets.hidden(self._session_id, progress.text))
        if not isinstance(progress, AnswerText | Thought | ToolUse):
            yield progress
            return
        if type(progress) is not type(self._held):
            yield from self.rest()
        if isinstance(progress, ToolUse):
            yield replace(progress, title=self._secrets.hidden(self._session_id, progress.title))
            return
        text = self._secrets.hidden(self._session_id, (self._held.text if self._held else "") + progress.text)
        safe = len(text) - self._secrets.unfinished(self._session_id, text.rpartition(PLACEHOLDER)[2])
        self._held = replace(progress, text=text[safe:]) if text[safe:] else None
        if safe:
            yield replace(progress, text=text[:safe])

    def rest(self) -> Iterator[Progress]:
        held, self._held = self._held, None
        if held:
            yield held


def _escaped(text: str) -> set[str]:
    return {json.dumps(text, ensure_ascii=to_ascii)[1:-1] for to_ascii in (True, False)}
