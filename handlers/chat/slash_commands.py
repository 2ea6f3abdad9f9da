"""Registers the chat commands as the app's slash commands, at a start or a reload at which they have changed."""

import logging

from pydantic import BaseModel

from core.language import LocalizedText
from feishu.errors import FeishuError
from feishu.slash_commands import SlashCommands
from handlers.base.services import Services
from storage.repositories import facts

log = logging.getLogger(__name__)

RETRY_SECONDS = (60, 600, 3600)


class Registered(BaseModel):
    descriptions: dict[str, LocalizedText] = {}
    """By name. A command in Feishu is ours only while it has the description that we gave it."""


async def register_slash_commands(services: Services) -> None:
    """Tries again after a temporary failure. After a refusal the next start or reload tries, with one call."""
    if not services.settings.slash_commands:
        return
    await services.identity.known.wait()
    wanted = Registered(descriptions={one.name.removeprefix("/"): one.help for one in services.commands})
    key = f"slash commands of {services.feishu.app_id}"
    earlier = await services.database.with_retry(lambda: facts.get(key, Registered)) or Registered()
    if earlier == wanted:
        return
    for pause in RETRY_SECONDS:
        try:
            await _reconcile(SlashCommands(services.feishu.calls, services.settings.lang), earlier, wanted)
        except FeishuError as error:
            log.info("The commands are not in Feishu's list, but work when typed: %s", error)
            if not error.retryable:
                return
            await services.clock.sleep(pause)
        else:
            await services.database.write_with_retry(lambda tx: facts.set(tx, key, wanted))
            return


async def _reconcile(api: SlashCommands, earlier: Registered, wanted: Registered) -> None:
    present = await api.by_name()
    for name, description in earlier.descriptions.items():
        if name not in present or present[name].description != description:
            continue
        if name not in wanted.descriptions:
            await api.delete(present[name].id)
        elif wanted.descriptions[name] != description:
            await api.update(present[name].id, wanted.descriptions[name])
    for name, description in wanted.descriptions.items():
        if name not in present:
            await api.create(name, description)
