"""What a monitor's post says, whatever its format. It is the payload of a `MONITOR_REPORTED` event."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

MONITOR_REPORTED = "larkwatch.monitor_reported"
MONITOR_MESSAGE = "larkwatch.monitor_message"
MONITOR_TESTED = "larkwatch.monitor_tested"

Severity = Literal["critical", "warning", "info"]


class Link(BaseModel):
    kind: Literal["source", "runbook", "dashboard", "silence"]
    url: str
    """Always http or https."""


class ReportedAlert(BaseModel):
    identity: str
    """The same for every firing and recovery of this alert, as its sender gives it."""
    is_firing: bool
    title: str
    subject: str = ""
    """What tells it from the others of its rule, such as a host."""
    summary: str = ""
    severity: Severity | None = None
    labels: dict[str, str] = {}
    started_at: datetime | None = None
    """A new firing of one identity has a later one."""
    ended_at: datetime | None = None
    links: list[Link] = []


class Source(BaseModel):
    """The monitor that posted."""

    monitor_id: int
    monitor_name: str
    chat_id: str


class Report(Source):
    format: str
    key: str
    """Names the incident within its monitor: the sender's `groupKey`, or else the one alert's identity."""
    title: str
    """The rule's name, by which noisy rules are counted."""
    alerts: list[ReportedAlert]
    omitted: int = 0
    """How many alerts the sender cut from the list."""
    is_firing: bool
    """The sender's word on the whole incident."""
    is_one_firing: bool = False
    """The sender never uses `key` for a later firing, so it needs no start to tell a repeat."""


class ChatMessage(Source):
    """A message with no identity or state, for us to post in the group. The payload of a `MONITOR_MESSAGE` event."""

    msg_type: str
    content: dict[str, Any]
    """As an app sends it."""
    text: str
    """Its words, for when Feishu refuses `content`."""


class Trial(Source):
    """What a sender's test button posts. It is the payload of a `MONITOR_TESTED` event."""

    sender: str


Entry = Report | ChatMessage | Trial
"""One of the things that a post holds."""
