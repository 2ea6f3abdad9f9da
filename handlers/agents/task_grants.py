"""What a caller may ask of a task. Whatever a session creates inherits its scope and cannot widen it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, StringConstraints, field_validator

from core.caller import Role
from core.config.settings import Settings
from core.errors import Forbidden, Refusal
from core.experts import WATCH, WORKTREE, Profile, repository_in
from core.home import Home
from core.language import LocalizedText
from core.operation import Arguments
from core.validation import nearest
from handlers.access.authority import NeedsOwnerRights
from handlers.access.creators import CreatorLimits
from sessions.hosted.permissions import ReadablePaths, unattended, widens
from sessions.hosted.repositories import repository_obstacle
from sessions.hosted.tasks import DEFAULT_TIMEOUT_SECONDS

MAX_TASK_DEPTH = 3
TEMPORARY = ("temporary", "temp", "tmp")


class TaskRequest(Arguments):
    task: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100_000)]
    """What to do. The task knows nothing of your conversation, so say everything that it needs."""
    agent: str | None = None
    """The name of an expert. By default your own, or the bot's default."""
    runtime: str | None = None
    model: str | None = None
    reasoning_effort: str | None = None
    permission_policy: Literal["default", "policy-allow", "deny-all"] | None = None
    """`default` denies whatever would need a person's permission. Only the owner can grant `policy-allow`."""
    timeout_seconds: int = Field(default=DEFAULT_TIMEOUT_SECONDS, ge=1, le=86400)
    workspace: str | None = None
    """`temporary`, an absolute folder, or `worktree:` and a git repository. By default the expert's, if it has one."""

    @field_validator("permission_policy", mode="before")
    @classmethod
    def _never_waits_for_a_person(cls, policy: Any) -> Any:
        if policy in ("escalate-to-main", "ask"):
            raise ValueError(
                "unattended work cannot wait on a conversation for permission: use default, policy-allow or deny-all"
            )
        return policy


@dataclass(frozen=True)
class TaskGrant:
    expert: str
    profile: Profile

    @property
    def repository(self) -> str | None:
        return self.profile.repository


def grant_task(
    request: TaskRequest, role: Role, scope: CreatorLimits | None, settings: Settings, home: Home
) -> TaskGrant:
    """Checks a request against the caller's rights, and returns the task's settings. It blocks, to read the disk."""
    if scope and scope.depth >= MAX_TASK_DEPTH:
        raise Forbidden(
            LocalizedText(
                en=f"Tasks may start tasks only {MAX_TASK_DEPTH} deep: do this one yourself.",
                zh=f"任务最多只能嵌套 {MAX_TASK_DEPTH} 层。",
            )
        )
    expert, base = _expert(request, scope, settings)
    changes = _model_changes(request, base, scope, settings) | _policy(request, base, role, scope)
    is_temporary = (request.workspace or "").lower() in TEMPORARY
    profile = base.model_copy(update=changes | {"workspace_is_temporary": is_temporary})
    if profile.runtime == WATCH:
        return TaskGrant(expert, profile)
    if base.node not in (None, settings.node_name):
        return _on_another_node(request.workspace, expert, profile, is_scoped=scope is not None)
    if not request.workspace:
        return TaskGrant(expert, profile)
    profile = profile.model_copy(update={"workspace": _workspace(request.workspace, base, home)})
    repository = profile.repository
    if scope and (folder := profile.named_path):
        # The expert's repository is open only through a checkout, which has what is committed and no more.
        own = [path for path in (scope.workspace, base.folder and home.folder(base.folder)) if path]
        is_experts = repository and base.repository and home.folder(base.repository).resolve() == Path(folder)
        if not (is_experts or folder == base.folder or _is_within(Path(folder), own, home)):
            raise Forbidden("`workspace` must lie within your own, or be `temporary`.").shown_as(
                LocalizedText(
                    en="Its workspace must lie within the folder that its creator may use, or be temporary.",
                    zh="它的工作目录超出了创建者可用的范围，请让所有者来修改。",
                ),
                argument="workspace",
            )
    if repository and repository_obstacle(Path(repository)):
        raise Refusal("`workspace` must name the top folder of a git repository after `worktree:`.").shown_as(
            LocalizedText(
                en="The top folder of a git repository must follow worktree: in the workspace.",
                zh="worktree: 后面必须是 git 仓库的根目录。",
            ),
            argument="workspace",
        )
    # The same path on another machine is another folder, which nothing above has checked.
    node = base.node if profile.workspace in (None, base.folder) else settings.node_name
    return TaskGrant(expert, profile.model_copy(update={"node": node}))


