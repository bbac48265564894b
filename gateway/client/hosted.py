"""What the adapters for hosted sandboxes share. Of this module only `WayAround` is public.

An adapter is one module, named for its provider, with two functions:

    arguments(grant, *, gateway="https://gateway.example.com:3128", **own) -> dict
        The keyword arguments of the provider's create call: the caller's `own`, with all traffic
        sent to the gateway and the rest closed. It changes none of `own` in place. It raises
        `WayAround` for a setting that would leave a way around, and for one that it does not know.
        Where the provider closes the rest only by a list of names, it also takes `hosts`.

    install_ca(sandbox, grant)
        Writes `trust_files(grant)` with the SDK's own file call, so no shell reads them. It gives
        back what the SDK does, which for an asynchronous sandbox is to be awaited.
"""

import ipaddress
import re
import socket
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from gateway.client.blocking import BaseGrant
from gateway.client.trust import is_local_copy
from gateway.client.values import Variables

# Any user may write here, and unlike /tmp it outlasts a stop and a start.
TRUST_DIR = "/var/tmp/sandbox-gateway"

# The gateway takes any user name, and some clients send no password without one.
USER = "sandbox"

_EXAMPLE = "https://gateway.example.com:3128"
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
# The last label starts with a letter, which keeps addresses out.
_HOST = re.compile(r"(\*\.)?([a-z0-9_-]{1,63}\.)+[a-z][a-z0-9-]{0,62}")
_JAVA = "JAVA_TOOL_OPTIONS"


class WayAround(ValueError):
    """A setting would let traffic pass the gateway by, or give away the grant's token."""


class Arguments(dict[str, Any]):
    """They hold the token, so they are kept out of logs and tracebacks."""

    def __repr__(self) -> str:
        return f"<arguments {', '.join(self)}>"


@dataclass(frozen=True, slots=True)
class Address:
    """The gateway's TLS listener, as the provider reaches it."""

    host: str
    """In lower case, and with no brackets."""
    port: int

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def url(self) -> str:
        return f"https://{self.authority}"


def address(gateway: str) -> Address:
    """No message quotes `gateway`, which may be a proxy URL with a token in it."""
    malformed = ValueError(f"gateway must be a scheme, a host and a port alone, as in {_EXAMPLE}")
    if not isinstance(gateway, str):
        raise TypeError(f"gateway must be text, as in {_EXAMPLE}")
    try:
        parts = urlsplit(gateway.strip())
        host, port = (parts.hostname or "").removesuffix("."), parts.port
    except ValueError:
        raise malformed from None
    if not host or port == 0 or "@" in parts.netloc or parts.path not in ("", "/"):
        raise malformed
    literal = _literal(host)
    if parts.query or parts.fragment or "%" in host or not (literal or _NAME.fullmatch(host)):
        raise malformed
    if f".{host}".endswith(".localhost") or (
        literal and (literal.is_loopback or literal.is_unspecified or literal.is_link_local)
    ):
        raise WayAround(
            f"gateway names {host}, which to a hosted sandbox is its own machine or link. "
            f"Give the address at which the provider reaches the gateway, as in {_EXAMPLE}"
        )
    if parts.scheme != "https":
        raise WayAround(
            "gateway must begin with https://, or the grant's token would travel in the clear. "
            f"Serve the listener over TLS, and give its address, as in {_EXAMPLE}"
        )
    return Address(str(literal or host), port or 443)


def checked(
    where: str, given: Mapping[str, Any] | None, reasons: Mapping[str, str], known: Collection[str]
) -> dict[str, Any]:
    """A copy of `given`, unless a setting is unknown or has a reason against it."""
    # What is off or empty opens nothing.
    kept = {name: value for name, value in (given or {}).items() if value or name not in reasons}
    for name, reason in reasons.items():
        if name in kept:
            raise WayAround(f"{where}{name} {reason}. Leave it out")
    for name in kept:
        if name not in known:  # A later SDK may bring a new way out.
            raise WayAround(
                f"{where}{name} is not known to this adapter, and might leave a way around the "
                f"gateway. Leave it out. Known are: {', '.join(sorted(known))}"
            )
    return kept


def is_address(host: str) -> bool:
    return _literal(host) is not None


