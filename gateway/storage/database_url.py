"""What `--database` names. Light to import, and its text never shows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from os.path import expanduser
from pathlib import Path
from typing import Self
from urllib.parse import unquote

SECRET_VARIABLES = frozenset({"GATEWAY_DATABASE", "PGPASSWORD"})

_HOST = r"(?:\[[^]/?@]*\]|[^]\[/?@:,]*)(?::[0-9]{0,5})?"
# Stricter than libpq, which takes part of a password with a bare / or @ for a host or a port,
# and then names that in its errors.
_URL = re.compile(
    rf"(?i:postgres(?:ql)?)://(?P<login>[^/?@]*@)?"
    rf"(?P<place>{_HOST}(?:,{_HOST})*(?:/[^?@]*)?)(?P<query>\?[^@]*)?"
)
FORM = (
    "expected postgresql://USER:PASSWORD@HOST:PORT/NAME, with any of / ? @ % & and space in the "
    "password percent-encoded, and only libpq's parameters after a ?"
)


@dataclass(frozen=True, slots=True)
class DatabaseUrl:
    text: str = field(repr=False)
    shown: str
    """Without the login and the parameters."""
    flag: str = "--database"
    """Where it was given, for messages."""

    @classmethod
    def parse(cls, text: str, flag: str = "--database") -> Self:
        """Raises ValueError, which quotes nothing of the text."""
        text = text.removeprefix("\ufeff").strip()
        parts = _URL.fullmatch(text)
        if parts is None or not text.isprintable():
            raise ValueError(FORM)
        whole = f"postgresql://{text.partition('://')[2]}"
        return cls(whole, f"postgresql://{parts['place']}", flag)

    def secret_files(self, environ: Mapping[str, str]) -> list[Path]:
        """Where libpq may find the login."""
        pairs = (each.partition("=") for each in self.text.partition("?")[2].split("&"))
        named = [unquote(value) for key, _, value in pairs if key in ("passfile", "sslkey")]
        named += [environ.get(name, "") for name in ("PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY")]
        defaults = ("~/.pgpass", "~/.pg_service.conf", "~/.postgresql/postgresql.key")
        return [Path(name) for name in (*named, *map(expanduser, defaults)) if name]

    def __str__(self) -> str:
        return self.shown
