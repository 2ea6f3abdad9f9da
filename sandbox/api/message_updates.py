"""Changing a message that has been sent: edits, card updates, recalls, buzzes and reactions."""

from datetime import timedelta

from sandbox import scopes, shapes
from sandbox.api.content import bad_card, checked_content
from sandbox.api.routes import Request, Routes
from sandbox.cards import view
from sandbox.cards.rules import BROKEN_RULE, BadCard
from sandbox.cards.validation import MAX_BYTES, validate
from sandbox.clicks import OLDER_SCHEMA, locked_by_click
from sandbox.clock import milliseconds
from sandbox.errors import ApiError
from sandbox.state.limits import PATCHES_PER_MESSAGE
from sandbox.state.messages import CARD_LIFETIME, Message
from sandbox.wire import Json

MAX_EDITS = 20
MAX_BUZZED = 200
# A tenant's administrator sets these two.
EDIT_WINDOW = timedelta(days=14)
RECALL_WINDOW = timedelta(days=1)
TOKEN_LIFETIME = timedelta(minutes=30)
TOKEN_USES = 2
EMOJI = (
    "OK THUMBSUP THANKS MUSCLE FINGERHEART APPLAUSE FISTBUMP JIAYI DONE SMILE BLUSH LAUGH SMIRK LOL FACEPALM "
    "LOVE WINK PROUD WITTY SMART SCOWL THINKING SOB CRY ERROR WOW YEAH CLAP PRAISE WAVE WHAT FROWN SHY DIZZY "
    "SLEEP SWEAT SALUTE SHAKE HIGHFIVE ThumbsDown Typing Get LGTM OnIt OneSecond YouAreTheBest HEART PARTY "
    "GIFT Yes No CheckMark CrossMark MinusOne Hundred Pin Alarm Loudspeaker Trophy Fire BOMB Coffee GLANCE"
)

routes = Routes("/open-apis/")


@routes("edit", "PUT im/v1/messages/{message_id}", scopes.SEND)
async def edit(request: Request) -> Json:
    message, msg_type = _own_message(request, otherwise=230071), request.string("msg_type")
    if not {msg_type, message.msg_type} <= {"text", "post"}:
        raise ApiError(230054, "only text and posts can be edited")
    if message.edits >= MAX_EDITS:
        raise ApiError(230072, f"a message can be edited {MAX_EDITS} times")
    now = request.tenant.clock.now()
    if now - message.created > EDIT_WINDOW:
        raise ApiError(230075, "it is too late to edit the message")
    message.content = checked_content(request, msg_type, message.chat)
    message.msg_type, message.updated = msg_type, now
    message.edits += 1
    return shapes.item(message, request.tenant)


@routes("patch", "PATCH im/v1/messages/{message_id}", scopes.SEND)
async def patch(request: Request) -> Json:
    tenant, message = request.tenant, _own_message(request, otherwise=230027)
    if await locked_by_click(message, tenant):
        raise bad_card(BROKEN_RULE, "card action is lock")
    if message.card is None:
        raise ApiError(230001, "the message is not a card")
    if tenant.clock.now() - message.created > CARD_LIFETIME:
        raise ApiError(230031, "a card can be updated for 14 days")
    card = checked_content(request, "interactive", message.chat)
    if view.is_v2(message.card) and not view.is_v2(card):
        raise bad_card(OLDER_SCHEMA, "a 2.0 card cannot become a 1.0 card")
    if not all(version.get("config", {}).get("update_multi") for version in (message.card, card)):
        raise ApiError(230001, "config.update_multi must be true before and after the update")
    if not tenant.limits.admit(PATCHES_PER_MESSAGE, message.id):
        raise ApiError(230020, "too many updates to this message")
    message.show(card, tenant.clock.now())
    message.patches += 1
    return {}


