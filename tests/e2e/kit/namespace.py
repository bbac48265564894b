"""A user, network and mount namespace with no way out, and a DNS server of its own.

A socket stays in the namespace that it was made in. So one small process sits inside and hands
sockets out, and the tests' servers and clients stay in the test process.
"""

import contextlib
import socket
import struct
import subprocess
import sys
import threading
from collections import Counter
from ipaddress import ip_address

_KEEPER = """
import socket, sys
channel = socket.socket(fileno=int(sys.argv[1]))
while asked := channel.recv(2):
    with socket.socket(*asked) as made:
        socket.send_fds(channel, [b"."], [made.fileno()])
"""
_FILES = {
    "resolv.conf": "nameserver 127.0.0.1\noptions attempts:1 timeout:20\n",
    "nsswitch.conf": "hosts: dns\n",
}
_A, _AAAA, _NO_SUCH_NAME = 1, 28, 3


class Namespace:
    """`addresses` are put on its loopback. `wrapper` runs a command inside."""

    def __init__(self, directory, addresses):
        steps = ["ip link set lo up", *(f"ip address add {a} dev lo" for a in addresses)]
        for name, text in _FILES.items():
            (directory / name).write_text(text)
            steps.append(f"mount --bind {name} /etc/{name}")
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        script = " && ".join(['PATH="$PATH:/usr/sbin:/sbin"', *steps, 'exec "$@"'])
        keeper = [sys.executable, "-S", "-c", _KEEPER, str(theirs.fileno())]
        with theirs:
            self._keeper = subprocess.Popen(
                ["unshare", "-rnm", "sh", "-c", script, "sh", *keeper],
                cwd=directory,
                pass_fds=[theirs.fileno()],
            )
        self.wrapper = ["nsenter", f"--target={self._keeper.pid}", "--preserve-credentials"]
        self.wrapper += ["--user", "--net", "--mount"]
        self.dns = Dns(self.socket(socket.AF_INET, socket.SOCK_DGRAM))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.dns.close()
        self._channel.close()
        self._keeper.wait()

    def socket(self, family=socket.AF_INET, kind=socket.SOCK_STREAM):
        self._channel.send(bytes([family, kind]))
        descriptors = socket.recv_fds(self._channel, 1, 1)[1]
        assert descriptors, "the namespace could not be set up: `unshare -rnm` and `ip` must work"
        return socket.socket(fileno=descriptors[0])


class Dns:
    """Answers A and AAAA queries (RFC 1035), with a lifetime of zero."""

    def __init__(self, sock, host="127.0.0.1"):
        self.queries = Counter()
        """How often each (name, type) was asked for."""
        self.unanswered = set()
        """Names whose queries are dropped."""
        self._names = {}
        self._socket = sock
        sock.bind((host, 53))
        threading.Thread(target=self._serve, daemon=True).start()

    def add(self, name, *addresses, afterwards=None):
        """`afterwards` are the addresses from the second query on."""
        self._names[name] = (addresses, afterwards or addresses)

    def lookups(self, name):
        return max([count for (asked, _), count in self.queries.items() if name in asked] + [0])

    def close(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()

    def _serve(self):
        with contextlib.suppress(OSError):
            while (received := self._socket.recvfrom(4096))[0]:
                if answer := self._answer(received[0]):
                    self._socket.sendto(answer, received[1])

    def _answer(self, query):
        labels, at = [], 12
        while size := query[at]:
            labels.append(query[at + 1 : at + 1 + size].decode().lower())
            at += 1 + size
        name, kind = ".".join(labels), int.from_bytes(query[at + 1 : at + 3])
        addresses = self._names.get(name, ((), ()))[self.queries[name, kind] > 0]
        self.queries[name, kind] += 1
        if name in self.unanswered:
            return None
        records = [
            struct.pack("!HHHIH", 0xC00C, kind, 1, 0, len(address.packed)) + address.packed
            for address in map(ip_address, addresses)
            if kind == (_A if address.version == 4 else _AAAA)
        ]
        flags = 0x8580 | (0 if name in self._names else _NO_SUCH_NAME)
        start = query[:2] + struct.pack("!HHHHH", flags, 1, len(records), 0, 0)
        return start + query[12 : at + 5] + b"".join(records)
