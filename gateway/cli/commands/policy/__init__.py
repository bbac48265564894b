"""`gateway policy`: try a policy without running the gateway."""

import click

from gateway.cli.lazy_group import LazyGroup

# By command, the module that holds it. pre-commit runs `check` often, so it loads no other.
_MODULES = {
    "check": "policy.files",
    "test": "policy.files",
    "explain": "policy.explain",
    "schema": "policy.files",
    "learn": "policy.history",
    "replay": "policy.history",
    "keygen": "policy.signing",
    "sign": "policy.signing",
    "verify": "policy.signing",
}


@click.group(cls=LazyGroup, modules=_MODULES)
def policy() -> None:
    """Check, test, explain, draft and sign policies.

    \b
    Example:
      gateway policy check policy.yaml
    """
