"""Gives the command a terminal of its own, so that it never holds the user's."""

import fcntl
import os
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Thread

_WINDOW_SIZE = bytes(8)


class Terminal:
    """Stands in for each of the standard streams that is a terminal."""

    def __init__(self, streams: list[int]) -> None:
        self.streams = streams
        self._outer = next(fd for fd in (1, 2, 0) if fd in streams)
        self._master, self.inner = os.openpty()
        self._takes_input = 0 in streams and _in_foreground()
        mode = termios.tcgetattr(self._outer)
        if not (self._takes_input and 1 in streams):
            mode[tty.OFLAG] &= ~termios.OPOST  # The user's terminal goes on doing that.
        termios.tcsetattr(self.inner, termios.TCSANOW, mode)
        self.resize()
        self._output = Thread(target=_copy, args=(self._master, self._outer), daemon=True)
        self._output.start()

    def resize(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(self._outer, termios.TIOCGWINSZ, _WINDOW_SIZE)
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)

    @contextmanager
    def keyboard(self) -> Iterator[None]:
        """Pass each key on as it is. The inner terminal does the echo, editing and Ctrl-C."""
        if not self._takes_input:
            yield
            return
        before = termios.tcgetattr(0)
        raw = termios.tcgetattr(0)
        tty.cfmakeraw(raw)
        if 1 not in self.streams:  # The next program in the pipeline writes there too.
            raw[tty.OFLAG] = before[tty.OFLAG]
        termios.tcsetattr(0, termios.TCSANOW, raw)
        Thread(target=_copy, args=(0, self._master), daemon=True).start()
        try:
            yield
        finally:
            self.finish()
            # Flushed, since the terminal's answers to the sandbox's queries would reach the shell.
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, before)

    def finish(self) -> None:
        """Wait for the last output of a sandbox that has ended."""
        if self.inner >= 0:
            os.close(self.inner)
            self.inner = -1
        self._output.join(5)


def terminal_for_streams() -> Terminal | None:
    streams = [fd for fd in (0, 1, 2) if os.isatty(fd)]
    return Terminal(streams) if streams else None


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:  # It is not our controlling terminal, so no job control applies.
        return True


def _copy(source: int, sink: int) -> None:
    with suppress(OSError):
        while select.select([source], [], []) and (data := os.read(source, 65536)):
            while data and select.select([], [sink], []):
                with suppress(BlockingIOError):
                    data = data[os.write(sink, data) :]
