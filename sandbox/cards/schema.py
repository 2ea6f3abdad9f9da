"""The properties of card JSON 2.0. Rules that span components are in validation.py."""

from typing import Any

from sandbox.cards.rules import (
    BOOLEAN,
    OBJECT,
    STRING,
    BadCard,
    Place,
    Rule,
    list_of,
    matching,
    number,
    one_of,
    pixels,
    satisfying,
    shape,
    string_up_to,
    tagged,
)

LOCALES = "zh_cn zh_hk zh_tw en_us ja_jp ko_kr id_id vi_vn th_th ms_my pt_br es_es de_de fr_fr it_it ru_ru"
COLOURS = "blue wathet turquoise green yellow orange red carmine violet purple indigo"
ELEMENT_ID = matching(r"[A-Za-z][A-Za-z0-9_]{0,19}", "a letter, then up to 19 letters, digits or underscores")
URL = matching(r"(?i)[a-z][a-z0-9+.-]*://\S+", "a URL")
ALIGN = one_of("left center right")
PADDING = pixels(0, 99, sides=4)
SPACING = pixels(0, 99, words="small medium large extra_large")
RADIUS = matching(r"\d+(px|%)", "pixels or a percentage")
WIDTH = pixels(100, 9999, words="default fill")
DATE, TIME = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d"


def translations(rule: Rule = STRING) -> Rule:
    return shape(**dict.fromkeys(LOCALES.split(), rule))


def text(tags: str = "plain_text", content: Rule = STRING, **more: Rule) -> Rule:
    return shape(
        "tag content",
        tag=one_of(tags),
        content=content,
        i18n_content=translations(content),
        element_id=ELEMENT_ID,
        **more,
    )


def element(value: Any, place: Place) -> None:
    OBJECT(value, place)
    if value.get("tag") in ("action", "note"):
        raise BadCard(200861, f"{place.path}: schema 2.0 has no {value['tag']} tag")
    _ANY_COMPONENT(value, place)


def component(required: str = "", /, **properties: Rule) -> Rule:
    return shape(required, tag=STRING, margin=pixels(-99, 99, sides=4), element_id=ELEMENT_ID, **properties)


TEXT = text()
SHORT_TEXT = text(content=string_up_to(100))
RICH_TEXT = text("plain_text lark_md")
STYLED_TEXT = text(
    "plain_text lark_md", text_size=STRING, text_color=STRING, text_align=ALIGN, lines=number(1)
)
ICON = tagged(
    "tag",
    {
        "standard_icon": shape("token", tag=STRING, token=STRING, color=STRING, size=STRING),
        "custom_icon": shape("img_key", tag=STRING, img_key=STRING, size=STRING),
    },
)
_URLS = dict.fromkeys(("pc_url", "ios_url", "android_url"), URL)
BEHAVIORS = list_of(
    tagged(
        "type",
        {
            "callback": shape("value", type=STRING, value=OBJECT),
            "open_url": shape("default_url", type=STRING, default_url=URL, **_URLS),
        },
    )
)
OPTIONS = list_of(shape("text value", text=TEXT, value=STRING, icon=ICON))
LAYOUT = {
    "elements": list_of(element),
    "direction": one_of("vertical horizontal"),
    "padding": PADDING,
    "horizontal_spacing": SPACING,
    "vertical_spacing": SPACING,
    "horizontal_align": ALIGN,
    "vertical_align": one_of("top center bottom"),
}
INTERACTIVE = {
    "name": STRING,
    "disabled": BOOLEAN,
    "confirm": shape("title text", title=TEXT, text=TEXT),
    "behaviors": BEHAVIORS,
}
FIELD = INTERACTIVE | {"required": BOOLEAN, "placeholder": SHORT_TEXT, "width": WIDTH}
MARKDOWN = component(
    "content", content=STRING, i18n_content=translations(), text_size=STRING, text_align=ALIGN, icon=ICON
)
COLUMN = component(
    width=pixels(16, 600, words="auto weighted"), weight=number(1, 5), background_style=STRING, **LAYOUT
)
PANEL_HEADER = shape(
    title=tagged("tag", {"plain_text": STYLED_TEXT, "markdown": MARKDOWN}),
    icon=ICON,
    icon_position=one_of("left right follow_text"),
    icon_expanded_angle=satisfying("-180, -90, 90 or 180", lambda angle: angle in (-180, -90, 90, 180)),
    background_color=STRING,
    vertical_align=LAYOUT["vertical_align"],
    padding=PADDING,
    width=one_of("fill auto auto_when_fold"),
)

