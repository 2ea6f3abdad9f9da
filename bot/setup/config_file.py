"""Writes config.toml: privately, whole or not at all, and keeping the earlier file's other settings."""

import itertools
import logging
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import Comment, InlineTable, Item, Key

from core.config.file import ConfigFile
from core.config.loader import settings_from
from core.config.settings import Settings
from core.errors import Refusal
from core.home import Home, write_private
from core.language import Language, LocalizedText

log = logging.getLogger(__name__)

_HEADING = LocalizedText(
    en="larkwatch's settings. This file holds a secret: keep it private.\n"
    "An environment variable wins over a line here. After a change, run `larkwatch reload`.",
    zh="larkwatch 的配置。文件里有密钥，请勿外传。\n环境变量优先于这里的配置。修改后请运行 `larkwatch reload`。",
)
_SECTIONS: list[tuple[LocalizedText, dict[str, object]]] = [
    (
        LocalizedText(
            en="The app. Its domain is feishu, lark or a base URL.",
            zh="应用。domain 为 feishu、lark 或完整地址。",
        ),
        {"app_id": "", "app_secret": "", "domain": "feishu"},
    ),
    (
        LocalizedText(
            en="Whom the bot works for. By default, the app's owner.",
            zh="机器人的所有者，默认为应用的所有者。",
        ),
        {"owner_open_id": ""},
    ),
    (
        LocalizedText(
            en='Who else may chat in private: "allowed" (these, and whoever you let in) or "everyone".',
            zh='还有谁可以私聊："allowed"（名单里的人和你批准的人）或 "everyone"（所有人）。',
        ),
        {"private_chats": "allowed", "allow_users": []},
    ),
    (
        LocalizedText(
            en="The time zone of reminders, and the language (zh or en) of the terminal and plain messages.",
            zh="提醒使用的时区；终端和纯文本消息的语言（zh 或 en）。",
        ),
        {"timezone": "Asia/Shanghai", "lang": "zh"},
    ),
    (
        LocalizedText(
            en='How events arrive. "websocket" needs no public address; "webhook" needs one, and one of the keys.',
            zh='事件的接收方式。"websocket"（长连接）不需要公网地址；"webhook" 需要公网地址和下面任一密钥。',
        ),
        {"transport": "websocket", "encrypt_key": "", "verification_token": ""},
    ),
    (
        LocalizedText(en="Where the server listens.", zh="服务监听的地址。"),
        {"host": "127.0.0.1", "port": 8737},
    ),
]


def template(language: Language) -> str:
    """The text of a new config.toml, with the basic settings commented out."""
    blocks = [_HEADING.in_language(language).split("\n")]
    for explanation, defaults in _SECTIONS:
        blocks.append([explanation.in_language(language), *(_line(*pair) for pair in defaults.items())])
    return "\n".join("".join(f"# {line}\n" for line in block) for block in blocks)


def with_values(file: ConfigFile, values: Mapping[str, object]) -> ConfigFile:
    """Sets top-level keys. None turns a key's line into a comment without its value."""
    for key, value in values.items():
        document = tomlkit.parse(file.text)
        body, place = document.body, _place_of(key, document.body)
        if key not in document:
            if value is not None:
                body[place] = [(tomlkit.key(key), tomlkit.item(value))]
        elif value is None:
            body[place] = [(None, tomlkit.comment(_line(key, type(file.values[key])())))]
        else:
            document[key] = value
        file = ConfigFile.parse(file.path, document.as_string())
    return file


def _place_of(key: str, body: list[tuple[Key | None, Item]]) -> slice:
    """Where to write a key: at its line, else at its commented-out line, else at the top, outside any table."""
    assigned = [index for index, (name, _) in enumerate(body) if name and name.key == key]
    commented = [
        index
        for index, (_, item) in enumerate(body)
        if isinstance(item, Comment) and item.as_string().startswith(f"# {key} = ")
    ]
    return next((slice(index, index + 1) for index in assigned + commented), slice(0))


def _line(key: str, value: object) -> str:
    return tomlkit.dumps({key: value}).rstrip()


