"""Reads a file only while no program has it open for writing.

The first half of a policy is often a valid one that lacks the deny rules, and a writer can stall
for any time. So the kernel is asked. Linux grants a read lease only on a file that nobody has open
for writing. On another user's file it grants none, and there inotify tells of a write that no close
has followed.
"""

import errno
import fcntl
import os
import signal
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import Any

WRITER_TIMEOUT = 10.0
"""How many seconds a start waits for a writer to finish."""

# These refuse a lease unless their server has granted one, whether or not anybody writes.
_REMOTE = {"nfs", "nfs4", "cifs", "smb3"}


class StillOpen(OSError):
    def __init__(self, path: Path) -> None:
        cause = "a program still has it open for writing (let it finish, or close the file)"
        super().__init__(errno.ETXTBSY, cause, str(path))

    def __str__(self) -> str:
        return f"cannot read {self.filename}: {self.strerror}."


def read(path: Path, most: int, *, timeout: float = WRITER_TIMEOUT, known: object = None) -> bytes:
    """Up to `most` bytes. Raises OSError, which is StillOpen if a writer outlasts `timeout`."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            with path.open("rb") as file:
                return read_open(file, path, most, known)
        except StillOpen:
            if time.monotonic() >= deadline:
                raise
        time.sleep(0.05)


def read_open(file: BufferedReader, path: Path, most: int, known: object = None) -> bytes:
    """As `read`, with no waiting. Content that is `known` needs no lease, which delays writers."""
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        return _up_to(most, file)
    if (content := _up_to(most, file)) == known:
        return content
    with _lease(file.fileno(), path) as granted:
        if not granted and _writes.is_unfinished(path):
            raise StillOpen(path)
        if os.pread(file.fileno(), min(most, len(content) + 1), 0) != content:
            raise StillOpen(path)
    return content


def wait_for_writers(*paths: Path | None) -> None:
    """For files that a library reads by their paths. Raises OSError."""
    for path in paths:
        if path is not None and path.is_file():
            read(path, 1)


def expect_files_in(directory: Path) -> None:
    """So that the writer of a new file there is known from its first byte."""
    _writes.watch(directory)


def catch_up() -> None:
    """Read what inotify has queued, so that its queue does not overflow."""
    _writes.catch_up()


@contextmanager
def _lease(descriptor: int, path: Path) -> Iterator[bool]:
    """Whether it is granted. Raises StillOpen if a writer is the cause that it is not."""
    granted = False
    if sys.platform == "linux":
        try:
            # A writer that comes meanwhile is announced by a signal, and SIGIO would be fatal.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            granted = True
        except OSError as error:
            if error.errno == errno.EAGAIN and not _is_remote(descriptor):
                raise StillOpen(path) from None
    try:
        yield granted
    finally:
        if granted:
            with suppress(OSError):  # The kernel takes it back from a process that was frozen.
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)


class _Writes:
    """The files that were written and not closed since, as far as inotify has told this process."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._inotify: Any = None
        self._unfinished: set[tuple[int, str]] = set()

    def watch(self, path: Path) -> int | None:
        if sys.platform != "linux":
            return None
        from inotify_simple import INotify, flags

        ends = flags.CLOSE_WRITE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        with self._lock, suppress(OSError):  # Not every kernel or directory allows it.
            self._inotify = self._inotify or INotify()
            return int(self._inotify.add_watch(path, flags.MODIFY | flags.EXCL_UNLINK | ends))
        return None

    def is_unfinished(self, path: Path) -> bool:
        # Its directory tells of a new file, but not of one that is mounted there on its own.
        real = Path(os.path.realpath(path))
        keys = {(self.watch(real), ""), (self.watch(real.parent), real.name)}
        self.catch_up()
        return any(key in self._unfinished for key in keys)

    def catch_up(self) -> None:
        if self._inotify is None:
            return
        from inotify_simple import flags

        with self._lock:
            for event in self._inotify.read(timeout=0):
                if event.mask & flags.MODIFY:
                    self._unfinished.add((event.wd, event.name))
                else:
                    self._unfinished.discard((event.wd, event.name))


_writes = _Writes()


def _up_to(most: int, file: BufferedReader) -> bytes:
    """In pieces, since one `read` would allocate the whole of `most`."""
    data = bytearray()
    while piece := file.read(min(1 << 16, most - len(data))):
        data += piece
    return bytes(data)


def _is_remote(descriptor: int) -> bool:
    device = os.fstat(descriptor).st_dev
    number = f"{os.major(device)}:{os.minor(device)}"
    with suppress(OSError):
        for mount in Path("/proc/self/mountinfo").read_text("latin-1").split("\n"):
            if mount.split(" ")[2:3] == [number]:
                return mount.partition(" - ")[2].split(" ")[0] in _REMOTE
    return False
