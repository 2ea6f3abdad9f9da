"""The document tools, and the card behind which they delete and overwrite."""

import pytest

from bot.protocol import CALL_HEADER
from sandbox import scopes
from tests.support.agent import ToolError
from tests.support.model import answer, call

NOTES = """\
## Goals

Ship **on time**, see [the spec](https://example.com/spec?a=1) and `run_all`.

- one
  - nested
- two

- [x] booked
- [ ] packed

```python
print(1)
```

> Quoted

| Who | What |
| --- | --- |
| Mei | 发布 |"""


@pytest.fixture
async def agent(agent, feishu, clock):
    """Authorised for documents."""
    first = await agent.begin("feishu_doc_search", query="anything")
    feishu.authorisation.approve()
    await clock.run(first)
    await clock.advance(seconds=1)
    return agent


@pytest.fixture
def plan(feishu):
    return feishu.document("Plan", ["# Launch", "We ship on Monday.", "Keep this."])


async def block_with(agent, document, text):
    fetched = await agent.call("feishu_doc_fetch", document_id=document.url)
    return next(block["block_id"] for block in fetched["blocks"] if text in block.get("text", ""))


def card_of(person, pending):
    assert pending["status"] == "pending_confirmation"
    return next(message for message in person.chat.from_bot if message.id == pending["message_id"])


async def outcome(agent):
    batch = await agent.watch(timeout=10)
    (callback,) = batch["card_callbacks"]
    assert (await agent.watch(cursor=batch["cursor"]))["timed_out"]
    return callback["value"]


async def test_markdown_is_written_found_and_read_back(agent, feishu):
    made = await agent.call("feishu_doc_create", title="Notes & more", markdown=NOTES)
    (found,) = (await agent.call("feishu_doc_search", query="Notes"))["docs"]
    assert found["title"] == "Notes & more"
    assert (await agent.call("feishu_doc_fetch", document_id=found["url"]))["content"] == NOTES

    await agent.call("feishu_doc_append", document_id=made["url"], text="*Mind*", type="callout")
    added = await agent.call(
        "feishu_doc_append", document_id=made["url"], markdown="![](https://example.com/a.png)"
    )
    assert "became links" in added["note"]
    fetched = await agent.call("feishu_doc_fetch", document_id=made["document_id"])
    await agent.call(
        "feishu_doc_append", document_id=made["url"], block_id=fetched["blocks"][0]["block_id"], text="Next"
    )
    content = (await agent.call("feishu_doc_fetch", document_id=made["url"]))["content"]
    assert content.startswith("## Goals\n\nNext\n\nShip")
    assert content.endswith(
        "> [!NOTE]\n> \\*Mind\\*\n\n[https://example.com/a.png](https://example.com/a.png)"
    )

    page = feishu.document("Handbook", ["Be kind."], wiki=True)
    for name in (page.url, page.node.token):
        assert (await agent.call("feishu_doc_fetch", document_id=name))["content"] == "Be kind."
    with pytest.raises(ToolError, match="cannot delete a wiki page"):
        await agent.call("feishu_doc_delete", document_id=page.url)
    with pytest.raises(ToolError, match="That is a sheet"):
        await agent.call("feishu_doc_fetch", document_id=feishu.document("Costs", file_type="sheet").url)
    with pytest.raises(ToolError, match="does not exist"):
        await agent.call("feishu_doc_fetch", document_id="doxcnNoSuchDocument00000000")


async def test_a_long_text_goes_in_once_and_a_partial_write_says_how_far_it_got(agent, feishu, plan, clock):
    lines = [f"Line {number}" for number in range(1100)]
    feishu.faults.disconnect("add_descendants", after_applying=True)
    await agent.call("feishu_doc_append", document_id=plan.token, markdown="\n\n".join(lines))
    assert plan.paragraphs[3:] == lines
    first = await agent.call("feishu_doc_fetch", document_id=plan.token)
    second = await agent.call("feishu_doc_fetch", document_id=plan.token, page_token=first["page_token"])
    assert second["content"].startswith(f"{lines[len(first['blocks']) - 3]}\n")

    feishu.faults.hang("add_descendants", after_applying=True)
    writing = await agent.begin("feishu_doc_create", title="Long", markdown="\n\n".join(lines))
    feishu.faults.clear()
    feishu.faults.fail("add_descendants", code=1770004)
    with pytest.raises(ToolError, match=r"was created.*first 1000 of 1100.*as many blocks"):
        await clock.run(writing)


