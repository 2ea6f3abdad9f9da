"""The people and other apps whom a test speaks for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypedDict, Unpack

from sandbox import clicks
from sandbox.cards import forms, view
from sandbox.clicks import ClickResult
from sandbox.commenters import Commenter
from sandbox.errors import ClientRefusal
from sandbox.push.events import ChatEvents
from sandbox.shapes import FORWARD_PLACEHOLDER
from sandbox.state.chats import Chat
from sandbox.state.members import Member
from sandbox.state.messages import CARD_LIFETIME, Message
from sandbox.state.tenant import Tenant
from sandbox.wire import Json, without_none

TIME_ZONE = "Asia/Shanghai"


class Placement(TypedDict, total=False):
    chat: Chat | None  # By default that of `reply_to`, else the speaker's private chat with the bot.
    reply_to: Message | None  # A quote or a topic reply, as the chat's mode has it.
    in_thread: bool  # Opens a topic in an ordinary chat.
    wait: bool  # False returns before the first push has ended.


class Speaker(Member):
    def __init__(
        self,
        tenant: Tenant,
        events: ChatEvents,
        name: str,
        open_id: str,
        *,
        app_id: str | None = None,
        webhook: bool = False,
    ) -> None:
        super().__init__(name, open_id, app_id=app_id, webhook=webhook)
        self._tenant, self._events = tenant, events

    async def says(
        self,
        text: str,
        *,
        mention_bot: bool = False,
        mentions: Sequence[Member] = (),
        mention_all: bool = False,
        **where: Unpack[Placement],
    ) -> Message:
        """Mentions lead the text, unless it places their keys itself (@_user_1 and on, the bot first)."""
        keyed = self._keyed(mention_bot, mentions)
        keys = ["@_all"] * mention_all + [f"@_user_{n}" for n in range(1, len(keyed) + 1)]
        text = " ".join([*(key for key in keys if not re.search(rf"{key}(?!\d)", text)), text])
        return await self.sends("text", {"text": text}, mentions=keyed, **where)

    async def sends(
        self,
        msg_type: str,
        content: Json,
        *,
        mention_bot: bool = False,
        mentions: Sequence[Member] = (),
        **where: Unpack[Placement],
    ) -> Message:
        """Any type of message, unchecked. A post's `at` nodes may hold open_ids or keys."""
        message = self._post(msg_type, content, self._keyed(mention_bot, mentions), where)
        await self._events.received(message, wait=where.get("wait", True))
        return message

    async def sends_image(self, data: bytes, **where: Unpack[Placement]) -> Message:
        return await self.sends("image", {"image_key": self._tenant.store("image", "image", data)}, **where)

    async def sends_file(self, name: str, data: bytes, **where: Unpack[Placement]) -> Message:
        key = self._tenant.store("file", name, data)
        return await self.sends("file", {"file_key": key, "file_name": name}, **where)

    async def sends_files(
        self, text: str, files: Mapping[str, bytes | None], **where: Unpack[Placement]
    ) -> Message:
        """Files in one bubble with their caption, which makes a post. None stands for a folder."""
        tenant = self._tenant
        listed = [
            {
                "file_key": tenant.new_id("file_v3_") if data is None else tenant.store("file", name, data),
                "file_name": name,
                "is_folder": data is None,
            }
            for name, data in files.items()
        ]
        rows = [[{"tag": "text", "text": text}]] if text else []
        return await self.sends("post", {"title": "", "content": rows, "files": listed}, **where)

    async def sends_voice(self, data: bytes, words: str = "", **where: Unpack[Placement]) -> Message:
        """A voice message. The app gets its `words` only with the quirk `voice_has_transcript`."""
        content: Json = {"file_key": self._tenant.store("file", "voice", data), "duration": 2000}
        if self._tenant.quirks.voice_has_transcript:
            content["speech_to_text"] = words
        return await self.sends("audio", content, **where)

    async def forwards(self, messages: Sequence[Message], **where: Unpack[Placement]) -> Message:
        message = self._post("merge_forward", {"content": FORWARD_PLACEHOLDER}, (), where)
        message.forwarded = tuple(
            replace(original, id=self._tenant.new_id("om_"), versions=original.versions[-1:])
            for original in messages
        )
        await self._events.received(message, wait=where.get("wait", True))
        return message

    async def recalls(self, message: Message, *, wait: bool = True) -> None:
        message.recalled = True
        self._tenant.changed()
        await self._events.recalled(message, by=self, wait=wait)

    def _keyed(self, mention_bot: bool, mentions: Sequence[Member]) -> list[Member]:
        return list(dict.fromkeys([self._tenant.bot, *mentions] if mention_bot else mentions))

    def _post(self, msg_type: str, content: Json, keyed: Sequence[Member], where: Placement) -> Message:
        if unknown := where.keys() - Placement.__optional_keys__:
            raise TypeError(f"unexpected arguments: {', '.join(sorted(unknown))}")
        reply_to = where.get("reply_to")
        chat = where.get("chat") or (reply_to.chat if reply_to else self._tenant.private_chats.get(self))
        if chat is None:
            raise ClientRefusal(f"{self.name} has no private chat with the bot: name a group")
        if reply_to and reply_to.chat is not chat:
            raise ClientRefusal(f"{reply_to.id} is not in {chat.id}")
        if self.is_bot and not chat.private and self not in chat.members:
            chat.members.append(self)
        self._must_be_in(chat)
        in_thread = where.get("in_thread", False)
        return self._tenant.post(
            chat, self, msg_type, content, keyed=keyed, reply_to=reply_to, in_thread=in_thread
        )

    def _must_be_in(self, chat: Chat) -> None:
        if chat.disbanded or self not in chat.members:
            raise ClientRefusal(f"{self.name} is not in {chat.id}")


