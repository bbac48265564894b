from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import NeedsBody
from gateway.core.formats.body import Body
from gateway.policy.eval.mcp import Mcp
from gateway.policy.eval.views import RequestViews
from tests.core.formats.kit import JSON_TYPE, sent, verdict
from tests.policy.kit import quick

TOOLS = Mcp(["search", "get_*", "größe"], None)
STREAM = "Accept: text/event-stream"


def notice(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


def ask(method, **params):
    return notice(method, **params) | {"id": 1}


def call(name):
    return ask("tools/call", name=name)


CASES = [
    (ask("initialize"), (True, False)),
    (ask("server/discover"), (True, False)),
    (ask("tools/list"), (True, False)),
    (notice("notifications/initialized"), (True, False)),
    ({"jsonrpc": "2.0", "id": 1, "result": {}}, (True, False)),
    ({"jsonrpc": "2.0", "id": 1, "error": {"code": 1}}, (True, False)),
    (ask("subscriptions/listen", notifications={"toolsListChanged": True}), (True, False)),
    (ask("subscriptions/listen", notifications={"resourceSubscriptions": ["a"]}), (False, False)),
    (ask("notifications/other"), (False, False)),
    (ask("resources/read", uri="file:///a"), (False, False)),
    (call("search"), (True, True)),
    (call("get_issue"), (True, True)),
    (call("Search "), (False, True)),
    (call("wipe"), (False, False)),
    (call("wipe") | {"result": {}}, (False, False)),
    (notice("tools/call", name="wipe"), (False, False)),
    (notice("tools/call", name="search"), (True, True)),
]


@pytest.mark.parametrize(("message", "expected"), CASES)
def test_tools_allow_the_routine_too_but_restrict_calls_alone(message, expected):
    assert verdict(TOOLS, sent("/mcp", message)) == expected


@quick
@given(st.lists(st.sampled_from(CASES), min_size=1, max_size=4))
def test_batch_is_allowed_if_all_are_and_restricted_if_any_is(cases):
    in_all, in_any = zip(*(expected for _, expected in cases), strict=True)
    assert verdict(TOOLS, sent("/mcp", [each for each, _ in cases])) == (all(in_all), any(in_any))


def test_methods_add_to_the_routine_but_never_widen_tools():
    reading = sent("/mcp", ask("resources/read", uri="a"))
    assert verdict(Mcp(["search"], ["resources/*"]), reading) == (True, True)
    wiping = sent("/mcp", call("wipe"))
    assert verdict(Mcp(["search"], ["*"]), wiping) == (False, False)
    assert verdict(Mcp(None, ["tools/call"]), wiping) == (True, True)
    assert verdict(Mcp(None, ["resources/read"]), wiping) == (False, False)
    assert verdict(Mcp(None, None), wiping) == (False, True)


@pytest.mark.parametrize(
    ("method", "headers", "body", "allowed"),
    [
        ("GET", [STREAM], None, True),
        ("DELETE", ["Mcp-Session-Id: 1"], None, True),
        ("GET", [], None, False),
        ("DELETE", [], None, False),
        ("PUT", [], call("search"), False),
        ("GET", [STREAM], call("wipe"), False),
        ("GET", [STREAM, "X-HTTP-Method-Override: PUT"], None, False),
        ("GET", [STREAM, "Mcp-Method: tools/call"], None, False),
    ],
)
def test_without_a_post_only_the_stream_and_the_sessions_end_pass(method, headers, body, allowed):
    assert verdict(TOOLS, sent("/mcp", body, *headers, method=method))[0] == allowed


@pytest.mark.parametrize(
    ("tool", "headers", "agrees"),
    [
        ("search", ["Mcp-Method: tools/call", "Mcp-Name: search"], True),
        ("größe", ["Mcp-Name: =?base64?Z3LDtsOfZQ==?="], True),
        ("größe", ["Mcp-Name: =?base64?Z3LDtsOfZR==?="], False),
        ("search", ["Mcp-Name: =?base64?d2lwZQ==?="], False),
        ("search", ["Mcp-Name: wipe"], False),
        ("search", ["Mcp_Name: wipe"], False),
        ("search", ["Mcp-Name: search", "Mcp-Name: wipe"], False),
        ("search", ["Mcp-Method: tools/list"], False),
    ],
)
def test_headers_must_agree_with_the_body(tool, headers, agrees):
    views = sent("/mcp", call(tool), *headers)
    assert verdict(TOOLS, views)[0] == agrees
    assert verdict(Mcp(["other"], None), views)[1] != agrees


@pytest.mark.parametrize(
    "body",
    [
        ask("ping") | {"Method": "tools/call"},
        call("search") | {"param\u017f": {"name": "PRIVATE"}},
        ask("tools/call", name="search", NAME="PRIVATE"),
        ask("Tools/Call", name="PRIVATE"),
        call("get_\x00PRIVATE"),
        call(["search"]),
        call("search") | {"params": ["search"]},
        {"id": 1},
        [],
        [[call("search")]],
        [ask("ping")] * 1001,
        b"",
        b'{"method": "tools/call", "method": "ping"}',
    ],
    ids=lambda _: "",
)
def test_what_servers_may_read_differently_cannot_be_evaluated(body):
    with pytest.raises(ValueError) as caught:
        Mcp(["*"], ["*"]).matches_all(sent("/mcp", body, JSON_TYPE))
    assert "PRIVATE" not in str(caught.value)


def test_websocket_cannot_be_evaluated():
    plain = sent("/mcp", None, STREAM)
    upgrade = RequestViews(replace(plain.request, websocket=True), plain.body)
    assert verdict(TOOLS, upgrade) == (False, True)


def test_only_the_whole_body_is_judged_and_nothing_may_trail_it():
    whole = sent("/mcp", ask("ping"))
    data = whole.body.data
    for size in range(len(data) + 1):
        with pytest.raises(NeedsBody):
            TOOLS.matches_all(
                RequestViews(whole.request, Body(whole.request, data[:size], complete=False))
            )
    for damaged in [data + b"\n" + data, *(data[:size] for size in range(len(data)))]:
        assert verdict(TOOLS, sent("/mcp", damaged, JSON_TYPE)) == (False, True)


@pytest.mark.parametrize("keys", [(["a, b"], None), ([""], None), (None, ["POST"])])
def test_mistakes_are_refused_at_load(keys):
    with pytest.raises(ValueError, match=r"as a list|not HTTP's"):
        Mcp(*keys)
