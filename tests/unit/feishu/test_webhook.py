import hashlib
import json
from base64 import b64decode, b64encode

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from feishu.events import MalformedEvent
from feishu.webhook import Challenge, ForgedEvent, WebhookVerifier, decrypt, signature
from tests.unit.feishu.samples import envelope

KEY = "demo-key"
VECTOR = b'{"encrypt":"AAECAwQFBgcICQoLDA0OD9eltBhtay9a5OMHxtR3cqU="}'
CHALLENGE = {"challenge": "c-123", "token": "vt_demo", "type": "url_verification"}


def verifier(encrypt_key=KEY, verification_token="vt_demo"):
    return WebhookVerifier(app_id="cli_self", encrypt_key=encrypt_key, verification_token=verification_token)


def plain(document):
    return json.dumps(document).encode()


def ciphertext(document, key=KEY):
    data, iv = plain(document), bytes(range(16))
    padding = 16 - len(data) % 16
    encryptor = Cipher(algorithms.AES(hashlib.sha256(key.encode()).digest()), modes.CBC(iv)).encryptor()
    return iv + encryptor.update(data + bytes([padding]) * padding)


def wrapped(data):
    return plain({"encrypt": b64encode(data).decode()})


def signed(body, key=KEY, timestamp="1790000000"):
    digest = signature(timestamp=timestamp, nonce="n1", encrypt_key=key, body=body)
    return {"X-Lark-Request-Timestamp": timestamp, "X-Lark-Request-Nonce": "n1", "X-Lark-Signature": digest}


EVENT = wrapped(ciphertext(envelope()))


def test_the_vector_that_the_official_sdk_accepts():
    assert decrypt(json.loads(VECTOR)["encrypt"], KEY) == (b'{"a":1}', True)
    assert signed(VECTOR)["X-Lark-Signature"] == (
        "bac8066303c6100d4b73263c0f3bf97d5494c2152772df2c8f50e351277c4352"
    )


@pytest.mark.parametrize("token", ["vt_demo", None])
@pytest.mark.parametrize("timestamp", ["1790000000", "2026-09-21 22:13:20.5 +0800 CST m=+1.2"])
def test_a_signed_event(token, timestamp):
    assert verifier(KEY, token).open(EVENT, signed(EVENT, timestamp=timestamp)).event_id == "evt_1"


def test_header_names_may_be_in_any_case():
    headers = {name.lower(): value for name, value in signed(EVENT).items()}
    assert verifier().open(EVENT, headers).event_id == "evt_1"


def test_the_challenge_needs_no_signature():
    assert verifier().open(wrapped(ciphertext(CHALLENGE)), {}) == Challenge("c-123")


def test_a_signed_event_needs_no_token():
    body = wrapped(ciphertext(envelope(token=None)))
    assert verifier().open(body, signed(body)).event_id == "evt_1"


def test_the_token_alone_guards_plain_requests():
    legacy = {"uuid": "u1", "token": "vt_demo", "event": {"type": "message"}}
    assert verifier(None).open(plain(CHALLENGE), {}) == Challenge("c-123")
    assert verifier(None).open(plain(envelope()), {}).event_id == "evt_1"
    assert verifier(None).open(plain(legacy), {}).event_id == "u1"


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(plain(envelope(token="guess")), id="wrong token"),
        pytest.param(plain(envelope(token=None)), id="no token"),
        pytest.param(plain(envelope(token="令牌\ud83d")), id="token that is not ASCII"),
        pytest.param(plain(envelope(app_id="cli_other")), id="another app's"),
        pytest.param(plain(CHALLENGE | {"token": "guess"}), id="challenge with the wrong token"),
        pytest.param(EVENT, id="encrypted"),
    ],
)
def test_forgeries_without_an_encrypt_key(body):
    with pytest.raises(ForgedEvent):
        verifier(None).open(body, {})


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        pytest.param(EVENT, {}, id="unsigned"),
        pytest.param(EVENT, signed(EVENT, key="other"), id="signed with another key"),
        pytest.param(EVENT + b" ", signed(EVENT), id="changed after signing"),
        pytest.param(EVENT, signed(EVENT) | {"X-Lark-Signature": "签\udcff"}, id="signature is not ASCII"),
        pytest.param(plain(envelope()), signed(plain(envelope())), id="plain event"),
        pytest.param(plain(CHALLENGE), {}, id="plain challenge"),
        pytest.param(wrapped(ciphertext(CHALLENGE, key="other")), {}, id="challenge under another key"),
        pytest.param(
            wrapped(ciphertext(CHALLENGE | {"token": "x"})), {}, id="challenge with the wrong token"
        ),
    ],
)
def test_forgeries_with_an_encrypt_key(body, headers):
    with pytest.raises(ForgedEvent):
        verifier().open(body, headers)


def test_sound_and_unsound_padding_are_refused_alike():
    data = b64decode(json.loads(VECTOR)["encrypt"])
    variants = [data[:15] + bytes([byte]) + data[16:] for byte in range(256)]
    assert {decrypt(b64encode(variant).decode(), KEY)[1] for variant in variants} == {True, False}
    refusals = set()
    for variant in variants:
        with pytest.raises(ForgedEvent) as caught:
            verifier().open(wrapped(variant), {})
        refusals.add(str(caught.value))
    assert len(refusals) == 1


def test_a_challenge_with_noise_in_it_is_not_echoed():
    data = ciphertext(CHALLENGE | {"challenge": "c" * 100})
    for offset in range(0, 160, 16):
        with pytest.raises(ForgedEvent):
            verifier().open(wrapped(data[:48] + ciphertext(envelope())[offset : offset + 32] + data[48:]), {})


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(b"<html>", id="not JSON"),
        pytest.param(b'{"encrypt": "\\u4e0d"}', id="not base64"),
        pytest.param(wrapped(bytes(20)), id="not whole blocks"),
        pytest.param(wrapped(ciphertext([1])), id="not an object inside"),
        pytest.param(wrapped(ciphertext({"token": "vt_demo"})), id="no event inside"),
    ],
)
def test_signed_nonsense_is_malformed(body):
    with pytest.raises(MalformedEvent):
        verifier().open(body, signed(body))


def test_a_verifier_needs_a_secret():
    with pytest.raises(ValueError, match="LARK_ENCRYPT_KEY or LARK_VERIFICATION_TOKEN"):
        verifier(None, "")
