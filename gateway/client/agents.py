"""A local sandbox for the OpenAI Agents SDK, whose only way out is a grant's gateway."""

import asyncio
import os
import re
import shutil
import ssl
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

try:
    from agents.sandbox import Manifest
    from agents.sandbox.session import SandboxSession, SandboxSessionState
    from agents.sandbox.session.sandbox_client import BaseSandboxClient
    from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
except ModuleNotFoundError as error:
    error.add_note("Install the Agents SDK with: pip install 'sandbox-gateway[agents]'")
    raise

from gateway.client.agents_session import ConfinedSession, ConfinedSessionState, refuse_unconfined
from gateway.client.asynchronous import AsyncGrant
from gateway.client.blocking import Grant

__all__ = ["GatewaySandboxClient"]

_PREFIX = "gateway-workspace-"


class GatewaySandboxClient(BaseSandboxClient[None]):
    """For `SandboxRunConfig(client=...)`. Commands are confined as by `gateway run`.

    `ca_file` holds the only roots to trust for a grant whose proxy address is `https`.
    """

    backend_id = "sandbox_gateway"
    supports_default_options = True

    def __init__(
        self, grant: Grant | AsyncGrant, *, ca_file: str | os.PathLike[str] | None = None
    ) -> None:
        if not isinstance(grant, Grant | AsyncGrant):
            raise TypeError("expected a grant from `client.grant` or `client.create_grant`")
        self._grant = grant
        self._roots = None if ca_file is None else _roots(Path(ca_file))

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        if options is not None:
            raise ValueError("this sandbox takes no options, and exposes no port")
        manifest = Manifest() if manifest is None else manifest
        refuse_unconfined(manifest)
        id = uuid.uuid4()
        state = ConfinedSessionState(
            session_id=id,
            manifest=self._validate_manifest_for_create(manifest),
            snapshot=resolve_snapshot(snapshot, str(id)),
            temporary=manifest.root == Manifest().root,
        )
        return self._session(state, kept=False)

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """Under this client's grant, whichever the session had before."""
        if not isinstance(state, ConfinedSessionState):
            raise TypeError(f"this is the state of a {state.type} sandbox, which cannot be resumed")
        state.assert_path_grants_rebound()
        refuse_unconfined(state.manifest)
        root = Path(state.manifest.root)
        return self._session(state, kept=_is_ours(root) if state.temporary else root.is_dir())

    async def delete(self, session: SandboxSession) -> SandboxSession:
        """Removes a temporary workspace. The grant is its maker's to revoke."""
        if not isinstance(state := session.state, ConfinedSessionState):
            raise TypeError(f"this is a {state.type} sandbox, which cannot be deleted")
        await session._inner.shutdown()
        if state.temporary and _is_ours(root := Path(state.manifest.root)):
            await asyncio.to_thread(_remove, root)
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, ConfinedSessionState)

    def _session(self, state: ConfinedSessionState, *, kept: bool) -> SandboxSession:
        if fresh := state.temporary and not kept:
            root = os.path.realpath(tempfile.mkdtemp(prefix=_PREFIX))
            state.manifest = state.manifest.model_copy(update={"root": root}, deep=True)
        session = ConfinedSession(state, self._grant, self._roots, fresh=fresh)
        session._set_start_state_preserved(kept)
        return self._wrap_session(session)


def _is_ours(root: Path) -> bool:
    """Anybody can take the name of a temporary directory that was removed."""
    is_directory = root.is_dir() and not root.is_symlink()
    return root.name.startswith(_PREFIX) and is_directory and root.lstat().st_uid == os.geteuid()


def _remove(root: Path) -> None:
    root.chmod(0o700)
    for _, directories, _, parent in os.fwalk(root):  # Go's cache, for one, is read-only.
        for name in directories:
            with suppress(OSError, ValueError, NotImplementedError):
                os.chmod(name, 0o700, dir_fd=parent, follow_symlinks=False)
    shutil.rmtree(root, ignore_errors=True)


def _roots(file: Path) -> bytes:
    found = re.findall(
        rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----", file.read_bytes(), re.S
    )
    roots = b"\n".join([*found, b""])
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=roots.decode("ascii"))
    except (ssl.SSLError, ValueError):
        raise ValueError(f"ca_file {file} holds no certificate in PEM form, as UTF-8") from None
    return roots
