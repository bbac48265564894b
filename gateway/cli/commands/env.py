"""`gateway env`."""

import os
from pathlib import Path

import click

from gateway.cli.errors import reported
from gateway.cli.options.common import state_option
from gateway.cli.output import formats, warn
from gateway.server.environment.client_environment import publish
from gateway.server.environment.formats import FORMATS
from gateway.server.environment.trust import gather
from gateway.server.environment.variables import client_environment
from gateway.storage.state import Running, State, StateError


@click.command()
@formats(list(FORMATS), help="shell also unsets the variables that hold secrets.")
@state_option
def env(format: str, state: State) -> None:
    """Print the variables that make clients use and trust the running gateway.

    In the shell that runs the clients: eval "$(gateway env)"

    \b
    Example:
      gateway env --format dotenv > sandbox.env
    """
    with reported(StateError, ValueError):
        running = _newest(state)
        bundle, java_store = _publish_trust(state)
        environment = client_environment(
            proxy_url=running.proxy_url,
            bundle=bundle,
            java_store=java_store,
            placeholders=running.placeholders,
            secret_variables=running.secret_variables,
            inherited=os.environ,
        )
        text = FORMATS[format](environment)
    # As bytes, so that a path reaches the shell as it is, whatever the locale.
    click.echo(os.fsencode(text), nl=False)


def _newest(state: State) -> Running:
    gateways = state.running()
    if not gateways:
        raise StateError(
            f"no gateway is running with the state directory {state.path}. Start one with "
            "`gateway serve --policy FILE`, or give the --state that it was started with."
        )
    if gateways[0].many:
        raise StateError(
            "this gateway serves many sandboxes (--policies), and each needs a grant of its own. "
            "Use `gateway grant create --policy NAME --tenant NAME`, with --format shell for "
            "what this command would print."
        )
    if len(gateways) > 1:
        warn(
            f"{len(gateways)} gateways share this state directory. Using the newest, at "
            f"{gateways[0].proxy_url}."
        )
    return gateways[0]


def _publish_trust(state: State) -> tuple[Path, Path]:
    try:
        bundle = gather(state.ca_certificate.read_bytes(), os.environ, warn)
    except (OSError, ValueError):
        raise StateError(
            f"cannot read a certificate from {state.ca_certificate}. Restart the gateway."
        ) from None
    return publish(state, bundle)
