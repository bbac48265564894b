"""The files that a grant's variables name, as a copy on this machine."""

import base64
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType

from gateway.client.discovery import Api

_PREFIX = "gateway-trust-"


class TrustFiles:
    """One copy serves all of a client's grants."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = threading.Lock()
        self._fetched: tuple[str, Mapping[str, bytes]] | None = None
        self._directory: Path | None = None
        self._written: Mapping[str, bytes] = {}

    def files(self, ca: str) -> Mapping[str, bytes]:
        """By name. They are fetched again only when the gateway's CA has changed."""
        fetched = self._fetched
        if fetched is None or fetched[0] != ca:
            files = files_of(self._api.call("GET", "ca"))
            fetched = self._fetched = ca, MappingProxyType(files)
        return fetched[1]

    def directory(self) -> Path:
        with self._lock:
            # Old temporary files get cleaned away under a harness that runs for weeks.
            if self._directory is None or not _is_ours(self._directory):
                self._directory = Path(tempfile.mkdtemp(prefix=_PREFIX))
                self._directory.chmod(0o755)  # Public, and a sandbox may run as another user.
                self._remove = weakref.finalize(self, remove_own, self._directory, os.getpid())
            return self._directory

    def write(self, directory: Path, files: Mapping[str, bytes]) -> None:
        with self._lock:
            for name, content in files.items():
                if self._written.get(name) != content or not (directory / name).exists():
                    descriptor, draft = tempfile.mkstemp(dir=directory)
                    with os.fdopen(descriptor, "wb") as file:
                        file.write(content)
                    Path(draft).chmod(0o444)
                    Path(draft).replace(directory / name)
            self._written = files

    def close(self) -> None:
        with self._lock:
            if self._directory is not None:
                self._remove()
            self._directory = None


def files_of(answer: Mapping[str, str]) -> dict[str, bytes]:
    """The files in the admin API's answer to `GET /v1/ca`, by name."""
    return {
        "bundle.pem": answer["bundle"].encode(),
        "truststore.p12": base64.b64decode(answer["java_store"]),
    }


def is_local_copy(directory: str) -> bool:
    """Whether a client made it, for a grant that was given no `trust_dir`."""
    path = Path(directory)
    return path.name.startswith(_PREFIX) and path.parent == Path(tempfile.gettempdir())


def _is_ours(directory: Path) -> bool:
    try:
        owner = directory.lstat().st_uid
    except FileNotFoundError:
        return False
    return not hasattr(os, "geteuid") or owner == os.geteuid()


def remove_own(directory: Path, maker: int) -> None:
    if os.getpid() == maker:  # A forked child's exit must not take its parent's files.
        shutil.rmtree(directory, ignore_errors=True)
