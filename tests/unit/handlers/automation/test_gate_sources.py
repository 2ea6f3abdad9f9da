"""Each client against a stand-in for its service, and the settings that describe them."""

from datetime import timedelta

import pytest

from bot.doctor.check import CheckContext
from bot.doctor.integrations import check_queries
from core.config.loader import load_settings
from core.config.queries import Query
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home
from core.secret_store import SecretStore
from handlers.automation.gates.client import CheckFailed, QueryClient
from handlers.automation.gates.sources import fetch_items, github_api_root
from tests.support.clock import MONDAY_MORNING
from tests.support.trackers import KINDS, TOKEN, Tracker

IN_40_SECONDS = MONDAY_MORNING + timedelta(seconds=40)
RESET = str(int(IN_40_SECONDS.timestamp()))


@pytest.fixture
async def tracker(clock):
    async with Tracker(clock) as tracker:
        yield tracker


async def read(tracker, kind="github", **settings):
    query, store = Query(**tracker.query(kind, **settings)), SecretStore(Home.from_environment())
    return await tracker.clock.run(fetch_items(QueryClient(query, store, tracker.clock)))


@pytest.mark.parametrize("kind", KINDS)
async def test_every_page_is_read_and_too_many_items_are_a_failure(tracker, kind):
    assert await read(tracker, kind) == ()
    tracker.put(*range(230))
    items = await read(tracker, kind)
    assert len({item.id for item in items}) == 230 and "Issue 229" in items[-1].text
    assert {item.updated for item in items} == {tracker.clock.now().isoformat()}
    tracker.put(*range(1001))
    with pytest.raises(CheckFailed, match="incomplete"):
        await read(tracker, kind)


@pytest.mark.parametrize("kind", KINDS)
async def test_a_wrong_token_fails_at_once_and_is_not_shown(tracker, kind):
    with pytest.raises(CheckFailed, match="token") as failure:
        await read(tracker, kind, token="an-expired-secret")
    assert "an-expired-secret" not in str(failure.value) and len(tracker.requests) == 1


@pytest.mark.parametrize("kind", ["github", "gitlab", "jira-server"])
async def test_an_item_that_slips_between_pages_makes_the_result_incomplete(tracker, kind):
    tracker.put(*range(150))
    tracker.after_page = lambda: tracker.issues.pop(0, None)
    with pytest.raises(CheckFailed, match="incomplete"):
        await read(tracker, kind)


