import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.values import Request
from tests.policy.kit import matches, policy_of, quick, request

BOTH, GENEROUS, NEITHER = (True, True), (False, True), (False, False)
ENDLESS = "%" + "25" * 12 + "41"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/**", "/", BOTH),
        ("/", "/", BOTH),
        ("/", "/a", NEITHER),
        ("/**", "/@scope%2fname", BOTH),
        ("/@scope%2fname", "/@scope%2fname", BOTH),
        ("/@scope/name", "/@scope%2fname", GENEROUS),
        ("/café/*", "/caf%C3%A9/x", BOTH),
        ("/a*", "/a%CC%81", BOTH),
        ("/*2Fb", "/a%2Fb", NEITHER),
        ("/a%2A", "/ab", NEITHER),
        ("/a/*/b", "/a//b", GENEROUS),
        ("/a/*/b", "/a/;x/b", GENEROUS),
        ("/a/*/b", "/a/x/y/b", NEITHER),
        ("/a/*", "/a/b;v=1", BOTH),
        ("/a;v=1", "/a;v=1", BOTH),
        ("/a/b/", "/a/b", GENEROUS),
        ("/a/b", "/a\\b", GENEROUS),
        ("/a/b", "/a%255Cb", GENEROUS),
        ("/a/b", "/;x/a;y%2Fz//b", GENEROUS),
        ("/a/b", "/a%3Bx/b%20", GENEROUS),
        ("/a/b", "/a/b%00.png", GENEROUS),
        ("/a/b/**", "/a/b%3Fx", GENEROUS),
        ("/admin", "/adm%C4%B1n", GENEROUS),
        ("/admin", "/adm%C4%B0n", GENEROUS),
        ("/admin", "/%EF%BD%81dmin", GENEROUS),
        ("/p/*/keys", "/P/a%2Fb/keys", GENEROUS),
        ("/p/*/keys", "/p/a%2Fb\\keys", GENEROUS),
        ("/p/*/keys", "/p/a%2Fb/files/keys", NEITHER),
    ],
)
def test_paths(pattern, path, expected):
    assert matches({"paths": pattern}, request(path)) == expected


@pytest.mark.parametrize(
    ("listed", "method", "target", "headers", "expected"),
    [
        ("get", "HEAD", "/", [], BOTH),
        ("HEAD", "GET", "/", [], NEITHER),
        ("DELETE", "delete", "/", [], BOTH),
        ("DELETE", "POST", "/", ["X-HTTP-Method-Override: delete"], GENEROUS),
        ("DELETE", "POST", "/", ["X_HTTP_Method: PUT, DELETE"], GENEROUS),
        ("DELETE", "POST", "/?a=1;%5Fmethod=%44elete", [], GENEROUS),
        ("DELETE", "POST", "/?.method=DELETE", [], GENEROUS),
        ("POST", "POST", "/", ["X-Method-Override: DELETE"], GENEROUS),
        ("POST", "POST", "/?_method=DELETE", [], GENEROUS),
        ("POST", "POST", "/?_method=post", [], BOTH),
        ("DELETE", "POST", "/?method=DELETE", [], NEITHER),
        ("POST", "POST", f"/?_method={ENDLESS}", [], GENEROUS),
    ],
)
def test_methods(listed, method, target, headers, expected):
    assert matches({"methods": listed}, request(target, method, headers)) == expected


@pytest.mark.parametrize(
    ("wanted", "query", "expected"),
    [
        ({"s": "open"}, "s=%6Fpen&x=1", BOTH),
        ({"s": "a b"}, "s=a+b", BOTH),
        ({"s": "*"}, "s", BOTH),
        ({"s": "*"}, "t=1", NEITHER),
        ({"s": "open"}, "s=all", NEITHER),
        ({"s": "open"}, "s=OPEN", GENEROUS),
        ({"s": "open"}, "S=open", GENEROUS),
        ({"s": "open"}, "%2573=%256Fpen", GENEROUS),
        ({"s": "open"}, "s=open&s=all", GENEROUS),
        ({"s": "open"}, "s=open&s[]=all", GENEROUS),
        ({"s": "open"}, "s=open&x=1;s=all", GENEROUS),
        ({"s": "open"}, "x=1;s=open", GENEROUS),
        ({"s": "open"}, "s=all,open", GENEROUS),
        ({"s": "*.json"}, "s=key.pem;.json", GENEROUS),
        ({"s": "a;b"}, "s=a;b", BOTH),
        ({"s": "a;b"}, "s=a;b&s=a", GENEROUS),
        ({"s": "open"}, f"s={ENDLESS}", GENEROUS),
        ({"p[a]": "1"}, "p%5Ba%5D=1&p[b]=2", BOTH),
        ({"p[a]": "1"}, "p[a]=1&[p][a]=2", GENEROUS),
        ({"p[a]": "1"}, "p[b]=1", NEITHER),
        ({"a": "1", "b": "2"}, "a=1", NEITHER),
    ],
)
def test_query(wanted, query, expected):
    assert matches({"query": wanted}, request(f"/?{query}")) == expected


@pytest.mark.parametrize(
    ("query", "allowed"), [("q=1&q=2&", True), ("q=1&x", False), ("q=1;x=2", False), ("", False)]
)
def test_other_query_keys_can_be_forbidden(query, allowed):
    policy = policy_of('allow: {hosts: a.test, query: {q: "*", "*": []}}')
    assert policy.decide(request(f"/?{query}")).allowed == allowed


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (["x-org: acme-1"], BOTH),
        (["X-ORG: acme-1, acme-2"], BOTH),
        ([], NEITHER),
        (["X-Org: other"], NEITHER),
        (["X-Org: ACME-1"], GENEROUS),
        (["X_Org: acme-1"], GENEROUS),
        (["X-Org: acme-1", "X_Org: other"], GENEROUS),
        (["X-Org: other", "X-Org: acme-1"], GENEROUS),
        (["X-Org: acme-1, other"], GENEROUS),
        (["X-Org: other, acme-1"], GENEROUS),
    ],
)
def test_headers(headers, expected):
    assert matches({"headers": {"X-Org": "acme-*"}}, request("/", headers=headers)) == expected


def test_a_path_that_cannot_be_decoded_is_denied():
    sent = Request("GET", "https", "a.test", 443, f"/{ENDLESS}")
    assert matches({"paths": "/admin"}, sent) == GENEROUS


CAREFUL = policy_of(
    "allow: {hosts: a.test, query: {s: ok}}\ndeny: {hosts: a.test, query: {force: 'yes'}}"
)
PIECES = st.lists(st.sampled_from([*"&;=%[]+.s", "%25", "%00", "\xff", "ok", "force"]), max_size=8)


@quick
@given(PIECES.map("".join), PIECES.map("".join), st.sampled_from("&;"), st.booleans())
def test_nothing_around_a_bad_pair_gets_it_through(before, after, separator, denied_by_rule):
    bad = "force=yes" if denied_by_rule else "s=bad"
    query = f"s=ok&{before}{separator}{bad}{separator}{after}"
    assert not CAREFUL.decide(Request("GET", "https", "a.test", 443, "/", query)).allowed
