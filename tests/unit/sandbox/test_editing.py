import pytest

MARKDOWN = """\
# Plan

See **[this](https://example.com/a)**.

- [x] done
- outer
  1. inner

| a | b |
|---|---|
| 1 |   |

```python
pass
```
"""


@pytest.fixture
def as_mei(feishu, api, mei):
    scopes = ("docx:document", "docx:document.block:convert", "space:document:delete", "search:docs:read")
    api.token = feishu.authorisation.token_for(mei, *scopes)
    return api


def root(document):
    return f"docx/v1/documents/{document.token}/blocks/{document.token}"


async def test_converted_markdown_goes_in_once_its_tables_lose_merge_info(feishu, as_mei):
    document = feishu.document("Notes", ["last"])
    source = {"content_type": "markdown", "content": MARKDOWN}
    converted = (await as_mei("POST docx/v1/documents/blocks/convert", source)).data
    body = {"children_id": converted["first_level_block_ids"], "descendants": converted["blocks"], "index": 0}
    assert (await as_mei(f"POST {root(document)}/descendant", body)).code == 1770001

    [table] = [block["table"] for block in converted["blocks"] if "table" in block]
    del table["property"]["merge_info"]
    for _ in range(2):
        answer = (await as_mei(f"POST {root(document)}/descendant", body, client_token="once")).data
    assert document.text == "Plan\nSee this.\ndone\nouter\ninner\na\nb\n1\n\npass\nlast"
    assert answer["document_revision_id"] == document.revision == 2
    link = answer["children"][1]["text"]["elements"][1]["text_run"]["text_element_style"]
    assert (link["bold"], link["link"]) == (True, {"url": "https%3A%2F%2Fexample.com%2Fa"})


async def test_a_document_takes_three_edits_a_second_of_any_kind(feishu, as_mei):
    document = feishu.document("Notes", ["one", "two"])
    text = {"elements": [{"text_run": {"content": "new"}}]}
    await as_mei(f"PATCH {root(document)}", {"update_text_elements": text})
    await as_mei(f"POST {root(document)}/children", {"children": [{"block_type": 2, "text": text}]})
    for status in (200, 429):
        reply = await as_mei(
            f"DELETE {root(document)}/children/batch_delete", {"start_index": 0, "end_index": 1}
        )
        assert reply.status == status
    assert (document.title, document.paragraphs) == ("new", ["two", "new"])


async def test_search_needs_a_filter_and_only_an_owner_deletes(feishu, as_mei, mei):
    own, _ = feishu.document("Budget", []), feishu.document("Budget wiki", [], wiki=True)
    lins = feishu.document("Lin's budget", [], owner=feishu.person("Lin"))
    lins.revoke(mei)
    assert (await as_mei("POST search/v2/doc_wiki/search", {"query": "budget"})).code == 1274001
    found = (await as_mei("POST search/v2/doc_wiki/search", {"query": "budget", "doc_filter": {}})).data
    assert [unit["title_highlighted"] for unit in found["res_units"]] == ["<h>Budget</h>"]
    codes = [
        (await as_mei(f"DELETE drive/v1/files/{one.token}", type="docx")).code for one in (lins, own, own)
    ]
    assert codes == [1061004, 0, 1061007]
