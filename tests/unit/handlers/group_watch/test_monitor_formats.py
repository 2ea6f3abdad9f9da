"""What each adapter reads in its sender's posts."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from core.errors import Refusal
from handlers.group_watch.monitors.formats import fields
from handlers.group_watch.monitors.formats.recognition import read_post
from handlers.group_watch.monitors.instructions import ZABBIX_PARAMETERS, ZABBIX_SCRIPT
from handlers.group_watch.monitors.report import ChatMessage, Source
from tests.support.monitors import alert, bodies, group_of

SOURCE = Source(monitor_id=1, monitor_name="prod", chat_id="oc_ops")
START = datetime(2027, 1, 4, tzinfo=UTC)


def read(body):
    (entry,) = read_post(body, SOURCE)
    return entry


def links_of(one):
    return {link.kind: link.url for link in one.links}


@pytest.mark.parametrize(
    ("sender", "title", "subject", "summary", "severity"),
    [
        ("grafana", "Slow search", "search-3", "A=2.75, C=1", "warning"),
        ("nightingale", "内存使用率过高", "pay-02", "连续三分钟高于 90%\nvalue=93.1", "critical"),
        ("uptime_kuma", "Shop", "https://shop.example.com/health", "No answer in 48 s", "critical"),
        ("json", "Backup failed", "db-1", "No room on /backups", "critical"),
    ],
)
def test_a_firing_and_its_recovery(sender, title, subject, summary, severity):
    firing, recovery = read(bodies(sender)["firing"]), read(bodies(sender)["recovery"])
    (fired,), (recovered,) = firing.alerts, recovery.alerts
    assert (firing.format, firing.title, firing.is_firing, recovery.is_firing) == (sender, title, True, False)
    assert (fired.subject, fired.summary, fired.severity) == (subject, summary, severity)
    assert (firing.key, fired.identity) == (recovery.key, recovered.identity)
    assert fired.started_at.replace(microsecond=0) == START and fired.ended_at is None
    assert recovered.ended_at == START + timedelta(minutes=9)
    assert not any(name.startswith("__") for name in fired.labels)


def test_alertmanagers_captured_posts():
    posts = {name: read(body) for name, body in bodies("alertmanager").items()}
    assert {(post.key, post.title) for post in posts.values()} == {('{}:{alertname="DiskFull"}', "DiskFull")}
    partial = posts["partial_recovery"]
    assert partial.is_firing and not posts["full_recovery"].is_firing
    assert [(one.subject, one.is_firing, bool(one.ended_at)) for one in partial.alerts] == [
        ("db-1", True, False),
        ("db-2", False, True),
    ]
    first, again = posts["firing"].alerts[0], posts["new_firing"].alerts[0]
    assert first.identity == again.identity and first.started_at < again.started_at
    assert links_of(first).keys() == {"source", "runbook"} and posts["truncated"].omitted == 1


def test_a_subject_has_what_differs_within_its_group():
    report = read(group_of(alert(mount="/", team="db"), alert(mount="/data", team="db", name="Inodes")))
    assert [one.subject for one in report.alerts] == ["web-1, /", "web-1, /data"]
    assert report.title == "HighErrorRate, Inodes"


def test_a_post_without_a_group_or_fingerprints_keeps_its_alerts_apart():
    reports = read_post({"alerts": [alert(host) | {"fingerprint": ""} for host in "ab"]}, SOURCE)
    assert len({report.key for report in reports}) == 2


def test_a_group_past_the_limit_is_cut_and_says_so(monkeypatch):
    monkeypatch.setattr(fields, "MAX_ALERTS", 1)
    report = read(group_of(alert("a", firing=False), alert("b"), truncatedAlerts=2))
    assert (len(report.alerts), report.omitted, report.is_firing) == (1, 3, True)
    with pytest.raises(Refusal, match="over 1 alerts"):
        read_post([bodies("json")["firing"]] * 2, SOURCE)


def test_uptime_kumas_other_posts():
    posts = bodies("uptime_kuma")
    assert read({"data": json.dumps(posts["firing"])}) == read(posts["firing"])
    (port,) = read(posts["port"]).alerts
    assert (port.subject, port.links, port.severity) == ("mq-01", [], None)
    assert read(posts["certificate"]).text == posts["certificate"]["msg"]


def test_what_a_script_types_loosely_reads_as_clean_input_does():
    clean = read({"status": "resolved", "title": "Disk", "severity": "critical"})
    assert read({"status": " Ｒesolved", "title": " Disk\n", "severity": "P1", "started_at": "soon"}) == clean


@pytest.mark.parametrize("field", ["id", "title", "subject"])
def test_long_names_that_begin_alike_stay_apart(field):
    one, other = (read({"status": "firing", "title": "a"} | {field: "x" * 900 + end}) for end in "12")
    assert one.key != other.key and len(one.key) <= fields.MAX_IDENTITY_CHARACTERS


@pytest.mark.parametrize(
    "url", ["javascript:alert(1)", "lark://open", "https://", "http://a b", "http://a/\n1", 7]
)
def test_only_a_web_address_is_a_link(url):
    assert read({"status": "firing", "title": "a", "url": url}).alerts[0].links == []


def test_a_custom_bot_may_share_only_its_own_group():
    own = read(bodies("custom_bot")["share_chat"])
    other = read({"msg_type": "share_chat", "content": {"share_chat_id": "oc_board"}})
    assert (own.msg_type, own.content, other.msg_type) == ("share_chat", {"chat_id": "oc_ops"}, "text")


def test_a_card_too_large_for_feishu_is_read_as_text():
    message = read(
        {"msg_type": "interactive", "card": {"elements": [{"tag": "markdown", "content": "x" * 40_000}]}}
    )
    assert isinstance(message, ChatMessage) and message.content == {"text": "x" * 40_000}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (None, "is empty"),
        ("disk is full", "not valid JSON"),
        (7, "not a JSON object"),
        ({"ruleId": 1, "state": "ok"}, "its fields: 'ruleId, state'"),
        ({"alerts": []}, "Alertmanager, but has no usable `alerts`"),
        ({"is_recovered": False}, "`hash`"),
        ({"heartbeat": {"status": 0}}, "`monitor.id`"),
        ({"title": "Disk", "status": "okay"}, "must be firing, resolved or test"),
        (
            [{"title": "a", "status": "firing"}, {"status": "firing"}],
            "Item 2 of the list: `title` is missing",
        ),
        ({"msg_type": "audio"}, "`msg_type` must be"),
        ({"msg_type": "interactive"}, "`card` is missing"),
        ({"msg_type": "text", "content": {"text": "x" * 150_000}}, "does not fit"),
    ],
)
def test_an_unreadable_body_is_refused_with_its_cause(body, cause):
    with pytest.raises(Refusal, match=cause):
        read_post(body, SOURCE)


ZABBIX_STAND_IN = """
function HttpRequest() {}
HttpRequest.prototype = {addHeader() {}, getStatus: () => 200, post: (url, body) => console.log(body)};
new Function("value", "HttpRequest", process.argv[1])(process.argv[2], HttpRequest);
"""


@pytest.mark.skipif(not shutil.which("node"), reason="Node.js stands in for Zabbix's JavaScript engine")
def test_the_zabbix_script_posts_what_we_read():
    def posted(**macros):
        command = ["node", "-e", ZABBIX_STAND_IN, ZABBIX_SCRIPT, json.dumps(ZABBIX_PARAMETERS | macros)]
        body = subprocess.run(command, capture_output=True, check=True).stdout
        return read(json.loads(body)) if body else None

    problem = {"id": "5501", "title": "High load", "host": "db-1", "severity": "4", "update": "0"}
    firing, recovery = posted(**problem, value="1"), posted(**problem, value="0")
    assert (firing.key, firing.is_firing, firing.alerts[0].severity) == ("5501", True, "critical")
    assert (recovery.key, recovery.is_firing) == ("5501", False) and firing.is_one_firing
    assert posted(**problem | {"update": "1"}, value="1") is None
    assert posted().sender == "Zabbix"


def test_grafanas_alert_of_missing_data_names_its_rule():
    one = alert() | {"labels": {"alertname": "DatasourceNoData", "rulename": "Slow search"}}
    assert read(group_of(one, orgId=1)).alerts[0].subject == "Slow search"
