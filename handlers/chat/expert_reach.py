"""Describes what an expert can access and do, for the owner to read before letting someone use it."""

from collections.abc import Iterable

from cards.access.expert_access import ExpertAccess
from cards.kit.text import clip
from core.config.settings import Settings
from core.experts import Expert, Isolation, Runtime
from core.language import LocalizedText, joined
from core.secret_store import digest_of
from handlers.access.isolation import isolation_for
from handlers.base.readiness import readiness
from sessions.confinement.checks import Readiness
from storage.db.transaction import Transaction

MAX_LIST_CHARS = 120

ATTACHED = LocalizedText(
    en="That is whichever agent is attached to this bot. It runs on your machine, with all the files, commands"
    " and accounts that you have given it, and it also sees your own messages."
    " ⚠️ larkwatch limits its own tools, but cannot confine that agent's shell.",
    zh="也就是当前接入这个机器人的 Agent。"
    "它运行在你的电脑上，能使用你授予它的全部文件、命令和账号，也能看到你发给它的消息。"
    "⚠️ larkwatch 只能限制自己提供的工具，无法隔离这个 Agent 自己的命令行。",
)
CODING_AGENT = LocalizedText(
    en="A coding agent that runs on your machine as you, in {workspace}.",
    zh="以你的身份在本机运行的编程 Agent，工作目录是{workspace}。",
)
CONFINED = LocalizedText(
    en="A coding agent, confined{by}. It has system programs and the network, and {workspace}."
    " Your other files and your logins are hidden from it.",
    zh="{by}隔离运行的编程 Agent。它可以使用系统程序和网络，{workspace}。你的其他文件和登录信息对它不可见。",
)
BY = LocalizedText(en=" by {mechanism}", zh="由 {mechanism} ")
WORKS_IN_ITS_OWN = LocalizedText(en="an empty folder of its own", zh="并有一个自己的空文件夹")
READS_ONLY = LocalizedText(en="can read {folder}, but not change it", zh="能读取但不能修改{folder}")
HAS_A_CLONE = LocalizedText(
    en="for each conversation a clone of {folder}, with its branches and history, but cannot change the original",
    zh="并且每段会话各有一份克隆，来自{folder}，包含它的分支和历史，但不能修改原仓库",
)
UNTRIED = LocalizedText(
    en="⚠️ Confinement on macOS has not been tried with a real agent.",
    zh="⚠️ macOS 上的隔离尚未用真实的 Agent 验证过。",
)
ALSO_READS = LocalizedText(en="It can also read {paths}.", zh="它还可以读取{paths}。")
ALSO_WRITES = LocalizedText(en="It can also change {paths}.", zh="它还可以修改{paths}。")
SOME_PATHS = LocalizedText(en="the paths that you listed", zh="你列出的路径")
HAS_KEYS = LocalizedText(
    en="It can read its key ({names}), so whoever uses it may get that.",
    zh="它能读到自己的密钥（{names}），使用它的人因此可能拿到这个密钥。",
)
ON_ANOTHER_NODE = LocalizedText(
    en="It runs on the node {node}, and can read whatever key it has there. That was not checked:"
    " run larkwatch doctor there.",
    zh="它在节点 {node} 上运行，能读到它在那里的密钥。这里无法检查，请在那台机器上运行 larkwatch doctor。",
)
NOT_CONFINED = LocalizedText(
    en='⚠️ With isolation = "{isolation}", {what} can reach your files, logins and keys. {hidden}',
    zh='⚠️ 由于设置了 isolation = "{isolation}"，{what}可以接触你的文件、登录信息和密钥。{hidden}',
)
ITS_USERS = LocalizedText(en="whoever uses it", zh="使用它的人")
ITS_SERVERS = LocalizedText(en="its MCP servers", zh="它的 MCP 服务")
HOME_HIDDEN = LocalizedText(
    en="Of all that, only larkwatch's own folder is hidden.", zh="只有 larkwatch 自己的目录是隐藏的。"
)
NOTHING_HIDDEN = LocalizedText(
    en="Nothing is hidden, not even the bot's secrets.", zh="没有任何隐藏，机器人的密钥也不例外。"
)
NO_BUBBLEWRAP = LocalizedText(
    en="As bubblewrap does not work here, not even the bot's secrets are hidden.",
    zh="这台机器上 bubblewrap 不可用，所以机器人的密钥也没有隐藏。",
)
NO_SERVERS = LocalizedText(
    en="⚠️ Those that are programs will not start, since this machine cannot confine them.",
    zh="⚠️ 这台机器无法隔离其中的本地程序，它们不会启动。",
)
MODEL = LocalizedText(
    en="The model {model}, on your API key, which it cannot read. It can read the files in {workspace}.",
    zh="模型 {model}，使用你的 API 密钥（它读不到密钥本身），可以读取{workspace}里的文件。",
)
OWN_FOLDER = LocalizedText(en="an empty folder of its own", zh="它自己的空文件夹")
A_FOLDER = LocalizedText(en="the folder that you gave it", zh="你为它指定的文件夹")
A_REPOSITORY = LocalizedText(en="the repository that you gave it", zh="你为它指定的仓库")
A_CHECKOUT = LocalizedText(
    en="each conversation's own checkout of {repository}", zh="每段会话各自的工作副本（来自{repository}）"
)
SOME_UNASKED = LocalizedText(
    en="It may do what its allow list names unasked.", zh="允许列表里的操作无需批准。"
)
SERVERS = LocalizedText(en="It has these MCP servers: {names}.", zh="它还接入了这些 MCP 服务：{names}。")
UNASKED = LocalizedText(en="It may do these unasked: {patterns}.", zh="以下操作无需批准：{patterns}。")
POLICIES = {
    "ask": LocalizedText(en="Other actions need your approval.", zh="其他操作需要你批准。"),
    "default": LocalizedText(en="Other actions are denied.", zh="其他操作一律拒绝。"),
    "policy-allow": LocalizedText(
        en="⚠️ Whatever it wants to do is approved unasked.", zh="⚠️ 它的任何操作都会自动批准。"
    ),
    "deny-all": LocalizedText(en="Whatever needs permission is denied.", zh="需要批准的操作一律拒绝。"),
}
SELF_APPROVED = LocalizedText(
    en="⚠️ They could approve other actions themselves.", zh="⚠️ 其他操作可以由对方自己批准。"
)
READS_UNASKED = LocalizedText(
    en="It runs read-only commands unasked, whatever its permissions.",
    zh="无论权限如何设置，它执行只读命令时都不会询问。",
)


