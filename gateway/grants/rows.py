"""The statements that find and store one grant's row, and list them."""

import json
from collections.abc import Sequence

from gateway.grants.records import (
    BARRED_FOR,
    COLUMNS,
    LIVE,
    STATES,
    GrantError,
    GrantRecord,
    TenantFrozen,
    canonical_identity,
    check_text,
    from_row,
)
from gateway.policy.load.errors import quoted, suggestion
from gateway.storage.database import Connection, Parameter
from gateway.storage.repositories import switches

_SELECT = f"SELECT {COLUMNS} FROM grants WHERE"
_FIELDS = ("tenant", "state", "policy", "identity")


def by_id(db: Connection, id: str) -> GrantRecord | None:
    if not (id.isascii() and id.isalnum()):  # PostgreSQL takes no NUL, even to compare it.
        return None
    row = db.execute(f"{_SELECT} id = ?", (id,)).fetchone()
    return from_row(row) if row else None


def by_key(db: Connection, key: str) -> tuple[GrantRecord, str] | None:
    """The grant, and the digest of what it was made with."""
    query = f"SELECT {COLUMNS}, made_with FROM grants WHERE idempotency = ?"
    row = db.execute(query, (key,)).fetchone()
    return (from_row(row), row[-1]) if row else None


def holder(db: Connection, identity: str) -> GrantRecord | None:
    row = db.execute(f"{_SELECT} identity = ? AND {LIVE}", (identity,)).fetchone()
    return from_row(row) if row else None


def newest(db: Connection, identity: str) -> GrantRecord | None:
    query = f"{_SELECT} identity = ? ORDER BY version DESC LIMIT 1"
    row = db.execute(query, (identity,)).fetchone()
    return from_row(row) if row else None


def check_not_frozen(db: Connection, grant: GrantRecord) -> None:
    """Call it under the lock of `next_version`."""
    if grant.tenant is not None and switches.is_frozen(db, grant.tenant):
        raise TenantFrozen(grant.tenant)


def insert(
    db: Connection, grant: GrantRecord, token_hash: str | None, key: str | None, made_with: str
) -> None:
    values: list[Parameter] = [
        *(grant.id, grant.tenant, grant.policy, json.dumps(grant.params), json.dumps(grant.labels)),
        *(grant.state, grant.created, grant.expires, grant.idle, grant.last_used),
        *(str(grant.source) if grant.source else None, grant.identity, grant.version),
        *(grant.traceparent, grant.suspended_by, token_hash, key, made_with, grant.created),
    ]
    db.execute(
        f"INSERT INTO grants ({COLUMNS}, token_hash, idempotency, made_with, idle_since) "
        f"VALUES ({', '.join('?' * len(values))})",
        values,
    )
    _add_labels(db, grant)


def replace_token(db: Connection, grant: GrantRecord, token_hash: str | None) -> None:
    query = "UPDATE grants SET token_hash = ?, version = ?, traceparent = ? WHERE id = ?"
    db.execute(query, (token_hash, grant.version, grant.traceparent, grant.id))


def save(db: Connection, old: GrantRecord, new: GrantRecord, now: float) -> bool:
    """False if the grant has changed since `old` was read."""
    ended = now if new.has_ended else None
    if new.state == "revoked" and new.is_of_workload:
        ended = now + BARRED_FOR  # Deletion counts from here, and would let the workload back in.
    saved = db.execute(
        "UPDATE grants SET tenant = ?, policy = ?, params = ?, labels = ?, state = ?, expires = ?, "
        "idle = ?, version = ?, ended = ?, traceparent = ?, suspended_by = ? "
        "WHERE id = ? AND version = ?",
        (
            *(new.tenant, new.policy, json.dumps(new.params), json.dumps(new.labels), new.state),
            *(new.expires, new.idle, new.version, ended),
            *(new.traceparent, new.suspended_by, old.id, old.version),
        ),
    ).rowcount
    if not saved:
        return False
    # Not for a longer ttl alone, or a harness's heartbeat would keep an idle grant awake.
    if (new.state, new.policy, new.idle) != (old.state, old.policy, old.idle):
        db.execute("UPDATE grants SET idle_since = ? WHERE id = ?", (now, new.id))
    if new.labels != old.labels:
        db.execute("DELETE FROM grant_labels WHERE grant_id = ?", (new.id,))
        _add_labels(db, new)
    return True


def select(
    db: Connection, tests: Sequence[tuple[str, str]], after: str | None, limit: int, now: float
) -> list[GrantRecord]:
    check_text("after", after or "")
    clauses = ["id > ?"]
    values: list[Parameter] = [after or ""]
    for field, value in tests:
        check_text("a field to select by", field)
        if not value.isprintable():
            raise GrantError(422, f"the value for {quoted(field)} must be printable")
        clause, more = _test(field, value, now)
        clauses.append(clause)
        values += more
    query = f"{_SELECT} {' AND '.join(clauses)} ORDER BY id LIMIT ?"
    return [from_row(row) for row in db.execute(query, [*values, limit]).fetchall()]


def _test(field: str, value: str, now: float) -> tuple[str, Sequence[Parameter]]:
    kind, dot, name = field.partition(".")
    if dot and kind in ("labels", "label"):
        labelled = "id IN (SELECT grant_id FROM grant_labels WHERE name = ? AND value = ?)"
        return labelled, (name, value)
    if field not in _FIELDS:
        hint = suggestion(field, [*_FIELDS, "labels.NAME"])
        raise GrantError(422, f"grants cannot be selected by {quoted(field)}: {hint}")
    if field != "state":
        return f"{field} = ?", (canonical_identity(value) if field == "identity" else value,)
    if value not in STATES:
        raise GrantError(422, f"there is no state {quoted(value)}: {suggestion(value, STATES)}")
    if value == "revoked":
        return "state = 'revoked'", ()
    if value == "expired":
        return f"(state = 'expired' OR ({LIVE} AND expires <= ?))", (now,)
    return "state = ? AND expires > ?", (value, now)


def _add_labels(db: Connection, grant: GrantRecord) -> None:
    for name, value in grant.labels.items():
        query = "INSERT INTO grant_labels (grant_id, name, value) VALUES (?, ?, ?)"
        db.execute(query, (grant.id, name, value))
