"""The probes of authorisation, comments and the calendar.

The last two work in a document and on events of the bot's own, and only if the app may also delete them again.
"""

from datetime import timedelta
from functools import partial
from html import escape

import aiohttp

from bot.doctor.full.context import SelfTest, probe
from bot.doctor.full.results import NotTested, Why
from cards.admin.self_test import TITLE
from core.lenient_json import JsonObject, as_list, as_object, as_text, json_at
from feishu.client import path_segment
from feishu.comments import COMMENT_ADDED
from feishu.error_codes import is_temporary
from feishu.errors import FeishuError, MissingScope
from feishu.oauth import DEVICE_GRANT, TOKEN_PATH, OAuthError
from feishu.transport import Request

BAD_PARAMETER, NOT_THERE = 1069302, 1069307
APP_LACKS_SCOPE = 20027
READ_BACK_PAUSES = (0, 1, 1, 3, 5, 10)
ELEMENT_SIZES = (1000, 2000, 5000, 10_000)
EVENT_SECONDS = 5
"""How long to wait for an event that may never come, or for a search to find a new calendar event."""
_DOCX = {"file_type": "docx"}
_SENT = "a &lt; b & c"
_READINGS = {_SENT: "as_sent", "a < b & c": "plain", escape("a < b & c"): "escaped"}


def _is_refusal(error: FeishuError) -> bool:
    return error.code is not None and not is_temporary(error) and not isinstance(error, MissingScope)


@probe("device_flow_begins", "device_poll_status", calls=2)
async def device_flow(test: SelfTest) -> None:
    """Its link is shown to nobody, so it expires unused."""
    try:
        code = await test.feishu.oauth.begin([])
    except OAuthError as error:
        raise NotTested(Why.SCOPE) if error.code == APP_LACKS_SCOPE else error from None
    test.saw("device_flow_begins", True)
    app_id, app_secret = test.exam.settings.credentials()
    form = {
        "client_id": app_id,
        "client_secret": app_secret,
        "grant_type": DEVICE_GRANT,
        "device_code": code.code,
    }
    request = Request("device_token", "POST", TOKEN_PATH, form=partial(aiohttp.FormData, form))
    status, body = await test.feishu.transport.exchange(request, None)
    if body.get("error") in ("authorization_pending", "slow_down"):
        test.saw("device_poll_status", status)


@probe("bad_user_token_status", calls=1)
async def bad_token(test: SelfTest) -> None:
    request = Request("self_test GET", "GET", "/open-apis/task/v2/tasks")
    status, body = await test.feishu.transport.exchange(request, "u-larkwatch-self-test")
    if body.get("code") == 99991668:
        test.saw("bad_user_token_status", status)


async def _first_items(
    test: SelfTest, method: str, path: str, query: dict[str, str], body: JsonObject | None = None
) -> list[JsonObject]:
    """A list's first page, or its second if the first is empty."""
    page = await test.tenant.call(method, path, query, body)
    if not page.get("items") and (token := as_text(page.get("page_token"))):
        page = await test.tenant.call(method, path, query | {"page_token": token}, body)
    return [as_object(item) for item in as_list(page.get("items"))]


def _content(text: str) -> JsonObject:
    return {"content": {"elements": [{"type": "text_run", "text_run": {"text": text}}]}}


class _Comments:
    def __init__(self, test: SelfTest, document: str) -> None:
        self._test, self._call = test, test.tenant.call
        self._path = f"/open-apis/drive/v1/files/{path_segment(document)}/comments"

    async def add(self, text: str) -> str:
        made = await self._call("POST", self._path, _DOCX, {"reply_list": {"replies": [_content(text)]}})
        return as_text(made.get("comment_id"))

    async def takes(self, text: str) -> bool:
        try:
            await self.add(text)
        except FeishuError as error:
            if not _is_refusal(error):
                raise
            return False
        return True

    async def query(self, comment: str) -> list[object]:
        found = await self._call("POST", f"{self._path}/batch_query", _DOCX, {"comment_ids": [comment]})
        return as_list(found.get("items"))

    async def listed(self, comment: str) -> JsonObject | None:
        items = await _first_items(self._test, "GET", self._path, _DOCX)
        return next((item for item in items if item.get("comment_id") == comment), None)

    async def reply(self, comment: str) -> None:
        await self._call(
            "POST", f"{self._path}/{path_segment(comment)}/replies", _DOCX, _content("larkwatch")
        )

    async def solve(self, comment: str) -> None:
        await self._call("PATCH", f"{self._path}/{path_segment(comment)}", _DOCX, {"is_solved": True})


