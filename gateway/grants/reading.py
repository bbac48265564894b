"""One look at the stored grants: what has changed, and whose the new proofs are.

Both come from the same moment, so no change can fall between finding a grant and following it.
"""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from gateway.grants.records import COLUMNS
from gateway.storage.database import Connection

_SELECT = f"SELECT {COLUMNS}, token_hash FROM grants WHERE"
ID, IDENTITY, TOKEN_HASH = 0, 11, -1
MOST_PROOFS = 500


@dataclass(slots=True)
class Questions:
    """Those that one look answers together."""

    hashes: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    failed: bool = True

    @property
    def is_full(self) -> bool:
        return len(self.hashes) + len(self.names) >= MOST_PROOFS


@dataclass(frozen=True, slots=True)
class Reading:
    version: int
    changed: list[Any]
    found: list[Any]
    named: dict[str, Any]


def look(db: Connection, since: int | None, questions: Questions) -> Reading:
    (version,) = db.execute("SELECT n FROM grant_version").fetchone()
    changed, found = [], []
    if since is not None and version > since:
        changed = db.execute(f"{_SELECT} version > ? ORDER BY version", (since,)).fetchall()
    if hashes := list(questions.hashes):
        marks = ", ".join("?" * len(hashes))
        found = db.execute(f"{_SELECT} token_hash IN ({marks})", hashes).fetchall()
    # An ended grant never changes again, so the live one is the last that did.
    newest = f"{_SELECT} identity = ? ORDER BY version DESC LIMIT 1"
    named = {name: db.execute(newest, (name,)).fetchone() for name in questions.names}
    return Reading(version, changed, found, named)
