"""The switch for document comments in `/menu`, and the document link on a card sent in place of a comment."""

from typing import Literal

from pydantic import BaseModel

from cards.access.expert_access import ExpertAccess, expert_access_note
from cards.admin.invitation import CHOOSE_AUTHORS, OpenInvitation
from cards.admin.menu_kit import BACK, ShowSection, labelled, short_name
from cards.kit.actions import Action
from cards.kit.components import Button, Card, Json, Link, Note, Text
from cards.kit.limits import CardTooLarge, ensure_fits
from core.language import LocalizedText


class ShowComments(Action, name="comments.show"):
    pass


class SwitchComments(Action, name="comments.switch"):
    on: bool


class CommentSwitchView(BaseModel, frozen=True):
    state: Literal["off", "checking", "on"]
    expert: str
    other_authors: int = 0
    reach: ExpertAccess
    their_expert: str = ""
    their_reach: ExpertAccess | None = None  # only if the other authors use a different expert
    problem: LocalizedText | None = None
    grant_url: str | None = None


COMMENTS = LocalizedText(en="Document comments", zh="文档评论")
_STATES = {
    "off": LocalizedText(en="Off.", zh="未开启。"),
    "checking": LocalizedText(en="Checking the app's scopes…", zh="正在检查应用权限……"),
    "on": LocalizedText(
        en="On. Mention me in a comment, and I answer there.", zh="已开启。在评论里 @我，我会在原处回复。"
    ),
}
_YOURS = LocalizedText(en="Your expert", zh="你使用的专家")
_OTHERS = LocalizedText(en="Other authors ({count}) reach", zh="其他 {count} 位作者使用的专家")
_ONLY_YOU = LocalizedText(en="Only your mentions start work.", zh="只有你 @我 才会开始处理。")
_NEEDS = LocalizedText(
    en="The app must subscribe to the event drive.notice.comment_add_v1, and be added to each document."
    " Turning this on changes no document.",
    zh="应用需要订阅事件 drive.notice.comment_add_v1，并被添加到相应文档。开启不会修改任何文档。",
)
_TURN_ON = LocalizedText(en="Turn on", zh="开启")
_TURN_OFF = LocalizedText(en="Turn off", zh="关闭")
_GRANT = LocalizedText(en="Grant the scopes", zh="去开通权限")
_FROM = LocalizedText(en="From a comment on “{title}”", zh="来自《{title}》的评论")
_FROM_UNTITLED = LocalizedText(en="From a comment on a document", zh="来自一篇文档的评论")
_OPEN = LocalizedText(en="Open the document", zh="打开文档")


def switch_card(view: CommentSwitchView) -> Card:
    others = labelled(_OTHERS.format(count=view.other_authors), short_name(view.their_expert))
    switches = {
        "off": Button(_TURN_ON, SwitchComments(on=True), "primary"),
        "on": Button(_TURN_OFF, SwitchComments(on=False), "danger"),
    }
    return Card(
        title=COMMENTS,
        body=[
            Text(_STATES[view.state]),
            Text(view.problem, "red") if view.problem else None,
            Link(_GRANT, view.grant_url) if view.grant_url else None,
            Text(labelled(_YOURS, short_name(view.expert))),
            expert_access_note(view.reach),
            Text(others if view.other_authors else _ONLY_YOU),
            expert_access_note(view.their_reach) if view.their_reach else None,
            Button(CHOOSE_AUTHORS, OpenInvitation(purpose="comments")),
            Note(_NEEDS),
            switches.get(view.state),
            Button(BACK, ShowSection(section="assistant"), "text"),
        ],
    )


def source_label(title: str) -> LocalizedText:
    return _FROM.format(title=short_name(title)) if title else _FROM_UNTITLED


def with_source(card: Json, title: str, url: str) -> Json | None:
    """The card with a link to the document at its foot. None if it has no room, or is of the older schema."""
    body = card.get("body")
    if not (isinstance(body, dict) and isinstance(body.get("elements"), list)):
        return None
    foot = [Note(source_label(title)).to_json(), Link(_OPEN, url).to_json()]
    linked = card | {"body": body | {"elements": [*body["elements"], *foot]}}
    try:
        ensure_fits(linked)
    except CardTooLarge:
        return None
    return linked
