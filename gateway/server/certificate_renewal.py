"""Gives a listener its renewed certificate, with no restart."""

import logging
import ssl
from collections.abc import Callable, Iterable
from pathlib import Path

from gateway.core.logs import event
from gateway.core.watcher import follow, watcher_by_paths
from gateway.server.settings import StartError


class Renewal:
    """New connections to `listening` get what `load` last made of the files.

    `load` raises ValueError or StartError. A context of its own is made each time: loading into
    the one in use would break it if the key did not fit, and keep an old key of another type.
    """

    def __init__(
        self,
        flag: str,
        listening: ssl.SSLContext,
        files: Iterable[Path | None],
        load: Callable[[], ssl.SSLContext],
        on_renewal: Callable[[ssl.SSLContext], None] = lambda context: None,
    ) -> None:
        self._on_renewal = on_renewal
        self._flag = flag
        self._watcher = watcher_by_paths(list(filter(None, files)), load)
        self._current = listening
        listening.sni_callback = self._choose  # It is called with no server name too.
        try:  # A replaced worker inherits the certificate of the first start.
            self._current = self._watcher.load(0)
        except (ValueError, OSError, StartError) as error:
            self._reject(error)

    async def watch(self, renewed: Callable[[], None]) -> None:
        def apply(found: ssl.SSLContext | Exception) -> None:
            if isinstance(found, Exception):
                self._reject(found)
            else:
                self._current = found
                self._on_renewal(found)
                event(logging.INFO, "certificate_renewed", flag=self._flag)
                renewed()

        await follow(self._watcher.poll, apply)

    def _reject(self, error: Exception) -> None:
        event(logging.WARNING, "certificate_not_renewed", flag=self._flag, detail=str(error))

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        connection.context = self._current
