"""The formats that the rules were written against."""

from tests.support.alert_formats.notification import RULE, buttons, card, div, iso, local, note, post, text

N9E = "https://n9e.example"


def nightingale_text(n):
    return text(
        f"级别状态: S3 {n.either('Triggered', 'Recovered')}",
        f"规则名称: {n.rule}",
        f"监控指标: [ident={n.host} team=infra]",
        n.either(f"触发时间: {local(n.now)}\n触发时值: {n.value}", f"恢复时间：{local(n.now)}"),
        f"发送时间: {local(n.now)}",
        f"事件详情: {N9E}/share/alert-his-events/{n.serial}",
        f"屏蔽1小时: {N9E}/alert-mutes/add?__event_id={n.serial}",
    )


def nightingale_card(n):
    body = div(
        "**告警集群:** prod-east",
        f"**级别状态:** S2 {n.either('Triggered', 'Recovered')}",
        f"**告警名称:** {n.rule}",
        f"**事件标签:** [ident={n.host} team=infra]",
        f"**{n.either('触发时间', '恢复时间')}:** {local(n.now)}",
        n.either(f"**发送时间:** {local(n.now)}\n**触发时值:** {n.value}", None),
        f"**告警描述:** **{n.either('先看看最近的变更', '服务已恢复')}**",
        f"[事件详情]({N9E}/share/alert-his-events/{n.serial})|[屏蔽1小时]({N9E}/alert-mutes/add?__event_id={n.serial})"
        f"|[查看曲线]({N9E}/metric/explorer?__event_id={n.serial}&mode=graph)",
    )
    return card(f"🔔 {n.rule}", n.either("red", "green"), body)


def nightingale_card_with_duration(n):
    body = div(
        f"**级别状态:** S1 {n.either('Triggered', 'Recovered')}",
        f"**告警名称:** {n.rule}",
        f"**事件标签:** [ident={n.host}]",
        f"**{n.either('触发时间', '恢复时间')}:** {local(n.now)}",
        n.either(f"**发送时间:** {local(n.now)}\n**触发时值:** {n.value}", None),
        f"**持续时长**: {n.lasted}",
        n.either(None, "**告警描述:** **服务已恢复**"),
        f"[事件详情]({N9E}/share/alert-his-events/{n.serial})|[屏蔽1小时]({N9E}/alert-mutes/add?__event_id={n.serial})",
    )
    return card(f"🔔 {n.rule}", n.either("red", "green"), body)


def nightingale_in_english(n):
    return text(
        f"Level Status: S2 {n.either('Triggered', 'Recovered')}",
        f"Rule Name: {n.rule}",
        f"Metrics: [ident={n.host}]",
        f"Annotations:\nsummary: fill:{n.value} %",
        n.either(f"Trigger Time: {local(n.now)}\nTrigger Value: {n.value}", f"Recovery Time: {local(n.now)}"),
        f"Send Time: {local(n.now)}",
        f"Event Details: {N9E}/share/alert-his-events/{n.serial}",
        f"Mute for 1 Hour: {N9E}/alert-mutes/add?__event_id={n.serial}",
    )


def prometheusalert(n):
    body = div(
        f"**[Prometheus{n.either('告警', '恢复')}信息](http://prom.example:9090/graph?g0.expr={n.rule}&g0.tab=1)**",
        f"*[{n.rule}](http://am.example:9093)*",
        "告警级别：3",
        f"开始时间：{iso(n.began)}",
        f"结束时间：{n.either('0001-01-01T00:00:00Z', iso(n.now))}",
        f"故障主机IP：{n.host}:9100",
        f"**{n.host} 的使用率已达 {n.value}%**",
    )
    return card("PrometheusAlert", n.either("red", "green"), body, RULE, note("PrometheusAlert"))


def grafana_through_prometheusalert(n):
    """Its "start" is the time of sending, so a repeat cannot be told from a new outage."""
    body = div(
        f"**[Grafana{n.either('告警', '恢复')}信息](https://grafana.example/d/a1/hosts?viewPanel=2)**",
        f"*{n.rule} {n.host}*",
        "告警级别：严重",
        f"开始时间：{local(n.now)}",
        "**请值班同学看一下面板**",
    )
    return card("PrometheusAlert", "red", body, RULE, note("PrometheusAlert"))


