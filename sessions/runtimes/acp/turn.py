"""One prompt under way: passes the agent's updates and requests for permission on to the host."""

import asyncio
import logging
from collections.abc import Coroutine, Iterable
from dataclasses import replace
from typing import Any, Literal, TypeVar

from acp import schema

from core.errors import Refusal
from core.lenient_json import json_at
from sessions.runtimes.acp import attachments, forms
from sessions.runtimes.acp.permissions import PermissionParser
from sessions.runtimes.acp.tool_calls import Call, Report
from sessions.runtimes.contract import (
    Answers,
    AnswerText,
    ContextFill,
    Form,
    KeepAlive,
    LaunchSpec,
    Offers,
    PermissionRequest,
    Prompt,
    Remark,
    RunningCost,
    Thought,
    Todo,
    TodoList,
    ToolUse,
    TurnHost,
    Usage,
)
from sessions.runtimes.reasoning import AgentReasoningFilter, Piece

logger = logging.getLogger(__name__)

T = TypeVar("T")

CANCELLED = {"outcome": {"outcome": "cancelled"}}
DESCRIPTION_SECONDS = 2.0
STATUSES: dict[str, Literal["done", "failed"]] = {"completed": "done", "failed": "failed"}


class Turn:
    def __init__(self, launch: LaunchSpec, interpreter: PermissionParser, host: TurnHost) -> None:
        self._launch, self._interpreter, self._host = launch, interpreter, host
        self._calls: dict[str, Call] = {}
        self._awaited_calls: dict[str, asyncio.Event] = {}
        self._questions: set[asyncio.Task[Any]] = set()
        self._saving: list[asyncio.Task[None]] = []
        self._usage = Usage()
        self.is_withdrawn = False
        self.was_compacted = False
        self.has_several_answers = False
        """It was steered, or is the agent's own, so a message may follow another with no tool call between."""
        self._message_id: str | None = None
        self._filter = AgentReasoningFilter()

    def take(self, update: object) -> None:
        """Pass an update to the host. It never waits, so updates keep their order and precede the prompt's result."""
        self._separate_answers(update)
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text), field_meta=meta):
                self._count(json_at(meta, "usage"))
                self._show((text and self._filter.feed(text)) or [KeepAlive()])
            case schema.AgentMessageChunk(content=block) if not isinstance(block, schema.TextContentBlock):
                self._saving.append(asyncio.create_task(self._save(block, after=self._saving[-1:])))
            case schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text)) if text:
                self._host.report(Thought(text))
            case schema.ToolCallStart():
                self._track(Call(first_title=update.title), update)
            case schema.ToolCallProgress():
                self._track(self._calls.get(update.tool_call_id, Call()), update)
            case schema.SessionUpdateCompactionUpdate(status="completed"):
                self.was_compacted = True
                self._host.report(Remark("context_compacted"))
            case schema.AgentPlanUpdate(entries=entries):
                self._host.report(TodoList([Todo(entry.content, entry.status) for entry in entries]))
            case schema.UsageUpdate(used=used, size=size) if size:
                self._host.report(ContextFill(used, size))
            case Offers() | RunningCost():
                self._host.report(update)
            case _:
                self._host.report(KeepAlive())

    async def answer(self, request: schema.RequestPermissionRequest) -> dict[str, Any]:
        """Answer a permission request. Never with "always", which the agent would store in the user's settings."""
        if self.is_withdrawn:
            return CANCELLED
        if form := forms.form_in_permission_request(request):
            answered = await self._unless_withdrawn(self._put(form))
            return forms.permission_reply(request, form, answered.result()) if answered else CANCELLED
        if not (question := await self._unless_withdrawn(self._ask(request.tool_call))):
            return CANCELLED
        if error := question.exception():
            logger.error("A request for permission could not be put, so it is denied", exc_info=error)
        kind = "allow_once" if not error and question.result() else "reject_once"
        chosen = next((option.option_id for option in request.options if option.kind == kind), None)
        return CANCELLED if chosen is None else {"outcome": {"outcome": "selected", "optionId": chosen}}

    async def permit(self, request: PermissionRequest) -> bool:
        """Ask for a permission on the agent's behalf."""
        answered = await self._unless_withdrawn(self._host.permit(request))
        return bool(answered and answered.result())

    async def elicit(self, params: Any) -> dict[str, Any]:
        """Answer a request to fill in a form."""
        try:
            form = forms.form_of_elicitation(params)
        except forms.UnsupportedForm as error:
            self._host.report(Remark("question_not_shown", str(error)))
            return forms.elicitation_reply(None)
        answered = None if self.is_withdrawn else await self._unless_withdrawn(self._put(form))
        return forms.elicitation_reply(answered.result()) if answered else {"action": "cancel"}

    async def take_follow_up(self) -> Prompt | None:
        return None if self.is_withdrawn else await self._host.take_follow_up()

    def withdraw_questions(self) -> None:
        self.is_withdrawn = True
        for question in self._questions:
            question.cancel()

    def report_usage(self, response: schema.PromptResponse, model: str | None) -> None:
        usage = replace(self._usage, model=model)
        if counted := response.usage:
            read = (
                counted.input_tokens + (counted.cached_read_tokens or 0) + (counted.cached_write_tokens or 0)
            )
            # Some count cached tokens as input already, which their total shows.
            most = max(counted.total_tokens - counted.output_tokens, counted.input_tokens)
            usage = Usage(model, min(read, most), counted.output_tokens)
        match json_at(response.field_meta, "quota", "model_usage"):
            case [{"model": str(really_used)}]:
                usage = replace(usage, model=really_used)
        if usage != Usage():
            self._host.report(usage)

    async def finish(self) -> None:
        self._show(self._filter.end_message(is_last=not self.is_withdrawn))
        self.withdraw_questions()
        if unfinished := [*self._questions, *self._saving]:
            await asyncio.wait(unfinished)

    async def _unless_withdrawn(self, asking: Coroutine[Any, Any, T]) -> asyncio.Task[T] | None:
        """Wait for a person. Returns the finished task, or None if the turn's questions were withdrawn first."""
        question = asyncio.create_task(asking)
        self._questions.add(question)
        question.add_done_callback(self._questions.discard)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
        return None if question.cancelled() or self.is_withdrawn else question

    async def _put(self, form: Form) -> Answers | None:
        try:
            return await self._host.ask(form)
        except Refusal as refusal:
            logger.warning("An agent's question does not fit a card, so it is declined: %s", refusal)
        except Exception:
            logger.exception("An agent's question could not be put, so it is declined")
        self._host.report(Remark("question_not_shown"))
        return None

    def _show(self, pieces: Iterable[Piece | KeepAlive]) -> None:
        for piece in pieces:
            self._host.report(piece)

    def _separate_answers(self, update: object) -> None:
        """Begin a paragraph with each new message. Qwen Code gives no id, but names the source of its notices."""
        match update:
            case schema.ToolCallStart():
                self._message_id = None
                self._show(self._filter.end_message())
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)) if text:
                message_id = update.message_id or json_at(update.field_meta, "source")
                if self.has_several_answers and self._message_id not in (None, message_id):
                    self._show([*self._filter.end_message(), AnswerText("\n\n")])
                self._message_id = message_id

    async def _ask(self, request: schema.ToolCallUpdate) -> bool:
        if self._interpreter.preset.asks_before_describing:
            await self._until_described(request.tool_call_id)
        announced = self._calls.get(request.tool_call_id, Call())
        wish = await asyncio.to_thread(self._interpreter.wish, announced, request)
        if announced.status == "pending" and request.title:
            # Qwen Code says only here what a call is about.
            self._calls[request.tool_call_id] = replace(
                self._calls.get(request.tool_call_id, announced), title=wish.title
            )
        return await self._host.permit(replace(wish, call_id=request.tool_call_id))

    async def _until_described(self, call_id: str) -> None:
        if self._calls.get(call_id, Call()).status == "pending":
            described = self._awaited_calls.setdefault(call_id, asyncio.Event())
            await self._launch.clock.wait(described, until=self._launch.clock.after(DESCRIPTION_SECONDS))

    def _track(self, known: Call, report: Report) -> None:
        call_id, call = report.tool_call_id, known.updated(report)
        # OpenCode sends no plan, and its list is in the arguments of a tool.
        if call.first_title == "todowrite" and isinstance(todos := json_at(call.arguments, "todos"), list):
            self._host.report(TodoList([todo for one in todos if (todo := _todo(one))]))
        title = self._interpreter.title_of(call)
        if call.status in STATUSES:
            # Some models number their calls afresh in each reply, and a result can be large.
            call = Call(title=title or "", status=call.status)
        self._calls[call_id] = call
        if call.status != "pending" and (described := self._awaited_calls.pop(call_id, None)):
            described.set()
        status: Literal["running", "done", "failed"] = STATUSES.get(call.status, "running")
        self._host.report(KeepAlive() if title is None else ToolUse(call_id, title or "tool", status))

    def _count(self, usage: Any) -> None:
        """Add up token usage. Qwen Code reports it for each model request, on an empty chunk, and gives no total."""
        match usage:
            case {"inputTokens": int(read), "outputTokens": int(written)}:
                so_far = self._usage
                self._usage = Usage(
                    None, (so_far.input_tokens or 0) + read, (so_far.output_tokens or 0) + written
                )
                self._host.report(
                    self._usage
                )  # Now, since the prompt may fail, or the turn may have had none.

    async def _save(self, block: attachments.Attachment, *, after: list[asyncio.Task[None]]) -> None:
        if after:
            await asyncio.wait(after)
        launch = self._launch
        try:
            self._host.report(
                await asyncio.to_thread(
                    attachments.save_output, block, confinement=launch.confinement, folder=launch.folder
                )
            )
        except (OSError, ValueError) as error:
            logger.warning("A file from an agent could not be kept: %s", error)
            self._host.report(AnswerText("\n\n(The agent sent a file that could not be kept.)\n\n"))


def _todo(described: Any) -> Todo | None:
    match described:
        case {"content": str(text), "status": "pending" | "in_progress" | "completed" as status}:
            return Todo(text, status)
    return None