def host_names(hosts: Iterable[str]) -> list[str]:
    """For a provider's own filter, in which an address would be a way out with no proxy."""
    if isinstance(hosts, str | bytes | Mapping):
        raise TypeError('hosts must be a list of names, as in ["api.example.com", "*.example.com"]')
    names = []
    for given in hosts:
        name = str(given).strip().lower().removesuffix(".")
        if is_address(name.partition("/")[0].strip("[]")):
            raise WayAround(
                f"hosts has the address {given!r}, which the provider would let the sandbox reach "
                "without the gateway. Give names only"
            )
        if not _HOST.fullmatch(name):
            if "*" in name.split(".") and re.fullmatch(r"[\w*.-]+", name):
                raise WayAround(
                    f"hosts has {given!r}, which matches anybody's servers, and the provider does "
                    "not send all traffic for them to the gateway. Name each host, or a domain, "
                    "as in *.example.com"
                )
            raise ValueError(
                f"hosts has {given!r}. Give ASCII names with no scheme or port, such as "
                "api.example.com or *.example.com"
            )
        names.append(name)
    if not names:
        raise ValueError(
            "hosts is empty, so the provider would block everything. List the policy's hosts"
        )
    return list(dict.fromkeys(names))


def trust_dir(grant: BaseGrant) -> str:
    """The grant's own `trust_dir` if it was given one, else `TRUST_DIR`."""
    directory = grant.env["SSL_CERT_FILE"].rpartition("/")[0]
    return TRUST_DIR if is_local_copy(directory) else directory


def trust_files(grant: BaseGrant) -> dict[str, bytes]:
    """By their paths in the sandbox. Each is too long to be a command's argument."""
    directory = trust_dir(grant)
    return {f"{directory}/{name}": content for name, content in grant.trust_files.items()}


def variables(
    grant: BaseGrant, own: Mapping[str, str] | None = None, *, proxy: Address | None = None
) -> dict[str, str]:
    """The caller's `own`, the trust variables and the placeholders.

    With `proxy` also the proxy variables, which hold the token. Without, nothing holds it.
    """
    ours = _issued(grant, proxy)
    taken = {name.lower() for name in grant.env}
    merged = Variables(ours)
    for name, value in (own or {}).items():
        if proxy is None and grant.token in str(value):
            raise WayAround(
                f"the variable {name} holds the grant's token, which this provider keeps outside "
                "the sandbox. Pass only your own variables, and not grant.env"
            )
        if name == _JAVA:
            merged[name] = f"{value} {ours[name]}"  # Of two values, Java takes the later.
        elif name.lower() in taken and value != ours.get(name):
            raise WayAround(
                f"the variable {name} would replace one of the grant's proxy, trust or "
                "placeholder variables. Leave it out"
            )
        else:
            merged[name] = value
    return merged


def _issued(grant: BaseGrant, proxy: Address | None) -> dict[str, str]:
    """`grant.env`, with the sandbox's paths, and with `proxy` in place of the one it names."""
    env, directory = grant.env, trust_dir(grant)
    old_bundle, old_url = env["SSL_CERT_FILE"], env["HTTPS_PROXY"]
    store = f"{directory}/truststore.p12".replace('"', '"\'"\'"')
    java = [
        f'-Djavax.net.ssl.trustStore="{store}"',
        "-Djavax.net.ssl.trustStoreType=PKCS12",
        "-Djavax.net.ssl.trustStorePassword=",
    ]
    values = {}
    for name, value in env.items():
        if value == old_bundle:
            values[name] = f"{directory}/bundle.pem"
        elif value == old_url:
            if proxy:
                values[name] = f"https://{USER}:{grant.token}@{proxy.authority}"
        elif proxy or not re.search("no_?(grpc_)?proxy$|_ENV_PROXY$", name, re.IGNORECASE):
            values[name] = value
    # Java cannot speak TLS to a proxy, so it is told of none.
    return values | {_JAVA: " ".join(java)}


def _literal(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        if ":" not in host:
            # Resolvers also take 127.1 and 0x7f000001.
            return ipaddress.IPv4Address(socket.inet_aton(host)) if _NAME.fullmatch(host) else None
        parsed = ipaddress.IPv6Address(host)
    except (OSError, ValueError):
        return None
    return parsed.ipv4_mapped or parsed
