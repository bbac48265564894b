"""What report mode lets through is counted as `report` by every reader, and never as stopped."""

import json

import pytest
from playwright.sync_api import expect

from gateway.client import Client
from tests.e2e.kit.browser import Visit, chromium
from tests.e2e.kit.waiting import eventually

POLICY = """
version: 1
allow:
  - {hosts: api.example.com, paths: /known}
deny:
  - {hosts: api.example.com, paths: /barred}
"""


@pytest.fixture(scope="module")
def gateway(serve_for_module, tls_upstream):
    routes = {"api.example.com:443": tls_upstream}
    gateway = serve_for_module(POLICY, routes=routes, args=["--mode", "report"])
    for path in ("/known", "/barred", "/barred", "/a", "/b", "/c"):
        gateway.get(f"https://api.example.com{path}")
    gateway.row(path="/c")
    gateway.admin_url = "http://{}:{}".format(*gateway.admin_address)
    gateway.token = (gateway.state / "admin.token").read_text().strip()
    return gateway


def test_queries_and_exports_tell_it_from_a_denial(gateway):
    def printed(*words):
        return list(map(json.loads, gateway.cli("audit", *words).splitlines()))

    counts = printed("query", "--group-by", "decision", "--format", "json")
    assert [tuple(each.values()) for each in counts] == [("report", 3), ("deny", 2), ("allow", 1)]
    assert {row["path"] for row in printed("export", "--decision", "deny")} == {"/barred"}
    events = printed("export", "--decision", "report", "--format", "ocsf")
    assert [(each["action"], each["disposition"]) for each in events] == [
        ("Allowed", "Detected")
    ] * 3
    assert "No fault" in gateway.cli("audit", "verify")


def test_the_client_counts_it_apart(gateway):
    with Client(state=gateway.state) as client:
        assert [row.path for row in client.list_requests(decision="report")] == ["/c", "/b", "/a"]
        steps = client.request_timeline(buckets=2)
    assert sum(denied for _, _, denied in steps) == 2
    assert sum(step.reported for step in steps) == 3


def test_the_console_does_not_count_it_as_stopped(gateway):
    with chromium() as browser, Visit(browser, gateway.admin_url) as visit:
        page = visit.sign_in(gateway.token)
        expect(page.get_by_role("link", name="Denied 2 33.3%")).to_be_visible()
        page.get_by_role("link", name="Reported 3 50.0%").click()
        rows = page.get_by_role("table", name="Requests").get_by_role(
            "link", name="api.example.com"
        )
        expect(rows).to_have_count(3)
        expect(page.get_by_role("figure")).to_contain_text("3 reported")
        rows.first.click()
        expect(page.get_by_role("dialog")).to_contain_text("report mode let it through")
        assert visit.faults == []


def test_the_client_warns_when_its_default_limit_leaves_values_out(serve):
    gateway = serve("version: 1", args=["--max-denials-per-second", "1000"])
    for n in range(101):
        gateway.get(f"http://api.example.com/{n}")
    eventually(lambda: len(gateway.audit()) == 101)
    with Client(state=gateway.state) as client:
        with pytest.warns(UserWarning, match="over 100 values"):
            assert len(client.count_requests("path")) == 100
        assert len(client.count_requests("path", limit=101)) == 101


def test_metrics_and_the_row_agree_when_the_upstream_then_fails(serve, plain_upstream):
    path = plain_upstream.script(lambda wire, _: wire.send(b"not HTTP\r\n\r\n"))
    routes = {"api.example.com:80": plain_upstream}
    gateway = serve("version: 1", routes=routes, args=["--mode", "report"])
    reason = gateway.get(f"http://api.example.com{path}").reason
    assert reason.startswith("upstream_")
    row = gateway.row(path=path)
    assert (row["decision"], row["reason"]) == ("report", reason)
    assert gateway.metric("gateway_requests_total", decision="report", reason=reason) == 1
