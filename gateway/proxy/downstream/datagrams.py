"""Answers on a UDP socket, keeping nothing. A flood fills only the kernel's buffer."""

import asyncio
import socket
import sys
from contextlib import suppress

from gateway.proxy.downstream.listener_kinds import Answer

_PER_TURN = 16
"""Then the loop turns to its connections."""
_LARGEST = 1024
_ANCILLARY = 64
_IP_PKTINFO = 8


class Responder:
    def __init__(self, bound: socket.socket, answer: Answer) -> None:
        self._socket = bound
        self._answer = answer
        bound.setblocking(False)
        # A redirect's way back, and any careful client, needs the answer to come from the address
        # that was asked. On a wildcard address the kernel would choose another.
        if sys.platform == "linux":
            if bound.family == socket.AF_INET6:
                bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
            else:
                bound.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)
        asyncio.get_running_loop().add_reader(bound.fileno(), self._read)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket.fileno())
        self._socket.close()

    def _read(self) -> None:
        # It ends when nothing waits, or an answer cannot be sent. That client will ask again.
        with suppress(OSError):
            for _ in range(_PER_TURN):
                query, asked_at, _flags, peer = self._socket.recvmsg(_LARGEST, _ANCILLARY)
                if (reply := self._answer(query)) is not None:
                    self._socket.sendmsg([reply], [_by_any_route(*at) for at in asked_at], 0, peer)


def _by_any_route(level: int, kind: int, info: bytes) -> tuple[int, int, bytes]:
    """Clears the interface's index, which `in_pktinfo` has first and `in6_pktinfo` last."""
    return level, kind, bytes(4) + info[4:] if level == socket.IPPROTO_IP else info[:16] + bytes(4)
