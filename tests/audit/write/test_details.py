"""Filters and groups on lists and on keys with dots, in both databases."""

import pytest

from gateway.audit.query import query
from gateway.audit.write import encoding
from gateway.core.errors import Denial, Reason
from gateway.core.values import Decision, Outcome, Request
from tests.audit.query.test_paging import HOUR, subject, write
from tests.databases import KINDS, fresh

DETAILS = {
    "both": {"tools": ["search", "send_email"], "recorded": {"json.model": "small"}},
    "one": {"tools": ["search"], "recorded": {"json.model": "large", "headers.X-Team": "red"}},
    "batch": {
        "recorded": {"json.arguments": [{"to": ["a", "b"], "n": 2}, {"to": "a", "x": None}]},
        "login_dropped": ["cookie", "x-api-key"],
        "git": "push",
        "source": "oauth2",
    },
    "cut": {"websocket": True, "narrowed": {"json.max_tokens": "max"}, "tools": []},
    "none": {},
}


@pytest.fixture(scope="module", params=KINDS)
def reader(request, tmp_path_factory):
    sent = Request("POST", "https", "api.example.com", 443, "/")
    events = [
        encoding.decision(
            HOUR - n,
            id,
            sent,
            Decision(Reason.ALLOWED, details=details),
            f"10.0.0.{'1' * (n + 1)}:4000",
            subject("acme"),
        )
        for n, (id, details) in enumerate(DETAILS.items())
    ]
    failed = Outcome(502, Denial(Reason.UPSTREAM_UNREACHABLE, "down"))
    with fresh(request, request.param, tmp_path_factory.mktemp("state")) as database:
        write(database, [*events, encoding.outcome(HOUR, "both", failed)])
        yield database.reader()


@pytest.mark.parametrize(
    ("filters", "ids"),
    [
        ("details.tools=send_email", "both"),
        ("details.tools=send", ""),
        ("details.tools=send_email details.tools=search", "both one"),
        ("details.tools!=send_email", "one batch cut none"),
        ("details.tools=search details.tools!=send_email", "one"),
        ("details.tools=", "batch cut none"),
        ("details.tools!=", "both one"),
        ("details.detail=down", "both"),
        ("details.recorded.json.model=small", "both"),
        ("details.recorded.json.model!=small details.recorded!=", "one batch"),
        ("details.recorded.json.mod=small", ""),
        ("details.recorded.headers.x-team=red", "one"),
        ("details.recorded.json.arguments.to=b", "batch"),
        ("details.recorded.json.arguments.n=2", "batch"),
        ("details.recorded.json.arguments.x!=", ""),
        ("details.narrowed.json.max_tokens=max", "cut"),
        ("details.websocket=True", "cut"),
        ("details.login_dropped=Cookie", "batch"),
        ("details.login_dropped!=X_API_Key", "both one cut none"),
        ("details.git=PUSH", "batch"),
        ("details.source=OAuth2", "batch"),
        ("client_address=10.0.0.1", "both"),
    ],
)
def test_a_filter_finds_members_and_keys_with_dots(reader, filters, ids):
    selection = query.select(map(query.parse_filter, filters.split()))
    assert [row["id"] for row in query.rows(reader, selection)] == ids.split()


@pytest.mark.parametrize(
    ("field", "groups"),
    [
        ("details.tools", [(None, 3), ("search", 2), ("send_email", 1)]),
        ("details.recorded.json.model", [(None, 3), ("large", 1), ("small", 1)]),
        ("details.recorded.json.arguments.to", [(None, 4), ("a", 1), ("b", 1)]),
    ],
)
def test_a_request_counts_once_for_each_member(reader, field, groups):
    found = query.groups(reader, query.select([]), query.field(field))
    assert [tuple(each.values()) for each in found] == groups
