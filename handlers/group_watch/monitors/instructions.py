"""The lines to paste into each sender, so that it posts to a monitor's URL."""

import json
from dataclasses import dataclass

from core.language import LocalizedText, joined

ALERTMANAGER = LocalizedText(
    en="Add this to alertmanager.yml, and name the receiver in a route:",
    zh="把下面的内容写入 alertmanager.yml，并在路由里使用这个 receiver：",
)
RECEIVER = """\
receivers:
  - name: larkwatch
    webhook_configs:
      - url: {url}
        send_resolved: true"""
GRAFANA = LocalizedText(
    en="Under Alerting, add a contact point with the integration Webhook and this URL:",
    zh="在「警报」里新建联络点，集成选 Webhook，URL 填：",
)
NIGHTINGALE = LocalizedText(
    en="In a notification rule, choose the medium Callback, with this URL:",
    zh="在通知规则里，通知媒介选 Callback，回调地址填：",
)
UPTIME_KUMA = LocalizedText(
    en="Set up a notification of the type Webhook, with this Post URL:",
    zh="新建一个 Webhook 类型的通知，Post URL 填：",
)
ZABBIX = LocalizedText(
    en="Create a media type of the type Webhook, with these parameters and this script:",
    zh="新建一个 Webhook 类型的媒介，参数和脚本如下：",
)
ZABBIX_PARAMETERS = {
    "id": "{EVENT.ID}",
    "value": "{EVENT.VALUE}",
    "update": "{EVENT.UPDATE.STATUS}",
    "severity": "{EVENT.NSEVERITY}",
    "title": "{EVENT.NAME}",
    "host": "{HOST.NAME}",
    "summary": "{EVENT.OPDATA}",
    "link": "{TRIGGER.URL}",
}
# Its Test button leaves the macros as they are, and so posts the status `test`.
ZABBIX_SCRIPT = """\
var p = JSON.parse(value), request = new HttpRequest();
if (p.update === '1') return 'OK';
request.addHeader('Content-Type: application/json');
var answer = request.post(p.url, JSON.stringify({
  sender: 'Zabbix', id: p.id, id_is_unique: true,
  title: p.title, subject: p.host, summary: p.summary, url: p.link,
  status: {'1': 'firing', '0': 'resolved'}[p.value] || 'test',
  severity: ['info', 'info', 'warning', 'warning', 'critical', 'critical'][p.severity]
}));
if (request.getStatus() !== 200) throw 'larkwatch: ' + answer;
return 'OK';"""
SCRIPT = "curl --retry 5 --fail-with-body {url} \\\n  -d '{body}'"
EXAMPLE = {"id": "backup-db-1", "status": "firing", "title": "Backup failed", "subject": "db-1"}
FROM_A_SCRIPT = LocalizedText(
    en="Post this from a script, and later the same with the status resolved:",
    zh="在脚本里这样推送，恢复时把 status 改为 resolved 再推送一次：",
)
CUSTOM_BOT = LocalizedText(
    en="In any sender that posts to a Feishu custom bot, replace that bot's URL with:",
    zh="原本向飞书自定义机器人推送的系统，把机器人的 Webhook 地址换成：",
)


@dataclass(frozen=True)
class Instruction:
    where: LocalizedText
    to_paste: tuple[str, ...]

    @property
    def text(self) -> LocalizedText:
        return joined([self.where, "\n\n".join(self.to_paste)])

    @property
    def markdown(self) -> LocalizedText:
        return joined([self.where, *(f"```\n{lines}\n```" for lines in self.to_paste)])


def instructions_for(url: str, custom_bot_url: str) -> dict[str, Instruction]:
    """By the sender's name."""
    parameters = "\n".join(f"{name:<10}{value}" for name, value in {"url": url, **ZABBIX_PARAMETERS}.items())
    return {
        "Alertmanager": Instruction(ALERTMANAGER, (RECEIVER.format(url=url),)),
        "Grafana": Instruction(GRAFANA, (url,)),
        "Nightingale": Instruction(NIGHTINGALE, (url,)),
        "Uptime Kuma": Instruction(UPTIME_KUMA, (url,)),
        "Zabbix": Instruction(ZABBIX, (parameters, ZABBIX_SCRIPT)),
        "curl": Instruction(FROM_A_SCRIPT, (SCRIPT.format(url=url, body=json.dumps(EXAMPLE)),)),
        "Feishu": Instruction(CUSTOM_BOT, (custom_bot_url,)),
    }