def _on_another_node(asked: str | None, expert: str, profile: Profile, *, is_scoped: bool) -> TaskGrant:
    """The grant for an expert on another node. We cannot see that disk, so a folder is checked when the task starts."""
    if not asked:
        return TaskGrant(expert, profile)
    without_folder = profile.model_copy(update={"workspace": None})
    if asked.lower() in TEMPORARY:
        return TaskGrant(expert, without_folder)
    repository = _repository_asked(asked)
    folder = asked if repository is None else repository or profile.named_path
    own = profile.folder if repository is None else profile.named_path
    if not folder or (folder != own and (is_scoped or not folder.startswith(("/", "~")))):
        raise Refusal(
            f"That expert runs on the node {profile.node}, where `workspace` cannot be checked from here:"
            " leave it out, or use `temporary` or `worktree`."
        ).shown_as(
            LocalizedText(
                en=f"That expert runs on the node {profile.node}, where the workspace cannot be"
                " checked: leave it blank.",
                zh=f"那个专家在节点 {profile.node} 上运行，这里无法检查该工作目录，请留空。",
            ),
            argument="workspace",
        )
    workspace = folder if repository is None else WORKTREE + folder
    return TaskGrant(expert, profile.model_copy(update={"workspace": workspace}))


def _expert(request: TaskRequest, scope: CreatorLimits | None, settings: Settings) -> tuple[str, Profile]:
    if scope and request.agent in (None, scope.expert):
        return scope.expert, scope.profile
    if scope and not scope.acts_for_owner:
        raise NeedsOwnerRights(
            f"`agent` cannot be changed from this conversation: leave it out to use {scope.expert}."
        ).shown_as(
            LocalizedText(
                en=f"It runs on the rights of a conversation that may use only the expert {scope.expert}.",
                zh=f"它使用的是某个会话的权限，只能选择专家 {scope.expert}。",
            ),
            argument="agent",
        )
    name = request.agent or settings.owners_expert
    if name not in settings.experts:
        closest = nearest(name, settings.experts)
        raise Refusal(f"`agent` names no expert: the nearest is {closest}.").shown_as(
            LocalizedText(
                en=f"The expert {name} is not in the settings: the nearest is {closest}.",
                zh=f"专家 {name} 不在设置里，名字最接近的是 {closest}，请换一个。",
            ),
            argument="agent",
        )
    return name, settings.experts[name].profile()


def _model_changes(
    request: TaskRequest, base: Profile, scope: CreatorLimits | None, settings: Settings
) -> dict[str, Any]:
    asked = {name: getattr(request, name) for name in ("runtime", "model", "reasoning_effort")}
    changes = {name: value for name, value in asked.items() if value and value != getattr(base, name)}
    # Another runtime brings other tools, and with them other powers.
    if scope and (forbidden := [name for name in changes if name == "runtime" or not scope.acts_for_owner]):
        raise (Forbidden if scope.acts_for_owner else NeedsOwnerRights)(
            f"`{forbidden[0]}` cannot be changed from this conversation: leave it out."
        ).shown_as(
            LocalizedText(
                en="It runs on the rights of a conversation that must keep its expert's runtime,"
                " model and effort.",
                zh="它使用的是某个会话的权限，不能改动专家的 Runtime、模型和推理强度。",
            ),
            argument=forbidden[0],
        )
    if "runtime" in changes:
        if not (runtime := settings.runtimes.get(changes["runtime"])):
            closest = nearest(changes["runtime"], settings.runtimes)
            raise Refusal(f"`runtime` names none in the settings: the nearest is {closest}.").shown_as(
                LocalizedText(
                    en=f"The runtime {changes['runtime']} is not in the settings: the nearest is {closest}.",
                    zh=f"Runtime {changes['runtime']} 不在设置里，名字最接近的是 {closest}。",
                ),
                argument="runtime",
            )
        if runtime.kind == "model" and not request.model:
            raise Refusal("`model` is required with that `runtime`.").shown_as(
                LocalizedText(en="That runtime needs a model.", zh="这个 Runtime 必须指定模型。"),
                argument="model",
            )
        return asked
    return changes