class OtherApp(Speaker):
    """Another app's bot, or a group's custom webhook bot. It joins a group when it first speaks there."""


class Person(Speaker, Commenter):
    @property
    def chat(self) -> Chat:
        return self._tenant.private_chats[self]

    @property
    def last_card(self) -> Message:
        return self.chat.last_card

    def unread(self) -> list[str]:
        return self.chat.unread()

    async def clicks(self, message: Message, label: str, *, seen: Json | None = None) -> ClickResult:
        """Press a button. `seen` is the card as a client that has not caught up still shows it."""
        button, form = _find_button(self._card_of(message, seen), label)
        return await self._press(message, button, form, {})

    async def submits(
        self,
        message: Message,
        answers: Mapping[str, object],
        *,
        button: str | None = None,
        seen: Json | None = None,
    ) -> ClickResult:
        """Fill in a form and press `button`, by default the card's first submit button."""
        pressed, form = _find_button(self._card_of(message, seen), button, submit=True)
        return await self._press(message, pressed, form, answers)

    async def picks(self, message: Message, caption: str, answer: object) -> ClickResult:
        """Use an input, select, picker or tick box that is outside any form."""
        outside_forms = [item for item in view.elements_of(self._card_of(message)) if item["tag"] != "form"]
        return await self._pick(message, forms.find_field(forms.fields_in(outside_forms), caption), answer)

    async def uses(
        self,
        message: Message,
        position: int,
        *,
        answer: object = None,
        answers: Mapping[str, object] | None = None,
        seen: Json | None = None,
    ) -> ClickResult:
        """Use the card's nth component, as a pointer would. `answer` is a field's, `answers` a form's."""
        components = dict(enumerate(view.walk(view.elements_of(self._card_of(message, seen)))))
        element, form = components.get(position, ({}, None))
        if element.get("tag") == "button" and not element.get("disabled"):
            return await self._press(message, element, form, answers or {})
        if element.get("tag") in forms.FIELD_TAGS and form is None:
            return await self._pick(message, forms.fields_in([element])[0], answer)
        raise ClientRefusal(f"the card has nothing to use at position {position}")

    async def _pick(self, message: Message, field: forms.Field, answer: object) -> ClickResult:
        value, tag = forms.enter(field, answer), field.element["tag"]
        if tag == "checker" and view.callback_value(field.element) is None:
            return ClickResult()
        key = {"input": "input_value", "checker": "checked"}.get(tag, "option")
        return await self._call_back(message, _action(field.element) | {key: value})

    def _card_of(self, message: Message, seen: Json | None = None) -> Json:
        self._must_be_in(message.chat)
        if message.card is None or message.recalled:
            raise ClientRefusal(f"{message!r} shows no card")
        if self._tenant.clock.now() - message.created > CARD_LIFETIME:
            raise ClientRefusal("a card stops working after 14 days")
        return forms.with_people(seen or message.card, message.directory, message.chat)

    async def _press(
        self, message: Message, button: Json, form: Json | None, answers: Mapping[str, object]
    ) -> ClickResult:
        quirks, action = self._tenant.quirks, _action(button)
        if form is not None and button.get("form_action_type") == "submit":
            action["form_value"] = forms.fill(form, answers, quirks)
            if "value" not in action and quirks.submit_needs_value:
                return ClickResult(error=clicks.NO_CALLBACK, reason="the submit button has no callback value")
            if quirks.submit_drops_value:
                action.pop("value", None)
        elif form is not None or "value" not in action:
            return ClickResult(opened=view.url_of(button))
        return replace(await self._call_back(message, action), opened=view.url_of(button))

    async def _call_back(self, message: Message, action: Json) -> ClickResult:
        return await clicks.click(self._tenant, self._events.pusher, self, message, action)


def _action(element: Json) -> Json:
    value = view.callback_value(element)
    return without_none(
        {"tag": element["tag"], "name": element.get("name"), "value": value, "timezone": TIME_ZONE}
    )


def _find_button(card: Json, label: str | None, *, submit: bool = False) -> tuple[Json, Json | None]:
    buttons = view.enabled_buttons(card)
    for button, form in buttons:
        labelled = label is None or label in view.in_every_language(button.get("text"))
        if labelled and (not submit or button.get("form_action_type") == "submit"):
            return button, form
    wanted = ("submit button" if submit else "button") + (f" {label!r}" if label else "")
    offered = [view.english(button.get("text")) for button, _ in buttons]
    raise ClientRefusal(f"the card has no enabled {wanted}; it has {offered}")
