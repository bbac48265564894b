"""A registry's address, in a form that is safe to write into a policy and to print."""

import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

HOST = r"[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?"
_PATH = re.compile(r"(/(?!\.\.?(/|$))[A-Za-z0-9._~+@-]+)*")
_LONGEST_PATH = 1024


@dataclass(frozen=True, slots=True)
class Location:
    """It never holds a login or a query."""

    scheme: str
    name: str
    port: int | None
    path: str = ""

    @classmethod
    def parse(cls, url: str) -> Self | None:
        """None for what the presets cannot express."""
        try:
            parts = urlsplit(url.strip())
            port = parts.port
        except ValueError:
            return None
        usual = {"https": 443, "http": 80}.get(parts.scheme)
        name, path = parts.hostname or "", parts.path.rstrip("/")
        if not usual or not re.fullmatch(HOST, name) or parts.query or parts.fragment:
            return None
        if len(path) > _LONGEST_PATH or not _PATH.fullmatch(path):
            return None
        return cls(parts.scheme, name, None if port == usual else port, path)

    @property
    def authority(self) -> str:
        return f"{self.name}:{self.port}" if self.port else self.name

    @property
    def host(self) -> str:
        """As a policy writes it."""
        return self.authority if self.scheme == "https" else f"http://{self.authority}"

    @property
    def url(self) -> str:
        return f"{self.scheme}://{self.authority}{self.path}"
