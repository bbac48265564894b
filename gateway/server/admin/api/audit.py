"""`/v1/audit`."""

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from gateway.audit.query import events, gaps, query, tail
from gateway.audit.query.cursors import Cursor
from gateway.server.admin.access import AdminPrincipal, Role
from gateway.server.admin.api import audit_models as models
from gateway.server.admin.api.audit_cursors import Cursors
from gateway.server.admin.api.audit_filters import Filtered, Moment, Values, explained, period
from gateway.server.admin.api.context import Gateway, Limit, LogReader, no_other_query
from gateway.server.admin.audit_log import AuditLog, Busy, Sources
from gateway.server.admin.problems import ApiProblem
from gateway.storage.deadline import TooSlow
from gateway.storage.interface import Selection

router = APIRouter(prefix="/audit", tags=["audit"])

_REPEATABLE = ("tenant", "grant", "host", "decision", "where", "event")
_FILTERS = ("since", "until", "tenant", "grant", "host", "decision", "where")
# The others tell of tokens, credentials and policy files, which not every caller may list.
_OF_SANDBOXES = [name for name in events.NAMES if name.startswith(("grant_", "approval_", "run_"))]
_CATCH_UP_SECONDS = 1.0

_After = Annotated[str | None, Query(max_length=1024, description="From the answer before.")]


async def _log(gateway: Gateway) -> AuditLog:
    if gateway.audit is None:
        raise ApiProblem(404, "not_found", "this gateway does not serve its audit log.")
    return gateway.audit


_Log = Annotated[AuditLog, Depends(_log)]


def _route(path: str, model: type, *parameters: str) -> Callable[[Any], Any]:
    known = Depends(no_other_query(*parameters, repeatable=_REPEATABLE))
    return router.get(path, response_model=model, dependencies=[known])


@_route("/requests", models.AuditRows, *_FILTERS, "after", "limit")
async def list_audit_requests(
    caller: LogReader, log: _Log, filters: Filtered, after: _After = None, limit: Limit = 100
) -> Response:
    """Newest first."""
    cursors = Cursors(log.encryptor, "requests", caller)
    selection, place = filters.select(limit), cursors.open(after)

    def read(sources: Sources) -> str:
        rows, last = query.page(sources.reader, selection, place)
        notes = [] if after else list(gaps.counted(sources.reader, selection))
        return _listing(rows, next=cursors.seal(last), notes=notes)

    return await _answer(log, caller, read)


@_route("/requests/{id}", models.AuditRow)
async def get_audit_request(id: str, caller: LogReader, log: _Log) -> Response:
    selection = Selection({"id": [id.strip().lower()]}, limit=1, tenant=caller.tenant)

    def read(sources: Sources) -> str:
        for row in query.rows(sources.reader, selection):
            return json.dumps(row)
        detail = "there is no request with this id. To search by an id's start, use where=id=START."
        raise ApiProblem(404, "unknown_request", detail)

    return await _answer(log, caller, read)


@_route("/groups", models.AuditGroups, *_FILTERS, "by", "limit")
async def count_audit_requests(
    caller: LogReader,
    log: _Log,
    filters: Filtered,
    by: Annotated[str, Query(max_length=256, description="A field, or such as labels.KEY.")],
    limit: Limit = 100,
) -> Response:
    """Commonest first."""
    selection = filters.select(limit + 1)
    with explained():
        name = query.field(by)

    def read(sources: Sources) -> str:
        groups = query.groups(sources.reader, selection, name)
        items = [{"value": group[name], "count": group["count"]} for group in groups]
        notes = list(gaps.counted(sources.reader, selection))
        return _listing(items[:limit], more=len(items) > limit, notes=notes)

    return await _answer(log, caller, read)


