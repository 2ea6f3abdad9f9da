from datetime import datetime

import pytest

from cards.agents.permission import (
    REQUEST_BYTES,
    CoverageView,
    PermissionView,
    overflow,
    permission_card,
    reveal_invisible,
    withheld_card,
)

COMMAND = "rm -rf **/build  # <at id=all></at> [docs](https://evil.example)\n  echo `id` &amp;"
VIEW = PermissionView(
    id=1,
    expert="coder",
    title="Run",
    detail=COMMAND,
    expires_at=datetime.fromisoformat("2027-01-04T08:30+08:00"),
)


def changed(**fields):
    return VIEW.model_copy(update=fields)


async def test_a_request_is_shown_exactly_and_as_text(courier):
    message = await courier.show(permission_card(VIEW))
    assert f"Run\n{COMMAND}\n" in message.text
    assert "Only the owner can answer. With no answer by 4 Jan 08:30 (UTC+8), it is denied." in message.text
    assert (message.title, message.buttons) == ("Permission needed", ["Allow once", "Deny"])
    assert not (message.mentioned or message.links)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        pytest.param("ls\n\t中文 😀", "ls\n\t中文 😀", id="ordinary"),
        pytest.param("rm x\rls", "rm x⟨U+000D⟩ls", id="carriage return"),
        pytest.param("a\u202eb\u200b", "a⟨U+202E⟩b⟨U+200B⟩", id="direction and zero width"),
        pytest.param("\x1b[2K\ud800", "⟨U+001B⟩[2K⟨U+D800⟩", id="terminal code and half a character"),
    ],
)
def test_what_a_reader_would_miss_is_spelt_out(text, shown):
    assert reveal_invisible(text) == shown


@pytest.mark.parametrize(
    ("state", "ending"),
    [
        ("allowed", "Allowed by"),
        ("denied", "Denied by"),
        ("expired", "Nobody answered in time"),
        ("void", "The run ended before anyone answered"),
    ],
)
async def test_a_closed_card_keeps_the_request(courier, mei, state, ending):
    message = await courier.show(permission_card(changed(state=state, decided_by=mei.open_id)))
    assert f"{COMMAND}\n{ending}" in message.text
    assert not message.buttons


async def test_the_longest_request_that_stays_on_the_card_fits_it(courier, mei):
    view = changed(title="😀" * (REQUEST_BYTES // 4), detail="", expert="😀" * 500, asked_by=mei.open_id)
    offer = (CoverageView(kind="exact", subject="😀" * 1000),)
    view = view.model_copy(update={"offer": offer, "serves": mei.open_id, "mentions": (mei.open_id,) * 50})
    assert not overflow(view)
    assert permission_card(view.model_copy(update={"state": "denied", "reason": "😀" * 1000})).to_json()
    assert view.title in (await courier.show(permission_card(view))).text


async def test_a_longer_one_is_sent_before_it_and_the_card_says_so(courier):
    view = changed(detail="x" * REQUEST_BYTES)
    assert [part.content for part in overflow(view)] == [{"text": f"Run\n\n{view.detail}"}]
    message = await courier.show(permission_card(view))
    assert "too long for a card" in message.text
    assert "xx" not in message.text


async def test_a_request_that_may_not_be_shown_cannot_be_allowed(courier):
    message = await courier.show(withheld_card(VIEW))
    assert "rm -rf" not in str(message.content)
    assert not message.buttons
