"""One turn: ask the model, run the tools that it calls, and ask again until it has answered."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponseStreamEvent,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model

from sessions.runtimes.contract import (
    AgentFailure,
    AnswerText,
    ContextFill,
    Fault,
    KeepAlive,
    LaunchSpec,
    Prompt,
    Remark,
    StopReason,
    TurnHost,
    Usage,
    WithdrawnText,
)
from sessions.runtimes.model import failures
from sessions.runtimes.model.endpoint import EndpointCredentials
from sessions.runtimes.model.history import (
    UNFINISHED,
    History,
    TokenBudget,
    clip,
    compact,
    compact_all,
    set_text,
    text_of,
    tokens_in,
    was_truncated,
)
from sessions.runtimes.model.reasoning import ReplyReader
from sessions.runtimes.model.request import effort_settings, request_reply
from sessions.runtimes.model.tools import Toolbox, load_image
from sessions.runtimes.reasoning import Piece

logger = logging.getLogger(__name__)

MAX_STEPS = 50
NOT_SHOWN = "\n[Not every image here could be shown to you. Say so if it matters.]"
NOT_RUN = "Not run: the turn was stopped first."
CUT_OFF = "The turn was stopped during this call, which may or may not have taken effect."


@dataclass
class Conversation:
    """What an awake session carries from turn to turn."""

    launch: LaunchSpec
    access: EndpointCredentials
    model: Model[Any]
    toolbox: Toolbox
    history: History
    budget: TokenBudget
    effort: str | None
    takes_images: bool = True
    omits_opening_tag: bool = False
    """Whether the model's last reply marked only the end of its reasoning."""

    @property
    def fixed_tokens(self) -> int:
        return self.toolbox.tokens + tokens_in(self.launch.instructions)

    async def remember(self) -> None:
        await self.launch.remember(self.history.to_memory())


