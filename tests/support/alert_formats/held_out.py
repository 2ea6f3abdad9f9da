"""Formats that were first scored unseen, in two rounds. The rules have since been mended for them."""

from hashlib import sha256

from tests.support.alert_formats.notification import RULE, buttons, card, div, lines, local, note, text


def hertzbeat(n):
    words = lines(
        "## 🔔 HertzBeat Alert Notification",
        "### Alert Summary",
        f"> - Status: {n.either('firing', 'resolved')}",
        "> - Severity: 💛 Warning",
        f"> - Alert Name: {n.rule}",
        "### Alert Details\n#### Alert 1",
        f"> - alertname: {n.rule}\n> - instance: {n.host}\n> - severity: warning",
        f"> - Content: {n.host} usage is {n.value}%",
        f"> - Trigger Count: {n.serial % 9 + 1}",
        f"> - Start Time: {local(n.began)}",
        f"> - Active Time: {local(n.now)}",
        n.either(None, f"> - End Time: {local(n.now)}"),
    )
    console = {
        "tag": "button",
        "text": {"tag": "plain_text", "content": "登入控制台"},
        "behaviors": [{"type": "open_url", "default_url": "https://hertzbeat.example"}],
    }
    header = {"title": {"tag": "plain_text", "content": "HertzBeat 告警"}, "template": "yellow"}
    elements = [{"tag": "markdown", "content": words}, RULE, console]
    return "interactive", {"schema": "2.0", "header": header, "body": {"elements": elements}}


def watchalert(n):
    body = div(
        f"**🤖 报警类型:** {n.rule}",
        f"**🫧 报警指纹:** {sha256((n.rule + n.host).encode()).hexdigest()[:16]}",
        "**📌 报警等级:** P1",
        f"**🖥 报警主机:** {n.host}:9100",
        f"**🕘 开始时间:** {local(n.began)}",
        n.either(None, f"**🕘 恢复时间:** {local(n.now)}"),
        "**👤 值班人员:** 暂无",
        f"**📝 报警事件:** 节点 {n.host} 使用率过高，当前：{n.value}%",
        f"[查看事件](http://w8t.example/faultCenter/detail/fc-1?tab=1&query={n.rule})",
    )
    title = n.either("【报警中】- WatchAlert 业务系统 🔥", "【已恢复】- WatchAlert 业务系统 ✨")
    return card(title, n.either("red", "green"), body, RULE, note("🧑‍💻 WatchAlert - 值班组"))


def jenkins(n):
    """The job's next failed build counts as a repeat, and its next good one as the recovery."""
    job = f"https://ci.example/job/{n.rule}-{n.host}/"
    status = n.either("<font color='red'>Failure</font>", "<font color='green'>Success</font>")
    body = div(
        f"📋 **Task Name**: [{n.rule}-{n.host}]({job})",
        f"🔢 **Job Number**: [#{n.serial}]({job}{n.serial}/)",
        f"🌟 **Build Status**: {status}",
        f"🕐 **Build Duration**: {n.serial % 50} sec",
        "👤 **Executor**: timer",
    )
    links = buttons(Changelog=f"{job}{n.serial}/changes", Console=f"{job}{n.serial}/console")
    return card("📢 Jenkins Build Notice", n.either("red", "green"), body, links)


def bridge_with_fields(n):
    def fields(**values):
        cells = [
            {"text": {"tag": "lark_md", "content": f"**{key}**:\n{value}"}} for key, value in values.items()
        ]
        return {"tag": "div", "fields": cells}

    return card(
        n.either("🚨 告警触发", "✅ 告警已恢复"),
        n.either("red", "green"),
        fields(告警名称=n.rule, 严重等级="critical"),
        fields(涉及实例=f"{n.host}:9100"),
        RULE,
        div(f"**详情描述**:\n使用率已超过 85%，当前值 {n.value}%"),
        RULE,
        note(f"开始时间: {local(n.began)}"),
    )


def bridge_with_counts(n):
    member = div(
        "**Severity : **warning",
        f"**Instance : **{n.host}:9100",
        f"**AlertName : **{n.rule}",
        f"**Summary : **usage is {n.value}%",
        f"**Start : **{local(n.began)}",
        n.either("TO BE RESOLVED", f"**End : **{local(n.now)}"),
    )
    title = f"[node] {n.either('故障(1) warning', '恢复(1)')}"
    return card(title, n.either("yellow", "green"), div("**Servers**", f"[{n.host}] : 1"), RULE, member)


def sentry_text(n):
    link = f"https://sentry.example/acme/shop/issues/{sum(map(ord, n.rule + n.host))}/"
    return None if n.ok else text(f"shop: {n.rule}Error from {n.host}. More is at {link}")


def zabbix_in_markdown(n):
    return text(
        f"## {n.either('ATTENTION', 'RECOVERED')}",
        "**Severity**: High",
        f"**HostName**:  {n.host}",
        f"**AlertName**:  {n.rule}",
        f"**Status**:  {n.either('PROBLEM', 'OK')}",
        f"**Time**:  {local(n.began, '%Y.%m.%d %H:%M:%S')}",
        f"**EventID**:  {n.outage}",
        "## Detail",
        f"**Space used**: {n.value} %",
    )


FORMATS = [
    hertzbeat,
    watchalert,
    jenkins,
    bridge_with_fields,
    bridge_with_counts,
    sentry_text,
    zabbix_in_markdown,
]
