"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.agents.conversations import ResumeConversation, ResumeFromTerminal, ShowConversations
from cards.agents.diff import ShowDiff
from cards.agents.folders import ChangeFolder
from cards.agents.mode import ChooseMode, WithdrawGrant
from cards.agents.permission import DecidePermission
from cards.agents.question import AnswerAgent
from cards.agents.turn import RetryTurn, StopTurn
from core.operation import OWNER_AND_ATTACHED_AGENTS, Operation
from handlers.agents import (
    background_work,
    checkouts,
    diffs,
    mode_command,
    session_commands,
    session_operations,
    task_tools,
    tool_finder,
    transcripts,
    usage_command,
    watch_tool,
)
from handlers.agents.answers import buttons, permissions, questions, streaming, updates
from handlers.agents.conversations import change_folder, listing, resume
from handlers.base.clicks import owner_only, unless_double_click
from handlers.base.feature import Feature

WATCH_LOOP = Feature(
    operations=[Operation.of(watch_tool.feishu_im_watch, roles=OWNER_AND_ATTACHED_AGENTS, is_tool=True)],
    on_update=watch_tool.on_update,
)

HOSTED_SESSIONS = Feature(
    commands=[session_commands.NEW, session_commands.INTERRUPT, session_commands.STOP, usage_command.USAGE],
    operations=[
        Operation.of(session_operations.session_list, read_only=True),
        Operation.of(session_operations.session_show, read_only=True),
        Operation.of(transcripts.session_transcript, read_only=True),
        Operation.of(session_operations.session_stop),
        Operation.of(checkouts.checkout_list, read_only=True),
        Operation.of(checkouts.checkout_tidy),
    ],
    on_update=background_work.on_update,
)

CONVERSATIONS = Feature(
    commands=[change_folder.CD, resume.SESSIONS, resume.RESUME],
    clicks={
        ChangeFolder: owner_only(change_folder.on_change_folder),
        ShowConversations: resume.on_click,
        ResumeConversation: unless_double_click(resume.on_click),
        ResumeFromTerminal: unless_double_click(resume.on_click),
    },
    workers=[listing.list_for_waiting_cards],
)

ANSWERS = Feature(
    commands=[diffs.DIFF, mode_command.MODE],
    clicks={
        StopTurn: unless_double_click(buttons.on_stop),
        RetryTurn: unless_double_click(buttons.on_retry),
        ShowDiff: diffs.on_show,
        DecidePermission: permissions.on_permit,
        ChooseMode: mode_command.on_click,
        WithdrawGrant: unless_double_click(mode_command.on_click),
    },
    on_update=updates.on_update,
    on_turn=streaming.stream_turn,
    before_turn_ends=updates.render_answer,
)

QUESTIONS = Feature(clicks={AnswerAgent: questions.on_answer}, on_update=questions.on_update)

TOOL_FINDER = Feature(operations=[Operation.tool(tool_finder.find_tools, read_only=True)])

TASKS = Feature(
    operations=[
        Operation.tool(task_tools.task_submit),
        Operation.tool(task_tools.task_get, read_only=True),
        Operation.tool(task_tools.task_list, read_only=True),
        Operation.tool(task_tools.task_stream, read_only=True),
        Operation.tool(task_tools.task_cancel),
    ]
)
