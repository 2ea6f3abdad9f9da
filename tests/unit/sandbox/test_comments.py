import pytest

from sandbox import ClientRefusal, scopes

BODY = ["# Rollout", "We ship on Friday & watch.", "- Roll back if errors pass 1%"]


@pytest.fixture
def plan(feishu):
    feishu.scopes |= scopes.COMMENTS
    return feishu.document("Launch plan", BODY, wiki=True)


@pytest.fixture
def on(api, plan):
    """Calls the comments API of the plan."""

    async def on(endpoint, body=None, **query):
        method, _, rest = endpoint.partition(" ")
        path = f"drive/v1/files/{plan.token}/comments{rest}"
        return await api(f"{method} {path}", body, **{"file_type": "docx"} | query)

    return on


def content(*elements):
    made = [{"type": "text_run", "text_run": {"text": e}} if isinstance(e, str) else e for e in elements]
    return {"content": {"elements": made}}


def texts(replies):
    return [reply["content"]["elements"][-1]["text_run"]["text"] for reply in replies]


async def test_a_mention_is_notified_without_its_text_and_anchored_in_the_blocks(api, app, mei, on, plan):
    comment = await mei.comments(plan, "why then?", quote="Friday & watch.\nRoll back", mention_bot=True)

    meta = app.last["notice_meta"]
    assert (meta["file_token"], meta["notice_type"]) == (plan.token, "add_comment")
    assert (meta["from_user_id"]["open_id"], meta["to_user_id"]["open_id"]) == ("ou_mei", "ou_bot_self")
    assert (app.last["reply_id"], app.last["is_mentioned"]) == (comment.first.id, True)

    [item] = (await on("POST /batch_query", {"comment_ids": [comment.id]})).data["items"]
    assert (item["quote"], item["is_whole"]) == ("Friday & watch.\nRoll back", False)
    assert item["reply_list"]["replies"][0]["content"]["elements"][0]["person"] == {"user_id": "ou_bot_self"}

    blocks = (await api(f"GET docx/v1/documents/{plan.token}/blocks")).data["items"]
    runs = [e["text_run"] for e in blocks[2]["text"]["elements"] + blocks[3]["bullet"]["elements"]]
    assert [(run["content"], run["text_element_style"].get("comment_ids")) for run in runs] == [
        ("We ship on ", None),
        ("Friday & watch.", [comment.id]),
        ("Roll back", [comment.id]),
        (" if errors pass 1%", None),
    ]


async def test_the_app_hears_of_mentions_and_of_threads_that_it_is_in(feishu, app, mei, on, plan):
    comment = await mei.comments(plan, "hm", quote="Friday")
    await on(f"POST /{comment.id}/replies", content("yes?"))
    assert app.envelopes == []

    reply = await mei.replies(comment, "never mind")
    assert (app.last["notice_meta"]["notice_type"], app.last["is_mentioned"]) == ("add_reply", False)
    await feishu.resend(reply, new_event_id=True)
    assert app.envelopes[0]["event"] == app.envelopes[1]["event"]
    assert app.envelopes[0]["header"]["event_id"] != app.envelopes[1]["header"]["event_id"]

    feishu.quirks.own_comments_notify, feishu.quirks.mention_flag = True, "notice_meta"
    await on(f"POST /{comment.id}/replies", content("fine"))
    await feishu.until(lambda: len(app.envelopes) == 3)
    meta = app.last["notice_meta"]
    assert (meta["from_user_id"], meta["is_mentioned"]) == (meta["to_user_id"], False)

    feishu.scopes.remove(scopes.COMMENTS_READ)
    assert feishu.delivery_of(await mei.replies(comment, "hello?", mention_bot=True)) is None


async def test_a_batch_query_has_five_replies_and_the_newest_may_lag(clock, mei, on, plan):
    comment = await mei.comments(plan, "0", quote="Friday")
    for n in range(1, 8):
        await mei.replies(comment, str(n), readable_after=2 if n == 7 else 0)

    [item] = (await on("POST /batch_query", {"comment_ids": [comment.id, "1"]})).data["items"]
    assert (texts(item["reply_list"]["replies"]), item["has_more"]) == (list("01234"), True)
    rest = (await on(f"GET /{comment.id}/replies", page_token=item["page_token"])).data
    assert (texts(rest["items"]), rest["has_more"], "page_token" in rest) == (["5", "6"], False, False)
    await clock.advance(seconds=2)
    assert texts((await on(f"GET /{comment.id}/replies")).data["items"])[-1] == "7"


