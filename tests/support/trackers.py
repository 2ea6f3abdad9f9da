"""GitHub, GitLab, Jira and a plain JSON feed on loopback, each paging and refusing as its documentation says."""

import asyncio
import base64

from aiohttp import web
from yarl import URL

TOKEN = "tracker-secret-token"
EMAIL = "bot@example.com"
KINDS = ("github", "gitlab", "jira-cloud", "jira-server", "json")


class Tracker:
    def __init__(self, clock):
        self.clock = clock
        self.issues = {}
        self.requests = []
        self.refusals = []
        """Answers for the next requests."""
        self.times_out = False
        self.after_page = lambda: None
        self.answering = asyncio.Event()
        self.answering.set()

    async def __aenter__(self):
        app = web.Application(middlewares=[self._front])
        app.router.add_get("/api/v3/search/issues", self._github)
        app.router.add_get("/api/v4/issues", self._gitlab)
        app.router.add_get("/api/v4/{kind:projects|groups}/{id}/issues", self._gitlab)
        app.router.add_get("/rest/api/3/search/jql", self._jira_cloud)
        app.router.add_get("/ex/jira/{site}/rest/api/3/search/jql", self._jira_cloud)
        app.router.add_get("/ex/jira/{site}/rest/api/3/serverInfo", self._jira_site)
        app.router.add_get("/rest/api/2/search", self._jira_server)
        app.router.add_get("/feed", self._feed)
        self._runner = web.AppRunner(app, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        self.answering.set()
        await self._runner.cleanup()

    def query(self, kind="github", **settings):
        paths = {"items_path": "data.rows", "id_path": "ref.no", "updated_path": "at", "next_path": "next"}
        own = {
            "github": {"search": "repo:acme/shop is:issue label:agent"},
            "gitlab": {"search": "state=opened&labels=agent", "project": "acme/shop"},
            "jira-cloud": {"search": "project = SHOP", "user": EMAIL},
            "jira-server": {"search": "project = SHOP"},
            "json": {"url": f"{self.url}/feed", **paths},
        }
        return {"kind": kind, "url": self.url, "token": TOKEN} | own[kind] | settings

    def put(self, *numbers, title=None):
        for number in numbers:
            self.issues[number] = (number, title or f"Issue {number}", self.clock.now().isoformat())

    def refuse(self, status, body=None, headers=None, *, times=1):
        self.refusals += [(status, body, headers)] * times

    @web.middleware
    async def _front(self, request, handler):
        self.requests.append((self.clock.now(), request.raw_path))
        await self.answering.wait()
        if self.refusals:
            status, body, headers = self.refusals.pop(0)
            if body is None:
                return web.Response(status=status, text="Retry later", headers=headers)
            return web.json_response(body, status=status, headers=headers)
        response = await handler(request)
        self.after_page()
        return response

    def _slice(self, start, size):
        rows = list(self.issues.values())
        return rows[start : start + size], start + size < len(rows)

    def _numbered(self, request, usual):
        page, size = int(request.query.get("page", 1)), min(int(request.query.get("per_page", usual)), 100)
        rows, more = self._slice((page - 1) * size, size)
        return rows, request.url.update_query(page=page + 1) if more else None

    async def _github(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"message": "Bad credentials"}, status=401)
        if "(label:" in request.query["q"] and request.query.get("advanced_search") != "true":
            return web.json_response({"total_count": 0, "incomplete_results": False, "items": []})
        rows, following = self._numbered(request, 30)
        items = [
            {
                "html_url": f"{self.url}/acme/shop/issues/{n}",
                "title": title,
                "state": "open",
                "updated_at": at,
            }
            for n, title, at in rows
        ]
        body = {"total_count": len(self.issues), "incomplete_results": self.times_out, "items": items}
        return web.json_response(body, headers={"Link": f'<{following}>; rel="next"'} if following else {})

    async def _gitlab(self, request):
        if request.headers.get("PRIVATE-TOKEN") != TOKEN:
            return web.json_response({"message": "401 Unauthorized"}, status=401)
        if not request.match_info and request.query.get("scope", "created_by_me") != "all":
            return web.json_response([], headers={"x-total": "0"})
        rows, following = self._numbered(request, 20)
        headers = {"x-total": str(len(self.issues))}
        if following:
            headers["link"] = f'<{following}>; rel="next", <{request.url.update_query(page=1)}>; rel="first"'
        items = [
            {
                "web_url": f"{self.url}/acme/shop/-/issues/{n}",
                "title": title,
                "state": "opened",
                "updated_at": at,
            }
            for n, title, at in rows
        ]
        return web.json_response(items, headers=headers)

    def _jira_issues(self, request, rows):
        asked = request.query.get("fields", "").split(",")
        issues = []
        for n, title, at in rows:
            fields = {"summary": title, "updated": at, "status": {"name": "To Do"}}
            issues.append({"key": f"SHOP-{n}", "fields": {k: v for k, v in fields.items() if k in asked}})
        return issues

    async def _jira_site(self, request):
        return web.json_response({"baseUrl": "https://acme.atlassian.net", "deploymentType": "Cloud"})

    async def _jira_cloud(self, request):
        if (
            request.headers.get("Authorization")
            != f"Basic {base64.b64encode(f'{EMAIL}:{TOKEN}'.encode()).decode()}"
        ):
            anonymous = {"X-Seraph-LoginReason": "AUTHENTICATED_FAILED"}
            return web.json_response({"issues": [], "isLast": True}, headers=anonymous)
        start = int(request.query.get("nextPageToken", "t0")[1:])
        rows, more = self._slice(start, 70)  # It may give fewer than were asked for.
        body = {"issues": self._jira_issues(request, rows), "isLast": not more}
        return web.json_response(body | ({"nextPageToken": f"t{start + 70}"} if more else {}))

    async def _jira_server(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return web.json_response({"errorMessages": ["Login required"], "errors": {}}, status=401)
        start = int(request.query.get("startAt", 0))
        issues = self._jira_issues(request, self._slice(start, 50)[0])
        return web.json_response(
            {"startAt": start, "maxResults": 50, "total": len(self.issues), "issues": issues}
        )

    async def _feed(self, request):
        if (given := request.headers.get("Authorization")) != f"Bearer {TOKEN}":
            return web.json_response({"error": f"Unknown key: {given}"}, status=401)
        rows, following = self._numbered(request, 100)
        items = [{"ref": {"no": n}, "subject": title, "at": at} for n, title, at in rows]
        return web.json_response(
            {"data": {"rows": items}, "next": following and str(URL(following).relative())}
        )
