"""A name works where an id is asked for."""

import pytest

from handlers.base.names import split_typed
from tests.support.agent import ToolError
from tests.support.schedules import read, schedule


async def test_the_operator_names_chats_and_people(bot, feishu, mei, lin):
    on_call = feishu.group("On call", members=[mei, lin])
    for typed in ("On call", " “ｏｎ  CALL” ", "#on call", on_call.id):
        made = await read(bot, await schedule(bot, chat_id=typed, deliver_to=["@lin"]))
        assert (made["chat_id"], made["deliver_to"]) == (on_call.id, [lin.open_id])
    assert len(feishu.calls_to("list_chats")) == 1
    message = await lin.says("hello")
    assert [story["key"] for story in (await bot.call("why", chat_id="Lin"))["stories"]] == [message.id]


async def test_a_name_that_means_several_or_none_lists_what_there_is(bot, feishu, mei, lin):
    feishu.group("Ops", members=[mei, lin])
    feishu.group("Other").name = "OPS"
    for typed, said in [
        ("ops", r"matches several.*Ops \(oc_ops\); OPS \(oc_other\)"),
        ("Li", r"Did you mean Lin \(ou_lin, in Ops\)"),
        ("Nowhere", "No group or person is known as 'Nowhere'"),
    ]:
        for given in ({"chat_id": typed}, {"deliver_to": [typed]}):
            with pytest.raises(ToolError, match=said):
                await schedule(bot, **given)


@pytest.mark.parametrize(
    ("operation", "listed"),
    [
        ("monitor_list", "monitors"),
        ("event_list", "events"),
        ("group_show", "name"),
        ("incident_list", "days"),
    ],
)
async def test_the_operators_lists_take_a_groups_name(bot, feishu, mei, topics, operation, listed):
    await bot.call("monitor_add", name="Grafana", chat_id=topics.id)
    await mei.says("hello", chat=topics, mention_bot=True)
    by_name, by_id = [await bot.call(operation, chat_id=typed) for typed in (topics.name, topics.id)]
    assert by_name[listed] and by_name[listed] == by_id[listed]
    with pytest.raises(ToolError, match="is known as 'Nowhere'"):
        await bot.call(operation, chat_id="Nowhere")


async def test_an_agent_is_told_no_names(bot, agent, group):
    with pytest.raises(ToolError, match="is not an id"):
        await agent.call("feishu_im_send", receive_id="Team", text="hello")


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("Wang Wei, Lin", ["Wang Wei", "Lin"]),
        ("王伟、李娜；\r\n张三，王伟", ["王伟", "李娜", "张三"]),
        ("ou_a oc_b  On call om_c", ["ou_a", "oc_b", "On call", "om_c"]),
        ("@Wang Wei @Lin", ["@Wang Wei", "@Lin"]),
        ('["ou_a", "Doc_team"]', ["ou_a", "Doc_team"]),
    ],
)
def test_a_typed_list_is_split(typed, names):
    assert split_typed(typed) == names
