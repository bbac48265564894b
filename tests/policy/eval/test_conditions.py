import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.values import Request
from tests.policy.kit import matches, policy_of, quick, request

BOTH, ANY_ONLY, NEITHER = (True, True), (False, True), (False, False)
ENDLESS = "%" + "25" * 12 + "41"


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("/**", "/", BOTH),
        ("/", "/", BOTH),
        ("/", "/a", NEITHER),
        ("/**", "/@scope%2fname", BOTH),
        ("/@scope%2fname", "/@scope%2fname", BOTH),
        ("/@scope/name", "/@scope%2fname", ANY_ONLY),
        ("/café/*", "/caf%C3%A9/x", BOTH),
        ("/a*", "/a%CC%81", BOTH),
        ("/*2Fb", "/a%2Fb", NEITHER),
        ("/a%2A", "/ab", NEITHER),
        ("/a/*/b", "/a//b", ANY_ONLY),
        ("/a/*/b", "/a/;x/b", ANY_ONLY),
        ("/a/*/b", "/a/x/y/b", NEITHER),
        ("/a/*", "/a/b;v=1", BOTH),
        ("/a;v=1", "/a;v=1", BOTH),
        ("/a/b/", "/a/b", ANY_ONLY),
        ("/a/b", "/a\\b", ANY_ONLY),
        ("/a/b", "/a%255Cb", ANY_ONLY),
        ("/a/b", "/;x/a;y%2Fz//b", ANY_ONLY),
        ("/a/b", "/a%3Bx/b%20", ANY_ONLY),
        ("/a/b", "/a/b%00.png", ANY_ONLY),
        ("/a/b/**", "/a/b%3Fx", ANY_ONLY),
        ("/admin", "/adm%C4%B1n", ANY_ONLY),
        ("/admin", "/adm%C4%B0n", ANY_ONLY),
        ("/admin", "/%EF%BD%81dmin", ANY_ONLY),
        ("/p/*/keys", "/P/a%2Fb/keys", ANY_ONLY),
        ("/p/*/keys", "/p/a%2Fb\\keys", ANY_ONLY),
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
        ("DELETE", "POST", "/", ["X-HTTP-Method-Override: delete"], ANY_ONLY),
        ("DELETE", "POST", "/", ["X_HTTP_Method: PUT, DELETE"], ANY_ONLY),
        ("DELETE", "POST", "/?a=1;%5Fmethod=%44elete", [], ANY_ONLY),
        ("DELETE", "POST", "/?.method=DELETE", [], ANY_ONLY),
        ("POST", "POST", "/", ["X-Method-Override: DELETE"], ANY_ONLY),
        ("POST", "POST", "/?_method=DELETE", [], ANY_ONLY),
        ("POST", "POST", "/?_method=post", [], BOTH),
        ("DELETE", "POST", "/?method=DELETE", [], NEITHER),
        ("POST", "POST", f"/?_method={ENDLESS}", [], ANY_ONLY),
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
        ({"s": "open"}, "s=OPEN", ANY_ONLY),
        ({"s": "open"}, "S=open", ANY_ONLY),
        ({"s": "open"}, "%2573=%256Fpen", ANY_ONLY),
        ({"s": "open"}, "s=open&s=all", ANY_ONLY),
        ({"s": "open"}, "s=open&s[]=all", ANY_ONLY),
        ({"s": "open"}, "s=open&x=1;s=all", ANY_ONLY),
        ({"s": "open"}, "x=1;s=open", ANY_ONLY),
        ({"s": "open"}, "s=all,open", ANY_ONLY),
        ({"s": "*.json"}, "s=key.pem;.json", ANY_ONLY),
        ({"s": "a;b"}, "s=a;b", BOTH),
        ({"s": "a;b"}, "s=a;b&s=a", ANY_ONLY),
        ({"s": "open"}, f"s={ENDLESS}", ANY_ONLY),
        ({"p[a]": "1"}, "p%5Ba%5D=1&p[b]=2", BOTH),
        ({"p[a]": "1"}, "p[a]=1&[p][a]=2", ANY_ONLY),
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
        (["X-Org: ACME-1"], ANY_ONLY),
        (["X_Org: acme-1"], ANY_ONLY),
        (["X-Org: acme-1", "X_Org: other"], ANY_ONLY),
        (["X-Org: other", "X-Org: acme-1"], ANY_ONLY),
        (["X-Org: acme-1, other"], ANY_ONLY),
        (["X-Org: other, acme-1"], ANY_ONLY),
    ],
)
def test_headers(headers, expected):
    assert matches({"headers": {"X-Org": "acme-*"}}, request("/", headers=headers)) == expected


def test_a_path_that_cannot_be_decoded_is_denied():
    sent = Request("GET", "https", "a.test", 443, f"/{ENDLESS}")
    assert matches({"paths": "/admin"}, sent) == ANY_ONLY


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
