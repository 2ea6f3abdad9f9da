import subprocess
import sys

import pytest

from feishu import sdk
from feishu.errors import FeishuError

FIRST_USE = """
import asyncio, sys
opened = []
sys.addaudithook(lambda event, details: event == "open" and opened.append(str(details[0])))
def apis():
    return {path.partition("lark_oapi/api/")[2].partition("/")[0] for path in opened if "lark_oapi/" in path}

import bot.server
from bot.wiring import tools
from core.operation import input_schema
from feishu import sdk

for tool in tools():
    input_schema(tool.arguments)
assert apis() == set(), apis()
asyncio.run(sdk.load("task.v2"))
assert apis() == {"", "task"}, apis()
assert not {"lark_oapi", "requests", "Crypto"} & sys.modules.keys()
"""


@pytest.mark.heavy
def test_the_sdk_is_not_read_until_it_is_used_and_then_only_one_api():
    ran = subprocess.run([sys.executable, "-c", FIRST_USE], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr


async def test_a_typed_request_and_its_answer():
    task = await sdk.load("task.v2")
    body = task.PatchTaskRequestBody.builder().task(task.InputTask.builder().summary("你好").build()).build()
    typed = task.PatchTaskRequest.builder().task_guid("a/b").request_body(body).build()
    request = sdk.request_of(typed)
    assert (request.api, request.method) == ("patch_task", "PATCH")
    assert (request.path, request.body) == ("/open-apis/task/v2/tasks/a%2Fb", {"task": {"summary": "你好"}})
    assert sdk.request_of(task.ListTaskRequest.builder().completed(False).build()).query == {
        "completed": "false"
    }
    assert sdk.data_of(typed, {"data": {"task": {"guid": "g"}}}).task.guid == "g"
    with pytest.raises(FeishuError, match="documented form"):
        sdk.data_of(typed, {"data": {"task": []}})
