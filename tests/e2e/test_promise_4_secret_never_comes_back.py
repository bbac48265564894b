"""A secret never comes back: not in a response, an error, a log, a metric or the audit log."""

import base64
import gzip
import io
import json
import sys
import threading
import zlib
from urllib.parse import quote, quote_plus

import brotli
import pytest

from tests.e2e.kit import websocket
from tests.e2e.kit.site import LANES, SECRET, Site, on_lanes
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import PATIENCE
from tests.e2e.kit.websocket import BINARY, CLOSE, MORE, PING, PONG, TEXT, frame
from tests.e2e.kit.wire import CHUNKED

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

RAW = SECRET.encode()
ESCAPED = json.dumps(SECRET)[1:-1]
FORMS = {
    "raw": RAW,
    **{f"base64+{n}": base64.b64encode(b"x" * n + RAW) for n in range(3)},
    **{f"base64url+{n}": base64.urlsafe_b64encode(b"x" * n + RAW) for n in range(3)},
    "percent": quote(SECRET, safe="").encode(),
    "percent-path": quote(SECRET).encode(),
    "percent-form": quote_plus(SECRET).replace("~", "%7E").encode(),
    "percent-all": "".join(f"%{byte:02x}" for byte in RAW).encode(),
    "json": ESCAPED.encode(),
    "json-php": ESCAPED.replace("/", "\\/").encode(),
    "json-go": ESCAPED.replace("&", "\\u0026").replace(">", "\\u003e").encode(),
    "json-all": "".join(f"\\u{byte:04X}" for byte in RAW).encode(),
}
CODINGS = {
    "gzip": (gzip.compress, gzip.decompress),
    "deflate": (zlib.compress, zlib.decompress),
    "br": (brotli.compress, brotli.decompress),
    "zstd": (zstd.compress, zstd.decompress),
}
TEXT_WITH_SECRET = b"before " + RAW + b" after"
UNREADABLE = [
    b"Bearer " + RAW + b"\r\n\r\n",
    b"HTTP/1.1 " + RAW + b" OK\r\n\r\n",
    b"HTTP/1.1 200 OK\r\n" + RAW + b"\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: " + RAW + b"\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: " + RAW + b"\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Encoding: " + RAW + b"\r\nContent-Length: 1\r\n\r\nx",
    b"HTTP/1.1 101 OK\r\nUpgrade: " + RAW + b"\r\n\r\n" + RAW,
]


def leaks(data):
    """The forms of which `data` shows twelve bytes in a row, in any letter case."""
    data = data.lower()
    return [
        name
        for name, form in FORMS.items()
        if any(form[at : at + 12].lower() in data for at in range(len(form) - 11))
    ]


def everything(message):
    fields = message.headers + message.trailers
    text = message.phrase + "".join(f"\n{name}: {value}" for name, value in fields)
    return text.encode("latin-1") + message.body + b"".join(map(everything, message.interim))


def assert_masked(text):
    assert not leaks(text)
    assert (text[:7], text[-6:], len(text)) == (b"before ", b" after", len(TEXT_WITH_SECRET))


def test_echoed_credential_is_masked(lane):
    echoed = lane.get("api", "/").json()["headers"]["authorization"]
    assert len(echoed) >= len(f"Bearer {SECRET}")
    assert not leaks(echoed.encode())


def test_login_that_is_stored_in_base64_is_masked_when_echoed_decoded(serve, tls_upstream):
    login = b"deploy:" + RAW
    policy = """
version: 1
credentials:
  api:
    hosts: [api.example.com]
    source: {env: LOGIN}
    inject: {header: Authorization, format: "Basic {secret}"}
allow: [{hosts: [api.example.com], credential: api}]
"""
    stored = base64.b64encode(login).decode()
    gateway = serve(policy, routes={"api.example.com:443": tls_upstream}, environ={"LOGIN": stored})
    path = tls_upstream.answer(b"bad login " + login)
    assert gateway.get(f"https://api.example.com{path}").body == b"bad login " + b"*" * len(login)
    assert tls_upstream.seen(path)[0].header("authorization") == f"Basic {stored}"


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_masked_in_headers_body_and_trailers(lane, form):
    text = b"before " + FORMS[form] + b" after"
    fields = {"x-echo": text.decode()}
    answer = lane.get("api", lane.upstream.answer(text, headers=fields, trailers=fields))
    assert not leaks(everything(answer))
    assert len(answer.body) == len(answer.header("x-echo")) == len(text)
    assert len(dict(answer.trailers)["x-echo"]) == len(text)


