"""The admin listener's certificate."""

import ssl
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from gateway.core import closed_files

_LARGEST_PEM = 1024 * 1024


@dataclass(frozen=True, slots=True)
class AdminTls:
    context: ssl.SSLContext
    certificate: str
    """In PEM, without the chain or a key that its file may also hold."""


def load(certificate: Path, key: Path) -> AdminTls:
    """Raises ValueError with the cause."""
    content = _read("--admin-tls-cert", certificate)
    if b"PRIVATE KEY-----" not in _read("--admin-tls-key", key):
        raise ValueError(f"--admin-tls-key {key} holds no private key in PEM, saved as ASCII.")
    try:
        leaf = x509.load_pem_x509_certificates(content)[0]
    except ValueError:
        raise ValueError(
            f"--admin-tls-cert {certificate} holds no certificate in PEM, saved as ASCII."
        ) from None
    if leaf.not_valid_after_utc < datetime.now(UTC):
        ended = f"{leaf.not_valid_after_utc:%Y-%m-%d}"
        raise ValueError(f"--admin-tls-cert {certificate} expired on {ended}. Renew it.")

    def no_password() -> str:  # OpenSSL would ask on the terminal, and wait.
        raise ValueError(f"--admin-tls-key {key} has a password. Give a copy without one.")

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        context.load_cert_chain(certificate, key, no_password)
    except OSError as error:
        raise ValueError(
            f"--admin-tls-key {key} cannot be used with the first certificate in {certificate} "
            f"({getattr(error, 'reason', None) or error.strerror}). Give a pair that belongs "
            "together, with the chain after the certificate."
        ) from None
    return AdminTls(context, leaf.public_bytes(Encoding.PEM).decode())


def _read(flag: str, path: Path) -> bytes:
    try:
        return closed_files.read(path, _LARGEST_PEM)
    except OSError as error:
        raise ValueError(f"cannot read {flag} {path}: {error.strerror}.") from None
