from datetime import timedelta

import pytest

from handlers.group_watch.alerts.text.comparison import is_about_another, is_recovery_of, is_repeat
from handlers.group_watch.alerts.text.fingerprints import parse_alert


def read(template, pair):
    return [parse_alert(template.format(one)) for one in pair.split("|")]


@pytest.mark.parametrize(
    ("template", "pair"),
    [
        ("Probe: [{}] mq-01", "Down|UP"),
        ("[mq-01] [{}] broker", "🔴 Down|✅ Up"),
        ("Monitor is {}: shop (https://shop.example)", "DOWN|UP"),
        ("shop.example is {}", "down|up again"),
        ("Backlog [1] {}", "Firing|Resolved"),
        ("{}: backlog", "Problem|Resolved in 9m 5s"),
        ("Backlog\n> - Status: {}\n> - Host: mq-01", "firing|resolved"),
        ("S3 {}\nBacklog on mq-01", "Triggered|Recovered"),
        ("{}: backlog on mq-01", "PROBLEM|RECOVERY"),
        ("** {} Host Alert: mq-01 **", "PROBLEM|RECOVERY"),
        ("Monitoring\n[{}](https://prom.example/graph)\nBacklog on mq-01", "Firing|Resolved"),
        ("告警通知\n[Prometheus{}信息](https://prom.example/graph)\nmq-01 消息积压", "告警|恢复"),
        ("告警通知\n状态：{}\n主机：mq-01", "告警中|已恢复"),
        ("{} Backlog on mq-01", "🔥|✅"),
        ("{} Backlog on mq-01", "❌|✔️"),
        ("Backlog on mq-01 {}", "🔴|🟢"),
        ("[S3 {}] Backlog on mq-01", "Triggered|Recovered"),
        ("运维\n[阿里云{}信息](https://prom.example/graph)\nmq-01 消息积压", "告警|恢复"),
        ("Monitor is {}", "DOWN: mq-01. Reason: timeout|UP: mq-01. It was down for 5 minutes and 3 seconds."),
        ("{}] Backlog on mq-01", "😱 [FIRING|🎉 [RESOLVED"),
        ("[{}", "FIRING] Backlog on mq-01|RESOLVED] Backlog on mq-01. No action is needed."),
        ("[{}", "FIRING] Backlog\nhost: mq-01|RESOLVED] Backlog\nhost: mq-01\nThe queue has drained."),
        ("[{}", "FIRING] Backlog\nhost: mq-01\nAdd consumers|RESOLVED] Backlog\nhost: mq-01"),
        ("[{}", "FIRING] Backup failed on db-01|RESOLVED] Backup succeeded on db-01"),
        ("【{}", "告警】消息积压\n主机：mq-01\n请扩容消费者|恢复】消息积压\n主机：mq-01\n服务已恢复正常"),
    ],
)
def test_a_recovery(template, pair):
    alert, recovery = read(template, pair)
    assert not alert.is_recovery and is_recovery_of(alert, recovery)
    assert not is_repeat(alert, recovery, timedelta())


@pytest.mark.parametrize(
    ("alert", "other"),
    [
        ("[FIRING] Backlog\nhost: mq-01", "[RESOLVED] Backlog\nhost: mq-02"),
        ("[FIRING] Backlog\nhost: web", "[RESOLVED] Backlog\nhost: api"),
        ("[FIRING] Backlog\nhost: web", "[RESOLVED] Backlog"),
        ("[FIRING] Backlog", "[RESOLVED] Backlog\nhost: web"),
        (
            "[FAILED] Deploy\nhttps://ci.example/shop/builds/1",
            "[OK] Deploy\nhttps://ci.example/billing/builds/2",
        ),
        ("Disks\n🔴 db-01\n🔴 db-02", "✅ Disks\n🔴 db-01\n🟢 db-02"),
        ("[FIRING] Backlog\nhost: mq-01", "[RESOLVED] Latency\nhost: mq-01"),
        ("[FIRING] Backlog\norders is stuck", "[RESOLVED] Backlog\nlogin is back to normal"),
        ("[FIRING] Backlog\npartition 3", "[RESOLVED] Backlog\npartition 4"),
        ("[FIRING] Backlog on mq-01", "[RESOLVED] Backlog on mq-01. But its replica crashed."),
        ("[FIRING:2] Backlog\nat mq-01\nat mq-02", "[RESOLVED] Backlog\nat mq-01"),
        ("Backlog [2] Firing\nmq-01\nmq-02", "Backlog [1] Firing [1] Resolved\nmq-01\nmq-02"),
        ("[FIRING:2] Backlog\nmq-01\nmq-02", "[FIRING:1, RESOLVED:1] Backlog\nmq-01\nmq-02"),
        ("[告警] mq-01\n[告警] mq-02", "[告警] mq-01\n[恢复] mq-02"),
        ("Backlog on mq-01", "Backlog on mq-01\nHealth check: OK"),
        ("Backlog on mq-01 is DOWN", "Backlog on mq-01 is NOT OK"),
        ("Latency of shop-api", "Latency of shop-api is UP 40%"),
    ],
)
def test_not_its_recovery(alert, other):
    assert not is_recovery_of(parse_alert(alert), parse_alert(other))


