"""Which event GitHub or GitLab says that a call is, and whether a hook asked for it."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from core.validation import nearest

EVENT_HEADERS = ("X-GitHub-Event", "X-Gitlab-Event")
PING = "ping"
MAX_NAME_CHARACTERS = 100

_GITHUB = """
    branch_protection_configuration branch_protection_rule check_run check_suite code_scanning_alert commit_comment
    create custom_property custom_property_values delete dependabot_alert deploy_key deployment
    deployment_protection_rule deployment_review deployment_status discussion discussion_comment fork gollum
    installation installation_repositories issue_comment issue_dependencies issues label member membership
    merge_group meta milestone org_block organization package page_build project project_card project_column
    projects_v2 projects_v2_item public pull_request pull_request_review pull_request_review_comment
    pull_request_review_thread push registry_package release repository repository_advisory repository_dispatch
    repository_import repository_ruleset repository_vulnerability_alert secret_scanning_alert security_advisory
    security_and_analysis sponsorship star status sub_issues team team_add watch workflow_dispatch workflow_job
    workflow_run
"""
_GITLAB = """
    access_token build confidential_issue confidential_note emoji feature_flag job merge_request note pipeline
    resource_access_token subgroup system tag_push vulnerability wiki_page work_item
"""
_ALSO_CALLED = {
    "comment": (
        "note",
        "issue_comment",
        "commit_comment",
        "discussion_comment",
        "pull_request_review_comment",
    ),
    "tag": ("tag_push",),
    "pr": ("pull_request",),
    "mr": ("merge_request",),
    "wiki": ("wiki_page", "gollum"),
    "work_item": ("issue",),
}
"""What people type, or read on the senders' settings pages, and the events that they mean."""
KNOWN_NAMES = (*_GITHUB.split(), *_GITLAB.split(), *_ALSO_CALLED, PING)
EVERY_EVENT = ("*", "all")

_ACTIONS = """
    added answered approval approved archived assigned auto_merge_disabled auto_merge_enabled award cancelled
    changes_requested checks_requested closed commented completed converted_to_draft created deleted demilestoned
    dequeued destroyed dismissed edited enqueued error failed fixed in_progress labeled locked manual merged
    milestoned moved opened pending pinned prereleased published queued ready_for_review released removed renamed
    reopened requested rerequested resolved review_request_removed review_requested revoke running skipped started
    submitted success synchronize timed_out transferred unapproval unapproved unarchived unassigned unlabeled
    unlocked unpinned unpublished unresolved updated waiting
"""
KNOWN_ACTIONS = tuple(_ACTIONS.split())
_SAME_ACTION = {
    "open": "opened", "close": "closed", "reopen": "reopened", "merge": "merged", "create": "created",
    "update": "updated", "delete": "deleted", "fail": "failed", "failure": "failed", "canceled": "cancelled",
    "succeeded": "success", "passed": "success",
}  # fmt: skip
"""GitLab says `open` and `failed` where GitHub says `opened` and `failure`, and people mix them."""


@dataclass(frozen=True)
class SentEvent:
    name: str
    """As its header has it, such as `pull_request` or `Merge Request Hook`."""
    other_names: tuple[str, ...] = ()
    """From GitLab's body, where a `Job Hook` is a `build`, and a `System Hook` may be anything."""
    actions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ".".join((self.name, *self.actions[:1]))

    def is_among(self, wanted: Iterable[str]) -> bool:
        names, actions = set(map(_plain, (self.name, *self.other_names))), set(map(_action, self.actions))
        for typed in wanted:
            name, action = _split(typed)
            if names & {name, *_ALSO_CALLED.get(name, ())} and (not action or action in actions):
                return True
        return False


def named_event(headers: Mapping[str, str]) -> str | None:
    return next(filter(None, (_shown(headers.get(name)) for name in EVENT_HEADERS)), None)


def event_of(headers: Mapping[str, str], payload: JsonValue) -> SentEvent | None:
    if not (name := named_event(headers)):
        return None
    body = payload if isinstance(payload, dict) else {}
    if "X-Gitlab-Event" not in headers:
        return SentEvent(name, actions=_github_actions(name, body))
    actions = _texts(_table(body, "object_attributes"), "action", "status")
    actions += _texts(body, "action", "build_status", "status")
    return SentEvent(name, _texts(body, "object_kind", "event_name"), actions)


def _github_actions(name: str, body: Mapping[str, JsonValue]) -> tuple[str, ...]:
    """Its action, and how that turned out, which GitHub tells elsewhere in the body."""
    actions = _texts(body, "action")
    match name, *actions:
        case "pull_request", "closed" if _table(body, name).get("merged") is True:
            return (*actions, "merged")
        case "pull_request_review", "submitted":
            return actions + _texts(_table(body, "review"), "state")
        case _, "completed":
            return actions + _texts(_table(body, name), "conclusion")
        case "deployment_status", _:
            return actions + _texts(_table(body, name), "state")
    return actions or _texts(body, "state")


def split_events(given: Any) -> Any:
    """Makes a list of names from a list, its JSON, or text. Spaces separate only names that are all known."""
    listed = [given] if isinstance(given, str) else given
    if not (isinstance(listed, list | tuple) and all(isinstance(one, str) for one in listed)):
        return given
    names: list[str] = []
    for part in re.split(r"[,;、\n\"'\[\]]", unicodedata.normalize("NFKC", ",".join(listed))):
        words = part.split()
        is_several = not _is_known(part) and all(map(_is_known, words))
        names += words if is_several else [" ".join(words)]
    return [] if any(name.casefold() in EVERY_EVENT for name in names) else list(dict.fromkeys(names))


def unknown_events(wanted: Iterable[str]) -> dict[str, str]:
    """The names that we know from neither sender, each with the nearest that we do."""
    unknown = {}
    for typed in wanted:
        name, action = _split(typed)
        if not _is_known(typed):
            unknown[typed] = nearest(name, KNOWN_NAMES)
        elif action and action not in KNOWN_ACTIONS:
            unknown[typed] = f"{nearest(name, KNOWN_NAMES)}.{nearest(action, KNOWN_ACTIONS)}"
    return unknown


def _is_known(typed: str) -> bool:
    return _split(typed)[0] in map(_plain, KNOWN_NAMES)


def _split(typed: str) -> tuple[str, str]:
    name, *action = re.split(r"[.:]", typed, maxsplit=1)
    return _plain(name), _action("".join(action))


def _plain(name: str) -> str:
    """One spelling for `Merge Request Hook`, `merge_requests_events`, `Merge request events` and `merge-request`."""
    return re.sub(r"_(hook|events?)$", "", _words(name)).removesuffix("s")


def _action(text: str) -> str:
    return _SAME_ACTION.get(words := _words(text), words)


def _words(text: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", text.casefold()))


def _table(fields: Mapping[str, JsonValue], key: str) -> Mapping[str, JsonValue]:
    return found if isinstance(found := fields.get(key), dict) else {}


def _texts(fields: Mapping[str, JsonValue], *keys: str) -> tuple[str, ...]:
    return tuple(filter(None, (_shown(fields.get(key)) for key in keys)))


def _shown(value: JsonValue) -> str:
    """A sender's name for something, without whatever could be markup, a header of ours or not storable."""
    text = value[:MAX_NAME_CHARACTERS] if isinstance(value, str) else ""
    return re.sub(r"[^\w .:-]", "", text).strip()
