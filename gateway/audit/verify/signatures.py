"""The public keys that a log is checked with, and the check of one signed event."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from gateway.audit.write.chain import SIGNING_CONTEXT, key_id
from gateway.core.text import decode_text

type Keys = Mapping[str, Ed25519PublicKey]

_PEM = re.compile(r"-----BEGIN PUBLIC KEY-----.*?-----END PUBLIC KEY-----", re.DOTALL)
_SIGNED = re.compile(rb'(.*,"key":"([0-9a-f]{16})"),"signature":"([0-9a-f]{128})"\}')


class SignatureError(Exception):
    """The message goes on from the event's name."""


def load_keys(paths: Iterable[Path]) -> dict[str, Ed25519PublicKey]:
    """A file may hold several keys. Raises ValueError with the fix."""
    keys: dict[str, Ed25519PublicKey] = {}
    for path in paths:
        try:
            blocks = _PEM.findall(decode_text(path.read_bytes(), "replace"))
            found = [load_pem_public_key(block.encode()) for block in blocks]
        except OSError as error:
            raise ValueError(
                f"cannot read the key {path}: {error.strerror}. Give the audit.pub of the gateway "
                "that wrote the log."
            ) from None
        except (ValueError, UnsupportedAlgorithm):
            found = []
        usable = [key for key in found if isinstance(key, Ed25519PublicKey)]
        if not usable or len(usable) < len(found):
            raise ValueError(
                f"{path} is not an Ed25519 public key in PEM, saved as UTF-8. Give the audit.pub "
                "from a gateway's state directory."
            )
        keys |= {key_id(key): key for key in usable}
    return keys


def opened(body: bytes, keys: Keys) -> dict[str, Any]:
    """The fields of a signed event. Raises SignatureError."""
    if (match := _SIGNED.fullmatch(body)) is None:
        raise SignatureError("is forged: it has no signature")
    if (key := keys.get(name := match[2].decode())) is None:
        raise SignatureError(
            f"is forged, or signed by a key that was not given ({name}). If a replica has a key "
            "of its own, add its audit.pub with --key"
        )
    try:
        key.verify(bytes.fromhex(match[3].decode()), SIGNING_CONTEXT + match[1])
    except InvalidSignature:
        raise SignatureError("is forged or was edited: its signature does not hold") from None
    fields: dict[str, Any] = json.loads(body)
    return fields
