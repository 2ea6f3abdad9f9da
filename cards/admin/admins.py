"""The owner's page of `/menu` for naming and removing admins."""

from collections.abc import Mapping, Sequence

from cards.admin.menu_kit import BACK, ShowSection, short_name
from cards.kit.actions import Action
from cards.kit.components import Button, Card, Component, Form, Note, Text
from cards.kit.inputs import Caption, PersonPicker, field_name
from cards.kit.lists import Row
from core.language import LocalizedText

PEOPLE_FIELD = "admins"


class ShowAdmins(Action, name="menu.admins"):
    pass


class AddAdmins(Action, name="menu.admins.add"):
    form: int


class RemoveAdmin(Action, name="menu.admins.remove"):
    open_id: str


ADMINS = LocalizedText(en="Admins", zh="管理员")
_RIGHTS = LocalizedText(
    en="Admins approve requests, and manage people, groups, settings and others' schedules. They cannot use your"
    " Feishu authorisation, your private conversations or your files and logins, nor name admins.",
    zh="管理员可以审批请求，管理成员、群、设置和其他人的定时任务。"
    "他们不能使用你的飞书授权、你的私聊会话以及你的文件和登录信息，也不能任命管理员。",
)
_ATTACHED = LocalizedText(
    en="One exception: like guests, admins reach your attached agent, whose own shell I cannot confine."
    " To keep it to yourself, add another expert and make it the guests' expert.",
    zh="一个例外：管理员和访客一样能使用你的在线 Agent，而它自己的终端不受我限制。"
    "如果不想共用，请添加另一位专家，并把它设为访客使用的专家。",
)
_NONE_YET = LocalizedText(en="There are no admins yet.", zh="还没有管理员。")
_REMOVE = LocalizedText(en="Remove", zh="移除")
_NEW = LocalizedText(en="New admins", zh="新的管理员")
_ADD = LocalizedText(en="Make them admins", zh="设为管理员")
_WHO_IS_OFFERED = LocalizedText(
    en="Someone missing? Have them write to me in private, and open this page again.",
    zh="找不到要选的人？请对方先私聊我，再重新打开本页。",
)


def admins_card(
    admins: Mapping[str, str | None], candidates: Sequence[str], *, form: int, shares_attached: bool = False
) -> Card:
    """`admins` has each one's name by open id. People choose their own names, so the id is shown too."""
    rows: list[Component] = [
        Row(
            [Text(short_name(name or who)), Note(short_name(who)) if name else None],
            [Button(_REMOVE, RemoveAdmin(open_id=who), "danger")],
        )
        for who, name in admins.items()
    ]
    picker = PersonPicker(name=field_name(PEOPLE_FIELD, form), people=candidates, required=True)
    adding = Form([Caption(_NEW), picker], _ADD, AddAdmins(form=form), name=field_name("form", form))
    return Card(
        title=ADMINS,
        body=[
            Note(_RIGHTS),
            Text(_ATTACHED, "red") if shares_attached else None,
            *(rows or [Text(_NONE_YET)]),
            adding if candidates else None,
            Note(_WHO_IS_OFFERED),
            Button(BACK, ShowSection(section="home"), "text"),
        ],
    )
