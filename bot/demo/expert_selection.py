"""`--expert`: which of the user's own experts answers in the demo."""

from dataclasses import dataclass, replace

from core.config.file import ConfigFile
from core.config.loader import settings_from
from core.config.settings import Settings
from core.errors import Refusal
from core.experts import PRESETS, WATCH, Expert, Runtime
from core.home import Home
from core.language import LocalizedText
from handlers.agents.conversations.places import workspace_of
from handlers.chat.expert_reach import reach_of

COPIED_SETTINGS = ("experts", "runtimes")
INTRODUCTION = LocalizedText(
    en="Your expert {name} answers Mei, the owner, for real. {reach}",
    zh="所有者 Mei 的消息由你的专家 {name} 真实应答。{reach}",
)


@dataclass(frozen=True)
class HostedExpert:
    name: str
    expert: Expert
    runtime: Runtime

    @property
    def introduction(self) -> LocalizedText:
        return INTRODUCTION.format(name=self.name, reach=reach_of(self.expert, self.runtime))


def hosted_expert(name: str, home: Home) -> HostedExpert | None:
    """The expert of that name in the user's settings, else a preset. None if it is an attached agent."""
    if name == WATCH:
        return None
    file = ConfigFile.read(home.config)
    borrowed = {key: value for key, value in file.values.items() if key in COPIED_SETTINGS}
    settings = settings_from(Settings, replace(file, values=borrowed), {})
    experts = {
        preset: Expert(runtime=preset) for preset in PRESETS if settings.runtimes[preset].kind == "acp"
    }
    experts = settings.experts | {key: value for key, value in experts.items() if key not in settings.experts}
    if not (expert := experts.get(name)):
        raise Refusal(
            f"There is no expert named {name!r}: choose one of {', '.join(experts)}, "
            "or leave --expert out for the scripted agent."
        )
    if expert.runtime == WATCH:
        return None
    if expert.workspace:
        # A relative workspace is in the user's home folder, not in the demo's.
        expert = expert.model_copy(update={"workspace": workspace_of(home, expert.profile())})
    return HostedExpert(name, expert, settings.runtimes[expert.runtime])
