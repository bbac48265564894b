"""Where notices of approvals go. Light to import."""

import base64
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from gateway.core.text import decode_text
from gateway.storage.state import State

_MADE = "webhook.secret"
_SHORTEST_KEY = 24
_LARGEST_FILE = 4096


@dataclass(frozen=True, slots=True)
class WebhookSettings:
    """Raises ValueError. A chat tool's URL is its password, so no message quotes it."""

    url: str = field(repr=False)
    secret_file: Path | None = None

    def __post_init__(self) -> None:
        try:
            parts = urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable or not re.fullmatch(r"[!-~]+", self.url):
            raise ValueError("expected a URL in ASCII, such as https://hooks.example.com/approvals")

    def key(self, state: State) -> bytes:
        """Raises ValueError or StateError."""
        if self.secret_file is None:
            return _key(state.once(_MADE, _new_secret), state.path / _MADE)
        try:
            with self.secret_file.open("rb") as file:
                return _key(file.read(_LARGEST_FILE), self.secret_file)
        except OSError as error:
            raise ValueError(
                f"cannot read --approval-webhook-secret-file {self.secret_file}: {error.strerror}."
            ) from None


def _new_secret() -> bytes:
    return b"whsec_%b\n" % base64.b64encode(secrets.token_bytes(32))


def _key(stored: bytes, path: Path) -> bytes:
    text = "".join(decode_text(stored, "replace").split())
    try:
        key = base64.b64decode(text.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < _SHORTEST_KEY:
        raise ValueError(
            f"the webhook's secret in {path} must be whsec_ and then at least {_SHORTEST_KEY} "
            'bytes in base64. Make one with: echo "whsec_$(openssl rand -base64 32)"'
        )
    return key
