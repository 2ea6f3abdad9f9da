import pytest

from feishu.error_codes import ErrorResponse
from feishu.errors import (
    BadCard,
    BadCredentials,
    ContentRefused,
    FeishuError,
    MissingScope,
    QuotaSpent,
    TargetGone,
)

GRANT = "https://open.feishu.cn/app/cli_self/auth"


def error_for(status, *, reset=None, **body):
    return ErrorResponse(status, body, log_id="log-1", reset=reset).as_error(grant_page=GRANT)


@pytest.mark.parametrize(
    ("status", "code", "msg", "kind", "retryable", "maybe_applied"),
    [
        (400, 99991400, "", FeishuError, True, False),
        (429, None, "", FeishuError, True, False),
        (429, 99991403, "", QuotaSpent, False, False),
        (400, 230020, "", FeishuError, True, False),
        (400, 230049, "", FeishuError, True, True),
        (400, 230022, "", ContentRefused, False, False),
        (400, 2200, "", FeishuError, True, True),
        (502, None, "", FeishuError, True, True),
        (500, 424242, "", FeishuError, True, True),
        (400, 424242, "", FeishuError, False, False),
        (200, 10014, "", BadCredentials, False, False),
        (400, 230099, "ErrCode: 11310; ErrMsg: element exceeds the limit", BadCard, False, False),
        (400, 230099, "ErrCode: 11310; ErrMsg: card action is lock", FeishuError, True, False),
        *((400, code, "", TargetGone, False, False) for code in (230011, 230110, 230019, 230050)),
    ],
)
def test_what_a_failure_means(status, code, msg, kind, retryable, maybe_applied):
    error = error_for(status, code=code, msg=msg)
    assert (type(error), error.retryable, error.maybe_applied) == (kind, retryable, maybe_applied)
    assert error.log_id == "log-1"


def test_a_known_code_comes_with_its_fix_and_an_unknown_one_with_feishus_words():
    known, unknown = error_for(400, code=230002, msg="Bot is out."), error_for(400, code=7, msg="too\nodd.")
    assert str(known) == "The bot is not in that chat (code 230002); add it to the group."
    assert str(unknown) == "Feishu refused the request (code 7: too odd)."


@pytest.mark.parametrize(
    ("reset", "seconds"), [("52", 52), (None, 1), ("soon", 1), ("-3", 1), ("9" * 20, 300)]
)
def test_how_long_a_rate_limit_lasts(reset, seconds):
    assert error_for(429, code=99991400, reset=reset).retry_after == seconds


@pytest.mark.parametrize(
    "body",
    [
        {
            "error": {
                "permission_violations": [{"subject": "im:chat:read"}, {"subject": "im:message.group_msg"}]
            }
        },
        {"error": {"permission_violations": [{"scope": "im:chat:read"}, {"scope": "im:message.group_msg"}]}},
        {"msg": "Required: [im:chat:read, im:message.group_msg]. https://e.com/auth?q=im:chat:read"},
    ],
)
def test_a_missing_scope_is_named_however_feishu_reports_it(body):
    error = error_for(400, code=99991672, **body)
    assert isinstance(error, MissingScope)
    assert error.scopes == ("im:chat:read", "im:message.group_msg")
    assert f"{GRANT}?q=im:chat:read,im:message.group_msg " in str(error)
