"""Lists credentials and switches them, for the admin API and the command line alike."""

import logging
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from difflib import get_close_matches

from gateway.audit.changes import Changes, Event
from gateway.audit.drafts import timestamp
from gateway.credentials.health import Health
from gateway.credentials.keyring import Keyring
from gateway.credentials.switches import Switches
from gateway.logs import event
from gateway.policy.problems import quoted
from gateway.store.database import Connection

_NAME = re.compile(r"\w[\w .:/@+-]{0,127}")
_MOST_NAMED = 10


class UnknownCredential(Exception):
    """No policy has had this name. The message gives the nearest."""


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
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Switched:
    name: str
    disabled: bool
    changed: bool


class Switchboard:
    """Every method may raise StoreError.

    `credentials` are those of this process's grants, if it serves any. `loaded` gives the names in
    its policies, whether or not a grant has them yet.
    """

    def __init__(
        self,
        switches: Switches,
        changes: Changes,
        credentials: Keyring | None = None,
        clock: Callable[[], float] = time.time,
        *,
        loaded: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self._switches = switches
        self._changes = changes
        self._credentials = credentials
        self._clock = clock
        self._loaded = loaded

    async def statuses(self) -> list[CredentialStatus]:
        """This process's credentials, and those that only another or an earlier policy has."""
        if self._credentials is not None:
            await self._credentials.problems()
        names = await self._switches.names()
        await self._switches.read()
        found = {name: CredentialStatus(name, "unknown") for name in names}
        found |= {name: CredentialStatus(name, "unused") for name in self._loaded()}
        found |= {row.name: self._status(row) for row in self._health()}
        for name, disabling in self._switches.disabled.items():
            found[name] = replace(
                found.get(name) or CredentialStatus(name, "unknown"),
                health="disabled",
                disabled_by=disabling.actor,
                disabled_at=timestamp(disabling.time),
            )
        return [found[name] for name in sorted(found)]

    async def disable(self, name: str, actor: str, *, force: bool = False) -> Switched:
        """Raises UnknownCredential, unless `force` vouches for a name that is yet to be used."""
        if not force:
            await self._require(name, " To disable it all the same, use --force.")
        elif not _NAME.fullmatch(name):
            raise UnknownCredential(f"no policy can name a credential {quoted(name)}.")
        return await self._switch(name, actor, disabled=True)

    async def enable(self, name: str, actor: str) -> Switched:
        """Raises UnknownCredential."""
        await self._require(name)
        return await self._switch(name, actor, disabled=False)

    async def _switch(self, name: str, actor: str, *, disabled: bool) -> Switched:
        switches, what = self._switches, "credential_disabled" if disabled else "credential_enabled"

        def work(db: Connection, events: list[Event]) -> bool:
            if switches.disable(db, name, actor) if disabled else switches.enable(db, name):
                events.append(Event(what, actor, fields={"credential": name}))
            return bool(events)

        changed = await self._changes.commit(work)
        await switches.refresh()
        if changed:
            event(logging.INFO, what, credential=name, actor=actor)
        return Switched(name, disabled, changed)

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
