"""Whether to verify the server where nothing sets `sslmode`. libpq alone never would."""

import configparser
import os
from collections.abc import Mapping
from ipaddress import ip_address
from typing import Any

ADVICE = (
    "A server that is not on loopback is verified by default. Add sslrootcert=FILE with its CA to "
    "the URL in {flag}, or sslmode=prefer to connect without verifying it."
)
_VARIABLES = {"host": "PGHOST", "hostaddr": "PGHOSTADDR", "sslmode": "PGSSLMODE"}


def verifies_by_default(given: Mapping[str, Any]) -> bool:
    """As in libpq, the URL (`given`) overrides the service file, which overrides the variables."""
    settings = {key: os.environ[name] for key, name in _VARIABLES.items() if name in os.environ}
    if name := given.get("service") or os.environ.get("PGSERVICE"):
        # One that only libpq can find may name any host.
        settings |= _service(name) or {"host": name + ".invalid"}
    settings |= given
    if settings.get("sslmode"):
        return False
    hosts = f"{settings.get('host', '')},{settings.get('hostaddr', '')}".split(",")
    return not all(map(_is_local, hosts))


def _service(name: str) -> dict[str, str] | None:
    own = os.path.expanduser("~/.pg_service.conf")  # noqa: PTH111 (Path raises with no home)
    files = [os.environ.get("PGSERVICEFILE") or own]
    if directory := os.environ.get("PGSYSCONFDIR"):
        files.append(f"{directory}/pg_service.conf")
    for file in files:
        services = configparser.ConfigParser(interpolation=None, default_section="")
        try:
            services.read(file, "latin-1")
        except configparser.Error:  # Its message may quote a password.
            return None
        if name in services:
            return dict(services[name])
    return None


def _is_local(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() in ("", "localhost") or host.startswith(("/", "@"))
