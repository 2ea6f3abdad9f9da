"""Fetches all of a query's items from GitHub, GitLab, Jira or a JSON endpoint.

It gives the whole result or fails, since in a partial result the missing items would seem to be gone.
"""

import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel, Field, RootModel
from yarl import URL

from cards.kit.text import clip
from core.config.queries import Query
from handlers.automation.gates.client import QueryClient, QueryItem, QueryPage, QueryResponse


def at_path(value: Any, path: str) -> Any:
    """The value at a path such as `data.items` or `$.results[0].id`, or None. An empty path gives `value` itself."""
    if isinstance(value, dict) and path in value:
        return value[path]  # A key with a dot in it, such as `@odata.nextLink`.
    for step in re.findall(r"[^.\[\]]+", re.sub(r"^\$(?=[.\[]|$)|\[\*?\]$", "", path)):
        if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            value = value.get(step) if isinstance(value, dict) else None
    return value


async def _json_pages(reader: QueryClient) -> AsyncIterator[QueryPage]:
    url: URL | None = URL(reader.query.base_url)
    while url:
        reply = await reader.get(url)
        found = at_path(reply.body, reader.query.items_path)
        if not isinstance(found, list):
            raise reader.failure(f"sent no list at items_path {reader.query.items_path!r}: correct that.")
        yield QueryPage([_json_item(reader, one) for one in found])
        url = _json_next_page(reader, reply)


def _json_item(reader: QueryClient, found: Any) -> QueryItem:
    def value_at(key: str) -> object:
        path = getattr(reader.query, key)
        if isinstance(value := at_path(found, path), str | int | float):
            return value
        if value is None and key == "updated_path" and isinstance(found, dict) and path in found:
            return ""  # It has never been updated.
        raise reader.failure(f"sent an item with no text or number at {key} {path!r}: correct that.")

    identity = value_at("id_path")
    updated = value_at("updated_path") if reader.query.updated_path else ""
    # The id goes first, so that it is kept when a long item is cut short.
    shown = {reader.query.id_path: identity} | found if isinstance(found, dict) else found
    return QueryItem.of(identity, updated, shown)


def _json_next_page(reader: QueryClient, reply: QueryResponse) -> URL | None:
    if not (path := reader.query.next_path):
        return reply.next
    if not (following := at_path(reply.body, path)):
        return None
    if not (isinstance(following, str) and following.startswith(("http://", "https://", "/", "?"))):
        raise reader.failure(f"sent no URL at next_path {path!r}, so its result is incomplete.")
    return reply.url.join(URL(following))


GITHUB_ACCEPT = {"Accept": "application/vnd.github+json"}


class _GitHubIssue(BaseModel):
    html_url: str
    title: str
    state: str
    updated_at: str


class _GitHubResponse(BaseModel):
    total_count: int
    incomplete_results: bool
    items: list[_GitHubIssue]


def github_api_root(base_url: str) -> URL:
    """The API's URL for a GitHub address as people browse it. Enterprise Server has its API under `/api/v3`."""
    url = URL(base_url.rstrip("/"))
    host = url.host or ""
    if host == "github.com" or (host.endswith(".ghe.com") and not host.startswith("api.")):
        return url.with_host(f"api.{host}")
    return url if host.startswith("api.") or url.path.strip("/") else url / "api/v3"


async def _github_pages(reader: QueryClient) -> AsyncIterator[QueryPage]:
    # The default order, best match, can shift between two pages.
    asked = {"q": reader.query.search, "sort": "created", "order": "asc", "per_page": "100"}
    if reader.query.is_advanced_search:
        asked["advanced_search"] = "true"
    url: URL | None = (github_api_root(reader.query.base_url) / "search/issues").with_query(asked)
    while url:
        reply = await reader.get(url, GITHUB_ACCEPT)
        answer = _GitHubResponse.model_validate(reply.body)
        if answer.incomplete_results:
            raise reader.failure("ran out of time, so its result is incomplete: narrow the query.")
        items = [QueryItem.of(issue.html_url, issue.updated_at, issue.model_dump()) for issue in answer.items]
        yield QueryPage(items, answer.total_count)
        url = reply.next


class _GitLabIssue(BaseModel):
    web_url: str
    title: str
    state: str
    updated_at: str


class _GitLabResponse(RootModel[list[_GitLabIssue]]):
    pass


async def _gitlab_pages(reader: QueryClient) -> AsyncIterator[QueryPage]:
    url: URL | None = _gitlab_first_page(reader.query)
    while url:
        reply = await reader.get(url)
        issues = _GitLabResponse.model_validate(reply.body).root
        total = reply.headers.get("X-Total")  # Left out above 10,000.
        items = [QueryItem.of(issue.web_url, issue.updated_at, issue.model_dump()) for issue in issues]
        yield QueryPage(items, int(total) if total else None)
        # Take only the link's query: behind a proxy, its host is not the one that we can reach.
        url = reply.url.with_query(reply.next.query) if reply.next else None


def _gitlab_first_page(query: Query) -> URL:
    root = URL(query.base_url.rstrip("/").removesuffix("/api/v4"))
    named = quote((query.project or query.group).strip("/"), safe="%")
    within = f"/{'projects' if query.project else 'groups'}/{named}" if named else ""
    url = URL(f"{root}/api/v4{within}/issues", encoded=True)
    search = query.search.removeprefix("?")
    url = url.with_query(search if "=" in search else {"search": search})
    fixed = {"scope": url.query.get("scope", "all"), "order_by": "created_at", "sort": "asc"}
    return url.update_query(fixed | {"per_page": "100", "page": "1"})


