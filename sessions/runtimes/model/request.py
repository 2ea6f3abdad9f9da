"""One streamed request to a model, as a turn and `larkwatch doctor` both make it."""

import logging
from collections.abc import Callable, Sequence
from typing import Any, cast

from pydantic_ai.direct import model_request_stream
from pydantic_ai.messages import InstructionPart, ModelMessage, ModelResponse, ModelResponseStreamEvent
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModelSettings
from pydantic_ai.models.zai import ZaiModel
from pydantic_ai.settings import ModelSettings

from sessions.runtimes.contract import AgentFailure, Fault
from sessions.runtimes.model.endpoint import EndpointCredentials
from sessions.runtimes.model.tools import Toolbox

logger = logging.getLogger(__name__)


def effort_settings(model: Model[Any], effort: str) -> ModelSettings | None:
    """The settings that send a reasoning effort to the model, or None if pydantic-ai would leave it out."""
    if not isinstance(model, ZaiModel):
        return OpenAIChatModelSettings(openai_reasoning_effort=cast(Any, effort))
    # Z.AI's dialect drops OpenAI's setting, and has a switch of its own for thinking.
    if effort == "none":
        return ModelSettings(thinking=False) if model.profile.get("supports_thinking") else None
    is_sent = model.profile.get("zai_supports_reasoning_effort")
    return ModelSettings(thinking=cast(Any, effort)) if is_sent else None


async def request_reply(
    access: EndpointCredentials,
    model: Model[Any],
    instructions: str,
    messages: Sequence[ModelMessage],
    *,
    toolbox: Toolbox | None = None,
    effort: str | None = None,
    on_event: Callable[[ModelResponseStreamEvent], None] = lambda _: None,
) -> ModelResponse:
    """Raises one of `MODEL_ERRORS`, or `AgentFailure` if what answers is not a model."""
    parameters = ModelRequestParameters(
        function_tools=toolbox.definitions_for(model) if toolbox else [],
        instruction_parts=[InstructionPart(content=instructions)] if instructions else [],
    )
    try:
        async with model_request_stream(
            model,
            messages,
            model_settings=effort_settings(model, effort) if effort else None,
            model_request_parameters=parameters,
            instrument=False,
        ) as stream:
            async for event in stream:
                on_event(event)
    except (AttributeError, TypeError) as error:
        # The SDK does not check the shape of what it is sent.
        logger.exception("Cannot follow the stream from %s", access.host)
        problem = f"{access.host} does not answer as a model: check the runtime's base_url."
        raise AgentFailure(Fault.AGENT_ERROR, problem) from error
    return stream.get()
