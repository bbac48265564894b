"""Audit rows as the gateway writes them, without a database."""

from gateway.audit.query import query
from gateway.audit.write import encoding
from gateway.core.errors import Reason
from gateway.core.values import Decision, Grant, Outcome
from tests.policy.kit import request

ALLOWED = Decision(Reason.ALLOWED, "old")
UNMATCHED = Decision(Reason.NO_MATCHING_RULE)
REPORTED = Decision(Reason.NO_MATCHING_RULE, enforced=False)
GRANT = Grant("g1", "acme")


def row(sent, decision=REPORTED, grant=GRANT, **outcome):
    """`sent` is a Request, or text such as `POST /path` or `GET https://b.test/`."""
    if isinstance(sent, str):
        method, url = sent.split()
        sent = request(url, method)
    subject = encoding.subject(grant, "old", "sha256:0")
    decided = encoding.decision(0, "id", sent, decision, "127.0.0.1:1", subject)
    ended = encoding.outcome(0, "id", Outcome(**outcome)) if decision.passes else None
    return query.joined(decided, ended)


def counted(count, reason=Reason.NO_MATCHING_RULE):
    event = encoding.counted(0, 0, encoding.subject(GRANT, "old", "d"), reason, "a.test", count)
    return query.joined(event, None)
