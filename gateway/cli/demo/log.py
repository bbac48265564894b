"""The demo's own state directory, whose audit log outlives it until the next demo."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from gateway.storage.state import State, StateError, default_path

_NAME = "sandbox-gateway-demo"


@contextmanager
def fresh_state(
    environ: Mapping[str, str], on_wait: Callable[[], object] = lambda: None
) -> Iterator[Path]:
    """Beside the user's state directory, never in it. A second demo waits for the first."""
    try:
        state = _own(default_path(environ).with_name(_NAME))
    except (OSError, StateError):  # A service account often has no home to write to.
        state = _own(Path(tempfile.gettempdir(), f"{_NAME}-{os.geteuid()}"))
    lock = os.open(state.path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            on_wait()
            fcntl.flock(lock, fcntl.LOCK_EX)
        for file in state.path.glob(f"{state.database.name}*"):
            file.unlink()
        yield state.path
    finally:
        os.close(lock)


def _own(path: Path) -> State:
    """Its log is about to be deleted, so it must not be a link to one that matters."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise StateError(f"{path} is not a directory of yours. Remove it, or set XDG_STATE_HOME.")
    state = State(path)
    state.create()
    return state
