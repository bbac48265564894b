"""Floods, slow heads and bombs end soon and in bounded memory, while others are served."""

import select
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import brotli
import pytest
from h2.errors import ErrorCodes
from hpack import Encoder

from gateway.core.http.codings import zstd
from tests.e2e.kit.memory import peak_growth_under
from tests.e2e.kit.site import POLICY, SECRET, Site, on_lanes
from tests.e2e.kit.waiting import PATIENCE

MIB = 1 << 20
BOMB = 40 * MIB
DATA, HEADERS, PRIORITY, RESET, SETTINGS, _, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = range(10)
END_STREAM, END_HEADERS = 1, 4
WHOLE = END_STREAM | END_HEADERS
CALM = ErrorCodes.ENHANCE_YOUR_CALM
READING_BODIES = """
  - hosts: [open.example.com]
    paths: /json
    when: has(request.json.force)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory, authority):
    args = ["--header-timeout", "1s", "--max-held-body", "2MiB"]
    with Site(tmp_path_factory.mktemp("floods"), authority, POLICY + READING_BODIES, args) as site:
        yield site


@contextmanager
def unharmed(site):
    """Another client is served all the while, and the gateway's peak memory grows little."""
    over = threading.Event()

    def bystander():
        while True:
            assert site.gateway.get("http://open.example.com/").status == 200
            if over.wait(0.05):
                return

    with peak_growth_under(site.gateway, 32 * MIB), ThreadPoolExecutor() as pool:
        served = pool.submit(bystander)
        try:
            yield
        finally:
            over.set()
        served.result()
    assert not site.gateway.logs("internal_error", "http2_failed")


def frame(kind, payload=b"", stream=0, flags=0):
    return len(payload).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + payload


def block(path="/", *more, method="GET", host="open.example.com"):
    fields = [(":method", method), (":scheme", "http"), (":authority", host), (":path", path)]
    return Encoder().encode([*fields, *more], huffman=False)


def greeted(site, host="open.example.com"):
    wire = site.gateway.connect(f"{host}:80")
    wire.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS))
    return wire


def frames_from(wire):
    while len(start := wire.read(9)) == 9:
        yield start[3], wire.read(int.from_bytes(start[:3]))


def goaway_code(wire):
    return next(int.from_bytes(body[4:8]) for kind, body in frames_from(wire) if kind == GOAWAY)


def upload():
    """Opens stream 1, which stays open."""
    return frame(HEADERS, block(method="POST"), 1, END_HEADERS)


def streams(each, count=5000):
    return b"".join(map(each, range(3, 3 + 2 * count, 2)))


def rapid_reset():
    head = block()
    return streams(lambda n: frame(HEADERS, head, n, WHOLE) + frame(RESET, b"\0\0\0\x08", n))


def expanding(repeats):
    """0xBE names the newest entry of HPACK's table, here one of nearly 4 KiB."""
    head = block("/", ("x", "y" * 3800 + " "))
    again = b"\x82\x86\x84" + b"\xbe" * repeats
    return frame(HEADERS, head, 3, WHOLE) + streams(lambda n: frame(HEADERS, again, n + 2, WHOLE))


UNFINISHED = frame(HEADERS, block(), 3)
FLOODS = {
    "rapid reset": (rapid_reset, CALM),
    "ping": (lambda: frame(PING, bytes(8)) * 20_000, CALM),
    "settings": (lambda: frame(SETTINGS) * 20_000, CALM),
    "long settings": (lambda: frame(SETTINGS, b"\1\1\0\0\0\1" * 2700) * 20, CALM),
    "empty data": (lambda: frame(DATA, b"", 1) * 20_000, CALM),
    "window update": (lambda: frame(WINDOW_UPDATE, b"\0\0\0\1") * 20_000, CALM),
    "priority": (lambda: streams(lambda n: frame(PRIORITY, bytes(5), n), 20_000), CALM),
    "unknown frames": (lambda: frame(0x77) * 20_000, CALM),
    "continuation": (lambda: UNFINISHED + frame(CONTINUATION, bytes(16_000), 3) * 60, CALM),
    "empty continuation": (
        lambda: UNFINISHED + frame(CONTINUATION, b"", 3) * 20_000,
        ErrorCodes.PROTOCOL_ERROR,
    ),
    "start of a 16 MiB frame": (lambda: b"\xff\xff\xff\0\0\0\0\0\1", ErrorCodes.FRAME_SIZE_ERROR),
    "one head that expands to 4 MB": (lambda: expanding(1000), CALM),
    "heads that each expand to 300 KB": (lambda: expanding(80), CALM),
    "table resizing": (lambda: frame(HEADERS, b"\x20" * 16_000 + block(), 3, WHOLE), CALM),
}


