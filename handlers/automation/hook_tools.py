"""Making, listing and cancelling hooks. A hook has the rights of whoever made it, and no more."""

import asyncio
import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints
from tortoise.queryset import QuerySet

from core.caller import Caller, Role
from core.coercions import row_id, split_names
from core.config.loader import VARIABLES
from core.errors import Forbidden, Refusal
from core.experts import WATCH
from core.language import LocalizedText, joined, quoted
from core.operation import Arguments, Result
from core.secret_store import SecretStore
from feishu.errors import FeishuError
from handlers.access.actors import Actor
from handlers.access.authority import NeedsOwnerRights, partial_list_note
from handlers.access.creators import Creator, HookGrant
from handlers.access.destinations import EMAIL, FEISHU_ID, LOOKUP_SECONDS, resolve_destination
from handlers.access.targets import origin_of
from handlers.automation.hook_events import MAX_NAME_CHARACTERS, split_events, unknown_events
from handlers.automation.hook_signatures import SecretUnavailable, signing_secret
from handlers.automation.hook_tasks import grant_for
from handlers.automation.job_binding import find_bindable_job
from handlers.automation.schedules.settings import Name, Prompt
from handlers.base.audit import ChangedBy, record_change
from handlers.base.directory import find_chat
from handlers.base.names import folded, resolve_chat
from handlers.base.secret_urls import new_secret, url_with_secret
from handlers.base.services import Services
from storage.db.transaction import Transaction
from storage.models import Hook
from storage.repositories import hook_rows

HOOKS_PATH = "/hooks"
MAX_HOOKS_PER_CONVERSATION = 50
MAX_TARGETS = 10
MAX_EVENTS = 50
NOT_PUBLIC = LocalizedText(
    en="The URL is the server's own address. For callers elsewhere, the owner sets `public_url`.",
    zh="这个 URL 是服务的本机地址。要从别处调用，请所有者设置 `public_url`。",
)
KEY_LOST = LocalizedText(
    en="It still works, but its URL was encrypted with another key file and cannot be shown.",
    zh="它仍然可用，但 URL 是用另一个密钥文件加密的，无法显示。",
)
NO_TASKS = LocalizedText(
    en="Its expert is attached from outside and cannot run tasks, so that agent gets each call with the prompt.",
    zh="它的专家是外部接入的，无法运行独立任务，每次调用会连同提示词一起交给那个 Agent。",
)
UNKNOWN_EVENT = LocalizedText(
    en="{name} is not a known event of GitHub or GitLab, so it may never match: the nearest is {near}.",
    zh="{name}不是已知的 GitHub 或 GitLab 事件，可能永远不会匹配，最接近的是 {near}。",
)
UNSEEN_CHAT = LocalizedText(
    en="Feishu did not describe that chat, so answers may not arrive: check its id, and that the bot is in it. {cause}",
    zh="无法从飞书获取这个会话的信息，回答可能无法送达。请检查 ID，并确认机器人已在群里。{cause}",
)
NO_SUCH_HOOK = LocalizedText(
    en="{name} names no hook that you can manage: {listing} shows those that there are.",
    zh="找不到你能管理的 Hook {name}，可用 {listing} 查看。",
)
SEVERAL = LocalizedText(
    en="Several hooks are called {name}, so give the id of the one you mean: {ids}.",
    zh="有多个 Hook 名为{name}，请改用其中一个的 ID：{ids}。",
)

EventName = Annotated[str, StringConstraints(max_length=MAX_NAME_CHARACTERS, pattern=r"^[\w .:-]+$")]


def _variable_name(typed: str) -> str:
    """No message repeats what was typed, since it may be the secret itself."""
    name = typed.strip().strip("${}")
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", name):
        raise ValueError(
            "give a variable's name in capitals, such as GITHUB_WEBHOOK_SECRET, and not the secret"
        )
    if name in VARIABLES:
        raise ValueError("that is one of larkwatch's own settings: give the hook a secret of its own")
    return name


class HookArguments(Arguments):
    name: Name
    """What calls it and why, such as `CI failed on main`. You are told this with each call."""
    automation_job_id: str | None = None
    """A job that each call starts, in place of waking the conversation."""
    reply_to: str | None = None
    """The message that asked for it. By default, your current conversation."""
    chat_id: str | None = None
    """Another chat, by its id. On the owner's words, also by the name of a group or a person."""
    secret_env: Annotated[str, AfterValidator(_variable_name)] | None = None
    """The name of a stored key or variable, never its value. Calls must be signed with it, as GitHub and GitLab do."""
    events: Annotated[tuple[EventName, ...], BeforeValidator(split_events), Field(max_length=MAX_EVENTS)] = ()
    """The only GitHub or GitLab events to act on, such as `push`, `pull_request.opened` or `pipeline.failed`."""
    prompt: Prompt | None = None
    """What to do with each call, which then runs as a task of its own. Its answer is shown in the chat."""
    permission_policy: Literal["default", "policy-allow"] = "default"
    """With `policy-allow`, its turns keep an expert's `policy-allow`. Only if the owner asks for that."""
    targets: Annotated[tuple[str, ...], BeforeValidator(split_names), Field(max_length=MAX_TARGETS)] = ()
    """Further chats (oc_…) or people (ou_…) that its turns may post to. Only those that the owner names."""


