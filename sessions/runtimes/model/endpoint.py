"""A model's endpoint: its key, its vendor's dialect, and one connection pool that its sessions share.

The trusted certificates are read once, at import, so a client costs nothing to make.
"""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, Self

import httpx2
from openai import AsyncOpenAI
from pydantic_ai.models import Model
from pydantic_ai.models.deepseek import DeepSeekChatModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.models.openrouter import OpenRouterModel
from pydantic_ai.models.zai import ZaiModel
from pydantic_ai.profiles import ModelProfile, merge_profile
from pydantic_ai.profiles.openai import OpenAIJsonSchemaTransformer
from pydantic_ai.providers import Provider
from pydantic_ai.providers.alibaba import AlibabaProvider
from pydantic_ai.providers.deepseek import DeepSeekProvider
from pydantic_ai.providers.moonshotai import MoonshotAIProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider
from pydantic_ai.providers.openrouter import OpenRouterProvider
from pydantic_ai.providers.zai import ZaiProvider
from yarl import URL

from core.errors import Refusal
from core.experts import Runtime
from core.network import proxy_for, tls_context
from core.secret_store import SecretStore
from sessions.runtimes.contract import AgentFailure, Fault

# A model may think for minutes. It is the host that ends a turn which stays silent.
TIMEOUT = httpx2.Timeout(None, connect=10)
LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=50)


def client_for(url: str, headers: Mapping[str, str] | None = None) -> httpx2.AsyncClient:
    """Raises `httpx2.InvalidURL` or `ValueError` for a malformed URL."""
    proxy = proxy_for(URL(str(httpx2.URL(url)), encoded=True))
    return httpx2.AsyncClient(
        verify=tls_context(),
        proxy=str(proxy) if proxy else None,
        trust_env=False,
        timeout=TIMEOUT,
        limits=LIMITS,
        headers=headers,
    )


Dialect = tuple[Callable[..., Model[Any]], Callable[..., Provider[AsyncOpenAI]]]

GENERIC: Dialect = (OpenAIChatModel, partial(OpenAICompatibleProvider, "compatible"))
BY_DOMAIN: dict[str, Dialect] = {
    # OpenAI's newer models take tools while reasoning only through its Responses API.
    "api.openai.com": (OpenAIResponsesModel, OpenAIProvider),
    "deepseek.com": (DeepSeekChatModel, DeepSeekProvider),
    "dashscope.aliyuncs.com": (OpenAIChatModel, AlibabaProvider),
    "dashscope-intl.aliyuncs.com": (OpenAIChatModel, AlibabaProvider),
    "moonshot.cn": (OpenAIChatModel, MoonshotAIProvider),
    "moonshot.ai": (OpenAIChatModel, MoonshotAIProvider),
    "bigmodel.cn": (ZaiModel, ZaiProvider),
    "z.ai": (ZaiModel, ZaiProvider),
    "openrouter.ai": (OpenRouterModel, OpenRouterProvider),
}


def model_at(client: AsyncOpenAI, name: str) -> Model[Any]:
    host = f".{client.base_url.host}"
    model, provider = next((BY_DOMAIN[one] for one in BY_DOMAIN if host.endswith(f".{one}")), GENERIC)
    return model(name, provider=provider(openai_client=client), profile=_without_strict_schemas)


def _without_strict_schemas(profile: ModelProfile) -> ModelProfile:
    """Remove OpenAI's schema transformer, which walks every tool's schema on each request for a mode we never use."""
    if profile.get("json_schema_transformer") is OpenAIJsonSchemaTransformer:
        return merge_profile(profile, ModelProfile(json_schema_transformer=None))
    return profile


# The SDK insists on a key, and would take OPENAI_API_KEY for a missing one.
NO_KEY = "none"
# The only headers that we send. The SDK would add details of this machine, and OPENAI_ variables, for any vendor.
SENT_HEADERS = frozenset(
    ("host", "accept", "accept-encoding", "connection", "content-length", "content-type", "user-agent")
)


@dataclass(frozen=True)
class EndpointCredentials:
    url: str
    key_variable: str | None
    key: str | None = field(repr=False)

    @classmethod
    async def to(cls, runtime: Runtime, secrets: SecretStore) -> Self:
        url, variable = (runtime.base_url or "").rstrip("/"), runtime.api_key_env
        url = url.removesuffix("/chat/completions")
        if not variable:
            return cls(url, None, None)
        try:
            found = await asyncio.to_thread(secrets.lookup, variable)
        except Refusal as refusal:
            raise AgentFailure(Fault.MISCONFIGURED, str(refusal)) from refusal
        if not variable.isidentifier() or (found is None and not variable.isupper()):
            # It may be the key itself, so it is not repeated.
            problem = (
                "api_key_env names no environment variable: store the key with `larkwatch secret set NAME`, and"
                " put that name there."
            )
            raise AgentFailure(Fault.NOT_LOGGED_IN, problem)
        key = (found or "").strip()
        if not key or not (key.isascii() and key.isprintable()):
            state = "holds characters that no key has" if key else "is not set"
            problem = f"{variable} {state}: store the model's API key with `larkwatch secret set {variable}`."
            raise AgentFailure(Fault.NOT_LOGGED_IN, problem)
        return cls(url, variable, key)

    @property
    def host(self) -> str:
        return httpx2.URL(self.url).netloc.decode()

    @property
    def key_refused(self) -> AgentFailure:
        name = self.key_variable
        problem = (
            f"{self.host} refused the key in {name}: store another with `larkwatch secret set {name}`."
            if name
            else f"{self.host} wants an API key: store it with `larkwatch secret set NAME`, and put that name"
            " in the runtime's api_key_env."
        )
        return AgentFailure(Fault.NOT_LOGGED_IN, problem)


class Endpoint:
    _open: ClassVar[dict[tuple[asyncio.AbstractEventLoop, EndpointCredentials], "Endpoint"]] = {}

    def __init__(self, access: EndpointCredentials) -> None:
        self.access = access
        self._users = 0
        self._models: dict[str, Model[Any]] = {}
        try:
            http = client_for(access.url)
        except (httpx2.InvalidURL, ValueError) as error:
            raise AgentFailure(Fault.MISCONFIGURED, "The runtime's base_url is not a valid URL.") from error
        http.event_hooks = {"request": [self._set_headers]}
        self._client = AsyncOpenAI(
            base_url=access.url,
            api_key=access.key or NO_KEY,
            http_client=http,
            timeout=TIMEOUT,
            max_retries=0,
        )

    @classmethod
    def join(cls, access: EndpointCredentials) -> "Endpoint":
        place = (asyncio.get_running_loop(), access)
        if place not in cls._open:
            cls._open[place] = cls(access)
        cls._open[place]._users += 1
        return cls._open[place]

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            del self._open[asyncio.get_running_loop(), self.access]
            await self._client.close()

    def model(self, name: str) -> Model[Any]:
        if name not in self._models:
            self._models[name] = model_at(self._client, name)
        return self._models[name]

    async def _set_headers(self, request: httpx2.Request) -> None:
        # A user and password in the URL have become this header by now.
        kept = SENT_HEADERS | {"authorization"} if request.url.userinfo else SENT_HEADERS
        for name in set(request.headers) - kept:
            del request.headers[name]
        if self.access.key:
            request.headers.setdefault("authorization", f"Bearer {self.access.key}")
