"""The kill switch's tables: `credential_switches` for all tenants, `tenant_switches` for one."""

from collections.abc import Iterable
from dataclasses import dataclass

from gateway.storage.database import Connection
from gateway.storage.repositories import grants

FREEZE = ""
"""In place of a credential's name: the switch for all that a tenant does."""

_ADD = "INSERT INTO credential_switches (name) VALUES (?) ON CONFLICT (name) DO NOTHING"
_SET = (
    "UPDATE credential_switches SET disabled_by = ?, disabled_at = ?, name_only = 0 WHERE name = ?"
)
_ADD_TENANT = "INSERT INTO tenant_switches (tenant, name) VALUES (?, ?) ON CONFLICT DO NOTHING"
_SET_TENANT = (
    "UPDATE tenant_switches SET disabled_by = ?, disabled_at = ? WHERE tenant = ? AND name = ?"
)


@dataclass(frozen=True, slots=True)
class Disabling:
    actor: str
    time: float
    name_only: bool = False
    """Other names for the same secret go on working."""


def disabled(db: Connection) -> dict[str | None, dict[str, Disabling]]:
    """By tenant and name. None stands for all tenants."""
    rows = db.execute(
        "SELECT NULL, name, disabled_by, disabled_at, name_only FROM credential_switches "
        "WHERE disabled_by IS NOT NULL UNION ALL "
        "SELECT tenant, name, disabled_by, disabled_at, 0 FROM tenant_switches "
        "WHERE disabled_by IS NOT NULL"
    )
    found: dict[str | None, dict[str, Disabling]] = {}
    for tenant, name, actor, at, name_only in rows.fetchall():
        found.setdefault(tenant, {})[name] = Disabling(actor, at, bool(name_only))
    return found


def is_frozen(db: Connection, tenant: str) -> bool:
    query = (
        "SELECT 1 FROM tenant_switches WHERE tenant = ? AND name = ? AND disabled_by IS NOT NULL"
    )
    return db.execute(query, (tenant, FREEZE)).fetchone() is not None


def disable(db: Connection, name: str, tenant: str | None, actor: str, now: float) -> bool:
    key = (name,) if tenant is None else (tenant, name)
    if name == FREEZE:
        grants.lock(db)  # So no grant is made between `is_frozen` and its commit.
    db.execute(_ADD if tenant is None else _ADD_TENANT, key)
    update = f"{_SET} AND (disabled_by IS NULL OR name_only = 1)"
    if tenant is not None:
        update = f"{_SET_TENANT} AND disabled_by IS NULL"
    return db.execute(update, (actor, now, *key)).rowcount > 0


def enable(db: Connection, name: str, tenant: str | None) -> bool:
    key = (name,) if tenant is None else (tenant, name)
    update = f"{_SET if tenant is None else _SET_TENANT} AND disabled_by IS NOT NULL"
    return db.execute(update, (None, None, *key)).rowcount > 0


def names(db: Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT name FROM credential_switches").fetchall()}


def tenants(db: Connection) -> set[str]:
    return {name for (name,) in db.execute("SELECT tenant FROM tenant_switches").fetchall()}


def knows_tenant(db: Connection, tenant: str) -> bool:
    return any(
        db.execute(f"SELECT 1 FROM {table} WHERE tenant = ? LIMIT 1", (tenant,)).fetchone()
        for table in ("tenant_switches", "grants", "admin_tokens")
    )


def add(db: Connection, names: Iterable[str], tenants: Iterable[str]) -> None:
    for name in sorted(names):
        db.execute(_ADD, (name,))
    for tenant in sorted(tenants):
        db.execute(_ADD_TENANT, (tenant, FREEZE))
