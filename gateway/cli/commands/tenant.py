"""`gateway tenant`."""

import click

from gateway.cli.connection import AdminTarget, ask_kill_switch, local_user, target_options
from gateway.cli.options.policy import TENANT
from gateway.cli.output import format_option, write_rows


@click.group()
def tenant() -> None:
    """Stop everything that one tenant does, or let it go on.

    \b
    Example:
      gateway tenant freeze acme
    """


@tenant.command()
@click.argument("name", type=TENANT)
@click.option("--force", is_flag=True, help="Take a tenant that no gateway has seen yet.")
@target_options
def freeze(name: str, force: bool, target: AdminTarget) -> None:
    """Stop a tenant, until it is thawed.

    Within a second, every gateway that shares the database denies its requests and ends its open
    streams. It gets no new grants. No gateway has to be running.

    \b
    Example:
      gateway tenant freeze acme
    """
    answer = ask_kill_switch(
        target,
        "POST",
        ("tenants", name, "freeze"),
        lambda admin: admin.freeze(name, local_user(), force=force),
        force=force,
    )
    if not answer["changed"]:
        raise click.ClickException(f"{name} was already frozen, so nothing was stopped.")
    click.echo(f"{name} is now frozen.")


@tenant.command()
@click.argument("name", type=TENANT)
@target_options
def thaw(name: str, target: AdminTarget) -> None:
    """Undo freeze. A grant that is suspended stays so.

    \b
    Example:
      gateway tenant thaw acme
    """
    path = "tenants", name, "thaw"
    answer = ask_kill_switch(target, "POST", path, lambda admin: admin.thaw(name, local_user()))
    click.echo(f"{name} {'is now thawed' if answer['changed'] else 'was not frozen'}.")


@tenant.command("list")
@format_option
@target_options
def list_(format: str, target: AdminTarget) -> None:
    """Show the tenants that are frozen.

    \b
    Example:
      gateway tenant list --format json
    """
    answer = ask_kill_switch(target, "GET", ("tenants", "frozen"), lambda admin: admin.frozen())
    write_rows(answer["items"], ("name", "frozen_by", "frozen_at"), format)
