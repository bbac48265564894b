"""Promise 7: no tenant can use another's policy or secret, read its records, or break it."""

import uuid

import pytest

from tests.e2e.kit.grants import Holder, SharedGateway
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import eventually

HOST = "api.example.com"
ORIGIN = f"https://{HOST}"
KEYS = {"payments": "the-payments-key-0123", "team-a": "the-key-of-team-a-0123"}


def policy(tenants, secret="payments"):
    return f"""
version: 1
{"" if tenants is None else f"tenants: {tenants}"}
credentials:
  api: {{hosts: [{HOST}], source: {{file: "../secrets/{secret}"}}}}
allow:
  - {{hosts: [{HOST}], credential: api}}
require_approval:
  - {{hosts: [{HOST}], methods: [DELETE], wait: 5m}}
"""


POLICIES = {
    "payments": policy("[payments]"),
    "unlisted": policy(None),
    "shared": policy('"*"', "${tenant}"),
    "borrowing": 'version: 1\ntenants: "*"\ninclude: [payments.yaml]\n',
}


def start(directory, authority, upstream, policies):
    (directory / "secrets").mkdir()
    for tenant, key in KEYS.items():
        (directory / "secrets" / tenant).write_text(key)
    routes = {f"{HOST}:443": upstream}
    return SharedGateway(directory, policies, routes=routes, upstream_ca=authority.certificate)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, authority, tls_upstream):
    with start(tmp_path_factory.mktemp("isolated"), authority, tls_upstream, POLICIES) as gateway:
        yield gateway


def token_of(gateway, tenant, role="admin"):
    """The header of a new token. An admin's can do all that any confined token can."""
    body = {"name": f"t-{uuid.uuid4().hex}", "role": role, "tenant": tenant}
    return {"Authorization": f"Bearer {gateway.api('POST', '/tokens', body).json()['token']}"}


@pytest.fixture(scope="module")
def team_a(gateway):
    return token_of(gateway, "team-a")


@pytest.fixture(scope="module")
def payments(gateway):
    return token_of(gateway, "payments")


def key_sent(holder, upstream):
    path = new_path()
    assert holder.get(ORIGIN + path).status == 200
    return upstream.seen(path)[0].header("authorization").removeprefix("Bearer ")


def test_a_confined_token_cannot_use_a_policy_that_has_no_tenants(
    tmp_path, authority, tls_upstream
):
    with start(tmp_path, authority, tls_upstream, {"payments": policy(None)}) as gateway:
        harness = token_of(gateway, "team-a", "harness")
        answer = gateway.api("POST", "/grants", {"policy": "payments"}, harness)
    assert answer.status == 422
    assert "`tenants: [team-a]`" in answer.json()["detail"]


@pytest.mark.parametrize("name", ["payments", "unlisted", "borrowing"])
def test_a_confined_token_gets_anothers_policy_by_no_route(gateway, team_a, name):
    own = gateway.grant(team_a, policy="shared")
    warm = gateway.grant(team_a)
    body = {"policy": name}
    assert gateway.api("POST", "/grants", body, team_a).status == 422
    for grant in (own, warm):
        assert gateway.api("PATCH", f"/grants/{grant.id}", body, team_a).status == 422
    assert (own.api("GET")["policy"], warm.api("GET")["policy"]) == ("shared", None)
    question = {"url": ORIGIN}
    assert gateway.api("POST", f"/policies/{name}/explain", question, team_a).status == 403
    assert gateway.api("GET", "/policy-details", None, team_a).status == 403


def test_a_confined_token_does_not_learn_the_names_of_other_policies(gateway, team_a, payments):
    def listed(token):
        return [
            each["name"] for each in gateway.api("GET", "/policies", None, token).json()["items"]
        ]

    def refusal(name):
        detail = gateway.api("POST", "/grants", {"policy": name}, team_a).json()["detail"]
        return detail.replace(f"'{name}'", "NAME")

    assert listed(team_a) == ["shared"]
    assert listed(payments) == ["borrowing", "payments", "shared"]
    assert set(POLICIES) <= set(listed(None))
    assert refusal("payments") == refusal("paymants") == refusal("nothing")


def test_not_even_an_admin_grants_a_policy_to_a_tenant_that_it_leaves_out(gateway):
    answer = gateway.api("POST", "/grants", {"policy": "payments", "tenant": "team-a"})
    assert answer.status == 422
    assert "leave out 'team-a'" in answer.json()["detail"]
    assert gateway.api("POST", "/policies/payments/explain", {"url": ORIGIN}).status == 200


