"""`python -I -S supervisor.py PID COUNT`, with a Unix socket as standard input.

Makes sockets in the network namespace of PID, the sandbox's init, and hands them over. The gateway
listens on them, so nothing has to forward from inside. Only a process with one thread can join a
user namespace, which is why this is a process of its own.

It then waits for the gateway to close the channel or die, and kills the sandbox. bubblewrap's
`--die-with-parent` does that too, but the command can undo it by tracing the init.
"""

import fcntl
import os
import signal
import socket
import sys
from contextlib import suppress

_NS_GET_USERNS = 0xB701


def main(init: int, count: int) -> None:
    channel = socket.socket(fileno=0)
    process = os.open(f"/proc/{init}", os.O_DIRECTORY)
    try:
        network = os.open("ns/net", os.O_RDONLY, dir_fd=process)
        os.setns(fcntl.ioctl(network, _NS_GET_USERNS), os.CLONE_NEWUSER)
        os.setns(network, os.CLONE_NEWNET)
        for _ in range(count):
            with socket.socket() as listener:
                socket.send_fds(channel, [b"."], [listener.fileno()])
        channel.recv(1)
    except OSError as error:
        with suppress(OSError):
            channel.send(str(error.strerror).encode())
    with suppress(OSError):
        os.stat("stat", dir_fd=process)  # Fails once the id could be another process's.
        os.kill(init, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]))
