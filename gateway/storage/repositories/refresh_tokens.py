"""The table `refresh_tokens`: encrypted OAuth tokens, and a lease on the right to refresh them."""

from gateway.storage.database import Connection

LAPSED = "lapsed"
"""In place of a holder whose lease has run out, and who may still come back to it."""


def get(db: Connection, key: str) -> tuple[bytes | None, str | None, float, int]:
    """The encrypted tokens, the lease's holder and end, and the tokens' version."""
    query = "SELECT sealed, holder, held_until, version FROM refresh_tokens WHERE key = ?"
    return db.execute(query, (key,)).fetchone() or (None, None, 0.0, 0)


def set_lease(db: Connection, key: str, holder: str, until: float) -> None:
    """The caller has locked `key`."""
    db.execute(
        "INSERT INTO refresh_tokens (key, holder, held_until, version) VALUES (?, ?, ?, 0) "
        "ON CONFLICT (key) DO UPDATE "
        "SET holder = excluded.holder, held_until = excluded.held_until",
        (key, holder, until),
    )


def extend_lease(db: Connection, key: str, holder: str, until: float) -> None:
    db.lock(key)
    db.execute(
        "UPDATE refresh_tokens SET holder = ?, held_until = ? WHERE key = ? AND holder IN (?, ?)",
        (holder, until, key, holder, LAPSED),
    )


def release(db: Connection, key: str, holder: str, version: int, tokens: bytes | None) -> None:
    """Gives the lease up, and stores `tokens` unless later ones than `version` are there."""
    db.lock(key)
    if tokens:
        db.execute(
            "UPDATE refresh_tokens SET sealed = ?, version = version + 1 "
            "WHERE key = ? AND (version = ? OR holder = ?)",
            (tokens, key, version, holder),
        )
    db.execute(
        "UPDATE refresh_tokens SET holder = NULL, held_until = NULL "
        "WHERE key = ? AND holder IN (?, ?)",
        (key, holder, LAPSED),
    )
