"""What every source is given, and what it offers.

A Reader looks on this machine, and is asked for every request. A Minter asks a service, and
only the cache has it fetch: never twice at once, and first for a request that has been recorded.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from gateway.credentials.sources.http import Http, Reply, Requester, Send
from gateway.policy.eval.credential import Source
from gateway.policy.load.reserved import Reserved

if TYPE_CHECKING:
    from gateway.credentials.sources.vault_session import VaultSession
    from gateway.storage.database import Database
    from gateway.storage.encryption import Encryptor


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class IssuedSecret:
    """What a service gave."""

    value: bytes
    lifetime: float | None = None
    """Seconds from when the fetch began. None has it fetched again every few seconds."""
    parts: Mapping[str, bytes] = field(default_factory=dict)
    """What goes out together with the value, such as AWS's key id and session token."""
    used: tuple[bytes, ...] = ()
    """Secrets made or spent in minting. What `SourceContext.secret` gave need not be listed."""
    handle: object = None
    """The minter's own, for renewing and revoking."""


type Check = Callable[[Source, Callable[[], Requester], str, str, Send], Awaitable[Reply]]


async def _no_cache(_source: Source) -> bytes:
    raise LookupError("these surroundings belong to no cache")


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class SourceContext:
    environ: Mapping[str, str]
    clock: Callable[[], float]
    """Seconds that never go back, and that go on while the machine sleeps."""
    secret: Callable[[Source], Awaitable[bytes]] = _no_cache
    """The value of a source within this one, which may have line breaks. Raises SecretError."""
    http: Http = field(default_factory=Http)
    database: "Database | None" = None
    encryptor: "Encryptor | None" = None
    vault: "VaultSession | None" = None
    reserved: Reserved | None = field(default_factory=Reserved)
    """None where the gateway reads its own login."""
    check: Check | None = None
    """Records each request to a URL that a policy names, and checks its address."""


class SecretProvider(Protocol):
    place: str
    """Where it reads, in words for the operator."""

    async def read(self) -> bytes:
        """The present value, untidied. Raises SecretError. Called for every request."""


class Minter(Protocol):
    """Its SecretErrors never quote a secret or a response's body."""

    place: str
    """Where it asks, in words for the operator."""

    async def fetch(self, previous: IssuedSecret | None) -> IssuedSecret:
        """May renew `previous`, and give the same value. That is then not revoked."""

    async def revoke(self, issued: IssuedSecret) -> None:
        """Called once for each value that is no longer needed, unless it has expired."""
