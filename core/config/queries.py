"""The settings of saved queries, on which a schedule may be gated."""

import hashlib
import re
from typing import Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator

NO_GATE = "none"
"""The query name that removes a schedule's gate, so no query can have it."""

Kind = Literal["github", "gitlab", "jira-cloud", "jira-server", "json"]

_PUBLIC_URLS = {"github": "https://api.github.com", "gitlab": "https://gitlab.com"}
_PATHS = ("items_path", "id_path", "updated_path", "next_path")
_OWN_KEYS: dict[str, tuple[str, ...]] = {
    "github": ("search",),
    "gitlab": ("search", "project", "group"),
    "jira-cloud": ("search", "user"),
    "jira-server": ("search", "user"),
    "json": ("user", "token_header", *_PATHS),
}
_NEEDED: dict[str, dict[str, str]] = {
    "github": {"search": "repo:acme/shop is:issue is:open label:agent"},
    "gitlab": {"search": "state=opened&labels=agent"},
    "jira-cloud": {"url": "https://acme.atlassian.net", "search": "project = SHOP AND labels = agent"},
    "jira-server": {"url": "https://jira.example.com", "search": "project = SHOP AND labels = agent"},
    "json": {"url": "https://example.com/api/tickets"},
}
_QUOTED = re.compile(r'"[^"]*"')
_PLACE = re.compile(r"(?<![-\w])(repo|org|user|within):")


def _check_places(search: str) -> None:
    """Raises `ValueError` if an advanced search of GitHub can leave the places that it names, or needs two at once."""

    def confined(group: str) -> bool:
        sides = [_PLACE.findall(side) for side in re.split(r"\sOR\s", group)]
        if any(side.count(kind) > 1 for side in sides for kind in ("repo", "org", "user")):
            raise ValueError(
                "with parentheses or OR, GitHub finds only what is in every repository or owner that is named:"
                " write (repo:acme/shop OR repo:acme/api)"
            )
        return all(sides)

    whole = outermost = _QUOTED.sub("x", search)
    count = 1
    while count:
        outermost, count = re.subn(
            r"\(([^()]*)\)", lambda group: " within:x " if confined(group[1]) else " x ", outermost
        )
    if not confined(outermost) and _PLACE.search(whole):
        raise ValueError(
            "its OR reaches all of GitHub: put the alternatives in parentheses, as in"
            " repo:acme/shop (label:bug OR label:agent)"
        )


class Query(BaseModel, frozen=True, extra="forbid", str_strip_whitespace=True, coerce_numbers_to_str=True):
    kind: Kind
    description: str = ""
    url: str = Field(default="", repr=False)
    """The service's base URL, or for `json` the endpoint, which may hold a key."""
    search: str = ""
    project: str = ""
    group: str = ""

    token: SecretStr | None = None
    token_env: str = Field(default="", repr=False)
    user: str = ""
    """With it, the token is sent as the password of basic authentication."""
    token_header: str = Field(default="", pattern=r"^[\w-]*$")

    items_path: str = ""
    id_path: str = "id"
    updated_path: str = ""
    next_path: str = ""

    shared_with: tuple[str, ...] = ()
    """The experts whose sessions may use it in a group or for a guest."""

    @field_validator("url")
    @classmethod
    def _plain_http(cls, value: str) -> str:
        try:
            url = urlsplit(value)
            is_http = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            is_http = False
        if not is_http:
            raise ValueError("it should be a URL that starts with https:// or http://")
        if url.username or url.password:
            raise ValueError("move its credentials to user and token")
        return value

    @model_validator(mode="after")
    def _has_what_its_kind_needs(self) -> Self:
        for key, example in _NEEDED[self.kind].items():
            if not getattr(self, key):
                raise ValueError(f'a {self.kind} query needs {key}, such as {key} = "{example}"')
        foreign = {key for keys in _OWN_KEYS.values() for key in keys} - set(_OWN_KEYS[self.kind])
        if stray := sorted(foreign & self.model_fields_set):
            raise ValueError(f"a {self.kind} query takes no {stray[0]}: remove it")
        for one, other in (("token", "token_env"), ("project", "group"), ("user", "token_header")):
            if getattr(self, one) and getattr(self, other):
                raise ValueError(f"give {one} or {other}, not both")
        if self.kind == "jira-cloud" and (self.token or self.token_env) and not self.user:
            raise ValueError("Jira Cloud needs user, the email address of the token's account")
        if self.kind == "gitlab" and not (self.project or self.group or self._has_own_scope):
            raise ValueError(
                'a gitlab query needs project or group, such as project = "acme/shop", or it covers strangers\''
                " public issues. For your own, put scope=assigned_to_me in its search"
            )
        if self.is_advanced_search:
            _check_places(self.search)
        return self

    @property
    def _has_own_scope(self) -> bool:
        """`scope=all` means the company on a self-managed GitLab, but everybody on gitlab.com."""
        scopes = parse_qs(self.search.removeprefix("?")).get("scope")
        return bool(scopes) and (scopes != ["all"] or urlsplit(self.base_url).hostname != "gitlab.com")

    @property
    def is_advanced_search(self) -> bool:
        """Whether it needs GitHub's advanced search. Others do not get it: there, `repo:a repo:b` finds nothing."""
        operators = r"[()]|:\S* +(?:AND|OR) +-?\w+:"
        return self.kind == "github" and bool(re.search(operators, _QUOTED.sub("x", self.search)))

    @property
    def base_url(self) -> str:
        return self.url or _PUBLIC_URLS[self.kind]

    @property
    def host(self) -> str:
        """The URL's host and port, which is all of the URL that is safe to show."""
        return urlsplit(self.base_url).netloc

    @property
    def tells_updates(self) -> bool:
        return self.kind != "json" or bool(self.updated_path)

    @property
    def digest(self) -> str:
        """A hash of what the query asks for. A new token or description does not change it."""
        asked = self.model_dump_json(include={"kind", "url", "search", "project", "group", *_PATHS})
        return hashlib.sha256(asked.encode()).hexdigest()[:16]
