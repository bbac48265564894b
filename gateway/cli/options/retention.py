"""The flags of `gateway serve` that say how long audit events are kept, and in how much space."""

import functools
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.cli.options.common import between, setting
from gateway.core.units import parse_duration, parse_size

if TYPE_CHECKING:
    from gateway.server.settings import Settings


def without_months(text: str) -> str:
    """Whoever means months by `6m` must not lose all but six minutes."""
    if re.fullmatch(r"\s*[0-9.]+ ?m(\s+ago)?\s*", text, re.IGNORECASE):
        raise ValueError("m could be minutes or months. Write minutes as 30min, and months as 90d.")
    return text


def _seconds(ctx: click.Context, param: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        seconds = parse_duration(without_months(text))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not 1 <= seconds <= 3650 * 86400:
        raise click.BadParameter("it must be between 1s and 3650d. To keep all, leave it out.")
    return seconds


def retention_options(command: Callable[..., None]) -> Callable[..., None]:
    """Goes below `settings_options`, and adds to its `settings`."""

    @setting(
        "--audit-retention",
        metavar="TIME",
        callback=_seconds,
        help="Remove audit events older than this, such as 90d. By default all are kept.",
    )
    @setting(
        "--audit-key",
        metavar="FILE",
        type=click.Path(dir_okay=False, path_type=Path),
        multiple=True,
        help="Another replica's audit.pub, so that its events can be verified and then removed.",
    )
    @setting(
        "--max-database-size",
        type=between("SIZE", parse_size, "8MiB", "1024TiB"),
        help="Refuse requests before the database outgrows this. PostgreSQL has no other bound.",
    )
    @functools.wraps(command)
    def with_retention(
        settings: "Settings",
        audit_retention: float | None,
        audit_key: tuple[Path, ...],
        max_database_size: int | None,
        **values: Any,
    ) -> None:
        if audit_key:
            from gateway.audit.verify.signatures import load_keys

            try:
                load_keys(audit_key)
            except ValueError as error:
                raise click.BadParameter(str(error), param_hint="--audit-key") from None
        kept = replace(settings, audit_retention=audit_retention, audit_keys=audit_key)
        command(settings=replace(kept, max_database_size=max_database_size), **values)

    return with_retention
