"""What a person does on the page, done in the sandbox, which tells the bot as Feishu would."""

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel, ValidationError

from sandbox.cards.forms import Exact, Value
from sandbox.errors import ClientRefusal
from sandbox.page.cards import as_seen_in
from sandbox.page.drafts import Draft, outgoing
from sandbox.page.samples import sample_alert
from sandbox.page.scene import LOCALES, Language, Scene


class Sending(Draft):
    person: str
    chat: str
    reply_to: str | None = None
    in_thread: bool = False


class OnMessage(BaseModel):
    person: str
    message: str


class Use(OnMessage):
    version: int  # Of the card as the browser shows it, which an update may have overtaken.
    language: Language
    position: int
    answer: Value | None = None
    answers: dict[str, Value] = {}


class Actions:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene

    async def send(self, request: web.Request) -> web.Response:
        scene, asked = self._scene, Sending.model_validate_json(await request.read())
        person, chat = scene.person(asked.person), scene.chat(asked.chat)
        reply_to = scene.message(asked.reply_to) if asked.reply_to else None
        sent = []
        for part in outgoing(asked, chat, scene.feishu):
            message = await person.sends(
                part.msg_type,
                part.content,
                mentions=part.mentions,
                chat=chat,
                reply_to=reply_to,
                in_thread=asked.in_thread,
                wait=False,
            )
            sent.append(message.id)
            if chat.topics:
                reply_to = reply_to or message  # One draft opens one topic.
        return web.json_response({"sent": sent})

    async def recall(self, request: web.Request) -> web.Response:
        asked = OnMessage.model_validate_json(await request.read())
        person, message = self._scene.person(asked.person), self._scene.message(asked.message)
        if message.sender is not person or message.recalled:
            raise ClientRefusal(f"{person.name} cannot recall this message")
        await person.recalls(message, wait=False)
        return web.json_response({})

    async def use(self, request: web.Request) -> web.Response:
        asked = Use.model_validate_json(await request.read())
        person, message = self._scene.person(asked.person), self._scene.message(asked.message)
        if not 0 <= asked.version < len(message.versions):
            raise ClientRefusal("the message has no such card")
        result = await person.uses(
            message,
            asked.position,
            answer=_exact(asked.answer),
            answers={Exact(name): _exact(answer) for name, answer in asked.answers.items()},
            seen=as_seen_in(LOCALES[asked.language], message.versions[asked.version]),
        )
        return web.json_response(
            {"toast": result.toast_as_sent, "code": result.error, "reason": result.reason}
        )

    async def alert(self, request: web.Request) -> web.Response:
        scene = self._scene
        message = await scene.monitor.sends("interactive", sample_alert(), chat=scene.group, wait=False)
        return web.json_response({"sent": [message.id]})


@web.middleware
async def explain_refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except ClientRefusal as refusal:
        raise web.HTTPBadRequest(text=str(refusal)) from refusal
    except ValidationError as invalid:
        problem = invalid.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the request"
        raise web.HTTPBadRequest(text=f"{place}: {problem['msg']}") from invalid


def _exact(answer: Value | None) -> object:
    if isinstance(answer, list):
        return [Exact(choice) for choice in answer]
    return Exact(answer) if isinstance(answer, str) else answer
