"""An agent's questions: asked by a turn, and answered by a click or a message on any node."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import timedelta
from typing import Any

from pydantic import TypeAdapter

from sessions.runtimes.contract import Answers, Form
from sessions.updates import Listener, QuestionAsked, QuestionClosed
from storage.db import sql
from storage.db.database import Database
from storage.db.transaction import Transaction, bind
from storage.models import Question, QuestionState, Turn
from storage.vault import Vault

QUESTION_TIMEOUT = timedelta(minutes=30)
_FORM = TypeAdapter(Form)


def form_of(question: Question) -> Form:
    return _FORM.validate_python(question.form)


async def has_asked(turn: Turn) -> bool:
    return bool(await sql.rows("SELECT 1 FROM question WHERE turn_id = ? LIMIT 1", turn.id))


class Questions:
    def __init__(self, database: Database, vault: Vault, listener: Listener) -> None:
        self._database = database
        self._clock = database.clock
        self._vault = vault
        self._listener = listener

    async def ask(self, turn: Turn, form: Form) -> Answers | None:
        """Put a question and wait for its answers. Returns None if it was skipped, or not answered in time."""
        question = await self._database.write_with_retry(bind(self._open, turn, form))
        closed = Question.filter(id=question.id).exclude(state=QuestionState.OPEN)
        unanswered = QuestionState.WITHDRAWN
        try:
            await self._database.wait_for(_topic(question), closed.first, question.expires_at)
            unanswered = QuestionState.EXPIRED
        finally:
            sealed = await self._database.write_with_retry(bind(self._collect, question.id, unanswered))
        return self._vault.open(sealed) if sealed else None

    async def open_in(self, session_id: int) -> list[Question]:
        return await sql.models(
            Question,
            "SELECT * FROM question WHERE state = 'open'"
            " AND turn_id IN (SELECT id FROM turn WHERE state = 'running' AND halt IS NULL AND session_id = ?)"
            " ORDER BY id",
            session_id,
        )

    async def set_card(self, tx: Transaction, question: Question, delivery_id: str) -> None:
        question.card = delivery_id
        await tx.save(question, update_fields=["card"])

    async def answer(
        self, tx: Transaction, question: Question, answers: Mapping[str, Any] | None, *, by: str
    ) -> bool:
        """Record a person's answers, or with None that they skipped it. False if it is no longer open."""
        if question.expires_at <= self._clock.now():
            return False
        if answers is None:
            return await self._close(tx, question, QuestionState.SKIPPED, answered_by=by)
        secret = {field.name for field in form_of(question).fields if field.is_secret}
        shown = {name: True if name in secret else value for name, value in answers.items()}
        sealed = self._vault.seal(dict(answers))
        return await self._close(
            tx, question, QuestionState.ANSWERED, answered_by=by, shown=shown, sealed=sealed
        )

    async def withdraw(self, tx: Transaction, turn: Turn) -> None:
        """Close an ended turn's questions, and wipe the answers that it did not collect."""
        for question in await sql.models(Question, "SELECT * FROM question WHERE turn_id = ?", turn.id):
            await self._collect(tx, question.id, QuestionState.WITHDRAWN)

    async def _open(self, tx: Transaction, turn: Turn, form: Form) -> Question:
        now = self._clock.now()
        question = await tx.create(
            Question,
            turn_id=turn.id,
            form=asdict(form),
            shown={},
            state=QuestionState.OPEN,
            created_at=now,
            expires_at=now + QUESTION_TIMEOUT,
        )
        await self._listener(tx, QuestionAsked(question, turn))
        return question

    async def _collect(self, tx: Transaction, question_id: int, unanswered: QuestionState) -> str | None:
        """Take the sealed answers out of the row. A question that is still open is closed as `unanswered`."""
        question = await Question.get(id=question_id)
        await self._close(tx, question, unanswered)
        await tx.update(Question.filter(id=question_id), sealed=None)
        return question.sealed

    async def _close(self, tx: Transaction, question: Question, state: QuestionState, **more: Any) -> bool:
        changes = {"state": state, "closed_at": self._clock.now(), **more}
        if not await tx.update(Question.filter(id=question.id, state=QuestionState.OPEN), **changes):
            return False
        question.update_from_dict(changes)
        await self._listener(tx, QuestionClosed(question))
        tx.signal(_topic(question))
        return True


def _topic(question: Question) -> str:
    return f"question {question.id}"