def grafana(n):
    began, until = (int(moment.timestamp() * 1000) for moment in (n.began, n.now))
    return text(
        f"[{n.either('FIRING:1', 'RESOLVED')}] {n.rule} Hosts ({n.host})",
        f"**{n.either('Firing', 'Resolved')}**",
        "",
        f"Value: B={n.value}, C={n.either(1, 0)}",
        f"Labels:\n - alertname = {n.rule}\n - grafana_folder = Hosts\n - instance = {n.host}",
        "Annotations:\n - summary = It has stayed over its limit",
        "Source: https://grafana.example/alerting/grafana/fd3k2/view?orgId=1",
        f"Silence: https://grafana.example/alerting/silence/new?matcher=instance%3D{n.host}",
        f"Panel: https://grafana.example/d/a1?from={began - 3_600_000}&orgId=1&to={until}&viewPanel=2",
    )


def zabbix(n):
    stamp = "%H:%M:%S on %Y.%m.%d"
    return text(
        n.either(f"Problem: {n.rule}", f"Resolved in {n.lasted}: {n.rule}"),
        n.either(
            f"Problem started at {local(n.began, stamp)}",
            f"Problem has been resolved at {local(n.now, stamp)}",
        ),
        f"Problem name: {n.rule}",
        n.either(None, f"Problem duration: {n.lasted}"),
        f"Host: {n.host}",
        "Severity: Average",
        n.either(f"Operational data: {n.value} %", None),
        f"Original problem ID: {n.outage}",
    )


def zabbix_with_a_status(n):
    return post(
        f"{n.either('Problem', f'Resolved in {n.lasted}')}: {n.rule}",
        f"status:{n.either('PROBLEM', 'OK')}",
        f"hostname:{n.host}",
        "severity:High",
        f"event_id:{n.outage + 100_000}",
        f"event_opsdata:fill:{n.value} %",
    )


def uptime_kuma(n):
    body = div(
        f"**Message**: {n.either('connect ECONNREFUSED 10.2.0.7:5672', '200 - OK')}",
        f"**Ping**: {n.either('N/A', '14 ms')}",
        f"**Time (Asia/Shanghai)**: {local(n.now)}",
    )
    return card(
        f"UptimeKuma Alert: [{n.either('Down', 'UP')}] {n.rule} {n.host}", n.either("red", "green"), body
    )


def alertmanager_bridge(n):
    body = div(
        f"**{n.host} is over its limit**",
        f"usage is {n.value}% [操作手册](https://wiki.example/runbooks/{n.rule})",
        f"{local(n.began)} ~ {n.either('TO BE RESOLVED', local(n.now))}",
    )
    title = f"{n.rule} [1] {n.either('Firing', 'Resolved')}"
    return card(title, n.either("red", "green"), body, RULE, note("group: infra"))


def sentry_plugin(n):
    link = f"https://sentry.example/acme/shop/issues/{sum(map(ord, n.rule + n.host))}/events/{n.serial}/"
    row = [
        {"tag": "text", "text": f"{n.rule}Error: no answer from {n.host} "},
        {"tag": "a", "text": "href", "href": link},
    ]
    return None if n.ok else post("New alert from shop", row)


def sentry_relay(n):
    link = f"https://sentry.example/acme/issues/{sum(map(ord, n.rule + n.host))}/events/{n.serial:032x}/"
    elements = (
        div("**项目**: shop", "**环境**: production", "**级别**: ERROR"),
        div(f"**标题**: {n.rule}Error: no answer from {n.host}", "**位置**: cart.views in pay"),
        RULE,
        buttons(查看详情=link),
        note(f"时间: {local(n.now)}"),
    )
    return None if n.ok else card("🟠 Sentry Issue Alert", "red", *elements)


FORMATS = [
    nightingale_text,
    nightingale_card,
    nightingale_card_with_duration,
    nightingale_in_english,
    prometheusalert,
    grafana_through_prometheusalert,
    grafana,
    zabbix,
    zabbix_with_a_status,
    uptime_kuma,
    alertmanager_bridge,
    sentry_plugin,
    sentry_relay,
]
