"""`serve --audit-stdout`: each stored event is also a line of standard output.

A commit counts only once its lines are written. So a standard output that is blocked or closed is
an outage of the log like any other: requests are refused, and nothing is dropped to keep going.
"""

import fcntl
import os
import select
import stat
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from gateway.storage.errors import StoreError
from gateway.storage.interface import Event, Store

_LEAST_TIMEOUT = 0.25
_IN_A_LINE, _BETWEEN_LINES = b"1", b"0"


class LineWriter:
    """A descriptor that processes forked after its making write whole lines to, in turn."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lock = threading.Lock()  # The file's lock does not keep threads apart.
        # The kernel takes this file's lock from a worker that dies. Its one byte then tells the
        # next that a line was left unfinished.
        if hasattr(os, "memfd_create"):  # A pod may have no /tmp to write to.
            self._turn = os.memfd_create("audit-stdout")
        else:
            with tempfile.TemporaryFile() as file:
                self._turn = os.dup(file.fileno())

    def write(self, lines: deque[bytes]) -> None:
        """Takes each line off once it is written. Waits as long as it must, or raises OSError."""
        with self._lock:
            self._write(lines)

    def _write(self, lines: deque[bytes]) -> None:
        fcntl.lockf(self._turn, fcntl.LOCK_EX)
        try:
            if os.pread(self._turn, 1, 0) == _IN_A_LINE:
                self._send(b"\n")
            while lines:
                # One for each write: a pipe then keeps the lines of standard error out of it too,
                # up to PIPE_BUF.
                line = lines[0]
                if len(line) > select.PIPE_BUF:
                    os.pwrite(self._turn, _IN_A_LINE, 0)
                self._send(line)
                lines.popleft()
        finally:
            fcntl.lockf(self._turn, fcntl.LOCK_UN)

    def _send(self, line: bytes) -> None:
        marked = not 1 < len(line) <= select.PIPE_BUF
        while line:
            try:
                line = line[os.write(self._descriptor, line) :]
            except BlockingIOError:  # Whoever shares the descriptor has made it non-blocking.
                select.select([], [self._descriptor], [])
            else:
                if marked := marked or bool(line):
                    os.pwrite(self._turn, _IN_A_LINE if line else _BETWEEN_LINES, 0)


def standard_output() -> LineWriter:
    """Raises ValueError if what is written there could reach nobody."""
    # Python notes a closed one at its start. By now the number may be another file's.
    if sys.__stdout__ is None:
        raise ValueError("--audit-stdout needs a standard output, and it is closed.")
    ours = os.fstat(1)
    if stat.S_ISCHR(ours.st_mode) and ours.st_rdev == Path(os.devnull).stat().st_rdev:
        raise ValueError(
            f"--audit-stdout would write to {os.devnull}. Send standard output to a collector."
        )
    return LineWriter(1)


class PrintingStore:
    """Prints what the store has taken, and takes nothing more until that is printed."""

    def __init__(self, store: Store, output: LineWriter) -> None:
        self._store = store
        self._output = output
        self._in_doubt: Sequence[Event] = ()
        self._lines: deque[bytes] = deque()
        # A write cannot be given a timeout, but the wait for another thread can.
        self._thread = ThreadPoolExecutor(1, "audit-stdout")
        self._writing: Future[None] | None = None

    def append_now(self, events: Sequence[Event]) -> bool:
        return False

    def append(self, events: Sequence[Event], timeout: float) -> None:
        self._print(timeout)
        self._in_doubt = events
        self._store.append(events, timeout)
        self._stored(timeout)

    def holds(self, writer: str, seq: int) -> bool:
        if held := self._store.holds(writer, seq):
            self._stored(0)
        self._in_doubt = ()
        return held

    def close(self) -> None:
        self._thread.shutdown(wait=False)
        self._store.close()

    def _stored(self, timeout: float) -> None:
        self._lines.extend(f"{body}\n".encode() for body, _ in self._in_doubt)
        self._in_doubt = ()
        self._print(timeout)

    def _print(self, timeout: float) -> None:
        if self._writing is None:
            if not self._lines:
                return
            self._writing = self._thread.submit(self._output.write, self._lines)
        if not wait([self._writing], max(timeout, _LEAST_TIMEOUT)).done:
            raise StoreError(
                "nothing reads standard output, which --audit-stdout writes to. "
                "Check the log collector."
            )
        written, self._writing = self._writing, None
        try:
            written.result()
        except OSError as error:
            raise StoreError(
                f"--audit-stdout cannot write to standard output ({error.strerror}). "
                "If its reader has gone, restart the gateway."
            ) from None
