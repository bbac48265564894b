"""A head gets one verdict however it is cut into packets, and a bad one sends nothing."""

import time

import pytest

from tests.e2e.kit.site import on_lanes
from tests.e2e.kit.upstream import new_path


@on_lanes("plain", "h1", "h2-to-h1")
@pytest.mark.parametrize("length", ["05", "005", "00"])
def test_content_length_with_a_leading_zero_is_refused_before_anything_is_sent(lane, length):
    path = new_path()
    with lane.open("api") as client:
        exchange = client.begin_upload("POST", path, {"content-length": length}) or client
        exchange.write(b"hello"[: int(length)])
        assert exchange.read_response().reason == "malformed_request"
    assert not lane.upstream.seen(path)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("M1 {} HTTP/1.1", 200),
        ("1.x+y~! {} HTTP/1.1", 200),
        ("GET\t{}\tHTTP/1.1", 200),
        (" GET {} HTTP/1.1 ", 200),
        ("GET  {} HTTP/1.1", 400),
        ("G(T {} HTTP/1.1", 400),
        ("GET {} HTTP/1.2", 400),
    ],
)
def test_request_line_gets_the_same_verdict_in_one_packet_and_in_two(site, line, status):
    line = line.format("http://open.example.com/").encode()
    whole = line + b"\r\nHost: open.example.com\r\n\r\n"
    for cut in (len(whole), 2, len(line) - 3, len(line) + 2):
        with site.gateway.dial() as wire:
            wire.send(whole[:cut])
            time.sleep(0.02)  # So that the gateway reads the two parts apart.
            wire.send(whole[cut:])
            assert wire.read_response().status == status, cut


@pytest.mark.parametrize("name", ["X-Original-URL", "x_rewrite-url"])
def test_header_that_names_a_second_path_is_refused(lane, name):
    path = new_path()
    assert lane.get("api", path, {name: "/admin/users"}).reason == "malformed_request"
    assert not lane.upstream.seen(path)
