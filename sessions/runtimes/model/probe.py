"""Tries a model with one small request, and asks its endpoint which models it has and how large their windows are."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import httpx2
from pydantic import AliasChoices, BaseModel, Field, ValidationError
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelRequest, UserPromptPart
from pydantic_ai.models import Model

from core.errors import Refusal
from core.experts import Expert
from sessions.runtimes.contract import AgentFailure, Fault, OurTool
from sessions.runtimes.model import failures
from sessions.runtimes.model.endpoint import Endpoint, EndpointCredentials, client_for
from sessions.runtimes.model.history import tokens_in, was_truncated
from sessions.runtimes.model.request import effort_settings, request_reply
from sessions.runtimes.model.tools import Call, Output, Tool, Toolbox

FILLER = "This line only stands in for a short conversation.\n" * 200
"""It takes the request past 4,096 tokens, so that a window of that size shows even where it is not stated."""
PROMPT = f"{FILLER}This is a test by larkwatch doctor. Call no tool, and reply with just the word OK."
MAX_MODELS_NAMED = 8
LIST_SECONDS = 20


@dataclass
class ModelTrial:
    """What one request showed of a model."""

    fixed_tokens: int
    """Our estimate of the instructions and the tools, which every request carries."""
    counted_tokens: int = 0
    """The endpoint's count of what it read, if it gave one."""
    overflowed: bool = False
    ignores_effort: bool = False
    window: int | None = None
    """The size of the context window, if the endpoint states it."""
    is_ollama: bool = False
    """Whether it was Ollama's own API that stated it."""

    @property
    def sent_tokens(self) -> int:
        return self.fixed_tokens + tokens_in(PROMPT)

    @property
    def seems_truncated(self) -> bool:
        return was_truncated(self.counted_tokens, sent=self.sent_tokens)


async def try_model(access: EndpointCredentials, expert: Expert, tools: Sequence[OurTool]) -> ModelTrial:
    """Send one request as a turn would, and run no tool that it calls. Raises `AgentFailure`. It has no deadline."""
    toolbox = Toolbox(Tool(one.name, one.description, one.schema, _refuse) for one in tools)
    endpoint = Endpoint.join(access)
    try:
        model = endpoint.model(expert.model or "")
        trial = await _send(access, model, expert, toolbox)
    except UserError as error:
        raise AgentFailure(Fault.MISCONFIGURED, error.message) from error
    finally:
        await endpoint.leave()
    trial.window = await _stated_window(access, f"{access.url}/models", model.model_name)
    if not trial.window and model.system == "compatible" and access.url.endswith("/v1"):
        trial.window = await _stated_window(access, _ollama_url(access, "ps"), model.model_name)
        trial.is_ollama = bool(trial.window)
    return trial


async def _send(
    access: EndpointCredentials, model: Model[Any], expert: Expert, toolbox: Toolbox
) -> ModelTrial:
    instructions, effort = expert.instructions or "", expert.reasoning_effort
    trial = ModelTrial(toolbox.tokens + tokens_in(instructions))
    trial.ignores_effort = bool(effort and not effort_settings(model, effort))
    messages = [ModelRequest([UserPromptPart(PROMPT)])]
    while True:
        try:
            reply = await request_reply(access, model, instructions, messages, toolbox=toolbox, effort=effort)
        except failures.MODEL_ERRORS as error:
            if effort and failures.concerns_effort(error):
                effort, trial.ignores_effort = None, True
                continue
            if not failures.is_overflow(error):
                raise await _failure(error, access, model.model_name) from None
            trial.overflowed = True
        else:
            trial.counted_tokens = reply.usage.input_tokens
        return trial


async def _failure(error: failures.ModelError, access: EndpointCredentials, name: str) -> AgentFailure:
    failure = failures.failure_from(error, access, name)
    if failures.is_unknown_model(error):
        with suppress(AgentFailure):  # Not every vendor lists its models.
            if (offered := await list_models(access)) and name not in offered:
                names = ", ".join(get_close_matches(name, offered, MAX_MODELS_NAMED, cutoff=0))
                problem = f"{access.host} does not offer {name}: change the expert's model. It has {names}."
                return AgentFailure(Fault.MISCONFIGURED, problem)
    return failure


async def _refuse(call: Call) -> Output:
    raise Refusal("No tool runs in a trial.")


class _Model(BaseModel):
    id: str


class _Page(BaseModel):
    data: list[_Model] | None
    """Null from an Ollama that has none."""


class _Window(BaseModel):
    name: str = Field(validation_alias=AliasChoices("id", "name"))
    tokens: int | None = Field(
        default=None, validation_alias=AliasChoices("context_length", "context_window", "max_model_len")
    )


class _Windows(BaseModel):
    models: list[_Window] = Field(validation_alias=AliasChoices("data", "models"))


async def _stated_window(access: EndpointCredentials, url: str, name: str) -> int | None:
    """Some vendors state a window in their list of models. Ollama does in its own API, once the model is loaded."""
    with suppress(AgentFailure, ValidationError):  # Most endpoints state none.
        for one in _Windows.model_validate_json((await _call(access, url)).content).models:
            if one.tokens and one.name in (name, f"{name}:latest"):
                return one.tokens
    return None


def _ollama_url(access: EndpointCredentials, route: str) -> str:
    return f"{access.url.removesuffix('/v1')}/api/{route}"


async def copy_in_ollama(access: EndpointCredentials, name: str, window: int) -> str:
    """Makes a model with the same weights and another window, and returns its name. Raises `AgentFailure`.

    A request in OpenAI's format cannot choose a window.
    """
    copy = f"{name.removesuffix(':latest')}-larkwatch"
    body = {"model": copy, "from": name, "parameters": {"num_ctx": window}, "stream": False}
    response = await _call(access, _ollama_url(access, "create"), body)
    if not response.is_success:
        raise AgentFailure(Fault.MISCONFIGURED, f"{access.host} answered {response.status_code}.")
    return copy


async def _call(access: EndpointCredentials, url: str, body: object = None) -> httpx2.Response:
    headers = {"Authorization": f"Bearer {access.key}"} if access.key else {}
    try:
        async with client_for(access.url, headers) as http:
            return await http.request("POST" if body else "GET", url, json=body, timeout=LIST_SECONDS)
    except (httpx2.InvalidURL, ValueError) as error:
        problem = "The runtime's base_url is not a valid URL."
        raise AgentFailure(Fault.MISCONFIGURED, problem) from error
    except httpx2.HTTPError as error:
        raise AgentFailure(Fault.UNREACHABLE, f"The connection to {access.host} failed.") from error


async def list_models(access: EndpointCredentials) -> list[str]:
    """The ids of the endpoint's models. Raises `AgentFailure`, which never quotes the vendor."""
    response = await _call(access, f"{access.url}/models")
    if response.status_code in (401, 403):
        raise AgentFailure(Fault.NOT_LOGGED_IN, f"{access.host} refused the key ({response.status_code}).")
    try:
        return sorted({model.id for model in _Page.model_validate_json(response.content).data or ()})
    except ValidationError:
        problem = f"{access.host} answered {response.status_code}, without a list of models."
        raise AgentFailure(Fault.MISCONFIGURED, problem) from None
