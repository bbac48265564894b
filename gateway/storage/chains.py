"""The audit log's rows exactly as stored, for checking them. Changes nothing."""

import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from typing import Any

from gateway.storage import requests_view
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.opening import open_reader
from gateway.storage.sql_reader import SqlReader
from gateway.storage.sqlite.migrations import MIGRATIONS
from gateway.storage.state import State

type Row = tuple[int, bytes, bytes]
"""Position, body and hash."""

START = -(2**63)
"""No row has a lower position, not even one that was put in by hand."""
PAGE = 1000


class Chains(ABC):
    """Each call sees a moment of its own, so that no reader holds up a writer's housekeeping."""

    _BODY: str

    def span(self) -> tuple[int, int]:
        """The lowest position and the highest. In an empty log, 1 and 0."""
        [(first, last)] = self._select(
            "SELECT (SELECT min(position) FROM events), (SELECT max(position) FROM events)", {}
        )
        return (1, 0) if first is None else (first, last)

    def newest(self, writer: str) -> tuple[int, bytes] | None:
        """The position and body of the writer's last event."""
        found = self._select(
            f"SELECT position, {self._BODY} FROM events WHERE writer = :writer "
            "ORDER BY seq DESC LIMIT 1",
            {"writer": writer},
        )
        return found[0] if found else None

    def position_of(self, writer: str, seq: int) -> int | None:
        find = "SELECT position FROM events WHERE writer = :writer AND seq = :seq"
        found = self._select(find, {"writer": writer, "seq": seq})
        return found[0][0] if found else None

    def has_checkpoint(self, writer: str) -> bool:
        find = "SELECT 1 FROM events WHERE writer = :writer AND event = 'checkpoint' LIMIT 1"
        return bool(self._select(find, {"writer": writer}))

    def positions(self, first: int, last: int, limit: int) -> list[int]:
        found = self._select(
            "SELECT position FROM events WHERE position BETWEEN :first AND :last "
            f"ORDER BY position LIMIT {limit:d}",
            {"first": first, "last": last},
        )
        return [position for (position,) in found]

    @abstractmethod
    def page(self, first: int, last: int) -> tuple[list[Row], dict[int, str]]:
        """The first rows in this range, and by position what queries would misread in them."""

    def flaw(self, *, indexes: bool) -> str | None:
        """What in the table itself would make queries show something else than its rows."""
        return None

    @abstractmethod
    def redefined(self) -> str | None:
        """The name of what has been altered between the rows and those who query them."""

    @abstractmethod
    def _select(self, query: str, values: Mapping[str, object]) -> list[Any]: ...


class _SqliteChains(Chains):
    _BODY = "CAST(body AS BLOB)"

    def __init__(self, reader: SqlReader) -> None:
        self._reader = reader

    def page(self, first: int, last: int) -> tuple[list[Row], dict[int, str]]:
        query = (
            f"SELECT position, {self._BODY}, CAST(hash AS BLOB) FROM events "
            f"WHERE position BETWEEN :first AND :last ORDER BY position LIMIT {PAGE}"
        )
        return self._select(query, {"first": first, "last": last}), {}

    def flaw(self, *, indexes: bool) -> str | None:
        # The columns are computed at each read, so their definitions are all there is to change.
        definitions = "SELECT name, sql FROM sqlite_master WHERE tbl_name = 'events'"
        [(version,)] = self._select("PRAGMA user_version", {})
        found = dict(self._select(definitions, {}))
        with closing(sqlite3.connect(":memory:")) as model:
            for migration in MIGRATIONS[:version]:
                for statement in migration:
                    model.execute(statement)
            for name, sql in model.execute(definitions).fetchall():
                if (found.get(name) or "").split() != (sql or "").split():
                    return f"the definition of {name} was changed, so queries may misread the log"
        if indexes and (said := self._select("PRAGMA integrity_check(events)", {})[0][0]) != "ok":
            return f"an index does not match the events ({said}), so queries may miss some"
        return None

    def redefined(self) -> str | None:
        [(version,)] = self._select("PRAGMA user_version", {})
        find = "SELECT sql FROM sqlite_master WHERE lower(name) = 'requests' AND type <> 'trigger'"
        found = [sql.split() for (sql,) in self._select(find, {})]
        made = [requests_view.sqlite(version).split()]
        if (found or version >= requests_view.SINCE) and found != made:
            return "the view requests"
        return None

    def _select(self, query: str, values: Mapping[str, object]) -> list[Any]:
        return self._reader.fetch(query, values)


def open_chains(url: DatabaseUrl | None, state: State) -> Chains:
    if url is not None:
        from gateway.storage.postgres.chains import PostgresChains

        return PostgresChains(url)
    return _SqliteChains(open_reader(None, state))
