"""One block as Feishu gives it. Its content lies under a key that is named after its type."""

from dataclasses import dataclass

from core.lenient_json import JsonObject, as_int, as_list, as_object, as_text

KINDS: dict[int, str] = {
    1: "page", 2: "text", **{2 + level: f"heading{level}" for level in range(1, 10)},
    12: "bullet", 13: "ordered", 14: "code", 15: "quote", 17: "todo", 18: "bitable", 19: "callout",
    20: "chat_card", 21: "diagram", 22: "divider", 23: "file", 24: "grid", 25: "grid_column", 26: "iframe",
    27: "image", 28: "isv", 29: "mindnote", 30: "sheet", 31: "table", 32: "table_cell", 33: "view",
    34: "quote_container", 35: "task", 36: "okr", 37: "okr_objective", 38: "okr_key_result", 39: "okr_progress",
    40: "add_ons", 41: "jira_issue", 42: "wiki_catalog", 43: "board", 44: "agenda", 45: "agenda_item",
    46: "agenda_item_title", 47: "agenda_item_content", 48: "link_preview", 49: "source_synced",
    50: "reference_synced", 51: "sub_page_list", 52: "ai_template",
}  # fmt: skip
TYPES = {kind: number for number, kind in KINDS.items()}


@dataclass(frozen=True)
class Block:
    raw: JsonObject

    @property
    def id(self) -> str:
        return as_text(self.raw.get("block_id"))

    @property
    def parent_id(self) -> str:
        return as_text(self.raw.get("parent_id"))

    @property
    def kind(self) -> str:
        return KINDS.get(as_int(self.raw.get("block_type")) or 0, "unsupported")

    @property
    def child_ids(self) -> list[str]:
        return [as_text(child) for child in as_list(self.raw.get("children"))]

    @property
    def content(self) -> JsonObject:
        return as_object(self.raw.get(self.kind))

    @property
    def style(self) -> JsonObject:
        return as_object(self.content.get("style"))

    @property
    def has_text(self) -> bool:
        return 1 <= TYPES.get(self.kind, 0) <= TYPES["todo"] or "elements" in self.content

    @property
    def elements(self) -> list[JsonObject]:
        return [as_object(element) for element in as_list(self.content.get("elements"))]

    @property
    def comment_ids(self) -> list[str]:
        styles = (
            as_object(as_object(part).get("text_element_style"))
            for element in self.elements
            for part in element.values()
        )
        inline = [each for style in styles for each in as_list(style.get("comment_ids"))]
        return list(dict.fromkeys(map(as_text, [*inline, *as_list(self.raw.get("comment_ids"))])))


def text_block(block_id: str, kind: str, elements: list[JsonObject], **style: object) -> JsonObject:
    content = {"elements": elements} | ({"style": style} if style else {})
    return {"block_id": block_id, "block_type": TYPES[kind], kind: content}


def text_run(text: str, **style: object) -> JsonObject:
    chosen = {name: value for name, value in style.items() if value}
    return {"text_run": {"content": text} | ({"text_element_style": chosen} if chosen else {})}
