"""`gateway doctor`."""

import os
from pathlib import Path

import click

from gateway.cli.options.common import Parsed
from gateway.cli.output import format_option, write_live, write_rows
from gateway.sandbox import doctor as checks


@click.command()
@click.option(
    "--host",
    "hosts",
    type=Parsed("HOST[:PORT]", checks.parse_host),
    multiple=True,
    help="A name or address of yours to try directly, by default on 443. Repeatable.",
)
@click.option(
    "--placeholder",
    "placeholders",
    metavar="NAME",
    multiple=True,
    help="A variable that is known to hold no real key. Repeatable.",
)
@click.option(
    "--timeout",
    type=Parsed("SECONDS", checks.parse_timeout),
    default="3",
    show_default=True,
    help="How long to wait for each answer.",
)
@click.option("--strict", is_flag=True, help="Exit 1 for an unknown too.")
@format_option
@click.option(
    "--script", is_flag=True, help="Only print this as one file, for Python 3.8 or later."
)
def doctor(
    hosts: tuple[checks.Host, ...],
    placeholders: tuple[str, ...],
    timeout: float,
    strict: bool,
    format: str,
    script: bool,
) -> None:
    """Say how well the sandbox that this runs in is sealed.

    It checks that the gateway is reached and trusted, whether TCP, UDP and DNS get around it, and
    which variables look like real keys. Without --host it sends only to the proxy. It exits 1 for
    a finding.

    \b
    Examples:
      gateway doctor --host example.com
      gateway doctor --script > doctor.py
    """
    if script:
        write_live([Path(checks.__file__).read_text("utf-8")])
        return
    rows = checks.examine(os.environ, hosts, placeholders, timeout)
    if format == "csv":
        write_rows((row._asdict() for row in rows), checks.Row._fields, format)
    else:
        write_live([checks.report(rows, format)])
    raise SystemExit(checks.status(rows, strict))