class HookRecord(Result):
    hook_id: str
    name: str
    url: str | None
    chat_id: str
    automation_job_id: str | None = None
    secret_env: str | None = None
    events: list[str] | None = None
    prompt: str | None = None
    permission_policy: str | None = None
    targets: list[str] | None = None
    created_at: str
    calls: int
    last_called_at: str | None = None
    last_refused_at: str | None = None
    last_refusal: str | None = None
    note: str | None = None


class HookList(Result):
    hooks: list[HookRecord]
    note: str | None = None


class HookName(Arguments):
    hook_id: str
    """Its id, or its name."""


class HookCancelled(Result):
    cancelled: bool
    """False if it already was."""
    hook_id: str


async def hook_create(services: Services, caller: Caller, arguments: HookArguments) -> HookRecord:
    """Make a secret URL that CI, GitHub or GitLab can POST to. Each call wakes this conversation with its body, or
    starts a task or a job. Anyone who has the URL can call it, so give it only to whoever asked."""
    actor = await Actor.creating(services.settings, services.sessions, services.identity, caller)
    if actor.creator.chain:
        raise Forbidden("A scheduled run or an event cannot create a hook: ask a person to.")
    chat_id = arguments.chat_id and await _chat_id(services, caller, arguments.chat_id.strip())
    origin = await origin_of(services, caller, reply_to=arguments.reply_to, chat_id=chat_id)
    if arguments.prompt and arguments.automation_job_id:
        raise Refusal("A hook that starts a job wakes no agent: leave out `prompt`.")
    if arguments.secret_env:
        await _check_secret(services, caller, arguments.secret_env)
    granted = await grant_for(services, actor.creator, arguments.prompt) if arguments.prompt else None
    creator = actor.creator.model_copy(update={"grant": await _grant(services, caller, arguments)})
    secret, made_in = new_secret(services.vault), actor.conversation or ""

    async def create(tx: Transaction) -> str:
        job = (
            await find_bindable_job(actor, arguments.automation_job_id)
            if arguments.automation_job_id
            else None
        )
        if not actor.creator.acts_for_owner and await _live(actor).count() >= MAX_HOOKS_PER_CONVERSATION:
            raise Refusal(
                f"This conversation has {MAX_HOOKS_PER_CONVERSATION} hooks already: cancel one first."
            )
        now, person = services.clock.now(), origin.person
        hook = Hook(
            name=arguments.name,
            digest=secret.digest,
            sealed=secret.sealed,
            job_id=job.id if job else None,
            creator=creator.model_dump(mode="json"),
            for_owner=creator.is_owner,
            origin=origin.address,
            made_in=made_in,
            created_for=person,
            created_at=now,
            rested_at=now,
            secret_env=arguments.secret_env,
            events=",".join(arguments.events) or None,
            prompt=arguments.prompt,
        )
        await hook_rows.add(tx, hook)
        given = arguments.model_dump(exclude_defaults=True, exclude={"name", "reply_to", "secret_env"})
        given |= {"chat_id": origin.address.chat, "signed_with": arguments.secret_env}
        await record_change(
            tx, services.clock, ChangedBy.of(caller), "hook", "created", hook.name, after=given
        )
        return str(hook.id)  # Not its record, which would leave the secret in a receipt.

    hook = await Hook.get(id=int(await services.database.write_once(caller.key, create)))
    notes = [NO_TASKS] if granted and granted.profile.runtime == WATCH else []
    return _record(services, hook, *notes, *(await _chat_problems(services, chat_id) if chat_id else ()))


async def hook_list(services: Services, caller: Caller, arguments: Arguments) -> HookList:
    """List the hooks that you can manage, with their URLs, how often they were called, and the last refused call."""
    hooks = await _live(await Actor.calling(services.sessions, services.identity, caller)).order_by("id")
    records = [_record(services, hook, *await _secret_problems(services, hook)) for hook in hooks]
    return HookList(hooks=records, note=partial_list_note(caller))


async def hook_cancel(services: Services, caller: Caller, arguments: HookName) -> HookCancelled:
    """Cancel a hook, so that its URL stops working. To replace a URL that has leaked, cancel and create."""
    actor = await Actor.calling(services.sessions, services.identity, caller)
    listing = "`larkwatch hook list`" if caller.role == Role.OPERATOR else "hook_list"
    unknown = NO_SUCH_HOOK.format(name=quoted(arguments.hook_id[:200]), listing=listing)
    if not (hook := await _find(actor, arguments.hook_id)):
        raise Refusal(unknown)
    if not actor.may_manage(hook):
        raise NeedsOwnerRights(unknown)

    async def cancel(tx: Transaction) -> str:
        if count := await hook_rows.cancel(tx, _live(actor).filter(id=hook.id), services.clock.now()):
            await record_change(tx, services.clock, ChangedBy.of(caller), "hook", "removed", hook.name)
        return str(count)

    changed = await services.database.write_once(caller.key, cancel)
    return HookCancelled(cancelled=changed != "0", hook_id=str(hook.id))


