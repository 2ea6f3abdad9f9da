"""Checks each watched group: whether its watch can start work, and how long its alerts may wait."""

from collections.abc import AsyncIterator

from bot.doctor.check import CheckContext, Finding, Subject, verbatim
from core.errors import Refusal
from core.language import LocalizedText

_TITLE = LocalizedText(en="Watch of {name}", zh="群值守：{name}")
_GROUPS = Subject("groups.watched", LocalizedText(en="Watched groups", zh="值守的群"))
_CHOOSE_AGAIN = LocalizedText(
    en="Mention the bot there with /menu, and choose another expert.",
    zh="请在群里 @机器人 发送 /menu，另选一位专家。",
)


async def check_watched_groups(exam: CheckContext) -> AsyncIterator[Finding]:
    if not (exam.status and exam.server and (url := exam.server.url)):
        return
    lang = exam.settings.lang
    try:
        for group in (await exam.ask_server(url, "group_list", lang=lang))["groups"]:
            if group["state"] != "watching":
                continue
            subject = Subject(f"groups.{group['chat_id']}", _TITLE.format(name=group["name"]))
            if group["problem"]:
                yield subject.warning(verbatim(group["problem"]), _CHOOSE_AGAIN)
                continue
            shown = await exam.ask_server(url, "group_show", chat_id=group["chat_id"], lang=lang)
            yield subject.ok(verbatim(shown["outlook"] or ""))
    except Refusal as refusal:
        yield _GROUPS.unknown(refusal.phrase)
