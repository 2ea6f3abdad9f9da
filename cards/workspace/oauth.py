"""The card that asks the owner to authorise the app (OAuth), and then shows the result."""

from datetime import datetime

from pydantic import BaseModel

from cards.kit.components import ButtonRow, Card, Component, Link, Note, Template, Text
from cards.kit.text import day_and_time
from core.language import LocalizedText, joined


class AuthorisationView(BaseModel, frozen=True):
    state: str
    reach: list[LocalizedText]
    url: str = ""
    user_code: str = ""
    expires_at: datetime | None = None
    problem: str | None = None


_ASK_AGAIN = LocalizedText(
    en="Ask the agent again for a new card.", zh="再让 Agent 试一次，就会收到新的卡片。"
)
_AUTHORISATION: dict[str, tuple[Template, LocalizedText, LocalizedText]] = {
    "pending": (
        "blue",
        LocalizedText(en="Authorisation needed", zh="需要你的授权"),
        LocalizedText(
            en="To go on, the agent needs to do this as you:", zh="Agent 需要以你的身份进行以下操作："
        ),
    ),
    "approved": (
        "green",
        LocalizedText(en="Authorised", zh="已授权"),
        LocalizedText(en="The agent can now do this as you:", zh="Agent 现在可以以你的身份进行以下操作："),
    ),
    "denied": (
        "grey",
        LocalizedText(en="Authorisation declined", zh="已拒绝授权"),
        LocalizedText(en="The agent was not allowed to:", zh="以下操作没有获得授权："),
    ),
    "expired": (
        "grey",
        LocalizedText(en="Authorisation expired", zh="授权链接已过期"),
        LocalizedText(en="The link ran out before it was used. It asked to:", zh="以下操作没有获得授权："),
    ),
    "wrong_person": (
        "red",
        LocalizedText(en="Another account approved", zh="授权的不是你的账号"),
        LocalizedText(
            en="That approval was discarded. Next time, open the link signed in as yourself. It asked to:",
            zh="这次授权已作废，下次请用你自己的账号打开链接。以下操作没有获得授权：",
        ),
    ),
    "failed": (
        "red",
        LocalizedText(en="Authorisation failed", zh="授权失败"),
        LocalizedText(en="Feishu did not complete it. It asked to:", zh="飞书没有完成授权，涉及以下操作："),
    ),
}
_AUTHORISE = LocalizedText(en="Authorise", zh="前往授权")
_GOOD_UNTIL = LocalizedText(
    en="The link works until {time}. Once you approve, the agent carries on if it is still waiting."
    " Otherwise, ask it again.",
    zh="链接在 {time}前有效。授权后，Agent 如果还在等待就会继续；否则请让它再试一次。",
)
_CODE = LocalizedText(en="Code, if the page asks for it: {code}", zh="如果页面要求验证码：{code}")


def authorisation_card(view: AuthorisationView) -> Card:
    template, title, lead = _AUTHORISATION[view.state]
    body: list[Component | None] = [Text(lead), _bullets(view.reach)]
    if view.state == "pending":
        body += [
            ButtonRow([Link(_AUTHORISE, view.url, "primary_filled")]),
            Note(_GOOD_UNTIL.format(time=day_and_time(view.expires_at))) if view.expires_at else None,
            Note(_CODE.format(code=view.user_code)) if view.user_code else None,
        ]
    elif view.state != "approved":
        body += [Text(view.problem, "red") if view.problem else None, Note(_ASK_AGAIN)]
    return Card(title=title, template=template, body=body)


def _bullets(lines: list[LocalizedText]) -> Text:
    return Text(joined(joined(["•", line], " ") for line in lines))
