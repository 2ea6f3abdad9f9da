"""The form of the bot's own settings, and what saving it does."""

import hashlib
import json

from cards.admin.assistant_settings import AssistantView, assistant_card
from cards.admin.menu import home_card
from cards.admin.menu_kit import UNSET, SaveAssistant
from cards.kit.components import Card, toast
from cards.kit.inputs import field_name
from core.address import Address
from core.config.groups import Execution
from core.config.overrides import EDITABLE, Values, is_valid
from core.config.settings import Settings
from core.experts import WATCH
from core.language import LocalizedText
from feishu.events import Click
from handlers.access.admin_rights import why_owners_expert
from handlers.admin.menu.views import home_view, shared_worker_view, why_cannot_share
from handlers.base.audit import ChangedBy
from handlers.base.feature import ClickResult
from handlers.base.overrides import save_overrides
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Event, Outcome
from storage.reasons import Reason
from storage.repositories.inbox import Decision

SAVED = LocalizedText(en="Saved.", zh="已保存。")
SAVED_FOR_NEW = LocalizedText(
    en="Saved. Send /new to use that expert here.", zh="已保存。发送 /new 即可在这里换用这位专家。"
)
NOT_SAVED = LocalizedText(en="Not saved yet.", zh="尚未保存。")
CHANGED_MEANWHILE = LocalizedText(
    en="Not saved: the settings had changed since this form was opened. It now shows them as they are.",
    zh="未保存：打开表单之后设置已被修改，现在显示的是最新的值。",
)
NAME_THE_GUESTS_EXPERT = LocalizedText(
    en="Not saved: other people may chat, so choose the guests' expert.",
    zh="未保存：其他人也可以私聊，请选择访客使用的专家。",
)
CHOOSE_EACH = LocalizedText(
    en="Not saved: choose one of the options in each field.", zh="未保存：请为每一项选择一个选项。"
)


def bot_settings_form(settings: Settings, form: int, **entered: object) -> Card:
    view = {
        "form": form,
        "opened_on": _digest(settings),
        "values": _shown(settings),
        "experts": list(settings.experts),
    }
    return assistant_card(AssistantView.model_validate(view | entered))


async def on_save(
    tx: Transaction, services: Services, event: Event, click: Click, action: SaveAssistant
) -> ClickResult:
    settings = services.settings
    sent = {key: click.form_value.get(field_name(key, action.form)) for key in EDITABLE}
    values: Values = {key: None if value in (None, "", UNSET) else str(value) for key, value in sent.items()}
    changes = {key: value for key, value in values.items() if value != _shown(settings)[key]}

    def not_saved(decision: Decision, form: int = action.form, **entered: object) -> ClickResult:
        return ClickResult(
            decision, toast("warning", NOT_SAVED), bot_settings_form(settings, form, **entered)
        )

    if changes and action.opened_on != _digest(settings):
        return not_saved(Decision(Outcome.REFUSED, Reason.STALE_EDITOR), event.id, problem=CHANGED_MEANWHILE)
    if problem := problem_with(settings, values, changes):
        return not_saved(
            Decision(Outcome.REFUSED, Reason.BAD_ANSWER, problem.en), values=values, problem=problem
        )
    changed = settings.model_copy(update=changes)
    chosen = [changed.owners_expert] if "default_expert" in changes else []
    if widens_access(settings, changed) or changed.guests_expert != settings.guests_expert:
        chosen.append(changed.guests_expert)
    executions = [Execution(expert=name) for name in chosen]
    if problem := why_owners_expert(settings, services.identity, click.open_id, *executions):
        return not_saved(Decision(Outcome.REFUSED, Reason.OWNERS_OWN), values=values, problem=problem)
    if widens_access(settings, changed):
        guests = Execution(expert=changed.guests_expert)
        is_ready = not why_cannot_share(tx, services.settings, guests)
        if not is_ready or action.warned_of != changed.guests_expert:
            decision = (
                Decision(Outcome.HANDLED, Reason.CONFIRMATION_ASKED)
                if is_ready
                else Decision(Outcome.REFUSED, Reason.EXPERT_NOT_READY)
            )
            return not_saved(
                decision, values=values, guests_would_reach=shared_worker_view(tx, services.settings, guests)
            )
    await save_overrides(tx, services, changes, ChangedBy.in_chat(click.open_id))
    home = home_card(await home_view(services, changed, click.open_id))
    session = await services.sessions.directory.at(Address(chat=click.chat_id, private=True))
    keeps_the_old = session and session.runtime != WATCH and not session.expert_was_chosen
    is_their_default = "default_expert" in changes and click.open_id == services.identity.owner
    said = SAVED_FOR_NEW if keeps_the_old and is_their_default else SAVED
    return ClickResult(Decision(Outcome.HANDLED, Reason.SETTINGS_SAVED), toast("success", said), home)


def problem_with(settings: Settings, values: Values, changes: Values) -> LocalizedText | None:
    if not values["guest_expert"] and changes.get("private_chats") == "everyone":
        return NAME_THE_GUESTS_EXPERT
    if values["default_expert"] and is_valid(settings, changes):
        return None
    would_do = values["default_expert"] and is_valid(
        settings, changes | {"guest_expert": settings.owners_expert}
    )
    return NAME_THE_GUESTS_EXPERT if would_do and not values["guest_expert"] else CHOOSE_EACH


def widens_access(before: Settings, after: Settings) -> bool:
    """Whether anyone could reach an expert that they could not before."""
    has_guests = bool(after.allow_users) or after.private_chats == "everyone"
    is_opened = after.private_chats == "everyone" != before.private_chats
    return is_opened or (has_guests and after.guests_expert != before.guests_expert)


def _shown(settings: Settings) -> Values:
    return {key: getattr(settings, key) for key in EDITABLE} | {"default_expert": settings.owners_expert}


def _digest(settings: Settings) -> str:
    return hashlib.sha256(json.dumps(_shown(settings)).encode()).hexdigest()[:8]
