"""The file in which `audit export` keeps its place between runs."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click

from gateway.audit.query.cursors import Cursor, CursorError
from gateway.core.text import decode_text
from gateway.storage.state.files import write


class CursorFile:
    def __init__(self, path: Path) -> None:
        self._path = path

    @contextmanager
    def held(self) -> Iterator[None]:
        """Two runs from one cursor would export the same records."""
        with ExitStack() as stack:
            with self._explained():
                lock = stack.enter_context(Path(f"{self._path}.lock").open("ab"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise click.ClickException(
                        f"another export is using {self._path}. Try again when it has ended."
                    ) from None
            yield

    def read(self) -> Cursor | None:
        with self._explained():
            try:
                with self._path.open("rb") as file:
                    saved = file.read(1024)
            except FileNotFoundError:
                return None
        try:
            return Cursor.parse(decode_text(saved, "replace"))
        except CursorError:
            raise click.ClickException(
                f"{self._path} holds no cursor. Name another file, or remove this one to export "
                "from the start."
            ) from None

    def write(self, cursor: Cursor) -> None:
        with self._explained():
            write(self._path, f"{cursor}\n".encode(), 0o666)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise click.ClickException(
                f"cannot use --cursor-file {self._path}: {error.strerror}. Its directory must "
                "exist, and be writable."
            ) from None