@pytest.mark.parametrize(
    ("elements", "code"),
    [
        pytest.param(["x" * 1000] * 10, 0, id="the most text"),
        pytest.param(["x" * 1000] * 10 + ["x"], 1069302, id="too much text"),
        pytest.param(["x" * 1001], 1069302, id="a long element"),
        pytest.param(["x"] * 101, 1069302, id="too many elements"),
        pytest.param([], 1069302, id="no elements"),
        pytest.param(["a < b"], 1069302, id="not escaped"),
        pytest.param(["classified"], 1069306, id="moderated"),
        pytest.param([{"type": "person", "person": {"user_id": "on_mei"}}], 1069307, id="wrong kind of id"),
        pytest.param([{"type": "docs_link", "docs_link": {"url": "https://a.test/b"}}], 1069307, id="no doc"),
    ],
)
async def test_what_a_reply_may_hold(feishu, mei, on, plan, elements, code):
    feishu.banned_words.add("classified")
    comment = await mei.comments(plan, "hm", quote="Friday")
    assert (await on(f"POST /{comment.id}/replies", content(*elements))).code == code
    assert len(comment.from_bot) == (code == 0)


async def test_whole_and_solved_comments_take_no_replies(feishu, mei, on, plan):
    whole, solved = await mei.comments(plan, "all of it"), await mei.comments(plan, "hm", quote="Friday")
    assert (await on(f"PATCH /{solved.id}", {"is_solved": True})).code == 99991672
    feishu.scopes.add(scopes.COMMENTS_WRITE)
    await on(f"PATCH /{solved.id}", {"is_solved": True})
    for comment in (whole, solved):
        assert (await on(f"POST /{comment.id}/replies", content("hi"))).code == 1069302
        with pytest.raises(ClientRefusal, match="takes no replies"):
            await mei.replies(comment, "hi")

    asker = {"type": "person", "person": {"user_id": mei.open_id}}
    made = (await on("POST", {"reply_list": {"replies": [content(asker, " a &lt; b &amp;amp; c")]}})).data
    assert plan.comment(made["comment_id"]).unread() == ["@Mei a < b &amp; c"]
    listed = (await on("GET", is_solved="true")).data["items"]
    assert [(item["comment_id"], item["solver_user_id"]) for item in listed] == [(solved.id, "ou_bot_self")]


async def test_a_lost_answer_leaves_the_reply_and_a_retry_doubles_it(feishu, mei, on, plan):
    comment = await mei.comments(plan, "hm", quote="Friday")
    feishu.faults.fail("reply_comment", code=1069399, after_applying=True)
    assert [(await on(f"POST /{comment.id}/replies", content("hi"))).code for _ in range(2)] == [1069399, 0]
    assert comment.unread() == ["hi", "hi"]


async def test_access_is_the_callers_own(feishu, api, mei, on, plan):
    async def codes():
        asked = {"request_docs": [{"doc_token": plan.token, "doc_type": "docx"}]}
        metas = (await api("POST drive/v1/metas/batch_query", asked)).data
        return [
            (await on("GET")).code,
            (await api(f"GET docx/v1/documents/{plan.token}/raw_content")).code,
            (await api("GET wiki/v2/spaces/get_node", token=plan.node.token)).code,
            *(failure["code"] for failure in metas.get("failed_list", ())),
        ]

    assert (await api(f"GET docx/v1/documents/{plan.node.token}")).code == 1770002
    plan.revoke(feishu.bot)
    assert await codes() == [1069303, 1770032, 131006, 970003]
    api.token = feishu.authorisation.token_for(mei, *scopes.COMMENTS)
    assert await codes() == [0, 0, 0]
    mei.deletes(plan)
    assert await codes() == [1069304, 1770003, 131005, 970005]


async def test_a_document_is_read_five_times_a_second(api, plan):
    codes = [(await api(f"GET docx/v1/documents/{plan.token}/blocks")).code for _ in range(6)]
    assert codes == [0] * 5 + [99991400]