class Turn:
    def __init__(self, conversation: Conversation, prompt: Prompt, host: TurnHost) -> None:
        self._talk, self._prompt, self._host = conversation, prompt, host
        self._history, self._budget = conversation.history, conversation.budget
        self._said: list[str] = []
        """The text so far of the reply that is arriving, which is not in the history yet."""
        self._has_spoken = False
        """Whether an earlier reply of this turn had text."""
        self._input_tokens = self._output_tokens = 0
        if not prompt.command:
            self._history.begin_turn(clip(prompt.text, self._budget.prompt) or "(no text)")

    async def run(self) -> StopReason:
        if self._prompt.command:
            await self._compact_on_request()
            return "finished"
        await self._complete(self._history.prompt, self._prompt)
        for step in range(MAX_STEPS):
            if step and (more := await self._host.take_follow_up()):
                await self._complete(self._history.add_follow_up(clip(more.text, self._budget.prompt)), more)
            reply = await self._ask()
            if reply.finish_reason == "content_filter":
                self._history.withdraw_last()
                raise AgentFailure(Fault.AGENT_ERROR, "The model's content filter stopped the answer.")
            # The arguments of a call that was cut short cannot be trusted.
            if reply.finish_reason == "length" or not reply.tool_calls:
                self._history.add_answer(reply)
                return "cut_short" if reply.finish_reason == "length" else "finished"
            await self._run_tools(reply)
            # So that after a crash the model knows what it has done already.
            await self._talk.remember()
        return "cut_short"

    def wrap_up(self) -> None:
        """However the turn ended, leave a history from which the next can go on."""
        self._history.end_turn(f"{''.join(self._said)}\n{UNFINISHED}".lstrip())
        self._history.drop_images()

    async def _complete(self, part: UserPromptPart, prompt: Prompt) -> None:
        await self._save_if_long(part, prompt.text)
        await self._attach_images(part, prompt)

    async def _save_if_long(self, part: UserPromptPart, text: str) -> None:
        if tokens_in(text) > self._budget.prompt:
            # Beside people's attachments, which the model may read unasked.
            path = self._talk.launch.folder / "received" / f"message-{uuid4().hex[:8]}.txt"
            await asyncio.to_thread(path.parent.mkdir, exist_ok=True)
            await asyncio.to_thread(path.write_text, text, "utf-8", "replace")
            gap = f"\n[… part of this is left out. All of it is in {path} …]\n"
            set_text(part, clip(text, self._budget.prompt, gap=gap))

    async def _attach_images(self, part: UserPromptPart, prompt: Prompt) -> None:
        paths = [file.path for file in prompt.files if file.mime_type.startswith("image/")]
        images = []
        for path in paths[: self._budget.images]:
            try:
                images.append(await asyncio.to_thread(load_image, path))
            except OSError as error:
                logger.warning("Cannot read the image %s: %s", path, error)
        if paths:
            part.content = self._content(text_of(part), list(filter(None, images)), wanted=len(paths))

    def _content(
        self, text: str, images: list[BinaryContent], wanted: int
    ) -> str | list[str | BinaryContent]:
        shown = images[: self._budget.images] if self._talk.takes_images else []
        if len(shown) < wanted:
            text += NOT_SHOWN
        return [text, *shown] if shown else text

    async def _ask(self) -> ModelResponse:
        if self._history.tokens > self._budget.room:
            await self._compact()
        if self._talk.effort and not effort_settings(self._talk.model, self._talk.effort):
            self._drop_effort()
        retries, has_overflowed, has_dropped_images = 0, False, False
        while True:
            try:
                reply = await self._stream()
                break
            except failures.MODEL_ERRORS as error:
                if self._said:  # another try would say it twice
                    raise self._failure(error) from None
                if self._talk.effort and failures.concerns_effort(error):
                    self._drop_effort()
                elif self._history.images and failures.may_concern_images(error):
                    has_dropped_images = True
                    self._history.drop_images(NOT_SHOWN)
                elif failures.is_overflow(error) and not has_overflowed:
                    has_overflowed = True
                    self._budget.shrink_below(self._history.tokens)
                    await self._compact()
                elif (delay := failures.retry_delay(error, retries)) is not None:
                    retries += 1
                    await self._talk.launch.clock.sleep(delay)
                else:
                    if failures.is_rejection(error):
                        self._history.withdraw_last()
                    raise self._failure(error) from None
        if has_dropped_images:
            self._talk.takes_images = False
            self._host.report(Remark("setting_ignored", "images"))
        return reply

    def _drop_effort(self) -> None:
        self._talk.effort = None
        self._host.report(Remark("setting_ignored", "reasoning_effort"))

    async def _stream(self) -> ModelResponse:
        talk = self._talk
        reader = ReplyReader(expects_lone_closing_tag=talk.omits_opening_tag)
        reply = await self._request(
            talk.launch.instructions,
            self._history.for_model(),
            lambda event: self._show(reader.read(event)),
            toolbox=talk.toolbox,
            effort=talk.effort,
        )
        self._show(reader.splitter.finish())
        if not reply.tool_calls:
            is_needed = not (self._has_spoken or self._prompt.may_be_silent)
            self._show(reader.recover_answer(reply, is_needed=is_needed))
        talk.omits_opening_tag = reader.splitter.found_lone_closing_tag
        if was_truncated(reply.usage.input_tokens, sent=talk.fixed_tokens + self._history.text_tokens):
            self._host.report(Remark("context_too_small"))
        self._report_context(reply.usage.total_tokens)
        return reader.separated(reply)

    def _report_context(self, counted: int = 0) -> None:
        """Report the endpoint's count of the context's tokens, or without one our estimate."""
        used = counted or self._history.tokens + self._talk.fixed_tokens
        self._host.report(ContextFill(used, self._talk.launch.runtime.context_tokens))

    async def _summarise(self, instructions: str, record: str) -> str:
        reader = ReplyReader()

        def read(event: ModelResponseStreamEvent) -> None:
            reader.read(event)
            self._host.report(KeepAlive())

        try:
            await self._request(instructions, [ModelRequest([UserPromptPart(record)])], read)
        except failures.MODEL_ERRORS as error:
            raise self._failure(error) from None
        reader.splitter.finish()
        reader.splitter.recover_answer(is_needed=False)
        return reader.splitter.answer.strip()

    async def _request(
        self,
        instructions: str,
        messages: list[ModelMessage],
        on_event: Callable[[ModelResponseStreamEvent], None],
        *,
        toolbox: Toolbox | None = None,
        effort: str | None = None,
    ) -> ModelResponse:
        access, model = self._talk.access, self._talk.model
        reply = await request_reply(
            access, model, instructions, messages, toolbox=toolbox, effort=effort, on_event=on_event
        )
        self._input_tokens += reply.usage.input_tokens
        self._output_tokens += reply.usage.output_tokens
        self._host.report(Usage(reply.model_name, self._input_tokens or None, self._output_tokens or None))
        return reply

    def _show(self, pieces: list[Piece]) -> None:
        for piece in pieces:
            self._host.report(piece)
            if isinstance(piece, AnswerText):
                self._said.append(piece.text)
            elif isinstance(piece, WithdrawnText):
                self._said = []
        if not pieces:
            self._host.report(KeepAlive())

    async def _compact(self) -> None:
        if remark := await compact(self._history, self._budget, self._summarise):
            self._host.report(remark)

    async def _compact_on_request(self) -> None:
        if self._history.messages:
            await compact_all(
                self._history, self._budget, self._summarise, self._prompt.text.partition(" ")[2]
            )
            self._host.report(Remark("context_compacted"))
        self._report_context()

    async def _run_tools(self, reply: ModelResponse) -> None:
        """Run the tool calls in sequence, so that messages keep their order and a person has one question at a time."""
        calls = reply.tool_calls
        results = [ToolReturnPart(call.tool_name, NOT_RUN, call.tool_call_id) for call in calls]
        self._history.add_step(reply, results)
        self._has_spoken, self._said = self._has_spoken or bool(self._said), []
        tokens = self._budget.results // len(calls)
        for call, result in zip(calls, results, strict=True):
            result.content = CUT_OFF
            output = await self._talk.toolbox.answer(call, self._host, tokens)
            result.content = self._content(clip(output.text, tokens), list(output.images), len(output.images))

    def _failure(self, error: failures.ModelError) -> AgentFailure:
        return failures.failure_from(error, self._talk.access, self._talk.model.model_name)
