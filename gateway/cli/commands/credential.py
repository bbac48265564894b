"""`gateway credential`."""

from typing import TYPE_CHECKING

import click

from gateway.cli.connection import AdminTarget, ask_kill_switch, local_user, target_options
from gateway.cli.options.policy import TENANT
from gateway.cli.output import format_option, printable, warn, write_rows

if TYPE_CHECKING:
    from gateway.server.admin.credential_admin import CredentialAdmin, CredentialStatus, Switched

_COLUMNS = ("name", "source", "health", "age_seconds", "expires_at")
_TABLE = (*_COLUMNS, "disabled_by", "disabled_for", "problem")
_ALL = (*_COLUMNS, "fingerprint", "disabled_by", "disabled_at", "disabled_for", "problem")

_tenant_option = click.option("--tenant", type=TENANT, help="For this tenant alone.")


@click.group()
def credential() -> None:
    """See how the credentials are, or switch one off.

    \b
    Example:
      gateway credential list
    """


@credential.command("list", short_help="Show each credential's health, age and expiry.")
@format_option
@target_options
def list_(format: str, target: AdminTarget) -> None:
    """Show each credential's health, age and expiry, and never its value.

    \b
    Example:
      gateway credential list --format json
    """

    async def stored(admin: "CredentialAdmin") -> list["CredentialStatus"]:
        warn("no `gateway serve` answers here, so this shows only which names are disabled.")
        return await admin.statuses()

    rows = ask_kill_switch(target, "GET", ("credentials",), stored)["items"]
    write_rows(rows, _TABLE if format == "table" else _ALL, format)


@credential.command()
@click.argument("name")
@_tenant_option
@click.option("--force", is_flag=True, help="Take a name or tenant that is yet to be used.")
@target_options
def disable(name: str, tenant: str | None, force: bool, target: AdminTarget) -> None:
    """Stop all use of a credential, until it is enabled again.

    Within a second, every gateway on the state directory denies its requests, ends its open
    streams, and sets about revoking what it minted for it. So it does for other names that read
    the same secret. No gateway has to be running.

    \b
    Example:
      gateway credential disable github
    """

    async def stored(admin: "CredentialAdmin") -> "Switched":
        return await admin.disable(name, local_user(), tenant=tenant, force=force)

    path, whom = ("credentials", name, "disable"), f" for {tenant}" if tenant else ""
    answer = ask_kill_switch(target, "POST", path, stored, force=force, tenant=tenant)
    if not answer["changed"]:
        message = f"{printable(name)} was already disabled{whom}, so nothing was stopped."
        raise click.ClickException(message)
    click.echo(f"{printable(name)} is now disabled{whom}.")
    if others := answer.get("same_secret"):
        click.echo(printable(f"These read the same secret, and stop with it: {', '.join(others)}."))


@credential.command()
@click.argument("name")
@_tenant_option
@target_options
def enable(name: str, tenant: str | None, target: AdminTarget) -> None:
    """Let a disabled credential be used again.

    \b
    Example:
      gateway credential enable github
    """

    async def stored(admin: "CredentialAdmin") -> "Switched":
        return await admin.enable(name, local_user(), tenant=tenant)

    whom = f" for {tenant}" if tenant else ""
    answer = ask_kill_switch(target, "POST", ("credentials", name, "enable"), stored, tenant=tenant)
    if answer["disabled"]:
        raise click.ClickException(
            f"{printable(name)} stays disabled{whom}, by another switch. See `gateway credential "
            "list` and `gateway tenant list`."
        )
    state = "is now" if answer["changed"] else "was already"
    click.echo(f"{printable(name)} {state} enabled{whom}.")
