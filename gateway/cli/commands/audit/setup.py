"""`gateway audit setup`."""

import click

from gateway.cli.errors import reported
from gateway.cli.options.common import database_option
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.errors import StoreError
from gateway.storage.postgres.appending import set_up


@click.command(short_help="Make PostgreSQL's tables, and let a role only append.")
@click.option(
    "--append-role",
    metavar="NAME",
    required=True,
    help="An existing role, which gateways with --audit-database log in as.",
)
@database_option
def setup(append_role: str, database: DatabaseUrl | None) -> None:
    """Make or migrate PostgreSQL's tables, and let a role append events and do nothing else.

    Give the URL of the database's owner. It is safe to run again, also while gateways write.

    \b
    Example:
      gateway audit setup --database postgresql://owner@db.example.com/audit --append-role sidecar
    """
    if database is None:
        raise click.UsageError("Give the owner's URL with --database or GATEWAY_DATABASE.")
    if not append_role.isprintable():
        raise click.BadParameter("expected a role's name", param_hint="--append-role")

    with reported(StoreError):
        set_up(database, append_role)
    click.echo(f"The role {append_role!r} can append events to {database}, and nothing else.")
