"""The files that a sandbox needs to trust the gateway, in a directory that it can read."""

import os
import secrets
from contextlib import suppress
from pathlib import Path

CA = "ca.pem"
BUNDLE = "bundle.pem"
JAVA_STORE = "truststore.p12"


def publish(directory: str | os.PathLike[str], ca_pem: bytes) -> None:
    """Write the certificates in `ca_pem`, alone and with the usual roots, for any uid to read.

    Whatever else `ca_pem` holds, such as a key, is left out. A reader sees each file whole, old or
    new. Raises ValueError if there is no certificate, and OSError.
    """
    from gateway.server.environment.trust import gather

    bundle = gather(ca_pem, {}, lambda _: None)
    files = {BUNDLE: bundle.pem(), JAVA_STORE: bundle.java_store(), CA: bundle.ca_pem()}
    _make(Path(directory))
    for name, content in files.items():  # Whoever waits for ca.pem finds the others too.
        _replace(Path(directory, name), content)


def _make(directory: Path) -> None:
    """One that exists keeps its mode: it may be a volume, or private on purpose."""
    if not directory.is_dir():
        _make(directory.parent)
        with suppress(FileExistsError):
            directory.mkdir()
            directory.chmod(0o755)


def _replace(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            os.fchmod(file.fileno(), 0o644)  # Whatever the umask.
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
