"""Following the log: each poll gives what has happened since the last."""

import pytest

from gateway.audit.query import query, tail
from gateway.audit.query.tail import poll
from gateway.core.values import Grant, Outcome
from gateway.storage.feed import open_feed
from gateway.storage.interface import Selection
from gateway.storage.state import State
from tests.audit.kit import DENY, decide, recording, rows

pytestmark = pytest.mark.anyio
ALL = Selection()


@pytest.fixture
def anyio_backend():
    return "asyncio"


def feed_of(database):
    return open_feed(getattr(database, "parsed", None), State(database.state))


async def test_a_request_comes_when_it_is_decided_and_again_when_it_ends(database):
    async with recording(database) as recorder:
        await decide(recorder, DENY)
        feed = feed_of(database)
        nothing, cursor = poll(feed, ALL, None, 10)
        slow = await decide(recorder)
        opened, cursor = poll(feed, ALL, cursor, 10)
        quick = await decide(recorder)
        recorder.outcome(quick, Outcome(201))
        recorder.outcome(slow, Outcome(200))
        recorder.change("policy_loaded", actor="file")
    ended, cursor = poll(feed, ALL, cursor, 10)
    assert nothing == []
    assert [(row["id"], row["status"]) for row in opened] == [(slow, None)]
    assert ended == rows(database)[:2]
    assert poll(feed, ALL, cursor, 10) == ([], cursor)


async def test_small_polls_with_a_filter_miss_nothing(database, monkeypatch):
    monkeypatch.setattr(tail, "SPAN", 7)
    async with recording(database) as recorder:
        feed = feed_of(database)
        _, cursor = poll(feed, ALL, None, 1)
        ids = [await decide(recorder, DENY, Grant("g", f"t{n % 2}")) for n in range(20)]
    selection = query.select([("tenant", "=", "t1"), ("host", "=", "*.example.com")])
    seen, before = [], None
    while cursor != before:
        before = cursor
        found, cursor = poll(feed, selection, cursor, 2)
        assert len(found) <= 2
        seen += [row["id"] for row in found]
    assert seen == ids[1::2]