@_route("/timeline", models.AuditTimeline, *_FILTERS, "buckets")
async def get_audit_timeline(
    caller: LogReader,
    log: _Log,
    filters: Filtered,
    buckets: Annotated[int, Query(ge=1, le=1000)] = 48,
) -> Response:
    """Oldest first, by default of the last 24 hours. The first and last steps may be partial."""
    with explained():
        until = filters.until or datetime.now(UTC)
        since = filters.since or until - timedelta(hours=24)
    selection = replace(filters, since=since, until=until).select()
    # Rounded, or the moment between reading `since` and `until` would add a second to each step.
    step = max(1, math.ceil(round((until - since).total_seconds()) / buckets))

    def read(sources: Sources) -> str:
        found = {
            start: counts for start, *counts in query.timeline(sources.reader, selection, step)
        }
        items = []
        for start in range(int(since.timestamp() // step) * step, int(until.timestamp()) + 1, step):
            name = datetime.fromtimestamp(start, UTC).isoformat().replace("+00:00", "Z")
            allow, deny, report = found.get(name, (0, 0, 0))
            items.append({"time": name, "allow": allow, "deny": deny, "report": report})
        return _listing(items, step_seconds=step)

    return await _answer(log, caller, read)


@_route("/tail", models.AuditTail, *_FILTERS, "after", "limit")
async def follow_audit_requests(
    caller: LogReader, log: _Log, filters: Filtered, after: _After = None, limit: Limit = 100
) -> Response:
    """What was recorded after the cursor, oldest first. Without one, only the present cursor.

    A request may come twice, when decided and when ended. The later row replaces the earlier.
    """
    cursors = Cursors(log.encryptor, "tail", caller)
    selection, place = filters.select(), cursors.open(after)

    def read(sources: Sources) -> str:
        feed, end = sources.feed, time.monotonic() + _CATCH_UP_SECONDS
        present = feed.last().position
        rows, cursor = tail.poll(feed, selection, place, limit)
        # A poll looks at few events, and a narrow filter must keep up with a busy log.
        while not rows and Cursor.parse(cursor).read.position < present and time.monotonic() < end:
            rows, cursor = tail.poll(feed, selection, cursor, limit)
        return _listing(rows, cursor=cursors.seal(cursor))

    return await _answer(log, caller, read)


@_route(
    "/events", models.AuditEvents, "since", "until", "tenant", "grant", "event", "after", "limit"
)
async def list_audit_events(
    caller: LogReader,
    log: _Log,
    since: Moment = None,
    until: Moment = None,
    tenant: Values = (),
    grant: Values = (),
    event: Values = (),
    after: _After = None,
    limit: Limit = 100,
) -> Response:
    """Newest first. A harness or a confined token gets those of grants, approvals and runs."""
    cursors = Cursors(log.encryptor, "events", caller)
    place = cursors.open(after)
    with explained():
        selection = events.select(event, grant, *period(since, until), limit, tenant)
    if caller.tenant is not None or caller.role is Role.HARNESS:
        names = [name for name in _OF_SANDBOXES if name in selection.where.get("event", [name])]
        where = {**selection.where, "event": names}
        selection = replace(selection, where=where, tenant=caller.tenant)

    def read(sources: Sources) -> str:
        rows, last = events.page(sources.reader, selection, place)
        return _listing(rows, next=cursors.seal(last))

    return await _answer(log, caller, read)


def _listing(items: Sequence[Mapping[str, object]], **more: object) -> str:
    # Row by row: one call for a whole page would keep the interpreter's lock from the event loop.
    return f"{json.dumps({**more, 'items': []})[:-2]}{', '.join(map(json.dumps, items))}]}}"


async def _answer(
    log: AuditLog, caller: AdminPrincipal, read: Callable[[Sources], str]
) -> Response:
    try:
        with explained():
            return Response(await log.read(caller, read), media_type="application/json")
    except Busy:
        detail = "other queries are taking all the turns. Ask fewer at once, and try again."
        raise ApiProblem(429, "too_many_queries", detail, {"Retry-After": "5"}) from None
    except TooSlow:
        detail = (
            f"the query was stopped after {log.patience:g} seconds. Narrow it with since, grant or "
            "host, or use `gateway audit`, which has no time limit."
        )
        raise ApiProblem(504, "query_timeout", detail) from None
