"""The demo's sample content: an alert and a document."""

from sandbox.wire import Json


def sample_alert() -> Json:
    service = _words("lark_md", "**Service**\ncheckout-api", "**服务**\ncheckout-api")
    rate = _words(
        "lark_md",
        "**5xx responses**\n<font color='red'>7.4%</font> (limit 1%)",
        "**5xx 比例**\n<font color='red'>7.4%</font>（阈值 1%）",
    )
    columns = [
        {"tag": "column", "width": "weighted", "weight": 1, "elements": [{"tag": "div", "text": text}]}
        for text in (service, rate)
    ]
    log = "```\nERROR pool exhausted: 50 of 50 connections busy\n```"
    note = _words("plain_text", "A made-up alert, for trying the bot.", "这是一条虚构的告警，仅供试用。")
    return {
        "schema": "2.0",
        "config": {"update_multi": True},
        "header": {
            "template": "red",
            "title": _words("plain_text", "Checkout is failing", "下单接口错误率过高"),
            "text_tag_list": [{"tag": "text_tag", "color": "red", "text": _words("plain_text", "P1", "P1")}],
        },
        "body": {
            "elements": [
                {"tag": "column_set", "columns": columns},
                {"tag": "markdown", "content": log},
                {"tag": "div", "text": note | {"text_size": "notation", "text_color": "grey"}},
            ]
        },
    }


def _words(tag: str, english: str, chinese: str) -> Json:
    return {"tag": tag, "content": english, "i18n_content": {"en_us": english, "zh_cn": chinese}}


ENGLISH_DOCUMENT = (
    "Checkout launch plan",
    "The new checkout replaces three pages with one. This plan says how it reaches customers, and when we"
    " would take it back.",
    "## Rollout",
    "1. Monday: staff only, with real payments.",
    "2. Wednesday: 5% of customers, chosen by account.",
    "3. Friday afternoon: everyone.",
    "## When to roll back",
    "- More than 1% of orders fail for five minutes.",
    "- The connection pool stays above 80% for ten minutes.",
    "> Whoever is on call may roll back without asking.",
    "## Before we start",
    "[] Load-test the payment service at twice the usual peak.",
    "[] Tell customer support what will look different.",
)
CHINESE_DOCUMENT = (
    "新版下单页上线方案",
    "新版下单页把原来的三个页面合成一个。本文说明如何逐步放量，以及什么情况下回滚。",
    "## 放量节奏",
    "1. 周一：仅内部员工，走真实支付。",
    "2. 周三：按账号放量到 5% 的用户。",
    "3. 周五下午：全量。",
    "## 回滚条件",
    "- 下单失败率连续五分钟超过 1%。",
    "- 连接池占用连续十分钟高于 80%。",
    "> 值班同学可以直接回滚，不必请示。",
    "## 上线前待办",
    "[] 按日常峰值的两倍压测支付服务。",
    "[] 把界面变化同步给客服。",
)
