"""Turns the exceptions of other packages into a message and an exit status."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from gateway.cli.output import printable
from gateway.policy.load.errors import PolicyError


def failure(message: str) -> click.ClickException:
    return click.ClickException(printable(message))


@contextmanager
def reported(*kinds: type[Exception]) -> Iterator[None]:
    """Exit 1 with the message of such an exception. It also works as a decorator."""
    try:
        yield
    except kinds as error:
        raise failure(str(error)) from None


@contextmanager
def usage_errors(flag: str | None = None) -> Iterator[None]:
    """Exit 2 with the message of a ValueError."""
    try:
        yield
    except ValueError as error:
        if flag is None:
            raise click.UsageError(printable(str(error))) from None
        raise click.BadParameter(printable(str(error)), param_hint=flag) from None


@contextmanager
def policy_errors() -> Iterator[None]:
    try:
        yield
    except PolicyError as error:
        click.echo(problem_lines(error), err=True)
        raise SystemExit(1) from None


def problem_lines(error: PolicyError) -> str:
    return "\n".join(printable(str(problem)) for problem in error.problems)
