"""The samples that the rules were written against."""

from tests.unit.handlers.group_watch.fingerprints.samples import Sample

_MEMBER = "Labels:\n- alertname = DiskFull\n- instance = {}:9100\n- severity = warning\nsummary: /data is {}% full\n"

SAMPLES = [
    Sample(
        "alertmanager",
        "[FIRING:1] HostCpuHigh (db-03:9100 node warning)\nseverity: warning\ninstance: db-03:9100\n"
        "description: CPU usage is 93.4% (threshold 85%) for 5m\nstartsAt: 2027-01-04T00:12:09.120Z\n"
        "Source: http://prom.example:9090/graph?g0.expr=cpu",
        "warning",
        [{"93.4": "97"}, {"for 5m": "for 1h5m"}],
        [{"FIRING:1": "RESOLVED", "\nSource": "\nendsAt: 2027-01-04T00:40:09Z\nSource"}],
        [
            {"db-03": "db-04"},
            {"9100": "9101"},
            {"00:12:09.120": "01:40:00.5"},
            {"85%": "90%"},
            {"warning": "critical"},
            {"CpuHigh": "CpuLow"},
        ],
    ),
    Sample(
        "alertmanager group",
        "[FIRING:2] DiskFull\nAlerts Firing:\n"
        + _MEMBER.format("10.0.3.7", 91)
        + _MEMBER.format("10.0.3.8", 88),
        "warning",
        [{"91%": "95%", "88%": "89%"}],
        [{"FIRING:2": "RESOLVED", "Alerts Firing": "Alerts Resolved"}],
        [
            {"10.0.3.8": "10.0.3.9"},
            {"/data": "/var"},
            {"FIRING:2": "FIRING:3", "88% full\n": "88% full\n" + _MEMBER.format("10.0.3.9", 90)},
            {"FIRING:2": "FIRING:1", "91% full\n": "91% full\nAlerts Resolved:\n"},
            {"8:9100\n- severity = warning": "8:9100\n- severity = critical"},
        ],
    ),
    Sample(
        "alertmanager group without its members",
        "[FIRING:2] TargetDown payments\nSome targets cannot be scraped\nsince: 08:10",
        None,
        [{}],
        others=[{"FIRING:2": "FIRING:7"}, {"payments": "search"}, {"08:10": "09:55"}],
    ),
    Sample(
        "kubernetes",
        "[CRITICAL] KubePodCrashLooping\nPod shop/cart-7d9f8b6c5-x2x9k has restarted 7 times in 10 minutes\n"
        "region: eu-west-1\nStatus: firing\n@Lin",
        "critical",
        [{"7 times": "12 times"}, {"@Lin": "@Sam"}],
        [{"Status: firing": "Status: resolved"}],
        [{"x2x9k": "q4w7z"}, {"west-1": "west-2"}, {"CRITICAL": "WARNING"}, {"firing": "not recovered"}],
    ),
    Sample(
        "probe",
        "[FIRING:1] ProbeFailed\nhttps://shop.example/api/v2/cart returned 502 after 1.3s\nTime: 2027/01/04 08:00",
        None,
        [{"1.3s": "870ms", "08:00": "08:30"}],
        [{"FIRING:1": "RESOLVED"}],
        [{"502": "503"}, {"/cart": "/pay"}, {"v2": "v3"}, {"shop.": "blog."}],
    ),
    Sample(
        "grafana",
        "[FIRING:1] Queue backlog Orders (orders-eu)\n**Firing**\nValue: A=18211, C=1\nLabels:\n"
        "- alertname = Queue backlog\n- service = orders-eu\n"
        "Silence: https://g.example/alerting/silence/new?matcher=alertname%3DQueue\n"
        "Panel: https://g.example/d/q1?from=1799020000000&to=1799023600000&viewPanel=4",
        None,
        [{"18211": "20977.5", "1799023600000": "1799029000000"}],
        [{"FIRING:1": "RESOLVED", "**Firing**": "**Resolved**", "A=18211, C=1": "A=12, C=0"}],
        [{"orders-eu": "orders-us"}, {"Queue backlog": "Queue stalled"}],
    ),
    Sample(
        "grafana, host only in the link",
        "[Alerting] p99 latency above 500ms\nlatency: 812 ms\n"
        "[Open](https://g.example/d/api?var-host=api-1&from=1799020000)",
        None,
        [{"812 ms": "1.2 s", "1799020000": "1799021111"}],
        [{"Alerting": "OK", "812": "90"}],
        [{"api-1": "api-2"}, {"500ms": "900ms"}, {"p99": "p50"}, {"Alerting": "No Data"}],
    ),
    Sample(
        "a status code as the value",
        "[FIRING:1] probe_http_status_code\ninstance: shop.example\nValue: 503",
        None,
        [{}],
        others=[{"503": "404"}],
    ),
    Sample(
        "sentry",
        "TimeoutError: upstream did not answer\nProject: checkout\nEnvironment: production\nLevel: error\n"
        "checkout/pay.py in charge at line 88\nEvents: 41\nUsers: 9\nEvent ID: 9f2c41d07be34a51a0c1d2e3f4a5b6c7\n"
        "Last seen: Jan 4, 2027 8:03:11 AM UTC\n"
        "[View on Sentry](https://sentry.example/org/issues/4411/events/9f2c41d07be34a51a0c1d2e3f4a5b6c7/)",
        "error",
        [{"9f2c41d0": "77aa0b13", "Events: 41": "Events: 1,204", "Users: 9": "Users: 230", "8:03": "9:47"}],
        [{"TimeoutError:": "[Resolved] TimeoutError:"}],
        [
            {"4411": "4412"},
            {"production": "staging"},
            {"Level: error": "Level: fatal"},
            {"line 88": "line 12"},
        ],
    ),
    Sample(
        "sentry metric",
        "Critical: Error rate in search\n1204 events in the last 10 minutes\nStarted: 2027-01-04 08:00:00 UTC",
        "critical",
        [{"1204": "2210"}],
        [{"Critical:": "Resolved:", "1204": "3"}],
        [{"Critical": "Warning"}, {"search": "login"}],
    ),
    Sample(
        "cloud monitor, in a sentence",
        "【云监控】云服务器ECS发生告警\n实例：web-prod-02（i-bp1f3k9）\n报警级别：严重\n"
        "CPU使用率平均值>=90%，当前值：96.31%，持续时间：3分钟\n时间：2027年1月4日 08:12:00\n"
        "[查看详情](https://console.example/s/Ab3dE9)",
        "critical",
        [{"96.31": "99", "3分钟": "1小时3分钟", "08:12": "09:12"}],
        [{"发生告警": "恢复正常", "96.31": "20.5"}],
        [{"prod-02": "prod-03"}, {"90%": "95%"}, {"严重": "紧急"}, {"CPU": "内存"}, {"发生告警": "未恢复"}],
    ),
    Sample(
        "cloud monitor, in fields",
        "告警通知\n告警状态：告警中\n告警策略：MySQL 连接数过高\n告警对象：cdb-8kq2 | 172.16.0.12:3306\n"
        "地域：广州三区\n"
        "告警内容：连接数 > 800个\n当前数据：912个\n触发时间：2027-01-04 08:00:00 (UTC+08:00)\n告警次数：3",
        None,
        [{"912": "1033", "次数：3": "次数：4", "08:00:00": "08:05:00"}, {"告警中": "未恢复"}],
        [{"告警通知": "恢复通知", "告警中": "已恢复", "告警次数：3": "持续时间：12分钟"}],
        [{"3306": "3307"}, {"三区": "四区"}, {"800": "900"}, {"告警中": "恢复失败"}],
    ),
    Sample(
        "nightingale",
        "S2 - Triggered - 磁盘空间不足\n级别状态: S2 Triggered\n监控指标: [ident=es-11 path=/data2]\n"
        "当次触发时值: 92.71\n当次触发时间: 2027-01-04 08:00:15\n告警持续时长: 4m 10s",
        "p2",
        [{"92.71": "94", "00:15": "30:15", "4m 10s": "34m 10s"}],
        [{"Triggered": "Recovered", "当次触发时值: 92.71\n当次触发时间": "恢复时间"}],
        [{"es-11": "es-12"}, {"data2": "data3"}, {"S2": "S1"}],
    ),
    Sample(
        "a level that is a number",
        "告警信息\n告警名称：订单接口错误率过高\n告警级别：2级\n"
        "描述：/api/order 最近5分钟错误率为12.5%，超过5%，状态码502",
        "p2",
        [{"12.5": "31"}],
        [{"告警信息": "恢复信息"}],
        [{"2级": "1级"}, {"502": "504"}, {"超过5%": "超过10%"}, {"/order": "/refund"}],
    ),
    Sample(
        "one line",
        "[P1] kafka consumer lag is 48210 on orders partition 3, trace_id=4bf92f3577b34da6",
        "p1",
        [{"48210": "51,977", "4bf92f35": "00aa17c2"}],
        [{"[P1]": "[P1][Recovered]"}],
        [{"partition 3": "partition 4"}, {"P1": "P0"}],
    ),
]
