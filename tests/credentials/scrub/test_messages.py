from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wsproto.frame_protocol import FrameProtocol, Opcode

from gateway.core.errors import Denial, Reason
from gateway.core.values import End
from tests.credentials import kit
from tests.credentials.kit import MASK, SECRET, body, feed, head, scrubber

quick = settings(derandomize=True, deadline=None, max_examples=100, database=None)
cuts = st.lists(st.integers(0, 100_000), max_size=10)
payloads = st.lists(
    st.binary() | st.sampled_from([SECRET, SECRET[:-1] + b"!", b"." * 70_000]), max_size=4
).map(b"".join)
GRPC = head(content_type="application/grpc+proto")


def server():
    return FrameProtocol(client=False, extensions=[])


def received(wire):
    client = FrameProtocol(client=True, extensions=[])
    client.receive_bytes(wire)
    return list(client.received_frames())


def message(payload, flags=0):
    return bytes([flags]) + len(payload).to_bytes(4) + payload


@quick
@given(st.lists(payloads, max_size=3), cuts)
def test_unfragmented_websocket_messages_keep_their_frames(messages, cuts):
    wire = b"".join(server().send_data(payload) for payload in messages)
    out = feed(scrubber(), head(101), *kit.split(wire, cuts))
    assert body(out) == wire.replace(SECRET, MASK)


@quick
@given(payloads, cuts, cuts)
def test_secret_is_masked_across_fragments_with_pings_between(payload, fragments, cuts):
    sender = server()
    *early, last = kit.split(payload, fragments)
    wire = b"".join(sender.send_data(piece, fin=False) + sender.ping(SECRET) for piece in early)
    wire += sender.send_data(last)
    frames = received(body(feed(scrubber(), head(101), *kit.split(wire, cuts))))
    data = [frame.payload for frame in frames if frame.opcode is Opcode.BINARY]
    assert b"".join(data) == payload.replace(SECRET, MASK)
    assert [frame.payload for frame in frames if frame.opcode is Opcode.PING] == [MASK] * len(early)
    assert frames[-1].message_finished


def test_text_pong_and_close_are_masked():
    sender = server()
    wire = sender.send_data("é" + SECRET.decode()) + sender.pong(SECRET)
    wire = bytes(wire + sender.close(1008, SECRET.decode()))
    out = feed(scrubber(), head(101), *kit.bytewise(wire), End())
    assert body(out) == wire.replace(SECRET, MASK)


def test_huge_frame_is_passed_on_as_it_comes():
    out = feed(scrubber(), head(101), b"\x82\x7f" + (2**40).to_bytes(8), b"." * 100_000)
    assert len(body(out)) > 99_000


@quick
@given(st.lists(st.tuples(payloads, cuts), max_size=4))
def test_each_grpc_message_is_masked_and_released_at_its_end(messages):
    scrubbing = scrubber()
    feed(scrubbing, GRPC)
    for payload, cuts in messages:
        out = feed(scrubbing, *kit.split(message(payload), cuts))
        assert body(out) == message(payload.replace(SECRET, MASK))


def test_grpc_messages_are_told_apart_byte_by_byte_and_in_one_piece():
    wire = message(b"") + message(SECRET) + message(b"grpc-message: " + SECRET, 0x80)
    for pieces in ([wire], kit.bytewise(wire)):
        assert body(feed(scrubber(), GRPC, *pieces)) == wire.replace(SECRET, MASK)


def test_start_of_the_secret_is_released_at_a_messages_end_like_any_text():
    frame = bytes(server().send_data(SECRET[:-1]))
    assert body(feed(scrubber(), head(101), frame)) == frame
    assert body(feed(scrubber(), GRPC, message(SECRET[:-1]))) == message(SECRET[:-1])


@pytest.mark.parametrize(
    "parts",
    [
        [head(101, sec_websocket_extensions="permessage-deflate")],
        [head(101), b"\xc1\x01x"],
        [head(101), b"\x81\x81maskx"],
        [head(101), b"\x80\x01x"],
        [head(101), b"\x01\x01x\x81\x01y"],
        [GRPC, message(b"x") + message(b"x", flags=1)],
        [head(content_type="application/connect+json"), message(b"x", flags=1)],
    ],
)
def test_compressed_or_malformed_messages_are_refused(parts):
    with pytest.raises(Denial) as denial:
        feed(scrubber(), *parts)
    assert denial.value.reason is Reason.UPSTREAM_UNREADABLE


def passed_before_a_refusal(scrubbing, *parts):
    passed = []
    with suppress(Denial):
        for part in parts:
            passed.extend(scrubbing.feed(part))
    return body(passed)


@pytest.mark.parametrize("size", [16 * 1024, 32 * 1024])
def test_grpc_length_that_ends_inside_a_secret_releases_none_of_it(size):
    wire = message(SECRET[:-1].rjust(size - 5, b".")) + SECRET[-1:]
    assert SECRET[:8] not in passed_before_a_refusal(scrubber(), GRPC, wire)


def test_grpc_body_of_known_length_releases_nothing_where_a_packet_ends():
    start = message(SECRET[:-1])
    sized = head(content_type="application/grpc", content_length=str(len(start) + 1))
    assert SECRET[:8] not in passed_before_a_refusal(scrubber(), sized, start, SECRET[-1:])
