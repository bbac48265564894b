"""What an operator chooses about the admin listener. Light to import."""

import re
from dataclasses import dataclass
from pathlib import Path

from gateway.core.http.hosts import canonical_host, join_authority

_URL = re.compile(r"(https?)://(\[[^\]]*:[^\]]*\]|[^:/@\[\]]+)(?::([0-9]{1,5}))?/?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class AdminSettings:
    tls: tuple[Path, Path] | None = None
    """The certificate with its chain, and the key."""
    proxy_url: str | None = None
    """Where sandboxes reach the gateway, if not at the address that it listens on."""


def parse_proxy_url(text: str) -> str:
    """Always with its port: without one, curl takes 1080 and most others 80. Raises ValueError."""
    match = _URL.fullmatch(text)
    if match is None or not 0 < int(match[3] or 1) < 65536:
        raise ValueError(
            "expected a URL such as http://gateway.internal:3128, with no user, password or path"
        )
    scheme = match[1].lower()
    port = int(match[3] or (443 if scheme == "https" else 80))
    return f"{scheme}://{join_authority(canonical_host(match[2]), port)}"
