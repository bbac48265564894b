"""What an operator has stopped stays stopped, and a command that stopped nothing says so."""

import json
import threading
import uuid
from contextlib import contextmanager

import pytest

from tests.e2e.kit.admin import Administered
from tests.e2e.kit.grants import Holder
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import PATIENCE, eventually
from tests.e2e.kit.wire import Wire

HOST = "api.example.com"
NAMES = """
version: 1
credentials:
  key: {hosts: [api.example.com], source: {file: ../keys/one}}
  twin: {hosts: [api.example.com], source: {file: ../keys/one}}
  apart: {hosts: [api.example.com], source: {file: ../keys/two}}
allow:
  - {hosts: [api.example.com], paths: [/key/**], credential: key}
  - {hosts: [api.example.com], paths: [/twin/**], credential: twin}
  - {hosts: [api.example.com], paths: [/apart/**], credential: apart}
  - {hosts: [api.example.com], paths: [/open/**]}
require_approval:
  - {hosts: [api.example.com], methods: [DELETE], wait: 5m}
"""
ELSEWHERE = """
version: 1
credentials:
  linked: {hosts: [api.example.com], source: {file: ../keys/link}}
allow:
  - {hosts: [api.example.com], credential: linked}
"""


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority, tls_upstream):
    directory = tmp_path_factory.mktemp("containment")
    (keys := directory / "keys").mkdir()
    for name in ("one", "two"):
        (keys / name).write_text(f"the-key-called-{name}-0123")
    (keys / "link").symlink_to("one")
    gateway = Administered(
        directory,
        tls_upstream,
        upstream_ca=authority.certificate,
        args=["--connect-to", f"{HOST}:443=127.0.0.1:{tls_upstream.port}"],
    )
    gateway.write_policy("names", NAMES)
    gateway.write_policy("elsewhere", ELSEWHERE)
    with gateway:
        yield gateway


@pytest.fixture
def tenant():
    return f"t{uuid.uuid4().hex}"


def reason(holder, prefix):
    return holder.get(f"https://{HOST}/{prefix}/x").reason


def exits(gateway, status, *args):
    done = gateway.attempt(*args)
    assert done.returncode == status, done
    return done.stdout + done.stderr


@contextmanager
def stream(holder, upstream, prefix):
    """Yields a function that says whether the download ends whole, if the upstream may `finish`."""
    go_on = threading.Event()

    def slowly(wire: Wire, request):
        wire.respond()
        wire.write(b"first\n")
        go_on.wait(2 * PATIENCE)
        wire.end()

    def completes(*, finish):
        if finish:
            go_on.set()
        list(pieces)
        return answer.complete

    with holder.open(HOST) as client:
        exchange = client.begin("GET", upstream.script(slowly, new_path(prefix)))
        answer = exchange.read_head()
        pieces = exchange.pieces(answer)
        assert next(pieces) == b"first\n"
        yield completes
    go_on.set()


@pytest.mark.parametrize(
    ("role", "confined"), [("harness", True), ("harness", False), ("admin", True)]
)
def test_only_an_admin_lifts_an_admins_suspension(gateway, tenant, role, confined):
    token = gateway.new_token(role, tenant=tenant if confined else None)["token"]
    key, body = {"Idempotency-Key": "run"}, {"tenant": tenant}
    path = "/v1/grants/" + gateway.ok("POST", "/v1/grants", token, key, json=body)["id"]
    gateway.ok("POST", f"{path}/suspend", token)
    assert gateway.ok("POST", f"{path}/resume", token)["state"] == "active"

    gateway.ok("POST", f"{path}/suspend", token)  # Being first does not make it the token's.
    gateway.ok("POST", f"{path}/suspend")
    gateway.ok("POST", f"{path}/suspend", token)  # Nor does being last.
    assert gateway.call("POST", f"{path}/resume", token).status_code == 403
    assert gateway.call("PATCH", path, token, json={"labels": {"a": "b"}}).status_code == 403
    assert gateway.call("POST", "/v1/grants", token, key, json=body).status_code == 403
    assert gateway.ok("GET", path)["state"] == "suspended"

    assert gateway.ok("POST", f"{path}/resume")["state"] == "active"
    gateway.ok("POST", f"{path}/suspend", token)
    assert gateway.ok("POST", f"{path}/resume", token)["state"] == "active"


