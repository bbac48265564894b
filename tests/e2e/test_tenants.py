"""Whatever one tenant uses up or waits for, another is served."""

import socket
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from tests.e2e.kit.grants import SharedGateway, connect
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import PATIENCE, eventually

HOST = "api.example.com"
ORIGIN = f"https://{HOST}"
MOST = 40
"""Connections and streams. More than a pool has threads, so that waiting in one would show."""
BODY = b'{"model": "small", "text": "%s"}' % (b"x" * 60_000)
JSON = {"Content-Type": "application/json"}
POLICY = """
version: 1
credentials:
  api:
    hosts: [api.example.com]
    source:
      oauth2:
        token_url: "https://login.example.com/MINT"
        client_id: agent
        client_secret: {env: CLIENT_SECRET}
allow:
  - {hosts: [api.example.com], paths: ["/open/**"]}
  - {hosts: [api.example.com], paths: ["/secret/**"], credential: api}
  - {hosts: [api.example.com], paths: ["/read/**"], when: 'request.json.model == "small"'}
"""


def stall(wire, request):
    wire.read_to_end()


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority, tls_upstream):
    token = b'{"access_token": "a-minted-token-0123456789", "token_type": "Bearer"}'
    tls_upstream.answer(token, headers=JSON, sized=True, path="/alive")
    tls_upstream.script(stall, "/dead")
    with SharedGateway(
        tmp_path_factory.mktemp("tenants"),
        {name: POLICY.replace("MINT", name) for name in ("alive", "dead")},
        routes={f"{HOST}:443": tls_upstream, "login.example.com:443": tls_upstream},
        upstream_ca=authority.certificate,
        environ={"CLIENT_SECRET": "the-client-secret"},
        args=[
            *("--max-connections", str(MOST), "--max-streams", str(MOST)),
            *("--max-held-body", "64KiB", "--max-held-total", "512KiB"),
        ],
    ) as gateway:
        yield gateway


@pytest.fixture
def noisy(gateway):
    """Makes grants of a tenant that is this test's own."""
    tenant = uuid.uuid4().hex
    return lambda policy="alive": gateway.grant(policy=policy, tenant=tenant)


@pytest.fixture
def held_open():
    with ExitStack() as stack:
        yield stack.enter_context


def another_tenant_is_served(gateway):
    """From a new grant on: with a credential, with a body that is read, and on record."""
    quiet = gateway.grant(policy="alive", tenant="quiet")
    paths = [new_path(prefix) for prefix in ("/open", "/secret", "/read")]
    for path in paths:
        answer = quiet.request("POST", ORIGIN + path, JSON, BODY)
        assert (answer.status, answer.reason) == (200, None)
    return quiet, paths


def test_a_flood_of_denials_leaves_another_tenant_served_and_recorded(gateway, noisy):
    holder, enough, denied = noisy(), threading.Event(), []

    def flood():
        with holder.open(HOST) as client:
            while not enough.is_set():
                denied.append(client.request("GET", "/forbidden").reason)

    with ThreadPoolExecutor(8) as threads:
        floods = [threads.submit(flood) for _ in range(8)]
        try:
            eventually(lambda: len(denied) > 500, "the flood")
            quiet, paths = another_tenant_is_served(gateway)
            assert quiet.get(ORIGIN + "/mistake").reason == "no_matching_rule"
        finally:
            enough.set()
    for each in floods:
        each.result(PATIENCE)
    assert set(denied) == {"no_matching_rule"}
    # By host, since the first grant to need the token also has the row of its minting.
    rows = partial(gateway.audit, grant=quiet.id, host=HOST)
    eventually(
        lambda: {row["path"] for row in rows()} == {*paths, "/mistake"},
        "a row for each of the quiet tenant's requests, its denial too",
    )


def test_all_of_one_tenants_connections_and_streams_on_a_stalled_upstream(
    gateway, noisy, held_open, tls_upstream
):
    holder, path = noisy(), tls_upstream.script(stall, new_path("/open"))
    for _ in range(MOST):
        held_open(holder.open(HOST)).begin("GET", path)
    eventually(lambda: len(tls_upstream.seen(path)) == MOST, "the upstream to have them all")

    def no_room_for(holder):
        with gateway.dial(HOST) as wire:
            answer = connect(wire, HOST, holder.token)
        if answer.status == 200:
            answer = holder.get(ORIGIN + "/open/more")
        assert answer.reason == "overloaded"
        return answer.body.decode()

    assert f"{MOST} connections are open" in no_room_for(holder)
    assert f"{MOST} requests are open" in no_room_for(noisy())
    another_tenant_is_served(gateway)


def test_one_tenants_held_bodies_leave_room_for_another(gateway, noisy, held_open):
    holder = noisy()
    before = gateway.metric("gateway_requests_total", reason="overloaded")
    # Together they are more than the whole budget, and two fit in a tenant's share.
    for _ in range(12):
        client = held_open(holder.open(HOST))
        client.begin("POST", "/read/unfinished", JSON | {"Content-Length": len(BODY)})
        client.send(BODY[:-1])
    eventually(
        lambda: gateway.metric("gateway_requests_total", reason="overloaded") - before >= 10,
        "those beyond the share to be refused",
    )
    another_tenant_is_served(gateway)


def test_one_tenants_dead_secret_source_holds_up_nobody_else(
    gateway, noisy, held_open, tls_upstream
):
    holder, path = noisy("dead"), new_path("/secret")
    clients = [held_open(holder.open(HOST)) for _ in range(MOST)]
    for client in clients:
        client.begin("GET", path)
    eventually(lambda: tls_upstream.seen("/dead"), "the source to be asked")
    another_tenant_is_served(gateway)
    tls_upstream.answer(b"", status=503, sized=True, path="/dead")
    for asked in tls_upstream.seen("/dead"):
        with suppress(OSError):  # Below TLS, whose state belongs to the thread that is reading.
            socket.socket.shutdown(asked.wire.socket, socket.SHUT_RDWR)
    assert {client.read_response().reason for client in clients} == {"credential_unavailable"}
    assert not tls_upstream.seen(path)
    another_tenant_is_served(gateway)
