import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handlers.group_watch.alerts.text.fingerprints import MAX_ALERT_CHARACTERS, parse_alert
from tests.unit.handlers.group_watch.fingerprints import further, tuning
from tests.unit.handlers.group_watch.fingerprints.samples import FORMS, judgements, score


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("sample", tuning.SAMPLES, ids=lambda sample: sample.name)
def test_repeats_recoveries_and_others_are_told_apart(sample, form):
    assert [(kind, what) for kind, is_right, what in judgements(sample, form) if not is_right] == []


def test_the_score_on_further_samples():
    expected = {"other": (117, 117), "repeat": (48, 51), "recovery": (35, 36), "severity": (36, 39)}
    assert score(further.SAMPLES) == expected


@pytest.mark.parametrize(
    ("template", "one", "other"),
    [
        ("Backup of shard {} failed", "3", "4"),
        ("shard {} errors are rising", "3", "4"),
        ("Gateway has {} errors", "502", "504"),
        ("Gateway failing, status code is {}", "502", "504"),
        ("Worker died, exit code {}", "137", "139"),
        ("{} pods are not ready in shop", "2", "9"),
        ("Cannot reach 10.0.0.1:{}", "22", "23"),
        ("Cannot reach fe80::{}", "10:22", "10:23"),
        ("Link down on 00:11:22:33:{}", "14:55", "14:56"),
        ("Host cache-{} is down", "5m", "6m"),
        ("Host {} is down", "10s", "11s"),
        ("Release {} is failing", "2027.01.04", "2027.01.05"),
        ("Volume {}-9c1e-4b7a-8a55-0d3c2f1e9b77 is degraded", "3f2a9c10", "4f2a9c10"),
        ("{} load average is high on web", "1m", "15m"),
        ("Certificate expires in less than {} days", "30", "7"),
        ("Disk on web is past the {} threshold", "80%", "95%"),
        ("Disk on web\nThreshold\n{}", "80%", "95%"),
        ("Disk on web\nwarning threshold (percent): {}", "80%", "95%"),
        ("磁盘使用率达到{}以上", "80%", "95%"),
        ("机房{}号交换机离线", "3", "4"),
        ("订单库{}分片延迟", "3", "4"),
        ("Windows audit failure\nEvent ID: {}", "4625", "4740"),
        ("Login failed for {}", "@mei", "@lin"),
        ("[{}] bucket is unreachable", "S3", "S2"),
        ("Job failed\nservice: batch\n[{} failed, see details](https://ci.example/1)", "etl", "sync"),
        ("Probe failed\nservice: web\nSource: https://{}.example/health", "shop", "blog"),
        ("Error budget burning on web\nwindow: {}", "1h", "6h"),
        ("Interface down\nhost: sw-1\nport count {}", "Gi0/1", "Gi0/2"),
    ],
)
def test_what_only_looks_like_a_measurement_identifies(template, one, other):
    first, second = parse_alert(template.format(one)), parse_alert(template.format(other))
    assert first.fingerprint and first.fingerprint != second.fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[image image_key=img_v3_1 message_id=om_1]",
        "Look at this one\n[image image_key=img_v3_1 message_id=om_1]",
        "[card]",
        "[card]\nProduction database alert",
        "[card]\nProduction database alert\n[image in a card]",
        "[unreadable interactive message]",
        "[forwarded messages, not shown]",
        "[FIRING:1] 2027-01-04 08:00:00 97%",
        "【严重】告警通知\n时间：08:00",
        "New alert https://monitor.example/events/12345",
        pytest.param("db-03 is down\n" * 3000, id="too long to read whole"),
    ],
)
def test_too_little_to_go_on(text):
    assert parse_alert(text).fingerprint is None


@pytest.mark.parametrize(
    "text",
    [
        "db-03 has not recovered",
        "db-03 is not yet back to normal",
        "Recovery failed: db-03",
        "Recovery: failed on db-03",
        "[Resolved] db-03\nThe replica is still down",
        "db-03 未恢复",
        "db-03 尚未恢复正常",
        "db-03 部分已恢复",
        "【恢复】db-03 恢复失败",
        "db-03 is down\nYou will be told when it is resolved",
        "db-03 is down, tell me when it is resolved",
        "db-03 宕机，请确认是否已恢复",
        "db-03 宕机，预计10分钟后恢复正常",
        "Disk check\n[OK] db-04\n[FAIL] db-03",
        "Hostname db-03 could not be resolved",
    ],
)
def test_no_recovery(text):
    assert not parse_alert(text).is_recovery


@pytest.mark.parametrize(
    "unit",
    [
        *"1[(<* \n:@-a中\ufdfa",
        "1.",
        "1,",
        "1m",
        "1% ",
        "1 ",
        "[a](",
        "http://",
        "value: ",
        "[button: ",
        "a:\n",
    ],
)
def test_nasty_input_is_read_quickly(unit):
    began = time.process_time()
    parse_alert(unit * (MAX_ALERT_CHARACTERS // len(unit)))
    assert time.process_time() - began < 1  # Quadratic work on this much takes many seconds.


@given(st.text(st.characters(exclude_categories=())))
def test_another_host_never_matches_whatever_else_is_said(noise):
    one, other = (parse_alert(f"Disk is full on db-0{number}\n{noise}") for number in (3, 4))
    assert one.fingerprint is None or one.fingerprint != other.fingerprint
