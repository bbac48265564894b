"""`gateway policy`: try a policy without running the gateway."""

import click

from gateway.cli.lazy_group import LazyGroup

# By command, the module that holds it. pre-commit runs `check` often, so it loads no other.
_MODULES = {
    "check": "policy_files",
    "test": "policy_files",
    "explain": "policy_explain",
    "schema": "policy_files",
    "learn": "policy_history",
    "replay": "policy_history",
    "keygen": "policy_signing",
    "sign": "policy_signing",
    "verify": "policy_signing",
}


@click.group(cls=LazyGroup, modules=_MODULES)
def policy() -> None:
    """Check, test, explain, draft and sign policies.

    \b
    Example:
      gateway policy check policy.yaml
    """
