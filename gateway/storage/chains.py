"""The audit log's rows exactly as stored, for checking them. Changes nothing."""

import sqlite3
from abc import ABC, abstractmethod
from contextlib import closing
from typing import Any

from gateway.storage import requests_view, schema
from gateway.storage.sql_reader import AuditReader
from gateway.storage.sqlite.migrations import MIGRATIONS

type Row = tuple[int, bytes, bytes]
"""Position, body and hash."""

START = -(2**63)
"""No row has a lower position, not even one that was put in by hand."""
PAGE = 1000


class Chains(ABC):
    """Each call sees a moment of its own, so that no reader holds up a writer's housekeeping."""

    _BODY: str

    def __init__(self, reader: AuditReader) -> None:
        self._reader = reader

    def span(self) -> tuple[int, int]:
        """The lowest position and the highest. In an empty log, 1 and 0."""
        [(first, last)] = self._select(
            "SELECT (SELECT min(position) FROM events), (SELECT max(position) FROM events)"
        )
        return (1, 0) if first is None else (first, last)

    def newest(self, writer: str) -> tuple[int, bytes] | None:
        """The position and body of the writer's last event."""
        found = self._of_writer(writer, f"position, {self._BODY}", "ORDER BY seq DESC")
        return found[0] if found else None

    def position_of(self, writer: str, seq: int) -> int | None:
        found = self._of_writer(writer, "position", f"AND seq = {seq:d}")
        return found[0][0] if found else None

    def has_checkpoint(self, writer: str) -> bool:
        return bool(self._of_writer(writer, "1", "AND event = 'checkpoint'"))

    def positions(self, first: int, last: int, limit: int) -> list[int]:
        return [position for (position,) in self._select(between("position", first, last, limit))]

    @abstractmethod
    def page(self, first: int, last: int) -> tuple[list[Row], dict[int, str]]:
        """The first rows in this range, and by position what queries would misread in them."""

    def flaw(self, *, indexes: bool) -> str | None:
        """What in the table itself would make queries show something else than its rows."""
        return None

    @abstractmethod
    def redefined(self) -> str | None:
        """The name of what has been altered between the rows and those who query them."""

    def _of_writer(self, writer: str, columns: str, rest: str) -> list[Any]:
        sql = self._reader.sql()
        query = f"SELECT {columns} FROM events WHERE writer = {sql.bind(writer)} {rest} LIMIT 1"
        return self._reader.fetch(query, sql.values)

    def _select(self, query: str) -> list[Any]:
        return self._reader.fetch(query, {})


def between(columns: str, first: int, last: int, limit: int = PAGE) -> str:
    return (
        f"SELECT {columns} FROM events WHERE position BETWEEN {first:d} AND {last:d} "
        f"ORDER BY position LIMIT {limit:d}"
    )


class SqliteChains(Chains):
    _BODY = "CAST(body AS BLOB)"

    def page(self, first: int, last: int) -> tuple[list[Row], dict[int, str]]:
        return self._select(between(f"position, {self._BODY}, CAST(hash AS BLOB)", first, last)), {}

    def flaw(self, *, indexes: bool) -> str | None:
        # The columns are computed at each read, so their definitions are all there is to change.
        definitions = "SELECT name, sql FROM sqlite_master WHERE tbl_name = 'events'"
        [(version,)] = self._select("PRAGMA user_version")
        found = dict(self._select(definitions))
        with closing(sqlite3.connect(":memory:")) as model:
            for number in range(schema.OLDEST, version + 1):
                for statement in MIGRATIONS[number]:
                    model.execute(statement)
            for name, sql in model.execute(definitions).fetchall():
                if (found.get(name) or "").split() != (sql or "").split():
                    return f"the definition of {name} was changed, so queries may misread the log"
        if indexes and (said := self._select("PRAGMA integrity_check(events)")[0][0]) != "ok":
            return f"an index does not match the events ({said}), so queries may miss some"
        return None

    def redefined(self) -> str | None:
        [(version,)] = self._select("PRAGMA user_version")
        find = "SELECT sql FROM sqlite_master WHERE lower(name) = 'requests' AND type <> 'trigger'"
        found = [sql.split() for (sql,) in self._select(find)]
        return None if found == [requests_view.sqlite(version).split()] else "the view requests"
