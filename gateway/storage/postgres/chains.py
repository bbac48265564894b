"""The audit log's rows in PostgreSQL, which stores the columns that queries read beside `body`."""

import json
import re
from typing import Any

from gateway.storage.chains import Chains, Row, between
from gateway.storage.postgres.definitions import altered
from gateway.storage.postgres.migrations import format_of
from gateway.storage.postgres.reader import PostgresReader

_COLUMNS = ("seq", "event", "writer", "time", "id", "tenant", "grant", "host", "trace_id")
_STORED = 512
_UNREADABLE = re.compile("[\0\ud800-\udfff]")
_decode = json.JSONDecoder().decode


class PostgresChains(Chains):
    _BODY = "convert_to(body, 'UTF8')"
    _reader: PostgresReader

    def page(self, first: int, last: int) -> tuple[list[Row], dict[int, str]]:
        as_read = "nullif(coalesce(event_json(body)::text, ''), body)"
        stored = ", ".join(f'"{name}"' for name in _COLUMNS)
        query = between(f"position, coalesce(body, ''), hash, {as_read}, {stored}", first, last)
        with self._reader.pool.session() as session:
            found = session.execute(query, binary=True, prepare=False).fetchall()
        misread = {row[0]: what for row in found if (what := _misread(row[1], row[3], row[4:]))}
        return [(row[0], row[1].encode(), row[2]) for row in found], misread

    def redefined(self) -> str | None:
        with self._reader.pool.session() as session:
            return altered(session, format_of(session, self._reader.url))


def _misread(body: str, as_read: str | None, columns: tuple[object, ...]) -> str | None:
    """Worked out here, since whoever can change a column can change the server's functions too."""
    try:
        event = _decode(body)
        if as_read is not None and _decode(as_read) != (event := _readable(event)):
            return "the function event_json reads something else than its text"
        values = tuple(map(event.get, _COLUMNS))
    except (ValueError, AttributeError, RecursionError):
        return "queries cannot read its text"
    if values != columns:
        for name, value, stored in zip(_COLUMNS, values, columns, strict=True):
            if stored != (value[:_STORED] if isinstance(value, str) else value):
                return f"its column {name}, which queries read, differs from its text"
    return None


def _readable(value: Any) -> Any:
    """What `event_json` is meant to make of a value."""
    if isinstance(value, str):
        return _UNREADABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {_readable(name): _readable(member) for name, member in value.items()}
    return list(map(_readable, value)) if isinstance(value, list) else value
