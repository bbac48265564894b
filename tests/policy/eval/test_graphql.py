import subprocess
import sys
from dataclasses import replace
from urllib.parse import quote

import graphql
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import NeedsBody
from gateway.core.formats.body import Body
from gateway.policy.eval.graphql import GraphQL
from gateway.policy.eval.views import RequestViews
from tests.core.formats.kit import JSON_TYPE, sent, verdict
from tests.policy.kit import quick

READS = GraphQL(["query"], ["viewer", "repo*"])
WIPES = GraphQL(["mutation"], ["wipe"])
FORM = "Content-Type: application/x-www-form-urlencoded"
RAW = "Content-Type: application/graphql"
GOOD, BAD = "{viewer{wipe}}", "mutation{wipe}"
CARRIERS = [
    lambda text: sent("/g", {"query": text, "variables": {"id": 1}, "operationName": None}),
    lambda text: sent("/g", [{"query": GOOD}, {"query": text}]),
    lambda text: sent(f"/g?query={quote(text)}"),
    lambda text: sent(f"/g?query={quote(GOOD)}&%71uery={quote(text)}"),
    lambda text: sent(f"/g?query={quote(text)}", {"query": GOOD}),
    lambda text: sent(f"/g?query={quote(GOOD)}", {"query": text}),
    lambda text: sent("/g", f"query={quote(text)}&variables=".encode(), FORM),
    lambda text: sent("/g", {"query": text}, FORM),
    lambda text: sent("/g", text.encode(), RAW),
]


@pytest.mark.parametrize("carry", CARRIERS)
def test_query_is_found_wherever_a_server_looks(carry):
    assert READS.matches_all(carry(GOOD))
    assert not WIPES.matches_any(carry(GOOD))
    assert not READS.matches_all(carry(BAD))
    assert WIPES.matches_any(carry(BAD))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{__typename repository{a}}", (True, True)),
        ("{secrets: viewer} # c\r\n", (True, True)),
        ("{viewer: secrets}", (False, False)),
        ("{Viewer}", (False, True)),
        ("{__schema{a}}", (False, False)),
        ("{viewer secrets @skip(if: true)}", (False, True)),
        ("query A{viewer} mutation B{viewer}", (False, True)),
        ("subscription{viewer}", (False, False)),
        ("mutation{__typename}", (False, False)),
    ],
)
def test_every_field_must_be_allowed_and_one_is_enough_to_restrict(text, expected):
    assert verdict(READS, sent("/g", {"query": text})) == expected


@st.composite
def documents(draw):
    fragments = []

    def selection(depth):
        kind = draw(st.integers(0, 3 if depth < 3 else 1))
        name = draw(st.sampled_from("abc"))
        if kind < 2:
            return f"{draw(st.sampled_from('abc'))}{name}: {name}" if kind else name
        inner = " ".join(selection(depth + 1) for _ in range(draw(st.integers(1, 2))))
        if kind == 2:
            return f"... {draw(st.sampled_from(['', 'on Query']))} {{{inner}}}"
        fragments.append(f"fragment F{len(fragments)} on Query {{{inner}}}")
        return f"...F{len(fragments) - 1} " * draw(st.integers(1, 2))

    return f"{{{selection(0)} {selection(0)}}} {' '.join(fragments)}"


SCHEMA = graphql.build_schema("type Query {a: Int b: Int c: Int}")


@settings(quick, max_examples=100)
@given(documents())
def test_fields_are_those_that_a_real_server_resolves(text):
    resolved = set()
    result = graphql.execute_sync(
        SCHEMA, graphql.parse(text), field_resolver=lambda _, info: resolved.add(info.field_name)
    )
    assert not result.errors
    views = sent("/g", {"query": text})
    assert {name for name in "abc" if GraphQL(None, [name]).matches_any(views)} == resolved
    assert GraphQL(None, sorted(resolved)).matches_all(views)


def test_only_the_whole_body_is_judged_and_nothing_may_trail_it():
    whole = sent("/g", {"query": GOOD})
    data = whole.body.data
    for size in range(len(data) + 1):
        with pytest.raises(NeedsBody):
            READS.matches_all(
                RequestViews(whole.request, Body(whole.request, data[:size], complete=False))
            )
    for damaged in [data + data, *(data[:size] for size in range(1, len(data)))]:
        assert verdict(READS, sent("/g", damaged, JSON_TYPE)) == (False, True)


