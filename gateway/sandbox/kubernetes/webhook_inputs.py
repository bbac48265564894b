"""What the webhook reads from its pod, kept up to date: files, and the fleet's address."""

import asyncio
import logging
import re
import socket
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from gateway.core.closed_files import StillOpen
from gateway.core.http.hosts import is_address
from gateway.core.logs import event
from gateway.core.watcher import follow, watcher_by_paths
from gateway.sandbox.kubernetes.config import Config, ConfigError
from gateway.server.settings import StartError

_POLL_INTERVAL = 0.25
_LOOK_UP_AGAIN, _LOOK_UP_AFTER_FAILURE = 30.0, 2.0
_SERVICE = re.compile(r"([a-z][-a-z0-9]*)\.([-a-z0-9]+)\.svc(\..+)?")


class Mounted[T]:
    """What `load` made of the last good version of some files. A bad first version raises."""

    def __init__(self, what: str, paths: Sequence[Path], load: Callable[[], T]) -> None:
        self._what = what
        self._watcher = watcher_by_paths(paths, load)
        try:
            self.value = self._watcher.load()
        except StillOpen as error:
            raise StartError(str(error)) from None

    async def watch(self) -> None:
        await follow(self._watcher.poll, self._apply)

    def _apply(self, found: T | Exception) -> None:
        if isinstance(found, Exception):
            known = isinstance(found, ConfigError | StartError | StillOpen)
            event(
                logging.ERROR,
                f"{self._what}_rejected",
                problem=str(found) if known else found,
                detail="The last good one stays in force.",
            )
        else:
            self.value = found
            event(logging.INFO, f"{self._what}_loaded")


class FleetAddress:
    """Finds the cluster IPs of the fleet's Service, for pods that have no DNS."""

    def __init__(self, config: Mounted[Config], environ: Mapping[str, str]) -> None:
        self._config, self._environ = config, environ
        self._looked_up: dict[str, tuple[str, ...]] = {}

    def config(self) -> Config:
        """The config in force, with the fleet's addresses if they are known."""
        config = self._config.value
        if (fleet := config.fleet) is None or fleet.addresses:
            return config
        found = self._from_variable(fleet.host) or self._looked_up.get(fleet.host, ())
        return config.model_copy(update={"fleet": fleet.model_copy(update={"addresses": found})})

    async def watch(self) -> None:
        """Looks up ahead of need, so that no pod's admission waits for DNS."""
        loop = asyncio.get_running_loop()
        last, due = None, 0.0
        while True:
            host = self._to_look_up()
            if host and (host != last or loop.time() >= due):
                found = await self.look_up()
                last, due = (
                    host,
                    loop.time() + (_LOOK_UP_AGAIN if found else _LOOK_UP_AFTER_FAILURE),
                )
            await asyncio.sleep(_POLL_INTERVAL)

    async def look_up(self) -> bool:
        """After a failure the last answer stays."""
        if (host := self._to_look_up()) is None:
            return True
        try:
            found = await asyncio.to_thread(socket.getaddrinfo, host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            event(logging.WARNING, "fleet_lookup_failed", host=host, problem=str(error))
            return False
        self._looked_up = {host: tuple(sorted({str(each[4][0]) for each in found}))}
        return True

    def _to_look_up(self) -> str | None:
        fleet = self._config.value.fleet
        if fleet is None or fleet.addresses or is_address(fleet.host):
            return None
        return None if self._from_variable(fleet.host) else fleet.host

    def _from_variable(self, host: str) -> tuple[str, ...]:
        """The kubelet sets one for each Service of the pod's namespace, and names no namespace."""
        service = _SERVICE.fullmatch(host)
        if service is None or service[2] != self._environ.get("POD_NAMESPACE"):
            return ()
        address = self._environ.get(f"{service[1].upper().replace('-', '_')}_SERVICE_HOST")
        return (address,) if address else ()
