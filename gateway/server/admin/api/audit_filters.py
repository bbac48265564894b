"""From the query parameters of `/v1/audit` to a selection within the caller's tenant."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Query
from pydantic import StringConstraints

from gateway.audit.query import query, times
from gateway.server.admin.api.context import LogReader
from gateway.server.admin.problems import ApiProblem
from gateway.storage.interface import Selection

Moment = Annotated[
    str | None, Query(max_length=64, description="2h, yesterday, 2026-03-31 or RFC 3339.")
]
Values = Annotated[
    tuple[Annotated[str, StringConstraints(max_length=2048)], ...], Query(max_length=100)
]


@dataclass(frozen=True, slots=True)
class _Filters:
    since: datetime | None
    until: datetime | None
    filters: Sequence[query.Filter]
    confined_to: str | None

    def select(self, limit: int | None = None) -> Selection:
        with explained():
            return query.select(self.filters, self.since, self.until, limit, self.confined_to)


async def _filters(
    caller: LogReader,
    since: Moment = None,
    until: Moment = None,
    tenant: Values = (),
    grant: Values = (),
    host: Values = (),
    decision: Values = (),
    where: Values = (),
) -> _Filters:
    named = {"tenant": tenant, "grant": grant, "host": host, "decision": decision}
    filters: list[query.Filter] = [(name, "=", v) for name in named for v in named[name]]
    with explained():
        filters += map(query.parse_filter, where)
        return _Filters(*period(since, until), filters, caller.tenant)


Filtered = Annotated[_Filters, Depends(_filters)]


def period(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(UTC)
    return (
        None if since is None else times.parse(since, now),
        None if until is None else times.parse(until, now, end=True),
    )


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except OverflowError:
        raise ApiProblem(400, "malformed_request", "a time is out of range.") from None
    except ValueError as error:
        # The messages were written for the command line.
        detail = re.sub(r"--(?=since|until|where|after)", "", str(error))
        raise ApiProblem(400, "malformed_request", detail) from None
