"""Comments on documents, their replies and reactions."""

from sandbox import scopes
from sandbox.api.comment_content import BAD_PARAMETER, NOT_THERE, comment_item, parse, readable, reply_item
from sandbox.api.documents import LOOKUPS, flag, paged
from sandbox.api.message_updates import EMOJI
from sandbox.api.routes import Request, Routes
from sandbox.errors import ApiError, bad_field
from sandbox.state.comments import Comment, Piece, Reply
from sandbox.state.documents import Document, Role
from sandbox.wire import Json

routes = Routes("/open-apis/drive/", tokens="either")

MAX_PAGE = 100
FORBIDDEN = 1069303
REACTIONS = set(EMOJI.split()) - {"OnIt", "OneSecond", "YouAreTheBest"}  # Those are for messages only.
_COMMENTS = "v1/files/{file_token}/comments"
_REPLIES = f"{_COMMENTS}/{{comment_id}}/replies"
_READ = (scopes.COMMENTS_READ, "drive:drive", "drive:drive:readonly")
_CREATE = (scopes.COMMENTS_CREATE, scopes.COMMENTS_WRITE, "drive:drive")
_UPDATE = (scopes.COMMENTS_WRITE, "docs:document.comment:update", "drive:drive")
_DELETE = (scopes.COMMENTS_WRITE, "docs:document.comment:delete", "drive:drive")
_TYPES = ("doc", "docx", "sheet", "file", "slides")


@routes("query_comments", f"POST {_COMMENTS}/batch_query", _READ, limit=LOOKUPS)
async def query_comments(request: Request) -> Json:
    document, ids = _document(request, "view"), request.body.get("comment_ids")
    if not isinstance(ids, list) or not 1 <= len(ids) <= MAX_PAGE or not all(isinstance(i, str) for i in ids):
        raise bad_field("comment_ids", f"must hold 1 to {MAX_PAGE} strings")
    found = [comment for comment in document.comments if comment.id in ids and readable(request, comment)]
    if len(found) < len(set(ids)) and request.tenant.quirks.missing_comment_fails:
        raise ApiError(NOT_THERE, "not exist", status=404)
    reactions = request.body.get("need_reaction") is True
    return {"items": [comment_item(request, comment, reactions=reactions) for comment in found]}


@routes("list_comments", f"GET {_COMMENTS}", _READ)
async def list_comments(request: Request) -> Json:
    document = _document(request, "view")
    whole, solved = flag(request, "is_whole"), flag(request, "is_solved")
    if solved is None and request.tenant.quirks.list_hides_solved_comments:
        solved = False
    wanted = [
        comment
        for comment in document.comments
        if readable(request, comment) and (comment.is_whole or not whole) and solved in (None, comment.solved)
    ]
    found, onward = paged(request, wanted, default=50, most=MAX_PAGE, code=BAD_PARAMETER)
    reactions = bool(flag(request, "need_reaction"))
    return onward | {"items": [comment_item(request, comment, reactions=reactions) for comment in found]}


@routes("get_comment", f"GET {_COMMENTS}/{{comment_id}}", _READ)
async def get_comment(request: Request) -> Json:
    comment = _comment(request, _document(request, "view"))
    if not comment.is_whole:
        raise ApiError(NOT_THERE, "not exist", status=404)
    return comment_item(request, comment, placed=False)


@routes("create_comment", f"POST {_COMMENTS}", _CREATE)
async def create_comment(request: Request) -> Json:
    document, drive = _document(request, "comment", ("doc", "docx")), request.tenant.drive
    match request.body:
        case {"reply_list": {"replies": [{"content": content}]}}:
            pieces = parse(request, content)
        case _:
            raise ApiError(BAD_PARAMETER, "param error: reply_list.replies must hold one reply")
    comment = drive.open_comment(document, request.actor, None)
    await _write(request, comment, pieces)
    return comment_item(request, comment, placed=False)


@routes("solve_comment", f"PATCH {_COMMENTS}/{{comment_id}}", _UPDATE)
async def solve_comment(request: Request) -> Json:
    comment = _comment(request, _document(request, "comment"))
    if not isinstance(solved := request.body.get("is_solved"), bool):
        raise bad_field("is_solved", "must be true or false")
    if solved:
        comment.solve(request.actor, request.tenant.clock.now())
    else:
        comment.reopen()
    return {}


