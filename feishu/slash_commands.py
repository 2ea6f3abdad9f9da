"""The app's slash commands, which Feishu's clients list when someone types `/`. A pick arrives as a plain message."""

from dataclasses import dataclass

from core.language import Language, LocalizedText
from core.lenient_json import JsonObject, as_list, as_object, as_text
from feishu.calls import ApiCalls
from feishu.client import path_segment
from feishu.transport import Request

PATH = "/open-apis/application/v7/app_slash_commands"


@dataclass(frozen=True)
class SlashCommand:
    id: str
    description: LocalizedText


class SlashCommands:
    """Names have no slash. `language` is for readers whose own is neither English nor Chinese."""

    def __init__(self, calls: ApiCalls, language: Language) -> None:
        self._calls, self._language = calls, language

    async def by_name(self) -> dict[str, SlashCommand]:
        answer = await self._calls.read(Request("list_slash_commands", "GET", PATH))
        items = map(as_object, as_list(as_object(answer.get("data")).get("items")))
        return {as_text(item.get("command")): _command(item) for item in items}

    async def create(self, name: str, description: LocalizedText) -> None:
        body = {"command": name} | self._described(description)
        await self._calls.write(Request("create_slash_command", "POST", PATH, body=body))

    async def update(self, command_id: str, description: LocalizedText) -> None:
        path, body = f"{PATH}/{path_segment(command_id)}", self._described(description)
        await self._calls.write(Request("update_slash_command", "PATCH", path, body=body))

    async def delete(self, command_id: str) -> None:
        path = f"{PATH}/{path_segment(command_id)}"
        await self._calls.write(Request("delete_slash_command", "DELETE", path))

    def _described(self, text: LocalizedText) -> JsonObject:
        by_locale = {"en_us": text.en, "zh_cn": text.zh}
        return {"description": {"default_value": text.in_language(self._language), "i18n": by_locale}}


def _command(item: JsonObject) -> SlashCommand:
    by_locale = as_object(as_object(item.get("description")).get("i18n"))
    description = LocalizedText(en=as_text(by_locale.get("en_us")), zh=as_text(by_locale.get("zh_cn")))
    return SlashCommand(as_text(item.get("command_id")), description)
