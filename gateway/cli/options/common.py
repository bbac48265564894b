"""Options and value types that several commands share."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from gateway.cli.errors import reported
from gateway.core.units import parse_duration
from gateway.storage.database_url import DatabaseUrl
from gateway.storage.state import State, StateError, default_path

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


DURATION = Parsed("TIME", parse_duration)
DIRECTORIES = click.Path(file_okay=False).shell_complete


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


def setting(
    flag: str, *names: str, also: str | None = None, **attributes: Any
) -> Callable[[Any], Any]:
    """An option that is also a variable: `--max-url-size` is `GATEWAY_MAX_URL_SIZE`.

    `also` is another program's variable for the same thing, which counts if that one is unset.
    """
    variable = "GATEWAY_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    variables = [variable, also] if also else variable
    return click.option(flag, *names, envvar=variables, show_envvar=True, **attributes)


def one_of(values: Sequence[str]) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    """Tab offers these, for a flag that takes other values too."""
    return lambda ctx, param, typed: [value for value in values if value.startswith(typed)]


def without_months(text: str) -> str:
    """Whoever means months by `6m` must not lose all but six minutes."""
    if re.fullmatch(r"\s*[0-9.]+ ?m(\s+ago)?\s*", text, re.IGNORECASE):
        raise ValueError("m could be minutes or months. Write minutes as 30min, and months as 90d.")
    return text


def _state(ctx: click.Context, param: click.Parameter, value: str | None) -> State:
    if value == "":  # An unset shell variable must not turn the working directory into the state.
        raise click.BadParameter("expected a directory, and got an empty value")
    with reported(StateError):
        path = default_path(os.environ) if value is None else Path(os.path.expanduser(value))  # noqa: PTH111
        state = State(path)
        state.check_version()
    return state


# Passes `state: State`. The directory may not exist yet.
state_option = setting(
    "--state",
    metavar="DIR",
    callback=_state,
    shell_complete=DIRECTORIES,
    help="Holds the CA, the keys and the audit log. By default sandbox-gateway in "
    "$XDG_STATE_HOME or ~/.local/state.",
)
database_option = setting(
    "--database",
    type=Parsed("URL", DatabaseUrl.parse),
    help="The postgresql:// URL that replicas share. By default, SQLite in --state.",
)
