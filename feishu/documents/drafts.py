"""Prepares new blocks for writing: keeps the styles that Markdown cannot express, and splits the requests."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby, islice
from urllib.parse import quote, unquote

from pydantic import BaseModel

from core.errors import Refusal
from core.lenient_json import JsonObject, as_list, as_object, as_text
from feishu.documents.blocks import Block, text_block, text_run
from feishu.documents.markdown import Tree, plain

UNWRITTEN_STYLES = ("underline", "text_color", "background_color")
_WORD = re.compile(r"[A-Za-z0-9_]+|.", re.DOTALL)
_PERSON = re.compile(r"(@ou_[A-Za-z0-9_]+)")

Text = list[JsonObject]
"""One block's elements."""


def carry_over(old: Text, new: Sequence[Text]) -> list[Text]:
    """Restores in `new` what Markdown lost from `old`: mentions, and the colours and underlining of words."""
    texts = [[part for element in text for part in _with_mentions(element, old)] for text in new]
    if not any(map(_unwritten_style, old)):
        return texts
    styles = iter(_styles_by_word(old, [element for text in texts for element in text]))
    return [[part for element in text for part in _restyled(element, styles)] for text in texts]


def _with_mentions(element: JsonObject, old: Text) -> Text:
    if "text_run" not in element or _style(element).get("inline_code"):
        return [element]
    words, style = plain([element]), _style(element)
    url = unquote(as_text(as_object(style.get("link")).get("url")))
    people: dict[str, JsonObject] = {}
    for mention in old:
        document = as_object(mention.get("mention_doc"))
        if url and url == unquote(as_text(document.get("url"))) and words == plain([mention]):
            return [_styled(mention, {name: value for name, value in style.items() if name != "link"})]
        if "mention_user" in mention:
            people[plain([mention])] = mention
    parts = filter(None, _PERSON.split(words))
    return [_styled(people[part], style) if part in people else _run(part, style) for part in parts] or [
        element
    ]


def _styles_by_word(old: Text, new: Text) -> list[JsonObject]:
    """The old colours and underlining for each new word. A replacement gets the replaced words' style, if shared."""
    before = [(word, _unwritten_style(element)) for element in old for word in _words(element)]
    after = [word for element in new for word in _words(element)]
    styles: list[JsonObject] = []
    matcher = SequenceMatcher(None, [word for word, _ in before], after)
    for change, start, end, new_start, new_end in matcher.get_opcodes():
        if change == "equal":
            styles += (style for _, style in before[start:end])
            continue
        around = before[start:end] or before[max(start - 1, 0) : end + 1]
        shared = around[0][1] if around and all(style == around[0][1] for _, style in around) else {}
        styles += [shared] * (new_end - new_start)
    return styles


def _restyled(element: JsonObject, styles: Iterator[JsonObject]) -> Text:
    words = _words(element)
    pairs = list(zip(words, islice(styles, len(words)), strict=True))
    if "text_run" not in element or not pairs:
        return [_styled(element, _style(element) | (pairs[0][1] if pairs else {}))]
    return [
        _run("".join(word for word, _ in stretch), _style(element) | style)
        for style, stretch in groupby(pairs, lambda pair: pair[1])
    ]


def _words(element: JsonObject) -> list[str]:
    return _WORD.findall(plain([element])) if "text_run" in element else [plain([element])]


def _style(element: JsonObject) -> JsonObject:
    return as_object(as_object(next(iter(element.values()), None)).get("text_element_style"))


def _unwritten_style(element: JsonObject) -> JsonObject:
    return {name: value for name in UNWRITTEN_STYLES if (value := _style(element).get(name))}


def _run(words: str, style: JsonObject) -> JsonObject:
    return _styled({"text_run": {"content": words}}, style)


def _styled(element: JsonObject, style: JsonObject) -> JsonObject:
    styling = {"text_element_style": style} if style else {}
    return {
        kind: {name: value for name, value in part.items() if name != "text_element_style"} | styling
        for kind, part in element.items()
        if isinstance(part, dict)
    }


