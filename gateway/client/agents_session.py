"""A session of the Agents SDK in which commands and file operations all run confined.

It does not extend the SDK's local session, where any method that a later SDK adds or renames would
act on the host. It keeps one as a way to start processes, and gives it only confined commands.
"""

import io
import json
import os
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal
from urllib.parse import urlsplit

from agents.sandbox import Manifest
from agents.sandbox.errors import (
    ExecTimeoutError,
    WorkspaceArchiveReadError,
    WorkspaceArchiveWriteError,
    WorkspaceReadNotFoundError,
    WorkspaceStartError,
)
from agents.sandbox.sandboxes.unix_local import UnixLocalSandboxClient
from agents.sandbox.session import BaseSandboxSession, SandboxSessionState
from agents.sandbox.session.pty_types import PtyExecUpdate
from agents.sandbox.session.workspace_payloads import coerce_write_payload
from agents.sandbox.types import ExecResult, User

from gateway.client.blocking import BaseGrant
from gateway.client.discovery import default_state
from gateway.client.trust import remove_own

_MISSING = 44
_TAKEN = 45
# Only regular files: a named pipe would never answer, and a device never end.
_REGULAR = '[ -f "$1" ] || { echo "not a regular file" >&2; exit 1; }'
_READ = f'[ -e "$1" ] || exit {_MISSING}; {_REGULAR}; shift; exec "$@"'
_WRITE = f'[ ! -e "$1" ] || {_REGULAR}; mkdir -p -- "${{1%/*}}/" && exec cat > "$1"'
_CREATE = f'[ ! -e "$1" ] && [ ! -L "$1" ] || exit {_TAKEN}; set -C; {_WRITE}'


class Launcher:
    """Turns a command into one that runs it confined, by way of `gateway.cli.run_granted`.

    `directory` holds the token and each command's job. No sandbox sees it.
    """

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


class ConfinedSessionState(SandboxSessionState):
    """The SDK stores it, so it has nothing of the grant."""

    type: Literal["sandbox_gateway"] = "sandbox_gateway"
    version: Literal[1] = 1
    temporary: bool = False


