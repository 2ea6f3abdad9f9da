"""The Activity pages: events, deliveries and undelivered messages, with retry and dismiss."""

from urllib.parse import urlencode

from aiohttp import web

from bot.console.views import ConsoleRequest, Routes
from core.errors import Refusal
from core.language import LocalizedText

routes = Routes()

SEARCH = ("words", "sender", "date", "unanswered")


@routes.page("/activity")
async def events(visit: ConsoleRequest) -> web.Response:
    filters = {
        "chat_id": visit.query.get("chat"),
        "type": visit.query.get("kind"),
        "outcome": visit.query.get("outcome"),
        "cursor": visit.query.get("cursor"),
        "lang": visit.language,
    }
    search = {name: value for name in SEARCH if (value := visit.query.get(name, "").strip())}
    try:
        found, mistake = await visit.ask("event_list", **filters, **search), None
    except Refusal as refusal:
        if refusal.argument not in SEARCH:
            raise
        # The form is shown again with what was typed, and needs its choices.
        found = await visit.ask("event_list", **filters) | {"events": [], "next_cursor": None}
        mistake = refusal.phrase
    return await visit.render("activity/events.html", found=found, search=search, mistake=mistake)


@routes.page("/activity/story")
async def story(visit: ConsoleRequest) -> web.Response:
    asked = visit.query.get("key", "").strip()
    if asked.startswith("oc_"):
        return visit.redirect(f"/activity?{urlencode({'chat': asked})}")
    found = await visit.ask("event_show", key=asked, lang=visit.language)
    if found["has_other_matches"]:
        return visit.redirect(f"/activity?{urlencode({'words': asked})}")
    if found["key"] != asked:  # The page refreshes itself, and must stay with this event.
        return visit.redirect(f"/activity/story?{urlencode({'key': found['key']})}")
    return await visit.render("activity/story.html", story=found)


@routes.page("/activity/undelivered")
async def undelivered(visit: ConsoleRequest) -> web.Response:
    dismissed = bool(visit.query.get("dismissed"))
    found = await visit.ask(
        "delivery_list", dismissed=dismissed, cursor=visit.query.get("cursor"), lang=visit.language
    )
    return await visit.render("activity/undelivered.html", found=found, dismissed=dismissed)


@routes.action("/activity/retry")
async def retry(visit: ConsoleRequest) -> web.Response:
    retried = await visit.ask(
        "retry",
        id=visit.form.get("id"),
        may_double=visit.form.get("may_double"),
        skip_uncertain=visit.form.get("skip_uncertain"),
        whole_conversation=visit.form.get("whole_conversation"),
        lang=visit.language,
    )
    return visit.back(
        LocalizedText(en=retried["note"], zh=retried["note"]), "warn" if retried["may_double"] else "good"
    )


@routes.action("/activity/dismiss")
async def dismiss(visit: ConsoleRequest) -> web.Response:
    dismissed = await visit.ask(
        "dismiss",
        id=visit.form.get("id"),
        whole_conversation=visit.form.get("whole_conversation"),
        lang=visit.language,
    )
    return visit.back(LocalizedText(en=dismissed["note"], zh=dismissed["note"]))
