"""Loads and validates the settings: from the environment, else from config.toml in the home folder."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeGuard, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from core.config.file import ConfigFile
from core.config.settings import Settings, variable_of
from core.errors import Refusal
from core.home import Home
from core.language import Language
from core.validation import cause_of, nearest

_LOOKS_LIKE_A_SECRET = re.compile(r"[A-Za-z0-9]{24}")


@dataclass(frozen=True)
class SettingError:
    key: tuple[str | int, ...]
    """The path of the setting at fault. Empty if the error is not in one single setting."""
    complaint: str
    """The rest of the sentence after the setting's name, such as "is missing"."""

    @property
    def name(self) -> str:
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.key).lstrip(".")
        return "this key" if _LOOKS_LIKE_A_SECRET.search(name) else name or "the file"


def first_setting_error(model: type[BaseModel], error: ValidationError) -> SettingError:
    # A misspelt key is also a missing one, and reporting the misspelling is more useful.
    problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    key, siblings = _follow(model, problem)
    context = problem.get("ctx", {})
    match problem["type"]:
        case "extra_forbidden":
            return SettingError(key, _unknown(model, key, siblings))
        case "missing":
            return SettingError(key, "is missing")
        case "union_tag_not_found":
            return SettingError((*key, context["discriminator"].strip("'")), "is missing")
        case "union_tag_invalid":
            tag = context["discriminator"].strip("'")
            return SettingError((*key, tag), f"is not valid: it should be one of {context['expected_tags']}")
        case "string_type":
            return SettingError(key, "is not valid: it should be text in quotes")
        case "model_type" | "model_attributes_type" | "dict_type":
            return SettingError(key, "is not valid: it should be a table")
    subject, _, complaint = cause_of(problem).partition(" ")
    if not key and subject.split(".")[0] in model.model_fields:
        # A check across settings has no location, but its sentence can begin with one.
        return SettingError(tuple(subject.split(".")), complaint)
    return SettingError(key, f"is not valid: {cause_of(problem)}")


def is_table(annotation: Any) -> bool:
    return any(_is_model(member) or _is_mapping(member) for member in _members(annotation))


def _unknown(model: type[BaseModel], key: tuple[str | int, ...], siblings: list[str]) -> str:
    word = str(key[-1])
    if len(key) > 1 and word in model.model_fields:
        return "is not a setting of this table: move the line above the first [table]"
    as_variable = next((name for name in siblings if variable_of(name) == word.upper()), None)
    if suggestion := as_variable or (siblings and nearest(word.lower(), siblings)):
        return f"is not a setting: the nearest is {suggestion}"
    return "is not a setting"


def _follow(model: type[BaseModel], problem: ErrorDetails) -> tuple[tuple[str | int, ...], list[str]]:
    """The key as the file has it, and the keys that its table may hold."""
    key: list[str | int] = []
    siblings: list[str] = []
    annotation: Any = model
    for part in problem["loc"]:
        members = _members(annotation)
        if part == "[key]":
            break
        if len(members) > 1:
            # Here pydantic names the member of a union, which is no key.
            annotation = next((member for member in members if _goes_by(member, part)), Any)
            continue
        key.append(part)
        (kind,) = members
        if _is_model(kind):
            fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
            siblings, annotation = list(fields), fields.get(str(part), Any)
        else:
            annotation = (get_args(kind) or [Any])[-1 if _is_mapping(kind) else 0]
    return tuple(key), siblings


def _members(annotation: Any) -> list[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _members(arguments[0])
    if origin in (Union, UnionType):
        return [member for one in arguments if one is not NoneType for member in _members(one)]
    return [annotation]


def _goes_by(member: Any, name: str | int) -> bool:
    if not _is_model(member):
        return False
    literals = [f.annotation for f in member.model_fields.values() if get_origin(f.annotation) is Literal]
    return member.__name__ == name or any(name in get_args(literal) for literal in literals)


def _is_model(annotation: Any) -> TypeGuard[type[BaseModel]]:
    return (
        get_origin(annotation) is None and isinstance(annotation, type) and issubclass(annotation, BaseModel)
    )


def _is_mapping(annotation: Any) -> bool:
    return (get_origin(annotation) or annotation) in (dict, Mapping)


AnySettings = TypeVar("AnySettings", bound=Settings)

VARIABLES = {
    variable_of(key): key for key, field in Settings.model_fields.items() if not is_table(field.annotation)
}


def load_settings(home: Home, environment: Mapping[str, str] = os.environ) -> Settings:
    return settings_from(Settings, ConfigFile.read(home.config), environment)


def settings_from(model: type[AnySettings], file: ConfigFile, environment: Mapping[str, str]) -> AnySettings:
    in_file = {key: value for key, value in file.values.items() if not _is_blank(model, key, value)}
    in_environment = _from_environment(environment)
    try:
        settings = model.model_validate(in_file | in_environment)
    except ValidationError as error:
        mistake = first_setting_error(model, error)
        if mistake.key and mistake.key[0] in in_environment:
            raise Refusal(f"{variable_of(str(mistake.key[0]))} {mistake.complaint}.") from None
        raise Refusal(f"{file.place_of(mistake.key)}: {mistake.name} {mistake.complaint}.") from None
    if "lang" in settings.model_fields_set:
        return settings
    return settings.model_copy(update={"lang": default_language(environment, settings.domain)})


def overriding_variables(file: ConfigFile, environment: Mapping[str, str]) -> list[str]:
    """The variables that replace a value of the file with another."""
    effective = settings_from(Settings, file, environment)

    def matters(name: str) -> bool:
        without = {other: value for other, value in environment.items() if other != name}
        try:
            return bool(settings_from(Settings, file, without) != effective)
        except Refusal:
            return True  # The file's value is not even valid.

    return [name for name, key in VARIABLES.items() if key in file.values and matters(name)]


def default_language(environment: Mapping[str, str], domain: str = "feishu") -> Language:
    locale = next(filter(None, map(environment.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "C").lower()
    if locale.split(".")[0] in ("c", "posix"):
        return "en" if domain == "lark" else "zh"
    return "zh" if locale.startswith("zh") else "en"


def _is_blank(model: type[Settings], key: str, value: Any) -> bool:
    return key in model.model_fields and isinstance(value, str) and not value.strip()


def _from_environment(environment: Mapping[str, str]) -> dict[str, Any]:
    known = [*VARIABLES, "LARKWATCH_HOME"]
    for name in environment:
        # Other tools use LARK_ too, so only our own prefix can be checked.
        if name.startswith("LARKWATCH_") and name not in known:
            raise Refusal(f"{name} is not a setting: the nearest is {nearest(name, known)}.")
    return {key: environment[name] for name, key in VARIABLES.items() if environment.get(name, "").strip()}
