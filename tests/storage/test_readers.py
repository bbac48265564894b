"""Both databases give the same answers, whatever a sandbox has put in the log."""

import asyncio
import random
from contextlib import ExitStack

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from gateway.audit.query import query
from gateway.core.errors import Denial, Reason
from gateway.core.values import Decision, Grant, Outcome
from tests.audit.kit import decide, recording, verified
from tests.databases import KINDS, fresh

TEXTS = ["a\0b", "a\\u0000b", "a\\\0", "A", "a", "_", "%", "\\", "é", "É", "😀", "'\"", "[a]?", ""]
FIELDS = ["path", "method", "rule", "tenant", "labels.k", "details.model", "details.detail"]


@pytest.fixture(scope="module")
def readers(request, tmp_path_factory):
    async def record(database):
        async with recording(database, clock=lambda: 0) as log:
            for n, text in enumerate(TEXTS):
                details = {"model": text, "flag": bool(n % 2), "list": [n, {"z": 1, "a": 0.5}]}
                decision = Decision(Reason.ALLOWED, text, details=details)
                grant = Grant("g", text.replace("\0", ""), {}, {"k": text})
                await decide(log, decision, grant, str(n), path=f"/{text}", method=text)
                denial = Denial(Reason.UPSTREAM_UNREACHABLE, text) if n % 3 else None
                log.outcome(str(n), Outcome(200 + n % 2, denial, duration_ms=n / 2))

    with ExitStack() as stack:
        both = [stack.enter_context(fresh(request, k, tmp_path_factory.mktemp(k))) for k in KINDS]
        for database in both:
            asyncio.run(record(database))
        yield [database.reader() for database in both]


@settings(max_examples=120)
@given(
    st.sampled_from(FIELDS),
    st.sampled_from(["=", "!="]),
    st.sampled_from(["{}", "/{}", "*{}", "*{}*"]),
    st.sampled_from([*TEXTS, "b"]),
)
def test_filters_agree(readers, field, operator, form, text):
    assume(field != "path" or "?" not in text)
    selection = query.select([(field, operator, form.format(text))])
    first, second = (list(query.rows(reader, selection)) for reader in readers)
    assert first == second


@pytest.mark.parametrize("field", [*query.FIELDS, "details.model", "details.flag", "details.list"])
def test_groups_agree(readers, field):
    first, second = (list(query.groups(reader, query.select([]), field)) for reader in readers)
    assert repr(first) == repr(second)
    members = 2 if field == "details.list" else 1
    assert sum(group["count"] for group in first) == len(TEXTS) * members


def test_an_upstreams_words_cannot_pass_for_a_status(database):
    async def record():
        async with recording(database) as log:
            for status in (None, 502):
                denial = Denial(Reason.UPSTREAM_UNREACHABLE, ',"status":200,')
                log.outcome(await decide(log), Outcome(status, denial))

    asyncio.run(record())
    groups = query.groups(database.reader(), query.select([]), "status")
    assert [group["status"] for group in groups] == [None, 502]


def test_a_nul_hides_nothing_that_follows_it(readers):
    for reader in readers:
        found = query.rows(reader, query.select([("path", "=", "*b")]))
        assert [row["path"] for row in found] == ["/a\\u0000b", "/a\0b"]


def test_no_text_keeps_an_event_out_of_the_log(database):
    long = random.Random(0).randbytes(9000).hex()
    texts = ["\0", "\ud800", "\udc00\ud800", "\ud800😀\udc00", "\\\ud800", "\\ud800\udc00", long]

    async def record():
        async with recording(database) as log:
            for text in texts:
                await decide(log, grant=Grant(text, text), host=text, path=text)

    asyncio.run(record())
    assert [event["path"] for event in verified(database, "decision")] == [t[:4096] for t in texts]
    groups = query.groups(database.reader(), query.select([("path", "=", "*")]), "path")
    assert sum(group["count"] for group in groups) == len(texts)