def test_secret_is_masked_in_a_headers_name(lane):
    answer = lane.get("api", lane.upstream.answer(headers={FORMS["percent"].decode(): "1"}))
    assert not leaks(everything(answer))


def test_bytes_held_back_do_not_depend_on_the_secrets_value(lane):
    def released(tail):
        cut = threading.Event()

        def guess(wire, request):
            wire.respond()
            wire.write(b"." * 4000 + tail)
            cut.wait(PATIENCE)
            wire.reset()

        with lane.open("api") as client:
            exchange = client.begin("GET", lane.upstream.script(guess))
            pieces = exchange.pieces(exchange.read_head())
            first = next(pieces)
            cut.set()
            return len(first + b"".join(pieces))

    assert released(RAW[:10]) == released(b"Wrong12345")


def test_response_from_another_host_is_left_alone(lane):
    assert lane.get("open", lane.upstream.answer(TEXT_WITH_SECRET)).body == TEXT_WITH_SECRET


def test_credentials_host_is_scrubbed_on_a_rule_with_no_credential_too(lane):
    path = lane.upstream.answer(TEXT_WITH_SECRET, sized=True, path=new_path("/public"))
    assert_masked(lane.get("api", path).body)


def test_every_form_is_masked_when_it_comes_a_byte_at_a_time(lane):
    text = b" ".join(FORMS.values())
    answer = lane.get("api", lane.upstream.answer(*(bytes([byte]) for byte in text)))
    assert not leaks(answer.body)
    assert len(answer.body) == len(text)


def test_secret_is_masked_across_a_pause(lane):
    go_on = threading.Event()

    def pause(wire, request):
        wire.respond()
        wire.write(b"line\n" + TEXT_WITH_SECRET[:20])
        go_on.wait(PATIENCE)
        wire.write(TEXT_WITH_SECRET[20:])
        wire.end()

    with lane.open("api") as client:
        exchange = client.begin("GET", lane.upstream.script(pause))
        pieces = exchange.pieces(exchange.read_head())
        first = next(pieces)
        go_on.set()
        assert_masked((first + b"".join(pieces)).removeprefix(b"line\n"))


@on_lanes("h1", "h2")
def test_start_of_a_secret_is_not_let_out_when_the_upstream_breaks_off(lane):
    begun = threading.Event()

    def break_off(wire, request):
        wire.respond()
        wire.write(b"line\n" + RAW[:-1])
        begun.wait(PATIENCE)
        wire.reset()

    with lane.open("api") as client:
        exchange = client.begin("GET", lane.upstream.script(break_off))
        answer = exchange.read_head()
        begun.set()
        exchange.read_body(answer)
    assert not answer.complete
    assert not leaks(answer.body)


@on_lanes("h1", "h2-to-h1")
def test_secret_is_masked_in_the_status_line_and_in_an_interim_response(lane):
    early = b"HTTP/1.1 103 " + RAW + b"\r\nLink: " + RAW + b"\r\n\r\n"
    final = b"HTTP/1.1 401 " + RAW + b"\r\nContent-Length: 0\r\n\r\n"
    answer = lane.get("api", lane.upstream.reply(early + final))
    assert (answer.interim[0].status, answer.status) == (103, 401)
    assert not leaks(everything(answer))


