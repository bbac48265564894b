"""Options and value types that several commands share."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gateway.core.units import parse_duration
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.state import State, StateError, default_path

if TYPE_CHECKING:
    from gateway.server.settings import ListenAddress

# Whether a file can be read is found out by reading it, so that there is one message for it.
PATH = click.Path(path_type=Path, readable=False)


class Parsed(click.ParamType[Any]):
    """A value read by a function that raises ValueError with the cause."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value.strip()) if isinstance(value, str) else value
        except ValueError as error:
            self.fail(str(error), param, ctx)

    def split_envvar_value(self, rv: str) -> Sequence[str]:
        return rv.replace(",", " ").split()


def _address(text: str) -> "ListenAddress":
    from gateway.server.settings import (
        ListenAddress,  # Most commands listen nowhere, and start without it.
    )

    return ListenAddress.parse(text)


ADDRESS = Parsed("HOST:PORT", _address)


def between(
    name: str, parse: Callable[[str], float], least: str, most: str
) -> click.ParamType[Any]:
    def bounded(text: str) -> float:
        value = parse(text)
        if not parse(least) <= value <= parse(most):
            raise ValueError(f"it must be between {least} and {most}")
        return value

    return Parsed(name, bounded)


def stacked(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Several options as one decorator. Help lists them in this order."""

    def add(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return add


def setting[F: Callable[..., Any]](
    flag: str, *names: str, also: str | None = None, **attributes: Any
) -> Callable[[F], F]:
    """An option that is also a variable: `--max-url-size` is `GATEWAY_MAX_URL_SIZE`.

    `also` is another program's variable for the same thing, which counts if that one is unset.
    """
    variable = "GATEWAY_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    variables = [variable, also] if also else variable
    return click.option(flag, *names, envvar=variables, show_envvar=True, **attributes)


def duration(ctx: click.Context, param: click.Parameter, value: str | None) -> float | None:
    """The callback of an optional time, such as `--ttl 1h`."""
    try:
        return None if value is None else parse_duration(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _state(ctx: click.Context, param: click.Parameter, value: str | None) -> State:
    if value == "":  # An unset shell variable must not turn the working directory into the state.
        raise click.BadParameter("expected a directory, and got an empty value")
    try:
        path = default_path(os.environ) if value is None else Path(os.path.expanduser(value))  # noqa: PTH111
        state = State(path)
        state.check_version()
    except StateError as error:
        raise click.ClickException(str(error)) from None
    return state


def state_option[F: Callable[..., Any]](command: F) -> F:
    """Adds `--state`, and passes `state: State`. The directory may not exist yet."""
    option: Callable[[F], F] = setting(
        "--state",
        metavar="DIR",
        callback=_state,
        help="Holds the CA, the keys and the audit log. By default sandbox-gateway in "
        "$XDG_STATE_HOME or ~/.local/state.",
    )
    return option(command)


def _database(ctx: click.Context, param: click.Parameter, value: str | None) -> DatabaseUrl | None:
    try:
        return None if value is None else DatabaseUrl.parse(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def database_option[F: Callable[..., Any]](command: F) -> F:
    """Adds `--database`, and passes `database: DatabaseUrl | None`."""
    option: Callable[[F], F] = setting(
        "--database",
        metavar="URL",
        callback=_database,
        help="The postgresql:// URL that replicas share. By default, SQLite in --state.",
    )
    return option(command)
