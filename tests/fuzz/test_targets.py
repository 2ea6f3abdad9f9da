"""The fuzzer's properties on seeded inputs, and the inputs that once failed or took far too long."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feishu.content import text_of
from feishu.content.markup import MAX_CHARACTERS
from feishu.frames import MalformedFrame, decode, ping
from tests.fuzz.__main__ import NAMES
from tests.fuzz.targets import SEEDS, TARGETS
from tests.unit.feishu.samples import message


@pytest.mark.parametrize("name", NAMES)
@given(data=st.data())
def test_a_property_holds(name, data):
    seed = data.draw(st.sampled_from(SEEDS.get(name, [b""])))
    at = data.draw(st.integers(0, len(seed)))
    TARGETS[name](seed[:at] + data.draw(st.binary(max_size=40)) + seed[at:])


@pytest.mark.parametrize("typed", [b"\r- item", b"\r    code", b"heading\r==="])
def test_a_lone_carriage_return_starts_no_markup(typed):
    TARGETS["markdown"](typed)


def card(element):
    return text_of(message("interactive", {"schema": "2.0", "body": {"elements": [element]}}))


def test_a_frame_of_countless_fields_is_refused():
    with pytest.raises(MalformedFrame, match="over 256 fields"):
        decode(ping(1) + b"\x42\x00" * 100_000)


def test_links_that_name_each_other_are_filled_in_once():
    targets = {str(number): {"url": f"(${number + 1})" * 2} for number in range(20)}
    assert card({"tag": "markdown", "content": "[a]($0)", "href": targets}) == "[card]\n[a](($1)($1))"


def test_a_column_that_is_listed_many_times_is_read_once():
    table = "x"
    for _ in range(4):
        table = {"tag": "table", "columns": [{"name": "a"}] * 20, "rows": [{"a": table}]}
    assert card(table).count("x") == 1


def test_a_table_says_how_many_columns_it_left_out():
    text = card({"tag": "table", "columns": [{"name": f"c{number}"} for number in range(60)]})
    assert text.endswith("| c49 |\n[10 more columns, not shown]")


def test_an_endless_message_says_how_much_is_left_out():
    text = text_of(message("text", {"text": "x" * (MAX_CHARACTERS + 7)}))
    assert text == "x" * MAX_CHARACTERS + "\n[7 more characters, not shown]"


def test_an_endless_forward_says_how_much_is_left_out():
    children = [message("text", {"text": "x" * 150_000}, message_id=f"om_c{n}") for n in range(10)]
    *_, note, end = text_of(message("merge_forward", ""), children=children).splitlines()
    assert (note, end) == ("> [6 more messages, not shown: the forward is too long]", "[end of forward]")
