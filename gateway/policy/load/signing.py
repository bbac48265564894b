"""Detached Ed25519 signatures, by which a gateway knows that its operator approved a policy.

What is signed is the policy's name and its digest, which covers the text of its includes and
presets and is the same however a file's lines end. The name is there because it defaults to the
file's, so that a signed file cannot be put in the place of another.
"""

import base64
import hashlib
import json
import re
from collections.abc import Sequence
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gateway.core import closed_files
from gateway.policy.load.document import decode
from gateway.policy.load.errors import PolicyError, Problem

type PublicKeys = Sequence[Ed25519PublicKey]

_VERSION = 1
# Keeps a signature from meaning anything else, should its key have another use.
_DOMAIN = b"sandbox-gateway policy signature v1\x00"
_MOST_BYTES = 1 << 16
_PEM = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----.*?-----END \1-----", re.DOTALL)
_KEYGEN = "`gateway policy keygen` makes a pair"


def signature_path(path: Path) -> Path:
    return path.with_name(path.name + ".sig")


def key_id(key: Ed25519PublicKey) -> str:
    """For people to tell keys apart by. Nothing is trusted for having it."""
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def sign(name: str, digest: str, key: Ed25519PrivateKey) -> bytes:
    """The content of the signature file."""
    fields = {
        "version": _VERSION,
        "name": name,
        "digest": digest,
        "key": key_id(key.public_key()),
        "signature": base64.b64encode(key.sign(_message(name, digest))).decode(),
    }
    return json.dumps(fields, indent=2).encode() + b"\n"


def verify(name: str, digest: str, path: Path, signature: bytes, keys: PublicKeys) -> None:
    """Raises PolicyError unless one of the keys has signed this very policy.

    `path` is the policy's. `signature` is the content of its signature file, or empty if it has
    none.
    """
    file = signature_path(path)
    again = f"run `gateway policy sign {path} --key FILE`"
    if not signature.strip():
        raise _error(path, f"it is not signed, as {file} is missing or empty: {again}")
    fields, signed = _parsed(signature, file, again)
    if any(_has_signed(key, signed, _message(name, digest)) for key in keys):
        return
    # The rest only finds the words for the refusal.
    if not any(
        _has_signed(key, signed, _message(fields["name"], fields["digest"])) for key in keys
    ):
        trusted = [key_id(key) for key in keys]
        if fields["key"] in trusted:
            raise _error(file, f"the signature has been altered: {again}")
        raise _error(
            path,
            f"it is signed by the key {fields['key'][:16]!r}, which is not trusted. "
            f"Sign it with one that is ({', '.join(trusted)}), or add a --trust-key",
        )
    if fields["name"] != name:
        cause = f"{file} is the signature of the policy {fields['name']!r}, not of {name!r}"
    else:
        cause = "it has changed since it was signed, or an include or a preset has"
    raise _error(path, f"{cause}. Review it, then {again}")


def read_public_keys(path: Path) -> list[Ed25519PublicKey]:
    """Every key in a PEM file. Raises PolicyError."""
    keys = []
    for kind, block in _blocks(path):
        if "PRIVATE" in kind:
            raise _error(path, "this is a private key. Keep it elsewhere, and give the public one")
        try:
            key = serialization.load_pem_public_key(block)
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PublicKey):
            raise _error(path, f"this is not an Ed25519 public key: {_KEYGEN}")
        keys.append(key)
    return keys


def read_private_key(path: Path) -> Ed25519PrivateKey:
    """Raises PolicyError."""
    kind, block = _blocks(path)[0]
    if kind == "PUBLIC KEY":
        raise _error(path, "this is a public key: signing takes the private one")
    if kind.startswith("ENCRYPTED"):
        message = f"the key has a passphrase: give it as --key <(openssl pkey -in {path})"
        raise _error(path, message)
    try:
        key = serialization.load_pem_private_key(block, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise _error(path, f"this is not an Ed25519 private key in PKCS #8: {_KEYGEN}")
    return key


def private_pem(key: Ed25519PrivateKey) -> bytes:
    return key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def public_pem(key: Ed25519PublicKey) -> bytes:
    return key.public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def _message(name: str, digest: str) -> bytes:
    return _DOMAIN + json.dumps([name, digest], separators=(",", ":")).encode()


def _has_signed(key: Ed25519PublicKey, signed: bytes, message: bytes) -> bool:
    try:
        key.verify(signed, message)
    except InvalidSignature:
        return False
    return True


def _parsed(signature: bytes, file: Path, again: str) -> tuple[dict[str, str], bytes]:
    try:
        found = json.loads(signature[:_MOST_BYTES])
        version = found["version"]
        if type(version) is int and version > _VERSION:
            message = f"the signature has format {version}: upgrade the gateway, or {again}"
            raise _error(file, message)
        fields = {name: found[name] for name in ("name", "digest", "key", "signature")}
        if version == _VERSION and all(isinstance(value, str) for value in fields.values()):
            return fields, base64.b64decode(fields["signature"], validate=True)
    except (ValueError, TypeError, KeyError, RecursionError):
        pass
    raise _error(file, f"this is not a policy's signature: {again}")


def _blocks(path: Path) -> list[tuple[str, bytes]]:
    try:
        text = decode(closed_files.read(path, _MOST_BYTES), str(path))
    except OSError as error:
        raise _error(path, f"cannot read the key: {error.strerror}") from None
    except PolicyError:
        text = ""
    if not (blocks := [(found[1], found[0].encode()) for found in _PEM.finditer(text)]):
        raise _error(path, f"there is no key in PEM form in this file: {_KEYGEN}")
    return blocks


def _error(file: Path, message: str) -> PolicyError:
    return PolicyError([Problem(str(file), 1, 1, message)])