def chain(length, spreads):
    links = (f"fragment F{n} on Q{{{f'...F{n + 1} ' * spreads}}}" for n in range(length))
    return f"{{...F0}} {' '.join(links)} fragment F{length} on Q{{viewer}}"


def test_fragment_bomb_is_expanded_once():
    assert READS.matches_all(sent("/g", {"query": chain(60, 10)}))


@pytest.mark.parametrize(
    ("cause", "body"),
    [
        ("syntax error at line 1", {"query": "{viewer PRIVATE"}),
        ("spreads itself", {"query": "{...PRIVATE} fragment PRIVATE on Q{viewer ...PRIVATE}"}),
        ("not defined", {"query": "{...PRIVATE}"}),
        ("fragment twice", {"query": "{...F} fragment F on Q{a} fragment F on Q{viewer}"}),
        ("type definition", {"query": "{viewer} type A{a: Int}"}),
        ("selects nothing|syntax", {"query": "mutation{}"}),
        ("rare line break", {"query": "{viewer #\r a\n}"}),
        ("rare line break", {"query": "{viewer #\u2028 a\n}"}),
        ("64 deep", {"query": "{a" * 65 + "}" * 65}),
        ("64 deep", {"query": "{a(b:" + "[" * 5000}),
        ("64 deep", {"query": chain(70, 1)}),
        ("10000 fields", [{"query": "{" + "viewer " * 5001 + "}"}] * 2),
        ("100000 tokens", {"query": "#\n" * 100_001 + GOOD}),
        ("characters", {"query": " " * 2**20 + GOOD}),
        ("root selections", {"query": "{...F}" * 400 + "fragment F on Q{" + "a " * 400 + "}"}),
        ("persisted", {"extensions": {"persistedQuery": {}}}),
        ("persisted", {"query": GOOD, "extensions": '{"PersistedQuery": {}}'}),
        ("persisted", {"query": GOOD, "documentId": "PRIVATE"}),
        ("keys are", {"Query": BAD}),
        ("keys are", {"query": GOOD, "PRIVATE": 1}),
        ("no GraphQL query", {"query": [GOOD]}),
        ("no GraphQL query", [{"query": GOOD}, {}]),
        ("no GraphQL request", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_evaluated_says_why_without_quoting(cause, body):
    with pytest.raises(ValueError, match=cause) as caught:
        WIPES.matches_any(sent("/g", body))
    assert "PRIVATE" not in str(caught.value)


@pytest.mark.parametrize(
    "query", ["Query=x", "query[]=x", "a=1;query=x", "doc_id=1", "extensions[persistedQuery]=1"]
)
def test_url_cannot_smuggle_a_document_past_the_body(query):
    assert verdict(WIPES, sent(f"/g?{query}", {"query": GOOD})) == (False, True)


def test_json_that_is_also_a_form_cannot_be_evaluated():
    body = {"query": GOOD, "variables": {"a": f"&query={BAD}&"}}
    assert verdict(WIPES, sent("/g", body)) == (False, False)
    assert verdict(WIPES, sent("/g", body, FORM)) == (False, True)


def test_websocket_cannot_be_evaluated():
    plain = sent(f"/g?query={quote(GOOD)}")
    upgrade = RequestViews(replace(plain.request, websocket=True), plain.body)
    assert verdict(READS, upgrade) == verdict(WIPES, upgrade) == (False, True)


def test_other_calls_of_the_api_are_not_allowed():
    assert verdict(READS, sent("/g")) == (False, False)
    assert not READS.matches_all(sent(f"/g?query={quote(GOOD)}", method="DELETE"))


@pytest.mark.parametrize("keys", [(["GetUser"], None), ([], None), (None, ["viewer.login"])])
def test_mistakes_are_refused_at_load(keys):
    with pytest.raises(ValueError, match=r"`operations`|`fields`"):
        GraphQL(*keys)


def test_parser_is_not_loaded_before_a_query_comes():
    code = (
        "import sys, gateway.policy.eval.graphql as g; g.GraphQL(None, None); print(*sys.modules)"
    )
    assert b"graphql" not in subprocess.check_output([sys.executable, "-c", code]).split()
