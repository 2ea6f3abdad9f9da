"""What a monitor has to tell, and the kinds of message that it tells it in."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

BEIJING = timezone(timedelta(hours=8))


@dataclass(frozen=True)
class Notification:
    rule: str
    host: str
    outage: int
    """The same for as long as one outage lasts."""
    serial: int
    """New for each notification."""
    began: datetime
    now: datetime
    ok: bool = False

    @property
    def value(self):
        return round((12.5 if self.ok else 90.3) + self.serial % 7 * 1.1, 1)

    @property
    def lasted(self):
        return "{}m {}s".format(*divmod(int((self.now - self.began).total_seconds()), 60))

    def either(self, firing, recovered):
        return recovered if self.ok else firing


def local(moment, layout="%Y-%m-%d %H:%M:%S"):
    return moment.astimezone(BEIJING).strftime(layout)


def iso(moment):
    return moment.strftime("%Y-%m-%dT%H:%M:%S.412Z")


def lines(*parts):
    return "\n".join(part for part in parts if part is not None)


def text(*parts):
    return "text", {"text": lines(*parts)}


def post(title, *rows):
    content = [[{"tag": "text", "text": row}] if isinstance(row, str) else row for row in rows if row]
    return "post", {"title": title, "content": content}


def card(title, colour, *elements):
    header = {"title": {"tag": "plain_text", "content": title}, "template": colour}
    return "interactive", {"header": header, "elements": [one for one in elements if one]}


def div(*parts):
    return {"tag": "div", "text": {"tag": "lark_md", "content": lines(*parts)}}


def note(words):
    return {"tag": "note", "elements": [{"tag": "plain_text", "content": words}]}


def buttons(**links):
    actions = [
        {"tag": "button", "text": {"tag": "plain_text", "content": label}, "url": url}
        for label, url in links.items()
    ]
    return {"tag": "action", "actions": actions}


RULE = {"tag": "hr"}
