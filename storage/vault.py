"""Encrypts what people type into cards. The key is a setting or a file in the home folder, never in the database."""

import base64
import hashlib
import hmac
import json
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from core.errors import Refusal


class WrongKey(Refusal):
    pass


class Vault:
    def __init__(self, key: str) -> None:
        self._fernet = Fernet(base64.urlsafe_b64encode(hashlib.sha256(key.encode()).digest()))
        self._key = key.encode()

    def fingerprint(self, secret: str = "") -> str:
        """A keyed hash by which holders of the same key recognise a secret. With no secret, it identifies the key."""
        return hmac.new(self._key, f"fingerprint {secret}".encode(errors="replace"), "sha256").hexdigest()

    def seal(self, values: dict[str, Any]) -> str:
        return self._fernet.encrypt(json.dumps(values).encode()).decode()

    def open(self, sealed: str) -> dict[str, Any]:
        try:
            values: dict[str, Any] = json.loads(self._fernet.decrypt(sealed))
        except InvalidToken:
            raise WrongKey(
                "The answers were encrypted with another key file, and cannot be read: ask again."
            ) from None
        return values
