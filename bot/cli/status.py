"""The `status` command: prints the state of the running server."""

from collections.abc import Iterator

import typer

from bot.cli.messages import undelivered_lines
from bot.cli.output import AsJson, Record, ask, language, local_time, localized, show, table

AGENT_STATES = {
    "watching": ("watching", "监听中"),
    "working": ("working", "处理中"),
    "between_watches": ("between watches", "两次监听之间"),
    "silent": ("silent", "已停止监听"),
}

CALL_KINDS = {
    "messages": "消息",
    "streaming": "流式输出",
    "polling": "轮询",
    "catch_up": "补读",
    "reading": "读取",
    "workspace": "文档与工具",
}
STREAMING = {
    "slowed": ("Streaming is slowed.", "流式输出已放慢。"),
    "off": ("Streaming is off.", "流式输出已暂停。"),
}

commands = typer.Typer()


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show the connection, the attached agents, the backlog, undelivered messages and the space used."""
    report = ask("status")
    show(report, as_json, _status_lines)
    if not report["ok"]:
        raise typer.Exit(1)


def _status_lines(report: Record) -> Iterator[str]:
    backlog, undelivered = report["backlog"], report["undelivered"]
    connection = report.get("problem") or localized("up", "正常")
    if "damage" in report:
        from storage.db.errors import DAMAGED

        connection = DAMAGED.format(cause=report["damage"]).in_language(language())
    owner = report.get("owner") or localized(
        f"none yet: send the bot {report.get('owner_code', '…')} in a private chat",
        f"暂无：请私聊机器人发送 {report.get('owner_code', '…')}",
    )
    agents = [
        " ".join(
            filter(None, (one["name"], f"({localized(*AGENT_STATES[one['state']])})", one.get("chat_id")))
        )
        for one in report["agents"]
    ]
    deferred = localized(
        "{count} of the undecided, to be tried again. {cause}", "待处理的事件中有 {count} 个稍后重试。{cause}"
    ).format(count=backlog["deferred"], cause=backlog.get("deferred_because") or "")
    yield from table(
        [
            (localized("Bot", "机器人"), f"{report.get('bot_name', '')} ({report['app_id']})"),
            (localized("Connection", "连接"), f"{report['transport']}: {connection}"),
            (localized("Running since", "启动于"), local_time(report["started_at"])),
            (localized("Owner", "所有者"), owner),
            (localized("Attached agents", "在线 Agent"), ", ".join(agents) or localized("none", "无")),
            (
                localized("Backlog", "积压"),
                localized(
                    "{undecided} undecided, {waiting} waiting, {with_agents} with agents, {set_aside} set aside",
                    "待处理 {undecided}，等待 Agent {waiting}，Agent 处理中 {with_agents}，已搁置 {set_aside}",
                ).format(**backlog),
            ),
            *([(localized("Put off", "暂缓处理"), deferred)] if backlog["deferred"] else []),
            (
                localized("Undelivered", "未送达"),
                localized(
                    "{queued} queued, {failed} failed, {uncertain} uncertain",
                    "待发送 {queued}，失败 {failed}，不确定 {uncertain}",
                ).format(**undelivered),
            ),
            (localized("Schedules", "定时任务"), report["schedules"]),
            (localized("Feishu calls", "飞书调用"), _quota(report["quota"])),
            (localized("Space used", "已用空间"), _space(report.get("space"))),
        ]
    )
    if len(report["nodes"]) > 1:
        yield ""
        yield from table([_node_row(node) for node in report["nodes"]])
    yield from undelivered_lines(undelivered["latest"])


def _space(space: Record | None) -> str:
    from core.disk_usage import Space, describe_disk_usage

    return describe_disk_usage(Space.model_validate(space) if space else None).in_language(language())


def _quota(quota: Record) -> str:
    used = f"{quota['used']:,}" + (f" / {quota['budget']:,}" if "budget" in quota else "")
    kinds = [
        f"{localized(kind, CALL_KINDS[kind])} {calls:,}"
        for kind, calls in quota["by_kind"].items()
        if kind in CALL_KINDS
    ]
    parts = [
        localized(
            f"{used} this month, heading for {quota['forecast']:,}",
            f"本月 {used}，预计全月 {quota['forecast']:,}",
        ),
        f"({', '.join(kinds)})" if kinds else None,
        localized(*STREAMING[quota["streaming"]]) if quota["streaming"] in STREAMING else None,
    ]
    return " ".join(filter(None, parts))


def _node_row(node: Record) -> tuple[str, ...]:
    if node["online"]:
        state = localized("this node", "本节点") if node["is_this_one"] else localized("online", "在线")
        work = localized(
            "{running} turn(s), {agents} of {max_agents} agents",
            "{running} 轮运行中，Agent {agents}/{max_agents}",
        )
    else:
        state, work = (
            localized("offline", "离线"),
            localized("{waiting} turn(s) waiting for it", "{waiting} 轮在等待它"),
        )
    return node["name"], state, work.format(**node), ", ".join(node["runtimes"])
