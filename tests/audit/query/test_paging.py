"""Pages, timelines and a tenant's confinement, on both databases."""

from dataclasses import replace

import pytest

from gateway.audit.query import events, query
from gateway.audit.write import encoding
from gateway.audit.write.chain import Chain
from gateway.core.errors import Denial, Reason
from gateway.core.ids import new_id
from gateway.core.values import Grant, Outcome, Request
from gateway.storage.interface import Selection
from tests.audit.kit import ALLOW, DENY
from tests.databases import KINDS, fresh

HOUR = 1_800_000_000  # 2027-01-15T08:00:00Z


def subject(tenant):
    return encoding.subject(Grant(f"of-{tenant}", tenant), "agent", "d1")


def decided(now, id, tenant="acme", decision=ALLOW):
    request = Request("GET", "https", f"{tenant}.example.com", 443, "/")
    return encoding.decision(now, id, request, decision, "127.0.0.1:1", subject(tenant))


def write(database, texts):
    chain, store = Chain(new_id()), database.store()
    store.append([chain.add(text) for text in texts], 60)
    store.close()


@pytest.fixture(scope="module", params=KINDS)
def reader(request, tmp_path_factory):
    late = Outcome(403, Denial(Reason.NO_MATCHING_RULE, "late"), sent=False)
    with fresh(request, request.param, tmp_path_factory.mktemp("state")) as database:
        write(
            database,
            [
                decided(HOUR - 0.000001, "a"),
                decided(HOUR, "b"),
                decided(HOUR, "c", decision=DENY),
                decided(HOUR + 59, "d"),
                encoding.outcome(HOUR + 61, "d", late),
                encoding.counted(HOUR + 1, HOUR + 2, subject("acme"), DENY.reason, None, 40),
                decided(HOUR + 180, "e", "zeta"),
                *(
                    encoding.change("grant_revoked", HOUR, "me", {"tenant": name, "grant": f"g{n}"})
                    for n, name in enumerate(["acme", "zeta", "acme", "acme"])
                ),
                encoding.change("credential_disabled", HOUR, "me", {"credential": "github"}),
            ],
        )
        yield database.reader()


def test_pages_neither_skip_nor_repeat_while_the_log_grows(database):
    # Many share a time, and times are not in the order of writing.
    write(database, [decided(HOUR + n % 3, f"old{n}") for n in range(12)])
    reader = database.reader()
    expected = list(query.rows(reader, Selection()))
    pages, after = [], None
    while not pages or after:
        rows, after = query.page(reader, Selection(limit=3), after)
        pages.append(rows)
        write(database, [decided(HOUR + 2, new_id())])
    assert pages == [expected[n : n + 3] for n in (0, 3, 6, 9)]


def test_events_come_in_pages_too(reader):
    selection = Selection(limit=2, tenant="acme")
    first, after = events.page(reader, selection, None)
    second, end = events.page(reader, selection, after)
    assert ([row["grant"] for row in first + second], end) == (["g3", "g2", "g0"], None)


@pytest.mark.parametrize("after", ["", "12", "2-" + "0" * 20 + "-1", f"1-{'0' * 20}-{'9' * 19}"])
def test_a_cursor_that_no_page_gave_is_refused(after):
    with pytest.raises(ValueError, match="is not a cursor"):
        query.page(None, Selection(limit=1), after)


def test_a_timeline_has_counted_denials_and_those_that_came_after_the_decision(reader):
    assert query.timeline(reader, Selection(limit=1), 60) == [
        ("2027-01-15T07:59:00Z", 1, 0, 0),
        ("2027-01-15T08:00:00Z", 1, 42, 0),
        ("2027-01-15T08:03:00Z", 1, 0, 0),
    ]
    with pytest.raises(ValueError, match="a step is 1 to"):
        query.timeline(reader, Selection(), 0)


@pytest.mark.parametrize(
    "filters, found",
    [
        ([], 1),
        ([("tenant", "=", "acme"), ("tenant", "=", "zeta")], 1),
        ([("host", "=", "*.example.com")], 1),
        ([("tenant", "=", "acme")], 0),
        ([("tenant", "!=", "zeta")], 0),
        ([("grant", "=", "of-acme")], 0),
        ([("id", "=", "a")], 0),
        ([("host", "=", "")], 0),
    ],
)
def test_no_filter_reaches_past_the_tenant(reader, filters, found):
    selection = query.select(filters, tenant="zeta")
    assert [row["id"] for row in query.rows(reader, selection)] == ["e"] * found
    assert [row["tenant"] for row in query.groups(reader, selection, "tenant")] == ["zeta"] * found
    assert query.timeline(reader, selection, 60) == [("2027-01-15T08:03:00Z", 1, 0, 0)] * found


def test_a_tenant_sees_only_its_own_events(reader):
    both = events.select([], [], None, None, None, ["acme", "zeta"])
    assert len(list(events.rows(reader, both))) == 4
    assert [row["grant"] for row in events.rows(reader, replace(both, tenant="zeta"))] == ["g1"]
    assert list(events.rows(reader, Selection(tenant=""))) == []


@pytest.mark.parametrize("step, start", [(7, "07:59:59"), (90, "08:00:00"), (86400, "00:00:00")])
def test_steps_start_at_multiples_of_their_length(reader, step, start):
    selection = query.select([("id", "=", "b")])
    assert query.timeline(reader, selection, step) == [(f"2027-01-15T{start}Z", 1, 0, 0)]


def test_a_label_or_a_path_cannot_pass_for_another_field(database):
    labels = {"job": "j1", "decision": "deny", "reason": "denied_by_rule"}
    request = Request("GET", "https", "example.com", 443, '/j2,"decision":"deny"')
    write(
        database,
        [
            encoding.decision(HOUR, new_id(), request, ALLOW, "", encoding.subject(grant, "p", "d"))
            for grant in (Grant("g", "acme", {}, labels), Grant("g", "acme"))
        ],
    )
    reader = database.reader()
    for name, value in (("decision", "allow"), ("reason", "allowed")):
        assert list(query.groups(reader, Selection(), name)) == [{name: value, "count": 2}]
    for job, found in (("j1", 1), ("j2", 0), ("j", 0)):
        assert len(list(query.rows(reader, query.select([("labels.job", "=", job)])))) == found
