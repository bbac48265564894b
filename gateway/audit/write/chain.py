"""Gives encoded events their place in a writer's chain. No I/O."""

import json
from dataclasses import dataclass
from hashlib import sha256

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gateway.storage.interface import Event

SCHEMA = 1
# Keeps a signature from being valid for anything else that the same key signs.
SIGNING_CONTEXT = b"sandbox-gateway audit\n"


def key_id(key: Ed25519PublicKey) -> str:
    return sha256(key.public_bytes_raw()).hexdigest()[:16]


@dataclass(slots=True)
class Chain:
    """A chain's head. A commit extends a copy, which takes over only once it is stored."""

    writer: str
    seq: int = 0
    hash: bytes = bytes(32)

    def copy(self) -> "Chain":
        return Chain(self.writer, self.seq, self.hash)

    def add(self, encoded: str) -> Event:
        return self._link(self._next(encoded))

    def add_signed(self, encoded: str, key: Ed25519PrivateKey) -> Event:
        """The signature covers the event's own text, and by `previous` all that came before."""
        signer = {"previous": self.hash.hex(), "key": key_id(key.public_key())}
        text = f"{self._next(encoded)[:-1]},{json.dumps(signer, separators=(',', ':'))[1:-1]}"
        signature = key.sign(SIGNING_CONTEXT + text.encode())
        return self._link(f'{text},"signature":"{signature.hex()}"}}')

    def _next(self, encoded: str) -> str:
        return f'{{"schema":{SCHEMA},"writer":"{self.writer}","seq":{self.seq + 1},{encoded[1:]}'

    def _link(self, body: str) -> Event:
        self.seq += 1
        self.hash = sha256(self.hash + body.encode()).digest()
        return body, self.hash