def reach_for_others(
    tx: Transaction, settings: Settings, name: str, expert: Expert, *, in_public: bool = False
) -> ExpertAccess:
    """Describes what the expert can access when other people use it. Call it only within `write_with_readiness`.

    `in_public` leaves out whatever may hold a local path.
    """
    isolation = isolation_for(settings, name, restricted=True)
    runtime, found = settings.runtimes[expert.runtime], readiness(tx, settings, expert, isolation)
    if runtime.kind == "watch":
        return ExpertAccess.of(ATTACHED)
    if runtime.kind == "acp" and isolation == "restricted":
        parts = _confined(expert, found, in_public=in_public)
    else:
        parts = [_what_it_is(expert, runtime, in_public=in_public)]
        if isolation != "restricted" and (runtime.kind == "acp" or _has_programs(expert)):
            parts.append(_not_confined(isolation, runtime, found))
    if runtime.kind == "acp" and not found:
        parts.append(ON_ANOTHER_NODE.format(node=expert.node))
    parts += _permissions(expert, runtime, in_public=in_public)
    parts += [NO_SERVERS] if found and found.limitation else []
    return ExpertAccess.of(joined(parts, " "), found.obstacle if found else None)


def reach_of(expert: Expert, runtime: Runtime) -> LocalizedText:
    """Describes what the expert can access in the owner's own conversations."""
    if runtime.kind == "watch":
        return ATTACHED
    is_confined = runtime.kind == "acp" and expert.isolation == "restricted"
    what = (
        _confined(expert, None, in_public=False)
        if is_confined
        else [_what_it_is(expert, runtime, in_public=False)]
    )
    return joined([*what, *_permissions(expert, runtime, in_public=False)], " ")


def reach_digest(settings: Settings, name: str, expert: Expert) -> str:
    """A digest of the settings behind `reach_for_others`, which is the same on every node."""
    told = reach_of(expert, settings.runtimes[expert.runtime])
    isolation = isolation_for(settings, name, restricted=True)
    return digest_of(repr((name, told, isolation, expert.allow, expert.read_paths, expert.write_paths)))[:16]


def _what_it_is(expert: Expert, runtime: Runtime, *, in_public: bool) -> LocalizedText:
    workspace = _named_folder(expert, in_public=in_public) or OWN_FOLDER
    if expert.repository:
        workspace = A_CHECKOUT.format(repository=workspace)
    return (MODEL if runtime.kind == "model" else CODING_AGENT).format(
        model=expert.model, workspace=workspace
    )


def _confined(expert: Expert, found: Readiness | None, *, in_public: bool) -> list[LocalizedText]:
    mechanism, folder = found and found.mechanism, _named_folder(expert, in_public=in_public)
    access = HAS_A_CLONE if expert.repository else READS_ONLY
    what = CONFINED.format(
        by=BY.format(mechanism=mechanism) if mechanism else "",
        workspace=access.format(folder=folder) if folder else WORKS_IN_ITS_OWN,
    )
    further = [
        words.format(paths=SOME_PATHS if in_public else _listed(paths))
        for words, paths in ((ALSO_READS, expert.read_paths), (ALSO_WRITES, expert.write_paths))
        if paths
    ]
    keys = [HAS_KEYS.format(names=_listed(found.keys))] if found and found.keys else []
    return [what, *([UNTRIED] if mechanism == "Seatbelt" else []), *keys, *further]


def _not_confined(isolation: Isolation, runtime: Runtime, found: Readiness | None) -> LocalizedText:
    hidden = NO_BUBBLEWRAP if found and not found.mechanism else HOME_HIDDEN
    return NOT_CONFINED.format(
        isolation=isolation,
        what=ITS_USERS if runtime.kind == "acp" else ITS_SERVERS,
        hidden=NOTHING_HIDDEN if isolation == "off" else hidden,
    )


def _permissions(expert: Expert, runtime: Runtime, *, in_public: bool) -> list[LocalizedText]:
    unasked = SOME_UNASKED if in_public else UNASKED.format(patterns=_listed(expert.allow))
    self_approved = expert.permissions == "ask" and expert.approvers == "requester"
    return [
        SELF_APPROVED if self_approved else POLICIES[expert.permissions],
        *([READS_UNASKED] if runtime.preset in ("codex", "qwen") else []),
        *([unasked] if expert.allow else []),
        *([SERVERS.format(names=_listed(expert.mcp_servers))] if expert.mcp_servers else []),
    ]


def _named_folder(expert: Expert, *, in_public: bool) -> LocalizedText | str | None:
    unnamed = A_REPOSITORY if expert.repository else A_FOLDER
    return expert.named_path and (unnamed if in_public else clip(expert.named_path, MAX_LIST_CHARS))


def _has_programs(expert: Expert) -> bool:
    return any(server.command for server in expert.mcp_servers.values())


def _listed(names: Iterable[str]) -> str:
    return clip(", ".join(names), MAX_LIST_CHARS)
