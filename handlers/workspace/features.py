"""What this package adds to the bot. `bot.wiring` lists these features."""

from functools import partial

from cards.workspace.change import DecideChangeRequest
from core.operation import Operation
from handlers.base.feature import Feature
from handlers.base.services import Services
from handlers.workspace import confirmations, search, todos
from handlers.workspace.calendar import tools as calendar_tools
from handlers.workspace.documents import append_tools, comment_tools, edit_tools, read_tools
from handlers.workspace.oauth import claims, device_flow, grants
from handlers.workspace.oauth import tools as oauth_tools
from storage.db.transaction import Transaction
from storage.models import Authorisation, Grant

PERSONAL_TOOLS = Feature(
    operations=[
        Operation.tool(search.feishu_people_search, read_only=True),
        Operation.tool(search.feishu_im_search, read_only=True),
        Operation.tool(calendar_tools.feishu_calendar_create),
        Operation.tool(calendar_tools.feishu_calendar_list, read_only=True),
        Operation.tool(calendar_tools.feishu_calendar_get, read_only=True),
        Operation.tool(calendar_tools.feishu_calendar_patch),
        Operation.tool(calendar_tools.feishu_calendar_delete),
        Operation.tool(todos.feishu_task_create),
        Operation.tool(todos.feishu_task_list, read_only=True),
        Operation.tool(todos.feishu_task_get, read_only=True),
        Operation.tool(todos.feishu_task_patch),
        Operation.tool(todos.feishu_task_delete),
    ]
)

DOCUMENTS = Feature(
    operations=[
        Operation.tool(read_tools.feishu_doc_search, read_only=True),
        Operation.tool(read_tools.feishu_doc_fetch, read_only=True),
        Operation.tool(append_tools.feishu_doc_create),
        Operation.tool(append_tools.feishu_doc_append),
        Operation.tool(edit_tools.feishu_doc_patch),
        Operation.tool(edit_tools.feishu_doc_delete),
        Operation.tool(comment_tools.feishu_doc_comment_list, read_only=True),
        Operation.tool(comment_tools.feishu_doc_comment_add_reply),
        Operation.tool(comment_tools.feishu_doc_comment_resolve),
    ]
)

CONFIRMATIONS = Feature(
    clicks={DecideChangeRequest: confirmations.on_decide},
    workers=[confirmations.expire_proposals, confirmations.apply_confirmed],
    release_claims=confirmations.release_claims,
)


async def _release_claims(tx: Transaction, services: Services, node: str) -> None:
    await claims.release_claims(tx, services.clock, device_flow.TOPIC, Authorisation, node)
    await claims.release_claims(tx, services.clock, grants.TOPIC, Grant, node)


OAUTH = Feature(
    operations=[
        Operation.tool(oauth_tools.feishu_auth_init),
        Operation.tool(oauth_tools.feishu_auth_status, read_only=True),
        Operation.tool(oauth_tools.feishu_auth_whoami, read_only=True),
    ],
    workers=[
        partial(
            claims.process_due_rows, topic=device_flow.TOPIC, table=Authorisation, work=device_flow.advance
        ),
        partial(claims.process_due_rows, topic=grants.TOPIC, table=Grant, work=grants.refresh),
    ],
    release_claims=_release_claims,
)