OLD_APP_KEYS = dict.fromkeys(("owner_open_id", "allow_users", "encrypt_key", "verification_token"))
"""The settings that are cleared when the app changes, since open ids and keys differ from app to app."""


def usable_config(home: Home) -> tuple[ConfigFile, Refusal | None]:
    """Reads config.toml. If it is invalid, returns an empty file and the error, so that setup can replace it."""
    try:
        file = ConfigFile.read(home.config)
        settings_from(Settings, file, {})
    except Refusal as refusal:
        return ConfigFile.parse(home.config, ""), refusal
    return file, None


def ensure_writable(home: Home) -> None:
    home.create()
    try:
        with tempfile.TemporaryFile(dir=home.config.resolve().parent) as trial:
            trial.write(b"\n")
        if home.config.exists():
            home.config.read_bytes()  # For the backup.
    except OSError as error:
        raise _cannot_write(home, error) from None


def save(home: Home, values: Mapping[str, object], language: Language, *, overwrite: bool) -> Path | None:
    """Writes `values` to config.toml, keeping its other settings. Returns the earlier file's backup, if any."""
    file, _ = usable_config(home)
    if not file.values:
        file = ConfigFile.parse(home.config, template(language))
    elif settings_from(Settings, file, {}).app_id != values["app_id"]:
        file = with_values(file, OLD_APP_KEYS)
    text = with_values(file, values).text
    try:
        backup = _back_up(home.config) if overwrite and home.config.exists() else None
        write_private(home.config.resolve(), text, replace=overwrite)
        if home.config.read_bytes() != text.encode():
            raise Refusal(f"{home.config} appeared while setup ran, and was left as it is.")
    except OSError as error:
        raise _cannot_write(home, error) from None
    return backup


def add_tables(
    home: Home, tables: Mapping[str, Mapping[str, Mapping[str, object]]], values: Mapping[str, object]
) -> None:
    """Adds tables such as `experts.NAME` and sets top-level keys, provided that the result is valid."""
    document, appended = tomlkit.parse(ConfigFile.read(home.config).text), ""
    for section, named in tables.items():
        if isinstance(inline := document.get(section), InlineTable):
            inline.update(named)
        elif named:
            # As text, since tomlkit would put a table among dotted keys, where it takes in the lines below it.
            appended += "\n" + tomlkit.dumps({section: named})
    text = document.as_string().rstrip("\n") + "\n" + appended
    _write_if_valid(home, with_values(ConfigFile.parse(home.config, text), values))


def change_key(home: Home, path: tuple[str, str, str], value: object) -> None:
    """Sets a key of a table that the file has, such as `experts.NAME.model`."""
    document: Any = tomlkit.parse(ConfigFile.read(home.config).text)
    section, name, key = path
    document[section][name][key] = value
    _write_if_valid(home, ConfigFile.parse(home.config, document.as_string()))


def _write_if_valid(home: Home, file: ConfigFile) -> None:
    settings_from(Settings, file, {})
    try:
        write_private(home.config.resolve(), file.text)
    except OSError as error:
        raise _cannot_write(home, error) from None


def save_elsewhere(home: Home, text: str) -> Path | None:
    """Writes `text` to a new private file in the home folder, else in the temporary folder. None if both fail."""
    for folder in (home.path, None):
        try:
            descriptor, name = tempfile.mkstemp(prefix="larkwatch-app-", suffix=".toml", dir=folder)
            with os.fdopen(descriptor, "w", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            log.info("Cannot write to %s: %s", folder or "the temporary folder", error)
        else:
            return Path(name)
    return None


def _back_up(path: Path) -> Path:
    """Copies a file to a new numbered `.bak`. Earlier ones stay, as one may hold the only copy of an app's secret."""
    data = path.read_bytes()
    names = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
    backup = next(name for name in names if not name.exists())
    with os.fdopen(os.open(backup, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return backup


def _cannot_write(home: Home, error: OSError) -> Refusal:
    return Refusal(f"Cannot write {home.config} ({error.strerror}): put that right, or set LARKWATCH_HOME.")
