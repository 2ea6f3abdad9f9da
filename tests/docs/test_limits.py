"""Every figure in the Limit columns of docs/limits.md is the one in the code."""

import re
from datetime import timedelta
from pathlib import Path
from pkgutil import resolve_name

from pydantic import TypeAdapter

from core.config.settings import Settings
from handlers.agents.task_grants import TaskRequest
from handlers.automation.schedules.settings import Name, Prompt

MONITOR_FIELDS = "handlers.group_watch.monitors.formats.fields"
PAGE = Path(__file__).parents[2] / "docs/limits.md"
UNITS = {"KB": 2**10, "MB": 2**20, "days": 86_400}
DEFAULTS = Settings()


def longest(text_type):
    return TypeAdapter(text_type).json_schema()["maxLength"]


def named(module, names):
    values = [resolve_name(f"{module}:{name}") for name in names.split()]
    return [value.total_seconds() if isinstance(value, timedelta) else value for value in values]


def in_the_code():
    return {
        "An event, on either transport": named("feishu.events", "MAX_EVENT_BYTES"),
        "The body of a webhook or a hook": named("bot.web.bodies", "READ_SECONDS"),
        "An unsigned challenge": named("feishu.webhook", "MAX_UNSIGNED_BYTES"),
        "Nesting in an event or in a call's arguments": named("core.lenient_json", "MAX_DEPTH"),
        "An event's id or type": named("feishu.events", "MAX_ID_LENGTH"),
        "A frame's size": named("feishu.long_connection", "MAX_FRAME_BYTES"),
        "A frame's fields": named("feishu.frames", "MAX_FIELDS"),
        "The parts of a split event": named("feishu.frames", "Reassembler.MAX_PARTS Reassembler.PATIENCE"),
        "Split events that are unfinished": named(
            "feishu.frames", "Reassembler.MAX_UNFINISHED Reassembler.MAX_BYTES"
        ),
        "Events being stored": named("feishu.long_connection", "MAX_IN_FLIGHT"),
        "Handling one event": named("handlers.base.router", "HANDLER_SECONDS"),
        "Requests from one person in one chat or document": [DEFAULTS.messages_per_minute],
        "Clicks from one person": [DEFAULTS.clicks_per_minute],
        "A message, card or merged forward, as text": named("feishu.content.markup", "MAX_CHARACTERS"),
        "Forwards within forwards": named("feishu.content.text", "MAX_FORWARD_DEPTH"),
        "A received card's nesting": named("feishu.content.card", "MAX_DEPTH"),
        "A received card's table": named("feishu.content.card", "MAX_COLUMNS"),
        "Fetching a card, a forward or a quote": named("handlers.chat.agent_input", "FETCH_SECONDS"),
        "A quoted message": named("handlers.chat.agent_input", "MAX_QUOTE_CHARS"),
        "Around a comment: its quote, thread and document": named(
            "handlers.comments.context", "MAX_QUOTE_CHARS MAX_THREAD_CHARS MAX_BODY_CHARS"
        ),
        "A batch for an agent": named("sessions.mailbox.batches", "MAX_BATCH_EVENTS MAX_BATCH_CHARACTERS"),
        "What is typed into one field of a card": named("cards.kit.inputs", "INPUT_LENGTH"),
        "A file that is received": named("feishu.files", "MAX_DOWNLOAD_BYTES"),
        "Files fetched for one hosted turn": named("handlers.agents.prompts", "MAX_ATTACHMENTS"),
        "A text file that the built-in agent reads": named("sessions.runtimes.model.tools", "MAX_TEXT_BYTES"),
        "A file that is sent": named("handlers.delivery.attachments", "MAX_FILE_BYTES"),
        "An image that is sent": named("handlers.delivery.attachments", "MAX_IMAGE_BYTES"),
        "Pictures in one answer": [
            *named("handlers.agents.pictures", "MAX_PICTURES"),
            *named("handlers.delivery.attachments", "MAX_IMAGE_BYTES"),
        ],
        "Uploading an answer's pictures": named("handlers.agents.pictures", "UPLOAD_SECONDS"),
        "A voice message to transcribe": [
            *named("handlers.chat.voice", "MAX_MINUTES MAX_BYTES"),
            *named("handlers.chat.transcription", "TRANSCRIPTION_SECONDS"),
        ],
        "A call or a console form": named("bot.web.app", "MAX_REQUEST_BYTES"),
        "A text message": named("cards.kit.limits", "MAX_TEXT_BYTES"),
        "Markdown or a post": named("cards.kit.limits", "MAX_CARD_BYTES"),
        "An agent's own card": named("cards.kit.limits", "MAX_CARD_BYTES MAX_ELEMENTS")
        + named("cards.im_tools.custom", "_MAX_DEPTH"),
        "Mentions in a message": named("cards.delivery.messages", "MAX_MENTIONS"),
        "A card's `context`": named("handlers.im_tools.questions", "MAX_CONTEXT_CHARS"),
        "A hosted agent's answer": named("sessions.hosted.live_turn", "MAX_ANSWER_CHARACTERS"),
        "A task's prompt": [TaskRequest.model_json_schema()["properties"]["task"]["maxLength"]],
        "Tasks under way in a conversation": named("handlers.agents.task_tools", "MAX_ACTIVE_TASKS"),
        "A time rule": named("scheduler.rule_syntax", "MAX_RULE_CHARACTERS"),
        "An interval or a delay": named("scheduler.durations", "MAX_DURATION"),
        "The time between a rule's fires": named("scheduler.rules", "MIN_PERIOD"),
        "A schedule's name and prompt": [longest(Name), longest(Prompt)],
        "Schedules, hooks and jobs in a conversation": [
            resolve_name(f"handlers.automation.{module}:MAX_{things}_PER_CONVERSATION")
            for module, things in (
                ("schedules.manager", "SCHEDULES"),
                ("hook_tools", "HOOKS"),
                ("jobs.manager", "JOBS"),
            )
        ],
        "A hook's body": named("bot.web.hooks", "MAX_BODY_BYTES MAX_EVENT_BYTES"),
        "Nesting in a hook's body": named("handlers.base.payloads", "MAX_JSON_DEPTH"),
        "A hook's multipart body": named(
            "handlers.base.payloads",
            "MAX_PARTS MAX_MULTIPART_DEPTH MAX_HEADER_BYTES MAX_HEADER_PARAMETERS",
        ),
        "Calls to one hook": [DEFAULTS.hook_calls_per_minute],
        "A hook's payload for an agent": named("handlers.base.payloads", "MAX_AGENT_CHARACTERS"),
        "A job's script": named("handlers.automation.jobs.script", "MAX_SCRIPT_CHARACTERS"),
        "Runs waiting for one job": named("handlers.automation.job_binding", "MAX_QUEUED_RUNS"),
        "An answer from a gate's source": named(
            "handlers.automation.gates", "client.MAX_RESPONSE_BYTES sources.MAX_PAGES"
        ),
        "A [monitor's](monitors.md) body": named("bot.web.monitors", "MAX_BODY_BYTES"),
        "Reports from one monitor": named("bot.web.monitors", "MAX_REPORTS_PER_MINUTE"),
        "Alerts in one post": named(MONITOR_FIELDS, "MAX_ALERTS"),
        "An alert's title, subject or label": named(MONITOR_FIELDS, "MAX_LINE_CHARACTERS"),
        "An alert's summary": named(MONITOR_FIELDS, "MAX_SUMMARY_CHARACTERS"),
        "An alert's labels": named(MONITOR_FIELDS, "MAX_LABELS"),
        "A custom bot's card or post": named("cards.kit.limits", "MAX_CARD_BYTES"),
        "A custom bot's text": named("cards.kit.limits", "MAX_TEXT_BYTES"),
        "Monitors in a group": named("handlers.group_watch.monitors.operations", "MAX_MONITORS_PER_GROUP"),
        "`config.toml`": named("core.config.file", "MAX_CONFIG_BYTES"),
        "The inbox": named("handlers.base.router", "MAX_CONCURRENT_CHATS"),
        "An attached agent's batch": [],
        "Places for coding agents": [DEFAULTS.max_agents],
        "Hosted turns": named(
            "sessions.hosted.host",
            "MAX_CONCURRENT_TURNS TURNS_RESERVED_FOR_PRIVATE_CHATS MAX_TURNS_PER_PERSON",
        ),
        "The outbox": named(
            "handlers.delivery.worker",
            "MAX_CONCURRENT_CONVERSATIONS RESERVED_FOR_PRIVATE_CHATS MAX_CONVERSATIONS_PER_CHAT",
        ),
    }


def on_the_page():
    figures = {}
    for table in re.findall(r"(?m)(?:^\|.*\n)+", PAGE.read_text(encoding="utf-8")):
        heading, _, *rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()]
        for row in rows if "Limit" in heading else ():
            found = re.findall(r"(\d+) ?(\w*)", re.sub(r",(?=\d)", "", row[heading.index("Limit")]))
            figures[row[0]] = [int(number) * UNITS.get(unit, 1) for number, unit in found]
    return figures


def test_the_page_gives_the_limits_that_the_code_has():
    assert on_the_page() == in_the_code()
