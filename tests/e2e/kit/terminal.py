"""A pseudo-terminal for a command to run in."""

import fcntl
import os
import select
import termios

from tests.e2e.kit.waiting import PATIENCE


class Screen:
    """The user's terminal."""

    def __init__(self, project):
        self.project = project
        self.master, self.slave = os.openpty()
        self.text = ""
        termios.tcsetwinsize(self.master, (30, 100))
        self.mode = termios.tcgetattr(self.slave)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.master)
        os.close(self.slave)

    def start(self, *command, streams=("stdin", "stdout", "stderr")):
        self.process = self.project.spawn(
            *command,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0),
            **dict.fromkeys(streams, self.slave),
        )

    def type(self, keys):
        os.write(self.master, keys.encode())

    def expect(self, text):
        """Returns what came before it."""
        while text not in self.text:
            assert select.select([self.master], [], [], PATIENCE)[0], (text, self.text)
            self.text += os.read(self.master, 65536).decode()
        before, _, self.text = self.text.partition(text)
        return before
