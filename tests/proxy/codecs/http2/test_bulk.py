"""The short cuts for HTTP/2's DATA frames give what h2 alone would."""

import random
from collections import defaultdict

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import DataReceived
from h2.exceptions import ProtocolError
from h2.frame_buffer import FrameBuffer
from hyperframe.frame import ContinuationFrame, DataFrame, PingFrame

from gateway.proxy.codecs.http2.bulk import JoiningBuffer, framed

HEAD = [(":method", "PUT"), (":scheme", "https"), (":authority", "a"), (":path", "/")]


def frames(kind, *pieces):
    buffer = kind()
    buffer.max_frame_size = 4096
    for piece in pieces:
        buffer.add_data(piece)
        yield from buffer


def meaning(received):
    """Each byte of data, and each other thing, in order."""
    told = []
    for frame in received:
        if isinstance(frame, DataFrame):
            told.append(b"".join(bytes((frame.stream_id, byte)) for byte in frame.data))
            told.append(repr(frame.flags).encode() if frame.flags else b"")
        else:
            told.append(frame.serialize())
    return b"".join(told)


@pytest.mark.parametrize("seed", range(10))
def test_joining_changes_nothing_wherever_the_bytes_are_cut(seed):
    rng = random.Random(seed)
    sent = b""
    for _ in range(25):
        data = rng.randbytes(rng.choice([0, 1023, 1024, 1024, 1100, 4000]))
        flags = rng.choice([[]] * 6 + [["END_STREAM"], ["PADDED"]])
        frame = DataFrame(rng.choice([1, 1, 1, 3]), data, flags=flags, pad_length=9 * len(flags))
        other = rng.choice([PingFrame(), ContinuationFrame(1, data)])
        sent += (other if rng.random() < 0.15 else frame).serialize()
    cut = rng.randrange(len(sent))
    joined = frames(JoiningBuffer, sent[:cut], sent[cut:])
    assert meaning(joined) == meaning(frames(FrameBuffer, sent))


@pytest.mark.parametrize(("size", "count"), [(1024, 1), (1023, 3)])
def test_only_large_frames_are_joined(size, count):
    assert len(list(frames(JoiningBuffer, DataFrame(1, bytes(size)).serialize() * 3))) == count


def test_a_frame_over_the_limit_is_refused_within_a_run():
    sent = DataFrame(1, bytes(4096)).serialize() + DataFrame(1, bytes(4097)).serialize()
    with pytest.raises(ProtocolError):
        list(frames(JoiningBuffer, sent))


@pytest.mark.parametrize("size", [1, 16384, 16385, 65535])
def test_framed_data_arrives_and_is_taken_from_both_windows(size):
    client, server = H2Connection(), H2Connection(H2Configuration(client_side=False))
    client.initiate_connection()
    client.send_headers(1, HEAD)
    data = random.Random(size).randbytes(size)
    received = defaultdict(bytes)
    for event in server.receive_data(framed(client, 1, data)):
        if isinstance(event, DataReceived):
            received[event.stream_id] += event.data
    assert received == {1: data}
    windows = client.outbound_flow_control_window, client.streams[1].outbound_flow_control_window
    assert windows == (65535 - size, 65535 - size)
