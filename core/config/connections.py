"""The settings of a Slack or Discord channel that reports can go to."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, BeforeValidator, SecretStr, model_validator

from core.errors import Refusal
from core.language import LocalizedText
from core.secret_store import SecretStore

Service = Literal["slack", "discord"]
SERVICE_NAMES: dict[Service, str] = {"slack": "Slack", "discord": "Discord"}
HOSTS: dict[Service, tuple[str, ...]] = {
    "slack": ("slack.com", "slack-gov.com"),
    "discord": ("discord.com", "discordapp.com"),
}
OTHER_TARGETS = ("origin", "notices", "none")

UNSET = LocalizedText(
    en="{name} is not set: store the webhook's URL with `larkwatch secret set {name}`.",
    zh="{name} 没有设置。请用 `larkwatch secret set {name}` 保存 Webhook 地址。",
)
UNUSABLE = LocalizedText(
    en="{name} does not hold an incoming webhook's URL for {service}: store one with"
    " `larkwatch secret set {name}`.",
    zh="{name} 的值不是 {service} 的 Incoming Webhook 地址。请用 `larkwatch secret set {name}` 重新保存。",
)


def _trimmed(value: Any) -> Any:
    return value.strip(" \t\r\n\"'<>") if isinstance(value, str) else value


def _lowered(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _usable_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,39}", name):
        raise ValueError("name it with up to 40 letters, digits, dots, dashes and underscores")
    if name.lower() in OTHER_TARGETS or name.startswith(("oc_", "ou_", "om_")):
        raise ValueError("`deliver_to` gives that name another meaning, so choose another")
    return name


ConnectionName = Annotated[str, AfterValidator(_usable_name)]


class Connection(BaseModel, frozen=True, extra="forbid"):
    kind: Annotated[Service, BeforeValidator(_lowered)]
    url: Annotated[SecretStr, BeforeValidator(_trimmed)] | None = None
    url_env: str | None = None
    enabled: bool = True

    @model_validator(mode="after")
    def _has_one_url(self) -> Self:
        if bool(self.url) == bool(self.url_env):
            raise ValueError("give either url, or url_env with the name of the variable that holds it")
        if self.url_env and not re.fullmatch(r"[A-Za-z_]\w*", self.url_env):
            raise ValueError("url_env is the name of a variable: put the address itself in url")
        if self.url_env and self.url_env.startswith("LARKWATCH_"):
            raise ValueError("url_env cannot begin with LARKWATCH_, which is kept for settings")
        if self.url and not self._could_be_ours(self.url.get_secret_value()):
            raise ValueError(f"url is not an incoming webhook's URL for {self.service}, with its https://")
        return self

    @property
    def service(self) -> str:
        return SERVICE_NAMES[self.kind]

    def webhook(self, secrets: SecretStore) -> str:
        """The URL, which is a secret. Blocks, and raises `Refusal`."""
        if self.url:
            return self.url.get_secret_value()
        if not (url := str(_trimmed(secrets.lookup(self.url_env or "") or ""))):
            raise Refusal(UNSET.format(name=self.url_env))
        if not self._could_be_ours(url):
            raise Refusal(UNUSABLE.format(name=self.url_env, service=self.service))
        return url

    def _could_be_ours(self, url: str) -> bool:
        """Any host but the other service's, since a relay may stand in front."""
        try:
            parts = urlsplit(url)
            has_address = bool(parts.hostname) and parts.port != 0
        except ValueError:
            return False
        others = tuple(f".{host}" for kind, hosts in HOSTS.items() if kind != self.kind for host in hosts)
        return has_address and parts.scheme in ("http", "https") and not f".{parts.hostname}".endswith(others)
