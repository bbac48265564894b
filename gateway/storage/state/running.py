"""The note by which commands find a running gateway. It counts while its lock is held."""

import json
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.storage.state.directory import VERSION, Directory, StateError
from gateway.storage.state.files import holding, is_held, write


@dataclass(frozen=True)
class Running:
    """What a running gateway tells the commands that look for it."""

    proxy_url: str
    admin_url: str
    placeholders: Mapping[str, str]
    secret_variables: tuple[str, ...]
    pid: int
    many: bool = False
    """Whether it serves many sandboxes, each with a grant."""
    admin_certificate: str | None = None
    """In PEM, if the admin listener speaks TLS."""


@contextmanager
def announce(directory: Directory, running: Running) -> Iterator[Callable[[Running], None]]:
    """List a gateway in `alive` until the block or the process ends.

    Yields a function that replaces what was announced.
    """
    note = directory.notes / f"{time.time_ns():020d}-{secrets.token_hex(4)}.json"

    def update(running: Running) -> None:
        fields = {"version": VERSION, **vars(running), "placeholders": dict(running.placeholders)}
        with directory.explained():
            write(note, json.dumps(fields).encode(), 0o600, durable=False)

    with ExitStack() as stack:
        with directory.explained(), directory.locked():
            for lock in directory.notes.glob("*.lock"):
                if not is_held(lock):
                    _remove_note(lock)
            # The kernel drops this lock however the process ends, and a pid can be reused.
            stack.enter_context(holding(note.with_suffix(".lock")))
        stack.callback(_remove_note, note)
        update(running)
        yield update


def alive(directory: Directory) -> list[Running]:
    """The gateways that are alive now, newest first."""
    directory.check_version()
    found = []
    with directory.explained():
        for note in sorted(directory.notes.glob("*.json"), reverse=True):
            if not is_held(note.with_suffix(".lock")):
                continue
            try:
                fields = json.loads(note.read_bytes())
                found.append(
                    Running(
                        proxy_url=fields["proxy_url"],
                        admin_url=fields["admin_url"],
                        placeholders=fields["placeholders"],
                        secret_variables=tuple(fields["secret_variables"]),
                        pid=fields["pid"],
                        many=fields.get("many", False),
                        admin_certificate=fields.get("admin_certificate"),
                    )
                )
            except FileNotFoundError:
                continue  # It has just stopped.
            except (ValueError, KeyError, TypeError):
                raise StateError(f"{note} is damaged. Restart that gateway.") from None
    return found


def _remove_note(path: Path) -> None:
    with suppress(OSError):  # A note that stays behind is ignored, since nobody holds its lock.
        path.with_suffix(".json").unlink(missing_ok=True)
        path.with_suffix(".lock").unlink(missing_ok=True)
