"""Whether Feishu would accept a card."""

from collections import Counter
from collections.abc import Iterable, Iterator

from sandbox.cards import schema, view
from sandbox.cards.forms import FIELD_TAGS, MULTI_SELECTS, PICKERS
from sandbox.cards.rules import BROKEN_RULE, BadCard, Place
from sandbox.markup import Reading
from sandbox.state.chats import Chat
from sandbox.state.members import EVERYONE
from sandbox.state.tenant import Tenant
from sandbox.wire import Json

MAX_BYTES = 30 * 1024
MAX_ELEMENTS = 200
MAX_NESTING = 5
MAX_TABLES_PER_MARKDOWN = 4
CONTAINERS = ("form", "column_set", "collapsible_panel")


def validate(card: Json, tenant: Tenant, chat: Chat | None = None) -> None:
    """Raise BadCard for the first thing wrong. `chat` is where the card will show, if that is known."""
    if "schema" in card and card["schema"] != "1.0":
        schema.CARD(card, Place("card", tenant.quirks.reject_unknown_properties))
        _check_nesting(view.elements_of(card), depth=0)
        _check_names(card)
        for element, form in view.walk(view.elements_of(card)):
            _check_component(element, in_form=form is not None)
    else:
        outline = schema.TRANSLATED_CARD_V1 if "i18n_elements" in card else schema.CARD_V1
        outline(card, Place("card", reject_unknown=False))
    parts = list(tagged_parts(card))
    if len(parts) > MAX_ELEMENTS:
        raise BadCard(BROKEN_RULE, f"element exceeds the limit: {len(parts)}", cardkit_code=300305)
    if repeated := _repeated(part["element_id"] for part in parts if "element_id" in part):
        raise BadCard(BROKEN_RULE, f"duplicate element_id {repeated}", cardkit_code=300301)
    _check_references(parts, tenant, chat)


def tagged_parts(value: object) -> Iterator[Json]:
    """Components, text objects and icons. Callback values and table rows are the app's own data."""
    if isinstance(value, dict):
        if "tag" in value:
            yield value
        value = [item for key, item in value.items() if key not in ("behaviors", "value", "rows")]
    if isinstance(value, list):
        for item in value:
            yield from tagged_parts(item)


def _repeated(values: Iterable[object]) -> str | None:
    return next((value for value, count in Counter(map(repr, values)).items() if count > 1), None)


def _check_nesting(elements: list[Json], depth: int) -> None:
    for element in elements:
        tag = element["tag"]
        if tag in ("form", "table") and depth:
            raise BadCard(BROKEN_RULE, f"a {tag} belongs directly in body.elements")
        if tag in CONTAINERS and depth == MAX_NESTING:
            raise BadCard(BROKEN_RULE, f"containers nest more than {MAX_NESTING} deep")
        if tag in CONTAINERS or tag == "column":
            _check_nesting(view.children(element), depth + (tag != "column"))


def _check_names(card: Json) -> None:
    names = []
    for element, form in view.walk(view.elements_of(card)):
        tag = element["tag"]
        if element.get("name"):
            names.append(element["name"])
        elif tag == "form" or (form is not None and tag in (*FIELD_TAGS, "button")):
            raise BadCard(BROKEN_RULE, f"a form and each interactive component in it need a name: {tag}")
    if repeated := _repeated(names):
        raise BadCard(BROKEN_RULE, f"duplicate name {repeated}")


def _check_component(element: Json, *, in_form: bool) -> None:
    tag = element["tag"]
    if problem := _misplaced(element, in_form) or _inconsistent(element):
        raise BadCard(BROKEN_RULE, f"{tag} {element.get('name', '')}".strip() + f": {problem}")


def _misplaced(element: Json, in_form: bool) -> str | None:
    tag = element["tag"]
    if in_form:
        return "needs form_action_type" if tag == "button" and "form_action_type" not in element else None
    if tag in MULTI_SELECTS or element.get("required") or "form_action_type" in element:
        return "only works inside a form"
    if tag == "button" and not element.get("behaviors") and not element.get("disabled"):
        return "needs behaviors"
    return None


def _inconsistent(element: Json) -> str | None:
    tag = element["tag"]
    values = [option.get("value") for option in element.get("options", ())] if tag in FIELD_TAGS else []
    if tag == "form":
        inside = view.walk(view.children(element))
        if not any(item.get("form_action_type") == "submit" for item, _ in inside):
            return "needs a submit button"
    elif tag in PICKERS and PICKERS[tag].initial not in element and "placeholder" not in element:
        return "needs a placeholder or an initial value"
    elif repeated := _repeated(values):
        return f"duplicate option value {repeated}"
    elif tag == "select_static" and element.get("initial_index", 0) > len(values):
        return "initial_index is past the last option"
    elif tag in MULTI_SELECTS and not set(element.get("selected_values", ())) <= set(values):
        return "selected_values are not among the options"
    return None


def _check_references(parts: list[Json], tenant: Tenant, chat: Chat | None) -> None:
    tables, readings = 0, []
    for part in parts:
        tag = part["tag"]
        if tag in view.TEXT_TAGS:
            versions = [view.read_source(tag, source, str) for source in view.in_every_language(part)]
            readings += versions
            tables += max(version.tables for version in versions)
        elif tag == "table":
            tables += 1
        elif tag == "person":
            readings.append(Reading(people=[str(part.get("user_id"))]))
        elif "img_key" in part:
            readings.append(Reading(images=[part["img_key"], *part.get("i18n_img_key", {}).values()]))
    crowded = any(reading.tables > MAX_TABLES_PER_MARKDOWN for reading in readings)
    if crowded or tables > tenant.quirks.max_tables:
        raise BadCard(BROKEN_RULE, "card table number over limit")
    live = Reading.join(readings, "")
    for key in live.images:
        if not tenant.holds("image", key):
            raise BadCard(200570, f"invalid image key {key!r}")
    for who in (*live.people, *(who for who in live.mentions if who != EVERYONE)):
        if tenant.directory.find(who) is None:
            raise BadCard(100290, f"unknown user {who!r} in a mention or person element")
    if EVERYONE in live.mentions and chat and not chat.bot_may_mention_all:
        raise BadCard(BROKEN_RULE, "the bot may not mention everyone in this chat")
