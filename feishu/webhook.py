"""Verifies and decrypts Feishu's webhook requests.

Replays are not refused here: Feishu itself resends for hours, and the inbox drops repeats.
"""

import hashlib
import hmac
from base64 import b64decode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from core.lenient_json import JsonObject, as_object, as_text, object_in
from feishu.events import Envelope, MalformedEvent, envelope_of, parse_document

BLOCK = 16


def signature(*, timestamp: str, nonce: str, encrypt_key: str, body: bytes) -> str:
    """A request's signature: plain SHA-256, not HMAC. The timestamp's format is undocumented, so it is only hashed."""
    return hashlib.sha256((timestamp + nonce + encrypt_key).encode(errors="replace") + body).hexdigest()


def same_secret(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode(errors="replace"))


def decrypt(encrypted: str, encrypt_key: str) -> tuple[bytes, bool]:
    """Returns the plaintext, and whether its padding was valid.

    Bad padding does not raise, so that a caller can do the same work either way: whoever can tell it from
    other failures can decrypt a captured event. Raises `ValueError` only for what anyone can see is wrong.
    """
    data = b64decode(encrypted)
    if len(data) < 2 * BLOCK or len(data) % BLOCK:
        raise ValueError("not a whole number of cipher blocks")
    key = hashlib.sha256(encrypt_key.encode()).digest()
    decryptor = Cipher(algorithms.AES(key), modes.CBC(data[:BLOCK])).decryptor()
    padded = decryptor.update(data[BLOCK:]) + decryptor.finalize()
    length = (padded[-1] - 1) % BLOCK + 1
    return padded[:-length], hmac.compare_digest(padded[-length:], bytes([length]) * length)


# Bounds the decryption that a stranger can ask of us. A real challenge takes about 200 bytes.
MAX_UNSIGNED_BYTES = 4096


class ForgedEvent(Exception):
    """The request does not prove that it is Feishu's, for this app."""


@dataclass(frozen=True)
class Challenge:
    """Feishu checks a newly saved URL, and wants `{"challenge": …}` back."""

    challenge: str


class WebhookVerifier:
    def __init__(self, *, app_id: str, encrypt_key: str | None, verification_token: str | None) -> None:
        if not encrypt_key and not verification_token:
            raise ValueError(
                "A webhook needs LARK_ENCRYPT_KEY or LARK_VERIFICATION_TOKEN, or anyone could post."
            )
        self._app_id, self._encrypt_key, self._token = app_id, encrypt_key, verification_token

    def open(self, body: bytes, headers: Mapping[str, str]) -> Challenge | Envelope:
        """Verifies, decrypts and parses a request. Raises `MalformedEvent` or `ForgedEvent`."""
        document = parse_document(body)
        encrypted = as_text(document.get("encrypt"))
        if key := self._encrypt_key:
            if not encrypted:
                raise ForgedEvent("The event is not encrypted, although an Encrypt Key is set.")
            if not _is_signed(body, headers, key):
                return self._open_unsigned(encrypted, key)
            document = _open_signed(encrypted, key)
        elif encrypted:
            raise ForgedEvent("The event is encrypted, but LARK_ENCRYPT_KEY is not set.")
        # The signature is proof enough for an event that carries no token at all, as it is for Feishu's SDK.
        if not (self._has_token(document) or (key and _token_in(document) is None)):
            raise ForgedEvent("The event's token is not LARK_VERIFICATION_TOKEN.")
        if challenge := _challenge_in(document):
            return challenge
        envelope = envelope_of(document)
        if envelope.app_id and envelope.app_id != self._app_id:
            raise ForgedEvent("The event is for another app.")
        return replace(envelope, wire=partial(_signing, headers))

    def _open_unsigned(self, encrypted: str, key: str) -> Challenge:
        """Opens an unsigned request, which must be a challenge. All failures look alike, so none leaks plaintext."""
        refusal = ForgedEvent("The signature is missing or was not made with LARK_ENCRYPT_KEY.")
        if len(encrypted) > MAX_UNSIGNED_BYTES:
            raise refusal
        try:
            plaintext, sound = decrypt(encrypted, key)
        except ValueError:
            raise refusal from None
        document = object_in(plaintext) or {}
        challenge = _challenge_in(document)
        if not (self._has_token(document) & sound) or challenge is None:
            raise refusal
        # We echo it. Blocks spliced in from another ciphertext would bring a block of noise with them.
        if "\ufffd" in challenge.challenge or not challenge.challenge.isprintable():
            raise refusal
        return challenge

    def _has_token(self, document: JsonObject) -> bool:
        return not self._token or same_secret(as_text(_token_in(document)), self._token)


def _token_in(document: JsonObject) -> object:
    return as_object(document.get("header")).get("token") or document.get("token")


def _header(headers: Mapping[str, str], name: str) -> str:
    return next((value for key, value in headers.items() if key.lower() == name), "")


def _signing(headers: Mapping[str, str]) -> JsonObject:
    return {name: _header(headers, f"x-lark-request-{name}") for name in ("timestamp", "nonce")}


def _is_signed(body: bytes, headers: Mapping[str, str], key: str) -> bool:
    expected = signature(**_signing(headers), encrypt_key=key, body=body)
    return same_secret(_header(headers, "x-lark-signature"), expected)


def _open_signed(encrypted: str, key: str) -> JsonObject:
    try:
        plaintext, sound = decrypt(encrypted, key)
    except ValueError:
        sound = False
    if not sound:
        raise MalformedEvent("The event is signed but cannot be decrypted.")
    return parse_document(plaintext)


def _challenge_in(document: JsonObject) -> Challenge | None:
    challenge = document.get("challenge")
    if document.get("type") == "url_verification" and isinstance(challenge, str):
        return Challenge(challenge)
    return None