async def test_nothing_is_overwritten_until_the_owner_confirms(agent, plan, mei):
    comment = await mei.comments(plan, "Sure?", quote="Monday")
    block = await block_with(agent, plan, "Monday")
    pending = await agent.call(
        "feishu_doc_patch", document_id=plan.url, block_id=block, markdown="We ship **Friday**."
    )
    card = card_of(mei, pending)
    assert all(words in card.text for words in ("Plan", "We ship on Monday.", "We ship **Friday**."))

    assert "Monday" in plan.text
    await mei.clicks(card, "Confirm")
    reported = await outcome(agent)
    assert (reported["tool"], reported["outcome"]) == ("feishu_doc_patch", "done")
    assert plan.paragraphs[1] == "We ship Friday."
    assert comment.id in str(plan.blocks[block])
    assert "Done" in card.text
    assert "Confirm" not in card.buttons


@pytest.mark.parametrize("form", ["{}", "{}\n\nA second paragraph."], ids=["in place", "replaced"])
async def test_a_patch_keeps_the_mentions_and_colours_of_the_words_that_stay(
    agent, feishu, plan, mei, lin, form
):
    spec, red = feishu.document("Spec", ["Text"]), {"text_color": 1, "underline": True}
    block = await block_with(agent, plan, "Monday")
    plan.blocks[block]["text"]["elements"] = [
        {"mention_user": {"user_id": lin.open_id}},
        {"text_run": {"content": " must", "text_element_style": red}},
        {"text_run": {"content": " finish "}},
        {"mention_doc": {"token": spec.token, "obj_type": 22, "url": spec.url, "title": "Spec"}},
        {"text_run": {"content": " by Monday."}},
    ]
    old = (await agent.call("feishu_doc_fetch", document_id=plan.url))["content"].split("\n\n")[1]
    new = form.format(old.replace("Monday", "Friday"))
    pending = await agent.call("feishu_doc_patch", document_id=plan.url, block_id=block, markdown=new)
    await mei.clicks(card_of(mei, pending), "Confirm")
    assert (await outcome(agent))["outcome"] == "done"
    assert plan.paragraphs[1] == "@Lin must finish Spec by Friday."
    person, must, _, linked, _ = plan.blocks[plan.blocks[plan.token]["children"][1]]["text"]["elements"]
    assert (person["mention_user"]["user_id"], linked["mention_doc"]["token"]) == (lin.open_id, spec.token)
    assert red.items() <= must["text_run"]["text_element_style"].items()


async def test_a_former_owner_cannot_confirm(bot, agent, plan, mei, lin):
    card = card_of(mei, await agent.call("feishu_doc_delete", document_id=plan.token))
    await bot.restart(owner_open_id=lin.open_id)
    assert "Only the bot's owner" in str((await mei.clicks(card, "Confirm")).toast)
    assert not plan.deleted


async def test_each_kind_of_change(agent, plan, mei):
    async def confirmed(tool, **arguments):
        await mei.clicks(card_of(mei, await agent.call(tool, document_id=plan.token, **arguments)), "Confirm")
        assert (await outcome(agent))["outcome"] == "done"

    await confirmed("feishu_doc_patch", title="Final plan")
    await confirmed("feishu_doc_patch", block_id=await block_with(agent, plan, "Launch"), text="Lift-off")
    await confirmed(
        "feishu_doc_patch",
        block_id=await block_with(agent, plan, "Monday"),
        markdown="- [ ] a1\n- [ ] b1\n- [ ] c1",
    )
    await confirmed("feishu_doc_patch", block_id=await block_with(agent, plan, "a1"), done=True)
    await confirmed("feishu_doc_patch", block_id=await block_with(agent, plan, "b1"), markdown="- [x] b2")
    await confirmed("feishu_doc_delete", block_id=await block_with(agent, plan, "c1"))
    fetched = await agent.call("feishu_doc_fetch", document_id=plan.token)
    assert (fetched["title"], fetched["content"]) == (
        "Final plan",
        "# Lift-off\n\n- [x] a1\n- [x] b2\n\nKeep this.",
    )
    with pytest.raises(ToolError, match="smaller parts"):
        await confirmed("feishu_doc_patch", block_id=fetched["blocks"][0]["block_id"], text="长" * 9000)
    await confirmed("feishu_doc_delete")
    assert plan.deleted


