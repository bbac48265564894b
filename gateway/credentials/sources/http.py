"""How a source reaches its service: by the operator's routing, and never on the event loop."""

import asyncio
import ssl
import threading
from collections.abc import Awaitable, Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, Self
from weakref import WeakValueDictionary

from gateway.core.values import Grant
from gateway.credentials.secret import SecretError

if TYPE_CHECKING:
    import requests

CALLS_AT_ONCE = 32
"""To one service."""


@dataclass(frozen=True, slots=True)
class Requester:
    """Whom a source's request is recorded for."""

    grant: Grant = field(default_factory=lambda: Grant("", ""))
    policy: str = ""
    policy_digest: str = ""
    credential: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Reply:
    status: int
    headers: Mapping[str, str]
    """By lower-case name."""
    content: bytes
    address: str | None


type Addresses = tuple[tuple[str, ...], int]
"""With their port."""
type Send = Callable[[Addresses | None], Awaitable[Reply]]


class Proxy(Protocol):
    @property
    def host(self) -> str: ...
    @property
    def port(self) -> int: ...
    @property
    def tls(self) -> bool: ...
    @property
    def resolves(self) -> bool: ...
    @property
    def authorization(self) -> bytes | None: ...


def _trusting_only(roots: tuple[Path, ...]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for root in roots:
        context.load_verify_locations(root)
    return context


@dataclass(frozen=True, slots=True, repr=False, eq=False)
class Http:
    routes: Mapping[tuple[str, int], tuple[str, int]] = field(default_factory=dict)
    roots: tuple[Path, ...] = ()
    proxy: Proxy | None = None
    trusting: Callable[[tuple[Path, ...]], ssl.SSLContext] = _trusting_only
    timeout: float = 20.0
    """For one exchange, from dialling to the response's last byte."""
    check: Callable[[str, str, Send], Awaitable[Reply]] | None = None
    """Given each `request`'s method and URL. It sends the request, if it may go."""
    addresses: Addresses | None = None
    """Those that were checked, which are dialled in place of the URL's host."""
    _contexts: dict[Path | None, ssl.SSLContext] = field(default_factory=dict)
    _turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(CALLS_AT_ONCE))
    _services: WeakValueDictionary[Hashable, asyncio.Semaphore] = field(
        default_factory=WeakValueDictionary
    )

    def to(self, service: Hashable) -> Self:
        """The same, with threads that only calls to this service can use up."""
        turns = self._services.setdefault(service, asyncio.Semaphore(CALLS_AT_ONCE))
        return replace(self, _turns=turns)

    async def request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str | bytes],
        body: str | bytes | None,
        *,
        service: str = "it",
        key: str = "the URL in the source",
    ) -> Reply:
        """For a URL that a policy names. Raises SecretError if no answer comes."""

        def exchange(addresses: Addresses | None) -> Reply:
            import requests

            from gateway.credentials.sources.transport import explained

            try:
                with replace(self, addresses=addresses).session() as session:
                    got = session.request(method, url, headers=headers, data=body)
            except requests.RequestException as error:
                raise SecretError(f"{service} {explained(error, key)}") from None
            received = {name.lower(): value.strip() for name, value in got.headers.items()}
            return Reply(got.status_code, received, got.content, getattr(got, "address", None))

        send = partial(self.call, exchange)
        return await (self.check(method, url, send) if self.check else send(None))

    def session(self, ca: Path | None = None) -> "requests.Session":
        """`ca` has more roots to trust. Any number of threads may share the session.

        It raises requests' own exceptions, whose text here quotes nothing that was sent or read.
        """
        from gateway.credentials.sources.transport import Session

        return Session(self, ca)

    def context(self, ca: Path | None) -> ssl.SSLContext:
        """Raises OSError or ValueError for a file that holds no certificate."""
        if ca not in self._contexts:
            self._contexts[ca] = self.trusting((*self.roots, ca) if ca else self.roots)
        return self._contexts[ca]

    async def call[T](self, work: Callable[..., T], *args: Any) -> T:
        """Run blocking work. If the caller is cancelled, work that has begun still goes on."""
        loop = asyncio.get_running_loop()
        outcome: asyncio.Future[T] = loop.create_future()

        def finish(settle: Callable[[Any], None], result: object) -> None:
            self._turns.release()
            if not outcome.cancelled():
                settle(result)

        def run() -> None:
            ending: tuple[Callable[[Any], None], object]
            try:
                ending = (outcome.set_result, work(*args))
            except Exception as error:
                ending = (outcome.set_exception, error)
            with suppress(RuntimeError):  # The loop has ended.
                loop.call_soon_threadsafe(finish, *ending)

        await self._turns.acquire()
        try:
            # No executor: the process would wait for its threads before it could exit.
            threading.Thread(target=run, name="secret-source", daemon=True).start()
        except RuntimeError:
            self._turns.release()
            raise
        return await outcome
