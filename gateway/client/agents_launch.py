"""Turns a command into one that runs it confined, by way of `gateway.cli.run_granted`."""

import json
import os
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from gateway.client.blocking import BaseGrant
from gateway.client.discovery import default_state
from gateway.client.trust import remove_own


class Launcher:
    """`directory` holds the token and each command's job. No sandbox sees it."""

    def __init__(
        self,
        grant: BaseGrant,
        roots: bytes | None,
        *,
        workspace: str,
        read: Sequence[str],
        write: Sequence[str],
    ) -> None:
        self._grant = grant
        self.directory = Path(tempfile.mkdtemp(prefix="gateway-grant-"))
        self._remove = weakref.finalize(self, remove_own, self.directory, os.getpid())
        own = {"token": grant.token.encode(), "roots.pem": roots or grant.trust_files["bundle.pem"]}
        for name, content in {**grant.trust_files, **own}.items():
            (self.directory / name).touch(0o600)
            (self.directory / name).write_bytes(content)
        proxy = urlsplit(grant.env["HTTPS_PROXY"])
        tls = proxy.scheme == "https"
        libraries = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
        self._common = {
            "host": proxy.hostname,
            "port": proxy.port or (443 if tls else 80),
            "tls": tls,
            "workspace": workspace,
            "read": list(read),
            "write": list(write),
            "secrets": [str(Path(default_state()).absolute())],
            "imported": [str(Path(entry).absolute()) for entry in (*sys.path, *libraries)],
            "home": os.environ.get("HOME"),
            "path": os.environ.get("PATH", os.defpath),
        }

    def confined(
        self,
        command: Sequence[str | Path],
        variables: Mapping[str, str],
        *,
        data: bytes = b"",
        terminal: bool = False,
    ) -> list[str]:
        """Good for one run. `data` is the command's input."""
        token = self._grant.token
        job = self._common | {
            "command": [str(word) for word in command],
            "granted": {name: text for name, text in self._grant.env.items() if token not in text},
            "asked": dict(variables),
            "terminal": terminal,
            "harness": os.getpid(),
        }
        descriptor, name = tempfile.mkstemp(dir=self.directory)
        with os.fdopen(descriptor, "wb") as file:
            file.writelines([json.dumps(job).encode(), b"\n", data])
        return [sys.executable, "-I", "-m", "gateway.cli.run_granted", name]

    def close(self) -> None:
        self._remove()
