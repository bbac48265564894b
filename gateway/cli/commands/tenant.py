"""`gateway tenant`."""

from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from gateway.cli.connection import AdminTarget, Answer, ask_kill_switch, local_user, target_options
from gateway.cli.options.policy import TENANT
from gateway.cli.output import format_option, write_rows

if TYPE_CHECKING:
    from gateway.server.admin.credential_admin import CredentialAdmin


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

    async def stored(admin: "CredentialAdmin") -> Answer:
        return asdict(await admin.freeze(name, local_user(), force=force))

    if not ask_kill_switch(target, "POST", ("tenants", name, "freeze"), stored, force=force)[
        "changed"
    ]:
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

    async def stored(admin: "CredentialAdmin") -> Answer:
        return asdict(await admin.thaw(name, local_user()))

    changed = ask_kill_switch(target, "POST", ("tenants", name, "thaw"), stored)["changed"]
    click.echo(f"{name} {'is now thawed' if changed else 'was not frozen'}.")


@tenant.command("list")
@format_option
@target_options
def list_(format: str, target: AdminTarget) -> None:
    """Show the tenants that are frozen.

    \b
    Example:
      gateway tenant list --format json
    """

    async def stored(admin: "CredentialAdmin") -> Answer:
        return {"items": [asdict(each) for each in await admin.frozen()]}

    rows = ask_kill_switch(target, "GET", ("tenants", "frozen"), stored)["items"]
    write_rows(rows, ("name", "frozen_by", "frozen_at"), format)
