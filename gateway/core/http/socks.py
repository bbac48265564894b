"""A SOCKS5 server's messages (RFC 1928), with passwords (RFC 1929). No I/O.

Each reader takes what has come so far. It returns None while that is too little, or else the
message and the bytes after it. No message is longer than 513 bytes.
"""

from dataclasses import dataclass
from enum import IntEnum
from ipaddress import ip_address

from gateway.core.errors import Reason
from gateway.core.http.hosts import canonical_host

VERSION = 5
NO_AUTHENTICATION, PASSWORD, NO_METHOD = 0, 2, 0xFF
CONNECT = 1
LOGIN_ACCEPTED, LOGIN_REFUSED = b"\x01\x00", b"\x01\x01"

_LOGIN_VERSION = 1
_NAME = 3
_ADDRESS_SIZES = {1: 4, 4: 16}


class ReplyCode(IntEnum):
    SUCCEEDED = 0
    FAILED = 1
    NOT_ALLOWED = 2
    HOST_UNREACHABLE = 4
    COMMAND_NOT_SUPPORTED = 7
    ADDRESS_NOT_SUPPORTED = 8

    @property
    def message(self) -> bytes:
        """The bound address is always 0.0.0.0:0, since the gateway's is no sandbox's business."""
        return bytes([VERSION, self, 0, 1, 0, 0, 0, 0, 0, 0])


class Malformed(ValueError):
    """Its text never quotes what came."""

    def __init__(self, cause: str, reply: ReplyCode = ReplyCode.FAILED) -> None:
        super().__init__(cause)
        self.reply = reply


@dataclass(frozen=True, slots=True)
class Target:
    command: int
    host: str
    """Canonical, so an address that was sent as a name is an address all the same."""
    port: int


def read_methods(data: bytes) -> tuple[bytes, bytes] | None:
    _check_version(data, VERSION, "greeting")
    return _counted(data, 1)


def read_password(data: bytes) -> tuple[bytes, bytes] | None:
    """The user name means nothing here."""
    _check_version(data, _LOGIN_VERSION, "login")
    user = _counted(data, 1)
    return None if user is None else _counted(user[1], 0)


def read_target(data: bytes) -> tuple[Target, bytes] | None:
    _check_version(data, VERSION, "request")
    if len(data) < 4:
        return None
    _, command, reserved, kind = data[:4]
    if reserved:
        raise Malformed("the SOCKS request's reserved byte is not 0")
    if kind == _NAME:
        found = _counted(data, 4)
    elif size := _ADDRESS_SIZES.get(kind):
        found = data[4 : 4 + size], data[4 + size :]
    else:
        raise Malformed("the SOCKS address type is unknown", ReplyCode.ADDRESS_NOT_SUPPORTED)
    if found is None or len(found[1]) < 2:
        return None
    address, rest = found
    try:
        host = canonical_host(address.decode() if kind == _NAME else str(ip_address(address)))
    except ValueError:
        raise Malformed("the SOCKS target is not a valid name or IP address") from None
    port = int.from_bytes(rest[:2])
    if command == CONNECT and not port:
        raise Malformed("the SOCKS target's port must be between 1 and 65535")
    return Target(command, host, port), rest[2:]


def choice(method: int) -> bytes:
    return bytes([VERSION, method])


def reply_for(reason: Reason) -> ReplyCode:
    if reason.blames_upstream:
        return ReplyCode.HOST_UNREACHABLE
    return ReplyCode.NOT_ALLOWED if reason.status in (403, 407, 429) else ReplyCode.FAILED


def _check_version(data: bytes, version: int, message: str) -> None:
    if data and data[0] != version:
        raise Malformed(f"the SOCKS {message} does not start with version {version}")


def _counted(data: bytes, at: int) -> tuple[bytes, bytes] | None:
    """The field whose length is the byte at `at`, and what follows it."""
    if len(data) <= at or len(data) < (end := at + 1 + data[at]):
        return None
    return data[at + 1 : end], data[end:]
