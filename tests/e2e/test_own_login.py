"""The sandbox cannot act under an account of its own, unless a rule says `anonymous: false`."""

import pytest

from tests.e2e.kit import websocket
from tests.e2e.kit.site import Site, on_lanes
from tests.e2e.kit.upstream import new_path
from tests.e2e.kit.waiting import eventually

POLICY = """
version: 1
allow:
  - hosts: &open [open.example.com, open.h2.example.com, "http://open.example.com"]
    paths: /own/**
    websocket: true
    anonymous: false
  - {hosts: *open, websocket: true}
"""
LOGIN = {"Authorization": "Bearer other", "Cookie": "s=other", "X_Acme_API_KEY": "other"}
NAMES = ["authorization", "cookie", "x-acme-api-key"]


@pytest.fixture(scope="module")
def site(tmp_path_factory, authority):
    with Site(tmp_path_factory.mktemp("site"), authority, POLICY, ["--mode", "report"]) as site:
        yield site


def test_login_is_dropped_by_default(lane):
    path = new_path()
    assert lane.request("open", "POST", path, LOGIN, b"data").status == 200
    [request] = lane.upstream.seen(path)
    assert ("other" in str(request.headers), request.body) == (False, b"data")


def test_login_is_dropped_from_what_only_report_mode_lets_out(lane):
    assert "other" not in str(lane.get("denied", "/", LOGIN).json()["headers"])


def test_login_passes_where_the_rule_says_so(lane):
    echoed = lane.get("open", "/own/a", LOGIN).json()["headers"]
    assert {name: echoed[name.lower()] for name in LOGIN} == LOGIN


@on_lanes("h2-to-h1")
def test_http2_cookies_are_joined_for_an_http1_upstream(lane):
    path = new_path("/own")
    lane.get("open", path, [("cookie", "a=1"), ("cookie", "b=2")])
    assert lane.upstream.seen(path)[0].values("cookie") == ["a=1; b=2"]


@on_lanes("h1")
def test_login_is_dropped_from_a_websockets_handshake(lane):
    path = lane.upstream.script(websocket.echo)
    with lane.open() as wire:
        websocket.upgrade(wire, path, LOGIN)
    assert "other" not in str(lane.upstream.seen(path)[0].headers)


def test_record_names_the_headers_and_what_became_of_them(site):
    dropped, passed, reported, plain = new_path(), new_path("/own"), new_path(), new_path()
    lane = site.lane("h1")
    lane.get("open", dropped, LOGIN)
    lane.get("open", passed, LOGIN)
    lane.get("denied", reported, LOGIN)
    lane.get("open", plain)
    details = {row["path"]: row["details"] for row in site.gateway.audit()}
    assert details[dropped] == {"login_dropped": NAMES}
    assert details[passed] == {"login_passed": NAMES}
    assert details[reported]["login_dropped"] == NAMES
    assert not details[plain]


def test_learned_policy_mentions_the_login_and_does_not_let_it_pass(site):
    site.lane("h1").get("open", "/own/a", LOGIN)
    draft = site.gateway.cli("policy", "learn")
    mentions = [line.strip() for line in draft.splitlines() if "anonymous: false" in line]
    assert mentions
    assert all(line.startswith("#") for line in mentions)


def test_log_says_what_to_do_when_the_upstream_misses_the_login(site):
    lane = site.lane("h1")
    assert lane.get("open", lane.upstream.answer(status=401), LOGIN).status == 401
    [line] = eventually(lambda: site.gateway.logs("login_dropped"), "the warning")
    assert (line["rule"], "anonymous: false" in line["detail"]) == ("allow[1]", True)
