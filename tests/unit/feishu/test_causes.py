"""Feishu's failures in Chinese."""

import pytest

from feishu.error_codes import CHINESE_CAUSES, ErrorResponse, localize_error


@pytest.mark.parametrize("code", CHINESE_CAUSES)
def test_the_sentence_of_each_code_is_replaced_whole(code):
    error = ErrorResponse(400, {"code": code, "msg": "odd (very)"}).as_error(grant_page="")
    words = localize_error(f"Before. {error} After (this).").zh
    assert words.startswith(f"Before. {CHINESE_CAUSES[code]}（错误码 {code}") and words.endswith(
        "）。 After (this)."
    )
