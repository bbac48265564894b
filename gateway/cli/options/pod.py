"""The flags of `gateway serve` for life in a pod: mounted keys, shared volumes, a balancer."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gateway.cli.options.common import PATH, Parsed, between, setting
from gateway.core.units import parse_duration
from gateway.server.settings import Settings
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.state import State


def _directory(text: str) -> Path:
    if not text:  # An unset shell variable must not stand for the working directory.
        raise ValueError("expected a directory, and got an empty value")
    return Path(text).absolute()


def pod_options(command: Callable[..., None]) -> Callable[..., None]:
    """Goes below `settings_options` and `retention_options`, and adds to their `settings`."""

    @setting(
        "--keys",
        type=Parsed("DIR", _directory),
        help="Holds keys that win over those in --state, such as a mounted Secret. Only read.",
    )
    @setting(
        "--trust-dir",
        type=Parsed("DIR", _directory),
        help="Write ca.pem, bundle.pem and truststore.p12 here, for the sandbox to read.",
    )
    @setting(
        "--also-trust",
        type=PATH,
        metavar="FILE",
        multiple=True,
        help="More CA certificates for sandboxes to trust, while the CA is rotated. Repeatable.",
    )
    @setting(
        "--audit-database",
        type=Parsed("URL", lambda text: DatabaseUrl.parse(text, "--audit-database")),
        help="Append the audit log to this postgresql:// URL, and keep the rest in --state.",
    )
    @setting(
        "--drain-delay",
        type=between("TIME", parse_duration, "0", "1h"),
        default="0s",
        help="After SIGTERM, fail /readyz but go on accepting for this long, before the drain.",
    )
    @functools.wraps(command)
    def with_pod(settings: Settings, keys: Path | None, **values: Any) -> None:
        names = "trust_dir", "also_trust", "audit_database", "drain_delay"
        tls = values["tls_cert"], values["tls_key"], values["client_ca"]
        settings = replace(settings, listener_tls=tls, **{name: values.pop(name) for name in names})
        if settings.audit_database is not None and settings.database is not None:
            raise click.UsageError(
                "--audit-database goes without --database, which holds the audit log already."
            )
        if settings.audit_database is not None and settings.audit_retention is not None:
            raise click.UsageError(
                "--audit-database only appends, so it goes without --audit-retention. "
                "Run `gateway audit prune` as the database's owner."
            )
        if keys is not None:
            settings = replace(settings, state=State(settings.state.path, keys))
        command(settings=settings, **values)

    return with_pod
