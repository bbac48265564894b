"""A finished request holds no memory, even if the garbage collector never runs."""

import gzip
import json
import signal
import socket
import sys

import pytest

from tests.e2e.kit import uncollected, websocket
from tests.e2e.kit.http2 import Http2
from tests.e2e.kit.pki import Authority
from tests.e2e.kit.serve import Gateway
from tests.e2e.kit.site import SECRET
from tests.e2e.kit.upstream import Upstream, new_path
from tests.e2e.kit.waiting import eventually

POLICY = """
version: 1
credentials:
  api: {hosts: [api.example.com], source: {env: API_SECRET}}
  missing: {hosts: [api.example.com], source: {file: no-such-file}}
include:
  - {use: "preset:anthropic", with: {host: api.example.com, credential: api}}
  - {use: "preset:openai", with: {host: api.example.com, credential: api}}
allow:
  - {hosts: [api.example.com], paths: /once/**, once: 1h}
  - {hosts: [api.example.com], paths: /limited/**, limits: {upload: 10B, download: 10B}}
  - {hosts: [api.example.com], paths: /slow/**, limits: {timeout: 50ms}}
  - {hosts: [api.example.com], paths: /rated/**, limits: {rate: 1/h}}
  - {hosts: [api.example.com], paths: /missing/**, credential: missing}
  - {hosts: [api.example.com], paths: /open/**, credential: api, websocket: true}
  - {hosts: [down.example.com, untrusted.example.com, "tcp://raw.example.com:7000"]}
"""
JSON = {"Content-Type": "application/json"}
GZIP = {"Content-Encoding": "gzip"}
CALL = {"model": "m", "max_tokens": 1, "messages": [{"role": "user", "content": "a" * 10_000}]}


class Rig:
    def __init__(self, gateway, upstream, report):
        self.gateway, self.upstream, self.report = gateway, upstream, report
        self.version = "http/1.1"

    def open(self, host="api"):
        wire = self.gateway.open(f"https://{host}.example.com", (self.version,))
        return Http2(wire) if self.version == "h2" else wire

    def post(self, path, body=b"data", headers=(), host="api"):
        with self.open(host) as client:
            return client.request("POST", path, headers, body)

    def garbage(self):
        self.report.unlink(missing_ok=True)
        self.gateway.process.send_signal(signal.SIGUSR2)
        eventually(self.report.exists, "the list of garbage")
        return json.loads(self.report.read_text())

    def settle(self):
        def is_idle():
            return not self.gateway.metric("gateway_open_connections")

        eventually(is_idle, "the connections to close")


@pytest.fixture(scope="module")
def rig(tmp_path_factory, authority):
    directory = tmp_path_factory.mktemp("uncollected")
    stranger = Authority(tmp_path_factory.mktemp("stranger"))
    report = directory / "garbage.json"
    with (
        socket.socket() as unheard,
        Upstream(authority.server_context("api.example.com", alpn=("h2", "http/1.1"))) as upstream,
        Upstream(stranger.server_context("untrusted.example.com")) as untrusted,
        Upstream() as plain,
    ):
        unheard.bind(("127.0.0.1", 0))
        with Gateway(
            directory,
            POLICY,
            routes={
                "api.example.com:443": upstream,
                "untrusted.example.com:443": untrusted,
                "raw.example.com:7000": plain,
            },
            args=["--connect-to", "down.example.com:443={}:{}".format(*unheard.getsockname())],
            upstream_ca=authority.certificate,
            environ={"API_SECRET": SECRET},
            wrapper=[sys.executable, "-P", uncollected.__file__, report],
        ) as gateway:
            yield Rig(gateway, upstream, report)


def allowed(rig):
    assert rig.post(new_path("/open")).status == 200


def denied(rig):
    assert rig.post("/elsewhere").status == 403
    assert rig.post("/open/../a").status == 400


def model_calls(rig):
    fetching = CALL | {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}
    assert rig.post("/v1/messages", json.dumps(CALL).encode(), JSON).status == 200
    assert rig.post("/v1/messages", json.dumps(fetching).encode(), JSON).status == 403
    assert rig.post("/v1/messages", b"{" * 10_000, JSON).status == 403


