"""Encrypts what is stored but must not be readable from the database alone.

A stored value is a version byte, a 16-byte salt, and AES-256-GCM's output. Each value has a key of
its own, derived from the salt, so no number of values wears `sealing.key` out.
"""

import hmac
import secrets

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from gateway.storage.errors import StoreError

_VERSION = b"\x01"
_SALT_SIZE = 16
_NONCE = bytes(12)  # A derived key encrypts only once.


class DecryptionError(StoreError):
    """A stored value cannot be decrypted."""


class Encryptor:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def encrypt(self, plain: bytes, context: bytes) -> bytes:
        """`context` names the value's place, so that it cannot be moved to another row."""
        head = _VERSION + secrets.token_bytes(_SALT_SIZE)
        return head + self._cipher(head).encrypt(_NONCE, plain, context)

    def decrypt(self, stored: bytes, context: bytes) -> bytes:
        if not stored.startswith(_VERSION):
            raise DecryptionError("a stored value is damaged, or was sealed by a later release.")
        head, body = stored[: 1 + _SALT_SIZE], stored[1 + _SALT_SIZE :]
        try:
            return self._cipher(head).decrypt(_NONCE, body, context)
        except InvalidTag:
            raise DecryptionError(
                "a stored value is damaged, or was sealed with another sealing.key."
            ) from None

    def _cipher(self, head: bytes) -> AESGCM:
        return AESGCM(hmac.digest(self._key, head, "sha256"))
