"""What a harness gets with a grant, to pass on to its sandbox."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from gateway.core.deferred import Deferred
from gateway.server.environment.java import agent_jar
from gateway.server.environment.trust import BUNDLE, JAVA_STORE, Bundle, gather
from gateway.server.environment.variables import client_environment
from gateway.storage.state import State

_IN_TRUST_DIR = (BUNDLE, JAVA_STORE)

# The gateway takes any user name, and some clients send no password without one.
_USER = "sandbox"

_log = logging.getLogger(__name__)


def publish(state: State, bundle: Bundle) -> tuple[Path, Path]:
    """Puts the bundle in the state directory, in PEM and for Java. Raises StateError."""
    # Named by content: shells that inherit different roots must not overwrite each other's files.
    pem = state.path / f"trust-{bundle.digest()}.pem"
    java_store = pem.with_suffix(".p12")
    state.publish(pem, bundle.pem())
    jar = agent_jar()
    if not (java_store.exists() and java_store.read_bytes().endswith(jar)):
        state.publish(java_store, bundle.java_store() + jar)
    return pem, java_store


@dataclass(frozen=True, slots=True)
class _Trust:
    paths: tuple[Path, Path]
    files: tuple[bytes, bytes]


class ClientEnvironment:
    """`proxy_url` is the address at which sandboxes reach the gateway, with no user."""

    def __init__(self, state: State, ca: bytes, proxy_url: str) -> None:
        self.ca = ca.decode()
        self._state = state
        self._proxy_url = proxy_url
        self._trust = Deferred(self._make, "trust")

    async def trust_files(self) -> tuple[bytes, bytes]:
        """What belongs in a `trust_dir`: the bundle in PEM, and for Java."""
        return (await self._trust.result()).files

    async def env(
        self,
        token: str,
        placeholders: Mapping[str, str],
        trust_dir: str | None,
        proxy_url: str | None,
    ) -> Mapping[str, str]:
        if trust_dir is None:
            bundle, java_store = map(PurePosixPath, (await self._trust.result()).paths)
        else:
            bundle, java_store = (PurePosixPath(trust_dir, name) for name in _IN_TRUST_DIR)
        return client_environment(
            proxy_url=(proxy_url or self._proxy_url).replace("://", f"://{_USER}:{token}@", 1),
            bundle=bundle,
            java_store=java_store,
            placeholders=placeholders,
            secret_variables=(),
            inherited={},
        ).values

    def _make(self) -> _Trust:
        pem, java_store = publish(self._state, gather(self.ca.encode(), {}, _log.warning))
        return _Trust((pem, java_store), (pem.read_bytes(), java_store.read_bytes()))
