"""Cursors as callers get them. A plain position would tell one tenant how busy the others are."""

import base64

from gateway.server.admin.access import AdminPrincipal
from gateway.server.admin.problems import ApiProblem
from gateway.storage.encryption import DecryptionError, Encryptor

# Padded, or the length would give away the position's number of digits.
_BLOCK = 128


class Cursors:
    """Those of one route and one tenant."""

    def __init__(self, encryptor: Encryptor, route: str, caller: AdminPrincipal) -> None:
        self._encryptor = encryptor
        self._context = f"audit cursor 1 {route} {caller.tenant or ''}".encode()

    def seal(self, cursor: str | None) -> str | None:
        if cursor is None:
            return None
        plain = cursor.encode()
        sealed = self._encryptor.seal(plain + bytes(-len(plain) % _BLOCK), self._context)
        return base64.urlsafe_b64encode(sealed).decode().rstrip("=")

    def open(self, after: str | None) -> str | None:
        if after is None:
            return None
        try:
            plain = self._encryptor.open(base64.urlsafe_b64decode(after + "=="), self._context)
        except (ValueError, DecryptionError):
            detail = (
                "`after` is not a cursor that this route gave out. Pass it on unchanged, or leave "
                "it out to start again."
            )
            raise ApiProblem(400, "malformed_request", detail) from None
        return plain.rstrip(b"\0").decode()
