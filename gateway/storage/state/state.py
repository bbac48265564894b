"""What a state directory holds, and where each of its keys comes from."""

import os
import re
import secrets
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from gateway.core.text import decode_text
from gateway.storage.state import mounted_keys
from gateway.storage.state.directory import Directory, StateError
from gateway.storage.state.running import Running, alive, announce

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_KEYS_LINK = "keys"
_DATABASE_KEYS = ("sealing.key", "fingerprint.key", "audit.key")
_TOKEN = re.compile(rb"[\w.~+/=-]{32,512}")


class State(Directory):
    """What is in `keys` wins over the directory's own keys."""

    def __init__(self, path: Path, keys: Path | None = None) -> None:
        super().__init__(path)
        self.keys = keys
        self.database = self.path / "gateway.db"
        self.ca_certificate = self.path / "ca.pem"
        self.audit_public_key = self.path / "audit.pub"

    def announce(self, running: Running) -> AbstractContextManager[Callable[[Running], None]]:
        return announce(self, running)

    def running(self) -> list[Running]:
        return alive(self)

    def note_keys(self) -> None:
        """Have the commands that are given only this directory use the same keys as we do.

        Raises StateError while a gateway with other keys runs on it.
        """
        link = self.path / _KEYS_LINK
        with self.explained(), self.locked():
            theirs = link.readlink() if link.is_symlink() else None
            if theirs != self.keys and self.running():
                self._refuse_other_keys(theirs)
            if link.is_symlink() and link.readlink() != self.keys:
                link.unlink()
            if self.keys is not None and not link.is_symlink():
                link.symlink_to(self.keys)

    def file_of(self, name: str) -> Path:
        """Where this key is read from."""
        keys = self._mounted()
        return (keys if keys is not None and os.path.lexists(keys / name) else self.path) / name

    def keys_elsewhere(self) -> list[Path]:
        """The operator's key files, which hiding the directory does not hide."""
        files = map(self.file_of, mounted_keys.NAMES)
        return [file for file in files if file.parent != self.path]

    def signing_key(self) -> "Ed25519PrivateKey":
        """The key that signs the audit log's checkpoints. Its public half is in `audit.pub`."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives import serialization as pem
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        stored = self.key_file(
            "audit.key",
            lambda: Ed25519PrivateKey.generate().private_bytes(
                pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
            ),
        )
        try:
            key = pem.load_pem_private_key(decode_text(stored, "replace").encode(), None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise self.damaged("audit.key") from None
        if not isinstance(key, Ed25519PrivateKey):
            raise self.damaged("audit.key")
        self.publish(
            self.audit_public_key,
            key.public_key().public_bytes(pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo),
        )
        return key

    def fingerprint_key(self) -> bytes:
        """The key under which the audit log names a secret without giving it away."""
        return self._key("fingerprint.key")

    def sealing_key(self) -> bytes:
        """The key that encrypts the secrets kept in the database."""
        return self._key("sealing.key")

    def admin_token(self) -> str:
        """The token that opens the admin API. The operator may put in one of their own."""
        stored = self.key_file("admin.token", lambda: b"gwa_%s\n" % secrets.token_hex(32).encode())
        token = decode_text(stored, "replace").encode().strip()
        if not _TOKEN.fullmatch(token):
            raise StateError(
                f"{self.file_of('admin.token')} must hold one token of 32 to 512 letters, digits "
                "and -._~+/=, in ASCII. Correct it, or move it away to have a new one made."
            )
        return token.decode()

    def key_file(self, name: str, make: Callable[[], bytes]) -> bytes:
        """The operator's file of this name, or else our own."""
        if (keys := self._mounted()) is None:
            return self.once(name, make)
        try:
            is_ca = name == "ca.key"
            given = mounted_keys.authority(keys) if is_ca else mounted_keys.read(keys, name)
        except OSError as error:
            raise StateError(
                f"cannot read {error.filename} of --keys: {error.strerror}. This user "
                f"(uid {os.geteuid()}) or one of its groups must be able to."
            ) from None
        return self.once(name, make) if given is None else given

    def damaged(self, name: str) -> StateError:
        if (path := self.file_of(name)).parent != self.path:
            form = (
                "an Ed25519 private key in PEM, not encrypted"
                if name == "audit.key"
                else "32 random bytes, or one line of 32 to 512 random letters, digits and +/=_-"
            )
            return StateError(f"{path} is damaged. It must hold {form}.")
        return StateError(
            f"{self.path / name} is damaged. Restore it from a backup, or move it away to have a "
            "new one made."
        )

    def _refuse_other_keys(self, theirs: Path | None) -> None:
        def stored(keys: Path | None, name: str) -> bytes | None:
            return (keys and mounted_keys.read(keys, name)) or mounted_keys.read(self.path, name)

        if others := [n for n in _DATABASE_KEYS if stored(theirs, n) != stored(self.keys, n)]:
            raise StateError(
                f"a gateway with another {', '.join(others)} is running on {self.path}. "
                "Give both the same --keys, stop that one first, or give another --state."
            )

    def _key(self, name: str) -> bytes:
        stored = self.key_file(name, lambda: secrets.token_bytes(mounted_keys.KEY_SIZE))
        key = stored if self.file_of(name).parent == self.path else mounted_keys.symmetric(stored)
        if key is None or len(key) != mounted_keys.KEY_SIZE:
            raise self.damaged(name)
        return key

    def _mounted(self) -> Path | None:
        if self.keys is not None:
            return self.keys
        try:
            return (self.path / _KEYS_LINK).readlink()
        except OSError:
            return None