def test_a_grant_of_a_policy_without_tenants_works_but_its_tenant_cannot_prolong_it(
    gateway, team_a, tls_upstream
):
    given = gateway.grant(policy="unlisted", tenant="team-a")
    assert key_sent(given, tls_upstream) == KEYS["payments"]
    assert gateway.api("PATCH", f"/grants/{given.id}", {"ttl": "300d"}, team_a).status == 422
    assert gateway.api("POST", f"/grants/{given.id}/revoke", None, team_a).status == 200


def test_a_tenant_that_is_taken_off_the_list_loses_its_grants(gateway, tls_upstream):
    gateway.write_policy("lent", policy("[payments, team-a]"))
    body = {"policy": "lent", "tenant": "team-a"}
    eventually(lambda: gateway.api("POST", "/grants", body).status == 201)
    lent, kept = gateway.grant(**body), gateway.grant(policy="lent", tenant="payments")
    assert key_sent(lent, tls_upstream) == KEYS["payments"]
    gateway.write_policy("lent", policy("[payments]"))
    eventually(lambda: lent.get(ORIGIN + "/").reason == "no_matching_rule")
    assert key_sent(kept, tls_upstream) == KEYS["payments"]
    (gateway.policies / "lent.yaml").unlink()
    eventually(lambda: kept.get(ORIGIN + "/").reason == "no_matching_rule")


def test_under_one_policy_each_tenant_sends_its_own_secret(gateway, team_a, payments, tls_upstream):
    for tenant, token in (("team-a", team_a), ("payments", payments)):
        assert key_sent(gateway.grant(token, policy="shared"), tls_upstream) == KEYS[tenant]
    for body in ({"tenant": "payments"}, {"params": {"tenant": "payments"}}):
        assert gateway.api("POST", "/grants", {"policy": "shared"} | body, team_a).status >= 400


def test_a_tenant_reads_no_grant_or_record_of_another(gateway, team_a, payments):
    theirs, path = gateway.grant(payments, policy="payments"), new_path()
    theirs.get(ORIGIN + path)
    row = gateway.row(path=path)

    def shows(token, route):
        return theirs.id in gateway.api("GET", route, None, token).body.decode()

    for route in (
        "/grants?tenant=payments",
        f"/audit/requests?grant={theirs.id}",
        f"/audit/requests/{row['id']}",
        "/audit/groups?by=grant",
        "/audit/events?tenant=payments",
    ):
        eventually(lambda route=route: shows(payments, route), route)
        assert not shows(team_a, route), route
    assert gateway.api("GET", f"/grants/{theirs.id}", None, team_a).status == 404


def test_a_tenant_neither_sees_nor_answers_anothers_approval(
    gateway, team_a, payments, tls_upstream
):
    theirs, path = gateway.grant(payments, policy="payments"), new_path()
    with theirs.open(HOST) as client:
        client.begin("DELETE", path)
        [asked] = eventually(
            lambda: gateway.api("GET", "/approvals", None, payments).json()["items"]
        )
        assert gateway.api("GET", "/approvals", None, team_a).json()["items"] == []
        route = f"/approvals/{asked['id']}"
        for method, verb in (("GET", ""), ("POST", "/approve"), ("POST", "/deny")):
            assert gateway.api(method, route + verb, None, team_a).status == 404
        assert not tls_upstream.seen(path)
        assert gateway.api("POST", f"{route}/approve", None, payments).status == 200
        assert client.read_response().status == 200


def test_one_tenants_broken_file_leaves_the_others_served_after_a_restart(
    tmp_path, authority, tls_upstream
):
    policies = {tenant: policy(f"[{tenant}]", tenant) for tenant in KEYS}
    with start(tmp_path, authority, tls_upstream, policies) as gateway:
        made = {
            tenant: gateway.api("POST", "/grants", {"policy": tenant, "tenant": tenant}).json()
            for tenant in KEYS
        }
        gateway.stop()
        gateway.write_policy("team-a", "version: 1\nalow: [")
        gateway.start()
        assert key_sent(Holder(gateway, made["payments"]), tls_upstream) == KEYS["payments"]
        assert Holder(gateway, made["team-a"]).get(ORIGIN + "/").reason == "no_matching_rule"
