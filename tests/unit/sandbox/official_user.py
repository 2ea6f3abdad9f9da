"""lark-oapi's typed client with a user token. It runs in official_app's process."""

import json

import lark_oapi as lark
from lark_oapi.api.calendar import v4 as calendar
from lark_oapi.api.docx import v1 as docx
from lark_oapi.api.drive import v1 as drive
from lark_oapi.api.search import v2 as search
from lark_oapi.api.task import v2 as task

from tests.unit.sandbox.official_calls import build


def tour_as_user(url, token, now):
    client = lark.Client.builder().enable_set_token(True).domain(url).build()
    option = lark.RequestOption.builder().user_access_token(token).build()

    def call(method, request, body=None, **parameters):
        fields = parameters if body is None else parameters | {"request_body": body}
        response = method(build(request, **fields), option)
        assert response.success(), response.msg
        return getattr(response, "data", None)

    events, tasks, documents = client.calendar.v4.calendar_event, client.task.v2.task, client.docx.v1
    primary = call(client.calendar.v4.calendar.primary, calendar.PrimaryCalendarRequest)
    own = {"calendar_id": primary.calendars[0].calendar.calendar_id}
    times = {"start_time": {"timestamp": str(now)}, "end_time": {"timestamp": str(now + 60)}}
    event = calendar.CalendarEvent(times | {"summary": "Sync", "recurrence": "FREQ=DAILY;COUNT=2"})
    made = own | {
        "event_id": call(events.create, calendar.CreateCalendarEventRequest, event, **own).event.event_id
    }
    call(
        events.patch, calendar.PatchCalendarEventRequest, calendar.CalendarEvent({"summary": "Demo"}), **made
    )
    guests = calendar.CreateCalendarEventAttendeeRequestBody(
        {"attendees": [{"type": "user", "user_id": "ou_mei"}]}
    )
    call(
        client.calendar.v4.calendar_event_attendee.create,
        calendar.CreateCalendarEventAttendeeRequest,
        guests,
        **made,
    )
    week = {"start_time": str(now), "end_time": str(now + 7 * 86400)}
    view = call(events.instance_view, calendar.InstanceViewCalendarEventRequest, **own, **week)
    query = calendar.SearchCalendarEventRequestBody({"query": "demo"})
    series = call(events.search, calendar.SearchCalendarEventRequest, query, **own)
    call(events.delete, calendar.DeleteCalendarEventRequest, need_notification="false", **made)

    todo = task.InputTask({"summary": "Ship", "members": [{"id": "ou_mei", "role": "assignee"}]})
    guid = call(tasks.create, task.CreateTaskRequest, todo).task.guid
    done = task.PatchTaskRequestBody(
        {"task": {"completed_at": str(now * 1000)}, "update_fields": ["completed_at"]}
    )
    call(tasks.patch, task.PatchTaskRequest, done, task_guid=guid)
    completed = call(tasks.list, task.ListTaskRequest, completed=True)
    call(tasks.delete, task.DeleteTaskRequest, task_guid=guid)

    title = docx.CreateDocumentRequestBody({"title": "Plan"})
    document = call(documents.document.create, docx.CreateDocumentRequest, title).document.document_id
    source = docx.ConvertDocumentRequestBody({"content_type": "markdown", "content": "gone\n\n- kept"})
    converted = json.loads(
        lark.JSON.marshal(call(documents.document.convert, docx.ConvertDocumentRequest, source))
    )
    tree = docx.CreateDocumentBlockDescendantRequestBody(
        {"children_id": converted["first_level_block_ids"], "descendants": converted["blocks"]}
    )
    root = {"document_id": document, "block_id": document}
    call(documents.document_block_descendant.create, docx.CreateDocumentBlockDescendantRequest, tree, **root)
    first = docx.BatchDeleteDocumentBlockChildrenRequestBody({"start_index": 0, "end_index": 1})
    call(
        documents.document_block_children.batch_delete,
        docx.BatchDeleteDocumentBlockChildrenRequest,
        first,
        **root,
    )
    query = search.SearchDocWikiRequestBody({"query": "plan", "doc_filter": {}})
    found = call(client.search.v2.doc_wiki.search, search.SearchDocWikiRequest, query)
    call(client.drive.v1.file.delete, drive.DeleteFileRequest, file_token=document, type="docx")

    query = search.CreateMessageRequestBody({"query": "hello"})
    return {
        "instances": [[one.summary, one.attendees[0].display_name] for one in view.items],
        "series": [one.recurrence for one in series.items],
        "completed": [one.summary for one in completed.items],
        "documents": [[unit.title_highlighted, unit.summary_highlighted] for unit in found.res_units],
        "messages": call(client.search.v2.message.create, search.CreateMessageRequest, query).items,
    }
