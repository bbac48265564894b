"""The kill switch: which credentials are disabled, for every process that shares the database.

A request is checked against the last reading of the table, so it costs no round trip.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gateway.logs import event
from gateway.model import Denial, Reason
from gateway.store.database import Connection, Database
from gateway.store.errors import StoreError

_INTERVAL = 0.2
_TRUSTED_FOR = 1.0

_NOTE = "INSERT INTO credential_switches (name) VALUES (?) ON CONFLICT (name) DO NOTHING"
_SET = "UPDATE credential_switches SET disabled_by = ?, disabled_at = ? WHERE name = ?"
_DISABLED = (
    "SELECT name, disabled_by, disabled_at FROM credential_switches WHERE disabled_by IS NOT NULL"
)


@dataclass(frozen=True, slots=True)
class Disabling:
    actor: str
    time: float


class Switches:
    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self.disabled: Mapping[str, Disabling] = {}
        self.readable = True
        self._database = database
        self._clock = clock
        self._on_change: Callable[[], None] = lambda: None
        self._read_at = float("-inf")
        self._reading: asyncio.Task[None] | None = None
        self._cause: str | None = None
        self._misses = 0

    def check(self, name: str) -> None:
        """Raises Denial if the credential is disabled, or if that can no longer be told."""
        if name in self.disabled:
            detail = f"an operator has disabled the credential {name}; trying again will not help"
            raise Denial(Reason.CREDENTIAL_DISABLED, detail)
        if not self.readable:
            raise _unconfirmed(name)

    async def confirm(self, name: str) -> None:
        """As `check`, but a process that was suspended or starved first reads the table again."""
        if self.readable and not 0 <= self._clock() - self._read_at < _TRUSTED_FOR:
            asked = self._clock()
            for _ in range(round(_TRUSTED_FOR / _INTERVAL)):
                await asyncio.wait([self._read_soon()], timeout=_INTERVAL)
                if asked - _TRUSTED_FOR < self._read_at <= self._clock():
                    break
            else:
                raise _unconfirmed(name)
        self.check(name)

    async def read(self) -> None:
        """Raises StoreError."""
        began = self._clock()
        rows = await self._database.read(lambda db: db.execute(_DISABLED).fetchall())
        disabled = {name: Disabling(actor, at) for name, actor, at in rows}
        changed = disabled.keys() != self.disabled.keys() or not self.readable
        if not self.readable:
            event(logging.INFO, "store_recovered")
        self.disabled, self.readable = disabled, True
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

    def disable(self, db: Connection, name: str, actor: str) -> bool:
        """Whether it was enabled until now. Call `refresh` after the commit."""
        db.execute(_NOTE, (name,))
        update = f"{_SET} AND disabled_by IS NULL"
        return db.execute(update, (actor, self._clock(), name)).rowcount > 0

    def enable(self, db: Connection, name: str) -> bool:
        """Whether it was disabled until now. Call `refresh` after the commit."""
        return db.execute(f"{_SET} AND disabled_by IS NOT NULL", (None, None, name)).rowcount > 0

    async def names(self) -> set[str]:
        """Every name that has a switch. Raises StoreError."""
        query = "SELECT name FROM credential_switches"
        rows = await self._database.read(lambda db: db.execute(query).fetchall())
        return {name for (name,) in rows}

    async def note(self, names: Iterable[str]) -> None:
        """Give each name a switch, so that any process can tell it from a typing error."""

        def work(db: Connection) -> None:
            for name in new:
                db.execute(_NOTE, (name,))

        if new := sorted(set(names) - await self.names()):
            await self._database.transaction(work)

    def _read_soon(self) -> asyncio.Task[None]:
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self.refresh())
        return self._reading

    async def refresh(self) -> None:
        try:
            await self.read()
        except StoreError as error:
            self._cause = str(error)


def _unconfirmed(name: str) -> Denial:
    detail = f"the gateway cannot tell whether the credential {name} is disabled; try again shortly"
    return Denial(Reason.STORE_UNAVAILABLE, detail)
