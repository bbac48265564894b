"""SQLite's failures, put in terms of what the operator can do."""

import sqlite3
from pathlib import Path

from gateway.storage.errors import StoreError

_DAMAGED = (
    "is damaged, or is not a gateway's database",
    "Keep it as evidence: move it away with its -wal and -shm files, or choose another --state.",
)
_NO_ACCESS = "cannot be used", "Check that this user may write it and its directory."
_ADVICE = {
    sqlite3.SQLITE_BUSY: ("is locked by another process", "End that process's transaction."),
    sqlite3.SQLITE_FULL: ("cannot grow", "Free some space on its disk."),
    sqlite3.SQLITE_IOERR: ("cannot be read or written", "Check its disk for space and faults."),
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_NOTADB: _DAMAGED,
    sqlite3.SQLITE_CANTOPEN: _NO_ACCESS,
    sqlite3.SQLITE_READONLY: _NO_ACCESS,
}


def is_busy(error: sqlite3.Error) -> bool:
    return _code(error) == sqlite3.SQLITE_BUSY


def explained(error: sqlite3.Error | OSError, path: Path) -> StoreError:
    if isinstance(error, OSError):
        return StoreError(f"{path} cannot be used ({error.strerror}). {_NO_ACCESS[1]}")
    what, advice = _ADVICE.get(_code(error), ("cannot be used", ""))
    return StoreError(f"{path} {what} ({error}). {advice}".rstrip())


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF  # Without the extended part.
