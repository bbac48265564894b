"""Keys that the operator provides in a directory of their own, such as a mounted Secret."""

import base64
import hashlib
import re
from pathlib import Path

from gateway.core import closed_files
from gateway.core.text import decode_text

NAMES = ("ca.key", "sealing.key", "fingerprint.key", "audit.key", "admin.token")
KEY_SIZE = 32
_LARGEST = 1024 * 1024
_TEXT = re.compile(rb"[\w+/=-]{32,512}")


def read(directory: Path, name: str) -> bytes | None:
    """None if it has no such key. Raises OSError, also for a link that leads nowhere."""
    path = directory / name
    try:
        return closed_files.read(path, _LARGEST)
    except FileNotFoundError:
        if path.is_symlink() or not directory.is_dir():
            raise
        return None


def authority(directory: Path) -> bytes | None:
    """The CA's key and certificates. A Secret often has the latter apart, in `ca.crt`."""
    key = read(directory, "ca.key")
    if key is None or b"-----BEGIN CERTIFICATE-----" in key:
        return key
    return key + b"\n" + decode_text(read(directory, "ca.crt") or b"", "replace").encode()


def symmetric(stored: bytes) -> bytes | None:
    """The key that 32 bytes, their base64 or hex, or other random text stands for."""
    if len(stored) == KEY_SIZE:
        return stored
    text = decode_text(stored, "replace").encode().strip()
    if not _TEXT.fullmatch(text):
        return None
    if len(text) == KEY_SIZE:
        return text
    if re.fullmatch(rb"[0-9a-fA-F]{64}", text):
        return bytes.fromhex(text.decode())
    if re.fullmatch(rb"[A-Za-z0-9+/]{43}=", text):
        return base64.b64decode(text)
    return hashlib.sha256(text).digest()