def _policy(request: TaskRequest, base: Profile, role: Role, scope: CreatorLimits | None) -> dict[str, Any]:
    wanted = request.permission_policy or unattended(base.permissions)
    if scope and scope.without_policy_allow and wanted == "policy-allow":
        if request.permission_policy:
            raise NeedsOwnerRights(
                "`permission_policy` cannot be policy-allow for work that the owner did not ask for."
            ).shown_as(
                LocalizedText(
                    en="Work that the owner did not ask for cannot be allowed everything.",
                    zh="不是所有者交办的工作，不能设为全部允许。",
                ),
                argument="permission_policy",
            )
        wanted = "default"
    if widens(wanted, base.permissions) and role != Role.OPERATOR:
        raise Forbidden(
            f"`permission_policy` cannot be wider than the expert's ({base.permissions}):"
            " only the owner can grant that, in the settings or on the command line."
        ).shown_as(
            LocalizedText(
                en="Only the owner can give it wider permissions than its expert has, in the"
                " settings or in a schedule of their own.",
                zh="它的权限不能比专家的更宽，只有所有者可以在设置里，或在自己新建的定时任务里授予。",
            ),
            argument="permission_policy",
        )
    if scope and widens(wanted, held := scope.profile.permissions):
        raise Forbidden(
            f"That expert's policy ({wanted}) is wider than this session's: set `permission_policy` to"
            f" {unattended(held)}."
        ).shown_as(
            LocalizedText(
                en="Its permissions cannot be wider than those of the session that made it.",
                zh="它的权限不能比创建它的会话更宽。",
            ),
            argument="permission_policy",
        )
    return {
        "permissions": wanted,
        "policy_was_granted": base.policy_was_granted or widens(wanted, base.permissions),
    }


def _repository_asked(asked: str) -> str | None:
    """Empty for `worktree` alone, which stands for the expert's. None if no checkout is asked for."""
    return "" if asked.strip().lower() == "worktree" else repository_in(asked)


def _workspace(asked: str, base: Profile, home: Home) -> str | None:
    """Returns the task's workspace with its real path, or None if we are to make an empty one."""
    if asked.lower() in TEMPORARY:
        return None
    if (repository := _repository_asked(asked)) is None:
        return _folder(asked)
    if not (repository or base.named_path):
        raise Refusal("`workspace` must name the repository, as in worktree:/path/to/repo.").shown_as(
            LocalizedText(
                en="The workspace must name the repository, as in worktree:/path/to/repo.",
                zh="工作目录需要写明仓库，例如 worktree:/path/to/repo。",
            ),
            argument="workspace",
        )
    return WORKTREE + _folder(repository or str(home.folder(base.named_path or "")))


def _folder(named: str) -> str:
    try:
        path = Path(named).expanduser()
        if path.is_absolute() and path.is_dir():
            return str(path.resolve())
    except (OSError, RuntimeError, ValueError):
        pass
    raise Refusal(
        "`workspace` must be `temporary`, the absolute path of a folder that exists, or `worktree:` and one."
    ).shown_as(
        LocalizedText(
            en=f"The workspace {named} is not the absolute path of a folder that exists.",
            zh=f"工作目录 {named} 不存在，或不是文件夹的绝对路径。",
        ),
        argument="workspace",
    )


def _is_within(folder: Path, own: list[Path], home: Home) -> bool:
    return bool(own) and (folder in map(Path.resolve, own) or ReadablePaths(own, home.path).contain(folder))