def unknown_field(rig):
    assert rig.post("/v1/messages", json.dumps(CALL | {"new": 1}).encode(), JSON).status == 200


def compressed(rig):
    packed = gzip.compress(json.dumps(CALL).encode())
    assert rig.post("/v1/messages", packed, JSON | GZIP).status == 200
    assert rig.post("/v1/messages", gzip.compress(bytes(70 << 20), 1), JSON | GZIP).status == 413
    for sized in (True, False):
        echo = gzip.compress(SECRET.encode())
        path = rig.upstream.answer(echo, headers=GZIP, sized=sized, path=new_path("/open"))
        assert gzip.decompress(rig.post(path).body) == b"*" * len(SECRET)
    broken = rig.upstream.answer(b"no gzip", headers=GZIP, sized=True, path=new_path("/open"))
    assert rig.post(broken).status == 502


def repeated(rig):
    path = new_path("/once")
    assert [rig.post(path).status for _ in range(2)] == [200, 200]


def over_a_limit(rig):
    assert rig.post(new_path("/limited"), b"a" * 100).reason
    assert [rig.post(new_path("/rated")).status for _ in range(2)][1] == 429
    silent = rig.upstream.script(lambda wire, request: None, new_path("/slow"))
    assert rig.post(silent).reason


def not_sent(rig):
    assert rig.post("/", host="down").status == 502
    assert rig.post("/", host="untrusted").status == 502
    assert rig.post("/missing/a").reason == "credential_unavailable"


def cut_by_the_upstream(rig):
    def half(wire, request):
        wire.read_body(request)
        wire.respond()
        wire.write(b"half\n")
        wire.reset()

    at_once = rig.upstream.script(lambda wire, request: wire.reset(), new_path("/open"))
    assert rig.post(at_once).status == 502
    with rig.open() as client:
        exchange = client.begin("POST", rig.upstream.script(half, new_path("/open")), (), b"data")
        answer = (exchange or client).read_response()
        assert not answer or not answer.complete or answer.status == 502


def cut_by_the_client(rig):
    path = new_path("/open")
    with rig.open() as client:
        (client.begin_upload("POST", path) or client).write(b"half")
        eventually(lambda: rig.upstream.seen(path), "the upload to begin")
    with rig.open() as client:
        (client.begin_upload("POST", "/v1/messages", JSON) or client).write(b"{")


def upgraded(rig):
    with rig.gateway.open("https://api.example.com") as wire:
        websocket.upgrade(wire, rig.upstream.script(websocket.echo, new_path("/open")))
        wire.send(websocket.frame(websocket.TEXT, b"hello", masked=True))
        assert websocket.read_message(wire).payload == b"hello"
    with rig.gateway.connect("raw.example.com:7000") as wire:
        assert wire.request("GET", "/").status == 200


def model_calls_on_a_websocket(rig):
    call = {"type": "response.create", "model": "m", "input": "a" * 10_000}
    with rig.gateway.open("https://api.example.com") as wire:
        websocket.upgrade(wire, rig.upstream.script(websocket.echo, "/v1/responses"))
        for sent, answer in [(json.dumps(call), "response.create"), ("{" * 10_000, "error")]:
            wire.send(websocket.frame(websocket.TEXT, sent.encode(), masked=True))
            assert json.loads(websocket.read_message(wire).payload)["type"] == answer


def not_http(rig):
    with rig.gateway.dial() as wire:
        wire.send(b"SSH-2.0-client\r\n")
        assert wire.read_response().status == 400


@pytest.mark.parametrize("version", ["http/1.1", "h2"])
@pytest.mark.parametrize(
    "requests",
    [
        *(allowed, denied, model_calls, unknown_field, compressed, repeated, over_a_limit),
        *(not_sent, cut_by_the_upstream, cut_by_the_client, upgraded, model_calls_on_a_websocket),
        not_http,
    ],
)
def test_finished_requests_and_their_connections_leave_no_cycle(rig, requests, version):
    rig.version = version
    for _ in range(2):  # The first time, modules are loaded.
        requests(rig)
        rig.settle()
        garbage = rig.garbage()
    assert not garbage, json.dumps(garbage)
