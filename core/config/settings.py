"""Every setting, with its default and its checks. `core.config.loader` finds the values."""

import re
from datetime import datetime, timedelta
from socket import gethostname
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from core.coercions import Dates, plain_digits
from core.config.connections import Connection, ConnectionName
from core.config.groups import WatchRules
from core.config.queries import NO_GATE, Query
from core.config.tool_groups import ALL_MODULES, Module
from core.config.transcription import Transcription
from core.errors import Refusal
from core.experts import PREDEFINED, WATCH, Expert, Runtime
from core.language import Language
from core.validation import nearest
from core.zones import parse_zone

OPEN_HOSTS = {"feishu": "https://open.feishu.cn", "lark": "https://open.larksuite.com"}
ACCOUNT_HOSTS = {"feishu": "https://accounts.feishu.cn", "lark": "https://accounts.larksuite.com"}
BRAND_DOMAINS = {"feishu.cn": "feishu", "larksuite.com": "lark"}
PASTED_AROUND = " \t\r\n\u00a0\u3000\u200b\ufeff\"'“”‘’"


def _unwrapped(value: Any) -> Any:
    """Strips the spaces and quotes that people paste along with ids and secrets."""
    return value.strip(PASTED_AROUND) if isinstance(value, str) else value


def _lowered(value: Any) -> Any:
    return _unwrapped(value).lower() if isinstance(value, str) else value


def _ungrouped(value: Any) -> Any:
    return plain_digits(_unwrapped(value)) if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [part for part in re.split(r"[\s,，;]+", value) if part] if isinstance(value, str) else value


def _or_off(value: Any) -> Any:
    return 0 if _lowered(value) in ("off", "false") else _unwrapped(value)


def _groups(value: Any) -> Any:
    """Parses the groups of workspace tools. An empty variable counts as unset, so `none` means the empty list."""
    names = _listed(_lowered(value))
    return [] if names == ["none"] else ALL_MODULES if names == ["all"] else names


def _open_id(value: str) -> str:
    if not re.fullmatch(r"ou_\w+", value):
        raise ValueError(
            "use an open id, which starts with ou_, since anyone can take a name; /menu lets you pick people by name"
        )
    return value


Pasted = Annotated[str, BeforeValidator(_unwrapped)]
Secret = Annotated[SecretStr, BeforeValidator(_unwrapped)]
OpenId = Annotated[str, AfterValidator(_open_id), BeforeValidator(_unwrapped)]
Limit = Annotated[int, Field(ge=0, le=10**12), BeforeValidator(_ungrouped), BeforeValidator(_or_off)]
"""0, or `off`, for none."""