@pytest.mark.parametrize(
    ("kind", "status", "body", "headers", "seconds"),
    [
        ("github", 403, {"message": "No"}, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": RESET}, 40),
        ("github", 403, {"message": "No"}, {"retry-after": "20"}, 20),
        ("github", 403, {"message": "You have exceeded a secondary rate limit"}, {}, 60),
        ("gitlab", 429, None, {"RateLimit-Reset": RESET}, 40),
        ("jira-cloud", 429, None, {"X-RateLimit-Reset": IN_40_SECONDS.isoformat()}, 40),
        ("jira-server", 429, None, {"Retry-After": "5"}, 5),
        ("json", 503, None, {"Retry-After": "Mon, 04 Jan 2027 00:00:40 GMT"}, 40),
        ("json", 502, None, {}, 2),
    ],
)
async def test_a_short_refusal_is_waited_out(tracker, kind, status, body, headers, seconds):
    tracker.put(1)
    tracker.refuse(status, body, headers)
    assert len(await read(tracker, kind)) == 1
    assert [(at - MONDAY_MORNING).total_seconds() for at, _ in tracker.requests] == [0, seconds]


@pytest.mark.parametrize(
    ("kind", "status", "body", "headers", "words"),
    [
        ("github", 200, {"total_count": 0, "incomplete_results": True, "items": []}, {}, "incomplete"),
        ("github", 422, {"message": "Validation Failed", "errors": [{"message": "No repo"}]}, {}, "No repo"),
        ("github", 200, {"issues": []}, {}, "as a github query expects"),
        ("gitlab", 404, {"message": "404 Project Not Found"}, {}, "Project Not Found"),
        ("gitlab", 302, None, {"Location": "http://127.0.0.1:1/login"}, "not followed"),
        ("jira-cloud", 400, {"errorMessages": ["Unbounded JQL"]}, {}, "Unbounded JQL"),
        ("jira-cloud", 200, {"issues": [], "isLast": False}, {}, "incomplete"),
        ("json", 200, None, {}, "did not answer with JSON"),
        ("json", 200, {"data": {}}, {}, "items_path"),
        ("json", 200, {"data": {"rows": [{"id": 1}]}}, {}, "id_path"),
        ("json", 200, {"data": {"rows": []}, "next": "cursor"}, {}, "incomplete"),
    ],
)
async def test_a_failure_names_its_cause(tracker, kind, status, body, headers, words):
    tracker.refuse(status, body, headers)
    with pytest.raises(CheckFailed, match=words):
        await read(tracker, kind)
    assert len(tracker.requests) == 1


async def test_what_a_url_holds_is_kept_out_of_errors_but_not_out_of_items(tracker):
    url = f"{tracker.url}/feed?key=key-in-the-url&state=in_progress"
    tracker.put(1, title="in_progress")
    assert "in_progress" in (await read(tracker, "json", url=url))[0].text
    tracker.refuse(400, {"error": "Expired: key-in-the-url"})
    with pytest.raises(CheckFailed, match=r"Expired: \[hidden\]"):
        await read(tracker, "json", url=url)


async def test_a_gitlab_project_is_named_by_its_encoded_path_and_may_have_moved(tracker):
    tracker.put(1)
    tracker.refuse(301, None, {"Location": f"{tracker.url}/api/v4/projects/81/issues"})
    assert len(await read(tracker, "gitlab", project="acme/shop", search="label text")) == 1
    assert tracker.requests[0][1].startswith("/api/v4/projects/acme%2Fshop/issues?search=label+text&")


@pytest.mark.parametrize(
    ("given", "root"),
    [
        ("https://github.com/", "https://api.github.com"),
        ("https://acme.ghe.com", "https://api.acme.ghe.com"),
        ("https://git.example.com", "https://git.example.com/api/v3"),
        ("https://git.example.com/api/v3/", "https://git.example.com/api/v3"),
    ],
)
def test_githubs_api_is_found(given, root):
    assert str(github_api_root(given)) == root


async def test_doctor_reads_each_query_with_its_token_from_the_environment(tracker, clock, monkeypatch):
    monkeypatch.setenv("TRACKER_TOKEN", f"{TOKEN}\n")
    tracker.put(1, 2)
    variables = {"good": "TRACKER_TOKEN", "unset": "NO_SUCH_TOKEN", "pasted": TOKEN}
    queries = {name: tracker.query(token=None, token_env=variable) for name, variable in variables.items()}
    exam = CheckContext(Settings(queries=queries), Home.from_environment(), clock)
    good, unset, pasted = [finding async for finding in check_queries(exam)]
    assert (good.verdict, unset.verdict, pasted.verdict) == ("ok", "failed", "failed")
    assert "2 item(s)" in good.detail.en and "NO_SUCH_TOKEN" in unset.detail.en
    assert TOKEN not in pasted.to_text("en") + repr(exam.settings)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ('kind = "github"', "needs search"),
        ('kind = "github"\nserch = "x"', "the nearest is search"),
        ('kind = "github"\nsearch = "x"\nid_path = "id"', "takes no id_path"),
        ('kind = "json"\nurl = "https://me:hunter2@example.com"', "move its credentials"),
        ('kind = "jira-cloud"\nurl = "https://example.com"\nsearch = "x"\ntoken = "hunter2"', "needs user"),
        ('kind = "github"\nsearch = "x"\nshared_with = ["wach"]', "the nearest expert is watch"),
    ],
)
def test_a_mistake_in_a_query_is_named(table, words):
    home = Home.from_environment()
    home.create()
    home.config.write_text(f"[queries.bugs]\n{table}\n")
    with pytest.raises(Refusal, match=words) as refusal:
        load_settings(home, {})
    assert "queries.bugs" in str(refusal.value) and "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("search", "is_advanced"),
    [
        ("repo:acme/shop is:issue (label:bug OR label:agent)", True),
        ("repo:acme/shop label:bug OR repo:acme/api label:agent", True),
        ("(repo:acme/shop OR repo:acme/api) (label:bug OR label:agent)", True),
        ("assignee:mei (label:bug OR label:agent)", True),
        ("repo:acme/shop repo:acme/api is:issue", False),
        ('repo:acme/shop is:issue "crash (again)" OR panic', False),
    ],
)
async def test_only_a_search_with_operators_is_an_advanced_one(tracker, search, is_advanced):
    tracker.put(1)
    assert len(await read(tracker, search=search)) == 1
    assert ("advanced_search=true" in tracker.requests[0][1]) == is_advanced


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"kind": "github", "search": "repo:acme/shop label:bug OR label:agent"}, "parentheses"),
        ({"kind": "gitlab", "search": "state=opened&labels=agent"}, "project or group"),
        ({"kind": "gitlab", "search": "scope=all&labels=agent"}, "project or group"),
        ({"kind": "github", "search": "is:issue (repo:acme/shop label:bug OR label:agent)"}, "all of GitHub"),
        (
            {"kind": "github", "search": "repo:acme/shop repo:acme/api (label:a OR label:b)"},
            "every repository",
        ),
    ],
)
def test_a_query_that_would_cover_strangers_issues_or_none_is_refused(query, cause):
    with pytest.raises(ValueError, match=cause):
        Query(**query)


async def test_a_gitlab_query_for_ones_own_issues_needs_no_project(tracker):
    await read(tracker, "gitlab", project="", search="scope=assigned_to_me")
    assert tracker.requests[0][1].startswith("/api/v4/issues?scope=assigned_to_me")


async def test_a_result_that_jira_says_it_cut_short_is_a_failure(tracker):
    warning = {"type": "CLAUSE_RESULT_TRUNCATED", "message": "Only 1000 values were used"}
    tracker.refuse(200, {"issues": [], "isLast": True, "warnings": [warning]})
    with pytest.raises(CheckFailed, match=r"incomplete \(Only 1000 values"):
        await read(tracker, "jira-cloud")


async def test_links_lead_to_the_site_when_a_scoped_token_uses_the_api_host(tracker):
    tracker.put(7)
    (item,) = await read(tracker, "jira-cloud", url=f"{tracker.url}/ex/jira/11223344-a1b2")
    assert "https://acme.atlassian.net/browse/SHOP-7" in item.text
