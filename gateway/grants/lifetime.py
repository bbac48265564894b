"""What time does to stored grants: they expire, go idle, and at last are deleted.

Every worker does this. The one whose statement changes a row records the event.
"""

from collections.abc import Callable, Mapping

from gateway.audit.write.changes import Changes, Event
from gateway.grants.records import LIVE, next_version
from gateway.storage.database import Connection, Database

GRACE = 1.0
"""How long another worker may take to write that a grant was used."""
KEPT_FOR = 7 * 86400

_BATCH = 200
_EXPIRED = f"SELECT id FROM grants WHERE {LIVE} AND expires <= ? LIMIT {_BATCH}"
_IDLE = (
    "SELECT id FROM grants WHERE state = 'active' AND idle IS NOT NULL AND policy IS NOT NULL "
    f"AND idle_since + idle <= ? LIMIT {_BATCH}"
)
_OLD = f"SELECT id FROM grants WHERE ended <= ? ORDER BY ended, id LIMIT {_BATCH}"
_USED = (
    "UPDATE grants SET last_used = ?, "
    "idle_since = CASE WHEN idle_since < ? THEN ? ELSE idle_since END "
    "WHERE id = ? AND (last_used IS NULL OR last_used < ?)"
)


async def note_use(database: Database, uses: Mapping[str, float]) -> None:
    """`uses` has the time of each grant's last use. No other worker needs to hear of it."""
    pairs = list(uses.items())

    def write(batch: list[tuple[str, float]]) -> Callable[[Connection], None]:
        def work(db: Connection) -> None:
            db.lock("grants")
            for id, at in batch:
                db.execute(_USED, (at, at, at, id, at))

        return work

    for start in range(0, len(pairs), _BATCH):
        await database.transaction(write(pairs[start : start + _BATCH]))


async def sweep(database: Database, changes: Changes, now: float, *, idle_too: bool = True) -> bool:
    """Does one batch of what is due, and tells whether there was any."""
    idle_by = now - GRACE if idle_too else 0.0

    def is_due(db: Connection) -> bool:
        due = ((_EXPIRED, now), (_IDLE, idle_by), (_OLD, now - KEPT_FOR))
        return any(db.execute(query, (by,)).fetchone() for query, by in due)

    def work(db: Connection, events: list[Event]) -> None:
        version = next_version(db)
        for state, actor, ended, query, by in (
            ("expired", "clock", now, _EXPIRED, now),
            ("suspended", "idle", None, _IDLE, idle_by),
        ):
            changed = db.execute(
                f"UPDATE grants SET state = ?, ended = ?, version = ? WHERE id IN ({query}) "
                "RETURNING id, tenant",
                (state, ended, version, by),
            )
            events += (Event(f"grant_{state}", actor, *row) for row in changed.fetchall())
        db.execute(f"DELETE FROM grant_labels WHERE grant_id IN ({_OLD})", (now - KEPT_FOR,))
        db.execute(f"DELETE FROM grants WHERE id IN ({_OLD})", (now - KEPT_FOR,))

    if due := await database.read(is_due):
        await changes.commit(work)
    return due