class ConfinedSession(BaseSandboxSession):
    """`fresh` says that the workspace is a temporary directory that was just made."""

    state: ConfinedSessionState

    def __init__(
        self, state: ConfinedSessionState, grant: BaseGrant, roots: bytes | None, *, fresh: bool
    ) -> None:
        self.state = state
        self._grant, self._roots, self._fresh = grant, roots, fresh
        self._started: tuple[Launcher, BaseSandboxSession] | None = None
        self._filler: BaseSandboxSession | None = None

    async def _ensure_backend_started(self) -> None:
        if self._started is not None:
            return
        manifest = self.state.manifest
        refuse_unconfined(manifest)
        Path(manifest.root).mkdir(parents=True, exist_ok=True)
        shared = manifest.extra_path_grants
        launcher = Launcher(
            self._grant,
            self._roots,
            workspace=manifest.root,
            read=[each.path for each in shared if each.read_only],
            write=[each.path for each in shared if not each.read_only],
        )
        self._started = launcher, await _on_the_host(str(launcher.directory))
        # The first command fixes the mounts for all the others, so it runs alone.
        if not (result := await self._run(["true"])).ok():
            message = f"the sandbox could not be built: {_said(result)}"
            raise WorkspaceStartError(path=Path(manifest.root), message=message)
        if self._fresh:  # No agent has been here, and a sandbox for each file would take minutes.
            self._fresh, self._filler = False, await _on_the_host(manifest.root)

    async def _after_start(self) -> None:
        self._filler = None

    async def _after_start_failed(self) -> None:
        self._filler = None
        if self._started is not None:
            self._started[0].close()
        self._started = None

    async def _shutdown_backend(self) -> None:
        try:
            if self._started is not None and not self.state.temporary:
                await self._run(["true"])  # For the last check of git's files, after any kill.
        finally:
            await self._after_start_failed()

    async def running(self) -> bool:
        return self._started is not None

    async def _validate_manifest_application(
        self, *, manifest: Manifest | None = None, **others: Any
    ) -> None:
        refuse_unconfined(manifest or self.state.manifest)
        await super()._validate_manifest_application(manifest=manifest, **others)

    def _prepare_exec_command(
        self, *command: str | Path, shell: bool | list[str], user: str | User | None
    ) -> list[str]:
        _refuse_user(user)
        # No login shell, as in the SDK's local sandbox: /etc/profile would reset PATH.
        shell = ["sh", "-c"] if shell is True else shell
        return super()._prepare_exec_command(*command, shell=shell, user=None)

    async def _exec_internal(
        self, *command: str | Path, timeout: float | None = None
    ) -> ExecResult:
        try:
            return await self._run(command, timeout=timeout)
        except ExecTimeoutError:
            raise ExecTimeoutError(command=command, timeout_s=timeout) from None

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        **waiting: Any,
    ) -> PtyExecUpdate:
        words = self._prepare_exec_command(*command, shell=shell, user=user)
        variables = await self.state.manifest.environment.resolve()
        launcher, host = self._live()
        confined = launcher.confined(words, variables, terminal=tty)
        return await host.pty_exec_start(*confined, shell=False, tty=tty, **waiting)

    async def pty_write_stdin(self, **arguments: Any) -> PtyExecUpdate:
        return await self._live()[1].pty_write_stdin(**arguments)

    async def pty_terminate_all(self) -> None:
        if self._started is not None:
            await self._started[1].pty_terminate_all()

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        _refuse_user(user)
        return io.BytesIO(await self._read(path, "cat"))

    async def _read_bounded(self, path: Path, *, max_bytes: int) -> bytes:
        return await self._read(path, "head", "-c", str(max_bytes))

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        _refuse_user(user)
        await (self._filler.write(path, data) if self._filler else self._write(path, data, _WRITE))

    async def _write_new_file(
        self,
        path: Path,
        data: io.IOBase,
        *,
        user: str | User | None = None,
        owner_only: bool = False,
    ) -> None:
        _refuse_user(user)
        await self._write(path, data, f"umask 077; {_CREATE}" if owner_only else _CREATE)

    async def mkdir(
        self, path: Path | str, *, parents: bool = False, user: str | User | None = None
    ) -> None:
        _refuse_user(user)
        mkdir = self._filler.mkdir if self._filler else super().mkdir
        await mkdir(path, parents=parents)

    async def persist_workspace(self) -> io.IOBase:
        skipped = sorted(f"--exclude=./{path}" for path in self._persist_workspace_skip_relpaths())
        exact = ["--anchored", "--no-wildcards", "--hard-dereference"]
        result = await self._run(["tar", *exact, *skipped, "-cf", "-", "."])
        if not result.ok():
            root = self._workspace_root_path()
            raise WorkspaceArchiveReadError(path=root, context={"stderr": _said(result)})
        return io.BytesIO(result.stdout)

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        result = await self._run(["tar", "--no-same-owner", "-xf", "-"], data=data.read())
        if not result.ok():
            root = self._workspace_root_path()
            raise WorkspaceArchiveWriteError(path=root, context={"stderr": _said(result)})

    def _should_compute_snapshot_fingerprint_on_persist(self) -> bool:
        return False  # The SDK keeps it in /tmp, which lasts for one command.

    async def _can_skip_snapshot_restore_on_resume(self, *, is_running: bool) -> bool:
        return True  # Asked only of a workspace that is still there. A restore would empty it.

    async def _read(self, path: Path, *program: str) -> bytes:
        target = self.normalize_path(path)
        result = await self._run(["sh", "-c", _READ, "sh", target, *program, target])
        if result.exit_code == _MISSING:
            raise WorkspaceReadNotFoundError(path=path)
        if not result.ok():
            raise WorkspaceArchiveReadError(path=path, context={"stderr": _said(result)})
        return result.stdout

    async def _write(self, path: Path, data: io.IOBase, script: str) -> None:
        target = self.normalize_path(path, for_write=True)
        content = coerce_write_payload(path=path, data=data).stream.read()
        result = await self._run(["sh", "-c", script, "sh", target], data=content)
        if result.exit_code == _TAKEN:
            raise FileExistsError(str(path))
        if not result.ok():
            raise WorkspaceArchiveWriteError(path=path, context={"stderr": _said(result)})

    async def _run(
        self, command: Sequence[str | Path], *, data: bytes = b"", timeout: float | None = None
    ) -> ExecResult:
        variables = await self.state.manifest.environment.resolve()
        launcher, host = self._live()
        confined = launcher.confined(command, variables, data=data)
        return await host.exec(*confined, shell=False, timeout=timeout)

    def _live(self) -> tuple[Launcher, BaseSandboxSession]:
        if self._started is None:
            raise RuntimeError("the sandbox is not running: use it inside `async with session`")
        return self._started


def refuse_unconfined(manifest: Manifest) -> None:
    if manifest.users or manifest.groups:
        raise ValueError("the sandbox has one user: leave `users` and `groups` out of the manifest")
    if manifest.mount_targets():
        raise ValueError("the sandbox can mount nothing: reach storage through the gateway")
    if any(each.host_path is not None for each in manifest.extra_path_grants):
        raise ValueError("a path is the same inside the sandbox as outside: leave `host_path` out")
    if not Path(manifest.root).is_absolute():
        raise ValueError(f"the manifest's root must be an absolute path, not {manifest.root!r}")


def _refuse_user(user: str | User | None) -> None:
    if user is not None:
        raise ValueError("the sandbox has one user: leave `run_as` and `user` out")


async def _on_the_host(root: str) -> BaseSandboxSession:
    # Python itself may need this one variable to start.
    client = UnixLocalSandboxClient(
        inherit_host_environment=False, host_environment_allowlist=["LD_LIBRARY_PATH"]
    )
    return (await client.create(manifest=Manifest(root=root)))._inner


def _said(result: ExecResult) -> str:
    return result.stderr[-2000:].decode(errors="replace").strip()
