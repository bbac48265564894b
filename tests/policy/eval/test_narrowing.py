import datetime
import gzip
import json
import re
from urllib.parse import parse_qsl

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.core.errors import Denial, NeedsBody, Reason
from gateway.core.formats.body import Body
from gateway.core.http.identity import IDENTITY
from gateway.policy.eval.narrowing import Narrowing
from gateway.policy.eval.views import RequestViews
from tests.policy.asking import FORM, JSON, asked

quick = settings(derandomize=True, max_examples=100, deadline=None)
DRAFT = {"set": {"json.draft": True}}
CAP = {"max": {"json.max_n": 10}}


def narrowed(rule, views):
    return Narrowing(**rule).apply(views)[0]


@pytest.mark.parametrize(
    ("rule", "sent", "expected"),
    [
        (DRAFT, '{"draft":false,"a":1}', '{"draft":true,"a":1}'),
        (DRAFT, '{"draft":1}', '{"draft":true}'),
        (DRAFT, '{"Draft":false}', '{"draft":true}'),
        (DRAFT, '{"draft":true,"draft\\u0000":false}', '{"draft":true}'),
        (DRAFT, '{"a":[1.10,1e400,-0,"\\u00e9"]}', '{"a":[1.10,1e400,-0,"é"],"draft":true}'),
        (CAP, "{}", '{"max_n":10}'),
        (CAP, '{"max_n":1e400}', '{"max_n":10}'),
        (CAP, '{"max_n":10.000000000000000001}', '{"max_n":10}'),
        (CAP, '{"max_n":5,"maxN":99}', '{"max_n":5}'),
        (CAP, '{"MAX_N":5}', '{"max_n":5}'),
        ({"max": {"json.n": "7"}}, '{"n":8}', '{"n":7}'),
        ({"set": {"json.a.b": [None]}}, '{"a":null}', '{"a":{"b":[null]}}'),
        ({"set": {"json.a\\.b": 1}}, "{}", '{"a.b":1}'),
        ({"set": {"json.id": 1}}, '{"_id":2}', '{"_id":2,"id":1}'),
        ({"max": {"json.a.*.n": 1}}, '{"a":[{"n":2},{}]}', '{"a":[{"n":1},{"n":1}]}'),
        ({"remove": ["json.a.b"]}, '{"A":{"B":1,"c":2}}', '{"a":{"c":2}}'),
        ({"remove": ["json.*.b"]}, '[{"b":1},"text"]', '[{},"text"]'),
    ],
)
def test_json_is_narrowed_and_the_rest_is_kept(rule, sent, expected):
    assert narrowed(rule, asked("/", JSON, body=sent.encode())).body.decode() == expected


def test_request_that_is_already_narrow_is_left_alone():
    rule = Narrowing(
        {"json.draft": True, "query.v": 1, "headers.x-team": "red", "json.a.*.b": 1},
        {"json.n": 5, "query.per_page": 50},
        ["json.x.y", "headers.x-debug"],
    )
    headers = JSON, ("X-TEAM", "red"), ("Content-Encoding", "gzip")
    body = gzip.compress(b'{ "draft": true, "n": 5.0 }')
    assert rule.apply(asked("/?%76=1&&per_page=9&", *headers, body=body)) == (None, {})


def test_changed_body_is_described_anew_and_details_hold_no_old_value():
    stale = ("Content-Encoding", "gzip"), ("Content-Length", "9"), ("Content-MD5", "x")
    more = ("Content-Digest", "x"), ("x-amz-checksum-crc32", "x")
    views = asked("/", JSON, *stale, *more, body=gzip.compress(b'{"draft":"old"}'))
    result, details = Narrowing(**DRAFT, remove=["json.absent"]).apply(views)
    assert result.request.headers == (
        (b"Content-Type", b"application/json"),
        (b"Content-Length", b"14"),
    )
    assert details == {"narrowed": {"json.draft": "set"}}


