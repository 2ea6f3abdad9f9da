"""What a model's error means: whether to try again, and what to tell the people in the chat."""

import re
from collections.abc import Mapping

from pydantic_ai.exceptions import (
    AgentRunError,
    ModelAPIError,
    ModelConnectionError,
    ModelContextWindowExceededError,
    ModelNotFoundError,
    ModelQuotaExceededError,
    ModelRateLimitError,
    ModelRequestRejectedError,
    ModelServerError,
    ModelUnavailableError,
    UserError,
)

from sessions.runtimes.contract import AgentFailure, Fault
from sessions.runtimes.model.endpoint import EndpointCredentials

ModelError = AgentRunError | UserError
MODEL_ERRORS = (AgentRunError, UserError)

RETRY_SECONDS = (1.0, 4.0)
MAX_WAIT_SECONDS = 30.0
QUOTED_CHARACTERS = 300

_OVERFLOW = re.compile(
    r"context[ _](length|window|size)|token limit|too many tokens|input length|max(imum)? message tokens"
    r"|(prompt|input) is too long|prompt exceeds|超长|超[过出].{0,12}(长度|上下文)",
    re.IGNORECASE,
)
_UNKNOWN_MODEL = re.compile(
    r"supported (api )?model names|(invalid|unknown|unsupported) model\b|not a valid model|模型不存在"
    r"|\bmodel\b( \S+)? (is |was |has been |does )?(not exist|not found|retired|decommissioned|discontinued)",
    re.IGNORECASE,
)
_REFUSED_TOOLS = re.compile(
    r"json.?schema|invalid schema|function\.parameters|function_declarations|not support (tools|function call)",
    re.IGNORECASE,
)
# Google turns a wrong key down with 400.
_REFUSED_KEY = re.compile(r"(invalid|incorrect|valid) api.?key|api.?key.{0,12}(valid|expired)", re.IGNORECASE)
# Vendors quote a refused key back, whole or with stars in its middle.
_KEY_LIKE = re.compile(r"\b(sk|ak|key)-[\w*.-]{6,}|[\w-]*\*{3,}[\w*-]*|(?<=://)[^/\s]+@", re.ASCII)


class NoCredit(AgentFailure):
    """Unlike a rate limit, this does not pass by itself."""

    def __init__(self, host: str) -> None:
        super().__init__(Fault.RATE_LIMITED, f"The account at {host} has no credit left: top it up.")


def is_rejection(error: ModelError) -> bool:
    """Whether the request's content was rejected, so sending it again would not help."""
    if isinstance(error, ModelNotFoundError | ModelQuotaExceededError) or _status(error) in (401, 403):
        return False
    if any(_is_bad_request(error, about) for about in (_UNKNOWN_MODEL, _REFUSED_TOOLS, _REFUSED_KEY)):
        return False
    return isinstance(error, ModelRequestRejectedError | UserError) or _status(error) in (400, 413, 415, 422)


def is_unknown_model(error: ModelError) -> bool:
    is_missing = isinstance(error, ModelNotFoundError) or _status(error) in (404, 405)
    return is_missing or _is_bad_request(error, _UNKNOWN_MODEL)


def is_overflow(error: ModelError) -> bool:
    if isinstance(error, ModelContextWindowExceededError):
        return True
    return is_rejection(error) and (_status(error) == 413 or bool(_OVERFLOW.search(_message(error))))


def may_concern_images(error: ModelError) -> bool:
    """Whether the error may be caused by images. No two vendors word this alike, and some answer 404 or 500."""
    return (is_rejection(error) and not is_overflow(error)) or "image" in _message(error).lower()


def concerns_effort(error: ModelError) -> bool:
    return is_rejection(error) and bool(re.search(r"reasoning.?effort", str(error), re.IGNORECASE))


def retry_delay(error: ModelError, retries_made: int) -> float | None:
    passing = ModelRateLimitError | ModelConnectionError | ModelServerError | ModelUnavailableError
    if not isinstance(error, passing) or retries_made >= len(RETRY_SECONDS):
        return None
    delay = max(error.retry_after or 0, RETRY_SECONDS[retries_made])
    return delay if delay <= MAX_WAIT_SECONDS else None


def failure_from(error: ModelError, access: EndpointCredentials, model: str) -> AgentFailure:
    host, status, said = access.host, _status(error), _without_secrets(_message(error), access)
    if isinstance(error, ModelQuotaExceededError) or status == 402:
        return NoCredit(host)
    if status == 401 or _is_bad_request(error, _REFUSED_KEY):
        return access.key_refused
    if status == 403:
        return AgentFailure(Fault.NOT_LOGGED_IN, f"{host} does not let this account use {model}: {said}")
    if isinstance(error, ModelRateLimitError):
        return AgentFailure(Fault.RATE_LIMITED, f"{host} is limiting requests: try again in a while.")
    if isinstance(error, ModelConnectionError):
        problem = f"The connection to {host} failed: check the network and the runtime's base_url."
        return AgentFailure(Fault.UNREACHABLE, problem)
    if isinstance(error, ModelServerError | ModelUnavailableError):
        return AgentFailure(Fault.UNREACHABLE, f"{host} is failing, so try again in a while. It said: {said}")
    if _is_bad_request(error, _UNKNOWN_MODEL):
        problem = f"{host} does not offer {model}, which may be retired: change the expert's model."
        return AgentFailure(Fault.MISCONFIGURED, f"{problem} It said: {said}")
    if _is_bad_request(error, _REFUSED_TOOLS):
        problem = (
            f"{host} refuses the tools for {model}: choose another model, or check the expert's mcp_servers."
        )
        return AgentFailure(Fault.MISCONFIGURED, f"{problem} It said: {said}")
    if is_unknown_model(error):
        problem = f"{host} does not offer {model} there: check the expert's model and the runtime's base_url."
        return AgentFailure(Fault.MISCONFIGURED, problem)
    if is_overflow(error):
        problem = f"This does not fit the window of {model}: set the runtime's context_tokens to its size."
        return AgentFailure(Fault.MISCONFIGURED, problem)
    return AgentFailure(Fault.AGENT_ERROR, f"{model} at {host} gave no answer: {said}")


def _is_bad_request(error: ModelError, about: re.Pattern[str]) -> bool:
    return _status(error) in (400, 422) and bool(about.search(_message(error)))


def _status(error: ModelError) -> int | None:
    return getattr(error, "status_code", None)


def _message(error: ModelError) -> str:
    body = error.body if isinstance(error, ModelAPIError) else None
    if isinstance(body, Mapping):
        body = body.get("message", body)
    return str(body or error.message)


def _without_secrets(text: str, access: EndpointCredentials) -> str:
    if access.key:
        text = text.replace(access.key, "[hidden]")
    return _KEY_LIKE.sub("[hidden]", " ".join(text[: 4 * QUOTED_CHARACTERS].split()))[:QUOTED_CHARACTERS]
