"""What `find_tools` puts first for what people and models say."""

import pytest

from bot.wiring import tools
from handlers.agents.tool_search import SUBJECTS, best_matches, named_in, subject_of

DESCRIPTIONS = {
    tool.name: tool.description for tool in tools() if tool.name not in ("find_tools", "feishu_im_watch")
}


@pytest.mark.parametrize(
    ("tool", "queries"),
    {
        "schedule_create": ["create a recurring schedule", "daily report", "创建定时任务", "每天早上发日报"],
        "schedule_set_enabled": ["pause schedule", "暂停定时任务"],
        "schedule_list": ["list schedules", "有哪些定时任务"],
        "feishu_schedule_delete": ["cancel reminder", "取消提醒"],
        "checkback_create": ["check back later", "稍后再看一下"],
        "task_submit": ["delegate to a background agent", "提交后台任务"],
        "feishu_task_create": ["add a to-do", "ＡＤＤ ＴＯＤＯ", "新建待办"],
        "feishu_task_patch": ["complete todo", "完成待办"],
        "feishu_calendar_create": ["book a meeting", "安排一个会议"],
        "feishu_calendar_list": ["list my meetings", "查看明天的日程"],
        "feishu_doc_fetch": ["read document", "读取文档", "读一下wiki"],
        "feishu_doc_search": ["search docs", "搜索文档"],
        "feishu_doc_comment_add_reply": ["reply to a comment", "回复评论"],
        "feishu_im_read": ["chat history", "聊天历史"],
        "feishu_im_search": ["search messages", "搜索消息"],
        "feishu_im_send_progress": ["send a progress card", "进度"],
        "feishu_people_search": ["find a colleague", "找同事"],
        "hook_create": ["GitHub webhook", "创建webhook"],
        "automation_job_create": ["make a polling script", "创建脚本"],
        "incident_list": ["open incidents", "最近的告警"],
    }.items(),
)
def test_the_first_match(tool, queries):
    assert {query: best_matches(query, DESCRIPTIONS)[0] for query in queries} == dict.fromkeys(queries, tool)


@pytest.mark.parametrize("query", ["create task", "创建任务"])
def test_a_task_may_be_an_agents_or_a_persons(query):
    assert set(best_matches(query, DESCRIPTIONS)[:2]) == {"task_submit", "feishu_task_create"}


@pytest.mark.parametrize("query", ["", "the", "weather", "天气", "?!"])
def test_nothing_matches(query):
    assert best_matches(query, DESCRIPTIONS) == []


def test_names_are_taken_as_agents_write_them():
    query = "用larkwatch_task_get和 `mcp__larkwatch__hook_list`，TASK_GET"
    assert named_in(query, DESCRIPTIONS) == ["task_get", "hook_list"]


def test_every_tool_has_a_subject_and_every_subject_a_tool():
    assert set(map(subject_of, DESCRIPTIONS)) == set(SUBJECTS)


@pytest.mark.parametrize(
    "alike",
    [
        ("feishu_schedule_create", "schedule_create", "checkback_create"),
        ("task_submit", "feishu_task_create"),
        ("task_list", "feishu_task_list"),
    ],
)
def test_tools_that_are_alike_say_when_to_use_the_other(alike):
    for name in alike:
        assert set(named_in(DESCRIPTIONS[name], alike)) == set(alike) - {name}
