"""`gateway forwarder`."""

import logging
import os
import re
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway.cli.options.common import DURATION, PATH, Parsed, setting
from gateway.core.text import decode_text
from gateway.server.settings import ListenAddress

if TYPE_CHECKING:
    from gateway.sandbox.kubernetes.forwarder import FleetClient

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")


def _listen(text: str) -> ListenAddress:
    if not (address := ListenAddress.parse(text)).is_loopback:
        raise ValueError("whoever connects acts as this pod, so use 127.0.0.1 or [::1].")
    return address


def _gateway(url: str) -> ListenAddress:
    scheme, _, rest = url.removesuffix("/").partition("://")
    with suppress(ValueError):
        if scheme.lower() == "https":
            return ListenAddress.parse(rest if re.search(r":[0-9]+\Z", rest) else f"{rest}:443")
    raise ValueError("expected https://HOST:PORT. The token is never sent in clear.")


@click.command()
@setting("--gateway", type=Parsed("URL", _gateway), help="The fleet, as https://HOST:PORT.")
@setting(
    "--token-file",
    type=PATH,
    metavar="FILE",
    help="The pod's projected token. It is read again for each connection.",
)
@setting(
    "--ca",
    type=PATH,
    metavar="FILE",
    help="The fleet's roots in PEM, unless they are in the variable GATEWAY_CA_PEM.",
)
@setting(
    "--listen",
    type=Parsed("HOST:PORT", _listen),
    default="127.0.0.1:3128",
    help="Where the workload connects. It must be on loopback.",
)
@setting(
    "--trust-dir",
    type=PATH,
    metavar="DIR",
    help="Write ca.pem, bundle.pem and truststore.p12 here, for the workload.",
)
@setting(
    "--dial-timeout",
    type=DURATION,
    default="10s",
    help="How long to keep trying while no replica answers.",
)
@click.option("--probe", is_flag=True, help="Only exit 0 if a forwarder is ready on --listen.")
def forwarder(
    gateway: ListenAddress | None,
    token_file: Path | None,
    ca: Path | None,
    listen: ListenAddress,
    trust_dir: Path | None,
    dial_timeout: float,
    probe: bool,
) -> None:
    """Pass a pod's requests to a fleet of gateways, with the pod's token.

    The workload uses it as its proxy, and never sees the token.

    \b
    Example:
      gateway forwarder --gateway https://gateway.example.com:3128 --ca ca.pem \\
        --token-file /run/identity/token --trust-dir /run/trust
    """
    if probe:
        _probe(listen)
        return
    if gateway is None or token_file is None:
        raise click.UsageError("Give --gateway and --token-file.")

    # Only now, since the kubelet runs --probe again and again.
    from gateway.sandbox.kubernetes.forwarder import FleetClient, FleetUnavailable, trusting

    roots, origin = _roots(ca)
    try:
        fleet = FleetClient(gateway.host, gateway.port, trusting(roots), token_file, dial_timeout)
        fleet.authorization()
        if trust_dir is not None:
            from gateway.server.environment.trust import write_trust_dir

            write_trust_dir(trust_dir, roots)
    except (ssl.SSLError, ValueError):
        raise click.ClickException(f"{origin} holds no certificate in PEM form.") from None
    except FleetUnavailable as error:
        raise click.ClickException(f"{error}.") from None
    except OSError as error:
        message = f"cannot write to --trust-dir {trust_dir}: {error.strerror}."
        raise click.ClickException(message) from None
    _run(fleet, listen)


def _roots(ca: Path | None) -> tuple[bytes, str]:
    """The certificates, and where they are from."""
    if ca is not None:
        try:
            text, origin = decode_text(ca.read_bytes(), "replace").encode(), f"--ca {ca}"
        except OSError as error:
            raise click.ClickException(f"cannot read --ca {ca}: {error.strerror}.") from None
    elif not (text := os.environb.get((origin := "GATEWAY_CA_PEM").encode(), b"")):
        raise click.UsageError("Give the fleet's roots, with --ca or in GATEWAY_CA_PEM.")
    return b"\n".join([*_CERTIFICATE.findall(text), b""]), origin


def _run(fleet: "FleetClient", listen: ListenAddress) -> None:
    from gateway.core import logs, process
    from gateway.sandbox.kubernetes.forwarder import Forwarder

    try:
        family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
        bound = socket.create_server(listen, family=family)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise click.ClickException(f"cannot listen on {listen}: {cause}.") from None
    with logs.to_stderr("info", "text" if os.isatty(2) else "json") as log:

        async def main() -> None:
            with process.stop_signals() as signals:
                await Forwarder(fleet).listen(bound)
                process.freeze_heap()
                logs.event(
                    logging.INFO, "ready", listen=str(ListenAddress(*bound.getsockname()[:2]))
                )
                await signals.get()
            # No drain: the kubelet stops a sidecar only after the workload has ended.
            process.exit_now(0, log.finish)

        process.run(main)


def _probe(listen: ListenAddress) -> None:
    try:
        with socket.create_connection(listen, timeout=2) as peer, peer.makefile("rb") as answer:
            peer.sendall(b"GET /readyz HTTP/1.0\r\n\r\n")
            if answer.readline(200).endswith(b"(sandbox-gateway: ready)\r\n"):
                return
    except OSError:
        pass
    raise click.ClickException(f"no forwarder is ready on {listen}.")
