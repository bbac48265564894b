"""Which gateway a client talks to, and with which token."""

import json
import os
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gateway.client.transport import AdminTransport, GatewayError, Query, paged

type PathName = str | os.PathLike[str]

_STATE_VERSION = 1
_PAUSES = (0.1, 0.5, 2.0)

type _Found = tuple[str, str, str | None]
"""The admin URL, the token, and the listener's certificate if the state directory names one."""


class Api:
    """Making one reads no file and opens no connection, so that an event loop may do it."""

    def __init__(
        self,
        url: str | None,
        token: str | None,
        state: PathName | None,
        ca_file: PathName | None,
        timeout: float,
    ) -> None:
        if url is not None and state is not None:
            raise ValueError("url and state each name a gateway: give one of them")
        if not timeout > 0:
            raise ValueError("timeout must be more than 0 seconds")
        if state is None:
            url = _variable("GATEWAY_ADMIN_URL") if url is None else url
            token = _variable("GATEWAY_ADMIN_TOKEN") if token is None else token
        self._token = token and token.strip()
        self._place: str | Path
        if url is None:
            self._place = Path(default_state() if state is None else state).absolute()
        elif self._token is None:
            raise ValueError("a URL needs an admin token: give token, or set GATEWAY_ADMIN_TOKEN")
        else:
            AdminTransport(url, self._token)  # Refuses a bad URL or token now.
            self._place = url
        self._ca_file = ca_file
        self._inherited_ca_file = _variable("GATEWAY_ADMIN_CA")
        self._timeout = timeout
        self._lock = threading.Lock()
        self._current: tuple[_Found, AdminTransport] | None = None

    def __str__(self) -> str:
        return str(self._place)

    def call(
        self,
        method: str,
        *segments: str,
        query: Query | None = None,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
    ) -> dict[str, Any]:
        if any(segment in ("", ".", "..") for segment in segments):
            raise ValueError("expected an id, as the gateway gave it")
        pauses = iter(_PAUSES if repeatable or method == "GET" else ())
        while True:
            try:
                transport = self._transport()
                return transport.call(method, *segments, query=query, body=body, headers=headers)
            except GatewayError as error:
                passing = error.reason == "unreachable" or error.status == 503
                if not passing or (pause := next(pauses, None)) is None:
                    raise
            time.sleep(pause)

    def items(self, resource: str, query: Query) -> Iterator[dict[str, Any]]:
        return paged(lambda page: self.call("GET", *resource.split("/"), query=page), query)

    def close(self) -> None:
        with self._lock:
            if self._current:
                self._current[1].close()
            self._current = None

    def _transport(self) -> AdminTransport:
        if isinstance(self._place, Path):
            # Read for each call: a restarted gateway has another port, and anyone may hold the old.
            found = _running(self._place, self._token)
        else:
            found = self._place, self._token or "", None
        with self._lock:
            if self._current is None or self._current[0] != found:
                url, token, pinned = found
                ca_file = self._ca_file
                if ca_file is None and not pinned and url.lower().startswith("https:"):
                    ca_file = self._inherited_ca_file
                made = AdminTransport(
                    url,
                    token,
                    timeout=self._timeout,
                    ca_file=ca_file,
                    pinned=pinned,
                    keep_alive=True,
                )
                if self._current:
                    self._current[1].close()
                self._current = found, made
            return self._current[1]


def _variable(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def default_state() -> PathName:
    base = Path(os.environ.get("XDG_STATE_HOME", ""))
    if not base.is_absolute():
        base = Path.home() / ".local" / "state"
    return os.environ.get("GATEWAY_STATE") or base / "sandbox-gateway"


def _running(state: Path, token: str | None) -> _Found:
    """The newest gateway. `gateway.storage.state` writes what this reads."""
    import fcntl  # A harness on Windows gives a URL, and has no such module.

    try:
        for note in sorted((state / "running").glob("*.json"), reverse=True):
            try:
                with note.with_suffix(".lock").open("rb") as lock:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                        continue  # Its gateway would be holding the lock.
                    except BlockingIOError:
                        fields = json.loads(note.read_bytes())
            except FileNotFoundError:
                continue
            if fields["version"] != _STATE_VERSION:
                raise ValueError
            if token is None:
                mounted = state / "keys" / "admin.token"
                file = mounted if mounted.exists() else state / "admin.token"
                token = file.read_text("utf-8-sig").strip()
            return fields["admin_url"], token, fields.get("admin_certificate")
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "damaged, or of a later release"
        if isinstance(error, UnicodeDecodeError):
            cause = "admin.token or another of its files is not saved as UTF-8"
        raise GatewayError(
            f"cannot read the state directory {state}: {cause}. Give url and token instead.",
            reason="state_unreadable",
        ) from None
    raise GatewayError(
        f"no gateway of this user is running with the state directory {state}. Start one with "
        "`gateway serve --policies DIR`, or give url and token."
    )
