"""The kill switch: which credentials are disabled and which tenants are frozen.

It holds for every process that shares the database. A request is checked against the last reading
of the tables, which a `Poller` keeps less than a second old. If they cannot be read, every request
that needs a credential is denied.
"""

import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress

from gateway.core.errors import Denial, Reason
from gateway.storage.database import Connection, Database
from gateway.storage.errors import StoreError
from gateway.storage.poller import Poller
from gateway.storage.repositories import switches
from gateway.storage.repositories.switches import FREEZE, Disabling


class KillSwitch:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.disabled: Mapping[str, Disabling] = {}
        self.of_tenants: Mapping[str, Mapping[str, Disabling]] = {}
        """What is disabled for single tenants, by tenant and name."""
        self._database = database
        self._clock = clock
        self._poller = Poller[None]("store", lambda _: self._update(), clock, timeout=1.0)

    @property
    def readable(self) -> bool:
        return self._poller.readable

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
        await self._poller.catch_up()
        self.check_tenant(tenant)

    def check(self, name: str) -> None:
        """Raises Denial if the credential is disabled, or if that can no longer be told."""
        if name in self.disabled:
            raise disabled(name, name)
        if not self.readable:
            raise _unconfirmed(name)

    async def confirm(self, name: str) -> None:
        """As `check`, but a process that was suspended or starved first reads the table again."""
        if not await self._poller.catch_up():
            raise _unconfirmed(name)
        self.check(name)

    async def read(self) -> None:
        """Raises StoreError."""
        await self._poller.read()

    async def refresh(self) -> None:
        with suppress(StoreError):
            await self.read()

    async def watch(self, on_change: Callable[[], None]) -> None:
        """Until cancelled, call `on_change` whenever `check` would answer differently."""
        await self._poller.run(on_change)

    def disable(self, db: Connection, name: str, actor: str, tenant: str | None = None) -> bool:
        """Whether it was enabled until now. Call `refresh` after the commit."""
        return switches.disable(db, name, tenant, actor, self._clock())

    def enable(self, db: Connection, name: str, tenant: str | None = None) -> bool:
        """Whether it was disabled until now. Call `refresh` after the commit."""
        return switches.enable(db, name, tenant)

    async def knows_tenant(self, tenant: str) -> bool:
        """Whether a policy, a grant or a token has had it. Raises StoreError."""
        return await self._database.read(lambda db: switches.knows_tenant(db, tenant))

    async def names(self) -> set[str]:
        """Every name that has a switch. Raises StoreError."""
        return await self._database.read(switches.names)

    async def note(self, names: Iterable[str], tenants: Iterable[str] = ()) -> None:
        """Give each name a switch, so that any process can tell it from a typing error."""
        new_tenants = set(tenants) - await self._database.read(switches.tenants)
        new_names = set(names) - await self.names()
        if new_names or new_tenants:
            await self._database.transaction(lambda db: switches.add(db, new_names, new_tenants))

    async def _update(self) -> None:
        found = await self._database.read(switches.disabled)
        of_all, of_tenants = found.get(None, {}), {k: v for k, v in found.items() if k is not None}
        if (of_all, of_tenants) != (self.disabled, self.of_tenants):
            self.disabled, self.of_tenants = of_all, of_tenants
            self._poller.on_change()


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
