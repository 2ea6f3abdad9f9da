"""How secrets are stored: the operator's keys in the home folder, and digests of those we only recognise."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager

from core.errors import Refusal
from core.home import Home, write_private
from core.language import LocalizedText

FILE_NAME = "secrets.json"

_UNREADABLE = LocalizedText(
    en="Cannot read {path} ({cause}): check who owns it.", zh="无法读取 {path}（{cause}），请检查文件的属主。"
)
_UNWRITABLE = LocalizedText(
    en="Cannot write {path} ({cause}): check the room and the rights there.",
    zh="无法写入 {path}（{cause}），请检查磁盘空间和权限。",
)
_DAMAGED = LocalizedText(
    en="{path} is damaged: restore it, or delete it and store each key again with `larkwatch secret set NAME`.",
    zh="{path} 已损坏。请恢复它，或删除后用 `larkwatch secret set NAME` 重新保存各个密钥。",
)


class SecretStore:
    """The keys that `larkwatch secret set` stores in the home folder.

    Every method blocks, may raise `Refusal`, and reads the file again, so that a change needs no restart.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        self.path = home.path / FILE_NAME

    def values(self) -> dict[str, str]:
        try:
            stored = json.loads(self.path.read_bytes())
        except FileNotFoundError:
            return {}
        except OSError as error:
            raise Refusal(_UNREADABLE.format(path=self.path, cause=error.strerror)) from error
        except ValueError:
            # The error is not chained, since it holds the file's text.
            raise Refusal(_DAMAGED.format(path=self.path)) from None
        if not (isinstance(stored, dict) and all(isinstance(value, str) for value in stored.values())):
            raise Refusal(_DAMAGED.format(path=self.path))
        return stored

    def lookup(self, name: str) -> str | None:
        """The stored value, or else the environment's, which only a restart could change."""
        return self.values().get(name, os.environ.get(name))

    def set(self, name: str, value: str) -> bool:
        """Stores a value, and returns whether it replaced another."""
        with self._editing() as values:
            replaced = name in values
            values[name] = value
        return replaced

    def remove(self, name: str) -> bool:
        """Removes a value, and returns whether it was there."""
        with self._editing() as values:
            return values.pop(name, None) is not None

    @contextmanager
    def _editing(self) -> Iterator[dict[str, str]]:
        self._home.create()
        # The folder is locked, since the file is replaced.
        folder = os.open(self._home.path, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            values = self.values()
            yield values
            write_private(self.path, json.dumps(values, indent=2, sort_keys=True) + "\n")
        except OSError as error:
            raise Refusal(_UNWRITABLE.format(path=self.path, cause=error.strerror)) from error
        finally:
            os.close(folder)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="backslashreplace")).hexdigest()