@pytest.mark.parametrize("sized", [True, False], ids=["sized", "streamed"])
@pytest.mark.parametrize("coding", CODINGS)
def test_secret_is_masked_inside_a_compressed_body(lane, coding, sized):
    compress, decompress = CODINGS[coding]
    text = b"padding " * 20_000 + b" ".join(FORMS.values()) + b" end"
    packed = compress(text)
    path = lane.upstream.answer(
        packed[:9], packed[9:-9], packed[-9:], headers={"Content-Encoding": coding}, sized=sized
    )
    answer = lane.get("api", path, {"Accept-Encoding": coding})
    assert (answer.complete, answer.header("content-encoding")) == (True, coding)
    unpacked = decompress(answer.body)
    assert not leaks(unpacked)
    assert (len(unpacked), unpacked[:160_000]) == (len(text), text[:160_000])


def _gzip_named_after_the_secret():
    packed = io.BytesIO()
    with gzip.GzipFile("name", "wb", fileobj=packed) as file:
        file.write(b"harmless")
    return packed.getvalue().replace(b"name\0", RAW + b"\0")


@on_lanes("h1")
@pytest.mark.parametrize("sized", [True, False], ids=["sized", "streamed"])
@pytest.mark.parametrize(
    ("coding", "body"),
    [
        pytest.param("gzip", TEXT_WITH_SECRET, id="not-compressed"),
        pytest.param("gzip", gzip.compress(b"harmless") + RAW, id="after-the-end"),
        pytest.param("gzip", gzip.compress(b"a") + gzip.compress(RAW, 0), id="second-member"),
        pytest.param("gzip", _gzip_named_after_the_secret(), id="file-name"),
        pytest.param("GZIP", gzip.compress(RAW, 0)[:-8], id="cut-short"),
        pytest.param("gzip, gzip", gzip.compress(gzip.compress(RAW, 0), 0), id="twice"),
        pytest.param("zstd", b"P*M\x18" + len(RAW).to_bytes(4, "little") + RAW, id="skippable"),
    ],
)
def test_secret_cannot_hide_in_the_corners_of_a_compressed_body(lane, coding, body, sized):
    path = lane.upstream.answer(body, headers={"Content-Encoding": coding}, sized=sized)
    assert leaks(body)
    with lane.open("api") as wire:
        wire.begin("GET", path, {"Connection": "close"})
        assert not leaks(wire.read_to_end())
    assert lane.upstream.seen(path)


def test_encoding_that_cannot_be_read_is_not_offered_and_is_refused_if_it_comes(lane):
    path = lane.upstream.answer(RAW[::-1], headers={"Content-Encoding": "compress"})
    answer = lane.get("api", path, {"Accept-Encoding": "compress, gzip, dcb"})
    assert lane.upstream.seen(path)[0].header("accept-encoding") == "gzip"
    assert (answer.status, answer.reason) == (502, "upstream_unreadable")


def test_plain_body_with_a_charset_for_its_encoding_is_masked(lane):
    path = lane.upstream.answer(b"<" + RAW + b">", headers={"Content-Encoding": "UTF-8"})
    assert lane.get("api", path).body == b"<" + b"*" * len(RAW) + b">"


@pytest.mark.parametrize(("method", "status", "sent"), [("GET", 206, 2), ("POST", 502, 1)])
def test_only_a_get_is_sent_again_to_check_a_compressed_range(lane, method, status, sent):
    packed = gzip.compress(b"harmless")

    def ranges(wire, request):
        wire.read_body(request)
        # The range is not the object's, so it must not be what arrives.
        body = RAW[:5] if request.header("range") else packed
        headers = {"Content-Encoding": "gzip", "Content-Length": len(body)}
        if request.header("range"):
            headers["Content-Range"] = f"bytes 10-14/{len(packed)}"
        wire.respond(206 if request.header("range") else 200, headers)
        wire.write(body)
        wire.end()

    path = lane.upstream.script(ranges)
    with lane.open("api") as client:
        answer = client.request(method, path, {"Range": "bytes=10-14"})
    assert (answer.status, len(lane.upstream.seen(path))) == (status, sent)
    assert (answer.body == packed[10:15]) == (method == "GET")


def test_cookie_from_a_credentialed_request_is_dropped(lane):
    path = lane.upstream.answer(headers={"Set-Cookie": "session=1"})
    assert lane.get("api", path).header("set-cookie") is None
    assert lane.get("open", path).header("set-cookie") == "session=1"