MAX_BLOCKS_PER_REQUEST = 1000
"""Feishu's limit on the blocks that one request creates."""


class Draft(BaseModel, frozen=True):
    """New blocks that are not written yet, with temporary ids."""

    top: list[str]
    blocks: list[JsonObject]
    linked_images: int = 0

    @classmethod
    def converted(cls, answer: JsonObject) -> "Draft":
        """Builds a draft from the convert API's answer, whose blocks are unordered and not all valid to send back."""
        images = {
            as_text(image.get("block_id")): as_text(image.get("image_url"))
            for image in map(as_object, as_list(answer.get("block_id_to_image_urls")))
        }
        blocks = [Block(as_object(block)) for block in as_list(answer.get("blocks"))]
        return cls(
            top=[as_text(each) for each in as_list(answer.get("first_level_block_ids"))],
            blocks=[_writable(block, images.get(block.id, "")) for block in blocks],
            linked_images=sum(block.kind == "image" for block in blocks),
        )

    @classmethod
    def of(cls, top: JsonObject, *within: JsonObject) -> "Draft":
        children = {"children": [block["block_id"] for block in within]} if within else {}
        return cls(top=[top["block_id"]], blocks=[top | children, *within])

    @property
    def markdown(self) -> str:
        tree = Tree(self.blocks)
        return tree.markdown_of([tree.blocks[each] for each in self.top])

    def in_place_of(self, old: list[JsonObject]) -> "Draft":
        """A copy that keeps the mentions, colours and underlining of the `old` elements that it replaces."""
        tree = Tree(self.blocks)
        texts = [block for top in self.top for block in tree.walk(tree.blocks[top]) if block.elements]
        changed = {
            block.id: block.raw | {block.kind: block.content | {"elements": elements}}
            for block, elements in zip(
                texts, carry_over(old, [block.elements for block in texts]), strict=True
            )
        }
        return self.model_copy(update={"blocks": [changed.get(Block(raw).id, raw) for raw in self.blocks]})

    def parts(self) -> Iterator["Draft"]:
        """Splits the draft into drafts that each fit one request and hold whole top-level blocks."""
        tree = Tree(self.blocks)
        top: list[str] = []
        blocks: list[JsonObject] = []
        for block_id in self.top:
            family = [block.raw for block in tree.walk(tree.blocks[block_id])]
            if len(family) > MAX_BLOCKS_PER_REQUEST:
                raise Refusal(
                    f"One {tree.blocks[block_id].kind} makes {len(family):,} blocks, and Feishu takes"
                    f" {MAX_BLOCKS_PER_REQUEST:,} at once (a table's cell is two): split it. Nothing was written."
                )
            if len(blocks) + len(family) > MAX_BLOCKS_PER_REQUEST:
                yield Draft(top=top, blocks=blocks)
                top, blocks = [], []
            top.append(block_id)
            blocks += family
        if top:
            yield Draft(top=top, blocks=blocks)


def keeping_comments(elements: list[JsonObject], replaced: Block) -> list[JsonObject]:
    """Copies the replaced block's comment anchors to `elements`. They are in the text's style, and would be lost."""
    if not (anchors := Block(replaced.raw | {"comment_ids": []}).comment_ids):
        return elements
    return [
        {
            kind: part
            | {"text_element_style": as_object(part.get("text_element_style")) | {"comment_ids": anchors}}
            for kind, part in element.items()
            if isinstance(part, dict)
        }
        for element in elements
    ]


def _writable(block: Block, image_url: str) -> JsonObject:
    if block.kind == "image":
        # It would stay empty until its bytes were uploaded, and we fetch no address that a text names.
        link = {"url": quote(image_url, safe="")} if image_url.startswith(("http://", "https://")) else None
        return text_block(block.id, "text", [text_run(image_url or "[image]", link=link)])
    raw = {name: value for name, value in block.raw.items() if name != "parent_id"}
    if block.kind != "table":
        return raw
    layout = {
        name: value
        for name, value in as_object(block.content.get("property")).items()
        if name != "merge_info"
    }
    return raw | {"table": {"property": layout}}
