"""Bodies as CI and monitors send them."""

import json

import pytest

from core.errors import Refusal
from handlers.base.payloads import FORM, MAX_AGENT_CHARACTERS, payload_of, truncate_for_agent

JSON = "application/json"
MULTIPART = b'--b\r\nContent-Disposition: form-data; name="job"\r\n\r\n\xe6\x9e\x84\xe5\xbb\xba\r\n--b--\r\n'


@pytest.mark.parametrize(
    ("body", "content_type", "payload"),
    [
        pytest.param(b'{"ok": false}', FORM, {"ok": False}, id="curl -d with JSON"),
        pytest.param(
            b"disk at 98% + rising, a=b", FORM, "disk at 98% + rising, a=b", id="curl -d with words"
        ),
        pytest.param(
            b"job=a+b&tag=x&tag=%E5%A5%BD&note=",
            FORM,
            {"job": "a b", "tag": ["x", "好"], "note": ""},
            id="form",
        ),
        pytest.param(b"payload=%7B%22ref%22%3A%22main%22%7D", FORM, {"ref": "main"}, id="JSON in a form"),
        pytest.param(MULTIPART, "multipart/form-data; boundary=b", {"job": "构建"}, id="curl -F"),
        pytest.param(b"[FIRING:1] disk\n", "text/plain", "[FIRING:1] disk", id="text that starts like JSON"),
        pytest.param(b"a=b", "", "a=b", id="no type"),
        pytest.param(
            b'\xef\xbb\xbf{"log": "a\nb"}',
            "application/vnd.ci+json",
            {"log": "a\nb"},
            id="mark, raw line end",
        ),
        pytest.param('{"a": "好"}'.encode("utf-16"), JSON, {"a": "好"}, id="UTF-16"),
        pytest.param("磁盘已满".encode("gbk"), "text/plain", "磁盘已满", id="GBK"),
        pytest.param("王堃".encode("gbk"), "text/plain; charset=GB2312", "王堃", id="GBK by its older name"),
        pytest.param("¥100 · 25°C".encode(), "", "¥100 · 25°C", id="UTF-8 that is valid GBK too"),
        pytest.param("┌─┐ \x1b[31m失败".encode("gbk"), "", "┌─┐ \x1b[31m失败", id="GBK from a terminal"),
        pytest.param(b"\xff\xfeab", "text/plain; charset=latin-1", "ÿþab", id="declared, like a mark"),
        pytest.param(b"a=caf%E9", f"{FORM}; charset=latin-1", {"a": "café"}, id="declared escapes"),
        pytest.param(b"a=%B4%C5%C5%CC", FORM, {"a": "磁盘"}, id="GBK escapes"),
        pytest.param(
            b'--b\r\nContent-Disposition: form-data; name="shot"; filename="a.png"\r\n\r\n\x89PNG\xff\r\n'
            + MULTIPART,
            "multipart/form-data; boundary=b",
            {"shot": "[a file of 5 bytes that is not text]", "job": "构建"},
            id="a picture beside a field",
        ),
        pytest.param(b"caf\xe9", "text/plain; charset=ISO-8859-1", "café", id="declared charset"),
        pytest.param(
            b'[NaN, 1e999, "\\ud83d\\u0000"]', JSON, ["nan", "inf", "?\ufffd"], id="what cannot be stored"
        ),
        pytest.param(b"", JSON, None, id="empty"),
    ],
)
def test_a_body_is_read_as_what_it_is(body, content_type, payload):
    assert payload_of(body, content_type) == payload


@pytest.mark.parametrize(
    ("body", "content_type", "cause"),
    [
        (b"{ok: false}", JSON, "line 1 column 2"),
        (b"[" * 70 + b"]" * 70, JSON, "nested"),
        (b"[" * 100_000, FORM, "nested"),
        (MULTIPART, "multipart/form-data; boundary=other", "boundary"),
        ("磁盘".encode("gbk"), "text/plain; charset=utf-8", "not valid utf-8"),
        (b"disk", "text/plain; charset=nonsense", "charset is unknown"),
        (b"disk", "text/plain; charset=punycode", "charset is unknown"),
        (b"caf\xe9 \xff", "text/plain", "declare its charset"),
        (b"a=caf%E9", FORM, "declare its charset"),
        (b"a=caf%E9", f"{FORM}; charset=utf-8", "not valid utf-8"),
        (b"disk", "text/plain; charset*=a; charset*0=b", "Content-Type cannot be read"),
        (b"disk", 'text/plain; a="' + ";" * 33, "32 parameters"),
        (MULTIPART.replace(b"job", b"=?a?q?b?="), "multipart/form-data; boundary=b", "cannot be read"),
    ],
    ids=[
        "broken",
        "deep",
        "deeper",
        "multipart",
        "not as declared",
        "unknown charset",
        "no charset",
        "undeclared",
        "undeclared escapes",
        "escapes not as declared",
        "broken parameter",
        "many parameters",
        "broken name",
    ],
)
def test_a_body_that_cannot_be_read_is_refused_with_the_cause(body, content_type, cause):
    with pytest.raises(Refusal, match=cause):
        payload_of(body, content_type)


@pytest.mark.parametrize(
    "name",
    ['name="任务"', 'name="=?utf-8?B?5Lu75Yqh?="', "name*=utf-8''%E4%BB%BB%E5%8A%A1", '\r\n name="任务"'],
)
def test_a_parts_name_is_read_as_each_client_writes_it(name):
    body = MULTIPART.replace(b'name="job"', name.encode())
    assert payload_of(body, "multipart/form-data; boundary=b") == {"任务": "构建"}


def test_a_form_may_have_a_thousand_parts():
    body = MULTIPART.removesuffix(b"--b--\r\n") * 1000 + b"--b--\r\n"
    assert payload_of(body, "multipart/form-data; boundary=b") == {"job": ["构建"] * 1000}


@pytest.mark.parametrize("payload", [{"log": '"' * 50_000}, "\x01" * 20_000], ids=["object", "text"])
def test_an_agent_gets_the_start_of_a_large_one_and_is_told_so(payload):
    shown = truncate_for_agent(payload)
    assert shown["truncated"]
    assert MAX_AGENT_CHARACTERS * 0.8 < len(json.dumps(shown["start"])) <= MAX_AGENT_CHARACTERS


FIELD = b'--b\r\nContent-Disposition: form-data; name="log"\r\n'


def test_an_uploaded_mail_keeps_its_name_and_headers():
    mail = "Subject: Disk full\r\nContent-Type: text/plain\r\n\r\ndb-3"
    body = FIELD + f"Content-Type: message/rfc822\r\n\r\n{mail}\r\n--b--\r\n".encode()
    assert payload_of(body, "multipart/form-data; boundary=b") == {"log": mail}


def test_several_files_in_one_field_keep_its_name():
    file = b'--c\r\nContent-Disposition: file; filename="a.txt"\r\n\r\nline\r\n'
    body = FIELD + b"Content-Type: multipart/mixed; boundary=c\r\n\r\n" + file * 2 + b"--c--\r\n--b--\r\n"
    assert payload_of(body, "multipart/form-data; boundary=b") == {"log": ["line", "line"]}
