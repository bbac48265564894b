"""The table `repeats`: the requests that `once` covers, and their stored responses.

A row is `claimed`, then `sending`, then `kept` or `unknown`. In the first two states its process
keeps moving `alive_until`, which is how the others tell a slow request from a dead process.
"""

from typing import NamedTuple

from gateway.storage.database import Connection

type Owner = tuple[str, str]
"""A row's key, and the id of the request that has locked it."""
type Lease = tuple[float, float]
"""`alive_until` and `expires`."""

_OPEN = "WHERE key = ? AND request_id = ? AND state IN ('claimed', 'sending')"


class IdempotencyRow(NamedTuple):
    fingerprint: str
    request_id: str
    state: str
    alive_until: float
    expires: float
    why: str | None
    sealed: bytes | None


def current(db: Connection, key: str, now: float) -> IdempotencyRow | None:
    """The row, unless its time is over or its process died before it sent anything."""
    query = f"SELECT {', '.join(IdempotencyRow._fields)} FROM repeats WHERE key = ?"
    if (found := db.execute(query, (key,)).fetchone()) is None:
        return None
    row = IdempotencyRow(*found)
    abandoned = row.state == "claimed" and row.alive_until <= now
    return None if abandoned or row.expires <= now else row


def claim(db: Connection, owner: Owner, fingerprint: str, lease: Lease) -> None:
    db.execute(
        "INSERT INTO repeats (key, request_id, fingerprint, state, alive_until, expires) "
        "VALUES (?, ?, ?, 'claimed', ?, ?) ON CONFLICT (key) DO UPDATE SET "
        "fingerprint = excluded.fingerprint, request_id = excluded.request_id, state = 'claimed', "
        "alive_until = excluded.alive_until, expires = excluded.expires, why = NULL, sealed = NULL",
        (*owner, fingerprint, *lease),
    )


def renew(db: Connection, owner: Owner, lease: Lease) -> None:
    db.execute(f"UPDATE repeats SET alive_until = ?, expires = ? {_OPEN}", (*lease, *owner))


def mark_sending(db: Connection, owner: Owner, lease: Lease) -> bool:
    query = f"UPDATE repeats SET state = 'sending', alive_until = ?, expires = ? {_OPEN}"
    return db.execute(query, (*lease, *owner)).rowcount > 0


def finish(db: Connection, owner: Owner, expires: float, outcome: bytes | str) -> None:
    """`outcome` is the encrypted response, or why there is none."""
    values = ("unknown", outcome, None) if isinstance(outcome, str) else ("kept", None, outcome)
    query = f"UPDATE repeats SET state = ?, why = ?, sealed = ?, expires = ? {_OPEN}"
    db.execute(query, (*values, expires, *owner))


def release(db: Connection, owner: Owner) -> None:
    db.execute(f"DELETE FROM repeats {_OPEN}", owner)


def delete_some_expired(db: Connection, now: float) -> int:
    # The outer test is for a row that is taken again while this waits for it.
    some = "SELECT key FROM repeats WHERE expires <= ? LIMIT 50"
    query = f"DELETE FROM repeats WHERE expires <= ? AND key IN ({some})"
    return db.execute(query, (now, now)).rowcount
