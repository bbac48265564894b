"""Requests that end early, come in a batch or come in a flood are still found in the audit log."""

import asyncio
import json
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
from hpack import Encoder
from hyperframe.frame import GoAwayFrame, HeadersFrame, SettingsFrame

from tests.audit.kit import DENY, decide, recording
from tests.e2e.kit import websocket
from tests.e2e.kit.http2 import Http2
from tests.e2e.kit.serve import EXECUTABLE
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import eventually
from tests.e2e.kit.wire import Wire

API = "https://api.example.com"
JSON = {"Content-Type": "application/json"}
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + SettingsFrame().serialize()
POLICY = """
version: 1
allow:
  - {name: tools, hosts: api.example.com, paths: /mcp/**, mcp: {tools: send},
     record: json.params.arguments}
  - {name: models, hosts: api.example.com, methods: POST, paths: /v1/**, model: {}}
  - {hosts: api.example.com, paths: /open/**}
require_approval:
  - {hosts: api.example.com, paths: /mcp/asked/*, wait: 2m}
  - {hosts: api.example.com, model: {names: costly}, wait: 2m}
"""


@pytest.fixture(scope="module")
def gateway(serve_for_module, tls_upstream):
    return serve_for_module(POLICY, routes={"api.example.com:443": tls_upstream})