class _JiraStatus(BaseModel):
    name: str


class _JiraFields(BaseModel):
    summary: str | None = None
    status: _JiraStatus | None = None
    updated: str


class _JiraIssue(BaseModel):
    key: str
    fields: _JiraFields


class _JiraWarning(BaseModel):
    type: str | None = None
    message: str | None = None


class _JiraSite(BaseModel):
    url: str = Field(alias="baseUrl")


class _JiraResponse(BaseModel):
    issues: list[_JiraIssue]
    warnings: list[_JiraWarning] | None = None
    total: int | None = None
    is_last: bool = Field(default=True, alias="isLast")
    next_token: str | None = Field(default=None, alias="nextPageToken")


async def _jira_cloud_pages(reader: QueryClient) -> AsyncIterator[QueryPage]:
    position: dict[str, str] = {}
    site = _jira_root(reader)
    if site.path.startswith("/ex/jira/"):  # The API host for scoped tokens, which serves no pages.
        site = URL(_JiraSite.model_validate((await reader.get(site / "rest/api/3/serverInfo")).body).url)
    while True:
        answer = await _jira_search(reader, "rest/api/3/search/jql", position)
        if answer.warnings:
            said = clip(answer.warnings[0].message or answer.warnings[0].type or "no reason given", 200)
            raise reader.failure(f"warned that its result may be incomplete ({said}): narrow the query.")
        yield QueryPage(_jira_items(site, answer))
        if not answer.next_token:
            break
        position = {"nextPageToken": answer.next_token}
    if not answer.is_last:
        raise reader.failure("named no next page although there is one, so its result is incomplete.")


async def _jira_server_pages(reader: QueryClient) -> AsyncIterator[QueryPage]:
    start = 0
    while True:
        answer = await _jira_search(reader, "rest/api/2/search", {"startAt": str(start)})
        yield QueryPage(_jira_items(_jira_root(reader), answer), answer.total)
        start += len(answer.issues)  # An administrator can make pages smaller than we ask.
        if not answer.issues or (answer.total is not None and start >= answer.total):
            return


async def _jira_search(reader: QueryClient, path: str, position: dict[str, str]) -> _JiraResponse:
    asked = {"jql": reader.query.search, "fields": "summary,status,updated", "maxResults": "100"}
    reply = await reader.get((_jira_root(reader) / path).with_query(asked | position))
    # Jira may take a bad token for an anonymous visitor, who finds nothing.
    login = reply.headers.get("X-Seraph-LoginReason", "")
    if "FAILED" in login or "DENIED" in login:
        raise reader.failure("did not accept the login: check the query's user and token.")
    return _JiraResponse.model_validate(reply.body)


def _jira_root(reader: QueryClient) -> URL:
    return URL(reader.query.base_url.rstrip("/"))


def _jira_items(site: URL, answer: _JiraResponse) -> list[QueryItem]:
    return [
        QueryItem.of(
            issue.key,
            issue.fields.updated,
            {
                "key": issue.key,
                "url": str(site / "browse" / issue.key),
                "summary": issue.fields.summary,
                "status": issue.fields.status and issue.fields.status.name,
                "updated": issue.fields.updated,
            },
        )
        for issue in answer.issues
    ]


CHECK_SECONDS = 120
MAX_ITEMS = 1000
"""This is also the most that GitHub's search returns."""
MAX_PAGES = 100
PAGINATORS = {
    "github": _github_pages,
    "gitlab": _gitlab_pages,
    "jira-cloud": _jira_cloud_pages,
    "jira-server": _jira_server_pages,
    "json": _json_pages,
}


async def fetch_items(reader: QueryClient) -> tuple[QueryItem, ...]:
    """Fetches the query's whole result within `CHECK_SECONDS`. Raises `CheckFailed`."""
    try:
        async with reader.clock.timeout(CHECK_SECONDS), reader:
            return await _collect(reader)
    except TimeoutError:
        raise reader.failure(f"did not give its whole result within {CHECK_SECONDS} seconds.") from None
    except ValueError:  # Its text is not shown, since it would quote the response.
        raise reader.failure(
            f"did not answer as a {reader.query.kind} query expects: check the query's kind and url."
        ) from None


async def _collect(reader: QueryClient) -> tuple[QueryItem, ...]:
    items: dict[str, QueryItem] = {}
    totals: set[int] = set()
    pages = 0
    async for page in PAGINATORS[reader.query.kind](reader):
        items |= {item.id: item.model_copy(update={"text": reader.hidden(item.text)}) for item in page.items}
        if page.total is not None:
            totals.add(page.total)
        if max([len(items), *totals]) > MAX_ITEMS or (pages := pages + 1) > MAX_PAGES:
            raise reader.failure(
                f"has over {MAX_ITEMS} items or {MAX_PAGES} pages, so the result is incomplete:"
                " narrow the query."
            )
    # If an item is removed between two requests, the pages shift and another item is missed.
    if totals - {len(items)}:
        raise reader.failure(
            f"gave {len(items)} of {max(totals)} items, or they changed meanwhile, so the result is incomplete."
        )
    return tuple(items.values())
