"""What this package adds to the bot. `bot.wiring` lists these features."""

from cards.im_tools.progress import StopProgress
from cards.im_tools.questions import Answer
from core.operation import Operation
from handlers.base.feature import Feature
from handlers.im_tools import blocking_call, custom_cards, progress, questions, read, send

MESSAGES = Feature(
    operations=[
        Operation.tool(send.feishu_im_send),
        Operation.tool(read.feishu_im_read, read_only=True),
        Operation.tool(read.feishu_im_fetch_resource, read_only=True),
        Operation.tool(custom_cards.feishu_im_patch),
    ]
)

INTERACTIVE_CARDS = Feature(
    clicks={Answer: questions.on_answer, StopProgress: progress.on_stop, None: custom_cards.on_custom_click},
    operations=[
        Operation.tool(questions.feishu_im_send_confirm),
        Operation.tool(questions.feishu_im_send_form),
        Operation.tool(progress.feishu_im_send_progress),
        Operation.tool(progress.feishu_im_patch_progress),
    ],
    workers=[questions.expire_questions],
    on_update=progress.on_update,
    release_claims=blocking_call.unblock_all,
)
