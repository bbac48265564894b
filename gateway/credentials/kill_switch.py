"""The kill switch: which credentials are disabled and which tenants are frozen.

It holds for every process that shares the database. A request is checked against the last reading
of the tables, so it costs no round trip.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gateway.core.logs import event
from gateway.core.values import Denial, Reason
from gateway.storage.database import Connection, Database
from gateway.storage.errors import StoreError

_INTERVAL = 0.2
_TRUSTED_FOR = 1.0

_NOTE = "INSERT INTO credential_switches (name) VALUES (?) ON CONFLICT (name) DO NOTHING"
_SET = (
    "UPDATE credential_switches SET disabled_by = ?, disabled_at = ?, name_only = 0 WHERE name = ?"
)
_NOTE_TENANT = "INSERT INTO tenant_switches (tenant, name) VALUES (?, ?) ON CONFLICT DO NOTHING"
_SET_TENANT = (
    "UPDATE tenant_switches SET disabled_by = ?, disabled_at = ? WHERE tenant = ? AND name = ?"
)
_DISABLED = (
    "SELECT NULL, name, disabled_by, disabled_at, name_only FROM credential_switches "
    "WHERE disabled_by IS NOT NULL UNION ALL "
    "SELECT tenant, name, disabled_by, disabled_at, 0 FROM tenant_switches "
    "WHERE disabled_by IS NOT NULL"
)
_KNOWN_TENANT = " UNION ALL ".join(
    f"SELECT 1 WHERE EXISTS (SELECT 1 FROM {table} WHERE tenant = ?)"
    for table in ("tenant_switches", "grants", "admin_tokens")
)
FREEZE = ""
"""In place of a credential's name: the switch for all that a tenant does."""


@dataclass(frozen=True, slots=True)
class Disabling:
    actor: str
    time: float
    name_only: bool = False
    """Other names for the same secret go on working."""


