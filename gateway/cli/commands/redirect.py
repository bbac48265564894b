"""`gateway redirect`."""

import click

from gateway.cli.errors import usage_errors
from gateway.sandbox.kubernetes.redirect import Redirect, RedirectError, install

_PORT = click.IntRange(1, 65535)


@click.command(context_settings={"show_default": True})
@click.option(
    "--uid",
    type=click.IntRange(1, 2**31 - 1),
    metavar="UID",
    default=Redirect.uid,
    help="The gateway's user, which alone may go out. Nothing else may run as it.",
)
@click.option(
    "--transparent-port",
    type=_PORT,
    metavar="PORT",
    default=Redirect.transparent_port,
    help="The loopback port of serve's --transparent-listen.",
)
@click.option(
    "--dns-port",
    type=_PORT,
    metavar="PORT",
    default=Redirect.dns_port,
    help="The loopback port of serve's --dns-listen.",
)
@click.option(
    "--admin-port",
    type=_PORT,
    metavar="PORT",
    default=Redirect.admin_port,
    help="The port of serve's --admin-listen: open from outside, closed to the workload.",
)
@click.option(
    "--allow-inbound",
    type=_PORT,
    metavar="PORT",
    multiple=True,
    help="A TCP port on which the workload may be called. Its answers are not judged. Repeatable.",
)
@click.option("--print", "only_print", is_flag=True, help="Show the rules, and install nothing.")
@click.option(
    "--whole-machine",
    is_flag=True,
    help="Install even in the machine's own network, where a virtual machine is the sandbox.",
)
def redirect(
    *,
    uid: int,
    transparent_port: int,
    dns_port: int,
    admin_port: int,
    allow_inbound: tuple[int, ...],
    only_print: bool,
    whole_machine: bool,
) -> None:
    """Make the gateway the only way out of this network namespace.

    TCP and DNS go to the gateway, and all else is refused. It needs nft and NET_ADMIN.

    Run it in a pod's init container.

    \b
    Example:
      gateway redirect --allow-inbound 8080
    """
    with usage_errors():
        wanted = Redirect(uid, transparent_port, dns_port, admin_port, frozenset(allow_inbound))
    if only_print:
        click.echo(wanted.rules(), nl=False)
        return
    try:
        install(wanted, whole_machine=whole_machine)
    except RedirectError as error:
        raise click.ClickException(f"the rules were not installed: {error}") from None
    ports = ", ".join(map(str, sorted(wanted.inbound))) or "none"
    click.echo(f"Only uid {uid} can go out now. Inbound ports of the workload: {ports}.", err=True)
