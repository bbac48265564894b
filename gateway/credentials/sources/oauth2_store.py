"""The row of `refresh_tokens` that stands for one authorisation.

The seed is the refresh token that the operator gave. It alone makes the row's key, so all that
start from one seed follow one chain of rotations, and a new seed starts a new row.
"""

import hashlib
import json
import secrets
import time
from dataclasses import asdict, dataclass, field

from gateway.credentials.secret import SecretError
from gateway.storage.database import Connection, Database
from gateway.storage.encryption import DecryptionError, Encryptor
from gateway.storage.repositories import refresh_tokens
from gateway.storage.repositories.refresh_tokens import LAPSED

LEASE_SECONDS = 15.0
GRACE_SECONDS = 3.0

_FORMAT = 1


@dataclass(frozen=True, slots=True, repr=False)
class AccessToken:
    value: str
    expires: float
    """By the wall clock, which processes share."""
    lifetime: float


@dataclass(frozen=True, slots=True, repr=False)
class OAuthTokens:
    refresh: str
    access: dict[str, AccessToken] = field(default_factory=dict)
    """By a digest of what was asked for."""


class TokenRow:
    """For one attempt to refresh. Its methods raise StoreError."""

    def __init__(self, database: Database, encryptor: Encryptor, seed: bytes, host: str) -> None:
        self._database = database
        self._encryptor = encryptor
        self._seed = seed
        self._host = host
        self._key = hashlib.sha256(b"refresh token seed\0" + seed).hexdigest()
        self._context = f"refresh_tokens/{self._key}".encode()
        self._holder = secrets.token_hex(16)
        self._version = 0

    async def look(self) -> tuple[OAuthTokens, bool]:
        """The tokens, and whether `claim` is worth a try."""
        sealed, holder, held_until, self._version = await self._database.read(self._select)
        return self._open(sealed), holder is None or held_until <= time.time()

    async def claim(self) -> bool:
        """Take the lease, if it is free and the tokens are still those of the last look."""

        def work(db: Connection) -> bool:
            db.lock(self._key)
            _, holder, held_until, version = self._select(db)
            now = time.time()
            if version != self._version or (holder is not None and held_until > now):
                return False
            # A lease also runs out while the store is down. Now that it is up, the holder gets
            # a moment to bring a rotated token, before the spent one is sent again.
            mine = holder in (None, LAPSED)
            lease = (self._holder, now + LEASE_SECONDS) if mine else (LAPSED, now + GRACE_SECONDS)
            refresh_tokens.set_lease(db, self._key, *lease)
            return mine

        return await self._database.transaction(work)

    async def extend(self) -> None:
        def work(db: Connection) -> None:
            refresh_tokens.extend_lease(db, self._key, self._holder, time.time() + LEASE_SECONDS)

        await self._database.transaction(work)

    async def release(self, tokens: OAuthTokens | None) -> None:
        """Give the lease up, and store `tokens` unless later ones are there. May be repeated."""
        sealed = self._seal(tokens) if tokens else None
        await self._database.transaction(
            lambda db: refresh_tokens.release(db, self._key, self._holder, self._version, sealed)
        )

    def _select(self, db: Connection) -> tuple[bytes | None, str | None, float, int]:
        return refresh_tokens.get(db, self._key)

    def _seal(self, tokens: OAuthTokens) -> bytes:
        plain = json.dumps({"format": _FORMAT, "host": self._host, **asdict(tokens)})
        return self._encryptor.encrypt(plain.encode(), self._context)

    def _open(self, sealed: bytes | None) -> OAuthTokens:
        if sealed is None:
            return OAuthTokens(self._seed.decode())
        try:
            stored = json.loads(self._encryptor.decrypt(bytes(sealed), self._context))
        except DecryptionError:
            # The seed is no way out: it is probably spent.
            raise SecretError(
                "the stored refresh token cannot be decrypted; restore the state's sealing.key, "
                "or put a new token in refresh_token"
            ) from None
        if stored["format"] != _FORMAT:
            raise SecretError("a later release stored the refresh token; upgrade this gateway")
        if stored["host"] != self._host:
            raise SecretError(
                f"the refresh token has been used with {stored['host']}, and its successor goes "
                "nowhere else; correct token_url, or put a new token in refresh_token"
            )
        access = {cache_key: AccessToken(**token) for cache_key, token in stored["access"].items()}
        return OAuthTokens(stored["refresh"], access)
