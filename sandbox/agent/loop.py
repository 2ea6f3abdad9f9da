"""The watch loop as its rules ask for it: watch, answer in Feishu, never block on a card, watch again."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

from sandbox.agent.script import SCRIPTS, Intent, Language, delay_of, intent_of, language_of
from sandbox.agent.tools import ToolFailed, Tools
from sandbox.wire import Json

logger = logging.getLogger(__name__)

STEP_SECONDS = 1.5
ABORT = "User asked to stop — abort the task."


class ScriptedAgent:
    def __init__(self, tools: Tools, language: Language) -> None:
        self._tools = tools
        self._language = language
        self._work = asyncio.TaskGroup()
        self.watching = asyncio.Event()
        """Set once the bot knows of us, so that it tells nobody that no agent is attached."""

    async def run(self) -> None:
        """Until cancelled."""
        cursor = None
        while True:
            minutes = 360 if self.watching.is_set() else 0.0001
            batch = await self._tools.call("feishu_im_watch", timeout=minutes, cursor=cursor)
            self.watching.set()
            # The next batch would bring other rights, so this one is finished first.
            async with asyncio.TaskGroup() as self._work:
                for fire in batch.get("fired_schedules", ()):
                    await (self._report_on(fire) if "run_id" in fire else self._remind(fire))
                for event in batch.get("events", ()):
                    await self._say(SCRIPTS[self._language].on_event.format(**event), event["reply_to"])
                for group in batch["messages"]:
                    await self._answer(group)
                for callback in batch.get("card_callbacks", ()):
                    await self._follow_up(callback)
            cursor = batch.get("cursor") or cursor

    async def _answer(self, group: Json) -> None:
        reply_to = group["reply_to"]
        if group.get("source") == "group_watch":
            await self._take_a_first_look(group["texts"][0], reply_to)
            return
        # In a document, "deploy" and "delete" are more likely its subject than an order.
        if group.get("source") == "comment" and intent_of(group["texts"][-1]) is not Intent.FORM:
            self._work.create_task(self._answer_comment(group["texts"][-1], reply_to))
            return
        # Of several messages in a row, small talk is answered only if nothing else was asked.
        requests = [text for text in group["texts"] if intent_of(text) is not Intent.OTHER]
        for text in requests or group["texts"][-1:]:
            language = language_of(text, self._language)
            try:
                await self._act_on(text, language, reply_to)
            except ToolFailed as failure:
                await self._say(SCRIPTS[language].failed.format(reason=failure), reply_to)

    async def _take_a_first_look(self, text: str, reply_to: str) -> None:
        """An alert is material: whatever it says, it asks for nothing."""
        title = text.removeprefix("[card]").strip().partition("\n")[0].strip("#* ")
        title = title.partition(", began ")[0][:60]  # An incident's first line goes on with its start.
        await self._say(SCRIPTS[self._language].first_look.format(title=title), reply_to)

    async def _answer_comment(self, text: str, reply_to: str) -> None:
        await asyncio.sleep(STEP_SECONDS)  # Long enough for the bot's reaction to be seen.
        script = SCRIPTS[language_of(text, self._language)]
        await self._say(script.on_comment.format(request=text[:80]), reply_to)

    async def _act_on(self, text: str, language: Language, reply_to: str) -> None:
        script, context = SCRIPTS[language], {"language": language}
        match intent_of(text):
            case Intent.CONFIRM:
                await self._tools.call(
                    "feishu_im_send_confirm", reply_to=reply_to, context=context, **script.confirm
                )
            case Intent.FORM:
                await self._tools.call(
                    "feishu_im_send_form", reply_to=reply_to, context=context, **script.form
                )
            case Intent.PROGRESS:
                card = await self._tools.call("feishu_im_send_progress", reply_to=reply_to, **script.progress)
                self._work.create_task(self._deploy(card["message_id"], language, reply_to))
            case Intent.REMINDER:
                seconds = delay_of(text)
                fire_at = (datetime.now(UTC) + timedelta(seconds=seconds)).isoformat()
                await self._tools.call(
                    "feishu_schedule_create", label=script.reminder_label, fire_at=fire_at, reply_to=reply_to
                )
                await self._say(script.reminder_set.format(seconds=seconds), reply_to)
            case Intent.OTHER:
                lines = [script.introduction, *(f"• {starter}" for starter in script.starters)]
                await self._say("\n".join(lines), reply_to)

    async def _deploy(self, card_id: str, language: Language, reply_to: str) -> None:
        script = SCRIPTS[language]
        total = len(script.progress["steps"])
        last_word = script.finished
        try:
            for done in range(total):
                await asyncio.sleep(STEP_SECONDS)
                patched = await self._tools.call(
                    "feishu_im_patch_progress", message_id=card_id, current_step=done + 1
                )
                if patched["result"] == ABORT:
                    last_word = script.stopped.format(done=done, total=total)
                    break
        except ToolFailed as failure:
            last_word = script.failed.format(reason=failure)
        await self._say(last_word, reply_to)

    async def _follow_up(self, callback: Json) -> None:
        script = SCRIPTS[callback.get("value", {}).get("language", self._language)]
        match callback["action"]:
            case "confirm":
                text = script.confirmed
            case "cancel":
                text = script.declined
            case "form_submit":
                answers = callback["form_value"]
                text = script.submitted.format(
                    user=answers.get("user"), length=len(answers.get("password") or "")
                )
            case _:
                # Stop is heard where the work is done, and an expired card says so itself.
                return
        await self._say(text, callback["message_id"])

    async def _report_on(self, fire: Json) -> None:
        """A run is work, which only a report with its `run_id` completes. The bot knows where that goes."""
        prompt = fire.get("prompt") or fire["label"]
        report = SCRIPTS[language_of(prompt, self._language)].on_run.format(prompt=prompt[:80])
        await self._send(run_id=fire["run_id"], text=report)

    async def _remind(self, fire: Json) -> None:
        if fire.get("posted"):
            return
        script = SCRIPTS[language_of(fire["label"], self._language)]
        await self._say(
            script.reminder_due.format(label=fire["label"]), fire.get("reply_to") or fire["chat_id"]
        )

    async def _say(self, text: str, where: str) -> None:
        await self._send(receive_id=where, text=text)

    async def _send(self, **arguments: str) -> None:
        try:
            await self._tools.call("feishu_im_send", **arguments)
        except ToolFailed as failure:
            logger.warning("The scripted agent could not answer: %s", failure)
