"""A denial names the condition and the field, and no value."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.formats.body import Body
from gateway.policy.eval.expression import clauses
from tests.policy.kit import policy_of, quick, request

HOST = {"hosts": "a.test"}
JSON = ["Content-Type: application/json"]
PUSH = "/acme/shop.git/git-receive-pack", ["Content-Type: application/x-git-receive-pack-request"]


def get(url, *headers):
    return request(url, "GET", headers), b""


def post(body, url="/"):
    return request(url, "POST", JSON), json.dumps(body).encode()


def push(ref, new="2"):
    line = f"{'1' * 40} {new * 40} {ref}\0report-status\n".encode()
    return request(PUSH[0], "POST", PUSH[1]), b"%04x%s0000" % (len(line) + 4, line)


def call(tool):
    return post({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool}})


def told(sent, **keys):
    asked, body = sent
    decision = policy_of(**keys).decide(asked, Body(asked, body))
    assert not decision.allowed
    assert "hush" not in decision.detail.lower()
    return decision.detail


GIT = {"git": {"repos": "acme/shop", "push": "refs/heads/agent/**"}}
WHEN = {"when": 'request.json.model == "hush&&" && request.json.options.size < 9 && true'}
MISSES = [
    ({"methods": "POST"}, get("/"), "the method POST"),
    ({"methods": "GET"}, get("/", "X-HTTP-Method: hush"), "a method override asks for another"),
    ({"paths": "/a"}, get("/b"), "a path that matches /a"),
    ({"query": {"q": "hush"}}, get("/"), "key q, with only values that the rule lists (it is abs"),
    ({"query": {"q": "hush"}}, get("/?q=hush2"), "(it has another value)"),
    ({"query": {"*": []}}, get("/?hush&debug=hush;hush=1"), 'no query (it has the key "debug")'),
    ({"headers": {"x-a": "hush"}}, get("/"), "x-a, with only values that the rule lists (it is a"),
    ({"headers": {"x-a": "hush"}}, get("/", "X-A: hush2"), "(it has another value)"),
    (GIT, push("refs/heads/main"), 'it pushes "refs/heads/main"'),
    (GIT, push("refs/heads/agent/a", "0"), 'it deletes "refs/heads/agent/a"'),
    (GIT, get("/acme/bank/info/refs?service=git-upload-pack"), "for another repository"),
    (GIT, get("/acme/shop/issues"), "no request of git's smart HTTP"),
    ({"graphql": {"operations": "query"}}, post({"query": "mutation { a }"}), "it is a mutation"),
    ({"graphql": {"fields": "a"}}, post({"query": "{ a b }"}), 'it has the root field "b"'),
    ({"graphql": {"fields": "a"}}, get("/?query=%7Bhush%7D"), "it has a root field"),
    ({"mcp": {"tools": "read"}}, call("write"), 'it asks for the tool "write"'),
    (WHEN, post({"model": "hush"}), "(clause 1 of 3 does not hold for request.json.model)"),
    (
        WHEN,
        post({"model": "hush&&", "options": {"size": 9}}),
        "(clause 2 of 3 does not hold for request.json.options.size)",
    ),
    (WHEN, post({"model": "hush&&"}), "options.size; this cannot be told: `when` fails"),
    ({"when": '"hush" in request.json'}, post([]), "to hold for request.json."),
    ({"when": 'request.headers["x-a"] == "hush"'}, get("/", "X-A: 1"), "for request.headers.x-a."),
]
MATCHES = [
    ({"methods": "GET", "paths": ["/a", "/b/**"]}, get("/B/c"), "GET and a path that matches /b/"),
    ({"methods": "HUSH"}, get("/", "X-HTTP-Method: hush"), "its method override"),
    ({"query": {"q": "hush"}}, get("/?q=hush"), "the value of the query key q"),
    ({"headers": {"x-a": "hush"}}, get("/", "X-A: hush"), "the value of the header x-a"),
    (GIT, push("refs/heads/agent/a"), 'a git push to "refs/heads/agent/a"'),
    ({"graphql": {"fields": "b"}}, post({"query": "{ a b }"}), 'query with the root field "b"'),
    ({"mcp": {"tools": "w*"}}, call("write"), 'the tool "write"'),
    ({"when": 'request.json.a == "hush"'}, post({"a": "hush"}), "expression for request.json.a"),
]


@pytest.mark.parametrize(("conditions", "sent", "cause"), MISSES)
def test_a_condition_that_fails_is_named(conditions, sent, cause):
    assert cause in told(sent, allow=HOST | conditions)
    assert cause in told(sent, allow=HOST, deny=HOST | {"unless": conditions})


@pytest.mark.parametrize(("conditions", "sent", "cause"), MATCHES)
def test_a_condition_that_forbids_is_named(conditions, sent, cause):
    assert cause in told(sent, allow=HOST, deny=HOST | conditions)
    assert cause in told(sent, allow=HOST | {"unless": conditions})


def test_when_names_a_parameter_and_not_its_value():
    when = 'request.json["${key}"] == params.key && true'
    detail = told(post({}), params={"key": {"default": "hush"}}, allow=HOST | {"when": when})
    assert "clause 1 of 2 does not hold for request.json.${key}" in detail


def test_the_rule_for_the_endpoint_is_the_nearest_though_it_misses_more():
    other = HOST | {"name": "other", "paths": "/other"}
    meant = HOST | {"name": "meant", "paths": "/a", "query": {"q": "1", "r": "1"}}
    assert "The nearest, meant," in told(get("/a"), allow=[other, meant])


PARTS = ["a", "(a && b)", "(a || b)", '"&&"', "'||?'", "f(a && b)", "[a ? b : c]", "a // ||\n"]


@quick
@given(st.lists(st.sampled_from(PARTS), min_size=1), st.sampled_from([" || b", " ? b : c"]))
def test_only_an_outermost_and_separates_clauses(parts, looser):
    text = "&&".join(parts)
    assert clauses(text) == parts
    assert clauses(text + looser) == [text + looser]
