"""The shape of a sample, and how a set of them is scored. All are invented, and model-labelled."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

from feishu.content import text_of
from feishu.messages import Message
from handlers.group_watch.alerts.text.comparison import is_recovery_of, is_repeat
from handlers.group_watch.alerts.text.fingerprints import parse_alert

FORMS = ("text", "post", "card")


@dataclass(frozen=True)
class Sample:
    """An alert, and changes to it. A change maps pieces of its text to what takes their place."""

    name: str
    text: str
    severity: str | None
    repeats: list[dict[str, str]]
    recoveries: list[dict[str, str]] = field(default_factory=list)
    others: list[dict[str, str]] = field(default_factory=list)
    """Neither repeats nor recoveries of it: another host, rule or severity, or a recovery that failed."""

    def changed(self, change):
        text = self.text
        for old, new in change.items():
            assert old in text, (self.name, old)
            text = text.replace(old, new)
        return text


def as_received(text, form):
    """The first line is the title. In a card, short fields put their values on a line of their own."""
    title, *lines = text.split("\n")
    if form == "text" or not lines:
        kind, content = "text", {"text": text}
    elif form == "post":
        kind, content = "post", {"title": title, "content": [[_node(line)] for line in lines]}
    else:
        header = {"title": {"tag": "plain_text", "content": title}}
        kind, content = "interactive", {"header": header, "elements": [_element(line) for line in lines]}
    return text_of(Message(message_id="om_1", msg_type=kind, content=json.dumps(content)))


def _node(line):
    if link := re.fullmatch(r"\[(.+)\]\((http.+)\)", line):
        return {"tag": "a", "text": link[1], "href": link[2]}
    return {"tag": "text", "text": line}


def _element(line):
    if link := re.fullmatch(r"\[(.+)\]\((http.+)\)", line):
        return {"tag": "button", "text": {"tag": "plain_text", "content": link[1]}, "url": link[2]}
    if pair := re.fullmatch(r"([\w ]{1,16})(?:: |：)(.{1,30})", line):
        text = {"tag": "lark_md", "content": f"**{pair[1]}**\n{pair[2]}"}
        return {"tag": "div", "fields": [{"is_short": True, "text": text}]}
    return {"tag": "markdown", "content": line}


def judgements(sample, form):
    """Each as its kind, whether it is right, and what was judged."""

    def read(change):
        return parse_alert(as_received(sample.changed(change), form))

    first = read({})
    yield "severity", (first.severity, first.is_recovery) == (sample.severity, False), first
    for change in sample.repeats:
        yield "repeat", is_repeat(first, read(change), timedelta()), change
    for change in sample.recoveries:
        yield "recovery", is_recovery_of(first, read(change)), change
    for change in sample.others:
        later = read(change)
        yield "other", not (is_repeat(first, later, timedelta()) or is_recovery_of(first, later)), change


def score(samples):
    """By kind of judgement, how many were right and how many there were."""
    made = [(kind, right) for one in samples for form in FORMS for kind, right, _ in judgements(one, form)]
    right = Counter(kind for kind, is_right in made if is_right)
    return {kind: (right[kind], count) for kind, count in Counter(kind for kind, _ in made).items()}
