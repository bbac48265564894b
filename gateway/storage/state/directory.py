"""The directory itself: private, of a known version, and with files that are made only once."""

import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gateway.core.text import decode_text
from gateway.storage.state.files import holding, write

VERSION = 1
_VERSION_FILE = "state-version"


class StateError(Exception):
    """The state directory cannot be used. The message says why, and what to do."""


def default_path(environ: Mapping[str, str]) -> Path:
    base = Path(environ.get("XDG_STATE_HOME", ""))
    if not base.is_absolute():  # The XDG specification has a relative value ignored.
        try:
            base = Path(environ.get("HOME") or Path.home()) / ".local" / "state"
        except RuntimeError:
            raise StateError("this user has no home directory. Give --state DIR.") from None
    return base / "sandbox-gateway"


def is_state_directory(path: Path) -> bool:
    """Of any gateway. One that anybody may write to, such as /tmp, never counts."""
    try:
        return (path / _VERSION_FILE).is_file() and not path.stat().st_mode & stat.S_IWOTH
    except OSError:
        return False


class Directory:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.notes = self.path / "running"

    def create(self) -> None:
        """Make the directory if it is not there, and check that it is private and ours."""
        with self.explained():
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._make_private()
            self.check_version()
            self.once(_VERSION_FILE, lambda: b"%d\n" % VERSION)
            self.notes.mkdir(mode=0o700, exist_ok=True)

    def is_used(self) -> bool:
        """Whether a gateway has ever started on it."""
        with self.explained():
            return (self.path / _VERSION_FILE).exists()

    def check_version(self) -> None:
        """Refuse a directory that a later release has written. A missing one passes."""
        with self.explained(), suppress(FileNotFoundError):
            found = decode_text((self.path / _VERSION_FILE).read_bytes(), "replace").strip()
            if found != str(VERSION):
                raise StateError(
                    f"the state directory {self.path} has format version {found[:20]!r}, and this "
                    f"release reads version {VERSION}. Upgrade, or give another --state."
                )

    def once(self, name: str, make: Callable[[], bytes]) -> bytes:
        """Read a private file, making it first if no process has."""
        path = self.path / name
        with self.explained(), self.locked():
            if not path.exists():
                write(path, make(), 0o600)
            return path.read_bytes()

    def publish(self, path: Path, content: bytes) -> None:
        """Give a public file this content."""
        with self.explained(), self.locked():
            if not path.exists() or path.read_bytes() != content:
                write(path, content, 0o644)

    @contextmanager
    def locked(self) -> Iterator[None]:
        with holding(self.path / "lock"):
            yield

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            is_file = isinstance(error, FileExistsError)
            cause = "Not a directory" if is_file else error.strerror
            where = "" if error.filename in (None, str(self.path)) else f" ({error.filename})"
            raise StateError(
                f"cannot use the state directory {self.path}: {cause}{where}. "
                "Fix that, or give another with --state."
            ) from None

    def _make_private(self) -> None:
        # Listed before the mode is read: another process tightens the mode before it adds a file.
        names = {entry.name for entry in self.path.iterdir()} - {"lost+found"}
        status = self.path.stat()
        if status.st_uid != os.geteuid():
            raise StateError(
                f"the state directory {self.path} belongs to another user, who could read or swap "
                f"its keys. Give one of your own, such as --state {self.path / 'gateway'}."
            )
        if not status.st_mode & 0o077:
            return
        # Closing a directory that has other uses, such as /tmp, would break them.
        if status.st_mode & stat.S_ISVTX or (names and _VERSION_FILE not in names):
            raise StateError(
                f"{self.path} is open to other users and is not a state directory. Give the "
                f"gateway a directory of its own, such as --state {self.path / 'gateway'}."
            )
        self.path.chmod(0o700)