COMPONENTS = {
    "markdown": MARKDOWN,
    "div": component(text=STYLED_TEXT, icon=ICON, width=pixels(16, 999, words="fill auto")),
    "hr": component(),
    "img": component(
        "img_key alt",
        img_key=STRING,
        i18n_img_key=translations(),
        alt=TEXT,
        title=TEXT,
        scale_type=one_of("crop_center crop_top fit_horizontal"),
        size=pixels(1, 1000, words="stretch large medium small tiny", sides=2),
        corner_radius=RADIUS,
        preview=BOOLEAN,
        transparent=BOOLEAN,
    ),
    "person": component(
        "user_id", user_id=STRING, size=STRING, show_avatar=BOOLEAN, show_name=BOOLEAN, style=STRING
    ),
    "table": component(
        "columns rows",
        columns=list_of(OBJECT),
        rows=list_of(OBJECT),
        page_size=number(1, 10),
        row_height=STRING,
        freeze_first_column=BOOLEAN,
        header_style=OBJECT,
    ),
    "button": component(
        text=SHORT_TEXT,
        type=one_of(
            "default primary danger text primary_text danger_text primary_filled danger_filled laser"
        ),
        size=one_of("tiny small medium large"),
        width=WIDTH,
        icon=ICON,
        hover_tips=TEXT,
        disabled_tips=TEXT,
        form_action_type=one_of("submit reset"),
        **INTERACTIVE,
    ),
    "form": component("name elements", name=STRING, **LAYOUT),
    "input": component(
        input_type=one_of("text multiline_text password"),
        max_length=number(1, 1000),
        default_value=STRING,
        i18n_default_value=translations(),
        label=TEXT,
        label_position=one_of("top left"),
        rows=number(1),
        auto_resize=BOOLEAN,
        max_rows=number(1),
        show_icon=BOOLEAN,
        disabled_tips=TEXT,
        **FIELD,
    ),
    "select_static": component(
        options=OPTIONS, initial_index=number(0), initial_option=STRING, type=one_of("default text"), **FIELD
    ),
    "multi_select_static": component(
        "name", options=OPTIONS, selected_values=list_of(STRING), type=one_of("default text"), **FIELD
    ),
    "multi_select_person": component(
        "name",
        options=list_of(shape(value=STRING)),
        selected_values=list_of(STRING),
        type=one_of("default text"),
        **FIELD,
    ),
    "checker": component(
        text=STYLED_TEXT,
        checked=BOOLEAN,
        checked_style=shape(show_strikethrough=BOOLEAN, opacity=number(0, 1, whole=False)),
        **INTERACTIVE,
    ),
    "date_picker": component(initial_date=matching(DATE, "yyyy-MM-dd"), value=OBJECT, **FIELD),
    "picker_time": component(initial_time=matching(TIME, "HH:mm"), value=OBJECT, **FIELD),
    "picker_datetime": component(
        initial_datetime=matching(f"{DATE} {TIME}", "yyyy-MM-dd HH:mm"), value=OBJECT, **FIELD
    ),
    "collapsible_panel": component(
        "header",
        header=PANEL_HEADER,
        expanded=BOOLEAN,
        border=shape(color=STRING, corner_radius=RADIUS),
        background_color=STRING,
        **LAYOUT,
    ),
    "column_set": component(
        "columns",
        columns=list_of(tagged("tag", {"column": COLUMN})),
        flex_mode=one_of("none stretch flow bisect trisect"),
        horizontal_spacing=SPACING,
        horizontal_align=ALIGN,
        background_style=STRING,
    ),
}
_ANY_COMPONENT = tagged("tag", COMPONENTS)

_PER_CLIENT = shape("default", default=number(1), android=number(1), ios=number(1), pc=number(1))
CONFIG = shape(
    update_multi=satisfying("true", lambda value: value is True),
    summary=shape(content=STRING, i18n_content=translations()),
    width_mode=one_of("default compact fill"),
    enable_forward=BOOLEAN,
    enable_forward_interaction=BOOLEAN,
    streaming_mode=BOOLEAN,
    streaming_config=shape(
        print_frequency_ms=_PER_CLIENT, print_step=_PER_CLIENT, print_strategy=one_of("fast delay")
    ),
    locales=list_of(one_of(LOCALES)),
    use_custom_translation=BOOLEAN,
    style=OBJECT,
)
_TEXT_TAG = shape(
    "tag text",
    tag=one_of("text_tag"),
    text=TEXT,
    color=one_of(f"neutral lime {COLOURS}"),
    element_id=ELEMENT_ID,
)
HEADER = shape(
    "title",
    title=RICH_TEXT,
    subtitle=RICH_TEXT,
    template=one_of(f"default grey {COLOURS}"),
    text_tag_list=list_of(_TEXT_TAG),
    icon=ICON,
    padding=PADDING,
)
CARD = shape(
    "schema",
    schema=one_of("2.0"),
    config=CONFIG,
    header=HEADER,
    card_link=shape("url", url=URL, **_URLS),
    body=shape(**LAYOUT),
)
# Version 1.0 ignores what it does not know, so only its outline is checked.
_OUTLINE_V1 = {"elements": list_of(OBJECT), "config": OBJECT, "header": shape("title", title=OBJECT)}
CARD_V1 = shape("elements", **_OUTLINE_V1)
TRANSLATED_CARD_V1 = shape(
    i18n_elements=satisfying(
        "a list of elements for each language",
        lambda value: (
            isinstance(value, dict) and value and all(isinstance(one, list) for one in value.values())
        ),
    ),
    **_OUTLINE_V1,
)
