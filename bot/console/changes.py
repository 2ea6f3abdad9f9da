"""The console's page of who changed what."""

import json

from aiohttp import web

from bot.console.views import ConsoleRequest, Routes
from core.language import LocalizedText
from handlers.admin.activity.notices import NAMED_ID
from handlers.base.audit import Action, Kind, Via

KINDS: dict[Kind, LocalizedText] = {
    "settings": LocalizedText(en="Settings", zh="设置"),
    "access": LocalizedText(en="Access", zh="使用权限"),
    "group": LocalizedText(en="Group", zh="群"),
    "monitor": LocalizedText(en="Monitor", zh="监控"),
    "schedule": LocalizedText(en="Schedule", zh="定时任务"),
    "hook": LocalizedText(en="Hook", zh="Webhook"),
    "job": LocalizedText(en="Job", zh="自动化任务"),
    "grant": LocalizedText(en="Grant", zh="Agent 授权"),
    "allowance": LocalizedText(en="Allowance", zh="每日额度"),
    "reload": LocalizedText(en="Reload", zh="重新加载"),
}
ACTIONS: dict[Action, tuple[LocalizedText, str]] = {
    "created": (LocalizedText(en="Created", zh="新建"), "good"),
    "changed": (LocalizedText(en="Changed", zh="修改"), "info"),
    "removed": (LocalizedText(en="Removed", zh="移除"), "bad"),
    "paused": (LocalizedText(en="Paused", zh="暂停"), "warn"),
    "resumed": (LocalizedText(en="Resumed", zh="恢复"), "good"),
    "allowed": (LocalizedText(en="Allowed", zh="同意"), "good"),
    "denied": (LocalizedText(en="Denied", zh="拒绝"), "bad"),
    "revoked": (LocalizedText(en="Revoked", zh="撤销"), "bad"),
    "unblocked": (LocalizedText(en="Unblocked", zh="解除限制"), "good"),
}
WAYS: dict[Via, LocalizedText] = {
    "chat": LocalizedText(en="In chat", zh="通过聊天"),
    "console": LocalizedText(en="In the console", zh="通过控制台"),
    "cli": LocalizedText(en="On the command line", zh="通过命令行"),
    "tool": LocalizedText(en="By an agent's tool", zh="通过 Agent 的工具"),
    "server": LocalizedText(en="By the server", zh="由服务执行"),
}

routes = Routes()


@routes.page("/changes")
async def changes(visit: ConsoleRequest) -> web.Response:
    given = {name: visit.query[name] for name in ("kind", "cursor") if visit.query.get(name)}
    found = await visit.ask("change_list", **given)

    def shown(value: object) -> str:
        if isinstance(value, list):
            return ", ".join(map(shown, value)) or "–"
        if isinstance(value, str):
            return NAMED_ID.sub(lambda named: found["names"].get(named[0], named[0]), value)
        return "–" if value is None else json.dumps(value, ensure_ascii=False)

    return await visit.render("changes.html", found=found, kinds=KINDS, verbs=ACTIONS, ways=WAYS, shown=shown)