@routes("card_update", "POST interactive/v1/card/update", scopes.SEND)
async def update_after_click(request: Request) -> Json:
    tenant, card = request.tenant, request.body.get("card")
    token = tenant.update_tokens.get(str(request.body.get("token")))
    if token is None:
        raise ApiError(300020, "the token is malformed")
    message, now = token.message, tenant.clock.now()
    if await locked_by_click(message, tenant):
        raise ApiError(BROKEN_RULE, "card action is lock")
    if now - token.issued > TOKEN_LIFETIME:
        raise ApiError(300030, "the token has expired")
    if len(token.uses) >= TOKEN_USES:
        raise ApiError(300040, "the token is used up")
    if message.recalled:
        raise ApiError(200000, "the message has been recalled")
    if message.sender is not tenant.bot:
        raise ApiError(200310, "the card is another app's")
    if not isinstance(card, dict) or request.size > MAX_BYTES:
        raise ApiError(10002, "card must be an object of at most 30 KB")
    if view.is_v2(message.card or {}) and not view.is_v2(card):
        raise ApiError(11311, "a 2.0 card cannot become a 1.0 card")
    try:
        validate(card, tenant, message.chat)
    except BadCard as bad:
        raise ApiError(11311, bad.reason) from bad
    token.uses.append(now)
    message.show(card, now)
    message.patches += 1
    return {}


@routes("recall", "DELETE im/v1/messages/{message_id}", scopes.SEND)
async def recall(request: Request) -> Json:
    message = _own_message(request, otherwise=230026)
    if request.tenant.clock.now() - message.created > RECALL_WINDOW:
        raise ApiError(230009, "it is too late to recall the message")
    message.recalled = True
    return {}


@routes("buzz", "PATCH im/v1/messages/{message_id}/urgent_app", (scopes.BUZZ, scopes.OLD_BUZZ))
async def buzz(request: Request) -> Json:
    id_type = request.choice("user_id_type", "open_id", "union_id", "user_id")
    message, named = request.message(), request.body.get("user_id_list")
    if message.recalled:
        raise ApiError(230110, "the message has been deleted")
    if message.sender is not request.tenant.bot:
        raise ApiError(230012, "the bot did not send this message")
    if not isinstance(named, list) or len(named) > MAX_BUZZED:
        raise ApiError(230001, f"user_id_list must be a list of at most {MAX_BUZZED} ids")
    people = {one.ids(with_user_id=True)[id_type]: one for one in message.chat.members if not one.is_bot}
    if not (reached := [people[name] for name in map(str, named) if name in people]):
        raise ApiError(230001, "nobody in user_id_list is in the chat")
    message.buzzed += [member.open_id for member in reached]
    return {"invalid_user_id_list": [name for name in named if str(name) not in people]}


@routes("react", "POST im/v1/messages/{message_id}/reactions", scopes.REACTIONS)
async def react(request: Request) -> Json:
    message, reaction = _reactable(request), request.body.get("reaction_type")
    emoji = reaction.get("emoji_type") if isinstance(reaction, dict) else None
    if emoji not in EMOJI.split():
        raise ApiError(231001, "invalid emoji_type")
    existing = (reaction_id for reaction_id, shown in message.reactions.items() if shown == emoji)
    reaction_id = next(existing, None) or request.tenant.new_id("re_")
    message.reactions[reaction_id] = emoji
    return _reaction(request, reaction_id, emoji)


@routes("unreact", "DELETE im/v1/messages/{message_id}/reactions/{reaction_id}", scopes.REACTIONS)
async def unreact(request: Request) -> Json:
    reaction_id = request.path["reaction_id"]
    emoji = _reactable(request).reactions.pop(reaction_id, None)
    if emoji is None:
        raise ApiError(231011, "no such reaction")
    return _reaction(request, reaction_id, emoji)


def _own_message(request: Request, *, otherwise: int) -> Message:
    message = request.message()
    if message.recalled:
        raise ApiError(230011, "the message has been recalled")
    if message.sender is not request.tenant.bot:
        raise ApiError(otherwise, "the bot did not send this message")
    return message


def _reactable(request: Request) -> Message:
    message = request.tenant.messages.get(request.path["message_id"])
    if message is None or message.recalled:
        raise ApiError(231003, "the message is gone")
    request.require_membership(message.chat)
    return message


def _reaction(request: Request, reaction_id: str, emoji: str) -> Json:
    return {
        "reaction_id": reaction_id,
        "operator": {"operator_id": request.tenant.app_id, "operator_type": "app"},
        "action_time": milliseconds(request.tenant.clock.now()),
        "reaction_type": {"emoji_type": emoji},
    }