class Settings(BaseModel, frozen=True, extra="forbid"):
    app_id: Pasted | None = None
    app_secret: Secret | None = None
    domain: Pasted = "feishu"
    owner_open_id: OpenId | None = None
    timezone: Pasted = "Asia/Shanghai"
    encrypt_key: Secret | None = None
    verification_token: Secret | None = None

    transport: Annotated[Literal["websocket", "webhook"], BeforeValidator(_lowered)] = "websocket"
    host: Pasted = "127.0.0.1"
    port: int = Field(8737, ge=0, le=65535)
    public_url: Pasted | None = None
    hook_calls_per_minute: int = Field(60, ge=1, le=60_000)
    messages_per_minute: int = Field(120, ge=1, le=1_000_000)
    clicks_per_minute: int = Field(60, ge=1, le=1_000_000)
    token: Secret | None = None
    database_url: Secret | None = None
    storage_key: Annotated[Secret, Field(min_length=16)] | None = None
    node_name: Pasted = Field(
        default_factory=lambda: gethostname().partition(".")[0], pattern=r"^[\w.-]{1,64}$"
    )
    lang: Language = "zh"
    batch_ms: int = Field(400, ge=0, le=5000)
    late_after_seconds: int = Field(600, ge=60, le=31_536_000)
    private_chats: Annotated[Literal["allowed", "everyone"], BeforeValidator(_lowered)] = "allowed"
    allow_users: Annotated[tuple[OpenId, ...], BeforeValidator(_listed)] = ()
    admins: Annotated[tuple[OpenId, ...], BeforeValidator(_listed)] = ()
    holidays: Dates = ()
    makeup_workdays: Dates = ()
    workspace_tools: Annotated[tuple[Module, ...], BeforeValidator(_groups)] = ALL_MODULES

    runtimes: dict[str, Runtime] = Field(default_factory=dict, validate_default=True)
    experts: dict[str, Expert] = Field(default_factory=dict, validate_default=True)
    default_expert: Pasted | None = None
    guest_expert: Pasted | None = None
    guest_daily_turns: Limit = 300
    guest_daily_tokens: Limit = 50_000_000
    group_conversation: Annotated[Literal["topic", "continuous"], BeforeValidator(_lowered)] = "topic"
    slash_commands: bool = True
    document_comments: bool = False
    comment_authors: Annotated[tuple[OpenId, ...], BeforeValidator(_listed)] = ()
    comment_authors_expert: Pasted | None = None
    max_agents: int = Field(4, ge=1, le=1000)
    sleep_after_seconds: int = Field(900, ge=60, le=604_800)
    group_watch: WatchRules = WatchRules()
    queries: dict[str, Query] = Field(default_factory=dict)
    connections: dict[ConnectionName, Connection] = Field(default_factory=dict)
    transcription: Transcription | None = None
    monthly_budget: Annotated[int, BeforeValidator(_ungrouped)] = Field(10_000, ge=0, le=10**9)
    retention_days: Annotated[int | None, BeforeValidator(_or_off)] = Field(None, ge=0, le=36_500)
    """None removes only bookkeeping, and 0 nothing."""
    poll_budget: int = Field(3000, ge=0, le=10_000_000)

    @field_validator("domain")
    @classmethod
    def _brand_or_url(cls, value: str) -> str:
        if value.lower() in OPEN_HOSTS:
            return value.lower()
        url = urlsplit(value if "://" in value else f"//{value}")
        host = url.hostname or ""
        for domain, brand in BRAND_DOMAINS.items():
            if host == domain or host.endswith(f".{domain}"):
                return brand
        if url.scheme not in ("http", "https") or not host:
            raise ValueError("use feishu, lark or a base URL that starts with https://")
        return value.rstrip("/").removesuffix("/open-apis")

    @field_validator("public_url")
    @classmethod
    def _base_url(cls, value: str | None) -> str | None:
        if value and not re.fullmatch(r"https?://[^\s/?#]+[^\s?#]*", value):
            raise ValueError(
                "use the address by which others reach larkwatch, such as https://bot.example.com"
            )
        return value and value.rstrip("/")

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, value: str) -> str:
        try:
            return parse_zone(value).key
        except Refusal as refusal:
            raise ValueError(str(refusal)) from refusal

    @field_validator("lang", mode="before")
    @classmethod
    def _without_region(cls, value: Any) -> Any:
        return re.split(r"[-_.]", _lowered(value))[0] if isinstance(value, str) else value

    @field_validator("runtimes", mode="before")
    @classmethod
    def _over_the_predefined(cls, given: Any) -> Any:
        """A table named after a predefined runtime adds to it, unless it is of another kind."""
        if not isinstance(given, dict):
            return given
        merged = PREDEFINED | given
        for name, table in given.items():
            base = PREDEFINED.get(name)
            if base and isinstance(table, dict) and table.get("kind", base["kind"]) == base["kind"]:
                merged[name] = base | table
        return merged

    @field_validator("experts")
    @classmethod
    def _with_watch(cls, experts: dict[str, Expert]) -> dict[str, Expert]:
        return experts if WATCH in experts else experts | {WATCH: Expert(runtime=WATCH)}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for name, expert in self.experts.items():
            if not (runtime := self.runtimes.get(expert.runtime)):
                closest = nearest(expert.runtime, self.runtimes)
                raise ValueError(
                    f"experts.{name} names the runtime {expert.runtime!r}: the nearest is {closest}"
                )
            if runtime.kind == "model" and not expert.model:
                raise ValueError(f'experts.{name} needs a model, such as model = "deepseek-flash"')
            if (runtime.kind == WATCH) != (expert.runtime == WATCH):
                raise ValueError(
                    f'experts.{name}.runtime must be "{WATCH}" for an attached agent, and only for one'
                )
        for key in ("default_expert", "guest_expert", "comment_authors_expert"):
            if (named := getattr(self, key)) and named not in self.experts:
                raise ValueError(f"{key} is {named!r}: the nearest expert is {nearest(named, self.experts)}")
        if self.comment_authors and not self.comment_authors_expert:
            raise ValueError(
                "comment_authors lets other people start work, so set comment_authors_expert to the one expert"
                " that they may reach"
            )
        has_guests = self.allow_users or self.private_chats == "everyone"
        if has_guests and not self.guest_expert and self.experts[self.owners_expert].runtime != WATCH:
            key = "allow_users" if self.allow_users else "private_chats"
            raise ValueError(
                f"{key} lets other people chat, so set guest_expert to the one expert that they may reach"
            )
        return self

    @model_validator(mode="after")
    def _queries_can_be_named(self) -> Self:
        for name, query in self.queries.items():
            if name.lower() == NO_GATE or not re.fullmatch(r"\w([\w .-]{0,38}\w)?", name):
                raise ValueError(
                    f"queries cannot have one named {name[:50]!r}: use up to 40 letters, digits, - and _,"
                    f" and not {NO_GATE}"
                )
            if unknown := [expert for expert in query.shared_with if expert not in self.experts]:
                closest = nearest(unknown[0], self.experts)
                raise ValueError(
                    f"queries.{name}.shared_with names {unknown[0]!r}: the nearest expert is {closest}"
                )
        return self

    @property
    def owners_expert(self) -> str:
        return self.default_expert or next(iter(self.experts))

    @property
    def guests_expert(self) -> str:
        """The expert for the guests whom the settings let in."""
        return self.guest_expert or self.owners_expert

    @property
    def has_credentials(self) -> bool:
        """Whether someone began to configure an app, even if half is missing."""
        return bool(self.app_id or self.app_secret)

    @property
    def can_verify_webhook(self) -> bool:
        return bool(self.encrypt_key or self.verification_token)

    @property
    def open_url(self) -> str:
        return OPEN_HOSTS.get(self.domain, self.domain)

    @property
    def accounts_url(self) -> str:
        return ACCOUNT_HOSTS.get(self.domain, self.domain)

    @property
    def late_after(self) -> timedelta:
        return timedelta(seconds=self.late_after_seconds)

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.timezone)

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)

    def iso(self, moment: datetime) -> str:
        return self.local(moment).isoformat(timespec="seconds")

    def credentials(self) -> tuple[str, str]:
        if self.app_id and self.app_secret:
            return self.app_id, self.app_secret.get_secret_value()
        missing = " and ".join(variable_of(key) for key in ("app_id", "app_secret") if not getattr(self, key))
        raise Refusal(f"{missing} must be set, in the environment or in config.toml.")


def variable_of(key: str) -> str:
    """The environment variable for a setting: `LARK_` for what describes the app, else `LARKWATCH_`."""
    of_the_app = (
        "app_id", "app_secret", "domain", "owner_open_id", "timezone", "encrypt_key", "verification_token",
    )  # fmt: skip
    return f"{'LARK' if key in of_the_app else 'LARKWATCH'}_{key.upper()}"


def secret_value(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None
