"""A group's effective settings: its own where it has them, and otherwise the bot's."""

from contextlib import suppress

from core.address import Address
from core.config.groups import ConversationMode, Execution, GroupSettings, WatchSettings
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import WATCH, Expert, Profile, ResolvedExpert
from core.language import LocalizedText
from storage.db import sql
from storage.models import Group


async def find_group(chat_id: str) -> Group | None:
    return await sql.first(Group, "SELECT * FROM chat_group WHERE id = ?", chat_id)


def own_settings(group: Group | None) -> GroupSettings:
    return GroupSettings.model_validate(group.settings) if group else GroupSettings()


def conversation_mode(settings: Settings, group: Group | None) -> ConversationMode:
    return own_settings(group).conversation or settings.group_conversation


def watch_settings(settings: Settings, group: Group | None) -> WatchSettings:
    own = own_settings(group)
    watch = own.watch or WatchSettings(**dict(settings.group_watch))
    return watch.model_copy(update={"sender_types": own.ordinary_senders}) if own.ordinary else watch


def is_ordinary(group: Group | None) -> bool:
    """Whether the group is known not to be a group of topics. It is always known of a watched group."""
    return own_settings(group).ordinary


def alert_address(group: Group | None, chat_id: str, message_id: str) -> Address:
    """Where an alert is answered. In an ordinary group, the first reply opens its topic."""
    return Address(chat=chat_id, topic=message_id, reply_to=message_id, opens_topic=is_ordinary(group))


def resolve_group_expert(settings: Settings, group: Group | None) -> ResolvedExpert:
    """The group's default expert. Raises `Refusal`, like `resolve_expert`."""
    return resolve_expert(settings, own_settings(group).defaults)


def with_expert(settings: Settings, group: Group | None, expert: str) -> Execution:
    """The group's defaults with this expert, without a runtime or model that was another expert's or cannot work."""
    defaults = own_settings(group).defaults
    with suppress(Refusal):
        if resolve_expert(settings, defaults).expert == expert:
            return defaults.model_copy(update={"expert": expert})
    return Execution(expert=expert, activity=defaults.activity)


def watch_execution(settings: Settings, group: Group | None) -> Execution:
    watch = watch_settings(settings, group)
    return watch.execution if watch.custom else own_settings(group).defaults


def resolve_watch_expert(settings: Settings, group: Group | None) -> ResolvedExpert:
    watch = watch_settings(settings, group)
    worker = resolve_expert(settings, watch_execution(settings, group))
    return ResolvedExpert(
        worker.expert, worker.profile.model_copy(update={"sleep_after_seconds": watch.sleep_after_seconds})
    )


def with_overrides(settings: Settings, worker: ResolvedExpert) -> Expert:
    """The expert's settings, with what a group chose in their place."""
    changes = {key: value for key, value in worker.profile if key in Expert.model_fields}
    return settings.experts[worker.expert].model_copy(update=changes)


def resolve_expert(settings: Settings, execution: Execution) -> ResolvedExpert:
    """The expert and profile that `execution` selects. Raises `Refusal` if the expert, runtime or model is missing."""
    name = execution.expert or settings.owners_expert
    if not (expert := settings.experts.get(name)):
        raise Refusal(
            LocalizedText(
                en=f"The expert {name} is not in the settings: choose another in /menu.",
                zh=f"专家 {name} 不在设置里，请在 /menu 里另选一个。",
            )
        )
    changes = execution.model_dump(exclude={"expert"}, exclude_none=True)
    if changes.get("runtime", expert.runtime) != expert.runtime:
        # Another runtime has other models.
        changes = {"model": None, "reasoning_effort": None} | changes
    profile = expert.profile().model_copy(update=changes)
    if not (runtime := settings.runtimes.get(profile.runtime)):
        raise Refusal(
            LocalizedText(
                en=f"The runtime {profile.runtime} is not in the settings: choose another in /menu.",
                zh=f"Runtime {profile.runtime} 不在设置里，请在 /menu 里另选一个。",
            )
        )
    if runtime.kind == "model" and not profile.model:
        raise Refusal(
            LocalizedText(
                en=f"The runtime {profile.runtime} needs a model: choose one in /menu.",
                zh=f"Runtime {profile.runtime} 必须指定模型，请在 /menu 里选择。",
            )
        )
    return ResolvedExpert(name, Profile(runtime=WATCH) if runtime.kind == WATCH else profile)