@routes("list_replies", f"GET {_REPLIES}", _READ, limit=LOOKUPS)
async def list_replies(request: Request) -> Json:
    replies = readable(request, _comment(request, _document(request, "view")))
    found, onward = paged(request, replies, default=50, most=MAX_PAGE, code=BAD_PARAMETER)
    reactions = bool(flag(request, "need_reaction"))
    return onward | {"items": [reply_item(request, reply, reactions=reactions) for reply in found]}


@routes("reply_comment", f"POST {_REPLIES}", _CREATE)
async def reply_comment(request: Request) -> Json:
    comment = _comment(request, _document(request, "comment", ("doc", "docx", "sheet", "file")))
    pieces = parse(request, request.body.get("content"))
    if comment.is_whole or comment.solved:
        raise ApiError(BAD_PARAMETER, "param error")
    return reply_item(request, await _write(request, comment, pieces))


@routes("edit_reply", f"PUT {_REPLIES}/{{reply_id}}", _UPDATE)
async def edit_reply(request: Request) -> Json:
    reply = _own_reply(request)
    reply.pieces, reply.updated = parse(request, request.body.get("content")), request.tenant.clock.now()
    return {}


@routes("delete_reply", f"DELETE {_REPLIES}/{{reply_id}}", _DELETE)
async def delete_reply(request: Request) -> Json:
    reply = _own_reply(request)
    reply.comment.remove(reply)
    return {}


@routes("comment_reaction", "POST v2/files/{file_token}/comments/reaction", _CREATE[:2])
async def comment_reaction(request: Request) -> Json:
    """This newer API has error codes of its own."""
    action, reply_id, reaction = map(request.string, ("action", "reply_id", "reaction_type"))
    if not request.query.get("file_type"):
        raise bad_field("file_type", "is required")
    document = request.tenant.drive.documents.get(request.path["file_token"])
    if document is None or document.deleted:
        raise ApiError(1061003, "docs had been deleted", status=404)
    if not document.allows(request.actor, "comment"):
        raise ApiError(1061004, "no permission", status=401)
    replies = (reply for comment in document.comments for reply in readable(request, comment))
    reply = next((reply for reply in replies if reply.id == reply_id), None)
    known = action in ("add", "delete") and reaction in REACTIONS
    if reply is None or not known or request.query["file_type"] != document.file_type:
        raise ApiError(1061002, "invalid params")
    mark = (request.actor, reaction)
    reply.reacted = [other for other in reply.reacted if other != mark] + [mark] * (action == "add")
    return {}


async def _write(request: Request, comment: Comment, pieces: list[Piece]) -> Reply:
    tenant = request.tenant
    lag = tenant.quirks.written_reply_lag
    reply = tenant.drive.add_reply(comment, request.actor, pieces, readable_after=lag)
    await tenant.drive.announce(reply, None, False)
    return reply


def _document(request: Request, needed: Role, types: tuple[str, ...] = _TYPES) -> Document:
    if request.tenant.quirks.slides_and_bitable_take_replies and "sheet" in types:
        types = (*types, "slides", "bitable")
    file_type = request.choice("file_type", *types)
    document = request.tenant.drive.documents.get(request.path["file_token"])
    if document is None or document.file_type != file_type:
        raise ApiError(NOT_THERE, "not exist", status=404)
    if document.deleted:
        raise ApiError(1069304, "docs had been deleted")
    if not document.allows(request.actor, needed):
        raise ApiError(FORBIDDEN, "forbidden", status=403)
    return document


def _comment(request: Request, document: Document) -> Comment:
    comment = document.comment(request.path["comment_id"])
    if comment is None or not readable(request, comment):
        raise ApiError(NOT_THERE, "not exist", status=404)
    return comment


def _own_reply(request: Request) -> Reply:
    comment = _comment(request, _document(request, "comment"))
    reply = next((reply for reply in comment.replies if reply.id == request.path["reply_id"]), None)
    if reply is None:
        raise ApiError(NOT_THERE, "not exist", status=404)
    if reply.author is not request.actor:
        raise ApiError(FORBIDDEN, "forbidden", status=403)
    return reply