@pytest.mark.parametrize(
    ("template", "pair"),
    [
        ("Backlog on mq-01\n[Mute](https://n9e.example/mutes/add?__event_id={})", "5501|5562"),
        ("Backlog on mq-01\nhttps://n9e.example/alert-his-events/{}", "7|12"),
        ("Disk on db-03 fill:{} %", "91.3|94.8"),
        ("Disk on db-03 used={}GiB", "91|94"),
        ("API on web-1 took {}", "5s|1m"),
        ("Backlog on mq-01\nTime: {}", "2027-01-04 23:55:00|2027-01-05 00:00:00"),
        (
            "Backlog on mq-01\nPanel: https://g.example/d/a?from=1799020800000&to={}",
            "1799024400000|1799024700000",
        ),
        ("{} backlog on mq-01", "2027-01-04 08:00:00|2027-01-04 08:05:00"),
    ],
)
def test_a_repeat(template, pair):
    assert is_repeat(*read(template, pair), timedelta(minutes=5))


@pytest.mark.parametrize(
    ("template", "pair"),
    [
        ("Deploy failed, Host: ci-1\n[Details](https://ci.example/{})", "shop/builds/1|billing/builds/2"),
        ("Deploy failed\nHost: ci-1\n[查看详情](https://ci.example/s/{})", "Ab3dE9|Zk81qq"),
        ("Deploy failed\nhttps://ci.example/shop/builds/{}", "1|2"),
        ("Load failed\nhttps://etl.example/run?from={}", "2025-12-27|2025-12-28"),
        ("Partition {} is missing", "2025-12-27|2025-12-28"),
        ("Load failed\ndate: {}", "2025-12-27|2025-12-28"),
        ("Load failed for {}", "2025-12-27 01:00|2025-12-27 02:00"),
        ("分区 {} 缺失，任务失败", "2025年12月27日|2025年12月28日"),
        ("The {} backup failed", "02:00|14:00"),
        ('Job "sync {}" failed', "5m|1h"),
        ("sync {} failed", "5m|1h"),
        ("Failed\njob: sync {}", "5m|1h"),
        ("Rollup for {} failed", "5m|1h"),
        ("Load failed\nDate: {} 00:00:00", "2025-12-27|2025-12-28"),
        ("Rollup to {} failed", "5m|1h"),
        ("Downsample failed for {}", "5m|1h"),
        ("SLO burn rate {} on shop-api", "5m|1h"),
        ("Backlog on mq-01\nPanel: https://g.example/d/a?from={}", "1799020800000|1799021100000"),
        ("[mq-01] [🔴 Down] timeout\nTime: {}", "08:00:00|08:05:00"),
        ("Cleanup failed\nretention: {}", "7d|30d"),
        ("Volume of {} is degraded", "10GB|20GB"),
        ("Canary {} failed on shop", "10%|50%"),
        ("Probe of mq-01\nvalue: {}", "0|1"),
        ("{} Backlog on mq-01", "🟡|🔴"),
        ("Backlog on mq-01\nstartsAt: 2027-01-04T00:{}:00Z", "10|14"),
        ("Backlog on mq-01\nOriginal problem ID: {}", "81|85"),
        ("Backlog on mq-01\nDuration: {}", "10s|20s"),
    ],
)
def test_not_a_repeat(template, pair):
    assert not is_repeat(*read(template, pair), timedelta(minutes=5))


@pytest.mark.parametrize(
    ("alert", "message", "is_another"),
    [
        ("db-01 is down", "db-02 is down", True),
        ("[FIRING] DiskFull on db-01", "[FIRING] QueueStuck on db-01", True),
        ("[FIRING] DiskFull on db-01", "[RESOLVED] DiskFull on db-02", True),
        ("payments is down", "search is down", True),
        ("payments is down", "payments answers", False),
        ("db-01 is down", "db-01 answers, see INC-12", False),
        ("[FIRING] DiskFull on db-01", "All clear", False),
        ("[FIRING] DiskFull on db-01", "Alles gut", False),
        ("db-01: TimeoutError", "Sorted, see INC-12", False),
        ("db-01 failed, see https://ci.example/1", "db-01 ya no da error, https://ci.example/2", False),
        ("[FIRING:2] DiskFull\ndb-01\ndb-02", "[FIRING:2] DiskFull\ndb-01\ndb-03", False),
    ],
)
def test_a_message_of_the_same_app_is_about_another_subject_only_if_that_is_sure(alert, message, is_another):
    assert is_about_another(parse_alert(alert), parse_alert(message), same_sender=True) == is_another
