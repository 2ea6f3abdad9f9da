"""Renders the templates with jinja2 and our filters. HTML in stored text stays text. Imported on first use."""

import json
import re
import secrets
from collections.abc import Mapping
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from jinja2 import Environment, FileSystemLoader
from markdown_it import MarkdownIt
from markupsafe import Markup, escape

from cards.kit.text import day_and_time, utc_offset, wall_time
from core.address import TRAITS
from core.language import Language, LocalizedText
from core.run_status import Firing, RunStatus
from feishu.error_codes import localize_error

FORMATTED_CHARACTERS = 20_000
"""How much of a text is rendered as Markdown. The rest is shown as plain text, since a page may hold fifty texts."""
OPENING_CHARACTERS = 1000
STORIES = {
    "dl": LocalizedText(en="our message", zh="机器人的消息"),
    "om": LocalizedText(en="the message", zh="这条消息"),
}

_MARKED = re.compile(
    r"`(?P<code>[^`\n]+)`"
    r"|(?P<url>https?://[!#-&*-;=?-_a-~]+)(?<![.,;:!?])"
    r"|\b(?P<id>(?P<kind>dl|om|oc|ou)_\w+)",
    re.ASCII,
)


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://", "mailto:"))


_PARSER = _Parser("js-default", {"breaks": True, "maxNesting": 20})


@lru_cache(maxsize=100)
def markdown(text: str) -> Markup:
    """Renders Markdown as safe HTML. An image becomes a link to it."""
    formatted = text
    if len(text) > FORMATTED_CHARACTERS:
        formatted = text[: text.rfind("\n", 0, FORMATTED_CHARACTERS) + 1]
    tokens = _PARSER.parse(formatted)
    for token in tokens:
        token.attrs.pop("style", None)  # A column's alignment, which the page's policy would block.
        if token.type in ("heading_open", "heading_close"):
            token.tag = "h3" if token.tag in ("h1", "h2") else "h4"
        for child in token.children or ():
            if child.type == "image":
                source = str(child.attrs["src"])
                child.type, child.content = "html_inline", _link(source, child.content or source)
            elif child.type == "link_open":
                child.attrs["rel"] = "noreferrer"
    rest = text[len(formatted) :]
    html = Markup(_PARSER.renderer.render(tokens, _PARSER.options, {}))
    return html + Markup('<p class="text">{}</p>').format(rest) if rest else html


def opening(text: str) -> str:
    """The start of a Markdown text, as plain text."""
    spans = (child for token in _PARSER.parse(text[:OPENING_CHARACTERS]) for child in token.children or ())
    return " ".join(" ".join(span.content for span in spans).split()) or text


def with_links(text: str, names: Mapping[str, str], language: Language) -> Markup:
    """Renders a sentence of ours as HTML: `code` as code, URLs as links, and ids as names or links to their pages."""
    pieces, end = [], 0
    for found in _MARKED.finditer(text):
        pieces.append(escape(text[end : found.start()]))
        end, name = found.end(), found["id"]
        if found["code"]:
            pieces.append(Markup("<code>{}</code>").format(found["code"]))
        elif found["url"]:
            pieces.append(_link(found["url"], found["url"]))
        elif story := STORIES.get(found["kind"]):
            pieces.append(_link(f"/activity/story?{urlencode({'key': name})}", story.in_language(language)))
        elif found["kind"] == "oc":
            pieces.append(_link(f"/activity?{urlencode({'chat': name})}", names.get(name, name)))
        else:
            pieces.append(escape(names.get(name, name)))
    return Markup().join([*pieces, text[end:]])


def _link(address: str, label: str) -> Markup:
    return Markup('<a href="{}" rel="noreferrer">{}</a>').format(address, label)


if TYPE_CHECKING:
    from bot.console.views import ConsoleRequest

_REQUEST: ContextVar["ConsoleRequest"] = ContextVar("visit")
_UNITS = (
    (timedelta(days=1), LocalizedText(en="{n} d", zh="{n} 天")),
    (timedelta(hours=1), LocalizedText(en="{n} h", zh="{n} 小时")),
    (timedelta(minutes=1), LocalizedText(en="{n} min", zh="{n} 分钟")),
)


def render(visit: "ConsoleRequest", template: str, values: Mapping[str, object]) -> str:
    token = _REQUEST.set(visit)
    try:
        return _ENVIRONMENT.get_template(template).render(values, visit=visit)
    finally:
        _REQUEST.reset(token)


def compile_templates() -> None:
    for name in _ENVIRONMENT.list_templates():
        _ENVIRONMENT.get_template(name)


def say(value: object) -> object:
    """Puts a `LocalizedText`, or its JSON, in the visitor's language. All that a template prints goes through this."""
    if isinstance(value, dict) and value.keys() == {"en", "zh"}:
        value = LocalizedText(**value)
    if isinstance(value, LocalizedText):
        return value.in_language(_REQUEST.get().language)
    return "" if value is None else value


def t(en: str, zh: str, /, **slots: object) -> str:
    words = LocalizedText(en=en, zh=zh).in_language(_REQUEST.get().language)
    return words.format_map({name: say(value) for name, value in slots.items()}) if slots else words


def with_code(words: object) -> Markup:
    """Renders text as HTML, with `<code>` for the commands and arguments that it has in backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(say(words)))))


def as_json(value: object) -> str:
    """Formats JSON for people to read. jinja2's own filter would escape Chinese."""
    return json.dumps(value, ensure_ascii=False, indent=2)


def here(**changes: object) -> str:
    """This page's address with a changed query. None removes a parameter."""
    url = _REQUEST.get().request.rel_url
    query = {**url.query, "lang": None, **changes}
    return str(url.with_query({name: str(value) for name, value in query.items() if value not in (None, "")}))


def when(iso: str, zone: str | None = None) -> str:
    """Formats a time. Adds its UTC offset if `zone` is given, and its year if that is not the current one."""
    visit = _REQUEST.get()
    moment = datetime.fromisoformat(iso).astimezone(ZoneInfo(zone) if zone else visit.zone)
    words = wall_time(moment, now=visit.now)
    is_elsewhere = moment.utcoffset() != moment.astimezone(visit.zone).utcoffset()
    return words.in_language(visit.language) + (f" {utc_offset(moment)}" if zone or is_elsewhere else "")


def zoned(iso: str) -> LocalizedText:
    visit = _REQUEST.get()
    return day_and_time(datetime.fromisoformat(iso).astimezone(visit.zone), now=visit.now)


def relative(iso: str) -> str:
    gap = datetime.fromisoformat(iso) - _REQUEST.get().now
    is_ahead = gap > timedelta()
    for unit, words in _UNITS:
        if abs(gap) >= unit:
            span = words.format(n=round(abs(gap) / unit))
            return (
                t("in {span}", "{span}后", span=span) if is_ahead else t("{span} ago", "{span}前", span=span)
            )
    return t("in < 1 min", "一分钟内") if is_ahead else t("just now", "刚刚")


_ENVIRONMENT = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    finalize=say,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.globals.update(
    Firing=Firing,
    TRAITS=TRAITS,
    t=t,
    here=here,
    csrf_token=lambda: _REQUEST.get().csrf_token,
    once=lambda: secrets.token_hex(12),
)
_ENVIRONMENT.filters.update(say=say, with_code=with_code, as_json=as_json, when=when, relative=relative)
_ENVIRONMENT.filters.update(
    run_status=RunStatus.parse,
    zoned=zoned,
    markdown=markdown,
    with_links=with_links,
    opening=opening,
    translated=localize_error,
)
