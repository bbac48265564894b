"""The only code that removes audit events. Each change is one short statement."""

import sqlite3
import time
from abc import ABC, abstractmethod
from pathlib import Path

from gateway.storage.interface import Event
from gateway.storage.sqlite.errors import explained
from gateway.storage.sqlite.file import SqliteFile, retry_on_busy

TIMEOUT = 30.0
_CHECKPOINT_EVERY = 20


class Pruner(ABC):
    def mark(self, event: Event, writer: str, seq: int) -> bool:
        """Append the event, unless another process has extended this writer's chain first."""
        return bool(
            self._change(
                "INSERT INTO events (body, hash) SELECT ?, ? "
                "WHERE (SELECT coalesce(max(seq), 0) FROM events WHERE writer = ?) = ? "
                "ON CONFLICT DO NOTHING",
                (*event, writer, seq - 1),
            )
        )

    def remove(self, first: int, last: int) -> int:
        return self._change("DELETE FROM events WHERE position BETWEEN ? AND ?", (first, last))

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _change(self, statement: str, values: tuple[str | bytes | int, ...]) -> int: ...


class SqlitePruner(Pruner):
    def __init__(self, path: Path) -> None:
        self._path = path
        # The WAL keeps commits in order, so no removal can outlast its marker in a power loss.
        self._file = SqliteFile(path)
        self._db = self._file.open(durable=False)
        self._changes = 0

    def remove(self, first: int, last: int) -> int:
        """In steps that fit the reserve: SQLite may zero what it deletes, by way of the WAL."""
        weigh = "SELECT total(length(body)) FROM events WHERE position BETWEEN ? AND ?"
        try:
            [(size,)] = retry_on_busy(
                lambda: self._db.execute(weigh, (first, last)).fetchall(),
                time.monotonic() + TIMEOUT,
            )
        except sqlite3.Error as error:
            raise explained(error, self._path) from error
        if first == last or size <= self._file.largest_wal // 4:
            return super().remove(first, last)
        middle = (first + last) // 2
        return self.remove(first, middle) + self.remove(middle + 1, last)

    def close(self) -> None:
        self._db.close()

    def _change(self, statement: str, values: tuple[str | bytes | int, ...]) -> int:
        self._file.give_up_spare()
        self._file.make_room()
        began = time.monotonic()
        try:
            cursor = retry_on_busy(lambda: self._db.execute(statement, values), began + TIMEOUT)
            # There is one write lock. Requests get it for at least half of the time.
            time.sleep(min(max(time.monotonic() - began, 0.006), 0.25))
            self._changes += 1
            if self._changes % _CHECKPOINT_EVERY == 0:
                self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        except sqlite3.Error as error:
            raise explained(error, self._path) from error
        return cursor.rowcount