async def _find(actor: Actor, name: str) -> Hook | None:
    """The live hook with this id, else the one with this name, else a cancelled one with this id."""
    by_id = await Hook.get_or_none(id=number) if (number := row_id(name)) else None
    if by_id and not by_id.cancelled_at:
        return by_id
    named = [hook for hook in await _live(actor).order_by("id") if folded(hook.name) == folded(name)]
    if len(named) > 1:
        raise Refusal(SEVERAL.format(name=quoted(name), ids=", ".join(str(hook.id) for hook in named)))
    return named[0] if named else by_id


async def _chat_id(services: Services, caller: Caller, typed: str) -> str:
    if caller.limits or FEISHU_ID.fullmatch(typed) or EMAIL.fullmatch(typed):
        return typed
    return await resolve_chat(services, typed, argument="chat_id")


async def _chat_problems(services: Services, chat_id: str) -> list[LocalizedText]:
    """Only a warning, since the bot may be added to the group afterwards."""
    try:
        if chat_id.startswith("oc_") and not await find_chat(chat_id):
            async with services.clock.timeout(LOOKUP_SECONDS):
                await services.feishu.get_chat(chat_id)
    except (FeishuError, TimeoutError) as error:
        return [UNSEEN_CHAT.format(cause=str(error))]
    return []


async def _check_secret(services: Services, caller: Caller, name: str) -> None:
    """A hook would tell whoever made it whether a key exists, and whether a guess at it is right."""
    if caller.limits and (caller.source or (caller.scope and caller.scope.restricted)):
        raise NeedsOwnerRights(
            "`secret_env` names one of the owner's secrets, which this work cannot use: leave it out, or ask the"
            " owner to run `larkwatch hook add`."
        )
    await asyncio.to_thread(signing_secret, SecretStore(services.home), name)


async def _secret_problems(services: Services, hook: Hook) -> list[LocalizedText]:
    try:
        if hook.secret_env:
            await asyncio.to_thread(signing_secret, SecretStore(services.home), hook.secret_env)
    except SecretUnavailable as refusal:
        return [refusal.phrase]
    return []


async def _grant(services: Services, caller: Caller, arguments: HookArguments) -> HookGrant:
    policy_allow = arguments.permission_policy == "policy-allow"
    if (policy_allow or arguments.targets) and arguments.automation_job_id:
        raise Refusal("A hook that starts a job wakes no agent: leave out `permission_policy` and `targets`.")
    if policy_allow and caller.limits and caller.source:
        raise NeedsOwnerRights("Only the owner can give a hook a `permission_policy`: leave it out.")
    targets = []
    for name in arguments.targets:
        if not name.startswith(("oc_", "ou_")):
            raise Refusal(f"`targets` takes chats (oc_…) and people (ou_…), not {name[:60]!r}.")
        targets.append(
            (await resolve_destination(services, caller, name, argument="targets")).address.of_conversation()
        )
    return HookGrant(policy_allow=policy_allow, targets=tuple(dict.fromkeys(targets)))


def _live(actor: Actor) -> QuerySet[Hook]:
    return actor.managed(Hook.filter(cancelled_at=None))


def _record(services: Services, hook: Hook, *notes: LocalizedText) -> HookRecord:
    public, grant = services.settings.public_url, Creator.model_validate(hook.creator).grant
    url = url_with_secret(services, HOOKS_PATH, hook.sealed)
    events = hook.events.split(",") if hook.events else []
    notes += tuple(
        UNKNOWN_EVENT.format(name=quoted(name), near=near) for name, near in unknown_events(events).items()
    )
    notes += (KEY_LOST,) if not url else () if public else (NOT_PUBLIC,)
    return HookRecord(
        hook_id=str(hook.id),
        name=hook.name,
        url=url,
        chat_id=hook.origin.chat,
        automation_job_id=str(hook.job_id) if hook.job_id else None,
        secret_env=hook.secret_env,
        events=events or None,
        prompt=hook.prompt,
        permission_policy="policy-allow" if grant.policy_allow else None,
        targets=[target.chat for target in grant.targets] or None,
        created_at=services.settings.iso(hook.created_at),
        calls=hook.calls,
        last_called_at=services.settings.iso(hook.last_called_at) if hook.last_called_at else None,
        last_refused_at=services.settings.iso(hook.last_refused_at) if hook.last_refused_at else None,
        last_refusal=hook.last_refusal,
        note=joined(notes, " ").in_language(services.settings.lang) or None,
    )
