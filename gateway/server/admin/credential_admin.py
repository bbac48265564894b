"""Lists and switches credentials and tenants, for the admin API and the command line alike."""

import logging
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches

from gateway.audit.write.changes import Changes, Event
from gateway.audit.write.encoding import timestamp
from gateway.core.logs import event
from gateway.credentials.credentials import Keyring
from gateway.credentials.disabled import ANY_TENANT, Disabled, sharing
from gateway.credentials.health import Health
from gateway.credentials.kill_switch import KillSwitch
from gateway.policy.eval.credential import Credential
from gateway.policy.load.errors import quoted
from gateway.policy.load.params import TENANT
from gateway.storage.database import Connection
from gateway.storage.repositories.switches import FREEZE

_NAME = re.compile(r"\w[\w .:/@+-]{0,127}")
_MOST_NAMED = 10


class UnknownName(Exception):
    reason: str


class UnknownCredential(UnknownName):
    """No policy has had this name. The message gives the nearest."""

    reason = "unknown_credential"


class UnknownTenant(UnknownName):
    reason = "unknown_tenant"


@dataclass(frozen=True, slots=True)
class CredentialStatus:
    name: str
    health: str
    source: str | None = None
    age_seconds: int | None = None
    expires_at: str | None = None
    fingerprint: str | None = None
    disabled_by: str | None = None
    disabled_at: str | None = None
    disabled_for: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Switched:
    name: str
    disabled: bool
    changed: bool
    same_secret: tuple[str, ...] = ()
    """The other names that read its secret, and so are stopped with it."""


@dataclass(frozen=True, slots=True)
class TenantSwitched:
    name: str
    frozen: bool
    changed: bool


@dataclass(frozen=True, slots=True)
class FrozenTenant:
    name: str
    frozen_by: str
    frozen_at: str


