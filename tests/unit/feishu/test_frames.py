from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from feishu.frames import CONTROL, DATA, MalformedFrame, Reassembler, decode, encode, ping

NOW = datetime(2027, 1, 4, tzinfo=UTC)
PING = bytes.fromhex("08001000180720002a0c0a0474797065120470696e67")

words = st.text(alphabet="ab_0检", max_size=200)
frames = st.fixed_dictionaries(
    {
        "seq_id": st.integers(0, 2**64 - 1),
        "log_id": st.integers(0, 2**64 - 1),
        "service": st.integers(-(2**31), 2**31 - 1),
        "method": st.sampled_from([CONTROL, DATA]),
        "headers": st.dictionaries(words, words, max_size=4),
        "payload": st.binary(max_size=300),
    }
)


def part(payload, seq, of, key="m1"):
    headers = {"message_id": key, "seq": str(seq), "sum": str(of)}
    return decode(encode(service=1, method=DATA, headers=headers, payload=payload))


def test_the_ping_is_byte_for_byte_the_official_clients():
    assert ping(7) == PING


@given(frames)
def test_a_frame_survives_the_wire(fields):
    frame = decode(encode(**fields))
    assert (frame.method, frame.headers, frame.payload) == (
        fields["method"],
        fields["headers"],
        fields["payload"],
    )


@given(frames)
def test_an_answer_is_the_same_frame_with_our_payload_and_time(fields):
    expected = fields | {"headers": fields["headers"] | {"biz_rt": "12"}, "payload": b"ok"}
    assert decode(encode(**fields)).answer(b"ok", milliseconds=12) == encode(**expected)


def test_fields_that_we_do_not_know_are_skipped_and_sent_back():
    unknown = bytes.fromhex("4a026964" "a00601" "5501020304" "590102030405060708")  # fmt: skip
    frame = decode(PING + b"\x42\x02{}" + unknown)
    assert frame.payload == b"{}"
    assert frame.answer(b"ok", milliseconds=0).startswith(PING + unknown)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"", id="empty"),
        pytest.param(PING[:-1], id="cut short"),
        pytest.param(PING + b"\x42", id="no length"),
        pytest.param(PING + b"\x42\xff\xff\xff\xff\x0f", id="a length of 4 GB"),
        pytest.param(b"\x08" + b"\xff" * 11, id="endless number"),
        pytest.param(PING + b"\x0b", id="a group"),
    ],
)
def test_malformed_frames(data):
    with pytest.raises(MalformedFrame):
        decode(data)


@given(frames, st.integers(0, 60), st.binary(min_size=1, max_size=8))
def test_a_corrupted_frame_is_refused_or_can_be_answered(fields, at, noise):
    data = encode(**fields)
    try:
        frame = decode(data[:at] + noise + data[at + 1 :])
    except MalformedFrame:
        return
    assert decode(frame.answer(b"ok", milliseconds=0)).payload == b"ok"


@given(st.lists(st.binary(max_size=20), min_size=2, max_size=6), st.data())
def test_interleaved_parts_join_in_any_order(pieces, data):
    parts = [part(key.encode() + p, n, len(pieces), key) for key in "ab" for n, p in enumerate(pieces)]
    reassembler = Reassembler()
    joined = [reassembler.add(frame, NOW) for frame in data.draw(st.permutations(parts))]
    assert sorted(filter(None, joined)) == [b"".join(key + p for p in pieces) for key in (b"a", b"b")]
    assert reassembler.size == 0


def test_a_repeated_part_does_not_complete_a_payload():
    reassembler = Reassembler()
    joined = [reassembler.add(frame, NOW) for frame in (part(b"a", 0, 2), part(b"a", 0, 2), part(b"b", 1, 2))]
    assert joined == [None, None, b"ab"]


def test_stale_parts_are_dropped():
    reassembler = Reassembler()
    reassembler.add(part(b"old", 0, 2), NOW)
    assert reassembler.add(part(b"b", 1, 2), NOW + timedelta(seconds=11)) is None
    assert reassembler.size == 1


@pytest.mark.parametrize(("size", "kept"), [(1, 256), (1 << 20, 32)])
def test_unfinished_payloads_are_bounded(size, kept):
    reassembler = Reassembler()
    for number in range(kept + 5):
        reassembler.add(part(bytes(size), 0, 2, key=str(number)), NOW)
    assert reassembler.size == size * kept


@pytest.mark.parametrize(("seq", "of"), [(2, 2), (-1, 2), (0, 10**9), ("x", 2), (0, "many")])
def test_impossible_part_numbers(seq, of):
    with pytest.raises(MalformedFrame):
        Reassembler().add(part(b"a", seq, of), NOW)