def test_a_tenants_own_admin_outranks_its_harness(gateway, tenant):
    admin, harness = (gateway.new_token(r, tenant=tenant)["token"] for r in ("admin", "harness"))
    path = "/v1/grants/" + gateway.new_grant(tenant=tenant)["id"]
    assert gateway.ok("POST", f"{path}/suspend", admin)["suspended_by"] == "tenant_admin"
    assert gateway.call("POST", f"{path}/resume", harness).status_code == 403
    assert gateway.ok("POST", f"{path}/resume", admin)["state"] == "active"


def test_revoking_a_suspended_grant_does_not_free_its_certificate(gateway, tenant):
    harness, body = gateway.new_token("harness")["token"], {"identity": f"{tenant}.example.com"}
    path = "/v1/grants/" + gateway.ok("POST", "/v1/grants", harness, json=body)["id"]
    gateway.ok("POST", f"{path}/suspend")
    gateway.ok("POST", f"{path}/revoke", harness)
    assert gateway.call("POST", "/v1/grants", harness, json=body).status_code == 403
    gateway.ok("POST", "/v1/grants", json=body)


def test_a_freeze_stops_all_of_one_tenant_until_the_thaw(gateway, tenant, tls_upstream):
    own, other = (gateway.grant(policy="names", tenant=each) for each in (tenant, "bystander"))
    warm, asleep = gateway.grant(), gateway.grant(policy="names", tenant=tenant)
    asleep.api("POST", "/suspend")
    with (
        stream(own, tls_upstream, "/open") as cut,
        stream(other, tls_upstream, "/key") as kept,
        own.open(HOST) as waiting,
    ):
        waiting.begin("DELETE", "/open/x")
        eventually(lambda: gateway.ok("GET", "/v1/approvals", params={"tenant": tenant})["items"])
        assert exits(gateway, 0, "tenant", "freeze", tenant) == f"{tenant} is now frozen.\n"
        assert not cut(finish=False)
        assert waiting.read_response().reason == "tenant_frozen"
        assert kept(finish=True)
    assert (reason(own, "open"), reason(own, "key")) == ("tenant_frozen", "tenant_frozen")
    for method, path, body in (
        ("POST", "", {"tenant": tenant}),
        ("PATCH", f"/{warm.id}", {"tenant": tenant, "policy": "names"}),
        ("PATCH", f"/{own.id}", {"ttl": "9h"}),
        ("POST", f"/{asleep.id}/resume", None),
    ):
        answer = gateway.call(method, f"/v1/grants{path}", json=body)
        assert (answer.status_code, answer.json()["reason"]) == (403, "tenant_frozen")
    listed = json.loads(exits(gateway, 0, "tenant", "list", "--format", "json"))
    assert (listed["name"], listed["frozen_by"]) == (tenant, "token:admin")
    assert "already frozen" in exits(gateway, 1, "tenant", "freeze", tenant)

    exits(gateway, 0, "tenant", "thaw", tenant)
    assert (reason(own, "key"), reason(asleep, "key")) == (None, "grant_suspended")

    def events():
        found = gateway.ok("GET", "/v1/audit/events", params={"tenant": tenant})["items"]
        return [(e["event"], e["actor"]) for e in found if e["event"].startswith("tenant_")]

    expected = [("tenant_thawed", "token:admin"), ("tenant_frozen", "token:admin")]
    eventually(lambda: events() == expected)


