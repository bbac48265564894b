"""The flags of `serve` that are about the admin listener and what it hands out."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gateway.cli.options.common import PATH, Parsed, setting
from gateway.server.settings import AdminSettings, Settings, parse_proxy_url


def admin_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and fills `settings.admin`. It goes below `settings_options`."""

    @setting(
        "--admin-tls-cert",
        type=PATH,
        metavar="FILE",
        help="Makes the admin listener speak TLS, with this certificate and chain.",
    )
    @setting("--admin-tls-key", type=PATH, metavar="FILE", help="That certificate's private key.")
    @setting(
        "--proxy-url",
        type=Parsed("URL", parse_proxy_url),
        help="Where sandboxes reach --listen, for the variables that a grant comes with.",
    )
    @functools.wraps(command)
    def with_admin(
        settings: Settings,
        admin_tls_cert: Path | None,
        admin_tls_key: Path | None,
        proxy_url: str | None,
        **others: Any,
    ) -> None:
        tls = (admin_tls_cert, admin_tls_key) if admin_tls_cert and admin_tls_key else None
        if tls is None and (admin_tls_cert or admin_tls_key):
            raise click.UsageError(
                "--admin-tls-cert and --admin-tls-key go together. They may name the same file."
            )
        command(settings=replace(settings, admin=AdminSettings(tls, proxy_url)), **others)

    return with_admin