def call(**arguments):
    params = {"name": "send", "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def rows(gateway, count=1, **where):
    return eventually(lambda: len(found := gateway.audit(**where)) == count and found, "its rows")


def upload(stream, path):
    fields = {":method": "POST", ":scheme": "https", ":authority": "api.example.com", ":path": path}
    return HeadersFrame(stream, Encoder().encode(fields), flags=["END_HEADERS"]).serialize()


def asked(gateway, path):
    def found():
        events = gateway.cli("audit", "events", "--event", "approval_requested", "--format", "json")
        return [json.loads(line) for line in events.splitlines() if path in line]

    return eventually(found, "an approval")[0]["approval"]


def test_client_that_leaves_while_a_rule_waits_for_its_body_has_a_row(gateway):
    path = new_path("/mcp")
    with gateway.open(API) as wire:
        wire.begin_upload("POST", path, JSON)
    [row] = rows(gateway, path=path)
    assert (row["decision"], row["reason"], row["status"]) == ("deny", "request_aborted", 499)


def test_stream_that_is_reset_while_a_rule_waits_for_its_body_has_a_row(gateway):
    path = new_path("/mcp")
    with Http2(gateway.open(API, alpn=("h2",))) as connection:
        connection.begin_upload("POST", path, JSON).reset()
        assert rows(gateway, path=path)[0]["reason"] == "request_aborted"
        assert connection.request("GET", "/open/on").status == 200


def test_client_that_leaves_while_it_waits_for_approval_has_a_row(gateway, tls_upstream):
    path = new_path("/mcp/asked")
    with gateway.open(API) as wire:
        wire.begin("POST", path, JSON, json.dumps(call(to="ann")).encode())
        approval = asked(gateway, path)
    [row] = rows(gateway, path=path)
    assert (row["reason"], row["rule"], row["approval"]) == ("request_aborted", "tools", approval)
    assert row["details"]["recorded"] == {"json.params.arguments": {"to": "ann"}}
    assert tls_upstream.seen(path) == []


def test_client_that_leaves_within_its_headers_has_a_row(gateway):
    with gateway.open(API) as wire:
        wire.send(b"PATCH /open/x HTTP/1.1\r\nHost: api.exa")
    [row] = rows(gateway, method="PATCH")
    assert (row["reason"], row["host"]) == ("request_aborted", "api.example.com")


def test_http2_connection_that_breaks_the_protocol_has_a_row(gateway):
    with gateway.open(API, alpn=("h2",)) as wire:
        wire.send(PREFACE + upload(2, "/open/x"))  # A client's streams have odd numbers.
        [row] = rows(gateway, reason="malformed_request")
    assert (row["host"], "HTTP/2" in row["details"]["detail"]) == ("api.example.com", True)


def test_streams_that_a_shutdown_ends_or_does_not_take_have_rows(serve):
    gateway = serve(POLICY, args=["--drain-timeout", "1m"])
    with gateway.open(API, alpn=("h2",)) as wire:
        wire.send(PREFACE + upload(1, "/mcp/early"))
        eventually(lambda: gateway.metric("gateway_open_requests") == 1)
        gateway.process.send_signal(signal.SIGTERM)
        wire.read_until(GoAwayFrame(last_stream_id=1).serialize())
        wire.send(upload(3, "/mcp/late"))
        assert "GOAWAY" in rows(gateway, path="/mcp/late")[0]["details"]["detail"]
    assert rows(gateway, path="/mcp/early")[0]["reason"] == "request_aborted"


def test_messages_that_wait_when_their_websocket_ends_have_rows(gateway, tls_upstream):
    path = tls_upstream.script(websocket.echo, new_path("/v1") + "/responses")
    event = json.dumps({"type": "response.create", "model": "costly", "input": "hi"}).encode()
    with gateway.open(API) as wire:
        websocket.upgrade(wire, path)
        wire.send(websocket.frame(websocket.TEXT, event, masked=True) * 2)
        asked(gateway, path)
        wire.reset()
    rows(gateway, 2, path=path, reason="request_aborted")


def test_each_call_of_a_batch_is_recorded_with_all_its_arguments(gateway):
    path, batch = new_path("/mcp"), [call(text="x" * 1100, to="ann"), call(to="bob")]
    assert gateway.request("POST", API + path, JSON, json.dumps(batch).encode()).status == 200
    assert gateway.row(path=path)["details"]["recorded"] == {
        "json.params.arguments": [{"text": "x" * 1024 + "…", "to": "ann"}, {"to": "bob"}]
    }


@pytest.fixture(scope="module")
def flooded(serve_for_module):
    """401 denials, of which the first has its own row."""
    gateway = serve_for_module(POLICY, args=["--max-denials-per-day", "1"])
    with gateway.dial() as wire:
        for host in [*(f"h{n}" for n in range(200)), "new", *(f"h{n}" for n in range(200))]:
            wire.authority = f"{host}.example.com"
            assert wire.request("GET", f"http://{wire.authority}/{host}").status == 403
    gateway.stop()
    return gateway


def test_one_denial_to_a_new_host_is_found_amid_a_flood(flooded):
    assert [row["details"]["count"] for row in flooded.audit(host="new.example.com")] == [1]


def test_a_filter_on_status_counts_the_whole_flood(flooded):
    assert sum(row["details"].get("count", 1) for row in flooded.audit(status=403)) == 401
    with closing(sqlite3.connect(flooded.state / "gateway.db")) as db:
        total = db.execute('SELECT sum("count") FROM requests WHERE status = 403').fetchone()
    assert total == (401,)


@pytest.mark.parametrize(
    ("filters", "hidden"),
    [
        (["--where", "path=/new"], 400),
        (["--host", "http://new.example.com:80"], 1),
        (["--where", "path=/new", "--decision", "allow"], None),
        (["--host", "new.example.com"], None),
    ],
)
def test_query_says_when_counts_may_hide_a_match(flooded, filters, hidden):
    command = [flooded.executable, "audit", "query", "--state", flooded.state, *filters]
    notes = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert f" {hidden} denials were only counted" in notes if hidden else "Counts" not in notes


def test_query_says_when_a_lasting_flood_may_hide_a_host(tmp_path):
    async def flood():
        async with recording(tmp_path / "gateway.db", denials_per_day=1, clock=lambda: 1e9) as log:
            for n in range(511):
                await decide(log, DENY, host=f"h{n}.example.com")

    asyncio.run(flood())
    command = [EXECUTABLE, "audit", "query", "--state", tmp_path, "--host", "h510.example.com"]
    notes = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert " 10 denials were only counted" in notes


def test_the_api_says_when_counts_may_hide_a_match(flooded):
    flooded.start()
    token = (flooded.state / "admin.token").read_text().strip()
    with Wire.to(flooded.admin_address, "{}:{}".format(*flooded.admin_address)) as wire:
        for route in ("requests?", "groups?by=host&"):
            target = f"/v1/audit/{route}where=path%3D/new"
            answer = wire.request("GET", target, {"Authorization": f"Bearer {token}"}).json()
            assert answer["items"] == []
            assert " 400 denials were only counted" in answer["notes"][0]
