"""How `gateway credential` and `gateway tenant` reach the kill switch."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

import click

from gateway.cli.connection import AdminTarget, Answer
from gateway.cli.output import printable
from gateway.client.transport import GatewayError, Refused

if TYPE_CHECKING:
    from gateway.server.admin.credential_admin import CredentialAdmin


def ask(
    target: AdminTarget,
    method: str,
    path: tuple[str, ...],
    stored: Callable[["CredentialAdmin"], Awaitable[Answer]],
    *,
    force: bool = False,
    tenant: str | None = None,
) -> Answer:
    """Ask the running gateway, or failing that, do `stored` on the state directory itself."""
    if target.api is not None:
        try:
            query = {"force": "true" if force else None, "tenant": tenant}
            expected = "items" if method == "GET" else "changed"
            return target.call(expected, method, *path, query=query)
        except GatewayError as error:
            # The kill switch has to work on the day that the gateway does not.
            mistaken = isinstance(error, Refused) and error.status in (400, 404)
            if target.state is None or mistaken:
                raise
            warn(f"{error} Using the state directory instead.")

    from gateway.server.admin.credential_admin import UnknownName
    from gateway.server.admin.direct import directly  # Slow to load, and seldom needed.

    assert target.state is not None
    try:
        return directly(target.state, target.database, stored, create=force)
    except UnknownName as error:
        raise click.ClickException(printable(str(error))) from None


def warn(message: str) -> None:
    click.echo(f"Warning: {printable(message)}", err=True)