def test_json_sent_as_a_form_is_relabelled():
    result = narrowed(DRAFT, asked("/", FORM, body=b'{"draft":true,"a":"&draft=false&"}'))
    assert dict(result.request.headers)[b"Content-Type"] == b"application/json"


def test_compressed_form_is_sent_decoded():
    views = asked("/", FORM, ("Content-Encoding", "gzip"), body=gzip.compress(b"a=1"))
    assert narrowed({"set": {"form.a": 1}}, views).body == b"a=1"


def test_query_cannot_override_a_narrowed_field_of_the_body():
    views = asked("/?Draft=false&a[b]=1&a.b=1&a[c]=2", body={"draft": True, "a": {"b": 0}})
    result = narrowed({"set": {"json.draft": True, "json.a.b": 0}}, views)
    assert (result.request.query, result.body) == ("a[c]=2", None)


@pytest.mark.parametrize(
    ("rule", "views", "cause"),
    [
        (DRAFT, asked(), "no body"),
        (DRAFT, asked("/", FORM, body=b"draft=false"), "not one JSON value"),
        (DRAFT, asked(body=[]), "json is not an object"),
        (DRAFT, asked("/", JSON, body=b"null"), "json is not an object"),
        ({"remove": ["json.a.b"]}, asked(body={"a": [{"b": 1}]}), "json.a is not an object"),
        ({"remove": ["json.a.*.b"]}, asked(body={"a": {"b": 1}}), "json.a is not an array"),
        *[(CAP, asked(body={"max_n": n}), "not a number") for n in ("5", None, True, [1])],
        (CAP, asked("/", JSON, body=b'{"max_n":1e' + b"9" * 30 + b"}"), "exponent"),
        *[
            ({"max": {"query.n": 9}}, asked(f"/?n={n}"), "not a plain decimal")
            for n in ("", "0x9", "1e9", "09", "1_0", "nan", "%D9%A1", "1&n=x")
        ],
        ({"set": {"form.a": 1}}, asked(body={"a": 2}), "type is not"),
    ],
)
def test_request_that_cannot_be_narrowed_is_refused(rule, views, cause):
    with pytest.raises(Denial, match=cause) as refused:
        narrowed(rule, views)
    assert refused.value.reason is Reason.DENIED_BY_RULE


def test_body_is_asked_for_only_if_it_is_narrowed():
    assert narrowed({"set": {"query.a": 1}}, asked(body=None)).request.query == "a=1"
    with pytest.raises(NeedsBody):
        narrowed(DRAFT, asked(body=None))


def test_headers_lose_their_other_spellings():
    rule = {"set": {"headers.X-Team": "é"}, "max": {"headers.n": 5}, "remove": ["headers.x-debug"]}
    sent = ("x_team", "a"), ("A", "1"), ("X-TEAM", "é"), ("X.Debug", "1"), ("N", "6")
    assert narrowed(rule, asked("/", *sent)).request.headers == (
        (b"A", b"1"),
        (b"X-Team", "é".encode()),
        (b"n", b"5"),
    )


def test_set_field_is_not_pushed_past_where_servers_stop_reading():
    for query in ("a=1&" * 1000 + "draft=true", "a=1&" * 1000):
        result = narrowed({"set": {"query.draft": True}}, asked(f"/?{query}"))
        assert result.request.query.startswith("draft=true&")


ALIASES = ["per_page", "PER_PAGE", "per.page", "per+page", "%70er_page", "per_page[]", "perPage"]
pieces = st.tuples(st.sampled_from([*ALIASES, "a", "b"]), st.integers(0, 99), st.sampled_from("&;"))


