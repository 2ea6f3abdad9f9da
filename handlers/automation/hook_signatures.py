"""Checks that a call to a hook comes from someone who knows its secret, in the ways of GitHub and GitLab."""

import base64
import hmac
from collections.abc import Mapping
from datetime import datetime

from core.errors import Refusal
from core.language import LocalizedText
from core.secret_store import SecretStore

MAX_AGE_SECONDS = 300

UNSIGNED = (
    "This hook has a secret, and the call has no X-Hub-Signature-256, X-Gitlab-Token or Webhook-Signature:"
    " give the sender the secret."
)
WRONG = "{header} does not match this hook's secret: give the sender the same one."
STALE = f"Webhook-Timestamp is over {MAX_AGE_SECONDS} seconds from now: check both clocks, and send it again."
SECRET_UNSET = LocalizedText(
    en="The hook's secret, {name}, is neither stored nor in the server's environment, so no call can be checked:"
    " store it with `larkwatch secret set {name}`.",
    zh="Hook 的密钥 {name} 既没有保存，也不在服务的环境变量里，无法校验调用。请用 `larkwatch secret set {name}` 保存。",
)


class BadSignature(Refusal):
    pass


class SecretUnavailable(Refusal):
    pass


def signing_secret(store: SecretStore, name: str) -> str:
    """The secret that a hook names. It blocks, and raises `SecretUnavailable`."""
    try:
        secret = (store.lookup(name) or "").strip()
    except Refusal as refusal:
        raise SecretUnavailable(refusal.phrase) from refusal
    if not secret:
        raise SecretUnavailable(SECRET_UNSET.format(name=name))
    return secret


def check_signature(secret: str, headers: Mapping[str, str], body: bytes, now: datetime) -> None:
    """Raises `BadSignature` unless a header proves the secret. `headers` must ignore letter case.

    One is enough, since GitLab sends both of its own while a webhook has both kinds of token.
    """
    github, token, standard = (
        headers.get(name, "").strip()
        for name in ("X-Hub-Signature-256", "X-Gitlab-Token", "Webhook-Signature")
    )
    if github and _is_same(github.lower(), f"sha256={hmac.digest(_bytes(secret), body, 'sha256').hex()}"):
        return
    if token and _is_same(token, secret):
        return
    if standard and _is_standard_signature(secret, headers, body, standard):
        if not _is_recent(headers.get("Webhook-Timestamp", ""), now):
            raise BadSignature(STALE)
        return
    given = (("X-Hub-Signature-256", github), ("X-Gitlab-Token", token), ("Webhook-Signature", standard))
    header = next((name for name, value in given if value), None)
    raise BadSignature(WRONG.format(header=header) if header else UNSIGNED)


def _is_standard_signature(secret: str, headers: Mapping[str, str], body: bytes, signatures: str) -> bool:
    """GitLab's signing tokens follow the Standard Webhooks specification."""
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        return False
    signed = _bytes(f"{headers.get('Webhook-Id', '')}.{headers.get('Webhook-Timestamp', '')}.") + body
    expected = f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"
    return bool(key) and any(_is_same(one, expected) for one in signatures.split())


def _is_recent(timestamp: str, now: datetime) -> bool:
    try:
        return abs(now.timestamp() - float(timestamp)) <= MAX_AGE_SECONDS
    except ValueError:
        return False


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(given), _bytes(expected))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