async def test_cancelled_expired_and_outdated_changes_change_nothing(agent, plan, mei, clock):
    async def asked(**arguments):
        return card_of(mei, await agent.call("feishu_doc_delete", document_id=plan.token, **arguments))

    block = await block_with(agent, plan, "Monday")
    await mei.clicks(await asked(block_id=block), "Cancel")
    assert (await outcome(agent))["outcome"] == "cancelled"

    card = await asked(block_id=block)
    await clock.advance(hours=1)
    assert (await outcome(agent))["outcome"] == "expired"
    assert "Expired" in card.text

    cards = [await asked(block_id=block), await asked()]
    plan.blocks[block]["text"]["elements"][0]["text_run"]["content"] = "We ship on Tuesday."
    plan.edited(mei, clock.now())
    for card in cards:
        await mei.clicks(card, "Confirm")
        reported = await outcome(agent)
        assert reported["outcome"] == "failed"
        assert "has changed since" in reported["error"]
        assert "has changed since" in card.text
    assert (plan.deleted, plan.paragraphs[1]) == (False, "We ship on Tuesday.")


@pytest.mark.parametrize("applied", [False, True])
async def test_a_kill_neither_loses_a_confirmed_change_nor_repeats_it(bot, agent, feishu, plan, mei, applied):
    block = await block_with(agent, plan, "Monday")
    card = card_of(mei, await agent.call("feishu_doc_delete", document_id=plan.token, block_id=block))
    feishu.faults.hang("delete_children", after_applying=applied)
    await mei.clicks(card, "Confirm")
    await bot.clock.advance(seconds=2)
    assert "under way" in card.text
    assert ("Monday" not in plan.text) == applied
    await bot.kill()
    await bot.start()
    assert (await outcome(agent))["outcome"] == "done"
    assert plan.paragraphs == ["Launch", "Keep this."]


async def test_a_change_that_cannot_be_checked_after_a_kill_is_called_uncertain(
    bot, agent, feishu, plan, mei
):
    block = await block_with(agent, plan, "Monday")
    card = card_of(
        mei, await agent.call("feishu_doc_patch", document_id=plan.token, block_id=block, markdown="a\n\nb")
    )
    feishu.faults.hang("add_descendants", after_applying=True)
    await mei.clicks(card, "Confirm")
    await bot.clock.advance(seconds=2)
    assert "a" in plan.paragraphs
    await bot.kill()
    await bot.start()
    assert (await outcome(agent))["outcome"] == "uncertain"
    assert "may have taken effect" in card.text
    assert plan.paragraphs == ["Launch", "We ship on Monday.", "a", "b", "Keep this."]


async def test_a_confirmed_change_outlasts_a_busy_feishu(agent, feishu, plan, mei):
    card = card_of(mei, await agent.call("feishu_doc_delete", document_id=plan.token))
    feishu.faults.fail("delete_file", code=1061045, times=2)
    await mei.clicks(card, "Confirm")
    assert (await outcome(agent))["outcome"] == "done"
    assert plan.deleted


async def test_a_call_that_is_tried_again_acts_once(bot, agent, plan, mei):
    comment = await mei.comments(plan, "Sure?", quote="Monday")
    calls = {
        "feishu_doc_delete": {"document_id": plan.token},
        "feishu_doc_create": {"title": "Once", "markdown": "Only once."},
        "feishu_doc_comment_add_reply": {"file_token": plan.token, "comment_id": comment.id, "text": "Yes"},
    }
    results = {}
    for tool, arguments in calls.items():
        retrying = await bot.attach(tool, headers={CALL_HEADER: tool})
        results[tool] = await retrying.call(tool, **arguments)
        assert await retrying.call(tool, **arguments) == results[tool]
    assert sum("Delete a whole document" in message.text for message in mei.chat.from_bot) == 1
    created = await agent.call("feishu_doc_fetch", document_id=results["feishu_doc_create"]["url"])
    assert created["content"] == "Only once."