class KillSwitch:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.disabled: Mapping[str, Disabling] = {}
        self.of_tenants: Mapping[str, Mapping[str, Disabling]] = {}
        """What is disabled for single tenants, by tenant and name."""
        self.readable = True
        self._database = database
        self._clock = clock
        self._on_change: Callable[[], None] = lambda: None
        self._read_at = float("-inf")
        self._reading: asyncio.Task[None] | None = None
        self._cause: str | None = None
        self._misses = 0

    def is_frozen(self, tenant: str) -> bool:
        return FREEZE in self.of_tenants.get(tenant, ())

    def disabled_for(self, tenant: str) -> set[str]:
        return {*self.disabled, *self.of_tenants.get(tenant, ())}

    def secrets_disabled_for(self, tenant: str) -> set[str]:
        """Those of `disabled_for` that stop their secret under every name."""
        of_all = (name for name, each in self.disabled.items() if not each.name_only)
        return {*of_all, *self.of_tenants.get(tenant, ())}

    def check_tenant(self, tenant: str) -> None:
        """Raises Denial if it is frozen."""
        if self.is_frozen(tenant):
            raise frozen()

    async def confirm_tenant(self, tenant: str) -> None:
        if self._is_stale():
            await self._catch_up()
        self.check_tenant(tenant)

    def check(self, name: str) -> None:
        """Raises Denial if the credential is disabled, or if that can no longer be told."""
        if name in self.disabled:
            raise disabled(name, name)
        if not self.readable:
            raise _unconfirmed(name)

    async def confirm(self, name: str) -> None:
        """As `check`, but a process that was suspended or starved first reads the table again."""
        if self._is_stale() and not await self._catch_up():
            raise _unconfirmed(name)
        self.check(name)

    async def read(self) -> None:
        """Raises StoreError."""
        began = self._clock()
        rows = await self._database.read(lambda db: db.execute(_DISABLED).fetchall())
        found: dict[str | None, dict[str, Disabling]] = {}
        for tenant, name, actor, at, name_only in rows:
            found.setdefault(tenant, {})[name] = Disabling(actor, at, bool(name_only))
        of_all, of_tenants = found.get(None, {}), {k: v for k, v in found.items() if k is not None}
        changed = (of_all, of_tenants) != (self.disabled, self.of_tenants) or not self.readable
        if not self.readable:
            event(logging.INFO, "store_recovered")
        self.disabled, self.of_tenants, self.readable = of_all, of_tenants, True
        self._read_at, self._misses, self._cause = began, 0, None
        if changed:
            self._on_change()

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Until cancelled, call `on_change` whenever `check` would answer differently."""
        self._on_change = on_change
        try:
            while True:
                # Turns are counted, not seconds: a stall of this process is not the store's fault.
                self._misses += 1
                self._read_soon()
                await asyncio.sleep(_INTERVAL)
                if self.readable and self._misses * _INTERVAL >= _TRUSTED_FOR:
                    self.readable = False
                    cause = self._cause or "the database does not answer. Check its disk or server."
                    event(logging.ERROR, "store_unavailable", cause=cause)
                    on_change()
        finally:
            if self._reading is not None:
                self._reading.cancel()

    def disable(self, db: Connection, name: str, actor: str, tenant: str | None = None) -> bool:
        """Whether it was enabled until now. Call `refresh` after the commit."""
        key = (name,) if tenant is None else (tenant, name)
        if name == FREEZE:
            db.lock("grants")  # So no grant is made between `is_stored_frozen` and its commit.
        db.execute(_NOTE if tenant is None else _NOTE_TENANT, key)
        update = f"{_SET} AND (disabled_by IS NULL OR name_only = 1)"
        if tenant is not None:
            update = f"{_SET_TENANT} AND disabled_by IS NULL"
        return db.execute(update, (actor, self._clock(), *key)).rowcount > 0

    def enable(self, db: Connection, name: str, tenant: str | None = None) -> bool:
        """Whether it was disabled until now. Call `refresh` after the commit."""
        key = (name,) if tenant is None else (tenant, name)
        update = f"{_SET if tenant is None else _SET_TENANT} AND disabled_by IS NOT NULL"
        return db.execute(update, (None, None, *key)).rowcount > 0

    async def knows_tenant(self, tenant: str) -> bool:
        """Whether a policy, a grant or a token has had it. Raises StoreError."""
        found = await self._database.read(
            lambda db: db.execute(_KNOWN_TENANT, (tenant,) * 3).fetchall()
        )
        return bool(found)

    async def names(self) -> set[str]:
        """Every name that has a switch. Raises StoreError."""
        query = "SELECT name FROM credential_switches"
        rows = await self._database.read(lambda db: db.execute(query).fetchall())
        return {name for (name,) in rows}

    async def note(self, names: Iterable[str], tenants: Iterable[str] = ()) -> None:
        """Give each name a switch, so that any process can tell it from a typing error."""

        def work(db: Connection) -> None:
            for name in new:
                db.execute(_NOTE, (name,))
            for tenant in unknown:
                db.execute(_NOTE_TENANT, (tenant, FREEZE))

        query = "SELECT tenant FROM tenant_switches"
        noted = await self._database.read(lambda db: db.execute(query).fetchall())
        unknown = sorted(set(tenants) - {tenant for (tenant,) in noted})
        new = sorted(set(names) - await self.names())
        if new or unknown:
            await self._database.transaction(work)

    def _is_stale(self) -> bool:
        return self.readable and not 0 <= self._clock() - self._read_at < _TRUSTED_FOR

    async def _catch_up(self) -> bool:
        asked = self._clock()
        for _ in range(round(_TRUSTED_FOR / _INTERVAL)):
            await asyncio.wait([self._read_soon()], timeout=_INTERVAL)
            if asked - _TRUSTED_FOR < self._read_at <= self._clock():
                return True
        return False

    def _read_soon(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self.refresh())
        return self._reading

    async def refresh(self) -> None:
        try:
            await self.read()
        except StoreError as error:
            self._cause = str(error)


def is_stored_frozen(db: Connection, tenant: str) -> bool:
    query = (
        "SELECT 1 FROM tenant_switches WHERE tenant = ? AND name = ? AND disabled_by IS NOT NULL"
    )
    return db.execute(query, (tenant, FREEZE)).fetchone() is not None


def frozen() -> Denial:
    detail = "an operator has frozen this sandbox's tenant; trying again will not help"
    return Denial(Reason.TENANT_FROZEN, detail)


def disabled(name: str, switch: str) -> Denial:
    """The other name is left out, since it may be from another tenant's policy."""
    what = "the credential" if name == switch else "the secret of the credential"
    detail = f"an operator has disabled {what} {name}; trying again will not help"
    return Denial(Reason.CREDENTIAL_DISABLED, detail)


def _unconfirmed(name: str) -> Denial:
    detail = f"the gateway cannot tell whether the credential {name} is disabled; try again shortly"
    return Denial(Reason.STORE_UNAVAILABLE, detail)
