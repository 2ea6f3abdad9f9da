"""The APIs that have a lower rate limit than the rest are paced to it."""

import asyncio
from dataclasses import replace

import pytest

from feishu import sdk
from feishu.comments import Document
from feishu.error_codes import RATE_LIMITED
from sandbox import scopes


def codes(feishu, route):
    return [call.code for call in feishu.calls_to(route)]


@pytest.mark.parametrize(
    ("api", "name", "route", "scope", "allowed"),
    [
        ("wiki.v2", "GetNodeSpace", "get_node", "wiki:node:read", 100),
        ("search.v2", "SearchDocWiki", "document_search", "search:docs:read", 100),
        ("task.v2", "CreateTask", "task_create", "task:task:write", 10),
        ("task.v2", "GetTask", "task_get", "task:task:write", 10),
        ("task.v2", "PatchTask", "task_patch", "task:task:write", 10),
        ("task.v2", "DeleteTask", "task_delete", "task:task:write", 10),
        ("task.v2", "AddMembersTask", "task_add_members", "task:task:write", 100),
        ("task.v2", "RemoveMembersTask", "task_remove_members", "task:task:write", 100),
    ],
)
async def test_the_workspace_tools_calls(feishu, client, clock, api, name, route, scope, allowed):
    typed = getattr(await sdk.load(api), f"{name}Request").builder().build()
    typed.paths["task_guid"], typed.body = "none", None if route.endswith(("get", "node")) else {}
    request = replace(sdk.request_of(typed), user_token=feishu.authorisation.token_for(feishu.owner, scope))
    calls = (client.calls.write(request) for _ in range(allowed + 1))
    await clock.run(asyncio.gather(*calls, return_exceptions=True))
    assert len(seen := codes(feishu, route)) == allowed + 1
    assert not {RATE_LIMITED, 99991663, 99991672, 99991679} & set(seen)


async def test_a_burst_of_comments(feishu, client, clock, mei):
    feishu.scopes |= scopes.COMMENTS
    plan = feishu.document("Plan", ["We ship on Friday."], wiki=True)
    thread = await mei.comments(plan, "why?", quote="Friday", notify=False)
    for _ in range(20):
        await mei.replies(thread, "and?", notify=False)
    document = Document(plan.token)
    reads = [client.drive.thread(document, thread.id) for _ in range(101)]
    await clock.run(asyncio.gather(*reads, *(client.drive.wiki_page(document) for _ in range(101))))
    for route in ("query_comments", "list_replies", "get_node"):
        assert codes(feishu, route) == [0] * 101
