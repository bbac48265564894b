"""The forwarder's way to the fleet: a verified connection, and the pod's token to open it with."""

import asyncio
import base64
import os
import random
import socket
import ssl
from dataclasses import dataclass
from pathlib import Path

from gateway.core.http.hosts import join_authority
from gateway.core.text import decode_text
from gateway.proxy.transport import Transport

_ATTEMPT = 3.0
_LONGEST_PAUSE = 1.0


class Away(Exception):
    """The workload reads the message, so it never quotes the token."""


def trusting(roots: bytes) -> ssl.SSLContext:
    """Only these, since the token goes to whoever they vouch for. Raises ssl.SSLError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    context.hostname_checks_common_name = False
    context.load_verify_locations(cadata=roots.decode("ascii"))
    return context


@dataclass(frozen=True, slots=True)
class FleetClient:
    host: str
    port: int
    tls: ssl.SSLContext | None
    """None only for a grant whose own proxy address is `http`."""
    token_file: Path
    patience: float

    def __str__(self) -> str:
        return f"the gateway at {join_authority(self.host, self.port)}"

    def authorization(self) -> bytes:
        """Read each time, since the kubelet replaces the file. Raises Away."""
        try:
            token = decode_text(self.token_file.read_bytes(), "replace").strip()
        except OSError as error:
            raise Away(f"cannot read --token-file {self.token_file}: {error.strerror}") from None
        if not token:
            raise Away(f"--token-file {self.token_file} is empty")
        return b"Basic " + base64.b64encode(f"workload:{token}".encode())

    async def dial(self, until: float) -> Transport:
        """Tries up to that time of the loop's, since another replica may answer. Raises Away."""
        loop, pause = asyncio.get_running_loop(), 0.05
        while True:
            try:
                async with asyncio.timeout(_ATTEMPT):
                    return await self._attempt()
            except ssl.SSLCertVerificationError as error:
                cause = f"{error.verify_message}; check --gateway, and GATEWAY_CA_PEM or --ca"
                raise Away(f"{self} cannot be verified: {cause}") from None
            except OSError as error:
                if loop.time() + pause >= until:
                    raise Away(f"{self} cannot be reached: {_cause(error)}") from None
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, _LONGEST_PAUSE)

    async def _attempt(self) -> Transport:
        _, wire = await asyncio.get_running_loop().create_connection(
            Transport, self.host, self.port
        )
        if self.tls is None:
            return wire
        try:
            await wire.start_tls(self.tls, self.host)
        except BaseException:
            wire.abort()
            raise
        return wire


def _cause(error: OSError) -> str:
    match error:
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); does it run with --tls-cert?"
        case socket.gaierror():
            return "its name cannot be resolved"
        case TimeoutError():
            return "it does not answer; does a NetworkPolicy stand in the way?"
        case OSError(errno=int(number)):
            return os.strerror(number)
        case _:
            return "it takes no connection"