class CredentialAdmin:
    """Every method may raise StoreError.

    `credentials` are those of this process's grants, if it serves any. `loaded` gives the names in
    its policies, whether or not a grant has them yet, and `bound` the credentials themselves.
    """

    def __init__(
        self,
        switches: KillSwitch,
        changes: Changes,
        credentials: Keyring | None = None,
        clock: Callable[[], float] = time.time,
        *,
        loaded: Callable[[], Collection[str]] = tuple,
        bound: Callable[[], Collection[Credential]] = tuple,
    ) -> None:
        self._switches = switches
        self._changes = changes
        self._credentials = credentials
        self._clock = clock
        self._loaded = loaded
        self._bound = bound

    async def statuses(self) -> list[CredentialStatus]:
        """This process's credentials, and those that only another or an earlier policy has."""
        if self._credentials is not None:
            await self._credentials.problems()
        names = await self._switches.names()
        await self._switches.read()
        found = {name: CredentialStatus(name, "unknown") for name in names}
        found |= {name: CredentialStatus(name, "unused") for name in self._loaded()}
        found |= {row.name: self._status(row) for row in self._health()}
        for name, switch in self._stopped(None).items():
            if name != switch and name in found:
                problem = f"it reads the secret of {switch}, which is disabled"
                found[name] = replace(found[name], health="disabled", problem=problem)
        for tenant, switches in sorted(self._switches.of_tenants.items()):
            for name in switches.keys() - {FREEZE}:
                status = found.get(name) or CredentialStatus(name, "unknown")
                found[name] = replace(status, disabled_for=(*status.disabled_for, tenant))
        for name, disabling in self._switches.disabled.items():
            found[name] = replace(
                found.get(name) or CredentialStatus(name, "unknown"),
                health="disabled",
                disabled_by=disabling.actor,
                disabled_at=timestamp(disabling.time),
            )
        return [found[name] for name in sorted(found)]

    async def disable(
        self, name: str, actor: str, *, tenant: str | None = None, force: bool = False
    ) -> Switched:
        """Raises UnknownName, unless `force` vouches for a name that is yet to be used."""
        if not force:
            await self._require(name, " To disable it all the same, use --force.")
        elif not _NAME.fullmatch(name):
            raise UnknownCredential(f"no policy can name a credential {quoted(name)}.")
        await self._require_tenant(tenant, force=force)
        changed = await self._switch("credential_disabled", name, tenant, actor, off=True)
        loaded = self._bound()
        these = (each for each in loaded if each.name == name)
        others = sharing(these, loaded, tenant or ANY_TENANT).keys() - {name}
        return Switched(name, True, changed, tuple(sorted(others)))

    async def enable(self, name: str, actor: str, *, tenant: str | None = None) -> Switched:
        """Raises UnknownName. Another switch may keep the credential `disabled`."""
        await self._require(name)
        await self._require_tenant(tenant)
        changed = await self._switch("credential_enabled", name, tenant, actor, off=False)
        return Switched(name, name in (*self._switches.disabled, *self._stopped(tenant)), changed)

    async def freeze(self, tenant: str, actor: str, *, force: bool = False) -> TenantSwitched:
        """Raises UnknownTenant, unless `force` vouches for one that is yet to be seen."""
        await self._require_tenant(tenant, force=force)
        changed = await self._switch("tenant_frozen", FREEZE, tenant, actor, off=True)
        return TenantSwitched(tenant, True, changed)

    async def thaw(self, tenant: str, actor: str) -> TenantSwitched:
        """Raises UnknownTenant."""
        await self._require_tenant(tenant)
        changed = await self._switch("tenant_thawed", FREEZE, tenant, actor, off=False)
        return TenantSwitched(tenant, False, changed)

    async def frozen(self) -> list[FrozenTenant]:
        await self._switches.read()
        return [
            FrozenTenant(tenant, freeze.actor, timestamp(freeze.time))
            for tenant, switches in sorted(self._switches.of_tenants.items())
            if (freeze := switches.get(FREEZE))
        ]

    async def _switch(
        self, what: str, name: str, tenant: str | None, actor: str, *, off: bool
    ) -> bool:
        switches, fields = self._switches, {} if name == FREEZE else {"credential": name}

        def work(db: Connection, events: list[Event]) -> bool:
            if (
                switches.disable(db, name, actor, tenant)
                if off
                else switches.enable(db, name, tenant)
            ):
                events.append(Event(what, actor, None, tenant, fields))
            return bool(events)

        changed = await self._changes.commit(work)
        await switches.refresh()
        if changed:
            event(
                logging.INFO, what, **fields, **({"tenant": tenant} if tenant else {}), actor=actor
            )
        return changed

    def _stopped(self, tenant: str | None) -> dict[str, str]:
        return Disabled(self._switches, self._bound).among(self._bound(), tenant or ANY_TENANT)

    async def _require_tenant(self, tenant: str | None, *, force: bool = False) -> None:
        if tenant is None:
            return
        if mismatch := TENANT.mismatch(tenant):
            raise UnknownTenant(f"{quoted(tenant)} cannot be a tenant: {mismatch}.")
        if not force and not await self._switches.knows_tenant(tenant):
            raise UnknownTenant(
                f"no grant, token or policy has the tenant {quoted(tenant)}, so nothing was "
                "changed. To stop a tenant before its first grant, use --force."
            )

    def _health(self) -> list[Health]:
        return [] if self._credentials is None else self._credentials.health()

    def _status(self, row: Health) -> CredentialStatus:
        left = row.expires_in
        return CredentialStatus(
            name=row.name,
            health=row.health,
            source=row.source,
            age_seconds=None if row.age is None else int(row.age),
            expires_at=None if left is None else timestamp(self._clock() + left),
            fingerprint=row.fingerprint,
            problem=row.problem,
        )

    async def _require(self, name: str, advice: str = "") -> None:
        known = await self._switches.names() | {row.name for row in self._health()}
        if name not in known:
            raise UnknownCredential(
                f"no policy has had a credential named {quoted(name)}, so nothing was changed. "
                f"{_nearest(name, known)}{advice}"
            )


def _nearest(name: str, known: Collection[str]) -> str:
    by_lower = {each.lower(): each for each in known}
    if near := get_close_matches(name[:128].lower(), by_lower, n=1):
        return f"Did you mean {by_lower[near[0]]!r}?"
    if not known:
        return "No policy has had any."
    more = ", ..." * (len(known) > _MOST_NAMED)
    return f"The names are {', '.join(sorted(known)[:_MOST_NAMED])}{more}."