def test_a_freeze_needs_no_gateway_and_outlasts_a_restart(tmp_path, plain_upstream):
    with Administered(tmp_path, plain_upstream) as gateway:
        made = gateway.new_grant()
        gateway.stop()
        exits(gateway, 0, "tenant", "freeze", "acme")
        gateway.start()
        assert reason(Holder(gateway, made), "shop") == "tenant_frozen"


def test_a_credential_is_disabled_for_one_tenant(gateway, tenant, tls_upstream):
    own, other = (gateway.grant(policy="names", tenant=each) for each in (tenant, "bystander"))
    with stream(own, tls_upstream, "/key") as cut, stream(other, tls_upstream, "/key") as kept:
        exits(gateway, 0, "credential", "disable", "key", "--tenant", tenant)
        assert not cut(finish=False)
        assert kept(finish=True)
    off = "credential_disabled"
    assert [reason(own, name) for name in ("key", "twin", "apart")] == [off, off, None]
    assert reason(gateway.grant(policy="names", tenant=tenant), "key") == off
    assert reason(other, "key") is None
    rows = {row["name"]: row for row in gateway.ok("GET", "/v1/credentials")["items"]}
    assert (rows["key"]["health"], rows["key"]["disabled_for"]) == ("ok", [tenant])
    gateway.ok("POST", "/v1/credentials/key/enable")
    assert reason(own, "key") == off
    exits(gateway, 0, "credential", "enable", "key", "--tenant", tenant)
    assert reason(own, "key") is None


def test_disabling_a_name_stops_its_secret_under_every_name(gateway, tenant, tls_upstream):
    own, linked = (gateway.grant(policy=each, tenant=tenant) for each in ("names", "elsewhere"))
    off = "credential_disabled"
    with stream(linked, tls_upstream, "/any") as cut:
        told = exits(gateway, 0, "credential", "disable", "key")
        assert reason(own, "twin") == off
        assert not cut(finish=False)
    assert (reason(linked, "any"), reason(own, "apart")) == (off, None)
    assert "stop with it: linked, twin." in told
    rows = {row["name"]: row for row in gateway.ok("GET", "/v1/credentials")["items"]}
    assert rows["twin"]["health"] == "disabled"
    assert "stays disabled" in exits(gateway, 1, "credential", "enable", "twin")
    gateway.ok("POST", "/v1/credentials/key/enable")
    assert (reason(own, "twin"), reason(linked, "any")) == (None, None)


@pytest.mark.parametrize(
    "command",
    [
        "grant revoke --where tenant=misspelt",
        "grant suspend --where tenant=misspelt",
        "tenant freeze misspelt",
        "credential disable key --tenant misspelt",
    ],
)
def test_a_misspelt_tenant_stops_nothing_and_exits_1(gateway, command):
    assert "nothing was" in exits(gateway, 1, *command.split())


def test_stopping_what_is_already_stopped_exits_1(gateway, tenant):
    harness = gateway.new_token("harness")
    id = gateway.new_grant(tenant=tenant)["id"]
    gateway.ok("POST", f"/v1/grants/{id}/suspend", harness["token"])
    for command in (
        ("grant", "suspend", "--where", f"tenant={tenant}"),  # It becomes an admin's suspension.
        ("grant", "revoke", id),
        ("token", "revoke", harness["name"]),
    ):
        exits(gateway, 0, *command)
        assert "nothing was stopped" in exits(gateway, 1, *command)


def test_a_retry_gets_no_token_for_a_grant_whose_tenant_was_frozen_since(gateway, tenant):
    key = {"Idempotency-Key": tenant}
    gateway.grant(key).api("PATCH", "", {"tenant": tenant, "policy": "names"})
    gateway.ok("POST", f"/v1/tenants/{tenant}/freeze")
    answer = gateway.call("POST", "/v1/grants", None, key, json={})
    gateway.ok("POST", f"/v1/tenants/{tenant}/thaw")
    assert (answer.status_code, answer.json().get("reason")) == (403, "tenant_frozen")
