"""What may follow what on the command line, read from the commands themselves.

A place is a command's words, such as `gateway audit query`. With ` -` it stands for the command's
flags, with a flag for that flag's value, and with a flag and `FIELD=` for that field's value.
"""

from collections.abc import Iterator, Sequence

import click

from gateway.audit.query import events, query
from gateway.core.errors import Reason
from gateway.storage.interface import DECISIONS

FILES, DIRECTORIES, PROGRAMS, TEXT = "@files", "@directories", "@programs", "@text"

type Offers = Sequence[str]

_REQUEST_VALUES = {"decision": DECISIONS, "reason": tuple(reason.value for reason in Reason)}
_GRANT_FIELDS = ("tenant=", "state=", "policy=", "identity=", "labels.")
_GRANT_VALUES = {"state": ("active", "suspended", "revoked", "expired")}
_BY_FLAG = {"--group-by": query.FIELDS, "--decision": DECISIONS, "--event": events.NAMES}
_MAPS = ("labels", "params", "details")


def commands(command: click.Command, place: str = "gateway") -> Iterator[tuple[str, click.Command]]:
    yield place, command
    if isinstance(command, click.Group):
        ctx = click.Context(command)
        for name in command.list_commands(ctx):
            if (below := command.get_command(ctx, name)) and not below.hidden:
                yield from commands(below, f"{place} {name}")


def table(root: click.Command) -> Iterator[tuple[str, Offers]]:
    """A flag that takes no value has no place."""
    for place, command in commands(root):
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        if isinstance(command, click.Group):
            yield place, command.list_commands(click.Context(command))
        else:
            yield place, _offers(arguments[0]) if arguments else [TEXT]
        flags = ["--help"]
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                flags += option.opts + option.secondary_opts
                for flag in () if option.is_flag else option.opts:
                    if flag == "--where":
                        yield from _filters(f"{place} {flag}")
                    else:
                        yield f"{place} {flag}", _BY_FLAG.get(flag) or _offers(option)
        yield f"{place} -", flags


def _filters(place: str) -> Iterator[tuple[str, Offers]]:
    of_grants = place.startswith("gateway grant ")
    of_requests = [name + ("." if name in _MAPS else "=") for name in query.FIELDS]
    yield place, _GRANT_FIELDS if of_grants else of_requests
    for name, values in (_GRANT_VALUES if of_grants else _REQUEST_VALUES).items():
        yield f"{place} {name}=", values


def _offers(parameter: click.Parameter) -> Offers:
    kind = parameter.type
    shown = parameter.metavar or kind.name
    if isinstance(kind, click.Choice):
        return [str(choice) for choice in kind.choices]
    if shown in ("DIR", "directory"):
        return [DIRECTORIES]
    if shown == "FILE" or isinstance(kind, click.Path | click.File):
        return [FILES]
    return [PROGRAMS if parameter.name == "command" else TEXT]