@on_lanes("plain", "h1")
@pytest.mark.parametrize(
    "frames",
    [
        pytest.param(frame(TEXT, TEXT_WITH_SECRET), id="text"),
        pytest.param(frame(BINARY, TEXT_WITH_SECRET), id="binary"),
        pytest.param(
            frame(TEXT, TEXT_WITH_SECRET[:20], final=False) + frame(MORE, TEXT_WITH_SECRET[20:]),
            id="fragments",
        ),
        pytest.param(frame(PING, TEXT_WITH_SECRET), id="ping"),
        pytest.param(frame(PONG, TEXT_WITH_SECRET), id="pong"),
        pytest.param(frame(CLOSE, b"\x03\xe8" + TEXT_WITH_SECRET), id="close"),
    ],
)
def test_secret_is_masked_in_websocket_messages_and_control_frames(lane, frames):
    def tell(wire, request):
        websocket.accept(wire, request)
        wire.send(frames)
        wire.read_to_end()

    with lane.open("api") as wire:
        websocket.upgrade(wire, lane.upstream.script(tell))
        message = websocket.read_message(wire)
    assert message.opcode == frames[0] & 0xF
    assert_masked(message.payload.removeprefix(b"\x03\xe8"))


@on_lanes("h1")
def test_secret_is_masked_on_a_websocket_that_offers_compression(lane):
    def tell(wire, request):
        agreed = request.header("sec-websocket-extensions") is not None
        websocket.accept(wire, request, websocket.DEFLATE if agreed else None)
        payload = websocket.deflate(TEXT_WITH_SECRET) if agreed else TEXT_WITH_SECRET
        wire.send(frame(TEXT, payload, deflated=agreed))
        wire.read_to_end()

    with lane.open("api") as wire:
        websocket.upgrade(wire, lane.upstream.script(tell), websocket.DEFLATE)
        assert_masked(websocket.read_message(wire).payload)


@on_lanes("h1", "h2-to-h1")
@pytest.mark.parametrize("raw", UNREADABLE, ids=range(len(UNREADABLE)))
def test_error_never_quotes_the_upstreams_bytes(lane, raw):
    answer = lane.get("api", lane.upstream.reply(raw, close=True))
    assert (answer.status, answer.reason) == (502, "upstream_unreadable")
    assert not leaks(everything(answer))


def test_canary_is_in_no_log_metric_audit_row_or_state_file(tmp_path, authority):
    with Site(tmp_path, authority, args=["--log-level", "debug"]) as site:
        gateway = site.gateway
        for kind in LANES:
            lane = site.lane(kind)
            lane.get("api", "/")
            lane.get("api", lane.upstream.answer(RAW, status=500, headers={"Location": SECRET}))
            lane.get("denied", "/")
        for raw in [*UNREADABLE, CHUNKED + RAW + b"\r\n", CHUNKED + b"0\r\n" + RAW + b"\r\n\r\n"]:
            with gateway.open("https://api.example.com") as wire:
                wire.begin("GET", site.tls.reply(raw, close=True), {"Connection": "close"})
                assert not leaks(wire.read_to_end())
        gateway.rewrite_policy("version: 1\nallow: 3\n")
        places = {
            "metrics": gateway.admin("/metrics").body,
            "readiness": gateway.admin("/readyz").body,
            "environment": gateway.cli("env", environ={"API_SECRET": SECRET}).encode(),
        }

        def files():
            return [path for path in tmp_path.rglob("*") if path.is_file()]

        places |= {f"running: {path}": path.read_bytes() for path in files()}
        assert gateway.stop() == 0
    places |= {f"stopped: {path}": path.read_bytes() for path in files()}
    rows = gateway.audit()
    places["audit"] = json.dumps(rows).encode()

    assert sum(row["redactions"] or 0 for row in rows) >= 3 * len(LANES)
    assert {f"stopped: {gateway.log_file}", f"stopped: {gateway.state}/gateway.db"} <= set(places)
    assert {name: leaks(data) for name, data in places.items() if leaks(data)} == {}