@pytest.mark.parametrize("name", FLOODS)
def test_http2_flood_ends_its_own_connection(site, name):
    flood, code = FLOODS[name]
    with unharmed(site), greeted(site) as wire:
        with suppress(ConnectionError):
            wire.send(upload() + flood())
        assert goaway_code(wire) == code


def test_http2_client_that_pings_and_never_reads_is_cut_off(site):
    with unharmed(site), greeted(site) as wire, pytest.raises(ConnectionError):
        give_up = time.monotonic() + PATIENCE
        while time.monotonic() < give_up:
            wire.send(frame(PING, bytes(8)) * 1000)
            time.sleep(0.005)


def test_http2_client_may_answer_every_frame_of_a_download(site):
    size, answer = 6 * MIB, frame(WINDOW_UPDATE, b"\0\0\0\1") * 8 + frame(PING, bytes(8))
    with greeted(site) as wire:
        wire.send(frame(HEADERS, block(site.plain.answer(bytes(size))), 1, WHOLE))
        for kind, body in frames_from(wire):
            assert kind != GOAWAY
            if kind == DATA:
                if not (size := size - len(body)):
                    break
                more = len(body).to_bytes(4)
                wire.send(frame(WINDOW_UPDATE, more) + frame(WINDOW_UPDATE, more, 1) + answer)
    assert size == 0


def test_head_that_keeps_trickling_is_timed_out_in_either_version(site):
    start = frame(HEADERS, bytes(5000), 3)[:20]

    def trickle(wire):
        for _ in range(int(PATIENCE * 10)):
            if select.select([wire.socket], [], [], 0.1)[0]:
                return True
            wire.send(b"a")
        return False

    with unharmed(site), site.gateway.dial() as old, greeted(site) as idle, greeted(site) as busy:
        for wire in (idle, busy):
            next(kind for kind, body in frames_from(wire) if kind == SETTINGS and not body)
        old.send(b"GET http://open.example.com/ HTTP/1.1\r\nX-Slow: ")
        idle.send(start)
        busy.send(upload() + start)
        with ThreadPoolExecutor() as pool:
            assert all(pool.map(trickle, (old, idle, busy)))
        assert old.read_response().reason == "request_timeout"
        assert goaway_code(idle) == goaway_code(busy) == ErrorCodes.NO_ERROR


@on_lanes("h2")
def test_long_http2_header_passes_whole_and_without_huffmans_code(site, lane):
    value = "x" * 100_000
    assert lane.get("open", "/", {"x-long": value}).json()["headers"]["x-long"] == value
    path = site.plain.answer(b"", headers={"x-long": value[:9000]})
    with greeted(site) as wire:
        wire.send(frame(HEADERS, block(path), 1, WHOLE))
        assert b"x" * 9000 in next(body for kind, body in frames_from(wire) if kind == HEADERS)


def bomb(coding, start):
    plain = start + b" " * BOMB
    if coding == "br":
        return brotli.compress(plain, quality=1)
    return zstd.compress(plain) if coding == "zstd" else zlib.compress(plain, 1, 31)


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
@on_lanes("h1")
def test_compression_bomb_is_refused_as_a_request_and_streamed_as_a_response(site, lane, coding):
    packed = bomb(coding, SECRET.encode())
    headers = {"Content-Type": "application/json", "Content-Encoding": coding}
    path = lane.upstream.answer(packed, headers=headers, sized=True)
    with unharmed(site):
        assert lane.request("open", "POST", "/json", headers, packed).reason == "body_too_large"
        answer = lane.get("api", path)
    assert answer.complete and not lane.upstream.seen("/json")
    unpack = {"br": brotli.decompress, "zstd": zstd.decompress}.get(coding)
    plain = unpack(answer.body) if unpack else zlib.decompress(answer.body, 31)
    assert (plain[: len(SECRET)], len(plain)) == (b"*" * len(SECRET), len(SECRET) + BOMB)
