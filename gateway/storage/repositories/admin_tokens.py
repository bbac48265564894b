"""The table `admin_tokens`, which has only the hash of each token."""

from typing import NamedTuple

from gateway.storage.database import Connection, Parameter


class AdminTokenRow(NamedTuple):
    id: str
    name: str
    role: str
    tenant: str | None
    created: float
    created_by: str
    expires: float | None
    revoked: float | None = None


_COLUMNS = ", ".join(AdminTokenRow._fields)


def lock(db: Connection) -> None:
    db.lock("admin_tokens")


def by_hash(db: Connection, token_hash: str) -> AdminTokenRow | None:
    return next(iter(_select(db, "token_hash = ?", token_hash)), None)


def active_named(db: Connection, name: str, now: float) -> list[AdminTokenRow]:
    active = "revoked IS NULL AND (expires IS NULL OR expires > ?)"
    return _select(db, f"name = ? AND {active} ORDER BY id", name, now)


def by_id_or_name(db: Connection, which: str) -> list[AdminTokenRow]:
    return _select(db, "? IN (id, name) ORDER BY id", which)


def page(db: Connection, after: str, limit: int) -> list[AdminTokenRow]:
    return _select(db, "id > ? ORDER BY id LIMIT ?", after, limit)


def insert(db: Connection, row: AdminTokenRow, token_hash: str) -> None:
    query = f"INSERT INTO admin_tokens ({_COLUMNS}, token_hash) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(query, (*row, token_hash))


def revoke(db: Connection, id: str, now: float) -> None:
    db.execute("UPDATE admin_tokens SET revoked = ? WHERE id = ?", (now, id))


def delete_ended(db: Connection, before: float) -> None:
    db.execute("DELETE FROM admin_tokens WHERE COALESCE(revoked, expires) < ?", (before,))


def _select(db: Connection, where: str, *values: Parameter) -> list[AdminTokenRow]:
    found = db.execute(f"SELECT {_COLUMNS} FROM admin_tokens WHERE {where}", values)
    return [AdminTokenRow(*row) for row in found.fetchall()]