@quick
@given(st.lists(pieces, max_size=5), st.sampled_from(["query", "form"]), st.text(max_size=5))
def test_one_spelling_survives_however_a_server_splits(sent, place, value):
    text = "".join(f"{name}={number}{separator}" for name, number, separator in sent)
    views = asked(f"/?{text}") if place == "query" else asked("/", FORM, body=text.encode())

    def seen(rule):
        result = narrowed(rule, views)
        out = text
        if result:
            out = result.request.query or "" if place == "query" else result.body.decode()
        for split in (out, out.replace(";", "&")):
            pairs = parse_qsl(split, keep_blank_values=True)
            yield [(name, value) for name, value in pairs if name not in ("a", "b")]

    field = f"{place}.per_page"
    assert list(seen({"remove": [field]})) == [[], []]
    assert list(seen({"set": {field: value}})) == [[("per_page", value)]] * 2
    for [(name, number)] in seen({"max": {field: 50}}):
        assert name == "per_page"
        assert int(number) <= 50


keys = st.sampled_from(["max_n", "maxN", "MAX-N", "opts", "Opts", "x"])
objects = st.recursive(
    st.dictionaries(keys, st.integers(0, 20), max_size=3),
    lambda inner: st.dictionaries(keys, inner | st.integers(0, 20), max_size=3),
    max_leaves=4,
)


@quick
@given(objects)
def test_narrowed_json_is_narrow_for_good_and_the_original_is_untouched(document):
    rule = {"max": {"json.opts.max_n": 10}, "remove": ["json.max_n"]}
    views = asked(body=document)
    try:
        result = narrowed(rule, views)
    except Denial:
        return
    assert views.body.json == document
    out = json.loads(result.body) if result else document
    assert set(out) - {"x"} == {"opts"}
    assert set(out["opts"]) <= {"max_n", "opts", "Opts", "x"}
    assert out["opts"]["max_n"] <= 10
    assert out.get("x") == document.get("x")
    if result:
        assert (
            narrowed(rule, RequestViews(result.request, Body(result.request, result.body))) is None
        )


@pytest.mark.parametrize(
    ("rule", "fix"),
    [
        ({"remove": ["draft"]}, "as in json.draft"),
        ({"remove": ["header.a"]}, "as in headers.a"),
        ({"remove": ["json.a..b"]}, "json.tools.*.name"),
        ({"remove": ["json.a[0]"]}, "json.tools.*.name"),
        ({"remove": ["json.a.*"]}, "set it to []"),
        ({"remove": ["query.*"]}, "name each key"),
        ({"max": {"json.n": "many"}}, "must be a number"),
        ({"max": {"json.n": True}}, "must be a number"),
        ({"max": {"json.n": float("nan")}}, "JSON can hold"),
        ({"set": {"json.n": datetime.date(2026, 1, 1)}}, "quote it"),
        ({"set": {"query.n": [1]}}, "must be text"),
        ({"set": {"headers.a": "b\r\nc: d"}}, "control character"),
        ({"set": {"headers.a b": "c"}}, "one header's name"),
        ({"set": {"json.a": {}}, "remove": ["json.A.b"]}, "undo each other"),
        ({"set": {"json.a": 1, "query.a": 1, "headers.content-type": "a"}}, "undo each other"),
        ({"set": {"json.a": 1, "form.b": 1}}, "separate rules"),
        *[
            ({"set": {f"headers.{name}": "a"}}, "cannot be narrowed")
            for name in ("Host", "content_length", "Transfer-Encoding", "connection", "upgrade")
        ],
    ],
)
def test_mistake_is_an_error_at_load_with_its_fix(rule, fix):
    with pytest.raises(ValueError, match=re.escape(fix)):
        Narrowing(**rule)


def test_no_header_that_injection_drops_can_be_set():
    for name in IDENTITY:
        with pytest.raises(ValueError, match="carries an identity"):
            Narrowing({f"headers.{name.decode().upper()}": "a"})


def test_field_may_be_narrowed_in_both_the_query_and_the_body():
    rule = {"set": {"query.draft": True, "form.draft": True}}
    result = narrowed(rule, asked("/?draft=no", FORM, body=b"draft=no"))
    assert (result.request.query, result.body) == ("draft=true", b"draft=true")
    assert narrowed(rule, asked("/?draft=true", FORM, body=b"draft=true")) is None