async def test_comments_are_listed_answered_and_resolved(agent, feishu, plan, mei):
    comment = await mei.comments(plan, "Sure?", quote="Monday")
    about = {"file_token": plan.url, "comment_id": comment.id}
    await agent.call("feishu_doc_comment_add_reply", **about, text="Yes, if a < b & c")
    with pytest.raises(ToolError, match="It is the bot"):
        await agent.call("feishu_doc_comment_add_reply", **about, text="Go", at_open_id=feishu.bot.open_id)
    (listed,) = (await agent.call("feishu_doc_comment_list", file_token=plan.url, is_solved=False))[
        "comments"
    ]
    assert (listed["quote"], [reply["text"] for reply in listed["replies"]]) == (
        "Monday",
        ["Sure?", "Yes, if a < b & c"],
    )

    await agent.call("feishu_doc_comment_resolve", **about)
    assert comment.solved
    with pytest.raises(ToolError, match="It is resolved"):
        await agent.call("feishu_doc_comment_add_reply", **about, text="More")


async def test_a_hosted_agent_hears_the_outcome_as_a_prompt(hosted, model, feishu, plan, mei, clock):
    await hosted.start()
    model.when("bin it", call("feishu_doc_delete", document_id=plan.url))
    await hosted.begin(mei, "bin it")
    await hosted.until(lambda: feishu.authorisation.pending)
    feishu.authorisation.approve()
    await clock.advance(seconds=10)
    card = await hosted.until(lambda: next((m for m in mei.chat.from_bot if "Confirm" in m.buttons), None))
    await mei.clicks(card, "Confirm")
    await clock.advance(seconds=5)
    await hosted.eventually(lambda: any('"outcome": "done"' in request.prompt for request in model.requests))
    assert plan.deleted


async def test_a_comment_session_keeps_to_its_document_and_writes_behind_the_card(
    hosted, model, feishu, plan, mei, clock
):
    feishu.scopes |= scopes.COMMENTS | {"docx:document:write_only", "docx:document.block:convert"}
    await hosted.start(document_comments=True)
    page = feishu.document("Handbook", ["Be kind."], wiki=True, with_bot=True)
    plan.share(feishu.bot, "edit")
    page.share(feishu.bot, "edit")
    comment = await mei.comments(page, "hello", quote="kind", mention_bot=True)

    async def use(tool, **arguments):
        words = f"call number {len(model.requests)}."
        model.when(words, call(tool, **arguments))
        await mei.replies(comment, words, mention_bot=True)
        await clock.advance(seconds=10)
        (result,) = [each.results[0] for each in model.requests if words in each.prompt and each.results]
        return result

    await clock.advance(seconds=10)
    assert "Be kind." in await use("feishu_doc_fetch", document_id=page.url)
    for tool, arguments in {
        "feishu_doc_fetch": {"document_id": plan.token},
        "feishu_doc_comment_list": {"file_token": plan.url},
    }.items():
        assert "only that comment's document" in await use(tool, **arguments)
    for tool in ("feishu_doc_search", "feishu_doc_create", "feishu_task_list", "feishu_auth_init"):
        assert "no tool called" in await use(tool)
    assert "only blocks" in await use("feishu_doc_delete", document_id=page.token)

    assert "pending_confirmation" in await use(
        "feishu_doc_append", document_id=page.token, markdown="Be **brief**."
    )
    assert page.paragraphs == ["Be kind."]
    (card,) = (message for message in mei.chat.from_bot if "Confirm" in message.buttons)
    assert "Be **brief**." in card.text
    model.when('"outcome": "done"', answer("It is added."))
    await mei.clicks(card, "Confirm")
    await clock.advance(seconds=10)
    assert page.paragraphs == ["Be kind.", "Be brief."]
    assert "Done" in card.text
    assert "It is added." in comment.unread()[-1]
    assert not feishu.authorisation.requests
