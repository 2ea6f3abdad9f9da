"""Reads a model's reply into its answer and its reasoning."""

from dataclasses import replace

from pydantic_ai.messages import (
    ModelResponse,
    ModelResponsePart,
    ModelResponseStreamEvent,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
    ThinkingPart,
    ThinkingPartDelta,
)

from sessions.runtimes.contract import AnswerText, Thought
from sessions.runtimes.reasoning import CLOSING_TAGS, OPENING_TAGS, Piece, ReasoningSplitter

IN_TEXT = "content"
"""The id that pydantic-ai gives to reasoning which it found in the text, and not in a field of its own."""
FIELDS = ("reasoning_content", "reasoning")


class ReplyReader:
    """Reads one reply's events into answer and reasoning.

    pydantic-ai takes out one form of tags by itself, so those are put back, and one splitter judges them all.
    """

    def __init__(self, *, expects_lone_closing_tag: bool = False) -> None:
        self.splitter = ReasoningSplitter(expects_lone_closing_tag=expects_lone_closing_tag)
        self._tagged_part: int | None = None
        self._answer_from_field = ""

    def read(self, event: ModelResponseStreamEvent) -> list[Piece]:
        match event:
            case PartStartEvent(part=TextPart(content=text)):
                return self._begin_part(text, tagged_part=None)
            case PartStartEvent(part=ThinkingPart(content=text) as part) if part.id == IN_TEXT:
                return self._begin_part(text, tagged_part=event.index)
            case PartStartEvent(part=ThinkingPart(content=text)) if text:
                return [Thought(text)]
            case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                return self.splitter.feed(text)
            case PartDeltaEvent(index=index, delta=ThinkingPartDelta(content_delta=str(text))) if text:
                return self.splitter.feed(text) if index == self._tagged_part else [Thought(text)]
        return []

    def recover_answer(self, reply: ModelResponse, *, is_needed: bool) -> list[Piece]:
        """As the splitter's. Some servers also put a whole reply into `reasoning_content`, when it has no tags."""
        pieces = self.splitter.recover_answer(is_needed=is_needed)
        if is_needed and not self.splitter.answer and reply.finish_reason == "stop":
            parts = (part for part in reply.parts if isinstance(part, ThinkingPart))
            self._answer_from_field = "".join(part.content for part in parts if part.id in FIELDS).strip()
        return [AnswerText(self._answer_from_field)] if self._answer_from_field else pieces

    def separated(self, reply: ModelResponse) -> ModelResponse:
        """The reply as the history keeps it, with no reasoning in its text."""
        if not (self.splitter.found_tags or self._answer_from_field):
            return reply
        reasoning, answer = self.splitter.reasoning, self.splitter.answer or self._answer_from_field
        parts: list[ModelResponsePart] = [
            part for part in reply.parts if isinstance(part, ThinkingPart) and part.id != IN_TEXT
        ]
        if reasoning.strip():
            parts.append(ThinkingPart(reasoning, id=IN_TEXT, provider_name=reply.provider_name))
        if answer:
            parts.append(TextPart(answer))
        return replace(reply, parts=[*parts, *reply.tool_calls])

    def _begin_part(self, text: str, *, tagged_part: int | None) -> list[Piece]:
        closing = "" if self._tagged_part is None else CLOSING_TAGS[0]
        opening = "" if tagged_part is None else OPENING_TAGS[0]
        self._tagged_part = tagged_part
        return self.splitter.feed(closing + opening + text)
