"""The entry point, and the list of subcommands."""

import click

from gateway.cli.lazy_group import LazyGroup

_COMMANDS = (
    "demo",
    "init",
    "run",
    "serve",
    "env",
    "policy",
    "grant",
    "tenant",
    "token",
    "approval",
    "credential",
    "audit",
    "inject",
    "webhook",
    "redirect",
    "forwarder",
    "doctor",
    "completion",
)


@click.group(
    cls=LazyGroup,
    modules={name: name for name in _COMMANDS},
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="sandbox-gateway")
def main() -> None:
    """The only way out of a sandbox.

    It passes what a policy allows, adds the credential on the way out, and records each decision.

    \b
    Examples:
      gateway demo
      gateway run --policy ~/policy.yaml -- npm install
      gateway audit query --since 2h
    """
