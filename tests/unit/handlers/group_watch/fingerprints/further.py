"""Further invented samples, of which the rules get a few wrong, on the safe side."""

from tests.unit.handlers.group_watch.fingerprints.samples import Sample

SAMPLES = [
    Sample(
        "alertmanager relay",
        "🔥 [FIRING:1] RedisMemoryHigh\nAlert: Redis memory is nearly exhausted\nSeverity: critical\n"
        "Instance: redis-2.cache.svc:6379\nDetails: used 14.2GiB of 16GiB\nStarted: 2027-02-11 21:04:55 +0800 CST",
        "critical",
        [{"14.2": "15.1"}, {"14.2GiB": "15.1GiB"}],
        [{"🔥 [FIRING:1]": "✅ [RESOLVED]"}],
        [{"redis-2": "redis-3"}, {"6379": "6380"}, {"critical": "warning"}],
    ),
    Sample(
        "alertmanager, rule annotations",
        "[FIRING:1] PostgresReplicationLag prod\nsummary: Replica pg-7 is behind\n"
        "description: Lag is greater than 30s\nVALUE = 184.20331\nLABELS = map[instance:pg-7:9187 job:postgres]",
        None,
        [{"184.20331": "402.9"}],
        [{"FIRING:1": "RESOLVED", "184.20331": "31.5"}],
        [{"pg-7": "pg-8"}, {"30s": "300s"}, {"prod": "staging"}],
    ),
    Sample(
        "alertmanager group in Chinese",
        "Prometheus 告警通知\n告警类型：NodeMemory\n告警级别：warning\n故障主机：10.8.1.21\n"
        "告警详情：内存使用率 91.2%\n"
        "故障时间：2027-02-11 09:00:30\n告警类型：NodeMemory\n告警级别：warning\n故障主机：10.8.1.22\n"
        "告警详情：内存使用率 88.0%\n故障时间：2027-02-11 09:01:00",
        "warning",
        [{"91.2": "93.9", "88.0": "90.4"}],
        [{"告警通知": "恢复通知", "09:01:00": "09:01:00\n恢复时间：2027-02-11 09:30:00"}],
        [{"1.22": "1.23"}, {"warning": "critical"}, {"NodeMemory": "NodeSwap"}],
    ),
    Sample(
        "alertmanager job",
        "[FIRING:1] KubeJobFailed\nnamespace: billing\njob_name: invoice-export\n"
        "message: Job has failed 3 times since 2027-02-11T01:00:00Z\nrunbook: https://wiki.example/runbooks/job",
        None,
        [{"3 times": "4 times"}, {"3 times": "4 times"}],
        [{"FIRING:1": "RESOLVED"}],
        [{"invoice-export": "invoice-import"}, {"billing": "ledger"}],
    ),
    Sample(
        "grafana value string",
        "[FIRING:1] Nginx 5xx rate\nValue: [ var='B' labels={host=edge-4} value=7.31 ]\nseverity: high\n"
        "Dashboard: https://g.example/d/ngx?orgId=1&from=1802300000000&to=1802303600000",
        "high",
        [{"7.31": "11.02"}, {"1802303600000": "1802309000000"}],
        [{"FIRING:1": "RESOLVED", "7.31": "0.2"}],
        [{"edge-4": "edge-5"}, {"5xx": "4xx"}, {"high": "critical"}],
    ),
    Sample(
        "grafana legacy",
        "[Alerting] Open file descriptors alert\nToo many descriptors are open\napp-12: 61234\n"
        "[View rule](https://g.example/d/fd?panelId=2)",
        None,
        [{"61234": "64001"}],
        [{"Alerting": "OK", "\napp-12: 61234": ""}],
        [{"app-12": "app-13"}, {"Alerting": "No Data"}],
    ),
    Sample(
        "sentry issue",
        "【Sentry】KeyError: 'sku'\n项目：cart-api\n环境：prod\n级别：error\n时间：2027-02-11 10:20:31\n"
        "位置：cart.views.add_item\n"
        "[查看详情](https://sentry.example/organizations/shop/issues/90211/?referrer=feishu)",
        "error",
        [{"10:20:31": "10:26:02"}],
        others=[{"'sku'": "'qty'"}, {"90211": "90377"}, {"cart-api": "cart-worker"}, {"error": "fatal"}],
    ),
    Sample(
        "sentry regression",
        "ConnectionResetError in sync_stock\nProject: warehouse\nState: Ongoing\nFirst Seen: 3 hours ago\n"
        "Seen 318 times by 12 users\n"
        "[Open issue](https://sentry.example/issues/771/?notification_uuid=5b0c9e1a-7712-4c55-9f10-aa03c1b2d4e5)",
        None,
        [{"3 hours": "5 hours", "318": "902", "12 users": "40 users"}, {"5b0c9e1a": "c81d22f0"}],
        [{"Ongoing": "Resolved"}],
        [{"sync_stock": "sync_price"}, {"771/": "772/"}],
    ),
    Sample(
        "cloud database",
        "【警告】云数据库RDS 报警\n实例名称：rm-2ze81k（订单主库）\n监控项：IOPS使用率\n"
        "报警条件：连续3次 平均值 > 80%\n"
        "当前值：87.4%\n持续时间：6分钟\n报警时间：02-11 14:05",
        "warning",
        [{"87.4": "92", "6分钟": "21分钟", "14:05": "14:20"}],
        [{"【警告】云数据库RDS 报警": "【恢复】云数据库RDS 报警", "87.4": "41"}],
        [{"2ze81k": "2ze99m"}, {"80%": "60%"}, {"警告": "严重"}, {"IOPS": "CPU"}],
    ),
    Sample(
        "cloud, one paragraph",
        "[华北-北京四][重要告警]尊敬的用户：弹性负载均衡 elb-pay 的异常主机数连续3个周期原始值 >= 1，当前数据：2个，"
        "于2027/02/11 15:10:00 GMT+08:00触发告警，告警流水号：al1802329800123Xk2",
        "high",
        [{"15:10": "15:40", "al1802329800123Xk2": "al1802331600456Qp9"}],
        [{"[重要告警]": "[告警恢复]", "2个": "0个", "触发告警": "恢复正常"}],
        [{"elb-pay": "elb-web"}, {"北京四": "北京一"}, {"重要": "紧急"}],
    ),
    Sample(
        "cloud logs",
        "日志告警：支付回调失败\n告警严重度：高\n所属项目：pay-prod\n告警内容：最近15分钟失败 37 次，错误码 40012\n"
        "首次触发：2027-02-11 16:00:00\n告警状态：触发",
        "high",
        [{"37 次": "120 次"}],
        [{"状态：触发": "状态：恢复"}],
        [
            {"40012": "40013"},
            {"pay-prod": "pay-test"},
            {"严重度：高": "严重度：严重"},
            {"状态：触发": "状态：恢复失败"},
        ],
    ),
    Sample(
        "zabbix",
        "Problem: Free disk space is less than 10% on volume /srv\nProblem started at 17:02:11 on 2027.02.11\n"
        "Host: files-01\nSeverity: Average\nOperational data: 7.9 %\nOriginal problem ID: 8812345",
        "medium",
        [{"7.9": "6.1"}],
        [{"Problem: ": "Resolved: ", "Problem started at 17:02": "Problem has been resolved at 17:45"}],
        [{"/srv": "/opt"}, {"files-01": "files-02"}, {"10%": "5%"}, {"Average": "Disaster"}],
    ),
    Sample(
        "uptime check",
        "[Down] Storefront\nURL: https://www.shop.example/\nReason: Request failed with status code 503\n"
        "Time (UTC): 2027-02-11 09:12:44",
        None,
        [{"09:12:44": "09:17:44"}],
        [{"[Down]": "[Up]", "Request failed with status code 503": "200 - OK"}],
        [{"503": "500"}, {"www.": "m."}],
    ),
]