@probe(
    "comment_reads_back_soon",
    "whole_comment_refuses_reply",
    "comment_needs_entities",
    "written_reply_lag",
    "comment_text_reads",
    "comment_element_limit",
    "missing_comment_fails",
    "own_comments_notify",
    "list_hides_solved_comments",
    calls=9 + 2 * len(READ_BACK_PAUSES) + len(ELEMENT_SIZES),
    needs_scope=("space:document:delete", "drive:drive"),
)
async def comments(test: SelfTest) -> None:
    call, title = test.tenant.call, TITLE.in_language(test.exam.settings.lang)

    async def create() -> str:
        made = await call("POST", "/open-apis/docx/v1/documents", body={"title": title})
        return as_text(json_at(made, "document", "document_id"))

    document = await test.tenant.create(
        create,
        lambda token: call("DELETE", f"/open-apis/drive/v1/files/{path_segment(token)}", {"type": "docx"}),
    )
    await test.listener.listen_in(document)
    api = _Comments(test, document)
    comment = await api.add(_SENT)
    is_readable = await _read_back(test, api, comment)
    if is_readable:
        try:
            await api.reply(comment)
        except FeishuError as error:
            if not _is_refusal(error):
                raise
            test.saw("whole_comment_refuses_reply", error.code == BAD_PARAMETER)
        else:
            test.saw("whole_comment_refuses_reply", False)
    test.saw("comment_needs_entities", not await api.takes("a < b > c"))
    largest = 0
    for size in ELEMENT_SIZES:
        if not await api.takes("a" * size):
            break
        largest = size
    test.saw("comment_element_limit", largest)
    try:
        await api.query("1")
    except FeishuError as error:
        if error.code != NOT_THERE:
            raise
        test.saw("missing_comment_fails", True)
    else:
        test.saw("missing_comment_fails", False)
    notice = await test.listener.wait_for(
        lambda: next((one for one in test.listener.arrivals if one.type == COMMENT_ADDED), None),
        EVENT_SECONDS,
    )
    test.saw("own_comments_notify", notice is not None)
    if is_readable:
        await api.solve(comment)
        test.saw("list_hides_solved_comments", await api.listed(comment) is None)


async def _read_back(test: SelfTest, api: _Comments, comment: str) -> bool:
    lag = 0
    for pause in READ_BACK_PAUSES:
        await test.exam.clock.sleep(pause)
        lag += pause
        if item := await api.listed(comment):
            replies = as_list(json_at(item, "reply_list", "replies"))
            elements = [
                one for reply in replies[:1] for one in as_list(json_at(reply, "content", "elements"))
            ]
            text = "".join(as_text(json_at(one, "text_run", "text")) for one in elements)
            test.saw("comment_text_reads", _READINGS.get(text, "other"))
            test.saw("written_reply_lag", lag)
            test.saw("comment_reads_back_soon", lag <= 10)
            return True
    test.saw("comment_reads_back_soon", False)
    return False


@probe(
    "all_day_end_is_written_inclusive",
    "event_search_expands",
    "deleted_event_is_readable",
    calls=7,
    needs_scope=("calendar:calendar.event:delete", "calendar:calendar"),
)
async def calendar(test: SelfTest) -> None:
    call, calendars = test.tenant.call, "/open-apis/calendar/v4/calendars"
    primary = next(iter(as_list((await call("POST", f"{calendars}/primary")).get("calendars"))), None)
    events = f"{calendars}/{path_segment(as_text(json_at(primary, 'calendar', 'calendar_id')))}/events"
    first = (test.exam.clock.now() + timedelta(days=2)).date()
    start, end = str(first), str(first + timedelta(days=1))
    series: JsonObject = {
        "summary": test.run,
        "start_time": {"date": start},
        "end_time": {"date": end},
        "recurrence": "FREQ=WEEKLY;COUNT=2",
    }

    async def create() -> str:
        return as_text(json_at(await call("POST", events, body=series), "event", "event_id"))

    event = await test.tenant.create(create, lambda made: call("DELETE", f"{events}/{path_segment(made)}"))
    read = partial(call, "GET", f"{events}/{path_segment(event)}")
    test.saw("all_day_end_is_written_inclusive", json_at(await read(), "event", "end_time", "date") != end)
    await test.exam.clock.sleep(EVENT_SECONDS)
    if found := await _first_items(test, "POST", f"{events}/search", {}, {"query": test.run}):
        test.saw("event_search_expands", len(found) > 1)
    await test.tenant.remove_now(event)
    try:
        await read()
    except FeishuError as error:
        if not _is_refusal(error):
            raise
        test.saw("deleted_event_is_readable", False)
    else:
        test.saw("deleted_event_is_readable", True)


PROBES = (device_flow, bad_token, comments, calendar)
